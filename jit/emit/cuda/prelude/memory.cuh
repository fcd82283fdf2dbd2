/* Loading and storing a thread's group of consecutive items, or the values of its row. */
#ifndef FG_JIT_CUDA_MEMORY_CUH
#define FG_JIT_CUDA_MEMORY_CUH

#include "lockstep.cuh"

template <typename T> struct view {
    T *data;
    i64 strides[FG_RANK];
};

/* What the kernel computes in, for elements of a type. */
__device__ real computed_as(float), computed_as(double);
__device__ integer computed_as(int), computed_as(i64);
template <typename T> using value = decltype(computed_as(T()));

/* With structs, component c of item k is at k * WIDTH + c. The indices are all constants, so
 * picking a component out costs no instruction. */
template <typename T, int WIDTH = 1> struct group {
    value<T> item[FG_GROUP * WIDTH];
};

constexpr __device__ int widest_move(int bytes)
{
    return bytes % 16 == 0 ? 16 : bytes & -bytes;
}

template <typename T, int N> struct alignas(widest_move(N * sizeof(T))) packed {
    T item[N];
};

/* Where a group is. Which items it has never depends on addresses, only how they are moved. */
struct place {
    i64 index[FG_RANK]; /* of its first item */
    i64 origin;         /* an offset that these count from */
    int count;          /* less than FG_GROUP at the end of a row */
    bool is_packed;
    lockstep warp;

    __device__ place among(lockstep others) const
    {
        place at = *this;
        at.warp = others;
        return at;
    }

    __device__ place at_group(i64 number, i64 columns, bool is_aligned) const
    {
        place at = *this;
        at.index[0] = number * FG_GROUP;
        at.count = min(columns - at.index[0], (i64)FG_GROUP);
        at.is_packed = is_aligned && at.count == FG_GROUP;
        return at;
    }

    /* As at_group(), for a group that is known to be whole. */
    __device__ place at_whole_group(i64 number, bool is_aligned) const
    {
        place at = *this;
        at.index[0] = number * FG_GROUP;
        at.count = FG_GROUP;
        at.is_packed = is_aligned;
        return at;
    }

    /* The same columns, in the row of a table that begins at `offset`. */
    __device__ place in_table(integer offset) const
    {
        place at = *this;
        at.origin = offset;
        at.is_packed &= offset % FG_GROUP == 0;
        return at;
    }
};

template <typename T> INLINE i64 offset_of(const view<T> &v, const place &at, i64 step = 0)
{
    i64 offset = at.origin + at.index[0] * step;
#pragma unroll
    for (int axis = 1; axis < FG_RANK; axis++)
        offset += at.index[axis] * v.strides[axis];
    return offset;
}

template <typename T> INLINE T &of_row(const view<T> &v, const place &at)
{
    return v.data[offset_of(v, at)];
}

template <int WIDTH = 1, typename T>
INLINE group<T, WIDTH> load_each(const view<T> &v, const place &at, i64 step)
{
    const T *first = v.data + offset_of(v, at, step);
    group<T, WIDTH> g;
#pragma unroll
    for (int i = 0; i < FG_GROUP * WIDTH; i++)
        g.item[i] = i / WIDTH < at.count ? (value<T>)first[i / WIDTH * step + i % WIDTH] : 1;
    return g;
}

template <int COUNT, int WIDTH = 1, typename T, typename Items>
INLINE void store_each(const view<T> &v, const place &at, i64 step, Items items)
{
    T *first = v.data + offset_of(v, at, step);
#pragma unroll
    for (int i = 0; i < COUNT * WIDTH; i++) {
        if (i / WIDTH < at.count)
            first[i / WIDTH * step + i % WIDTH] = items[i];
    }
}

template <typename T> INLINE group<T> load_strided(const view<T> &v, const place &at)
{
    return load_each(v, at, v.strides[0]);
}

template <typename T> INLINE group<T> load_broadcast(const view<T> &v, const place &at)
{
    return load_each(v, at, 0);
}

template <int WIDTH = 1, typename T>
INLINE group<T, WIDTH> load_packed(const view<T> &v, const place &at)
{
    if (!at.is_packed)
        return load_each<WIDTH>(v, at, WIDTH);
    const auto stored = *(const packed<T, FG_GROUP * WIDTH> *)(v.data + offset_of(v, at, WIDTH));
    group<T, WIDTH> g;
#pragma unroll
    for (int i = 0; i < FG_GROUP * WIDTH; i++)
        g.item[i] = stored.item[i];
    return g;
}

/* These two are for a group of one item, whatever its layout. */
template <typename T> INLINE value<T> load_item(const view<T> &v, const place &at)
{
    return at.count ? (value<T>)v.data[offset_of(v, at, v.strides[0])] : 1;
}

template <typename T> INLINE void store_item(const view<T> &v, const place &at, value<T> item)
{
    if (at.count)
        v.data[offset_of(v, at, v.strides[0])] = item;
}

INLINE integer index_of(const view<i64> &v, const place &at, int k)
{
    return offset_of(v, at, v.strides[0]) + k * v.strides[0];
}

template <typename T>
INLINE void store_strided(const view<T> &v, const place &at, const group<T> &g)
{
    store_each<FG_GROUP>(v, at, v.strides[0], g.item);
}

template <typename T, int WIDTH>
INLINE void store_packed(const view<T> &v, const place &at, const group<T, WIDTH> &g)
{
    if (!at.is_packed) {
        store_each<FG_GROUP, WIDTH>(v, at, WIDTH, g.item);
        return;
    }
    packed<T, FG_GROUP * WIDTH> stored;
#pragma unroll
    for (int i = 0; i < FG_GROUP * WIDTH; i++)
        stored.item[i] = g.item[i];

    /* If NVRTC can see that a whole group has one address in both branches, it narrows this store.
     */
    i64 offset = offset_of(v, at, WIDTH);
    if (FG_SWEEPS > 0)
        asm("" : "+l"(offset));
    *(decltype(stored) *)(v.data + offset) = stored;
}

/* An output that keeps the innermost axis has a sum for each item of the group. */
constexpr int SUMS_PER_OUTPUT = FG_KEEPS_INNERMOST ? FG_GROUP : 1;
constexpr int AXIS_RESULTS = FG_AXIS_SUMS * SUMS_PER_OUTPUT;

/* In a mean, the scaled sums of jit/lower/means.c follow the plain ones. */
constexpr int AXIS_VALUES = (1 + FG_IS_MEAN) * AXIS_RESULTS;
constexpr int TOTAL_VALUES = (1 + FG_IS_MEAN) * FG_TOTALS;

template <typename Reals> INLINE void add_axis_term(Reals sums, int output, int k, real term)
{
    const int i = output * SUMS_PER_OUTPUT + k % SUMS_PER_OUTPUT;
    sums[i] = FG_MERGE(sums[i], term);
    if (FG_IS_MEAN)
        sums[AXIS_RESULTS + i] += term * FG_SUM_SCALE;
}

template <typename T, typename Reals>
INLINE void store_axis_sum(const view<T> &v, const place &at, Reals sums, int output)
{
    store_each<SUMS_PER_OUTPUT>(v, at, v.strides[0], sums + output * SUMS_PER_OUTPUT);
}

#endif
