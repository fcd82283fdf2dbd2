#include "models.h"

/* Of a function of scalars alone, from the start in `search`. */
static fg_stop minimize(const char *text, fg_search *search)
{
    fg_tensor *inputs[] = {F64(SCALAR, NAN), F64(SCALAR, NAN)};
    const fg_objective o = FG_OBJECTIVE_INIT(formula(text, NAMES("x", "y")), FG_SUM, 2, 2, inputs);
    ASSERT_OK(fg_minimize(&o, search, NULL));
    ASSERT_HOLDS(inputs[1], search->values[1]);
    return search->stop;
}

static const struct {
    const char *text;
    double start[2], minimum[2];
} VALLEYS[] = {
    {"100*(y - x^2)^2 + (1 - x)^2", {-1.2, 1}, {1, 1}},
    {"100*(y - x^2)^2 + (1 - x)^2", {1, 1 + 1e-15}, {1, 1}},
    {"1e-30*((x - 2)^2 + (x - y)^2)", {0, 0}, {2, 2}},
    {"1e9 + cosh(x - 2) + (x*y - 6)^2", {1, 1}, {2, 3}},
    {"(x - 1e6)^2 + (y - 2e-6)^2 + (x*y - 2)^2", {1, 1}, {1e6, 2e-6}},
    {"(x/1e6 - 1)^2 + (y*1e6 - 1)^2 + 1", {0, 0}, {1e6, 1e-6}},
    {"x - 3*log(x) + y - 0.01*log(y)", {50, 50}, {3, 0.01}},
};

START_TEST(valleys_of_any_scale_are_followed_to_the_end)
{
    use_tape(ON_INTERP);
    double values[] = {VALLEYS[_i].start[0], VALLEYS[_i].start[1]};
    ck_assert_int_eq(minimize(VALLEYS[_i].text, &(fg_search)FG_SEARCH_INIT(values)),
                     FG_STOP_CONVERGED);
    ASSERT_CLOSE(values[0], VALLEYS[_i].minimum[0], 1e-6);
    ASSERT_CLOSE(values[1], VALLEYS[_i].minimum[1], 1e-6);
}
END_TEST

START_TEST(a_normal_likelihood_has_the_textbooks_errors)
{
    use_tape(_i);
    const fg_function *f = formula("log(s) + ((y - m)/s)^2/2", NAMES("m", "s", "y"));
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        double values[] = {0, 1}, errors[2];
        fg_tensor *inputs[] = {tensor_of(dtype, SCALAR, VALUES(0)),
                               tensor_of(dtype, SCALAR, VALUES(1)),
                               tensor_of(dtype, SHAPE(8), VALUES(2, 4, 4, 4, 5, 5, 7, 9))};
        fg_search search = FG_SEARCH_INIT(values);
        search.errors = errors;
        ASSERT_OK(
            fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(f, FG_SUM, 2, 3, inputs), &search, NULL));
        ck_assert_int_eq(search.stop, FG_STOP_CONVERGED);
        ASSERT_VALUES(F64(SHAPE(4), values[0], values[1], errors[0], errors[1]),
                      VALUES(5, 2, sqrt(0.5), 0.5), dtype == FG_F32 ? 1e-4 : 1e-8);
    }
}
END_TEST

static fg_expr chain(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr a = fg_take(in[0], in[1]), b = fg_take(in[0], fg_add(in[1], 1));
    return fg_add(fg_mul(100, fg_square(fg_sub(b, fg_square(a)))), fg_square(fg_sub(1, a)));
}

START_TEST(a_parameter_may_be_a_table)
{
    use_tape(ON_CPU);
    fg_tensor *inputs[] = {tensor_of(FG_F64, SHAPE(100), NULL), ramp(FG_I32, 99, 0, 1)};
    fg_search search = FG_SEARCH_INIT(NULL);
    ASSERT_OK(
        fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(traced(chain, 2, NULL), FG_MEAN, 1, 2, inputs),
                    &search, NULL));
    ck_assert_int_eq(search.stop, FG_STOP_CONVERGED);
    ASSERT_VALUES(inputs[0], values_of(ramp(FG_F64, 100, 1, 0)), 1e-7);
}
END_TEST

