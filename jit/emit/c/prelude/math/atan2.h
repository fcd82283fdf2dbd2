#ifndef FG_MATH_ATAN2_H
#define FG_MATH_ATAN2_H

#include "math/arctangent.h"

ROUTINE real fg_atan2(real y, real x)
{
    real rise = fg_abs(y), run = fg_abs(x);
    mask steep = fg_lt(run, rise);
    real t = fg_where(steep, run, rise) / fg_where(steep, rise, run);
    /* 0 / 0 counts as 0, and infinity / infinity as 1. */
    t = fg_where(fg_eq(rise, run), fg_where(fg_eq(run, splat(0)), run, splat(1)), t);
    real arc = first_quadrant_angle(t, steep);
    return fg_copysign(fg_where(top_bit_set((word)x), 2 * HALF_PI - arc, arc), y);
}

#endif
