/* Values that pass through an infinity and level off, as 1/(1 + exp(x)) does for a large x.
 *
 * The chain rule then multiplies a slope of 0 by an infinite one. If the value stays infinite as
 * the differentiated inputs move, the derivative is 0. That is so for an overflow, for infinite
 * data and for a division by data that is 0. It is not so at a pole that those inputs make, as in
 * 1/(1/a + 1/b) at a = 0, and there the derivative stays NaN. An exponential outruns any such
 * pole, as in exp(-1/a^2), unless a logarithm lies between them.
 *
 * An adjoint meets the zero first, and so carries where it is `saturated`. A tangent meets the
 * infinity first, and carries where that came from a `pole`. */
#include "jit/autodiff/flow.h"

static fg_op op_of(fg_link link)
{
    return fg_node_of(link.y)->op;
}

static fg_expr is_infinite(fg_expr x)
{
    return fg_eq(fg_abs(x), INFINITY);
}

static bool is_polynomial(fg_link link)
{
    return op_of(link) == FG_OP_POWI && link.x[1].as.number > 0;
}

/* This looks only at the last few ops that led to the value. Each "no" spares a guard. */
static bool may_be_infinite(fg_expr e, int depth) /* NOLINT(misc-no-recursion) */
{
    if (fg_is_plain(e))
        return !isfinite((float)e.as.number);
    const fg_op op = fg_node_of(e)->op;
    if (fg_ops[op].bounded || fg_kind_of(e) == FG_MASK)
        return false;
    if (depth == 0 || (fg_ops[op].typing != FG_NUMERIC && op != FG_OP_WHERE))
        return true;
    if (op == FG_OP_MUL && fg_is_plain(fg_operand(e, 1)) && fabs(fg_operand(e, 1).as.number) > 1)
        return true;
    bool may = false;
    for (int k = 0; k < fg_ops[op].arity; k++)
        may = may || may_be_infinite(fg_operand(e, k), depth - 1);
    return may;
}

enum { DEPTH = 3 };

/* Whether it is the base of a power that vanishes where the exponent is infinite. */
static bool has_endless_exponent(fg_link link)
{
    return op_of(link) == FG_OP_POW && link.k == 0 && may_be_infinite(link.x[1], DEPTH);
}

bool fg_may_saturate(fg_link link)
{
    return fg_ops[op_of(link)].saturating >> link.k & 1 && !is_polynomial(link) &&
           (may_be_infinite(link.x[link.k], DEPTH) || has_endless_exponent(link));
}

/* Where the operand is infinite and the result is not. */
static fg_expr saturates(fg_link link)
{
    const fg_expr x = link.x[link.k];
    if (op_of(link) == FG_OP_GUARD)
        return link.x[0];
    if (!fg_may_saturate(link))
        return fg_const(0);
    switch (op_of(link)) {
    case FG_OP_EXP:
    case FG_OP_EXPM1:
    case FG_OP_SOFTPLUS:
        return fg_eq(x, -INFINITY);
    case FG_OP_ERF:
    case FG_OP_ERFC:
    case FG_OP_GAUSS:
        return fg_eq(fg_mul(x, x), INFINITY); /* Their slopes test this anyway. */
    case FG_OP_ATAN2:
        return fg_ne(is_infinite(link.x[0]), is_infinite(link.x[1]));
    case FG_OP_POW:
        return fg_and(fg_or(is_infinite(x), is_infinite(link.x[1])), fg_eq(link.y, 0));
    default:
        return is_infinite(x);
    }
}

/* Where a finite operand makes the result infinite. A tiny divisor counts, since a quotient that
 * overflows just beside a pole has much the same slope as at it. */
static fg_expr is_pole(fg_link link)
{
    const fg_op op = op_of(link);
    const fg_expr x = link.x[link.k];
    if (!(fg_ops[op].poles >> link.k & 1) || is_polynomial(link))
        return fg_const(0);
    if (op == FG_OP_DIV)
        return fg_lt(fg_abs(x), fg_by_type(link.y.graph, 0x1p-900, 0x1p-100));
    if (op == FG_OP_LOG)
        return fg_eq(x, 0);
    const fg_expr pole = fg_and(is_infinite(link.y), fg_not(is_infinite(x)));
    return op == FG_OP_POW ? fg_and(pole, fg_lt(link.x[1], 0)) : pole;
}

static fg_expr guard(fg_expr condition, fg_expr replacement, fg_expr e)
{
    return fg_is_number(condition, 0) ? e : FG_APPLY(GUARD, condition, replacement, e);
}

/* A value that the items share must stay shared under its guard, and can if the adjoint is
 * saturated wherever it is infinite. */
static bool is_shared(const fg_flow *adjoint, fg_expr e, fg_expr saturated)
{
    return adjoint->always_saturates && fg_is_outer(e, saturated);
}

/* Replacing an infinite factor is cheaper than masking the product: the chain rule uses it several
 * times, and its products can still be fused into their sums. */
static fg_expr finite_factor(const fg_flow *adjoint, fg_expr factor, fg_expr saturated)
{
    if (!may_be_infinite(factor, DEPTH))
        return factor;
    if (is_shared(adjoint, factor, saturated))
        return guard(is_infinite(factor), fg_sign(factor), factor);
    return guard(saturated, fg_const(0), factor);
}

