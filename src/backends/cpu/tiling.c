/* Grouping a pass's tiles into tasks, and laying out its scratch memory. */
#include "src/backends/cpu/tiling.h"

#include "src/runtime/device/host.h"

enum {
    MIN_THREADED_TASKS = 4,    /* Fewer take no longer than waking a thread does. */
    STREAMED_BYTES = 16 << 20, /* Outputs as large would only push the inputs out of the cache. */
    /* These bound the values that sweeps keep for each other, in one tile and in all threads'. */
    MAX_REPEAT_BYTES = 1 << 20,
    MAX_ALL_REPEAT_BYTES = 8 << 20,
    /* Each task has a copy of the dense gradients' sums. There is one, however large. */
    MAX_DENSE_TASKS = 32,
    MAX_DENSE_BYTES = 64 << 20,
};

static void count_tiles(fg_tiling *t, const fg_pass *pass)
{
    t->n_kept = t->n_reduced = 1;
    for (int axis = 0; axis < pass->rank; axis++) {
        t->counts[axis] = axis < 2 ? t->shape.counts[axis] : pass->extents[axis];
        *(pass->kept_axes >> axis & 1 ? &t->n_kept : &t->n_reduced) *= t->counts[axis];
    }
}

static int64_t most_tasks(const fg_tiling *t, const fg_pass *pass)
{
    if (!pass->n_dense_sums)
        return t->shape.max_tasks;
    const int64_t copies = MAX_DENSE_BYTES / (int64_t)sizeof(double) / pass->n_dense_sums;
    return fg_least(fg_greatest(copies, 1), MAX_DENSE_TASKS);
}

static void group_into_tasks(fg_tiling *t, const fg_pass *pass, int n_threads)
{
    const fg_tile_shape *shape = &t->shape;
    const int64_t reduced = fg_greatest(t->n_reduced, 1), tiles = t->n_kept * reduced;
    int64_t per_task = 1;
    if (tiles > 1)
        per_task = fg_greatest(fg_divide_up(FG_TASK_COST, fg_greatest(shape->cost, 1)),
                               fg_divide_up(tiles, most_tasks(t, pass)));

    t->reduced_per_task = fg_least(fg_greatest(per_task, shape->min_task_tiles), reduced);
    t->n_splits = fg_divide_up(reduced, t->reduced_per_task);
    t->kept_per_task = fg_greatest(fg_divide_up(per_task, reduced), 1);
    t->n_tasks = fg_divide_up(t->n_kept, t->kept_per_task) * t->n_splits;

    const int64_t parts = t->n_tasks * shape->n_chunks;
    const bool is_worth_threads =
        parts > 1 && (double)tiles * (double)shape->cost >= MIN_THREADED_TASKS * FG_TASK_COST;
    t->n_workers = is_worth_threads ? (int)fg_least(n_threads, parts) : 1;
}

static bool should_stream(const fg_pass *pass, int lanes)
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

static bool can_keep_values(const fg_tiling *t)
{
    const size_t bytes = t->shape.repeat_bytes;
    return bytes > 0 && bytes <= MAX_REPEAT_BYTES &&
           bytes * (size_t)t->n_workers <= MAX_ALL_REPEAT_BYTES;
}

static void lay_out_worker(fg_scratch_layout *s, const fg_tiling *t, const fg_pass *pass)
{
    const fg_tile_shape *shape = &t->shape;
    const fg_footprint *footprint = &pass->kernel->footprint;
    const size_t real = fg_dtype_bytes(pass->signature->dtype);
    const int64_t most_totals = fg_greatest(t->kept_per_task * t->reduced_per_task, t->n_tasks);
    const int64_t most_flushes =
        fg_greatest(fg_divide_up(t->reduced_per_task, shape->tiles_per_flush), t->n_splits);

    size_t bytes = 0;
    s->terms = fg_reserve(&bytes, fg_tile_term_bytes(pass, t->lanes));
    s->axis_sums = fg_reserve(&bytes, (size_t)(pass->n_axis_sums * shape->axis_spacing) * real);
    s->total_levels = fg_reserve(&bytes, fg_cascade_bytes(footprint->n_totals, most_totals));
    s->axis_levels = fg_reserve(
        &bytes, fg_cascade_bytes((size_t)(pass->n_axis_sums * shape->axis_width), most_flushes));
    s->rows = fg_reserve(&bytes, (size_t)fg_divide_up(shape->padded_rows, t->lanes) *
                                     fg_cpu_kernel_of(pass)->row_bytes);
    s->partials = fg_reserve(&bytes, (size_t)(shape->n_chunks * shape->padded_rows) *
                                         footprint->n_row_reductions * real);
    s->repeats = fg_reserve(&bytes, t->saves_repeats ? shape->repeat_bytes : 0);
    s->worker_bytes = bytes;
}

static size_t lay_out_scratch(fg_scratch_layout *s, const fg_tiling *t, const fg_pass *pass)
{
    const fg_cpu_kernel *kernel = fg_cpu_kernel_of(pass);
    const int64_t axis_sums = t->n_splits > 1 ? pass->n_axis_sums * t->shape.axis_width : 0;
    const int64_t task_runners = fg_least(t->n_workers, fg_greatest(t->n_tasks, 1));
    lay_out_worker(s, t, pass);
    s->carried_bytes = 0;
    fg_reserve(&s->carried_bytes, kernel->carried_bytes);

    size_t bytes = 0;
    s->shared = fg_reserve(&bytes, kernel->shared_bytes + 1);
    s->carried = fg_reserve(&bytes, (size_t)t->n_workers * s->carried_bytes);
    s->task_totals =
        fg_reserve(&bytes, (size_t)t->n_tasks * pass->kernel->footprint.n_totals * sizeof(double));
    s->task_axis_sums = fg_reserve(&bytes, (size_t)(t->n_tasks * axis_sums) * sizeof(double));
    s->task_dense_sums =
        fg_reserve(&bytes, (size_t)(t->n_tasks * pass->n_dense_sums) * sizeof(double));
    s->workers = fg_reserve(&bytes, (size_t)task_runners * s->worker_bytes);
    return bytes;
}

size_t fg_tile_pass(fg_tiling *tiling, const fg_pass *pass, const fg_isa *isa, int n_threads)
{
    tiling->lanes = fg_lanes(pass, isa);
    fg_choose_tile_shape(&tiling->shape, pass, tiling->lanes);
    count_tiles(tiling, pass);
    group_into_tasks(tiling, pass, n_threads);
    tiling->streams = should_stream(pass, tiling->lanes);
    tiling->saves_repeats = can_keep_values(tiling);
    return lay_out_scratch(&tiling->scratch, tiling, pass);
}
