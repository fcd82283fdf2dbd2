/* Parsing and printing. */
#include "tests/harness.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double value_at(const char *formula, double x)
{
    fg_function *f;
    double y;
    ASSERT_OK(fg_parse(&f, formula, 1, (const char *[]){"x"}));
    ASSERT_OK(fg_function_eval(f, 1, &x, 1, &y));
    fg_function_free(f);
    return y;
}

static const struct {
    const char *formula;
    double at_three;
} values[] = {
    {"-x^2", -9},          {"2^x^2", 512},        {"2**-x", 0.125},     {"x/2/3", 0.5},
    {"x - 1 - 1", 1},      {"--x + +x", 6},       {"1 + x < 2*x", 1},   {"(x != 3) + (x >= 3)", 1},
    {".5e1*x", 15},        {"\tx\n*\r2 ", 6},     {"`x`*pi", 3 * M_PI}, {"min (x, 2)", 2},
    {"and(x, not(0))", 1}, {"int_mod(-x, 2)", 1}, {"index() + x", 3},   {"(-x)^2 - x^-1*3", 8},
};

START_TEST(formulas_group_as_in_mathematics)
{
    ck_assert_double_eq(value_at(values[_i].formula, 3), values[_i].at_three);
}
END_TEST

static const struct {
    const char *formula;
    double at_three;
} sums[] = {
    {"sum(j, 4, x^j)", 40},
    {"sum(j, x, j/2)", 1.5},
    {"sum(j, x/2, 5)", 5},
    {"sum(j, -x, 1) + sum(j, 0, x)", 0},
    {"sum (`a b`, x, `a b`)^2", 9},
    {"sum(i, x, sum(j, i + 1, i*j + x))", 25},
    {"sum(j, x, j)*sum(j, 2, x + j)", 21},
    {"sum(i, sum(j, x, j), i*x)", 9},
    {"sum(i, 2, sum(j, x, x) + i*sum(j, 2, i + j))", 21},
    {"sum(j, 5, where(j > x, exp(j - 4)*exp(j - 4), j < 2))", 3},
};

START_TEST(sums_run_from_zero_and_print_so_that_they_parse)
{
    fg_function *f = parse(sums[_i].formula);
    char *text;
    ck_assert_int_eq(fg_function_input_count(f), 1);
    ck_assert_double_eq(value_at(sums[_i].formula, 3), sums[_i].at_three);
    ASSERT_OK(fg_function_format(&text, f, FG_FORMAT_FORMULAS));
    ck_assert_double_eq(value_at(text + strlen("f = "), 3), sums[_i].at_three);
    fg_string_free(text);
    fg_function_free(f);
}
END_TEST

START_TEST(sums_and_their_slopes_are_the_same_on_a_device)
{
    fg_device *device = open_device(_i);
    fg_tensor *x = make_scalar(device, FG_F64, 3), *y = make_scalar(device, FG_F64, 0);
    fg_tensor *slope = make_scalar(device, FG_F64, 0);
    for (int i = 0; i < COUNT(sums); i++) {
        fg_function *f = parse(sums[i].formula), *derivative;
        double both[2];
        ASSERT_OK(fg_value_and_grad(f, FG_SUM, 1, &x, y, &slope, NULL));
        ASSERT_OK(fg_function_differentiate(&derivative, f, 0, NULL));
        ASSERT_OK(fg_function_eval(derivative, 1, &(double){3}, 2, both));
        ck_assert_double_eq_tol(read_scalar(y), sums[i].at_three, 1e-13);
        ck_assert_double_eq_tol(read_scalar(slope), both[1], 1e-13);
        fg_function_free(derivative);
        fg_function_free(f);
    }
    free_tensors(3, (fg_tensor *[]){x, y, slope});
    fg_device_close(device);
}
END_TEST

START_TEST(a_bad_count_evaluates_to_nan)
{
    const double counts[] = {NAN, 2.5, 0x1p41, INFINITY};
    for (int i = 0; i < COUNT(counts); i++)
        ck_assert_double_nan(value_at("sum(j, x, 1)", counts[i]));
}
END_TEST

