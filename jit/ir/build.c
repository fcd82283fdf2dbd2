/* The one constructor that traced, derived and expanded nodes all pass through. */
#include "jit/ir/graph.h"
#include "src/base/base.h"

enum { MAX_MULTIPLIED_POWER = 16 };

fg_expr fg_const(double number)
{
    return (fg_expr){NULL, {.number = number}};
}

double fg_value(fg_expr plain)
{
    if (fg_is_plain(plain))
        return plain.as.number;
    fg_graph_refuse(NULL,
                    "fg_value: a traced expression has no value; choose with fg_where(), not `if`");
    return NAN;
}

static bool is_whole(fg_expr e, double largest)
{
    return fg_is_plain(e) && fabs(e.as.number) <= largest && e.as.number == trunc(e.as.number);
}

static fg_expr convert(fg_expr e, fg_kind kind)
{
    const fg_kind from = fg_kind_of(e);
    if (from == kind || ((kind == FG_DOUBLE || kind == FG_WORD) && fg_is_plain(e)))
        return e;
    if (kind == FG_MASK)
        return fg_ne(e, 0);
    if (kind == FG_INT)
        return fg_to_int(e);
    return from == FG_INT ? FG_APPLY(TO_REAL, e) : fg_where(e, 1, 0);
}

static fg_ref intern_operand(fg_graph *graph, fg_expr e, fg_kind kind)
{
    if (!fg_is_plain(e))
        return fg_ref_of(e);
    const fg_node constant = {.op = FG_OP_CONSTANT, .kind = kind, .number = e.as.number};
    return fg_graph_intern(graph, constant);
}

fg_ref fg_graph_ref(fg_graph *graph, fg_expr e, fg_kind kind)
{
    if (!fg_is_plain(e) && !fg_is_in(graph, e)) {
        fg_graph_fail(graph, FG_ERR_TRACE);
        return 0;
    }
    return intern_operand(graph, convert(e, kind), kind);
}

/* The kind that an op's operands are converted to, a choice's condition aside. */
static fg_kind operand_kind(const fg_op_info *info, const fg_expr *x)
{
    for (int k = 0; k < info->arity; k++) {
        if (fg_kind_of(x[k]) == FG_DOUBLE || fg_kind_of(x[k]) == FG_WORD)
            return fg_kind_of(x[k]);
    }
    switch (info->typing) {
    case FG_ALL_REAL:
    case FG_REAL_TO_INT:
        return FG_REAL;
    case FG_LOGICAL:
        return FG_MASK;
    case FG_INTEGRAL:
    case FG_INT_TO_REAL:
    case FG_INT_TO_DOUBLE:
        return FG_INT;
    default:
        break;
    }
    fg_kind kind = FG_REAL;
    for (int k = info->typing == FG_CHOICE; k < info->arity; k++) {
        if (fg_kind_of(x[k]) == FG_INT)
            kind = FG_INT;
        else if (!is_whole(x[k], 0x1p53))
            return FG_REAL;
    }
    return kind;
}

static fg_kind kind_at(const fg_op_info *info, int k, fg_kind operands)
{
    return info->typing == FG_CHOICE && k == 0 ? FG_MASK : operands;
}

static fg_kind result_kind(const fg_op_info *info, fg_kind operands)
{
    switch (info->typing) {
    case FG_COMPARISON:
        return FG_MASK;
    case FG_REAL_TO_INT:
    case FG_DOUBLE_TO_INT:
        return FG_INT;
    case FG_INT_TO_REAL:
    case FG_DOUBLE_TO_REAL:
        return FG_REAL;
    case FG_INT_TO_DOUBLE:
        return FG_DOUBLE;
    default:
        return operands;
    }
}

/* An order that tracing cannot influence: inputs by position, then the rest, then constants. */
static uint64_t rank_of(fg_expr e)
{
    if (fg_is_plain(e))
        return UINT64_MAX;
    const fg_node *node = fg_node_of(e);
    return node->op == FG_OP_INPUT ? node->payload : node->hash;
}

static fg_expr compute(fg_op op, const fg_expr *x)
{
    if (fg_ops[op].expand)
        return fg_ops[op].expand(x);
    double numbers[FG_MAX_ARITY] = {0};
    for (int k = 0; k < fg_ops[op].arity; k++)
        numbers[k] = x[k].as.number;
    return fg_const(fg_op_eval(op, numbers));
}

static bool is_expanded_in(const fg_graph *graph, const fg_op_info *info)
{
    return info->eager || graph->expands == FG_EXPAND_ALL ||
           (graph->expands == FG_EXPAND_SLOPELESS && !info->slope && !info->flat);
}

