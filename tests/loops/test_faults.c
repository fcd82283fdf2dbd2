/* Bad indices and counts, loops that never end, and loops that are misused. */
#include "tests/structure/rig.h"

static fg_expr first_terms(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, in[1], sum)
        sum = fg_where(fg_ne(k, 3), fg_element(in[0], k), 0);
    return fg_where(fg_lt(in[1], 9), sum, 7);
}

static fg_status sum_first(fg_tensor *loss, fg_tensor *slopes, const double *counts)
{
    fg_tensor *inputs[] = {tensor_of(FG_F64, SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6)),
                           tensor_of(FG_F64, SHAPE(2), counts)};
    return settled(fg_value_and_grad(traced(first_terms, 2, NULL), FG_SUM, 2, inputs, loss,
                                     LIST(slopes, NULL), NULL));
}

START_TEST(an_element_out_of_range_is_bad_unless_its_branch_is_not_taken)
{
    use_device(_i, 1);
    fg_tensor *loss = blank(FG_F64, SCALAR), *slopes = blank(FG_F64, SHAPE(2, 3));
    ASSERT_OK(sum_first(loss, slopes, VALUES(4, 9)));
    ASSERT_HOLDS(loss, 6 + 7);
    ASSERT_FAILS(sum_first(loss, slopes, VALUES(2, 6)), FG_ERR_INDEX,
                 "the index of item 1 is 4, but that axis of inputs[0] has 3 entries");
    ASSERT_HOLDS(loss, 3);
    ASSERT_HOLDS(slopes, 1, 1, 0, 0, 0, 0);
    ASSERT_FAILS(sum_first(loss, slopes, VALUES(2.5, 1)), FG_ERR_INDEX,
                 "the count of steps of item 0 is not a whole number");
    ASSERT_HOLDS(loss, 4);
}
END_TEST

static fg_expr counted(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, in[0], sum)
        sum = fg_element(in[1], 0);
    return sum;
}

static fg_status count_to(double count, int64_t length)
{
    fg_tensor *x = random_tensor(FG_F64, SHAPE(length));
    return settled(fg_value_and_grad(traced(counted, 2, NULL), FG_SUM, 2,
                                     LIST(tensor_of(FG_F64, SHAPE(2), VALUES(-1, count)), x),
                                     blank(FG_F64, SCALAR), LIST(NULL, blank_like(x)), NULL));
}

START_TEST(a_bad_count_is_refused_at_once_and_no_steps_read_nothing)
{
    use_device(_i, 1);
    ASSERT_FAILS(count_to(NAN, 1), FG_ERR_INDEX, "the count of steps of item 1 is NaN");
    ASSERT_FAILS(count_to(1e18, 1), FG_ERR_INDEX, "past the limit of 2^40 steps");
    ASSERT_OK(count_to(0, 0));
    ASSERT_FAILS(count_to(1, 0), FG_ERR_INDEX, "has 0 entries");
}
END_TEST

static fg_expr halvings(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (i, in[1], 1, &x) {
        fg_while_loop (fg_gt(x, 1), 1, &x)
            x = fg_mul(x, 0.5);
    }
    return x;
}

static fg_status halve(fg_tensor *x, double rounds)
{
    return settled(fg_value_and_grad(traced(halvings, 2, NULL), FG_SUM, 2,
                                     LIST(x, tensor_of(FG_I64, SCALAR, &rounds)),
                                     blank(FG_F64, SCALAR), LIST(blank_like(x), NULL), NULL));
}

START_TEST(a_while_loop_may_take_as_many_steps_as_its_limit)
{
    ASSERT_OK(fg_device_set_max_steps(use_device(_i, 1), 10));
    ASSERT_FAILS(halve(tensor_of(FG_F64, SHAPE(3), VALUES(3, 1025, 0)), 1), FG_ERR_LIMIT,
                 "a while loop of item 1 did not end within 10 steps");
    ASSERT_OK(halve(tensor_of(FG_F64, SHAPE(3), VALUES(3, 1024, 0)), 100));
}
END_TEST

/* If the first failure did not stop all loops, this would take years. */
START_TEST(a_loop_that_never_ends_stops_the_whole_call)
{
    enum { N = 500 };
    ASSERT_OK(fg_device_set_max_steps(use_device(_i, 1), 1000));
    double *endless = zeros(N);
    for (int i = 0; i < N; i++)
        endless[i] = INFINITY;
    ASSERT_FAILS(halve(tensor_of(FG_F64, SHAPE(N), endless), 1e12), FG_ERR_LIMIT,
                 "did not end within 1000 steps");
}
END_TEST

