/* A narrow table that is no longer than the list of units is summed directly: a task adds a chunk
 * of units into a table of its own. Otherwise the units are put in order of their keys, and a task
 * sums a range of keys.
 *
 * A mean divides its sums, which keeps the digits of small terms. Where a sum is too large for
 * that, it is made again from terms that are divided first. */
#include "src/backends/cpu/cpu.h"
#include "src/base/base.h"
#include "src/runtime/device/host.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum {
    MAX_DIRECT_WIDTH = 16,
    MIN_UNITS_PER_KEY = 4, /* A chunk has so many that its table is little extra work. */
    TASK_TERMS = 1 << 15,
    MAX_TASKS = 64,
    TERMS_AT_ONCE = 256,
    MAX_PLAIN_TERMS = 64,
};

/* Sums side by side. Terms are added plainly to the recent ones, which now and then are carried
 * into the earlier ones. */
typedef struct sums {
    double *restrict recent, *restrict earlier;
    int64_t width;
} sums;

/* One of these is 1, and the other the reciprocal of the divisor. */
typedef struct factors {
    double of_terms, of_sums;
} factors;

typedef struct run {
    const fg_scatter *job;
    fg_dtype term_dtype;
    factors factors;
    int64_t n_chunks, n_ranges;
    char *scratch;
    fg_order order;
    atomic_bool has_large_chunk;
} run;

static inline void add(sums s, const void *terms, fg_dtype dtype, int64_t first, int64_t stride,
                       double factor)
{
    for (int64_t i = 0; i < s.width; i++)
        s.recent[i] += fg_host_load(terms, dtype, first + i * stride) * factor;
}

/* What this loses to rounding stays in the recent sums. */
static void carry(sums s)
{
    for (int64_t i = 0; i < s.width; i++) {
        const double both = s.earlier[i] + s.recent[i], moved = both - s.earlier[i];
        const double lost = (s.earlier[i] - (both - moved)) + (s.recent[i] - moved);
        s.recent[i] = isnan(lost) ? 0 : lost;
        s.earlier[i] = both;
    }
}

/* Whether a mean's sums have overflowed, or might when the chunks are merged. */
static bool are_too_large(const run *r, sums s)
{
    if (r->term_dtype == FG_F32 || r->factors.of_sums == 1)
        return false;
    bool all_fit = true;
    for (int64_t i = 0; i < s.width; i++)
        all_fit &= fabs(s.earlier[i] + s.recent[i]) < DBL_MAX / MAX_TASKS;
    return !all_fit;
}

static void store(const run *r, int64_t first, sums s, double factor)
{
    const fg_scatter job = *r->job;
    for (int64_t i = 0; i < s.width; i++) {
        const double before = job.earlier ? fg_host_load(job.earlier, r->term_dtype, first + i) : 0;
        fg_host_store(job.sums, job.dtype, first + i,
                      before + (s.earlier[i] + s.recent[i]) * factor);
    }
}

static int64_t share(int64_t count, int64_t part, int64_t n_parts)
{
    return count * part / n_parts;
}

/* Direct sums */

/* 0 for a job that is not summed directly. */
static int64_t count_chunks(const fg_scatter *job)
{
    if (job->width > MAX_DIRECT_WIDTH || job->n_keys > job->n_units || job->n_keys == 0)
        return 0;
    const int64_t chunks = job->n_units / fg_greatest(MIN_UNITS_PER_KEY * job->n_keys, TASK_TERMS);
    return fg_greatest(fg_least(chunks, MAX_TASKS), 1);
}

/* A chunk's table has all recent sums, all earlier ones, and a byte for each key that counts terms.
 */
static size_t table_bytes(const fg_scatter *job)
{
    size_t bytes = 0;
    fg_reserve(&bytes, (size_t)job->n_keys * (2 * (size_t)job->width * sizeof(double) + 1));
    return bytes;
}

static sums table_of(const run *r, int64_t chunk)
{
    double *start = (double *)(r->scratch + (size_t)chunk * table_bytes(r->job));
    const int64_t size = r->job->n_keys * r->job->width;
    return (sums){start, start + size, size};
}

static sums part_of(sums table, int64_t first, int64_t width)
{
    return (sums){table.recent + first, table.earlier + first, width};
}

__attribute__((always_inline)) static inline void add_units(const run *r, int64_t chunk,
                                                            fg_dtype dtype, double factor)
{
    const fg_scatter job = *r->job;
    const int64_t width = job.width;
    const sums table = table_of(r, chunk);
    uint8_t *counts = (uint8_t *)(table.earlier + table.width);
    const int64_t end = share(job.n_units, chunk + 1, r->n_chunks);
    for (int64_t unit = share(job.n_units, chunk, r->n_chunks); unit < end; unit++) {
        const int64_t key = job.keys[unit];
        add(part_of(table, key * width, width), job.terms, dtype, unit * job.unit_stride,
            job.term_stride, factor);
        if (++counts[key] % MAX_PLAIN_TERMS == 0)
            carry(part_of(table, key * width, width));
    }
}

