/* Loops that skip their tests for infinity in each block of items that has none. */
#include "tests/harness.h"

#include <math.h>
#include <string.h>

enum { ITEMS = 1100, N_PARAMETERS = 3 };

/* Each names its parameters a, b and c before x. At x = `odd`, its guards decide the result. */
static const struct {
    const char *formula;
    double odd;
} cases[] = {
    {"(a*exp(-(b - c*x)^2) - 2)^2", INFINITY},
    {"(a + b*exp(-c*x) + c*exp(-a*x) - 3)^2", INFINITY},
    {"(a + b*exp(c*x) + c*exp(a*x) - 4)^2", -INFINITY},
    {"(a + b*tanh(c*x) + c*tanh(a*x) - 3)^2", -INFINITY},
    {"(a + b*exp(-c*x^2) + c*exp(-a*x^2) - 2)^2", 1e200},
    {"(a + b*exp(-c*x) + c*where(exp(x) == 1/0, 5, exp(x)) + c*exp(-a*x))^2", 1000},
};

/* The first and the last items of blocks and of vectors, and one in a partial vector. */
static const int places[] = {0, 31, 32, 127, 128, 255, 256, 700, 1023, 1024, ITEMS - 1};

static void sum_on(fg_device *device, const fg_function *f, fg_dtype dtype, const double *xs,
                   double results[N_PARAMETERS + 1])
{
    fg_tensor *in[N_PARAMETERS + 1], *grads[N_PARAMETERS + 1] = {0};
    fg_tensor *loss = make_scalar(device, dtype, 0);
    for (int k = 0; k < N_PARAMETERS; k++) {
        in[k] = make_scalar(device, dtype, 0.5 + 0.125 * k);
        grads[k] = make_scalar(device, dtype, 0);
    }
    in[N_PARAMETERS] = make_vector(device, dtype, ITEMS, xs);
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, N_PARAMETERS + 1, in, loss, grads, NULL));
    grads[N_PARAMETERS] = loss;
    for (int k = 0; k <= N_PARAMETERS; k++)
        results[k] = read_scalar(grads[k]);
    free_tensors(N_PARAMETERS + 1, in);
    free_tensors(N_PARAMETERS + 1, grads);
}

static void assert_has_witness(const fg_function *f, fg_dtype dtype)
{
    enum { PARAMETER = FG_INPUT_SHARED | FG_INPUT_GRADIENT };
    char *source;
    ASSERT_OK(fg_kernel_source(&source, f, "cpu", dtype, FG_SUM, N_PARAMETERS + 1,
                               (unsigned[]){PARAMETER, PARAMETER, PARAMETER, 0}, NULL));
    ck_assert_ptr_nonnull(strstr(source, "real witness_"));
    fg_string_free(source);
}

START_TEST(one_odd_item_is_guarded_wherever_it_lies)
{
    const fg_dtype dtype = _i % 2 ? FG_F64 : FG_F32;
    const int which = _i / 2 % COUNT(cases);
    if (!choose_instruction_set(_i / 2 / COUNT(cases)))
        return;
    fg_device *cpu = open_device(ON_CPU), *interp = open_device(ON_INTERP);
    fg_function *f = parse(cases[which].formula);
    ck_assert_str_eq(fg_function_input_name(f, N_PARAMETERS), "x");
    assert_has_witness(f, dtype);

    for (int p = 0; p < COUNT(places); p++) {
        double xs[ITEMS], got[N_PARAMETERS + 1], want[N_PARAMETERS + 1];
        for (int i = 0; i < ITEMS; i++)
            xs[i] = i == places[p] ? cases[which].odd : 0.125 + (double)i / (4 * ITEMS);
        sum_on(cpu, f, dtype, xs, got);
        sum_on(interp, f, dtype, xs, want);
        for (int k = 0; k <= N_PARAMETERS; k++) {
            ck_assert(isfinite(want[k]));
            ASSERT_CLOSE(got[k], want[k], dtype == FG_F64 ? 1e-13 : 1e-5);
        }
    }
    fg_function_free(f);
    fg_device_close(cpu);
    fg_device_close(interp);
}
END_TEST

static const char OPTION[] = "s*erf((log(s/k) + r*t)/(v*sqrt(t))) - k*exp(-r*t)*erf((log(s/k) + "
                             "r*t)/(v*sqrt(t)) - v*sqrt(t))";

enum { TERMS = 5, VOLATILITY = 4 };

static void slopes_on(fg_device *device, const fg_function *f, int place,
                      double slopes[TERMS][ITEMS])
{
    fg_tensor *in[TERMS], *grads[TERMS];
    for (int k = 0; k < TERMS; k++) {
        for (int i = 0; i < ITEMS; i++)
            slopes[k][i] = k == VOLATILITY && i == place ? 0 : 1 + 0.25 * k + (double)i / ITEMS;
        in[k] = make_vector(device, FG_F64, ITEMS, slopes[k]);
        grads[k] = make_vector(device, FG_F64, ITEMS, NULL);
    }
    ASSERT_OK(fg_value_and_grad(f, FG_PER_ITEM, TERMS, in, NULL, grads, NULL));
    for (int k = 0; k < TERMS; k++)
        read_values(grads[k], slopes[k]);
    free_tensors(TERMS, in);
    free_tensors(TERMS, grads);
}

/* An option with no volatility has infinite arguments to erf, and finite slopes. */
START_TEST(one_odd_item_is_guarded_in_a_loop_without_totals)
{
    static double got[TERMS][ITEMS], want[TERMS][ITEMS];
    enum { G = FG_INPUT_GRADIENT };
    char *source;
    if (!choose_instruction_set(_i))
        return;
    fg_device *cpu = open_device(ON_CPU), *interp = open_device(ON_INTERP);
    fg_function *f = parse(OPTION);
    ck_assert_str_eq(fg_function_input_name(f, VOLATILITY), "v");
    ASSERT_OK(fg_kernel_source(&source, f, "cpu", FG_F64, FG_PER_ITEM, TERMS,
                               (unsigned[]){G, G, G, G, G}, NULL));
    ck_assert_ptr_nonnull(strstr(source, "real witness_"));
    for (int p = 0; p < COUNT(places); p++) {
        slopes_on(cpu, f, places[p], got);
        slopes_on(interp, f, places[p], want);
        for (int i = 0; i < TERMS * ITEMS; i++) {
            const double error = got[i / ITEMS][i % ITEMS] - want[i / ITEMS][i % ITEMS];
            ck_assert_msg(fabs(error) < 1e-12, "slope %d of item %d", i / ITEMS, i % ITEMS);
        }
    }
    fg_string_free(source);
    fg_function_free(f);
    fg_device_close(cpu);
    fg_device_close(interp);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, one_odd_item_is_guarded_wherever_it_lies, 0,
                        2 * COUNT(cases) * N_INSTRUCTION_SETS);
    tcase_add_loop_test(tests, one_odd_item_is_guarded_in_a_loop_without_totals, 0,
                        N_INSTRUCTION_SETS);
}
