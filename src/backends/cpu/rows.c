/* Running a pass with rows on the CPU.
 *
 * A tile is a block of whole rows, small enough to stay in the cache from one sweep to the next,
 * and a task is a run of tiles. A few long rows make too few tiles, so they have each sweep cut
 * into chunks of columns instead. All this follows from the shapes alone, and so does the order of
 * sums. */
#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/tiling.h"
#include "src/base/base.h"
#include "src/runtime/device/host.h"

#include <string.h>

enum {
    TILE_ITEMS = 1 << 13,
    TILE_ROW_BYTES = 1 << 15, /* of the values that its rows keep between stages */
    FEW_ROWS = 32,
    MIN_CHUNK_COLUMNS = 4096,
    MAX_CHUNKS = FG_TILE_VECTORS,
    CHUNKED_TILE_ITEMS = 1 << 20,
    /* A task keeps a sum for every column, so these bound the scratch memory. */
    MAX_SUMMING_TASKS = 64,
    MIN_SUMMED_ROWS = 16,
    /* Of the values that sweeps keep for each other: in a tile, and in all workers' tiles. */
    MAX_KEPT_BYTES = 1 << 20,
    MAX_ALL_KEPT_BYTES = 8 << 20,
};

static int64_t columns_of(const fg_pass *pass)
{
    return pass->extents[pass->signature->column_axis];
}

static const fg_cpu_kernel *kernel_of(const fg_pass *pass)
{
    return &((const fg_cpu_code *)pass->kernel->code)->kernel;
}

/* Tiling */

void fg_choose_column_axis(fg_pass *pass, const fg_isa *isa)
{
    if (pass->extents[0] < fg_lanes(pass, isa) && pass->extents[1] > pass->extents[0]) {
        fg_pass_move_inward(pass, 1);
        pass->signature->column_axis = 1;
    }
}

static void shape_tiles(fg_row_tiling *t, const fg_pass *pass, int lanes)
{
    const int64_t columns = fg_greatest(columns_of(pass), 1);
    const int64_t along = pass->extents[1 - pass->signature->column_axis];
    const int64_t chunks =
        pass->n_rows < FEW_ROWS ? fg_least(columns / MIN_CHUNK_COLUMNS, MAX_CHUNKS) : 1;
    const int64_t share = fg_divide_up(columns, fg_greatest(chunks, 1));
    t->chunk_columns = fg_greatest(fg_round_up(share, lanes), 1);
    t->n_chunks = fg_divide_up(columns, t->chunk_columns);

    const bool adds_rows_in_turn = pass->n_axis_sums > 0 && pass->signature->column_axis == 0;
    const int64_t vectors =
        fg_least(TILE_ROW_BYTES / (int64_t)(kernel_of(pass)->row_bytes + 1) + 1, FG_TILE_VECTORS);
    int64_t rows =
        fg_least((t->n_chunks > 1 ? CHUNKED_TILE_ITEMS : TILE_ITEMS) / columns, vectors * lanes);
    rows = fg_least(rows, adds_rows_in_turn ? FG_TILE_VECTORS : rows);
    t->tile_rows = fg_greatest(fg_least(rows > lanes ? rows - rows % lanes : rows, along), 1);
    t->tiles_along = fg_divide_up(along, t->tile_rows);
    t->n_tiles = along ? pass->n_rows / along * t->tiles_along : 0;
    t->tiles_per_flush = adds_rows_in_turn ? FG_TILE_VECTORS / t->tile_rows : 1;
    t->partial_spacing = fg_round_up(t->tile_rows, lanes);
    t->axis_spacing = fg_round_up(columns, lanes);
}

