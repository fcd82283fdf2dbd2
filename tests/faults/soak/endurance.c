/* Many calls, many graphs and a huge tensor. */
#include "meter.h"
#include "soak.h"

#include <stdio.h>
#include <stdlib.h>

static const double MIB = 1 << 20;

static fg_expr scaled(const fg_expr *in, void *factor)
{
    return fg_square(fg_mul(in[0], *(const double *)factor));
}

static void add_bytes(const fg_cache_entry *entry, void *total)
{
    *(double *)total += (double)entry->bytes;
}

static const struct {
    const char *device;
    int calls, graphs;
} RUNS[] = {{"cpu", 1000000, 1}, {"interp", 100000, 100000}, {"cpu", 2000, 2000}};

START_TEST(memory_and_the_cache_stay_bounded)
{
    fg_device *device;
    double halfway = 0, cached = 0;
    cap(256, 100);
    setenv("FUSEGRAD_CACHE_MB", "1", 1);
    ASSERT_OK(fg_device_open(&device, RUNS[_i].device));
    for (int call = 0; call < RUNS[_i].calls; call++) {
        double factor = 2 + call % RUNS[_i].graphs, value, slope;
        if (fg_value_and_grad_at(device, scaled, &factor, 1, &(double){3}, &value, &slope) !=
                FG_OK ||
            slope != 6 * factor * factor)
            ck_abort_msg("call %d: %s", call, fg_last_error());
        halfway = call == RUNS[_i].calls / 2 ? resident_mib() : halfway;
    }
    ASSERT_OK(fg_cache_list(add_bytes, &cached));
    printf("%d calls of %d graphs on %s: %.1f MiB halfway, %.1f at the end, and %.2f cached\n",
           RUNS[_i].calls, RUNS[_i].graphs, RUNS[_i].device, halfway, resident_mib(), cached / MIB);
    ck_assert(resident_mib() < halfway + 1 && cached <= MIB);
    fg_device_close(device);
}
END_TEST

static fg_expr past_two_billion(const fg_expr *in, void *user)
{
    (void)user;
    return fg_gt(fg_index(in[0]), INT32_MAX);
}

static fg_expr picked(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

static fg_expr row_total(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(in[0]);
}

START_TEST(a_tensor_may_have_over_two_billion_elements)
{
    enum { ROWS = 1 << 16, COLUMNS = (1 << 15) + 1 };
    const int64_t size = (int64_t)ROWS * COLUMNS;
    fg_device *device = open_device(ON_CPU);
    fg_tensor *bytes, *rows, *columns, *total = make_scalar(device, FG_F64, 0);
    fg_function *f[3];
    cap(4500, 200);
    ASSERT_OK(fg_trace(&f[0], past_two_billion, 1, NULL) | fg_trace(&f[1], picked, 2, NULL) |
              fg_trace(&f[2], row_total, 1, NULL));
    ASSERT_OK(fg_tensor_create(&bytes, device, FG_U8, 1, &size, NULL));
    ASSERT_OK(fg_map(f[0], 1, &bytes, 1, &bytes, NULL));
    ASSERT_OK(fg_tensor_view(&rows, bytes, 0, 2, (int64_t[]){ROWS, COLUMNS}, NULL));
    ASSERT_OK(fg_tensor_transpose(&columns, rows, 0, 1));
    fg_tensor *const layouts[] = {bytes, rows, columns};
    for (int i = 0; i < COUNT(layouts); i++) {
        ASSERT_OK(fg_reduce(FG_SUM, layouts[i], 0, NULL, total, NULL));
        ck_assert_double_eq(read_scalar(total), ROWS);
        ASSERT_OK(fg_value_and_grad(f[2], FG_SUM, 1, &layouts[i], total, NULL, NULL));
        ck_assert_double_eq(read_scalar(total), ROWS);
    }
    fg_tensor *inputs[] = {bytes, make_scalar(device, FG_I64, (double)size - 1)};
    ASSERT_OK(fg_map(f[1], 2, inputs, 1, &total, NULL));
    ck_assert_double_eq(read_scalar(total), 1);
}
END_TEST

void add_endurance_tests(TCase *tests)
{
    if (is_chosen("endurance", "huge_tensor"))
        tcase_add_test(tests, a_tensor_may_have_over_two_billion_elements);
    if (is_chosen("endurance", "many_calls"))
        tcase_add_loop_test(tests, memory_and_the_cache_stay_bounded, 0, COUNT(RUNS));
}
