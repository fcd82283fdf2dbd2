/* A power of the doubles in an f32 kernel. It is apart from double.h because it needs SLEEF. */
#ifndef FG_MATH_DOUBLE_POW_H
#define FG_MATH_DOUBLE_POW_H

#include "double.h"
#include "math/long_tail.h"

#define POW_OF_PART SLEEF_EXPAND(pow, SLEEF_DOUBLES, u10, ISA_SUFFIX)

PURE double_part POW_OF_PART(double_part, double_part);

ROUTINE double_real double_pow(double_real a, double_real b)
{
    return PARTS(POW_OF_PART(DOUBLES(a), DOUBLES(b)));
}

#endif
