/* Many host threads, and many worker threads. This suite also runs under ThreadSanitizer. */
#include "tests/harness.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4, ROWS = 1201, COLUMNS = 97 };

typedef struct outcome {
    fg_device *device; /* or NULL to open one */
    int which;
    double loss, scale, bias[COLUMNS];
} outcome;

static void *fit(void *argument)
{
    outcome *o = argument;
    fg_device *device = o->device ? o->device : open_device(o->which);
    fg_function *f = parse("log1p((s*x + b)^2)");
    double *data = malloc(sizeof(double[ROWS][COLUMNS]));
    uint64_t seed = 5;
    for (int i = 0; i < ROWS * COLUMNS; i++)
        data[i] = random_between(&seed, -3, 3);

    fg_tensor *in[] = {make_scalar(device, FG_F32, 0.7),
                       make_tensor(device, FG_F32, 2, (int64_t[]){ROWS, COLUMNS}, data),
                       make_vector(device, FG_F32, COLUMNS, data)};
    fg_tensor *out[] = {make_scalar(device, FG_F32, 0), NULL,
                        make_vector(device, FG_F32, COLUMNS, NULL), make_scalar(device, FG_F32, 0)};
    for (int round = 0; round < 2; round++)
        ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, in, out[3], out, NULL));
    o->loss = read_scalar(out[3]);
    o->scale = read_scalar(out[0]);
    read_values(out[2], o->bias);

    free_tensors(COUNT(in), in);
    free_tensors(COUNT(out), out);
    free(data);
    fg_function_free(f);
    if (!o->device)
        fg_device_close(device);
    return NULL;
}

static void assert_same_bits(const outcome *a, const outcome *b)
{
    ck_assert(a->loss == b->loss && a->scale == b->scale && a->loss > 1);
    ck_assert_mem_eq(a->bias, b->bias, sizeof a->bias);
}

START_TEST(host_threads_share_a_handle_or_open_their_own)
{
    fg_device *shared = open_device(_i);
    outcome outcomes[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        outcomes[i] = (outcome){.device = i % 2 ? shared : NULL, .which = _i};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, fit, &outcomes[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_same_bits(&outcomes[i], &outcomes[0]);
    }
    ck_assert_uint_eq(fg_device_counter(shared, FG_COUNTER_LAUNCHES), THREADS);
    ck_assert_uint_eq(fg_device_counter(shared, FG_COUNTER_MEMORY_HITS), THREADS - 1);
    fg_device_close(shared);
}
END_TEST

START_TEST(the_number_of_workers_changes_no_bit)
{
    const char *const counts[] = {"1", "2", "3", "8"};
    outcome outcomes[COUNT(counts)];
    for (int i = 0; i < COUNT(counts); i++) {
        setenv("FUSEGRAD_THREADS", counts[i], 1);
        outcomes[i] = (outcome){.which = ON_CPU};
        fit(&outcomes[i]);
        assert_same_bits(&outcomes[i], &outcomes[0]);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, host_threads_share_a_handle_or_open_their_own);
    tcase_add_test(tests, the_number_of_workers_changes_no_bit);
}
