/* A tile sums a bounded number of terms in each lane. Above that, all sums are pairwise and in
 * double: over the tiles of a task, and then over the tasks in their order. */
#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/tiling.h"
#include "src/base/base.h"
#include "src/runtime/device/host.h"

typedef struct run {
    const fg_pass *pass;
    const fg_tiling *tiling;
    const fg_cpu_kernel *kernel;
    char *scratch;
    bool is_safe; /* as in fg_tile */
} run;

typedef struct worker {
    struct carried *carried;
    fg_tile tile;
    fg_cascade totals, axis_sums;
} worker;

/* Only a safe run adds up a mean's scaled totals. */
static size_t count_totals(const run *r)
{
    const size_t all = r->pass->kernel->footprint.n_totals;
    return r->pass->signature->is_mean && !r->is_safe ? all / 2 : all;
}

static void start_worker(worker *w, const run *r, int number)
{
    const fg_tiling *t = r->tiling;
    const fg_combine combine = r->pass->signature->combine;
    char *own = r->scratch + t->workers + (size_t)number * t->worker_bytes;

    w->carried = (struct carried *)(own + t->carried);
    w->tile.rank = r->pass->rank;
    w->tile.origin[0] = w->tile.origin[1] = 0;
    w->tile.streams = t->streams;
    w->tile.is_safe = r->is_safe;
    w->tile.terms = own + t->terms;
    w->tile.axis_sums = own + t->axis_sums;
    w->tile.axis_spacing = (int64_t)FG_TILE_VECTORS * t->lanes;
    w->tile.axis_line_step = t->axis_line_step;
    w->totals = (fg_cascade){(double *)(own + t->total_levels), count_totals(r), combine, 0};
    w->axis_sums = (fg_cascade){(double *)(own + t->axis_levels),
                                (size_t)r->pass->n_axis_sums * (size_t)t->axis_width, combine, 0};
}

/* Moves the tile along these axes to where their combined index says. */
static void move_tile(fg_tile *tile, const run *r, unsigned axes, int64_t index)
{
    const fg_tiling *t = r->tiling;
    for (int axis = 0; axis < tile->rank; axis++) {
        if (!(axes >> axis & 1))
            continue;
        const int64_t outer = index == 0 || index < t->tiles[axis] ? 0 : index / t->tiles[axis];
        tile->origin[axis] = (index - outer * t->tiles[axis]) * (axis < 2 ? t->tile[axis] : 1);
        index = outer;
    }
}

static void clip_tile(fg_tile *tile, const run *r)
{
    for (int axis = 0; axis < 2; axis++)
        tile->extents[axis] =
            fg_least(r->tiling->tile[axis], r->pass->extents[axis] - tile->origin[axis]);
}

static void clear_axis_sums(const worker *w, const run *r)
{
    const double identity = fg_combine_identity_value(r->pass->signature->combine);
    const fg_dtype dtype = r->pass->signature->dtype;
    const int64_t spacing = w->tile.axis_spacing, width = r->tiling->axis_width;
    void *sums = w->tile.axis_sums;
    for (int64_t first = 0; first < r->pass->n_axis_sums * spacing; first += spacing) {
        for (int64_t i = first; i < first + width; i++)
            fg_host_store(sums, dtype, i, identity);
    }
}

static void flush_axis_sums(worker *w, const run *r)
{
    const fg_dtype dtype = r->pass->signature->dtype;
    const int64_t spacing = w->tile.axis_spacing, width = r->tiling->axis_width;
    double *row = fg_cascade_next(&w->axis_sums);
    for (int64_t first = 0; first < r->pass->n_axis_sums * spacing; first += spacing) {
        for (int64_t i = first; i < first + width; i++)
            *row++ = fg_host_load(w->tile.axis_sums, dtype, i);
    }
    fg_cascade_push(&w->axis_sums);
}

static void store_line(void *data, fg_dtype dtype, int64_t offset, int64_t stride,
                       const double *sums, int64_t count, const run *r)
{
    const double divisor = fg_pass_divisor(r->pass);
    const double *scaled = sums + (ptrdiff_t)fg_scaled_axis_sums(r->pass) * r->tiling->axis_width;
    for (int64_t i = 0; i < count; i++)
        fg_host_store(data, dtype, offset + i * stride,
                      scaled == sums ? sums[i] : fg_mean_of(sums[i], scaled[i], divisor));
}

/* Writes the finished sums of the kept tile that the worker is at. */
static void store_axis_sums(worker *w, const run *r, const double *sums)
{
    const fg_pass *pass = r->pass;
    fg_tile *tile = &w->tile;
    move_tile(tile, r, ~pass->kept_axes, 0);
    clip_tile(tile, r);
    const int64_t width = pass->kept_axes & 1 ? tile->extents[0] : 1;
    const int64_t height = pass->kept_axes & 2 ? tile->extents[1] : 1;

    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        const fg_parameter parameter = pass->signature->parameters[slot];
        const fg_binding *to = &pass->bindings[slot];
        if (parameter.scope != FG_SCOPE_AXES)
            continue;
        const int64_t origin = fg_tile_offset(to, tile);
        for (int64_t line = 0; line < height; line++)
            store_line(to->data, parameter.dtype, origin + line * to->strides[1], to->strides[0],
                       sums + line * tile->axis_line_step, width, r);
        sums += r->tiling->axis_width;
    }
}