START_TEST(sums_are_limited)
{
    fg_function *f;
    ck_assert_double_eq(
        value_at("sum(a,2,sum(b,2,sum(c,2,sum(d,2,sum(e,2,sum(f,2,sum(g,2,sum(h,2,x))))))))", 1),
        256);
    ASSERT_FAILS(
        fg_parse(&f, "sum(a,2,sum(b,2,sum(c,2,sum(d,2,sum(e,2,sum(f,2,sum(g,2,sum(h,2,sum(i,2,x", 0,
                 NULL),
        FG_ERR_LIMIT, "nested past the limit of 8, at position 69");
    ASSERT_FAILS(fg_parse(&f, "sum(i, 1e30, i)", 0, NULL), FG_ERR_LIMIT, "2^40, at position 8");
}
END_TEST

static const struct {
    const char *formula, *message;
} mistakes[] = {
    {"", "expected a number, a name or '(', at position 1"},
    {"x +* 2", "at position 4 of the formula\n  x +* 2\n     ^"},
    {"(x + 1", "expected an operator or ')', at position 7"},
    {"x + 1)", "unmatched ')', at position 6"},
    {"2x", "expected an operator, at position 2"},
    {"x = 1", "expected an operator, at position 3"},
    {"exp(x", "expected ',' or ')'"},
    {"exp(x, x, x, x, x)", "exp takes 1 argument,"},
    {"atan2()", "atan2 takes 2 arguments"},
    {"ln(x)", "unknown function 'ln'; log() is the natural logarithm"},
    {"powi(x, 2)", "unknown function 'powi'"},
    {"x + σ + y", "unknown name 'σ', at position 5"},
    {"0 < x < 1", "comparisons do not chain"},
    {"1e999*x", "too large"},
    {"`x + 1", "closing '`'"},
    {"sum(x, 2, x)", "'x' is already an input"},
    {"sum(j, 2, sum(j, 2, x))", "'j' is already the index of a sum around it"},
    {"sum(j, 2, x) + j", "has a value only in that sum's term, at position 16"},
    {"sum(j, j, x)", "has a value only in that sum's term, at position 8"},
    {"sum(pi, 2, x)", "pi cannot be"},
    {"sum(x)", "expected sum(INDEX, COUNT, TERM)"},
    {"sum(j, x)", "expected sum(INDEX, COUNT, TERM)"},
    {"sum(j, 2, x, 1)", "expected sum(INDEX, COUNT, TERM)"},
};

START_TEST(mistakes_are_shown_where_they_are)
{
    fg_function *f;
    ASSERT_FAILS(fg_parse(&f, mistakes[_i].formula, 1, (const char *[]){"x"}), FG_ERR_PARSE,
                 mistakes[_i].message);
    ck_assert_ptr_null(f);
}
END_TEST

START_TEST(names_are_found_in_order_of_use)
{
    fg_function *f = parse("sign*`Time (s)` + sign(λ)*pi + sign");
    ck_assert_int_eq(fg_function_input_count(f), 3);
    ck_assert_str_eq(fg_function_input_name(f, 0), "sign");
    ck_assert_str_eq(fg_function_input_name(f, 1), "Time (s)");
    ck_assert_str_eq(fg_function_input_name(f, 2), "λ");
    ck_assert_ptr_null(fg_function_input_name(f, 3));
    fg_function_free(f);
    ASSERT_FAILS(fg_parse(&f, "x", 2, (const char *[]){"x", "x"}), FG_ERR_ARGUMENT, "twice");
}
END_TEST

static char *repeated(const char *piece, size_t count, const char *end)
{
    char *text = malloc(count * strlen(piece) + strlen(end) + 1), *at = text;
    for (size_t i = 0; i < count; i++)
        at = stpcpy(at, piece);
    stpcpy(at, end);
    return text;
}

START_TEST(length_and_nesting_are_limited)
{
    fg_function *f;
    const char *const nests[] = {"(", "-", "x^", "exp("};
    for (int i = 0; i < COUNT(nests); i++) {
        char *deep = repeated(nests[i], 100000, "x");
        ASSERT_FAILS(fg_parse(&f, deep, 0, NULL), FG_ERR_LIMIT, "nested deeper");
        free(deep);
    }
    char *deepest = repeated("-", FG_MAX_FORMULA_NESTING, "x");
    char *longest = repeated("x+", FG_MAX_FORMULA_LENGTH / 2 - 1, "x ");
    char *too_long = repeated("x+", FG_MAX_FORMULA_LENGTH / 2, "x");
    ck_assert_double_eq(value_at(deepest, 3), 3);
    ck_assert_double_eq(value_at(longest, 2), FG_MAX_FORMULA_LENGTH);
    ASSERT_FAILS(fg_parse(&f, too_long, 0, NULL), FG_ERR_LIMIT, "longer than");
    free(deepest);
    free(longest);
    free(too_long);
}
END_TEST

