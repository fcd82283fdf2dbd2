/* How lines or entries are divided among CUDA threads. Host and kernel both include this. */
#ifndef FG_KERNELS_SPARSE_LAUNCH_H
#define FG_KERNELS_SPARSE_LAUNCH_H

#include "src/kernels/sparse/job.h"

enum { FG_SPARSE_THREADS = 256 };

/* Each row of the result has a team, within a warp. Both sizes are powers of two. */
typedef struct fg_sparse_launch {
    fg_sparse_job job;
    int team;
    int across; /* This many of its threads take neighbouring columns. */
} fg_sparse_launch;

#endif
