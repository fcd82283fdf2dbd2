/* Sparse products on the CPU. One thread sums each line, in the order of its entries. Vectors run
 * along the rows of dense operands, where those are packed. */
#include "src/kernels/cpu/lanes.h"
#include "src/kernels/sparse/job.h"

enum { UNIT_TERMS = 8192, STREAMED_BYTES = 16 << 20 };

#define LOAD BY_PRECISION(load_first_f32, load_first_f64)
#define STORE BY_PRECISION(store_first_f32, store_first_f64)
#define STREAM BY_PRECISION(stream_f32, stream_f64)

/* A step is an entry, or the end of a line, so that empty lines count too. */
INLINE i64 steps_of(const fg_sparse_job *job)
{
    return job->n_entries + (IS_GRADIENT ? 0 : job->lines.count);
}

INLINE i64 steps_in_unit(const fg_sparse_job *job)
{
    return divide_up(UNIT_TERMS, greatest(job->width, 1));
}

static void plan(fg_task_plan *plan, const void *sparse, int n_threads)
{
    const fg_sparse_job *job = sparse;
    plan->units[0] = divide_up(steps_of(job), steps_in_unit(job));
    plan->cost = 6.0 * steps_of(job) * divide_up(job->width, HAS_PACKED_ROWS ? LANES : 1);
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

#define GRADIENT_IN_LANE(lane, k) gradient_at(&job, (k) + (lane))

static void run(const fg_task_site *site, i64 unit)
{
    const fg_sparse_job job = *(const fg_sparse_job *)site->job;
    const i64 end = least((unit + 1) * steps_in_unit(&job), job.n_entries);
    const int streams = IS_ONE_PACKED_COLUMN && job.n_entries * sizeof(scalar) >= STREAMED_BYTES;
    const scalar sign = job.sign;
    for (i64 k = unit * steps_in_unit(&job); k < end; k++) {
        scalar *to = element(job.result, k, 0);
        for (; streams && (u64)to % sizeof(real) == 0 && k + LANES < end; k += LANES, to += LANES)
            STREAM(to, sign * (real){EACH_LANE(GRADIENT_IN_LANE, k)});
        *to = sign * gradient_at(&job, k);
    }
}

#else

static i64 first_line_from(const fg_lines *lines, i64 step)
{
    i64 low = 0, high = lines->count;
    while (low < high) {
        const i64 middle = (low + high) / 2;
        if (lines->starts[middle] + middle < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

INLINE scalar value_of(const fg_sparse_job *job, i64 k)
{
    return *element(job->left, HAS_SOURCES ? job->lines.sources[k] : k, 0);
}

INLINE void multiply_line(const fg_sparse_job *job, i64 line)
{
    const i64 first = job->lines.starts[line], end = job->lines.starts[line + 1];
    const int *others = job->lines.others;
    for (i64 i = 0; HAS_PACKED_ROWS && i < job->width; i += LANES) {
        const int n = (int)least(LANES, job->width - i);
        real sums = splat(0);
        for (i64 k = first; k < end; k++)
            sums += value_of(job, k) * LOAD(element(job->right, others[k], 0) + i, n);
        STORE(element(job->result, line, 0) + i, n, sums);
    }
    for (i64 i = 0; !HAS_PACKED_ROWS && i < width_of(job); i++) {
        scalar sum = 0;
        for (i64 k = first; k < end; k++)
            sum += value_of(job, k) * *element(job->right, others[k], i);
        *element(job->result, line, i) = sum;
    }
}

static void run(const fg_task_site *site, i64 unit)
{
    const fg_sparse_job *shared = site->job, job = *shared;
    const i64 steps = steps_in_unit(&job),
              end = first_line_from(&shared->lines, (unit + 1) * steps);
    for (i64 line = first_line_from(&shared->lines, unit * steps); line < end; line++)
        multiply_line(&job, line);
}

#endif

const fg_cpu_tasks fg_tasks = {plan, {run}};