static fg_expr misuse(const fg_expr *in, void *user)
{
    const int which = *(const int *)user;
    fg_expr x = which == 0 ? fg_to_int(in[0]) : in[0], inside = x;
    fg_loop (i, which == 1 ? NAN : 3, 1, &x) {
        x = inside = fg_mul(x, 0.5);
        if (which == 2)
            break;
        if (which == 3)
            x = fg_row_sum(x);
        if (which == 4)
            x = fg_grad(x, in[0]);
    }
    if (which == 5) {
        fg_loop (i, 3, 1, &x)
            x = fg_add(x, inside);
    }
    if (which == 6)
        return fg_add(fg_element(in[0], 1), x);
    return which == 7 ? inside : x;
}

START_TEST(a_misused_loop_is_refused_by_its_cause)
{
    static const char *const causes[] = {"starts as an integer",
                                         "count is NaN",
                                         "left by break",
                                         "a row operation",
                                         "fg_variable()",
                                         "used after the loop",
                                         "whole and through fg_element",
                                         "used after the loop"};
    fg_function *f;
    for (int which = 0; which < COUNT(causes); which++)
        ASSERT_FAILS(fg_trace(&f, misuse, 1, &which), FG_ERR_ARGUMENT, causes[which]);
}
END_TEST

static fg_expr nested(const fg_expr *in, void *user) /* NOLINT(misc-no-recursion) */
{
    fg_expr x = in[0];
    int depth = *(const int *)user - 1;
    fg_loop (i, 2, 1, &x)
        x = depth ? nested(&x, &depth) : fg_add(x, 1);
    return x;
}

static fg_expr one_after_another(const fg_expr *in, void *user)
{
    fg_expr x = in[0];
    for (int n = 0; n < *(const int *)user; n++) {
        fg_loop (i, 2, 1, &x)
            x = fg_sin(x);
    }
    return x;
}

START_TEST(a_function_has_loops_up_to_their_limit)
{
    use_device(ON_INTERP, 1);
    int count = FG_MAX_LOOPS;
    assert_derivatives_agree(&(problem){
        traced(one_after_another, 1, &count), FG_SUM, {random_tensor(FG_F64, SHAPE(2))}});
    fg_function *f;
    count++;
    ASSERT_FAILS(fg_trace(&f, one_after_another, 1, &count), FG_ERR_LIMIT, "loops");
}
END_TEST

START_TEST(loops_nest_up_to_their_limit)
{
    use_device(ON_INTERP, 1);
    int depth = FG_MAX_LOOP_DEPTH;
    const problem p = {traced(nested, 1, &depth), FG_SUM, {tensor_of(FG_F64, SCALAR, NULL)}};
    ASSERT_HOLDS(solve(&p).loss, 256);
    fg_function *f;
    depth++;
    ASSERT_FAILS(fg_trace(&f, nested, 1, &depth), FG_ERR_LIMIT, "nested past the limit");
}
END_TEST

static fg_expr own_length(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(in[0], fg_length(in[0], -1));
}

static fg_expr in_table(const fg_expr *in, void *user)
{
    (void)user;
    return fg_element(fg_take(in[0], 0), 1);
}

START_TEST(shapes_that_do_not_fit_are_refused)
{
    use_device(ON_INTERP, 1);
    fg_tensor *x = random_tensor(FG_F32, SHAPE(2, 2, 2));
    ASSERT_FAILS(fg_map(traced(own_length, 1, NULL), 1, &x, 1, LIST(blank_like(x)), NULL),
                 FG_ERR_SHAPE, "one of the items' own");
    ASSERT_FAILS(fg_map(traced(in_table, 1, NULL), 1, &x, 1, LIST(blank_like(x)), NULL),
                 FG_ERR_SHAPE, "every axis consumed");
    ASSERT_FAILS(fg_value_and_grad(traced(counted, 2, NULL), FG_SUM, 2,
                                   LIST(random_indices(FG_I32, SCALAR, 2), x),
                                   blank(FG_F32, SCALAR), LIST(NULL, x), NULL),
                 FG_ERR_OVERLAP, "fg_element()");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, an_element_out_of_range_is_bad_unless_its_branch_is_not_taken);
    add_device_test(tests, a_bad_count_is_refused_at_once_and_no_steps_read_nothing);
    add_device_test(tests, a_while_loop_may_take_as_many_steps_as_its_limit);
    add_device_test(tests, a_loop_that_never_ends_stops_the_whole_call);
    tcase_add_test(tests, a_misused_loop_is_refused_by_its_cause);
    tcase_add_test(tests, a_function_has_loops_up_to_their_limit);
    tcase_add_test(tests, loops_nest_up_to_their_limit);
    tcase_add_test(tests, shapes_that_do_not_fit_are_refused);
}
