#include "src/backends/cpu/cpu.h"
#include "src/kernels/attention/attention.h"

enum {
    MAX_DECODED_QUERIES = 4,
    SIZE_UNIT = 16, /* This makes whole vectors and tiles on any instruction set. */
};

static int rounded_size(int64_t size)
{
    return (int)fg_round_up(fg_greatest(size, 1), SIZE_UNIT);
}

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_attention_job *job = step->job;
    fg_template *t = &step->source;
    fg_use_helper(t, FG_OP_NORMAL_EXP);
    fg_use_helper(t, FG_OP_LOG);
    fg_define(t, "HAS_CALLBACK", job->has_callback);
    /* Decoding rounds its scores in another way than the backward pass, whose weights would then
     * not add up to 1 for large scores. So it saves no statistics. */
    if (!job->statistics.data && job->queries <= MAX_DECODED_QUERIES && !job->is_backward) {
        t->path = "src/kernels/attention/cpu_decode.c";
        fg_define(t, "MAX_SIZE", FG_MAX_HEAD_SIZE);
        fg_define(t, "K_DTYPE", job->k.dtype);
        fg_define(t, "V_DTYPE", job->v.dtype);
        return;
    }
    t->path = job->is_backward ? "src/kernels/attention/cpu_backward.c"
                               : "src/kernels/attention/cpu_forward.c";
    fg_define(t, "IS_BACKWARD", job->is_backward);
    fg_define(t, "SIZE", rounded_size(job->size));
    fg_define(t, "VALUE_SIZE", rounded_size(job->value_size));
    if (step->callback) { /* The lanes hold queries. */
        fg_pass_move_inward(step->callback, 1);
        step->signature->column_axis = 1;
    }
}

const fg_implementation fg_attention_on_cpu = {configure, fg_cpu_schedule_tasks,
                                               fg_cpu_launch_tasks};
