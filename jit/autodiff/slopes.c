/* Each rule keeps relative accuracy in the tails, which often rules out the textbook form. A guard
 * replaces an operand rather than the whole slope where it can, so that the slope's own derivative
 * stays right. */
#include "jit/autodiff/flow.h"
#include "jit/ir/rules.h"

#include <float.h>

/* The chain rule piles up constant factors, and one product serves for two. */
static fg_expr times(fg_expr t, fg_expr factor)
{
    if (fg_is_plain(factor) && fg_is_op(t, FG_OP_MUL) && fg_is_plain(fg_operand(t, 1))) {
        const double product = factor.as.number * fg_operand(t, 1).as.number;
        if (isnormal((float)product))
            return fg_mul(fg_operand(t, 0), product);
    }
    return fg_mul(t, factor);
}

fg_expr fg_slope_add(fg_expr t, fg_link link)
{
    (void)link;
    return t;
}

fg_expr fg_slope_neg(fg_expr t, fg_link link)
{
    (void)link;
    return fg_neg(t);
}

fg_expr fg_slope_sub(fg_expr t, fg_link link)
{
    return link.k == 0 ? t : fg_neg(t);
}

/* Serves fma too, whose third operand is added. */
fg_expr fg_slope_mul(fg_expr t, fg_link link)
{
    return link.k == 2 ? t : times(t, link.x[1 - link.k]);
}

/* Never squares the denominator. Items multiply by the reciprocal of one that they share: a
 * division of the subnormal adjoints in a Gaussian's tail takes several times as long. */
fg_expr fg_slope_div(fg_expr t, fg_link link)
{
    const fg_expr denominator = link.x[1];
    if (link.k == 0 && fg_is_per_item(t) && !fg_is_plain(denominator) &&
        !fg_is_per_item(denominator))
        return fg_mul(t, fg_div(1, denominator));
    if (link.k == 0)
        return fg_div(t, denominator);
    if (fg_is_outer(denominator, link.y))
        return fg_neg(fg_div(fg_mul(t, link.y), denominator));
    return fg_neg(fg_mul(fg_div(t, denominator), link.y));
}

/* Adding 0 makes the slope +inf at -0 too. */
fg_expr fg_slope_sqrt(fg_expr t, fg_link link)
{
    return fg_div(t, fg_add(fg_mul(2, link.y), 0));
}

fg_expr fg_slope_rsqrt(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_div(fg_mul(-0.5, link.y), link.x[0]));
}

fg_expr fg_slope_pow(fg_expr t, fg_link link)
{
    if (link.k == 0)
        return fg_mul(t, FG_APPLY(POW_SLOPE, link.x[0], link.x[1]));
    /* Where the power is 0, the logarithm may be infinite, and loses. */
    const fg_expr base = fg_is_plain(link.x[0]) && isnormal(link.x[0].as.number)
                             ? link.x[0]
                             : fg_where(fg_eq(link.y, 0), 1, link.x[0]);
    return fg_mul(t, fg_mul(link.y, fg_log(base)));
}

fg_expr fg_slope_powi(fg_expr t, fg_link link)
{
    const double n = fg_value(link.x[1]);
    return fg_mul(fg_mul(t, n > 0 ? fg_pow(link.x[0], n - 1) : fg_div(link.y, link.x[0])), n);
}

fg_expr fg_slope_hypot(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_div(link.x[link.k], link.y));
}

fg_expr fg_slope_custom(fg_expr t, fg_link link)
{
    return link.k == 1 ? fg_mul(t, link.x[2]) : t;
}

fg_expr fg_slope_guard(fg_expr t, fg_link link)
{
    return fg_guard_tangent(link.x[0], t);
}

fg_expr fg_slope_tie(fg_expr t, fg_link link)
{
    return link.side ? t : fg_where(fg_eq(link.x[0], link.x[1]), times(t, fg_const(0.5)), t);
}

fg_expr fg_slope_abs(fg_expr t, fg_link link)
{
    return fg_mul(t, link.side ? link.sign : FG_APPLY(ABS_SLOPE, link.x[0]));
}

fg_expr fg_slope_exp(fg_expr t, fg_link link)
{
    return fg_mul(t, link.y);
}

