/* Ending a call with loops from another thread. */
#include "tests/structure/rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static fg_expr count_up(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (i, in[1], 1, &x)
        x = fg_add(x, 1);
    return x;
}

/* No loop here is long, but together they take years. */
static fg_expr short_loops(const fg_expr *in, void *user) /* NOLINT(misc-no-recursion) */
{
    const int depth = *(const int *)user;
    fg_expr x = in[0];
    fg_loop (i, in[1], 1, &x)
        x = depth > 1 ? short_loops((fg_expr[]){x, in[1]}, &(int){depth - 1}) : fg_sin(x);
    return x;
}

static fg_expr entry(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

static fg_status run(const fg_function *f, fg_tensor *out, double steps)
{
    fg_tensor *in[] = {tensor_of(FG_F64, SHAPE(1), VALUES(5)), tensor_of(FG_I64, SCALAR, &steps)};
    return fg_map(f, 2, in, 1, &out, NULL);
}

static void *interrupt_soon(void *device)
{
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    fg_device_interrupt(device);
    return NULL;
}

static void check_interrupted(fg_device *device, const fg_function *f, double steps)
{
    pthread_t thread;
    fg_tensor *out = blank(FG_F64, SHAPE(1));
    ASSERT_OK(run(f, out, 1));
    ck_assert(pthread_create(&thread, NULL, interrupt_soon, device) == 0);
    ASSERT_FAILS(run(f, out, steps), FG_ERR_INTERRUPTED, "the call was interrupted");
    pthread_join(thread, NULL);
    fg_device_resume(device);
    ASSERT_OK(run(f, out, 2));
}

START_TEST(an_interrupt_ends_a_call_that_would_take_hours)
{
    fg_device *device = use_device(_i, 1);
    check_interrupted(device, traced(count_up, 2, NULL), 1e12);
    check_interrupted(device, traced(short_loops, 2, &(int){FG_MAX_LOOP_DEPTH}), 60);
}
END_TEST

START_TEST(an_interrupt_holds_for_loops_until_the_device_resumes)
{
    fg_device *device = use_device(_i, 1);
    fg_function *f = traced(count_up, 2, NULL);
    fg_tensor *out = blank(FG_F64, SHAPE(1));
    fg_device_interrupt(device);
    for (int call = 0; call < 2; call++)
        ASSERT_FAILS(run(f, out, 1e12), FG_ERR_INTERRUPTED, "fg_device_resume()");
    fg_tensor *unstarted = blank(FG_F64, SHAPE(1));
    ASSERT_FAILS(run(f, unstarted, 50), FG_ERR_INTERRUPTED, "fg_device_resume()");
    ASSERT_HOLDS(unstarted, 5); /* Even a short loop takes no step, since items may be many. */
    ASSERT_OK(run(traced(entry, 2, NULL), blank(FG_F64, SCALAR), 0));
    ASSERT_FAILS(run(traced(entry, 2, NULL), blank(FG_F64, SCALAR), 1), FG_ERR_INDEX, "1 entries");
    ASSERT_FAILS(run(f, out, 1e12), FG_ERR_INTERRUPTED, "fg_device_resume()");
    fg_device_resume(device);
    ASSERT_OK(run(f, out, 1000));
    ASSERT_HOLDS(out, 1005);
    fg_device_interrupt(NULL);
    fg_device_resume(NULL);
}
END_TEST

static atomic_bool has_finished;

static void *flicker(void *device)
{
    while (!has_finished) {
        fg_device_interrupt(device);
        fg_device_resume(device);
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    return NULL;
}

START_TEST(a_call_that_succeeds_was_not_cut_short)
{
    pthread_t thread;
    fg_device *device = use_device(_i, 1);
    fg_function *f = traced(count_up, 2, NULL);
    fg_tensor *out = blank(FG_F64, SHAPE(1));
    has_finished = false;
    ck_assert(pthread_create(&thread, NULL, flicker, device) == 0);
    for (int call = 0; call < 100; call++) {
        const fg_status status = run(f, out, 20000);
        ck_assert(status == FG_ERR_INTERRUPTED || (status == FG_OK && *values_of(out) == 20005));
    }
    has_finished = true;
    pthread_join(thread, NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, an_interrupt_ends_a_call_that_would_take_hours, ON_INTERP,
                        ON_CPU + 1);
    tcase_add_loop_test(tests, an_interrupt_holds_for_loops_until_the_device_resumes, ON_INTERP,
                        ON_CPU + 1);
    tcase_add_loop_test(tests, a_call_that_succeeds_was_not_cut_short, ON_INTERP, ON_CPU + 1);
}
