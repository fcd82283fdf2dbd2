/* Derivatives through loops, where the random nests have no case: masks, ties, rows and fg_grad. */
#include "tests/structure/rig.h"

enum { N = 19 };

static fg_expr filtered(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr level = fg_const(1);
    fg_loop (t, in[2], 1, &level) {
        const fg_expr seen = fg_element(in[1], t);
        level = fg_where(fg_eq(seen, seen), fg_add(level, fg_mul(in[0], seen)), level);
    }
    return level;
}

START_TEST(a_missing_value_and_a_finished_item_add_exactly_nothing)
{
    use_device(_i, 1);
    const problem p = {traced(filtered, 3, NULL),
                       FG_SUM,
                       {tensor_of(FG_F32, SCALAR, VALUES(0.5)),
                        tensor_of(FG_F32, SHAPE(2, 3), VALUES(2, NAN, 4, 8, INFINITY, NAN)),
                        tensor_of(FG_I32, SHAPE(2), VALUES(3, 1))}};
    const solution got = solve(&p);
    ASSERT_HOLDS(got.loss, 9);
    ASSERT_HOLDS(got.grads[0], 14);
    ASSERT_HOLDS(got.grads[1], 0.5, 0, 0.5, 0.5, 0, 0);
}
END_TEST

/* The first step leaves NaN, which the second throws away. */
static fg_expr restarted(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (t, 3, 1, &x)
        x = fg_where(fg_eq(t, 1), fg_mul(in[0], 2), fg_mul(x, fg_sqrt(fg_sub(fg_mul(t, 2.5), 1))));
    return x;
}

START_TEST(a_branch_that_a_later_step_drops_adds_exactly_nothing)
{
    use_device(_i, 1);
    const problem p = {
        traced(restarted, 1, NULL), FG_SUM, {tensor_of(FG_F64, SHAPE(1), VALUES(3))}};
    ASSERT_HOLDS(solve(&p).grads[0], 4);
    fg_tensor *tangent = blank(FG_F64, SHAPE(1));
    ASSERT_OK(fg_jvp(p.f, 1, p.inputs, p.inputs, 1, NULL, &tangent, NULL));
    ASSERT_HOLDS(tangent, 12);
}
END_TEST

static fg_expr least(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr result;
    fg_min_over (j, fg_length(in[0], 0), result)
        result = fg_abs(fg_sub(fg_take(in[0], j), in[1]));
    return result;
}

START_TEST(ties_share_a_minimums_slope)
{
    use_device(_i, 1);
    const problem p = {traced(least, 2, NULL),
                       FG_SUM,
                       {tensor_of(FG_F32, SHAPE(4), VALUES(1, 9, 20, 1)),
                        tensor_of(FG_F32, SHAPE(3), VALUES(0, 10, 25))}};
    const solution got = solve(&p);
    ASSERT_HOLDS(got.loss, 7);
    ASSERT_HOLDS(got.grads[0], 0.5, -1, -1, 0.5);
    ASSERT_HOLDS(got.grads[1], -1, 1, 1);
}
END_TEST

static fg_expr spread(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, fg_length(in[0], -1), sum)
        sum = fg_mul(fg_element(in[0], k), fg_element(in[1], k));
    return fg_sqrt(sum);
}

START_TEST(an_infinite_slope_dies_at_a_factor_of_zero_inside_a_sum)
{
    use_device(_i, 1);
    const problem p = {traced(spread, 2, NULL),
                       FG_MEAN,
                       {tensor_of(FG_I32, SHAPE(2, 2), VALUES(0, 0, 2, 1)),
                        tensor_of(FG_F64, SHAPE(2), VALUES(1, 2))}};
    ASSERT_HOLDS(solve(&p).grads[1], 0.25, 0.125);
}
END_TEST

/* It has a loop for the call, one for each row, and one for each item that reads both. */
static fg_expr among_rows(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr gain = in[0], sum;
    fg_loop (i, 3, 1, &gain)
        gain = fg_sin(fg_add(gain, in[0]));
    fg_expr centre = fg_row_mean(in[1]);
    fg_loop (i, fg_length(in[2], 0), 1, &centre)
        centre = fg_tanh(fg_add(centre, fg_mul(gain, fg_take(in[2], i))));
    fg_sum_over (k, fg_length(in[3], -1), sum)
        sum =
            fg_mul(fg_element(in[3], k), fg_sin(fg_mul(fg_sub(in[1], centre), fg_take(in[2], k))));
    return fg_row_logsumexp(sum);
}

