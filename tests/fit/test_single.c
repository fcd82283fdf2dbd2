#include "models.h"

#include "src/base/base.h"

typedef struct result {
    double values[4], errors[4], covariance[16];
    fg_search search;
} result;

static result fit_within(const fg_fit_problem *p, const double *start, const double *lower,
                         const double *upper)
{
    result r = {.search = FG_SEARCH_INIT(r.values)};
    memcpy(r.values, start, (size_t)p->n_parameters * sizeof *start);
    r.search.lower = lower;
    r.search.upper = upper;
    r.search.errors = r.errors;
    r.search.covariance = r.covariance;
    ASSERT_OK(fg_fit(p, &r.search, NULL));
    return r;
}

static result fit(const fg_fit_problem *p, const double *start)
{
    const result r = fit_within(p, start, NULL, NULL);
    ck_assert_str_eq(fg_stop_name(r.search.stop), "converged");
    return r;
}

static fg_fit_problem curve(const fg_function *f, fg_tensor *x, fg_tensor *y)
{
    fg_tensor **inputs = (fg_tensor **)zeros(1);
    *inputs = x;
    return (fg_fit_problem)FG_FIT_PROBLEM_INIT(f, fg_function_input_count(f) - 1, 1, inputs, y);
}

/* The best line is 0.8 + 2.3·x, which leaves an rss of 0.3. */
static fg_fit_problem line(void)
{
    return curve(formula("a + b*x", NAMES("a", "b", "x")), ramp(FG_F64, 4, 0, 1),
                 F64(SHAPE(4), 1, 3, 5, 8));
}

/* The model's own values at the truth. */
static fg_fit_problem exact(const fg_function *f, fg_tensor *x, const double *truth)
{
    const int n = fg_function_input_count(f) - 1;
    double *y = values_of(x), in[5];
    for (int i = 0; i < fg_tensor_size(x); i++) {
        memcpy(in, truth, (size_t)n * sizeof *truth);
        in[n] = y[i];
        ASSERT_OK(fg_function_eval(f, n + 1, in, 1, &y[i]));
    }
    return curve(f, x, tensor_of(fg_tensor_dtype(x), shape_of(x), y));
}

START_TEST(a_line_has_the_textbooks_errors)
{
    use_tape(_i);
    fg_fit_problem p = line();
    result r = fit(&p, VALUES(0, 0));
    ASSERT_CLOSE(r.values[0], 0.8, 1e-12);
    ASSERT_CLOSE(r.values[1], 2.3, 1e-12);
    ASSERT_CLOSE(r.search.rss, 0.3, 1e-12);
    ASSERT_CLOSE(r.errors[1], sqrt(0.15 / 5), 1e-12);
    ASSERT_CLOSE(r.covariance[1], -0.15 * 1.5 / 5, 1e-12);
    ck_assert(r.search.n_points == 4 && r.search.iterations > 0);

    p.weights = F64(SHAPE(4), 4, 4, 4, 0);
    p.observed = F64(SHAPE(4), 1, 3, 5, NAN);
    p.weights_are_absolute = true;
    r = fit(&p, VALUES(0, 0));
    ASSERT_CLOSE(r.values[1], 2, 1e-12);
    ASSERT_CLOSE(r.errors[1], sqrt(0.25 / 2), 1e-12);
    ck_assert_int_eq(r.search.n_points, 3);
}
END_TEST

START_TEST(the_normal_equations_take_one_launch)
{
    double cost, gradient[2], matrix[4];
    use_tape(_i);
    const fg_fit_problem p = line();
    const uint64_t before = fg_device_counter(device, FG_COUNTER_LAUNCHES);
    ASSERT_OK(fg_normal_equations(&p, VALUES(1, 1), &cost, gradient, matrix, NULL));
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES) - before, 1);
    ASSERT_HOLDS(
        F64(SHAPE(7), cost, gradient[0], gradient[1], matrix[0], matrix[1], matrix[2], matrix[3]),
        10.5, -7, -17, 4, 6, 6, 14);
}
END_TEST

