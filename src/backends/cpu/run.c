/* The CPU's driver: it calls a kernel's functions for each tile, and adds up what they give.
 *
 * A tile sums a bounded number of terms in each lane. Above that, all sums are pairwise and in
 * double: over the tiles of a task, and then over the tasks in their order. */
#include "src/backends/cpu/tiling.h"
#include "src/base/base.h"
#include "src/runtime/device/host.h"

#include <string.h>

typedef struct run {
    const fg_pass *pass;
    const fg_tiling *tiling;
    const fg_cpu_kernel *kernel;
    fg_workers *workers;
    char *scratch;
    bool is_safe; /* See fg_tile. */
} run;

typedef struct worker {
    const run *run;
    struct carried *carried;
    fg_tile tile;
    fg_cascade totals, axis_sums;
} worker;

static struct shared *shared_of(const run *r)
{
    return (struct shared *)(r->scratch + r->tiling->scratch.shared);
}

static struct carried *carried_of(const run *r, int thread)
{
    const fg_scratch_layout *s = &r->tiling->scratch;
    return (struct carried *)(r->scratch + s->carried + (size_t)thread * s->carried_bytes);
}

/* Only a safe run adds up a mean's scaled totals. */
static size_t count_totals(const run *r)
{
    const size_t all = r->pass->kernel->footprint.n_totals;
    return r->pass->signature->is_mean && !r->is_safe ? all / 2 : all;
}

/* A small call would notice the cost of clearing the whole tile, so this sets it field by field. */
static void start_worker(worker *w, const run *r, int thread)
{
    const fg_tiling *t = r->tiling;
    const fg_scratch_layout *s = &t->scratch;
    const fg_combine combine = r->pass->signature->combine;
    char *own = r->scratch + s->workers + (size_t)thread * s->worker_bytes;

    w->run = r;
    w->carried = carried_of(r, thread);
    w->totals = (fg_cascade){(double *)(own + s->total_levels), count_totals(r), combine};
    w->axis_sums = (fg_cascade){(double *)(own + s->axis_levels),
                                (size_t)(r->pass->n_axis_sums * t->shape.axis_width), combine};

    fg_tile *tile = &w->tile;
    tile->rank = r->pass->rank;
    tile->origin[0] = tile->origin[1] = 0;
    tile->streams = t->streams;
    tile->is_safe = r->is_safe;
    tile->terms = own + s->terms;
    tile->axis_sums = own + s->axis_sums;
    tile->axis_spacing = t->shape.axis_spacing;
    tile->axis_line_stride = t->shape.axis_line_stride;
    tile->rows = (struct row *)(own + s->rows);
    tile->partials = own + s->partials;
    tile->partial_spacing = t->shape.padded_rows;
    tile->chunk_spacing = t->shape.padded_rows * r->pass->kernel->footprint.n_row_reductions;
    tile->n_chunks = (int)t->shape.n_chunks;
    tile->repeats = t->saves_repeats ? own + s->repeats : NULL;
}

/* One tile */

/* Moves the worker's tile along these axes, to where their combined index says. */
static void move_tile(worker *w, unsigned axes, int64_t index)
{
    const fg_tiling *t = w->run->tiling;
    for (int axis = 0; axis < w->tile.rank; axis++) {
        if (!(axes >> axis & 1))
            continue;
        const int64_t count = t->counts[axis];
        const int64_t outer = index == 0 || index < count ? 0 : index / count;
        w->tile.origin[axis] = (index - outer * count) * (axis < 2 ? t->shape.extents[axis] : 1);
        index = outer;
    }
}

static void move_to_kept(worker *w, int64_t index)
{
    move_tile(w, w->run->pass->kept_axes, index);
}

/* This follows move_to_kept(), and so also clips the tile at the edges of the items. */
static void move_to_reduced(worker *w, int64_t index)
{
    const run *r = w->run;
    move_tile(w, ~r->pass->kept_axes, index);
    for (int axis = 0; axis < 2; axis++)
        w->tile.extents[axis] =
            fg_least(r->tiling->shape.extents[axis], r->pass->extents[axis] - w->tile.origin[axis]);
}

typedef struct shared_sweep {
    const worker *owner;
    fg_tile_function *function;
} shared_sweep;

