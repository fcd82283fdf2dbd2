/* Finding a row's maximum and its sum of exponentials in one sweep.
 *
 * The sum of exp(x - max) would have to wait a sweep for the maximum. FG_OP_ROW_EXP_SUM stands for
 * that sum where the maximum is finite, and has only x as its operand, so a back end can rescale it
 * as the maximum rises. The FG_OP_ROW_MAX of the same x is always in the program beside it. */
#include "jit/lower/lower.h"

enum { MAX_EXP_SUMS = 8 }; /* Each keeps a level and a group of exponents in registers. */

/* Whether a term is 0 for a masked item, as fg_row_logsumexp() has it. */
static bool is_masked_exponential(fg_expr term)
{
    if (!fg_is_op(term, FG_OP_WHERE) || !fg_is_number(fg_operand(term, 1), 0))
        return false;
    const fg_expr power = fg_operand(term, 2);
    return fg_is_op(power, FG_OP_EXP) && fg_is_op(fg_operand(power, 0), FG_OP_SUB) &&
           fg_is_same(fg_operand(term, 0), fg_eq(fg_operand(fg_operand(power, 0), 0), -INFINITY));
}

static fg_expr fuse(const fg_visit *visit)
{
    int *n_fused = visit->context;
    if (visit->node->op != FG_OP_ROW_SUM || *n_fused == MAX_EXP_SUMS)
        return fg_rebuild_same(visit);
    const bool is_masked = is_masked_exponential(visit->operands[0]);
    const fg_expr power = is_masked ? fg_operand(visit->operands[0], 2) : visit->operands[0];
    if (!fg_is_op(power, FG_OP_EXP) || !fg_is_op(fg_operand(power, 0), FG_OP_SUB))
        return fg_rebuild_same(visit);

    const fg_expr x = fg_operand(fg_operand(power, 0), 0);
    const fg_expr shift = fg_operand(fg_operand(power, 0), 1);
    if (!fg_is_per_item(x))
        return fg_rebuild_same(visit);
    const fg_expr maximum = FG_APPLY(ROW_MAX, x);
    const bool is_guarded = fg_is_same(shift, fg_where(fg_finite(maximum), maximum, 0));
    if (!is_guarded && !fg_is_same(shift, maximum))
        return fg_rebuild_same(visit);

    /* A maximum that is not finite settles the sum alone. */
    const fg_expr settled = fg_where(fg_lt(maximum, 0), is_masked || is_guarded ? 0 : NAN,
                                     is_guarded ? maximum : fg_const(NAN));
    ++*n_fused;
    return fg_where(fg_finite(maximum), FG_APPLY(ROW_EXP_SUM, x), settled);
}

fg_status fg_fuse_exp_sums(fg_graph *into, fg_ref *roots, fg_rooted from)
{
    return fg_rebuild(into, roots, from, fuse, &(int){0});
}
