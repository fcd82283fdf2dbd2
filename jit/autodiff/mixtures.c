#include "jit/autodiff/flow.h"

/* How far down a term a logarithm is looked for, and how far below that an input. */
enum { MAX_DEPTH = 5 };

static bool is_active(const fg_activity *a, fg_expr e)
{
    return !fg_is_plain(e) && a->active[fg_ref_of(e)];
}

static fg_expr is_taken(fg_expr e, int k)
{
    const fg_op_info *info = &fg_ops[fg_node_of(e)->op];
    fg_expr x[FG_MAX_ARITY] = {0};
    for (int i = 0; i < info->arity; i++)
        x[i] = fg_operand(e, i);
    const fg_expr has_factor = info->scaled >> k & 1 ? fg_not(fg_eq(x[1 - k], 0)) : fg_const(1);
    return info->live ? fg_and(has_factor, info->live((fg_link){x, e, k})) : has_factor;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is bounded */

/* Where arithmetic alone leads from a differentiated input to the value, past no factor of 0. */
static fg_expr follows_input(const fg_activity *a, fg_expr e, int depth)
{
    if (!is_active(a, e))
        return fg_const(0);
    const fg_op op = fg_node_of(e)->op;
    if (!fg_ops[op].slope)
        return fg_const(1);
    const bool is_arithmetic = (fg_ops[op].algebraic && op != FG_OP_POW) || fg_is_identity(op);
    fg_expr follows = fg_const(0);
    for (int k = 0; is_arithmetic && depth > 0 && k < fg_ops[op].arity; k++)
        follows =
            fg_or(follows, fg_and(follows_input(a, fg_operand(e, k), depth - 1), is_taken(e, k)));
    return follows;
}

static fg_expr is_at_pole(const fg_activity *a, fg_expr term, int depth)
{
    if (!is_active(a, term) || depth == 0)
        return fg_const(0);
    const fg_op op = fg_node_of(term)->op;
    if (op == FG_OP_LOG || op == FG_OP_LOG1P)
        return fg_and(fg_eq(term, -INFINITY), follows_input(a, fg_operand(term, 0), MAX_DEPTH));
    if (fg_is_identity(op))
        return is_at_pole(a, fg_operand(term, 0), depth - 1);
    if (op != FG_OP_ADD && op != FG_OP_SUB)
        return fg_const(0);
    /* Another part that is infinite too keeps the term masked. */
    fg_expr pole = fg_const(0);
    for (int k = 0; k <= (op == FG_OP_ADD); k++)
        pole = fg_or(pole, fg_and(is_at_pole(a, fg_operand(term, k), depth - 1),
                                  fg_finite(fg_operand(term, 1 - k))));
    return pole;
}
/* NOLINTEND(misc-no-recursion) */

/* As fg_row_logsumexp() writes it: where(term == -inf, 0, exp(...)). */
static bool is_mask_in_row(fg_link link)
{
    return fg_is_op(link.y, FG_OP_WHERE) && link.k == 2 && fg_is_op(link.x[2], FG_OP_EXP) &&
           fg_is_op(link.x[0], FG_OP_EQ) && fg_is_number(fg_operand(link.x[0], 1), -INFINITY);
}

fg_expr fg_is_masked_at_pole(const fg_activity *activity, fg_link link)
{
    if (fg_is_op(link.y, FG_OP_LOGADDEXP))
        return is_at_pole(activity, link.x[link.k], MAX_DEPTH);
    return is_mask_in_row(link) ? is_at_pole(activity, fg_operand(link.x[0], 0), MAX_DEPTH)
                                : fg_const(0);
}