START_TEST(bounds_hold)
{
    double values[] = {-1.2, 1}, errors[2];
    use_tape(ON_INTERP);
    fg_search search = FG_SEARCH_INIT(values);
    search.upper = VALUES(0.5, INFINITY);
    search.errors = errors;
    ck_assert_int_eq(minimize(VALLEYS->text, &search), FG_STOP_CONVERGED);
    ck_assert(values[0] == 0.5 && isnan(errors[0]));
    ASSERT_CLOSE(values[1], 0.25, 1e-8);
    ASSERT_CLOSE(errors[1], 1 / sqrt(200), 1e-8);

    search.lower = VALUES(0.5, 0.1);
    ck_assert_int_eq(minimize("(x - y - 1)^2", &search), FG_STOP_CONVERGED);
    ck_assert(values[0] == 0.5 && values[1] == 0.1 && errors[0] == 0);
}
END_TEST

START_TEST(only_a_minimum_is_called_converged)
{
    static const struct {
        const char *text;
        fg_stop stop;
    } cases[] = {{"(x*y - 2)^2 + 1", FG_STOP_INDETERMINATE},
                 {"(x - 2)^2 - (y - 1)^2", FG_STOP_STALLED},
                 {"(2*stop_gradient(x) - x)^2 + y^2", FG_STOP_STALLED},
                 {"x + y^2", FG_STOP_STALLED}};
    use_tape(ON_INTERP);
    for (int i = 0; i < COUNT(cases); i++) {
        double values[] = {1, 1}, errors[2];
        fg_search search = FG_SEARCH_INIT(values);
        search.errors = errors;
        minimize(cases[i].text, &search);
        ck_assert_msg(search.stop == cases[i].stop, "%s: %s", cases[i].text,
                      fg_stop_name(search.stop));
        ck_assert(!isfinite(errors[0]) && !isfinite(errors[1]));
    }
}
END_TEST

START_TEST(a_far_start_does_not_make_later_slopes_look_level)
{
    use_tape(ON_INTERP);
    const fg_function *f = formula("(a*exp(-k*x) - 5*exp(-0.3*x))^2", NAMES("a", "k", "x"));
    for (int start = -4; start <= 1; start++) {
        fg_tensor *inputs[] = {tensor_of(FG_F32, SCALAR, VALUES(1)),
                               tensor_of(FG_F32, SCALAR, VALUES(start)), ramp(FG_F32, 11, 0, 1)};
        fg_search search = FG_SEARCH_INIT(NULL);
        ASSERT_OK(
            fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(f, FG_SUM, 2, 3, inputs), &search, NULL));
        const bool is_level = search.cost < 1e-6 || values_of(inputs[1])[0] > 10; /* a plateau */
        ck_assert_msg(search.stop == FG_STOP_CONVERGED ? is_level : start < 0, "from %d: %s at %g",
                      start, fg_stop_name(search.stop), search.cost);
    }
}
END_TEST

START_TEST(it_stops_when_told_and_refuses_bad_starts)
{
    use_tape(ON_INTERP);
    fg_tensor *inputs[] = {F64(SCALAR, -1.2), F64(SCALAR, 1)};
    fg_objective o =
        FG_OBJECTIVE_INIT(formula(VALLEYS->text, NAMES("x", "y")), FG_SUM, 2, 2, inputs);
    fg_search search = FG_SEARCH_INIT(NULL);
    o.max_evaluations = 5;
    ASSERT_OK(fg_minimize(&o, &search, NULL));
    ck_assert(search.stop == FG_STOP_LIMIT && search.evaluations == 5 && search.cost < 24);
    o.progress = stop_after;
    o.user = &(int){2};
    ASSERT_OK(fg_minimize(&o, &search, NULL));
    ck_assert_int_eq(search.stop, FG_STOP_CANCELLED);

    o.loss = formula("log(x - 9) + y", NAMES("x", "y"));
    ASSERT_FAILS(fg_minimize(&o, &search, NULL), FG_ERR_ARGUMENT, "not finite at the start");
    search.lower = VALUES(-9, 9);
    ASSERT_FAILS(fg_minimize(&o, &search, NULL), FG_ERR_ARGUMENT, "parameter 1 (y) starts at");
    o.loss = formula("x", NAMES("x", "y"));
    ASSERT_FAILS(fg_minimize(&o, &search, NULL), FG_ERR_GRADIENT, "does not use parameter 'y'");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_models);
    tcase_add_loop_test(tests, valleys_of_any_scale_are_followed_to_the_end, 0, COUNT(VALLEYS));
    add_device_test(tests, a_normal_likelihood_has_the_textbooks_errors);
    tcase_add_test(tests, a_parameter_may_be_a_table);
    tcase_add_test(tests, bounds_hold);
    tcase_add_test(tests, only_a_minimum_is_called_converged);
    tcase_add_test(tests, a_far_start_does_not_make_later_slopes_look_level);
    tcase_add_test(tests, it_stops_when_told_and_refuses_bad_starts);
}
