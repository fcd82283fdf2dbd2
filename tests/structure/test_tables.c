/* Gathers, the scatters that are their gradients, plans, and interpolation. */
#include "tests/structure/rig.h"

#include <stdlib.h>

/* (table[index] - target)^2 */
static fg_expr misfit(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_sub(fg_take(in[0], in[1]), in[2]));
}

/* With `columns`, the table has rows of that length. */
static problem misfit_problem(fg_dtype dtype, fg_dtype index_type, int entries, int64_t n,
                              int64_t columns)
{
    return (problem){traced(misfit, 3, NULL),
                     FG_SUM,
                     {random_tensor(dtype, columns ? SHAPE(entries, columns) : SHAPE(entries)),
                      random_indices(index_type, SHAPE(n), entries),
                      random_tensor(dtype, columns ? SHAPE(n, columns) : SHAPE(n))}};
}

static solution check_misfit(const problem *p)
{
    const double *table = values_of(p->inputs[0]), *index = values_of(p->inputs[1]);
    const double *target = values_of(p->inputs[2]);
    const int64_t size = fg_tensor_size(p->inputs[2]);
    const int64_t width = fg_tensor_rank(p->inputs[0]) > 1 ? fg_tensor_shape(p->inputs[0])[1] : 1;
    double *d_table = zeros(fg_tensor_size(p->inputs[0])), *d_target = zeros(size);
    long double loss = 0;
    for (int64_t i = 0; i < size; i++) {
        const int64_t at = (int64_t)index[i / width] * width + i % width;
        d_target[i] = 2 * (target[i] - table[at]);
        d_table[at] -= d_target[i];
        loss += d_target[i] * d_target[i] / 4;
    }
    const solution s = solve(p);
    const double rounding = rounding_of(fg_tensor_dtype(s.loss));
    ASSERT_VALUES(s.loss, VALUES((double)loss), rounding);
    ASSERT_VALUES(s.grads[0], d_table, rounding);
    ASSERT_VALUES(s.grads[2], d_target, rounding);
    return s;
}

static void assert_same_bits(const solution *a, const solution *b)
{
    ASSERT_SAME(a->loss, b->loss);
    ASSERT_SAME(a->grads[0], b->grads[0]);
    ASSERT_SAME(a->grads[2], b->grads[2]);
}

/* Entries, indices and columns: from all duplicates to hardly any, and from narrow to wide. */
static const int sizes[][3] = {{1, 1, 0},      {5, 0, 0},      {7, 37, 0},  {1, 9000, 0},
                               {300, 9000, 0}, {70000, 50, 0}, {4, 100, 1}, {6, 333, 3},
                               {40, 9, 17},    {3, 20, 300},   {0, 0, 0},   {0, 0, 5}};

START_TEST(a_gather_has_a_scattered_gradient_with_or_without_a_plan)
{
    use_device(_i, 1);
    for (int i = 0; i < 2 * COUNT(sizes); i++) {
        const int *size = sizes[i / 2];
        describe_case("%d entries, %d indices, %d columns", size[0], size[1], size[2]);
        problem p = misfit_problem(i % 2 ? FG_F32 : FG_F64, i % 2 ? FG_I32 : FG_I64, size[0],
                                   size[1], size[2]);
        const solution sorted_now = check_misfit(&p);
        p.inputs[1] = plan_of(p.inputs[1]);
        const solution planned = solve(&p);
        assert_same_bits(&planned, &sorted_now);
    }
}
END_TEST

START_TEST(a_table_may_be_huge_and_an_entry_may_have_a_million_terms)
{
    use_device(_i, 2);
    const int many = _i == ON_CPU ? 1 << 20 : 30000;
    problem p = misfit_problem(FG_F32, FG_I32, 3 * many, 100, 0);
    check_misfit(&p);
    p = misfit_problem(FG_F32, FG_I32, 2, many, 0);
    check_misfit(&p);
}
END_TEST

START_TEST(scatters_give_the_same_bits_on_every_run_and_for_any_threads)
{
    const int n = _i == ON_CPU ? 200000 : 5000;
    const int cases[][3] = {{9, n, 0}, {2 * n, n, 0}, {50, n / 40, 40}};
    for (int i = 0; i < COUNT(cases); i++) {
        solution first;
        for (int run = 0; run < 3; run++) {
            setenv("FUSEGRAD_THREADS", (const char *[]){"1", "2", "7"}[run], 1);
            use_device(_i, 3);
            const problem p = misfit_problem(FG_F32, FG_I32, cases[i][0], cases[i][1], cases[i][2]);
            first = run == 0 ? check_misfit(&p) : first;
            const solution again = solve(&p);
            assert_same_bits(&again, &first);
        }
    }
}
END_TEST

