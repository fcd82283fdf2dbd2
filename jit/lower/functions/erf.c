/* The error function and its complement. */
#include "jit/lower/functions/fits/erf.h"

#include "jit/lower/functions/fits/constants.h"
#include "jit/lower/functions/fits/erfc.h"
#include "jit/lower/functions/fits/exp.h"

/* Each lane looks up the polynomial for its own sixteenth of the range. */
static fg_expr erf_by_table(fg_expr x)
{
    const fg_expr piece = as_word(fg_fma(x, ERF_DENSITY, ROUNDER));
    const fg_expr offset = fg_sub(x, lookup(&ERF_CENTERS, 0, piece));
    int k = numbers_of(&ERF_PIECES).count / FG_LOOKUP_ENTRIES - 1;
    fg_expr sum = lookup(&ERF_PIECES, k, piece);
    while (k-- > 0)
        sum = fg_fma(sum, offset, lookup(&ERF_PIECES, k, piece));
    return sum;
}

/* The fourth root of erfc is flat enough for one polynomial, which saves an exp. */
static fg_expr erf_by_series(fg_expr x)
{
    const fg_expr near = mul_add(x, fg_long_polynomial(fg_mul(x, x), &ERF_NEAR), x);
    const fg_expr root = fg_long_polynomial(fg_sub(x, 1), &ERF_FAR), square = fg_mul(root, root);
    return fg_where(fg_lt(x, 1), near, mul_add(fg_neg(square), square, 1));
}

fg_expr fg_algorithm_erf(const fg_expr *x)
{
    const fg_expr size = at_most(fg_abs(x[0]), ERF_LIMIT);
    return with_sign_of(has(FG_FEATURE_LOOKUP) ? erf_by_table(size) : erf_by_series(size), x[0]);
}

/* exp(x^2) erfc x for x >= 0, as (1 + excess) / (1 + 2 x) with an excess below 0.3. */
static fg_expr scaled_erfc(fg_expr x)
{
    const fg_expr twice = fg_add(x, x), divisor = fg_add(1, twice), inverse = fg_div(1, divisor);
    /* This is the relative error that two roundings left in the inverse. */
    const fg_expr shortfall =
        mul_add(fg_sub(fg_sub(divisor, 1), twice), inverse, fg_fma(fg_neg(inverse), divisor, 1));
    const fg_expr t = fg_div(x, fg_add(x, 2));
    const fg_expr excess = mul_add(t, fg_long_polynomial(fg_sub(t, 0.5), &ERFC_SERIES), shortfall);
    return mul_add(inverse, excess, inverse);
}

static fg_expr rough_inverse(fg_expr x)
{
    return PRIMITIVE(ROUGH_INVERSE, FG_REAL, x);
}

/* NVIDIA's f32 erfc rests on the hardware's exponential, whose error takes it and gelu past 4 ulp.
 * This one takes no more instructions.
 *
 * For x >= 0, erfc x = 2^n exp(r) (1 + t ERFC_SERIES) / (1 + 2 x). The factors near 1 are carried
 * as their excess over 1, so that only the whole product is rounded at full size. */
static fg_expr erfc_without_division(fg_expr x)
{
    const fg_expr size = fg_where(fg_lt(ERFC_LIMIT, fg_abs(x)), ERFC_LIMIT, fg_abs(x));
    const fg_expr t = fg_mul(size, rough_inverse(fg_add(size, 2)));
    const fg_expr series = fg_mul(t, fg_polynomial(fg_sub(t, 0.5), &ERFC_SERIES));
    const fg_expr inverse = rough_inverse(fg_add(size, 0.5));
    const fg_expr shortfall = fg_fma(fg_neg(inverse), size, fg_fma(fg_neg(inverse), 0.5, 1));
    const fg_expr scaled = fg_add(series, fg_fma(series, shortfall, shortfall));

    /* The low bits of `biased` are the exponent of 2^(n + 64), which is a normal number. The square
     * of the operand is not rounded on its way into r. */
    const double bias = ROUNDER + EXPONENT_BIAS + 64;
    const fg_expr biased = fg_fma(fg_mul(size, size), -1 / LN2_HI, bias), n = fg_sub(biased, bias);
    const fg_expr r = fg_fma(n, -LN2_LO, fg_fma(fg_neg(size), size, fg_mul(n, -LN2_HI)));
    const fg_expr square = fg_mul(r, r), odd = fg_polynomial(square, &SINH_SERIES);
    const fg_expr growth = fg_fma(fg_fma(odd, r, fg_polynomial(square, &COSH_SERIES)), square, r);

    const fg_expr lifted = fg_mul(inverse, as_real(shift_left(as_word(biased), FRACTION_BITS)));
    const fg_expr tail = fg_fma(lifted, fg_add(fg_fma(scaled, growth, scaled), growth), lifted);
    return fg_where(fg_lt(x, 0), fg_fma(tail, -0x1p-65, 2), fg_mul(tail, 0x1p-65));
}

fg_expr fg_algorithm_erfc(const fg_expr *x)
{
    if (is_f32() && has(FG_FEATURE_ROUGH_INVERSE))
        return erfc_without_division(x[0]);
    const fg_expr size = at_most(fg_abs(x[0]), ERFC_LIMIT);
    const twofold exponent = exact_product(fg_neg(size), size);
    const fg_expr decay = fg_exp_of_sum(exponent.hi, exponent.lo);
    const fg_expr tail = fg_mul(decay, scaled_erfc(size));
    return fg_where(fg_lt(x[0], 0), fg_sub(2, tail), tail);
}
