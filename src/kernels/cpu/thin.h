/* A few rows times a large matrix, which is read once, where it lies and in the order of memory. */
#ifndef FG_KERNELS_CPU_THIN_H
#define FG_KERNELS_CPU_THIN_H

#include "src/kernels/cpu/matrix.h"

enum { THIN_ROWS = 4 };

/* Rows in working memory, filled up with zeros to whole vectors. */
typedef struct thin {
    scalar *data;
    i64 pitch;
} thin;

/* Runs a statement with a constant of this name for the count. */
#define WITH_KNOWN_ROWS(name, count, ...)                                                          \
    switch (count) {                                                                               \
        ROWS_CASE(name, 1, __VA_ARGS__)                                                            \
        ROWS_CASE(name, 2, __VA_ARGS__)                                                            \
        ROWS_CASE(name, 3, __VA_ARGS__)                                                            \
        ROWS_CASE(name, 4, __VA_ARGS__)                                                            \
    }
#define ROWS_CASE(name, count, ...)                                                                \
    case count: {                                                                                  \
        enum { name = count };                                                                     \
        __VA_ARGS__;                                                                               \
    } break;

enum { MAX_DOT_LINES = 4, BYTES_AHEAD = 1024 };
/* Lanewise dot products with `count` lines that are `gap` apart, into slots that are evenly
 * spaced too. Lines past the `last` repeat it. */
INLINE void dot_lines(real dots[][LANES], int slot, int count, int rows, thin a, matrix b,
                      i64 first, i64 gap, i64 last, i64 depth)
{
    const i64 bytes = bytes_of(b.dtype), whole = b.item == 1 ? depth / LANES * LANES : 0;
    const char *lines[MAX_DOT_LINES];
    real sums[THIN_ROWS][MAX_DOT_LINES] = {0};
    UNROLLED (j, count)
        lines[j] = address(b, least(first + j * gap, last), 0);
    for (i64 k = 0; k < whole; k += LANES) {
        UNROLLED (j, count) {
            const real y = BY_DTYPE(b.dtype, load, lines[j] + k * bytes);
            __builtin_prefetch(lines[j] + k * bytes + BYTES_AHEAD, 0, 2);
            UNROLLED (r, rows)
                sums[r][j] = mul_add(*(real *)(a.data + r * a.pitch + k), y, sums[r][j]);
        }
    }
    UNROLLED (j, count) {
        UNROLLED (r, rows)
            dots[r][slot + j * (LANES / count)] = sums[r][j];
    }
    for (i64 k = whole; k < depth; k += LANES) {
        for (int j = 0; j < count; j++) {
            const real y = read(b, least(first + j * gap, last), k, depth - k);
            for (int r = 0; r < rows; r++)
                dots[r][slot + j * (LANES / count)] = mul_add(
                    *(real *)(a.data + r * a.pitch + k), y, dots[r][slot + j * (LANES / count)]);
        }
    }
}

/* sums[r][j] += a[r] · line j of b. The lines are read as a few long streams, which the processor's
 * prefetcher follows: on Zen 4, taking neighbours side by side is less than half as fast. */
INLINE void add_dots(thin sums, int rows, thin a, matrix b, i64 lines, i64 depth)
{
    const int count = LANES < MAX_DOT_LINES || (rows > 2 && REGISTERS < 32) ? 2 : MAX_DOT_LINES;
    const int run = LANES / count;
    const i64 gap = divide_up(lines, LANES) * run;
    for (i64 first = 0; first < gap; first += run) {
        real dots[THIN_ROWS][LANES];
#pragma GCC unroll 1
        for (int slot = 0; slot < run; slot++)
            dot_lines(dots, slot, count, rows, a, b, first + slot, gap, lines - 1,
                      first + slot < lines ? depth : 0);
#pragma GCC unroll 1
        for (int r = 0; r < rows; r++) {
            const real totals = sum_each(dots[r]);
            UNROLLED (i, LANES)
                sums.data[r * sums.pitch + first + i / run * gap + i % run] += totals[i];
        }
    }
}

INLINE void add_some_lines(thin sums, int rows, thin a, matrix b, int count, i64 items)
{
    real weights[THIN_ROWS][4];
    UNROLLED (r, rows) {
        UNROLLED (k, count)
            weights[r][k] = splat(a.data[r * a.pitch + k]);
    }
    for (i64 i = 0; i < items; i += LANES) {
        real y[4];
        UNROLLED (k, count) {
            y[k] = read(b, k, i, items - i);
            __builtin_prefetch(b.data + ((k + count) * b.line + i) * bytes_of(b.dtype));
        }
        UNROLLED (r, rows) {
            real *sum = (real *)(sums.data + r * sums.pitch + i), total = *sum;
            UNROLLED (k, count)
                total = mul_add(weights[r][k], y[k], total);
            *sum = total;
        }
    }
}

/* sums[r] += the sum over k of a[r][k] times line k of b. `a` need not be aligned. */
INLINE void add_lines(thin sums, int rows, thin a, matrix b, i64 lines, i64 items)
{
    i64 k = 0;
    for (; k + 4 <= lines; k += 4)
        add_some_lines(sums, rows, (thin){a.data + k, a.pitch}, moved(b, k, 0), 4, items);
    for (; k < lines; k++)
        add_some_lines(sums, rows, (thin){a.data + k, a.pitch}, moved(b, k, 0), 1, items);
}

#endif
