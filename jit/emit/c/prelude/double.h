/* Doubles in an f32 kernel, one for each lane of a real. They lie in two registers, as integers do.
 */
#ifndef FG_DOUBLE_H
#define FG_DOUBLE_H

#include "integer.h"

typedef integer double_real;
typedef PART_OF(double) double_part;

#define DOUBLES(a) ((double_part)(a).at[k])
#define DOUBLE_SIGN (1ULL << 63)
#define DOUBLE_LANE(a, lane) ((double_part)(a).at[(lane) / PART_LANES])[(lane) % PART_LANES]
#define double_where int_where

INLINE double_real double_splat(double x)
{
    return PARTS(x - (double_part){0}); /* adding 0 would lose the sign of -0 */
}

/* clang-format off */
#define double_add(a, b) PARTS(DOUBLES(a) + DOUBLES(b))
#define double_sub(a, b) PARTS(DOUBLES(a) - DOUBLES(b))
#define double_mul(a, b) PARTS(DOUBLES(a) * DOUBLES(b))
#define double_div(a, b) PARTS(DOUBLES(a) / DOUBLES(b))
#define double_neg(a) PARTS(-DOUBLES(a))
#define double_abs(a) PARTS((a).at[k] & ~DOUBLE_SIGN)
#define double_copysign(a, b) PARTS(((a).at[k] & ~DOUBLE_SIGN) | ((b).at[k] & DOUBLE_SIGN))
#define double_lt(a, b) int_top_bit_set(PARTS(DOUBLES(a) < DOUBLES(b)))
#define double_le(a, b) int_top_bit_set(PARTS(DOUBLES(a) <= DOUBLES(b)))
#define double_eq(a, b) int_top_bit_set(PARTS(DOUBLES(a) == DOUBLES(b)))
#define double_truncated(a) PARTS(CONVERTED(DOUBLES(a), i64))
#define fg_to_double(a) PARTS(CONVERTED((signed_part)(a).at[k], double))
#define fg_round(a) JOINED(CONVERTED(DOUBLES(a), float))
/* clang-format on */

#define ROOT_OF_LANE(lane, a)                                                                      \
    __builtin_sqrt(((double_part)(a).at[(lane) / PART_LANES])[(lane) % PART_LANES])

ROUTINE double_real double_sqrt(double_real a)
{
    const union {
        double lanes[LANES];
        double_real whole;
    } roots = {{EACH_LANE(ROOT_OF_LANE, a)}};
    return roots.whole;
}

/* Adding 2^52 rounds a smaller magnitude to an integer, and a larger one is an integer already. */
ROUTINE double_real double_floor(double_real a)
{
    const double_real size = double_abs(a), large = double_splat(0x1p52), one = double_splat(1);
    const double_real rounded = PARTS(DOUBLES(size) + 0x1p52 - 0x1p52);
    const double_real nearest = double_copysign(rounded, a);
    const double_real below =
        double_where(double_lt(a, nearest), double_sub(nearest, one), nearest);
    return double_where(double_lt(size, large), below, a);
}

#endif
