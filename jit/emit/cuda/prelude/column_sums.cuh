/* The gradients of per-column inputs, which are sums over all rows.
 *
 * A thread meets the same columns in each of its rows, and has running sums of its own for them: in
 * registers for its first turn, and in scratch memory for the others. At the end, bands are merged
 * up a tree, each node by the last block to reach it, so that no block has to read them all. */
#ifndef FG_JIT_CUDA_COLUMN_SUMS_CUH
#define FG_JIT_CUDA_COLUMN_SUMS_CUH

#include "finish.cuh"

/* The group of a row that this thread takes in a turn. */
INLINE i64 group_in_turn(const fg_row_geometry &g, i64 turn)
{
    return (blockIdx.x % g.chunks * g.turns + turn) * g.team + (threadIdx.x & (g.team - 1));
}

struct column_sums {
    typedef axis_sums::all all;
    static constexpr unsigned FAN_IN = 8;

    const fg_row_geometry &g;
    const unsigned band, chunk;
    axis_sums own; /* those of the first turn, until the bands are merged */

    /* One thread's sums and errors in scratch memory, beside those of its neighbours. */
    template <typename Real> struct slot {
        Real (*values)[2][FG_BLOCK_THREADS];

        __device__ Real &sum(int i) const
        {
            return values[i][0][threadIdx.x];
        }

        __device__ Real &error(int i) const
        {
            return values[i][1][threadIdx.x];
        }
    };

    /* What another block wrote must be read as volatile. */
    template <typename Real = real> __device__ slot<Real> slot_of(unsigned of_band, i64 turn) const
    {
        const i64 number = (of_band * g.chunks + chunk) * g.turns + turn;
        return {(Real(*)[2][FG_BLOCK_THREADS])g.scratch.axis_partials + number * AXIS_VALUES};
    }

    __device__ void store(unsigned of_band, i64 turn) const
    {
        const slot<real> to = slot_of(of_band, turn);
        all().each([&](int i) {
            to.sum(i) = own.sums[i];
            to.error(i) = own.errors[i];
        });
    }

    __device__ void clear()
    {
        own.clear();
        for (i64 turn = 1; turn < g.turns; turn++)
            store(band, turn);
    }

    __device__ void add_terms(i64 turn)
    {
        if (turn == 0) {
            own.add_terms();
            return;
        }
        const slot<real> to = slot_of(band, turn);
        all().each([&](int i) { add_compensated(to.sum(i), to.error(i), own.terms[i]); });
    }

    /* Sums one turn of `count` bands that are `spacing` apart. */
    __device__ void sum_bands(unsigned first, unsigned spacing, unsigned count, i64 turn)
    {
        own.clear();
        for (unsigned n = 0; n < count; n++) {
            const auto from = slot_of<volatile real>(first + n * spacing, turn);
            all().each([&](int i) { own.terms[i] = corrected(from.sum(i), from.error(i)); });
            own.add_terms();
        }
    }

    /* Whether this block has reached the root, and so sees every row's terms in band 0. */
    __device__ bool climb()
    {
        for (unsigned spacing = 1; spacing < g.bands; spacing *= FAN_IN) {
            const unsigned first = band & ~(spacing * FAN_IN - 1);
            const unsigned count = min((g.bands - first + spacing - 1) / spacing, FAN_IN);
            if (count == 1)
                continue;
            /* A band is the second child of only one node, so it can name that node's ticket. */
            if (!is_last_block(g.scratch.tickets + (first + spacing) * g.chunks + chunk, count))
                return false;
            for (i64 turn = 0; turn < g.turns; turn++) {
                sum_bands(first, spacing, count, turn);
                store(first, turn);
            }
        }
        return true;
    }

    /* For the whole block. */
    __device__ void finish(const arguments &a)
    {
        store(band, 0);
        if (!climb())
            return;
        for (i64 turn = 0; turn < g.turns; turn++) {
            sum_bands(0, 1, 1, turn);
            merge_threads(own, FG_BLOCK_THREADS - g.team);
            const i64 number = group_in_turn(g, turn);
            if (threadIdx.x < g.team && number < g.groups)
                finish_axis_sums(a, place{}.at_group(number, g.extents[0], false), own);
        }
    }
};

#endif
