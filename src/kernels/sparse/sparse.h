/* The kernel of sparse products, for each kind of device. */
#ifndef FG_KERNELS_SPARSE_SPARSE_H
#define FG_KERNELS_SPARSE_SPARSE_H

#include "src/kernels/sparse/job.h"
#include "src/runtime/device/prewritten.h"

extern const fg_implementation fg_sparse_reference, fg_sparse_on_cpu, fg_sparse_on_cuda;

#endif
