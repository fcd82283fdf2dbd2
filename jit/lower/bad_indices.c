/* Finding where a bad index has a say in an output. */
#include "jit/ir/loops.h"
#include "jit/ir/rules.h"
#include "jit/lower/specialize.h"
#include "src/base/base.h"

/* A search goes through all that is outside users' loops, or through the body of one. */
typedef struct search {
    fg_graph *graph;
    const fg_batch *batch;
    /* Each node has where it depends on a bad index, which is a plain 0 if none is checked. */
    fg_expr *spoiled;

    fg_level step; /* This is the loop's bit, or 0. */
    fg_ref end;
    fg_expr *reached; /* Each node below `end` has where an output or the step depends on it. */
    fg_bad_index bad;
} search;

static fg_expr is_bad(fg_expr check)
{
    return fg_not(fg_is_within(fg_operand(check, 0), fg_operand(check, 1)));
}

/* Where operand k has a say in a node. A sound condition that decides an `and` or an `or` leaves
 * the other none: that is how a derivative's mask says that a branch lies in one not taken. */
static fg_expr has_say(const search *s, const fg_node *node, int k)
{
    fg_graph *graph = s->graph;
    if (node->op == FG_OP_WHERE && k > 0) {
        const fg_expr condition = fg_graph_expr(graph, node->operands[0]);
        return k == 1 ? condition : fg_not(condition);
    }
    if (node->op != FG_OP_AND && node->op != FG_OP_OR)
        return fg_const(node->op != FG_OP_ANCHOR || k == 0);
    const fg_expr other = fg_graph_expr(graph, node->operands[1 - k]);
    return fg_or(node->op == FG_OP_AND ? other : fg_not(other), s->spoiled[node->operands[1 - k]]);
}

static bool leads_to_check(const search *s, fg_ref ref)
{
    return !fg_is_number(s->spoiled[ref], 0);
}

static void mark_spoiled(const search *s, fg_ref ref)
{
    const fg_node node = s->graph->nodes[ref];
    const fg_expr e = fg_graph_expr(s->graph, ref);
    fg_expr spoiled = node.op == FG_OP_CHECKED ? is_bad(e) : fg_const(0);
    for (int k = 0; k < fg_ops[node.op].arity; k++) {
        if (leads_to_check(s, node.operands[k]))
            spoiled = fg_or(spoiled, fg_and(s->spoiled[node.operands[k]], has_say(s, &node, k)));
    }
    if (fg_ops[node.op].reduces_row)
        spoiled = fg_any_in_batch(FG_OP_ROW_SUM, spoiled);
    if (fg_ops[node.op].ends_loop &&
        fg_level_of(spoiled) & fg_innermost_step(fg_level_of(fg_operand(e, 0))))
        spoiled = fg_any_step(fg_operand(e, 0), spoiled);
    s->spoiled[ref] = spoiled;
}

static void reach(const search *s, fg_ref ref, fg_expr where)
{
    if (leads_to_check(s, ref))
        s->reached[ref] = fg_or(s->reached[ref], where);
}

static void hand_down(const search *s, fg_ref ref)
{
    const fg_node node = s->graph->nodes[ref];
    fg_expr own = s->reached[ref];
    if (fg_ops[node.op].reduces_row)
        own = fg_any_in_batch(FG_OP_ROW_SUM, own);
    for (int k = 0; k < (node.op == FG_OP_FINAL ? 1 : fg_ops[node.op].arity); k++) {
        if (leads_to_check(s, node.operands[k]))
            reach(s, node.operands[k], fg_and(own, has_say(s, &node, k)));
    }
}

/* An index that a row's items share is that of the row, whichever of them use it. */
static fg_expr where_checked(const search *s, fg_ref ref)
{
    const bool is_of_row =
        !s->step && fg_has_rows(s->batch) && !(s->graph->nodes[ref].level & FG_BY_ITEM);
    return is_of_row ? fg_any_in_batch(FG_OP_ROW_SUM, s->reached[ref]) : s->reached[ref];
}

/* Checks come last to first, since an index that was read with a bad one means nothing. */
static void note_fault(search *s, fg_bad_index own)
{
    fg_bad_index *bad = &s->bad;
    const bool is_only = fg_is_plain(bad->source);
    bad->source = fg_where(own.is_found, own.source, bad->source);
    bad->value = is_only ? own.value : fg_where(own.is_found, own.value, bad->value);
    bad->limit = is_only ? own.limit : fg_where(own.is_found, own.limit, bad->limit);
    bad->is_found = fg_or(bad->is_found, own.is_found);
}

static void note_check(search *s, fg_ref ref)
{
    const fg_expr check = fg_graph_expr(s->graph, ref);
    const fg_expr source = fg_const(fg_node_of(check)->checked_input + 1);
    const fg_expr is_reached = where_checked(s, ref);
    note_fault(s, (fg_bad_index){source, fg_operand(check, 0), fg_operand(check, 1),
                                 fg_and(is_reached, is_bad(check))});
}

