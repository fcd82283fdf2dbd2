/* The workloads whose callbacks hold a loop. */
#ifndef BENCH_LOOPS_H
#define BENCH_LOOPS_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_loops(const char *kind);

#endif
