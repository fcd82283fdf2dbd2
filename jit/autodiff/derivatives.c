/* The public ways to a derivative as a graph: of a function, and inside a callback. */
#include "jit/autodiff/differentiate.h"
#include "jit/front/function.h"
#include "jit/ir/loops.h"
#include "src/base/base.h"

#include <fusegrad/structure.h>

#include <string.h>

static fg_expr unroll_rules(const fg_visit *visit)
{
    return visit->node->op == FG_OP_RULE ? fg_unroll_rule(visit->operands, 1)
                                         : fg_rebuild_same(visit);
}

/* Rebuilds with the ops that have no slope rule expanded. Those that the rules bring in later, such
 * as digamma, stay whole, so that they print well. */
static fg_status make_differentiable(fg_graph *into, fg_ref *roots, fg_rooted from)
{
    into->expands = FG_EXPAND_SLOPELESS;
    const fg_status status = fg_rebuild(into, roots, from, unroll_rules, NULL);
    into->expands = FG_EXPAND_NONE;
    if (status != FG_OK)
        fg_graph_fail(into, status);
    return status;
}

/* In a trace every input counts as per item, so nothing is summed. */
static const fg_batch one_item = {.is_differentiated_again = true};

/* What lies between a value and the inputs. */
typedef struct ancestry {
    bool has_rows, has_loops;
    fg_level open_steps; /* It reads states of these loops, which are still being traced. */
} ancestry;

static ancestry ancestry_of(fg_graph *graph, fg_ref root)
{
    uint32_t *uses = fg_count_uses((fg_rooted){graph, &root, 1});
    ancestry found = {0};
    if (!uses)
        fg_graph_fail(graph, FG_ERR_NOMEM);
    for (fg_ref ref = 0; uses && ref <= root; ref++) {
        const fg_node *node = &graph->nodes[ref];
        found.has_rows |= uses[ref] && fg_ops[node->op].reduces_row;
        found.has_loops |= uses[ref] && fg_ops[node->op].ends_loop;
        if (uses[ref] && node->op == FG_OP_STATE && node->kind == FG_REAL &&
            fg_is_in_open_loop(graph, ref))
            found.open_steps |= fg_innermost_step(node->level);
    }
    fg_free(uses);
    return found;
}

/* Inputs that the slope does not need must stay in use, since their use says what their axes are:
 * which ones fg_at() and fg_take() consume, and which are the rows and the columns. */
static fg_expr keep_structure(fg_graph *graph, fg_expr slope, fg_rooted before)
{
    const fg_ref root = fg_graph_ref(graph, slope, fg_kind_of(slope)), end = graph->count;
    if (graph->status != FG_OK)
        return fg_const(NAN);
    uint32_t *needed = fg_count_uses(before), *kept = fg_count_uses((fg_rooted){graph, &root, 1});
    bool is_read[FG_MAX_INPUTS] = {0};
    if (!needed || !kept)
        fg_graph_fail(graph, FG_ERR_NOMEM);
    for (fg_ref ref = 0; kept && ref < end; ref++) {
        if (kept[ref] && fg_reads_an_input(&graph->nodes[ref]))
            is_read[graph->nodes[ref].input] = true;
    }
    for (fg_ref ref = 0; needed && ref < end; ref++) {
        const fg_node node = graph->nodes[ref];
        if (!needed[ref] || !fg_reads_an_input(&node) || is_read[node.input])
            continue;
        is_read[node.input] = true;
        slope = fg_anchor(slope, fg_read_outside_loops(graph, ref));
    }
    fg_free(needed);
    fg_free(kept);
    return slope;
}

/* Whether `x` is one number of an input, and not one that has been taken further apart. */
static bool is_variable(const fg_graph *graph, fg_expr x)
{
    if (fg_is_op(x, FG_OP_VARIABLE))
        return true;
    if (fg_is_plain(x) || !fg_reads_an_input(fg_node_of(x)))
        return false;
    const fg_node *own = fg_node_of(x);
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (fg_reads_an_input(node) && node->input == own->input &&
            (node->axis > own->axis || (node->component && !own->component) ||
             (node->op == FG_OP_ELEMENT && own->op != FG_OP_ELEMENT && !own->component)))
            return false;
    }
    return true;
}

/* Forward mode leaves a loop as one that reverse mode can go through later. */
static fg_status derive_one(fg_expr *slope, fg_expr y, fg_expr x, bool has_loops)
{
    const fg_derivative seed = {has_loops ? x : y, fg_const(1)};
    fg_derivative result = {has_loops ? y : x, fg_const(NAN)};
    const fg_status status =
        (has_loops ? fg_push_forward : fg_pull_back)(x.graph, &one_item, 1, &seed, 1, &result);
    *slope = result.value;
    return status;
}

