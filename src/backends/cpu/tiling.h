/* Cutting a pass into tiles and tasks, and running them.
 *
 * A tile is the block of items that one call of a kernel's function covers. Each tile has a kept
 * index, over the axes that FG_SCOPE_AXES outputs keep, and a reduced index over the others. A task
 * is what a thread takes at a time: either all the tiles of a run of kept indices, or one split of
 * the tiles of a single one. Tiles and tasks follow from the shapes alone, so neither threads nor
 * addresses affect the order of a sum. */
#ifndef FG_BACKENDS_CPU_TILING_H
#define FG_BACKENDS_CPU_TILING_H

#include "jit/ir/tile.h"
#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/workers.h"
#include "src/runtime/device/backend.h"

enum {
    FG_TASK_COST = 40000, /* A task has at least this many instructions: some microseconds. */
    FG_MAX_TASKS = 256,   /* This bounds the scratch memory, give or take a factor of two. */
};

static inline const fg_cpu_kernel *fg_cpu_kernel_of(const fg_pass *pass)
{
    return &((const fg_cpu_code *)pass->kernel->code)->kernel;
}

static inline int fg_lanes(const fg_pass *pass, const fg_isa *isa)
{
    return isa->vector_bytes >> (pass->signature->dtype == FG_F32 ? 2 : 3);
}

/* The shape of a tile. This holds all that differs between passes with rows and without. */

typedef struct fg_tile_shape {
    int64_t extents[2]; /* A tile has these along the two innermost axes, and 1 along the rest. */
    int64_t counts[2];  /* There are this many tiles along those two axes. */
    int64_t cost;       /* A tile takes about this many instructions. */

    /* The kernel's functions run in turn on each tile. Those with odd numbers are sweeps. */
    int n_functions;
    bool starts_safe; /* The first run is already a safe one: see fg_tile. */

    /* Totals have a term for each place along this axis, on one line or on all of a tile's. */
    int term_axis;
    bool terms_fill_lines;

    /* Each FG_SCOPE_AXES output has `axis_spacing` sums in a tile, of which it uses `axis_width`.
     * The kernel adds to them for `tiles_per_flush` tiles, before they are added pairwise. */
    int64_t axis_spacing, axis_width, axis_line_stride, tiles_per_flush;

    int64_t min_task_tiles; /* The tiles of one kept index are not split finer than this. */
    int64_t max_tasks;

    /* With several chunks of columns, threads share each sweep of a tile, and there is one task. */
    int64_t n_chunks, chunk_columns;

    /* These size what a tile passes from one function to the next, and are 0 without rows. */
    int64_t padded_rows; /* The tile's rows, rounded up to whole vectors. */
    size_t repeat_bytes; /* Sweeps would like this much for fg_tile's `kept`. */
} fg_tile_shape;

/* Reorders the axes if the innermost would leave most lanes idle. */
void fg_choose_vector_axis(fg_pass *pass, const fg_isa *isa);

void fg_choose_tile_shape(fg_tile_shape *shape, const fg_pass *pass, int lanes);

/* Tasks and scratch memory */

/* Where each part begins in the scratch memory. */
typedef struct fg_scratch_layout {
    size_t shared, task_totals, task_axis_sums, task_dense_sums;
    size_t carried, carried_bytes; /* Each thread has one of these blocks. */
    size_t workers, worker_bytes;  /* Each thread that runs tasks has one of these. */

    /* These are offsets into a worker's block. */
    size_t terms, axis_sums, total_levels, axis_levels, rows, partials, repeats;
} fg_scratch_layout;

typedef struct fg_tiling {
    fg_tile_shape shape;
    int lanes;
    int64_t counts[FG_MAX_RANK]; /* There are this many tiles along each axis. */
    int64_t n_kept, n_reduced;   /* The two indices of a tile have this many values. */

    int64_t kept_per_task, reduced_per_task;
    int64_t n_splits; /* This many tasks share each kept index. */
    int64_t n_tasks;
    int n_workers;

    bool streams;       /* The outputs bypass the cache. */
    bool saves_repeats; /* Without the memory, each sweep computes them anew, to the same bits. */
    fg_scratch_layout scratch;
} fg_tiling;

/* Gives the bytes of scratch memory that the pass needs. */
size_t fg_tile_pass(fg_tiling *tiling, const fg_pass *pass, const fg_isa *isa, int n_threads);

/* Runs the kernel over all tiles, and adds up what they give. */
void fg_run_tiles(const fg_pass *pass, const fg_tiling *tiling, fg_workers *workers, void *scratch);

/* A mean's scaled totals: see jit/lower/means.c. A safe run of a tile only stores the terms, so
 * that a mean's kernel has little more to compile than a sum's. */

/* The bytes of a tile's `terms`. */
size_t fg_tile_term_bytes(const fg_pass *pass, int lanes);

/* Tells whether the plain totals are all finite. If so, a mean's scaled ones are put after them. */
bool fg_derive_scaled_totals(double *totals, const fg_pass *pass);

/* Completes a mean's totals after a safe run of one tile. */
void fg_find_scaled_totals(const fg_tile *tile, const fg_pass *pass, const fg_tiling *tiling);

#endif
