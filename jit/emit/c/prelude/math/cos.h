#ifndef FG_MATH_COS_H
#define FG_MATH_COS_H

#include "math/angle.h"

ROUTINE real fg_cos(real x)
{
    angle a = reduce_angle(x);
    return sine_of((angle){a.quadrant + 1, a.rest});
}

#endif
