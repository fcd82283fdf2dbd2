/* A traced function as a pre-written CPU kernel calls it.
 *
 *     struct splice at;
 *     splice_begin(&at, bindings, index, rank, shared_inputs);
 *     splice(&at, line, i, n, inputs, results);
 *
 * The first call fixes the axes from 2 on at `index`. The second runs the function for `n` items
 * from `i` along axis 0, at `line` along axis 1. Supplied inputs are found by their position. So do
 * supplied values come back, and a supplied gradient as result 1.
 *
 * A template that sums over the items has each result added to its place in `results`, and supplies
 * no item's input. It goes by blocks of at most BLOCK vectors, and begins each with
 * splice_ahead(&at, line, first, end). That runs all phases but the last. */
#ifndef FG_SPLICE_H
#define FG_SPLICE_H

#include "tasks.h"

struct splice {
    struct shared shared;
    struct carried carried;
    const fg_binding *bindings;
    i64 first; /* The block at hand starts at this item. */
};

INLINE void splice_begin(struct splice *at, const fg_binding *bindings, const i64 *index, int rank,
                         const real *supplied)
{
    at->bindings = bindings;
    setup(bindings, &at->shared, &at->carried, supplied, index, rank);
}

#if SPLICE_SUMS_ITEMS
INLINE void splice_ahead(struct splice *at, i64 line, i64 first, i64 end)
{
    at->first = first;
    look_ahead(at->bindings, &at->shared, &at->carried, line, first, end);
}
#endif

INLINE void splice(struct splice *at, i64 line, i64 i, int n, const real *supplied, real *returned)
{
    const i64 in_block = SPLICE_SUMS_ITEMS ? (u64)(i - at->first) / LANES : 0;
    item_loop0(at->bindings, &at->shared, &at->carried, line, i, in_block, n, supplied, returned);
}

#endif
