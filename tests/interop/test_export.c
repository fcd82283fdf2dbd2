#include "tests/interop/exported.h"

enum { SAMPLES = 700 };

/* The parameter is a, and x has a gradient too. */
static const char *const FORMULAS[] = {
    "(a*exp(-x) - 1/3)^2 - -x/a - (a - x) + 1e-3",
    "sin(a*x) + cos(x)*tan(a/3) + asin(x/3) + acos(a*x/9) + atan(x) + atan2(x, a)",
    "sinh(x)*cosh(a) + tanh(a*x) + erf(x) + erfc(a*x) + expm1(x) + log1p(x^2) + hypot(a, x)",
    "lgamma(a + abs(x)) + digamma(3 + x) + i0e(a*x) + i1e(x) + rsqrt(3 + x)*fma(a, x, 2)",
    "where(x > 0, a*x*log(x), 0) + sqrt(relu(a*x)) + clamp(x, -a, 1) + min(x, a)*max(x, 0.5)",
    "gelu(a*x) + silu(x) + softplus(a - x) + sigmoid(x) + logaddexp(a, x) + xlogy(x, a) + abs(x)^a",
    "a*floor(x) + sign(x)*x + stop_gradient(a)*x + not(and(x < 1, or(x == a, x >= -1)))",
    "a*int_div(to_int(9*x) - 1, 4) + x*int_mod(-to_int(9*x)*3, 5) + uniform(7, 99*x)",
    "a*normal(7, 99*x) + x*uniform(7, 99*x)",
};

static const unsigned FLAGS[] = {FG_INPUT_SHARED | FG_INPUT_GRADIENT, FG_INPUT_GRADIENT};

typedef struct trial {
    problem p;
    exported code;
} trial;

static trial export_formula(const char *formula, const char *target, fg_dtype dtype)
{
    fg_function *f;
    describe_case("%s in %s", formula, fg_dtype_name(dtype));
    ASSERT_OK(fg_parse(&f, formula, 2, (const char *[]){"a", "x"}));
    trial t = {{f,
                FG_MEAN,
                {tensor_of(dtype, SCALAR, VALUES(1.5)), random_tensor(dtype, SHAPE(SAMPLES))}}};
    t.code = export_as(target, f, FLAGS, dtype, FG_MEAN);
    return t;
}

/* The samples lie between a half of this and the whole. */
static const double EXTREMES[] = {1e308, 1e-307};

static trial export_extreme(const char *target, double size)
{
    trial t = export_formula("a*(x/2)", target, FG_F64);
    double x[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        x[i] = i % 2 ? size : size / 2;
    t.p.inputs[1] = tensor_of(FG_F64, SHAPE(SAMPLES), x);
    return t;
}

static void conclude(trial *t, fg_tensor *loss, fg_tensor *da, fg_tensor *dx)
{
    const solution want = solve(&t->p);
    const double tolerance = rounding_of(fg_tensor_dtype(dx));
    ASSERT_VALUES(loss, values_of(want.loss), tolerance);
    ASSERT_VALUES(da, values_of(want.grads[0]), tolerance);
    ASSERT_VALUES(dx, values_of(want.grads[1]), tolerance);
    fg_function_free((fg_function *)t->p.f);
    free_exported(&t->code);
}

typedef float mean_of_f32(size_t, float, const float *, float *, float *);
typedef double mean_of_f64(size_t, double, const double *, double *, double *);
typedef double sum_of_structs(size_t, const double *, const double *, double *, double *);

START_TEST(exported_c_gives_the_jits_results)
{
    use_device(ON_CPU, 1);
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        trial t = export_formula(FORMULAS[_i], "c", dtype);
        fg_tensor *da = blank(dtype, SCALAR), *dx = blank(dtype, SHAPE(SAMPLES));
        void *x = fg_tensor_data(t.p.inputs[1]);
        any_function *mean = load_c(&t.code, "", "loss_mean");
        const double loss =
            dtype == FG_F32
                ? ((mean_of_f32 *)mean)(SAMPLES, 1.5F, x, fg_tensor_data(da), fg_tensor_data(dx))
                : ((mean_of_f64 *)mean)(SAMPLES, 1.5, x, fg_tensor_data(da), fg_tensor_data(dx));
        conclude(&t, tensor_of(dtype, SCALAR, &loss), da, dx);
    }
}
END_TEST