fg_expr fg_slope_expm1(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_exp(link.x[0]));
}

fg_expr fg_slope_log(fg_expr t, fg_link link)
{
    return fg_div(t, link.x[0]);
}

fg_expr fg_slope_log1p(fg_expr t, fg_link link)
{
    return fg_div(t, fg_add(1, link.x[0]));
}

fg_expr fg_slope_gauss(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_mul(-2, fg_mul(link.x[0], link.y)));
}

/* From the operands, since the rounded result of large ones has lost their difference. */
fg_expr fg_slope_logaddexp(fg_expr t, fg_link link)
{
    const fg_expr gap = fg_gap(link.x[0], link.x[1]), error = fg_gap_error(link.x[0], link.x[1]);
    const fg_expr weights[] = {fg_sigmoid(gap), fg_sigmoid(fg_neg(gap))};
    const fg_expr shift = fg_mul(error, fg_mul(weights[0], weights[1]));
    return fg_mul(t, link.k == 0 ? fg_add(weights[0], shift) : fg_sub(weights[1], shift));
}

fg_expr fg_slope_xlogy(fg_expr t, fg_link link)
{
    const fg_expr x = link.x[0], y = link.x[1];
    if (link.k == 0)
        return fg_mul(t, fg_log(y));
    return fg_mul(t, fg_div(x, fg_where(fg_and(fg_eq(x, 0), fg_eq(y, 0)), 1, y)));
}

fg_expr fg_slope_sigmoid(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_mul(link.y, fg_sigmoid(fg_neg(link.x[0]))));
}

fg_expr fg_slope_softplus(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_sigmoid(link.x[0]));
}

fg_expr fg_slope_sin(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_cos(link.x[0]));
}

fg_expr fg_slope_cos(fg_expr t, fg_link link)
{
    return fg_neg(fg_mul(t, fg_sin(link.x[0])));
}

fg_expr fg_slope_tan(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_add(1, fg_square(link.y)));
}

fg_expr fg_slope_asin(fg_expr t, fg_link link)
{
    return fg_div(t, fg_sqrt(fg_fma(fg_neg(link.x[0]), link.x[0], 1)));
}

fg_expr fg_slope_acos(fg_expr t, fg_link link)
{
    return fg_neg(fg_slope_asin(t, link));
}

/* 1/(1 + x^2), scaled so that the square does not overflow while the slope is still subnormal. */
fg_expr fg_slope_atan(fg_expr t, fg_link link)
{
    const fg_expr scaled = fg_mul(link.x[0], 0x1p-27);
    return fg_mul(t, fg_div(0x1p-54, fg_add(0x1p-54, fg_square(scaled))));
}

/* Divides by the radius twice, since its square may leave the range. */
fg_expr fg_slope_atan2(fg_expr t, fg_link link)
{
    const fg_expr radius = fg_hypot(link.x[1], link.x[0]);
    const fg_expr slope = fg_div(fg_div(link.x[1 - link.k], radius), radius);
    return fg_mul(t, link.k == 0 ? slope : fg_neg(slope));
}

fg_expr fg_slope_sinh(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_cosh(link.x[0]));
}

fg_expr fg_slope_cosh(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_sinh(link.x[0]));
}

/* 1 - y^2 would be 0 long before the slope is. */
fg_expr fg_slope_tanh(fg_expr t, fg_link link)
{
    const fg_expr twice = fg_mul(2, link.x[0]);
    return fg_mul(t, fg_mul(fg_mul(4, fg_sigmoid(twice)), fg_sigmoid(fg_neg(twice))));
}

fg_expr fg_slope_erf(fg_expr t, fg_link link)
{
    return fg_mul(times(t, fg_const(M_2_SQRTPI)), FG_APPLY(GAUSS, link.x[0]));
}

fg_expr fg_slope_erfc(fg_expr t, fg_link link)
{
    return fg_neg(fg_slope_erf(t, link));
}

fg_expr fg_slope_lgamma(fg_expr t, fg_link link)
{
    return fg_mul(t, fg_digamma(link.x[0]));
}

/* An operand is live unless it has lost, so a NaN stays visible in the gradient. */

fg_expr fg_live_where(fg_link link)
{
    return link.k == 1 ? link.x[0] : fg_not(link.x[0]);
}

