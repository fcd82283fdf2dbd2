/* The workload that decodes with a published model. */
#ifndef BENCH_DECODING_H
#define BENCH_DECODING_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_decoding(const char *kind);

#endif
