/* The workloads that fit a model. */
#ifndef BENCH_FITTING_H
#define BENCH_FITTING_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_fitting(const char *kind);

#endif
