#include "ranks.h"

#include <sched.h>

/* Rank 0 has one item, the last rank the rest, and any between them none. */
static fg_tensor *shard(fg_tensor *whole)
{
    const int64_t first = rank > 0, end = rank == last ? fg_tensor_shape(whole)[0] : 1;
    return keep(MAKE(fg_tensor, fg_tensor_slice(&made, whole, 0, first, end - first)));
}

static fg_expr per_item(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_sin(fg_mul(fg_take(in[0], in[2]), fg_at(in[1], 0))), fg_at(in[1], 2));
}

static fg_expr per_row(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr logits = fg_mul(in[0], in[1]);
    return fg_sub(fg_row_logsumexp(logits), fg_row_pick(logits, in[2]));
}

static fg_expr with_weights(const fg_expr *in, void *user)
{
    return fg_weighted(per_row(in, user), in[2]);
}

static fg_expr with_moving_weights(const fg_expr *in, void *user)
{
    return fg_weighted(per_row(in, user), fg_exp(fg_row_mean(fg_mul(in[0], in[1]))));
}

START_TEST(shards_give_the_whole_loss_and_gradients)
{
    fg_callback *const callbacks[] = {per_item, per_row, with_weights, with_moving_weights};
    for (int i = 0; i < 2 * COUNT(callbacks); i++) {
        if (!is_sampled_on(_i, i, 3))
            continue;
        clear_models();
        use_tape(_i); /* anew, since shards of other sizes have drawn other random numbers */
        const fg_dtype dtype = i == 3 ? FG_F32 : FG_F64;
        const problem p = {traced(callbacks[i / 2], 3, NULL),
                           i % 2 ? FG_MEAN : FG_SUM,
                           {random_tensor(dtype, SHAPE(3)), random_tensor(dtype, SHAPE(9, 3)),
                            random_indices(FG_I32, SHAPE(9), 3)}};
        const solution want = solve(&p);
        fg_tensor *inputs[] = {p.inputs[0], shard(p.inputs[1]), shard(p.inputs[2])};
        fg_tensor *loss = blank(dtype, SCALAR),
                  *grads[3] = {blank_like(inputs[0]), blank_like(inputs[1])};
        ASSERT_OK(fg_team_value_and_grad(team, p.f, p.reduction, 1, 3, inputs, loss, grads, NULL));
        ASSERT_VALUES(loss, values_of(want.loss), rounding_of(dtype));
        ASSERT_VALUES(grads[0], values_of(want.grads[0]), rounding_of(dtype));
        ASSERT_VALUES(grads[1], values_of(shard(want.grads[1])), rounding_of(dtype));
        assert_same_on_all(grads[0]);
    }
}
END_TEST

static fg_expr weighted_product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_weighted(fg_mul(in[0], in[1]), in[1]);
}

START_TEST(a_mean_in_f16_does_not_overflow)
{
    use_tape(_i);
    fg_tensor *inputs[] = {tensor_of(FG_F16, SCALAR, VALUES(1)), ramp(FG_F32, 9, 1000, 0)};
    fg_tensor *grads[2] = {blank_like(inputs[0])};
    ASSERT_OK(fg_team_value_and_grad(team, traced(weighted_product, 2, NULL), FG_MEAN, 1, 2, inputs,
                                     NULL, grads, NULL));
    ASSERT_HOLDS(grads[0], 1000);
}
END_TEST

