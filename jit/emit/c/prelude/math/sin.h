#ifndef FG_MATH_SIN_H
#define FG_MATH_SIN_H

#include "math/angle.h"

ROUTINE real fg_sin(real x)
{
    return flip_sign(sine_of(reduce_angle(x)), x);
}

#endif
