/* Kernels expand these after differentiation, so an op and its slope share what they have in
 * common: sigmoid(x), sigmoid(-x) and softplus(x) together cost one exponential. */
#include "jit/ir/graph.h"
#include "jit/ir/rules.h"
#include "src/base/base.h"

fg_expr fg_expand_identity(const fg_expr *x)
{
    return x[0];
}

fg_expr fg_expand_guard(const fg_expr *x)
{
    return fg_where(x[0], x[1], x[2]);
}

fg_expr fg_expand_index(const fg_expr *x)
{
    if (!fg_is_plain(x[0]))
        return fg_graph_leaf(x[0].graph, FG_OP_POSITION, FG_INT, FG_LEVEL_ITEM, 0);
    fg_set_error("fg_index needs a traced input, and was given a plain number");
    return fg_const(NAN);
}

fg_expr fg_is_within(fg_expr index, fg_expr limit)
{
    return FG_APPLY_AS(FG_INT, WITHIN, index, limit);
}

fg_expr fg_expand_checked(const fg_expr *x)
{
    return FG_APPLY_AS(FG_INT, WHERE, fg_is_within(x[0], x[1]), x[0], fg_const(0));
}

fg_expr fg_expand_gt(const fg_expr *x)
{
    return fg_lt(x[1], x[0]);
}

fg_expr fg_expand_ge(const fg_expr *x)
{
    return fg_le(x[1], x[0]);
}

fg_expr fg_expand_ne(const fg_expr *x)
{
    return fg_not(fg_eq(x[0], x[1]));
}

/* A NaN in either operand is the result, and a tie gives the first. */
fg_expr fg_expand_min(const fg_expr *x)
{
    return fg_where(fg_or(fg_lt(x[1], x[0]), fg_ne(x[1], x[1])), x[1], x[0]);
}

fg_expr fg_expand_max(const fg_expr *x)
{
    return fg_where(fg_or(fg_gt(x[1], x[0]), fg_ne(x[1], x[1])), x[1], x[0]);
}

fg_expr fg_expand_clamp(const fg_expr *x)
{
    return fg_min(fg_max(x[0], x[1]), x[2]);
}

fg_expr fg_expand_relu(const fg_expr *x)
{
    return fg_where(fg_le(x[0], 0), 0, x[0]);
}

fg_expr fg_expand_sign(const fg_expr *x)
{
    return fg_where(fg_gt(fg_abs(x[0]), 0), FG_APPLY(COPYSIGN, fg_const(1), x[0]), x[0]);
}

fg_expr fg_expand_square(const fg_expr *x)
{
    return fg_pow(x[0], 2);
}

fg_expr fg_expand_powi(const fg_expr *x)
{
    const double exponent = fg_value(x[1]);
    fg_expr power = fg_const(1), base = x[0];

    for (unsigned bits = (unsigned)fabs(exponent); bits; bits >>= 1) {
        if (bits & 1)
            power = fg_mul(power, base);
        base = fg_mul(base, base);
    }
    return exponent < 0 ? fg_div(1, power) : power;
}

/* On the host every exponent is a plain number, and must not be taken for a small literal. */
static fg_expr true_power(fg_expr x, fg_expr n)
{
    return fg_is_plain(x) && fg_is_plain(n) ? fg_const(pow(fg_value(x), fg_value(n)))
                                            : fg_pow(x, n);
}

/* n*x^(n-1), or n*x^n/x where n - 1 may be rounded. Below 1/2 that would cost |log x| ulp, and
 * above 2^24 the sign of a negative base. */
fg_expr fg_expand_pow_slope(const fg_expr *operands)
{
    const fg_expr x = operands[0], n = operands[1], power = true_power(x, n), size = fg_abs(x);
    const fg_expr is_end = fg_or(fg_eq(x, 0), fg_eq(size, INFINITY));
    const fg_expr is_limit = fg_and(is_end, fg_gt(n, 0)); /* 0/0 or inf/inf: the limit is 1/|x| */
    const fg_expr is_constant = fg_and(fg_eq(n, 0), fg_not(fg_gt(size, 0)));
    const fg_expr numerator = fg_where(is_limit, 1, fg_mul(n, power));
    const fg_expr denominator = fg_where(is_limit, size, fg_where(is_constant, 1, x));
    const fg_expr divides = fg_or(fg_lt(n, 0.5), fg_and(fg_gt(n, 0x1p24), fg_not(is_end)));

    return fg_where(divides, fg_div(numerator, denominator),
                    fg_mul(n, true_power(x, fg_sub(n, 1))));
}

fg_expr fg_expand_length(const fg_expr *x)
{
    return fg_sqrt(x[0]);
}

fg_expr fg_expand_rsqrt(const fg_expr *x)
{
    return fg_div(1, fg_sqrt(x[0]));
}