START_TEST(loops_mix_with_rows)
{
    for (int is_wide = 0; is_wide < 2; is_wide++) {
        use_device(_i, 1);
        const int64_t rows = is_wide ? 3 : N, columns = is_wide ? N : 3;
        assert_derivatives_agree(
            &(problem){traced(among_rows, 4, NULL),
                       FG_MEAN,
                       {random_tensor(FG_F64, SCALAR), random_tensor(FG_F64, SHAPE(rows, columns)),
                        random_tensor(FG_F64, SHAPE(4)),
                        random_tensor(FG_F64, SHAPE(rows, is_wide ? 1 : columns, 4))}});
    }
}
END_TEST

static fg_expr weighted_series(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr level = in[2];
    fg_loop (t, fg_length(in[0], -1), 1, &level)
        level = fg_tanh(fg_add(level, fg_mul(fg_element(in[0], t), fg_element(in[1], t))));
    return fg_weighted(fg_square(level), fg_exp(fg_element(in[1], 1)));
}

START_TEST(elements_may_be_broadcast_beside_sums_over_axes_and_weights)
{
    use_device(_i, 1);
    assert_derivatives_agree(
        &(problem){traced(weighted_series, 3, NULL),
                   FG_MEAN,
                   {random_tensor(FG_F64, SHAPE(5, 1, 3)), random_tensor(FG_F64, SHAPE(5, N, 3)),
                    random_tensor(FG_F64, SHAPE(N))}});
}
END_TEST

static fg_expr cube_root(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = fg_const(1);
    fg_loop (i, 30, 1, &x) {
        x = fg_variable(x);
        const fg_expr residual = fg_sub(fg_pow(x, 3), in[0]);
        x = fg_sub(x, fg_div(residual, fg_grad(residual, x)));
    }
    return x;
}

static fg_expr slope_of_cube_root(const fg_expr *in, void *user)
{
    return fg_grad(cube_root(in, user), in[0]);
}

START_TEST(a_derivative_can_be_inside_a_loop_and_around_it)
{
    use_device(_i, 1);
    fg_tensor *eight = tensor_of(FG_F64, SCALAR, VALUES(8)), *value = blank(FG_F64, SCALAR);
    fg_tensor *slope = blank(FG_F64, SCALAR), *curvature = blank(FG_F64, SHAPE(1, 1));
    ASSERT_OK(fg_value_grad_hessian(traced(slope_of_cube_root, 1, NULL), FG_SUM, 1, &eight, value,
                                    &slope, curvature, NULL));
    ASSERT_VALUES(value, VALUES(1.0 / 12), 1e-13);
    ASSERT_VALUES(slope, VALUES(-1.0 / 144), 1e-13);
    ASSERT_VALUES(curvature, VALUES(5.0 / 3456), 1e-13);

    fg_function *both;
    ASSERT_OK(fg_function_differentiate(&both, traced(cube_root, 1, NULL), 0, NULL));
    ASSERT_OK(fg_map(both, 1, &eight, 2, LIST(value, slope), NULL));
    ASSERT_VALUES(value, VALUES(2), 1e-15);
    ASSERT_VALUES(slope, VALUES(1.0 / 12), 1e-13);
    fg_function_free(both);
}
END_TEST

/* The force comes from a potential that is itself a sum. */
static fg_expr particle(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr state[] = {in[1], fg_const(0)}, potential;
    fg_loop (t, 5, 2, state) {
        const fg_expr x = fg_variable(state[0]);
        fg_sum_over (j, fg_length(in[0], 0), potential)
            potential = fg_cos(fg_sub(x, fg_take(in[0], j)));
        state[1] = fg_sub(state[1], fg_mul(0.1, fg_grad(potential, x)));
        state[0] = fg_add(x, fg_mul(0.1, state[1]));
    }
    return fg_square(state[0]);
}

START_TEST(a_force_in_a_loop_is_differentiated_again)
{
    use_device(_i, 1);
    assert_derivatives_agree(
        &(problem){traced(particle, 2, NULL),
                   FG_SUM,
                   {random_tensor(FG_F64, SHAPE(4)), random_tensor(FG_F64, SHAPE(N))}});
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, a_missing_value_and_a_finished_item_add_exactly_nothing);
    add_device_test(tests, a_branch_that_a_later_step_drops_adds_exactly_nothing);
    add_device_test(tests, ties_share_a_minimums_slope);
    add_device_test(tests, an_infinite_slope_dies_at_a_factor_of_zero_inside_a_sum);
    add_device_test(tests, loops_mix_with_rows);
    add_device_test(tests, elements_may_be_broadcast_beside_sums_over_axes_and_weights);
    add_device_test(tests, a_derivative_can_be_inside_a_loop_and_around_it);
    add_device_test(tests, a_force_in_a_loop_is_differentiated_again);
}
