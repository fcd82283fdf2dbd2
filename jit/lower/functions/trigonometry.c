/* The circular functions, their inverses, and hypot. */
#include "jit/lower/functions/fits/angle.h"
#include "jit/lower/functions/fits/atan.h"
#include "jit/lower/functions/fits/constants.h"

/* sin, cos and tan. A kernel that inlines sin and cos of one angle, as a slope needs, reduces it
 * once. */

/* From here on, three parts of pi / 2 are not enough. */
#define HUGE_ANGLE by_type(0x1p17, 0x1p45)

/* quadrant pi / 2 + rest, with |rest| <= pi / 4 or a little more. */
typedef struct angle {
    fg_expr quadrant; /* This is a word, of which only the low two bits count. */
    fg_expr rest;
} angle;

static angle reduce_usual(fg_expr size)
{
    const fg_expr biased = mul_add(size, TWO_OVER_PI, ROUNDER), n = fg_sub(biased, ROUNDER);
    return (angle){as_word(biased),
                   fg_fma(n, -HALF_PI_LOWER, fg_fma(n, -HALF_PI_LO, fg_fma(n, -HALF_PI, size)))};
}

static fg_expr is_huge(fg_expr size)
{
    return fg_and(fg_lt(HUGE_ANGLE, size), fg_lt(size, INFINITY));
}

/* These two start again from the bits of x. The usual path would have to spill whatever else they
 * took, and it keeps those bits for their sign anyway. */

fg_expr fg_algorithm_exact_quadrant(const fg_expr *x)
{
    const fg_expr size = fg_abs(as_real(x[0])),
                  n = fg_sub(as_real(reduce_usual(size).quadrant), ROUNDER);
    return call_routine(FG_HUGE_ANGLE_QUADRANT, is_huge(size), size, n);
}

fg_expr fg_algorithm_exact_rest(const fg_expr *x)
{
    const fg_expr size = fg_abs(as_real(x[0]));
    return call_routine(FG_HUGE_ANGLE_REST, is_huge(size), size, reduce_usual(size).rest);
}

/* This reduces |x|. Neither result is made before the last call, so both can stay in registers. */
static angle reduce(fg_expr x)
{
    const angle usual = reduce_usual(fg_abs(x));
    const fg_expr is_large = fg_lt(HUGE_ANGLE, fg_abs(x));
    const fg_expr n = PRIMITIVE(EXACT_QUADRANT, FG_REAL, as_word(x));
    const fg_expr rest = PRIMITIVE(EXACT_REST, FG_REAL, as_word(x));
    const fg_expr quadrant = as_word(fg_add(n, ROUNDER));
    return (angle){if_any(is_large, quadrant, usual.quadrant), if_any(is_large, rest, usual.rest)};
}

static fg_expr is_odd(fg_expr quadrant)
{
    return top_bit_set(shift_left(quadrant, WORD_BITS - 1));
}

/* This is -x where the word's top bit is set, and else x. */
static fg_expr flip_sign(fg_expr x, fg_expr word)
{
    return as_real(bit_xor(as_word(x), bit_and(word, word_of(-0.0))));
}

static fg_expr sine_of(angle a)
{
    const fg_expr square = fg_mul(a.rest, a.rest), cube = fg_mul(square, a.rest);
    const fg_expr sine = mul_add(cube, fg_polynomial(square, &SIN_SERIES), a.rest);
    const fg_expr cosine = mul_add(square, fg_polynomial(square, &COS_SERIES), 1);
    const fg_expr lower_half = shift_left(a.quadrant, WORD_BITS - 2);
    return flip_sign(fg_where(is_odd(a.quadrant), cosine, sine), lower_half);
}

fg_expr fg_algorithm_sin(const fg_expr *x)
{
    const fg_expr sine = sine_of(reduce(x[0]));
    return flip_sign(sine, as_word(x[0]));
}

fg_expr fg_algorithm_cos(const fg_expr *x)
{
    const angle a = reduce(x[0]);
    return sine_of((angle){fg_add(a.quadrant, 1), a.rest});
}

fg_expr fg_algorithm_tan(const fg_expr *x)
{
    const angle a = reduce(x[0]);
    const fg_expr square = fg_mul(a.rest, a.rest), cube = fg_mul(square, a.rest);
    const fg_expr tangent = mul_add(cube, fg_long_polynomial(square, &TAN_SERIES), a.rest);
    return flip_sign(fg_where(is_odd(a.quadrant), fg_div(-1, tangent), tangent), as_word(x[0]));
}

/* Inverses */

fg_expr fg_algorithm_asin(const fg_expr *x)
{
    return call_sleef(FG_OP_ASIN, x);
}

fg_expr fg_algorithm_acos(const fg_expr *x)
{
    return call_sleef(FG_OP_ACOS, x);
}

/* The angle in [0, pi / 2] whose tangent is t, or 1 / t where it is steep, for t in [0, 1]. */
static fg_expr first_quadrant_angle(fg_expr t, fg_expr is_steep)
{
    const fg_expr square = fg_mul(t, t);
    const fg_expr arc = mul_add(fg_mul(square, t), fg_long_polynomial(square, &ATAN_SERIES), t);
    return fg_where(is_steep, fg_sub(HALF_PI, arc), arc);
}

fg_expr fg_algorithm_atan(const fg_expr *x)
{
    const fg_expr size = fg_abs(x[0]), is_steep = fg_lt(1, size);
    const fg_expr t = fg_where(is_steep, fg_div(1, size), size);
    return with_sign_of(first_quadrant_angle(t, is_steep), x[0]);
}

fg_expr fg_algorithm_atan2(const fg_expr *operands)
{
    const fg_expr y = operands[0], x = operands[1];
    const fg_expr rise = fg_abs(y), run = fg_abs(x), is_steep = fg_lt(run, rise);
    const fg_expr ratio = fg_div(fg_where(is_steep, run, rise), fg_where(is_steep, rise, run));
    /* 0 / 0 counts as 0, and infinity / infinity as 1. */
    const fg_expr t = fg_where(fg_eq(rise, run), fg_where(fg_eq(run, 0), run, 1), ratio);
    const fg_expr arc = first_quadrant_angle(t, is_steep);
    return with_sign_of(fg_where(top_bit_set(as_word(x)), fg_sub(2 * HALF_PI, arc), arc), y);
}

/* Outside [1 / safe, safe] a square could overflow or lose digits, so the sides are scaled by a
 * power of two. Subtracting its bits from twice those of 1 inverts that. */
fg_expr fg_algorithm_hypot(const fg_expr *sides)
{
    const double safe = by_type(0x1p50, 0x1p450), rescue = by_type(0x1p90, 0x1p700);
    const fg_expr a = fg_abs(sides[0]), b = fg_abs(sides[1]), sum = fg_add(a, b);
    const fg_expr scale =
        fg_where(fg_lt(safe, sum), 1 / rescue, fg_where(fg_lt(sum, 1 / safe), rescue, 1));
    const fg_expr unscale = as_real(fg_sub(word_of(ldexp(1, EXPONENT_BIAS)), as_word(scale)));

    const fg_expr x = fg_mul(sides[0], scale), y = fg_mul(sides[1], scale);
    const fg_expr length = fg_mul(fg_sqrt(mul_add(x, x, fg_mul(y, y))), unscale);
    /* An infinite side wins even over NaN. */
    return fg_where(fg_or(fg_eq(a, INFINITY), fg_eq(b, INFINITY)), INFINITY, length);
}
