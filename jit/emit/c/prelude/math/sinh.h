#ifndef FG_MATH_SINH_H
#define FG_MATH_SINH_H

#include "math/hyperbolic.h"

ROUTINE real fg_sinh(real x)
{
    return fg_copysign(hyperbolic(x, -1), x);
}

#endif