static fg_expr build(fg_graph *graph, fg_op op, fg_kind kind, const fg_expr *operands)
{
    const fg_op_info *info = &fg_ops[op];
    fg_expr x[FG_MAX_ARITY] = {0}, simpler;
    bool all_plain = true;

    if ((op == FG_OP_TO_INT || op == FG_OP_TO_INDEX) && fg_kind_of(operands[0]) == FG_INT)
        return operands[0];
    for (int k = 0; k < info->arity; k++) {
        x[k] = convert(operands[k], kind_at(info, k, kind));
        all_plain &= fg_is_plain(x[k]);
    }
    if (all_plain)
        return compute(op, x);
    if (info->expand && (kind != FG_REAL || is_expanded_in(graph, info)))
        return info->expand(x);
    if (!graph->is_verbatim && info->commutes && rank_of(x[0]) > rank_of(x[1])) {
        const fg_expr first = x[1];
        x[1] = x[0];
        x[0] = first;
    }
    if (!graph->is_verbatim && fg_simplify(graph, op, kind, x, &simpler))
        return simpler;

    fg_node node = {.op = op, .kind = result_kind(info, kind)};
    for (int k = 0; k < info->arity; k++) {
        node.operands[k] = intern_operand(graph, x[k], kind_at(info, k, kind));
        node.level |= fg_level_of(x[k]);
    }
    const fg_ref ref = fg_graph_intern(graph, node);
    if (graph->is_users && kind == FG_REAL && (op == FG_OP_ADD || op == FG_OP_SUB))
        fg_note_written_sum(graph, ref);
    return fg_graph_expr(graph, ref);
}

fg_expr fg_graph_node(fg_graph *graph, fg_node pattern, const fg_expr *operands)
{
    const fg_op_info *info = &fg_ops[pattern.op];
    const fg_kind kind = info->typing == FG_INTEGRAL ? FG_INT : FG_REAL;
    for (int k = 0; k < info->arity && graph->status == FG_OK; k++) {
        const bool is_own = fg_is_in(graph, operands[k]);
        pattern.operands[k] = fg_graph_ref(
            graph, operands[k],
            info->kinds ? fg_kind_at(&pattern, k, is_own ? fg_kind_of(operands[k]) : kind) : kind);
        if (graph->status == FG_OK)
            pattern.level |= fg_level_of(operands[k]);
    }
    if (info->ends_loop && graph->status == FG_OK) {
        pattern.level &= ~fg_innermost_step(fg_level_of(operands[0]));
        pattern.level &= pattern.level & FG_BY_STEPS ? ~0 : ~FG_BY_STATE;
    }
    if (info->reduces_row && pattern.level & FG_BY_STEPS)
        return fg_graph_refuse(graph, "a row operation such as fg_row_sum() cannot depend on the "
                                      "index or the state of a loop: loop over fg_element() there");
    /* Even a sum of constants depends on how many there are, and so counts as one of items. */
    if (fg_reduced_indices(pattern.op))
        pattern.level = (pattern.level | FG_LEVEL_ITEM) & ~fg_reduced_indices(pattern.op);
    if (info->totals)
        pattern.level |= FG_BY_TOTALS;
    return fg_graph_expr(graph, fg_graph_intern(graph, pattern));
}

fg_expr fg_by_type(fg_graph *graph, double in_f64, double in_f32)
{
    const fg_expr x[] = {fg_const(in_f64), fg_const(in_f32)};
    return graph ? fg_graph_node(graph, (fg_node){.op = FG_OP_BY_TYPE}, x) : x[0];
}

/* A `kind` of FG_REAL leaves it to the operands. */
fg_expr fg_apply_as(fg_kind kind, fg_op op, const fg_expr *operands)
{
    if (op == FG_OP_POW && is_whole(operands[1], MAX_MULTIPLIED_POWER))
        op = FG_OP_POWI;

    const fg_op_info *info = &fg_ops[op];
    fg_graph *graph = fg_graph_of(info->arity, operands);
    if (!graph)
        return compute(op, operands);
    if (graph->status != FG_OK)
        return fg_const(NAN);
    for (int k = 0; k < info->arity; k++)
        fg_note_operand(operands[k]);
    if (info->verbatim)
        return fg_graph_node(graph, (fg_node){.op = op}, operands);
    return build(graph, op, kind == FG_REAL ? operand_kind(info, operands) : kind, operands);
}

fg_expr fg_apply(fg_op op, const fg_expr *operands)
{
    return fg_apply_as(FG_REAL, op, operands);
}

/* The public builders. The parentheses keep the macros of the same names from expanding. */
/* clang-format off */
#define PARAMETERS_1 fg_expr a
#define PARAMETERS_2 fg_expr a, fg_expr b
#define PARAMETERS_3 fg_expr a, fg_expr b, fg_expr c
#define OPERANDS_1 {a}
#define OPERANDS_2 {a, b}
#define OPERANDS_3 {a, b, c}
#define X(id, name, arity, ...) \
    fg_expr (fg_##name)(PARAMETERS_##arity) \
    { \
        return fg_apply(FG_OP_##id, (const fg_expr[FG_MAX_ARITY])OPERANDS_##arity); \
    }
FG_PUBLIC_OPS(X)
