/* Adding to a dense gradient. Offsets may repeat, so the additions go one after another. */
#ifndef FG_DENSE_H
#define FG_DENSE_H

#include "integer.h"

/* A lane of the result has the sum of two lanes of `a` if its number lacks the bit, and else of
 * `b`. */
#define LOWER_OF_PAIR(lane, bit) ((lane) & (bit) ? LANES + (lane) - (bit) : (lane))
#define UPPER_OF_PAIR(lane, bit) (LOWER_OF_PAIR(lane, bit) + (bit))
#define FOLD_PAIR(a, b, bit)                                                                       \
    (__builtin_shufflevector(a, b, EACH_LANE(LOWER_OF_PAIR, bit)) +                                \
     __builtin_shufflevector(a, b, EACH_LANE(UPPER_OF_PAIR, bit)))

/* Each of these folds as many vectors as its name says, and keeps their lanes apart. */
#define DEFINE_FOLD(count, half)                                                                   \
    INLINE real fold_##count(const real *v)                                                        \
    {                                                                                              \
        const real a = fold_##half(v), b = fold_##half(v + (half));                                \
        return FOLD_PAIR(a, b, half);                                                              \
    }

#define fold_1(v) (*(v))
DEFINE_FOLD(2, 1)
#if LANES == 2
#define fold_all fold_2
#else
DEFINE_FOLD(4, 2)
#endif
#if LANES == 4
#define fold_all fold_4
#elif LANES > 4
DEFINE_FOLD(8, 4)
#endif
#if LANES == 8
#define fold_all fold_8
#elif LANES == 16
DEFINE_FOLD(16, 8)
#define fold_all fold_16
#endif

/* The lanes of each of the first n vectors go to one offset. */
#define add_vectors(sums, vectors, offsets, n)                                                     \
    do {                                                                                           \
        const real folded = fold_all(vectors);                                                     \
        for (int k = 0; k < (n); k++)                                                              \
            (sums)[(offsets)[k]] += folded[k];                                                     \
    } while (0)

#define add_lanes(sums, terms, offsets, n)                                                         \
    do {                                                                                           \
        for (int lane = 0; lane < (n); lane++)                                                     \
            (sums)[INT_LANE(offsets, lane)] += (terms)[lane];                                      \
    } while (0)

#endif
