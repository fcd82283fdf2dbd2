#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/prewritten.h"
#include "src/kernels/fit/fit.h"

_Static_assert(sizeof(fg_fit_job) <= FG_CUDA_MAX_JOB_BYTES, "a kernel has room for it");

enum { WARP = 32, BLOCK = 256, LONG_FIT = 2048 };

/* Fits that have their own lengths take a warp, so that their bits do not depend on the batch. */
static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_fit_job *job = step->job;
    const int threads =
        job->n_samples >= LONG_FIT && !job->maps[FG_MAP_LENGTHS].data ? BLOCK : WARP;
    fg_template *t = &step->source;
    t->path = "src/kernels/fit/fits.cu";
    t->entries[0] = (fg_entry_point){"fg_fits", (unsigned)threads};
    fg_define(t, "N_PARAMETERS", job->rules.n_parameters);
    fg_define(t, "FIRST_SUPPLIED", job->first_supplied);
    fg_define(t, "THREADS", threads);
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    (void)scratch;
    const fg_fit_job *job = step->job;
    return fg_cuda_launch_entry(device, step, 0, job->count, job);
}

const fg_implementation fg_fits_on_cuda = {configure, NULL, launch};
