#include "src/kernels/reference.h"
#include "src/kernels/sparse/editions.h"

static double load(const fg_pass *pass, const fg_dense *d, int64_t row, int64_t column)
{
    return fg_host_load(d->data, pass->signature->dtype,
                        row * d->row_stride + column * d->column_stride);
}

static double product_at(const fg_pass *pass, int64_t line, int64_t column)
{
    const fg_sparse_job *job = pass->job;
    const fg_lines *lines = &job->lines;
    double sum = 0;
    for (int k = lines->starts[line]; k < lines->starts[line + 1]; k++)
        sum += load(pass, &job->left, lines->sources ? lines->sources[k] : k, 0) *
               load(pass, &job->right, lines->others[k], column);
    return sum;
}

static double gradient_at(const fg_pass *pass, int64_t k)
{
    const fg_sparse_job *job = pass->job;
    double sum = 0;
    for (int64_t column = 0; column < job->width; column++)
        sum += load(pass, &job->left, job->rows[k], column) *
               load(pass, &job->right, job->columns[k], column);
    return job->sign * sum;
}

static void run(const fg_pass *pass, void *scratch)
{
    (void)scratch;
    const fg_sparse_job *job = pass->job;
    const fg_dense *result = &job->result;
    for (int64_t i = 0; i < (job->is_gradient ? job->n_entries : job->lines.count); i++) {
        for (int64_t column = 0; column < (job->is_gradient ? 1 : job->width); column++)
            fg_host_store(result->data, pass->signature->dtype,
                          i * result->row_stride + column * result->column_stride,
                          job->is_gradient ? gradient_at(pass, i) : product_at(pass, i, column));
    }
}

static fg_status launch(fg_device *device, const fg_pass *pass, void *scratch)
{
    return fg_run_reference(device, pass, scratch, run);
}

const fg_edition fg_sparse_reference = {NULL, NULL, launch};
