/* Tracing: one callback three ways, sharing, keys, and misuse. */
#include "jit/front/function.h"
#include "tests/harness.h"

#include <pthread.h>
#include <string.h>

static fg_expr sum_of_squares(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(fg_add(fg_square(in[0]), fg_mul(in[1], in[1])), fg_pow(in[2], 2));
}

static fg_expr product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(in[0], in[1]);
}

static fg_function *trace(fg_callback *callback, int n_inputs, void *user)
{
    fg_function *f;
    ASSERT_OK(fg_trace(&f, callback, n_inputs, user));
    return f;
}

START_TEST(a_callback_computes_on_plain_numbers)
{
    const fg_expr in[] = {fg_const(1), fg_const(2), fg_const(3)};
    ck_assert_double_eq(fg_value(sum_of_squares(in, NULL)), 14);
    ck_assert(isnan(fg_value(fg_index(3))));
    ck_assert_ptr_nonnull(strstr(fg_last_error(), "fg_index"));
}
END_TEST

START_TEST(a_graph_evaluates_and_differentiates_on_the_host)
{
    fg_function *f = trace(sum_of_squares, 3, NULL), *all, *some;
    const double x[] = {1, 2, 3};
    double y[4] = {0};
    ASSERT_OK(fg_function_differentiate(&all, f, 0, NULL));
    ASSERT_OK(fg_function_eval(all, 3, x, 4, y));
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misreads the bytes of doubles */
    ck_assert_mem_eq(y, ((double[]){14, 2, 4, 6}), sizeof y);

    ASSERT_OK(fg_function_differentiate(&some, f, 3, (int[]){2, 0, 2}));
    ASSERT_OK(fg_function_eval(some, 3, x, 4, y));
    ck_assert_mem_eq(y, ((double[]){14, 6, 2, 6}), sizeof y);

    fg_function *none;
    ASSERT_FAILS(fg_function_differentiate(&none, f, 1, (int[]){3}), FG_ERR_ARGUMENT,
                 "wrt[0] is 3");
    ASSERT_FAILS(fg_function_eval(f, 2, x, 1, y), FG_ERR_ARGUMENT, "3 inputs");
    fg_function_free(f);
    fg_function_free(all);
    fg_function_free(some);
}
END_TEST

START_TEST(one_call_gives_value_and_gradient_at_a_point)
{
    fg_device *device = open_device(_i);
    double value, gradient[3] = {0};
    ASSERT_OK(fg_value_and_grad_at(device, sum_of_squares, NULL, 3, (double[]){1, 2, 3}, &value,
                                   gradient));
    ck_assert_double_eq(value, 14);
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misreads the bytes of doubles */
    ck_assert_mem_eq(gradient, ((double[]){2, 4, 6}), sizeof gradient);

    ASSERT_OK(fg_value_and_grad_at(NULL, product, NULL, 2, (double[]){3, 5}, &value, gradient));
    ck_assert(value == 15 && gradient[0] == 5 && gradient[1] == 3);
    ASSERT_OK(fg_value_and_grad_at(device, product, NULL, 2, (double[]){4, 5}, &value, NULL));
    ck_assert_double_eq(value, 20);
    fg_device_close(device);
}
END_TEST

static fg_expr rosenbrock(const fg_expr *x, void *count)
{
    fg_expr sum = fg_const(0);
    for (int i = 0; i + 1 < *(int *)count; i++)
        sum = fg_add(sum, fg_add(fg_mul(100, fg_square(fg_sub(x[i + 1], fg_square(x[i])))),
                                 fg_square(fg_sub(1, x[i]))));
    return sum;
}

/* Long enough to be cut into parts, and on CUDA to outgrow the kernel's parameters. */
START_TEST(a_point_may_have_hundreds_of_inputs)
{
    enum { N = 260 };
    fg_device *device = open_device(_i);
    double x[N], gradient[N];
    for (int i = 0; i < N; i++)
        x[i] = 2 + i % 3;
    ASSERT_OK(fg_value_and_grad_at(device, rosenbrock, &(int){N}, N, x, NULL, gradient));
    for (int i = 1; i + 1 < N; i++)
        ck_assert_double_eq(gradient[i], 200 * (x[i] - x[i - 1] * x[i - 1]) -
                                             400 * x[i] * (x[i + 1] - x[i] * x[i]) -
                                             2 * (1 - x[i]));
    fg_device_close(device);
}
END_TEST