START_TEST(fits_match_those_of_one_process)
{
    use_tape(_i);
    fg_tensor *x = ramp(FG_F64, 8, 0, 1), *y = F64(SHAPE(8), 9, 6, 5, 3, 2, 2, 1, 1),
              *own = shard(x);
    const fg_function *model = formula("a*exp(-k*x)", NAMES("a", "k", "x"));
    fg_fit_problem alone = FG_FIT_PROBLEM_INIT(model, 2, 1, &x, y);
    fg_fit_problem together = FG_FIT_PROBLEM_INIT(model, 2, 1, &own, shard(y));
    double want[] = {5, 1, 0, 0}, got[] = {5 + rank, 1, 0, 0};
    fg_search searches[] = {FG_SEARCH_INIT(want), FG_SEARCH_INIT(got)};
    together.team = team;
    alone.loss = together.loss = FG_FIT_POISSON;
    searches[0].errors = want + 2;
    searches[1].errors = got + 2;
    ASSERT_OK(fg_fit(&alone, &searches[0], NULL));
    ASSERT_OK(fg_fit(&together, &searches[1], NULL));
    ck_assert(searches[1].stop == FG_STOP_CONVERGED && searches[1].n_points == 8);
    ASSERT_VALUES(tensor_of(FG_F64, SHAPE(4), got), want, 1e-12);
    assert_same_on_all(tensor_of(FG_F64, SHAPE(4), got));

    double cost;
    ASSERT_OK(fg_normal_equations(&together, rank ? VALUES(1, 1) : want, &cost, NULL, NULL, NULL));
    ASSERT_CLOSE(cost, searches[0].cost, 1e-9);

    const fg_function *loss = formula("a*exp(-k*x) - y*(log(a) - k*x)", NAMES("a", "k", "x", "y"));
    fg_tensor *inputs[] = {F64(SCALAR, 5 + rank), F64(SCALAR, 1), own, shard(y)};
    fg_objective objective = FG_OBJECTIVE_INIT(loss, FG_SUM, 2, 4, inputs);
    objective.team = team;
    ASSERT_OK(fg_minimize(&objective, &searches[1], NULL));
    ck_assert_int_eq(searches[1].stop, FG_STOP_CONVERGED);
    ASSERT_VALUES(tensor_of(FG_F64, SHAPE(4), got), want, 1e-6);
    assert_same_on_all(tensor_of(FG_F64, SHAPE(4), got));

    /* A mean's Hessian shows that two zeros are a saddle, and that a product is all that counts. */
    fg_search from_saddle = FG_SEARCH_INIT(zeros(2));
    objective.loss = formula("(a*k*x - y)^2", NAMES("a", "k", "x", "y"));
    objective.reduction = FG_MEAN;
    ASSERT_OK(fg_minimize(&objective, &from_saddle, NULL));
    ck_assert_int_eq(from_saddle.stop, FG_STOP_INDETERMINATE);
    ASSERT_CLOSE(from_saddle.values[0] * from_saddle.values[1], 56.0 / 140, 1e-9);

    alone.loss = together.loss = FG_FIT_TRACED;
    alone.point_loss = together.point_loss = formula("log(m) + y/m", NAMES("m", "y"));
    ASSERT_OK(fg_fit(&alone, &searches[0], NULL));
    ASSERT_OK(fg_fit(&together, &searches[1], NULL));
    ASSERT_VALUES(tensor_of(FG_F64, SHAPE(4), got), want, 1e-6);

    got[0] = 50;
    together.progress = rank == last ? stop_after : NULL;
    together.user = &(int){2};
    ASSERT_OK(fg_fit(&together, &searches[1], NULL));
    ck_assert_int_eq(searches[1].stop, FG_STOP_CANCELLED);
}
END_TEST

START_TEST(one_ranks_error_reaches_all_and_the_team_goes_on)
{
    char from_last[64];
    use_tape(_i);
    snprintf(from_last, sizeof from_last, "rank %d: the label of row 0 is 7", last);
    const fg_function *f = traced(per_row, 3, NULL);
    fg_tensor *loss = blank(FG_F64, SCALAR), *grads[3] = {blank(FG_F64, SHAPE(3))};
    fg_tensor *inputs[] = {random_tensor(FG_F64, SHAPE(3)), random_tensor(FG_F64, SHAPE(1, 3)),
                           tensor_of(FG_I32, SHAPE(1), VALUES(rank == last ? 7 : 0))};
    ASSERT_FAILS(fg_team_value_and_grad(team, f, FG_MEAN, 1, 3, inputs, loss, grads, NULL),
                 FG_ERR_INDEX, from_last);
    fg_objective objective = FG_OBJECTIVE_INIT(f, FG_SUM, 1, 3, inputs);
    objective.team = team;
    ASSERT_FAILS(fg_minimize(&objective, &(fg_search)FG_SEARCH_INIT(NULL), NULL), FG_ERR_INDEX,
                 from_last);
    ASSERT_FAILS(
        fg_team_value_and_grad(team, rank ? f : NULL, FG_SUM, 1, 3, inputs, loss, grads, NULL),
        FG_ERR_ARGUMENT, "rank 0: the function is NULL");

    fg_tensor *y = F64(SHAPE(2), 1, rank == last ? NAN : 2);
    fg_fit_problem p = FG_FIT_PROBLEM_INIT(formula("a", NAMES("a")), 1, 0, NULL, y);
    p.team = team;
    ASSERT_FAILS(fg_fit(&p, &(fg_search)FG_SEARCH_INIT(zeros(1)), NULL), FG_ERR_ARGUMENT,
                 ": point 1: the observed value");
    ASSERT_FAILS(fg_fit_many(&p, &(fg_fit_batch)FG_FIT_BATCH_INIT(y, y), NULL), FG_ERR_ARGUMENT,
                 "team");
    ASSERT_OK(fg_team_check(team, FG_OK));
}
END_TEST

