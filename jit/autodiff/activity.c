/* Finding how each node depends on the differentiated inputs. */
#include "jit/autodiff/flow.h"
#include "src/base/base.h"

fg_link fg_link_to(const fg_activity *a, fg_ref ref, int k, fg_expr *x)
{
    const fg_node *node = &a->graph->nodes[ref];
    for (int i = 0; i < fg_ops[node->op].arity; i++)
        x[i] = fg_graph_expr(a->graph, node->operands[i]);
    const fg_expr y = fg_graph_expr(a->graph, ref);
    return a->sides ? (fg_link){x, y, k, a->sides[ref], a->signs[ref]} : (fg_link){x, y, k};
}

typedef struct marks {
    bool is_needed, is_input;
} marks;

static bool passes_derivatives(const fg_op_info *info)
{
    return info->slope || info->totals || (info->kinds && !info->flat);
}

/* Earlier differentiations have left derivatives in the graph, which must not be differentiated in
 * turn. */
static void mark_needed(const fg_activity *a, marks *all, int n_outputs,
                        const fg_derivative *outputs)
{
    for (int i = 0; i < n_outputs; i++) {
        if (!fg_is_plain(outputs[i].of))
            all[fg_ref_of(outputs[i].of)].is_needed = true;
    }
    for (fg_ref ref = a->end; ref-- > 0;) {
        const fg_node *node = &a->graph->nodes[ref];
        for (int k = 0; all[ref].is_needed && k < fg_ops[node->op].arity; k++)
            all[node->operands[k]].is_needed = true;
        all[ref].is_needed &= passes_derivatives(&fg_ops[node->op]);
    }
}

/* A derivative in a value of one step holds that loop's states and results still. */
static bool follows_operands(const fg_activity *a, const fg_node *node, fg_level held_steps)
{
    const fg_ref *x = node->operands;
    if ((node->op == FG_OP_STATE || fg_ops[node->op].ends_loop) &&
        fg_innermost_step(a->graph->nodes[x[0]].level) & held_steps)
        return false;
    if (fg_ops[node->op].ends_loop || node->op == FG_OP_STEP)
        return a->active[x[1]] || (node->op == FG_OP_STEP && a->active[x[0]]);
    bool follows = false;
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        follows |= a->active[x[k]];
    return follows;
}

/* Keeps the needed nodes that depend on an input. A state does if its next value does, which is
 * known only later. So this tells whether it has found such a state, and must then run again. */
static bool spread_activity(const fg_activity *a, const marks *all, fg_level held_steps)
{
    bool found_state = false;
    for (fg_ref ref = 0; ref < a->end; ref++) {
        const fg_node *node = &a->graph->nodes[ref];
        a->active[ref] |=
            all[ref].is_input || (all[ref].is_needed && follows_operands(a, node, held_steps));
        if (node->op == FG_OP_STEP && all[ref].is_needed && a->active[node->operands[2]] &&
            !a->active[node->operands[1]] && !(fg_innermost_step(node->level) & held_steps))
            found_state = a->active[node->operands[1]] = true;
    }
    return found_state;
}

static fg_status mark_active(const fg_activity *a, int n_inputs, const fg_derivative *inputs,
                             int n_outputs, const fg_derivative *outputs)
{
    marks *all = fg_allocate(a->end, sizeof *all);
    if (!all)
        return FG_ERR_NOMEM;
    fg_level held_steps = 0;
    for (int i = 0; i < n_inputs; i++) {
        all[fg_ref_of(inputs[i].of)].is_input = true;
        held_steps |= inputs[i].is_dense_read ? 0 : fg_level_of(inputs[i].of) & FG_BY_STEPS;
    }
    mark_needed(a, all, n_outputs, outputs);
    while (spread_activity(a, all, held_steps)) {
    }
    fg_free(all);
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
            const fg_link link = fg_link_to(a, ref, k, x);
            if (!a->active[node.operands[k]])
                continue;
            found.may_saturate =
                found.may_saturate || node.op == FG_OP_GUARD || fg_may_saturate(link);
            found.may_be_steep = found.may_be_steep || !fg_is_number(fg_is_steep(&node, link), 0);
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
    return sums ? fg_any_in_batch(node->op, condition) : condition;
}

static void trace_dependence(const fg_activity *a, fg_ref ref)
{
    const fg_node node = a->graph->nodes[ref];
    if (fg_ops[node.op].kinds && a->active[ref]) { /* What has been round a loop may do anything. */
        a->varies[ref] = fg_const(1);
        for (size_t word = 0; word < a->words; word++) {
            a->rough[ref] = fg_const(1);
            a->inputs[ref * a->words + word] = UINT64_MAX;
        }
        return;
    }
    for (int k = 0; k < fg_ops[node.op].arity && a->active[ref]; k++) {
        fg_expr x[FG_MAX_ARITY] = {0};
        const fg_link link = fg_link_to(a, ref, k, x);
        const fg_ref operand = node.operands[k];
        if (!a->active[operand])
            continue;
        const fg_expr moves =
            fg_and(a->varies[operand], fg_not(fg_is_held_at_zero(a, &node, link, true)));
        a->varies[ref] = fg_or(a->varies[ref], passed_on(&node, link, moves));
        if (!a->words)
            continue;
        const fg_expr rough = fg_or(a->rough[operand], fg_is_steep(&node, link));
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
    FG_TRY(mark_active(a, n_inputs, inputs, n_outputs, outputs));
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
