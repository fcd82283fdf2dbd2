/* Turning a pass into CUDA launches: their grid, scratch memory and arguments. */
#ifndef FG_CUDA_GRID_H
#define FG_CUDA_GRID_H

#include "jit/cuda/geometry.h"
#include "src/runtime/backend.h"

enum {
    FG_MAX_BLOCKS = 4096, /* several waves of the largest GPUs, so the last matters little */
    FG_TICKETS = 1 + FG_MAX_BLOCKS / 2,
};

typedef union fg_geometry {
    fg_item_geometry items;
    fg_row_geometry rows;
} fg_geometry;

typedef struct fg_grid {
    fg_geometry geometry; /* less its addresses */
    unsigned blocks, launches;
    size_t argument_bytes;
    size_t total_partials, axis_partials, row_partials, arguments; /* offsets into the scratch */
    size_t bytes;                                                  /* of the scratch */
} fg_grid;

void fg_grid_plan(fg_grid *grid, const fg_pass *pass);

/* Whether every whole group of a packed operand can be moved by wide instructions. */
bool fg_grid_is_aligned(const fg_pass *pass, int group);

/* For one of the launches of a pass whose schedule is its grid. */
fg_geometry fg_grid_geometry(const fg_pass *pass, void *scratch, unsigned launch);

/* Writes grid->argument_bytes. */
void fg_grid_pack_arguments(const fg_pass *pass, char *out);

/* The two ways to deal out a pass. Each sets the geometry and the blocks, and reserves partials for
 * all but the totals. */

typedef struct fg_deal {
    const fg_pass *pass;
    int group;
    bool is_aligned;
    int64_t real_bytes, most_blocks;
} fg_deal;

void fg_deal_items(fg_grid *grid, const fg_deal *deal);
void fg_deal_rows(fg_grid *grid, const fg_deal *deal);

/* The least power of two that covers `count`, within one block. */
static inline int64_t fg_threads_for(int64_t count)
{
    int64_t threads = 1;
    while (threads < count && threads < FG_BLOCK_THREADS)
        threads *= 2;
    return threads;
}

#endif
