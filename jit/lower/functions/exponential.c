/* exp and its relatives. They all write x as n ln 2 + r, with r small. */
#include "jit/lower/functions/fits/constants.h"
#include "jit/lower/functions/fits/exp.h"

/* Past this in either direction, exp and even its half have overflowed or reached 0. */
#define EXP_LIMIT by_type(105, 746)

/* Powers of two */

#define TWICE_BIASED (ROUNDER + 2 * EXPONENT_BIAS)

/* x 2^n, from n + TWICE_BIASED, as x times two factors. They reach twice as far as one, and a
 * product with the first is exact. */
typedef struct factors {
    fg_expr first, second;
} factors;

static factors factors_of(fg_expr biased)
{
    const fg_expr half = shift_right(as_word(biased), 1), rest = fg_sub(as_word(biased), half);
    return (factors){as_real(shift_left(half, FRACTION_BITS)),
                     as_real(shift_left(rest, FRACTION_BITS))};
}

fg_expr fg_scale_by(fg_expr x, fg_expr n)
{
    if (has(FG_FEATURE_SCALING))
        return PRIMITIVE(SCALE_BY, FG_REAL, x, n);
    const factors power = factors_of(fg_add(n, TWICE_BIASED));
    return fg_mul(fg_is_number(x, 1) ? power.first : fg_mul(x, power.first), power.second);
}

/* The real whose exponent field holds the low bits of `biased`. */
static fg_expr from_exponent(fg_expr biased)
{
    return as_real(shift_left(as_word(biased), FRACTION_BITS));
}

/* 2^n, for an integer n that makes it a normal number. */
static fg_expr power_of_two(fg_expr n)
{
    if (has(FG_FEATURE_SCALING))
        return fg_scale_by(fg_const(1), n);
    return from_exponent(fg_add(n, ROUNDER + EXPONENT_BIAS));
}

/* Reduction */

typedef struct reduced {
    fg_expr n, r;
} reduced;

static fg_expr minus_ln2_times(fg_expr x, fg_expr n)
{
    return mul_add(n, -LN2_LO, mul_add(n, -LN2_HI, x));
}

/* This leaves |r| <= ln(2) / 2, for |x| <= EXP_LIMIT. */
static reduced reduce(fg_expr x)
{
    const fg_expr n = fg_sub(mul_add(x, LOG2_E, ROUNDER), ROUNDER);
    return (reduced){n, minus_ln2_times(x, n)};
}

static fg_expr reduced_expm1(fg_expr r)
{
    const fg_expr square = fg_mul(r, r), odd = fg_polynomial(square, &SINH_SERIES);
    return mul_add(mul_add(odd, r, fg_polynomial(square, &COSH_SERIES)), square, r);
}

/* The exponential. The next two give exp(x + tail) 2^k, where `tail` and `k` may be a plain 0. */

/* Here n moves in sixteenths. Its fraction picks the table's entry, and scaling takes its floor. */
static fg_expr exp_by_table(fg_expr x, fg_expr tail, fg_expr k)
{
    const fg_expr rounded = fg_fma(x, LOG2_E, ROUNDER / 16), n = fg_sub(rounded, ROUNDER / 16);
    const fg_expr step = lookup(&EXP_STEPS, 0, as_word(rounded));
    /* When x is huge, infinite or NaN, n alone decides the result as long as r stays tame. */
    const fg_expr r = confine(fg_add_nonzero(minus_ln2_times(x, n), tail), 0.5);
    const fg_expr near_one = fg_fma(fg_mul(step, r), fg_polynomial(r, &EXP_SERIES), step);
    return fg_scale_by(near_one, fg_add_nonzero(n, k));
}

static fg_expr exp_by_series(fg_expr x, fg_expr tail, fg_expr k)
{
    x = at_most(at_least(x, -EXP_LIMIT), EXP_LIMIT);
    const fg_expr biased = mul_add(x, LOG2_E, TWICE_BIASED);
    const fg_expr r = fg_add_nonzero(minus_ln2_times(x, fg_sub(biased, TWICE_BIASED)), tail);
    const factors power = factors_of(fg_add_nonzero(biased, k));
    return fg_mul(mul_add(reduced_expm1(r), power.first, power.first), power.second);
}