static void deal_tasks(fg_row_tiling *t, const fg_pass *pass, int lanes, int n_threads)
{
    const int64_t vectors = fg_divide_up(t->tile_rows * fg_greatest(columns_of(pass), 1), lanes);
    const int64_t tile_cost = pass->kernel->footprint.cost * fg_least(vectors, FG_TASK_COST);
    int64_t tiles =
        fg_greatest(fg_divide_up(FG_TASK_COST, fg_greatest(tile_cost, 1)),
                    fg_divide_up(t->n_tiles, pass->n_axis_sums ? MAX_SUMMING_TASKS : FG_MAX_TASKS));
    if (pass->n_axis_sums)
        tiles = fg_greatest(tiles, fg_divide_up(MIN_SUMMED_ROWS, t->tile_rows));
    t->tiles_per_task = t->n_chunks > 1 ? fg_greatest(t->n_tiles, 1) : tiles;
    t->n_tasks = fg_greatest(fg_divide_up(t->n_tiles, t->tiles_per_task), 1);
    t->n_workers =
        fg_workers_for(t->n_tasks * t->n_chunks, (double)t->n_tiles * (double)tile_cost, n_threads);
}

/* With none, each sweep computes those values anew, to the same bits. */
static size_t kept_bytes(const fg_row_tiling *t, const fg_pass *pass)
{
    const size_t bytes = (size_t)(t->tile_rows * t->axis_spacing) * pass->kernel->footprint.n_kept *
                         fg_dtype_bytes(pass->signature->dtype);
    const bool fits = bytes <= MAX_KEPT_BYTES && bytes * (size_t)t->n_workers <= MAX_ALL_KEPT_BYTES;
    return fits && t->n_chunks == 1 && pass->signature->column_axis == 0 ? bytes : 0;
}

static size_t place_scratch(fg_row_tiling *t, const fg_pass *pass, int lanes)
{
    const fg_footprint *footprint = &pass->kernel->footprint;
    const size_t real = fg_dtype_bytes(pass->signature->dtype);
    const size_t axis_values = (size_t)(pass->n_axis_sums * t->axis_spacing);
    const int64_t most_flushes =
        fg_greatest(fg_divide_up(t->tiles_per_task, t->tiles_per_flush), t->n_tasks);

    t->worker_bytes = t->carried_bytes = 0;
    t->rows = fg_reserve(&t->worker_bytes,
                         (size_t)(t->partial_spacing / lanes) * kernel_of(pass)->row_bytes);
    t->terms = fg_reserve(&t->worker_bytes, fg_tile_term_bytes(pass, lanes));
    t->partials = fg_reserve(&t->worker_bytes, (size_t)(t->n_chunks * t->partial_spacing) *
                                                   footprint->n_row_reductions * real);
    t->axis_sums = fg_reserve(&t->worker_bytes, axis_values * real);
    t->total_levels =
        fg_reserve(&t->worker_bytes, fg_cascade_bytes(footprint->n_totals,
                                                      fg_greatest(t->tiles_per_task, t->n_tasks)));
    t->axis_levels = fg_reserve(&t->worker_bytes, fg_cascade_bytes(axis_values, most_flushes));
    t->kept_bytes = kept_bytes(t, pass);
    t->kept = fg_reserve(&t->worker_bytes, t->kept_bytes);
    fg_reserve(&t->carried_bytes, kernel_of(pass)->carried_bytes);
    t->task_bytes = t->n_tasks > 1 ? (footprint->n_totals + axis_values) * sizeof(double) : 0;

    size_t bytes = 0;
    t->shared = fg_reserve(&bytes, kernel_of(pass)->shared_bytes + 1);
    t->carried = fg_reserve(&bytes, (size_t)t->n_workers * t->carried_bytes);
    t->task_sums = fg_reserve(&bytes, (size_t)t->n_tasks * t->task_bytes);
    t->workers = fg_reserve(&bytes, (size_t)fg_least(t->n_workers, t->n_tasks) * t->worker_bytes);
    return bytes;
}

size_t fg_tile_rows(fg_row_tiling *tiling, const fg_pass *pass, const fg_isa *isa, int n_threads)
{
    const int lanes = tiling->lanes = fg_lanes(pass, isa);
    shape_tiles(tiling, pass, lanes);
    deal_tasks(tiling, pass, lanes, n_threads);
    tiling->streams = fg_should_stream(pass, lanes);
    return place_scratch(tiling, pass, lanes);
}

