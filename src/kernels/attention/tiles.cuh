/* How a block holds tokens in shared memory and matrices in registers, and moves them in and out.
 *
 * A block owns some tokens, its rows, and the tokens of the other side stream past it as columns, a
 * chunk at a time. Matrices in registers are laid out as tensor cores want them, with or without
 * those: each thread has every eighth of its warp's rows, and two neighbours in every eight
 * columns. The four lanes that share a row are a quad. */
#ifndef FG_KERNELS_ATTENTION_TILES_CUH
#define FG_KERNELS_ATTENTION_TILES_CUH

#include "src/kernels/attention/launch.h"
#include "src/kernels/tensor_cores.cuh"

#define METHOD __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

typedef unsigned long long token_set; /* a bit for each column of a chunk */

#if USES_TENSOR_CORES
typedef KEY_TYPE operand;
#else
typedef real operand;
#endif

constexpr unsigned WHOLE_WARP = 0xffffffff;
constexpr int CHUNK = 16 / sizeof(operand);

template <typename T, int N = CHUNK> struct alignas(N * sizeof(T)) run {
    T item[N];
};

template <typename A, typename B> constexpr bool is_same = false;
template <typename A> constexpr bool is_same<A, A> = true;

INLINE int lane()
{
    return threadIdx.x % 32;
}

/* threadIdx.x, read anew. The compiler would otherwise compute all that follows from it before the
 * main loop, and keep that in registers which the sums need. */
INLINE unsigned thread_afresh()
{
    unsigned thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return thread;
}

template <int WARPS, int ROWS_OF_THREAD, int COLUMNS_OF_CHUNK> struct tiling {
    static constexpr int THREADS = 32 * WARPS, ROWS = ROWS_OF_THREAD, BLOCK_ROWS = 8 * WARPS * ROWS;
    static constexpr int CHUNK = COLUMNS_OF_CHUNK, COLUMNS = CHUNK / 4;
    static constexpr token_set WHOLE_CHUNK = ~0ULL >> (64 - CHUNK);

    static METHOD int first_row_of_warp()
    {
        return threadIdx.x / 32 * 8 * ROWS;
    }

    /* Which of the block's rows this thread's row r is. */
    static METHOD int row(int r)
    {
        return first_row_of_warp() + lane() / 4 + 8 * r;
    }
};

/* Which column a thread's column c is, counted from its first. */
constexpr __device__ int column_offset(int c)
{
    return c / 2 * 8 + c % 2;
}

INLINE int first_column()
{
    return lane() % 4 * 2;
}

/* Tensors */

template <typename T> struct features {
    T *first;
    i64 stride;

    METHOD T &operator[](int i) const
    {
        return first[IS_ALIGNED ? i : i * stride];
    }

    METHOD features from(int i) const
    {
        return {&(*this)[i], stride};
    }
};

template <typename T> INLINE features<T> token_of(const fg_heads &h, i64 batch, i64 head, i64 token)
{
    return {(T *)h.data + batch * h.batch + head * h.head + token * h.token, h.feature};
}

/* The first N features, of which `count` exist. Zeros stand for the others. */
template <typename To, int N, typename T>
INLINE run<To, N> load_run(const features<T> &token, int count)
{
    run<T, N> stored = {};
    if (IS_ALIGNED && count > 0)
        stored = *(const run<T, N> *)token.first;
    run<To, N> converted;
    UNROLLED
        for (int i = 0; i < N; i++) {
            if (!IS_ALIGNED && i < count)
                stored.item[i] = token[i];
            converted.item[i] = (To)stored.item[i];
        }
    return converted;
}

/* This thread's part of a row, times `factor`. One that is not live is zero, whatever it holds. */
template <int COUNT, typename T, int COLUMNS>
INLINE void store_row(const features<T> &token, const real (&row)[COLUMNS], real factor,
                      bool is_live)
{
    UNROLLED
        for (int c = 0; c < COLUMNS; c += 2) {
            const int first = first_column() + column_offset(c);
            const run<T, 2> pair = {T(is_live ? row[c] * factor : 0),
                                    T(is_live ? row[c + 1] * factor : 0)};
            if (IS_ALIGNED && first < COUNT)
                *(run<T, 2> *)&token[first] = pair;
            UNROLLED
                for (int i = 0; i < 2; i++) {
                    if (!IS_ALIGNED && first + i < COUNT)
                        token[first + i] = pair.item[i];
                }
        }
}

