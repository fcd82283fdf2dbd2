/* How a pass without rows is cut into tiles, and tiles into tasks for threads.
 *
 * Tiles have a kept index, over the axes that FG_SCOPE_AXES outputs keep, and a reduced index over
 * the others. A task is a run of whole kept tiles, or else one chunk of one. Threads and addresses
 * have no say in any of this, so they have none in the order of the sums. */
#include "src/backends/cpu/tiling.h"

#include "src/backends/cpu/compiler.h"
#include "src/runtime/device/host.h"

enum {
    MIN_THREADED_TASKS = 4,    /* fewer take no longer than waking a thread */
    STREAMED_BYTES = 16 << 20, /* outputs as large would only push the inputs out of the cache */
    MAX_PLAIN_TERMS = FG_TILE_VECTORS,
};

int fg_lanes(const fg_pass *pass, const fg_isa *isa)
{
    return isa->vector_bytes >> (pass->signature->dtype == FG_F32 ? 2 : 3);
}

void fg_choose_vector_axis(fg_pass *pass, const fg_isa *isa)
{
    if (2 * pass->extents[0] >= fg_lanes(pass, isa) || pass->rank == 1)
        return;
    int longest = 1;
    for (int axis = 2; axis < pass->rank; axis++)
        longest = pass->extents[axis] > pass->extents[longest] ? axis : longest;
    fg_pass_move_inward(pass, longest);
}

static bool gathers(const fg_pass *pass)
{
    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        const fg_parameter p = pass->signature->parameters[slot];
        if (p.scope == FG_SCOPE_ITEM && p.access == FG_STRIDED && p.role != FG_ROLE_INDEX)
            return true;
    }
    return false;
}

/* Tiles are wide, for the prefetcher's sake. But an operand that runs across the vectors has the
 * next lines in the cache lines just fetched, so then a tile takes those lines too. */
static void shape_tiles(fg_tiling *t, const fg_pass *pass)
{
    const int64_t lines = fg_greatest(pass->extents[1], 1);
    int64_t vectors = FG_TILE_VECTORS;
    if (lines > 1 && gathers(pass))
        vectors /= fg_least(lines, 16);
    t->tile[0] = fg_greatest(fg_least(pass->extents[0], vectors * t->lanes), 1);
    vectors = fg_divide_up(t->tile[0], t->lanes);
    t->tile[1] = lines == 1 ? 1 : fg_least(lines, FG_TILE_VECTORS / vectors);

    t->kept_tiles = t->reduced_tiles = 1;
    for (int axis = 0; axis < pass->rank; axis++) {
        t->tiles[axis] =
            axis < 2 ? fg_divide_up(pass->extents[axis], t->tile[axis]) : pass->extents[axis];
        *(pass->kept_axes >> axis & 1 ? &t->kept_tiles : &t->reduced_tiles) *= t->tiles[axis];
    }

    const bool keeps_innermost = pass->kept_axes & 1, keeps_lines = pass->kept_axes & 2;
    const int line_width = keeps_innermost ? (int)vectors * t->lanes : 1;
    t->axis_line_step = keeps_lines ? line_width : 0;
    t->axis_width = line_width * (keeps_lines ? (int)t->tile[1] : 1);
    t->tiles_per_flush =
        keeps_innermost ? MAX_PLAIN_TERMS / (keeps_lines ? 1 : (int)t->tile[1]) : 1;
}

int fg_workers_for(int64_t n_tasks, double cost, int n_threads)
{
    return n_tasks > 1 && cost >= MIN_THREADED_TASKS * FG_TASK_COST
               ? (int)fg_least(n_threads, n_tasks)
               : 1;
}

static void deal_tasks(fg_tiling *t, const fg_pass *pass, int n_threads)
{
    const int64_t tile_cost = (int64_t)pass->kernel->footprint.cost * FG_TILE_VECTORS;
    const int64_t reduced = fg_greatest(t->reduced_tiles, 1), tiles = t->kept_tiles * reduced;
    int64_t per_task = 1;
    if (tiles > 1)
        per_task =
            fg_greatest(fg_divide_up(FG_TASK_COST, tile_cost), fg_divide_up(tiles, FG_MAX_TASKS));

    t->reduced_per_task = fg_greatest(per_task, t->tiles_per_flush);
    t->chunks = fg_divide_up(reduced, t->reduced_per_task);
    t->kept_per_task = fg_greatest(fg_divide_up(per_task, reduced), 1);
    t->n_tasks = fg_divide_up(t->kept_tiles, t->kept_per_task) * t->chunks;

    t->n_workers = fg_workers_for(t->n_tasks, (double)tiles * (double)tile_cost, n_threads);
}

bool fg_should_stream(const fg_pass *pass, int lanes)
{
    if (pass->in_place || pass->count < STREAMED_BYTES / 64)
        return false;
    double bytes = 0;
    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        const fg_parameter p = pass->signature->parameters[slot];
        if (!fg_is_written(p) || p.scope != FG_SCOPE_ITEM || p.access == FG_STRIDED)
            continue;
        const bool leads = p.access == FG_CONTIGUOUS || p.component == 0;
        if (leads && !fg_pass_is_aligned(pass, slot, (size_t)lanes * fg_dtype_bytes(p.dtype)))
            return false;
        bytes += (double)pass->count * (double)fg_dtype_bytes(p.dtype);
    }
    return bytes >= STREAMED_BYTES;
}

static size_t place_scratch(fg_tiling *t, const fg_pass *pass, const fg_isa *isa)
{
    const fg_cpu_kernel *kernel = &((const fg_cpu_code *)pass->kernel->code)->kernel;
    const size_t n_totals = pass->kernel->footprint.n_totals, n_tasks = (size_t)t->n_tasks;
    const size_t n_outputs = (size_t)pass->n_axis_sums,
                 axis_values = n_outputs * (size_t)t->axis_width;
    const int64_t most_rows = fg_greatest(t->kept_per_task * t->reduced_per_task, t->n_tasks);

    t->worker_bytes = 0;
    t->carried = fg_reserve(&t->worker_bytes, kernel->carried_bytes);
    t->terms = fg_reserve(&t->worker_bytes, fg_tile_term_bytes(pass, t->lanes));
    t->axis_sums =
        fg_reserve(&t->worker_bytes, n_outputs * FG_TILE_VECTORS * (size_t)isa->vector_bytes);
    t->total_levels = fg_reserve(&t->worker_bytes, fg_cascade_bytes(n_totals, most_rows));
    t->axis_levels = fg_reserve(&t->worker_bytes, fg_cascade_bytes(axis_values, most_rows));

    size_t bytes = 0;
    t->shared = fg_reserve(&bytes, kernel->shared_bytes + 1);
    t->task_totals = fg_reserve(&bytes, n_tasks * n_totals * sizeof(double));
    t->task_axis_sums =
        fg_reserve(&bytes, t->chunks > 1 ? n_tasks * axis_values * sizeof(double) : 0);
    t->workers = fg_reserve(&bytes, (size_t)t->n_workers * t->worker_bytes);
    return bytes;
}

size_t fg_tile_pass(fg_tiling *tiling, const fg_pass *pass, const fg_isa *isa, int n_threads)
{
    tiling->lanes = fg_lanes(pass, isa);
    shape_tiles(tiling, pass);
    deal_tasks(tiling, pass, n_threads);
    tiling->streams = fg_should_stream(pass, tiling->lanes);
    return place_scratch(tiling, pass, isa);
}
