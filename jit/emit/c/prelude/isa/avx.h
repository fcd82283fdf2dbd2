/* What AVX2 and AVX-512 spell alike. Assembly stands in for the builtins that gcc and clang name
 * differently. */
#ifndef FG_ISA_AVX_H
#define FG_ISA_AVX_H

#include "isa/types.h"

#define PACKED BY_PRECISION("ps", "pd")

enum { COMPARE_EQ = 0x00, COMPARE_LT = 0x11, COMPARE_LE = 0x12, COMPARE_NOT_LT = 0x15 };

INLINE real fg_sqrt(real x)
{
    real root;
    __asm__("vsqrt" PACKED " %1, %0" : "=v"(root) : "v"(x));
    return root;
}

INLINE real at_most(real x, real bound)
{
    real least;
    __asm__("vmin" PACKED " %1, %2, %0" : "=v"(least) : "v"(x), "v"(bound));
    return least;
}

INLINE real at_least(real x, real bound)
{
    real greatest;
    __asm__("vmax" PACKED " %1, %2, %0" : "=v"(greatest) : "v"(x), "v"(bound));
    return greatest;
}

/* gcc 12 would convert each half by itself. */
INLINE real from_floats(floats v)
{
#if FG_BITS == 32
    return v;
#else
    real wide;
    __asm__("vcvtps2pd %1, %0" : "=v"(wide) : "v"(v));
    return wide;
#endif
}

INLINE void stream_f32(float *p, real v)
{
    __asm__("vmovntps %1, %0"
            : "=m"(*(float(*)[LANES])p)
            : "v"(__builtin_convertvector(v, floats)));
}

#if FG_BITS == 64
INLINE void stream_f64(double *p, real v)
{
    __asm__("vmovntpd %1, %0" : "=m"(*(double(*)[LANES])p) : "v"(v));
}
#endif

INLINE void stream_fence(void)
{
    __asm__ volatile("sfence" ::: "memory");
}

#endif
