#ifndef FG_MATH_TAN_H
#define FG_MATH_TAN_H

#include "math/angle.h"

ROUTINE real fg_tan(real x)
{
    angle a = reduce_angle(x);
    real square = a.rest * a.rest;
    real tangent = mul_add(square * a.rest, LONG_POLYNOMIAL(square, TAN_SERIES), a.rest);
    return flip_sign(fg_where(is_odd(a.quadrant), -1 / tangent, tangent), x);
}

#endif
