/* AArch64's Advanced SIMD. vector.h lists what an instruction set provides. */
#ifndef FG_ISA_NEON_H
#define FG_ISA_NEON_H

#define VECTOR_BITS 128
#define ISA_SUFFIX advsimd
#define HAS_FMA 1

#include "isa/lane_masks.h"
#include "isa/plain_memory.h"

#define SHAPE BY_PRECISION(".4s", ".2d")

INLINE int any_lane(mask m)
{
    typedef u64 halves __attribute__((vector_size(16)));
    halves folded;
    __asm__("umaxp %0.4s, %1.4s, %1.4s" : "=w"(folded) : "w"(m));
    return folded[0] != 0;
}

INLINE real fg_fma(real a, real b, real c)
{
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif __has_builtin(__builtin_aarch64_fmav4sf)
    return BY_PRECISION(__builtin_aarch64_fmav4sf, __builtin_aarch64_fmav2df)(a, b, c);
#else
    __asm__("fmla %0" SHAPE ", %1" SHAPE ", %2" SHAPE : "+w"(c) : "w"(a), "w"(b));
    return c;
#endif
}

INLINE real fg_sqrt(real x)
{
    real root;
    __asm__("fsqrt %0" SHAPE ", %1" SHAPE : "=w"(root) : "w"(x));
    return root;
}

INLINE real fg_floor(real x)
{
    real floor;
    __asm__("frintm %0" SHAPE ", %1" SHAPE : "=w"(floor) : "w"(x));
    return floor;
}

INLINE real at_most(real x, real bound)
{
    real least;
    __asm__("fmin %0" SHAPE ", %1" SHAPE ", %2" SHAPE : "=w"(least) : "w"(x), "w"(bound));
    return least;
}

INLINE real at_least(real x, real bound)
{
    real greatest;
    __asm__("fmax %0" SHAPE ", %1" SHAPE ", %2" SHAPE : "=w"(greatest) : "w"(x), "w"(bound));
    return greatest;
}

#endif
