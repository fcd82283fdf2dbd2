/* Sharing a GPU with the rest of a program. These run on a real driver too. */
#include "src/backends/cuda/driver.h"
#include "src/backends/cuda/symbols.h"
#include "src/io/dlpack_abi.h"
#include "tests/gpusim/control.h"
#include "tests/harness.h"

#include <sys/wait.h>
#include <unistd.h>

/* What a user's program calls, beyond what the library does. */
static struct {
    CUresult (*begin_capture)(CUstream, int mode);
    CUresult (*end_capture)(CUstream, void **graph);
    CUresult (*instantiate)(void **replay, void *graph, unsigned long long flags);
    CUresult (*launch)(void *replay, CUstream);
    CUresult (*destroy_replay)(void *), (*destroy_graph)(void *);
    CUresult (*current_context)(CUcontext *);
} cuda;

static fg_device *device;
static const fg_driver *driver;
static CUstream stream;

static void start(void)
{
    static const fg_symbol symbols[] = {{"cuStreamBeginCapture_v2", 0},
                                        {"cuStreamEndCapture", 8},
                                        {"cuGraphInstantiateWithFlags", 16},
                                        {"cuGraphLaunch", 24},
                                        {"cuGraphExecDestroy", 32},
                                        {"cuGraphDestroy", 40},
                                        {"cuCtxGetCurrent", 48}};
    CUcontext context;
    device = open_device(ON_CUDA);
    ASSERT_OK(fg_driver_get(&driver));
    ck_assert_ptr_null(
        fg_bind_symbols(&cuda, dlopen("libcuda.so.1", RTLD_NOW), symbols, COUNT(symbols)));
    ck_assert(!cuda.current_context(&context) && !context); /* the library leaves none current */
    ck_assert(!driver->cuDevicePrimaryCtxRetain(&context, 0) &&
              !driver->cuCtxPushCurrent_v2(context));
    ck_assert(!driver->cuStreamCreate(&stream, FG_CU_STREAM_NON_BLOCKING));
}

static void end(void)
{
    CUcontext context;
    fg_device_close(device);
    ck_assert(!driver->cuStreamDestroy_v2(stream)); /* the context outlives the handle */
    ck_assert(!driver->cuCtxPopCurrent_v2(&context) && !driver->cuDevicePrimaryCtxRelease_v2(0));
}

START_TEST(work_stays_in_order_as_streams_change)
{
    fg_function *f = parse("2*x + 1");
    fg_tensor *x = make_vector(device, FG_F32, 3000, NULL), *sum = make_scalar(device, FG_F32, 0);
    void *const streams[] = {stream, NULL, fg_device_stream(device), stream};
    for (int i = 0; i < COUNT(streams); i++) {
        ASSERT_OK(fg_map(f, 1, &x, 1, &x, NULL));
        ASSERT_OK(fg_device_set_stream(device, streams[i]));
        ASSERT_OK(fg_reduce(FG_MEAN, x, 0, NULL, sum, NULL));
    }
    ck_assert_ptr_eq(fg_device_stream(device), stream);
    float mean = 0;
    ck_assert(
        !driver->cuMemcpyDtoHAsync_v2(&mean, (uintptr_t)fg_tensor_data(sum), sizeof mean, stream));
    ck_assert(!driver->cuStreamSynchronize(stream));
    ck_assert_float_eq(mean, 15);
    free_tensors(2, (fg_tensor *[]){x, sum});
    fg_function_free(f);

    fg_device *host = open_device(ON_INTERP);
    ASSERT_FAILS(fg_device_set_stream(host, stream), FG_ERR_DEVICE, "only cuda has streams");
    fg_device_close(host);
}
END_TEST

/* Allocating or waiting would make the capture fail. */
static void *capture(fg_call *call)
{
    void *graph, *replay;
    ck_assert(!cuda.begin_capture(stream, 0));
    ASSERT_OK(fg_device_set_stream(device, stream));
    ASSERT_OK(fg_call_run(call));
    ck_assert(!cuda.end_capture(stream, &graph) && !cuda.instantiate(&replay, graph, 0));
    ck_assert(!cuda.destroy_graph(graph));
    return replay;
}

