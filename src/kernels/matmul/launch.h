/* How a product is divided among CUDA blocks. The host and the kernels both include this file.
 *
 * A block takes one tile of one batch, and goes down the depth a k-tile at a time. Where tiles are
 * few, the k-tiles are split among several blocks, whose sums a second launch adds in order. */
#ifndef FG_KERNELS_MATMUL_LAUNCH_H
#define FG_KERNELS_MATMUL_LAUNCH_H

#include "src/kernels/matmul/job.h"

enum {
    FG_MERGE_THREADS = 128,
    FG_REPACK_THREADS = 256,
    FG_REPACK_SEGMENT = 512,   /* One warp copies this many elements of a line. */
    FG_LONGEST_SPAN = 1 << 26, /* Inner loops can count this depth in an int, even in bytes. */
};

typedef struct fg_matmul_launch {
    fg_matmul_job job;
    long long ktiles;  /* One round has this many. */
    long long share;   /* A block takes this many k-tiles, counted through all the rounds. */
    unsigned tiles[2]; /* There are so many along the columns and the rows. */
    unsigned splits;

    /* Only with splits: for each of them, `groups` groups of sums, in row-major order. */
    void *partials;
    unsigned groups;

    int a_is_wide, b_is_wide; /* The factor can be read 16 bytes at a time. */
    int splice_is_aligned;
} fg_matmul_launch;

/* A copy of a factor, a line at a time. Lengths and strides count elements. */
typedef struct fg_repack_launch {
    const void *from;
    void *to;
    long long length, stride, segments; /* These describe each line. */
    long long lines, pitch;             /* The copy has a line every `pitch` elements. */

    /* The factor's other axes, innermost first. */
    long long extents[FG_MAX_AXES], strides[FG_MAX_AXES];
    int rank;
} fg_repack_launch;

#endif
