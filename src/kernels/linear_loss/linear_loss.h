/* A linear loss that has been checked, and is run as ordinary calls on one chunk after another. */
#ifndef FG_KERNELS_LINEAR_LOSS_LINEAR_LOSS_H
#define FG_KERNELS_LINEAR_LOSS_LINEAR_LOSS_H

#include "src/runtime/call/call.h"

#include <fusegrad/linear_loss.h>

enum { FG_MAX_LOSS_OPERANDS = 1 + FG_MAX_SPLICED_INPUTS };

typedef struct fg_loss_operand {
    fg_tensor *tensor, *grad;
    int absent_axes; /* It lacks so many of the rows' leading axes. A table lacks them all. */
} fg_loss_operand;

typedef struct fg_linear_loss_job {
    const fg_function *f;
    fg_reduction reduction;
    const fg_options *options;
    fg_dtype dtype; /* The loss computes in this type. */
    fg_shape rows;
    int64_t chunk_rows;

    fg_loss_operand weight;
    fg_loss_operand inputs[FG_MAX_LOSS_OPERANDS]; /* Here x stands for the function's logits. */
    fg_tensor *loss, *cotangent;

    /* These are as in fg_request, for a weighted mean that is part of a larger one. */
    double whole_divisor;
    fg_tensor *sum_of_weights, *whole_mean;
} fg_linear_loss_job;

fg_status fg_run_in_chunks(const fg_linear_loss_job *job);

/* Completes a job that has its reduction, options, x, weight and results, checks it and runs it.
 * `grads` are those of the row loss's inputs, or NULL. */
fg_status fg_run_linear_loss(fg_linear_loss_job *job, const fg_row_loss *row_loss,
                             fg_tensor *const *grads);

#endif
