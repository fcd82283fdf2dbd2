/* Which tile a block has, and which stretches of the depth. */
#ifndef FG_KERNELS_MATMUL_ASSIGNMENT_CUH
#define FG_KERNELS_MATMUL_ASSIGNMENT_CUH

#include "jit/emit/cuda/prelude/memory.cuh"
#include "src/kernels/matmul/launch.h"

/* Blocks go down a band of this many tiles before they move across. Those that run at one time then
 * cover a near square, and find most of their factors in L2. */
constexpr unsigned BAND = 16;

/* A stretch of the depth that has one stride, from the tile's first row and column. */
struct span {
    const A_TYPE *a;
    const B_TYPE *b;
    int depth;
};

INLINE place place_of_batch(const fg_matmul_job &job, unsigned batch)
{
    place at = {};
#pragma unroll
    for (int axis = 2; axis < FG_RANK; batch /= (unsigned)job.extents[axis++])
        at.index[axis] = batch % (unsigned)job.extents[axis];
    return at;
}

/* Hidden from the compiler, which would rather keep what follows from it in registers all through
 * the main loop than work it out again afterwards. */
INLINE unsigned own_block()
{
    unsigned block;
    asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
    return block;
}

struct assignment {
    const fg_matmul_launch &launch;
    unsigned batch, split;
    place corner;
    int rows, columns; /* of the tile, that the product has */

    __device__ __forceinline__ assignment(const fg_matmul_launch &l, const arguments &a) : launch(l)
    {
        const unsigned block = block_number(a, own_block());
        const unsigned tiles = l.tiles[0] * l.tiles[1], tile = block % tiles;
        batch = block / tiles % (unsigned)l.job.batches;
        split = block / tiles / (unsigned)l.job.batches;

        const unsigned top = tile / l.tiles[0] / BAND * BAND, in_band = tile - top * l.tiles[0];
        const unsigned height = min(l.tiles[1] - top, BAND);
        corner = place_of_batch(l.job, batch);
        corner.index[0] = (i64)(in_band / height) * TILE_COLUMNS;
        corner.index[1] = (i64)(top + in_band % height) * TILE_ROWS;
        columns = min(l.job.extents[0] - corner.index[0], (i64)TILE_COLUMNS);
        rows = min(l.job.extents[1] - corner.index[1], (i64)TILE_ROWS);
    }

    /* Most products have one round, and do without the registers that the loop would hold. */
    template <typename Visit> __device__ __forceinline__ void for_each_span(Visit visit) const
    {
        const fg_matmul_launch &l = launch;
        i64 ktile = split * l.share;
        const i64 end = min(ktile + l.share, l.ktiles * l.job.rounds);
        while (ktile < end) {
            const i64 round = HAS_ONE_SPAN ? 0 : ktile / l.ktiles;
            const i64 k = (ktile - round * l.ktiles) * TILE_DEPTH;
            const int depth =
                min(min(l.job.depths[0] - k, (end - ktile) * TILE_DEPTH), (i64)FG_LONGEST_SPAN);
            visit(span{(const A_TYPE *)l.job.a.data + offset_in(l.job.a, round, k),
                       (const B_TYPE *)l.job.b.data + offset_in(l.job.b, round, k), depth});
            if (HAS_ONE_SPAN)
                return;
            ktile += (depth + TILE_DEPTH - 1) / TILE_DEPTH;
        }
    }

  private:
    __device__ __forceinline__ i64 offset_in(const fg_factor &f, i64 round, i64 k) const
    {
        i64 offset = k * f.depth_strides[0];
#pragma unroll
        for (int axis = 0; axis < FG_RANK; axis++)
            offset += corner.index[axis] * f.strides[axis];
#pragma unroll 1
        for (int axis = 1; round > 0; round /= launch.job.depths[axis++])
            offset += round % launch.job.depths[axis] * f.depth_strides[axis];
        return offset;
    }
};

#endif
