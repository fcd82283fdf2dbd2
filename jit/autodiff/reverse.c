/* Reverse mode. */
#include "jit/autodiff/flow.h"
#include "jit/ir/loops.h"
#include "src/base/base.h"

/* An adjoint is summed when it leaves a loop. So the chain rule of a shared node runs once, on the
 * sum of what the items have handed it, and that of a row's node once in each row. */
typedef struct adjoint {
    fg_flow
        from[FG_MAX_DEPTH + 1]; /* These came from the users inside so many of a call's loops. */
    bool has_results;           /* It is a chain, and some final state of it has a flow. */
} adjoint;

/* A walk goes through all that is outside users' loops, or through the body of one. */
typedef struct walk {
    const fg_activity *activity;
    const fg_derivative *const *reads; /* Each node that is a dense read has its entry here. */
    fg_level step;                     /* This is the loop's bit, or 0. */
    fg_ref end;
    adjoint *adjoints;
    fg_expr effects;
} walk;

/* A shared node that is infinite makes every item's so, which spares asking them all. */
static fg_flow sum_of_adjoints(const fg_activity *activity, const fg_batch_sum *over, fg_flow flow,
                               fg_ref ref)
{
    fg_flow sum = fg_flow_over(over, flow);
    if (sum.always_saturates && fg_is_number(sum.saturated, 0))
        sum.saturated = fg_and(fg_eq(fg_abs(fg_graph_expr(activity->graph, ref)), INFINITY),
                               fg_eq(sum.value, 0));
    return sum;
}

/* In a body, all users count as equally deep. */
static int depth_of(const walk *w, fg_level level)
{
    return w->step ? 0 : fg_depth_of(&w->activity->batch->loops, level);
}

static fg_flow whole_adjoint(const walk *w, fg_ref ref)
{
    const fg_activity *activity = w->activity;
    const fg_flow *from = w->adjoints[ref].from;
    const int deepest = depth_of(w, FG_LEVEL_ITEM);
    fg_flow flow = from[deepest];
    for (int depth = deepest; depth-- > depth_of(w, activity->graph->nodes[ref].level);)
        flow = fg_flow_add(from[depth],
                           sum_of_adjoints(activity, &activity->batch->sums[depth], flow, ref));
    return flow;
}

static void hand_to(const walk *w, fg_ref ref, int depth, fg_flow flow)
{
    fg_flow *sum = &w->adjoints[ref].from[depth];
    if (w->activity->active[ref])
        *sum = fg_flow_add(*sum, flow);
}

/* At the origin a distance r has no slope, but a smooth f(r) has the Hessian of f''(0) r^2 / 2. So
 * there the adjoints are those of that parabola: 0 too, but with the right derivatives. */
static void hand_down_curvature(const walk *w, fg_ref ref, fg_flow flow, int depth)
{
    const fg_activity *activity = w->activity;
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
        hand_to(w, node.operands[k], depth, own);
    }
}

static void add_effect(walk *w, fg_expr effect)
{
    if (!fg_is_plain(effect))
        w->effects = fg_is_plain(w->effects) ? effect : FG_APPLY(BOTH, w->effects, effect);
}

static void add_to_gradient(walk *w, const fg_derivative *read, fg_flow flow)
{
    const fg_node pattern = {FG_OP_ADD_AT, FG_REAL, fg_level_of(read->of), .slot = read->slot};
    if (!fg_flow_is_absent(flow))
        add_effect(
            w, fg_graph_node(w->activity->graph, pattern,
                             (fg_expr[]){read->offset, fg_mul(fg_flow_end(flow), read->value)}));
}

/* Loops */

/* NOLINTBEGIN(misc-no-recursion): loops nest to a bounded depth */

static void walk_backward(walk *w);

/* A state's adjoint is itself a state, of which this keeps the flow. */
static fg_flow *carried_by(const walk *body, fg_ref state)
{
    return &body->adjoints[state].from[1];
}

/* The last step's next values have the adjoints of the final states. */
static void enter_states(const walk *around, const walk *body, fg_ref chain)
{
    fg_graph *graph = around->activity->graph;
    const fg_expr index = fg_index_under(fg_graph_expr(graph, chain));
    for (fg_ref ref = chain + 1; around->adjoints[chain].has_results && ref < around->end; ref++) {
        const fg_node node = graph->nodes[ref];
        if (node.op == FG_OP_FINAL && node.operands[0] == chain && body->end == chain + 1)
            *carried_by(body, node.operands[1]) = whole_adjoint(around, ref);
    }
    FG_EACH_STEP (step, graph, chain) {
        const fg_ref state = graph->nodes[step].operands[1];
        if (graph->nodes[state].is_backward)
            fg_graph_refuse(graph, "fg_grad() through both a loop and a row operation cannot be "
                                   "differentiated again in reverse mode");
        if (!around->activity->active[state])
            continue;
        fg_flow *carried = carried_by(body, state);
        *carried = fg_flow_as_state(around->activity, index, *carried);
        hand_to(body, graph->nodes[step].operands[2], 0, *carried);
    }
}

/* Gives the chain with the adjoints' steps. What is left after the first goes to the starts. */
static fg_expr leave_states(const walk *around, const walk *body, fg_ref chain, int depth)
{
    fg_graph *graph = around->activity->graph;
    fg_expr longer = fg_graph_expr(graph, chain);
    FG_EACH_STEP (step, graph, chain) {
        const fg_ref state = graph->nodes[step].operands[1];
        if (around->activity->active[state])
            longer =
                fg_chain_flow_step(longer, *carried_by(body, state), whole_adjoint(body, state));
    }
    FG_EACH_STEP (step, graph, chain) {
        const fg_ref state = graph->nodes[step].operands[1];
        if (around->activity->active[state])
            hand_to(around, graph->nodes[state].operands[1], depth,
                    fg_final_flow(around->activity, longer, *carried_by(body, state)));
    }
    return longer;
}

