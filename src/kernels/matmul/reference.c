#include "src/kernels/reference.h"
#include "src/kernels/matmul/contraction.h"

static double element_of_product(const fg_matmul_job *job, const int64_t *index)
{
    const fg_factor *a = &job->a, *b = &job->b;
    int64_t depth[FG_MAX_RANK] = {0};
    double sum = 0;
    for (int64_t round = 0; round < job->rounds; round++) {
        fg_unravel(depth, round, job->depths, 1, job->depth_rank);
        const int64_t in_a = fg_offset_at(index, a->strides, job->rank) +
                             fg_offset_at(depth, a->depth_strides, job->depth_rank);
        const int64_t in_b = fg_offset_at(index, b->strides, job->rank) +
                             fg_offset_at(depth, b->depth_strides, job->depth_rank);
        for (int64_t k = 0; k < job->depths[0]; k++)
            sum += fg_host_load(a->data, a->dtype, in_a + k * a->depth_strides[0]) *
                   fg_host_load(b->data, b->dtype, in_b + k * b->depth_strides[0]);
    }
    return sum;
}

static void run(const fg_prewritten_step *step, void *scratch)
{
    const fg_matmul_job *job = step->job;
    int64_t index[FG_MAX_RANK];
    for (int64_t item = 0; item < step->callback->count; item++) {
        fg_unravel(index, item, job->extents, 0, job->rank);
        fg_interp_splice(step->callback, scratch, index, &(double){element_of_product(job, index)},
                         NULL);
    }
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

const fg_implementation fg_matmul_reference = {NULL, schedule, launch};
