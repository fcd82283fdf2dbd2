/* A caller's matrix, of any floating type and strides, and copies to and from working memory. */
#ifndef FG_KERNELS_CPU_MATRIX_H
#define FG_KERNELS_CPU_MATRIX_H

#include "jit/emit/c/prelude/halves.h"
#include "src/kernels/cpu/lanes.h"

typedef struct matrix {
    char *data;
    i64 line, item; /* strides, in elements */
    int dtype;
} matrix;

/* Runs a statement with `m.dtype` as a constant, so that the loops in it need not ask. */
#define CASE_OF(m, type, ...)                                                                      \
    case type:                                                                                     \
        (m).dtype = type;                                                                          \
        __VA_ARGS__;                                                                               \
        break;
#define WITH_KNOWN_DTYPE(m, ...)                                                                   \
    switch ((m).dtype) {                                                                           \
        CASE_OF(m, FG_F32, __VA_ARGS__)                                                            \
        CASE_OF(m, FG_F16, __VA_ARGS__)                                                            \
        CASE_OF(m, FG_BF16, __VA_ARGS__)                                                           \
        BY_PRECISION(, CASE_OF(m, FG_F64, __VA_ARGS__))                                            \
    }

/* Calls verb_T on the element at `p`. */
#define BY_DTYPE(dtype, verb, p, ...)                                                              \
    ((dtype) == FG_F16    ? verb##_f16((f16 *)(p), ##__VA_ARGS__)                                  \
     : (dtype) == FG_BF16 ? verb##_bf16((bf16 *)(p), ##__VA_ARGS__)                                \
     : (dtype) == FG_F32  ? verb##_f32((float *)(p), ##__VA_ARGS__)                                \
                          : BY_PRECISION(verb##_f32, verb##_f64)((scalar *)(p), ##__VA_ARGS__))

INLINE int bytes_of(int dtype)
{
    return dtype == FG_F64 ? 8 : dtype == FG_F32 ? 4 : 2;
}

INLINE char *address(matrix m, i64 line, i64 item)
{
    return m.data + (line * m.line + item * m.item) * bytes_of(m.dtype);
}

INLINE matrix moved(matrix m, i64 line, i64 item)
{
    m.data = address(m, line, item);
    return m;
}

INLINE matrix transposed(matrix m)
{
    return (matrix){m.data, m.item, m.line, m.dtype};
}

OUT_OF_LINE real read_apart(const char *p, int dtype, i64 stride, int n)
{
    const real v = stride == 1  ? BY_DTYPE(dtype, load_first, p, n)
                   : n == LANES ? BY_DTYPE(dtype, gather, p, stride, LANES)
                                : BY_DTYPE(dtype, gather, p, stride, n);
    return fg_where(first_lanes(n), v, splat(0));
}

OUT_OF_LINE void write_apart(char *p, int dtype, i64 stride, int n, real v)
{
    if (stride == 1)
        BY_DTYPE(dtype, store_first, p, n, v);
    else
        BY_DTYPE(dtype, scatter, p, stride, n, v);
}

/* These move a vector of a line's items, or the `n` that are left. Other lanes read as 0. */
INLINE real read(matrix m, i64 line, i64 item, i64 n)
{
    if (__builtin_expect(m.item == 1 && n >= LANES, 1))
        return BY_DTYPE(m.dtype, load, m.data + (line * m.line + item) * bytes_of(m.dtype));
    return read_apart(address(m, line, item), m.dtype, m.item, (int)least(n, LANES));
}

INLINE void write(matrix m, i64 line, i64 item, i64 n, real v)
{
    if (__builtin_expect(m.item == 1 && n >= LANES, 1))
        BY_DTYPE(m.dtype, store, m.data + (line * m.line + item) * bytes_of(m.dtype), v);
    else
        write_apart(address(m, line, item), m.dtype, m.item, (int)least(n, LANES), v);
}

INLINE void copy_lines(scalar *to, i64 pitch, matrix m, i64 lines, i64 items)
{
    const i64 whole = m.item == 1 ? items / LANES * LANES : 0;
    for (i64 line = 0; line < lines; line++, to += pitch) {
        const char *from = address(m, line, 0);
        for (i64 i = 0; i < whole; i += LANES)
            *(real *)(to + i) = BY_DTYPE(m.dtype, load, from + i * bytes_of(m.dtype));
        for (i64 i = whole; i < items; i += LANES)
            *(real *)(to + i) = read(m, line, i, items - i);
    }
}

/* For whole squares of a matrix whose lines are neighbours in memory. */
INLINE void copy_squares(scalar *to, i64 pitch, matrix m, i64 lines, i64 items)
{
    for (i64 i = 0; i < items; i += LANES) {
        for (i64 line = 0; line < lines; line += LANES) {
            const char *from = m.data + (line + i * m.item) * bytes_of(m.dtype);
            real square[LANES];
            UNROLLED (k, LANES)
                square[k] = BY_DTYPE(m.dtype, load, from + k * m.item * bytes_of(m.dtype));
            transpose(square);
            UNROLLED (k, LANES)
                *(real *)(to + (line + k) * pitch + i) = square[k];
        }
    }
}

OUT_OF_LINE void copy_by_lines(scalar *to, i64 pitch, matrix m, i64 lines, i64 items){
    WITH_KNOWN_DTYPE(m, copy_lines(to, pitch, m, lines, items))}

/* Copies into aligned lines that are `pitch` apart, and fills up each last vector with zeros. */
OUT_OF_LINE void copy_in(scalar *to, i64 pitch, matrix m, i64 lines, i64 items)
{
    const int turns = m.line == 1 && m.item != 1;
    const i64 square_lines = turns ? lines / LANES * LANES : 0,
              square_items = items / LANES * LANES;
    if (square_lines > 0) {
        WITH_KNOWN_DTYPE(m, copy_squares(to, pitch, m, square_lines, square_items))
        if (square_items < items)
            copy_by_lines(to + square_items, pitch, moved(m, 0, square_items), square_lines,
                          items - square_items);
    }
    copy_by_lines(to + square_lines * pitch, pitch, moved(m, square_lines, 0), lines - square_lines,
                  items);
}

OUT_OF_LINE void copy_out(matrix m, const scalar *from, i64 pitch, i64 lines, i64 items)
{
    for (i64 line = 0; line < lines; line++) {
        for (i64 i = 0; i < items; i += LANES)
            write(m, line, i, items - i, *(const real *)(from + line * pitch + i));
    }
}

/* Working memory, seen as a matrix. */
INLINE matrix working(scalar *data, i64 pitch)
{
    return (matrix){(char *)data, pitch, 1, BY_PRECISION(FG_F32, FG_F64)};
}

#endif