START_TEST(infinite_slopes_at_zero_do_no_harm)
{
    use_tape(_i);
    fg_fit_problem p =
        exact(formula("sqrt(D*t)", NAMES("D", "t")), ramp(FG_F64, 9, 0, 1), VALUES(3));
    ASSERT_CLOSE(fit(&p, VALUES(50)).values[0], 3, 1e-9);
    p = exact(formula("top*(x/k)^h/(1 + (x/k)^h)", NAMES("top", "k", "h", "x")),
              ramp(FG_F64, 9, 0, 1), VALUES(10, 2, 0.6));
    ASSERT_CLOSE(fit(&p, VALUES(5, 1, 0.9)).values[2], 0.6, 1e-9);
    p.model = formula("top/(1 + (k/x)^h)", NAMES("top", "k", "h", "x"));
    ASSERT_CLOSE(fit(&p, VALUES(5, 1, 0.9)).values[2], 0.6, 1e-9);
}
END_TEST

/* Each is 2·k at x = 0, by a limit and a plain term. */
START_TEST(a_limit_at_infinity_has_no_slope)
{
    static const char *const models[] = {
        "2*k + 1/(1 + (k/x)^1.5)", "2*k + exp(k*log(x))", "2*k + sigmoid(k*log(x))",
        "2*k + 1 - tanh(k/x)",     "2*k + (1 + k/x)^-2",  "2*k + 1/(1 + exp(k*(900 - x)))",
        "2*k + 10^(log(x)*k)",     "2*k + exp(-(k/x)^2)"};
    use_tape(ON_INTERP);
    for (int i = 0; i < COUNT(models); i++) {
        const fg_fit_problem p = curve(formula(models[i], NAMES("k", "x")), F64(SHAPE(1), 0), NULL);
        double slope;
        ASSERT_OK(fg_normal_equations(&p, VALUES(3), NULL, &slope, NULL, NULL));
        ck_assert_msg(slope == 12, "%s: %g", models[i], slope);
    }
}
END_TEST

START_TEST(an_empty_bin_does_not_pin_its_rate)
{
    use_tape(ON_INTERP);
    fg_fit_problem p = curve(formula("a*exp(-x) + c", NAMES("a", "c", "x")),
                             F64(SHAPE(4), 0, 50, 60, 100), F64(SHAPE(4), 20, 4, 5, 0));
    p.loss = FG_FIT_POISSON;
    ASSERT_CLOSE(fit(&p, VALUES(20, 1e-30)).values[1], 3, 1e-6);

    p = curve(line().model, ramp(FG_F64, 4, 0, 1), F64(SHAPE(4), 0, 2, 5, 5));
    p.loss = FG_FIT_POISSON;
    const result r = fit_within(&p, VALUES(1, 1), VALUES(0, 0), NULL);
    ck_assert(r.search.stop == FG_STOP_CONVERGED && r.values[0] == 0);
    ASSERT_CLOSE(r.values[1], 2, 1e-7);
}
END_TEST

START_TEST(a_start_on_a_ridge_is_left)
{
    use_tape(ON_INTERP);
    const fg_fit_problem p =
        curve(formula("a*exp(-(x - m)^2)", NAMES("a", "m", "x")), ramp(FG_F64, 7, -3, 1),
              F64(SHAPE(7), 0.4, 1, 0.4, 0, 0.4, 1, 0.4));
    ck_assert(fabs(fit(&p, VALUES(1, 0)).values[1]) > 1.5);
}
END_TEST

START_TEST(a_loss_that_rests_on_a_few_points_gives_no_errors)
{
    use_tape(ON_INTERP);
    fg_fit_problem p = line();
    p.observed = F64(SHAPE(4), 1, 3.4, 5.1, 8);
    p.loss = FG_FIT_CAUCHY;
    p.scale = 1e-6;
    ck_assert(isnan(fit(&p, VALUES(0, 0)).errors[1]));
    p.loss = FG_FIT_TRACED;
    p.point_loss = formula("abs(m - y)", NAMES("m", "y"));
    ck_assert(isnan(fit_within(&p, VALUES(0, 0), NULL, NULL).errors[1]));
}
END_TEST