START_TEST(fast_mode_scatters_too)
{
    use_device(_i, 4);
    for (int columns = 0; columns <= 20; columns += 20) {
        problem p = misfit_problem(FG_F32, FG_I32, 50, 300, columns);
        p.math = FG_MATH_FAST;
        check_misfit(&p);
        check_misfit(&p);
    }
}
END_TEST

START_TEST(a_plan_is_a_read_only_copy)
{
    use_device(_i, 5);
    problem p = misfit_problem(FG_F64, FG_I64, 40, 12, 0);
    fg_tensor *indices = p.inputs[1], *plan = plan_of(indices), *original = copy_of(indices);
    const int64_t others[12] = {0};
    ASSERT_OK(fg_tensor_write(indices, others, sizeof others));
    ASSERT_SAME(plan, original);
    p.inputs[1] = plan;
    check_misfit(&p);

    fg_tensor *backwards = view_of(plan, 11, SHAPE(12), (int64_t[]){-1});
    ASSERT_FAILS(fg_tensor_write(plan, others, sizeof others), FG_ERR_ARGUMENT, "read-only");
    ASSERT_FAILS(fg_tensor_write(backwards, others, sizeof others), FG_ERR_ARGUMENT, "read-only");
    ASSERT_FAILS(fg_map(p.f, 3, LIST(p.inputs[0], original, p.inputs[2]), 1, &plan, NULL),
                 FG_ERR_ARGUMENT, "read-only");
    ASSERT_FAILS(fg_tensor_view(&indices, plan, 1, 1, &(int64_t){12}, NULL), FG_ERR_SHAPE, "view");

    /* A view has an order of its own, and so has a plan that is made from one. */
    p.inputs[1] = backwards;
    check_misfit(&p);
    p.inputs[1] = plan_of(backwards);
    check_misfit(&p);
}
END_TEST

START_TEST(tables_and_indices_may_be_strided_or_broadcast)
{
    use_device(_i, 6);
    problem p = misfit_problem(FG_F64, FG_I32, 6, 20, 19);
    p.inputs[0] = view_of(random_tensor(FG_F64, SHAPE(200)), 5, SHAPE(6, 19), (int64_t[]){-1, 7});
    check_misfit(&p);

    p = misfit_problem(FG_F64, FG_I64, 3, 2, 0);
    p.inputs[0] =
        view_of(tensor_of(FG_F64, SHAPE(5), VALUES(3, 9, 2, 9, 1)), 4, SHAPE(3), (int64_t[]){-2});
    p.inputs[1] = plan_of(tensor_of(FG_I64, SHAPE(2, 1), VALUES(2, 0)));
    p.inputs[2] = tensor_of(FG_F64, SHAPE(3), VALUES(0, 1, 5));
    ASSERT_HOLDS(solve(&p).grads[0], -6, 0, 6);
    ASSERT_OK(fg_tensor_number(&p.inputs[1], 1));
    fg_tensor *slope = blank_like(p.inputs[0]);
    keep(p.inputs[1]);
    ASSERT_OK(fg_value_and_grad(p.f, FG_SUM, 3, p.inputs, NULL, LIST(slope, NULL, NULL), NULL));
    ASSERT_HOLDS(slope, 0, 0, 0);
    ASSERT_OK(fg_tensor_set_number(p.inputs[1], 2));
    ASSERT_OK(fg_value_and_grad(p.f, FG_SUM, 3, p.inputs, NULL, LIST(slope, NULL, NULL), NULL));
    ASSERT_HOLDS(slope, 0, 0, 6);
}
END_TEST

/* One table at an input, at that input once more, at a real, at the item's place and at 0. */
static fg_expr five_gathers(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr t = in[0], twice = fg_mul(fg_take(t, in[1]), fg_take(t, fg_to_int(in[1])));
    const fg_expr by_place = fg_take(t, fg_int_mod(fg_index(in[1]), 2));
    return fg_add(fg_add(twice, fg_mul(10, fg_take(t, fg_mul(in[2], 2)))),
                  fg_mul(by_place, fg_take(t, 0)));
}