/* Loops. A bad index counts if it has a say in a step, and the loop in an output. */

/* Three more states keep the fault of the first step that has one. */
static fg_bad_index first_of_steps(fg_expr chain, fg_bad_index in_step)
{
    const fg_expr index = fg_index_under(chain);
    const fg_expr source = fg_new_state(index, FG_REAL, fg_const(0), false);
    const fg_expr value = fg_new_state(index, FG_INT, fg_const(0), false);
    const fg_expr limit = fg_new_state(index, FG_INT, fg_const(0), false);
    const fg_expr fails = in_step.is_found, is_first = fg_eq(source, 0);
    chain = fg_chain_rare_step(chain, source, fails, fg_where(is_first, in_step.source, source));
    chain = fg_chain_rare_step(chain, value, fails, fg_where(is_first, in_step.value, value));
    chain = fg_chain_rare_step(chain, limit, fails, fg_where(is_first, in_step.limit, limit));
    const fg_expr first = fg_final_state(chain, source);
    return (fg_bad_index){first, fg_final_state(chain, value), fg_final_state(chain, limit),
                          fg_ne(first, 0)};
}

/* NOLINTBEGIN(misc-no-recursion): loops nest to a bounded depth */

static void search_backward(search *s);

/* `ref` is a reduction, or a chain whose final states are reached. */
static void search_loop(search *around, fg_ref ref)
{
    fg_graph *graph = around->graph;
    const fg_node node = graph->nodes[ref];
    const fg_ref chain = fg_ops[node.op].ends_loop ? node.operands[0] : ref;
    const fg_expr is_reached = around->reached[ref];
    search body = {graph,
                   around->batch,
                   around->spoiled,
                   fg_innermost_step(graph->nodes[chain].level),
                   ref,
                   fg_allocate(ref, sizeof *body.reached)};
    if (!body.reached) {
        fg_graph_fail(graph, FG_ERR_NOMEM);
        return;
    }
    if (chain != ref)
        reach(&body, node.operands[1], fg_const(1));
    FG_EACH_STEP (step, graph, chain) {
        reach(&body, graph->nodes[step].operands[2], fg_const(1));
        reach(around, graph->nodes[graph->nodes[step].operands[1]].operands[1], is_reached);
    }
    const fg_node loop = graph->nodes[fg_loop_under(graph->nodes, chain)];
    reach(around, loop.operands[1], is_reached);
    search_backward(&body);

    const fg_expr steps = fg_graph_expr(graph, chain);
    if (!fg_is_number(body.bad.is_found, 0) && graph->status == FG_OK) {
        fg_bad_index first = first_of_steps(steps, body.bad);
        first.is_found = fg_and(where_checked(around, ref), first.is_found);
        note_fault(around, first);
    }
    for (fg_ref outer = 0; outer < ref && graph->status == FG_OK; outer++) {
        if (!(graph->nodes[outer].level & body.step) && !fg_is_number(body.reached[outer], 0))
            reach(around, outer, fg_and(is_reached, fg_any_step(steps, body.reached[outer])));
    }
    fg_free(body.reached);
}

static void search_backward(search *s)
{
    for (fg_ref ref = s->end; ref-- > 0 && s->graph->status == FG_OK;) {
        const fg_node node = s->graph->nodes[ref];
        if (fg_is_number(s->reached[ref], 0) || (s->step && !(node.level & s->step)) ||
            node.op == FG_OP_STATE)
            continue;
        if (node.op == FG_OP_CHECKED)
            note_check(s, ref);
        if (fg_ops[node.op].kinds && node.op != FG_OP_FINAL)
            search_loop(s, ref);
        else
            hand_down(s, ref);
    }
}

/* NOLINTEND(misc-no-recursion) */

fg_status fg_mask_bad_indices(fg_bad_index *bad, fg_graph *graph, const fg_batch *batch,
                              int n_outputs, fg_expr *outputs)
{
    search s = {graph, batch, fg_allocate(graph->count, 2 * sizeof *s.spoiled),
                .end = graph->count};
    if (!s.spoiled)
        return FG_ERR_NOMEM;
    s.reached = s.spoiled + s.end;
    for (fg_ref ref = 0; ref < s.end && graph->status == FG_OK; ref++)
        mark_spoiled(&s, ref);
    for (int i = 0; i < n_outputs; i++) {
        if (!fg_is_plain(outputs[i]))
            reach(&s, fg_ref_of(outputs[i]), fg_const(1));
    }
    search_backward(&s);
    *bad = s.bad;
    if (fg_has_rows(batch))
        bad->is_found = fg_any_in_batch(FG_OP_ROW_SUM, bad->is_found);
    for (int i = 0; i < n_outputs; i++)
        outputs[i] = fg_where(bad->is_found, 0, outputs[i]);
    fg_free(s.spoiled);
    return fg_graph_status(graph);
}
