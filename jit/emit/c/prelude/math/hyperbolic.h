/* What sinh and cosh share. */
#ifndef FG_MATH_HYPERBOLIC_H
#define FG_MATH_HYPERBOLIC_H

#include "math/exponential.h"

/* (exp |x| + sign exp -|x|) / 2, by the addition theorem on |x| = n ln 2 + r. That needs no
 * division, cancels nothing near 0 and overflows only when the result does. */
INLINE real hyperbolic(real x, scalar sign)
{
    real n, r = reduce_by_ln2(at_most(fg_abs(x), splat(EXP_LIMIT)), &n);
    real square = r * r;
    real cosh_excess = square * POLYNOMIAL(square, COSH_SERIES);
    real sinh = mul_add(square * r, POLYNOMIAL(square, SINH_SERIES), r);

    real mirror = sign * power_of_two(-2 * at_most(n, splat(30)));
    real even = 1 + mirror, odd = 1 - mirror;
    return scale_by(even + mul_add(odd, sinh, even * cosh_excess), n - 1);
}

#endif
