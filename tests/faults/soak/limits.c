/* Each limit can be reached, and one more is refused by name. */
#include "limit.h"

#include "meter.h"
#include "soak.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static fg_expr of_all_inputs(const fg_expr *in, void *count)
{
    fg_expr e = fg_const(1);
    for (int i = 0; i < *(const int64_t *)count; i++)
        e = fg_sin(fg_add(e, in[i]));
    return e;
}

fg_function *function_of(int64_t n_inputs)
{
    fg_function *f;
    ASSERT_OK(fg_trace(&f, of_all_inputs, (int)n_inputs, &n_inputs));
    return f;
}

static double seconds_for(const limit *l, fg_device *device, int64_t size, fg_status want)
{
    const double start = cpu_seconds();
    const fg_status status = l->run(device, size);
    ck_assert_msg(status == want, "%s of %" PRId64 ": status %d, not %d: %s", l->name, size, status,
                  want, fg_last_error());
    return cpu_seconds() - start;
}

/* Runs the job at one of so many `parts` of its limit, at the limit, and past it. */
static void try_limit(const limit *l, int parts, fg_status in_full)
{
    cap(2048, 60);
    fg_device *device = open_device(ON_INTERP);
    const double small = seconds_for(l, device, (l->most + parts - 1) / parts, FG_OK);
    const double small_mib = peak_mib();
    const double large = seconds_for(l, device, l->most, in_full), large_mib = peak_mib();
    const double refusing = seconds_for(l, device, l->most + 1, FG_ERR_LIMIT);
    ck_assert_msg(strstr(fg_last_error(), l->refusal), "%s: \"%s\" lacks \"%s\"", l->name,
                  fg_last_error(), l->refusal);
    printf("%-19s %10" PRId64 ": %6.3f s, %3.0f MiB at 1/%-3d; %6.3f s, %4.0f MiB %s; refused in "
           "%.3f s\n",
           l->name, l->most, small, small_mib, parts, large, large_mib,
           in_full == FG_OK ? "in full" : "to run out", refusing);
    fg_device_close(device);
}

START_TEST(a_limit_of_functions_can_be_reached_and_not_passed)
{
    try_limit(&FUNCTION_LIMITS[_i], 10, FG_OK);
}
END_TEST

START_TEST(a_limit_of_a_part_can_be_reached_and_not_passed)
{
    try_limit(&PART_LIMITS[_i], 10, FG_OK);
}
END_TEST

START_TEST(only_memory_stands_before_a_limit_of_indices)
{
    try_limit(&INDEX_LIMITS[_i], 100, FG_ERR_NOMEM);
}
END_TEST

static void add_list(TCase *tests, const TTest *test, const limit *list)
{
    for (int i = 0; list[i].name; i++) {
        if (is_chosen("limits", list[i].name))
            tcase_add_loop_test(tests, test, i, i + 1);
    }
}

void add_limit_tests(TCase *tests)
{
    add_list(tests, a_limit_of_functions_can_be_reached_and_not_passed, FUNCTION_LIMITS);
    add_list(tests, a_limit_of_a_part_can_be_reached_and_not_passed, PART_LIMITS);
    add_list(tests, only_memory_stands_before_a_limit_of_indices, INDEX_LIMITS);
}
