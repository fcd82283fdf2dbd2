#include "src/kernels/reference.h"
#include "src/kernels/sparse/sparse.h"

static double load(const fg_prewritten_step *step, const fg_dense *d, int64_t row, int64_t column)
{
    return fg_host_load(d->data, step->dtype, row * d->row_stride + column * d->column_stride);
}

static double product_at(const fg_prewritten_step *step, int64_t line, int64_t column)
{
    const fg_sparse_job *job = step->job;
    const fg_lines *lines = &job->lines;
    double sum = 0;
    for (int k = lines->starts[line]; k < lines->starts[line + 1]; k++)
        sum += load(step, &job->left, lines->sources ? lines->sources[k] : k, 0) *
               load(step, &job->right, lines->others[k], column);
    return sum;
}

static double gradient_at(const fg_prewritten_step *step, int64_t k)
{
    const fg_sparse_job *job = step->job;
    double sum = 0;
    for (int64_t column = 0; column < job->width; column++)
        sum += load(step, &job->left, job->rows[k], column) *
               load(step, &job->right, job->columns[k], column);
    return job->sign * sum;
}

static void run(const fg_prewritten_step *step, void *scratch)
{
    (void)scratch;
    const fg_sparse_job *job = step->job;
    const fg_dense *result = &job->result;
    for (int64_t i = 0; i < (job->is_gradient ? job->n_entries : job->lines.count); i++) {
        for (int64_t column = 0; column < (job->is_gradient ? 1 : job->width); column++)
            fg_host_store(result->data, step->dtype,
                          i * result->row_stride + column * result->column_stride,
                          job->is_gradient ? gradient_at(step, i) : product_at(step, i, column));
    }
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    return fg_run_reference(device, step, scratch, run);
}

const fg_implementation fg_sparse_reference = {NULL, NULL, launch};
