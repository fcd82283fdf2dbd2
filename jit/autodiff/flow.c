#include "jit/autodiff/flow.h"

#include "jit/ir/graph.h"
#include "src/base/base.h"

static bool is_absent(fg_flow a)
{
    return fg_is_number(a.live, 0);
}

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
    if (is_absent(a) || is_absent(b))
        return is_absent(a) ? b : a;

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

static bool varies_over(fg_op over, fg_expr e)
{
    return fg_level_of(e) & fg_reduced_indices(over);
}

static const fg_batch_sum *sum_by(const fg_batch *batch, fg_op over)
{
    const fg_batch_sum *sum = batch->sums;
    while (sum->op != over && sum + 1 < batch->sums + batch->loops.depth)
        sum++;
    return sum;
}

fg_expr fg_sum_over(const fg_batch *batch, fg_op over, fg_expr term)
{
    if (varies_over(over, term))
        return fg_apply(over, &term);
    return fg_mul(term, sum_by(batch, over)->count);
}

fg_expr fg_any_over(fg_op over, fg_expr condition)
{
    return varies_over(over, condition) ? fg_gt(fg_apply(over, &condition), 0) : condition;
}

/* The last signs, factors and divisors that all terms share are applied once, after the sum.
 * Reaching further in could leave a product of raw data whose scale those had kept in range. */
static fg_expr sum_factored(const fg_batch *batch, fg_op over, fg_expr term, int depth)
{
    if (depth > 0 && varies_over(over, term)) {
        const fg_op op = fg_node_of(term)->op;
        if (op == FG_OP_NEG)
            return fg_neg(sum_factored(batch, over, fg_operand(term, 0), depth - 1));
        for (int k = op == FG_OP_DIV; k < 2 && (op == FG_OP_MUL || op == FG_OP_DIV); k++) {
            const fg_expr shared = fg_operand(term, k), rest = fg_operand(term, 1 - k);
            if (!varies_over(over, shared))
                return fg_apply(op,
                                (fg_expr[]){sum_factored(batch, over, rest, depth - 1), shared});
        }
    }
    return fg_sum_over(batch, over, term);
}

fg_flow fg_flow_over(const fg_activity *activity, fg_op over, fg_flow flow)
{
    enum { MAX_FACTORS = 4 };
    if (is_absent(flow) || sum_by(activity->batch, over)->is_empty)
        return (fg_flow){0};
    fg_flow sum = {sum_factored(activity->batch, over, fg_flow_end(flow), MAX_FACTORS)};
    sum.live = fg_any_over(over, flow.live);
    sum.steep = fg_any_over(over, flow.steep);
    sum.moving = fg_any_over(over, flow.moving);
    sum.pole = fg_any_over(over, flow.pole);
    sum.log_pole = fg_any_over(over, flow.log_pole);
    sum.always_saturates = flow.always_saturates;
    if (!varies_over(over, flow.saturated))
        sum.saturated = flow.saturated;
    return sum;
}

fg_flow fg_flow_start(const fg_activity *activity, fg_expr value)
{
    return (fg_flow){.value = value, .live = fg_const(1), .moving = fg_const(activity->words > 0)};
}

/* `x` receives the operands, which the link points to. */
static fg_link link_to(const fg_activity *a, fg_ref ref, int k, fg_expr *x)
{
    const fg_node *node = &a->graph->nodes[ref];
    for (int i = 0; i < fg_ops[node->op].arity; i++)
        x[i] = fg_graph_expr(a->graph, node->operands[i]);
    const fg_expr y = fg_graph_expr(a->graph, ref);
    return a->sides ? (fg_link){x, y, k, a->sides[ref], a->signs[ref]} : (fg_link){x, y, k};
}

static bool share_an_input(const fg_activity *a, fg_ref x, fg_ref y)
{
    uint64_t shared = 0;
    for (size_t word = 0; word < a->words; word++)
        shared |= a->inputs[x * a->words + word] & a->inputs[y * a->words + word];
    return shared;
}

