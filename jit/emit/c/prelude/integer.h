/* Exact 64-bit integers, one for each lane of a real.
 *
 * Beside f32 they fill two registers. gcc would pass one vector of that size through memory, so an
 * integer is a struct of parts. */
#ifndef FG_INTEGER_H
#define FG_INTEGER_H

#include "vector.h"

#define PART_LANES (VECTOR_BITS / 64)
#define PART_OF(type) type __attribute__((vector_size(PART_LANES * sizeof(type))))

typedef PART_OF(u64) part; /* two's complement, unsigned so that it wraps */
typedef PART_OF(i64) signed_part;
typedef struct {
    part at[LANES / PART_LANES];
} integer;

/* `e` is an expression in k, the number of a part. PARTS makes an integer of its values, and JOINED
 * one vector. */
#define WITH_PART(number, e)                                                                       \
    ({                                                                                             \
        enum { k = number };                                                                       \
        e;                                                                                         \
    })
#if FG_BITS == 32
#define PARTS(e) ((integer){{(part)WITH_PART(0, e), (part)WITH_PART(1, e)}})
#define JOINED(e) __builtin_shufflevector(WITH_PART(0, e), WITH_PART(1, e), LANE_NUMBERS)
#else
#define PARTS(e) ((integer){{(part)WITH_PART(0, e)}})
#define JOINED(e) WITH_PART(0, e)
#endif

/* The lanes of a vector of `type` that part k stands beside. */
#define BESIDE(v, type)                                                                            \
    (((union {                                                                                     \
         VECTOR_OF(type) whole;                                                                    \
         PART_OF(type) at[LANES / PART_LANES];                                                     \
     }){v})                                                                                        \
         .at[k])
#define CONVERTED(v, type) __builtin_convertvector(v, PART_OF(type))
#define INT_LANE(a, lane) ((i64)(a).at[(lane) / PART_LANES][(lane) % PART_LANES])

INLINE integer int_splat(i64 value)
{
    return PARTS((signed_part){0} + value);
}

INLINE integer int_ramp(i64 step)
{
    return PARTS(CONVERTED(BESIDE((signed_word){LANE_NUMBERS}, scalar_int), u64) * (u64)step);
}

INLINE integer int_add(integer a, integer b)
{
    return PARTS(a.at[k] + b.at[k]);
}

INLINE integer int_sub(integer a, integer b)
{
    return PARTS(a.at[k] - b.at[k]);
}

INLINE integer int_mul(integer a, integer b)
{
    return PARTS(a.at[k] * b.at[k]);
}

INLINE integer int_neg(integer a)
{
    return PARTS(-a.at[k]);
}

#define int_bit_and(a, b) PARTS((a).at[k] & (b).at[k])
#define int_bit_or(a, b) PARTS((a).at[k] | (b).at[k])
#define int_bit_xor(a, b) PARTS((a).at[k] ^ (b).at[k])
#define int_shift_right(a, n) PARTS((a).at[k] >> (n).at[0][0])

#define HIGH_WORD(lane, unused) (2 * (lane) + 1)

INLINE mask int_top_bit_set(integer a)
{
    return top_bit_set(BY_PRECISION(
        __builtin_shufflevector((word)a.at[0], (word)a.at[1], EACH_LANE(HIGH_WORD, 0)), a.at[0]));
}

INLINE mask int_lt(integer a, integer b)
{
    return int_top_bit_set(PARTS((signed_part)a.at[k] < (signed_part)b.at[k]));
}

INLINE mask int_le(integer a, integer b)
{
    return fg_not(int_lt(b, a));
}

INLINE mask int_within(integer a, integer limit)
{
    return int_top_bit_set(PARTS(a.at[k] < limit.at[k]));
}

INLINE mask int_eq(integer a, integer b)
{
    return int_top_bit_set(PARTS(a.at[k] == b.at[k]));
}

INLINE integer int_where(mask m, integer yes, integer no)
{
    const signed_word narrow = (signed_word)fg_where(m, (real) ~(word){0}, splat(0));
    const integer chosen = PARTS(CONVERTED(BESIDE(narrow, scalar_int), i64));
    return PARTS((chosen.at[k] & yes.at[k]) | (~chosen.at[k] & no.at[k]));
}

#define truncated(x) PARTS(CONVERTED(BESIDE(x, scalar), i64))

INLINE integer fg_small_int(real x)
{
    return PARTS(CONVERTED(BESIDE(__builtin_convertvector(x, VECTOR_OF(int)), int), i64));
}

INLINE real fg_to_real(integer a)
{
    return JOINED(CONVERTED((signed_part)a.at[k], scalar));
}

#define int_small_to_real(a) __builtin_convertvector(JOINED(CONVERTED((a).at[k], int)), real)

/* No instruction divides integer vectors. */
OUT_OF_LINE part divide_each_lane(part a, part b)
{
    for (int lane = 0; lane < PART_LANES; lane++)
        a[lane] = (u64)((i64)a[lane] / (i64)b[lane]);
    return a;
}

#define int_quotient(a, b) PARTS(divide_each_lane((a).at[k], (b).at[k]))

#endif
