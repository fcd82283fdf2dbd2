/* Bad calls and failed allocations: a status, a message, no output written and nothing leaked. */
#include "src/base/base.h"
#include "tests/harness.h"

#include <stdlib.h>

#define LIST(...) ((fg_tensor *[]){__VA_ARGS__})

START_TEST(bad_calls_name_their_cause_and_write_nothing)
{
    fg_device *device = open_device(_i), *other = open_device(ON_INTERP);
    fg_function *f = parse("a*x");
    const double nines[] = {9, 9, 9, 9, 9, 9};
    fg_tensor *one = make_scalar(device, FG_F32, 9), *two = make_vector(device, FG_F32, 2, nines);
    fg_tensor *three = make_vector(device, FG_F32, 3, nines), *far = make_scalar(other, FG_F32, 9);
    fg_tensor *grid = make_tensor(device, FG_F32, 2, (int64_t[]){2, 3}, nines);
    fg_tensor *head, *tail, *number, *repeating, *tall, *wide;
    ASSERT_OK(fg_tensor_slice(&head, three, 0, 0, 2));
    ASSERT_OK(fg_tensor_slice(&tail, three, 0, 1, 2));
    ASSERT_OK(fg_tensor_number(&number, 9));
    ASSERT_OK(fg_tensor_view(&repeating, one, 0, 1, &(int64_t){2}, &(int64_t){0}));
    ASSERT_OK(fg_tensor_view(&tall, one, 0, 2, (int64_t[]){1LL << 40, 1}, (int64_t[]){0, 0}));
    ASSERT_OK(fg_tensor_transpose(&wide, tall, 0, 1));

    ASSERT_FAILS(fg_map(f, 2, LIST(two, three), 1, &grid, NULL), FG_ERR_SHAPE,
                 "inputs[1] has shape [3], which does not broadcast with the shape [2]");
    ASSERT_FAILS(fg_map(f, 2, LIST(grid, three), 1, &two, NULL), FG_ERR_SHAPE,
                 "outputs[0] has shape [2], but must have the items' shape [2, 3]");
    ASSERT_FAILS(fg_map(f, 2, LIST(far, two), 1, &two, NULL), FG_ERR_DEVICE,
                 "inputs[0] is on interp");
    ASSERT_FAILS(fg_map(f, 2, LIST(one, head), 1, &tail, NULL), FG_ERR_OVERLAP,
                 "outputs[0] overlaps inputs[1]");
    ASSERT_FAILS(fg_map(f, 2, LIST(two, two), 1, &repeating, NULL), FG_ERR_OVERLAP, "each other");
    ASSERT_FAILS(fg_map(f, 2, LIST(one, NULL), 1, &two, NULL), FG_ERR_ARGUMENT,
                 "inputs[1] is NULL");
    ASSERT_FAILS(fg_map(f, 2, NULL, 1, &two, NULL), FG_ERR_ARGUMENT, "inputs is NULL");
    ASSERT_FAILS(fg_map(NULL, 2, LIST(one, two), 1, &two, NULL), FG_ERR_ARGUMENT,
                 "function is NULL");
    ASSERT_FAILS(fg_map(f, 1, &two, 1, &two, NULL), FG_ERR_ARGUMENT, "has 2 inputs");
    ASSERT_FAILS(fg_map(f, 2, LIST(one, one), 1, NULL, NULL), FG_ERR_ARGUMENT,
                 "every output is NULL");
    ASSERT_FAILS(fg_map(f, 2, LIST(one, one), 1, &number, NULL), FG_ERR_ARGUMENT, "is a number");
    ASSERT_FAILS(fg_map(f, 2, LIST(one, two), 1, &two, &(fg_options){0}), FG_ERR_ARGUMENT,
                 "FG_OPTIONS_INIT");

    ASSERT_FAILS(fg_value_and_grad(f, FG_MAX, 2, LIST(one, two), one, NULL, NULL), FG_ERR_ARGUMENT,
                 "reduction");
    ASSERT_FAILS(fg_value_and_grad(f, FG_SUM, 2, LIST(one, three), two, NULL, NULL), FG_ERR_SHAPE,
                 "loss has shape [2]");
    ASSERT_FAILS(fg_value_and_grad(f, FG_SUM, 2, LIST(grid, three), one, LIST(NULL, two), NULL),
                 FG_ERR_SHAPE, "grads[1] has shape [2], but must have its input's shape [3]");
    ASSERT_FAILS(fg_value_and_grad(f, FG_SUM, 2, LIST(number, two), one, LIST(one, NULL), NULL),
                 FG_ERR_OVERLAP, "grads[0] overlaps loss");
    ASSERT_FAILS(fg_value_and_grad(f, FG_SUM, 2, LIST(grid, three), one, LIST(NULL, three), NULL),
                 FG_ERR_OVERLAP, "summed over some axes");
    ASSERT_FAILS(fg_value_and_grad(f, FG_SUM, 2, LIST(tall, wide), one, NULL, NULL), FG_ERR_LIMIT,
                 "overflows");
    ASSERT_FAILS(fg_vjp(f, 2, LIST(one, three), 1, &grid, LIST(one, NULL), NULL), FG_ERR_SHAPE,
                 "cotangents[0]");
    ASSERT_FAILS(fg_vjp(f, 2, LIST(one, three), 1, NULL, LIST(one, NULL), NULL), FG_ERR_ARGUMENT,
                 "every cotangent");

    ASSERT_FAILS(fg_reduce(FG_SUM, grid, 1, (int[]){2}, two, NULL), FG_ERR_ARGUMENT, "no axis 2");
    ASSERT_FAILS(fg_reduce(FG_SUM, grid, 2, (int[]){1, -1}, two, NULL), FG_ERR_ARGUMENT, "twice");
    ASSERT_FAILS(fg_reduce(FG_SUM, grid, 1, (int[]){0}, two, NULL), FG_ERR_SHAPE,
                 "gives [3] or [1, 3]");
    ASSERT_FAILS(fg_reduce(FG_PER_ITEM, grid, 0, NULL, one, NULL), FG_ERR_ARGUMENT, "reduction");
    ASSERT_FAILS(fg_reduce(FG_SUM, NULL, 0, NULL, one, NULL), FG_ERR_ARGUMENT, "input is NULL");
    ASSERT_FAILS(fg_call_run(NULL), FG_ERR_ARGUMENT, "call is NULL");
    fg_call *call;
    ASSERT_FAILS(fg_prepare_map(&call, f, 2, LIST(two, three), 1, &grid, NULL), FG_ERR_SHAPE,
                 "broadcast");
    ck_assert_ptr_null(call);

    fg_tensor *all[] = {one, two, three, grid, far, head, tail, number, repeating, tall, wide};
    for (int i = 0; i < 4; i++) {
        double got[6] = {0};
        read_values(all[i], got);
        /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misreads the bytes of floats */
        ck_assert_mem_eq(got, nines, (size_t)fg_tensor_size(all[i]) * sizeof *got);
    }
    free_tensors(COUNT(all), all);
    fg_function_free(f);
    fg_device_close(device);
    fg_device_close(other);
}
END_TEST

