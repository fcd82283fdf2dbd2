/* Taking from loops the states that nothing needs, and those that never change.
 *
 * A derivative gives every active state a second one for its value, and a third for where that is
 * live. Most of the latter are the same in every step, which shows only once the loop is whole. */
#include "jit/ir/loops.h"
#include "jit/lower/lower.h"
#include "src/base/base.h"

typedef struct fact {
    bool is_live;
    bool changes; /* A state is taken to keep its start, until this finds that it does not. */
    fg_ref same;  /* The node always has the value of this one, which may be itself. */
} fact;

static bool mark_live(const fg_graph *graph, fact *facts)
{
    bool found_state = false;
    for (fg_ref ref = graph->count; ref-- > 0;) {
        const fg_node *node = &graph->nodes[ref];
        const bool is_dead_step = node->op == FG_OP_STEP && !facts[node->operands[1]].is_live;
        for (int k = 0; facts[ref].is_live && k < (is_dead_step ? 1 : fg_ops[node->op].arity);
             k++) {
            fact *operand = &facts[node->operands[k]];
            found_state |= !operand->is_live && graph->nodes[node->operands[k]].op == FG_OP_STATE;
            operand->is_live = true;
        }
    }
    return found_state;
}

static fg_ref value_of_logic(const fg_node *nodes, const fact *facts, fg_ref ref)
{
    const double decisive = nodes[ref].op == FG_OP_OR;
    for (int k = 0; k < 2; k++) {
        const fg_ref own = facts[nodes[ref].operands[k]].same,
                     other = facts[nodes[ref].operands[1 - k]].same;
        if (own == other || nodes[own].op == FG_OP_CONSTANT)
            return nodes[own].number == decisive ? own : other;
    }
    return ref;
}

static bool mark_changing(const fg_graph *graph, fact *facts)
{
    bool found_state = false;
    for (fg_ref ref = 0; ref < graph->count; ref++) {
        const fg_node *node = &graph->nodes[ref];
        const fg_ref *x = node->operands;
        facts[ref].same = ref;
        if (node->op == FG_OP_AND || node->op == FG_OP_OR)
            facts[ref].same = value_of_logic(graph->nodes, facts, ref);
        if (node->op == FG_OP_STATE && !facts[ref].changes)
            facts[ref].same = facts[x[1]].same;
        if (node->op == FG_OP_STEP && !facts[x[1]].changes && facts[x[1]].same != facts[x[2]].same)
            found_state = facts[x[1]].changes = true;
    }
    return found_state;
}

/* The state that keeps a while loop going must stay one, so that its limit is known to apply. */
static void keep_conditions(const fg_graph *graph, fact *facts)
{
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (node->op == FG_OP_LOOP)
            facts[node->operands[2]].changes = true;
    }
}

static fg_expr drop_states(const fg_visit *visit)
{
    const fact *facts = visit->context;
    const fg_node *node = visit->node;
    const fg_ref state = node->op == FG_OP_STATE ? visit->ref : node->operands[1];
    if (node->op == FG_OP_STEP && (!facts[state].is_live || !facts[state].changes))
        return visit->operands[0];
    if ((node->op == FG_OP_STATE || node->op == FG_OP_FINAL) && !facts[state].changes)
        return visit->operands[1];
    if (node->op == FG_OP_ANY_OVER)
        return fg_any_step(visit->operands[0], visit->operands[1]);
    if (node->op == FG_OP_STEP) { /* It may no longer depend on all that it did. */
        fg_node step = *node;
        step.level = FG_LEVEL_CONSTANT;
        return fg_graph_node(visit->into, step, visit->operands);
    }
    return fg_rebuild_same(visit);
}

fg_status fg_drop_idle_states(fg_graph *into, fg_ref *roots, fg_rooted from)
{
    fact *facts = fg_allocate(from.graph->count, sizeof *facts);
    if (!facts)
        return FG_ERR_NOMEM;
    for (int i = 0; i < from.n_roots; i++)
        facts[from.roots[i]].is_live = true;
    while (mark_live(from.graph, facts)) {
    }
    keep_conditions(from.graph, facts);
    while (mark_changing(from.graph, facts)) {
    }
    const fg_status status = fg_rebuild(into, roots, from, drop_states, facts);
    fg_free(facts);
    return status;
}