/* The default stream cannot even be queried while a stream that blocks it is being captured. */
START_TEST(a_capture_may_follow_the_default_stream)
{
    fg_function *f = parse("x + 1");
    fg_tensor *x = make_scalar(device, FG_F32, 0);
    fg_call *call;
    ck_assert(!driver->cuStreamDestroy_v2(stream) && !driver->cuStreamCreate(&stream, 0));
    ASSERT_OK(fg_prepare_map(&call, f, 1, &x, 1, &x, NULL));
    ASSERT_OK(fg_device_set_stream(device, NULL));

    void *replay = capture(call);
    ck_assert(!cuda.launch(replay, stream) && !cuda.launch(replay, stream));
    ck_assert_double_eq(read_scalar(x), 2);

    ck_assert(!cuda.destroy_replay(replay));
    fg_call_free(call);
    fg_tensor_free(x);
    fg_function_free(f);
}
END_TEST

static fg_expr first_plus_last(const fg_expr *in, void *count)
{
    return fg_add(in[0], in[*(int *)count - 1]);
}

/* With the larger count, the arguments outgrow a kernel's parameters. */
START_TEST(a_prepared_call_replays_in_a_graph)
{
    int count = _i ? 600 : 2;
    fg_function *f;
    fg_call *call;
    fg_tensor *inputs[600], *total = make_scalar(device, FG_F32, 0), *one;
    ASSERT_OK(fg_trace(&f, first_plus_last, count, &count));
    fg_tensor *ones = make_scalar(device, FG_F32, 1);
    ASSERT_OK(fg_tensor_view(&one, ones, 0, 1, &(int64_t){4096}, &(int64_t){0}));
    for (int i = 0; i < count; i++)
        inputs[i] = i + 1 < count ? total : one;
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_MEAN, count, inputs, total, NULL, NULL));

    void *replay = capture(call);
    ck_assert_double_eq(read_scalar(total), 0);
    for (int i = 0; i < 3; i++)
        ck_assert(!cuda.launch(replay, stream));
    ck_assert_double_eq(read_scalar(total), 3);

    ck_assert(!cuda.destroy_replay(replay));
    fg_call_free(call);
    free_tensors(3, (fg_tensor *[]){total, one, ones});
    fg_function_free(f);
}
END_TEST

static fg_expr dot_product(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, fg_length(in[0], -1), sum)
        sum = fg_mul(fg_element(in[0], k), fg_element(in[1], k));
    return sum;
}

/* One gradient is direct, and the other is summed in copies. */
START_TEST(dense_gradients_start_from_zero_in_each_replay)
{
    fg_function *f;
    fg_call *call;
    fg_tensor *t[4];
    for (int i = 0; i < COUNT(t); i += 2) {
        t[i] = make_tensor(device, FG_F64, 2, (int64_t[]){2, 1}, (double[]){3, 4});
        t[i + 1] = make_vector(device, FG_F64, 1, (double[]){5});
    }
    ASSERT_OK(fg_trace(&f, dot_product, 2, NULL));
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_SUM, 2, t, NULL, t + 2, NULL));

    double direct[2];
    void *replay = capture(call);
    ck_assert(!cuda.launch(replay, stream) && !cuda.launch(replay, stream));
    ASSERT_OK(fg_tensor_read(t[2], direct, sizeof direct));
    ck_assert(direct[0] == 5 && direct[1] == 5 && read_scalar(t[3]) == 7);

    ck_assert(!cuda.destroy_replay(replay));
    fg_call_free(call);
    free_tensors(COUNT(t), t);
    fg_function_free(f);
}
END_TEST

static fg_expr gathered_row_sum(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_row_sum(fg_take(in[0], in[1])));
}

