/* Numbers with twice the digits, as a rounded value and a small remainder. */
#ifndef FG_MATH_TWOFOLD_H
#define FG_MATH_TWOFOLD_H

#include "math/polynomial.h"

typedef struct {
    real hi, lo;
} twofold;

INLINE twofold exact_product(real a, real b)
{
    real product = a * b;
    return (twofold){product, fg_fma(a, b, -product)};
}

INLINE twofold twofold_scale(twofold a, real b)
{
    twofold product = exact_product(a.hi, b);
    return (twofold){product.hi, mul_add(a.lo, b, product.lo)};
}

INLINE twofold twofold_mul(twofold a, twofold b)
{
    twofold product = twofold_scale(a, b.hi);
    return (twofold){product.hi, mul_add(a.hi, b.lo, product.lo)};
}

/* large must be 0 or at least as large as small. */
INLINE twofold twofold_add(twofold large, twofold small)
{
    real sum = large.hi + small.hi;
    return (twofold){sum, (large.hi - sum + small.hi) + (large.lo + small.lo)};
}

#endif
