/* The loads and stores that f32 has, for a type of one or two bytes. */
#ifndef FG_NARROW_MOVES_H
#define FG_NARROW_MOVES_H

#include "isa/narrow.h"
#include "vector.h"

#define READ_BITS(lane, bits) ((const bits *)p)[stride * (lane)]
#define WRITE_BITS(lane, bits) ((bits *)p)[stride * (lane)] = rounded[lane]

/* Given load_DTYPE and round_to_DTYPE. `bits` is u8 or u16. */
#define DEFINE_NARROW_MOVES(dtype, type, bits)                                                     \
    INLINE void store_##dtype(type *p, real v)                                                     \
    {                                                                                              \
        *(bits##s *)p = round_to_##dtype(v);                                                       \
    }                                                                                              \
                                                                                                   \
    INLINE void stream_##dtype(type *p, real v)                                                    \
    {                                                                                              \
        stream_##bits##s((bits##s *)p, round_to_##dtype(v));                                       \
    }                                                                                              \
                                                                                                   \
    INLINE real broadcast_##dtype(const type *p)                                                   \
    {                                                                                              \
        const bits##s lanes = (bits##s){0} + *(const bits *)p;                                     \
        return load_##dtype((const type *)&lanes);                                                 \
    }                                                                                              \
                                                                                                   \
    OUT_OF_LINE real gather_some_##dtype(const type *p, i64 stride, int n)                         \
    {                                                                                              \
        type lanes[LANES] = {0};                                                                   \
        for (int lane = 0; lane < n; lane++)                                                       \
            lanes[lane] = p[stride * lane];                                                        \
        return load_##dtype(lanes);                                                                \
    }                                                                                              \
                                                                                                   \
    OUT_OF_LINE void scatter_some_##dtype(type *p, i64 stride, int n, real v)                      \
    {                                                                                              \
        const bits##s rounded = round_to_##dtype(v);                                               \
        for (int lane = 0; lane < n; lane++)                                                       \
            WRITE_BITS(lane, bits);                                                                \
    }                                                                                              \
                                                                                                   \
    ROUTINE real gather_##dtype(const type *p, i64 stride, int n)                                  \
    {                                                                                              \
        if (!IS_FULL(n))                                                                           \
            return gather_some_##dtype(p, stride, n);                                              \
        const bits##s lanes = {EACH_LANE(READ_BITS, bits)};                                        \
        return load_##dtype((const type *)&lanes);                                                 \
    }                                                                                              \
                                                                                                   \
    ROUTINE void scatter_##dtype(type *p, i64 stride, int n, real v)                               \
    {                                                                                              \
        if (IS_FULL(n)) {                                                                          \
            const bits##s rounded = round_to_##dtype(v);                                           \
            EACH_LANE(WRITE_BITS, bits);                                                           \
        } else {                                                                                   \
            scatter_some_##dtype(p, stride, n, v);                                                 \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    ROUTINE real load_first_##dtype(const type *p, int n)                                          \
    {                                                                                              \
        return n == LANES ? load_##dtype(p) : gather_some_##dtype(p, 1, n);                        \
    }                                                                                              \
                                                                                                   \
    ROUTINE void store_first_##dtype(type *p, int n, real v)                                       \
    {                                                                                              \
        if (n == LANES)                                                                            \
            store_##dtype(p, v);                                                                   \
        else                                                                                       \
            scatter_some_##dtype(p, 1, n, v);                                                      \
    }

/* After tables.h. */
#define TAKE_BITS(lane, bits) ((const bits *)table)[INT_LANE(offsets, lane)]
#define DEFINE_NARROW_TAKE(dtype, type, bits)                                                      \
    ROUTINE real take_##dtype(const type *table, integer offsets)                                  \
    {                                                                                              \
        const bits##s lanes = {EACH_LANE(TAKE_BITS, bits)};                                        \
        return load_##dtype((const type *)&lanes);                                                 \
    }

#endif
