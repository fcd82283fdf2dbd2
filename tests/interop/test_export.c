#include "src/backends/cuda/driver.h"
#include "src/backends/cuda/nvrtc.h"
#include "tests/cli/files.h"
#include "tests/structure/rig.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SAMPLES = 700 };

/* Between them they have every op. The parameter is a, and x has a gradient too. */
static const char *const FORMULAS[] = {
    "(a*exp(-x) - 1/3)^2 - -x/a - (a - x) + 1e-3",
    "sin(a*x) + cos(x)*tan(a/3) + asin(x/3) + acos(a*x/9) + atan(x) + atan2(x, a)",
    "sinh(x)*cosh(a) + tanh(a*x) + erf(x) + erfc(a*x) + expm1(x) + log1p(x^2) + hypot(a, x)",
    "lgamma(a + abs(x)) + digamma(3 + x) + i0e(a*x) + i1e(x) + rsqrt(3 + x)*fma(a, x, 2)",
    "where(x > 0, a*x*log(x), 0) + sqrt(relu(a*x)) + clamp(x, -a, 1) + min(x, a)*max(x, 0.5)",
    "gelu(a*x) + silu(x) + softplus(a - x) + sigmoid(x) + logaddexp(a, x) + xlogy(x, a) + abs(x)^a",
    "a*floor(x) + sign(x)*x + stop_gradient(a)*x + not(and(x < 1, or(x == a, x >= -1)))",
    "a*int_div(to_int(9*x) - 1, 4) + x*int_mod(-to_int(9*x)*3, 5) + uniform(7, 99*x)",
};

static const unsigned FLAGS[] = {FG_INPUT_SHARED | FG_INPUT_GRADIENT, FG_INPUT_GRADIENT};

typedef struct trial {
    problem p;
    char *source, *header;
} trial;

static trial export_formula(const char *formula, const char *target, fg_dtype dtype)
{
    fg_function *f;
    fg_export_settings settings = FG_EXPORT_INIT("loss");
    settings.target = target;
    settings.dtype = dtype;
    settings.reduction = FG_MEAN;
    describe_case("%s in %s", formula, fg_dtype_name(dtype));
    ASSERT_OK(fg_parse(&f, formula, 2, (const char *[]){"a", "x"}));
    trial t = {{f,
                FG_MEAN,
                {tensor_of(dtype, SCALAR, VALUES(1.5)), random_tensor(dtype, SHAPE(SAMPLES))}}};
    ASSERT_OK(fg_export(&t.source, &t.header, f, 2, FLAGS, &settings));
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
    fg_string_free(t->source);
    fg_string_free(t->header);
}

typedef void any_function(void);
typedef float mean_of_f32(size_t, float, const float *, float *, float *);
typedef double mean_of_f64(size_t, double, const double *, double *, double *);
typedef double sum_of_structs(size_t, const double *, const double *, double *, double *);

/* With every warning, and nothing to link but libm. */
static any_function *load(const char *source, const char *header, const char *symbol)
{
    static int serial;
    char library[512];
    pid_t child;
    int status;
    snprintf(library, sizeof library, "%s.%d.so", write_file("loss.h", header), serial++);
    const char *words[] = {
        "cc",      "-std=c99", "-pedantic",          "-Wall",
        "-Wextra", "-Wshadow", "-Wconversion",       "-Werror",
        "-O1",     "-fPIC",    "-ffp-contract=off",  "-shared",
        "-o",      library,    "-Wl,--no-undefined", write_file("loss.c", source),
        "-lm",     NULL};
    ck_assert(!posix_spawnp(&child, "cc", NULL, NULL, (char **)words, environ));
    ck_assert_msg(waitpid(child, &status, 0) == child && status == 0, "%s", case_at_hand());
    void *address = dlsym(dlopen(library, RTLD_NOW), symbol);
    any_function *function;
    ck_assert_ptr_nonnull(address);
    memcpy(&function, &address, sizeof function);
    return function;
}

