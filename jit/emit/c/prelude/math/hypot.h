#ifndef FG_MATH_HYPOT_H
#define FG_MATH_HYPOT_H

#include "math/polynomial.h"

ROUTINE real fg_hypot(real x, real y)
{
    /* Outside [1 / safe, safe] a square could overflow or lose digits, so scale by a power of 2. */
    const scalar safe = BY_PRECISION(0x1p50f, 0x1p450), rescue = BY_PRECISION(0x1p90f, 0x1p700);
    real a = fg_abs(x), b = fg_abs(y);
    mask large = fg_lt(splat(safe), a + b), small = fg_lt(a + b, splat(1 / safe));
    real scale = fg_where(large, splat(1 / rescue), fg_where(small, splat(rescue), splat(1)));
    real unscale = (real)(2 * (word)splat(1) - (word)scale);

    x *= scale;
    y *= scale;
    real length = fg_sqrt(mul_add(x, x, y * y)) * unscale;
    /* An infinite side wins even over NaN. */
    return fg_where(fg_or(fg_eq(a, splat(INF)), fg_eq(b, splat(INF))), splat(INF), length);
}

#endif
