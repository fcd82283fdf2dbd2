#ifndef FG_MATH_ATAN_H
#define FG_MATH_ATAN_H

#include "math/arctangent.h"

ROUTINE real fg_atan(real x)
{
    real size = fg_abs(x);
    mask steep = fg_lt(splat(1), size);
    return fg_copysign(first_quadrant_angle(fg_where(steep, 1 / size, size), steep), x);
}

#endif
