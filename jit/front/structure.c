/* The builders for components, tables, elements and rows. */
#include "jit/ir/binding.h"
#include "jit/ir/loops.h"

#include <fusegrad/structure.h>

/* The graph to build in, or NULL if there is nothing to build: `e` is plain, which is refused, or
 * its trace has failed. */
static fg_graph *trace_of(fg_expr e, const char *complaint)
{
    fg_graph *graph = fg_graph_of(1, &e);
    if (!graph)
        fg_graph_refuse(NULL, complaint);
    return graph && graph->status == FG_OK ? graph : NULL;
}

static bool is_read_from_input(fg_expr e)
{
    return fg_is_op(e, FG_OP_INPUT) || fg_is_op(e, FG_OP_TAKE);
}

/* Components */

static fg_expr unpacked(fg_graph *graph, fg_expr pack, int k)
{
    if (k >= fg_node_of(pack)->n_packed)
        return fg_graph_refuse(graph, "fg_at() asks for a component that fg_pack() did not give");
    while (fg_node_of(pack)->n_packed > k + 1)
        pack = fg_operand(pack, 0);
    return fg_operand(pack, 1);
}

_Static_assert(FG_MAX_COMPONENTS == 1024, "as the messages say");

fg_expr fg_at(fg_expr e, int k)
{
    fg_graph *graph = trace_of(e, "fg_at() needs a traced input, and was given a plain number");
    if (!graph)
        return fg_const(NAN);
    if (k < 0)
        return fg_graph_refuse(graph, "fg_at() needs a component from 0 on");
    if (k >= FG_MAX_COMPONENTS)
        return fg_graph_exceed(graph, "fg_at() reads past the limit of 1024 components");
    if (fg_is_op(e, FG_OP_PACK))
        return unpacked(graph, e, k);
    if (!is_read_from_input(e) || fg_node_of(e)->component)
        return fg_graph_refuse(graph, "fg_at() works once on an input, or on what fg_take() or "
                                      "fg_pack() gave: take components first, then compute");
    fg_node node = *fg_node_of(e);
    node.component = (uint16_t)(k + 1);
    return fg_graph_expr(graph, fg_graph_intern(graph, node));
}

void fg_unpack(fg_expr e, int n, fg_expr *out)
{
    if (n > 0 && !out)
        fg_graph_refuse(NULL, "fg_unpack() needs an array to fill");
    for (int k = 0; out && k < n; k++)
        out[k] = fg_at(e, k);
}

fg_expr fg_pack(int n, const fg_expr *components)
{
    if (n < 1 || !components)
        return fg_graph_refuse(NULL, "fg_pack() needs at least one component");
    if (n > FG_MAX_COMPONENTS)
        return fg_graph_exceed(NULL, "fg_pack() is past the limit of 1024 components");
    fg_graph *graph = fg_graph_of(n, components);
    graph = graph ? graph : fg_graph_innermost();
    if (!graph)
        return fg_graph_refuse(NULL, "fg_pack() needs a trace, and was given plain numbers");

    fg_expr pack = fg_const(0);
    for (int k = 0; k < n; k++) {
        const fg_node link = {
            .op = FG_OP_PACK, .level = FG_LEVEL_ITEM, .n_packed = (uint16_t)(k + 1)};
        pack = fg_graph_node(graph, link, (fg_expr[]){pack, components[k]});
    }
    return pack;
}

/* Tables */

static fg_expr as_index(fg_expr e)
{
    if (!fg_is_plain(e))
        return FG_APPLY(TO_INDEX, e);
    if (e.as.number == trunc(e.as.number))
        return e;
    return fg_const((double)(isnan(e.as.number) ? FG_NAN_INDEX : FG_FRACTIONAL_INDEX));
}

/* `source` is 0 for a label, and else the table's position counted from 1. */
static fg_expr checked(fg_graph *graph, fg_expr index, fg_expr limit, uint32_t source)
{
    for (int depth = 0; fg_is_in(graph, index) && depth < graph->n_open_loops; depth++) {
        const fg_open_loop *loop = &graph->open_loops[depth];
        if (loop->index == fg_ref_of(index) && fg_is_same(loop->count, limit))
            return index;
    }
    return fg_graph_node(graph,
                         (fg_node){.op = FG_OP_CHECKED, .kind = FG_INT, .checked_input = source},
                         (fg_expr[]){as_index(index), limit});
}

