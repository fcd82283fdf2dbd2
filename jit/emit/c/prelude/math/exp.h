#ifndef FG_MATH_EXP_H
#define FG_MATH_EXP_H

#include "math/exponential.h"

ROUTINE real fg_exp(real x)
{
    return exp_of_sum(x, splat(-0.0f)); /* adding -0 compiles to nothing */
}

#endif