START_TEST(a_mean_stays_in_range_where_its_sums_do_not)
{
    use_tape(_i);
    const fg_function *functions[] = {formula("a*x", NAMES("a", "x")),
                                      traced(weighted_product, 2, NULL)};
    for (int i = 0; i < 2 * COUNT(functions); i++) {
        const fg_dtype dtype = i % 2 ? FG_F64 : FG_F32;
        const double size = i % 2 ? 1e308 : 1e38;
        fg_tensor *x = shard(tensor_of(dtype, SHAPE(5), VALUES(size, size, size, size, size)));
        fg_tensor *loss = blank(dtype, SCALAR), *slope = blank(dtype, SCALAR);
        ASSERT_OK(fg_team_value_and_grad(team, functions[i / 2], FG_MEAN, 1, 2,
                                         LIST(tensor_of(dtype, SCALAR, VALUES(1)), x), loss,
                                         LIST(slope, NULL), NULL));
        ASSERT_VALUES(loss, &size, rounding_of(dtype));
        ASSERT_VALUES(slope, &size, rounding_of(dtype));
    }
}
END_TEST

START_TEST(ranks_that_disagree_are_told_how)
{
    use_tape(ON_INTERP);
    fg_tensor *t = blank(FG_F32, SHAPE(rank == 1 ? 3 : 2));
    ASSERT_FAILS(fg_team_broadcast(team, 1, &t), FG_ERR_SHAPE,
                 "rank 1 has tensors[0] of f32 [3], but rank 0 has tensors[0] of f32 [2]");
    ASSERT_FAILS(fg_team_broadcast(team, rank == 0, &t), FG_ERR_SHAPE, "rank 1 has no more");
    if (rank != 1) { /* which leaves */
        ASSERT_FAILS(fg_team_any(team, &(bool){false}), FG_ERR_ARGUMENT,
                     "rank 1 is in fg_team_free(), but rank 0 is in fg_team_any()");
        ASSERT_FAILS(fg_team_check(team, FG_OK), FG_ERR_ARGUMENT, "rank 1 is in");
    }
}
END_TEST

START_TEST(a_team_may_be_a_part_of_the_world)
{
    MPI_Comm half;
    bool is_first = rank == 0;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    fg_team *part = MAKE(fg_team, fg_team_from_mpi(&made, half));
    MPI_Comm_free(&half);
    ASSERT_OK(fg_team_any(part, &is_first));
    ck_assert(is_first == (rank % 2 == 0));
    fg_team_free(part);
    ASSERT_FAILS(fg_team_from_mpi(&part, MPI_COMM_NULL), FG_ERR_ARGUMENT, "null");
}
END_TEST

START_TEST(ranks_divide_the_cores_and_gpus)
{
    cpu_set_t cores;
    char want[32];
    unsetenv("FUSEGRAD_THREADS");
    ck_assert(!sched_getaffinity(0, sizeof cores, &cores));
    const int threads = (CPU_COUNT(&cores) + last - rank) / (last + 1);
    snprintf(want, sizeof want, " %d thread", threads ? threads : 1);
    fg_device *own = MAKE(fg_device, fg_team_open_device(&made, team, "cpu"));
    ck_assert_ptr_nonnull(strstr(fg_device_description(own), want));
    fg_device_close(own);
    if (is_tested(ON_CUDA)) {
        own = MAKE(fg_device, fg_team_open_device(&made, team, "cuda"));
        ck_assert_str_eq(fg_device_name(own), rank % 2 ? "cuda:1" : "cuda:0");
        fg_device_close(own);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    int n_ranks;
    start_mpi(tests);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);
    add_device_test(tests, shards_give_the_whole_loss_and_gradients);
    add_device_test(tests, fits_match_those_of_one_process);
    add_device_test(tests, one_ranks_error_reaches_all_and_the_team_goes_on);
    add_device_test(tests, a_mean_in_f16_does_not_overflow);
    add_device_test(tests, a_mean_stays_in_range_where_its_sums_do_not);
    tcase_add_test(tests, a_team_may_be_a_part_of_the_world);
    tcase_add_test(tests, ranks_divide_the_cores_and_gpus);
    if (n_ranks > 1)
        tcase_add_test(tests, ranks_that_disagree_are_told_how);
}
