#include "src/kernels/matmul/factors.h"

#include "src/base/dtypes.h"

#include <stdlib.h>

enum { WIDE_HALVES = FG_WIDE_BYTES / 2 };

bool fg_factor_is_by_depth(const fg_factor *f, int side)
{
    const long long along_depth = llabs(f->depth_strides[0]), along_side = llabs(f->strides[side]);
    return along_side == 0 || (along_depth != 0 && along_depth <= along_side);
}

bool fg_factor_is_wide(const fg_matmul_job *job, const fg_factor *f, int side, bool by_depth)
{
    uint64_t others = (uint64_t)(by_depth ? f->strides[side] : f->depth_strides[0]);
    for (int axis = 2; axis < job->rank; axis++)
        others |= (uint64_t)f->strides[axis];
    for (int axis = 1; axis < job->depth_rank; axis++)
        others |= (uint64_t)f->depth_strides[axis];
    return (by_depth ? f->depth_strides[0] : f->strides[side]) == 1 &&
           ((uintptr_t)f->data | others * fg_dtype_bytes(f->dtype)) % FG_WIDE_BYTES == 0;
}

/* A long line can afford to start on a cache line too. */
static int64_t pitch_for(int64_t length)
{
    return fg_round_up(length, length < 512 ? WIDE_HALVES : 64);
}

int64_t fg_factor_pitch(const fg_device *device, fg_dtype dtype, int64_t length)
{
    const bool is_copied =
        device->backend->processor == FG_ON_CUDA && fg_is_half(dtype) && length % WIDE_HALVES != 0;
    return is_copied ? pitch_for(length) : length;
}

/* A factor that is broadcast along an axis stays so, unless that makes it empty. */
static void add_axis(fg_repack_launch *copy, long long extent, long long *stride)
{
    if (*stride == 0 && extent > 0)
        return;
    copy->extents[copy->rank] = extent;
    copy->strides[copy->rank++] = *stride;
    *stride = copy->lines * copy->pitch;
    copy->lines *= extent;
}

fg_repack_launch fg_factor_repack(const fg_matmul_job *job, fg_factor *f, int side, bool by_depth)
{
    const long long extents[] = {job->extents[side], job->depths[0]};
    long long *const strides[] = {&f->strides[side], &f->depth_strides[0]};
    fg_repack_launch copy = {f->data, .length = extents[by_depth], .stride = *strides[by_depth],
                             .pitch = pitch_for(extents[by_depth]), .lines = 1};
    copy.segments = fg_divide_up(copy.length, FG_REPACK_SEGMENT);
    *strides[by_depth] = 1;
    add_axis(&copy, extents[!by_depth], strides[!by_depth]);
    for (int axis = 1; axis < job->depth_rank; axis++)
        add_axis(&copy, job->depths[axis], &f->depth_strides[axis]);
    for (int axis = 2; axis < job->rank; axis++)
        add_axis(&copy, job->extents[axis], &f->strides[axis]);
    return copy;
}

bool fg_repack_is_wasteful(const fg_repack_launch *copy)
{
    enum { MODEST_ELEMENTS = 1 << 26 };
    int64_t spanned = 1 + (copy->length - 1) * llabs(copy->stride);
    for (int axis = 0; axis < copy->rank; axis++)
        spanned += (copy->extents[axis] - 1) * llabs(copy->strides[axis]);
    return copy->lines * copy->length > fg_greatest(spanned, MODEST_ELEMENTS);
}
