/* A product and its two gradients are one contraction of three tensors, with a different one as
 * the target. So each runs the same kernel, and none needs a transposed copy. */
#ifndef FG_KERNELS_MATMUL_CONTRACTION_H
#define FG_KERNELS_MATMUL_CONTRACTION_H

#include "src/kernels/matmul/job.h"
#include "src/runtime/device/prewritten.h"
#include "src/tensor/tensor.h"

typedef enum fg_side { FG_SIDE_A, FG_SIDE_B, FG_SIDE_PRODUCT, FG_N_SIDES } fg_side;

typedef struct fg_shared_axis {
    int64_t extent;
    int of[FG_N_SIDES]; /* This is the axis's number on each side, or -1 if that lacks it. */
} fg_shared_axis;

typedef struct fg_contraction {
    int rank;
    fg_shared_axis axes[FG_MAX_RANK + 2]; /* These are N, K, M and the batch axes, last first. */
    fg_shape product;

    const fg_tensor *tensors[FG_N_SIDES]; /* The target's is not read. */
    fg_side target;
    bool allows_tf32;
} fg_contraction;

/* Fills in the axes and the product's shape, or refuses the operands. */
fg_status fg_contraction_of(fg_contraction *c, const fg_shape *a, const fg_shape *b);

/* Its context is a contraction, and its callback's items are the target's. */
extern const fg_prewritten fg_matmul_kernel;
extern const fg_implementation fg_matmul_reference, fg_matmul_on_cpu, fg_matmul_on_cuda;

#endif
