#include "src/fit/terms.h"

typedef struct substitution {
    int count;
    const fg_expr *values;
} substitution;

static fg_expr substitute(const fg_visit *visit)
{
    const substitution *s = visit->context;
    fg_node node = *visit->node;
    fg_visit moved = *visit;
    if (node.op == FG_OP_INPUT && (int)node.input < s->count)
        return s->values[node.input];
    if (node.op == FG_OP_INPUT || node.op == FG_OP_TAKE || node.op == FG_OP_EXTENT ||
        node.op == FG_OP_CHECKED)
        node.input -= (uint32_t)s->count;
    moved.node = &node;
    return fg_rebuild_same(&moved);
}

fg_status fg_fit_inline(fg_graph *graph, fg_ref *roots, const fg_function *f, int count,
                        const fg_expr *values)
{
    graph->expands = FG_EXPAND_SLOPELESS;
    const fg_status status =
        fg_rebuild(graph, roots, fg_function_rooted(f), substitute, &(substitution){count, values});
    graph->expands = FG_EXPAND_NONE;
    return status;
}
