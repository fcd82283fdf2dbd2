/* The public ways to a derivative as a graph: of a function, and inside a callback. */
#include "jit/autodiff/derivatives.h"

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

static fg_expr slope_between(fg_graph *graph, fg_ref y, fg_ref x, bool has_loops)
{
    const fg_ref written[] = {y, x};
    fg_ref roots[] = {y, x};
    if (fg_regroup(graph, 2, roots) != FG_OK ||
        make_differentiable(graph, roots, (fg_rooted){graph, roots, 2}) != FG_OK)
        return fg_const(NAN);
    /* Forward mode leaves a loop as one that reverse mode can go through later. */
    const fg_derivative seed = {fg_graph_expr(graph, roots[has_loops]), fg_const(1)};
    fg_derivative slope = {fg_graph_expr(graph, roots[!has_loops]), fg_const(NAN)};
    (has_loops ? fg_push_forward : fg_pull_back)(graph, &one_item, 1, &seed, 1, &slope);
    return keep_structure(graph, slope.value, (fg_rooted){graph, written, 2});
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

/* Jacobians */

typedef struct jacobian {
    const fg_function *f;
    int n_wrt;
    const int *wrt;
    const int *widths; /* Only fg_function_jacobian() has these. */
    int n_rows;        /* Each component of each output has one, */
    int n_columns;     /* and likewise for those inputs. */
    fg_ref *roots;
    fg_derivative *rows, *columns;
    fg_expr *matrix, *outputs;
} jacobian;

static int input_at(const jacobian *j, int k)
{
    return j->wrt ? j->wrt[k] : k;
}

static int components_at(const jacobian *j, int k)
{
    return j->f->usage.inputs[input_at(j, k)].components;
}

static int width_at(const jacobian *j, int k)
{
    return j->widths ? j->widths[k] : fg_width(components_at(j, k));
}

/* The input, or the one row that the item reads if it is a table. */
static fg_expr variable_at(const jacobian *j, fg_graph *graph, int k)
{
    for (fg_ref ref = graph->count; ref-- > 0;) {
        fg_node row = graph->nodes[ref];
        row.component = 0;
        if (row.op == FG_OP_TAKE && (int)row.input == input_at(j, k))
            return fg_graph_expr(graph, fg_graph_intern(graph, row));
    }
    return fg_trace_input(graph, input_at(j, k));
}

/* Reverse mode takes a sweep for each row, and forward mode one for each column. The sweeps share
 * the values and each op's slope, and the tangents of all columns go round a loop together. */
static fg_status fill_matrix(const jacobian *j, fg_graph *graph)
{
    const fg_batch batch = {.is_differentiated_again = !j->widths};
    const bool is_forward = j->f->usage.has_loops || (j->widths && j->n_columns < j->n_rows);
    for (int row = 0; !is_forward && row < j->n_rows; row++) {
        j->rows[row].value = fg_const(1);
        FG_TRY(fg_pull_back(graph, &batch, 1, &j->rows[row], j->n_columns, j->columns));
        for (int column = 0; column < j->n_columns; column++)
            j->matrix[row * j->n_columns + column] = j->columns[column].value;
    }
    for (int column = 0; is_forward && column < j->n_columns; column++) {
        j->columns[column].value = fg_const(1);
        FG_TRY(fg_push_forward(graph, &batch, 1, &j->columns[column], j->n_rows, j->rows));
        for (int row = 0; row < j->n_rows; row++)
            j->matrix[row * j->n_columns + column] = j->rows[row].value;
    }
    return FG_OK;
}

static fg_status derive(jacobian *j, fg_graph *graph)
{
    const fg_function *f = j->f;
    if (f->usage.has_row_ops)
        return FG_FAIL(FG_ERR_ARGUMENT, "a function with row operations has no Jacobian for one "
                                        "item: use fg_vjp(), fg_jvp() or fg_grad()");
    j->n_rows = f->n_roots - f->is_weighted;
    for (int k = 0; k < j->n_wrt; k++)
        j->n_columns += width_at(j, k);
    const int64_t n_values = (int64_t)j->n_rows * (1 + j->n_columns);
    FG_TRY(fg_check_count("values and derivatives", n_values, FG_MAX_OUTPUTS));
    j->roots = fg_allocate((size_t)f->n_roots, sizeof *j->roots);
    j->rows = fg_allocate((size_t)j->n_rows + (size_t)j->n_columns, sizeof *j->rows);
    j->matrix = fg_allocate((size_t)n_values, 2 * sizeof *j->matrix);
    if (!j->roots || !j->rows || !j->matrix)
        return FG_ERR_NOMEM;
    j->outputs = j->matrix + n_values;
    fg_derivative *column = j->columns = j->rows + j->n_rows;

    FG_TRY(make_differentiable(graph, j->roots, fg_function_rooted(f)));
    for (int row = 0; row < j->n_rows; row++)
        j->rows[row].of = fg_graph_expr(graph, j->roots[row]);
    for (int k = 0; k < j->n_wrt; k++) {
        const fg_expr variable = variable_at(j, graph, k);
        for (int c = 0; c < width_at(j, k); c++)
            column++->of = components_at(j, k) ? fg_at(variable, c) : variable;
    }
    return fill_matrix(j, graph);
}

/* Has `build` make a function from the matrix. */
static fg_status create(fg_function **out, jacobian j,
                        fg_status (*build)(fg_function **, const jacobian *, fg_graph *))
{
    fg_graph graph;
    fg_graph_open(&graph, FG_MAX_DERIVED_NODES);
    fg_status status = derive(&j, &graph);
    if (status == FG_OK)
        status = build(out, &j, &graph);
    if (status != FG_OK) {
        fg_function_free(*out);
        *out = NULL;
    }
    fg_graph_free(&graph);
    fg_free(j.roots);
    fg_free(j.rows);
    fg_free(j.matrix);
    return status;
}

fg_status fg_check_wrt(const fg_function *f, int n_wrt, const int *wrt)
{
    FG_TRY(fg_check_count("derivatives", n_wrt, FG_MAX_INPUTS));
    for (int k = 0; wrt && k < n_wrt; k++) {
        if (wrt[k] < 0 || wrt[k] >= f->n_inputs)
            return FG_FAIL(FG_ERR_ARGUMENT, "wrt[%d] is %d, but the function has %d inputs", k,
                           wrt[k], f->n_inputs);
    }
    return FG_OK;
}

/* As a function with an output for each block */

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
        values[i] = j->matrix[(output.root + i / width) * j->n_columns + column + i % width];
    return output.components || components ? fg_pack(size, values) : values[0];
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

static fg_status build_blocks(fg_function **out, const jacobian *j, fg_graph *graph)
{
    const fg_function *f = j->f;
    fg_expr *next = j->outputs + f->n_outputs;
    for (int i = 0; i < f->n_outputs; i++) {
        j->outputs[i] = value_of(j, graph, f->outputs[i]);
        for (int k = 0, column = 0; k < j->n_wrt; column += width_at(j, k++))
            *next++ = block_of(j, f->outputs[i], column, components_at(j, k));
    }
    FG_TRY(fg_function_create(out, graph, f->n_inputs, (const char *const *)f->input_names,
                              (int)(next - j->outputs), j->outputs));
    return name_outputs(*out, j);
}

fg_status fg_function_differentiate(fg_function **out, const fg_function *f, int n_wrt,
                                    const int *wrt)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(f);
    const jacobian j = {f, wrt ? n_wrt : f->n_inputs, wrt};
    FG_TRY(fg_check_wrt(f, j.n_wrt, wrt));
    for (int k = 0; k < j.n_wrt; k++) {
        if (f->usage.inputs[input_at(&j, k)].taken || f->usage.inputs[input_at(&j, k)].is_dense)
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "input %d is a table, and has no Jacobian for one item: use fg_grad() "
                           "on what fg_take() gave, or fg_jacobian()",
                           input_at(&j, k));
    }
    return create(out, j, build_blocks);
}

