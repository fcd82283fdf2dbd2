/* How a row's values pass between steps, which have a row in each lane, and sweeps. */
#ifndef FG_ROWS_H
#define FG_ROWS_H

#include "integer.h"
#include "kernel.h"

INLINE real spread_real(const real *rows, int lane)
{
    return splat((*rows)[lane]);
}

INLINE integer spread_integer(const integer *rows, int lane)
{
    return int_splat(INT_LANE(*rows, lane));
}

INLINE mask spread_mask(const mask *rows, int lane)
{
    const real numbers = fg_where(*rows, splat(1), splat(0));
    return fg_eq(spread_real(&numbers, lane), splat(1));
}

/* Which of a row's columns from `first` on is its label. Nearly always none is, and a branch finds
 * that out for less than a comparison of 64-bit lanes costs. */
INLINE mask is_label(i64 first, integer label)
{
    if (__builtin_expect((u64)INT_LANE(label, 0) - (u64)first >= LANES, 1))
        return fg_lt(splat(0), splat(0));
    return int_eq(int_add(int_ramp(1), int_splat(first)), label);
}

/* One for each of the tile's rows. */
INLINE scalar *partials_of(const fg_tile *tile, int reduction)
{
    return (scalar *)tile->partials + reduction * tile->partial_spacing;
}

INLINE real *fill(scalar *partials, i64 count, scalar identity)
{
    for (i64 i = 0; i < count; i += LANES)
        *(real *)(partials + i) = splat(identity);
    return (real *)partials;
}

INLINE real merge_chunks(const fg_tile *tile, int reduction, i64 vector, real merge(real, real))
{
    const scalar *partials = partials_of(tile, reduction) + vector * LANES;
    real merged = *(const real *)partials;
    for (int chunk = 1; chunk < tile->n_chunks; chunk++)
        merged = merge(merged, *(const real *)(partials + chunk * tile->chunk_spacing));
    return merged;
}

#endif