/* Many short rows are sorted, and two long ones split. Each replay meets new indices. */
START_TEST(sorts_and_split_rows_replay_in_a_graph)
{
    enum { ENTRIES = 3, MOST_ROWS = 5000, MOST_COLUMNS = 1 << 15 };
    static int32_t indices[MOST_ROWS];
    static double values[ENTRIES * MOST_COLUMNS];
    const int64_t rows = _i ? 2 : MOST_ROWS, columns = _i ? MOST_COLUMNS : 2;
    const int64_t shape[] = {ENTRIES, columns};
    for (int i = 0; i < COUNT(values); i++)
        values[i] = 1;
    fg_function *f;
    fg_call *call;
    fg_tensor *in[] = {make_tensor(device, FG_F32, 2, shape, values),
                       make_vector(device, FG_I32, rows, NULL)};
    fg_tensor *grads[2] = {make_tensor(device, FG_F32, 2, shape, NULL)};
    ASSERT_OK(fg_trace(&f, gathered_row_sum, 2, NULL));
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_SUM, 2, in, NULL, grads, NULL));

    void *replay = capture(call);
    for (int32_t key = 0; key <= ENTRIES; key++) {
        for (int i = 0; i < rows; i++)
            indices[i] = key;
        ASSERT_OK(fg_tensor_write(in[1], indices, fg_tensor_bytes(in[1])));
        ck_assert(!cuda.launch(replay, stream));
        if (key == ENTRIES)
            ASSERT_FAILS(fg_device_synchronize(device), FG_ERR_INDEX, "row 0 is 3");
        read_values(grads[0], values);
        for (int64_t entry = 0; entry < ENTRIES; entry++)
            ck_assert_double_eq(values[entry * columns], entry == key ? 2 * rows * columns : 0);
    }
    ck_assert(!cuda.destroy_replay(replay));
    fg_call_free(call);
    free_tensors(3, (fg_tensor *[]){in[0], in[1], grads[0]});
    fg_function_free(f);
}
END_TEST

/* The library sees none of the replays, yet must skip only the step of the bad one. */
START_TEST(a_replayed_gradient_is_neither_applied_nor_exported_with_a_bad_index)
{
    fg_function *f;
    fg_call *call;
    fg_optimizer *optimizer;
    fg_tensor *in[] = {make_tensor(device, FG_F32, 2, (int64_t[]){1, 2}, (double[]){1, 1}),
                       make_vector(device, FG_I32, 2, NULL)};
    fg_tensor *grads[2] = {make_tensor(device, FG_F32, 2, (int64_t[]){1, 2}, NULL)};
    ASSERT_OK(fg_trace(&f, gathered_row_sum, 2, NULL));
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_SUM, 2, in, NULL, grads, NULL));
    ASSERT_OK(fg_optimizer_create(&optimizer, 1, in,
                                  &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_SGD, 1)));

    void *replay = capture(call);
    for (int32_t step = 0; step < 5; step++) {
        const int32_t is_bad = step % 2;
        double skipped;
        struct DLManagedTensor *managed;
        ASSERT_OK(fg_tensor_write(in[1], (int32_t[]){0, is_bad}, fg_tensor_bytes(in[1])));
        ASSERT_OK(fg_device_synchronize(device));
        ck_assert(!cuda.launch(replay, stream));
        if (is_bad)
            ASSERT_FAILS(fg_tensor_to_dlpack_unversioned(&managed, grads[0], stream), FG_ERR_INDEX,
                         "an earlier call");
        ASSERT_OK(fg_optimizer_apply(optimizer, 1, grads));
        ASSERT_OK(fg_optimizer_read(optimizer, FG_OPTIMIZER_SKIPPED_STEPS, &skipped));
        ck_assert_int_eq((int)skipped, (step + 1) / 2);
    }
    ck_assert(!cuda.destroy_replay(replay));
    fg_optimizer_free(optimizer);
    fg_call_free(call);
    free_tensors(3, (fg_tensor *[]){in[0], in[1], grads[0]});
    fg_function_free(f);
}
END_TEST

static CUdeviceptr address_of(const fg_tensor *t)
{
    return (uintptr_t)fg_tensor_data(t);
}

/* On the program's own stream. */
static uint8_t first_byte_at(CUdeviceptr address)
{
    uint8_t byte;
    ck_assert(!driver->cuMemcpyDtoHAsync_v2(&byte, address, 1, stream));
    ck_assert(!driver->cuStreamSynchronize(stream));
    return byte;
}

START_TEST(a_new_tensors_address_serves_any_stream)
{
    fg_tensor *x = make_vector(device, FG_U8, 1, NULL), *y = make_vector(device, FG_U8, 1, NULL);
    ck_assert(!driver->cuMemsetD8Async(address_of(y), 7, 1, stream));
    ck_assert_int_eq(first_byte_at(address_of(x)), 0);
    ck_assert_double_eq(read_scalar(y), 7);
    free_tensors(2, (fg_tensor *[]){x, y});
}
END_TEST

