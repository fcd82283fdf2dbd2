/* One formula over many sets of tensors, such as an update over all parameters.
 *
 * On CUDA the calls are queued, and those that have the same types and kinds of layout share
 * launches, some dozens to each. So no call may touch memory that another one writes before the
 * next fg_foreach_finish(). Other devices run each call at once.
 *
 * A formula has no rows or tables, its outputs have no components, and its first input has the
 * shape of the items. */
#ifndef FG_KERNELS_FOREACH_FOREACH_H
#define FG_KERNELS_FOREACH_FOREACH_H

#include "src/base/base.h"
#include "src/runtime/call/call.h"
#include "src/runtime/call/formula.h"

/* The calls that share one CUDA kernel, and so can share its launches. */

typedef struct fg_foreach_batch {
    fg_step step;           /* It stays bound to the first call, and so holds the kernel. */
    FG_LIST(int64_t) calls; /* Each is a row as launch.h has it, but with all its words. */
} fg_foreach_batch;

/* Its context is the tensor for the call's sums, or NULL. It runs only in a batch. */
extern const fg_prewritten fg_foreach_batch_kernel;

/* The step has the batch's kernel, and may be unbound afterwards. */
fg_status fg_foreach_batch_add(fg_foreach_batch *batch, const fg_prewritten_step *step);

fg_status fg_foreach_batch_launch(const fg_foreach_batch *batch, fg_device *device);

/* The queue of calls. */

/* Starts with a device, which must outlive it, and otherwise zeroed. It reuses its memory. */
typedef struct fg_foreach {
    fg_device *device;
    FG_LIST(fg_foreach_batch) batches;
    int n_queued; /* So many of those have calls. */
} fg_foreach;

void fg_foreach_free(fg_foreach *each);

bool fg_foreach_queues(const fg_device *device);

/* As fg_formula_map(). */
fg_status fg_foreach_map(fg_foreach *each, fg_formula *formula, fg_tensor *const *inputs,
                         fg_tensor *const *outputs);

/* Only on a device that queues: adds up each of the formula's outputs, in parts. `sums` is packed,
 * and has a column for each output and fg_foreach_parts() rows. */
fg_status fg_foreach_sum(fg_foreach *each, fg_formula *formula, fg_tensor *const *inputs,
                         fg_tensor *sums);

/* For a sum over the elements of this tensor. It is 1 on a device that does not queue. */
int64_t fg_foreach_parts(const fg_tensor *items);

/* Launches what is queued, or drops it if `status` is a failure, which it then passes on. */
fg_status fg_foreach_finish(fg_foreach *each, fg_status status);

#endif