START_TEST(flat_data_leaves_a_rate_open)
{
    use_tape(ON_INTERP);
    const fg_function *f = formula("a*exp(-k*x) + c", NAMES("a", "k", "c", "x"));
    fg_fit_problem p = curve(f, ramp(FG_F64, 20, 0, 1), ramp(FG_F64, 20, 3, 0));
    result r = fit_within(&p, VALUES(1, 0.3, 1), NULL, NULL);
    ck_assert(r.search.stop == FG_STOP_INDETERMINATE && isinf(r.errors[1]));
    p = curve(f, ramp(FG_F32, 20, 0, 1), ramp(FG_F32, 20, 0, 0));
    p.allow_f32 = true;
    r = fit_within(&p, VALUES(1, 0.3, 1), NULL, NULL);
    ck_assert(r.search.stop != FG_STOP_CONVERGED && r.search.evaluations < 100);
}
END_TEST

/* Their scaled Jacobians have conditions of about 1e8 and 1e4, which JᵀJ would square. */
START_TEST(ill_conditioned_problems_keep_their_digits)
{
    use_tape(_i);
    const fg_function *cubic = formula("a + b*x + c*x^2 + d*x^3", NAMES("a", "b", "c", "d", "x"));
    const double coefficients[] = {-2010.0 * 2010 * 2010, 3.0 * 2010 * 2010, -3.0 * 2010, 1};
    fg_fit_problem p = exact(cubic, ramp(FG_F64, 21, 2000, 1), coefficients);
    p.weights_are_absolute = true;
    result r = fit(&p, VALUES(1, 1, 1, 1));
    ASSERT_CLOSE(r.values[0], coefficients[0], 1e-7);
    ASSERT_CLOSE(r.errors[3], 1 / (1.2 * sqrt(432630)), 1e-6); /* by Gram's polynomial */

    p = exact(formula("a + b*x", NAMES("a", "b", "x")), ramp(FG_F32, 21, 30000, 1),
              VALUES(-60000, 2));
    p.allow_f32 = true;
    p.weights_are_absolute = true;
    r = fit(&p, VALUES(1, 1));
    ASSERT_CLOSE(r.values[1], 2, 2e-3);
    ASSERT_CLOSE(r.errors[1], 1 / sqrt(770), 1e-3);
}
END_TEST

START_TEST(bounds_and_fixed_parameters_hold)
{
    use_tape(_i);
    fg_fit_problem p = line();
    result r = fit_within(&p, VALUES(0, 0), VALUES(0, -INFINITY), VALUES(9, 2));
    ck_assert(r.search.stop == FG_STOP_CONVERGED && r.values[1] == 2 && isnan(r.errors[1]));
    ASSERT_CLOSE(r.values[0], 1.25, 1e-12);
    ASSERT_CLOSE(r.errors[0], sqrt(0.75 / 2 / 4), 1e-12);

    p.fixed = (bool[]){true, false};
    r = fit(&p, VALUES(1, 0));
    ck_assert(r.values[0] == 1 && r.errors[0] == 0 && r.covariance[1] == 0);
    ASSERT_CLOSE(r.values[1], 31.0 / 14, 1e-12);
}
END_TEST

START_TEST(bounded_fits_end_where_no_feasible_slope_is_left)
{
    use_tape(ON_INTERP);
    const fg_function *f = formula("a*exp(-b*x) + c + d*x", NAMES("a", "b", "c", "d", "x"));
    for (int round = 0; round < 200; round++) {
        const fg_fit_problem p = exact(f, ramp(FG_F64, 12, 0, 0.5), random_values(4, 0.5, 2.5));
        double *lower = random_values(4, 0.6, 1.5), *upper = random_values(4, 1.5, 2.4), slopes[4];
        const result r =
            fit_within(&p, round % 2 ? lower : VALUES(1.5, 1.5, 1.5, 1.5), lower, upper);
        ck_assert_int_eq(r.search.stop, FG_STOP_CONVERGED);
        ASSERT_OK(fg_normal_equations(&p, r.values, NULL, slopes, NULL, NULL));
        for (int k = 0; k < 4; k++)
            ck_assert(fabs(slopes[k]) < 1e-5 ||
                      r.values[k] == (slopes[k] > 0 ? lower[k] : upper[k]));
    }
}
END_TEST

