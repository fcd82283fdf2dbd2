#ifndef FG_MATH_LOG_H
#define FG_MATH_LOG_H

#include "math/logarithm.h"

ROUTINE real fg_log(real x)
{
    real shift, m = normalize(x, &shift);
#if HAS_LOOKUP
    word index = log_index(m);
    return reduced_log(fg_fma(m, lookup(&LOG_INVERSES, index), splat(-1)), index, shift);
#else
    return reduced_log(m - 1, shift);
#endif
}

#endif
