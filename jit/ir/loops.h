/* Users' loops as nodes of the graph.
 *
 * A loop's body is made of ordinary nodes, whose levels have the loop's step bit. They start from
 * its `index` and its `state` nodes. A `loop` node says how long it runs, and a *chain* of `step`
 * nodes on top of that gives each state its next value. A *result* reads a chain, and so depends on
 * all that the loop does, while the graph has no cycle.
 *
 * A derivative adds states to the same loop, on a longer chain. An adjoint's are *backward* states,
 * which go through the steps from last to first. They may read the others, which scheduling then
 * keeps on a tape.
 *
 * A loop may run more steps than an item asks for, because its neighbours in a vector need them. So
 * each next value and term is masked, and such a step changes nothing. */
#ifndef FG_JIT_IR_LOOPS_H
#define FG_JIT_IR_LOOPS_H

#include "jit/ir/graph.h"

/* Each gives a new node. `steps` has the loop's own bit, and may have those of loops around it. */
fg_expr fg_new_index(fg_graph *graph, fg_level steps);
fg_expr fg_new_state(fg_expr index, fg_kind kind, fg_expr start, bool is_backward);

/* An empty chain. The loop runs while its index is below `count` and the condition `goes_on` holds,
 * which is one of its states or comes from outside. */
fg_expr fg_new_chain(fg_expr index, fg_expr count, fg_expr goes_on);

fg_expr fg_chain_step(fg_expr chain, fg_expr state, fg_expr next);

/* The state takes `next` where a condition holds that seldom does. */
fg_expr fg_chain_rare_step(fg_expr chain, fg_expr state, fg_expr condition, fg_expr next);

/* Results. */
fg_expr fg_final_state(fg_expr chain, fg_expr state);
fg_expr fg_sum_of_steps(fg_expr chain, fg_expr term);
fg_expr fg_any_step(fg_expr chain, fg_expr condition);

/* The `loop` node under a chain. */
static inline fg_ref fg_loop_under(const fg_node *nodes, fg_ref chain)
{
    while (nodes[chain].op == FG_OP_STEP)
        chain = nodes[chain].operands[0];
    return chain;
}

static inline fg_expr fg_index_under(fg_expr chain)
{
    const fg_node *nodes = chain.graph->nodes;
    return fg_graph_expr(chain.graph, nodes[fg_loop_under(nodes, fg_ref_of(chain))].operands[0]);
}

/* Visits the `step` nodes of a chain, last first. */
#define FG_EACH_STEP(step, graph, chain)                                                           \
    for (fg_ref step = (chain); (graph)->nodes[step].op == FG_OP_STEP;                             \
         step = (graph)->nodes[step].operands[0])

/* Whether a node is the index or a state of a loop that is still being traced. */
bool fg_is_in_open_loop(const fg_graph *graph, fg_ref ref);

/* Whether a node belongs to a loop of the trace that has ended. */
bool fg_has_escaped(const fg_graph *graph, fg_ref ref);

/* Always fails the graph, and gives NaN. */
fg_expr fg_refuse_escape(fg_graph *graph);

#endif
