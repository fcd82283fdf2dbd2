#ifndef FG_MATH_POW_H
#define FG_MATH_POW_H

#include "fits/pow.h"
#include "math/exponential.h"
#include "math/twofold.h"

/* log x with some ten digits to spare, since exp turns the absolute error of y log x into a
 * relative one. For m = 1 + f and s = f / (2 + f), log m = 2 atanh s. */
INLINE twofold precise_log(real x)
{
    real shift, f = normalize(x, &shift) - 1;
    real inverse = 1 / (2 + f), s = f * inverse;
    real s_lo = fg_fma(-s, f, f - (s + s)) * inverse;

    twofold square = exact_product(s, s);
    real z = square.hi, series = POLYNOMIAL(z, POW_SERIES);
    twofold factor = {mul_add(z, series, splat(TWO_THIRDS)), splat(TWO_THIRDS_LO)};
    factor.lo += mul_add(z, series, TWO_THIRDS - factor.hi);
    twofold tail = twofold_mul(twofold_scale(square, s), factor);

    real slope = 2 + 2 * mul_add(z, z, z); /* of 2 atanh s, to carry s_lo through */
    twofold log_m = twofold_add((twofold){s + s, s_lo * slope}, tail);
    return twofold_add((twofold){shift * -LN2_HI, shift * -LN2_LO}, log_m);
}

INLINE mask is_integer(real x)
{
    return fg_eq(fg_floor(x), x);
}

ROUTINE real fg_pow(real x, real y)
{
    real base = fg_abs(x);
    twofold exponent = twofold_scale(precise_log(base), y);
    /* The remainder is large or NaN only where the result is 0, infinite or NaN anyway. */
    real power = exp_of_sum(exponent.hi, confine(exponent.lo, splat(0x1p-11f)));
    power = fg_where(fg_or(fg_eq(base, splat(1)), fg_eq(y, splat(0))), splat(1), power);

    mask whole = is_integer(y), odd = fg_and(whole, fg_not(is_integer(0.5f * y)));
    mask negative = fg_and(fg_lt(x, splat(0)), fg_lt(base, splat(INF)));
    power = fg_where(odd, fg_copysign(power, x), power);
    return fg_where(fg_and(negative, fg_not(whole)), splat(NOT_A_NUMBER), power);
}

#endif
