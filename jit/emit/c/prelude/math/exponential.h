/* What exp and its relatives share: x = n ln 2 + r, with r small. */
#ifndef FG_MATH_EXPONENTIAL_H
#define FG_MATH_EXPONENTIAL_H

#include "fits/constants.h"
#include "fits/exp.h"
#include "math/polynomial.h"

/* Past this in either direction, exp and even its half have overflowed or reached 0. */
#define EXP_LIMIT BY_PRECISION(105, 746)

INLINE real minus_ln2_times(real x, real n)
{
    return mul_add(n, splat(-LN2_LO), mul_add(n, splat(-LN2_HI), x));
}

/* Returns r, with |r| <= ln(2) / 2, for |x| <= EXP_LIMIT. */
INLINE real reduce_by_ln2(real x, real *n)
{
    *n = mul_add(x, splat(LOG2_E), splat(ROUNDER)) - ROUNDER;
    return minus_ln2_times(x, *n);
}

INLINE real reduced_expm1(real r)
{
    real square = r * r;
    real tail = mul_add(POLYNOMIAL(square, SINH_SERIES), r, POLYNOMIAL(square, COSH_SERIES));
    return mul_add(tail, square, r);
}

/* exp(x) 2^k, where the caller knows that to be a normal number or NaN. */
INLINE real normal_exp(real x, int k)
{
    const real rounded = mul_add(x, splat(LOG2_E), splat(ROUNDER + EXPONENT_BIAS + k));
    const real power = (real)((word)rounded << FRACTION_BITS);
    const real r = minus_ln2_times(x, rounded - (ROUNDER + EXPONENT_BIAS + k));
    return mul_add(reduced_expm1(r), power, power);
}

/* exp(x + tail) 2^k, for a tail below 2^-12. */
#if HAS_LOOKUP
INLINE real exp_of_sum_scaled(real x, real tail, real k)
{
    /* n moves in sixteenths: its fraction picks the table's entry and scale_by takes its floor. */
    real rounded = fg_fma(x, splat(LOG2_E), splat(ROUNDER / 16));
    real n = rounded - ROUNDER / 16;
    real step = lookup(&EXP_STEPS, (word)rounded);
    /* When x is huge, infinite or NaN, n alone decides the result as long as r stays tame. */
    real r = confine(minus_ln2_times(x, n) + tail, splat(0.5f));
    return scale_by(fg_fma(step * r, POLYNOMIAL(r, EXP_SERIES), step), n + k);
}
#else
INLINE real exp_of_sum_scaled(real x, real tail, real k)
{
    x = at_most(at_least(x, splat(-EXP_LIMIT)), splat(EXP_LIMIT));
    real biased = mul_add(x, splat(LOG2_E), splat(TWICE_BIASED));
    real r = minus_ln2_times(x, biased - TWICE_BIASED) + tail, factor = first_factor(biased + k);
    return mul_add(reduced_expm1(r), factor, factor) * second_factor(biased + k);
}
#endif

#define exp_of_sum(x, tail) exp_of_sum_scaled(x, tail, splat(-0.0f))

#endif
