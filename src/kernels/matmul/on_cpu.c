#include "src/backends/cpu/cpu.h"
#include "src/kernels/matmul/contraction.h"

#include <stdlib.h>

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_matmul_job *job = step->job;
    if (job->extents[1] > FG_FEW_ROWS) {
        step->source.path = "src/kernels/matmul/cpu_packed.c";
        return;
    }
    step->source.path = "src/kernels/matmul/cpu_few_rows.c";
    fg_define(&step->source, "B_DTYPE", job->b.dtype);
    fg_define(&step->source, "B_LIES_BY_COLUMNS",
              job->extents[0] == 1 || (job->depths[0] > 1 &&
                                       llabs(job->b.depth_strides[0]) < llabs(job->b.strides[0])));
}

const fg_implementation fg_matmul_on_cpu = {configure, fg_cpu_schedule_tasks, fg_cpu_launch_tasks};
