/* The grid of a pass with rows. These limits are reasoned, and have not been tuned on a GPU. */
#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/grid.h"

enum {
    FEW_BLOCKS = 128,   /* fewer leave some of a large GPU idle */
    MANY_BLOCKS = 1024, /* these fill it */

    TURNS = 4,

    /* A split costs a launch for each sweep, and each block then merges all of a row's chunks. */
    MIN_CHUNK_COLUMNS = 8192,
    MIN_CHUNKS = 4,
    MAX_CHUNKS = 512,

    /* Each team has sums of its own for every column, which must be worth merging. */
    MIN_SUMMED_ROWS = 4,
    MAX_COLUMN_SUM_BYTES = 32 << 20,
};

_Static_assert((int)MANY_BLOCKS <= (int)FG_TICKETS, "a block that sums columns may need a ticket");

/* Several turns share what a row spends on its own code and on shuffles, and have their loads in
 * flight together. But only one keeps sums over rows in registers. */
static int64_t team_for(const fg_pass *pass, int64_t groups)
{
    if (pass->kernel->footprint.n_sweeps == 0)
        return 1;
    return fg_threads_for(fg_divide_up(groups, pass->n_axis_sums ? 1 : TURNS));
}

static int64_t count_turns(const fg_row_geometry *g, int64_t chunks)
{
    return fg_greatest(fg_divide_up(g->groups, chunks * g->team), 1);
}

/* Of a block's sums over rows, and their rounding errors. */
static int64_t bytes_per_turn(const fg_grid_request *request)
{
    return 2 * request->real_bytes * request->pass->n_axis_sums * request->group * FG_BLOCK_THREADS;
}

/* The most blocks that could share the rows without splitting them. */
static int64_t most_bands(const fg_row_geometry *g, const fg_grid_request *request)
{
    int64_t bands = fg_divide_up(g->rows, FG_BLOCK_THREADS / g->team);
    if (request->pass->n_axis_sums) {
        bands = fg_least(fg_divide_up(bands, MIN_SUMMED_ROWS), MANY_BLOCKS);
        bands = fg_least(bands, MAX_COLUMN_SUM_BYTES / bytes_per_turn(request) / count_turns(g, 1));
    }
    return fg_greatest(fg_least(bands, request->most_blocks), 1);
}

static int64_t count_chunks(const fg_row_geometry *g, const fg_grid_request *request, int64_t bands)
{
    if (g->team < FG_BLOCK_THREADS || bands >= FEW_BLOCKS)
        return 1;
    const int64_t room = fg_least(MANY_BLOCKS, request->most_blocks) / bands;
    const int64_t chunks = fg_least(g->extents[0] / MIN_CHUNK_COLUMNS, fg_least(room, MAX_CHUNKS));
    return chunks < MIN_CHUNKS ? 1 : chunks;
}

/* One that all rows share is in the cache anyway. */
static bool varies_by_row(const fg_pass *pass, int slot)
{
    for (int axis = 1; axis < pass->rank; axis++) {
        if (pass->bindings[slot].strides[axis] != 0)
            return true;
    }
    return false;
}

static int64_t item_bytes(const fg_pass *pass, int slot)
{
    return fg_cuda_packed_bytes(pass->signature->parameters[slot]);
}

/* Gives the bytes that they have in one column. */
static int64_t choose_held_inputs(fg_row_geometry *g, const fg_grid_request *request)
{
    const fg_pass *pass = request->pass;
    uint32_t holdable = pass->kernel->footprint.holdable_inputs;
    int64_t bytes = 0;
    g->held_are_aligned = true;
    for (int slot = 0; slot < pass->signature->n_parameters; slot++, holdable >>= 1) {
        if (holdable & 1 && varies_by_row(pass, slot)) {
            g->held_inputs |= 1U << slot;
            bytes += item_bytes(pass, slot);
        } else if (!fg_is_written(pass->signature->parameters[slot])) {
            g->held_are_aligned &= fg_operand_is_aligned(pass, slot, request->group);
        }
    }
    return bytes;
}

/* Holds as many columns as leave room for a second block, which computes while the first loads.
 * Sweeps read the others again, mostly from the cache. row_holder.cuh has the same layout. */
static void hold_rows(fg_row_geometry *g, const fg_grid_request *request)
{
    const int64_t column_bytes = g->chunks == 1 ? choose_held_inputs(g, request) : 0;
    if (column_bytes == 0)
        return;
    const int64_t padding = (int64_t)FG_HELD_ROW_ALIGNMENT * __builtin_popcount(g->held_inputs);
    const int64_t room = fg_shared_room(request, 2) / (FG_BLOCK_THREADS / g->team) - padding;
    const int64_t fitting = fg_greatest(room, 0) / column_bytes;
    const int64_t unit = (int64_t)g->team * request->group;
    g->held_columns = (unsigned)(fitting >= g->extents[0] ? g->extents[0] : fitting / unit * unit);

    for (int slot = 0; slot < 32; slot++) {
        if (g->held_inputs >> slot & 1)
            g->held_bytes += (unsigned)fg_round_up(
                g->held_columns * item_bytes(request->pass, slot), FG_HELD_ROW_ALIGNMENT);
    }
}

void fg_plan_row_grid(fg_grid *grid, const fg_grid_request *request)
{
    const fg_pass *pass = request->pass;
    const fg_footprint *footprint = &pass->kernel->footprint;
    fg_row_geometry *g = &grid->geometry.rows;
    *g = (fg_row_geometry){.rows = pass->n_rows,
                           .groups = fg_divide_up(pass->extents[0], request->group),
                           .aligned = request->is_aligned};
    for (int axis = 0; axis < pass->rank; axis++)
        g->extents[axis] = pass->extents[axis];
    g->team = (unsigned)team_for(pass, g->groups);
    const int64_t bands = most_bands(g, request);
    g->chunks = (unsigned)count_chunks(g, request, bands);
    g->turns = count_turns(g, g->chunks);
    hold_rows(g, request);

    grid->shared_bytes = g->held_bytes * (FG_BLOCK_THREADS / g->team);
    const int64_t portions = fg_divide_up(g->rows, FG_BLOCK_THREADS / g->team) * g->turns;
    g->bands =
        (unsigned)(g->chunks > 1
                       ? bands
                       : fg_least(bands, fg_blocks_for(request, portions, grid->shared_bytes)));
    grid->blocks = g->bands * g->chunks;
    grid->axis_partials =
        fg_reserve(&grid->bytes, (size_t)(grid->blocks * g->turns * bytes_per_turn(request)));
    if (g->chunks > 1) {
        const int64_t partials = g->rows * footprint->n_row_reductions * g->chunks;
        grid->row_partials = fg_reserve(&grid->bytes, (size_t)(partials * request->real_bytes));
        grid->launches = footprint->n_sweeps;
    }
}
