/* In f64, beside the zeros that lgamma has below -2, only the absolute error is small (2e-18). */
#ifndef FG_MATH_LGAMMA_H
#define FG_MATH_LGAMMA_H

#include "fits/lgamma.h"
#include "math/log.h"
#include "math/log1p.h"
#include "math/long_tail.h"

PURE real SLEEF(lgamma, u10)(real);
PURE double Sleef_lgamma_u10(double);

/* With both zeros as factors, so that it is accurate beside them. */
INLINE real lgamma_of_one_plus(real u)
{
    return -fg_log1p(u * (u - 1) * LONG_POLYNOMIAL(u - 0.75f, GAMMA_SERIES));
}

/* A quarter's logarithm is smaller than that of x, and so is its rounding error. */
INLINE real stirling(real x, real log_of_quarter)
{
    const real inverse = 1 / x, shifted = x - 0.5f;
    const real tail =
        mul_add(inverse, POLYNOMIAL(inverse * inverse, STIRLING_SERIES), splat(STIRLING_BASE));
    return mul_add(shifted, log_of_quarter, mul_add(shifted, splat(LOG_4_MINUS_1), tail));
}

/* gamma(x + 1) = x gamma(x) brings any x below 8 into [1/2, 3). All ranges share one logarithm. */
INLINE real positive_lgamma(real x)
{
    const mask is_small = fg_lt(x, splat(0.5f)), is_large = fg_le(splat(8), x);
    real u = at_most(x, splat(8)) - 1, product = splat(1);
    UNROLLED (step, 5) {
        const mask is_above = fg_le(splat(2), u);
        product = fg_where(is_above, product * u, product);
        u = fg_where(is_above, u - 1, u);
    }
    const real log = fg_log(fg_where(is_small, x, fg_where(is_large, 0.25f * x, product)));
    const real near = fg_where(is_small, -log, log) + lgamma_of_one_plus(fg_where(is_small, x, u));
    return fg_where(is_large, stirling(at_least(x, splat(8)), log), near);
}

/* In f32, the lanes that the reflection formula cancels can be done again in double. */
OUT_OF_LINE real negative_lgamma(real x)
{
    const real value = SLEEF(lgamma, u10)(x);
    const mask cancelled = fg_and(fg_lt(x, splat(0)), fg_lt(fg_abs(value), splat(0x1p-4f)));
    if (FG_BITS == 64 || !any_lane(cancelled))
        return value;
    real precise = x;
    for (int lane = 0; lane < LANES; lane++)
        precise[lane] = (scalar)Sleef_lgamma_u10(x[lane]);
    return fg_where(cancelled, precise, value);
}

/* SLEEF loses digits on a tiny x, whose sign makes no difference. */
ROUTINE real fg_lgamma(real x)
{
    const mask is_negative = fg_lt(x, splat(-0x1p-70f));
    const real value = positive_lgamma(fg_abs(x));
    return any_lane(is_negative) ? fg_where(is_negative, negative_lgamma(x), value) : value;
}

#endif
