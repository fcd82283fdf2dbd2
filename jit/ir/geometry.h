/* How a launch assigns items to CUDA threads. The back end and the kernels both include this file.
 *
 * A thread takes a group of consecutive items at a time. Which ones follows from the shapes, the
 * card and how many of the kernel's blocks it holds, and so does the order of every sum. */
#ifndef FG_JIT_IR_GEOMETRY_H
#define FG_JIT_IR_GEOMETRY_H

#include "jit/ir/binding.h"

enum { FG_WARP_THREADS = 32, FG_BLOCK_THREADS = 256 };

/* An accumulator has a term, a sum and an error for each of its values. */
enum { FG_REALS_PER_SUM = 3 };

/* This ends every kernel's arguments. Only one with a workspace reads it: see workspace.cuh. */
typedef struct fg_launch {
    void *workspace;
    long long first_block; /* A pre-written kernel's grid may be launched a piece at a time. */
} fg_launch;

/* The argument for a dense gradient that is not direct: see lockstep.cuh. */
typedef struct fg_dense_copies {
    double *sums;
    long long stride; /* Each copy starts so many sums after the last, or 0 if there is only one. */
    long long count;
} fg_dense_copies;

typedef struct fg_scratch {
    /* Ticket 0 counts finished blocks, and the others those that share some sums over axes. Each
     * wraps back to 0 by itself. */
    unsigned *tickets;
    void *total_partials, *axis_partials, *row_partials;
} fg_scratch;

/* Groups have a kept index, over the axes that FG_SCOPE_AXES outputs keep, and a reduced index over
 * the others; without such outputs, every axis is reduced. A block takes a tile of `kept_threads`
 * kept indices, and one of `chunks` interleaved shares of the reduced ones. */
typedef struct fg_item_geometry {
    fg_scratch scratch;
    long long groups[FG_MAX_AXES]; /* along each axis, innermost first; at least 1 */
    long long columns;             /* items along the innermost axis */
    long long kept_groups, reduced_groups, tiles;
    unsigned kept_axes;    /* a bit for each */
    unsigned kept_threads; /* a power of two */
    unsigned chunks;
    unsigned aligned; /* every whole group of a packed operand can be moved by wide instructions */
    int in_place;     /* 1 if an output overwrites an input, else 0 */
} fg_item_geometry;

/* A team of threads takes a row, and its members take the row's groups in turns. A block has one of
 * `bands` interleaved shares of the rows, and one of `chunks` stretches of their groups.
 *
 * Rows in several chunks are split. The team is then the whole block, and as blocks cannot wait for
 * each other, each sweep is a launch of its own. */
typedef struct fg_row_geometry {
    fg_scratch scratch;
    long long extents[FG_MAX_AXES]; /* the columns first */
    long long rows, groups;
    long long turns; /* the most groups that one thread has in a row; at least 1 */
    unsigned team;   /* a power of two */
    unsigned bands, chunks;
    unsigned sweep; /* the first that this launch runs */
    unsigned aligned;

    /* A team holds the first columns of some inputs in shared memory: see row_holder.cuh. */
    unsigned held_inputs; /* a bit for each slot */
    unsigned held_columns, held_bytes;
    unsigned held_are_aligned; /* As `aligned`, but only for the loads of those columns. */
} fg_row_geometry;

enum { FG_HELD_ROW_ALIGNMENT = 16 };

/* Arguments that outgrow a kernel's parameters are first put in memory, a piece per launch. */
typedef struct fg_argument_piece {
    long long words[FG_BLOCK_THREADS];
} fg_argument_piece;

#endif