/* Running */

typedef struct run {
    const fg_pass *pass;
    const fg_row_tiling *tiling;
    fg_workers *workers;
    char *scratch;
} run;

typedef struct worker {
    const run *run;
    int number, stage;
    fg_tile tile;
    fg_cascade totals, axis_sums;
} worker;

static struct shared *shared_of(const run *r)
{
    return (struct shared *)(r->scratch + r->tiling->shared);
}

static struct carried *carried_of(const run *r, int number)
{
    return (struct carried *)(r->scratch + r->tiling->carried +
                              (size_t)number * r->tiling->carried_bytes);
}

static worker start_worker(const run *r, int number)
{
    const fg_row_tiling *t = r->tiling;
    const fg_footprint *footprint = &r->pass->kernel->footprint;
    char *own = r->scratch + t->workers + (size_t)number * t->worker_bytes;
    return (worker){
        r,
        number,
        .tile = {.rank = r->pass->rank,
                 .streams = t->streams,
                 .is_safe = true, /* Totals have a term for each row, so this costs little. */
                 .terms = own + t->terms,
                 .axis_sums = own + t->axis_sums,
                 .axis_spacing = t->axis_spacing,
                 .axis_line_step = r->pass->signature->column_axis,
                 .rows = (struct row *)(own + t->rows),
                 .partials = own + t->partials,
                 .partial_spacing = t->partial_spacing,
                 .chunk_spacing = t->partial_spacing * footprint->n_row_reductions,
                 .n_chunks = (int)t->n_chunks,
                 .kept = t->kept_bytes ? own + t->kept : NULL},
        {(double *)(own + t->total_levels), footprint->n_totals, FG_COMBINE_SUM},
        {(double *)(own + t->axis_levels), (size_t)(r->pass->n_axis_sums * t->axis_spacing),
         FG_COMBINE_SUM},
    };
}

static void move_tile(fg_tile *tile, const run *r, int64_t index)
{
    const fg_row_tiling *t = r->tiling;
    const int64_t *extents = r->pass->extents;
    const int along = 1 - r->pass->signature->column_axis;
    tile->origin[along] = index % t->tiles_along * t->tile_rows;
    tile->extents[along] = fg_least(t->tile_rows, extents[along] - tile->origin[along]);
    tile->extents[1 - along] = extents[1 - along];
    index /= t->tiles_along;
    for (int axis = 2; axis < tile->rank; index /= extents[axis++])
        tile->origin[axis] = index % extents[axis];
}

static void run_stage(const run *r, int number, int stage, const fg_tile *tile)
{
    kernel_of(r->pass)->body[stage](r->pass->bindings, shared_of(r), carried_of(r, number), tile);
}

static void sweep_chunk(void *context, int number, int64_t chunk)
{
    const worker *w = context;
    const run *r = w->run;
    const int64_t real = (int64_t)fg_dtype_bytes(r->pass->signature->dtype);
    const uint64_t mode = fg_float_mode_enter(r->pass->signature->fast);
    fg_tile part = w->tile;
    part.origin[0] = chunk * r->tiling->chunk_columns;
    part.extents[0] = fg_least(r->tiling->chunk_columns, part.extents[0] - part.origin[0]);
    part.partials = (char *)part.partials + chunk * part.chunk_spacing * real;
    part.axis_sums = (char *)part.axis_sums + part.origin[0] * real;
    run_stage(r, number, w->stage, &part);
    if (part.streams)
        fg_stream_fence();
    fg_float_mode_leave(mode);
}

static void run_tile(worker *w, int64_t index)
{
    const run *r = w->run;
    move_tile(&w->tile, r, index);
    w->tile.totals = fg_cascade_next(&w->totals);
    for (w->stage = 0; w->stage <= 2 * (int)r->pass->kernel->footprint.n_sweeps; w->stage++) {
        if (w->stage % 2 == 1 && r->tiling->n_chunks > 1)
            fg_workers_run(r->workers, r->tiling->n_workers, sweep_chunk, w, r->tiling->n_chunks);
        else
            run_stage(r, w->number, w->stage, &w->tile);
    }
    fg_find_scaled_totals(&w->tile, r->pass, r->tiling->lanes,
                          w->tile.extents[1 - r->pass->signature->column_axis], 1);
    fg_cascade_push(&w->totals);
}

