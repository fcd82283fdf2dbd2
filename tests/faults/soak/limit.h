/* The stated limits, each with a job on `interp` whose size it bounds. */
#ifndef FG_TESTS_FAULTS_SOAK_LIMIT_H
#define FG_TESTS_FAULTS_SOAK_LIMIT_H

#include "tests/harness.h"

typedef struct limit {
    const char *name;
    fg_status (*run)(fg_device *device, int64_t size);
    int64_t most;
    const char *refusal; /* a part of the message for one more */
} limit;

/* clang-format off */
#define LIMIT(job, most, refusal) {#job, job, most, refusal}
/* clang-format on */

/* Each list ends in {0}. */
extern const limit FUNCTION_LIMITS[], PART_LIMITS[];
extern const limit INDEX_LIMITS[]; /* which would take 16 GiB or more to reach */

/* A function of this many inputs, which uses them all. */
fg_function *function_of(int64_t n_inputs);

#endif