/* Tiles in shared memory */

/* Rows are an odd number of chunks apart, so eight of them meet no bank twice. */
template <int TOKENS, int FEATURES> struct tile {
    static constexpr int ROWS = TOKENS, COUNT = FEATURES;
    static constexpr int WIDTH = ((FEATURES ? FEATURES : 1) + GRAIN - 1) / GRAIN * GRAIN;
    static constexpr int PITCH = WIDTH + IS_PADDED * CHUNK;

    alignas(16) operand at[TOKENS][PITCH];
};

template <typename Tiles> INLINE Tiles &shared_tiles()
{
    extern __shared__ __align__(16) char memory[];
    return *(Tiles *)memory;
}

template <typename T>
constexpr bool copies_async = __CUDA_ARCH__ >= 800 && IS_ALIGNED &&is_same<T, operand>;

/* A few lanes share the copying of each token, so that they read whole cache lines. */
template <int THREADS, typename Tile> struct copier {
    static constexpr int CHUNKS = Tile::WIDTH / CHUNK;
    static constexpr int LANES = CHUNKS % 8 ? CHUNKS & -CHUNKS : 8, ROWS = THREADS / LANES;
    const unsigned thread = thread_afresh();
    const int first_row = thread / LANES, first_feature = thread % LANES * CHUNK;

    /* Into the row that is so much `later` than the thread's first. */
    template <typename T>
    METHOD void copy_token(Tile &to, int later, const features<T> &own, bool is_present) const
    {
        if (ROWS > Tile::ROWS && first_row >= Tile::ROWS)
            return;
        operand *start = &to.at[first_row][first_feature] + later * Tile::PITCH;
#pragma unroll(IS_ALIGNED ? CHUNKS : 1)
        for (int f = 0; f < Tile::WIDTH; f += LANES * CHUNK) {
            const bool is_whole = f + LANES * CHUNK <= Tile::COUNT;
            const int count = !is_present ? 0 : is_whole ? CHUNK : Tile::COUNT - first_feature - f;
            if constexpr (copies_async<T>)
                copy_async_if(shared_address(start + f), &own[f], count > 0);
            else
                *(run<operand> *)(start + f) = load_run<operand, CHUNK>(own.from(f), count);
        }
    }
};

/* Starts to fill a tile with a block's own tokens. */
template <typename T, typename Tile, typename Block>
INLINE void fetch_rows(Tile &to, const fg_heads &h, const Block &b)
{
    const copier<Block::THREADS, Tile> c;
#pragma unroll 1
    for (int later = 0; later < Tile::ROWS; later += c.ROWS) {
        const int row = c.first_row + later;
        c.copy_token(to, later, b.template token<T>(h, row).from(c.first_feature), b.has(row));
    }
}

/* Consecutive tokens that stream past a block. Those that are absent are read as zeros. */
struct chunk {
    int first;
    token_set present;
};

template <typename T, typename Tile, typename Block>
INLINE void fetch_chunk(Tile &to, const fg_heads &h, const Block &b, const chunk &s)
{
    typedef copier<Block::THREADS, Tile> C;
    const C c;
    const token_set present = s.present >> c.first_row;
    features<T> own =
        token_of<T>(h, b.batch, b.streaming_head, s.first + c.first_row).from(c.first_feature);
#pragma unroll(copies_async <T> ? Tile::ROWS : IS_ALIGNED ? 2 : 1)
    for (int later = 0; later < Tile::ROWS; later += C::ROWS, own.first += C::ROWS * h.token)
        c.copy_token(to, later, own, (unsigned)(present >> later / 32 * 32) & 1U << later % 32);
}

/* After this every tile that was fetched is there, and every warp is done with what it read. */
INLINE void await_tiles()
{
#if __CUDA_ARCH__ >= 800
    commit_copies();
    await_copies<0>();
#endif
    __syncthreads();
}

#endif
