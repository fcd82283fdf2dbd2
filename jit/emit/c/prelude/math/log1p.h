#ifndef FG_MATH_LOG1P_H
#define FG_MATH_LOG1P_H

#include "math/logarithm.h"

/* (1 + x) factor - 1, without rounding 1 + x. Keeps -0, and stays finite in the special cases. */
INLINE real scaled_excess(real x, real factor)
{
    return confine(mul_add(x, factor, -(1 - factor)), splat(1));
}

/* The rounded sum 1 + x only chooses the reduction. */
ROUTINE real fg_log1p(real x)
{
    real shift;
#if HAS_LOOKUP
    word index = log_index(normalize(1 + x, &shift));
    real factor = scale_by(lookup(&LOG_INVERSES, index), shift);
    return reduced_log(scaled_excess(x, factor), index, shift);
#else
    normalize(1 + x, &shift);
    return reduced_log(scaled_excess(x, scale_by(splat(1), shift)), shift);
#endif
}

#endif