static fg_expr scaled_exp_of_sum(fg_expr x, fg_expr tail, fg_expr k)
{
    const bool has_table = has(FG_FEATURE_LOOKUP | FG_FEATURE_SCALING);
    return has_table ? exp_by_table(x, tail, k) : exp_by_series(x, tail, k);
}

fg_expr fg_exp_of_sum(fg_expr x, fg_expr tail)
{
    return scaled_exp_of_sum(x, tail, fg_const(0));
}

fg_expr fg_algorithm_exp(const fg_expr *x)
{
    return fg_exp_of_sum(x[0], fg_const(0));
}

/* exp(x) 2^k in f32, for a small whole k. It is 0 wherever exp(x) itself rounds to that. */
fg_expr fg_algorithm_scaled_exp(const fg_expr *x)
{
    const double last_nonzero = -0x1.9fe368p6;
    return fg_where(fg_lt(x[0], last_nonzero), 0, scaled_exp_of_sum(x[0], fg_const(0), x[1]));
}

fg_expr fg_algorithm_normal_exp(const fg_expr *x)
{
    const fg_expr bias = fg_add(x[1], ROUNDER + EXPONENT_BIAS);
    const fg_expr biased = mul_add(x[0], LOG2_E, bias), power = from_exponent(biased);
    return mul_add(reduced_expm1(minus_ln2_times(x[0], fg_sub(biased, bias))), power, power);
}

/* exp x - 1 = 2^n (expm1 r + 1 - 2^-n). */
fg_expr fg_algorithm_expm1(const fg_expr *x)
{
    const reduced a = reduce(at_most(at_least(x[0], -40), EXP_LIMIT));
    const fg_expr offset = fg_sub(1, power_of_two(fg_neg(at_most(a.n, 60))));
    return with_sign_of(fg_scale_by(fg_add(reduced_expm1(a.r), offset), a.n), x[0]);
}

/* Hyperbolic functions */

/* (exp |x| + exp -|x|) / 2, or that with a minus, by the addition theorem on |x| = n ln 2 + r. This
 * needs no division, cancels nothing near 0 and overflows only when the result does. */
static fg_expr hyperbolic(fg_expr x, bool subtracts)
{
    const reduced a = reduce(at_most(fg_abs(x), EXP_LIMIT));
    const fg_expr square = fg_mul(a.r, a.r);
    const fg_expr cosh_excess = fg_mul(square, fg_polynomial(square, &COSH_SERIES));
    const fg_expr sinh_r = mul_add(fg_mul(square, a.r), fg_polynomial(square, &SINH_SERIES), a.r);

    const fg_expr mirror = power_of_two(fg_mul(at_most(a.n, 30), -2));
    const fg_expr above = fg_add(1, mirror), below = fg_sub(1, mirror);
    const fg_expr even = subtracts ? below : above, odd = subtracts ? above : below;
    const fg_expr sum = fg_add(even, mul_add(odd, sinh_r, fg_mul(even, cosh_excess)));
    return fg_scale_by(sum, fg_sub(a.n, 1));
}

fg_expr fg_algorithm_sinh(const fg_expr *x)
{
    return with_sign_of(hyperbolic(x[0], true), x[0]);
}

fg_expr fg_algorithm_cosh(const fg_expr *x)
{
    return hyperbolic(x[0], false);
}

/* (exp 2x - 1) / (exp 2x + 1), with both sides divided by 2^n. */
fg_expr fg_algorithm_tanh(const fg_expr *x)
{
    const fg_expr size = at_most(fg_abs(x[0]), 20); /* tanh has long been 1 there. */
    const reduced a = reduce(fg_add(size, size));
    const fg_expr rise = reduced_expm1(a.r), unit = power_of_two(fg_neg(a.n));
    const fg_expr numerator = fg_add(rise, fg_sub(1, unit));
    /* Building on the rounded numerator cancels its error as the quotient nears 1. */
    return with_sign_of(fg_div(numerator, mul_add(unit, 2, numerator)), x[0]);
}
