#include "jit/lower/specialize.h"

#include "jit/autodiff/differentiate.h"
#include "jit/lower/origin.h"
#include "src/base/base.h"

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
                                              fg_scope_level(parameter.scope), slot));
}

static fg_expr value_of(const fg_specialized *s, fg_role role, int position, int qualifier)
{
    return fg_parameter_value(s, fg_qualified_slot(s->signature, role, position, qualifier));
}

/* A read is never shared, whatever its key, since its gradient is a term for each item or row. */
static fg_level level_of_site(const fg_signature *signature, int site)
{
    if (signature->is_tile_callback) /* It computes no table's gradient. */
        return FG_LEVEL_SHARED;
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter parameter = signature->parameters[slot];
        if (parameter.role == FG_ROLE_KEY && parameter.site == site)
            return fg_scope_level(parameter.scope);
    }
    return FG_BY_CALL | fg_loops_of(signature).indices[0];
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

fg_expr fg_dense_offset(const fg_specialized *s, int slot, fg_expr key)
{
    const fg_parameter own = s->signature->parameters[slot];
    const fg_expr offset = fg_mul(key, value_of(s, FG_ROLE_STRIDE, own.position, own.role));
    const int start =
        fg_qualified_slot(s->signature, FG_ROLE_INDEX, own.position, FG_INDEX_ELEMENTS + own.role);
    return start < 0 ? offset : fg_add(fg_parameter_value(s, start), offset);
}

/* As with a site, no read is shared. */
fg_expr fg_dense_value(const fg_specialized *s, int slot, fg_expr key)
{
    const fg_parameter own = s->signature->parameters[slot];
    const fg_node take = {FG_OP_TAKE, kind_of(own),
                          FG_BY_CALL | fg_loops_of(s->signature).indices[0],
                          .slot = (uint32_t)slot};
    const fg_expr offset = fg_dense_offset(s, slot, key);
    return as_traced(own, fg_graph_node(s->graph, take, &offset));
}

static int input_slot(const fg_specialized *s, const fg_node *node)
{
    return fg_slot_of(s->signature, FG_ROLE_INPUT, (int)node->input, fg_width(node->component) - 1);
}

static fg_expr take(fg_specialized *s, const fg_node *node, fg_expr key)
{
    if (s->f->usage.inputs[node->input].is_dense) {
        const fg_dense_read read = {input_slot(s, node), key};
        if (FG_APPEND(s->dense_reads, read) != FG_OK)
            fg_graph_fail(s->graph, FG_ERR_NOMEM);
        return fg_dense_value(s, read.slot, key);
    }
    int site = 0;
    while (s->f->usage.sites[site].table != (int)node->input ||
           s->f->usage.sites[site].key != node->operands[0])
        site++;
    s->keys[site] = key;
    return fg_table_value(s, input_slot(s, node), site);
}

static const fg_batch_sum *row_items(const fg_specialized *s)
{
    return &s->batch.sums[1];
}

static fg_expr gradient_in_row(const fg_specialized *s, fg_expr y, fg_expr x)
{
    const fg_batch row = {{1, {FG_BY_ITEM}}, {*row_items(s)}, .is_differentiated_again = true};
    fg_derivative slope = {x, fg_const(0)};
    if (fg_kind_of(x) == FG_REAL)
        fg_pull_back(s->graph, &row, 1, &(fg_derivative){y, fg_const(1), !fg_is_per_item(y)}, 1,
                     &slope);
    /* Each item has a slope of its own, even if all those of a row are alike. */
    return fg_is_outer(slope.value, x) ? fg_anchor(slope.value, x) : slope.value;
}

static fg_expr leaf(const fg_visit *visit, int slot, fg_expr value)
{
    const fg_specialized *s = visit->context;
    s->forms[visit->ref] = fg_exact_leaf(value, s->signature->parameters[slot]);
    return value;
}

static fg_expr parameter_leaf(const fg_visit *visit, int slot)
{
    return leaf(visit, slot, fg_parameter_value(visit->context, slot));
}

