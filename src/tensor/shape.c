#include "src/tensor/shape.h"

#include "src/base/base.h"

#include <inttypes.h>
#include <stdio.h>

fg_status fg_shape_of(fg_shape *out, int rank, const int64_t *shape)
{
    FG_TRY(fg_check_count("axes", rank, FG_MAX_RANK));
    if (rank > 0)
        FG_REQUIRE(shape);
    for (out->rank = 0; out->rank < rank; out->rank++)
        out->extents[out->rank] = shape[out->rank];
    return FG_OK;
}

fg_shape_text fg_describe(const fg_shape *shape)
{
    fg_shape_text out = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape->extents[axis]);
    out.text[length] = ']';
    return out;
}

fg_status fg_shape_size(const fg_shape *shape, size_t scale, int64_t *size)
{
    int64_t bound = (int64_t)scale;
    *size = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t extent = shape->extents[axis];
        if (extent && __builtin_mul_overflow(bound, extent, &bound))
            return FG_FAIL(FG_ERR_LIMIT, "the size of shape %s overflows 64 bits",
                           fg_describe(shape).text);
        *size *= extent;
    }
    return FG_OK;
}

bool fg_shape_broadcast(fg_shape *shape, const fg_shape *other)
{
    if (other->rank == 0 || fg_shapes_equal(shape, other))
        return true;
    const fg_shape *shorter = other->rank < shape->rank ? other : shape;
    fg_shape wide = other->rank < shape->rank ? *shape : *other;

    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *extent = &wide.extents[wide.rank - shorter->rank + axis];
        if (*extent == 1)
            *extent = shorter->extents[axis];
        else if (shorter->extents[axis] != 1 && shorter->extents[axis] != *extent)
            return false;
    }
    *shape = wide;
    return true;
}

fg_status fg_shape_axis(const fg_shape *shape, int *axis)
{
    if (*axis < -shape->rank || *axis >= shape->rank)
        return FG_FAIL(FG_ERR_ARGUMENT, "shape %s has no axis %d", fg_describe(shape).text, *axis);
    if (*axis < 0)
        *axis += shape->rank;
    return FG_OK;
}

fg_status fg_shape_axes(const fg_shape *shape, int n_axes, const int *axes, unsigned *bits)
{
    *bits = axes ? 0 : (1u << shape->rank) - 1;
    if (axes)
        FG_TRY(fg_check_count("axes", n_axes, FG_MAX_RANK));
    for (int i = 0; axes && i < n_axes; i++) {
        int axis = axes[i];
        FG_TRY(fg_shape_axis(shape, &axis));
        if (*bits >> axis & 1)
            return FG_FAIL(FG_ERR_ARGUMENT, "axis %d is listed twice", axis);
        *bits |= 1u << axis;
    }
    return FG_OK;
}
