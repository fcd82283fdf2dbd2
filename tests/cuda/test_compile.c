/* Every kind of kernel through the real NVRTC and ptxas, for sm_80 and sm_90. No driver is needed:
 * the calls are prepared on a device that binds and compiles as CUDA does, but loads nothing. */
#include "bench/ours/workloads.h"
#include "jit/ir/ops.h"
#include "src/backends/cuda/nvrtc.h"
#include "src/runtime/device/device.h"
#include "tests/harness.h"

#include <stdlib.h>
#include <string.h>

static fg_nvrtc nvrtc;
static fg_backend compiler_only;
static fg_text latest_log;
static int n_compiled;
static bool fuses_products; /* The latest kernel does, as those that ship do. */

static fg_status compile(fg_text *binary, const fg_source *source, const fg_program *program,
                         fg_device *device)
{
    (void)device;
    const size_t start = binary->length;
    fg_text_free(&latest_log);
    ASSERT_OK(
        fg_nvrtc_compile(&nvrtc, source->text.data, program->signature->fast, binary, &latest_log));
    ck_assert_mem_eq(binary->data + start, "\177ELF", 4);
    fuses_products = strstr(source->text.data, " = fg_fma(v") != NULL;
    n_compiled++;
    return FG_OK;
}

static fg_status load(fg_device *device, const void *binary, size_t bytes, const fg_template *t,
                      void **code)
{
    (void)device, (void)binary, (void)bytes, (void)t;
    *code = NULL;
    return FG_OK;
}

/* Nothing is launched, so nothing needs scratch memory. */
static size_t schedule(const fg_device *device, fg_pass *pass)
{
    (void)device, (void)pass;
    return 0;
}

static size_t workspace_bytes(const fg_device *device, const fg_pass *pass, const fg_template *t)
{
    (void)device, (void)pass, (void)t;
    return 0;
}

static fg_device *open_compiler(int which)
{
    setenv("FUSEGRAD_CACHE_MB", "0", 1);
    ASSERT_OK(fg_nvrtc_open(&nvrtc, 13, which ? 90 : 80));
    compiler_only = fg_interp_backend;
    compiler_only.arrange = fg_cuda_backend.arrange;
    compiler_only.aim = fg_cuda_backend.aim;
    compiler_only.schedule = schedule;
    compiler_only.workspace_bytes = workspace_bytes;
    compiler_only.compile = compile;
    compiler_only.load = load;
    fg_device *device = open_device(ON_INTERP);
    device->backend = &compiler_only;
    return device;
}

static void close_compiler(fg_device *device, int expected)
{
    ck_assert_int_eq(n_compiled, expected);
    fg_text_free(&latest_log);
    fg_device_close(device);
}

static void every_op(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    for (fg_op op = 0; op < FG_PUBLIC_OP_COUNT; op++)
        out[op] = fg_apply(op, in);
    out[FG_OP_MIN] =
        fg_add(out[FG_OP_MIN], fg_clamp(fg_neg(fg_index(in[0])), -3, fg_to_int(in[1])));
}

START_TEST(every_op_and_its_slope_compiles)
{
    fg_device *device = open_compiler(_i);
    const fg_dtype dtype = _i ? FG_F32 : FG_F64;
    fg_function *f;
    fg_call *calls[2];
    fg_tensor *in[3], *out[FG_PUBLIC_OP_COUNT];
    ASSERT_OK(fg_trace_many(&f, every_op, 3, FG_PUBLIC_OP_COUNT, NULL));
    for (int i = 0; i < COUNT(in); i++)
        in[i] = make_vector(device, dtype, 5, NULL);
    for (int i = 0; i < COUNT(out); i++)
        out[i] = make_vector(device, dtype, 5, NULL);
    ASSERT_OK(fg_prepare_map(&calls[0], f, 3, in, COUNT(out), out, NULL));
    ASSERT_OK(fg_prepare_vjp(&calls[1], f, 3, in, COUNT(out), out, in, NULL));
    fg_call_free(calls[0]);
    fg_call_free(calls[1]);
    free_tensors(COUNT(in), in);
    free_tensors(COUNT(out), out);
    fg_function_free(f);
    close_compiler(device, 2);
}
END_TEST

