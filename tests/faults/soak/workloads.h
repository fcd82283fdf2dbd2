/* For each part of the library, a job on `cpu` that can have any size and checks its result. */
#ifndef FG_TESTS_FAULTS_SOAK_WORKLOADS_H
#define FG_TESTS_FAULTS_SOAK_WORKLOADS_H

#include "tests/harness.h"

typedef struct workload {
    const char *name;
    double (*run)(fg_device *device, int size); /* gives the seconds that its main part took */
    int usual_size;
    const char *unit;
} workload;

/* It ends in {0}. */
extern const workload WORKLOADS[];

#endif
