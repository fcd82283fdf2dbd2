/* Products of any types and strides, by fused multiply-adds.
 *
 * The tile is made of squares, and a thread has a patch of 4 x 4 sums in each. While one k-tile is
 * multiplied from shared memory, the next is loaded into registers, and then put beside it. */
#include "src/kernels/matmul/finish.cuh"
#include "src/kernels/runs.cuh"

constexpr int PATCH = 4, SQUARE = 64, SIDE = TILE_ROWS, SQUARES = SIDE / SQUARE;
static_assert(TILE_COLUMNS == SIDE && THREADS * PATCH * PATCH == SQUARE * SQUARE);
static_assert(THREADS * PATCH == SIDE * TILE_DEPTH, "a thread loads one run of each factor");

/* The padding spreads a run along the depth over the banks. */
typedef real panel[TILE_DEPTH][SIDE + PATCH];
typedef packed<real, PATCH> strip;
typedef strip thread_sums[SQUARES][PATCH][SQUARES];

union workspace {
    panel panels[2][2]; /* for two k-tiles, of `a` and `b` */
    real sums[SQUARE][SIDE];
};

extern __shared__ __align__(16) workspace room[];

/* A warp covers 4 x 8 patches, for which it reads the fewest different strips. */
INLINE unsigned own_row()
{
    return (threadIdx.x / 64 * 4 + threadIdx.x % 32 / 8) * PATCH;
}

INLINE unsigned own_column()
{
    return (threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8) * PATCH;
}

/* A thread's run lies along the axis that has the shorter stride. */
template <typename T, bool BY_DEPTH> struct feeder {
    static constexpr unsigned RUNS = (BY_DEPTH ? TILE_DEPTH : SIDE) / PATCH;

    const T *from;
    i64 side_stride, depth_stride;
    int side_left;
    bool is_wide;
    run<T, PATCH> held;

    INLINE int side()
    {
        return BY_DEPTH ? threadIdx.x / RUNS : threadIdx.x % RUNS * PATCH;
    }

    INLINE int depth()
    {
        return BY_DEPTH ? threadIdx.x % RUNS * PATCH : threadIdx.x / RUNS;
    }

    __device__ __forceinline__ feeder(const T *first, const fg_factor &f, int axis, int extent,
                                      bool wide)
        : side_stride(f.strides[axis]), depth_stride(f.depth_strides[0]),
          side_left(extent - side()), is_wide(wide)
    {
        from = first + side() * side_stride + depth() * depth_stride;
    }

    __device__ __forceinline__ void fetch(int span_left)
    {
        const int depth_left = span_left - depth();
        const int count = BY_DEPTH         ? side_left > 0 ? depth_left : 0
                          : depth_left > 0 ? side_left
                                           : 0;
        held = is_wide && count >= PATCH
                   ? held.load(from)
                   : held.gather(from, BY_DEPTH ? depth_stride : side_stride, count);
        from += TILE_DEPTH * depth_stride;
    }

    __device__ __forceinline__ void put(panel &to) const
    {
        if (BY_DEPTH) {
#pragma unroll
            for (int i = 0; i < PATCH; i++)
                to[depth() + i][side()] = held[i];
        } else {
            *(strip *)&to[depth()][side()] = {held[0], held[1], held[2], held[3]};
        }
    }
};

INLINE void multiply_ktile(thread_sums &sums, const panel &a, const panel &b)
{
#pragma unroll
    for (int k = 0; k < TILE_DEPTH; k++) {
        strip down[SQUARES], across[SQUARES];
#pragma unroll
        for (int n = 0; n < SQUARES; n++) {
            down[n] = *(const strip *)&a[k][n * SQUARE + own_row()];
            across[n] = *(const strip *)&b[k][n * SQUARE + own_column()];
        }
#pragma unroll
        for (int i = 0; i < SQUARES * PATCH; i++) {
#pragma unroll
            for (int j = 0; j < SQUARES * PATCH; j++) {
                real &sum = sums[i / PATCH][i % PATCH][j / PATCH].item[j % PATCH];
                sum =
                    fg_fma(down[i / PATCH].item[i % PATCH], across[j / PATCH].item[j % PATCH], sum);
            }
        }
    }
}

INLINE void multiply_span(thread_sums &sums, const assignment &own, const span &s)
{
    const fg_matmul_launch &l = own.launch;
    feeder<A_TYPE, A_BY_DEPTH> a(s.a, l.job.a, 1, own.rows, l.a_is_wide);
    feeder<B_TYPE, B_BY_DEPTH> b(s.b, l.job.b, 0, own.columns, l.b_is_wide);
    a.fetch(s.depth);
    b.fetch(s.depth);
#pragma unroll 1
    for (int left = s.depth, turn = 0; left > 0; turn ^= 1) {
        panel(&panels)[2] = room->panels[turn];
        a.put(panels[0]);
        b.put(panels[1]);
        __syncthreads();
        left -= TILE_DEPTH;
        a.fetch(left);
        b.fetch(left);
        multiply_ktile(sums, panels[0], panels[1]);
    }
    __syncthreads();
}

INLINE void put_sums(const strip (&sums)[PATCH][SQUARES])
{
#pragma unroll
    for (int i = 0; i < PATCH; i++) {
#pragma unroll
        for (int n = 0; n < SQUARES; n++)
            *(strip *)&room->sums[own_row() + i][n * SQUARE + own_column()] = sums[i][n];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    fg_multiply(const __grid_constant__ fg_matmul_launch l, const arguments a)
{
    const assignment own(l, a);
    thread_sums sums = {};
    own.for_each_span([&](const span &s) { multiply_span(sums, own, s); });

    /* Half of a large tile at a time leaves shared memory for a second block. */
    put_sums(sums[0]);
#pragma unroll 1
    for (int top = 0;; top += SQUARE) {
        __syncthreads();
        finish<SQUARE>(assignment(l, a), a, room->sums, top);
        if (top == SIDE - SQUARE)
            return;
        __syncthreads();
        put_sums(sums[SQUARES - 1]);
    }
}