START_TEST(exported_c_gives_the_jits_results)
{
    use_device(ON_CPU, 1);
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        trial t = export_formula(FORMULAS[_i], "c", dtype);
        fg_tensor *da = blank(dtype, SCALAR), *dx = blank(dtype, SHAPE(SAMPLES));
        void *x = fg_tensor_data(t.p.inputs[1]);
        any_function *mean = load(t.source, t.header, "loss_mean");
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
    const double loss = ((mean_of_f64 *)load(t.source, t.header, "loss_mean"))(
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
    char *source, *header;
    double centre_slope, slopes[4];
    ASSERT_OK(fg_export(&source, &header, traced(distance, 2, NULL), 2, FLAGS,
                        &(fg_export_settings)FG_EXPORT_INIT("loss")));
    sum_of_structs *sum = (sum_of_structs *)load(source, header, "loss_sum");
    ASSERT_CLOSE(sum(2, VALUES(4), VALUES(1, 4, 4, 2), &centre_slope, slopes), 7, 1e-15);
    ASSERT_CLOSE(centre_slope, 0.6, 1e-15);
    ASSERT_CLOSE(slopes[1], 0.8, 1e-15);
    ASSERT_CLOSE(slopes[3], 1, 1e-15);
    fg_string_free(source);
    fg_string_free(header);
}
END_TEST

static CUmodule load_on_gpu(const fg_driver *driver, const trial *t)
{
    fg_nvrtc nvrtc;
    fg_text whole = {0}, binary = {0}, log = {0};
    CUmodule module;
    int major, minor;
    ck_assert(
        !driver->cuDeviceGetAttribute(&major, FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) &&
        !driver->cuDeviceGetAttribute(&minor, FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    int version;
    ck_assert(!driver->cuDriverGetVersion(&version));
    ASSERT_OK(fg_nvrtc_open(&nvrtc, version / 1000, 10 * major + minor));
    fg_text_printf(&whole, "%s%s", t->header, strstr(t->source, "#ifdef __CUDACC_RTC__"));
    ASSERT_OK(fg_nvrtc_compile(&nvrtc, whole.data, false, &binary, &log));
    ck_assert(!driver->cuModuleLoadData(&module, binary.data));
    fg_text_free(&whole);
    fg_text_free(&binary);
    fg_text_free(&log);
    return module;
}

/* As the file's own host function launches them, which needs nvcc. Gives the loss. */
static double check_on_gpu(fg_device *device, trial t)
{
    const fg_driver *driver;
    CUcontext context;
    CUfunction parts, finish;
    ASSERT_OK(fg_driver_get(&driver));
    ck_assert(!driver->cuDevicePrimaryCtxRetain(&context, 0) &&
              !driver->cuCtxPushCurrent_v2(context));
    CUmodule module = load_on_gpu(driver, &t);
    ck_assert(!driver->cuModuleGetFunction(&parts, module, "loss_parts") &&
              !driver->cuModuleGetFunction(&finish, module, "loss_finish"));

    fg_tensor *loss = blank(FG_F64, SCALAR), *da = blank(FG_F64, SCALAR);
    fg_tensor *dx = blank(FG_F64, SHAPE(SAMPLES));
    void *scratch = fg_tensor_data(blank(FG_F64, SHAPE(2048))), *x = fg_tensor_data(t.p.inputs[1]);
    void *results[] = {fg_tensor_data(loss), fg_tensor_data(da), fg_tensor_data(dx)};
    void *of_parts[] = {&scratch, &(size_t){SAMPLES}, &(double){1.5}, &x, &results[1], &results[2]};
    void *of_finish[] = {&(unsigned){2}, &scratch, &results[0], of_parts[1],
                         of_parts[2],    &x,       &results[1], &results[2]};
    CUstream stream = fg_device_stream(device);
    ck_assert(!driver->cuLaunchKernel(parts, 2, 1, 1, 256, 1, 1, 0, stream, of_parts, NULL) &&
              !driver->cuLaunchKernel(finish, 1, 1, 1, 256, 1, 1, 0, stream, of_finish, NULL));
    conclude(&t, loss, da, dx);
    ck_assert(!driver->cuModuleUnload(module) && !driver->cuCtxPopCurrent_v2(&context) &&
              !driver->cuDevicePrimaryCtxRelease_v2(0));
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

static fg_expr gather(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

START_TEST(what_cannot_be_exported_is_refused)
{
    char *source, *header;
    fg_export_settings settings = FG_EXPORT_INIT("loss");
    ASSERT_FAILS(fg_export(&source, &header, traced(gather, 2, NULL), 2, FLAGS, &settings),
                 FG_ERR_ARGUMENT, "fg_take()");
    settings.name = "x(){}";
    ASSERT_FAILS(fg_export(&source, &header, traced(distance, 2, NULL), 2, FLAGS, &settings),
                 FG_ERR_ARGUMENT, "the name must be");
    ck_assert(!source && !header);
}
END_TEST

START_TEST(any_name_of_an_input_stays_text)
{
    const char *names[] = {"int", "*/ #error", "gradient", "t1", "exp", "a", "a_grad", "errno"};
    unsigned flags[COUNT(names)];
    char *source, *header;
    fg_function *f;
    for (int i = 0; i < COUNT(names); i++)
        flags[i] = FLAGS[i % 2];
    ASSERT_OK(fg_parse(&f, "int*`*/ #error`*exp(gradient*t1*`exp`)*a*a_grad", COUNT(names), names));
    ASSERT_OK(fg_export(&source, &header, f, COUNT(names), flags,
                        &(fg_export_settings)FG_EXPORT_INIT("loss")));
    load(source, header, "loss_sample");
    fg_string_free(source);
    fg_string_free(header);
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, exported_c_gives_the_jits_results, 0, COUNT(FORMULAS));
    tcase_add_test(tests, components_are_arrays);
    tcase_add_test(tests, what_cannot_be_exported_is_refused);
    tcase_add_test(tests, any_name_of_an_input_stays_text);
    tcase_add_loop_test(tests, an_exported_mean_in_c_stays_in_range, 0, COUNT(EXTREMES));
    if (!is_tested(ON_CUDA))
        return;
    tcase_add_loop_test(tests, exported_cuda_gives_the_jits_results, 0, COUNT(FORMULAS));
    tcase_add_loop_test(tests, an_exported_mean_in_cuda_stays_in_range, 0, COUNT(EXTREMES));
}
