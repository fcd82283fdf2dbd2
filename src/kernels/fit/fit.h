/* The kernel that runs a batch of fits, for each kind of device. */
#ifndef FG_KERNELS_FIT_FIT_H
#define FG_KERNELS_FIT_FIT_H

#include "src/kernels/fit/job.h"
#include "src/runtime/device/prewritten.h"

extern const fg_implementation fg_fits_reference, fg_fits_on_cpu, fg_fits_on_cuda;

#endif