/* Rounding the square would cost x^2 ulp, so its error is recovered and applied to first order. */
fg_expr fg_expand_gauss(const fg_expr *x)
{
    const fg_expr square = fg_mul(x[0], x[0]), rough = fg_exp(fg_neg(square));
    const fg_expr missed = fg_fma(x[0], x[0], fg_neg(square));
    return fg_where(fg_eq(square, INFINITY), rough, fg_fma(fg_neg(rough), missed, rough));
}

/* exp(-|x|): never overflows, and is the same node for x and -x. */
static fg_expr decay(fg_expr x)
{
    return fg_exp(fg_neg(fg_abs(x)));
}

fg_expr fg_gap(fg_expr a, fg_expr b)
{
    return fg_where(fg_and(fg_eq(a, b), fg_eq(fg_abs(a), INFINITY)), 0, fg_sub(a, b));
}

/* Knuth's two-sum. */
fg_expr fg_gap_error(fg_expr a, fg_expr b)
{
    const fg_expr gap = fg_sub(a, b), b_kept = fg_sub(a, gap), a_kept = fg_add(gap, b_kept);
    const fg_expr error = fg_add(fg_sub(a, a_kept), fg_sub(b_kept, b));
    return fg_stop_gradient(fg_where(fg_lt(fg_abs(error), 1), error, 0));
}

/* The gap's rounding error is made up for last, by the slope r / (1 + r), taken as r - r² / 2. */
fg_expr fg_expand_logaddexp(const fg_expr *x)
{
    const fg_expr gap = fg_gap(x[0], x[1]), error = fg_gap_error(x[0], x[1]), ratio = decay(gap);
    const fg_expr slope = fg_mul(ratio, fg_fma(ratio, -0.5, 1));
    return fg_fma(slope, fg_where(fg_lt(gap, 0), error, fg_neg(error)),
                  fg_add(fg_max(x[0], x[1]), fg_log1p(ratio)));
}

fg_expr fg_expand_xlogy(const fg_expr *x)
{
    return fg_where(fg_and(fg_eq(x[0], 0), fg_eq(x[1], x[1])), 0, fg_mul(x[0], fg_log(x[1])));
}

/* A weight of 0 masks a loss that is not finite, and otherwise has that loss for its slope. */
fg_expr fg_expand_weigh(const fg_expr *x)
{
    const fg_expr is_masked = fg_and(fg_eq(x[1], 0), fg_not(fg_finite(x[0])));
    return fg_where(is_masked, 0, fg_mul(x[1], x[0]));
}

fg_expr fg_expand_sigmoid(const fg_expr *x)
{
    const fg_expr e = decay(x[0]), upper = fg_div(1, fg_add(1, e));
    return fg_where(fg_lt(x[0], 0), fg_mul(e, upper), upper);
}

fg_expr fg_expand_softplus(const fg_expr *x)
{
    const fg_expr excess = fg_log1p(decay(x[0]));
    return fg_where(fg_lt(x[0], 0), excess, fg_add(x[0], excess));
}

/* silu and gelu are x times a gate, which is exactly 0 or 1 this far out. Treating those ranges
 * apart keeps an infinite x from meeting a zero, in the value or in the slope. */
enum { GATE_RANGE = 1000 };

static fg_expr held_above_minus_infinity(fg_expr x)
{
    return fg_where(fg_lt(x, -GATE_RANGE), -GATE_RANGE, x);
}

fg_expr fg_expand_silu(const fg_expr *x)
{
    const fg_expr gated = fg_mul(held_above_minus_infinity(x[0]), fg_sigmoid(x[0]));
    return fg_where(fg_gt(x[0], GATE_RANGE), x[0], gated);
}

/* z^2 - x^2/2 for z = -x/sqrt(2) as rounded, where z is in the tail of erfc. Else 0. */
static fg_expr excess_of_square(fg_expr z, fg_expr x)
{
    const fg_expr half = fg_mul(0.5, x), minus_square = fg_neg(fg_mul(half, x));
    const fg_expr excess = fg_sub(fg_fma(z, z, minus_square), fg_fma(half, x, minus_square));
    return fg_stop_gradient(fg_where(fg_and(fg_gt(z, 0), fg_lt(z, 32)), excess, 0));
}

/* erfc(z) falls as exp(-z^2), so rounding z would cost z^2 ulp. A factor of 1 + excess takes that
 * back, from the slope as well. */
fg_expr fg_expand_gelu(const fg_expr *x)
{
    const fg_expr z = fg_mul(-M_SQRT1_2, x[0]), gate = fg_erfc(z);
    const fg_expr half = fg_mul(0.5, held_above_minus_infinity(x[0]));
    const fg_expr gated = fg_fma(half, gate, fg_mul(half, fg_mul(gate, excess_of_square(z, x[0]))));
    return fg_where(fg_gt(x[0], GATE_RANGE), x[0], gated);
}
