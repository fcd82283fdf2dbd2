/* Masks for the instruction sets without mask registers: a lane is all ones or all zeros. */
#ifndef FG_ISA_LANE_MASKS_H
#define FG_ISA_LANE_MASKS_H

#include "isa/types.h"

typedef signed_word mask;

#ifdef HAS_OWN_SELECTS /* the file that includes this one defines them */
INLINE mask fg_lt(real a, real b);
INLINE mask fg_le(real a, real b);
INLINE mask fg_eq(real a, real b);
INLINE real fg_where(mask m, real yes, real no);
#else
INLINE mask fg_lt(real a, real b)
{
    return (mask)(a < b);
}

INLINE mask fg_le(real a, real b)
{
    return (mask)(a <= b);
}

INLINE mask fg_eq(real a, real b)
{
    return (mask)(a == b);
}

INLINE real fg_where(mask m, real yes, real no)
{
    return (real)((m & (mask)yes) | (~m & (mask)no));
}
#endif

INLINE mask fg_and(mask a, mask b)
{
    return a & b;
}

INLINE mask fg_or(mask a, mask b)
{
    return a | b;
}

INLINE mask fg_not(mask m)
{
    return ~m;
}

INLINE mask first_lanes(int n)
{
    return (mask)((signed_word){LANE_NUMBERS} < n);
}

INLINE mask top_bit_set(word w)
{
    return (mask)((signed_word)w < 0);
}

#endif