static fg_expr nonzero_divisor(const fg_flow *adjoint, fg_expr divisor, fg_expr except)
{
    const fg_expr is_zero = fg_and(fg_eq(divisor, 0), fg_not(except));
    const bool stays_shared = is_shared(adjoint, divisor, adjoint->saturated);
    return guard(stays_shared ? is_zero : fg_and(is_zero, adjoint->saturated), fg_const(1),
                 divisor);
}

/* The slope of a saturated adjoint. At a pole, that is as the chain rule has it. */
static fg_expr guarded_slope(const fg_flow *adjoint, fg_link link, fg_expr saturated,
                             fg_expr varies)
{
    const fg_op op = op_of(link);
    fg_derivative_rule *slope = fg_ops[op].slope;
    fg_expr x[FG_MAX_ARITY] = {link.x[0], link.x[1], link.x[2]};
    fg_link guarded = link;
    guarded.x = x;
    if (op == FG_OP_MUL || (op == FG_OP_FMA && link.k < 2)) {
        x[1 - link.k] = finite_factor(adjoint, x[1 - link.k], saturated);
    } else if (op == FG_OP_POWI && x[1].as.number == 2) {
        x[0] = finite_factor(adjoint, x[0], saturated);
    } else if (op == FG_OP_DIV) {
        /* At a pole the quotient stays infinite and gives NaN, so both operands can share one
         * division. A shared quotient is always made finite, and its divisor must stay 0. */
        const bool keeps_zero = link.k == 1 && !adjoint->saturates_exponentially &&
                                is_shared(adjoint, link.y, saturated);
        x[1] = nonzero_divisor(adjoint, x[1], keeps_zero ? varies : fg_const(0));
        guarded.y = finite_factor(adjoint, link.y, saturated);
    } else if (!fg_is_number(slope(fg_const(0), link), 0)) {
        return guard(saturated, fg_const(0), slope(adjoint->value, link));
    }
    return slope(adjoint->value, guarded);
}

/* Whether an op's rule gives 0 where it has levelled off, and not NaN. */
static bool has_slope_at_infinity(fg_link link)
{
    return op_of(link) != FG_OP_GAUSS && op_of(link) != FG_OP_ATAN2 && !has_endless_exponent(link);
}

void fg_carry_adjoint(fg_flow *adjoint, fg_link link, fg_expr varies)
{
    const fg_expr here = saturates(link);
    if (op_of(link) == FG_OP_CUSTOM && link.k == 1)
        adjoint->always_saturates = false; /* Its value does not follow its operand. */
    adjoint->saturates_exponentially &= !fg_ops[op_of(link)].logarithmic;
    if (fg_is_number(adjoint->saturated, 0)) {
        adjoint->value = fg_ops[op_of(link)].slope(adjoint->value, link);
    } else {
        const fg_expr pole =
            adjoint->saturates_exponentially ? fg_const(0) : fg_and(is_pole(link), varies);
        const fg_expr off_pole = fg_and(adjoint->saturated, fg_not(pole));
        adjoint->value = guarded_slope(adjoint, link, off_pole, varies);
        adjoint->saturated = off_pole;
    }
    if (fg_is_number(here, 0))
        return;
    /* An adjoint that is infinite already would turn a slope of 0 into NaN. */
    if (!fg_is_number(adjoint->steep, 0) || !has_slope_at_infinity(link))
        adjoint->value = guard(here, fg_const(0), adjoint->value);
    if (fg_is_number(adjoint->saturated, 0) || adjoint->saturates_exponentially)
        adjoint->saturates_exponentially = fg_ops[op_of(link)].exponential;
    adjoint->saturated = fg_or(adjoint->saturated, here);
    /* These may give an infinity back with a finite slope. */
    adjoint->always_saturates =
        op_of(link) != FG_OP_POW && op_of(link) != FG_OP_SOFTPLUS && op_of(link) != FG_OP_GUARD;
}

fg_expr fg_guard_tangent(fg_expr condition, fg_expr tangent)
{
    if (fg_is_op(tangent, FG_OP_NEG))
        return fg_neg(guard(condition, fg_const(0), fg_operand(tangent, 0)));
    return may_be_infinite(tangent, DEPTH) ? guard(condition, fg_const(0), tangent) : tangent;
}

/* The tangent is guarded before the slope where it can be, since a gradient's own guard then has
 * the very same one. */
void fg_carry_tangent(fg_flow *tangent, fg_link link, fg_expr varies)
{
    const fg_op_info *info = &fg_ops[op_of(link)];
    const fg_expr pole = info->exponential ? tangent->log_pole : tangent->pole;
    const fg_expr levels =
        op_of(link) == FG_OP_GUARD ? fg_const(0) : fg_and(saturates(link), fg_not(pole));
    if (has_slope_at_infinity(link))
        tangent->value = info->slope(fg_guard_tangent(levels, tangent->value), link);
    else
        tangent->value = guard(levels, fg_const(0), info->slope(tangent->value, link));
    tangent->moving = fg_and(tangent->moving, fg_not(levels));
    tangent->pole = fg_or(tangent->pole, fg_and(is_pole(link), varies));
    if (info->logarithmic)
        tangent->log_pole = tangent->pole;
}
