/* Arrays of structs: LANES of them are moved together, and transposed in registers.
 *
 * Think of the `width` vectors as one deck of N cards. A riffle moves card p to 2p modulo N - 1, so
 * log2(LANES) riffles take component k of struct l from l * width + k to k * LANES + l. If the
 * width is a power of two, undoing log2(width) riffles does the same in fewer steps.
 *
 * AVX2 shuffles cheaply only within the halves of a register. There the low halves are one deck and
 * the high halves another, and they are loaded and stored apart. */
#ifndef FG_STRUCTS_H
#define FG_STRUCTS_H

#include "vector.h"

/* The lanes of one vector that belong to one deck. */
#define HAND (VECTOR_BITS == 256 ? LANES / 2 : LANES)

/* An order picks from two hands laid end to end. Bit 0 of `choice` is for the first of them, and
 * bit 1 for the second. */
#define HALVES(card, choice)                                                                       \
    ((card) / 2 + ((card) % 2 ? HAND + (choice) / 2 * (HAND / 2) : (choice) % 2 * (HAND / 2)))
#define ALTERNATES(card, choice) (2 * (card) + ((card) < HAND / 2 ? (choice) % 2 : (choice) / 2))
#define IN_DECK_OF(lane, card) ((lane) / HAND * HAND + (card) / HAND * LANES + (card) % HAND)
#define FROM_HALVES(lane, choice) IN_DECK_OF(lane, HALVES((lane) % HAND, choice))
#define FROM_ALTERNATES(lane, choice) IN_DECK_OF(lane, ALTERNATES((lane) % HAND, choice))
#define SHUFFLE(a, b, order, choice)                                                               \
    ((choice) == 0   ? __builtin_shufflevector(a, b, EACH_LANE(order, 0))                          \
     : (choice) == 1 ? __builtin_shufflevector(a, b, EACH_LANE(order, 1))                          \
     : (choice) == 2 ? __builtin_shufflevector(a, b, EACH_LANE(order, 2))                          \
                     : __builtin_shufflevector(a, b, EACH_LANE(order, 3)))

INLINE real riffled(const real *in, int width, int k)
{
    return SHUFFLE(in[k / 2], in[(width + k) / 2], FROM_HALVES, k % 2 + (width + k) % 2 * 2);
}

INLINE real unriffled(const real *in, int width, int k)
{
    return SHUFFLE(in[2 * k % width], in[(2 * k + 1) % width], FROM_ALTERNATES,
                   2 * k / width + (2 * k + 1) / width * 2);
}

/* In place, since gcc would pass a struct of vectors through memory. */
INLINE void transpose_structs(real *v, int width, int into_components)
{
    const int has_shortcut = (width & (width - 1)) == 0 && width < HAND;
    const int rounds = __builtin_ctz(has_shortcut ? width : HAND);
    UNROLLED (round, rounds) {
        real next[32]; /* This is FG_MAX_WIDE_STRUCT. */
        UNROLLED (k, width)
            next[k] =
                has_shortcut == into_components ? unriffled(v, width, k) : riffled(v, width, k);
        UNROLLED (k, width)
            v[k] = next[k];
    }
}

#if VECTOR_BITS == 256
typedef scalar half __attribute__((vector_size(16)));

INLINE real join_halves(half low, half high)
{
    real both;
    __asm__("vinsertf128 $1, %2, %t1, %0" : "=x"(both) : "x"(low), "xm"(high));
    return both;
}

#define LOAD_HALF(type, p)                                                                         \
    ({                                                                                             \
        typedef type loaded __attribute__((vector_size(HAND * sizeof(type)), aligned(4)));         \
        __builtin_convertvector(*(const loaded *)(p), half);                                       \
    })
#define LOAD_HANDS(dtype, type, p, width, k)                                                       \
    join_halves(LOAD_HALF(type, p + k * HAND), LOAD_HALF(type, p + (width + k) * HAND))
/* Halves 2k and 2k + 1, of all the low ones followed by all the high ones. */
#define WHOLE_HALVES(lane, choice)                                                                 \
    ((lane) % HAND + ((lane) < HAND ? (choice) % 2 * HAND : LANES + (choice) / 2 * HAND))
#define IN_MEMORY_ORDER(v, width, k)                                                               \
    SHUFFLE(v[2 * k % width], v[(2 * k + 1) % width], WHOLE_HALVES,                                \
            2 * k / width + (2 * k + 1) / width * 2)
/* For the types that are only loaded a whole vector at a time. */
#define PICK_HANDS(dtype, type, p, width, k)                                                       \
    ({                                                                                             \
        const real low = load_##dtype(p + k / 2 * LANES);                                          \
        const real high = load_##dtype(p + (width + k) / 2 * LANES);                               \
        SHUFFLE(low, high, WHOLE_HALVES, k % 2 + (width + k) % 2 * 2);                             \
    })
#else
#define LOAD_HANDS(dtype, type, p, width, k) load_##dtype(p + k * LANES)
#define PICK_HANDS LOAD_HANDS
#define IN_MEMORY_ORDER(v, width, k) v[k]
#endif

#define DEFINE_STORE(verb, dtype, type)                                                            \
    INLINE void verb##_structs_##dtype(type *p, int width, real *v)                                \
    {                                                                                              \
        transpose_structs(v, width, 0);                                                            \
        UNROLLED (k, width)                                                                        \
            verb##_##dtype(p + k * LANES, IN_MEMORY_ORDER(v, width, k));                           \
    }

#define DEFINE_STRUCT_MOVES(dtype, type, hands)                                                    \
    INLINE void load_structs_##dtype(const type *p, int width, real *v)                            \
    {                                                                                              \
        UNROLLED (k, width)                                                                        \
            v[k] = hands(dtype, type, p, width, k);                                                \
        transpose_structs(v, width, 1);                                                            \
    }                                                                                              \
    DEFINE_STORE(store, dtype, type)                                                               \
    DEFINE_STORE(stream, dtype, type)

DEFINE_STRUCT_MOVES(f32, float, LOAD_HANDS)
#if FG_BITS == 64
DEFINE_STRUCT_MOVES(f64, double, LOAD_HANDS)
#endif

#endif
