/* Sums across steps, threads and blocks, each in a fixed order. Max and min go the same way. */
#ifndef FG_JIT_CUDA_REDUCE_CUH
#define FG_JIT_CUDA_REDUCE_CUH

#include "workspace.cuh"

constexpr int WARPS_PER_BLOCK = FG_BLOCK_THREADS / FG_WARP_THREADS;

/* Values stay in registers only if their loops are unrolled. A workspace has too many for that. */
constexpr __device__ int unrolled(int n)
{
    return n >= 1 && (!FG_WORKSPACE_BYTES || n <= 4) ? n : 1;
}

INLINE real merge(real a, real b, bool is_maximum)
{
    return is_maximum ? merge_max(a, b) : FG_MERGE(a, b);
}

INLINE real mean_of(real sum, real scaled_sum, real divisor)
{
    return isfinite(sum) ? sum / divisor : scaled_sum / divisor * (1 / FG_SUM_SCALE);
}

/* What each addition rounds away is collected apart, so the error does not grow with the number of
 * steps, and an infinity in the sum is not turned into NaN. */
INLINE void add_compensated(real &sum, real &error, real term)
{
    const real next = sum + term;
    error += (sum - next) + term;
    sum = next;
}

INLINE real corrected(real sum, real error)
{
    return isfinite(error) ? sum + error : sum;
}

/* Some consecutive values of an accumulator. */
template <int FIRST, int COUNT> struct span {
    template <typename Visit> __device__ __forceinline__ void each(Visit visit) const
    {
#pragma unroll(unrolled(COUNT))
        for (int i = FIRST; i < FIRST + COUNT; i++)
            visit(i);
    }
};

template <int N> struct sum_storage {
#if FG_WORKSPACE_BYTES
    reals terms, sums, errors;

    __device__ explicit sum_storage(reals room) : terms(room), sums(room + N), errors(room + 2 * N)
    {
    }
#else
    real terms[N ? N : 1], sums[N ? N : 1], errors[N ? N : 1];

    __device__ explicit sum_storage(reals)
    {
    }
#endif
};

/* One thread's running sums. Generated code merges a group's items into `terms`, which are then
 * added to `sums`. All are merged in the call's own way, but the last MAXIMA are those of a row. */
template <int N, int MAXIMA = 0> struct accumulator : sum_storage<N> {
    using sum_storage<N>::sum_storage, sum_storage<N>::terms, sum_storage<N>::sums,
        sum_storage<N>::errors;
    typedef span<0, N> all;

    INLINE bool is_maximum(int i)
    {
        return MAXIMA && i >= N - MAXIMA;
    }

    INLINE real identity(int i)
    {
        return is_maximum(i) ? -FG_INF : FG_IDENTITY;
    }

    __device__ __forceinline__ void set(int i, real value)
    {
        sums[i] = value;
        errors[i] = 0;
    }

    __device__ __forceinline__ void add(int i, real term)
    {
        if (FG_IS_SUM && !is_maximum(i))
            add_compensated(sums[i], errors[i], term);
        else
            sums[i] = merge(sums[i], term, is_maximum(i));
    }

    __device__ __forceinline__ real result(int i) const
    {
        return FG_IS_SUM && !is_maximum(i) ? corrected(sums[i], errors[i]) : sums[i];
    }

    template <typename Span = all> __device__ __forceinline__ void clear(Span some = {})
    {
        some.each([&](int i) { set(i, identity(i)); });
    }

    template <typename Span = all> __device__ __forceinline__ reals clear_terms(Span some = {})
    {
        some.each([&](int i) { terms[i] = identity(i); });
        return terms;
    }

    template <typename Span = all> __device__ __forceinline__ void add_terms(Span some = {})
    {
        some.each([&](int i) { add(i, terms[i]); });
    }

    /* Leaves the results in `sums`. */
    template <typename Span = all> __device__ __forceinline__ void fold_errors(Span some = {})
    {
        some.each([&](int i) { set(i, result(i)); });
    }
};

/* Threads pass values through this. Whoever writes it leaves a barrier after the last read. */
INLINE real *exchange()
{
    __shared__ real values[FG_BLOCK_THREADS];
    return values;
}