static fg_expr root_of_far_inputs(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sqrt(fg_mul(in[0], in[64]));
}

START_TEST(a_zero_factor_counts_whatever_its_position)
{
    fg_device *device = open_device(ON_INTERP);
    double x[65] = {1}, gradient[65];
    ASSERT_OK(fg_value_and_grad_at(device, root_of_far_inputs, NULL, 65, x, NULL, gradient));
    ck_assert(gradient[0] == 0 && gradient[64] == INFINITY);
    fg_device_close(device);
}
END_TEST

/* At w = 0 and t = 0, only the path through the root may be masked. */
START_TEST(a_zero_factor_leaves_second_derivatives_alone)
{
    fg_device *device = open_device(ON_INTERP);
    fg_function *f = parse("w*(x + sqrt(t))"), *slopes;
    fg_tensor *zero = make_scalar(device, FG_F64, 0), *one = make_scalar(device, FG_F64, 1);
    fg_tensor *mixed = make_scalar(device, FG_F64, 9);
    ASSERT_OK(fg_function_differentiate(&slopes, f, 0, NULL));
    ASSERT_OK(fg_vjp(slopes, 3, (fg_tensor *[]){zero, one, zero}, 4,
                     (fg_tensor *[]){NULL, NULL, one, NULL}, (fg_tensor *[]){mixed, NULL, NULL},
                     NULL));
    ck_assert_double_eq(read_scalar(mixed), 1);
    free_tensors(3, (fg_tensor *[]){zero, one, mixed});
    fg_function_free(slopes);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

static fg_expr in_one_order(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr a = fg_exp(in[0]), b = fg_sin(in[1]), c = fg_mul(a, b);
    return fg_add(c, fg_mul(fg_exp(in[0]), 3));
}

static fg_expr in_another_order(const fg_expr *in, void *user)
{
    (void)user;
    fg_log(fg_mul(in[1], 7));
    const fg_expr b = fg_sin(in[1]), d = fg_mul(3, fg_exp(in[0]));
    return fg_add(d, fg_mul(b, fg_exp(in[0])));
}

START_TEST(the_key_ignores_dead_nodes_order_and_names)
{
    fg_function *all[] = {trace(in_one_order, 2, NULL), trace(in_another_order, 2, NULL),
                          parse("exp(p)*sin(q) + 3*exp(p)"), parse("exp(p)*sin(q) + 4*exp(p)")};
    ck_assert_uint_eq(all[0]->graph.count, 8); /* exp(p) is there once */
    ck_assert_mem_eq(&all[0]->key, &all[1]->key, sizeof(fg_key));
    ck_assert_mem_eq(&all[0]->key, &all[2]->key, sizeof(fg_key));
    ck_assert_mem_ne(&all[0]->key, &all[3]->key, sizeof(fg_key));
    for (int i = 0; i < COUNT(all); i++)
        fg_function_free(all[i]);
}
END_TEST

static fg_expr mixes_in_a_stranger(const fg_expr *in, void *stranger)
{
    return fg_add(in[0], fg_exp(*(fg_expr *)stranger));
}

static fg_expr returns_a_stranger(const fg_expr *in, void *stranger)
{
    (void)in;
    return fg_exp(*(fg_expr *)stranger);
}

static void *misuse(void *stranger)
{
    fg_function *f;
    ASSERT_FAILS(fg_trace(&f, mixes_in_a_stranger, 1, stranger), FG_ERR_TRACE, "another trace");
    ck_assert_ptr_null(f);
    ASSERT_FAILS(fg_trace(&f, returns_a_stranger, 1, stranger), FG_ERR_TRACE, "another trace");
    return NULL;
}

static fg_expr lends_its_input(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr lent = in[0];
    pthread_t other;
    misuse(&lent);
    ck_assert_int_eq(pthread_create(&other, NULL, misuse, &lent), 0);
    pthread_join(other, NULL);
    return fg_mul(2, in[0]);
}

START_TEST(an_expression_from_another_live_trace_fails_only_the_borrower)
{
    fg_function *f = trace(lends_its_input, 1, NULL);
    double y;
    ASSERT_OK(fg_function_eval(f, 1, &(double){4}, 1, &y));
    ck_assert_double_eq(y, 8);
    fg_function_free(f);
}
END_TEST

static fg_expr keeps_an_expression(const fg_expr *in, void *kept)
{
    if (!((fg_expr *)kept)->graph)
        *(fg_expr *)kept = fg_exp(in[0]);
    return fg_add(fg_sin(in[0]), *(fg_expr *)kept);
}

START_TEST(an_expression_from_a_finished_trace_is_refused)
{
    fg_expr kept = fg_const(0);
    fg_function *f;
    ASSERT_OK(fg_trace(&f, keeps_an_expression, 1, &kept));
    fg_function_free(f);
    ASSERT_FAILS(fg_trace(&f, keeps_an_expression, 1, &kept), FG_ERR_TRACE, "another trace");
    ck_assert(isnan(fg_value(fg_add(kept, 1))));
}
END_TEST

static fg_expr chain(const fg_expr *in, void *length)
{
    fg_expr x = in[0];
    for (int i = 0; i < *(int *)length; i++)
        x = fg_add(x, 1);
    return x;
}

static void forgets_an_output(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = in[0];
}

START_TEST(a_graph_at_the_limit_needs_no_stack)
{
    int length = FG_MAX_NODES - 2;
    fg_function *f = trace(chain, 1, &length), *derivative;
    double y[2];
    ASSERT_OK(fg_function_differentiate(&derivative, f, 0, NULL));
    ASSERT_OK(fg_function_eval(derivative, 1, &(double){2}, 2, y));
    ck_assert(y[0] == FG_MAX_NODES && y[1] == 1);
    fg_function_free(derivative);
    fg_function_free(f);
    ASSERT_FAILS(fg_trace(&f, chain, 1, &(int){length + 1}), FG_ERR_LIMIT, "1000000 nodes");
}
END_TEST

START_TEST(bad_traces_are_refused)
{
    fg_function *f;
    ASSERT_FAILS(fg_trace(NULL, product, 2, NULL), FG_ERR_ARGUMENT, "out is NULL");
    ASSERT_FAILS(fg_trace(&f, NULL, 2, NULL), FG_ERR_ARGUMENT, "callback is NULL");
    ASSERT_FAILS(fg_trace(&f, product, 1, NULL), FG_ERR_TRACE, "an input past the count");
    ASSERT_FAILS(fg_trace(&f, product, 0, NULL), FG_ERR_TRACE, "an input past the count");
    ASSERT_FAILS(fg_trace(&f, product, -1, NULL), FG_ERR_ARGUMENT, "negative");
    ASSERT_FAILS(fg_trace(&f, product, FG_MAX_INPUTS + 1, NULL), FG_ERR_LIMIT, "1024");
    ASSERT_FAILS(fg_trace_many(&f, forgets_an_output, 1, 2, NULL), FG_ERR_ARGUMENT, "output 1");
    ASSERT_FAILS(fg_trace_many(&f, forgets_an_output, 1, 0, NULL), FG_ERR_ARGUMENT, "one output");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_callback_computes_on_plain_numbers);
    tcase_add_test(tests, a_graph_evaluates_and_differentiates_on_the_host);
    add_device_test(tests, one_call_gives_value_and_gradient_at_a_point);
    add_device_test(tests, a_point_may_have_hundreds_of_inputs);
    tcase_add_test(tests, a_zero_factor_counts_whatever_its_position);
    tcase_add_test(tests, a_zero_factor_leaves_second_derivatives_alone);
    tcase_add_test(tests, the_key_ignores_dead_nodes_order_and_names);
    tcase_add_test(tests, an_expression_from_another_live_trace_fails_only_the_borrower);
    tcase_add_test(tests, an_expression_from_a_finished_trace_is_refused);
    tcase_add_test(tests, a_graph_at_the_limit_needs_no_stack);
    tcase_add_test(tests, bad_traces_are_refused);
}