static fg_expr slope_between(fg_graph *graph, fg_ref y, fg_ref x, bool has_loops)
{
    const fg_ref written[] = {y, x};
    fg_ref roots[] = {y, x};
    if (fg_regroup(graph, 2, roots) != FG_OK ||
        make_differentiable(graph, roots, (fg_rooted){graph, roots, 2}) != FG_OK)
        return fg_const(NAN);
    fg_expr slope;
    derive_one(&slope, fg_graph_expr(graph, roots[0]), fg_graph_expr(graph, roots[1]), has_loops);
    return keep_structure(graph, slope, (fg_rooted){graph, written, 2});
}

/* It belongs to the step at hand, whatever it depends on. */
fg_expr(fg_variable)(fg_expr x)
{
    fg_graph *graph = fg_is_plain(x) ? fg_graph_innermost() : fg_graph_of(1, &x);
    if (!graph || graph->status != FG_OK)
        return graph ? fg_const(NAN) : x;
    const fg_level steps = (fg_level)((1 << graph->n_open_loops) - 1) * FG_BY_FIRST_STEP;
    fg_note_operand(x);
    return fg_graph_node(graph, (fg_node){FG_OP_VARIABLE, FG_REAL, steps, .id = ++graph->n_ids},
                         &x);
}

fg_expr(fg_grad)(fg_expr y, fg_expr x)
{
    fg_graph *graph = fg_graph_of(2, (fg_expr[]){y, x});
    if (!graph)
        return FG_FAIL(fg_const(NAN), "fg_grad needs a traced input, and was given a plain number");
    if (graph->status != FG_OK)
        return fg_const(NAN);
    if (!is_variable(graph, x))
        return fg_graph_refuse(graph, "fg_grad(y, x) needs an input as x, or one number of an "
                                      "input that fg_at() or fg_take() reads, or an fg_variable()");
    if (fg_is_op(y, FG_OP_PACK) || fg_is_op(y, FG_OP_WEIGHTED))
        return fg_graph_refuse(graph,
                               "fg_grad(y, x) needs a y from before fg_pack() or fg_weighted()");

    fg_ref roots[] = {fg_graph_ref(graph, y, FG_REAL), fg_ref_of(x)};
    if (graph->status != FG_OK)
        return fg_const(NAN);
    if (fg_has_escaped(graph, roots[0]) || fg_has_escaped(graph, roots[1]))
        return fg_refuse_escape(graph);
    const ancestry of_y = ancestry_of(graph, roots[0]);
    if (of_y.open_steps & ~fg_level_of(x))
        return fg_graph_refuse(
            graph,
            "fg_grad(y, x) is inside a loop whose state y depends on, but x is from outside: "
            "make x an fg_variable() in the body, or take the derivative after the loop");
    if (of_y.has_rows)
        return FG_APPLY(GRAD, y, x);
    const bool was_users = graph->is_users;
    graph->is_users = false;
    const fg_expr slope = slope_between(graph, roots[0], roots[1], of_y.has_loops);
    graph->is_users = was_users;
    return slope;
}

typedef struct jacobian {
    const fg_function *f;
    int n_wrt;
    const int *wrt;
    int n_columns; /* Each component of those inputs has a column. */
    fg_ref *roots;
    fg_derivative *matrix; /* Each root has a row. */
    fg_expr *outputs;
} jacobian;

static int input_at(const jacobian *j, int k)
{
    return j->wrt ? j->wrt[k] : k;
}

static int components_at(const jacobian *j, int k)
{
    return j->f->usage.inputs[input_at(j, k)].components;
}

static fg_status derive_row(const jacobian *j, fg_graph *graph, int root)
{
    fg_derivative *const row = j->matrix + (ptrdiff_t)root * j->n_columns, *entry = row;
    for (int k = 0; k < j->n_wrt; k++) {
        const fg_expr input = fg_trace_input(graph, input_at(j, k));
        for (int c = 0; c < fg_width(components_at(j, k)); c++)
            entry++->of = components_at(j, k) ? fg_at(input, c) : input;
    }
    const fg_derivative output = {fg_graph_expr(graph, j->roots[root]), fg_const(1)};
    for (entry = row; j->f->usage.has_loops && entry < row + j->n_columns; entry++) {
        FG_TRY(fg_graph_status(graph));
        FG_TRY(derive_one(&entry->value, output.of, entry->of, true));
    }
    if (j->f->usage.has_loops)
        return FG_OK;
    return fg_pull_back(graph, &one_item, 1, &output, j->n_columns, row);
}

static fg_expr value_of(const jacobian *j, fg_graph *graph, fg_output output)
{
    fg_expr values[FG_MAX_COMPONENTS];
    for (int c = 0; c < fg_width(output.components); c++)
        values[c] = fg_graph_expr(graph, j->roots[output.root + c]);
    return output.components ? fg_pack(output.components, values) : values[0];
}

/* The part of the matrix for one output and one input, as one value or row by row. */
static fg_expr block_of(const jacobian *j, fg_output output, int column, int components)
{
    fg_expr values[FG_MAX_COMPONENTS];
    const int width = fg_width(components), size = fg_width(output.components) * width;
    if (size > FG_MAX_COMPONENTS)
        return fg_graph_exceed(NULL, "a derivative would have more than FG_MAX_COMPONENTS entries");
    for (int i = 0; i < size; i++)
        values[i] = j->matrix[(output.root + i / width) * j->n_columns + column + i % width].value;
    return output.components || components ? fg_pack(size, values) : values[0];
}

