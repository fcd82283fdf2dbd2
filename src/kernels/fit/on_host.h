/* The solver in double on the host, with sums from anywhere. This header is apart from fit.h,
 * since the solver defines its own fg_where() and the like, and so must not see the public ones. */
#ifndef FG_KERNELS_FIT_ON_HOST_H
#define FG_KERNELS_FIT_ON_HOST_H

#include "src/kernels/fit/job.h"

#include <stdbool.h>

/* Fills in the sums that sums.h describes for `length` samples from `index`, or cancels the fit. */
typedef bool fg_fit_summer(void *context, const long long *index, long long length,
                           const double *supplied, double *sums);

/* Runs one of a job's fits, and writes its maps. */
void fg_fit_on_host(const fg_fit_job *job, long long number, fg_fit_summer *sum, void *context);

#endif
