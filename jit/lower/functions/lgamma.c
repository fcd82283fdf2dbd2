/* In f64, beside the zeros that lgamma has below -2, only the absolute error is small (2e-18). */
#include "jit/lower/functions/fits/lgamma.h"

/* It has both zeros as factors, so that it is accurate beside them. */
static fg_expr lgamma_of_one_plus(fg_expr u)
{
    const fg_expr zeros = fg_mul(u, fg_sub(u, 1));
    return fg_neg(fg_log1p(fg_mul(zeros, fg_long_polynomial(fg_sub(u, 0.75), &GAMMA_SERIES))));
}

/* A quarter's logarithm is smaller than that of x, and so is its rounding error. */
static fg_expr stirling(fg_expr x, fg_expr log_of_quarter)
{
    const fg_expr inverse = fg_div(1, x), shifted = fg_sub(x, 0.5);
    const fg_expr series = fg_polynomial(fg_mul(inverse, inverse), &STIRLING_SERIES);
    const fg_expr tail = mul_add(inverse, series, STIRLING_BASE);
    return mul_add(shifted, log_of_quarter, mul_add(shifted, LOG_4_MINUS_1, tail));
}

/* gamma(x + 1) = x gamma(x) brings any x below 8 into [1/2, 3). All ranges share one logarithm. */
static fg_expr positive_lgamma(fg_expr x)
{
    const fg_expr is_small = fg_lt(x, 0.5), is_large = fg_le(8, x);
    fg_expr u = fg_sub(at_most(x, 8), 1), product = fg_const(1);
    for (int step = 0; step < 5; step++) {
        const fg_expr is_above = fg_le(2, u);
        product = fg_where(is_above, step ? fg_mul(product, u) : u, product);
        u = fg_where(is_above, fg_sub(u, 1), u);
    }
    const fg_expr logarithm =
        fg_log(fg_where(is_small, x, fg_where(is_large, fg_mul(0.25, x), product)));
    const fg_expr near = fg_add(fg_where(is_small, fg_neg(logarithm), logarithm),
                                lgamma_of_one_plus(fg_where(is_small, x, u)));
    return fg_where(is_large, stirling(at_least(x, 8), logarithm), near);
}

/* In f32, the lanes that the reflection formula cancels are done again in f64. */
fg_expr fg_algorithm_negative_lgamma(const fg_expr *x)
{
    const fg_expr value = call_sleef(FG_OP_LGAMMA, x);
    if (!is_f32())
        return value;
    const fg_expr has_cancelled = fg_and(fg_lt(x[0], 0), fg_lt(fg_abs(value), 0x1p-4));
    const fg_expr precise = call_routine(FG_LGAMMA_IN_DOUBLE, has_cancelled, x[0], value);
    return if_any(has_cancelled, precise, value);
}

/* SLEEF loses digits on a tiny x, whose sign makes no difference. */
fg_expr fg_algorithm_lgamma(const fg_expr *x)
{
    const fg_expr value = positive_lgamma(fg_abs(x[0])), is_negative = fg_lt(x[0], -0x1p-70);
    const fg_expr reflected = PRIMITIVE(NEGATIVE_LGAMMA, FG_REAL, x[0]);
    return if_any(is_negative, fg_where(is_negative, reflected, value), value);
}