static fg_status derive(const jacobian *j, fg_graph *graph)
{
    const fg_function *f = j->f;
    FG_TRY(make_differentiable(graph, j->roots, fg_function_rooted(f)));
    for (int root = 0; root < f->n_roots - f->is_weighted; root++)
        FG_TRY(derive_row(j, graph, root));

    fg_expr *next = j->outputs + f->n_outputs;
    for (int i = 0; i < f->n_outputs; i++) {
        j->outputs[i] = value_of(j, graph, f->outputs[i]);
        for (int k = 0, column = 0; k < j->n_wrt; column += fg_width(components_at(j, k++)))
            *next++ = block_of(j, f->outputs[i], column, components_at(j, k));
    }
    return FG_OK;
}

/* "df/dx", or "d(df/dx)/dy". */
static void put_slope_name(fg_text *name, const jacobian *j, int output, int k)
{
    const bool nested = j->f->output_names && strchr(j->f->output_names[output], '/');
    fg_text_put(name, nested ? "d(" : "d");
    fg_put_output_name(name, j->f, output);
    fg_text_put(name, nested ? ")/d" : "/d");
    fg_put_name(name, j->f->input_names[input_at(j, k)]);
}

static fg_status name_outputs(fg_function *derivative, const jacobian *j)
{
    derivative->output_names = fg_allocate((size_t)derivative->n_outputs, sizeof(char *));
    if (!derivative->output_names)
        return FG_ERR_NOMEM;
    char **next_slope = derivative->output_names + j->f->n_outputs;
    for (int i = 0; i < j->f->n_outputs; i++) {
        fg_text name = {0};
        fg_put_output_name(&name, j->f, i);
        FG_TRY(fg_text_release(&derivative->output_names[i], &name, FG_OK));
        for (int k = 0; k < j->n_wrt; k++) {
            fg_text slope_name = {0};
            put_slope_name(&slope_name, j, i, k);
            FG_TRY(fg_text_release(next_slope++, &slope_name, FG_OK));
        }
    }
    return FG_OK;
}

static fg_status build(fg_function **out, jacobian *j, fg_graph *graph)
{
    const fg_function *f = j->f;
    const int n_outputs = f->n_outputs * (1 + j->n_wrt);
    if (f->usage.has_row_ops)
        return FG_FAIL(FG_ERR_ARGUMENT, "a function with row operations has no Jacobian for one "
                                        "item: use fg_vjp(), fg_jvp() or fg_grad()");
    for (int k = 0; k < j->n_wrt; k++) {
        if (f->usage.inputs[input_at(j, k)].taken || f->usage.inputs[input_at(j, k)].is_dense)
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "input %d is a table, and has no Jacobian for one item: use fg_grad() "
                           "on what fg_take() gave",
                           input_at(j, k));
        j->n_columns += fg_width(components_at(j, k));
    }
    const int64_t n_values = (int64_t)(f->n_roots - f->is_weighted) * (1 + j->n_columns);
    FG_TRY(fg_check_count("values and derivatives",
                          n_values < INT32_MAX ? (int)n_values : INT32_MAX, FG_MAX_OUTPUTS));
    j->roots = fg_allocate((size_t)f->n_roots, sizeof *j->roots);
    j->matrix = fg_allocate((size_t)n_values, sizeof *j->matrix);
    j->outputs = fg_allocate((size_t)n_outputs, sizeof *j->outputs);
    if (!j->roots || !j->matrix || !j->outputs)
        return FG_ERR_NOMEM;
    FG_TRY(derive(j, graph));
    FG_TRY(fg_function_create(out, graph, f->n_inputs, (const char *const *)f->input_names,
                              n_outputs, j->outputs));
    return name_outputs(*out, j);
}

fg_status fg_function_differentiate(fg_function **out, const fg_function *f, int n_wrt,
                                    const int *wrt)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(f);
    jacobian j = {.f = f, .n_wrt = wrt ? n_wrt : f->n_inputs, .wrt = wrt};
    FG_TRY(fg_check_count("derivatives", j.n_wrt, FG_MAX_INPUTS));
    for (int k = 0; wrt && k < n_wrt; k++) {
        if (wrt[k] < 0 || wrt[k] >= f->n_inputs)
            return FG_FAIL(FG_ERR_ARGUMENT, "wrt[%d] is %d, but the function has %d inputs", k,
                           wrt[k], f->n_inputs);
    }

    fg_graph graph;
    fg_graph_open(&graph, FG_MAX_DERIVED_NODES);
    const fg_status status = build(out, &j, &graph);
    if (status != FG_OK) {
        fg_function_free(*out);
        *out = NULL;
    }
    fg_graph_free(&graph);
    fg_free(j.roots);
    fg_free(j.matrix);
    fg_free(j.outputs);
    return status;
}