START_TEST(bad_devices_and_settings_are_refused)
{
    fg_device *device;
    ASSERT_FAILS(fg_device_open(&device, "gpu"), FG_ERR_DEVICE, "unknown device 'gpu'");
    ASSERT_FAILS(fg_device_open(&device, "cuda:-1"), FG_ERR_DEVICE, "unknown device");
    ck_assert_int_eq(fg_device_open(&device, "cuda:999"), FG_ERR_DEVICE);
    setenv("FUSEGRAD_DEVICE", "interp", 1);
    ASSERT_OK(fg_device_open(&device, NULL));
    ck_assert_str_eq(fg_device_name(device), "interp");
    fg_device_close(device);
    setenv("FUSEGRAD_DEVICE", "tpu", 1);
    ASSERT_FAILS(fg_device_open(&device, NULL), FG_ERR_DEVICE, "'tpu' in FUSEGRAD_DEVICE");
    setenv("FUSEGRAD_THREADS", "0", 1);
    ASSERT_FAILS(fg_device_open(&device, "cpu"), FG_ERR_ARGUMENT, "FUSEGRAD_THREADS is '0'");
    setenv("FUSEGRAD_ISA", "mmx", 1);
    ASSERT_FAILS(fg_device_open(&device, "cpu"), FG_ERR_DEVICE, "FUSEGRAD_ISA is 'mmx'");
    setenv("FUSEGRAD_CACHE_MB", "1G", 1);
    ASSERT_FAILS(fg_device_open(&device, "cpu"), FG_ERR_ARGUMENT, "FUSEGRAD_CACHE_MB is '1G'");
    ck_assert_ptr_null(device);
}
END_TEST

