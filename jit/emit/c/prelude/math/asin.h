#ifndef FG_MATH_ASIN_H
#define FG_MATH_ASIN_H

#include "math/long_tail.h"

PURE real SLEEF(asin, u10)(real);

ROUTINE real fg_asin(real x)
{
    return SLEEF(asin, u10)(x);
}

#endif
