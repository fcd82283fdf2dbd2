/* The entry points, for the run() of items.cuh or rows.cuh. */
#include "jit/ir/geometry.h"

/* Asking for few resident blocks keeps ptxas from spilling to make room for more. Left alone, it
 * would spend over half of the registers on the batches of a cheap sweep. */
constexpr int LEAST_RESIDENT = FG_SWEEPS > 0 && FG_IS_CHEAP &&FG_BITS == 32 ? 2 : 1;

#if FG_ARGUMENTS_IN_MEMORY
extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS, LEAST_RESIDENT)
    fg_kernel(const geometry g, const arguments *__restrict__ a)
{
    run(g, *a);
}
#else
extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS, LEAST_RESIDENT)
    fg_kernel(const geometry g, const arguments a)
{
    run(g, a);
}
#endif

extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS)
    fg_copy_arguments(i64 *to, const __grid_constant__ fg_argument_piece piece)
{
    if (FG_ARGUMENTS_IN_MEMORY)
        to[threadIdx.x] = piece.words[threadIdx.x];
}
