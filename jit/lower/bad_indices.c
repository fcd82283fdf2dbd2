#include "jit/ir/rules.h"
#include "jit/lower/specialize.h"
#include "src/base/base.h"

typedef struct reach {
    fg_expr spoiled; /* The node depends on a bad index. It is a plain 0 if none is checked. */
    fg_expr where;   /* An output depends on the node. */
} reach;

static fg_expr is_bad(fg_expr check)
{
    return fg_not(fg_is_within(fg_operand(check, 0), fg_operand(check, 1)));
}

/* Where operand k has a say in a node. A sound condition that decides an `and` or an `or` leaves
 * the other none: that is how a derivative's mask says that a branch lies in one not taken. */
static fg_expr has_say(fg_graph *graph, const reach *reaches, const fg_node *node, int k)
{
    if (node->op == FG_OP_WHERE && k > 0) {
        const fg_expr condition = fg_graph_expr(graph, node->operands[0]);
        return k == 1 ? condition : fg_not(condition);
    }
    if (node->op != FG_OP_AND && node->op != FG_OP_OR)
        return fg_const(node->op != FG_OP_ANCHOR || k == 0);
    const fg_expr other = fg_graph_expr(graph, node->operands[1 - k]);
    return fg_or(node->op == FG_OP_AND ? other : fg_not(other),
                 reaches[node->operands[1 - k]].spoiled);
}

static bool leads_to_check(const reach *r)
{
    return !fg_is_number(r->spoiled, 0);
}

static void mark_spoiled(fg_graph *graph, reach *reaches, fg_ref ref)
{
    const fg_node node = graph->nodes[ref];
    fg_expr spoiled = node.op == FG_OP_CHECKED ? is_bad(fg_graph_expr(graph, ref)) : fg_const(0);
    for (int k = 0; k < fg_ops[node.op].arity; k++) {
        const reach *operand = &reaches[node.operands[k]];
        if (leads_to_check(operand))
            spoiled = fg_or(spoiled, fg_and(operand->spoiled, has_say(graph, reaches, &node, k)));
    }
    reaches[ref].spoiled =
        fg_ops[node.op].reduces_row ? fg_any_over(FG_OP_ROW_SUM, spoiled) : spoiled;
}

static void hand_down(fg_graph *graph, reach *reaches, fg_ref ref)
{
    const fg_node node = graph->nodes[ref];
    fg_expr own = reaches[ref].where;
    if (fg_ops[node.op].reduces_row)
        own = fg_any_over(FG_OP_ROW_SUM, own);
    for (int k = 0; k < fg_ops[node.op].arity; k++) {
        reach *operand = &reaches[node.operands[k]];
        if (leads_to_check(operand))
            operand->where = fg_or(operand->where, fg_and(own, has_say(graph, reaches, &node, k)));
    }
}

/* An index that a row's items share is that of the row, whichever of them use it. */
static fg_expr where_checked(const fg_batch *batch, fg_expr check, fg_expr is_reached)
{
    return fg_has_rows(batch) && !fg_is_per_item(check) ? fg_any_over(FG_OP_ROW_SUM, is_reached)
                                                        : is_reached;
}

/* Checks come last to first, since an index that was read with a bad one means nothing. */
static fg_expr note_check(fg_bad_index *bad, fg_expr check, fg_expr is_reached)
{
    const fg_expr index = fg_operand(check, 0), limit = fg_operand(check, 1);
    const double source = fg_node_of(check)->checked_input + 1;
    const fg_expr fails = fg_and(is_reached, is_bad(check));
    const bool is_only = fg_is_plain(bad->source);

    bad->source = fg_where(fails, source, bad->source);
    bad->value = is_only ? index : fg_where(fails, index, bad->value);
    bad->limit = is_only ? limit : fg_where(fails, limit, bad->limit);
    return fails;
}

fg_status fg_mask_bad_indices(fg_bad_index *bad, fg_graph *graph, const fg_batch *batch,
                              int n_outputs, fg_expr *outputs)
{
    const fg_ref end = graph->count;
    reach *reaches = fg_allocate(end, sizeof *reaches);
    if (!reaches)
        return FG_ERR_NOMEM;
    for (fg_ref ref = 0; ref < end && graph->status == FG_OK; ref++)
        mark_spoiled(graph, reaches, ref);
    for (int i = 0; i < n_outputs; i++) {
        if (!fg_is_plain(outputs[i]))
            reaches[fg_ref_of(outputs[i])].where = fg_const(1);
    }

    fg_expr fails = fg_const(0);
    *bad = (fg_bad_index){0};
    for (fg_ref ref = end; ref-- > 0 && graph->status == FG_OK;) {
        if (!leads_to_check(&reaches[ref]) || fg_is_number(reaches[ref].where, 0))
            continue;
        const fg_expr e = fg_graph_expr(graph, ref);
        if (fg_is_op(e, FG_OP_CHECKED))
            fails = fg_or(fails, note_check(bad, e, where_checked(batch, e, reaches[ref].where)));
        hand_down(graph, reaches, ref);
    }
    if (fg_has_rows(batch))
        fails = fg_any_over(FG_OP_ROW_SUM, fails);
    bad->is_found = fails;
    for (int i = 0; i < n_outputs; i++)
        outputs[i] = fg_where(fails, 0, outputs[i]);
    fg_free(reaches);
    return fg_graph_status(graph);
}
