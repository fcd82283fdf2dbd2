/* Polynomials over constant coefficients, listed from the constant term up. */
#ifndef FG_MATH_POLYNOMIAL_H
#define FG_MATH_POLYNOMIAL_H

#include "vector.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define POLYNOMIAL(x, c) horner(x, c, COUNT(c), 1)
#define LONG_POLYNOMIAL(x, c) paired_horner(x, c, COUNT(c))

/* a b + c, fused where that is the faster way. Use fg_fma where the single rounding matters. */
#if HAS_FMA
#define mul_add fg_fma /* One level of inlining less compiles faster. */
#else
INLINE real mul_add(real a, real b, real c)
{
    return a * b + c;
}
#endif

/* c[0] + x c[step] + x^2 c[2 step] + ..., from the first count entries of c. */
INLINE real horner(real x, const scalar *c, int count, int step)
{
    int last = (count - 1) / step * step;
    real sum = splat(c[last]);
#pragma GCC unroll 32
    for (int i = last - step; i >= 0; i -= step)
        sum = mul_add(sum, x, splat(c[i]));
    return sum;
}

/* Runs the odd and even terms side by side, for half the latency. The largest term comes last and
 * alone, so that it is rounded only once. */
INLINE real paired_horner(real x, const scalar *c, int count)
{
    real square = x * x;
    real odd = horner(square, c + 1, count - 1, 2), even = horner(square, c + 2, count - 2, 2);
    return mul_add(mul_add(even, x, odd), x, splat(c[0]));
}

#endif
