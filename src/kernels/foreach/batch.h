/* The calls that share one CUDA kernel, and so can share its launches. */
#ifndef FG_KERNELS_FOREACH_BATCH_H
#define FG_KERNELS_FOREACH_BATCH_H

#include "src/base/base.h"
#include "src/runtime/call/call.h"

typedef struct fg_foreach_batch {
    fg_step step;           /* It stays bound to the first call, and so holds the kernel. */
    FG_LIST(int64_t) calls; /* Each is a row as launch.h has it, but with all its words. */
} fg_foreach_batch;

/* Its context is the tensor for the call's sums, or NULL. It runs only in a batch. */
extern const fg_prewritten fg_foreach_batch_kernel;

/* The step has the batch's kernel, and may be unbound afterwards. */
fg_status fg_foreach_batch_add(fg_foreach_batch *batch, const fg_prewritten_step *step);

fg_status fg_foreach_batch_launch(const fg_foreach_batch *batch, fg_device *device);

#endif
