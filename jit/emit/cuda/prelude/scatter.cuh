/* The gradient of a gather, from units in order of their keys, with the same bits on every run.
 *
 * fg_sum_runs builds a tree over that order: a node sums 16, 256 or 4,096 units, and is skipped
 * unless they all have one key. fg_sum_keys then gives every entry of the table to one thread,
 * which covers its key's units with the fewest nodes. So a common key is summed by many threads, a
 * rare one costs no node, and an absent one gets its zero.
 *
 * In a mean, a node holds the mean of its units instead, which cannot overflow. */
#ifndef FG_JIT_CUDA_SCATTER_CUH
#define FG_JIT_CUDA_SCATTER_CUH

#include "reduce.cuh"
#include "sort.cuh"

constexpr int CHILDREN = 1 << FG_RUN_BITS;

INLINE real &run_at(const fg_scatter_job &job, int level, i64 node, i64 column)
{
#pragma unroll
    for (int lower = 1; lower < FG_RUN_LEVELS; lower++)
        node += lower < level ? job.n_units >> lower * FG_RUN_BITS : 0;
    return ((real *)job.runs)[node * job.width + column];
}

INLINE const real &term_at(const fg_scatter_job &job, i64 unit, i64 column)
{
    return ((const real *)job.terms)[unit * job.unit_stride + column * job.term_stride];
}

INLINE real divisor_of(const fg_scatter_job &job)
{
    return job.stored_divisor ? *(const real *)job.stored_divisor : (real)job.divisor;
}

/* A sum of nodes, and in a mean its scaled form. */
struct node_sum {
    real plain = 0, plain_error = 0, scaled = 0, scaled_error = 0;

    INLINE real units_at(int level)
    {
        return 1 << level * FG_RUN_BITS;
    }

    __device__ void add(real node, int level)
    {
        add_compensated(plain, plain_error, FG_IS_MEAN ? node * units_at(level) : node);
        add_compensated(scaled, scaled_error, node * (units_at(level) * FG_SUM_SCALE));
    }

    __device__ real result(real divisor) const
    {
        const real sum = corrected(plain, plain_error);
        return FG_IS_MEAN ? mean_of(sum, corrected(scaled, scaled_error), divisor) : sum;
    }
};

/* The nodes of level 0 are the units. */
INLINE void add_nodes(node_sum &sum, const fg_scatter_job &job, int level, range nodes, i64 column)
{
#pragma unroll 4
    for (i64 node = nodes.begin; node < nodes.end; node++)
        sum.add(level == 0 ? term_at(job, job.sorted_units[node], column)
                           : run_at(job, level, node, column),
                level);
}

INLINE void sum_run(const fg_scatter_job &job, int level, i64 node, i64 column)
{
    const i64 first = node << level * FG_RUN_BITS, last = ((node + 1) << level * FG_RUN_BITS) - 1;
    if (last >= job.n_units || job.sorted_keys[first] != job.sorted_keys[last])
        return;
    node_sum sum;
    add_nodes(sum, job, level - 1, {node * CHILDREN, (node + 1) * CHILDREN}, column);
    run_at(job, level, node, column) = sum.result(node_sum::units_at(level));
}

INLINE void sum_runs_of_slab(const fg_scatter_job &job, i64 span, int first_column)
{
    const unsigned columns = min(job.width - first_column, (int)FG_SLAB_COLUMNS);
#pragma unroll 1
    for (int level = 1; level <= FG_RUN_LEVELS; level++) {
        const unsigned nodes = FG_SPAN_UNITS >> level * FG_RUN_BITS;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < nodes * columns; i += FG_BLOCK_THREADS)
            sum_run(job, level, span * nodes + i / columns, first_column + i % columns);
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS, 1)
    fg_sum_runs(const __grid_constant__ fg_scatter_batch batch)
{
    const fg_scatter_job &job = batch.jobs[blockIdx.y];
    const i64 spans = ((i64)job.n_units + FG_SPAN_UNITS - 1) / FG_SPAN_UNITS;
    const i64 slabs = ((i64)job.width + FG_SLAB_COLUMNS - 1) / FG_SLAB_COLUMNS;
    if (job.is_small && blockIdx.x == 0)
        sort_in_one_block(job);
    for (i64 task = blockIdx.x; task < spans * slabs; task += gridDim.x)
        sum_runs_of_slab(job, task / slabs, task % slabs * FG_SLAB_COLUMNS);
}

/* Where the order reaches a key, which is at `low` or later. */
INLINE unsigned first_with_key(const fg_scatter_job &job, int key, unsigned low)
{
    for (unsigned high = job.n_units; low < high;) {
        const unsigned middle = (low + high) / 2;
        if (job.sorted_keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Takes the ragged ends at each level, and leaves what is between them to their parents. */
INLINE real sum_range(const fg_scatter_job &job, range nodes, i64 column)
{
    node_sum sum;
    int level = 0;
#pragma unroll 1
    for (; level < FG_RUN_LEVELS; level++) {
        const range parents = {(nodes.begin + CHILDREN - 1) / CHILDREN, nodes.end / CHILDREN};
        if (parents.begin >= parents.end)
            break;
        add_nodes(sum, job, level, {nodes.begin, parents.begin * CHILDREN}, column);
        add_nodes(sum, job, level, {parents.end * CHILDREN, nodes.end}, column);
        nodes = parents;
    }
    add_nodes(sum, job, level, nodes, column);
    return sum.result(divisor_of(job));
}

INLINE void store_sum(const fg_scatter_job &job, i64 entry, real sum)
{
    if (job.type == FG_SUMS_F64)
        ((double *)job.sums)[entry] = sum;
#ifdef FG_JIT_CUDA_HALVES_CUH /* only the kernels that need them have these types */
    else if (job.type == FG_SUMS_F16)
        ((f16 *)job.sums)[entry] = sum;
    else if (job.type == FG_SUMS_BF16)
        ((bf16 *)job.sums)[entry] = sum;
#endif
    else
        ((float *)job.sums)[entry] = sum;
}

INLINE void sum_key(const fg_scatter_job &job, int key, int member)
{
    const unsigned begin = first_with_key(job, key, 0);
    const range units = {begin, first_with_key(job, key + 1, begin)};
#pragma unroll 1
    for (i64 column = member; column < job.width; column += job.threads_per_key) {
        const i64 entry = (i64)key * job.width + column;
        const real sum = sum_range(job, units, column);
        store_sum(job, entry, job.earlier ? ((const real *)job.earlier)[entry] + sum : sum);
    }
}

/* The blocks of a table's first job go on to its others, so that each entry keeps its thread. */
extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS, 1)
    fg_sum_keys(const __grid_constant__ fg_scatter_batch batch)
{
    if (blockIdx.y > 0 && batch.jobs[blockIdx.y].earlier)
        return;
    unsigned n = blockIdx.y;
    do {
        const fg_scatter_job &job = batch.jobs[n];
        for (i64 i = blockIdx.x * FG_BLOCK_THREADS + threadIdx.x;
             i < (i64)job.n_keys * job.threads_per_key; i += gridDim.x * FG_BLOCK_THREADS)
            sum_key(job, i / job.threads_per_key, i % job.threads_per_key);
    } while (++n < gridDim.y && batch.jobs[n].earlier);
}

#endif
