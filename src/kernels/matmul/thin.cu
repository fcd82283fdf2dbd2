/* Products with a few rows, which take as long as `b` takes to read.
 *
 * So `b` goes straight to registers, 16 bytes at a time and with many loads in flight, and each
 * element is read once. The rows of `a` come from the cache. Threads share the depth as well as the
 * columns, and add up their sums at the end. */
#include "src/kernels/matmul/finish.cuh"
#include "src/kernels/runs.cuh"

/* In each k-tile a thread has a patch of `b`: LINES runs, which lie as `b` is stored. */
constexpr int RUN = 16 / sizeof(B_TYPE), LINES = 4;
constexpr int PATCH_DEPTH = B_BY_DEPTH ? RUN : LINES, PATCH_COLUMNS = B_BY_DEPTH ? LINES : RUN;
constexpr unsigned DOWN = TILE_DEPTH / PATCH_DEPTH, ACROSS = TILE_COLUMNS / PATCH_COLUMNS;
static_assert(DOWN * ACROSS == THREADS && (!B_BY_DEPTH || DOWN == 32));

/* Lanes follow the runs. Either a warp has its columns to itself, or all warps share theirs. */
constexpr unsigned NEAREST_SHARER = B_BY_DEPTH ? 1 : ACROSS,
                   SHARING_WARPS = B_BY_DEPTH ? 1 : THREADS / 32;

typedef real thread_sums[TILE_ROWS][PATCH_COLUMNS];
typedef real tile_sums[TILE_ROWS][TILE_COLUMNS];

INLINE int own_depth()
{
    return (B_BY_DEPTH ? threadIdx.x % DOWN : threadIdx.x / ACROSS) * PATCH_DEPTH;
}

INLINE int own_column()
{
    return (B_BY_DEPTH ? threadIdx.x / DOWN : threadIdx.x % ACROSS) * PATCH_COLUMNS;
}

/* Rows that the product lacks repeat its last. */
INLINE const A_TYPE *row_of(const assignment &own, const span &s, int row)
{
    return s.a + min(row, own.rows - 1) * own.launch.job.a.strides[1];
}

/* One that meets no edge, of factors that can be loaded wide. */
struct whole_patch {
    run<B_TYPE, RUN> lines[LINES];
    int k;

    __device__ __forceinline__ whole_patch(const assignment &own, const span &s, int first_k)
        : k(first_k)
    {
        const fg_factor &b = own.launch.job.b;
        const i64 stride = B_BY_DEPTH ? b.strides[0] : b.depth_strides[0];
        const B_TYPE *first =
            s.b + (B_BY_DEPTH ? own_column() * stride + k : k * stride + own_column());
#pragma unroll
        for (int line = 0; line < LINES; line++)
            lines[line] = lines->load(first + line * stride);
    }

    __device__ __forceinline__ void add_to(thread_sums &sums, const assignment &own,
                                           const span &s) const
    {
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++) {
            const auto a = run<A_TYPE, PATCH_DEPTH>::load(row_of(own, s, row) + k);
#pragma unroll
            for (int d = 0; d < PATCH_DEPTH; d++) {
#pragma unroll
                for (int c = 0; c < PATCH_COLUMNS; c++)
                    sums[row][c] =
                        fg_fma(a[d], B_BY_DEPTH ? lines[c][d] : lines[d][c], sums[row][c]);
            }
        }
    }
};

/* The same terms in the same order, for any strides and at any edge. */
INLINE void add_any_patch(thread_sums &sums, const assignment &own, const span &s, int first_k)
{
    const fg_matmul_job &job = own.launch.job;
    const B_TYPE *first = s.b + own_column() * job.b.strides[0];
#pragma unroll 1
    for (int k = first_k; k < min(first_k + PATCH_DEPTH, s.depth); k++) {
        const auto b = run<B_TYPE, PATCH_COLUMNS>::gather(
            first + k * job.b.depth_strides[0], job.b.strides[0], own.columns - own_column());
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++) {
            const real a = row_of(own, s, row)[k * job.a.depth_strides[0]];
#pragma unroll
            for (int c = 0; c < PATCH_COLUMNS; c++)
                sums[row][c] = fg_fma(a, b[c], sums[row][c]);
        }
    }
}

INLINE void multiply_span(thread_sums &sums, const assignment &own, const span &s)
{
    const fg_matmul_launch &l = own.launch;
    int k = own_depth();
    if (l.a_is_wide && l.b_is_wide && own_column() + PATCH_COLUMNS <= own.columns) {
#pragma unroll 1
        for (; k + TILE_DEPTH + PATCH_DEPTH <= s.depth; k += 2 * TILE_DEPTH) {
            const whole_patch first(own, s, k), second(own, s, k + TILE_DEPTH);
            first.add_to(sums, own, s);
            second.add_to(sums, own, s);
        }
        if (k + PATCH_DEPTH <= s.depth) {
            whole_patch(own, s, k).add_to(sums, own, s);
            k += TILE_DEPTH;
        }
    }
#pragma unroll 1
    for (; k < s.depth && own_column() < own.columns; k += TILE_DEPTH)
        add_any_patch(sums, own, s, k);
}

INLINE void put_warp_sums(tile_sums &to, const thread_sums &sums)
{
#pragma unroll
    for (int i = 0; i < TILE_ROWS * PATCH_COLUMNS; i++) {
        real sum = sums[i / PATCH_COLUMNS][i % PATCH_COLUMNS];
#pragma unroll
        for (unsigned distance = NEAREST_SHARER; distance < 32; distance *= 2)
            sum += __shfl_xor_sync(0xffffffff, sum, distance);
        if (threadIdx.x % 32 < NEAREST_SHARER)
            to[i / PATCH_COLUMNS][own_column() + i % PATCH_COLUMNS] = sum;
    }
}

INLINE void merge_warps(tile_sums *tiles)
{
    for (unsigned i = threadIdx.x; i < TILE_ROWS * TILE_COLUMNS; i += THREADS) {
        const unsigned row = i / TILE_COLUMNS, column = i % TILE_COLUMNS;
#pragma unroll
        for (unsigned warp = 1; warp < SHARING_WARPS; warp++)
            tiles[0][row][column] += tiles[warp][row][column];
    }
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    fg_multiply(const __grid_constant__ fg_matmul_launch l, const arguments a)
{
    __shared__ __align__(16) tile_sums tiles[SHARING_WARPS];
    const assignment own(l, a);
    thread_sums sums = {};
    own.for_each_span([&](const span &s) { multiply_span(sums, own, s); });

    put_warp_sums(tiles[threadIdx.x / 32 % SHARING_WARPS], sums);
    __syncthreads();
    if (SHARING_WARPS > 1)
        merge_warps(tiles);
    finish<TILE_ROWS>(own, a, tiles[0]);
}