static void add_chunk(void *context, int worker, int64_t chunk)
{
    (void)worker;
    run *r = context;
    const uint64_t mode = fg_float_mode_enter(false);
    memset(table_of(r, chunk).recent, 0, table_bytes(r->job));
    if (r->term_dtype == FG_F32)
        add_units(r, chunk, FG_F32, 1);
    else if (r->factors.of_terms == 1) /* As a constant, the factor costs nothing. */
        add_units(r, chunk, FG_F64, 1);
    else
        add_units(r, chunk, FG_F64, r->factors.of_terms);
    if (are_too_large(r, table_of(r, chunk)))
        r->has_large_chunk = true;
    fg_float_mode_leave(mode);
}

static void merge_chunks(const run *r, int64_t first_key, int64_t end_key)
{
    const int64_t first = first_key * r->job->width, width = (end_key - first_key) * r->job->width;
    const sums merged = part_of(table_of(r, 0), first, width);
    for (int64_t chunk = 1; chunk < r->n_chunks; chunk++) {
        const sums other = part_of(table_of(r, chunk), first, width);
        for (int64_t i = 0; i < width; i++)
            merged.recent[i] += other.earlier[i] + other.recent[i];
    }
    store(r, first, merged, r->factors.of_sums);
}

/* Sums in order of the keys */

static int64_t first_with_key(const run *r, int64_t key)
{
    int64_t low = 0, high = r->job->n_units;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (r->order.keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* In these two, a key's units start at `first` in the order. They give where the next key's do. */
static inline int64_t add_in_order(const run *r, sums s, int64_t key, int64_t first,
                                   int64_t first_term, double factor)
{
    const fg_scatter job = *r->job;
    int64_t at = first;
    memset(s.recent, 0, (size_t)s.width * sizeof *s.recent);
    memset(s.earlier, 0, (size_t)s.width * sizeof *s.earlier);
    while (at < job.n_units && r->order.keys[at] == key) {
        add(s, job.terms, r->term_dtype,
            r->order.units[at] * job.unit_stride + first_term * job.term_stride, job.term_stride,
            factor);
        if ((++at - first) % MAX_PLAIN_TERMS == 0)
            carry(s);
    }
    return at;
}

static int64_t sum_key(const run *r, int64_t key, int64_t first)
{
    const fg_scatter job = *r->job;
    const size_t bytes = (size_t)job.width * fg_dtype_bytes(job.dtype);
    if (!job.earlier && (first == job.n_units || r->order.keys[first] != key)) {
        /* Most keys of a large table have no term. */
        memset((char *)job.sums + (size_t)key * bytes, 0, bytes);
        return first;
    }
    int64_t at = first;
    for (int64_t done = 0; done < job.width; done += TERMS_AT_ONCE) {
        double room[2 * TERMS_AT_ONCE];
        const int64_t width = fg_least(job.width - done, TERMS_AT_ONCE);
        const sums s = {room, room + width, width};
        at = add_in_order(r, s, key, first, done, 1);
        const bool is_large = are_too_large(r, s);
        if (is_large)
            add_in_order(r, s, key, first, done, r->factors.of_sums);
        store(r, key * job.width + done, s, is_large ? 1 : r->factors.of_sums);
    }
    return at;
}

static void write_range(void *context, int worker, int64_t range)
{
    (void)worker;
    const run *r = context;
    const int64_t first = share(r->job->n_keys, range, r->n_ranges);
    const int64_t end = share(r->job->n_keys, range + 1, r->n_ranges);
    const uint64_t mode = fg_float_mode_enter(false);
    if (r->n_chunks > 0) {
        merge_chunks(r, first, end);
    } else {
        for (int64_t key = first, at = first_with_key(r, first); key < end; key++)
            at = sum_key(r, key, at);
    }
    fg_float_mode_leave(mode);
}

size_t fg_cpu_scatter_bytes(const fg_scatter *job)
{
    const int64_t chunks = count_chunks(job);
    if (chunks > 0)
        return (size_t)chunks * table_bytes(job);
    return job->planned.keys ? 0 : 4 * (size_t)job->n_units * sizeof(int32_t);
}

void fg_cpu_scatter(const fg_scatter *job, fg_dtype term_dtype, double divisor, fg_workers *workers,
                    void *scratch)
{
    if (job->n_keys == 0)
        return;
    run r = {job,         term_dtype, {1, 1 / divisor}, count_chunks(job), .scratch = scratch,
             job->planned};
    if (r.n_chunks > 0)
        fg_workers_run(workers, (int)r.n_chunks, add_chunk, &r, r.n_chunks);
    else if (!r.order.keys)
        r.order = fg_order_by_key(job->keys, job->n_units, (int32_t)job->n_keys - 1, scratch);
    if (r.has_large_chunk) {
        r.factors = (factors){1 / divisor, 1};
        fg_workers_run(workers, (int)r.n_chunks, add_chunk, &r, r.n_chunks);
    }

    const int64_t rows = r.n_chunks > 0 ? r.n_chunks * job->n_keys : job->n_keys + job->n_units;
    r.n_ranges = fg_least(fg_divide_up(rows * job->width, TASK_TERMS), MAX_TASKS);
    fg_workers_run(workers, (int)r.n_ranges, write_range, &r, r.n_ranges);
}
