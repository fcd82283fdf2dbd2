#include "src/backends/cpu/cpu.h"
#include "src/kernels/fit/editions.h"

static void configure(const fg_device *device, fg_pass *pass)
{
    (void)device;
    const fg_fit_job *job = pass->job;
    fg_template *t = pass->source;
    t->path = "src/kernels/fit/cpu_fits.c";
    t->sums_items = true;
    fg_define(t, "N_PARAMETERS", job->rules.n_parameters);
    fg_define(t, "FIRST_SUPPLIED", job->first_supplied);
    fg_define(t, "FIT_RANK", job->rank);
}

const fg_edition fg_fits_on_cpu = {configure, fg_cpu_schedule_tasks, fg_cpu_launch_tasks};
