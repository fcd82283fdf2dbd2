#include "jit/autodiff/flow.h"

#include "jit/ir/loops.h"
#include "src/base/base.h"

fg_expr fg_flow_end(fg_flow flow)
{
    return flow.dirty ? fg_where(flow.live, flow.value, 0) : flow.value;
}

static fg_expr are_both_saturated(fg_flow a, fg_flow b)
{
    if (fg_is_same(a.saturated, b.saturated))
        return a.saturated;
    if (fg_is_same(a.live, b.live))
        return fg_and(a.saturated, b.saturated);
    return fg_and(fg_or(a.saturated, fg_not(a.live)), fg_or(b.saturated, fg_not(b.live)));
}

fg_flow fg_flow_add(fg_flow a, fg_flow b)
{
    if (fg_flow_is_absent(a) || fg_flow_is_absent(b))
        return fg_flow_is_absent(a) ? b : a;

    fg_flow sum = {.live = fg_or(a.live, b.live),
                   .steep = fg_or(a.steep, b.steep),
                   .moving = fg_or(a.moving, b.moving),
                   .saturated = are_both_saturated(a, b),
                   .pole = fg_or(a.pole, b.pole),
                   .log_pole = fg_or(a.log_pole, b.log_pole),
                   .saturates_exponentially =
                       a.saturates_exponentially && b.saturates_exponentially,
                   .always_saturates = a.always_saturates && b.always_saturates};
    fg_expr whole;
    if (fg_is_same(a.live, b.live)) {
        sum.value = fg_add(a.value, b.value);
        sum.dirty = a.dirty || b.dirty;
    } else if (fg_are_halves(a.live, b.live, &whole)) {
        sum.value = fg_where(a.live, a.value, b.value);
        sum.dirty = b.dirty;
    } else {
        sum.value = fg_add(fg_flow_end(a), fg_flow_end(b));
    }
    return sum;
}

/* Sums */

static bool varies_over(const fg_batch_sum *over, fg_expr e)
{
    return fg_level_of(e) &
           (fg_reduced_indices(over->op) | fg_innermost_step(fg_level_of(over->chain)));
}

static fg_expr sum_over(const fg_batch_sum *over, fg_expr term)
{
    if (over->op == FG_OP_SUM_OVER)
        return fg_sum_of_steps(over->chain, term);
    return varies_over(over, term) ? fg_apply(over->op, &term) : fg_mul(term, over->count);
}

static fg_expr any_over(const fg_batch_sum *over, fg_expr condition)
{
    if (over->op == FG_OP_SUM_OVER)
        return fg_any_step(over->chain, condition);
    return varies_over(over, condition) ? fg_gt(fg_apply(over->op, &condition), 0) : condition;
}

fg_expr fg_sum_in_batch(const fg_batch *batch, fg_op over, fg_expr term)
{
    return sum_over(fg_sum_by(batch, over), term);
}

fg_expr fg_any_in_batch(fg_op over, fg_expr condition)
{
    return any_over(&(fg_batch_sum){over}, condition);
}

/* The last signs, factors and divisors that all terms share are applied once, after the sum.
 * Reaching further in could leave a product of raw data whose scale those had kept in range. */
static fg_expr sum_factored(const fg_batch_sum *over, fg_expr term, int depth)
{
    if (depth > 0 && varies_over(over, term)) {
        const fg_op op = fg_node_of(term)->op;
        if (op == FG_OP_NEG)
            return fg_neg(sum_factored(over, fg_operand(term, 0), depth - 1));
        for (int k = op == FG_OP_DIV; k < 2 && (op == FG_OP_MUL || op == FG_OP_DIV); k++) {
            const fg_expr shared = fg_operand(term, k), rest = fg_operand(term, 1 - k);
            if (!varies_over(over, shared))
                return fg_apply(op, (fg_expr[]){sum_factored(over, rest, depth - 1), shared});
        }
    }
    return sum_over(over, term);
}

/* A user's loop may take no step, and then its shared factors must not show. So its sum needs a
 * mask anyway, which also serves for one that is the same in every step. */
