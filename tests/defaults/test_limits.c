/* First and second derivatives where the chain rule alone fails: at kinks, infinities and poles.
 *
 * Each formula is of x, which is differentiated, and of the data d. */
#include "tests/structure/rig.h"

typedef struct limit {
    const char *formula;
    double x, d, slope, curvature;
} limit;

#define SOFTPLUS_TAIL "log1p(exp(-abs(x)))"

static const limit kinks[] = {
    {"where(abs(x - d) <= 1, 0.5*abs(x - d)^2, abs(x - d) - 0.5)", 2, 2, 0, 1},
    {"0.5*min(abs(x), 1.3)^2 + 1.3*(abs(x) - min(abs(x), 1.3))", 0, 0, 0, 1},
    {"abs(x)*abs(x)", 0, 0, 0, 2},
    {"abs(x)^d", 0, 2, 0, 2},
    {"cos(abs(x))", 0, 0, 0, -1},
    {"abs(x) + log1p(exp(-2*abs(x)))", 0, 0, 0, 1},
    {"log(i0e(x)) + abs(x)", 0, 0, 0, 0.5},
    {"3*sign(x)*abs(x)", 0, 0, 3, 0},
    {"relu(x) + " SOFTPLUS_TAIL, 0, 0, 0.5, 0.25},
    {"max(0, x) + log(1 + exp(-abs(x)))", 0, 0, 0.5, 0.25},
    {"clamp(x, 0, 1/0) + " SOFTPLUS_TAIL, 0, 0, 0.5, 0.25},
    {"clamp(x, -1/0, 0) - " SOFTPLUS_TAIL, 0, 0, 0.5, -0.25},
    {"min(x, 0) - " SOFTPLUS_TAIL, 0, 0, 0.5, -0.25},
    {"where(x >= 0, x, 0) + " SOFTPLUS_TAIL, 0, 0, 0.5, 0.25},
    {"x*(x > 0) + " SOFTPLUS_TAIL, 0, 0, 0.5, 0.25},
    {"relu(-3*x) + log1p(exp(-3*abs(x)))", 0, 0, -1.5, 2.25},
    {"max(x, d) + log1p(exp(-abs(d - x)))", 1, 1, 0.5, 0.25},
    {"relu(x) + log1p(exp(min(x, -x)))", 0, 0, 0.5, 0.25},
    {"max(x, 0) + log1p(exp(x - 2*max(x, 0)))", 0, 0, 0.5, 0.25},
    {"(relu(x) + " SOFTPLUS_TAIL ")^2", 0, 0, M_LN2, 0.5 + M_LN2 / 2},
    {"where(x >= 0, 1, exp(-abs(x)))/(1 + exp(-abs(x)))", 0, 0, 0.25, 0},
    {"abs(x)^2 + relu(x)^3", 0, 0, 0, 2},
    {"where(x < 0, 1 - d, d)*abs(x)^2", 0, 0.5, 0, 1},
    {"relu(-(x*d)) + log1p(exp(-abs(x*d)))", 0, 3, -1.5, 2.25},
    {"relu(-x*d + 6) + log1p(exp(-abs(x*d - 6)))", 2, 3, -1.5, 2.25},
    {"relu(x) + log1p(exp(-abs(d*x)))/abs(d)", 0, -2, 0.5, 0.5},
    {"abs(x*d)*abs(x/(d + 3))", 0, -2, 0, 4},
    {"abs(x*x)", 0, 0, 0, 2},
    {"relu(x) + min(0, exp(x) - 1)", 0, 0, 1, 1},
    {"hypot(x, d)^2", 0, 0, 0, 2},
    {"0.5*hypot(x, 2*x)*hypot(x, 2*x)", 0, 0, 0, 5},
    {"cos(hypot(hypot(x, x), x))", 0, 0, 0, -3},

    /* These are not smooth, and keep the conventions. */
    {"abs(x)", 0, 0, 0, 0},
    {"relu(x)^2", 0, 0, 0, 0},
    {"relu(x) + abs(x)", 0, 0, 0, 0},
    {"exp(max(x, d))", 0, 0, 0.5, 0.25},
    {"max(x, d)^2 - min(x, d)^2", 1, 1, 0, 0},
    {"hypot(x, x)", 0, 0, 0, 0},
};

static const limit infinities[] = {
    {"1/(1 + exp(-300*x))", -4},
    {"log(1 - 1/(1 + exp(x)))", 1000},
    {"exp(-exp(x)) + 1/cosh(x)^2 + (1 + exp(x))^-0.5 + tanh(x*exp(x))", 1000},
    {"erf((d - 2)/x) + atan2(d, x)", 1.5, INFINITY},
    {"exp(-((d - x)/x)^2/2)", 2, -INFINITY},
    {"exp(-x*d) + exp(-(d/x)^x)", 2, INFINITY},
    {"where(d < 1e30, (d/x)^2, erf(d/x))", 2, INFINITY},
    {"x/(1 + (x/d)^x) + 1/(1 + (d/x)^-x)", 1.5, 0},
    {"x*sigmoid(x*log(d/x)) + 1/(1 + exp(x*(log(x) - log(d))))", 1.5, 0},
    {"sqrt(exp(-x/d))", 1, 0},
    {"x + 1/(1/d + 1/x)", 3, 0, 1},
    {"x^d + (x/d)^0.5 + (x/d)^1.5", 0.5, INFINITY},
    {"logaddexp(log(d) + x, x) + logaddexp(log(exp(-x)), 0)", 1000, 0, 1},
    {"logaddexp(log(1 - sigmoid(x)), 0) + logaddexp(log(relu(-x)), 0)", 50},
    {"x*x*sqrt(x)", 0},
    {"(x - d)*(1 + sqrt(x - d))", 2, 2, 1, INFINITY},
};

