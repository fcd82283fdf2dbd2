#ifndef FG_MATH_TANH_H
#define FG_MATH_TANH_H

#include "math/exponential.h"

/* (exp 2x - 1) / (exp 2x + 1), with both sides divided by 2^n. */
ROUTINE real fg_tanh(real x)
{
    real size = at_most(fg_abs(x), splat(20)); /* tanh has long been 1 there */
    real n, rise = reduced_expm1(reduce_by_ln2(size + size, &n));
    real unit = power_of_two(-n), numerator = rise + (1 - unit);
    /* Building on the rounded numerator cancels its error as the quotient nears 1. */
    return fg_copysign(numerator / mul_add(unit, splat(2), numerator), x);
}

#endif
