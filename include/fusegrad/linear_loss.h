/* A linear map and a traced loss over each row of its result, which is never held whole.
 *
 * `x` is [..., in] and `weight` is [classes, in], in any floating types and strides. The logits
 * x·weightᵀ are made, used and dropped a chunk of rows at a time, in memory that the device handle
 * keeps. What call.h says of caching and of bits holds here too. */
#ifndef FUSEGRAD_LINEAR_LOSS_H
#define FUSEGRAD_LINEAR_LOSS_H

#include <fusegrad/call.h>

/** Start from FG_ROW_LOSS_INIT. */
typedef struct fg_row_loss {
    uint32_t size;

    /** Takes the logits and then `inputs`, and gives one value for each row. It has no fg_index().
     */
    const fg_function *f;

    /** Such as labels or a bias, shaped as they would be beside the whole logits. */
    int n_inputs;
    fg_tensor *const *inputs;

    /** The most in a chunk. 0 means 192, or more if they fit in 40 MiB (1 GiB on "cuda"). */
    int64_t chunk_rows;
} fg_row_loss;

/* clang-format off */
#define FG_ROW_LOSS_INIT(f, n_inputs, inputs) {sizeof(fg_row_loss), (f), (n_inputs), (inputs), 0}
/* clang-format on */

/**
 * As fg_value_and_grad(). For FG_PER_ITEM, `loss` has the shape of `x` without its last axis.
 * `grads` has an entry for each of `row_loss->inputs`. A bad index leaves the outputs unfinished.
 */
FG_API fg_status fg_linear_loss(fg_tensor *x, fg_tensor *weight, const fg_row_loss *row_loss,
                                fg_reduction reduction, fg_tensor *loss, fg_tensor *grad_x,
                                fg_tensor *grad_weight, fg_tensor *const *grads,
                                const fg_options *options);

/** The gradients of the sum of each row's loss times its element of `cotangent`. */
FG_API fg_status fg_linear_loss_vjp(fg_tensor *x, fg_tensor *weight, const fg_row_loss *row_loss,
                                    fg_tensor *cotangent, fg_tensor *grad_x, fg_tensor *grad_weight,
                                    fg_tensor *const *grads, const fg_options *options);

#endif
