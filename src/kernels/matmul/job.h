/* One matrix product, as the host and the kernels both see it. */
#ifndef FG_KERNELS_MATMUL_JOB_H
#define FG_KERNELS_MATMUL_JOB_H

#include "jit/ir/binding.h"

/* Strides count elements. */
typedef struct fg_factor {
    const void *data;
    long long strides[FG_MAX_AXES];       /* These are along the product's axes. */
    long long depth_strides[FG_MAX_AXES]; /* These are along the axes that are summed over. */
    int dtype;
} fg_factor;

/* The product's axes are those of the pass: columns, rows and then any batch axes. So `a` has no
 * stride along axis 0, and `b` none along axis 1. Where one side of the product is thin, that is
 * the rows. Kernels store nothing themselves: they hand each element to the spliced function.
 *
 * There is at least one axis of depth, whose extent may be 0. More come from a gradient's sum over
 * batches that do not continue it in memory, and have extents above 1. */
typedef struct fg_matmul_job {
    fg_factor a, b;
    long long extents[FG_MAX_AXES], depths[FG_MAX_AXES];
    long long batches; /* This is the product of the extents from axis 2 on. */
    long long rounds;  /* This is the product of the depths from axis 1 on. */
    int rank, depth_rank;
    int allows_tf32;
} fg_matmul_job;

/* Up to this many rows, a product is bound by reading `b`. */
enum { FG_FEW_ROWS = 4 };

#endif
