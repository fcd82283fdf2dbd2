#include "src/backends/cpu/cpu.h"
#include "src/kernels/softmax/softmax.h"

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_softmax_job *job = step->job;
    fg_template *t = &step->source;
    t->path = "src/kernels/softmax/cpu_rows.c";
    fg_use_helper(t, FG_OP_EXP);
    fg_use_helper(t, FG_OP_NORMAL_EXP);
    fg_use_helper(t, FG_OP_LOG1P);
    fg_define(t, "IS_LOG", job->is_log);
    fg_define(t, "IS_BACKWARD", job->is_backward);
    fg_define(t, "IS_PACKED",
              job->values.strides[0] == 1 && job->cotangent.strides[0] == 1 &&
                  job->result.strides[0] == 1);
    fg_define(t, "VALUES_DTYPE", job->values.dtype);
    fg_define(t, "COTANGENT_DTYPE", job->cotangent.dtype);
    fg_define(t, "RESULT_DTYPE", job->result.dtype);
}

const fg_implementation fg_softmax_on_cpu = {configure, fg_cpu_schedule_tasks, fg_cpu_launch_tasks};
