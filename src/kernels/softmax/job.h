/* One softmax or its gradient, as the host and the kernels both see it. */
#ifndef FG_KERNELS_SOFTMAX_JOB_H
#define FG_KERNELS_SOFTMAX_JOB_H

#include "jit/ir/binding.h"

typedef struct fg_rows {
    void *data;
    long long strides[FG_MAX_AXES]; /* They count elements. */
    int dtype;
} fg_rows;

/* Axis 0 runs along a row. The result may be exactly one of the operands. */
typedef struct fg_softmax_job {
    fg_rows values; /* This is the input, or for a gradient the saved output. */
    fg_rows cotangent, result;
    long long extents[FG_MAX_AXES], rows;
    int rank;
    int is_log, is_backward;
} fg_softmax_job;

#endif