static fg_graph *trace_of_table(fg_expr table)
{
    fg_graph *graph =
        trace_of(table, "fg_take() needs a traced input, and was given a plain number");
    if (graph && (!is_read_from_input(table) || fg_node_of(table)->axis == FG_MAX_RANK))
        fg_graph_refuse(graph, "fg_take() reads from an input, or from a further axis of one: "
                               "take first, then compute");
    return graph && graph->status == FG_OK ? graph : NULL;
}

static fg_expr extent_along(fg_graph *graph, uint32_t input, int axis)
{
    const fg_node extent = {FG_OP_EXTENT, FG_INT, FG_LEVEL_ITEM, .input = input,
                            .axis = (uint16_t)axis};
    return fg_graph_node(graph, extent, NULL);
}

/* Of the axis that fg_take() would consume next. */
static fg_expr extent_of(fg_graph *graph, fg_expr table)
{
    return extent_along(graph, fg_node_of(table)->input, fg_node_of(table)->axis);
}

/* A key counts through all the axes that are consumed, in row-major order. */
static fg_expr consume_axis(fg_op op, fg_expr from, fg_expr index, fg_expr extent)
{
    fg_graph *graph = from.graph;
    if (graph->status != FG_OK)
        return fg_const(NAN);
    fg_node node = *fg_node_of(from);
    fg_expr key = checked(graph, index, extent, node.input + 1);
    if (node.op == FG_OP_TAKE)
        key = fg_add(fg_mul(fg_graph_expr(graph, node.operands[0]), extent), key);
    node.axis += op == FG_OP_TAKE || node.op == FG_OP_TAKE;
    node.op = op;
    return fg_graph_node(graph, node, &key);
}

fg_expr(fg_take)(fg_expr table, fg_expr index)
{
    fg_graph *graph = trace_of_table(table);
    return graph ? consume_axis(FG_OP_TAKE, table, index, extent_of(graph, table)) : fg_const(NAN);
}

/* Lengths and elements */

fg_expr(fg_length)(fg_expr x, int axis)
{
    fg_graph *graph = trace_of(x, "fg_length() needs a traced input, and was given a plain number");
    if (!graph)
        return fg_const(NAN);
    if (!is_read_from_input(x) || (axis < 0 && fg_node_of(x)->component))
        return fg_graph_refuse(graph, "fg_length() measures an input, or what fg_take() gave");
    if (axis < -1 || axis >= FG_MAX_RANK - fg_node_of(x)->axis)
        return fg_graph_refuse(graph, "fg_length() needs an axis from 0 on, or -1 for the last");
    return extent_along(graph, fg_node_of(x)->input,
                        axis < 0 ? FG_LAST_AXIS : fg_node_of(x)->axis + axis);
}

fg_expr(fg_element)(fg_expr x, fg_expr k)
{
    fg_graph *graph =
        trace_of(x, "fg_element() needs a traced input, and was given a plain number");
    if (!graph)
        return fg_const(NAN);
    if (!is_read_from_input(x) || fg_node_of(x)->component || fg_node_of(x)->axis == FG_MAX_RANK)
        return fg_graph_refuse(graph, "fg_element() works once on an input, or on what fg_take() "
                                      "gave: take elements first, then compute");
    return consume_axis(FG_OP_ELEMENT, x, k, fg_length(x, -1));
}

/* Interpolating */

/* The two entries around a position, and how far it is from the first to the second. */
typedef struct interval {
    fg_expr low, high, fraction;
} interval;

/* The last entry ends the last interval, so that a position there has a slope. */
static interval interval_around(fg_expr table, fg_expr x)
{
    fg_graph *graph = trace_of_table(table);
    if (!graph)
        return (interval){.fraction = fg_const(NAN)};
    const fg_expr last = fg_sub(extent_of(graph, table), 1), inside = fg_clamp(x, 0, last);
    const fg_expr low = fg_max(fg_min(fg_to_int(inside), fg_sub(last, 1)), 0);
    const fg_expr past = fg_sub(inside, low); /* This exceeds 1 if f32 has rounded `last` up. */
    return (interval){low, fg_min(fg_add(low, 1), last), fg_where(fg_gt(past, 1), 1, past)};
}

/* An entry with no share adds nothing, even an infinite one, but it still sets the slope. */
static fg_expr share_of(fg_expr entry, fg_expr share)
{
    const fg_expr would_spoil = fg_and(fg_eq(share, 0), fg_not(fg_finite(entry)));
    return fg_where(would_spoil, FG_APPLY(CUSTOM, fg_const(0), share, entry), fg_mul(entry, share));
}

/* Exact at both ends. */
static fg_expr blend(fg_expr low, fg_expr high, fg_expr fraction)
{
    return fg_add(share_of(low, fg_sub(1, fraction)), share_of(high, fraction));
}

