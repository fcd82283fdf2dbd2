#ifndef FG_MATH_ERF_H
#define FG_MATH_ERF_H

#include "fits/erf.h"
#include "math/polynomial.h"

#if HAS_LOOKUP
/* Each lane looks up the polynomial for its own sixteenth of the range. */
INLINE real positive_erf(real x)
{
    word piece = (word)fg_fma(x, splat(ERF_DENSITY), splat(ROUNDER));
    real offset = x - lookup(&ERF_CENTERS, piece);
    real sum = lookup(&ERF_PIECES[COUNT(ERF_PIECES) - 1], piece);
#pragma GCC unroll 16
    for (int k = COUNT(ERF_PIECES) - 2; k >= 0; k--)
        sum = fg_fma(sum, offset, lookup(&ERF_PIECES[k], piece));
    return sum;
}
#else
/* The fourth root of erfc is flat enough for one polynomial, which saves an exp. */
INLINE real positive_erf(real x)
{
    real near = mul_add(x, LONG_POLYNOMIAL(x * x, ERF_NEAR), x);
    real root = LONG_POLYNOMIAL(x - 1, ERF_FAR), square = root * root;
    return fg_where(fg_lt(x, splat(1)), near, mul_add(-square, square, splat(1)));
}
#endif

ROUTINE real fg_erf(real x)
{
    return fg_copysign(positive_erf(at_most(fg_abs(x), splat(ERF_LIMIT))), x);
}

#endif