static void sweep_chunk(void *context, int thread, int64_t chunk)
{
    const shared_sweep *sweep = context;
    const run *r = sweep->owner->run;
    const int64_t columns = r->tiling->shape.chunk_columns;
    const int64_t real = (int64_t)fg_dtype_bytes(r->pass->signature->dtype);
    const uint64_t mode = fg_float_mode_enter(r->pass->signature->fast);
    fg_tile part = sweep->owner->tile;
    part.origin[0] = chunk * columns;
    part.extents[0] = fg_least(columns, part.extents[0] - part.origin[0]);
    part.partials = (char *)part.partials + chunk * part.chunk_spacing * real;
    part.axis_sums = (char *)part.axis_sums + part.origin[0] * real;
    sweep->function(r->pass->bindings, shared_of(r), carried_of(r, thread), &part);
    if (part.streams)
        fg_stream_fence();
    fg_float_mode_leave(mode);
}

static void run_tile(worker *w)
{
    const run *r = w->run;
    const fg_tiling *t = r->tiling;
    w->tile.totals = fg_cascade_next(&w->totals);
    for (int i = 0; i < t->shape.n_functions; i++) {
        fg_tile_function *function = r->kernel->body[i];
        if (i % 2 == 1 && t->shape.n_chunks > 1)
            fg_workers_run(r->workers, t->n_workers, sweep_chunk, &(shared_sweep){w, function},
                           t->shape.n_chunks);
        else
            function(r->pass->bindings, shared_of(r), w->carried, &w->tile);
    }
    if (r->is_safe)
        fg_find_scaled_totals(&w->tile, r->pass, t);
    fg_cascade_push(&w->totals);
}

/* Sums over axes */

static void clear_axis_sums(const worker *w)
{
    const fg_pass *pass = w->run->pass;
    const fg_dtype dtype = pass->signature->dtype;
    const double identity = fg_combine_identity_value(pass->signature->combine);
    const int64_t width = w->run->tiling->shape.axis_width;
    const size_t real = fg_dtype_bytes(dtype);
    for (int k = 0; k < pass->n_axis_sums; k++) {
        char *sums = (char *)w->tile.axis_sums + (size_t)(k * w->tile.axis_spacing) * real;
        if (identity == 0)
            memset(sums, 0, (size_t)width * real);
        for (int64_t i = 0; identity != 0 && i < width; i++)
            fg_host_store(sums, dtype, i, identity);
    }
}

static void flush_axis_sums(worker *w)
{
    const fg_pass *pass = w->run->pass;
    const fg_dtype dtype = pass->signature->dtype;
    const int64_t spacing = w->tile.axis_spacing, width = w->run->tiling->shape.axis_width;
    const void *sums = w->tile.axis_sums;
    double *row = fg_cascade_next(&w->axis_sums);
    for (int64_t first = 0; first < pass->n_axis_sums * spacing; first += spacing) {
        for (int64_t i = first; i < first + width; i++)
            *row++ = fg_host_load(sums, dtype, i);
    }
    fg_cascade_push(&w->axis_sums);
}

static void store_line(const run *r, int slot, int64_t offset, const double *sums, int64_t count)
{
    const fg_pass *pass = r->pass;
    void *data = pass->bindings[slot].data;
    const int64_t stride = pass->bindings[slot].strides[0];
    const fg_dtype dtype = pass->signature->parameters[slot].dtype;
    const double divisor = fg_pass_divisor(pass);
    const double *scaled = sums + fg_scaled_axis_sums(pass) * r->tiling->shape.axis_width;
    for (int64_t i = 0; i < count; i++)
        fg_host_store(data, dtype, offset + i * stride,
                      scaled == sums ? sums[i] : fg_mean_of(sums[i], scaled[i], divisor));
}

/* Writes the finished sums of the kept index that the worker is at. */
static void store_axis_sums(worker *w, const double *sums)
{
    const fg_pass *pass = w->run->pass;
    const fg_tile *tile = &w->tile;
    move_to_reduced(w, 0);
    const int64_t width = pass->kept_axes & 1 ? tile->extents[0] : 1;
    const int64_t height = pass->kept_axes & 2 ? tile->extents[1] : 1;

    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        if (pass->signature->parameters[slot].scope != FG_SCOPE_AXES)
            continue;
        const fg_binding *to = &pass->bindings[slot];
        const int64_t origin = fg_tile_offset(to, tile);
        for (int64_t line = 0; line < height; line++)
            store_line(w->run, slot, origin + line * to->strides[1],
                       sums + line * tile->axis_line_stride, width);
        sums += w->run->tiling->shape.axis_width;
    }
}

/* Tasks */

/* Where a task leaves the result of this cascade, in the array at `offset`. */
static double *task_result(const run *r, size_t offset, int64_t task, const fg_cascade *c)
{
    return (double *)(r->scratch + offset) + (size_t)task * c->width;
}

static const double *merge_tasks(const run *r, size_t offset, int64_t first, int64_t count,
                                 fg_cascade *c)
{
    for (int64_t task = first; task < first + count; task++)
        fg_cascade_add(c, task_result(r, offset, task, c));
    return fg_cascade_drain(c);
}

