#ifndef FG_KERNELS_SPARSE_EDITIONS_H
#define FG_KERNELS_SPARSE_EDITIONS_H

#include "src/kernels/sparse/job.h"
#include "src/runtime/device/backend.h"

extern const fg_edition fg_sparse_reference, fg_sparse_on_cpu, fg_sparse_on_cuda;

#endif
