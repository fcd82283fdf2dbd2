/* The entry points and the driver. Either items.cuh or rows.cuh has mapped the loops onto threads.
 */
#include "jit/ir/geometry.h"

INLINE void run(const geometry &g, const arguments &a)
{
    own_locals storage;
    locals &own = storage.of(a);
    setup(a, own);
    /* A lone item or row may overwrite a shared input, so all threads must first have read that. */
    if (has_one_writer(g))
        __syncthreads();
    run_loops(g, a, own);
}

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