fg_expr fg_live_custom(fg_link link)
{
    return fg_const(link.k < 2);
}

fg_expr fg_live_guard(fg_link link)
{
    return fg_const(link.k == 2);
}

/* Whether a < b, where a tie counts as the side that a - b is to be on. */
static fg_expr is_below(fg_expr a, fg_expr b, int side)
{
    return side < 0 ? fg_le(a, b) : fg_lt(a, b);
}

fg_expr fg_live_min(fg_link link)
{
    return fg_not(is_below(link.x[1 - link.k], link.x[link.k], link.k ? link.side : -link.side));
}

fg_expr fg_live_max(fg_link link)
{
    return fg_not(is_below(link.x[link.k], link.x[1 - link.k], link.k ? -link.side : link.side));
}

/* If the bounds cross, the upper one wins. A side is that of the bound which is 0. */
fg_expr fg_live_clamp(fg_link link)
{
    const fg_expr x = link.x[0], low = link.x[1], high = link.x[2];
    const bool is_at_low = fg_is_number(low, 0);
    const fg_expr above = fg_or(is_below(high, x, is_at_low ? 0 : -link.side), fg_gt(low, high));
    const fg_expr below = is_below(x, low, is_at_low ? link.side : 0);
    if (link.k == 2)
        return above;
    return fg_and(fg_not(above), link.k == 1 ? below : fg_not(below));
}

fg_expr fg_live_relu(fg_link link)
{
    return fg_not(is_below(link.x[0], fg_const(0), link.side ? link.side : -1));
}

fg_expr fg_live_off_origin(fg_link link)
{
    return fg_not(fg_and(fg_eq(link.x[0], 0), fg_eq(link.x[1], 0)));
}

fg_expr fg_live_off_zero(fg_link link)
{
    return fg_ne(link.x[0], 0);
}

/* A term of -inf is masked out, but see jit/autodiff/mixtures.c. */
fg_expr fg_live_logaddexp(fg_link link)
{
    return fg_ne(link.x[link.k], -INFINITY);
}

typedef enum sign { UNKNOWN, NOT_NEGATIVE, POSITIVE } sign;

/* What a value's last few ops show, in f32 too, unless it is NaN. */
static sign sign_of(fg_expr e, int depth)
{
    if (fg_is_plain(e))
        return e.as.number >= FLT_MIN ? POSITIVE : e.as.number >= 0 ? NOT_NEGATIVE : UNKNOWN;
    const fg_op op = fg_node_of(e)->op;
    if (op == FG_OP_ABS || op == FG_OP_EXP || op == FG_OP_COLUMNS ||
        (op == FG_OP_POWI && fmod(fg_value(fg_operand(e, 1)), 2) == 0) ||
        (op == FG_OP_MUL && fg_is_same(fg_operand(e, 0), fg_operand(e, 1))))
        return NOT_NEGATIVE;
    if (depth > 0 && (op == FG_OP_ROW_SUM || op == FG_OP_TO_REAL))
        return sign_of(fg_operand(e, 0), depth - 1) == UNKNOWN ? UNKNOWN : NOT_NEGATIVE;
    if (depth == 0 || (op != FG_OP_ADD && op != FG_OP_MUL && op != FG_OP_DIV))
        return UNKNOWN;
    const sign a = sign_of(fg_operand(e, 0), depth - 1), b = sign_of(fg_operand(e, 1), depth - 1);
    if (a == UNKNOWN || b == UNKNOWN)
        return UNKNOWN;
    return op == FG_OP_ADD && (a == POSITIVE || b == POSITIVE) ? POSITIVE : NOT_NEGATIVE;
}

/* One that may be steep costs masks all through the graph, so sqrt(x^2 + epsilon) must not be. */
fg_expr fg_steep_at_zero(fg_link link)
{
    enum { DEPTH = 5 };
    return sign_of(link.x[0], DEPTH) == POSITIVE ? fg_const(0) : fg_eq(link.x[0], 0);
}

fg_expr fg_steep_at_one(fg_link link)
{
    return fg_eq(fg_abs(link.x[0]), 1);
}

fg_expr fg_steep_pow(fg_link link)
{
    return fg_and(fg_steep_at_zero(link), fg_lt(link.x[1], 1));
}