/* As one matrix */

static fg_status build_whole(fg_function **out, const jacobian *j, fg_graph *graph)
{
    const int n_entries = j->n_rows * j->n_columns;
    FG_TRY(fg_check_count("entries of a Jacobian", n_entries, FG_MAX_COMPONENTS));
    j->outputs[0] = value_of(j, graph, (fg_output){0, j->n_rows});
    j->outputs[1] = fg_pack(n_entries, j->matrix);
    return fg_function_create(out, graph, j->f->n_inputs, NULL, 2, j->outputs);
}

static fg_status check_one_row(const fg_usage *usage, int input)
{
    int n_keys = 0;
    for (int site = 0; site < usage->n_sites; site++)
        n_keys += usage->sites[site].table == input;
    if (n_keys <= 1 && !usage->inputs[input].is_dense)
        return FG_OK;
    return FG_FAIL(FG_ERR_ARGUMENT,
                   "input %d is read %s, so an item's Jacobian has no fixed columns for it: %s",
                   input,
                   usage->inputs[input].has_elements ? "by fg_element()"
                   : n_keys                          ? "at several indices"
                                                     : "at an index that changes in a loop",
                   n_keys ? "pass it once for each index" : "use fg_vjp() or fg_jvp()");
}

fg_status fg_function_jacobian(const fg_function **out, const fg_function *f, int n_wrt,
                               const int *wrt, const int *widths)
{
    const size_t bytes = (size_t)n_wrt * sizeof *wrt;
    const fg_key parts[] = {fg_key_of(wrt, bytes), fg_key_of(widths, bytes)};
    const fg_key recipe = fg_key_of(parts, sizeof parts);
    for (*out = f->derived; *out; *out = (*out)->derived) {
        if (memcmp(&(*out)->recipe, &recipe, sizeof recipe) == 0)
            return FG_OK;
    }
    for (int k = 0; k < n_wrt; k++)
        FG_TRY(check_one_row(&f->usage, wrt[k]));
    fg_function *made = NULL, *first = f->derived;
    FG_TRY(create(&made, (jacobian){f, n_wrt, wrt, widths}, build_whole));
    made->recipe = recipe;
    do
        made->derived = first;
    while (!atomic_compare_exchange_weak(&((fg_function *)f)->derived, &first, made));
    *out = made;
    return FG_OK;
}
