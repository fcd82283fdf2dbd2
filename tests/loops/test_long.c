/* Loops with more steps than a tape holds, long sums, and what must not depend on the threads. */
#include "tests/structure/rig.h"

#include <stdlib.h>

enum { MOST_STATES = 200 };

/* Coupled rotations, which neither forget nor blow up. Many states leave each a short tape. */
static fg_expr ring(const fg_expr *in, void *user)
{
    const int n = *(const int *)user;
    fg_expr state[MOST_STATES];
    for (int k = 0; k < n; k++)
        state[k] = fg_add(in[1], k);
    fg_loop (t, in[2], n, state) {
        for (int k = 0; k < n; k++)
            state[k] = fg_add(state[k], fg_div(fg_mul(in[0], fg_sin(state[(k + 1) % n])), in[2]));
    }
    return state[0];
}

/* Forward mode keeps no tape, and so serves as the reference. */
static void compare_modes(int n_states, int n_items, const double *counts)
{
    const problem p = {traced(ring, 3, &n_states),
                       FG_SUM,
                       {random_tensor(FG_F64, SHAPE(n_items)),
                        random_tensor(FG_F64, SHAPE(n_items)),
                        tensor_of(FG_I64, SHAPE(n_items), counts)}};
    const solution got = solve(&p);
    fg_tensor *one = tensor_of(FG_F64, SHAPE(n_items), VALUES(1, 1, 1, 1, 1, 1, 1, 1));
    fg_tensor *slope = blank(FG_F64, SHAPE(n_items));
    ASSERT_OK(fg_jvp(p.f, 3, p.inputs, LIST(one, NULL, NULL), 1, NULL, &slope, NULL));
    ASSERT_VALUES(got.grads[0], values_of(slope), 1e-10);
}

START_TEST(a_gradient_is_exact_at_and_past_the_ends_of_the_tape)
{
    use_device(_i, 1);
    if (_i == ON_CUDA)
        compare_modes(2, 8, VALUES(1, 127, 128, 129, 256, 257, 16384, 16385));
    else
        compare_modes(2, 6, VALUES(1, 4095, 4096, 4097, 8192, 12289));
}
END_TEST

START_TEST(a_replay_may_itself_need_replays)
{
    use_device(ON_INTERP, 1);
    compare_modes(MOST_STATES, 1, VALUES(64 * 64 + 70));
}
END_TEST

START_TEST(twenty_million_steps_fit_in_the_tape)
{
    use_device(ON_CPU, 1);
    compare_modes(1, 1, VALUES(4096 * 4096 + 4096 + 7));
}
END_TEST

static fg_expr long_body(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[1];
    fg_loop (t, in[2], 1, &x) {
        for (int k = 0; k < 120; k++) {
            const fg_expr gain = k % 40 ? fg_const(1 + k / 1e3) : fg_element(in[0], t);
            x = fg_fma(x, fg_mul(gain, 0.9), fg_div(1, fg_add(fg_square(x), 9)));
        }
    }
    return x;
}

START_TEST(a_long_body_is_compiled_in_parts)
{
    solution got[2];
    for (int is_own = 0; is_own < 2; is_own++) {
        use_device(is_own ? _i : ON_INTERP, 1);
        got[is_own] =
            solve(&(problem){traced(long_body, 3, NULL),
                             FG_SUM,
                             {random_tensor(FG_F64, SHAPE(11, 3)), random_tensor(FG_F64, SHAPE(11)),
                              random_indices(FG_I32, SHAPE(11), 4)}});
    }
    ASSERT_VALUES(got[1].loss, values_of(got[0].loss), 1e-12);
    ASSERT_VALUES(got[1].grads[0], values_of(got[0].grads[0]), 1e-12);
    ASSERT_VALUES(got[1].grads[1], values_of(got[0].grads[1]), 1e-12);
}
END_TEST

static fg_expr tenths(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (j, in[1], sum)
        sum = fg_mul(in[0], fg_where(fg_lt(j, 0), 1, fg_div(in[0], 10)));
    return sum;
}

