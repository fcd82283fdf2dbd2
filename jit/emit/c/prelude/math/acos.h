#ifndef FG_MATH_ACOS_H
#define FG_MATH_ACOS_H

#include "math/long_tail.h"

PURE real SLEEF(acos, u10)(real);

ROUTINE real fg_acos(real x)
{
    return SLEEF(acos, u10)(x);
}

#endif