fg_flow fg_flow_over(const fg_batch_sum *over, fg_flow flow)
{
    enum { MAX_FACTORS = 4 };
    if (fg_flow_is_absent(flow) || over->is_empty)
        return (fg_flow){0};
    const bool is_masked_later = over->op == FG_OP_SUM_OVER && !varies_over(over, flow.live);
    fg_flow sum = {
        sum_factored(over, is_masked_later ? flow.value : fg_flow_end(flow), MAX_FACTORS)};
    sum.dirty = is_masked_later || (over->op == FG_OP_SUM_OVER && !fg_is_op(sum.value, over->op));
    sum.live = any_over(over, flow.live);
    sum.steep = any_over(over, flow.steep);
    sum.moving = any_over(over, flow.moving);
    sum.pole = any_over(over, flow.pole);
    sum.log_pole = any_over(over, flow.log_pole);
    sum.always_saturates = flow.always_saturates;
    if (!varies_over(over, flow.saturated))
        sum.saturated = flow.saturated;
    return fg_flow_is_absent(sum) ? (fg_flow){0} : sum;
}

/* States */

static fg_flow flow_where(const fg_activity *activity, fg_expr value, fg_expr live)
{
    return (fg_flow){value, live, .moving = activity->words ? live : fg_const(0)};
}

fg_flow fg_flow_start(const fg_activity *activity, fg_expr value)
{
    return flow_where(activity, value, fg_const(1));
}

fg_flow fg_flow_as_state(const fg_activity *activity, fg_expr beside, fg_flow start)
{
    const bool is_tangent = fg_is_op(beside, FG_OP_STATE);
    const bool is_backward = !is_tangent || fg_node_of(beside)->is_backward;
    const fg_expr index = is_tangent ? fg_operand(beside, 0) : beside;
    const fg_expr value = fg_new_state(index, FG_REAL, fg_flow_end(start), is_backward);
    return flow_where(activity, value, fg_new_state(index, FG_MASK, start.live, is_backward));
}

fg_expr fg_chain_flow_step(fg_expr chain, fg_flow state, fg_flow next)
{
    return fg_chain_step(fg_chain_step(chain, state.value, fg_flow_end(next)), state.live,
                         next.live);
}

fg_flow fg_final_flow(const fg_activity *activity, fg_expr chain, fg_flow state)
{
    const fg_expr value = fg_final_state(chain, state.value);
    return flow_where(activity, value, fg_final_state(chain, state.live));
}

/* Links */

static bool share_an_input(const fg_activity *a, fg_ref x, fg_ref y)
{
    uint64_t shared = 0;
    for (size_t word = 0; word < a->words; word++)
        shared |= a->inputs[x * a->words + word] & a->inputs[y * a->words + word];
    return shared;
}

