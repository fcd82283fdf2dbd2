#include "src/kernels/reference.h"
#include "src/kernels/fit/fit.h"
#include "src/kernels/fit/on_host.h"
#include "src/kernels/fit/sums.h"

#include <string.h>

typedef struct site {
    const fg_prewritten_step *step;
    void *scratch;
} site;

static bool sum_samples(void *context, const long long *first, long long length,
                        const double *supplied, double *sums)
{
    const site *s = context;
    const fg_fit_job *job = s->step->job;
    const int n = job->rules.n_parameters;
    double inputs[FG_MAX_INPUTS], terms[FG_N_SUMS(FG_MAX_BATCH_PARAMETERS)];
    int64_t index[FG_MAX_RANK] = {0};
    for (int axis = 0; axis < s->step->callback->rank; axis++)
        index[axis] = first[axis];
    memcpy(inputs + job->first_supplied, supplied, (size_t)(FG_TRIANGLE(n) + 1) * sizeof *supplied);
    memset(sums, 0, (size_t)FG_N_SUMS(n) * sizeof *sums);
    for (; index[0] < first[0] + length; index[0]++) {
        fg_interp_splice(s->step->callback, s->scratch, index, inputs, terms);
        for (int k = 0; k < FG_N_SUMS(n); k++)
            sums[k] += terms[k];
    }
    return true;
}

static void run(const fg_prewritten_step *step, void *scratch)
{
    const fg_fit_job *job = step->job;
    for (int64_t number = job->first; number < job->first + job->count; number++)
        fg_fit_on_host(job, number, sum_samples, &(site){step, scratch});
}

static size_t schedule(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    return fg_interp_splice_bytes(step->callback);
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    return fg_run_reference(device, step, scratch, run);
}

const fg_implementation fg_fits_reference = {NULL, schedule, launch};
