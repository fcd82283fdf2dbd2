/* Each part at its usual size, and at ten times that. */
#include "meter.h"
#include "soak.h"
#include "workloads.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RUNS = 3,
    MOST_MEMORY_GROWTH = 15, /* over 10, for arrays that grow in steps */
    NOISE_MIB = 4,
};

typedef struct cost {
    double seconds, mib;
} cost;

/* The fastest run is one that compiles nothing. */
static cost cost_of(const workload *w, fg_device *device, int size, double idle_mib)
{
    double seconds = INFINITY;
    for (int run = 0; run < RUNS; run++)
        seconds = fmin(seconds, w->run(device, size));
    return (cost){seconds, peak_mib() - idle_mib};
}

START_TEST(memory_grows_no_faster_than_the_job)
{
    const workload *w = &WORKLOADS[_i];
    cap(2048, 100);
    setenv("FUSEGRAD_THREADS", "1", 1);   /* waiting threads would count as time */
    mallopt(M_MMAP_THRESHOLD, 128 << 10); /* or only the larger job would pay for new pages */
    fg_device *device = open_device(ON_CPU);
    const double idle_mib = resident_mib();
    const cost usual = cost_of(w, device, w->usual_size, idle_mib);
    const cost tenfold = cost_of(w, device, 10 * w->usual_size, idle_mib);
    printf("%-15s %7d %-10s: %7.4f s, %5.1f MiB; tenfold: %7.4f s, %5.1f MiB, or %5.1f and %4.1f "
           "times\n",
           w->name, w->usual_size, w->unit, usual.seconds, usual.mib, tenfold.seconds, tenfold.mib,
           tenfold.seconds / usual.seconds, tenfold.mib / usual.mib);
    ck_assert_double_le(tenfold.mib, MOST_MEMORY_GROWTH * usual.mib + NOISE_MIB);
    fg_device_close(device);
}
END_TEST

void add_growth_tests(TCase *tests)
{
    for (int i = 0; WORKLOADS[i].name; i++) {
        if (is_chosen("growth", WORKLOADS[i].name))
            tcase_add_loop_test(tests, memory_grows_no_faster_than_the_job, i, i + 1);
    }
}
