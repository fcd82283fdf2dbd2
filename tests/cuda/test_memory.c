/* Pooled and scratch memory. The tests that count what the driver does need the stand-in. */
#include "src/backends/cuda/driver.h"
#include "tests/gpusim/control.h"
#include "tests/harness.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

enum { ENTRIES = 5, KIB = 1024 };

static const gpusim_control *sim;

static fg_tensor *empty(fg_device *device, fg_dtype dtype, int64_t length)
{
    fg_tensor *t;
    ASSERT_OK(fg_tensor_empty(&t, device, dtype, 1, &length));
    return t;
}

static fg_expr squared_entry(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_take(in[0], in[1]));
}

/* A gather from a table of ones, where every index is 0. */
typedef struct gather {
    fg_device *device;
    fg_function *f;
    fg_tensor *inputs[2];
} gather;

static gather open_gather(int which, int64_t n_indices)
{
    gather g = {open_device(which)};
    ASSERT_OK(fg_trace(&g.f, squared_entry, 2, NULL));
    g.inputs[0] = make_vector(g.device, FG_F32, ENTRIES, (double[ENTRIES]){1, 1, 1, 1, 1});
    g.inputs[1] = make_vector(g.device, FG_I32, n_indices, NULL);
    return g;
}

static void close_gather(const gather *g)
{
    free_tensors(2, g->inputs);
    fg_function_free(g->f);
    fg_device_close(g->device);
}

static void check_gradient(const gather *g)
{
    double slopes[ENTRIES];
    const int64_t n_indices = fg_tensor_size(g->inputs[1]);
    fg_tensor *loss = empty(g->device, FG_F32, 1), *grads[2] = {empty(g->device, FG_F32, ENTRIES)};
    ASSERT_OK(fg_value_and_grad(g->f, FG_SUM, 2, g->inputs, loss, grads, NULL));
    ck_assert_double_eq(read_scalar(loss), n_indices);
    read_values(grads[0], slopes);
    for (int i = 0; i < ENTRIES; i++)
        ck_assert_double_eq(slopes[i], i ? 0 : 2 * n_indices);
    free_tensors(2, (fg_tensor *[]){loss, grads[0]});
}

START_TEST(nothing_of_a_freed_tensor_shows_in_zeros_or_results)
{
    const gather none = open_gather(_i, 0), few = open_gather(_i, 3);
    for (int round = 0; round < 2; round++) {
        const gather *g = round ? &few : &none;
        double values[ENTRIES] = {9, 9, 9, 9, 9};
        fg_tensor_free(make_vector(g->device, FG_F32, ENTRIES, values));
        fg_tensor *zeros = make_vector(g->device, FG_F32, ENTRIES, NULL);
        read_values(zeros, values);
        for (int i = 0; i < ENTRIES; i++)
            ck_assert_double_eq(values[i], 0);
        ASSERT_OK(fg_tensor_write_doubles(zeros, ENTRIES, (double[]){9, 9, 9, 9, 9}));
        fg_tensor_free(zeros);
        check_gradient(g);
        close_gather(g);
    }
}
END_TEST

