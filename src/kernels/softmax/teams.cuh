/* A team of threads on one row. In each turn a member holds HELD elements in registers, as runs
 * that alternate with those of the other members. */
#ifndef FG_KERNELS_SOFTMAX_TEAMS_CUH
#define FG_KERNELS_SOFTMAX_TEAMS_CUH

#include "src/kernels/runs.cuh"
#include "src/kernels/softmax/launch.h"

typedef real held[HELD];

/* Threads past the last row hold only padding, but still take part in merges. */
struct member {
    const fg_softmax_launch &launch;
    i64 index[JOB_RANK]; /* of its first element */
    bool has_row;

    __device__ __forceinline__ explicit member(const fg_softmax_launch &l) : launch(l)
    {
        i64 row = ((i64)blockIdx.x * THREADS + threadIdx.x) >> (__ffs(l.team) - 1);
        has_row = row < l.job.rows;
        index[0] = (threadIdx.x & (l.team - 1)) * RUN;
#pragma unroll
        for (int axis = 1; axis < JOB_RANK - 1; row /= l.job.extents[axis++])
            index[axis] = row % l.job.extents[axis];
        index[JOB_RANK - 1] = row;
    }

    template <typename T>
    __device__ __forceinline__ void load(held &to, const fg_rows &rows, i64 turn,
                                         float padding) const
    {
        const T *from = first_in<T>(rows, turn);
        const int left = left_in(turn);
        run<T, RUN> runs[HELD / RUN];
#pragma unroll
        for (int n = 0; n < HELD / RUN; n++, from += leap() * stride_of(rows)) {
            const bool is_inside = n * leap() < left;
            if (IS_WIDE && is_inside)
                runs[n] = runs->load(from);
            else
                runs[n] = runs->gather(from, stride_of(rows), is_inside ? RUN : 0, padding);
        }
#pragma unroll
        for (int i = 0; i < HELD; i++)
            to[i] = runs[i / RUN][i % RUN];
    }

    /* Stores result(i) in the place of element i. */
    template <typename Result> __device__ __forceinline__ void store(i64 turn, Result result) const
    {
        const fg_rows &rows = launch.job.result;
        RESULT_TYPE *to = first_in<RESULT_TYPE>(rows, turn);
        const int left = left_in(turn);
#pragma unroll
        for (int n = 0; n < HELD / RUN; n++, to += leap() * stride_of(rows)) {
            if (n * leap() >= left)
                return;
            packed<RESULT_TYPE, RUN> results;
#pragma unroll
            for (int i = 0; i < RUN; i++)
                (IS_WIDE ? results.item[i] : to[i * stride_of(rows)]) = result(n * RUN + i);
            if (IS_WIDE)
                *(decltype(results) *)to = results;
        }
    }

    /* Gives every member the same bits. The whole block must call it, once for each `Merge`. */
    template <typename Merge>
    __device__ __forceinline__ real merge_team(real value, Merge merge) const
    {
        __shared__ real of_warps[THREADS / 32];
        const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, warps = launch.team / 32;
        value = merge_lanes<32>(value, launch.team, merge);
        if (warps <= 1)
            return value;
        if (lane == 0)
            of_warps[warp] = value;
        __syncthreads();
        return merge_lanes<THREADS / 32>(of_warps[(warp & -warps) | (lane & (warps - 1))], warps,
                                         merge);
    }

  private:
    __device__ __forceinline__ int leap() const
    {
        return launch.team * RUN;
    }

    INLINE i64 stride_of(const fg_rows &rows)
    {
        return RUN > 1 ? 1 : rows.strides[0];
    }

    /* The elements from the member's first of a turn to the end of the row, or enough of them. */
    __device__ __forceinline__ int left_in(i64 turn) const
    {
        const i64 left = launch.job.extents[0] - turn * launch.team * HELD - index[0];
        return has_row ? min(left, (i64)THREADS * HELD) : 0;
    }

    template <typename T>
    __device__ __forceinline__ T *first_in(const fg_rows &rows, i64 turn) const
    {
        i64 offset = (turn * launch.team * HELD + index[0]) * stride_of(rows);
#pragma unroll
        for (int axis = 1; axis < JOB_RANK; axis++)
            offset += index[axis] * rows.strides[axis];
        return (T *)rows.data + offset;
    }

    template <unsigned MOST, typename Merge>
    INLINE real merge_lanes(real value, unsigned count, Merge merge)
    {
#pragma unroll
        for (unsigned distance = 1; distance < MOST; distance *= 2) {
            const real other = __shfl_xor_sync(0xffffffff, value, distance);
            value = distance < count ? merge(value, other) : value;
        }
        return value;
    }
};

#endif
