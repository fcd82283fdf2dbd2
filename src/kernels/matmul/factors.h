/* How a product's factors lie in memory, and the copies that make them fit for tensor cores. */
#ifndef FG_KERNELS_MATMUL_FACTORS_H
#define FG_KERNELS_MATMUL_FACTORS_H

#include "src/kernels/matmul/launch.h"
#include "src/tensor/tensor.h"

/* A factor's side is the axis of the product that it runs along. */
enum { FG_SIDE_OF_B, FG_SIDE_OF_A };

enum { FG_WIDE_BYTES = 16 };

/* Whether the depth runs faster in memory than the side. The factor's lines follow the faster. */
bool fg_factor_is_by_depth(const fg_factor *f, int side);

/* Whether it can be read FG_WIDE_BYTES at a time. */
bool fg_factor_is_wide(const fg_matmul_job *job, const fg_factor *f, int side, bool by_depth);

/* Describes a wide copy of the factor, and changes the factor's strides to those of the copy. The
 * caller chooses the copy's address. */
fg_repack_launch fg_factor_repack(const fg_matmul_job *job, fg_factor *f, int side, bool by_depth);

/* Whether such a copy is large, and of elements that repeat as those of sliding windows do. */
bool fg_repack_is_wasteful(const fg_repack_launch *copy);

/* The stride to give rows of this length, so that a product need not copy them on this device. */
int64_t fg_factor_pitch(const fg_device *device, fg_dtype dtype, int64_t length);

#endif