START_TEST(every_layout_and_reduction_compiles)
{
    fg_device *device = open_compiler(_i);
    fg_function *f = parse("(x*row + column)^2*s/n");
    fg_tensor *base = make_tensor(device, FG_F32, 2, (int64_t[]){9, 8}, NULL), *x, *n;
    ASSERT_OK(fg_tensor_transpose(&x, base, 0, 1));
    ASSERT_OK(fg_tensor_number(&n, 2));
    fg_tensor *in[5], *grads[5] = {make_tensor(device, FG_F32, 2, (int64_t[]){8, 9}, NULL)};
    for (int side = 0; side < 2; side++) {
        fg_tensor **t = side ? grads : in;
        t[1] = make_vector(device, FG_F64, 9, NULL);
        t[2] = make_tensor(device, FG_F32, 2, (int64_t[]){8, 1}, NULL);
        t[3] = make_scalar(device, FG_F32, 0);
    }
    in[0] = x;
    in[4] = n;

    fg_options fast = FG_OPTIONS_INIT;
    fast.math = FG_MATH_FAST;
    fg_call *calls[6];
    ASSERT_OK(fg_prepare_value_and_grad(&calls[0], f, FG_MEAN, 5, in, NULL, grads, NULL));
    ASSERT_OK(fg_prepare_map(&calls[1], f, 5, in, 1, grads, &fast));
    ASSERT_OK(fg_prepare_reduce(&calls[2], FG_MAX, x, 1, (int[]){0}, grads[1], NULL));
    ASSERT_OK(fg_prepare_reduce(&calls[3], FG_MIN, x, 1, (int[]){1}, grads[2], NULL));
    ASSERT_OK(fg_prepare_reduce(&calls[4], FG_MEAN, x, 0, NULL, grads[3], NULL));
    ASSERT_OK(fg_prepare_reduce(&calls[5], FG_MAX, in[3], 0, NULL, grads[3], NULL));
    for (int i = 0; i < COUNT(calls); i++)
        fg_call_free(calls[i]);
    free_tensors(5, in);
    free_tensors(5, grads);
    fg_tensor_free(base);
    fg_function_free(f);
    close_compiler(device, 7);
}
END_TEST

static const struct {
    const char *name;
    fg_dtype dtype;
    fg_reduction reduction;
    unsigned shared, differentiated; /* a bit for each input */
    int64_t width;                   /* of a second axis, if the real inputs have one */
    unsigned integers;               /* a bit for each input */
} benchmarks[] = {
    {"focal", FG_F32, FG_MEAN, 0, 1},
    {"peaks", FG_F32, FG_MEAN, 0xff, 0xff},
    {"peaks", FG_F64, FG_MEAN, 0xff, 0xff},
    {"greeks", FG_F32, FG_PER_ITEM, 0, 0x1f},
    {"adam", FG_F32, FG_PER_ITEM, 0x70, 0},
    {"ciou", FG_F32, FG_MEAN, 0, 1, .width = 4},
    {"xent", FG_F32, FG_MEAN, 0, 1, .width = 32000, .integers = 2},
};

static void compile_benchmark(fg_device *device, int n)
{
    const fg_dtype dtype = benchmarks[n].dtype;
    const fg_reduction reduction = benchmarks[n].reduction;
    fg_function *f;
    fg_call *call;
    fg_tensor *in[10] = {0}, *grads[10] = {0};
    const int64_t shape[] = {256, benchmarks[n].width};
    fg_tensor *loss = make_tensor(device, dtype, reduction == FG_PER_ITEM, shape, NULL);
    ASSERT_OK(find_workload(benchmarks[n].name)->trace(&f));
    for (int i = 0; i < fg_function_input_count(f); i++) {
        const bool is_shared = benchmarks[n].shared >> i & 1;
        const bool is_integer = benchmarks[n].integers >> i & 1;
        const int rank = is_shared ? 0 : is_integer || !benchmarks[n].width ? 1 : 2;
        ASSERT_OK(fg_tensor_create(&in[i], device, is_integer ? FG_I32 : dtype, rank, shape, NULL));
        if (benchmarks[n].differentiated >> i & 1)
            grads[i] = make_tensor(device, dtype, rank, shape, NULL);
    }
    if (benchmarks[n].differentiated)
        ASSERT_OK(fg_prepare_value_and_grad(&call, f, reduction, fg_function_input_count(f), in,
                                            loss, grads, NULL));
    else
        ASSERT_OK(fg_prepare_map(&call, f, fg_function_input_count(f), in,
                                 fg_function_output_count(f), in, NULL));
    fg_call_free(call);
    free_tensors(COUNT(in), in);
    free_tensors(COUNT(grads), grads);
    fg_tensor_free(loss);
    fg_function_free(f);
}

