/* The workload that takes a Jacobian for each item. */
#ifndef BENCH_JACOBIAN_H
#define BENCH_JACOBIAN_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_jacobian(const char *kind);

#endif