START_TEST(each_loss_has_its_own_minimum)
{
    use_tape(_i);
    fg_fit_problem p =
        curve(formula("a", NAMES("a", "x")), ramp(FG_F64, 4, 0, 1), F64(SHAPE(4), 0, 1, 2, 21));
    p.loss = FG_FIT_HUBER;
    p.scale = 3;
    result r = fit(&p, VALUES(10));
    ASSERT_CLOSE(r.values[0], 2, 1e-6);
    ASSERT_CLOSE(r.search.cost, 2.5 + 3 * 17.5, 1e-10);
    ASSERT_CLOSE(r.errors[0], sqrt(14.0 / 3 / 4) / 0.75, 1e-5);

    p.loss = FG_FIT_CAUCHY;
    double slope = 0, a = fit(&p, VALUES(3)).values[0];
    for (const double *y = values_of(p.observed), *end = y + 4; y < end; y++)
        slope += (a - *y) / (1 + pow(a - *y, 2) / 9);
    ck_assert(fabs(slope) < 1e-5 && a < 2);

    p.loss = FG_FIT_POISSON;
    r = fit(&p, VALUES(100));
    ASSERT_CLOSE(r.values[0], 6, 1e-7);
    ASSERT_CLOSE(r.errors[0], sqrt(6.0 / 4), 1e-5);

    p.loss = FG_FIT_TRACED;
    p.point_loss = formula("softplus(m) - y*m", NAMES("m", "y"));
    p.observed = F64(SHAPE(4), 1, 1, 0, 1);
    r = fit(&p, VALUES(-3));
    ASSERT_CLOSE(r.values[0], log(3), 1e-7);
    ASSERT_CLOSE(r.errors[0], 1 / sqrt(0.75), 1e-5);
}
END_TEST

static fg_expr turned(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = fg_at(in[2], 0), y = fg_at(in[2], 1), c = fg_cos(in[0]), s = fg_sin(in[0]);
    const fg_expr gain = fg_take_linear(in[3], in[1]);
    return fg_pack(2, (fg_expr[]){fg_mul(gain, fg_sub(fg_mul(c, x), fg_mul(s, y))),
                                  fg_mul(gain, fg_add(fg_mul(s, x), fg_mul(c, y)))});
}

START_TEST(models_may_have_components_and_tables)
{
    use_tape(_i);
    fg_tensor *inputs[] = {F64(SHAPE(2, 2), 1, 0, 0, 1), F64(SHAPE(3), 1, 3, 7)};
    const fg_fit_problem p =
        FG_FIT_PROBLEM_INIT(traced(turned, 4, NULL), 2, 2, inputs, F64(SHAPE(2, 2), 3, 4, -4, 3));
    const result r = fit(&p, VALUES(0.1, 0.5));
    ASSERT_CLOSE(r.values[0], atan2(4, 3), 1e-9);
    ASSERT_CLOSE(r.values[1], 1.5, 1e-9);
    ck_assert_int_eq(r.search.n_points, 4);

    fg_fit_batch batch = FG_FIT_BATCH_INIT(F64(SHAPE(2), 0.1, 0.5), blank(FG_F64, SHAPE(2)));
    ASSERT_OK(fg_fit_many(&p, &batch, NULL));
    ASSERT_VALUES(batch.values, r.values, 1e-9);
}
END_TEST

START_TEST(parameters_that_cannot_be_told_apart_are_named)
{
    use_tape(_i);
    fg_fit_problem p = line();
    p = curve(formula("a*exp(b)*x + c", NAMES("a", "b", "c", "x")), p.inputs[0], p.observed);
    const result r = fit_within(&p, VALUES(1, 0.3, 0), NULL, NULL);
    ck_assert_int_eq(r.search.stop, FG_STOP_INDETERMINATE);
    ck_assert(isinf(r.errors[0]) && isinf(r.errors[1]) && isfinite(r.errors[2]));
    ASSERT_CLOSE(r.values[0] * exp(r.values[1]), 2.3, 1e-7);
}
END_TEST

