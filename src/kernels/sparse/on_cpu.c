#include "src/backends/cpu/cpu.h"
#include "src/kernels/sparse/sparse.h"

enum { CACHED_BYTES = 16 << 20 };

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_sparse_job *job = step->job;
    const fg_dense *wide = job->is_gradient ? &job->left : &job->result;
    fg_template *t = &step->source;
    t->path = "src/kernels/sparse/cpu_products.c";
    fg_define(t, "IS_GRADIENT", job->is_gradient);
    fg_define(t, "IS_LARGE", job->n_entries * (int64_t)fg_dtype_bytes(step->dtype) > CACHED_BYTES);
    fg_define(t, "HAS_MODELS", job->lines.models != NULL);
    fg_define(t, "HAS_SOURCES", job->lines.sources != NULL);
    fg_define(t, "IS_ONE_PACKED_COLUMN",
              job->width == 1 && job->left.row_stride == 1 && job->right.row_stride == 1 &&
                  job->result.row_stride == 1);
    fg_define(t, "HAS_PACKED_ROWS",
              job->width > 1 && job->right.column_stride == 1 && wide->column_stride == 1);
}

const fg_implementation fg_sparse_on_cpu = {configure, fg_cpu_schedule_tasks, fg_cpu_launch_tasks};