/* Where operand k's factor is 0 and stays so: as every input moves, or as those of operand k do. */
static fg_expr is_held_at_zero(const fg_activity *a, const fg_node *node, fg_link link,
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

static fg_expr is_steep(const fg_node *node, fg_link link)
{
    return fg_ops[node->op].steep && link.k == 0 ? fg_ops[node->op].steep(link) : fg_const(0);
}

/* Lets infinite slopes and zero factors meet along one link. */
static void meet_extremes(const fg_activity *a, const fg_node *node, fg_link link, fg_flow *f)
{
    const fg_expr zero = fg_ops[node->op].level_at_zero ? fg_eq(link.x[0], 0)
                                                        : is_held_at_zero(a, node, link, false);
    const fg_expr zero_for_operand = fg_or(zero, is_outweighed(a, node, link));
    const fg_expr stops_earlier = a->is_forward ? zero_for_operand : zero;
    const fg_expr stops_later = a->is_forward ? zero : zero_for_operand;
    const fg_expr steep = is_steep(node, link);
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
    if (is_absent(flow) || !info->slope || !activity->active[node.operands[k]])
        return (fg_flow){0};

    fg_expr x[FG_MAX_ARITY] = {0};
    const fg_link link = link_to(activity, ref, k, x);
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
    return is_absent(next) ? (fg_flow){0} : next;
}

/* Earlier differentiations have left derivatives in the graph, which must not be differentiated in
 * turn. */
static void mark_needed(const fg_activity *a, int n_outputs, const fg_derivative *outputs)
{
    for (int i = 0; i < n_outputs; i++) {
        if (!fg_is_plain(outputs[i].of))
            a->active[fg_ref_of(outputs[i].of)] = true;
    }
    for (fg_ref ref = a->end; ref-- > 0;) {
        const fg_node *node = &a->graph->nodes[ref];
        for (int k = 0; a->active[ref] && k < fg_ops[node->op].arity; k++)
            a->active[node->operands[k]] = true;
        a->active[ref] &= fg_ops[node->op].slope || fg_ops[node->op].totals;
    }
}

/* Keeps the needed nodes that depend on an input. */
static fg_status mark_active(const fg_activity *a, int n_inputs, const fg_derivative *inputs)
{
    bool *is_input = fg_allocate(a->end, sizeof *is_input);
    if (!is_input)
        return FG_ERR_NOMEM;
    for (int i = 0; i < n_inputs; i++)
        is_input[fg_ref_of(inputs[i].of)] = true;
    for (fg_ref ref = 0; ref < a->end; ref++) {
        const fg_node *node = &a->graph->nodes[ref];
        bool depends = false;
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            depends |= a->active[node->operands[k]];
        a->active[ref] = is_input[ref] || (a->active[ref] && depends);
    }
    fg_free(is_input);
    return FG_OK;
}

typedef struct extremes {
    bool may_be_steep, may_saturate;
} extremes;

static extremes find_extremes(const fg_activity *a)
{
    extremes found = {0};
    for (fg_ref ref = 0; ref < a->end && a->graph->status == FG_OK; ref++) {
        const fg_node node = a->graph->nodes[ref];
        for (int k = 0; a->active[ref] && k < fg_ops[node.op].arity; k++) {
            fg_expr x[FG_MAX_ARITY] = {0};
            const fg_link link = link_to(a, ref, k, x);
            if (!a->active[node.operands[k]])
                continue;
            found.may_saturate =
                found.may_saturate || node.op == FG_OP_GUARD || fg_may_saturate(link);
            found.may_be_steep = found.may_be_steep || !fg_is_number(is_steep(&node, link), 0);
        }
    }
    return found;
}

/* Where a condition on operand k holds for the node too. */
static fg_expr passed_on(const fg_node *node, fg_link link, fg_expr condition)
{
    if (node->op == FG_OP_WHERE)
        return fg_and(condition, fg_ops[node->op].live(link));
    const bool sums = node->op == FG_OP_TOTAL || node->op == FG_OP_ROW_SUM;
    return sums ? fg_any_over(node->op, condition) : condition;
}

static void trace_dependence(const fg_activity *a, fg_ref ref)
{
    const fg_node node = a->graph->nodes[ref];
    for (int k = 0; k < fg_ops[node.op].arity && a->active[ref]; k++) {
        fg_expr x[FG_MAX_ARITY] = {0};
        const fg_link link = link_to(a, ref, k, x);
        const fg_ref operand = node.operands[k];
        if (!a->active[operand])
            continue;
        const fg_expr moves =
            fg_and(a->varies[operand], fg_not(is_held_at_zero(a, &node, link, true)));
        a->varies[ref] = fg_or(a->varies[ref], passed_on(&node, link, moves));
        if (!a->words)
            continue;
        const fg_expr rough = fg_or(a->rough[operand], is_steep(&node, link));
        a->rough[ref] = fg_or(a->rough[ref], passed_on(&node, link, rough));
        for (size_t word = 0; word < a->words; word++)
            a->inputs[ref * a->words + word] |= a->inputs[operand * a->words + word];
    }
}

static fg_status prepare_for_steep_slopes(fg_activity *a, int n_inputs, const fg_derivative *inputs)
{
    a->words = ((size_t)n_inputs + 63) / 64;
    a->rough = fg_allocate(a->end, sizeof *a->rough);
    a->inputs = fg_allocate(a->end, a->words * sizeof *a->inputs);
    if (!a->rough || !a->inputs)
        return FG_ERR_NOMEM;
    for (size_t i = 0; i < (size_t)n_inputs; i++)
        a->inputs[fg_ref_of(inputs[i].of) * a->words + i / 64] |= (uint64_t)1 << i % 64;
    return FG_OK;
}

fg_status fg_activity_find(fg_activity *a, int n_inputs, const fg_derivative *inputs, int n_outputs,
                           const fg_derivative *outputs)
{
    FG_TRY(fg_graph_status(a->graph));
    a->end = a->graph->count;
    a->active = fg_allocate(a->end, sizeof *a->active);
    if (!a->active)
        return FG_ERR_NOMEM;
    mark_needed(a, n_outputs, outputs);
    FG_TRY(mark_active(a, n_inputs, inputs));
    FG_TRY(fg_find_sides(a, n_outputs, outputs));
    const extremes found = find_extremes(a);
    if (!found.may_be_steep && !found.may_saturate)
        return fg_graph_status(a->graph);

    if (found.may_be_steep)
        FG_TRY(prepare_for_steep_slopes(a, n_inputs, inputs));
    a->varies = fg_allocate(a->end, sizeof *a->varies);
    if (!a->varies)
        return FG_ERR_NOMEM;
    for (int i = 0; i < n_inputs; i++)
        a->varies[fg_ref_of(inputs[i].of)] = fg_const(1);
    for (fg_ref ref = 0; ref < a->end && a->graph->status == FG_OK; ref++)
        trace_dependence(a, ref);
    return fg_graph_status(a->graph);
}

void fg_activity_free(fg_activity *activity)
{
    fg_free(activity->active);
    fg_free(activity->sides);
    fg_free(activity->signs);
    fg_free(activity->varies);
    fg_free(activity->rough);
    fg_free(activity->inputs);
}