/* Merges across the lanes whose indices differ only in `bits`, which are all below LIMIT. */
template <unsigned LIMIT = FG_WARP_THREADS>
INLINE real merge_lanes(real value, unsigned bits, bool is_maximum)
{
#pragma unroll
    for (unsigned distance = 1; distance < LIMIT; distance *= 2) {
        if (bits & distance)
            value = merge(value, __shfl_xor_sync(0xffffffff, value, distance), is_maximum);
    }
    return value;
}

/* Likewise across a block's threads. The whole block must call it. */
INLINE real merge_threads(real value, unsigned bits)
{
    value = merge_lanes(value, bits, false);
    if (bits < FG_WARP_THREADS)
        return value;

    exchange()[threadIdx.x] = value;
    __syncthreads();
    value = exchange()[threadIdx.x & ~bits];
#pragma unroll
    for (unsigned warp = FG_WARP_THREADS; warp < FG_BLOCK_THREADS; warp += FG_WARP_THREADS) {
        if ((warp & ~bits) == 0)
            value = FG_MERGE(value, exchange()[(threadIdx.x & ~bits) | warp]);
    }
    __syncthreads();
    return value;
}

template <int N> INLINE void merge_threads(accumulator<N> &own, unsigned bits)
{
    span<0, N>().each([&](int i) { own.set(i, merge_threads(own.result(i), bits)); });
}

/* Merges across each `size` consecutive threads, a power of two. A warp then passes on only one
 * copy of a value, so many share a barrier. If size > 1, the whole block must call it. */
template <int FIRST, int COUNT, typename Accumulator>
INLINE void merge_neighbours(Accumulator &own, span<FIRST, COUNT> some, unsigned size)
{
    constexpr int BATCH = FG_BLOCK_THREADS / WARPS_PER_BLOCK;
    some.each([&](int i) { own.set(i, merge_lanes(own.result(i), size - 1, own.is_maximum(i))); });
    if (size <= FG_WARP_THREADS)
        return;

    const unsigned warp = threadIdx.x / FG_WARP_THREADS, others = size / FG_WARP_THREADS - 1;
    real(*const of_warps)[WARPS_PER_BLOCK] = (real(*)[WARPS_PER_BLOCK])exchange();
#pragma unroll(unrolled(COUNT))
    for (int first = FIRST; first < FIRST + COUNT; first += BATCH) {
        const auto each_in_batch = [&](auto visit) {
            span<0, (COUNT < BATCH ? COUNT : BATCH)>().each([&](int n) {
                if (first + n < FIRST + COUNT)
                    visit(first + n, of_warps[n]);
            });
        };
        if (FG_LANE == 0)
            each_in_batch([&](int i, real *copies) { copies[warp] = own.sums[i]; });
        __syncthreads();
        each_in_batch([&](int i, const real *copies) {
            own.sums[i] = merge_lanes<WARPS_PER_BLOCK>(
                copies[(warp & ~others) | (FG_LANE & others)], others, own.is_maximum(i));
        });
        __syncthreads();
    }
}

/* Whether this block is the last of `count` to get here. If so, it sees all that they wrote. The
 * barriers extend one thread's fences to the whole block. */
INLINE bool is_last_block(unsigned *ticket, unsigned count)
{
    __shared__ bool is_last;

    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(ticket, count - 1) == count - 1;
        if (is_last)
            __threadfence();
    }
    __syncthreads();
    return is_last;
}

/* The threads of a block that add up the same values: those whose indices differ only in `bits`. */
struct team {
    unsigned bits, size, member;
};

/* Collects what a team has merged in each of `count` blocks, of which this one is number `block`.
 * Only the last to finish gets true, and its members then have a share each to merge. No block ever
 * waits for another. */
template <int N>
INLINE bool collect_blocks(accumulator<N> &own, const team &t, volatile real *partials,
                           unsigned *ticket, unsigned block, unsigned count)
{
    if (t.member == 0)
        span<0, N>().each([&](int i) { partials[i * count + block] = own.sums[i]; });
    if (!is_last_block(ticket, count))
        return false;

    own.clear();
    for (unsigned other = t.member; other < count; other += t.size) {
        span<0, N>().each([&](int i) { own.terms[i] = partials[i * count + other]; });
        own.add_terms();
    }
    return true;
}

#endif