/* Another library frees as soon as its work is queued, and tells nobody which stream that is on. */
START_TEST(shared_memory_is_not_reused_while_another_stream_reads_it)
{
    fg_tensor *whole, *part, *seven;
    DLManagedTensorVersioned *managed = NULL;
    uint8_t byte;
    ASSERT_OK(fg_tensor_number(&seven, 7));
    ASSERT_OK(fg_tensor_empty(&whole, device, FG_U8, 1, &(int64_t){2}));
    ASSERT_OK(fg_tensor_copy(whole, seven));
    ASSERT_OK(fg_tensor_select(&part, whole, 0, 1));
    if (_i)
        ASSERT_OK(fg_tensor_to_dlpack(&managed, part, stream));
    const CUdeviceptr address = managed ? (uintptr_t)managed->dl_tensor.data : address_of(part);
    ck_assert(!driver->cuMemcpyDtoHAsync_v2(&byte, address, 1, stream));
    free_tensors(3, (fg_tensor *[]){whole, part, seven});
    if (managed)
        managed->deleter(managed);

    fg_tensor *next = make_vector(device, FG_U8, 2, (double[]){1, 1});
    ck_assert(!driver->cuStreamSynchronize(stream));
    ck_assert_int_eq(byte, 7);
    fg_tensor_free(next);
}
END_TEST

static uint8_t byte_when_given_back;

static void note_byte(DLManagedTensorVersioned *managed)
{
    byte_when_given_back = first_byte_at((uintptr_t)managed->dl_tensor.data);
}

/* The owner looks when the deleter is called, or else after some tensor has been freed. */
START_TEST(work_on_anothers_memory_ends_before_it_is_given_back)
{
    CUdeviceptr memory;
    fg_tensor *borrowed, *own = make_scalar(device, FG_U8, 7);
    ck_assert(!driver->cuMemAlloc_v2(&memory, 1));
    void *data = (void *)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr) */
    DLManagedTensorVersioned managed = {
        {1, 0}, NULL, note_byte, .dl_tensor = {data, {kDLCUDA, 0}, 0, {kDLUInt, 8, 1}}};
    ASSERT_OK(_i ? fg_tensor_from_dlpack(&borrowed, device, &managed)
                 : fg_tensor_wrap(&borrowed, device, FG_U8, 0, NULL, NULL, data));
    ASSERT_OK(fg_tensor_copy(borrowed, own));
    fg_tensor_free(borrowed);
    fg_tensor_free(own);
    ck_assert_int_eq(_i ? byte_when_given_back : first_byte_at(memory), 7);
    ck_assert(!driver->cuMemFree_v2(memory));
}
END_TEST

START_TEST(memory_follows_a_change_of_stream)
{
    fg_function *f = parse("x + 1");
    void *const streams[] = {stream, NULL, fg_device_stream(device), stream};
    fg_tensor *x = make_vector(device, FG_F32, 1, NULL), *next;
    for (int i = 0; i < COUNT(streams); i++, x = next) {
        ASSERT_OK(fg_tensor_empty(&next, device, FG_F32, 1, &(int64_t){1}));
        ASSERT_OK(fg_device_set_stream(device, streams[i]));
        ASSERT_OK(fg_map(f, 1, &x, 1, &next, NULL));
        ASSERT_OK(fg_device_set_stream(device, streams[(i + 1) % COUNT(streams)]));
        fg_tensor_free(x);
    }
    ck_assert_double_eq(read_scalar(x), COUNT(streams));
    fg_tensor_free(x);
    fg_function_free(f);
}
END_TEST

/* Nothing orders that stream with the one that cleared the memory, and will free it. */
START_TEST(a_graph_may_replay_on_a_stream_of_its_own)
{
    fg_call *call;
    fg_tensor *x, *sum;
    CUstream other;
    ck_assert(!driver->cuStreamCreate(&other, FG_CU_STREAM_NON_BLOCKING));
    ASSERT_OK(fg_device_set_stream(device, stream));
    ASSERT_OK(fg_tensor_create(&x, device, FG_F32, 1, &(int64_t){5000}, NULL));
    ASSERT_OK(fg_tensor_empty(&sum, device, FG_F32, 0, NULL));
    ASSERT_OK(fg_prepare_reduce(&call, FG_SUM, x, 0, NULL, sum, NULL));
    void *replay = capture(call);
    ck_assert(!cuda.launch(replay, other) && !driver->cuStreamSynchronize(other));
    ck_assert_double_eq(read_scalar(sum), 0);

    ck_assert(!cuda.launch(replay, other) && !cuda.destroy_replay(replay));
    free_tensors(2, (fg_tensor *[]){x, sum});
    fg_call_free(call);
    ASSERT_OK(fg_device_synchronize(device));
    ck_assert(!driver->cuStreamSynchronize(other) && !driver->cuStreamDestroy_v2(other));
}
END_TEST