static void run_reduced_tiles(worker *w, const run *r, int64_t first, int64_t end)
{
    struct shared *shared = (struct shared *)(r->scratch + r->tiling->shared);
    for (int64_t index = first; index < end;) {
        const bool has_axis_sums = r->pass->n_axis_sums > 0;
        const int64_t stop =
            has_axis_sums ? fg_least(end, index + r->tiling->tiles_per_flush) : end;
        if (has_axis_sums)
            clear_axis_sums(w, r);
        for (; index < stop; index++) {
            move_tile(&w->tile, r, ~r->pass->kept_axes, index);
            clip_tile(&w->tile, r);
            w->tile.totals = fg_cascade_next(&w->totals);
            r->kernel->body[0](r->pass->bindings, shared, w->carried, &w->tile);
            if (r->is_safe)
                fg_find_scaled_totals(&w->tile, r->pass, r->tiling->lanes, w->tile.extents[0],
                                      w->tile.extents[1]);
            fg_cascade_push(&w->totals);
        }
        if (has_axis_sums)
            flush_axis_sums(w, r);
    }
}

static double *task_row(const run *r, size_t offset, int64_t task, const fg_cascade *c)
{
    return (double *)(r->scratch + offset) + (size_t)task * c->width;
}

static void save_for_later(const run *r, size_t offset, int64_t task, fg_cascade *c)
{
    fg_cascade_save(c, task_row(r, offset, task, c));
}

static const double *merge_tasks(const run *r, size_t offset, int64_t first, int64_t count,
                                 fg_cascade *c)
{
    for (int64_t task = first; task < first + count; task++)
        fg_cascade_add(c, task_row(r, offset, task, c));
    return fg_cascade_drain(c);
}

/* Leaves the task's totals in the worker. */
static void run_task(worker *w, const run *r, int64_t task)
{
    const fg_tiling *t = r->tiling;
    const int64_t group = t->chunks == 1 ? task : task / t->chunks;
    const int64_t first = (task - group * t->chunks) * t->reduced_per_task;
    const int64_t end = fg_least(first + t->reduced_per_task, t->reduced_tiles);
    const int64_t last_kept = fg_least((group + 1) * t->kept_per_task, t->kept_tiles);

    for (int64_t kept = group * t->kept_per_task; kept < last_kept; kept++) {
        move_tile(&w->tile, r, r->pass->kept_axes, kept);
        run_reduced_tiles(w, r, first, end);
        if (r->pass->n_axis_sums > 0 && t->chunks > 1)
            save_for_later(r, t->task_axis_sums, task, &w->axis_sums);
        else if (r->pass->n_axis_sums > 0)
            store_axis_sums(w, r, fg_cascade_drain(&w->axis_sums));
    }
    if (t->streams)
        fg_stream_fence();
}

static void run_task_on_any_thread(void *context, int number, int64_t task)
{
    const run *r = context;
    const uint64_t mode = fg_float_mode_enter(r->pass->signature->fast);
    worker w;
    start_worker(&w, r, number);
    run_task(&w, r, task);
    save_for_later(r, r->tiling->task_totals, task, &w.totals);
    fg_float_mode_leave(mode);
}

/* Leaves the totals at the start of the worker's levels. */
static void run_all_tasks(worker *w, run *r, fg_workers *workers)
{
    const fg_tiling *t = r->tiling;
    if (t->n_tasks == 1) {
        run_task(w, r, 0);
        fg_cascade_drain(&w->totals);
        return;
    }
    fg_workers_run(workers, t->n_workers, run_task_on_any_thread, r, t->n_tasks);
    for (int64_t kept = 0; r->pass->n_axis_sums > 0 && t->chunks > 1 && kept < t->kept_tiles;
         kept++) {
        move_tile(&w->tile, r, r->pass->kept_axes, kept);
        store_axis_sums(
            w, r, merge_tasks(r, t->task_axis_sums, kept * t->chunks, t->chunks, &w->axis_sums));
    }
    merge_tasks(r, t->task_totals, 0, t->n_tasks, &w->totals);
}

/* A pass whose totals overflow runs again, safely. One that overwrites its inputs cannot run twice,
 * and so is safe from the start. */
void fg_run_tiles(const fg_pass *pass, const fg_tiling *tiling, fg_workers *workers, char *scratch)
{
    run r = {pass, tiling, &((const fg_cpu_code *)pass->kernel->code)->kernel, scratch,
             pass->in_place};
    struct shared *shared = (struct shared *)(scratch + tiling->shared);
    const uint64_t mode = fg_float_mode_enter(pass->signature->fast);
    worker w;

    start_worker(&w, &r, 0);
    r.kernel->setup(pass->bindings, shared, w.carried);
    run_all_tasks(&w, &r, workers);
    if (r.kernel->has_safe_run && !r.is_safe && !fg_derive_scaled_totals(w.totals.levels, pass)) {
        r.is_safe = true;
        start_worker(&w, &r, 0);
        run_all_tasks(&w, &r, workers);
    }
    r.kernel->finish(pass->bindings, shared, w.carried, w.totals.levels);
    fg_float_mode_leave(mode);
}
