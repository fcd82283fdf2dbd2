#ifndef FG_MATH_SCALED_EXP_H
#define FG_MATH_SCALED_EXP_H

#include "math/exponential.h"

/* exp(x) 2^k in f32, for a small whole k; but 0 wherever exp(x) itself rounds to that. */
ROUTINE real fg_scaled_exp(real x, real k)
{
    const real last_nonzero = splat(-0x1.9fe368p6f);
    return fg_where(fg_lt(x, last_nonzero), splat(0), exp_of_sum_scaled(x, splat(-0.0f), k));
}

#endif