START_TEST(gathers_from_one_table_add_their_gradients)
{
    use_device(_i, 7);
    const problem p = {traced(five_gathers, 3, NULL),
                       FG_SUM,
                       {tensor_of(FG_F64, SHAPE(4), VALUES(2, 3, 5, 7)),
                        tensor_of(FG_I32, SHAPE(3), VALUES(2, 2, 1)),
                        tensor_of(FG_F64, SHAPE(3), VALUES(1.9, -0.4, 1.6))}};
    const solution s = solve(&p);
    ASSERT_HOLDS(s.loss, 59 + 160 + 14);
    ASSERT_HOLDS(s.grads[0], 10 + 11, 6 + 2, 20, 20);
    ASSERT_HOLDS(s.grads[2], 0, 0, 0);
    assert_derivatives_agree(&p);
}
END_TEST

/* A table of [3, 2] structs of 3, whose components are taken after and before its axes. */
static fg_expr grid_product(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr i = fg_at(in[1], 0), j = fg_at(in[1], 1);
    return fg_mul(fg_at(fg_take(fg_take(in[0], i), j), 0), fg_take(fg_take(fg_at(in[0], 1), i), j));
}

START_TEST(gathers_consume_several_axes_and_feed_components)
{
    use_device(_i, 8);
    const double grid[] = {1, 2, 9, 3, 4, 9, 5, 6, 9, 7, 8, 9, 9, 10, 9, 11, 12, 9};
    const problem p = {traced(grid_product, 2, NULL),
                       FG_MEAN,
                       {tensor_of(FG_F64, SHAPE(3, 2, 3), grid),
                        tensor_of(FG_I32, SHAPE(4, 2), VALUES(2, 1, 0, 1, 2, 1, 1, 0))}};
    const solution s = solve(&p);
    ASSERT_HOLDS(s.loss, (132 + 12 + 132 + 30) / 4.0);
    ASSERT_HOLDS(s.grads[0], 0, 0, 0, 1, 0.75, 0, 1.5, 1.25, 0, 0, 0, 0, 0, 0, 0, 6, 5.5, 0);
    assert_derivatives_agree(&p);
}
END_TEST

/* The squared inner product of two rows of a table of complex numbers. */
static fg_expr rows_of_structs(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr a[2], b[2];
    fg_unpack(fg_take(in[0], in[1]), 2, a);
    fg_unpack(fg_take(in[0], in[2]), 2, b);
    return fg_square(fg_row_sum(fg_dot(2, a, b)));
}

START_TEST(gathers_feed_rows)
{
    use_device(_i, 9);
    problem p = {traced(rows_of_structs, 3, NULL),
                 FG_SUM,
                 {tensor_of(FG_F64, SHAPE(3, 2, 2), VALUES(1, 2, 3, 4, 9, 9, 9, 9, 1, 0, 0, -1)),
                  tensor_of(FG_I32, SHAPE(2), VALUES(0, 2)),
                  tensor_of(FG_I32, SHAPE(2), VALUES(2, 2))}};
    const solution s = solve(&p);
    ASSERT_HOLDS(s.loss, 9 + 4);
    ASSERT_HOLDS(s.grads[0], -6, 0, 0, 6, 0, 0, 0, 0, 2, -12, -18, -32);

    p.inputs[0] = random_tensor(FG_F64, SHAPE(5, 21, 2));
    p.inputs[1] = random_indices(FG_I32, SHAPE(11), 5);
    p.inputs[2] = plan_of(random_indices(FG_I32, SHAPE(11), 5));
    assert_derivatives_agree(&p);
}
END_TEST

static fg_expr score(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(fg_mul(fg_take(in[0], in[1]), fg_take(in[0], in[2])));
}

