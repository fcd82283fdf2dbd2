#include "src/fit/terms.h"

#include "jit/ir/binding.h"
#include "src/tensor/tensor.h"

typedef struct substitution {
    const fg_usage *usage;
    int count;
    const fg_expr *values;
    fg_tensor *const *others;
} substitution;

/* A batch gives its inputs more leading axes, so their last must be measured from the end. */
static bool measures_last_axis(const substitution *s, const fg_node *extent)
{
    return !s->usage->inputs[extent->input].taken &&
           extent->axis == s->others[(int)extent->input - s->count]->shape.rank - 1;
}

static fg_expr substitute(const fg_visit *visit)
{
    const substitution *s = visit->context;
    fg_node node = *visit->node;
    fg_visit moved = *visit;
    if (node.op == FG_OP_INPUT && (int)node.input < s->count)
        return s->values[node.input];
    if (node.op == FG_OP_EXTENT && measures_last_axis(s, &node))
        node.axis = FG_LAST_AXIS;
    if (fg_reads_an_input(&node) || node.op == FG_OP_EXTENT)
        node.input -= (uint32_t)s->count;
    if (node.op == FG_OP_CHECKED && node.checked_input <= FG_MAX_INPUTS)
        node.checked_input -= (uint32_t)s->count;
    moved.node = &node;
    return fg_rebuild_same(&moved);
}

fg_status fg_fit_inline(fg_graph *graph, fg_ref *roots, const fg_function *f, int count,
                        const fg_expr *values, fg_tensor *const *others)
{
    graph->expands = FG_EXPAND_SLOPELESS;
    const fg_status status = fg_rebuild(graph, roots, fg_function_rooted(f), substitute,
                                        &(substitution){&f->usage, count, values, others});
    graph->expands = FG_EXPAND_NONE;
    return status;
}
