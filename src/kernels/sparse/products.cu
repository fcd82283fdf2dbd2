/* Sparse products. Every result is one team's, which sums it in a fixed tree, with no atomics. A
 * long line would hold its team up, so each of those has one of the first blocks instead. */
#include "src/kernels/sparse/launch.h"

INLINE real &element(const fg_dense &d, i64 row, i64 column)
{
    return ((real *)d.data)[row * d.row_stride + column * d.column_stride];
}

/* Over the lanes that are a multiple of `stride` apart, in a group of `size`. */
INLINE real sum_lanes(real value, int stride, int size)
{
    for (; stride < size; stride *= 2)
        value += __shfl_xor_sync(0xffffffff, value, stride);
    return value;
}

INLINE real sum_terms(const fg_sparse_job &job, i64 first, i64 end, int stride, i64 column)
{
    const fg_lines &lines = job.lines;
    real sum = 0;
    for (i64 k = first; column < job.width && k < end; k += stride)
        sum = fg_fma(element(job.left, lines.sources ? lines.sources[k] : k, 0),
                     element(job.right, lines.others[k], column), sum);
    return sum;
}

INLINE void multiply_long_line(const fg_sparse_launch &l, int line)
{
    __shared__ real of_warps[FG_SPARSE_THREADS];
    const fg_sparse_job &job = l.job;
    const i64 first = job.lines.starts[line], end = job.lines.starts[line + 1];
    for (i64 base = 0; base < job.width; base += l.across) {
        const i64 column = base + threadIdx.x % l.across;
        const real own = sum_terms(job, first + threadIdx.x / l.across, end,
                                   FG_SPARSE_THREADS / l.across, column);
        of_warps[threadIdx.x] = sum_lanes(own, l.across, 32);
        __syncthreads();
        if (threadIdx.x < l.across && column < job.width) {
            real sum = 0;
            for (int i = threadIdx.x; i < FG_SPARSE_THREADS; i += 32)
                sum += of_warps[i];
            element(job.result, line, column) = sum;
        }
        __syncthreads();
    }
}

INLINE i64 team_number(const fg_sparse_launch &l, unsigned block)
{
    return ((i64)block * FG_SPARSE_THREADS + threadIdx.x) >> (__ffs(l.team) - 1);
}

extern "C" __global__ void __launch_bounds__(FG_SPARSE_THREADS)
    fg_sparse_product(const __grid_constant__ fg_sparse_launch l)
{
    const fg_lines &lines = l.job.lines;
    if (blockIdx.x < lines.n_long)
        return multiply_long_line(l, lines.long_lines[blockIdx.x]);

    const i64 line = team_number(l, blockIdx.x - lines.n_long);
    const int member = threadIdx.x & (l.team - 1), shift = __ffs(l.across) - 1;
    const i64 first = lines.starts[min(line, (i64)lines.count)];
    const i64 end = lines.starts[min(line + 1, (i64)lines.count)];
    const bool has_line = line < lines.count && end - first < FG_LONG_LINE;
    for (i64 base = 0; base < l.job.width; base += l.across) {
        const i64 column = base + (member & (l.across - 1));
        const real own = sum_terms(l.job, first + (member >> shift), has_line ? end : 0,
                                   l.team >> shift, column);
        const real sum = sum_lanes(own, l.across, l.team);
        if (has_line && member < l.across && column < l.job.width)
            element(l.job.result, line, column) = sum;
    }
}

extern "C" __global__ void __launch_bounds__(FG_SPARSE_THREADS)
    fg_sparse_gradient(const __grid_constant__ fg_sparse_launch l)
{
    const fg_sparse_job &job = l.job;
    const i64 k = team_number(l, blockIdx.x);
    const int member = threadIdx.x & (l.team - 1);
    real sum = 0;
    for (i64 column = member; k < job.n_entries && column < job.width; column += l.team)
        sum = fg_fma(element(job.left, job.rows[k], column),
                     element(job.right, job.columns[k], column), sum);
    sum = sum_lanes(sum, 1, l.team);
    if (k < job.n_entries && member == 0)
        element(job.result, k, 0) = job.sign * sum;
}