static fg_expr shape_leaf(const fg_visit *visit, fg_role role, int position, int qualifier)
{
    const fg_specialized *s = visit->context;
    return parameter_leaf(visit, fg_qualified_slot(s->signature, role, position, qualifier));
}

static fg_expr reduce_row(const fg_visit *visit)
{
    const fg_specialized *s = visit->context;
    const fg_expr term = visit->operands[0];
    if (!s->is_per_item[visit->node->operands[0]])
        return fg_graph_refuse(s->graph, "a row operation such as fg_row_sum() was given a scalar: "
                                         "a value that is the same all along its row");
    s->forms[visit->ref].origin = FG_FROM_REAL;
    if (fg_is_per_item(term))
        return fg_rebuild_same(visit);
    /* Simplifying has made all the row's terms the same. */
    if (visit->node->op == FG_OP_ROW_MAX)
        return row_items(s)->is_empty ? fg_const(-INFINITY) : term;
    return row_items(s)->is_empty ? fg_const(0) : fg_mul(term, row_items(s)->count);
}

/* An index now depends on nothing else, so an inner loop may turn out to lie outside an outer one.
 */
static fg_expr loop_node(const fg_visit *visit)
{
    const fg_specialized *s = visit->context;
    const fg_expr *x = visit->operands;
    fg_node node = *visit->node;
    if (node.op == FG_OP_RUNS)
        return fg_level_of(x[1]) & (FG_LOOP_INDICES | FG_BY_STATE) ? fg_lt(x[0], x[1])
                                                                   : fg_const(1);
    node.level = node.op == FG_OP_LOOP_INDEX ? FG_BY_CALL | fg_innermost_step(node.level)
                 : node.op == FG_OP_STATE    ? FG_BY_STATE
                                             : FG_LEVEL_CONSTANT;
    fg_visit own = *visit;
    own.node = &node;
    const fg_expr e = fg_rebuild_same(&own);
    const fg_parameter like = {.role = node.op == FG_OP_LOOP_INDEX ? FG_ROLE_INDEX : FG_ROLE_INPUT,
                               .scope = FG_SCOPE_ITEM,
                               .dtype = node.kind == FG_INT ? FG_I64 : FG_F64};
    s->forms[visit->ref] = fg_exact_leaf(e, like);
    return e;
}

static fg_expr specialize(const fg_visit *visit)
{
    fg_specialized *s = visit->context;
    const fg_expr *x = visit->operands;
    fg_node node = *visit->node;

    switch (node.op) {
    case FG_OP_INPUT:
        return parameter_leaf(visit, input_slot(s, &node));
    case FG_OP_POSITION:
        return shape_leaf(visit, FG_ROLE_INDEX, 0, FG_INDEX_ITEM);
    case FG_OP_COLUMN:
        return shape_leaf(visit, FG_ROLE_INDEX, 0, FG_INDEX_COLUMN);
    case FG_OP_COLUMNS:
        return shape_leaf(visit, FG_ROLE_COLUMNS, 0, 0);
    case FG_OP_EXTENT:
        return shape_leaf(visit, FG_ROLE_EXTENT, (int)node.input, node.axis);
    case FG_OP_CHECKED:
        node.level = FG_LEVEL_CONSTANT;
        return fg_graph_node(s->graph, node, x);
    case FG_OP_MAX_STEPS:
        return shape_leaf(visit, FG_ROLE_MAX_STEPS, 0, 0);
    case FG_OP_VARIABLE:
        s->forms[visit->ref].origin = FG_FROM_REAL;
        node.level = FG_BY_CALL;
        return fg_graph_node(s->graph, node, x);
    case FG_OP_TAKE:
    case FG_OP_ELEMENT:
        return leaf(visit, input_slot(s, &node), take(s, &node, x[0]));
    case FG_OP_CUSTOM:
        if (fg_is_per_row_alone(x[0]) && fg_is_per_item(x[1]))
            return fg_graph_refuse(
                s->graph, "fg_custom() has a row's value, but an operand that changes along "
                          "the row: give each item its rule inside fg_row_sum()");
        break;
    case FG_OP_RULE:
        s->forms[visit->ref].origin = s->forms[node.operands[0]].origin;
        return fg_unroll_rule(x, 1 + s->f->usage.grad_depth);
    case FG_OP_WEIGH:
        s->unweighted_loss = x[0];
        break;
    case FG_OP_KEEP:
        s->forms[visit->ref] = s->forms[node.operands[0]];
        return x[0];
    case FG_OP_GRAD:
        s->forms[visit->ref].origin = FG_FROM_REAL;
        return gradient_in_row(s, x[0], x[1]);
    default:
        break;
    }
    if (fg_ops[node.op].kinds)
        return loop_node(visit);
    return fg_ops[node.op].reduces_row ? reduce_row(visit) : fg_rebuild_exactly(visit, s->forms);
}

