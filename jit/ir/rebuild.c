#include "jit/ir/rebuild.h"

#include "jit/ir/loops.h"
#include "src/base/base.h"

uint32_t *fg_count_uses(fg_rooted from)
{
    uint32_t *uses = fg_allocate(from.graph->count, sizeof *uses);
    if (!uses)
        return NULL;
    for (int i = 0; i < from.n_roots; i++)
        uses[from.roots[i]]++;
    for (fg_ref ref = from.graph->count; ref-- > 0;) {
        const fg_node *node = &from.graph->nodes[ref];
        for (int k = 0; uses[ref] && k < fg_ops[node->op].arity; k++)
            uses[node->operands[k]]++;
    }
    return uses;
}

/* The last operand is never a choice's condition. */
static fg_kind operand_kind(const fg_visit *visit)
{
    const fg_node *node = visit->node;
    const fg_kind kind = visit->from->nodes[node->operands[fg_ops[node->op].arity - 1]].kind;
    return kind == FG_MASK ? FG_REAL : kind;
}

/* A copy of a loop is a loop of its own, whose states may have other next values. */
static fg_expr copy_with_new_id(const fg_visit *visit)
{
    fg_node copy = *visit->node;
    if (visit->into == visit->from && fg_is_in_open_loop(visit->from, visit->ref))
        return fg_graph_expr(visit->into, visit->ref);
    copy.id = ++visit->into->n_ids;
    return fg_graph_node(visit->into, copy, visit->operands);
}

fg_expr fg_rebuild_same(const fg_visit *visit)
{
    const fg_node *node = visit->node;
    const fg_op_info *info = &fg_ops[node->op];
    if (node->op == FG_OP_CONSTANT)
        return fg_const(node->number);
    if (node->op == FG_OP_BY_TYPE && visit->into->expands == FG_EXPAND_ALL)
        return visit->operands[visit->into->is_f32];
    if (node->op == FG_OP_LOOP_INDEX || node->op == FG_OP_STATE)
        return copy_with_new_id(visit);
    if (info->arity > 0 && !info->verbatim)
        return fg_apply_as(operand_kind(visit), node->op, visit->operands);
    if (info->expand && visit->into->expands == FG_EXPAND_ALL)
        return info->expand(visit->operands);
    return fg_graph_node(visit->into, *node, visit->operands);
}

fg_status fg_rebuild(fg_graph *into, fg_ref *roots, fg_rooted from, fg_rebuild_rule *rule,
                     void *context)
{
    uint32_t *uses = fg_count_uses(from);
    const fg_ref end = from.graph->count;
    fg_expr *copies = fg_allocate(end, sizeof *copies);
    const bool allocated = uses && copies;

    into->n_copies++;
    for (fg_ref ref = 0; allocated && ref < end && into->status == FG_OK; ref++) {
        const fg_node node = from.graph->nodes[ref];
        fg_expr operands[FG_MAX_ARITY] = {0};
        if (!uses[ref])
            continue;
        for (int k = 0; k < fg_ops[node.op].arity; k++)
            operands[k] = copies[node.operands[k]];
        copies[ref] = rule(&(fg_visit){into, from.graph, ref, &node, operands, uses, context});
    }
    for (int i = 0; allocated && i < from.n_roots && into->status == FG_OK; i++) {
        const fg_expr copy = copies[from.roots[i]];
        const bool was_integer = from.graph->nodes[from.roots[i]].kind == FG_INT;
        roots[i] = fg_graph_ref(into, copy, was_integer ? FG_INT : fg_kind_of(copy));
    }
    into->n_copies--;
    fg_free(uses);
    fg_free(copies);
    return allocated ? fg_graph_status(into) : FG_ERR_NOMEM;
}

/* A node's part in a depth-first walk that keeps its stack in the nodes. */
typedef struct walk {
    uint32_t depth; /* the longest path down to a leaf */
    fg_ref parent, copy;
    bool copied;
} walk;

static void measure_depths(const fg_graph *graph, walk *walks)
{
    for (fg_ref ref = 0; ref < graph->count; ref++) {
        const fg_node *node = &graph->nodes[ref];
        for (int k = 0; k < fg_ops[node->op].arity; k++) {
            if (walks[node->operands[k]].depth >= walks[ref].depth)
                walks[ref].depth = walks[node->operands[k]].depth + 1;
        }
    }
}

/* The deepest operand goes first, so that few values wait for it. Gives `ref` if none is left. */
static fg_ref next_operand(const fg_graph *graph, const walk *walks, fg_ref ref)
{
    const fg_node *node = &graph->nodes[ref];
    fg_ref next = ref;
    for (int k = 0; k < fg_ops[node->op].arity; k++) {
        const fg_ref operand = node->operands[k];
        if (!walks[operand].copied && (next == ref || walks[operand].depth > walks[next].depth))
            next = operand;
    }
    return next;
}

static fg_ref copy_subgraph(fg_graph *into, const fg_graph *from, walk *walks, fg_ref root)
{
    for (fg_ref at = root; !walks[root].copied;) {
        const fg_ref next = next_operand(from, walks, at);
        if (next != at) {
            walks[next].parent = at;
            at = next;
            continue;
        }
        fg_node node = from->nodes[at];
        for (int k = 0; k < fg_ops[node.op].arity; k++)
            node.operands[k] = walks[node.operands[k]].copy;
        into->nodes[walks[at].copy = into->count++] = node;
        walks[at].copied = true;
        at = walks[at].parent;
    }
    return walks[root].copy;
}

/* The nodes are distinct already, and their hashes do not depend on where they lie. So they are
 * not interned again, which in a large graph would miss the cache for each. */
fg_status fg_canonicalize(fg_graph *into, fg_ref *roots, fg_rooted from)
{
    into->nodes = fg_allocate(from.graph->count, sizeof *into->nodes);
    walk *walks = into->nodes ? fg_allocate(from.graph->count, sizeof *walks) : NULL;
    if (!walks)
        return FG_ERR_NOMEM;
    measure_depths(from.graph, walks);
    for (int i = 0; i < from.n_roots; i++)
        roots[i] = copy_subgraph(into, from.graph, walks, from.roots[i]);
    fg_free(walks);

    fg_node *live = fg_reallocate(into->nodes, into->count, sizeof *live);
    into->nodes = live ? live : into->nodes;
    return live ? FG_OK : FG_ERR_NOMEM;
}
