/* Products on tensor cores, for factors of one type that are aligned, or have been repacked.
 *
 * Each warp keeps a part of the tile in registers. The factors come through a ring of BUFFERS
 * k-tiles in shared memory, which cp.async fills ahead. While one slice is multiplied, the next
 * one's fragments load, across the end of a k-tile too, so each has one barrier and no pause. */
#include "src/kernels/matmul/finish.cuh"
#include "src/kernels/matmul/panels.cuh"
#include "src/kernels/matmul/repack.cuh"

constexpr int WARPS_DOWN = 2, WARPS_ACROSS = THREADS / 32 / WARPS_DOWN;
constexpr int WARP_ROWS = TILE_ROWS / WARPS_DOWN, WARP_COLUMNS = TILE_COLUMNS / WARPS_ACROSS;
constexpr int DOWN = WARP_ROWS / 16, ACROSS = WARP_COLUMNS / 16; /* a warp's blocks */

constexpr unsigned B_START = panel<TILE_ROWS, A_BY_DEPTH>::BYTES;
constexpr unsigned BUFFER_BYTES = B_START + panel<TILE_COLUMNS, B_BY_DEPTH>::BYTES;

/* The padding spreads a fragment's rows over the banks. */
constexpr int PITCH = TILE_COLUMNS + 8;
static_assert(TILE_ROWS * PITCH * sizeof(float) <= BUFFERS * BUFFER_BYTES, "the sums fit the ring");

typedef float warp_sums[DOWN][2 * ACROSS][4];

INLINE unsigned first_row()
{
    return threadIdx.x / 32 % WARPS_DOWN * WARP_ROWS;
}

INLINE unsigned first_column()
{
    return threadIdx.x / 32 / WARPS_DOWN * WARP_COLUMNS;
}

INLINE unsigned buffer_after(unsigned buffer)
{
    return buffer == (BUFFERS - 1) * BUFFER_BYTES ? 0 : buffer + BUFFER_BYTES;
}

struct fragments {
    unsigned a[DOWN][4], b[ACROSS][4];

    __device__ __forceinline__ void load(unsigned buffer, int slice)
    {
        const reader<TILE_ROWS, A_BY_DEPTH, true> of_a(first_row());
        const reader<TILE_COLUMNS, B_BY_DEPTH, false> of_b(first_column());
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            of_a.load(a[i], buffer, i, slice);
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            of_b.load(b[j], buffer + B_START, j, slice);
    }

    /* Going back and forth, each mma shares an operand with the one before. */
    __device__ __forceinline__ void multiply_into(warp_sums &sums) const
    {
#pragma unroll
        for (int i = 0; i < DOWN; i++) {
#pragma unroll
            for (int n = 0; n < 2 * ACROSS; n++) {
                const int j = i % 2 ? 2 * ACROSS - 1 - n : n;
                multiply_add<element>(sums[i][j], a[i], b[j / 2][j % 2 * 2],
                                      b[j / 2][j % 2 * 2 + 1]);
            }
        }
    }
};

struct pipeline {
    feeder<TILE_ROWS, A_BY_DEPTH> a;
    feeder<TILE_COLUMNS, B_BY_DEPTH> b;
    unsigned reading = 0, filling = 0; /* where these buffers begin */
    fragments held[2];

    /* The last part commits the k-tile, and moves on to the next. */
    template <bool IS_WHOLE> __device__ __forceinline__ void fetch(int part, int parts)
    {
        a.fetch<IS_WHOLE>(filling, part, parts);
        b.fetch<IS_WHOLE>(filling + B_START, part, parts);
        if (part == parts - 1) {
            commit_copies();
            a.advance();
            b.advance();
        }
    }

    INLINE void await_ktile()
    {
        await_copies<BUFFERS - 2>();
        __syncthreads();
    }

    __device__ __forceinline__ void prime()
    {
#pragma unroll 1
        for (; filling < (BUFFERS - 1) * BUFFER_BYTES; filling += BUFFER_BYTES)
            fetch<false>(0, 1);
        await_ktile();
        held[0].load(reading, 0);
    }

    /* IS_WHOLE says that the k-tile which is fetched meanwhile meets no edge. */
    template <bool IS_WHOLE> __device__ __forceinline__ void multiply_ktile(warp_sums &sums)
    {
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
            if (slice == SLICES - 1) {
                await_ktile();
                filling = reading;
                reading = buffer_after(reading);
            }
            held[(slice + 1) % 2].load(reading, (slice + 1) % SLICES);
            if (slice < SLICES - 1)
                fetch<IS_WHOLE>(slice, SLICES - 1);
            held[slice % 2].multiply_into(sums);
        }
    }
};

/* K-tiles past the span's end are fetched too, as zeros, so that every k-tile waits alike. */
INLINE void multiply_span(warp_sums &sums, const assignment &own, const span &s)
{
    const fg_factor &a = own.launch.job.a, &b = own.launch.job.b;
    pipeline p = {{s.a, a.strides[1], a.depth_strides[0], own.rows, s.depth},
                  {s.b, b.strides[0], b.depth_strides[0], own.columns, s.depth}};
    p.prime();

    int left = s.depth;
    if (own.rows == TILE_ROWS && own.columns == TILE_COLUMNS) {
#pragma unroll 1
        for (; left >= BUFFERS * TILE_DEPTH; left -= TILE_DEPTH)
            p.multiply_ktile<true>(sums);
    }
#pragma unroll 1
    for (; left > 0; left -= TILE_DEPTH)
        p.multiply_ktile<false>(sums);
    await_copies<0>();
    __syncthreads();
}

INLINE void put_sums(float (*tile)[PITCH], const warp_sums &sums)
{
    const unsigned lane = threadIdx.x % 32;
    const unsigned row = first_row() + lane / 4, column = first_column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * DOWN; i++) {
#pragma unroll
        for (int j = 0; j < 2 * ACROSS; j++) {
            const float *pair = &sums[i / 2][j][i % 2 * 2];
            *(float2 *)&tile[row + 8 * i][column + 8 * j] = make_float2(pair[0], pair[1]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    fg_multiply(const __grid_constant__ fg_matmul_launch l, const arguments a)
{
    const assignment own(l, a);
    warp_sums sums = {};
    own.for_each_span([&](const span &s) { multiply_span(sums, own, s); });

    const auto tile = (float(*)[PITCH])room;
    put_sums(tile, sums);
    __syncthreads();
    if constexpr (GROUPS_DOWN)
        finish_down(assignment(l, a), a, tile);
    else
        finish<TILE_ROWS>(assignment(l, a), a, tile);
}
