/* log, log1p and pow. They all scale their operand by a power of two into [3/4, 3/2). */
#include "jit/lower/functions/fits/constants.h"
#include "jit/lower/functions/fits/log.h"
#include "jit/lower/functions/fits/pow.h"

#include <float.h>

/* Normalizing */

/* m is x 2^shift. Where log2(x) is not finite, the shift is minus that, and so carries the special
 * case into the result. */
typedef struct normalized {
    fg_expr m, shift;
} normalized;

/* This is for a positive, normal x. The first sum carries into the exponent from 3/2 up. */
static normalized normalize_usual(fg_expr x)
{
    const fg_expr biased = shift_right(fg_add(as_word(x), ALL_INTEGERS / 2), FRACTION_BITS);
    const fg_expr exponent = as_real(bit_or(biased, word_of(ALL_INTEGERS)));
    const fg_expr m = fg_sub(fg_add(as_word(x), word_of(1)), shift_left(biased, FRACTION_BITS));
    return (normalized){as_real(m), fg_sub(ALL_INTEGERS + EXPONENT_BIAS, exponent)};
}

static normalized normalize_unusual(fg_expr x, fg_expr is_unusual)
{
    const normalized a = normalize_usual(fg_where(is_unusual, fg_mul(x, ALL_INTEGERS), x));
    const fg_expr shift = fg_where(is_unusual, fg_add(a.shift, FRACTION_BITS), a.shift);
    const fg_expr special = fg_where(fg_eq(x, 0), INFINITY, fg_where(fg_lt(x, 0), NAN, fg_neg(x)));
    const fg_expr has_digits = fg_and(fg_lt(0, x), fg_le(x, by_type(FLT_MAX, DBL_MAX)));
    return (normalized){fg_where(has_digits, a.m, 1), fg_where(has_digits, shift, special)};
}

static normalized normalize(fg_expr x)
{
    if (has(FG_FEATURE_SCALING)) {
        const fg_expr m = PRIMITIVE(MANTISSA, FG_REAL, x);
        return (normalized){
            m, fg_sub(PRIMITIVE(FLOOR_LOG2, FG_REAL, m), PRIMITIVE(FLOOR_LOG2, FG_REAL, x))};
    }
    /* Positive numbers are ordered like their bits, so outside the normal range one side wraps. */
    const fg_expr above_least = fg_sub(as_word(x), word_of(by_type(FLT_MIN, DBL_MIN)));
    const fg_expr below_greatest = fg_sub(word_of(by_type(FLT_MAX, DBL_MAX)), as_word(x));
    const fg_expr is_unusual = top_bit_set(bit_or(above_least, below_greatest));
    const normalized usual = normalize_usual(x), rare = normalize_unusual(x, is_unusual);
    return (normalized){if_any(is_unusual, rare.m, usual.m),
                        if_any(is_unusual, rare.shift, usual.shift)};
}

/* Logarithms */

/* This names the table entries for the twentieth that is nearest to m. */
static fg_expr log_index(fg_expr m)
{
    return as_word(fg_fma(m, 20, ROUNDER));
}

/* log((1 + r) / LOG_INVERSES[index] / 2^shift). */
static fg_expr log_by_table(fg_expr r, fg_expr index, fg_expr shift)
{
    const fg_expr base = fg_fma(shift, -LN2, lookup(&LOG_VALUES, 0, index));
    return fg_add(base, fg_fma(fg_mul(r, r), fg_polynomial(r, &LOG_SERIES), r));
}

/* log((1 + f) / 2^shift). With s = f / (2 + f), log(1 + f) is 2 atanh s. Writing its first term
 * 2 s as f - s f leaves the division's rounding only in a small correction. */
static fg_expr log_by_series(fg_expr f, fg_expr shift)
{
    const fg_expr s = fg_div(f, fg_add(2, f)), square = fg_mul(s, s);
    const fg_expr correction = mul_add(fg_neg(square), fg_polynomial(square, &ATANH_SERIES), f);
    return mul_add(shift, -LN2, mul_add(fg_neg(s), correction, f));
}

fg_expr fg_algorithm_log(const fg_expr *x)
{
    const normalized a = normalize(x[0]);
    if (!has(FG_FEATURE_LOOKUP))
        return log_by_series(fg_sub(a.m, 1), a.shift);
    const fg_expr index = log_index(a.m);
    return log_by_table(fg_fma(a.m, lookup(&LOG_INVERSES, 0, index), -1), index, a.shift);
}

