/* What loops, lengths and elements give, in calls and on plain numbers. */
#include "tests/structure/rig.h"

static fg_expr reduced(fg_loop_reduction reduction, fg_expr count, fg_expr x, const double *plain)
{
    fg_expr j, term = fg_const(0);
    for (fg_loop_run run = fg_reduction_begin(reduction, count, &term); fg_loop_next(&run, &j);)
        term = plain ? fg_const(plain[(int)fg_value(j)]) : fg_element(x, j);
    return term;
}

static void all_reductions(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    for (int k = 0; k <= FG_ARGMAX_OVER; k++)
        out[k] = reduced((fg_loop_reduction)k, in[1], in[0], NULL);
}

enum { N_CASES = 7, N_REDUCTIONS = FG_ARGMAX_OVER + 1 };

/* clang-format off */
static const double TERMS[N_CASES][3] = {
    {1, 3, 2}, {2, 1, 1}, {5, NAN, NAN}, {1, NAN, 2}, {-INFINITY, -INFINITY, 0}, {INFINITY, 1, 1}, {1, 1, 1}};
static const double COUNTS[N_CASES] = {3, 3, 1, 3, 2, 3, -2};
static const double RESULTS[N_REDUCTIONS][N_CASES] = {
    [FG_SUM_OVER] = {6, 4, 5, NAN, -INFINITY, INFINITY, 0},
    [FG_MIN_OVER] = {1, 1, 5, NAN, -INFINITY, 1, INFINITY},
    [FG_MAX_OVER] = {3, 2, 5, NAN, -INFINITY, INFINITY, -INFINITY},
    [FG_LOGSUMEXP_OVER] = {3.4076059644443801, 2.5514447139320509, 5, NAN, -INFINITY, INFINITY, -INFINITY},
    [FG_ARGMIN_OVER] = {0, 1, 0, 1, 0, 1, -1},
    [FG_ARGMAX_OVER] = {1, 0, 0, 1, 0, 0, -1},
};
/* clang-format on */

START_TEST(reductions_take_ties_nan_infinities_and_no_terms)
{
    use_device(_i, 1);
    fg_tensor *outputs[N_REDUCTIONS];
    for (int k = 0; k < N_REDUCTIONS; k++)
        outputs[k] = blank(FG_F64, SHAPE(N_CASES));
    ASSERT_OK(settled(fg_map(traced_many(all_reductions, 2, N_REDUCTIONS, NULL), 2,
                             LIST(tensor_of(FG_F64, SHAPE(N_CASES, 3), &TERMS[0][0]),
                                  tensor_of(FG_I32, SHAPE(N_CASES), COUNTS)),
                             N_REDUCTIONS, outputs, NULL)));
    for (int k = 0; k < N_REDUCTIONS; k++)
        ASSERT_VALUES(outputs[k], RESULTS[k], 1e-15);
}
END_TEST

START_TEST(reductions_give_the_same_on_plain_numbers)
{
    for (int k = 0; k < N_REDUCTIONS; k++) {
        for (int i = 0; i < N_CASES; i++) {
            const fg_expr count = fg_const(COUNTS[i]);
            ASSERT_CLOSE(fg_value(reduced((fg_loop_reduction)k, count, count, TERMS[i])),
                         RESULTS[k][i], 1e-15);
        }
    }
}
END_TEST

/* The number of steps in which Collatz's map takes an integer to 1, plus a triangular number. */
static fg_expr collatz(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr state[] = {fg_to_int(in[0]), fg_const(0)};
    fg_while_loop (fg_ne(state[0], 1), 2, state) {
        const fg_expr n = state[0];
        state[0] = fg_where(fg_int_mod(n, 2), fg_add(fg_mul(n, 3), 1), fg_int_div(n, 2));
        state[1] = fg_add(state[1], 1);
    }
    fg_loop (i, 4, 1, &state[1])
        state[1] = fg_add(state[1], i);
    return state[1];
}

START_TEST(an_integer_state_is_exact_in_an_f32_call)
{
    use_device(_i, 1);
    fg_tensor *steps = blank(FG_F32, SHAPE(3));
    ASSERT_OK(settled(fg_map(traced(collatz, 1, NULL), 1,
                             LIST(tensor_of(FG_I64, SHAPE(3), VALUES(1, 27, 670617279))), 1, &steps,
                             NULL)));
    ASSERT_HOLDS(steps, 6, 111 + 6, 986 + 6);
    ASSERT_CLOSE(fg_value(collatz((fg_expr[]){fg_const(27)}, NULL)), 111 + 6, 0);
}
END_TEST

