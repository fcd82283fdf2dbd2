#include "jit/flow.h"

#include "jit/simplify.h"
#include "jit/support/memory.h"
#include "jit/support/status.h"

static bool is_absent(fg_flow a)
{
    return fg_is_number(a.live, 0);
}

fg_expr fg_flow_end(fg_flow flow)
{
    return flow.dirty ? fg_where(flow.live, flow.value, 0) : flow.value;
}

fg_flow fg_flow_add(fg_flow a, fg_flow b)
{
    if (is_absent(a) || is_absent(b))
        return is_absent(a) ? b : a;

    fg_flow sum = {.live = fg_or(a.live, b.live),
                   .steep = fg_or(a.steep, b.steep),
                   .moving = fg_or(a.moving, b.moving)};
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

static bool varies_over(const fg_batch *batch, fg_op over, fg_expr e)
{
    return fg_level_of(e) >=
           (over == FG_OP_TOTAL && batch->has_rows ? FG_LEVEL_ROW : FG_LEVEL_ITEM);
}

fg_expr fg_sum_over(const fg_batch *batch, fg_op over, fg_expr term)
{
    if (varies_over(batch, over, term))
        return fg_apply(over, &term);
    return fg_mul(term, over == FG_OP_TOTAL ? batch->count : batch->columns);
}

fg_expr fg_any_over(const fg_batch *batch, fg_op over, fg_expr condition)
{
    return varies_over(batch, over, condition) ? fg_gt(fg_apply(over, &condition), 0) : condition;
}

/* The last signs, factors and divisors that all terms share are applied once, after the sum.
 * Reaching further in could leave a product of raw data whose scale those had kept in range. */
static fg_expr sum_factored(const fg_batch *batch, fg_op over, fg_expr term, int depth)
{
    if (depth > 0 && varies_over(batch, over, term)) {
        const fg_op op = fg_node_of(term)->op;
        if (op == FG_OP_NEG)
            return fg_neg(sum_factored(batch, over, fg_operand(term, 0), depth - 1));
        for (int k = op == FG_OP_DIV; k < 2 && (op == FG_OP_MUL || op == FG_OP_DIV); k++) {
            const fg_expr shared = fg_operand(term, k), rest = fg_operand(term, 1 - k);
            if (!varies_over(batch, over, shared))
                return fg_apply(op,
                                (fg_expr[]){sum_factored(batch, over, rest, depth - 1), shared});
        }
    }
    return fg_sum_over(batch, over, term);
}

fg_flow fg_flow_over(const fg_activity *activity, fg_op over, fg_flow flow)
{
    enum { MAX_FACTORS = 4 };
    if (is_absent(flow) || (over == FG_OP_ROW_SUM && activity->batch->rows_are_empty))
        return (fg_flow){0};
    fg_flow sum = {sum_factored(activity->batch, over, fg_flow_end(flow), MAX_FACTORS)};
    sum.live = fg_any_over(activity->batch, over, flow.live);
    sum.steep = fg_any_over(activity->batch, over, flow.steep);
    sum.moving = fg_any_over(activity->batch, over, flow.moving);
    return sum;
}

fg_flow fg_flow_start(const fg_activity *activity, fg_expr value)
{
    return (fg_flow){.value = value, .live = fg_const(1), .moving = fg_const(activity->words > 0)};
}

/* `x` receives the operands, which the link points to. */
static fg_link link_to(fg_graph *graph, fg_ref ref, int k, fg_expr *x)
{
    const fg_node *node = &graph->nodes[ref];
    for (int i = 0; i < fg_ops[node->op].arity; i++)
        x[i] = fg_graph_expr(graph, node->operands[i]);
    return (fg_link){x, fg_graph_expr(graph, ref), k};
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
    if (!(fg_ops[node->op].scaled >> link.k & 1))
        return fg_const(0);
    const fg_ref factor = node->operands[1 - link.k];
    const bool is_apart = !for_all_inputs && !share_an_input(a, factor, node->operands[link.k]);
    return fg_and(fg_eq(link.x[1 - link.k], 0), is_apart ? fg_const(1) : fg_not(a->varies[factor]));
}

/* Lets infinite slopes and zero factors meet along one link. */
static void meet_extremes(const fg_activity *a, const fg_node *node, fg_link link, fg_flow *f)
{
    const fg_op_info *info = &fg_ops[node->op];
    const fg_expr zero =
        info->level_at_zero ? fg_eq(link.x[0], 0) : is_held_at_zero(a, node, link, false);
    const fg_expr steep = info->steep && link.k == 0 ? info->steep(link) : fg_const(0);
    const fg_expr moves = fg_is_same(f->moving, f->live) ? fg_const(1) : f->moving;
    const fg_expr is_still = fg_not(fg_and(moves, a->varies[node->operands[link.k]]));

    f->live = fg_and(f->live, fg_not(fg_or(fg_and(f->steep, zero), fg_and(steep, is_still))));
    f->steep = fg_or(f->steep, steep);
    f->moving = fg_and(fg_and(f->live, moves), fg_not(zero));
}

fg_flow fg_flow_along(const fg_activity *activity, fg_flow flow, fg_ref ref, int k)
{
    const fg_node node = activity->graph->nodes[ref];
    const fg_op_info *info = &fg_ops[node.op];
    if (is_absent(flow) || !info->slope || !activity->active[node.operands[k]])
        return (fg_flow){0};

    fg_expr x[FG_MAX_ARITY] = {0};
    const fg_link link = link_to(activity->graph, ref, k, x);
    fg_flow next = flow;
    next.value = info->slope(flow.value, link);
    if (activity->words)
        meet_extremes(activity, &node, link, &next);
    if (info->live) {
        const fg_expr taken = info->live(link);
        next.live = fg_and(next.live, taken);
        next.moving = fg_and(next.moving, taken);
    }
    /* A mask that has been applied need not be again if the slope is a finite constant. */
    next.dirty = flow.dirty || !fg_is_same(next.live, flow.live) ||
                 (!fg_is_plain(flow.live) && !fg_is_number(info->slope(fg_const(0), link), 0));
    return is_absent(next) ? (fg_flow){0} : next;
}

/* Earlier sweeps have left derivatives in the graph, which must not be differentiated in turn. */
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

/* Keeps the needed nodes that depend on an input. Tells whether one can have an infinite slope. */
static bool mark_active(const fg_activity *a, int n_inputs, const fg_derivative *inputs)
{
    bool any_steep = false;
    for (int i = 0; i < n_inputs; i++)
        a->active[fg_ref_of(inputs[i].of)] = true;
    for (fg_ref ref = 0; ref < a->end; ref++) {
        const fg_node *node = &a->graph->nodes[ref];
        const fg_op_info *info = &fg_ops[node->op];
        bool depends = !info->slope && !info->totals; /* one of the inputs, if it is active */
        for (int k = 0; k < info->arity; k++)
            depends |= a->active[node->operands[k]];
        a->active[ref] &= depends;
        if (!any_steep && info->steep && a->active[ref] && a->active[node->operands[0]]) {
            fg_expr x[FG_MAX_ARITY] = {0};
            any_steep = !fg_is_number(info->steep(link_to(a->graph, ref, 0, x)), 0);
        }
    }
    return any_steep;
}

static void trace_dependence(const fg_activity *a, fg_ref ref)
{
    const fg_node node = a->graph->nodes[ref];
    for (int k = 0; k < fg_ops[node.op].arity && a->active[ref]; k++) {
        fg_expr x[FG_MAX_ARITY] = {0};
        const fg_link link = link_to(a->graph, ref, k, x);
        const fg_ref operand = node.operands[k];
        fg_expr along = fg_and(a->varies[operand], fg_not(is_held_at_zero(a, &node, link, true)));
        if (node.op == FG_OP_WHERE)
            along = fg_and(along, fg_ops[node.op].live(link));
        if (node.op == FG_OP_TOTAL || node.op == FG_OP_ROW_SUM)
            along = fg_any_over(a->batch, node.op, along);
        a->varies[ref] = fg_or(a->varies[ref], along);
        for (size_t word = 0; word < a->words; word++)
            a->inputs[ref * a->words + word] |= a->inputs[operand * a->words + word];
    }
}

fg_status fg_activity_find(fg_activity *a, fg_graph *graph, const fg_batch *batch, int n_inputs,
                           const fg_derivative *inputs, int n_outputs, const fg_derivative *outputs)
{
    *a = (fg_activity){.graph = graph, .batch = batch, .end = graph->count};
    FG_TRY(fg_graph_status(graph));
    a->active = fg_allocate(a->end, sizeof *a->active);
    if (!a->active)
        return FG_ERR_NOMEM;
    mark_needed(a, n_outputs, outputs);
    if (!mark_active(a, n_inputs, inputs))
        return FG_OK;

    a->words = ((size_t)n_inputs + 63) / 64;
    a->varies = fg_allocate(a->end, sizeof *a->varies);
    a->inputs = fg_allocate(a->end, a->words * sizeof *a->inputs);
    if (!a->varies || !a->inputs)
        return FG_ERR_NOMEM;
    for (size_t i = 0; i < (size_t)n_inputs; i++) {
        a->varies[fg_ref_of(inputs[i].of)] = fg_const(1);
        a->inputs[fg_ref_of(inputs[i].of) * a->words + i / 64] |= (uint64_t)1 << i % 64;
    }
    for (fg_ref ref = 0; ref < a->end && graph->status == FG_OK; ref++)
        trace_dependence(a, ref);
    return fg_graph_status(graph);
}

void fg_activity_free(fg_activity *activity)
{
    fg_free(activity->active);
    fg_free(activity->varies);
    fg_free(activity->inputs);
}
