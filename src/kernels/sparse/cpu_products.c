/* Sparse products on the CPU. One thread sums each line, in the order of its entries. Vectors run
 * along the rows of dense operands, where those are packed. IS_LARGE says that the values do not
 * fit in the cache. */
#include "src/kernels/cpu/lanes.h"
#include "src/kernels/sparse/job.h"

enum { UNIT_TERMS = 8192 };

/* The hardware's prefetchers start anew at each page, which leaves one core short of bandwidth. */
#define FETCH_AHEAD(address) __builtin_prefetch((const char *)(address) + 2048)

#define LOAD BY_PRECISION(load_first_f32, load_first_f64)
#define GATHER BY_PRECISION(gather_f32, gather_f64)
#define STORE BY_PRECISION(store_first_f32, store_first_f64)
#define STREAM BY_PRECISION(stream_f32, stream_f64)

/* Work is counted in entries and ends of lines, so that empty lines count too. */
INLINE i64 work_of(const fg_sparse_job *job)
{
    return job->n_entries + (IS_GRADIENT ? 0 : job->lines.count);
}

INLINE i64 work_in_unit(const fg_sparse_job *job)
{
    return divide_up(UNIT_TERMS, greatest(job->width, 1));
}

static void plan(fg_task_plan *plan, const void *sparse, int n_threads)
{
    const fg_sparse_job *job = sparse;
    plan->units[0] = divide_up(work_of(job), work_in_unit(job));
    plan->cost = 6.0 * work_of(job) * divide_up(job->width, HAS_PACKED_ROWS ? LANES : 1);
}

INLINE scalar *element(fg_dense d, i64 row, i64 column)
{
    return (scalar *)d.data +
           (IS_ONE_PACKED_COLUMN ? row : row * d.row_stride + column * d.column_stride);
}

INLINE i64 width_of(const fg_sparse_job *job)
{
    return IS_ONE_PACKED_COLUMN ? 1 : job->width;
}

#if IS_GRADIENT

INLINE scalar gradient_at(const fg_sparse_job *job, i64 k)
{
    const scalar *u = element(job->left, job->rows[k], 0);
    const scalar *v = element(job->right, job->columns[k], 0);
    real sums = splat(0);
    scalar sum = 0;
    for (i64 i = 0; HAS_PACKED_ROWS && i < job->width; i += LANES) {
        const int n = (int)least(LANES, job->width - i);
        sums += fg_where(first_lanes(n), LOAD(u + i, n) * LOAD(v + i, n), splat(0));
    }
    for (i64 i = 0; !HAS_PACKED_ROWS && i < width_of(job); i++)
        sum += u[i * job->left.column_stride] * v[i * job->right.column_stride];
    return HAS_PACKED_ROWS ? fold_lanes(sums, merge_sum) : sum;
}

#define GRADIENT_IN_LANE(lane, k) gradient_at(job, (k) + (lane))

INLINE void store_gradients(const fg_sparse_job *job, i64 k)
{
    const real gradients = (scalar)job->sign * (real){EACH_LANE(GRADIENT_IN_LANE, k)};
    scalar *to = element(job->result, k, 0);
    if (IS_LARGE) {
        FETCH_AHEAD(job->rows + k);
        FETCH_AHEAD(job->columns + k);
        FETCH_AHEAD(element(job->left, job->rows[k], 0));
        FETCH_AHEAD(element(job->right, job->columns[k], 0));
    }
    if (IS_LARGE && (u64)to % sizeof(real) == 0)
        STREAM(to, gradients);
    else
        STORE(to, LANES, gradients);
}

static void run(const fg_task_site *site, i64 unit)
{
    const fg_sparse_job job = *(const fg_sparse_job *)site->job;
    const i64 end = least((unit + 1) * work_in_unit(&job), job.n_entries);
    i64 k = unit * work_in_unit(&job);
    for (; IS_ONE_PACKED_COLUMN && k + LANES <= end; k += LANES)
        store_gradients(&job, k);
    for (; k < end; k++)
        *element(job.result, k, 0) = job.sign * gradient_at(&job, k);
}

#else