/* 0 under a sanitizer, whose allocator takes the C library's place, and on a real GPU. */
static int64_t bytes_held(int which)
{
    const struct mallinfo2 heap = mallinfo2();
    if (which == ON_CUDA)
        return sim ? sim->counts().device_bytes : 0;
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

START_TEST(releasing_memory_gives_back_a_scatters_scratch)
{
    optimize_cuda_kernels(); /* Others have large frames, for which the driver takes memory. */
    enum { INDICES = 100000, SLACK = 64 * KIB };
    const gather g = open_gather(_i, INDICES);
    check_gradient(&g);
    ASSERT_OK(fg_device_release_memory(g.device));
    const int64_t bare = bytes_held(_i);
    check_gradient(&g);
    ck_assert(!bare || bytes_held(_i) > bare + INDICES * (int64_t)sizeof(float));
    ASSERT_OK(fg_device_release_memory(g.device));
    ck_assert_int_le(bytes_held(_i), bare + SLACK);
    if (_i == ON_CUDA)
        ck_assert_int_le(bytes_held(_i), (int64_t)fg_tensor_bytes(g.inputs[1]) + KIB);
    close_gather(&g);
    ASSERT_FAILS(fg_device_release_memory(NULL), FG_ERR_ARGUMENT, "device");
}
END_TEST

START_TEST(a_prepared_call_keeps_its_memory)
{
    const gather g = open_gather(_i, 5000);
    fg_call *call;
    double slopes[ENTRIES];
    fg_tensor *grads[2] = {empty(g.device, FG_F32, ENTRIES)};
    ASSERT_OK(fg_prepare_value_and_grad(&call, g.f, FG_SUM, 2, g.inputs, NULL, grads, NULL));
    ASSERT_OK(fg_device_release_memory(g.device));
    forbid_allocations(true);
    ASSERT_OK(fg_call_run(call));
    forbid_allocations(false);
    read_values(grads[0], slopes);
    ck_assert_double_eq(slopes[0], 10000);
    fg_call_free(call);
    fg_tensor_free(grads[0]);
    close_gather(&g);
}
END_TEST

static void *use_and_release(void *shared)
{
    const gather *g = shared;
    for (int i = 0; i < 10; i++) {
        check_gradient(g);
        ASSERT_OK(fg_device_release_memory(g->device));
    }
    return NULL;
}

START_TEST(threads_may_allocate_and_release_at_once)
{
    gather g = open_gather(_i, 3);
    pthread_t threads[3];
    for (int i = 0; i < COUNT(threads); i++)
        ck_assert(!pthread_create(&threads[i], NULL, use_and_release, &g));
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    close_gather(&g);
}
END_TEST

/* With results that are left undefined, or zeros. */
START_TEST(a_warm_call_with_new_results_neither_allocates_nor_waits)
{
    enum { INDICES = 300 };
    const gather g = open_gather(ON_CUDA, INDICES);
    const int64_t lengths[] = {INDICES, 1, ENTRIES};
    for (int round = 0; round < 3; round++) {
        const gpusim_counts before = sim->counts();
        fg_tensor *results[COUNT(lengths) + 1] = {0};
        for (int i = 0; i < COUNT(lengths); i++)
            results[i] = _i ? make_vector(g.device, FG_F32, lengths[i], NULL)
                            : empty(g.device, FG_F32, lengths[i]);
        ASSERT_OK(fg_map(g.f, 2, g.inputs, 1, results, NULL));
        ASSERT_OK(fg_value_and_grad(g.f, FG_SUM, 2, g.inputs, results[1], results + 2, NULL));
        free_tensors(COUNT(lengths), results);
        const gpusim_counts after = sim->counts();
        ASSERT_OK(fg_device_synchronize(g.device));
        if (round == 0)
            continue;
        ck_assert_int_eq(after.allocations, before.allocations);
        ck_assert_int_eq(after.synchronizations, before.synchronizations);
        ck_assert_int_eq(after.memsets - before.memsets, _i ? COUNT(lengths) : 0);
        ck_assert_int_eq(sim->counts().frees, before.frees);
    }
    close_gather(&g);
}
END_TEST

START_TEST(changing_sizes_take_no_more_than_the_largest_and_a_wait_bounds_what_is_idle)
{
    setenv("GPUSIM_MEMORY", "1024K", 1);
    fg_device *device = open_device(ON_CUDA);
    for (int64_t kib = 1; kib <= 600; kib++) {
        fg_tensor_free(empty(device, FG_U8, kib * KIB));
        ck_assert_int_eq(sim->counts().device_bytes, kib * KIB);
    }
    fg_tensor *kept = empty(device, FG_U8, KIB);
    ASSERT_OK(fg_device_synchronize(device));
    ck_assert_int_eq(sim->counts().device_bytes, KIB + 1024 * KIB / 4);
    fg_tensor_free(kept);
    fg_device_close(device);
    ck_assert_int_eq(sim->counts().device_bytes, 0);
}
END_TEST

START_TEST(a_handle_that_runs_out_gets_what_another_has_freed)
{
    setenv("GPUSIM_MEMORY", "1024K", 1);
    fg_device *devices[] = {open_device(ON_CUDA), open_device(ON_CUDA)};
    for (int i = 0; i < 4; i++)
        fg_tensor_free(empty(devices[i % 2], FG_U8, 700L * KIB));
    fg_device_close(devices[0]);
    fg_device_close(devices[1]);
    ck_assert_int_eq(sim->counts().device_bytes, 0);
}
END_TEST

/* The card has none, the user wants none, or another GPU may need to reach the memory. */
START_TEST(without_a_pool_each_free_gives_its_memory_back)
{
    if (_i == 2)
        setenv("GPUSIM_DEVICES", "9.0,9.0", 1);
    else if (_i == 1)
        setenv("FUSEGRAD_POOL", "0", 1);
    else
        sim->fail_call("cuMemPoolCreate", 1, FG_CUDA_ERROR_NOT_SUPPORTED);
    const gather g = open_gather(ON_CUDA, 3);
    check_gradient(&g);
    const gpusim_counts before = sim->counts();
    fg_tensor_free(empty(g.device, FG_U8, KIB));
    ck_assert_int_eq(sim->counts().device_bytes, before.device_bytes);
    ck_assert_int_eq(before.live_pools, 0);
    close_gather(&g);
    ck_assert_int_eq(sim->counts().device_bytes, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, nothing_of_a_freed_tensor_shows_in_zeros_or_results);
    add_device_test(tests, releasing_memory_gives_back_a_scatters_scratch);
    add_device_test(tests, a_prepared_call_keeps_its_memory);
    add_device_test(tests, threads_may_allocate_and_release_at_once);
    sim = gpusim_find();
    if (!sim || device_count() <= ON_CUDA)
        return;
    tcase_add_loop_test(tests, a_warm_call_with_new_results_neither_allocates_nor_waits, 0, 2);
    tcase_add_test(tests,
                   changing_sizes_take_no_more_than_the_largest_and_a_wait_bounds_what_is_idle);
    tcase_add_test(tests, a_handle_that_runs_out_gets_what_another_has_freed);
    tcase_add_loop_test(tests, without_a_pool_each_free_gives_its_memory_back, 0, 3);
}
