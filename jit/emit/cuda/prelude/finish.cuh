/* From sums to outputs, around the generated store_axis_sums() and finish(). */
#ifndef FG_JIT_CUDA_FINISH_CUH
#define FG_JIT_CUDA_FINISH_CUH

#include "reduce.cuh"

typedef accumulator<TOTAL_VALUES> total_sums;
typedef accumulator<AXIS_VALUES> axis_sums;

/* In a workspace, the totals come first, then the sums over axes, and then those of a row. */
constexpr int FIRST_AXIS_SUM = TOTAL_VALUES, FIRST_ROW_SUM = TOTAL_VALUES + AXIS_VALUES;

typedef span<0, FG_TOTALS> plain_totals;
typedef span<FG_TOTALS, TOTAL_VALUES - FG_TOTALS> scaled_totals;

INLINE void finish_axis_sums(const arguments &a, const place &at, axis_sums &own)
{
    span<0, FG_IS_MEAN * AXIS_RESULTS>().each([&](int i) {
        own.sums[i] = mean_of(own.sums[i], own.sums[AXIS_RESULTS + i], divisor_of(a));
    });
    store_axis_sums(a, at, own.sums);
}

INLINE bool are_finite(const total_sums &totals)
{
    bool all = true;
    plain_totals().each([&](int i) { all &= isfinite(totals.sums[i]); });
    return all;
}

/* A mean's scaled totals follow from the plain ones, unless those have overflowed. */
INLINE void derive_scaled(total_sums &totals)
{
    scaled_totals().each([&](int i) { totals.set(i, totals.sums[i - FG_TOTALS] * FG_SUM_SCALE); });
}

/* All threads get the same sums, and so take the same branch. */
INLINE void merge_totals(total_sums &totals)
{
    merge_neighbours(totals, plain_totals(), FG_BLOCK_THREADS);
    if (are_finite(totals))
        derive_scaled(totals);
    else
        merge_neighbours(totals, scaled_totals(), FG_BLOCK_THREADS);
}

/* For all threads of `count` blocks, of which this one is number `block`. */
INLINE void finish_totals(const fg_scratch &scratch, const arguments &a, locals &own,
                          total_sums &totals, unsigned block, unsigned count)
{
    if (!FG_FINISHES)
        return;

    /* A shared output may overwrite a shared input, so it waits for every thread to have read. */
    if (FG_TOTALS == 0)
        __syncthreads();
    merge_totals(totals);
    if (count > 1) {
        const team everyone = {FG_BLOCK_THREADS - 1, FG_BLOCK_THREADS, threadIdx.x};
        if (!collect_blocks(totals, everyone, (real *)scratch.total_partials, scratch.tickets,
                            block, count))
            return;
        merge_neighbours(totals, total_sums::all(), FG_BLOCK_THREADS);
    }
    if (threadIdx.x == 0) {
        finish(a, own, totals.sums);
        latch_any_fault(a);
    }
}

#endif
