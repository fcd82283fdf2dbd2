/* The loops of a call with rows, around the generated row_code<N> and item_loop<N>. Every member of
 * a row's team runs the row code, so only reductions pass between threads. jit/ir/geometry.h says
 * who does what. */
#include "column_sums.cuh"
#include "row_sums.cuh"

typedef fg_row_geometry geometry;

/* What a thread has from row to row. */
struct worker {
    const geometry &g;
    locals &own;
    column_sums columns;
    total_sums totals;
};

/* Teams past the last row only keep the others company at shuffles and barriers. */
struct row_place {
    place at;
    i64 number;
    bool exists;
};

INLINE row_place locate(const geometry &g, i64 number)
{
    row_place here = {{}, number, number < g.rows};
    unsigned long long rest = number;
#pragma unroll
    for (int axis = 1; axis < FG_RANK; axis++) {
        const unsigned long long outer = axis == FG_RANK - 1 ? 0 : rest / g.extents[axis];
        here.at.index[axis] = rest - outer * g.extents[axis];
        rest = outer;
    }
    return here;
}

template <int N> constexpr bool SUMS_COLUMNS = FG_AXIS_SUMS &&N == FG_SWEEPS - 1;

/* The groups whose loads a thread has in flight at a time. Each takes a copy of the sweep's code.
 */
template <int N> constexpr __device__ int batch_size()
{
    constexpr int MOST_BYTES = 64, MOST_GROUPS = 4;
    constexpr int FITTING = MOST_BYTES / sizeof(typename item_loop<N>::operands);
    return !FG_IS_CHEAP || SUMS_COLUMNS<N> ? 1 : FITTING < MOST_GROUPS ? FITTING : MOST_GROUPS;
}

/* One thread's way along a row. It loads operands from `sources`, which may be the held ones. */
template <int N> struct sweeper {
    typedef typename item_loop<N>::operands operands;

    worker &w;
    const arguments &a;
    row_sums<item_loop<N>> &sums;
    const place &row_at;
    i64 number = group_in_turn(w.g, 0), turn = 0;

    __device__ __forceinline__ void run_group(const place &at, const operands &in)
    {
        sums.add_group([&](reals terms, real(*exponents)[FG_GROUP]) {
            item_loop<N>::run(a, w.own, at, in, terms, exponents,
                              SUMS_COLUMNS<N> ? w.columns.own.clear_terms() : reals());
        });
        if (SUMS_COLUMNS<N>)
            w.columns.add_terms(turn++);
    }

    /* Only for a team of the whole block, so that a batch's addresses differ by constants. */
    __device__ __forceinline__ void run_batches(const arguments &sources, bool is_aligned, i64 end)
    {
        constexpr int BATCH = batch_size<N>(), STRIDE = FG_BLOCK_THREADS;
#pragma unroll 1
        for (; number + (BATCH - 1) * STRIDE < end; number += BATCH * STRIDE) {
            operands in[BATCH];
            const auto load_batch = [&](bool is_packed) {
#pragma unroll
                for (int n = 0; n < BATCH; n++)
                    in[n] = item_loop<N>::load(
                        sources, w.own, row_at.at_whole_group(number + n * STRIDE, is_packed));
            };
            /* A branch for each load would keep it from starting before the last had ended. */
            if (is_aligned)
                load_batch(true);
            else
                load_batch(false);
#pragma unroll
            for (int n = 0; n < BATCH; n++)
                run_group(row_at.at_whole_group(number + n * STRIDE, w.g.aligned), in[n]);
        }
    }

    __device__ __forceinline__ void run_until(const arguments &sources, bool is_aligned, i64 end)
    {
        const i64 columns = w.g.extents[0];
        if constexpr (batch_size<N>() > 1) {
            if (w.g.team == FG_BLOCK_THREADS)
                run_batches(sources, is_aligned, min(end, columns / FG_GROUP));
        }
        lockstep warp = row_at.warp;
#pragma unroll 1
        for (; warp.keeps(number < end); number += w.g.team) {
            const operands in =
                item_loop<N>::load(sources, w.own, row_at.at_group(number, columns, is_aligned));
            run_group(row_at.at_group(number, columns, w.g.aligned).among(warp), in);
        }
    }

    /* The loop lets one copy of the code serve the columns that are held, and then the others. */
    __device__ __forceinline__ void run(const arguments &held)
    {
        const geometry &g = w.g;
        const i64 row_end = min(group_in_turn(g, g.turns), g.groups);
        if constexpr (FG_HOLDS_ROWS) {
            arguments sources = held;
            bool is_aligned = g.held_are_aligned;
            i64 end = (g.held_columns + FG_GROUP - 1) / FG_GROUP;
#pragma unroll 1
            for (; number < row_end; sources = a, is_aligned = g.aligned, end = row_end)
                run_until(sources, is_aligned, end);
        } else {
            run_until(a, g.aligned, row_end);
        }
    }
};

/* The last row code writes the row's results, so only one thread runs it. */
INLINE void close_row(worker &w, const arguments &a, const place &at, reals reduced)
{
    row_code<FG_SWEEPS>::run(a, w.own, at, reduced, w.totals.clear_terms());
    w.totals.add_terms();
}

