#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/prewritten.h"
#include "src/kernels/sparse/launch.h"
#include "src/kernels/sparse/sparse.h"

_Static_assert(sizeof(fg_sparse_launch) <= FG_CUDA_MAX_JOB_BYTES, "a kernel has room for it");

enum { PRODUCT, GRADIENT, WARP = 32 };

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    fg_template *t = &step->source;
    t->path = "src/kernels/sparse/products.cu";
    t->entries[PRODUCT] = (fg_entry_point){"fg_sparse_product", FG_SPARSE_THREADS};
    t->entries[GRADIENT] = (fg_entry_point){"fg_sparse_gradient", FG_SPARSE_THREADS};
}

/* A team is as wide as the operands, and then as long as leaves few members idle on a mean line. */
static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    (void)scratch;
    const fg_sparse_job *job = step->job;
    fg_sparse_launch l = {*job, .across = 1};
    while (l.across < fg_least(job->width, WARP))
        l.across *= 2;
    l.team = l.across;
    const int64_t n_teams = job->is_gradient ? job->n_entries : job->lines.count;
    while (l.team < WARP && 2 * l.team / l.across * n_teams <= job->n_entries)
        l.team *= 2;
    const int64_t blocks = fg_divide_up(n_teams, FG_SPARSE_THREADS / l.team) + job->lines.n_long;
    return fg_cuda_launch_entry(device, step, job->is_gradient ? GRADIENT : PRODUCT, blocks, &l);
}

const fg_implementation fg_sparse_on_cuda = {configure, NULL, launch};