fg_expr fg_is_held_at_zero(const fg_activity *a, const fg_node *node, fg_link link,
                           bool for_all_inputs)
{
    const bool is_numerator = node->op == FG_OP_DIV && link.k == 0;
    if (!(fg_ops[node->op].scaled >> link.k & 1) && !is_numerator)
        return fg_const(0);
    const fg_ref factor = node->operands[1 - link.k];
    const fg_expr is_zero =
        is_numerator ? fg_eq(fg_abs(link.x[1]), INFINITY) : fg_eq(link.x[1 - link.k], 0);
    const bool is_apart = !for_all_inputs && !share_an_input(a, factor, node->operands[link.k]);
    return fg_and(is_zero, is_apart ? fg_const(1) : fg_not(a->varies[factor]));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool is_near_steep_op(const fg_activity *a, fg_ref ref, int distance)
{
    const fg_node *node = &a->graph->nodes[ref];
    if (fg_is_number(a->rough[ref], 0))
        return false;
    bool is_near = fg_ops[node->op].steep;
    for (int k = 0; distance > 0 && k < fg_ops[node->op].arity; k++)
        is_near = is_near || is_near_steep_op(a, node->operands[k], distance - 1);
    return is_near;
}

/* Masks for every product that a root reaches would slow a long formula by a tenth. A divisor that
 * is a multiple of the root is 0 there, and has no use for one. */
static bool can_be_outweighed(const fg_activity *a, fg_op op, fg_ref operand)
{
    enum { MAX_DISTANCE = 4 };
    return is_near_steep_op(a, operand, MAX_DISTANCE) &&
           !(op == FG_OP_DIV && a->graph->nodes[operand].op == FG_OP_MUL);
}

/* Where operand k's factor passes through 0 with a finite slope, while its own may be infinite. */
static fg_expr is_outweighed(const fg_activity *a, const fg_node *node, fg_link link)
{
    if (!fg_ops[node->op].algebraic || !(fg_ops[node->op].scaled >> link.k & 1))
        return fg_const(0);
    const fg_ref operand = node->operands[link.k], factor = node->operands[1 - link.k];
    if (!can_be_outweighed(a, node->op, operand) ||
        fg_is_same(a->rough[operand], a->rough[factor]) || !share_an_input(a, factor, operand))
        return fg_const(0);
    return fg_and(fg_eq(link.x[1 - link.k], 0), fg_not(a->rough[factor]));
}

fg_expr fg_is_steep(const fg_node *node, fg_link link)
{
    return fg_ops[node->op].steep && link.k == 0 ? fg_ops[node->op].steep(link) : fg_const(0);
}

/* Lets infinite slopes and zero factors meet along one link. */
static void meet_extremes(const fg_activity *a, const fg_node *node, fg_link link, fg_flow *f)
{
    const fg_expr zero = fg_ops[node->op].level_at_zero ? fg_eq(link.x[0], 0)
                                                        : fg_is_held_at_zero(a, node, link, false);
    const fg_expr zero_for_operand = fg_or(zero, is_outweighed(a, node, link));
    const fg_expr stops_earlier = a->is_forward ? zero_for_operand : zero;
    const fg_expr stops_later = a->is_forward ? zero : zero_for_operand;
    const fg_expr steep = fg_is_steep(node, link);
    const fg_expr moves = fg_is_same(f->moving, f->live) ? fg_const(1) : f->moving;
    const fg_expr is_still = fg_not(fg_and(moves, a->varies[node->operands[link.k]]));

    f->live =
        fg_and(f->live, fg_not(fg_or(fg_and(f->steep, stops_earlier), fg_and(steep, is_still))));
    f->steep = fg_or(f->steep, steep);
    f->moving = fg_and(fg_and(f->live, moves), fg_not(stops_later));
}

static void apply_slope(const fg_activity *a, const fg_node *node, fg_link link, fg_flow *f)
{
    fg_expr x[FG_MAX_ARITY] = {link.x[0], link.x[1], link.x[2]};
    if (a->sides && node->op == FG_OP_MUL)
        x[1 - link.k] = fg_factor_on_side(a, x[1 - link.k], x[link.k]);
    link.x = x;
    if (!a->varies)
        f->value = fg_ops[node->op].slope(f->value, link);
    else if (a->is_forward)
        fg_carry_tangent(f, link, a->varies[node->operands[link.k]]);
    else
        fg_carry_adjoint(f, link, a->varies[node->operands[link.k]]);
}

fg_flow fg_flow_along(const fg_activity *activity, fg_flow flow, fg_ref ref, int k)
{
    const fg_node node = activity->graph->nodes[ref];
    const fg_op_info *info = &fg_ops[node.op];
    if (fg_flow_is_absent(flow) || !info->slope || !activity->active[node.operands[k]])
        return (fg_flow){0};

    fg_expr x[FG_MAX_ARITY] = {0};
    const fg_link link = fg_link_to(activity, ref, k, x);
    fg_flow next = flow;
    apply_slope(activity, &node, link, &next);
    if (activity->words)
        meet_extremes(activity, &node, link, &next);
    if (info->live) {
        const fg_expr taken = fg_or(info->live(link), fg_is_masked_at_pole(activity, link));
        next.live = fg_and(next.live, taken);
        next.moving = fg_and(next.moving, taken);
    }
    /* A mask that has been applied need not be again if the slope is a finite constant. */
    next.dirty = flow.dirty || !fg_is_same(next.live, flow.live) ||
                 (!fg_is_plain(flow.live) && !fg_is_number(info->slope(fg_const(0), link), 0));
    return fg_flow_is_absent(next) ? (fg_flow){0} : next;
}
