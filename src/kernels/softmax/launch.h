/* How rows are divided among CUDA threads. The host and the kernel both include this file. */
#ifndef FG_KERNELS_SOFTMAX_LAUNCH_H
#define FG_KERNELS_SOFTMAX_LAUNCH_H

#include "src/kernels/softmax/job.h"

typedef struct fg_softmax_launch {
    fg_softmax_job job;
    int team;        /* A row has this many threads: a power of two, within a block. */
    long long turns; /* They take this many turns to cover it. */
} fg_softmax_launch;

#endif
