/* Sizing the CUDA softmax to its rows, and launching it. */
#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/prewritten.h"
#include "src/kernels/softmax/launch.h"
#include "src/kernels/softmax/softmax.h"

_Static_assert(sizeof(fg_softmax_launch) <= FG_CUDA_MAX_JOB_BYTES, "a kernel has room for it");

enum { N_TENSORS = 3, WIDE_BYTES = 16, HELD_BYTES = 64, SHORT_THREADS = 256, LONG_THREADS = 512 };

typedef struct plan {
    int run, held, threads, team;
} plan;

/* It follows from strides and not addresses, since it decides the order of the sums. */
static int run_of(const fg_softmax_job *job, const fg_rows *const tensors[N_TENSORS])
{
    int64_t size = 1, offsets = job->extents[0];
    for (int i = 0; i < N_TENSORS; i++) {
        size = fg_greatest(size, (int64_t)fg_dtype_bytes(tensors[i]->dtype));
        offsets |= tensors[i]->strides[0] != 1;
        for (int axis = 1; axis < job->rank; axis++)
            offsets |= tensors[i]->strides[axis];
    }
    return offsets % (WIDE_BYTES / size) == 0 ? (int)(WIDE_BYTES / size) : 1;
}

static bool is_wide(const fg_rows *const tensors[N_TENSORS], int run)
{
    bool is_aligned = run > 1;
    for (int i = 0; i < N_TENSORS; i++)
        is_aligned &=
            (uintptr_t)tensors[i]->data % ((size_t)run * fg_dtype_bytes(tensors[i]->dtype)) == 0;
    return is_aligned;
}

/* The smallest team that holds the row, but one whose loads fill sectors of 32 bytes. */
static int team_for(const plan *p, int64_t length)
{
    const int64_t least = fg_least(p->run > 1 ? 2 : 8, length / p->run);
    int team = 1;
    while (team < p->threads && (team < least || (int64_t)team * p->held < length))
        team *= 2;
    return team;
}

/* A long row gets as many registers as leave room for a second block, to load while it sums. */
static plan plan_for(const fg_prewritten_step *step, int run)
{
    const fg_softmax_job *job = step->job;
    plan p = {run, HELD_BYTES / (int)fg_dtype_bytes(step->dtype), SHORT_THREADS};
    if (job->extents[0] > (int64_t)p.threads * p.held) {
        p.threads = LONG_THREADS;
        p.held *= job->is_backward || step->dtype == FG_F64 ? 1 : 2;
    }
    p.team = team_for(&p, job->extents[0]);
    return p;
}

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_softmax_job *job = step->job;
    const fg_rows *const tensors[N_TENSORS] = {&job->values, &job->cotangent, &job->result};
    const plan p = *(plan *)step->schedule = plan_for(step, run_of(job, tensors));
    fg_template *t = &step->source;
    t->path = "src/kernels/softmax/softmax.cu";
    t->entries[0] = (fg_entry_point){"fg_softmax", (unsigned)p.threads};
    fg_define_dtype(t, "VALUE_TYPE", job->values.dtype);
    fg_define_dtype(t, "COTANGENT_TYPE", job->cotangent.dtype);
    fg_define_dtype(t, "RESULT_TYPE", job->result.dtype);
    fg_define(t, "JOB_RANK", job->rank);
    fg_define(t, "IS_LOG", job->is_log);
    fg_define(t, "IS_BACKWARD", job->is_backward);
    fg_define(t, "IS_WIDE", is_wide(tensors, p.run));
    fg_define(t, "RUN", p.run);
    fg_define(t, "HELD", p.held);
    fg_define(t, "THREADS", p.threads);
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    (void)scratch;
    const fg_softmax_job *job = step->job;
    const plan *p = step->schedule;
    const fg_softmax_launch l = {*job, p->team,
                                 fg_divide_up(job->extents[0], (int64_t)p->team * p->held)};
    const int64_t blocks = l.turns ? fg_divide_up(job->rows, p->threads / p->team) : 0;
    return fg_cuda_launch_entry(device, step, 0, blocks, &l);
}

const fg_implementation fg_softmax_on_cuda = {configure, NULL, launch};
