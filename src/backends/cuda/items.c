/* The grid of a pass without rows. */
#include "src/backends/cuda/grid.h"

enum { MIN_AXIS_STEPS = 8 }; /* per thread, before a tile is worth cutting into chunks */

static void count_groups(fg_item_geometry *g, const fg_pass *pass, int group)
{
    g->columns = fg_greatest(pass->extents[0], 1); /* a sum over none still has a place to go */
    g->kept_groups = g->reduced_groups = 1;
    for (int axis = 0; axis < pass->rank; axis++) {
        const int64_t groups = fg_divide_up(pass->extents[axis], axis == 0 ? group : 1);
        g->groups[axis] = fg_greatest(groups, 1);
        *(pass->kept_axes >> axis & 1 ? &g->kept_groups : &g->reduced_groups) *= groups;
    }
}

/* Threads go to the reduced index, except for a warp's width along a kept innermost axis. */
static int64_t kept_threads(const fg_item_geometry *g, const fg_pass *pass)
{
    if (pass->n_axis_sums == 0)
        return 1;
    const int64_t spare = FG_BLOCK_THREADS / fg_threads_for(g->reduced_groups);
    return pass->kept_axes & 1 ? fg_greatest(spare, fg_least(fg_threads_for(g->kept_groups), 32))
                               : spare;
}

void fg_plan_item_grid(fg_grid *grid, const fg_grid_request *request)
{
    const fg_pass *pass = request->pass;
    fg_item_geometry *g = &grid->geometry.items;
    *g = (fg_item_geometry){
        .kept_axes = pass->kept_axes, .aligned = request->is_aligned, .in_place = pass->in_place};
    count_groups(g, pass, request->group);
    g->kept_threads = (unsigned)kept_threads(g, pass);
    g->tiles = fg_greatest(fg_divide_up(g->kept_groups, g->kept_threads), 1);

    const int64_t per_chunk =
        (int64_t)(FG_BLOCK_THREADS / g->kept_threads) * (pass->n_axis_sums ? MIN_AXIS_STEPS : 1);
    const int64_t most_chunks = fg_greatest(fg_divide_up(g->reduced_groups, per_chunk), 1);
    const int64_t blocks = fg_blocks_for(request, g->tiles * most_chunks, 0);
    g->chunks = (unsigned)fg_greatest(blocks / g->tiles, 1);
    grid->blocks = (unsigned)fg_least(g->tiles * g->chunks, blocks);

    const int64_t axis_bytes =
        request->real_bytes * pass->n_axis_sums * (pass->kept_axes & 1 ? request->group : 1);
    grid->axis_partials = fg_reserve(
        &grid->bytes, g->chunks > 1 ? (size_t)(axis_bytes * grid->blocks * g->kept_threads) : 0);
}
