/* AVX-512 F, DQ, VL and BW. vector.h lists what an instruction set provides. */
#ifndef FG_ISA_AVX512_H
#define FG_ISA_AVX512_H

#define VECTOR_BITS 512
#define ISA_SUFFIX avx512f
#define HAS_FMA 1

#include "isa/avx.h"

typedef BY_PRECISION(unsigned short, unsigned char) mask;

#define ALL_LANES ((mask)-1)
#define BUILTIN(f32, f64) BY_PRECISION(__builtin_ia32_##f32, __builtin_ia32_##f64)

enum { CURRENT_ROUNDING = 4 };

INLINE mask fg_lt(real a, real b)
{
    return BUILTIN(cmpps512_mask, cmppd512_mask)(a, b, COMPARE_LT, ALL_LANES, CURRENT_ROUNDING);
}

INLINE mask fg_le(real a, real b)
{
    return BUILTIN(cmpps512_mask, cmppd512_mask)(a, b, COMPARE_LE, ALL_LANES, CURRENT_ROUNDING);
}

INLINE mask fg_eq(real a, real b)
{
    return BUILTIN(cmpps512_mask, cmppd512_mask)(a, b, COMPARE_EQ, ALL_LANES, CURRENT_ROUNDING);
}

/* With C's operators, gcc would move masks to the integer registers and back. */
INLINE mask fg_and(mask a, mask b)
{
    return BUILTIN(kandhi, kandqi)(a, b);
}

INLINE mask fg_or(mask a, mask b)
{
    return BUILTIN(korhi, korqi)(a, b);
}

INLINE mask fg_not(mask m)
{
    return BUILTIN(knothi, knotqi)(m);
}

INLINE real fg_where(mask m, real yes, real no)
{
#ifdef __clang__
    return BUILTIN(selectps_512, selectpd_512)(m, yes, no);
#else
    return BUILTIN(movaps512_mask, movapd512_mask)(yes, no, m);
#endif
}

INLINE mask first_lanes(int n)
{
    return (mask)((1u << n) - 1);
}

INLINE mask top_bit_set(word w)
{
    return BUILTIN(cvtd2mask512, cvtq2mask512)((signed_word)w);
}

INLINE int any_lane(mask m)
{
    return m != 0;
}

/* A macro, since inlining it would take a tenth of a large kernel's compile time. */
#define fg_fma(a, b, c)                                                                            \
    BUILTIN(vfmaddps512_mask, vfmaddpd512_mask)(a, b, c, ALL_LANES, CURRENT_ROUNDING)

INLINE real fg_floor(real x)
{
    real floor;
    __asm__("vrndscale" PACKED " $9, %1, %0" : "=v"(floor) : "v"(x));
    return floor;
}

/* x 2^floor(n), rounded once, for any n. Lanes that would give 0 are masked, since Intel's cores
 * take as long over that as over a subnormal. */
INLINE real scale_by(real x, real n)
{
    const mask is_left = BUILTIN(cmpps512_mask, cmppd512_mask)(
        n, splat(-EXPONENT_BIAS - FRACTION_BITS - 2), COMPARE_NOT_LT, ALL_LANES, CURRENT_ROUNDING);
    real scaled;
    __asm__("vscalef" PACKED " %2, %1, %0%{%3%}%{z%}"
            : "=v"(scaled)
            : "v"(x), "v"(n), "Yk"(is_left));
    return scaled;
}

INLINE real floor_log2(real x)
{
    real exponent;
    __asm__("vgetexp" PACKED " %1, %0" : "=v"(exponent) : "v"(x));
    return exponent;
}

INLINE real mantissa(real x)
{
    real m;
    /* 0xf: into [3/4, 3/2), with 1 for zeros and NaN for negative numbers. */
    __asm__("vgetmant" PACKED " $0xf, %1, %0" : "=v"(m) : "v"(x));
    return m;
}

INLINE real confine(real x, real bound)
{
    real confined;
    __asm__("vrange" PACKED " $2, %2, %1, %0" : "=v"(confined) : "v"(x), "v"(bound));
    return confined;
}

/* Sixteen scalars, which fit in one or two registers. */
typedef union {
    scalar entries[16];
    real registers[16 / LANES];
} table;

/* The entries that the low four bits of index name. */
INLINE real lookup(const table *t, word index)
{
#ifndef __clang__
#if FG_BITS == 32
    return __builtin_shuffle(t->registers[0], index);
#else
    return __builtin_shuffle(t->registers[0], t->registers[1], index);
#endif
#elif FG_BITS == 32
    return __builtin_ia32_permvarsf512(t->registers[0], (signed_word)index);
#else
    return __builtin_ia32_vpermi2varpd512(t->registers[0], (signed_word)index, t->registers[1]);
#endif
}

INLINE real load_first_f32(const float *p, int n)
{
    return from_floats(BUILTIN(loadups512_mask, loadups256_mask)((const void *)p, (floats){0} + 1,
                                                                 first_lanes(n)));
}

INLINE void store_first_f32(float *p, int n, real v)
{
    floats narrow = __builtin_convertvector(v, floats);
    BUILTIN(storeups512_mask, storeups256_mask)((void *)p, narrow, first_lanes(n));
}

#if FG_BITS == 64
INLINE real load_first_f64(const double *p, int n)
{
    return __builtin_ia32_loadupd512_mask(p, splat(1), first_lanes(n));
}

INLINE void store_first_f64(double *p, int n, real v)
{
    __builtin_ia32_storeupd512_mask(p, v, first_lanes(n));
}
#endif

#endif