START_TEST(an_unfinished_fit_never_claims_to_have_converged)
{
    use_tape(ON_INTERP);
    fg_fit_problem p =
        exact(formula("a*exp(-k*x)", NAMES("a", "k", "x")), ramp(FG_F64, 9, 0, 1), VALUES(5, 0.3));
    p.max_evaluations = 3;
    result r = fit_within(&p, VALUES(1, 2), NULL, NULL);
    ck_assert(r.search.stop == FG_STOP_LIMIT && r.search.evaluations == 3 && isnan(r.errors[0]));
    p.progress = stop_after;
    p.user = &(int){2};
    r = fit_within(&p, VALUES(1, 2), NULL, NULL);
    ck_assert(r.search.stop == FG_STOP_CANCELLED && r.search.evaluations == 2 && r.values[0] >= 1);

    const char *const traps[] = {"abs(a) + 9 + x", "20*stop_gradient(a) - a", "9 + 1/a"};
    for (int i = 0; i < COUNT(traps); i++) {
        p = curve(formula(traps[i], NAMES("a", "x")), p.inputs[0], p.observed);
        ck_assert_int_ne(fit_within(&p, VALUES(1.3), NULL, NULL).search.stop, FG_STOP_CONVERGED);
    }
}
END_TEST

static fg_status try_fit(fg_fit_problem p, double a, double b)
{
    double values[] = {a, b};
    fg_search search = FG_SEARCH_INIT(values);
    search.upper = VALUES(10, 10);
    const fg_status status = fg_fit(&p, &search, NULL);
    ck_assert(status == FG_OK || (values[0] == a && values[1] == b));
    return status;
}

START_TEST(a_fit_that_cannot_begin_is_refused)
{
    use_tape(ON_INTERP);
    fg_fit_problem p = line();
    fg_tensor *x = p.inputs[0], *y = p.observed;
    ASSERT_FAILS(try_fit(p, 1, 11), FG_ERR_ARGUMENT, "parameter 1 (b) starts at 11, outside");
    ASSERT_FAILS(try_fit(curve(p.model, F64(SHAPE(1), 1), F64(SHAPE(1), 1)), 1, 1), FG_ERR_SHAPE,
                 "fewer points (1)");
    ASSERT_FAILS(try_fit(curve(p.model, blank(FG_F64, SHAPE(0)), blank(FG_F64, SHAPE(0))), 1, 1),
                 FG_ERR_SHAPE, "fewer points (0)");
    ASSERT_FAILS(try_fit(curve(p.model, x, F64(SHAPE(3), 1, 2, 3)), 1, 1), FG_ERR_SHAPE,
                 "observed has shape [3]");
    ASSERT_FAILS(try_fit(curve(p.model, x, F64(SHAPE(4, 1), 1, 2, 3, 4)), 1, 1), FG_ERR_SHAPE,
                 "to points of shape [4, 4], which repeats its values");
    ASSERT_FAILS(try_fit(curve(p.model, x, F64(SHAPE(4), 1, NAN, 3, 4)), 1, 1), FG_ERR_ARGUMENT,
                 "point 1: the observed value");
    ASSERT_FAILS(try_fit(curve(formula("a/(x - b)", NAMES("a", "b", "x")), x, y), 1, 2),
                 FG_ERR_ARGUMENT, "point 2: the model is not finite");
    ASSERT_FAILS(
        try_fit(curve(formula("a + 1e200*(b - 3)*(x == 3)", NAMES("a", "b", "x")), x, y), 1, 3),
        FG_ERR_ARGUMENT, "point 3: the model's slope in b");
    ASSERT_FAILS(try_fit(curve(formula("a*x", NAMES("a", "b", "x")), x, y), 1, 1), FG_ERR_GRADIENT,
                 "does not use parameter 'b'");
    ASSERT_FAILS(try_fit(curve(formula("a*(x > b)", NAMES("a", "b", "x")), x, y), 1, 1),
                 FG_ERR_GRADIENT, "has no slope in parameter 'b'");
    p.loss = FG_FIT_POISSON;
    ASSERT_FAILS(try_fit(p, 1, -1), FG_ERR_ARGUMENT, "point 1: the loss is not finite");
    p.weights = F64(SHAPE(4), 1, 1, 1, -1);
    ASSERT_FAILS(try_fit(p, 1, 1), FG_ERR_ARGUMENT, "point 3: the weight is negative");
    p.n_parameters = FG_MAX_FIT_PARAMETERS + 1;
    ASSERT_FAILS(try_fit(p, 1, 1), FG_ERR_LIMIT, "past the limit");
}
END_TEST

