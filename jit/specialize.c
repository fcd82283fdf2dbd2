#include "jit/specialize.h"

#include "jit/support/memory.h"
#include "jit/support/status.h"

int fg_slot_of(const fg_signature *signature, fg_role role, int position, int component)
{
    for (int slot = role == FG_ROLE_INPUT ? position : 0; slot < signature->n_parameters; slot++) {
        const fg_parameter p = signature->parameters[slot];
        if (p.role == role && p.position == position && p.component == component)
            return slot;
    }
    return -1;
}

static fg_level level_of(fg_scope scope)
{
    return scope == FG_SCOPE_ITEM  ? FG_LEVEL_ITEM
           : scope == FG_SCOPE_ROW ? FG_LEVEL_ROW
                                   : FG_LEVEL_SHARED;
}

static fg_kind kind_of(fg_parameter parameter)
{
    return fg_is_wide_integer(parameter.dtype) ? FG_INT : FG_REAL;
}

static fg_expr as_traced(fg_parameter parameter, fg_expr load)
{
    return fg_is_small_integer(parameter.dtype) ? FG_APPLY(SMALL_INT, load) : load;
}

fg_expr fg_parameter_value(const fg_specialized *s, int slot)
{
    const fg_parameter parameter = s->signature->parameters[slot];
    return as_traced(parameter, fg_graph_leaf(s->graph, FG_OP_INPUT, kind_of(parameter),
                                              level_of(parameter.scope), slot));
}

static fg_expr value_of(const fg_specialized *s, fg_role role, int position, int component)
{
    return fg_parameter_value(s, fg_slot_of(s->signature, role, position, component));
}

/* A read is never shared, whatever its key, since its gradient is a term for each item or row. */
static fg_level level_of_site(const fg_signature *signature, int site)
{
    if (signature->parameters[0].access == FG_SUPPLIED) /* a spliced function sums no gradient */
        return FG_LEVEL_SHARED;
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter parameter = signature->parameters[slot];
        if (parameter.role == FG_ROLE_KEY && parameter.site == site)
            return level_of(parameter.scope);
    }
    return signature->has_rows ? FG_LEVEL_ROW : FG_LEVEL_ITEM;
}

fg_expr fg_table_value(const fg_specialized *s, int slot, int site)
{
    const fg_parameter table = s->signature->parameters[slot];
    const bool has_columns = table.scope == FG_SCOPE_ITEM;
    const fg_node take = {.op = has_columns ? FG_OP_TAKE_ROW : FG_OP_TAKE,
                          .kind = kind_of(table),
                          .level = has_columns ? FG_LEVEL_ITEM : level_of_site(s->signature, site),
                          .slot = (uint32_t)slot};
    const fg_expr offset =
        fg_mul(s->keys[site], value_of(s, FG_ROLE_STRIDE, table.position, table.role));
    return as_traced(table, fg_graph_node(s->graph, take, &offset));
}

static int input_slot(const fg_specialized *s, const fg_node *node)
{
    return fg_slot_of(s->signature, FG_ROLE_INPUT, (int)node->slot, fg_width(node->component) - 1);
}

static fg_expr take(const fg_specialized *s, const fg_node *node, fg_expr key)
{
    int site = 0;
    while (s->f->usage.sites[site].table != (int)node->slot ||
           s->f->usage.sites[site].key != node->operands[0])
        site++;
    s->keys[site] = key;
    return fg_table_value(s, input_slot(s, node), site);
}

static fg_expr gradient_in_row(const fg_specialized *s, fg_expr y, fg_expr x)
{
    fg_batch row = s->batch;
    row.is_one_row = true;
    fg_derivative slope = {x, fg_const(0)};
    if (fg_kind_of(x) == FG_REAL)
        fg_pull_back(s->graph, &row, 1,
                     &(fg_derivative){y, fg_const(1), fg_level_of(y) < FG_LEVEL_ITEM}, 1, &slope);
    /* Each item has a slope of its own, even if all those of a row are alike. */
    return fg_level_of(slope.value) < fg_level_of(x) ? fg_anchor(slope.value, x) : slope.value;
}

static fg_expr unconverted(fg_expr e)
{
    return fg_is_op(e, FG_OP_TO_REAL) ? fg_operand(e, 0) : e;
}

/* A trace takes every input for a real, and converts the integers that meet it. Where it turns out
 * to be an integer too, that would round them for nothing. */