/* Split rows. A launch leaves each chunk's reductions in memory, and later ones replay the row
 * code.
 */

template <int N> INLINE volatile real *partials_of(const geometry &g, const row_place &here)
{
    return (real *)g.scratch.row_partials +
           (here.number * FG_ROW_REDUCTIONS + item_loop<N>::FIRST) * g.chunks;
}

template <int N> INLINE void save_chunk(const geometry &g, const row_place &here, reals reduced)
{
    span<0, item_loop<N>::REDUCTIONS>().each(
        [&](int i) { partials_of<N>(g, here)[i * g.chunks + blockIdx.x % g.chunks] = reduced[i]; });
}

/* Each of `size` neighbours adds a share of the chunks. */
template <int N>
INLINE void add_chunks(const geometry &g, row_sums<item_loop<N>> &sums, const row_place &here,
                       unsigned size)
{
#pragma unroll 1
    for (unsigned chunk = threadIdx.x & (size - 1); chunk < g.chunks; chunk += size)
        sums.add_chunk(partials_of<N>(g, here) + chunk, g.chunks);
}

template <int N>
INLINE void replay_row(worker &w, const arguments &a, const row_place &here, reals reduced)
{
    if constexpr (N == FG_SWEEPS) {
        close_row(w, a, here.at, reduced);
    } else {
        row_code<N>::run(a, w.own, here.at, reduced, reals());
        row_sums<item_loop<N>> sums(a);
        add_chunks<N>(w.g, sums, here, 1);
        replay_row<N + 1>(w, a, here, sums.merge(1));
    }
}

INLINE bool leads_team(const geometry &g)
{
    return (threadIdx.x & (g.team - 1)) == 0;
}

/* From row code N on: to the end, or for a split row through this launch's sweep. */
template <int N>
INLINE void run_row(worker &w, const arguments &a, const arguments &held, const row_place &here,
                    reals reduced)
{
    const geometry &g = w.g;
    lockstep warp = lockstep::of_warp();
    if constexpr (N == FG_SWEEPS) {
        /* A row's output may overwrite an input that every member reads. */
        if (g.team > FG_WARP_THREADS)
            __syncthreads();
        else
            __syncwarp();
        if (warp.keeps(here.exists) && warp.keeps(leads_team(g)))
            close_row(w, a, here.at.among(warp), reduced);
    } else {
        row_sums<item_loop<N>> sums(a);
        if (warp.keeps(here.exists)) {
            /* Only one run of a row's code adds to dense sums. For a split row, that is the replay.
             */
            const lockstep once = warp.adding_if(leads_team(g) && g.chunks == 1);
            row_code<N>::run(a, w.own, here.at.among(once), reduced, reals());
            if (N < g.sweep)
                add_chunks<N>(g, sums, here, FG_BLOCK_THREADS);
            else
                sweeper<N>{w, a, sums, here.at.among(warp)}.run(held);
        }
        const reals next = sums.merge(g.team);
        if (g.chunks == 1 || N < g.sweep)
            run_row<N + 1>(w, a, held, here, next);
        else if (threadIdx.x == 0)
            save_chunk<N>(g, here, next);
    }
}

INLINE void hold_and_run_row(worker &w, const arguments &a, const row_place &here)
{
#if FG_HOLDS_ROWS
    arguments held = a;
    row_holder holder(w.g, here.at, here.exists);
    hold_inputs(held, holder);
    holder.wait();
    run_row<0>(w, a, held, here, reals());
#else
    run_row<0>(w, a, a, here, reals());
#endif
}

INLINE bool has_one_writer(const geometry &g)
{
    return g.rows == 1;
}

INLINE void run_loops(const geometry &g, const arguments &a, locals &own)
{
    const unsigned band = blockIdx.x / g.chunks, teams = FG_BLOCK_THREADS / g.team;
    const bool is_split = g.chunks > 1, is_last_launch = !is_split || g.sweep == FG_SWEEPS - 1;
    worker w = {g,
                own,
                {g, band, blockIdx.x % g.chunks, axis_sums(room_for_sums(a, FIRST_AXIS_SUM))},
                total_sums(room_for_sums(a, 0))};

    w.totals.clear();
    if (FG_AXIS_SUMS && is_last_launch)
        w.columns.clear();
    for (i64 first = band * teams; first < g.rows; first += g.bands * teams)
        hold_and_run_row(w, a, locate(g, first + threadIdx.x / g.team));
    if (!is_last_launch)
        return;
    if (FG_AXIS_SUMS)
        w.columns.finish(a);

    /* One block closes all split rows, so that the totals do not depend on which it is. */
    if (is_split && !is_last_block(g.scratch.tickets, gridDim.x))
        return;
    lockstep warp = lockstep::of_warp();
    for (i64 number = threadIdx.x; is_split && warp.keeps(number < g.rows);
         number += FG_BLOCK_THREADS) {
        row_place here = locate(g, number);
        here.at.warp = warp;
        replay_row<0>(w, a, here, reals());
    }
    finish_totals(g.scratch, a, own, w.totals, band, is_split ? 1 : g.bands);
}