static fg_expr series(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum = fg_const(0);
    for (int k = 0; k < FG_MAX_FIT_PARAMETERS; k++)
        sum = fg_add(sum, fg_mul(in[k], fg_cos(fg_mul(k, in[FG_MAX_FIT_PARAMETERS]))));
    return sum;
}

START_TEST(a_fit_may_have_as_many_parameters_as_the_limit)
{
    double values[FG_MAX_FIT_PARAMETERS] = {0}, y[50];
    use_tape(ON_INTERP);
    for (int i = 0; i < 50; i++)
        y[i] = 2 * cos(39 * i * 0.06);
    const fg_fit_problem p = curve(traced(series, FG_MAX_FIT_PARAMETERS + 1, NULL),
                                   ramp(FG_F64, 50, 0, 0.06), tensor_of(FG_F64, SHAPE(50), y));
    ASSERT_OK(fg_fit(&p, &(fg_search)FG_SEARCH_INIT(values), NULL));
    ASSERT_CLOSE(values[39], 2, 1e-9);
}
END_TEST

static int allocations_left;

static bool allow_some(size_t bytes)
{
    (void)bytes;
    return allocations_left-- != 0;
}

START_TEST(every_allocation_may_fail)
{
    use_tape(ON_INTERP);
    const fg_fit_problem p = line();
    fg_status status = FG_ERR_NOMEM;
    int n_refused = 0;
    for (int allowed = 0; status == FG_ERR_NOMEM; allowed++) {
        allocations_left = allowed;
        fg_allocation_gate = allow_some;
        status = try_fit(p, 1, 1);
        fg_allocation_gate = NULL;
        n_refused += status == FG_ERR_NOMEM;
    }
    ASSERT_OK(status);
    ck_assert_int_gt(n_refused, 0);
    ck_assert_msg(allocations_left >= 0, "a fit went on after an allocation had failed");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_models);
    add_device_test(tests, a_line_has_the_textbooks_errors);
    add_device_test(tests, the_normal_equations_take_one_launch);
    add_device_test(tests, infinite_slopes_at_zero_do_no_harm);
    add_device_test(tests, ill_conditioned_problems_keep_their_digits);
    add_device_test(tests, bounds_and_fixed_parameters_hold);
    add_device_test(tests, each_loss_has_its_own_minimum);
    add_device_test(tests, models_may_have_components_and_tables);
    add_device_test(tests, parameters_that_cannot_be_told_apart_are_named);
    tcase_add_test(tests, a_limit_at_infinity_has_no_slope);
    tcase_add_test(tests, an_empty_bin_does_not_pin_its_rate);
    tcase_add_test(tests, a_start_on_a_ridge_is_left);
    tcase_add_test(tests, a_loss_that_rests_on_a_few_points_gives_no_errors);
    tcase_add_test(tests, flat_data_leaves_a_rate_open);
    tcase_add_test(tests, bounded_fits_end_where_no_feasible_slope_is_left);
    tcase_add_test(tests, an_unfinished_fit_never_claims_to_have_converged);
    tcase_add_test(tests, a_fit_that_cannot_begin_is_refused);
    tcase_add_test(tests, a_fit_may_have_as_many_parameters_as_the_limit);
    tcase_add_test(tests, every_allocation_may_fail);
}
