/* AVX2 with FMA. vector.h lists what an instruction set provides. */
#ifndef FG_ISA_AVX2_H
#define FG_ISA_AVX2_H

#define VECTOR_BITS 256
#define ISA_SUFFIX avx2
#define HAS_FMA 1
#define HAS_OWN_SELECTS

#include "isa/avx.h"
#include "isa/lane_masks.h"

#define BUILTIN(f32, f64) BY_PRECISION(__builtin_ia32_##f32, __builtin_ia32_##f64)

/* Given C's comparisons, gcc 12 spends a blend on each use of their masks, even on an or. */
INLINE mask fg_lt(real a, real b)
{
    return (mask)BUILTIN(cmpps256, cmppd256)(a, b, COMPARE_LT);
}

INLINE mask fg_le(real a, real b)
{
    return (mask)BUILTIN(cmpps256, cmppd256)(a, b, COMPARE_LE);
}

INLINE mask fg_eq(real a, real b)
{
    return (mask)BUILTIN(cmpps256, cmppd256)(a, b, COMPARE_EQ);
}

#define blend(m, yes, no) BUILTIN(blendvps256, blendvpd256)(no, yes, (real)(m))

INLINE int is_constant_zero(real v)
{
    typedef u64 quarters __attribute__((vector_size(32)));
    const quarters q = (quarters)v;
    return __builtin_constant_p(v) && (q[0] | q[1] | q[2] | q[3]) == 0;
}

INLINE real fg_where(mask m, real yes, real no)
{
    if (is_constant_zero(no))
        return (real)(m & (mask)yes);
    if (is_constant_zero(yes))
        return (real)(~m & (mask)no);
    return blend(m, yes, no);
}

INLINE int any_lane(mask m)
{
    return BUILTIN(movmskps256, movmskpd256)((real)m) != 0;
}

/* A macro, since inlining it would take a tenth of a large kernel's compile time. */
#if __has_builtin(__builtin_elementwise_fma)
#define fg_fma __builtin_elementwise_fma
#else
#define fg_fma BUILTIN(vfmaddps256, vfmaddpd256)
#endif

INLINE real fg_floor(real x)
{
    real floor;
    __asm__("vround" PACKED " $9, %1, %0" : "=x"(floor) : "x"(x));
    return floor;
}

typedef VECTOR_OF(int) float_mask;

INLINE float_mask first_floats(int n)
{
    return (float_mask){LANE_NUMBERS} < n;
}

INLINE real load_first_f32(const float *p, int n)
{
    return from_floats(BUILTIN(maskloadps256, maskloadps)((const floats *)p, first_floats(n)));
}

INLINE void store_first_f32(float *p, int n, real v)
{
    floats narrow = __builtin_convertvector(v, floats);
    BUILTIN(maskstoreps256, maskstoreps)((floats *)p, first_floats(n), narrow);
}

#if FG_BITS == 64
INLINE real load_first_f64(const double *p, int n)
{
    return __builtin_ia32_maskloadpd256((const real *)p, first_lanes(n));
}

INLINE void store_first_f64(double *p, int n, real v)
{
    __builtin_ia32_maskstorepd256((real *)p, first_lanes(n), v);
}
#endif

#endif
