/* The workloads of sparse matrices. */
#ifndef BENCH_SPARSE_H
#define BENCH_SPARSE_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_sparse(const char *kind);

#endif