static i64 first_line_from(const fg_lines *lines, i64 work)
{
    i64 low = 0, high = lines->count;
    while (low < high) {
        const i64 middle = (low + high) / 2;
        if (lines->starts[middle] + middle < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The entries of a line's model, and the operands as they lie for those. */
typedef struct {
    i64 first, end;
    fg_dense values, x;
} span;

INLINE span span_of(const fg_sparse_job *job, i64 line)
{
    const i64 model = HAS_MODELS ? job->lines.models[line] : line;
    span s = {job->lines.starts[model], job->lines.starts[model + 1], job->left, job->right};
    s.values.data = element(s.values, (line - model) * (s.end - s.first), 0);
    s.x.data = element(s.x, line - model, 0);
    return s;
}

INLINE const scalar *value_at(const fg_lines *lines, span s, i64 k)
{
    return element(s.values, HAS_SOURCES ? lines->sources[k] : k, 0);
}

/* In a banded matrix, a line's last entry is the first to reach new memory. */
INLINE void fetch_past(const fg_lines *lines, span s, i64 line)
{
    FETCH_AHEAD((HAS_MODELS ? lines->models : lines->starts) + line);
    if (!HAS_MODELS)
        FETCH_AHEAD(lines->others + s.end);
    if (!HAS_MODELS && HAS_SOURCES)
        FETCH_AHEAD(lines->sources + s.end);
    FETCH_AHEAD(value_at(lines, s, s.end - 1));
    FETCH_AHEAD(element(s.x, lines->others[s.end - 1], 0));
}

INLINE void multiply_line(const fg_sparse_job *job, i64 line)
{
    const fg_lines *lines = &job->lines;
    const span s = span_of(job, line);
    if (IS_LARGE && IS_ONE_PACKED_COLUMN && s.end > s.first) {
        fetch_past(lines, s, line);
        FETCH_AHEAD(element(job->result, line, 0));
    }
    for (i64 i = 0; HAS_PACKED_ROWS && i < job->width; i += LANES) {
        const int n = (int)least(LANES, job->width - i);
        real sums = splat(0);
        for (i64 k = s.first; k < s.end; k++)
            sums += *value_at(lines, s, k) * LOAD(element(s.x, lines->others[k], 0) + i, n);
        STORE(element(job->result, line, 0) + i, n, sums);
    }
    for (i64 i = 0; !HAS_PACKED_ROWS && i < width_of(job); i++) {
        scalar sum = 0;
        for (i64 k = s.first; k < s.end; k++)
            sum += *value_at(lines, s, k) * *element(s.x, lines->others[k], i);
        *element(job->result, line, i) = sum;
    }
}

/* Lines of one model, with a lane for each. */
INLINE void multiply_lines(const fg_sparse_job *job, i64 line)
{
    const fg_lines *lines = &job->lines;
    const span s = span_of(job, line);
    real sums = splat(0);
    for (i64 k = s.first; k < s.end; k++) {
        const scalar *x = element(s.x, lines->others[k], 0);
        if (IS_LARGE) {
            FETCH_AHEAD(x);
            FETCH_AHEAD(value_at(lines, s, s.end - 1) + (k - s.first) * LANES);
        }
        sums += GATHER(value_at(lines, s, k), s.end - s.first, LANES) * LOAD(x, LANES);
    }
    if (IS_LARGE)
        FETCH_AHEAD(element(job->result, line, 0));
    STORE(element(job->result, line, 0), LANES, sums);
}

static void run(const fg_task_site *site, i64 unit)
{
    const fg_sparse_job *shared = site->job, job = *shared;
    const i64 work = work_in_unit(&job), end = first_line_from(&shared->lines, (unit + 1) * work);
    for (i64 line = first_line_from(&shared->lines, unit * work); line < end;) {
        const int are_alike = HAS_MODELS && IS_ONE_PACKED_COLUMN && line + LANES <= end &&
                              job.lines.models[line + LANES - 1] <= line;
        if (are_alike)
            multiply_lines(&job, line);
        else
            multiply_line(&job, line);
        line += are_alike ? LANES : 1;
    }
}

#endif

const fg_cpu_tasks fg_tasks = {plan, {run}};
