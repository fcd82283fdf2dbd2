/* Loads and stores of f16 and bf16, under the names that those of f32 have. Stores round once, to
 * nearest even. */
#ifndef FG_HALVES_H
#define FG_HALVES_H

#include "narrow_moves.h"

/* Structs, so that C cannot take their bits for a number. */
typedef struct {
    u16 bits;
} f16;
typedef struct {
    u16 bits;
} bf16;

/* A float that rounds to either type as v does. From a double it has 13 bits, of which the last
 * is set if any was cut off, so that it is exact even where bf16 is subnormal. */
INLINE floats before_rounding(real v)
{
#if FG_BITS == 64
    const u64 cut = (1ULL << 40) - 1;
    v = (real)(((word)v | (((word)v & cut) + cut)) & ~cut);
#endif
    return __builtin_convertvector(v, floats);
}

/* Makes cutting off so many low bits a rounding to nearest even. */
INLINE float_bits nudged(float_bits x, int cut)
{
    return x + ((1u << (cut - 1)) - 1) + (x >> cut & 1);
}

INLINE real load_bf16(const bf16 *p)
{
    return from_floats((floats)widen_upward(p));
}

INLINE u16s round_to_bf16(real v)
{
    const floats x = before_rounding(v);
    return to_u16s((ints)((nudged((float_bits)x, 16) | (float_bits)(x != x)) >> 16));
}

#if VECTOR_BITS >= 256 /* whatever has AVX2 and FMA has F16C */
INLINE real load_f16(const f16 *p)
{
    floats x;
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "m"(*(const u16s *)p));
    return from_floats(x);
}

INLINE u16s round_to_f16(real v)
{
    u16 rounded __attribute__((vector_size(LANES > 8 ? 32 : 16)));
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(rounded) : "v"(before_rounding(v)));
    return __builtin_shufflevector(rounded, rounded, LANE_NUMBERS);
}
#else
enum { F16_REBIAS = (127 - 15) << 23 };

INLINE float_bits blend_bits(ints condition, float_bits yes, float_bits no)
{
    return ((float_bits)condition & yes) | (~(float_bits)condition & no);
}

INLINE real load_f16(const f16 *p)
{
    const ints bits = widen_u16s(p), magnitude = bits & 0x7fff;
    const float_bits normal = (float_bits)((magnitude << 13) + F16_REBIAS);
    const float_bits special = (float_bits)(magnitude >= 0x7c00) & 0x7f800000;
    const floats subnormal = __builtin_convertvector(magnitude, floats) * 0x1p-24f;
    return from_floats(
        (floats)(blend_bits(magnitude < 0x400, (float_bits)subnormal, normal | special) |
                 (float_bits)(bits ^ magnitude) << 16));
}

INLINE u16s round_to_f16(real v)
{
    const float_bits bits = (float_bits)before_rounding(v), magnitude = bits & 0x7fffffff;
    const floats x = (floats)magnitude;
    const float_bits normal = nudged(magnitude - F16_REBIAS, 13) >> 13;
    const float_bits subnormal = (float_bits)(x + 0.5f) & 0x7ff; /* its last place is 2^-24 */
    const float_bits special = ((float_bits)(x != x) & 0x3ff) | 0x7c00;
    return to_u16s(
        (ints)(blend_bits(x < 0x1p-14f, subnormal, blend_bits(x < 0x1p16f, normal, special)) |
               (bits ^ magnitude) >> 16));
}
#endif

DEFINE_NARROW_MOVES(f16, f16, u16)
DEFINE_NARROW_MOVES(bf16, bf16, u16)

#endif
