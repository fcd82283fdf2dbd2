/* What sin, cos and tan share. A kernel that inlines sin and cos of one angle, as a slope needs,
 * does the work once. */
#ifndef FG_MATH_ANGLE_H
#define FG_MATH_ANGLE_H

#include "fits/angle.h"
#include "fits/constants.h"
#include "math/polynomial.h"

/* quadrant pi / 2 + rest, with |rest| <= pi / 4 or a little more. */
typedef struct {
    word quadrant; /* only the low two bits count */
    real rest;
} angle;

/* From here on, three parts of pi / 2 are not enough. */
#define HUGE_ANGLE BY_PRECISION(0x1p17f, 0x1p45)

__extension__ typedef unsigned __int128 u128;

/* The 64 bits that follow the first `skip` of high. A 128-bit shift could call into libgcc. */
INLINE u64 bits_after(u64 high, u64 low, unsigned skip)
{
    return high << skip | low >> 1 >> (63 - skip);
}

/* 64 bits of TWO_OVER_PI_BITS, from any bit on. */
INLINE u64 two_over_pi_from(unsigned bit)
{
    const u64 *at = TWO_OVER_PI_BITS + bit / 64;
    return bits_after(at[0], at[1], bit % 64);
}

/* Payne and Hanek's reduction: x 2 / pi modulo 4, with 126 bits after the point. The bits of 2 / pi
 * that would only add whole turns are skipped. */
INLINE u128 quarter_turns_of(double x)
{
    u64 bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    u128 digits = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
    unsigned first = (unsigned)(bits >> 52) - (1023 + 52) + 62;
    return (digits * two_over_pi_from(first) << 64) + digits * two_over_pi_from(first + 64) +
           (digits * two_over_pi_from(first + 128) >> 64);
}

/* fraction 2^-128 pi / 2, read as signed. No double comes within 2^-62 of a multiple of pi / 2, so
 * the upper half has a bit set. */
INLINE double radians_of(u128 fraction)
{
    int negative = (int)(fraction >> 127);
    u128 size = negative ? -fraction : fraction;
    u64 high = (u64)(size >> 64);
    unsigned zeros = (unsigned)__builtin_clzll(high);
    u64 product = (u64)((u128)bits_after(high, (u64)size, zeros) * QUARTER_PI_BITS >> 64);
    return (double)product / (double)(1ULL << zeros) * (negative ? -0x1p-63 : 0x1p-63);
}

__attribute__((cold, const)) OUT_OF_LINE angle reduce_huge_lanes(real x, word quadrant, real rest)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (x[lane] > HUGE_ANGLE && x[lane] < INF) {
            u128 turns = quarter_turns_of(x[lane]);
            quadrant[lane] = (scalar_bits)((turns >> 125) + 1) / 2;
            rest[lane] = (scalar)radians_of(turns << 2);
        }
    }
    return (angle){quadrant, rest};
}

/* Reduces |x|. */
INLINE angle reduce_angle(real x)
{
    real size = fg_abs(x);
    real rounded = mul_add(size, splat(TWO_OVER_PI), splat(ROUNDER)), n = rounded - ROUNDER;
    real rest = fg_fma(n, splat(-HALF_PI), size);
    rest = fg_fma(n, splat(-HALF_PI_LO), rest);
    rest = fg_fma(n, splat(-HALF_PI_LOWER), rest);
    if (__builtin_expect(any_lane(fg_lt(splat(HUGE_ANGLE), size)), 0))
        return reduce_huge_lanes(size, (word)rounded, rest);
    return (angle){(word)rounded, rest};
}

INLINE mask is_odd(word quadrant)
{
    return top_bit_set(quadrant << (FG_BITS - 1));
}

INLINE real sine_of(angle a)
{
    real square = a.rest * a.rest;
    real sine = mul_add(square * a.rest, POLYNOMIAL(square, SIN_SERIES), a.rest);
    real cosine = mul_add(square, POLYNOMIAL(square, COS_SERIES), splat(1));
    real lower_half = (real)(a.quadrant << (FG_BITS - 2));
    return flip_sign(fg_where(is_odd(a.quadrant), cosine, sine), lower_half);
}

#endif
