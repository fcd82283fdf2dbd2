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
    return node->op == FG_OP_TAKE || node->op == FG_OP_ELEMENT ||
           (node->op == FG_OP_INPUT && (node->component || trace->was_operand[node->input]));
}

static bool consumes_more(const fg_node *a, const fg_node *b)
{
    if (a->axis == b->axis && (a->op == FG_OP_ELEMENT || b->op == FG_OP_ELEMENT))
        return a->op == FG_OP_ELEMENT;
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

fg_expr fg_read_outside_loops(fg_graph *trace, fg_ref read)
{
    fg_node node = trace->nodes[read];
    if (!(node.level & FG_BY_STEPS))
        return fg_graph_expr(trace, read);
    node.level = FG_LEVEL_ITEM;
    return fg_graph_node(trace, node, (fg_expr[]){fg_const(0)});
}

static void keep(fg_graph *trace, fg_ref *root, fg_ref dead)
{
    const fg_expr kept = FG_APPLY(KEEP, fg_graph_expr(trace, *root),
                                  fg_stop_gradient(fg_read_outside_loops(trace, dead)));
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

/* Components beside elements */

static fg_expr read_as_element(const fg_visit *visit)
{
    const bool *has_elements = visit->context;
    fg_node whole = *visit->node;
    if ((whole.op != FG_OP_INPUT && whole.op != FG_OP_TAKE) || !whole.component ||
        !has_elements[whole.input])
        return fg_rebuild_same(visit);
    whole.component = 0;
    return fg_element(fg_graph_node(visit->into, whole, visit->operands),
                      visit->node->component - 1);
}

fg_status fg_unify_last_axes(fg_graph *trace, int n_roots, fg_ref *roots)
{
    bool has_elements[FG_MAX_INPUTS] = {0}, has_both = false;
    for (const fg_node *node = trace->nodes; node < trace->nodes + trace->count; node++) {
        if (node->op == FG_OP_ELEMENT)
            has_elements[node->input] = true;
    }
    for (const fg_node *node = trace->nodes; node < trace->nodes + trace->count; node++)
        has_both |= is_read(trace, node) && node->component && has_elements[node->input];
    return has_both ? fg_rebuild(trace, roots, (fg_rooted){trace, roots, n_roots}, read_as_element,
                                 has_elements)
                    : FG_OK;
}
