/* What the scatter kernels are told. The back end and the kernels both include this file. A launch
 * serves a batch of scatters, with a row of blocks for each. */
#ifndef FG_JIT_CUDA_SCATTER_JOB_H
#define FG_JIT_CUDA_SCATTER_JOB_H

#include "jit/ir/geometry.h"

enum {
    FG_DIGIT_BITS = 8, /* of the sort: a digit for each thread */
    FG_DIGITS = 1 << FG_DIGIT_BITS,

    /* A node of the tree of runs has 16 children, and one at the top covers a span of units. */
    FG_RUN_BITS = 4,
    FG_RUN_LEVELS = 3,
    FG_SPAN_UNITS = 1 << FG_RUN_BITS * FG_RUN_LEVELS,
    FG_SLAB_COLUMNS = 32, /* a block sums this much of a span */

    FG_BATCH_JOBS = 16,
};

enum fg_sum_type { FG_SUMS_F32, FG_SUMS_F64, FG_SUMS_F16, FG_SUMS_BF16 };

typedef struct fg_scatter_job {
    /* As fg_scatter has them. */
    void *sums;
    const void *earlier, *terms;
    const int *keys;
    long long unit_stride, term_stride;
    int n_keys, n_units, width;
    enum fg_sum_type type;

    /* As fg_pass has them. */
    double divisor;
    const void *stored_divisor;

    const int *sorted_keys, *sorted_units; /* a plan's, or where the sort leaves them */
    void *runs;                            /* [level - 1][node][width] */
    int threads_per_key;

    /* The sort. A block takes a share of the units, and a pass a digit of their keys. */
    int passes; /* 0 with a plan */
    int shares, share_units;
    int is_small;     /* one block can sort it and then sum its runs, in one launch */
    int *room;        /* [2][keys, units][n_units] */
    unsigned *counts; /* [pass][share][digit] */
} fg_scatter_job;

typedef struct fg_scatter_batch {
    fg_scatter_job jobs[FG_BATCH_JOBS];
} fg_scatter_batch;

#endif