static void run_reduced_tiles(worker *w, int64_t first, int64_t end)
{
    const bool has_axis_sums = w->run->pass->n_axis_sums > 0;
    for (int64_t index = first; index < end;) {
        const int64_t stop =
            has_axis_sums ? fg_least(end, index + w->run->tiling->shape.tiles_per_flush) : end;
        if (has_axis_sums)
            clear_axis_sums(w);
        for (; index < stop; index++) {
            move_to_reduced(w, index);
            run_tile(w);
        }
        if (has_axis_sums)
            flush_axis_sums(w);
    }
}

static double *dense_sums_of(const run *r, int64_t task)
{
    return (double *)(r->scratch + r->tiling->scratch.task_dense_sums) +
           task * r->pass->n_dense_sums;
}

/* Leaves the task's totals in the worker. */
static void run_task(worker *w, int64_t task)
{
    const run *r = w->run;
    const fg_tiling *t = r->tiling;
    const int64_t group = t->n_splits == 1 ? task : task / t->n_splits;
    const int64_t first = (task - group * t->n_splits) * t->reduced_per_task;
    const int64_t end = fg_least(first + t->reduced_per_task, t->n_reduced);
    const int64_t end_kept = fg_least((group + 1) * t->kept_per_task, t->n_kept);

    w->tile.dense_sums = dense_sums_of(r, task);
    if (r->pass->n_dense_sums)
        memset(w->tile.dense_sums, 0, (size_t)r->pass->n_dense_sums * sizeof(double));
    for (int64_t kept = group * t->kept_per_task; kept < end_kept; kept++) {
        move_to_kept(w, kept);
        run_reduced_tiles(w, first, end);
        if (r->pass->n_axis_sums > 0 && t->n_splits > 1)
            fg_cascade_save(&w->axis_sums,
                            task_result(r, t->scratch.task_axis_sums, task, &w->axis_sums));
        else if (r->pass->n_axis_sums > 0)
            store_axis_sums(w, fg_cascade_drain(&w->axis_sums));
    }
    if (t->streams)
        fg_stream_fence();
}

static void run_task_on_any_thread(void *context, int thread, int64_t task)
{
    const run *r = context;
    const uint64_t mode = fg_float_mode_enter(r->pass->signature->fast);
    worker w;
    start_worker(&w, r, thread);
    run_task(&w, task);
    fg_cascade_save(&w.totals, task_result(r, r->tiling->scratch.task_totals, task, &w.totals));
    fg_float_mode_leave(mode);
}

/* Leaves the totals of the whole pass at the start of the worker's levels. */
static void run_all_tasks(worker *w, run *r)
{
    const fg_tiling *t = r->tiling;
    if (r->pass->n_dense)
        fg_clear_direct_gradients(r->pass);
    if (t->n_tasks == 1) {
        run_task(w, 0);
        fg_cascade_drain(&w->totals);
        return;
    }
    fg_workers_run(r->workers, t->n_workers, run_task_on_any_thread, r, t->n_tasks);
    for (int64_t kept = 0; r->pass->n_axis_sums > 0 && t->n_splits > 1 && kept < t->n_kept;
         kept++) {
        move_to_kept(w, kept);
        store_axis_sums(w, merge_tasks(r, t->scratch.task_axis_sums, kept * t->n_splits,
                                       t->n_splits, &w->axis_sums));
    }
    merge_tasks(r, t->scratch.task_totals, 0, t->n_tasks, &w->totals);
}

/* If the totals overflow in a run that is not safe, the pass runs again safely. */
void fg_run_tiles(const fg_pass *pass, const fg_tiling *tiling, fg_workers *workers, void *scratch)
{
    run r = {pass, tiling, fg_cpu_kernel_of(pass), workers, scratch, tiling->shape.starts_safe};
    const uint64_t mode = fg_float_mode_enter(pass->signature->fast);
    worker w;

    start_worker(&w, &r, 0);
    r.kernel->setup(pass->bindings, shared_of(&r), w.carried);
    run_all_tasks(&w, &r);
    if (r.kernel->has_safe_run && !r.is_safe && !fg_derive_scaled_totals(w.totals.levels, pass)) {
        r.is_safe = true;
        start_worker(&w, &r, 0);
        run_all_tasks(&w, &r);
    }
    if (pass->n_dense)
        fg_store_dense_gradients(pass, dense_sums_of(&r, 0), tiling->n_tasks);
    r.kernel->finish(pass->bindings, shared_of(&r), w.carried, w.totals.levels);
    fg_float_mode_leave(mode);
}
