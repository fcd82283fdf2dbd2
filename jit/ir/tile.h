/* The interface between the CPU back end and a compiled kernel. Both include this file. */
#ifndef FG_JIT_IR_TILE_H
#define FG_JIT_IR_TILE_H

#include "jit/ir/binding.h"

/* No lane adds more terms than this one after another. Without rows, no tile has more vectors. */
enum { FG_TILE_VECTORS = 64 };

/* These are the kernel's frames: see fg_frame. */
struct shared;
struct row;
struct carried;

/* A block of items: lines along axis 0, which follow each other along axis 1. Spacings and strides
 * count elements of the type that the kernel computes in. */
typedef struct fg_tile {
    long long origin[FG_MAX_AXES], extents[2];
    long long rank;
    long long streams; /* the per-item outputs are aligned, and should bypass the cache */

    double *totals; /* receives each total over this tile */

    /* A safe run goes without the lifts of jit/lower/lift.c, which may overflow. In a mean it also
     * saves the terms of the totals, as terms[vector][total], for the scaled totals of
     * jit/lower/means.c. */
    long long is_safe;
    void *terms;

    /* Each FG_SCOPE_AXES output in turn has `axis_spacing` sums here, which the tile merges its
     * terms into: at line * axis_line_stride, plus the place in the line if axis 0 is kept. In a
     * mean, the scaled sums of all outputs follow. */
    void *axis_sums;
    long long axis_spacing, axis_line_stride;

    double *dense_sums; /* These are the task's own: see fg_dense_gradient. */

    /* Only with rows. A sweep leaves partials[reduction][row] for its chunk of the columns, and the
     * row code after it merges those of all chunks. */
    struct row *rows;
    void *partials;
    long long partial_spacing, chunk_spacing;
    long long n_chunks;
    /* Unless this is NULL, it has [row][repeat][axis_spacing] for the values that a later sweep
     * would compute again. */
    void *repeats;
} fg_tile;

typedef void fg_tile_function(const fg_binding *, struct shared *, struct carried *,
                              const fg_tile *);

/* A kernel exports one of these, named fg_kernel. */
typedef struct fg_cpu_kernel {
    unsigned long shared_bytes, row_bytes, carried_bytes;
    int has_safe_run; /* A tile's `is_safe` makes a difference. */
    void (*setup)(const fg_binding *, struct shared *, struct carried *);
    fg_tile_function *const *body; /* These are its row code and item loops, in order. */
    void (*finish)(const fg_binding *, struct shared *, struct carried *, const double *totals);
} fg_cpu_kernel;

/* Inlined for each of many operands, its loop would take most of a kernel's compile time. */
__attribute__((noinline, unused)) static long long fg_tile_offset(const fg_binding *binding,
                                                                  const fg_tile *tile)
{
    long long offset = 0;
    for (int axis = 0; axis < tile->rank; axis++)
        offset += tile->origin[axis] * binding->strides[axis];
    return offset;
}

#endif