START_TEST(a_long_sum_in_f32_keeps_its_digits)
{
    const double count = _i == ON_CPU ? 5e7 : 1e5;
    use_device(_i, 1);
    const problem p = {
        traced(tenths, 2, NULL),
        FG_SUM,
        {tensor_of(FG_F32, SHAPE(1), VALUES(1)), tensor_of(FG_I32, SHAPE(1), &count)}};
    const solution got = solve(&p);
    ASSERT_VALUES(got.loss, VALUES(count / 10), 1e-6);
    ASSERT_VALUES(got.grads[0], VALUES(count / 5), 1e-6);
}
END_TEST

static fg_expr kernel_sum(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (j, fg_length(in[0], 0), sum)
        sum = fg_exp(fg_neg(fg_square(fg_sub(in[1], fg_take(in[0], j)))));
    return fg_square(sum);
}

static solution on_threads(const char *threads)
{
    setenv("FUSEGRAD_THREADS", threads, 1);
    use_device(ON_CPU, 1);
    return solve(
        &(problem){traced(kernel_sum, 2, NULL),
                   FG_MEAN,
                   {random_tensor(FG_F64, SHAPE(300)), random_tensor(FG_F64, SHAPE(5001))}});
}

START_TEST(the_threads_change_no_bit)
{
    const solution one = on_threads("1"), three = on_threads("3");
    ASSERT_SAME(one.loss, three.loss);
    ASSERT_SAME(one.grads[0], three.grads[0]);
    ASSERT_SAME(one.grads[1], three.grads[1]);
}
END_TEST

START_TEST(each_instruction_set_adds_up_a_tables_gradient)
{
    if (!choose_instruction_set(_i))
        return;
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        solution got[2];
        for (int device = ON_INTERP; device <= ON_CPU; device++) {
            use_device(device, 1);
            got[device] = solve(
                &(problem){traced(kernel_sum, 2, NULL),
                           FG_SUM,
                           {random_tensor(dtype, SHAPE(37)), random_tensor(dtype, SHAPE(19))}});
        }
        ASSERT_VALUES(got[ON_CPU].grads[0], values_of(got[ON_INTERP].grads[0]), rounding_of(dtype));
    }
}
END_TEST

START_TEST(a_prepared_call_allocates_nothing_and_starts_from_zero)
{
    use_device(_i, 1);
    const problem p = {traced(kernel_sum, 2, NULL),
                       FG_SUM,
                       {random_tensor(FG_F32, SHAPE(30)), random_tensor(FG_F32, SHAPE(200))}};
    const solution want = solve(&p);
    fg_tensor *slopes[] = {blank_like(p.inputs[0]), blank_like(p.inputs[1])};
    fg_call *call;
    ASSERT_OK(fg_prepare_value_and_grad(&call, p.f, FG_SUM, 2, p.inputs, want.loss, slopes, NULL));
    ASSERT_OK(fg_call_run(call));
    forbid_allocations(_i != ON_CUDA);
    const fg_status status = fg_call_run(call);
    forbid_allocations(false);
    ASSERT_OK(status);
    ASSERT_SAME(slopes[0], want.grads[0]);
    fg_call_free(call);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, a_gradient_is_exact_at_and_past_the_ends_of_the_tape);
    add_device_test(tests, a_long_sum_in_f32_keeps_its_digits);
    add_device_test(tests, a_prepared_call_allocates_nothing_and_starts_from_zero);
    for (int device = ON_CPU; device <= ON_CUDA; device++)
        tcase_add_loop_test(tests, a_long_body_is_compiled_in_parts, device,
                            device + is_tested(device));
    if (is_tested(ON_CPU)) {
        tcase_add_test(tests, a_replay_may_itself_need_replays);
        tcase_add_test(tests, twenty_million_steps_fit_in_the_tape);
        tcase_add_test(tests, the_threads_change_no_bit);
        tcase_add_loop_test(tests, each_instruction_set_adds_up_a_tables_gradient, 0,
                            N_INSTRUCTION_SETS);
    }
}