static void assert_derivative_prints(const char *formula, fg_format format, const char *want)
{
    fg_function *f = parse(formula), *derivative;
    char *text;
    ASSERT_OK(fg_function_differentiate(&derivative, f, 0, NULL));
    ASSERT_OK(fg_function_format(&text, derivative, format));
    ck_assert_msg(strstr(text, want), "%s\nlacks\n%s", text, want);
    fg_string_free(text);
    fg_function_free(derivative);
    fg_function_free(f);
}

START_TEST(derivatives_print_as_people_write_them)
{
    assert_derivative_prints("x^2 + 3*y", FG_FORMAT_FORMULAS, "df/dx = 2*x\ndf/dy = 3\n");
    assert_derivative_prints("exp(x)", FG_FORMAT_FORMULAS, "t1 = exp(x)\nf = t1\ndf/dx = t1\n");
    assert_derivative_prints("x^y", FG_FORMAT_FORMULAS, "df/dx = y*x^(y - 1)\n");
    assert_derivative_prints("exp(t1)", FG_FORMAT_FORMULAS, "t_1 = exp(t1)\n");
    assert_derivative_prints("`a b`*0.1", FG_FORMAT_FORMULAS, "f = 0.1*`a b`\ndf/d`a b` = 0.1\n");
    assert_derivative_prints("`\"]; x\\`", FG_FORMAT_GRAPHVIZ, "label=\"\\\"]; x\\\\\"];\n");
}
END_TEST

START_TEST(derivatives_of_sums_print_as_sums)
{
    assert_derivative_prints("sum(k, n, sin(x*k))", FG_FORMAT_FORMULAS, "df/dx = sum(j1, n, ");
    assert_derivative_prints("sum(k, 3, j1*k)", FG_FORMAT_FORMULAS, "df/dj1 = sum(j_1, 3, j_1)\n");
    assert_derivative_prints("sum(k, n, x*k)", FG_FORMAT_GRAPHVIZ, "label=\"sum_over\"");
}
END_TEST

static fg_expr iterated(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (t, in[1], 1, &x)
        x = fg_sin(x);
    return x;
}

static fg_expr halved_sums(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x;
    fg_sum_over (k, fg_length(in[0], -1), x) {
        x = fg_element(in[0], k);
        fg_while_loop (fg_gt(x, in[1]), 1, &x)
            x = fg_mul(x, 0.5);
    }
    return x;
}

static void assert_prints(const fg_function *f, const char *want)
{
    char *text;
    ASSERT_OK(fg_function_format(&text, f, FG_FORMAT_FORMULAS));
    ck_assert_msg(strstr(text, want), "%s\nlacks\n%s", text, want);
    fg_string_free(text);
}

START_TEST(loops_with_state_print_as_recurrences)
{
    fg_function *f;
    ASSERT_OK(fg_trace(&f, iterated, 2, NULL));
    assert_prints(f, "s1(0) = x0\ns1(j1 + 1) = sin(s1(j1))\nf = s1(x1)\n");
    ASSERT_FAILS(fg_function_eval(f, 2, (double[]){1, 2}, 1, &(double){0}), FG_ERR_ARGUMENT,
                 "loops other than sums");
    fg_function_free(f);

    ASSERT_OK(fg_trace(&f, halved_sums, 2, NULL));
    assert_prints(f, "(j1, 0) = element(x0, j1)\n");
    assert_prints(f, "f = sum(j1, extent(x0, -1), s");
    assert_prints(f, "(j1, max_steps() + 1))\n");
    fg_function_free(f);
}
END_TEST

