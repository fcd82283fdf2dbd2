/* What atan and atan2 share. */
#ifndef FG_MATH_ARCTANGENT_H
#define FG_MATH_ARCTANGENT_H

#include "fits/atan.h"
#include "fits/constants.h"
#include "math/polynomial.h"

/* The angle in [0, pi / 2] whose tangent is t, or 1 / t where steep, for t in [0, 1]. */
INLINE real first_quadrant_angle(real t, mask steep)
{
    real square = t * t;
    real arc = mul_add(square * t, LONG_POLYNOMIAL(square, ATAN_SERIES), t);
    return fg_where(steep, HALF_PI - arc, arc);
}

#endif
