#include "src/backends/interp/interp.h"
#include "src/runtime/device/host.h"

size_t fg_plain_scatter_bytes(const fg_scatter *job)
{
    return (size_t)job->n_keys * sizeof(long double);
}

void fg_plain_scatter(const fg_scatter *job, fg_dtype term_dtype, double divisor, void *scratch)
{
    long double *sums = scratch;
    for (int64_t i = 0; job->n_keys > 0 && i < job->width; i++) {
        for (int64_t key = 0; key < job->n_keys; key++)
            sums[key] =
                job->earlier ? fg_host_load(job->earlier, term_dtype, key * job->width + i) : 0;
        for (int64_t unit = 0; unit < job->n_units; unit++)
            sums[job->keys[unit]] += fg_host_load(job->terms, term_dtype,
                                                  unit * job->unit_stride + i * job->term_stride) /
                                     (long double)divisor;
        for (int64_t key = 0; key < job->n_keys; key++)
            fg_host_store(job->sums, job->dtype, key * job->width + i, (double)sums[key]);
    }
}
