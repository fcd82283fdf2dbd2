#include "jit/autodiff/differentiate.h"

#include "jit/autodiff/flow.h"
#include "src/base/base.h"

/* An adjoint is summed when it leaves a loop. So the chain rule of a shared node runs once, on the
 * sum of what the items have handed it, and that of a row's node once in each row. */
typedef struct adjoint {
    fg_flow from[FG_MAX_DEPTH + 1]; /* These came from the users inside so many loops. */
} adjoint;

/* A shared node that is infinite makes every item's so, which spares asking them all. */
static fg_flow sum_of_adjoints(const fg_activity *activity, fg_op over, fg_flow flow, fg_ref ref)
{
    fg_flow sum = fg_flow_over(activity, over, flow);
    if (sum.always_saturates && fg_is_number(sum.saturated, 0))
        sum.saturated = fg_and(fg_eq(fg_abs(fg_graph_expr(activity->graph, ref)), INFINITY),
                               fg_eq(sum.value, 0));
    return sum;
}

static fg_flow whole_adjoint(const fg_activity *activity, const adjoint *adjoints, fg_ref ref)
{
    const fg_batch *batch = activity->batch;
    const fg_flow *from = adjoints[ref].from;
    const int own = fg_depth_of(&batch->loops, activity->graph->nodes[ref].level);
    fg_flow flow = from[batch->loops.depth];
    for (int depth = batch->loops.depth; depth-- > own;)
        flow =
            fg_flow_add(from[depth], sum_of_adjoints(activity, batch->sums[depth].op, flow, ref));
    return flow;
}

static void hand_to(adjoint *a, int depth, fg_flow flow)
{
    a->from[depth] = fg_flow_add(a->from[depth], flow);
}

/* At the origin a distance r has no slope, but a smooth f(r) has the Hessian of f''(0) r^2 / 2. So
 * there the adjoints are those of that parabola: 0 too, but with the right derivatives. */
static void hand_down_curvature(const fg_activity *activity, adjoint *adjoints, fg_ref ref,
                                fg_flow flow, int depth)
{
    const fg_expr r = fg_graph_expr(activity->graph, ref);
    fg_derivative curvature = {fg_flow_end(flow)};
    if (fg_is_plain(curvature.of) ||
        fg_push_forward(activity->graph, activity->batch, 1, &(fg_derivative){r, fg_const(1)}, 1,
                        &curvature) != FG_OK ||
        fg_is_number(curvature.value, 0))
        return;
    flow.live = fg_and(fg_and(flow.live, fg_eq(r, 0)), fg_finite(curvature.value));
    const fg_node node = activity->graph->nodes[ref];
    for (int k = 0; k < fg_ops[node.op].arity && activity->graph->status == FG_OK; k++) {
        /* The operand of a length is r^2 itself. */
        const fg_expr slope = node.op == FG_OP_LENGTH ? fg_const(0.5) : fg_operand(r, k);
        const fg_flow own = {fg_mul(curvature.value, slope), flow.live, .dirty = true};
        if (activity->active[node.operands[k]])
            hand_to(&adjoints[node.operands[k]], depth, own);
    }
}

static void walk_backward(const fg_activity *activity, adjoint *adjoints)
{
    for (fg_ref ref = activity->end; ref-- > 0 && activity->graph->status == FG_OK;) {
        const fg_node node = activity->graph->nodes[ref];
        if (!activity->active[ref] || !fg_ops[node.op].slope)
            continue;
        const fg_flow flow = whole_adjoint(activity, adjoints, ref);
        const int depth =
            fg_depth_of(&activity->batch->loops, node.level | fg_reduced_indices(node.op));
        for (int k = 0; k < fg_ops[node.op].arity; k++)
            hand_to(&adjoints[node.operands[k]], depth, fg_flow_along(activity, flow, ref, k));
        if (fg_ops[node.op].radial && activity->batch->is_differentiated_again)
            hand_down_curvature(activity, adjoints, ref, flow, depth);
    }
}

fg_status fg_pull_back(fg_graph *graph, const fg_batch *batch, int n_outputs,
                       const fg_derivative *outputs, int n_inputs, fg_derivative *inputs)
{
    fg_activity activity = {graph, batch};
    adjoint *adjoints = NULL;
    if (fg_activity_find(&activity, n_inputs, inputs, n_outputs, outputs) == FG_OK)
        adjoints = fg_allocate(activity.end, sizeof *adjoints);
    if (adjoints) {
        for (int i = 0; i < n_outputs; i++) {
            if (!fg_is_plain(outputs[i].of))
                hand_to(
                    &adjoints[fg_ref_of(outputs[i].of)],
                    fg_depth_of(&batch->loops, outputs[i].per_row ? FG_LEVEL_ROW : FG_LEVEL_ITEM),
                    fg_flow_start(&activity, outputs[i].value));
        }
        walk_backward(&activity, adjoints);
        for (int i = 0; i < n_inputs && graph->status == FG_OK; i++)
            inputs[i].value =
                fg_flow_end(whole_adjoint(&activity, adjoints, fg_ref_of(inputs[i].of)));
    } else {
        fg_graph_fail(graph, FG_ERR_NOMEM);
    }
    fg_free(adjoints);
    fg_activity_free(&activity);
    return fg_graph_status(graph);
}

static void walk_forward(const fg_activity *activity, fg_flow *tangents)
{
    for (fg_ref ref = 0; ref < activity->end && activity->graph->status == FG_OK; ref++) {
        const fg_node node = activity->graph->nodes[ref];
        for (int k = 0; k < fg_ops[node.op].arity && activity->active[ref]; k++) {
            const fg_flow operand = tangents[node.operands[k]];
            const bool sums = node.op == FG_OP_TOTAL || node.op == FG_OP_ROW_SUM;
            tangents[ref] =
                fg_flow_add(tangents[ref], sums ? fg_flow_over(activity, node.op, operand)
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

fg_expr fg_anchor(fg_expr value, fg_expr other)
{
    return FG_APPLY(ANCHOR, value, fg_stop_gradient(other));
}
