#ifndef FG_KERNELS_SOFTMAX_EDITIONS_H
#define FG_KERNELS_SOFTMAX_EDITIONS_H

#include "src/kernels/softmax/job.h"
#include "src/runtime/device/backend.h"

extern const fg_edition fg_softmax_reference, fg_softmax_on_cpu, fg_softmax_on_cuda;

#endif