/* Leaves the task's sums in the worker. */
static void run_task(worker *w, int64_t task)
{
    const fg_row_tiling *t = w->run->tiling;
    const fg_dtype dtype = w->run->pass->signature->dtype;
    const int64_t end = fg_least((task + 1) * t->tiles_per_task, t->n_tiles);
    for (int64_t index = task * t->tiles_per_task; index < end;) {
        memset(w->tile.axis_sums, 0, w->axis_sums.width * fg_dtype_bytes(dtype));
        for (const int64_t stop = fg_least(index + t->tiles_per_flush, end); index < stop; index++)
            run_tile(w, index);
        double *sums = fg_cascade_next(&w->axis_sums);
        for (size_t i = 0; i < w->axis_sums.width; i++)
            sums[i] = fg_host_load(w->tile.axis_sums, dtype, (int64_t)i);
        fg_cascade_push(&w->axis_sums);
    }
    if (t->streams)
        fg_stream_fence();
}

static double *sums_of_task(const run *r, int64_t task)
{
    return (double *)(r->scratch + r->tiling->task_sums + (size_t)task * r->tiling->task_bytes);
}

static void run_task_on_any_thread(void *context, int number, int64_t task)
{
    const run *r = context;
    const uint64_t mode = fg_float_mode_enter(r->pass->signature->fast);
    worker w = start_worker(r, number);
    run_task(&w, task);
    fg_cascade_save(&w.totals, sums_of_task(r, task));
    fg_cascade_save(&w.axis_sums, sums_of_task(r, task) + w.totals.width);
    fg_float_mode_leave(mode);
}

static void run_all_tasks(worker *w, run *r)
{
    if (r->tiling->n_tasks == 1) {
        run_task(w, 0);
        return;
    }
    fg_workers_run(r->workers, r->tiling->n_workers, run_task_on_any_thread, r, r->tiling->n_tasks);
    for (int64_t task = 0; task < r->tiling->n_tasks; task++) {
        fg_cascade_add(&w->totals, sums_of_task(r, task));
        fg_cascade_add(&w->axis_sums, sums_of_task(r, task) + w->totals.width);
    }
}

static void store_column_sums(const run *r, const double *sums)
{
    const fg_pass *pass = r->pass;
    const double divisor = fg_pass_divisor(pass);
    const int64_t to_scaled = fg_scaled_axis_sums(pass) * r->tiling->axis_spacing;
    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        const fg_parameter parameter = pass->signature->parameters[slot];
        const fg_binding *to = &pass->bindings[slot];
        if (parameter.scope != FG_SCOPE_AXES)
            continue;
        for (int64_t i = 0; i < columns_of(pass); i++)
            fg_host_store(to->data, parameter.dtype, i * to->strides[pass->signature->column_axis],
                          fg_mean_of(sums[i], sums[to_scaled + i], divisor));
        sums += r->tiling->axis_spacing;
    }
}

void fg_run_rows(const fg_pass *pass, const fg_row_tiling *tiling, fg_workers *workers,
                 void *scratch)
{
    run r = {pass, tiling, workers, scratch};
    const uint64_t mode = fg_float_mode_enter(pass->signature->fast);
    worker w = start_worker(&r, 0);
    kernel_of(pass)->setup(pass->bindings, shared_of(&r), carried_of(&r, 0));
    run_all_tasks(&w, &r);
    store_column_sums(&r, fg_cascade_drain(&w.axis_sums));
    kernel_of(pass)->finish(pass->bindings, shared_of(&r), carried_of(&r, 0),
                            fg_cascade_drain(&w.totals));
    fg_float_mode_leave(mode);
}