START_TEST(an_exported_mean_in_c_stays_in_range)
{
    use_device(ON_CPU, 1);
    trial t = export_extreme("c", EXTREMES[_i]);
    fg_tensor *da = blank(FG_F64, SCALAR), *dx = blank(FG_F64, SHAPE(SAMPLES));
    const double loss = ((mean_of_f64 *)load_c(&t.code, "", "loss_mean"))(
        SAMPLES, 1.5, fg_tensor_data(t.p.inputs[1]), fg_tensor_data(da), fg_tensor_data(dx));
    ASSERT_CLOSE(loss, 0.5625 * EXTREMES[_i], 1e-13);
    ASSERT_CLOSE(read_scalar(da), 0.375 * EXTREMES[_i], 1e-13);
    conclude(&t, tensor_of(FG_F64, SCALAR, &loss), da, dx);
}
END_TEST

static fg_expr distance(const fg_expr *in, void *user)
{
    (void)user;
    return fg_hypot(fg_sub(fg_at(in[0], 0), fg_at(in[1], 0)), fg_at(in[1], 1));
}

START_TEST(components_are_arrays)
{
    double centre_slope, slopes[4];
    exported code = export_as("c", traced(distance, 2, NULL), FLAGS, FG_F64, FG_SUM);
    sum_of_structs *sum = (sum_of_structs *)load_c(&code, "", "loss_sum");
    ASSERT_CLOSE(sum(2, VALUES(4), VALUES(1, 4, 4, 2), &centre_slope, slopes), 7, 1e-15);
    ASSERT_CLOSE(centre_slope, 0.6, 1e-15);
    ASSERT_CLOSE(slopes[1], 0.8, 1e-15);
    ASSERT_CLOSE(slopes[3], 1, 1e-15);
    free_exported(&code);
}
END_TEST

/* Gives the loss. */
static double check_on_gpu(fg_device *device, trial t)
{
    fg_tensor *loss = blank(FG_F64, SCALAR), *da = blank(FG_F64, SCALAR);
    fg_tensor *dx = blank(FG_F64, SHAPE(SAMPLES));
    void *data[] = {fg_tensor_data(t.p.inputs[1]), fg_tensor_data(da), fg_tensor_data(dx)};
    void *arguments[] = {&(size_t){SAMPLES}, &(double){1.5}, &data[0], &data[1], &data[2]};
    run_cuda(device, &t.code, loss, COUNT(arguments), arguments);
    conclude(&t, loss, da, dx);
    return read_scalar(loss);
}

START_TEST(exported_cuda_gives_the_jits_results)
{
    fg_device *device = use_device(ON_CUDA, 1);
    check_on_gpu(device, export_formula(FORMULAS[_i], "cuda", FG_F64));
}
END_TEST

START_TEST(an_exported_mean_in_cuda_stays_in_range)
{
    fg_device *device = use_device(ON_CUDA, 1);
    const double loss = check_on_gpu(device, export_extreme("cuda", EXTREMES[_i]));
    ASSERT_CLOSE(loss, 0.5625 * EXTREMES[_i], 1e-13);
}
END_TEST

START_TEST(a_name_that_is_no_identifier_is_refused)
{
    char *source, *header;
    const fg_export_settings settings = FG_EXPORT_INIT("x(){}");
    ASSERT_FAILS(fg_export(&source, &header, traced(distance, 2, NULL), 2, FLAGS, &settings),
                 FG_ERR_ARGUMENT, "the name must be");
    ck_assert(!source && !header);
}
END_TEST

START_TEST(any_name_of_an_input_stays_text)
{
    const char *names[] = {"int", "*/ #error", "gradient", "t1", "exp", "a", "a_grad", "errno"};
    unsigned flags[COUNT(names)];
    fg_function *f;
    for (int i = 0; i < COUNT(names); i++)
        flags[i] = FLAGS[i % 2];
    ASSERT_OK(fg_parse(&f, "int*`*/ #error`*exp(gradient*t1*`exp`)*a*a_grad", COUNT(names), names));
    exported code = export_as("c", f, flags, FG_F64, FG_SUM);
    load_c(&code, "", "loss_sample");
    free_exported(&code);
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, exported_c_gives_the_jits_results, 0, COUNT(FORMULAS));
    tcase_add_test(tests, components_are_arrays);
    tcase_add_test(tests, a_name_that_is_no_identifier_is_refused);
    tcase_add_test(tests, any_name_of_an_input_stays_text);
    tcase_add_loop_test(tests, an_exported_mean_in_c_stays_in_range, 0, COUNT(EXTREMES));
    if (!is_tested(ON_CUDA))
        return;
    tcase_add_loop_test(tests, exported_cuda_gives_the_jits_results, 0, COUNT(FORMULAS));
    tcase_add_loop_test(tests, an_exported_mean_in_cuda_stays_in_range, 0, COUNT(EXTREMES));
}
