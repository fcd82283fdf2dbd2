/* SSE2, so that every x86-64 runs kernels. vector.h lists what an instruction set provides. */
#ifndef FG_ISA_SSE2_H
#define FG_ISA_SSE2_H

#define VECTOR_BITS 128
#define ISA_SUFFIX sse2
#define HAS_FMA 0

#include "isa/lane_masks.h"
#include "isa/plain_memory.h"
#include "isa/soft_fma.h"

#define PACKED BY_PRECISION("ps", "pd")

INLINE int any_lane(mask m)
{
    return BY_PRECISION(__builtin_ia32_movmskps, __builtin_ia32_movmskpd)((real)m) != 0;
}

INLINE real fg_sqrt(real x)
{
    __asm__("sqrt" PACKED " %0, %0" : "+x"(x));
    return x;
}

INLINE real at_most(real x, real bound)
{
    __asm__("min" PACKED " %1, %0" : "+x"(bound) : "x"(x));
    return bound;
}

INLINE real at_least(real x, real bound)
{
    __asm__("max" PACKED " %1, %0" : "+x"(bound) : "x"(x));
    return bound;
}

ROUTINE real fg_floor(real x)
{
    real nearest = fg_copysign(fg_abs(x) + ALL_INTEGERS - ALL_INTEGERS, x);
    real floor = fg_where(fg_lt(x, nearest), nearest - 1, nearest);
    return fg_where(fg_lt(fg_abs(x), splat(ALL_INTEGERS)), floor, x);
}

#endif
