/* Derivatives as expressions, custom rules, and the checker that keeps those honest. */
#include "tests/harness.h"

#include <math.h>
#include <string.h>

/* u = sin(k x) exp(-t) solves the heat equation u_t = u_xx only for k = 1. */
static fg_expr heat_residual(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr k = in[0], x = in[1], t = in[2];
    const fg_expr u = fg_mul(fg_sin(fg_mul(k, x)), fg_exp(fg_neg(t)));
    return fg_sub(fg_grad(u, t), fg_grad(fg_grad(u, x), x));
}

START_TEST(a_residual_made_of_derivatives_has_a_gradient)
{
    fg_device *device = open_device(_i);
    double value, gradient[3];
    ASSERT_OK(fg_value_and_grad_at(device, heat_residual, NULL, 3, (double[]){2, 0.25, 0}, &value,
                                   gradient));
    ASSERT_CLOSE(value, 3 * sin(0.5), 1e-14);
    ASSERT_CLOSE(gradient[0], 4 * sin(0.5) + 0.75 * cos(0.5), 1e-14);
    fg_device_close(device);
}
END_TEST

static void five_orders(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = fg_where(fg_gt(in[0], 0), fg_add(fg_pow(in[0], 4.5), fg_lgamma(in[0])), 0);
    for (int order = 1; order < 5; order++)
        out[order] = fg_grad(out[order - 1], in[0]);
}

START_TEST(derivatives_go_to_any_order)
{
    fg_function *f;
    double y[5];
    ASSERT_OK(fg_trace_many(&f, five_orders, 1, 5, NULL));
    ASSERT_OK(fg_function_eval(f, 1, &(double){1}, 5, y));
    ASSERT_CLOSE(y[2], 4.5 * 3.5 + pow(M_PI, 2) / 6, 1e-14);
    ASSERT_CLOSE(y[4], 4.5 * 3.5 * 2.5 * 1.5 + pow(M_PI, 4) / 15, 1e-11);
    ASSERT_OK(fg_function_eval(f, 1, &(double){-1}, 5, y));
    for (int order = 0; order < 5; order++)
        ck_assert_double_eq(y[order], 0);
    fg_function_free(f);
}
END_TEST

static fg_expr slope_of_a_line(const fg_expr *in, void *user)
{
    (void)user;
    return fg_grad(fg_fma(in[1], in[0], in[2]), in[0]);
}

START_TEST(a_derivative_prints_without_the_inputs_that_it_does_not_need)
{
    fg_function *f;
    char *text;
    ASSERT_OK(fg_trace(&f, slope_of_a_line, 3, NULL));
    ASSERT_OK(fg_function_format(&text, f, FG_FORMAT_FORMULAS));
    ck_assert_str_eq(text, "f = x1\n");
    fg_string_free(text);
    fg_function_free(f);
}
END_TEST

static fg_expr slope_in_no_input(const fg_expr *in, void *user)
{
    (void)user;
    return fg_grad(fg_sin(in[0]), fg_exp(in[0]));
}

START_TEST(only_inputs_can_be_differentiated_in)
{
    fg_function *f;
    ASSERT_FAILS(fg_trace(&f, slope_in_no_input, 1, NULL), FG_ERR_ARGUMENT, "needs an input");
    ck_assert(isnan(fg_value(fg_grad(1, 2))));
    ck_assert_ptr_nonnull(strstr(fg_last_error(), "plain number"));
}
END_TEST

START_TEST(a_derivative_of_a_function_can_be_differentiated)
{
    fg_function *f = parse("x^3*y"), *first, *second;
    double y[9];
    char *text;
    ASSERT_OK(fg_function_differentiate(&first, f, 0, NULL));
    ASSERT_OK(fg_function_differentiate(&second, first, 0, NULL));
    ASSERT_OK(fg_function_eval(second, 2, (double[]){2, 5}, 9, y));
    const double want[] = {40, 60, 8, 60, 8, 60, 12, 12, 0};
    for (int i = 0; i < COUNT(want); i++)
        ck_assert_double_eq(y[i], want[i]);
    ASSERT_OK(fg_function_format(&text, second, FG_FORMAT_FORMULAS));
    ck_assert_ptr_nonnull(strstr(text, "d(df/dy)/dy = 0\n"));
    fg_string_free(text);
    fg_function_free(second);
    fg_function_free(first);
    fg_function_free(f);
}
END_TEST