/* Hands down the adjoint of a sum over a loop, or those of all the final states of a chain. */
static void walk_through_loop(walk *around, fg_ref ref)
{
    const fg_activity *activity = around->activity;
    fg_graph *graph = activity->graph;
    const fg_node node = graph->nodes[ref];
    const bool is_sum = node.op == FG_OP_SUM_OVER;
    const fg_ref chain = is_sum ? node.operands[0] : ref;
    walk body = {activity, around->reads, fg_innermost_step(graph->nodes[chain].level), ref + 1,
                 fg_allocate(ref + 1, sizeof *body.adjoints)};
    if (!body.adjoints) {
        fg_graph_fail(graph, FG_ERR_NOMEM);
        return;
    }
    if (is_sum)
        hand_to(&body, node.operands[1], 0, whole_adjoint(around, ref));
    enter_states(around, &body, chain);
    walk_backward(&body);

    const int depth = depth_of(around, node.level);
    const fg_batch_sum steps = {FG_OP_SUM_OVER, .chain = leave_states(around, &body, chain, depth)};
    for (fg_ref outer = 0; outer < body.end && graph->status == FG_OK; outer++) {
        if (!(graph->nodes[outer].level & body.step))
            hand_to(around, outer, depth,
                    sum_of_adjoints(activity, &steps, whole_adjoint(&body, outer), outer));
    }
    /* An effect must happen as often as the loop runs, whatever it depends on. */
    if (!fg_is_plain(body.effects))
        add_effect(around, fg_graph_node(graph, (fg_node){FG_OP_EACH, FG_REAL, node.level},
                                         (fg_expr[]){steps.chain, body.effects}));
    fg_free(body.adjoints);
}

static void hand_down(walk *w, fg_ref ref)
{
    const fg_activity *activity = w->activity;
    const fg_node node = activity->graph->nodes[ref];
    const fg_flow flow = whole_adjoint(w, ref);
    const int depth = depth_of(w, node.level | fg_reduced_indices(node.op));
    for (int k = 0; k < fg_ops[node.op].arity; k++)
        hand_to(w, node.operands[k], depth, fg_flow_along(activity, flow, ref, k));
    if (fg_ops[node.op].radial && activity->batch->is_differentiated_again)
        hand_down_curvature(w, ref, flow, depth);
}

static bool has_flow(const adjoint *a)
{
    bool has_any = false;
    for (int depth = 0; depth <= FG_MAX_DEPTH; depth++)
        has_any |= !fg_flow_is_absent(a->from[depth]);
    return has_any;
}

static void walk_backward(walk *w)
{
    const fg_graph *graph = w->activity->graph;
    for (fg_ref ref = w->end; ref-- > 0 && graph->status == FG_OK;) {
        const fg_node node = graph->nodes[ref];
        if (w->adjoints[ref].has_results)
            walk_through_loop(w, ref);
        if (!has_flow(&w->adjoints[ref]) || (w->step && !(node.level & w->step)))
            continue;
        if (w->reads[ref])
            add_to_gradient(w, w->reads[ref], whole_adjoint(w, ref));
        else if (node.op == FG_OP_FINAL)
            w->adjoints[node.operands[0]].has_results = true;
        else if (node.op == FG_OP_SUM_OVER)
            walk_through_loop(w, ref);
        else if (fg_ops[node.op].slope)
            hand_down(w, ref);
    }
}

/* NOLINTEND(misc-no-recursion) */

static void pull_back(walk *w, int n_outputs, const fg_derivative *outputs, int n_inputs,
                      fg_derivative *inputs)
{
    for (const fg_derivative *it = outputs; it < outputs + n_outputs; it++) {
        if (!fg_is_plain(it->of))
            hand_to(w, fg_ref_of(it->of), depth_of(w, it->per_row ? FG_LEVEL_ROW : FG_LEVEL_ITEM),
                    fg_flow_start(w->activity, it->value));
    }
    walk_backward(w);
    for (int i = 0; i < n_inputs && w->activity->graph->status == FG_OK; i++)
        inputs[i].value = inputs[i].is_dense_read
                              ? w->effects
                              : fg_flow_end(whole_adjoint(w, fg_ref_of(inputs[i].of)));
}

fg_status fg_pull_back(fg_graph *graph, const fg_batch *batch, int n_outputs,
                       const fg_derivative *outputs, int n_inputs, fg_derivative *inputs)
{
    fg_activity activity = {graph, batch};
    walk w = {&activity};
    const fg_derivative **reads = NULL;
    if (fg_activity_find(&activity, n_inputs, inputs, n_outputs, outputs) == FG_OK) {
        w.end = activity.end;
        w.adjoints = fg_allocate(w.end, sizeof *w.adjoints);
        w.reads = reads = (const fg_derivative **)fg_allocate(w.end, sizeof(const void *));
    }
    for (int i = 0; reads && i < n_inputs; i++)
        reads[fg_ref_of(inputs[i].of)] = inputs[i].is_dense_read ? &inputs[i] : NULL;
    if (w.adjoints && reads)
        pull_back(&w, n_outputs, outputs, n_inputs, inputs);
    else
        fg_graph_fail(graph, FG_ERR_NOMEM);
    fg_free(w.adjoints);
    fg_free((void *)reads);
    fg_activity_free(&activity);
    return fg_graph_status(graph);
}

fg_expr fg_anchor(fg_expr value, fg_expr other)
{
    return FG_APPLY(ANCHOR, value, fg_stop_gradient(other));
}
