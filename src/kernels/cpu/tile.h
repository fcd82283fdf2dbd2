/* The micro-kernel: a tile of a product, summed in registers. */
#ifndef FG_KERNELS_CPU_TILE_H
#define FG_KERNELS_CPU_TILE_H

#include "src/kernels/cpu/lanes.h"

enum { MAX_TILE_ROWS = 12, MAX_TILE_VECTORS = 3 };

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

/* `rows` and `vectors` must be constants, and so should the steps be. */
INLINE void multiply_tile(tile *t, int rows, int vectors, factors f, i64 depth)
{
    EACH_IN_TILE (r, rows, v, vectors)
        t->at[r][v] = splat(0);
#pragma GCC unroll 2
    for (const scalar *end = f.b + depth * f.b_depth; f.b != end;
         f.a += f.a_depth, f.b += f.b_depth) {
        UNROLLED (r, rows) {
            UNROLLED (v, vectors)
                t->at[r][v] = mul_add(splat(f.a[r * f.a_row]), ((const real *)f.b)[v], t->at[r][v]);
            __asm__ volatile(""); /* gcc's scheduler would load ahead, and spill sums to make room */
        }
    }
}

#endif