START_TEST(a_kernel_with_a_sum_can_be_shown)
{
    const char *const targets[] = {"cpu", "cuda", "cpu-ir", "cuda-ir"};
    fg_function *f = parse("sum(j, n, sin(a*j))");
    char *source;
    ASSERT_OK(
        fg_kernel_source(&source, f, targets[_i], FG_F64, FG_SUM, 2, (unsigned[]){0, 3}, NULL));
    ck_assert_ptr_nonnull(strstr(source, _i < 2 ? "for (;;)" : "repeat"));
    fg_string_free(source);
    fg_function_free(f);
}
END_TEST

static const char *const round_trips[] = {
    "x - (x - 1)",        "x/(2/(x + 1))",        "(x^0.5)^0.3",
    "x^(0.5^x)",          "(-x)^3 + -x^2",        "(-2)^x",
    "-(x + 1)*0.3",       "(x < 4) < 2",          "x != 3",
    "min(x, 1/0) - 1e-7", "where(x > 1, x, 0/0)",
};

START_TEST(what_is_printed_parses_to_the_same_value)
{
    fg_function *f = parse(round_trips[_i]);
    char *text;
    ASSERT_OK(fg_function_format(&text, f, FG_FORMAT_FORMULAS));
    ck_assert_int_eq(strncmp(text, "f = ", 4), 0);
    ck_assert_double_eq(value_at(text + 4, 3), value_at(round_trips[_i], 3));
    fg_string_free(text);
    fg_function_free(f);
}
END_TEST

START_TEST(a_locale_with_decimal_commas_changes_nothing)
{
    ck_assert_msg(setlocale(LC_ALL, "de_DE.UTF-8"), "the build makes this locale under $LOCPATH");
    ck_assert_str_eq(localeconv()->decimal_point, ",");
    assert_derivative_prints("1.5*x", FG_FORMAT_FORMULAS, "df/dx = 1.5\n");

    fg_device *device = open_device(_i);
    fg_function *f = parse("1.1*x");
    fg_tensor *x = make_scalar(device, FG_F64, 2);
    ASSERT_OK(fg_map(f, 1, &x, 1, &x, NULL));
    ck_assert_double_eq(read_scalar(x), 2.2);
    fg_tensor_free(x);
    fg_function_free(f);
    fg_device_close(device);
    setlocale(LC_ALL, "C");
}
END_TEST

START_TEST(names_never_reach_generated_source)
{
    fg_function *f = parse("`*/ system(\"x\"); /*` * zebra");
    const char *const targets[] = {"cpu", "cuda"};
    char *source;
    ASSERT_OK(
        fg_kernel_source(&source, f, targets[_i], FG_F32, FG_SUM, 2, (unsigned[]){3, 2}, NULL));
    ck_assert_ptr_nonnull(strstr(source, "fg_kernel"));
    ck_assert(!strstr(source, "system(") && !strstr(source, "zebra"));
    fg_string_free(source);
    ASSERT_FAILS(
        fg_kernel_source(&source, f, "interp", FG_F32, FG_SUM, 2, (unsigned[]){3, 2}, NULL),
        FG_ERR_ARGUMENT, "'interp'");
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, formulas_group_as_in_mathematics, 0, COUNT(values));
    tcase_add_loop_test(tests, mistakes_are_shown_where_they_are, 0, COUNT(mistakes));
    tcase_add_loop_test(tests, sums_run_from_zero_and_print_so_that_they_parse, 0, COUNT(sums));
    add_device_test(tests, sums_and_their_slopes_are_the_same_on_a_device);
    tcase_add_test(tests, a_bad_count_evaluates_to_nan);
    tcase_add_test(tests, sums_are_limited);
    tcase_add_test(tests, derivatives_of_sums_print_as_sums);
    tcase_add_test(tests, loops_with_state_print_as_recurrences);
    tcase_add_loop_test(tests, a_kernel_with_a_sum_can_be_shown, 0, 4);
    tcase_add_test(tests, names_are_found_in_order_of_use);
    tcase_add_test(tests, length_and_nesting_are_limited);
    tcase_add_test(tests, derivatives_print_as_people_write_them);
    tcase_add_loop_test(tests, what_is_printed_parses_to_the_same_value, 0, COUNT(round_trips));
    add_device_test(tests, a_locale_with_decimal_commas_changes_nothing);
    tcase_add_loop_test(tests, names_never_reach_generated_source, 0, 2);
}