fg_expr(fg_take_linear)(fg_expr table, fg_expr x)
{
    const interval at = interval_around(table, x);
    return blend(fg_take(table, at.low), fg_take(table, at.high), at.fraction);
}

fg_expr(fg_take_bilinear)(fg_expr table, fg_expr y, fg_expr x)
{
    const interval at = interval_around(table, y);
    return blend(fg_take_linear(fg_take(table, at.low), x),
                 fg_take_linear(fg_take(table, at.high), x), at.fraction);
}

/* Rows */

static fg_graph *trace_of_row(fg_expr e)
{
    return trace_of(e, "a row operation such as fg_row_sum() needs a traced row, and was given a "
                       "plain number");
}

static fg_expr reduce_row(fg_op op, fg_expr e)
{
    return trace_of_row(e) ? fg_apply(op, &e) : fg_const(NAN);
}

static fg_expr row_leaf(fg_op op, fg_expr e)
{
    fg_graph *graph = trace_of_row(e);
    if (!graph)
        return fg_const(NAN);
    fg_note_operand(e);
    return fg_graph_leaf(graph, op, FG_INT, FG_LEVEL_ITEM, 0);
}

fg_expr fg_column(fg_expr input)
{
    return row_leaf(FG_OP_COLUMN, input);
}

fg_expr fg_row_length(fg_expr input)
{
    return row_leaf(FG_OP_COLUMNS, input);
}

fg_expr fg_row_sum(fg_expr e)
{
    return reduce_row(FG_OP_ROW_SUM, e);
}

fg_expr fg_row_mean(fg_expr e)
{
    return fg_div(fg_row_sum(e), fg_max(fg_row_length(e), 1));
}

/* It moves as the mean of the items that reach it does. Masked items never do. */
fg_expr fg_row_max(fg_expr e)
{
    const fg_expr largest = reduce_row(FG_OP_ROW_MAX, e);
    const fg_expr ties = fg_and(fg_not(fg_lt(e, largest)), fg_ne(e, -INFINITY));
    const fg_expr mean = fg_div(fg_row_sum(fg_where(ties, e, 0)), fg_row_sum(ties));
    return FG_APPLY(CUSTOM, largest, mean, fg_const(1));
}

fg_expr fg_row_min(fg_expr e)
{
    return fg_neg(fg_row_max(fg_neg(e)));
}

/* The least of the integers `k` where `counts` holds, after rounding to the call's type. */
static fg_expr least_rounded(fg_expr counts, fg_expr k)
{
    return fg_to_int(fg_neg(FG_APPLY(ROW_MAX, fg_where(counts, fg_neg(k), -INFINITY))));
}

/* A row reduces only reals, and f32 rounds the columns past 2^24. Rounding keeps their order, so a
 * first reduction comes near the winner, and a second finds the distance, which is exact. */
fg_expr fg_row_argmax(fg_expr e)
{
    if (!trace_of_row(e))
        return fg_const(NAN);
    const fg_expr wins = fg_or(fg_ge(e, FG_APPLY(ROW_MAX, e)), fg_ne(e, e));
    const fg_expr near = least_rounded(wins, fg_column(e));
    const fg_expr first = fg_add(near, least_rounded(wins, fg_sub(fg_column(e), near)));
    return fg_where(fg_gt(fg_row_length(e), 0), first, -1);
}

fg_expr fg_row_argmin(fg_expr e)
{
    return fg_row_argmax(fg_neg(e));
}

/* The shift cancels, so it needs no slope. */
fg_expr fg_row_logsumexp(fg_expr e)
{
    const fg_expr largest = reduce_row(FG_OP_ROW_MAX, e);
    const fg_expr shift = fg_where(fg_finite(largest), largest, 0);
    const fg_expr term = fg_where(fg_eq(e, -INFINITY), 0, fg_exp(fg_sub(e, shift)));
    return fg_add(fg_log(fg_row_sum(term)), shift);
}

fg_expr(fg_row_pick)(fg_expr e, fg_expr label)
{
    fg_graph *graph = trace_of_row(e);
    if (!graph)
        return fg_const(NAN);
    const fg_expr column = checked(graph, label, fg_row_length(e), 0);
    return fg_row_sum(fg_where(fg_eq(fg_column(e), column), e, 0));
}

fg_expr(fg_weighted)(fg_expr loss, fg_expr weight)
{
    const fg_expr product = FG_APPLY(WEIGH, loss, weight);
    return fg_is_plain(product) ? product : FG_APPLY(WEIGHTED, product, weight);
}
