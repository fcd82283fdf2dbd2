/* A fused multiply-add for x86 without the instruction: exact, and slow. It works a lane at a time
 * in a type with more digits and more range, where nothing overflows or underflows. */
#ifndef FG_ISA_SOFT_FMA_H
#define FG_ISA_SOFT_FMA_H

#include "isa/types.h"

typedef BY_PRECISION(double, long double) roomy;

/* What rounding takes from a + b. */
INLINE roomy roomy_sum_error(roomy a, roomy b)
{
    roomy sum = a + b, b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
}

/* What rounding takes from a * b: Dekker's product, for scalars widened to roomy. */
INLINE roomy roomy_product_error(roomy a, roomy b)
{
    if (FG_BITS == 32)
        return 0;
    roomy a_spread = a * (0x1p32 + 1), a_hi = a_spread - (a_spread - a), a_lo = a - a_hi;
    roomy b_spread = b * (0x1p32 + 1), b_hi = b_spread - (b_spread - b), b_lo = b - b_hi;
    return a_hi * b_hi - a * b + a_hi * b_lo + a_lo * b_hi + a_lo * b_lo;
}

ROUTINE scalar scalar_fma(scalar a, scalar b, scalar c)
{
    roomy product = (roomy)a * b, head = product + c;
    roomy lost_in_sum = roomy_sum_error(product, c), lost_in_product = roomy_product_error(a, b);
    roomy tail = lost_in_sum + lost_in_product;
    if (!(tail < 0 || tail > 0))
        return (scalar)head; /* exact, or not finite */

    union {
        roomy value;
        u64 digits;
    } sum = {head + tail};
    roomy rest = roomy_sum_error(head, tail) + roomy_sum_error(lost_in_sum, lost_in_product);
    /* An inexact sum must end in an odd digit, or the second rounding could take it for a tie. */
    if (rest != 0 && sum.digits % 2 == 0) {
        roomy step = sum.value * 0.75 * BY_PRECISION(__DBL_EPSILON__, __LDBL_EPSILON__);
        sum.value += (rest < 0) == (step < 0) ? step : -step;
    }
    return (scalar)sum.value;
}

OUT_OF_LINE real fg_fma(real a, real b, real c)
{
    for (int lane = 0; lane < LANES; lane++)
        c[lane] = scalar_fma(a[lane], b[lane], c[lane]);
    return c;
}

#endif
