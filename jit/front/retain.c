#include "jit/front/function.h"
#include "jit/ir/rebuild.h"
#include "src/base/base.h"

typedef struct reads {
    bool is_live, has_dead;
    fg_ref dead; /* The one that consumes the most of the input's shape. */
} reads;

/* Every input has a node, so that of a whole input is no sign of a read. */
static bool is_read(const fg_graph *trace, const fg_node *node)
{
    return node->op == FG_OP_TAKE ||
           (node->op == FG_OP_INPUT && (node->component || trace->was_operand[node->input]));
}

static bool consumes_more(const fg_node *a, const fg_node *b)
{
    return a->axis != b->axis ? a->axis > b->axis : a->component > b->component;
}

static void note_read(reads *input, const fg_node *nodes, fg_ref ref, bool is_live)
{
    input->is_live |= is_live;
    if (!input->has_dead || consumes_more(&nodes[ref], &nodes[input->dead]))
        input->dead = ref;
    input->has_dead = true;
}

static bool refers_to_items(fg_op op)
{
    return fg_ops[op].reduces_row || op == FG_OP_COLUMN || op == FG_OP_COLUMNS ||
           op == FG_OP_POSITION;
}

static void keep(fg_graph *trace, fg_ref *root, fg_ref dead)
{
    const fg_expr kept =
        FG_APPLY(KEEP, fg_graph_expr(trace, *root), fg_stop_gradient(fg_graph_expr(trace, dead)));
    *root = fg_graph_ref(trace, kept, FG_REAL);
}

fg_status fg_retain_uses(fg_graph *trace, int n_roots, fg_ref *roots)
{
    uint32_t *uses = fg_count_uses((fg_rooted){trace, roots, n_roots});
    if (!uses)
        return FG_ERR_NOMEM;
    reads inputs[FG_MAX_INPUTS] = {0};
    for (fg_ref ref = 0, end = trace->count; ref < end; ref++) {
        const fg_node *node = &trace->nodes[ref];
        if (is_read(trace, node) || (node->op == FG_OP_INPUT && uses[ref]))
            note_read(&inputs[node->input], trace->nodes, ref, uses[ref]);
        else if (!uses[ref] && refers_to_items(node->op))
            keep(trace, roots, ref);
    }
    for (const reads *input = inputs; input < inputs + FG_MAX_INPUTS; input++) {
        if (input->has_dead && !input->is_live)
            keep(trace, roots, input->dead);
    }
    fg_free(uses);
    return fg_graph_status(trace);
}