/* A cube root by Newton's method, whose slope comes from the equation and not from the loop. Above
 * `*wrong_from` the rule is off by a tenth. */
static fg_expr cube_root(const fg_expr *in, void *wrong_from)
{
    const fg_expr x = fg_mul(in[0], in[1]);
    fg_expr y = fg_const(2);
    for (int step = 0; step < 12; step++)
        y = fg_div(fg_add(fg_mul(2, y), fg_div(x, fg_square(y))), 3);
    const fg_expr slope =
        fg_div(fg_where(fg_gt(in[1], *(double *)wrong_from), 1.1, 1), fg_mul(3, fg_square(y)));
    return fg_custom(y, 1, &x, &slope);
}

START_TEST(the_checker_passes_a_right_rule_and_names_a_wrong_entry)
{
    fg_device *device = open_device(_i);
    const double data[] = {1, 27, 8};
    double after[3] = {0};
    fg_function *right, *wrong;
    fg_gradient_error worst;
    ASSERT_OK(fg_trace(&right, cube_root, 2, &(double){100}));
    ASSERT_OK(fg_trace(&wrong, cube_root, 2, &(double){10}));
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        fg_tensor *in[] = {make_scalar(device, dtype, 1), make_vector(device, dtype, 3, data)};
        ASSERT_OK(fg_check_function(right, 2, in, 0, NULL, 1e-8, &worst));
        ASSERT_FAILS(fg_check_function(wrong, 2, in, 0, NULL, 1e-3, &worst), FG_ERR_GRADIENT,
                     "element 1 of inputs[1]");
        ASSERT_CLOSE(worst.gradient, 1.1 / 27, 1e-6);
        ASSERT_CLOSE(worst.estimate, 1.0 / 27, 1e-3);
        ASSERT_FAILS(fg_check_function(right, 2, in, 1, (int[]){2}, 1, NULL), FG_ERR_ARGUMENT,
                     "wrt[0] is 2");
        read_values(in[1], after);
        /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misreads the bytes of doubles */
        ck_assert_mem_eq(after, data, sizeof data);
        free_tensors(2, in);
    }
    fg_function_free(right);
    fg_function_free(wrong);
    fg_device_close(device);
}
END_TEST

static void steps_with_a_smooth_slope(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr slopes[] = {fg_square(in[0]), fg_const(7)};
    out[0] = fg_custom(fg_add(fg_floor(in[0]), fg_sqrt(in[1])), 2, in, slopes);
    out[1] = fg_grad(out[0], in[1]);
    out[2] = fg_grad(fg_grad(out[0], in[0]), in[0]);
}

START_TEST(a_custom_rule_replaces_the_slopes_and_is_differentiated_in_turn)
{
    fg_function *f;
    double y[3];
    ASSERT_OK(fg_trace_many(&f, steps_with_a_smooth_slope, 2, 3, NULL));
    ASSERT_OK(fg_function_eval(f, 2, (double[]){2.5, 0}, 3, y));
    ck_assert(y[0] == 2 && y[1] == 7 && y[2] == 5);
    ck_assert_double_eq(
        fg_value(fg_custom(3, 1, (fg_expr[]){fg_const(1)}, (fg_expr[]){fg_const(2)})), 3);
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, a_residual_made_of_derivatives_has_a_gradient);
    tcase_add_test(tests, derivatives_go_to_any_order);
    tcase_add_test(tests, a_derivative_prints_without_the_inputs_that_it_does_not_need);
    tcase_add_test(tests, only_inputs_can_be_differentiated_in);
    tcase_add_test(tests, a_derivative_of_a_function_can_be_differentiated);
    add_device_test(tests, the_checker_passes_a_right_rule_and_names_a_wrong_entry);
    tcase_add_test(tests, a_custom_rule_replaces_the_slopes_and_is_differentiated_in_turn);
}
