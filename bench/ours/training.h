/* The workloads that take whole training steps. */
#ifndef BENCH_TRAINING_H
#define BENCH_TRAINING_H

#include "workloads.h"

/** NULL if there is none. */
const workload *find_training(const char *kind);

#endif
