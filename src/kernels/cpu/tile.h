/* The micro-kernel: a tile of a product, summed in registers. */
#ifndef FG_KERNELS_CPU_TILE_H
#define FG_KERNELS_CPU_TILE_H

#include "src/kernels/cpu/lanes.h"

enum { MAX_TILE_ROWS = 8, MAX_TILE_VECTORS = 4 };

typedef struct tile {
    real at[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} tile;

/* Elements of `a` are broadcast, so it may lie either way round. `b` is read in aligned vectors. */
typedef struct factors {
    const scalar *a;
    i64 a_row, a_depth;
    const scalar *b;
    i64 b_depth;
} factors;

#define EACH_IN_TILE(r, rows, v, vectors)                                                          \
    UNROLLED (r, rows)                                                                             \
        UNROLLED (v, vectors)

INLINE void clear_tile(tile *t, int rows, int vectors)
{
    EACH_IN_TILE (r, rows, v, vectors)
        t->at[r][v] = splat(0);
}

/* `rows`, `vectors` and `depth` must be constants, and so should the strides be. */
INLINE void add_steps(tile *t, int rows, int vectors, factors *f, int depth)
{
    UNROLLED (k, depth) {
        const real *b = (const real *)(f->b + k * f->b_depth);
        UNROLLED (r, rows) {
            const real a = splat(f->a[r * f->a_row + k * f->a_depth]);
            UNROLLED (v, vectors)
                t->at[r][v] = mul_add(a, b[v], t->at[r][v]);
            __asm__ volatile(""); /* gcc's scheduler would load ahead, and spill sums for room */
        }
    }
    f->a += depth * f->a_depth;
    f->b += depth * f->b_depth;
}

/* Unrolled by hand, since gcc's own unrolling leaves address arithmetic between the iterations. */
INLINE void add_to_tile(tile *t, int rows, int vectors, factors *f, i64 depth)
{
    const scalar *end = f->b + depth * f->b_depth, *end_of_fours = end - (depth & 3) * f->b_depth;
#pragma GCC unroll 1
    while (f->b != end_of_fours)
        add_steps(t, rows, vectors, f, 4);
#pragma GCC unroll 1
    while (f->b != end)
        add_steps(t, rows, vectors, f, 1);
}

#endif
