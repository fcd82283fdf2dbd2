/* Exponents by integer arithmetic, for the instruction sets without vscalef and vgetexp. The file
 * that includes this one defines any_lane. */
#ifndef FG_ISA_EXPONENT_BITS_H
#define FG_ISA_EXPONENT_BITS_H

#include "isa/lane_masks.h"

INLINE int any_lane(mask m);

INLINE real power_of_two(real n)
{
    return (real)((word)(n + (ROUNDER + EXPONENT_BIAS)) << FRACTION_BITS);
}

#define TWICE_BIASED (ROUNDER + 2 * EXPONENT_BIAS)

/* Two factors of 2^n, from n + TWICE_BIASED. They reach twice as far as one, and a product with the
 * first is exact. */
INLINE real first_factor(real biased)
{
    return (real)((word)biased >> 1 << FRACTION_BITS);
}

INLINE real second_factor(real biased)
{
    return (real)(((word)biased - ((word)biased >> 1)) << FRACTION_BITS);
}

INLINE real scale_by(real x, real n)
{
    return x * first_factor(n + TWICE_BIASED) * second_factor(n + TWICE_BIASED);
}

/* normalize() for a positive, normal x. */
INLINE real normalize_normal(real x, real *shift)
{
    /* Carries into the exponent from 3/2 up. */
    word biased = ((word)x + ((scalar_bits)1 << (FRACTION_BITS - 1))) >> FRACTION_BITS;
    *shift = (ALL_INTEGERS + EXPONENT_BIAS) - (real)(biased | (word)splat(ALL_INTEGERS));
    return (real)((word)x + (word)splat(1) - (biased << FRACTION_BITS));
}

INLINE real normalize(real x, real *shift)
{
    /* Positive numbers are ordered like their bits, so outside the normal range one side wraps. */
    real least = splat(BY_PRECISION(__FLT_MIN__, __DBL_MIN__));
    real greatest = splat(BY_PRECISION(__FLT_MAX__, __DBL_MAX__));
    mask unusual = top_bit_set(((word)x - (word)least) | ((word)greatest - (word)x));
    if (__builtin_expect(!any_lane(unusual), 1))
        return normalize_normal(x, shift);

    real m = normalize_normal(fg_where(unusual, x * ALL_INTEGERS, x), shift);
    real special = fg_where(fg_lt(x, splat(0)), splat(NOT_A_NUMBER), -x);
    special = fg_where(fg_eq(x, splat(0)), splat(INF), special);
    mask has_digits = fg_and(fg_lt(splat(0), x), fg_le(x, greatest));
    *shift = fg_where(has_digits, fg_where(unusual, *shift + FRACTION_BITS, *shift), special);
    return fg_where(has_digits, m, splat(1));
}

#endif
