#ifndef FG_NN_LINEAR_H
#define FG_NN_LINEAR_H

#include "src/nn/layer.h"

/* A linear layer's weight, rounded to the type of a narrow `x` for the tensor cores. */
fg_var fg_weight_for(const fg_layer *layer, fg_var x);

/* Runs both layers on `*x` as one launch, if the first is linear and the second can be its
 * epilogue. Otherwise it gives false, and does nothing. */
bool fg_run_fused(fg_var *x, const fg_layer *first, const fg_layer *second);

#endif
