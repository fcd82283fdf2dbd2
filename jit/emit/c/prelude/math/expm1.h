#ifndef FG_MATH_EXPM1_H
#define FG_MATH_EXPM1_H

#include "math/exponential.h"

/* exp x - 1 = 2^n (expm1 r + 1 - 2^-n). */
ROUTINE real fg_expm1(real x)
{
    real n, r = reduce_by_ln2(at_most(at_least(x, splat(-40)), splat(EXP_LIMIT)), &n);
    real offset = 1 - power_of_two(-at_most(n, splat(60)));
    return fg_copysign(scale_by(reduced_expm1(r) + offset, n), x);
}

#endif
