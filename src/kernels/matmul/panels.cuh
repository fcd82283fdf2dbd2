/* One k-tile of a factor in shared memory, on its way to the tensor cores.
 *
 * A panel keeps the order that the factor is stored in. Its lines run along the depth if BY_DEPTH,
 * and else along the side, which is the tile's rows for `a` and its columns for `b`. */
#ifndef FG_KERNELS_MATMUL_PANELS_CUH
#define FG_KERNELS_MATMUL_PANELS_CUH

#include "src/kernels/tensor_cores.cuh"

typedef A_TYPE element;

constexpr bool IS_TF32 = sizeof(element) == 4;
constexpr int CHUNK_BYTES = 16, CHUNK = CHUNK_BYTES / sizeof(element);
constexpr int SLICE = 2 * CHUNK, SLICES = TILE_DEPTH / SLICE; /* one mma takes a slice of depth */

extern __shared__ __align__(128) char room[];

template <int SIDE, bool BY_DEPTH> struct panel {
    static constexpr int LINES = BY_DEPTH ? SIDE : TILE_DEPTH;
    static constexpr int CHUNKS = (BY_DEPTH ? TILE_DEPTH : SIDE) / CHUNK;
    static constexpr int LINE_BYTES = CHUNKS * CHUNK_BYTES, BYTES = LINES * LINE_BYTES;

    /* ldmatrix cannot transpose floats, so each lane loads its own. */
    static constexpr bool IS_GATHERED = IS_TF32 && !BY_DEPTH;

    /* A fragment comes from one chunk in each of 8 lines, or if gathered, from two in each of 4.
     * Lines permute their chunks so that these fall in different banks. */
    static constexpr int PERIOD = IS_GATHERED ? 4 : 8;

    PTX unsigned offset_of(unsigned line, unsigned chunk)
    {
        return line * LINE_BYTES + (chunk ^ line % PERIOD * (8 / PERIOD)) * CHUNK_BYTES;
    }
};

/* A thread's part in filling panels: one chunk in every LEAP lines. What lies past the factor's
 * edge is filled with zeros. */
template <int SIDE, bool BY_DEPTH> struct feeder {
    typedef panel<SIDE, BY_DEPTH> layout;
    static constexpr int LEAP = THREADS / layout::CHUNKS, COPIES = layout::LINES / LEAP;
    static_assert(LEAP % layout::PERIOD == 0, "a thread's chunk has one place in all its lines");

    const char *from;
    i64 leap; /* in bytes */
    unsigned to;
    int lines_left, bytes_left;

    __device__ __forceinline__ feeder(const element *first, i64 side_stride, i64 depth_stride,
                                      int side, int depth)
    {
        const int line = threadIdx.x / layout::CHUNKS, chunk = threadIdx.x % layout::CHUNKS;
        const i64 stride = BY_DEPTH ? side_stride : depth_stride;
        from = (const char *)(first + line * stride + chunk * CHUNK);
        leap = LEAP * stride * (int)sizeof(element);
        to = layout::offset_of(line, chunk);
        lines_left = (BY_DEPTH ? side : depth) - line;
        bytes_left = ((BY_DEPTH ? depth : side) - chunk * CHUNK) * (int)sizeof(element);
    }

    /* Starts the next of `parts` shares of the copies. At an edge, unrolling would spill. */
    template <bool IS_WHOLE>
    __device__ __forceinline__ void fetch(unsigned start, int part, int parts)
    {
        const int bytes = min(max(bytes_left, 0), CHUNK_BYTES);
#pragma unroll(IS_WHOLE ? COPIES : 1)
        for (int i = COPIES * part / parts; i < COPIES * (part + 1) / parts; i++, from += leap) {
            const unsigned target =
                shared_address(room) + start + to + i * LEAP * layout::LINE_BYTES;
            if (IS_WHOLE)
                copy_async(target, from);
            else
                copy_async(target, from, i * LEAP < lines_left ? bytes : 0);
        }
    }

    /* Lines that run along the side have already led to the next k-tile. */
    __device__ __forceinline__ void advance()
    {
        if (BY_DEPTH) {
            from += layout::LINE_BYTES - COPIES * leap;
            bytes_left -= layout::LINE_BYTES;
        } else {
            lines_left -= TILE_DEPTH;
        }
    }
};

/* A lane's part in loading blocks of four fragments: 16 of the side by one slice. They come in the
 * order that mma takes them, which is first along the side for `a` and along the depth for `b`. */
template <int SIDE, bool BY_DEPTH, bool IS_A> struct reader {
    typedef panel<SIDE, BY_DEPTH> layout;

    unsigned own; /* the offset for the warp's first block, in the first slice */

    PTX int side_half(int fragment)
    {
        return IS_A ? fragment % 2 : fragment / 2;
    }

    PTX int depth_half(int fragment)
    {
        return IS_A ? fragment / 2 : fragment % 2;
    }

    __device__ __forceinline__ explicit reader(unsigned first)
    {
        const unsigned lane = threadIdx.x % 32, fragment = lane / 8, row = lane % 8;
        const unsigned side = first + 8 * side_half(fragment);
        if (layout::IS_GATHERED)
            own = layout::offset_of(lane % 4, (first + lane / 4) / CHUNK) + lane / 4 % CHUNK * 4;
        else if (BY_DEPTH)
            own = layout::offset_of(side + row, depth_half(fragment));
        else
            own = layout::offset_of(8 * depth_half(fragment) + row, side / CHUNK);
    }

    /* Whole periods of lines keep the permutation. Along a line, XOR adds beneath it. */
    __device__ __forceinline__ unsigned moved(int side, int depth) const
    {
        const int lines = BY_DEPTH ? side : depth, along = BY_DEPTH ? depth : side;
        return (own ^ along * (int)sizeof(element)) + lines * layout::LINE_BYTES;
    }

    __device__ __forceinline__ void load(unsigned (&to)[4], unsigned start, int block,
                                         int slice) const
    {
        const unsigned address = shared_address(room) + start + moved(16 * block, SLICE * slice);
        if (!layout::IS_GATHERED)
            load_fragments<!BY_DEPTH>(to, address);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int side = 16 * block + 8 * side_half(i);
            const int depth = SLICE * slice + CHUNK * depth_half(i);
            if (layout::IS_GATHERED)
                to[i] = *(const unsigned *)(room + start + moved(side, depth));
            if (IS_TF32)
                to[i] = round_to_tf32(to[i]);
        }
    }
};

#endif