/* The slope is 1 in each, and must not come out as another number. */
static const char *const poles[] = {
    "1/(1/x + 1/2)",
    "exp(log(x))",
    "sqrt(x)*sqrt(x)",
    "1/(x^-1 + 1)",
    "-atan(1/x)",
    "rsqrt(x)^-2",
    "sigmoid(log(x))",
    "1/(1/(x + d) + 1)",
    "logaddexp(log(x) + log(2), log1p(-x))",
    "logaddexp(log(x*(d + 1)), 0) - d",
};

typedef struct derivatives {
    double slope, curvature, tangent, nested;
} derivatives;

static fg_tensor *input_of(fg_dtype dtype, bool is_shared, double value)
{
    return tensor_of(dtype, is_shared ? SCALAR : SHAPE(1), &value);
}

/* By forward mode, by forward over reverse, and by reverse over reverse. */
static derivatives differentiate(const limit *l, fg_dtype dtype, bool is_x_shared, bool is_d_shared)
{
    fg_function *f, *slope;
    fg_tensor *in[] = {input_of(dtype, is_x_shared, l->x), input_of(dtype, is_d_shared, l->d)};
    fg_tensor *gradient = blank_like(in[0]), *nested = blank_like(in[0]),
              *one = input_of(dtype, is_x_shared, 1);
    fg_tensor *hessian = blank(dtype, is_x_shared ? SHAPE(1, 1) : SHAPE(1, 1, 1));
    fg_tensor *tangent = blank(dtype, SHAPE(1));
    ASSERT_OK(fg_parse(&f, l->formula, 2, (const char *[]){"x", "d"}));
    ASSERT_OK(fg_function_differentiate(&slope, f, 1, &(int){0}));
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, 2, in, NULL, LIST(gradient, NULL), hessian, NULL));
    ASSERT_OK(fg_jvp(f, 2, in, LIST(one, NULL), 1, NULL, &tangent, NULL));
    ASSERT_OK(
        fg_vjp(slope, 2, in, 2, LIST(NULL, input_of(dtype, true, 1)), LIST(nested, NULL), NULL));
    fg_function_free(slope);
    fg_function_free(f);
    return (derivatives){read_scalar(gradient), read_scalar(hessian), read_scalar(tangent),
                         read_scalar(nested)};
}

static void assert_is(double got, double want, const char *what)
{
    ck_assert_msg(got == want || fabs(got - want) <= 2e-6, "%s%s is %g, not %g", case_at_hand(),
                  what, got, want);
}

/* Guards depend on what is shared, and the interpreter can afford every arrangement. */
static void check_all(int device, const limit *limits, int count)
{
    use_device(device, 1);
    for (const limit *l = limits; l < limits + count; l++) {
        if (!is_sampled_on(device, l - limits, 3))
            continue;
        for (int i = 0; i < (device == ON_INTERP ? 8 : 1); i++) {
            describe_case("%s, arrangement %d", l->formula, i);
            const derivatives got = differentiate(l, i & 4 ? FG_F64 : FG_F32, !(i & 1), i & 2);
            assert_is(got.slope, l->slope, "the slope");
            assert_is(got.tangent, l->slope, "the tangent");
            assert_is(got.curvature, l->curvature, "the curvature");
            assert_is(got.nested, l->curvature, "the slope's slope");
        }
    }
}

START_TEST(smooth_functions_have_their_true_derivatives_at_a_kink)
{
    check_all(_i, kinks, COUNT(kinks));
}
END_TEST

START_TEST(a_value_that_levels_off_has_no_slope)
{
    check_all(_i, infinities, COUNT(infinities));
}
END_TEST

START_TEST(a_pole_gives_no_wrong_number)
{
    use_device(ON_INTERP, 2);
    for (int i = 0; i < 4 * COUNT(poles); i++) {
        const derivatives got =
            differentiate(&(limit){poles[i / 4], 0, 1e-40}, FG_F32, i & 1, i & 2);
        ck_assert_msg(isnan(got.slope) || got.slope == 1, "%s has a slope of %g", poles[i / 4],
                      got.slope);
        ck_assert_msg(isnan(got.tangent) || got.tangent == 1, "%s has a tangent of %g",
                      poles[i / 4], got.tangent);
    }
    const derivatives overflow =
        differentiate(&(limit){"log(1 + exp(x))", 1000}, FG_F32, true, true);
    ck_assert(!isfinite(overflow.slope) && !isfinite(overflow.tangent));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, smooth_functions_have_their_true_derivatives_at_a_kink);
    add_device_test(tests, a_value_that_levels_off_has_no_slope);
    tcase_add_test(tests, a_pole_gives_no_wrong_number);
}
