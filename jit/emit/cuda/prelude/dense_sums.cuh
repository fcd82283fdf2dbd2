/* From the copies that lockstep.cuh has filled to one dense gradient, in a fixed order. A block
 * takes a warp's width of entries at a time, and each of its warps a share of their copies. */
#include "halves.cuh"
#include "reduce.cuh"
#include "scatter_job.h"

INLINE void store_entry(void *gradient, fg_sum_type type, i64 entry, double sum)
{
    if (type == FG_SUMS_F64)
        ((double *)gradient)[entry] = sum;
    else if (type == FG_SUMS_F32)
        ((float *)gradient)[entry] = sum;
    else if (type == FG_SUMS_F16)
        ((f16 *)gradient)[entry] = sum;
    else
        ((bf16 *)gradient)[entry] = sum;
}

extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS)
    fg_sum_copies(const fg_dense_copies copies, void *gradient, fg_sum_type type, i64 size)
{
    __shared__ double shares[WARPS_PER_BLOCK][FG_WARP_THREADS];
    const unsigned warp = threadIdx.x / FG_WARP_THREADS;
    if (copies.count == 1) {
        for (i64 entry = blockIdx.x * FG_BLOCK_THREADS + threadIdx.x; entry < size;
             entry += gridDim.x * FG_BLOCK_THREADS)
            store_entry(gradient, type, entry, copies.sums[entry]);
        return;
    }
    for (i64 first = blockIdx.x * FG_WARP_THREADS; first < size;
         first += gridDim.x * FG_WARP_THREADS) {
        const i64 entry = first + FG_LANE;
        double sum = 0;
        for (unsigned copy = warp; entry < size && copy < copies.count; copy += WARPS_PER_BLOCK)
            sum += copies.sums[copy * copies.stride + entry];
        shares[warp][FG_LANE] = sum;
        __syncthreads();
        if (warp == 0 && entry < size) {
            for (int other = 1; other < WARPS_PER_BLOCK; other++)
                sum += shares[other][FG_LANE];
            store_entry(gradient, type, entry, sum);
        }
        __syncthreads();
    }
}
