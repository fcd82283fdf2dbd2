#ifndef FG_KERNELS_FIT_EDITIONS_H
#define FG_KERNELS_FIT_EDITIONS_H

#include "src/kernels/fit/job.h"
#include "src/runtime/device/backend.h"

extern const fg_edition fg_fits_reference, fg_fits_on_cpu, fg_fits_on_cuda;

#endif