static fg_expr embedding(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

START_TEST(an_index_may_end_in_an_axis_of_one_that_is_not_the_columns)
{
    use_device(_i, 14);
    fg_tensor *table = tensor_of(FG_F64, SHAPE(2, 3), VALUES(1, 0, 0, 2, 3, 0));
    fg_tensor *one_each = tensor_of(FG_I32, SHAPE(2, 1), VALUES(0, 1));
    fg_tensor *two_each = tensor_of(FG_I32, SHAPE(2, 2), VALUES(1, 1, 0, 1));
    fg_tensor *scores = blank(FG_F64, SHAPE(2, 2));
    ASSERT_OK(fg_map(traced(score, 3, NULL), 3, LIST(table, one_each, two_each), 1, &scores, NULL));
    ASSERT_HOLDS(scores, 2, 2, 2, 13);

    const fg_function *f = traced(embedding, 2, NULL);
    fg_tensor *rows = blank(FG_F64, SHAPE(2, 1, 3)), *slopes = blank_like(table);
    ASSERT_OK(fg_map(f, 2, LIST(table, one_each), 1, &rows, NULL));
    ASSERT_SAME(rows, table);
    ASSERT_OK(fg_vjp(f, 2, LIST(table, one_each), 1, &rows, LIST(slopes, NULL), NULL));
    ASSERT_SAME(slopes, table);
}
END_TEST

static void integer_results(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr id = fg_take(in[0], fg_take(in[1], in[2]));
    out[0] = id;
    out[1] = fg_add(id, fg_index(id));
    out[2] = fg_pack(2, (fg_expr[]){fg_int_div(id, 3), fg_int_mod(id, 1 << 30)});
    out[3] = fg_where(fg_eq(id, fg_add(fg_index(id), 0x1p40)), 1, 0);
}

START_TEST(integers_stay_exact_through_tables_and_into_outputs)
{
    use_device(_i, 10);
    const double big = 0x1p40;
    fg_tensor *in[] = {tensor_of(FG_I64, SHAPE(3), VALUES(big + 1, -big - 7, big + 5)),
                       tensor_of(FG_I32, SHAPE(2), VALUES(2, 0)),
                       tensor_of(FG_I64, SHAPE(2), VALUES(0, 1))};
    fg_tensor *out[] = {blank(FG_I64, SHAPE(2)), blank(FG_I64, SHAPE(2)),
                        blank(FG_I64, SHAPE(2, 2)), blank(FG_I32, SHAPE(2))};
    ASSERT_OK(fg_map(traced_many(integer_results, 3, 4, NULL), 3, in, 4, out, NULL));
    ASSERT_HOLDS(out[0], big + 5, big + 1);
    ASSERT_HOLDS(out[1], big + 5, big + 2);
    ASSERT_HOLDS(out[2], floor((big + 5) / 3), 5, floor((big + 1) / 3), 1);
    ASSERT_HOLDS(out[3], 0, 1);
}
END_TEST

/* Interpolation */

static fg_expr linear(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take_linear(in[0], in[1]);
}

static fg_expr bilinear(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take_bilinear(in[0], in[1], in[2]);
}

START_TEST(linear_lookup_is_clamped_and_has_a_slope_in_the_position)
{
    use_device(_i, 11);
    const double positions[] = {-INFINITY, -1, 0, 0.25, 1, 1.5, 2, 2.5, 1e30};
    problem p = {
        traced(linear, 2, NULL),
        FG_SUM,
        {tensor_of(FG_F32, SHAPE(3), VALUES(1, 5, 3)), tensor_of(FG_F32, SHAPE(9), positions)}};
    fg_tensor *y = blank(FG_F32, SHAPE(9));
    ASSERT_OK(settled(fg_map(p.f, 2, p.inputs, 1, &y, NULL)));
    ASSERT_HOLDS(y, 1, 1, 1, 2, 5, 4, 3, 3, 3);
    solution s = solve(&p);
    ASSERT_HOLDS(s.grads[0], 3.75, 1.75, 3.5);
    ASSERT_HOLDS(s.grads[1], 0, 0, 4, 4, -2, -2, -2, 0, 0);

    p.inputs[0] = tensor_of(FG_F32, SHAPE(1), VALUES(6));
    s = solve(&p);
    ASSERT_HOLDS(s.loss, 54);
    ASSERT_HOLDS(s.grads[0], 9);
    ASSERT_VALUES(s.grads[1], zeros(9), 0);

    p.inputs[1] = tensor_of(FG_F32, SHAPE(2), VALUES(NAN, 0));
    ASSERT_HOLDS(solve(&p).loss, NAN);
}
END_TEST

START_TEST(linear_lookup_at_an_entry_ignores_a_neighbour_that_is_not_finite)
{
    use_device(_i, 11);
    problem p = {traced(linear, 2, NULL),
                 FG_SUM,
                 {tensor_of(FG_F32, SHAPE(5), VALUES(1, 3, -INFINITY, NAN, 7)),
                  tensor_of(FG_F32, SHAPE(5), VALUES(0.5, 1, 1.5, 2, 9))}};
    fg_tensor *y = blank(FG_F32, SHAPE(5));
    ASSERT_OK(settled(fg_map(p.f, 2, p.inputs, 1, &y, NULL)));
    ASSERT_HOLDS(y, 2, 3, -INFINITY, -INFINITY, 7);
    const solution s = solve(&p);
    ASSERT_HOLDS(s.grads[0], 0.5, 2, 1.5, 0, 1);
    ASSERT_HOLDS(s.grads[1], 2, -INFINITY, -INFINITY, NAN, 0);
}
END_TEST

START_TEST(linear_lookup_stops_at_an_end_that_f32_cannot_name)
{
    use_device(ON_INTERP, 11);
    enum { LENGTH = (1 << 24) + 4 };
    static float entries[LENGTH];
    entries[LENGTH - 1] = 1;
    fg_tensor *in[] = {blank(FG_F32, SHAPE(LENGTH)), tensor_of(FG_F32, SHAPE(1), VALUES(1e9))};
    ASSERT_OK(fg_tensor_write(in[0], entries, sizeof entries));
    fg_tensor *y = blank(FG_F32, SHAPE(1));
    ASSERT_OK(fg_map(traced(linear, 2, NULL), 2, in, 1, &y, NULL));
    ASSERT_HOLDS(y, 1);
}
END_TEST

START_TEST(linear_lookup_blends_whole_rows_of_a_narrower_table)
{
    use_device(_i, 13);
    const solution s = solve(&(problem){traced(linear, 2, NULL),
                                        FG_SUM,
                                        {tensor_of(FG_F32, SHAPE(3, 2), VALUES(1, 10, 5, 20, 3, 0)),
                                         tensor_of(FG_F64, SHAPE(2), VALUES(0.25, 1.5))}});
    ASSERT_HOLDS(s.loss, 2 + 12.5 + 4 + 10);
    ASSERT_HOLDS(s.grads[0], 0.75, 0.75, 0.75, 0.75, 0.5, 0.5);
    ASSERT_HOLDS(s.grads[1], 14, -22);
}
END_TEST

START_TEST(bilinear_lookup_blends_four_entries)
{
    use_device(_i, 12);
    problem p = {traced(bilinear, 3, NULL),
                 FG_SUM,
                 {tensor_of(FG_F64, SHAPE(2, 3), VALUES(0, 4, 8, 16, 36, 0)),
                  tensor_of(FG_F64, SHAPE(3), VALUES(0.5, 1, -3)),
                  tensor_of(FG_F64, SHAPE(3), VALUES(0.25, 7, 1.5))}};
    const solution s = solve(&p);
    ASSERT_HOLDS(s.loss, 11 + 0 + 6);
    ASSERT_HOLDS(s.grads[0], 0.375, 0.625, 0.5, 0.375, 0.125, 1);
    ASSERT_HOLDS(s.grads[1], 20, -8, 0);
    ASSERT_HOLDS(s.grads[2], 12, 0, 4);

    for (int i = 0; i < 3; i++)
        p.inputs[i] = random_tensor(FG_F64, i ? SHAPE(40) : SHAPE(3, 2));
    assert_derivatives_agree(&p);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, a_gather_has_a_scattered_gradient_with_or_without_a_plan);
    add_device_test(tests, a_table_may_be_huge_and_an_entry_may_have_a_million_terms);
    add_device_test(tests, scatters_give_the_same_bits_on_every_run_and_for_any_threads);
    add_device_test(tests, fast_mode_scatters_too);
    add_device_test(tests, a_plan_is_a_read_only_copy);
    add_device_test(tests, tables_and_indices_may_be_strided_or_broadcast);
    add_device_test(tests, gathers_from_one_table_add_their_gradients);
    add_device_test(tests, gathers_consume_several_axes_and_feed_components);
    add_device_test(tests, gathers_feed_rows);
    add_device_test(tests, an_index_may_end_in_an_axis_of_one_that_is_not_the_columns);
    add_device_test(tests, integers_stay_exact_through_tables_and_into_outputs);
    add_device_test(tests, linear_lookup_is_clamped_and_has_a_slope_in_the_position);
    add_device_test(tests, linear_lookup_at_an_entry_ignores_a_neighbour_that_is_not_finite);
    tcase_add_test(tests, linear_lookup_stops_at_an_end_that_f32_cannot_name);
    add_device_test(tests, linear_lookup_blends_whole_rows_of_a_narrower_table);
    add_device_test(tests, bilinear_lookup_blends_four_entries);
}
