/* The softmax kernel, for each kind of device. */
#ifndef FG_KERNELS_SOFTMAX_SOFTMAX_H
#define FG_KERNELS_SOFTMAX_SOFTMAX_H

#include "src/kernels/softmax/job.h"
#include "src/runtime/device/prewritten.h"

extern const fg_implementation fg_softmax_reference, fg_softmax_on_cpu, fg_softmax_on_cuda;

#endif
