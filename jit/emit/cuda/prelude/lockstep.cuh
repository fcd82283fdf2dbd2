/* Adding to the dense gradients that are not direct, with the same bits on every run.
 *
 * Each warp has a copy of their sums in f64, which dense_sums.cuh merges afterwards. Its lanes take
 * the steps of users' loops together, so that they meet at each addition. Those with the same
 * offset add up their terms in a fixed tree, and the first of them adds that to the copy.
 *
 * If each item has entries of its own, one copy serves all warps. In fast mode they may share any
 * copy, and so add atomically. */
#ifndef FG_JIT_CUDA_LOCKSTEP_CUH
#define FG_JIT_CUDA_LOCKSTEP_CUH

#include "jit/ir/geometry.h"
#include "scalar.cuh"

#define FG_LANE (threadIdx.x % FG_WARP_THREADS)

INLINE i64 warp_in_grid()
{
    return ((i64)blockIdx.x * blockDim.x + threadIdx.x) / FG_WARP_THREADS;
}

#if FG_SUMS_DENSE_COPIES

/* Some lanes of a warp that run the same code. They must all make each call. */
struct lockstep {
    static constexpr unsigned ALL_LANES = 0xffffffff;

    unsigned lanes;
    bool adds; /* If not, this lane only repeats what another computes. */

    /* For the whole warp. Its lanes then see all that any of them has added. */
    INLINE lockstep of_warp()
    {
        __syncwarp();
        return {ALL_LANES, true};
    }

    /* Drops the lanes that do not stay, and tells whether this one does. */
    __device__ __forceinline__ bool keeps(bool stays)
    {
        lanes = __ballot_sync(lanes, stays);
        return stays;
    }

    __device__ __forceinline__ lockstep adding_if(bool condition) const
    {
        return {lanes, condition};
    }

    __device__ __forceinline__ bool any(bool holds) const
    {
        return __any_sync(lanes, holds);
    }

    /* A lane whose item has no such step has the term 0, and an offset that is left out of account.
     */
    __device__ __forceinline__ void add(const fg_dense_copies &copies, integer offset,
                                        real term) const
    {
        const unsigned warp = warp_in_grid();
        double *sums =
            copies.sums + (FG_IS_FAST ? warp % (unsigned)copies.count : warp) * copies.stride;
        const bool has_term = adds && term != 0;
        const unsigned givers = __ballot_sync(lanes, has_term);
        if (!givers)
            return;
        const unsigned first = __ffs(givers) - 1;
        const integer first_offset = __shfl_sync(lanes, offset, first);
        if (lanes == ALL_LANES && !any(has_term && offset != first_offset)) {
            real sum = has_term ? term : 0;
#pragma unroll
            for (unsigned distance = 1; distance < FG_WARP_THREADS; distance *= 2)
                sum += __shfl_xor_sync(ALL_LANES, sum, distance);
            if (FG_LANE == first)
                deposit(sums + offset, sum);
        } else if (has_term) {
            add_by_offset(givers, sums, offset, term);
        }
        __syncwarp(lanes);
    }

  private:
    INLINE void deposit(double *sum, real term)
    {
        if (FG_IS_FAST)
            atomicAdd(sum, (double)term);
        else
            *sum += term;
    }

    INLINE unsigned lanes_alike(unsigned givers, integer offset)
    {
#if __CUDA_ARCH__ >= 700
        return __match_any_sync(givers, offset);
#else
        unsigned alike = 0;
        for (unsigned rest = givers; rest; rest &= rest - 1)
            alike |= __shfl_sync(givers, offset, __ffs(rest) - 1) == offset ? rest & -rest : 0;
        return alike;
#endif
    }

    /* In each round, a lane takes over the sum of the next with its offset, and every second drops
     * out. */
    static __device__ __noinline__ void add_by_offset(unsigned givers, double *sums, integer offset,
                                                      real sum)
    {
        const unsigned alike = lanes_alike(givers, offset);
        const unsigned rank = __popc(alike & ((1U << FG_LANE) - 1));
        unsigned later = alike & ~1U << FG_LANE;
        for (unsigned bit = 1; __any_sync(givers, later); bit *= 2) {
            const real next = __shfl_sync(givers, sum, later ? __ffs(later) - 1 : FG_LANE);
            sum += later ? next : 0;
            later &= __ballot_sync(givers, !(rank & bit));
        }
        if (rank == 0)
            deposit(sums + offset, sum);
    }
};

#else

/* Without such gradients, lanes need not wait for each other. */
struct lockstep {
    INLINE lockstep of_warp()
    {
        return {};
    }

    INLINE bool keeps(bool stays)
    {
        return stays;
    }

    INLINE lockstep adding_if(bool)
    {
        return {};
    }
};

#endif

#endif
