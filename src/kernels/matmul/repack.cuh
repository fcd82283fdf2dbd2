/* Copying a factor whose lines cp.async cannot read, such as those of an odd length.
 *
 * A warp takes a segment of a line. Its lanes take neighbouring elements, so that loads and stores
 * are coalesced at any alignment, and each has all its loads in flight before it stores. */
#ifndef FG_KERNELS_MATMUL_REPACK_CUH
#define FG_KERNELS_MATMUL_REPACK_CUH

#include "src/kernels/matmul/panels.cuh"

INLINE i64 offset_of_line(const fg_repack_launch &l, i64 line)
{
    i64 offset = 0;
#pragma unroll 1
    for (int axis = 0; line > 0; axis++) {
        const i64 outer = line < l.extents[axis] ? 0 : line / l.extents[axis];
        offset += (line - outer * l.extents[axis]) * l.strides[axis];
        line = outer;
    }
    return offset;
}

/* Copies every 32nd of the next `count` elements. */
INLINE void copy_share(element *to, const element *from, i64 stride, int count)
{
    constexpr int TURNS = FG_REPACK_SEGMENT / 32;
    element held[TURNS];
#pragma unroll
    for (int i = 0; i < TURNS; i++)
        held[i] = 32 * i < count ? from[32 * i * stride] : element();
#pragma unroll
    for (int i = 0; i < TURNS; i++) {
        if (32 * i < count)
            to[32 * i] = held[i];
    }
}

extern "C" __global__ void __launch_bounds__(FG_REPACK_THREADS)
    fg_repack(const __grid_constant__ fg_repack_launch l, const arguments a)
{
    const i64 warp = (i64)block_number(a) * (FG_REPACK_THREADS / 32) + threadIdx.x / 32;
    const i64 line = warp / l.segments;
    const i64 first = (warp - line * l.segments) * FG_REPACK_SEGMENT + threadIdx.x % 32;
    if (line >= l.lines)
        return;

    const element *from = (const element *)l.from + offset_of_line(l, line) + first * l.stride;
    element *to = (element *)l.to + line * l.pitch + first;
    const int left = min(l.length - first, (i64)FG_REPACK_SEGMENT);
    if (l.stride == 1) /* The usual case then needs no arithmetic for its addresses. */
        copy_share(to, from, 1, left);
    else
        copy_share(to, from, l.stride, left);
}

#endif