static void totals(const fg_expr *in, fg_expr *out, void *user)
{
    *out = in[1];
    if (*(const bool *)user) {
        fg_sum_over (k, 2, *out)
            *out = fg_element(in[0], k);
    } else {
        fg_loop (k, 2, 1, out)
            *out = fg_add(*out, fg_element(in[0], k));
    }
}

START_TEST(sums_and_states_of_wide_integers_keep_their_digits)
{
    use_device(_i, 1);
    for (int n = 0; n < 2; n++) {
        bool is_sum = n;
        fg_tensor *total = blank(FG_I64, SHAPE(1));
        ASSERT_OK(fg_map(traced_many(totals, 2, 1, &is_sum), 2,
                         LIST(tensor_of(FG_I32, SHAPE(1, 2), VALUES(1e9, 1)),
                              tensor_of(FG_I64, SHAPE(1), VALUES(0))),
                         1, &total, NULL));
        ASSERT_HOLDS(total, 1e9 + 1);
    }
}
END_TEST

static fg_expr weighed_by_place(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, fg_length(in[0], -1), sum)
        sum = fg_mul(fg_element(in[0], k), fg_add(k, 1));
    return fg_add(sum, fg_mul(100, fg_at(in[0], 0)));
}

START_TEST(elements_follow_any_strides_and_a_new_length_compiles_nothing)
{
    fg_device *device = use_device(_i, 1);
    const fg_function *f = traced(weighed_by_place, 1, NULL);
    fg_tensor *x = tensor_of(FG_F32, SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    fg_tensor *rows = blank(FG_F32, SHAPE(2)), *columns = blank(FG_F32, SHAPE(3));
    ASSERT_OK(fg_map(f, 1, &x, 1, &rows, NULL));
    ASSERT_HOLDS(rows, 114, 432);
    const uint64_t kernels = fg_device_counter(device, FG_COUNTER_MEMORY_HITS);
    ASSERT_OK(
        fg_map(f, 1, LIST(view_of(x, 3, SHAPE(3, 2), (int64_t[]){1, -3})), 1, &columns, NULL));
    ASSERT_HOLDS(columns, 406, 509, 612);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_MEMORY_HITS), kernels + 1);
}
END_TEST

static fg_expr measures(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr of_table = fg_length(fg_take(in[1], 0), 0);
    const fg_expr entry = fg_element(fg_take(in[1], 1), fg_sub(of_table, 1));
    return fg_add(fg_add(in[0], entry), fg_mul(fg_length(in[2], 1), fg_length(in[2], -1)));
}

START_TEST(an_input_that_is_only_measured_may_have_any_shape)
{
    use_device(_i, 1);
    fg_tensor *out = blank(FG_F32, SHAPE(2));
    ASSERT_OK(settled(fg_map(traced(measures, 3, NULL), 3,
                             LIST(tensor_of(FG_F32, SHAPE(2), VALUES(100, 200)),
                                  tensor_of(FG_U8, SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6)),
                                  random_tensor(FG_F32, SHAPE(4, 5, 7))),
                             1, &out, NULL)));
    ASSERT_HOLDS(out, 141, 241);
}
END_TEST

static fg_tensor *keep_number(int64_t integer)
{
    fg_tensor *t;
    ASSERT_OK(fg_tensor_integer(&t, integer));
    return keep(t);
}

static fg_expr constant_term(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (j, in[0], sum)
        sum = fg_div(1, in[1]);
    return sum;
}

START_TEST(a_term_that_never_changes_counts_once_for_each_step)
{
    use_device(_i, 1);
    const fg_function *f = traced(constant_term, 2, NULL);
    problem p = {f, FG_SUM, {keep_number(3), tensor_of(FG_F64, SHAPE(2), VALUES(2, 4))}};
    fg_tensor *loss = blank(FG_F64, SCALAR), *slope = blank(FG_F64, SHAPE(2));
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, 2, p.inputs, loss, LIST(NULL, slope), NULL));
    ASSERT_HOLDS(loss, 2.25);
    ASSERT_HOLDS(slope, -0.75, -0.1875);
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, 2,
                                LIST(keep_number(0), tensor_of(FG_F64, SHAPE(2), NULL)), loss,
                                LIST(NULL, slope), NULL));
    ASSERT_HOLDS(loss, 0);
    ASSERT_HOLDS(slope, 0, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, reductions_take_ties_nan_infinities_and_no_terms);
    tcase_add_test(tests, reductions_give_the_same_on_plain_numbers);
    add_device_test(tests, an_integer_state_is_exact_in_an_f32_call);
    add_device_test(tests, sums_and_states_of_wide_integers_keep_their_digits);
    add_device_test(tests, elements_follow_any_strides_and_a_new_length_compiles_nothing);
    add_device_test(tests, an_input_that_is_only_measured_may_have_any_shape);
    add_device_test(tests, a_term_that_never_changes_counts_once_for_each_step);
}
