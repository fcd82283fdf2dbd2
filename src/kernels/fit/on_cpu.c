#include "src/backends/cpu/cpu.h"
#include "src/kernels/fit/fit.h"

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_fit_job *job = step->job;
    fg_template *t = &step->source;
    t->path = "src/kernels/fit/cpu_fits.c";
    t->sums_items = true;
    fg_define(t, "N_PARAMETERS", job->rules.n_parameters);
    fg_define(t, "FIRST_SUPPLIED", job->first_supplied);
    fg_define(t, "FIT_RANK", job->rank);
}

const fg_implementation fg_fits_on_cpu = {configure, fg_cpu_schedule_tasks, fg_cpu_launch_tasks};
