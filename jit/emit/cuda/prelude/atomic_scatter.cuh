/* Fast mode's gradient of a gather. It needs no sort, but its last bits vary from run to run. */
#include "scatter.cuh"

extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS)
    fg_clear(const __grid_constant__ fg_scatter_batch batch)
{
    const fg_scatter_job &job = batch.jobs[blockIdx.y];
    const i64 entries = job.earlier ? 0 : (i64)job.n_keys * job.width;
    for (i64 i = blockIdx.x * FG_BLOCK_THREADS + threadIdx.x; i < entries;
         i += gridDim.x * FG_BLOCK_THREADS) {
        if (job.type == FG_SUMS_F64)
            ((double *)job.sums)[i] = 0;
        else
            ((float *)job.sums)[i] = 0;
    }
}

extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS)
    fg_add_terms(const __grid_constant__ fg_scatter_batch batch)
{
    const fg_scatter_job &job = batch.jobs[blockIdx.y];
    for (i64 i = blockIdx.x * FG_BLOCK_THREADS + threadIdx.x; i < (i64)job.n_units * job.width;
         i += gridDim.x * FG_BLOCK_THREADS) {
        const i64 unit = i / job.width, column = i % job.width;
        const i64 entry = (i64)job.keys[unit] * job.width + column;
        const real term = term_at(job, unit, column) * (FG_IS_MEAN ? 1 / divisor_of(job) : 1);
        if (job.type == FG_SUMS_F64)
            atomicAdd((double *)job.sums + entry, term);
        else
            atomicAdd((float *)job.sums + entry, term);
    }
}
