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

#define LARGEST_INTEGER 0x7fffffffffffffffLL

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

#define HIGH_WORD(lane, unused) (2 * (lane) + 1)

INLINE mask int_negative(integer a)
{
    return top_bit_set(BY_PRECISION(
        __builtin_shufflevector((word)a.at[0], (word)a.at[1], EACH_LANE(HIGH_WORD, 0)), a.at[0]));
}

INLINE mask int_lt(integer a, integer b)
{
    return int_negative(PARTS((signed_part)a.at[k] < (signed_part)b.at[k]));
}

INLINE mask int_le(integer a, integer b)
{
    return fg_not(int_lt(b, a));
}

INLINE mask int_eq(integer a, integer b)
{
    return int_negative(PARTS(a.at[k] == b.at[k]));
}

INLINE integer int_where(mask m, integer yes, integer no)
{
    const signed_word narrow = (signed_word)fg_where(m, (real) ~(word){0}, splat(0));
    const integer chosen = PARTS(CONVERTED(BESIDE(narrow, scalar_int), i64));
    return PARTS((chosen.at[k] & yes.at[k]) | (~chosen.at[k] & no.at[k]));
}

/* Toward zero and saturating; NaN gives 0. */
ROUTINE integer fg_to_int(real x)
{
    real limit = splat(0x1p63);
    real fitting = fg_where(fg_lt(fg_abs(x), limit), x, splat(0));
    fitting = fg_where(fg_le(x, -limit), -limit, fitting);
    return int_where(fg_le(limit, x), int_splat(LARGEST_INTEGER),
                     PARTS(CONVERTED(BESIDE(fitting, scalar), i64)));
}

INLINE integer fg_small_int(real x)
{
    return PARTS(CONVERTED(BESIDE(__builtin_convertvector(x, VECTOR_OF(int)), int), i64));
}

/* By the rule of fg_to_int. */
ROUTINE integer int_from_double(double x)
{
    if (__builtin_fabs(x) < 0x1p63)
        return int_splat((i64)x);
    return int_splat(x > 0 ? LARGEST_INTEGER : x < 0 ? -LARGEST_INTEGER - 1 : 0);
}

INLINE real fg_to_real(integer a)
{
    return JOINED(CONVERTED((signed_part)a.at[k], scalar));
}

OUT_OF_LINE part divide_each_lane(part a, part b)
{
    part quotient = -a; /* dividing the least integer by -1 would trap */
    for (int lane = 0; lane < PART_LANES; lane++)
        if ((i64)b[lane] != -1)
            quotient[lane] = (u64)((i64)a[lane] / (i64)b[lane]);
    return quotient;
}

/* a / b toward zero, wrapping, for a b without zeros. No instruction divides integer vectors, but
 * a quotient of doubles cannot round across an integer while the dividend is below 2^53. */
INLINE integer truncated_quotient(integer a, integer b)
{
    if (__builtin_expect(any_lane(int_negative(PARTS(-((a.at[k] + (1ULL << 52)) >> 53)))), 0))
        return PARTS(divide_each_lane(a.at[k], b.at[k]));
    return PARTS(CONVERTED(
        CONVERTED((signed_part)a.at[k], double) / CONVERTED((signed_part)b.at[k], double), i64));
}

/* 1 in the lanes that are not zero, else 0. */
INLINE part truth(part a)
{
    return (a | -a) >> 63;
}

INLINE part rounded_down(part a, part b, part quotient)
{
    return quotient - (truth(a - quotient * b) & ((a ^ b) >> 63));
}

/* Rounds toward minus infinity; 0 if b is 0. */
ROUTINE integer fg_int_div(integer a, integer b)
{
    const integer quotient = truncated_quotient(a, PARTS(b.at[k] + 1 - truth(b.at[k])));
    return PARTS(rounded_down(a.at[k], b.at[k], quotient.at[k]) & -truth(b.at[k]));
}

/* Has the sign of b; 0 if b is 0. */
ROUTINE integer fg_int_mod(integer a, integer b)
{
    const integer remainder = int_sub(a, int_mul(fg_int_div(a, b), b));
    return PARTS(remainder.at[k] & -truth(b.at[k]));
}

/* SplitMix64's finalizer. */
INLINE part scramble(part z)
{
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* In [0, 1), with 24 bits in either precision so that both draw the same numbers. */
ROUTINE real fg_uniform(integer seed, integer index)
{
    const u64 golden = 0x9e3779b97f4a7c15;
    const integer bits = PARTS(scramble(scramble(seed.at[k] + golden) + index.at[k] * golden));
    return __builtin_convertvector(JOINED(CONVERTED(bits.at[k] >> 40, int)), real) * 0x1p-24f;
}

#endif
