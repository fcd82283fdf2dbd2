/* Forward mode. */
#include "jit/autodiff/flow.h"
#include "jit/ir/loops.h"
#include "src/base/base.h"

/* In place of a tangent, a step has its chain with the tangents' steps added. */
static fg_expr longer_chain(const fg_activity *activity, const fg_flow *tangents, fg_ref chain)
{
    return activity->active[chain] ? tangents[chain].value : fg_graph_expr(activity->graph, chain);
}

static fg_flow through_step(const fg_activity *activity, const fg_flow *tangents, fg_node step)
{
    const fg_ref *x = step.operands;
    const fg_expr own[] = {longer_chain(activity, tangents, x[0]),
                           fg_graph_expr(activity->graph, x[1]),
                           fg_graph_expr(activity->graph, x[2])};
    const fg_expr chain = fg_graph_node(activity->graph, step, own);
    return (fg_flow){
        activity->active[x[1]] ? fg_chain_flow_step(chain, tangents[x[1]], tangents[x[2]]) : chain};
}

/* An effect is linear in what it adds. */
static fg_flow through_effect(const fg_activity *activity, const fg_flow *tangents, fg_node effect)
{
    const fg_ref *x = effect.operands;
    const fg_flow last = tangents[x[1]];
    if (effect.op == FG_OP_BOTH && (fg_flow_is_absent(last) || fg_flow_is_absent(tangents[x[0]])))
        return fg_flow_add(tangents[x[0]], last);
    if (fg_flow_is_absent(last))
        return last;
    const fg_expr first = effect.op == FG_OP_BOTH   ? tangents[x[0]].value
                          : effect.op == FG_OP_EACH ? longer_chain(activity, tangents, x[0])
                                                    : fg_graph_expr(activity->graph, x[0]);
    return (fg_flow){fg_graph_node(activity->graph, effect, (fg_expr[]){first, fg_flow_end(last)}),
                     fg_const(1)};
}

static fg_flow through_loop_op(const fg_activity *activity, const fg_flow *tangents, fg_ref ref)
{
    const fg_node node = activity->graph->nodes[ref];
    const fg_ref *x = node.operands;
    switch (node.op) {
    case FG_OP_STATE:
        return fg_flow_as_state(activity, fg_graph_expr(activity->graph, ref), tangents[x[1]]);
    case FG_OP_STEP:
        return through_step(activity, tangents, node);
    case FG_OP_FINAL:
        return fg_final_flow(activity, longer_chain(activity, tangents, x[0]), tangents[x[1]]);
    case FG_OP_SUM_OVER:
        return fg_flow_over(
            &(fg_batch_sum){FG_OP_SUM_OVER, .chain = longer_chain(activity, tangents, x[0])},
            tangents[x[1]]);
    default:
        return through_effect(activity, tangents, node);
    }
}

static void walk_forward(const fg_activity *activity, fg_flow *tangents)
{
    for (fg_ref ref = 0; ref < activity->end && activity->graph->status == FG_OK; ref++) {
        const fg_node node = activity->graph->nodes[ref];
        if (!activity->active[ref])
            continue;
        if (fg_ops[node.op].kinds) {
            tangents[ref] = through_loop_op(activity, tangents, ref);
            continue;
        }
        for (int k = 0; k < fg_ops[node.op].arity; k++) {
            const fg_flow operand = tangents[node.operands[k]];
            const bool sums = node.op == FG_OP_TOTAL || node.op == FG_OP_ROW_SUM;
            tangents[ref] = fg_flow_add(
                tangents[ref], sums ? fg_flow_over(fg_sum_by(activity->batch, node.op), operand)
                                    : fg_flow_along(activity, operand, ref, k));
        }
    }
}

fg_status fg_push_forward(fg_graph *graph, const fg_batch *batch, int n_inputs,
                          const fg_derivative *inputs, int n_outputs, fg_derivative *outputs)
{
    fg_activity activity = {graph, batch, .is_forward = true};
    fg_flow *tangents = NULL;
    if (fg_activity_find(&activity, n_inputs, inputs, n_outputs, outputs) == FG_OK)
        tangents = fg_allocate(activity.end, sizeof *tangents);
    if (tangents) {
        for (int i = 0; i < n_inputs; i++)
            tangents[fg_ref_of(inputs[i].of)] = fg_flow_start(&activity, inputs[i].value);
        walk_forward(&activity, tangents);
        for (int i = 0; i < n_outputs; i++)
            outputs[i].value = fg_is_plain(outputs[i].of)
                                   ? fg_const(0)
                                   : fg_flow_end(tangents[fg_ref_of(outputs[i].of)]);
    } else {
        fg_graph_fail(graph, FG_ERR_NOMEM);
    }
    fg_free(tangents);
    fg_activity_free(&activity);
    return fg_graph_status(graph);
}
