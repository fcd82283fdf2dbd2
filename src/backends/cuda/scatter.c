#include "src/backends/cuda/gpu.h"
#include "src/backends/cuda/grid.h"
#include "src/base/base.h"

enum {
    MIN_SHARE_UNITS = FG_SPAN_UNITS,
    MAX_SHARES = 256,       /* since each block reads the counts of them all */
    COLUMNS_PER_THREAD = 8, /* of a wide row, over which the search for its key is spread */
};

/* Scatters that share their launches, and the most that any of them needs. */
typedef struct batch {
    fg_scatter_batch parameter;
    int n_jobs;
    char *scratch; /* NULL while it is being measured */
    size_t bytes;
    int sort_steps;
    bool rounds; /* some sums are narrower than their terms, and so cannot be added in place */
    int64_t shares, slabs, key_threads, elements;
} batch;

static void *reserve(batch *b, int64_t count, size_t size)
{
    const size_t offset = fg_reserve(&b->bytes, (size_t)count * size);
    return b->scratch ? b->scratch + offset : NULL;
}

static void plan_sort(batch *b, fg_scatter_job *job)
{
    const int64_t n = job->n_units;
    job->passes = 1;
    while ((int64_t)(job->n_keys - 1) >> job->passes * FG_DIGIT_BITS)
        job->passes++;
    job->shares = (int)fg_least(fg_divide_up(n, MIN_SHARE_UNITS), MAX_SHARES);
    job->share_units = (int)fg_round_up(fg_divide_up(n, job->shares), FG_BLOCK_THREADS);
    job->is_small = n <= FG_SPAN_UNITS && job->width <= FG_SLAB_COLUMNS;
    job->counts = reserve(b, (int64_t)job->passes * job->shares, FG_DIGITS * sizeof(unsigned));
    job->room = reserve(b, (job->passes > 1 ? 4 : 2) * n, sizeof(int));
    if (job->room) {
        job->sorted_keys = job->room + (job->passes % 2 ? 0 : 2 * n);
        job->sorted_units = job->sorted_keys + n;
    }
    if (!job->is_small) {
        b->sort_steps = (int)fg_greatest(b->sort_steps, 1 + job->passes);
        b->shares = fg_greatest(b->shares, job->shares);
    }
}

enum fg_sum_type fg_sum_type_of(fg_dtype dtype)
{
    if (fg_is_half(dtype))
        return dtype == FG_F16 ? FG_SUMS_F16 : FG_SUMS_BF16;
    return dtype == FG_F32 ? FG_SUMS_F32 : FG_SUMS_F64;
}

static void add_job(batch *b, const fg_scatter *s, const fg_pass *pass)
{
    const fg_dtype term_dtype = pass->signature->dtype;
    const int64_t threads_per_key = fg_least(
        s->width, fg_round_up(fg_divide_up(s->width, COLUMNS_PER_THREAD), FG_WARP_THREADS));
    const int64_t most_runs = s->n_units / ((1 << FG_RUN_BITS) - 1);
    fg_scatter_job *job = &b->parameter.jobs[b->n_jobs++];
    *job = (fg_scatter_job){
        .sums = s->sums,
        .earlier = s->earlier,
        .terms = s->terms,
        .keys = s->keys,
        .unit_stride = s->unit_stride,
        .term_stride = s->term_stride,
        .n_keys = (int)s->n_keys,
        .n_units = (int)s->n_units,
        .width = (int)s->width,
        .type = fg_sum_type_of(s->dtype),
        .divisor = pass->divisor,
        .stored_divisor = pass->stored_divisor,
        .sorted_keys = s->planned.keys,
        .sorted_units = s->planned.units,
        .runs = reserve(b, most_runs * s->width, fg_dtype_bytes(term_dtype)),
        .threads_per_key = (int)threads_per_key,
    };
    if (!s->planned.keys && s->n_units > 0)
        plan_sort(b, job);
    b->rounds |= s->dtype != term_dtype;
    b->slabs = fg_greatest(b->slabs, fg_divide_up(s->n_units, FG_SPAN_UNITS) *
                                         fg_divide_up(s->width, FG_SLAB_COLUMNS));
    b->key_threads = fg_greatest(b->key_threads, s->n_keys * threads_per_key);
    b->elements = fg_greatest(b->elements, fg_greatest(s->n_keys, s->n_units) * s->width);
}

/* Takes scatters from `*next` on, but for those into empty tables. False if none is left. */
static bool fill_batch(batch *b, const fg_pass *pass, int *next, char *scratch)
{
    if (*next == pass->n_scatters)
        return false;
    *b = (batch){0};
    b->scratch = scratch;
    for (; *next < pass->n_scatters && b->n_jobs < FG_BATCH_JOBS; ++*next) {
        if (pass->scatters[*next].n_keys > 0)
            add_job(b, &pass->scatters[*next], pass);
    }
    return b->n_jobs > 0;
}

size_t fg_cuda_scatter_bytes(const fg_pass *pass)
{
    batch b;
    size_t bytes = 0;
    for (int next = 0; fill_batch(&b, pass, &next, NULL);)
        bytes = b.bytes > bytes ? b.bytes : bytes;
    return bytes;
}

/* Only the sort takes a step. */
static fg_status launch(fg_device *device, CUfunction entry, batch *b, int64_t blocks, int step)
{
    if (blocks == 0)
        return FG_OK;
    FG_TRY(fg_gpu_launch(device->state, entry, (unsigned)fg_least(blocks, FG_MAX_BLOCKS),
                         (unsigned)b->n_jobs, 0, (void *[]){&b->parameter, &step}));
    fg_device_count(device, FG_COUNTER_LAUNCHES);
    return FG_OK;
}

static fg_status sum_in_order(fg_device *device, const CUfunction *entries, batch *b)
{
    for (int step = 0; step < b->sort_steps; step++)
        FG_TRY(launch(device, entries[FG_ENTRY_SORT], b, b->shares, step));
    FG_TRY(launch(device, entries[FG_ENTRY_SUM_RUNS], b, b->slabs, 0));
    return launch(device, entries[FG_ENTRY_SUM_KEYS], b,
                  fg_divide_up(b->key_threads, FG_BLOCK_THREADS), 0);
}

static fg_status sum_atomically(fg_device *device, const CUfunction *entries, batch *b)
{
    const int64_t blocks = fg_divide_up(b->elements, FG_BLOCK_THREADS);
    FG_TRY(launch(device, entries[FG_ENTRY_CLEAR], b, blocks, 0));
    return launch(device, entries[FG_ENTRY_ADD_TERMS], b, blocks, 0);
}

/* Fast mode takes to atomics only where they save launches. */
fg_status fg_cuda_scatter(fg_device *device, const fg_pass *pass, char *scratch)
{
    const fg_cuda_code *code = pass->kernel->code;
    batch b;
    for (int next = 0; fill_batch(&b, pass, &next, scratch);) {
        const bool is_atomic = pass->signature->fast && b.sort_steps && !b.rounds;
        FG_TRY(is_atomic ? sum_atomically(device, code->entries, &b)
                         : sum_in_order(device, code->entries, &b));
    }
    return FG_OK;
}
