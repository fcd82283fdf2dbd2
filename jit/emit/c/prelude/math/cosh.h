#ifndef FG_MATH_COSH_H
#define FG_MATH_COSH_H

#include "math/hyperbolic.h"

ROUTINE real fg_cosh(real x)
{
    return hyperbolic(x, 1);
}

#endif
