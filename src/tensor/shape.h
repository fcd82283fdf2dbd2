/* Shapes, and their text in messages. */
#ifndef FG_TENSOR_SHAPE_H
#define FG_TENSOR_SHAPE_H

#include <fusegrad/base.h>

typedef struct fg_shape {
    int rank;
    int64_t extents[FG_MAX_RANK];
} fg_shape;

typedef struct fg_shape_text {
    char text[FG_MAX_RANK * 22 + 3];
} fg_shape_text;

/* Refuses only a bad rank, or a NULL `shape`. */
fg_status fg_shape_of(fg_shape *out, int rank, const int64_t *shape);

/* Gives text such as "[2, 3]". Use it as fg_describe(shape).text, within one expression. */
fg_shape_text fg_describe(const fg_shape *shape);

/* Fails if the product of the non-zero extents, times `scale`, overflows. */
fg_status fg_shape_size(const fg_shape *shape, size_t scale, int64_t *size);

/* Widens `shape` so that `other` broadcasts to it. If they clash, gives false and leaves it. */
bool fg_shape_broadcast(fg_shape *shape, const fg_shape *other);

/* Turns an axis that may count from the last into one that does not. */
fg_status fg_shape_axis(const fg_shape *shape, int *axis);

/* Sets a bit for each of `axes`, or for every axis if that is NULL. */
fg_status fg_shape_axes(const fg_shape *shape, int n_axes, const int *axes, unsigned *bits);

static inline bool fg_shapes_equal(const fg_shape *a, const fg_shape *b)
{
    bool equal = a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = a->extents[axis] == b->extents[axis];
    return equal;
}

#endif
