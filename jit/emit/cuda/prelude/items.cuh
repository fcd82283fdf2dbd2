/* The loops of a call without rows, around the generated item_loop<0>. Values, gradients and all
 * their sums take one launch. geometry.h says which thread does what. */
#include "finish.cuh"

typedef fg_item_geometry geometry;

INLINE place locate(const geometry &g, unsigned long long kept, unsigned long long reduced)
{
    place at = {};
#pragma unroll
    for (int axis = 0; axis < FG_RANK; axis++) {
        const bool is_kept = FG_AXIS_SUMS && (g.kept_axes >> axis & 1);
        const unsigned long long rest = is_kept ? kept : reduced;
        const unsigned long long outer = axis == FG_RANK - 1 ? 0 : rest / g.groups[axis];
        at.index[axis] = rest - outer * g.groups[axis];
        kept = is_kept ? outer : kept;
        reduced = is_kept ? reduced : outer;
    }
    return at.at_group(at.index[0], g.columns, g.aligned);
}

/* Neighbouring threads go along the innermost axis, whether it is kept or reduced. */
INLINE team reducing_team(unsigned kept_threads, unsigned *kept_thread)
{
    const unsigned size = FG_BLOCK_THREADS / kept_threads;
    if (FG_KEEPS_INNERMOST) {
        *kept_thread = threadIdx.x % kept_threads;
        return {(size - 1) * kept_threads, size, threadIdx.x / kept_threads};
    }
    *kept_thread = threadIdx.x / size;
    return {size - 1, size, threadIdx.x % size};
}

/* Merges a tile's sums over axes across threads and chunks. The whole block must call it. */
INLINE void finish_tile(const geometry &g, const arguments &a, axis_sums &own, const team &reducers,
                        i64 tile, i64 kept)
{
    merge_threads(own, reducers.bits);
    if (g.chunks > 1) {
        real *partials = (real *)g.scratch.axis_partials + kept * AXIS_VALUES * g.chunks;
        if (!collect_blocks(own, reducers, partials, g.scratch.tickets + 1 + tile,
                            blockIdx.x % g.chunks, g.chunks))
            return;
        merge_threads(own, reducers.bits);
    }
    if (reducers.member == 0 && kept < g.kept_groups)
        finish_axis_sums(a, locate(g, kept, 0), own);
}

/* Adds up this thread's terms of some totals. Unless those are the scaled ones, it also writes all
 * other results, and then the whole block must call it. */
template <bool IS_SCALED>
INLINE void run_tiles(const geometry &g, const arguments &a, locals &own, total_sums &totals)
{
    typedef item_loop<IS_SCALED> loop;
    const span<IS_SCALED * FG_TOTALS, FG_TOTALS> wanted;
    const unsigned kept_threads = FG_AXIS_SUMS ? g.kept_threads : 1;
    const unsigned chunk = blockIdx.x % g.chunks;
    unsigned kept_thread;
    const team reducers = reducing_team(kept_threads, &kept_thread);
    axis_sums of_tile(room_for_sums(a, FIRST_AXIS_SUM));

    totals.clear(wanted);
    for (i64 tile = blockIdx.x / g.chunks; tile < g.tiles; tile += gridDim.x / g.chunks) {
        const i64 kept = tile * kept_threads + kept_thread;
        const i64 end = kept < g.kept_groups ? g.reduced_groups : 0;
        of_tile.clear();
        lockstep warp = IS_SCALED ? lockstep() : lockstep::of_warp();
        for (i64 r = chunk * reducers.size + reducers.member;
             IS_SCALED ? r < end : warp.keeps(r < end); r += g.chunks * reducers.size) {
            const place at = locate(g, kept, r).among(warp);
            const reals terms = totals.clear_terms(wanted);
            const reals axis_terms = IS_SCALED ? reals() : of_tile.clear_terms();
            loop::run(a, own, at, loop::load(a, own, at), terms, nullptr, axis_terms);
            if (!IS_SCALED)
                of_tile.add_terms();
            totals.add_terms(wanted);
        }
        if (!FG_AXIS_SUMS)
            break;
        if (!IS_SCALED)
            finish_tile(g, a, of_tile, reducers, tile, kept);
    }
    totals.fold_errors(wanted);
}

#if FG_IS_MEAN && FG_TOTALS > 0
/* A thread whose totals overflow goes over its items again for the scaled ones, with item_loop<1>.
 * In place it cannot, and so takes those first. The loop lets one copy of the code serve both
 * orders. */
INLINE void run_all(const geometry &g, const arguments &a, locals &own, total_sums &totals)
{
    totals.clear();
#pragma unroll 1
    for (int round = 0; round < 2; round++) {
        if (round == g.in_place)
            run_tiles<false>(g, a, own, totals);
        else if (g.in_place || !are_finite(totals))
            run_tiles<true>(g, a, own, totals);
        else
            derive_scaled(totals);
    }
}
#else
INLINE void run_all(const geometry &g, const arguments &a, locals &own, total_sums &totals)
{
    run_tiles<false>(g, a, own, totals);
}
#endif

INLINE bool has_one_writer(const geometry &g)
{
    return g.kept_groups * g.reduced_groups == 1;
}

INLINE void run_loops(const geometry &g, const arguments &a, locals &own)
{
    total_sums totals(room_for_sums(a, 0));
    run_all(g, a, own, totals);
    finish_totals(g.scratch, a, own, totals, blockIdx.x, gridDim.x);
}
