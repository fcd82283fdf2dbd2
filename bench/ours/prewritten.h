/* The workloads of the pre-written kernels: matmul, softmax and attention. */
#ifndef BENCH_PREWRITTEN_H
#define BENCH_PREWRITTEN_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_prewritten(const char *kind);

#endif
