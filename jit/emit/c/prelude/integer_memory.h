/* Loads and stores of i32 and i64, under the names that those of reals have. */
#ifndef FG_INTEGER_MEMORY_H
#define FG_INTEGER_MEMORY_H

#include "integer.h"

#define DEFINE_MOVES(dtype, type)                                                                  \
    typedef PART_OF(type) dtype##_part;                                                            \
    typedef dtype##_part unaligned_##dtype __attribute__((aligned(sizeof(type))));                 \
                                                                                                   \
    INLINE integer load_##dtype(const type *p)                                                     \
    {                                                                                              \
        return PARTS(CONVERTED(((const unaligned_##dtype *)p)[k], i64));                           \
    }                                                                                              \
                                                                                                   \
    INLINE void store_##dtype(type *p, integer v)                                                  \
    {                                                                                              \
        for (int k = 0; k < LANES / PART_LANES; k++)                                               \
            ((unaligned_##dtype *)p)[k] = CONVERTED(v.at[k], type);                                \
    }                                                                                              \
                                                                                                   \
    OUT_OF_LINE integer gather_##dtype(const type *p, i64 stride, int n)                           \
    {                                                                                              \
        type lanes[LANES] = {0};                                                                   \
        for (int lane = 0; lane < n; lane++)                                                       \
            lanes[lane] = p[stride * lane];                                                        \
        return load_##dtype(lanes);                                                                \
    }                                                                                              \
                                                                                                   \
    OUT_OF_LINE void scatter_##dtype(type *p, i64 stride, int n, integer v)                        \
    {                                                                                              \
        for (int lane = 0; lane < n; lane++)                                                       \
            p[stride * lane] = (type)INT_LANE(v, lane);                                            \
    }                                                                                              \
                                                                                                   \
    INLINE integer load_first_##dtype(const type *p, int n)                                        \
    {                                                                                              \
        return n == LANES ? load_##dtype(p) : gather_##dtype(p, 1, n);                             \
    }                                                                                              \
                                                                                                   \
    INLINE void store_first_##dtype(type *p, int n, integer v)                                     \
    {                                                                                              \
        if (n == LANES)                                                                            \
            store_##dtype(p, v);                                                                   \
        else                                                                                       \
            scatter_##dtype(p, 1, n, v);                                                           \
    }

DEFINE_MOVES(i32, int)
DEFINE_MOVES(i64, i64)

#endif
