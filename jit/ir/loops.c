#include "jit/ir/loops.h"

/* Once a graph has failed, builders give plain numbers in place of indices and chains. */
static fg_expr node_beside(fg_expr first, fg_node pattern, fg_expr second, fg_expr third)
{
    if (fg_is_plain(first))
        return fg_const(NAN);
    return fg_graph_node(first.graph, pattern, (fg_expr[]){first, second, third});
}

fg_expr fg_new_index(fg_graph *graph, fg_level steps)
{
    const fg_node index = {FG_OP_LOOP_INDEX, FG_INT, FG_BY_CALL | steps, .id = ++graph->n_ids};
    return fg_graph_node(graph, index, NULL);
}

fg_expr fg_new_state(fg_expr index, fg_kind kind, fg_expr start, bool is_backward)
{
    const uint32_t id = index.graph ? ++index.graph->n_ids : 0;
    return node_beside(
        index, (fg_node){FG_OP_STATE, kind, FG_BY_STATE, .id = id, .is_backward = is_backward},
        start, start);
}

fg_expr fg_new_chain(fg_expr index, fg_expr count, fg_expr goes_on)
{
    return node_beside(index, (fg_node){FG_OP_LOOP, FG_INT}, count, goes_on);
}

fg_expr fg_chain_step(fg_expr chain, fg_expr state, fg_expr next)
{
    return node_beside(chain, (fg_node){FG_OP_STEP, fg_kind_of(state)}, state, next);
}

fg_expr fg_chain_rare_step(fg_expr chain, fg_expr state, fg_expr condition, fg_expr next)
{
    return node_beside(chain, (fg_node){FG_OP_STEP, fg_kind_of(state), .is_rare = true}, state,
                       FG_APPLY_AS(fg_kind_of(state), WHERE, condition, next, state));
}

fg_expr fg_final_state(fg_expr chain, fg_expr state)
{
    return node_beside(chain, (fg_node){FG_OP_FINAL, fg_kind_of(state)}, state, state);
}

fg_expr fg_sum_of_steps(fg_expr chain, fg_expr term)
{
    return node_beside(chain, (fg_node){FG_OP_SUM_OVER, FG_REAL}, term, term);
}

fg_expr fg_any_step(fg_expr chain, fg_expr condition)
{
    if (fg_is_plain(chain) || fg_level_of(condition) & fg_innermost_step(fg_level_of(chain)))
        return node_beside(chain, (fg_node){FG_OP_ANY_OVER, FG_MASK}, condition, condition);
    const fg_node *nodes = chain.graph->nodes;
    const fg_ref count = nodes[fg_loop_under(nodes, fg_ref_of(chain))].operands[1];
    return fg_and(condition, fg_gt(fg_graph_expr(chain.graph, count), 0));
}

bool fg_is_in_open_loop(const fg_graph *graph, fg_ref ref)
{
    const fg_node *node = &graph->nodes[ref];
    const fg_ref index = node->op == FG_OP_STATE ? node->operands[0] : ref;
    for (int depth = 0; depth < graph->n_open_loops; depth++) {
        if (graph->open_loops[depth].index == index)
            return true;
    }
    return false;
}

/* Loops of one depth share a bit, but all of an earlier one's nodes precede a later one's index. */
bool fg_has_escaped(const fg_graph *graph, fg_ref ref)
{
    const fg_level step = fg_innermost_step(graph->nodes[ref].level);
    const int depth = step ? __builtin_ctz(step / FG_BY_FIRST_STEP) : 0;
    return step && (depth >= graph->n_open_loops || ref < graph->open_loops[depth].index);
}

fg_expr fg_refuse_escape(fg_graph *graph)
{
    return fg_graph_refuse(graph, "an expression from inside a loop was used after the loop: make "
                                  "it a part of the loop's state");
}
