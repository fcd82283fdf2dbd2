/* Pairwise summation of a stream of rows on the host; max and min go the same way.
 *
 * Level k holds the sum of 2^k rows, and adding a row carries as a binary counter does. So the
 * tree depends on the number of rows alone, and the error grows with its logarithm.
 *
 * The levels that are in use lie on a stack, the highest at the bottom. */
#include "src/runtime/device/host.h"

#include <math.h>
#include <string.h>

size_t fg_cascade_bytes(size_t width, int64_t most_rows)
{
    const int levels = 64 - __builtin_clzll((uint64_t)most_rows | 1);
    return (size_t)levels * width * sizeof(double);
}

double fg_combine_identity_value(fg_combine combine)
{
    return combine == FG_COMBINE_SUM ? 0 : combine == FG_COMBINE_MAX ? -INFINITY : INFINITY;
}

static void merge(const fg_cascade *c, double *restrict into, const double *restrict row)
{
    const size_t width = c->width;
    if (c->combine == FG_COMBINE_SUM) {
        for (size_t i = 0; i < width; i++)
            into[i] += row[i];
        return;
    }
    const double sign = c->combine == FG_COMBINE_MAX ? 1 : -1;
    for (size_t i = 0; i < width; i++)
        into[i] = sign * row[i] > sign * into[i] || isnan(row[i]) ? row[i] : into[i];
}

void fg_cascade_push(fg_cascade *c)
{
    double *top = fg_cascade_next(c);
    for (uint64_t carries = c->count++; carries & 1; carries >>= 1, top -= c->width)
        merge(c, top - c->width, top);
}

const double *fg_cascade_drain(fg_cascade *c)
{
    for (size_t i = 0; c->count == 0 && i < c->width; i++)
        c->levels[i] = fg_combine_identity_value(c->combine);
    for (size_t depth = (size_t)__builtin_popcountll(c->count); depth > 1; depth--)
        merge(c, c->levels + (depth - 2) * c->width, c->levels + (depth - 1) * c->width);
    c->count = 0;
    return c->levels;
}

void fg_cascade_add(fg_cascade *c, const double *row)
{
    memcpy(fg_cascade_next(c), row, c->width * sizeof *row);
    fg_cascade_push(c);
}

void fg_cascade_save(fg_cascade *c, double *row)
{
    memcpy(row, fg_cascade_drain(c), c->width * sizeof *row);
}
