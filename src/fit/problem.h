/* A problem that has been checked, and the arguments of its terms. */
#ifndef FG_FIT_PROBLEM_H
#define FG_FIT_PROBLEM_H

#include "src/fit/terms.h"
#include "src/kernels/fit/job.h"
#include "src/kernels/fit/sums.h"
#include "src/runtime/call/call.h"

enum { FG_MAX_FIT_DATA = FG_MAX_FIT_INPUTS + FG_FIT_EXTRAS };

typedef struct fg_fit_data {
    const fg_fit_problem *problem;
    fg_device *device;
    fg_dtype dtype; /* that it computes in */
    fg_shape points;
    int count;
    fg_tensor *tensors[FG_MAX_FIT_DATA];
    int ranks[FG_MAX_FIT_DATA]; /* their leading axes, which are those of the points */
    fg_tensor scale;
} fg_fit_data;

/* Copies the user's struct, which may be smaller than ours. */
fg_status fg_read_problem(fg_fit_problem *out, const fg_fit_problem *problem);

/* Of a problem that has been read. */
fg_status fg_fit_data_of(fg_fit_data *data, const fg_fit_problem *problem);

fg_fit_rules fg_fit_rules_of(const fg_fit_data *data, bool gives_errors);

#endif
