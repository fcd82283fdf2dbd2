/* What the CPU's pre-written kernels add to jit/emit/c/prelude/vector.h. */
#ifndef FG_KERNELS_CPU_LANES_H
#define FG_KERNELS_CPU_LANES_H

#include "jit/emit/c/prelude/vector.h"

/* a b + c, fused where that is the faster way. Use fg_fma where the single rounding matters. */
#if HAS_FMA
#define mul_add fg_fma /* One level of inlining less compiles faster. */
#else
INLINE real mul_add(real a, real b, real c)
{
    return a * b + c;
}
#endif

#if VECTOR_BITS == 512 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define LARGEST BY_PRECISION(__FLT_MAX__, __DBL_MAX__)

INLINE i64 least(i64 a, i64 b)
{
    return a < b ? a : b;
}

INLINE i64 greatest(i64 a, i64 b)
{
    return a > b ? a : b;
}

INLINE i64 divide_up(i64 a, i64 b)
{
    return (a + b - 1) / b;
}

#define ROUND_UP(count, unit) (((count) + (unit)-1) / (unit) * (unit))

/* Splits a number into an index for each axis from `first` on. */
INLINE void unravel(i64 *index, i64 number, const i64 *extents, int first, int rank)
{
    for (int axis = first; axis < rank - 1; number /= extents[axis++])
        index[axis] = number % extents[axis];
    if (first < rank)
        index[rank - 1] = number;
}

INLINE real counting_from(i64 first)
{
    return splat((scalar)first) + (real){LANE_NUMBERS};
}

INLINE void fill(scalar *to, i64 count, scalar value)
{
    for (i64 i = 0; i < count; i += LANES)
        *(real *)(to + i) = splat(value);
}

/* Seen as two rows of blocks of d lanes, x and y have each square of four blocks transposed. */
#define UPPER_LANE(lane, d) ((lane) & (d) ? LANES + (lane) - (d) : (lane))
#define LOWER_LANE(lane, d) ((lane) & (d) ? LANES + (lane) : (lane) + (d))
#define UPPER(x, y, d) __builtin_shufflevector(x, y, EACH_LANE(UPPER_LANE, (d) % LANES))
#define LOWER(x, y, d) __builtin_shufflevector(x, y, EACH_LANE(LOWER_LANE, (d) % LANES))

#define SWAP_BLOCKS(v, d)                                                                          \
    UNROLLED (pair, (d) < LANES ? LANES / 2 : 0) {                                                 \
        const int i = pair + pair / (d) * (d);                                                     \
        const real upper = UPPER(v[i], v[i + (d)], d);                                             \
        v[i + (d)] = LOWER(v[i], v[i + (d)], d);                                                   \
        v[i] = upper;                                                                              \
    }

INLINE void transpose(real v[LANES])
{
    SWAP_BLOCKS(v, 1)
    SWAP_BLOCKS(v, 2)
    SWAP_BLOCKS(v, 4)
    SWAP_BLOCKS(v, 8)
}

#define ADD_BLOCKS(v, d)                                                                           \
    UNROLLED (i, (d) % LANES)                                                                      \
        v[i] = UPPER(v[i], v[i + (d)], d) + LOWER(v[i], v[i + (d)], d);

/* Lane i of the result is the sum of the lanes of v[i]. It uses up `v`. */
INLINE real sum_each(real v[LANES])
{
    ADD_BLOCKS(v, 8)
    ADD_BLOCKS(v, 4)
    ADD_BLOCKS(v, 2)
    ADD_BLOCKS(v, 1)
    return v[0];
}

#endif