static long allocations, doomed;

static bool fail_one(size_t bytes)
{
    (void)bytes;
    return allocations++ != doomed;
}

typedef struct things {
    fg_device *device;
    fg_function *f, *derivative;
    fg_tensor *inputs[2], *grads[2];
    fg_call *call;
    char *text, *source;
    double slope[2];
} things;

static fg_status use_everything(things *t, const char *device)
{
    const int64_t shape[] = {3, 2};
    fg_status status;
    if ((status = fg_device_open(&t->device, device)))
        return status;
    prepare_device(t->device);
    if ((status = fg_parse(&t->f, "sqrt(x*max(w, 0))", 0, NULL)) ||
        (status = fg_function_differentiate(&t->derivative, t->f, 0, NULL)) ||
        (status = fg_function_format(&t->text, t->derivative, FG_FORMAT_FORMULAS)) ||
        (status = fg_kernel_source(&t->source, t->f, "cuda", FG_F32, FG_SUM, 2, (unsigned[]){0, 3},
                                   NULL)) ||
        (status = fg_tensor_create(&t->inputs[0], t->device, FG_F64, 2, shape,
                                   (double[]){4, 4, 4, 4, 4, 4})) ||
        (status =
             fg_tensor_create(&t->inputs[1], t->device, FG_F64, 1, shape + 1, (double[]){1, 4})) ||
        (status = fg_tensor_create(&t->grads[1], t->device, FG_F64, 1, shape + 1, NULL)) ||
        (status = fg_prepare_value_and_grad(&t->call, t->f, FG_SUM, 2, t->inputs, NULL, t->grads,
                                            NULL)) ||
        (status = fg_value_and_grad(t->f, FG_SUM, 2, t->inputs, NULL, t->grads, NULL)))
        return status;
    return fg_tensor_read(t->grads[1], t->slope, sizeof t->slope);
}

/* LeakSanitizer does the other half of this test. */
START_TEST(each_allocation_may_fail)
{
    const char *const devices[] = {"interp", "cpu", "cuda"};
    setenv("FUSEGRAD_CACHE_MB", "0", 1); /* so that every round compiles */
    fg_allocation_gate = fail_one;
    for (doomed = 0, allocations = 1; allocations > doomed - 1; doomed++) {
        things t = {0};
        allocations = 0;
        const fg_status status = use_everything(&t, devices[_i]);
        if (status == FG_OK)
            ck_assert(t.slope[0] == 3 && t.slope[1] == 1.5);
        else
            ASSERT_FAILS(status, FG_ERR_NOMEM, "out of memory");
        fg_call_free(t.call);
        free_tensors(2, t.inputs);
        free_tensors(2, t.grads);
        fg_string_free(t.text);
        fg_string_free(t.source);
        fg_function_free(t.derivative);
        fg_function_free(t.f);
        fg_device_close(t.device);
    }
    ck_assert_int_gt(doomed, 50);
}
END_TEST

START_TEST(unknown_input_flags_are_refused)
{
    fg_function *f = parse("x*y");
    const unsigned flags[] = {FG_INPUT_GRADIENT, 4};
    char *source;
    ASSERT_FAILS(fg_kernel_source(&source, f, "cpu", FG_F32, FG_SUM, 2, flags, NULL),
                 FG_ERR_ARGUMENT, "input_flags[1] is 4");
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, unknown_input_flags_are_refused);
    add_device_test(tests, bad_calls_name_their_cause_and_write_nothing);
    tcase_add_test(tests, bad_devices_and_settings_are_refused);
    add_device_test(tests, each_allocation_may_fail);
}
