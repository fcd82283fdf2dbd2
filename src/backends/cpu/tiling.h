/* Cutting a pass into tiles and tasks, and running them. */
#ifndef FG_BACKENDS_CPU_TILING_H
#define FG_BACKENDS_CPU_TILING_H

#include "jit/emit/c/prelude/kernel.h"
#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/workers.h"
#include "src/runtime/device/backend.h"

/* How a pass without rows is cut into tiles, and tiles into tasks for threads: see tiling.c. */

typedef struct fg_tiling {
    int64_t tile[2];            /* extents along the two innermost axes; 1 along the others */
    int64_t tiles[FG_MAX_RANK]; /* along each axis */
    int64_t kept_tiles, reduced_tiles;
    int64_t kept_per_task, reduced_per_task, chunks, n_tasks;
    int n_workers;
    bool streams;

    int lanes;
    int axis_line_step, axis_width; /* the part of each output's axis sums that a tile uses */
    int tiles_per_flush;            /* of those sums into the pairwise tree */

    /* Offsets into the scratch memory, and into each worker's part of it. */
    size_t shared, task_totals, task_axis_sums, workers, worker_bytes;
    size_t carried, terms, axis_sums, total_levels, axis_levels;
} fg_tiling;

enum {
    FG_TASK_COST = 40000, /* in instructions: some microseconds, so that handing out is cheap */
    FG_MAX_TASKS = 256,   /* give or take a factor of two; bounds the scratch memory */
};

/* These three serve passes with rows too. */
int fg_lanes(const fg_pass *pass, const fg_isa *isa);
int fg_workers_for(int64_t n_tasks, double cost, int n_threads);
bool fg_should_stream(const fg_pass *pass, int lanes);

/* Makes a longer axis the innermost if that one would leave most lanes idle. */
void fg_choose_vector_axis(fg_pass *pass, const fg_isa *isa);

/* Gives the bytes of scratch memory. */
size_t fg_tile_pass(fg_tiling *tiling, const fg_pass *pass, const fg_isa *isa, int n_threads);

/* Running a compiled kernel over its tiles, and adding up what they give. */

void fg_run_tiles(const fg_pass *pass, const fg_tiling *tiling, fg_workers *workers, char *scratch);

/* Running a pass with rows on the CPU: see rows.c. */

typedef struct fg_row_tiling {
    int64_t tile_rows, tiles_along, n_tiles; /* `along` the innermost axis of rows */
    int64_t tiles_per_task, tiles_per_flush, n_tasks;
    int64_t chunk_columns, n_chunks;
    int64_t partial_spacing, axis_spacing;
    int lanes, n_workers;
    bool streams;

    /* Offsets into the scratch memory, into each worker's part, and into each task's. */
    size_t shared, carried, carried_bytes, task_sums, task_bytes, workers, worker_bytes;
    size_t rows, terms, partials, axis_sums, total_levels, axis_levels, kept, kept_bytes;
} fg_row_tiling;

/* Has vectors run along the rows if the columns would leave most lanes idle. */
void fg_choose_column_axis(fg_pass *pass, const fg_isa *isa);

/* Gives the bytes of scratch memory. */
size_t fg_tile_rows(fg_row_tiling *tiling, const fg_pass *pass, const fg_isa *isa, int n_threads);

void fg_run_rows(const fg_pass *pass, const fg_row_tiling *tiling, fg_workers *workers,
                 void *scratch);

/* A mean's scaled totals on the CPU: see jit/lower/means.c. A safe run of a tile only keeps the
 * terms, so that kernels have little more to compile than those of a sum. */

/* Of the memory for a tile's `terms`. */
size_t fg_tile_term_bytes(const fg_pass *pass, int lanes);

/* Whether the plain totals are all finite. If so, a mean's scaled ones are put after them. */
bool fg_derive_scaled_totals(double *totals, const fg_pass *pass);

/* After a safe run of a mean's tile, whose vectors covered `height` lines of `width` terms. */
void fg_find_scaled_totals(const fg_tile *tile, const fg_pass *pass, int lanes, int64_t width,
                           int64_t height);

#endif
