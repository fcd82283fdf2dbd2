#ifndef FG_MATH_ERFC_H
#define FG_MATH_ERFC_H

#include "fits/erfc.h"
#include "math/exponential.h"
#include "math/twofold.h"

/* exp(x^2) erfc x for x >= 0, as (1 + excess) / (1 + 2 x) with an excess below 0.3. */
INLINE real scaled_erfc(real x)
{
    real twice = x + x, divisor = 1 + twice, inverse = 1 / divisor;
    /* The relative error that two roundings left in inverse. */
    real shortfall = mul_add(divisor - 1 - twice, inverse, fg_fma(-inverse, divisor, splat(1)));
    real t = x / (x + 2);
    real excess = mul_add(t, LONG_POLYNOMIAL(t - 0.5f, ERFC_SERIES), shortfall);
    return mul_add(inverse, excess, inverse);
}

ROUTINE real fg_erfc(real x)
{
    real size = at_most(fg_abs(x), splat(ERFC_LIMIT));
    twofold exponent = exact_product(-size, size);
    real tail = exp_of_sum(exponent.hi, exponent.lo) * scaled_erfc(size);
    return fg_where(fg_lt(x, splat(0)), 2 - tail, tail);
}

#endif