static fg_expr rebuild_keeping_integers(const fg_visit *visit)
{
    const fg_op_info *info = &fg_ops[visit->node->op];
    const bool keeps_integers =
        info->typing == FG_NUMERIC || info->typing == FG_COMPARISON || info->typing == FG_CHOICE;
    fg_expr operands[FG_MAX_ARITY] = {0};
    bool has_integer = false;
    for (int k = 0; k < info->arity; k++) {
        has_integer |= fg_kind_of(visit->operands[k]) == FG_INT;
        operands[k] = unconverted(visit->operands[k]);
    }
    return keeps_integers && has_integer ? fg_apply(visit->node->op, operands)
                                         : fg_rebuild_same(visit);
}

/* A seed passed by value must not be rounded to f32 on its way to an integer. */
static bool is_passed_by_value(const fg_specialized *s, fg_expr e)
{
    return fg_is_op(e, FG_OP_INPUT) &&
           s->signature->parameters[fg_node_of(e)->slot].scope == FG_SCOPE_NUMBER;
}

static fg_expr specialize(const fg_visit *visit)
{
    const fg_specialized *s = visit->context;
    const fg_expr *x = visit->operands;
    fg_node node = *visit->node;

    switch (node.op) {
    case FG_OP_INPUT:
        return fg_parameter_value(s, input_slot(s, &node));
    case FG_OP_POSITION:
        return value_of(s, FG_ROLE_INDEX, FG_INDEX_ITEM, 0);
    case FG_OP_COLUMN:
        return value_of(s, FG_ROLE_INDEX, FG_INDEX_COLUMN, 0);
    case FG_OP_COLUMNS:
        return s->batch.columns;
    case FG_OP_EXTENT:
        return value_of(s, FG_ROLE_EXTENT, (int)node.slot, node.axis);
    case FG_OP_CHECKED:
        node.level = FG_LEVEL_CONSTANT;
        return fg_graph_node(s->graph, node, x);
    case FG_OP_TAKE:
        return take(s, &node, x[0]);
    case FG_OP_CUSTOM:
        if (fg_level_of(x[0]) == FG_LEVEL_ROW && fg_level_of(x[1]) == FG_LEVEL_ITEM)
            return fg_graph_refuse(
                s->graph, "fg_custom() has a row's value, but an operand that changes along "
                          "the row: give each item its rule inside fg_row_sum()");
        break;
    case FG_OP_GRAD:
        return gradient_in_row(s, x[0], x[1]);
    default:
        break;
    }
    if (node.op == FG_OP_TO_INT && is_passed_by_value(s, x[0]))
        return fg_graph_leaf(s->graph, FG_OP_INPUT, FG_INT, FG_LEVEL_SHARED,
                             (int)fg_node_of(x[0])->slot);
    if (fg_ops[node.op].reduces_row && fg_level_of(x[0]) < FG_LEVEL_ITEM)
        return fg_graph_refuse(s->graph, "a row operation such as fg_row_sum() was given a scalar: "
                                         "a value that is the same all along its row");
    return rebuild_keeping_integers(visit);
}

fg_status fg_specialize(fg_specialized *s)
{
    const fg_function *f = s->f;
    s->graph->expands = FG_EXPAND_SLOPELESS;
    s->batch = (fg_batch){value_of(s, FG_ROLE_COUNT, 0, 0), .has_rows = s->signature->has_rows,
                          .rows_are_empty = s->signature->rows_are_empty};
    if (s->batch.has_rows)
        s->batch.columns = value_of(s, FG_ROLE_COLUMNS, 0, 0);

    s->roots = fg_allocate((size_t)f->n_roots, sizeof *s->roots);
    s->keys = fg_allocate((size_t)f->usage.n_sites, sizeof *s->keys);
    fg_ref *roots = fg_allocate((size_t)f->n_roots, sizeof *roots);
    const fg_status status = s->roots && s->keys && roots
                                 ? fg_rebuild(s->graph, roots, fg_function_rooted(f), specialize, s)
                                 : FG_ERR_NOMEM;
    for (int i = 0; status == FG_OK && i < f->n_roots; i++)
        s->roots[i] = unconverted(fg_graph_expr(s->graph, roots[i]));
    fg_free(roots);
    return status;
}

void fg_specialized_free(fg_specialized *s)
{
    fg_free(s->roots);
    fg_free(s->keys);
}