/* Notes the level that a node has as it was written, before any operand is simplified away. */
static fg_expr specialize_noting_level(const fg_visit *visit)
{
    const fg_specialized *s = visit->context;
    const fg_expr e = specialize(visit);
    const fg_op op = visit->node->op;
    bool *is_per_item = &s->is_per_item[visit->ref];
    *is_per_item = fg_is_per_item(e);
    for (int k = 0; k < fg_ops[op].arity && !fg_ops[op].verbatim; k++)
        *is_per_item |= s->is_per_item[visit->node->operands[k]];
    return e;
}

/* An output of i32 or i64 takes the integer form of its value, if there is one. */
static void prefer_integer_outputs(const fg_specialized *s)
{
    for (int slot = 0; slot < s->signature->n_parameters; slot++) {
        const fg_parameter output = s->signature->parameters[slot];
        if (output.role != FG_ROLE_VALUE || !fg_is_wide_integer(output.dtype))
            continue;
        const int root = s->f->outputs[output.position].root + output.component;
        const fg_exact *form = &s->forms[s->f->roots[root]];
        if (form->is_integer && !fg_is_plain(form->integer))
            s->roots[root] = form->integer;
    }
}

static void find_batch(fg_specialized *s)
{
    const fg_signature *signature = s->signature;
    fg_batch *batch = &s->batch;
    *batch = (fg_batch){fg_loops_of(signature), {{FG_OP_TOTAL, value_of(s, FG_ROLE_COUNT, 0, 0)}}};
    if (fg_has_rows(batch))
        batch->sums[1] = (fg_batch_sum){FG_OP_ROW_SUM, value_of(s, FG_ROLE_COLUMNS, 0, 0),
                                        signature->rows_are_empty};
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_role role = signature->parameters[slot].role;
        batch->is_differentiated_again |=
            role == FG_ROLE_HESSIAN || role == FG_ROLE_GRADIENT_TANGENT;
    }
}

fg_status fg_specialize(fg_specialized *s)
{
    const fg_function *f = s->f;
    s->graph->expands = FG_EXPAND_SLOPELESS;
    find_batch(s);
    s->roots = fg_allocate((size_t)f->n_roots, sizeof *s->roots);
    s->keys = fg_allocate((size_t)f->usage.n_sites, sizeof *s->keys);
    s->forms = fg_allocate(f->graph.count, sizeof *s->forms);
    s->is_per_item = fg_allocate(f->graph.count, sizeof *s->is_per_item);
    fg_ref *roots = fg_allocate((size_t)f->n_roots, sizeof *roots);
    const fg_status status =
        s->roots && s->keys && s->forms && s->is_per_item && roots
            ? fg_rebuild(s->graph, roots, fg_function_rooted(f), specialize_noting_level, s)
            : FG_ERR_NOMEM;
    for (int i = 0; status == FG_OK && i < f->n_roots; i++)
        s->roots[i] = fg_graph_expr(s->graph, roots[i]);
    if (status == FG_OK)
        prefer_integer_outputs(s);
    fg_free(roots);
    return status;
}

void fg_specialized_free(fg_specialized *s)
{
    fg_free(s->roots);
    fg_free(s->keys);
    fg_free(s->dense_reads.at);
    fg_free(s->forms);
    fg_free(s->is_per_item);
}
