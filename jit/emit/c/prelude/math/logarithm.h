/* What log and log1p share. Both scale their argument by 2^shift into [3/4, 3/2). A shift that is
 * not finite carries the special cases into the result. */
#ifndef FG_MATH_LOGARITHM_H
#define FG_MATH_LOGARITHM_H

#include "fits/constants.h"
#include "fits/log.h"
#include "math/polynomial.h"

#if HAS_LOOKUP

/* Names the table entries for the twentieth nearest to m. */
INLINE word log_index(real m)
{
    return (word)fg_fma(m, splat(20), splat(ROUNDER));
}

/* log((1 + r) / LOG_INVERSES[index] / 2^shift). */
INLINE real reduced_log(real r, word index, real shift)
{
    real base = fg_fma(shift, splat(-LN2), lookup(&LOG_VALUES, index));
    return base + fg_fma(r * r, POLYNOMIAL(r, LOG_SERIES), r);
}

#else

/* log((1 + f) / 2^shift). With s = f / (2 + f), log(1 + f) is 2 atanh s. Writing its first term
 * 2 s as f - s f leaves the division's rounding only in a small correction. */
INLINE real reduced_log(real f, real shift)
{
    real s = f / (2 + f), square = s * s;
    real correction = mul_add(-square, POLYNOMIAL(square, ATANH_SERIES), f);
    return mul_add(shift, splat(-LN2), mul_add(-s, correction, f));
}

#endif

#endif