/* A garbage collector frees when it likes. The capture is of the handle's stream, or of another. */
START_TEST(a_capture_survives_tensors_that_come_and_go)
{
    const gpusim_control *sim = gpusim_find();
    void *graph;
    fg_tensor *old = make_scalar(device, FG_F32, 1), *fresh = NULL;
    if (_i)
        ASSERT_OK(fg_device_set_stream(device, stream));
    ck_assert(!cuda.begin_capture(stream, 0));
    fg_tensor_free(old);
    if (_i) {
        ASSERT_FAILS(fg_tensor_empty(&fresh, device, FG_F32, 0, NULL), FG_ERR_DEVICE, "captured");
        ASSERT_FAILS(fg_device_release_memory(device), FG_ERR_DEVICE, "captured");
    } else {
        ASSERT_OK(fg_tensor_empty(&fresh, device, FG_F32, 0, NULL));
    }
    fg_tensor_free(fresh);
    ck_assert(!cuda.end_capture(stream, &graph) && !cuda.destroy_graph(graph));
    ASSERT_OK(fg_device_release_memory(device));
    ck_assert(!sim || sim->counts().device_bytes == 0);
}
END_TEST

START_TEST(a_forked_child_is_told_that_it_has_no_gpu)
{
    fg_tensor *x = make_scalar(device, FG_F32, 2), *y;
    if (check_fork() == 0) {
        fg_device *other;
        float value;
        ASSERT_FAILS(fg_tensor_read(x, &value, sizeof value), FG_ERR_DEVICE, "forked");
        ASSERT_FAILS(fg_reduce(FG_SUM, x, 0, NULL, x, NULL), FG_ERR_DEVICE, "forked");
        ASSERT_FAILS(fg_tensor_create(&y, device, FG_F32, 0, NULL, NULL), FG_ERR_DEVICE, "forked");
        ASSERT_FAILS(fg_device_release_memory(device), FG_ERR_DEVICE, "forked");
        ASSERT_FAILS(fg_device_open(&other, "cuda"), FG_ERR_DEVICE, "forked");
        ASSERT_OK(fg_device_open(&other, NULL));
        ck_assert_str_eq(fg_device_name(other), "cpu");
        fg_tensor_free(x);
        fg_device_close(device);
        _exit(0);
    }
    int status;
    ck_assert(wait(&status) > 0 && status == 0);
    ck_assert_double_eq(read_scalar(x), 2);
    fg_tensor_free(x);
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(device_count() > ON_CUDA, "the cuda device does not open");
    tcase_add_checked_fixture(tests, start, end);
    tcase_add_test(tests, work_stays_in_order_as_streams_change);
    tcase_add_test(tests, a_capture_may_follow_the_default_stream);
    tcase_add_loop_test(tests, a_prepared_call_replays_in_a_graph, 0, 2);
    tcase_add_test(tests, dense_gradients_start_from_zero_in_each_replay);
    tcase_add_loop_test(tests, sorts_and_split_rows_replay_in_a_graph, 0, 2);
    tcase_add_test(tests, a_replayed_gradient_is_neither_applied_nor_exported_with_a_bad_index);
    tcase_add_test(tests, a_new_tensors_address_serves_any_stream);
    tcase_add_loop_test(tests, shared_memory_is_not_reused_while_another_stream_reads_it, 0, 2);
    tcase_add_loop_test(tests, work_on_anothers_memory_ends_before_it_is_given_back, 0, 2);
    tcase_add_test(tests, memory_follows_a_change_of_stream);
    tcase_add_test(tests, a_graph_may_replay_on_a_stream_of_its_own);
    tcase_add_loop_test(tests, a_capture_survives_tensors_that_come_and_go, 0, 2);
    tcase_add_test(tests, a_forked_child_is_told_that_it_has_no_gpu);
}