START_TEST(the_benchmark_kernels_keep_everything_in_registers)
{
    fg_device *device = open_compiler(_i);
    for (int n = 0; n < COUNT(benchmarks); n++) {
        compile_benchmark(device, n);
        ck_assert_msg(fuses_products, "%s lacks CUDA's rewrites", benchmarks[n].name);
        ck_assert_msg(strstr(latest_log.data,
                             "for fg_kernel\n"
                             "ptxas         .     0 bytes stack frame, 0 bytes spill stores"),
                      "%s: %.1500s", benchmarks[n].name, latest_log.data);
    }
    close_compiler(device, COUNT(benchmarks));
}
END_TEST

/* A sine's slow path takes some stack, which is no spill. */
START_TEST(bundle_adjustment_and_its_scatters_spill_nothing)
{
    static const int64_t shapes[][2] = {{10, 9}, {100, 3}, {5000}, {5000}, {5000, 2}};
    fg_device *device = open_compiler(_i);
    fg_function *f;
    fg_call *call;
    fg_tensor *in[5], *grads[5] = {0}, *loss = make_scalar(device, FG_F64, 0);
    ASSERT_OK(find_workload("reproject")->trace(&f));
    for (int i = 0; i < COUNT(in); i++)
        in[i] = shapes[i][1] ? make_tensor(device, FG_F64, 2, shapes[i], NULL)
                             : make_vector(device, FG_I32, shapes[i][0], NULL);
    for (int i = 0; i < 2; i++)
        grads[i] = make_tensor(device, FG_F64, 2, shapes[i], NULL);
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_MEAN, COUNT(in), in, loss, grads, NULL));
    ck_assert_ptr_nonnull(strstr(latest_log.data, "for fg_sum_keys"));
    for (const char *at = latest_log.data; (at = strstr(at + 1, " bytes spill stores"));)
        ck_assert_msg(at[-2] == ' ' && at[-1] == '0', "%.3000s", latest_log.data);
    fg_call_free(call);
    free_tensors(COUNT(in), in);
    free_tensors(COUNT(grads), grads);
    fg_tensor_free(loss);
    fg_function_free(f);
    close_compiler(device, 1);
}
END_TEST

START_TEST(the_target_is_the_nearest_that_the_gpu_can_run)
{
    ASSERT_OK(fg_nvrtc_open(&nvrtc, 99, 85));
    ck_assert(nvrtc.architecture == 80 && !nvrtc.makes_ptx);
    ASSERT_OK(fg_nvrtc_open(&nvrtc, 99, 990));
    ck_assert(nvrtc.architecture >= 90 && nvrtc.makes_ptx);
    ASSERT_FAILS(fg_nvrtc_open(&nvrtc, 99, 30), FG_ERR_DEVICE, "3.0 is too old");
    ASSERT_FAILS(fg_nvrtc_open(&nvrtc, 11, 80), FG_ERR_DEVICE, "update it");
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(fg_nvrtc_open(&nvrtc, 13, 90) == FG_OK, fg_last_error());
    tcase_add_loop_test(tests, every_op_and_its_slope_compiles, 0, 2);
    tcase_add_loop_test(tests, every_layout_and_reduction_compiles, 0, 2);
    tcase_add_loop_test(tests, the_benchmark_kernels_keep_everything_in_registers, 0, 2);
    tcase_add_loop_test(tests, bundle_adjustment_and_its_scatters_spill_nothing, 0, 2);
    tcase_add_test(tests, the_target_is_the_nearest_that_the_gpu_can_run);
}