/* (1 + x) factor - 1, without rounding 1 + x. It keeps -0, and is finite in the special cases. */
static fg_expr scaled_excess(fg_expr x, fg_expr factor)
{
    return confine(mul_add(x, factor, fg_neg(fg_sub(1, factor))), 1);
}

/* The rounded sum 1 + x only chooses the reduction. */
fg_expr fg_algorithm_log1p(const fg_expr *x)
{
    const normalized a = normalize(fg_add(1, x[0]));
    if (!has(FG_FEATURE_LOOKUP))
        return log_by_series(scaled_excess(x[0], fg_scale_by(fg_const(1), a.shift)), a.shift);
    const fg_expr index = log_index(a.m);
    const fg_expr factor = fg_scale_by(lookup(&LOG_INVERSES, 0, index), a.shift);
    return log_by_table(scaled_excess(x[0], factor), index, a.shift);
}

/* Powers */

static twofold twofold_scale(twofold a, fg_expr b)
{
    const twofold product = exact_product(a.hi, b);
    return (twofold){product.hi, mul_add(a.lo, b, product.lo)};
}

static twofold twofold_mul(twofold a, twofold b)
{
    const twofold product = twofold_scale(a, b.hi);
    return (twofold){product.hi, mul_add(a.hi, b.lo, product.lo)};
}

/* `large` must be 0, or at least as large as `small`. */
static twofold twofold_add(twofold large, twofold small)
{
    const fg_expr sum = fg_add(large.hi, small.hi), lost = fg_add(fg_sub(large.hi, sum), small.hi);
    return (twofold){sum, fg_add(lost, fg_add(large.lo, small.lo))};
}

/* log x with some ten digits to spare, since exp turns the absolute error of y log x into a
 * relative one. For m = 1 + f and s = f / (2 + f), log m = 2 atanh s. */
static twofold precise_log(fg_expr x)
{
    const normalized a = normalize(x);
    const fg_expr f = fg_sub(a.m, 1), inverse = fg_div(1, fg_add(2, f));
    const fg_expr s = fg_mul(f, inverse), twice = fg_add(s, s);
    const fg_expr s_lo = fg_mul(fg_fma(fg_neg(s), f, fg_sub(f, twice)), inverse);

    const twofold square = exact_product(s, s);
    const fg_expr z = square.hi, series = fg_polynomial(z, &POW_SERIES);
    const fg_expr factor = mul_add(z, series, TWO_THIRDS);
    const fg_expr factor_lo = fg_add(TWO_THIRDS_LO, mul_add(z, series, fg_sub(TWO_THIRDS, factor)));
    const twofold tail = twofold_mul(twofold_scale(square, s), (twofold){factor, factor_lo});

    /* The slope of 2 atanh s carries s_lo through. */
    const fg_expr slope = fg_add(2, fg_mul(2, mul_add(z, z, z)));
    const twofold log_m = twofold_add((twofold){twice, fg_mul(s_lo, slope)}, tail);
    return twofold_add((twofold){fg_mul(a.shift, -LN2_HI), fg_mul(a.shift, -LN2_LO)}, log_m);
}

static fg_expr is_integer(fg_expr x)
{
    return fg_eq(fg_floor(x), x);
}

fg_expr fg_algorithm_pow(const fg_expr *operands)
{
    const fg_expr x = operands[0], y = operands[1];
    if (fg_kind_of(x) == FG_DOUBLE)
        return call_sleef(FG_OP_POW, operands);

    const fg_expr base = fg_abs(x);
    const twofold exponent = twofold_scale(precise_log(base), y);
    /* The remainder is large or NaN only where the result is 0, infinite or NaN anyway. */
    fg_expr power = fg_exp_of_sum(exponent.hi, confine(exponent.lo, 0x1p-11));
    power = fg_where(fg_or(fg_eq(base, 1), fg_eq(y, 0)), 1, power);

    const fg_expr is_whole = is_integer(y);
    const fg_expr is_odd = fg_and(is_whole, fg_not(is_integer(fg_mul(0.5, y))));
    const fg_expr is_negative = fg_and(fg_lt(x, 0), fg_lt(base, INFINITY));
    power = fg_where(is_odd, with_sign_of(power, x), power);
    return fg_where(fg_and(is_negative, fg_not(is_whole)), NAN, power);
}
