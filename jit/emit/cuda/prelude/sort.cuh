/* A radix sort of units by key, lowest digit first, which keeps equal keys in order.
 *
 * Step 0 counts the lowest digits in each share. Each further step is a pass, which moves the units
 * and counts their next digits where they land. Its atomics only count, so their order is moot. */
#ifndef FG_JIT_CUDA_SORT_CUH
#define FG_JIT_CUDA_SORT_CUH

#include "scalar.cuh"
#include "scatter_job.h"

static_assert((int)FG_DIGITS == (int)FG_BLOCK_THREADS, "each thread looks after one digit");

constexpr int WARPS = FG_BLOCK_THREADS / 32;

typedef unsigned digit_counts[FG_DIGITS];

struct range {
    i64 begin, end;
};

INLINE unsigned digit_of(int key, int pass)
{
    return key >> pass * FG_DIGIT_BITS & (FG_DIGITS - 1);
}

/* The units follow them. */
INLINE int *keys_after(const fg_scatter_job &job, int pass)
{
    return job.room + pass % 2 * 2 * (i64)job.n_units;
}

INLINE const int *keys_before(const fg_scatter_job &job, int pass)
{
    return pass == 0 ? job.keys : keys_after(job, pass - 1);
}

INLINE unsigned &count_of(const fg_scatter_job &job, int pass, int share, unsigned digit)
{
    return job.counts[(pass * job.shares + share) * FG_DIGITS + digit];
}

/* Block n has share n, and its warps have consecutive parts of that. */
INLINE range part_of_warp(const fg_scatter_job &job)
{
    const i64 length = job.share_units / WARPS;
    const i64 begin = (blockIdx.x * WARPS + threadIdx.x / 32) * length;
    return {begin, min(begin + length, (i64)job.n_units)};
}

INLINE void count_digits(const fg_scatter_job &job, int pass, digit_counts *of_warps)
{
    for (int warp = 0; warp < WARPS; warp++)
        of_warps[warp][threadIdx.x] = 0;
    __syncthreads();
    const range part = part_of_warp(job);
#pragma unroll 4
    for (i64 i = part.begin + threadIdx.x % 32; i < part.end; i += 32)
        atomicAdd(&of_warps[threadIdx.x / 32][digit_of(keys_before(job, pass)[i], pass)], 1);
    __syncthreads();
}

INLINE void publish_counts(const fg_scatter_job &job, const digit_counts *of_warps)
{
    unsigned count = 0;
    for (int warp = 0; warp < WARPS; warp++)
        count += of_warps[warp][threadIdx.x];
#pragma unroll 1
    for (int pass = 0; pass < job.passes; pass++)
        count_of(job, pass, blockIdx.x, threadIdx.x) = pass == 0 ? count : 0;
}

INLINE unsigned sum_of_lower_threads(unsigned own)
{
    __shared__ unsigned of_warps[WARPS];

    unsigned sum = own;
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        const unsigned lower = __shfl_up_sync(0xffffffff, sum, distance);
        sum += threadIdx.x % 32 >= distance ? lower : 0;
    }
    if (threadIdx.x % 32 == 31)
        of_warps[threadIdx.x / 32] = sum;
    __syncthreads();
    for (unsigned warp = 0; warp < WARPS; warp++)
        sum += warp < threadIdx.x / 32 ? of_warps[warp] : 0;
    return sum - own;
}

/* Turns each warp's count of a digit into the place for its first unit with that digit. */
INLINE void find_places(const fg_scatter_job &job, int pass, digit_counts *of_warps)
{
    unsigned in_all_shares = 0, next = 0;
#pragma unroll 4
    for (int share = 0; share < job.shares; share++) {
        const unsigned count = count_of(job, pass, share, threadIdx.x);
        in_all_shares += count;
        next += share < blockIdx.x ? count : 0;
    }
    next += sum_of_lower_threads(in_all_shares);
    for (int warp = 0; warp < WARPS; warp++) {
        const unsigned count = of_warps[warp][threadIdx.x];
        of_warps[warp][threadIdx.x] = next;
        next += count;
    }
    __syncthreads();
}

INLINE void move_unit(const fg_scatter_job &job, int pass, int key, i64 from, unsigned to)
{
    int *moved = keys_after(job, pass) + to;
    moved[0] = key;
    moved[job.n_units] = pass == 0 ? from : keys_before(job, pass)[job.n_units + from];
    if (pass + 1 < job.passes)
        atomicAdd(&count_of(job, pass + 1, to / job.share_units, digit_of(key, pass + 1)), 1);
}

INLINE void move_part(const fg_scatter_job &job, int pass, unsigned *places)
{
    const range part = part_of_warp(job);
    const unsigned lane = threadIdx.x % 32;
#pragma unroll 1
    for (i64 first = part.begin; first < part.end; first += 32) {
        const bool exists = first + lane < part.end;
        const int key = exists ? keys_before(job, pass)[first + lane] : 0;
        const unsigned digit = digit_of(key, pass);
        const unsigned alike = __match_any_sync(0xffffffff, exists ? digit : FG_DIGITS);
        const unsigned rank = __popc(alike & ((1u << lane) - 1));
        if (exists)
            move_unit(job, pass, key, first + lane, places[digit] + rank);
        __syncwarp();
        if (exists && rank == 0)
            places[digit] += __popc(alike);
        __syncwarp();
    }
}

/* All shares must end a step before any begins the next. */
INLINE void sort_step(const fg_scatter_job &job, int step)
{
    __shared__ digit_counts of_warps[WARPS];

    const int pass = max(step - 1, 0);
    count_digits(job, pass, of_warps);
    if (step == 0) {
        publish_counts(job, of_warps);
    } else {
        find_places(job, pass, of_warps);
        move_part(job, pass, of_warps[threadIdx.x / 32]);
    }
}

INLINE void sort_in_one_block(const fg_scatter_job &job)
{
#pragma unroll 1
    for (int step = 0; step <= job.passes; step++) {
        sort_step(job, step);
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS)
    fg_sort(const __grid_constant__ fg_scatter_batch batch, int step)
{
    const fg_scatter_job &job = batch.jobs[blockIdx.y];
    if (!job.is_small && blockIdx.x < job.shares && step <= job.passes)
        sort_step(job, step);
}

#endif
