/* Functions as formulas and as Graphviz graphs.
 *
 * A loop's index is named after its depth. Its states are printed as recurrences, such as
 * s1(j1 + 1) = 2*s1(j1), and a temporary inside it as a function of the indices. No state goes
 * backward, since a user's function has only forward derivatives of its loops. */
#include "jit/front/function.h"
#include "jit/ir/binding.h"
#include "jit/ir/infix.h"
#include "jit/ir/loops.h"
#include "src/base/base.h"

#include <string.h>

/* A longer subexpression gets a line of its own, which also bounds the printer's recursion. */
enum { MAX_NODES_PER_LINE = 40 };

typedef struct printer {
    fg_infix_printer infix;
    const fg_function *f;
    uint32_t *temporaries; /* each node's number as a temporary, or 0 if it is written in place */
    uint32_t *states;      /* each state's number */
    int underscores;       /* after a letter, to keep our names apart from those of the inputs */
} printer;

static void put_constant(fg_text *out, double number)
{
    if (isfinite(number))
        fg_text_put_number(out, number);
    else
        fg_text_put(out, isnan(number) ? "(0/0)" : number > 0 ? "(1/0)" : "(-1/0)");
}

static void put_root_name(fg_text *out, const fg_function *f, int root)
{
    int output = f->n_outputs - 1;
    while (f->outputs[output].root > root)
        output--;
    if (f->is_weighted && root == 1)
        fg_text_put(out, "weight");
    else
        fg_put_output_name(out, f, output);
    if (f->outputs[output].components)
        fg_text_printf(out, "[%d]", root - f->outputs[output].root);
}

static void put_input(fg_text *out, const fg_function *f, const fg_node *node)
{
    fg_put_name(out, f->input_names[node->input]);
    if (node->component)
        fg_text_printf(out, "[%d]", node->component - 1);
}

static void put_own_name(const printer *p, const char *letter, uint32_t number)
{
    fg_text_put(p->infix.out, letter);
    for (int i = 0; i < p->underscores; i++)
        fg_text_put(p->infix.out, "_");
    fg_text_printf(p->infix.out, "%u", number);
}

static void put_index(const printer *p, fg_level step)
{
    put_own_name(p, "j", (uint32_t)__builtin_ctz(step / FG_BY_FIRST_STEP) + 1);
}

/* Prints a name and its arguments, up to the last: that is for the level's innermost loop. */
static void open_arguments(const printer *p, const char *letter, uint32_t number, fg_level level)
{
    put_own_name(p, letter, number);
    fg_text_put(p->infix.out, "(");
    for (fg_level step = FG_BY_FIRST_STEP; step < fg_innermost_step(level); step <<= 1) {
        if (level & step) {
            put_index(p, step);
            fg_text_put(p->infix.out, ", ");
        }
    }
}

static void put_name_in_loops(const printer *p, const char *letter, uint32_t number, fg_level level)
{
    if (!(level & FG_BY_STEPS)) {
        put_own_name(p, letter, number);
        return;
    }
    open_arguments(p, letter, number, level);
    put_index(p, fg_innermost_step(level));
    fg_text_put(p->infix.out, ")");
}

static void open_state(const printer *p, fg_ref state)
{
    open_arguments(p, "s", p->states[state], p->f->graph.nodes[state].level);
}

static const fg_node *loop_under(const printer *p, fg_ref chain)
{
    return &p->f->graph.nodes[fg_loop_under(p->f->graph.nodes, chain)];
}

/* The node as people write it: 2*x, x > 0 and x != y, where the graph has x*2, 0 < x and not(==).
 */
static fg_node as_written(const printer *p, fg_ref ref)
{
    const fg_node *nodes = p->f->graph.nodes;
    fg_node node = nodes[ref];
    const fg_ref a = node.operands[0], b = node.operands[1];

    if (node.op == FG_OP_NOT && nodes[a].op == FG_OP_EQ && !p->temporaries[a]) {
        node = nodes[a];
        node.op = FG_OP_NE;
    } else if (node.op == FG_OP_MUL && nodes[b].op == FG_OP_CONSTANT) {
        node = (fg_node){.op = FG_OP_MUL, .operands = {b, a}};
    } else if ((node.op == FG_OP_LT || node.op == FG_OP_LE) && nodes[a].op == FG_OP_CONSTANT) {
        node = (fg_node){.op = node.op == FG_OP_LT ? FG_OP_GT : FG_OP_GE, .operands = {b, a}};
    }
    return node;
}

/* An index or a state is one word. */
static fg_phrase phrase_in_loop(const printer *p, const fg_node *node)
{
    if (!fg_ops[node->op].ends_loop)
        return (fg_phrase){fg_call_notation(0)};
    const fg_ref *loop = loop_under(p, node->operands[0])->operands;
    const fg_notation any = {"@(#0, #1, #2) > 0", FG_BINDS_COMPARISON};
    if (node->op != FG_OP_FINAL)
        return (fg_phrase){node->op == FG_OP_ANY_OVER ? any : fg_call_notation(3),
                           {loop[0], loop[1], node->operands[1]}};
    return (fg_phrase){{"@#0)", FG_BINDS_ATOM}, {loop[1]}};
}

static fg_phrase phrase_of(const fg_infix_printer *infix, fg_ref ref)
{
    const printer *p = (const printer *)infix;
    if (p->temporaries[ref])
        return (fg_phrase){fg_call_notation(0)};
    const fg_node node = as_written(p, ref);
    if (fg_ops[node.op].kinds)
        return phrase_in_loop(p, &node);
    fg_phrase phrase = {fg_notation_of(node.op, FG_IN_FORMULAS)};
    memcpy(phrase.operands, node.operands, sizeof phrase.operands);
    if (node.op == FG_OP_CONSTANT && signbit(node.number))
        phrase.notation.binds = FG_BINDS_UNARY;
    return phrase;
}

static void put_word(const fg_infix_printer *infix, fg_ref ref)
{
    const printer *p = (const printer *)infix;
    const fg_node *node = &p->f->graph.nodes[ref];
    const fg_op_info *info = &fg_ops[node->op];
    if (p->temporaries[ref]) {
        put_name_in_loops(p, "t", p->temporaries[ref], node->level);
    } else if (node->op == FG_OP_LOOP_INDEX) {
        put_index(p, fg_innermost_step(node->level));
    } else if (node->op == FG_OP_STATE) {
        put_name_in_loops(p, "s", p->states[ref], node->level);
    } else if (node->op == FG_OP_FINAL) {
        open_state(p, node->operands[1]);
    } else if (info->ends_loop) {
        fg_text_put(infix->out, "sum");
    } else if (node->op == FG_OP_CONSTANT) {
        put_constant(infix->out, node->number);
    } else if (fg_reads_an_input(node)) {
        put_input(infix->out, p->f, node);
    } else if (node->op == FG_OP_EXTENT) {
        fg_text_printf(infix->out, "%s(", info->name);
        put_input(infix->out, p->f, node);
        fg_text_printf(infix->out, ", %d)", node->axis == FG_LAST_AXIS ? -1 : node->axis);
    } else {
        fg_text_printf(infix->out, info->arity ? "%s" : "%s()", info->name);
    }
}

/* Ends a line that has a name on it so far. */
static void put_definition(const printer *p, fg_ref ref)
{
    fg_text_put(p->infix.out, " = ");
    fg_put_infix(&p->infix, ref, FG_BINDS_CHOICE);
    fg_text_put(p->infix.out, "\n");
}

static int underscores_needed(const fg_function *f)
{
    int needed = 0;
    for (int i = 0; i < f->n_inputs; i++) {
        const char *name = f->input_names[i];
        const int own = name[0] && strchr(f->usage.has_loops ? "tsj" : "t", name[0])
                            ? (int)strspn(name + 1, "_")
                            : -1;
        if (own >= needed && strspn(name + 1 + own, "0123456789") > 0)
            needed = own + 1;
    }
    return needed;
}

static void put_recurrence(const printer *p, const fg_node *step)
{
    fg_text *out = p->infix.out;
    const fg_node *state = &p->f->graph.nodes[step->operands[1]];
    open_state(p, step->operands[1]);
    fg_text_put(out, "0)");
    put_definition(p, state->operands[1]);
    open_state(p, step->operands[1]);
    put_index(p, fg_innermost_step(state->level));
    fg_text_put(out, " + 1)");
    put_definition(p, step->operands[2]);
}

static uint32_t size_of(const printer *p, fg_ref ref, const uint32_t *sizes)
{
    const fg_phrase phrase = phrase_of(&p->infix, ref);
    const fg_node node = as_written(p, ref);
    const int arity = !fg_ops[node.op].kinds       ? fg_ops[node.op].arity
                      : !fg_ops[node.op].ends_loop ? 0
                      : node.op == FG_OP_FINAL     ? 1
                                                   : 3;
    uint32_t size = 1;
    for (int k = 0; k < arity; k++)
        size += sizes[phrase.operands[k]];
    return size;
}

/* Names and prints the nodes that are used twice or have grown long. Inside a loop only the long
 * ones get a name, so that a short sum stays a formula that can be parsed. */
static void put_temporaries(printer *p, const uint32_t *uses, uint32_t *sizes)
{
    uint32_t count = 0, n_states = 0;
    for (fg_ref ref = 0; ref < p->f->graph.count; ref++) {
        const fg_node *node = &p->f->graph.nodes[ref];
        if (node->op == FG_OP_STATE)
            p->states[ref] = ++n_states;
        if (node->op == FG_OP_STEP)
            put_recurrence(p, node);
        sizes[ref] = size_of(p, ref, sizes);
        const bool is_repeated = uses[ref] > 1 && !(node->level & FG_BY_STEPS);
        if (sizes[ref] == 1 || (!is_repeated && sizes[ref] <= MAX_NODES_PER_LINE))
            continue;
        sizes[ref] = 1;
        put_name_in_loops(p, "t", ++count, node->level);
        put_definition(p, ref);
        p->temporaries[ref] = count;
    }
}

static fg_status print_formulas(fg_text *out, const fg_function *f)
{
    printer p = {{out, phrase_of, put_word},
                 f,
                 fg_allocate(f->graph.count, sizeof(uint32_t)),
                 fg_allocate(f->graph.count, sizeof(uint32_t)),
                 underscores_needed(f)};
    uint32_t *uses = fg_count_uses(fg_function_rooted(f));
    uint32_t *sizes = fg_allocate(f->graph.count, sizeof *sizes);
    const bool allocated = p.temporaries && p.states && uses && sizes;

    if (allocated) {
        put_temporaries(&p, uses, sizes);
        for (int i = 0; i < f->n_roots; i++) {
            put_root_name(out, f, i);
            put_definition(&p, f->roots[i]);
        }
    }
    fg_free(p.temporaries);
    fg_free(p.states);
    fg_free(uses);
    fg_free(sizes);
    return allocated ? FG_OK : FG_ERR_NOMEM;
}

/* Consumes the label. */
static void put_vertex(fg_text *out, char group, uint32_t number, fg_text *label, const char *shape)
{
    fg_text_printf(out, "    %c%u [shape=%s, label=\"", group, number, shape);
    for (size_t i = 0; i < label->length; i++) {
        const char c = label->data[i];
        fg_text_put(out, c == '"' || c == '\\' ? "\\" : "");
        fg_text_append(out, &c, 1);
        fg_text_put(out, c == '&' ? "amp;" : "");
    }
    fg_text_put(out, "\"];\n");
    out->failed |= label->failed;
    fg_text_free(label);
}

static void print_graphviz(fg_text *out, const fg_function *f)
{
    fg_text label = {0};
    fg_text_put(out, "digraph fusegrad {\n");
    for (fg_ref ref = 0; ref < f->graph.count; ref++) {
        const fg_node *node = &f->graph.nodes[ref];
        const fg_op_info *info = &fg_ops[node->op];
        if (node->op == FG_OP_CONSTANT)
            put_constant(&label, node->number);
        else
            fg_text_put(&label, node->op == FG_OP_INPUT ? f->input_names[node->input] : info->name);
        if (node->op == FG_OP_TAKE || node->op == FG_OP_ELEMENT || node->op == FG_OP_EXTENT)
            fg_text_printf(&label, " %s", f->input_names[node->input]);
        if (fg_reads_an_input(node) && node->component)
            fg_text_printf(&label, "[%d]", node->component - 1);
        put_vertex(out, 'n', ref, &label, info->arity ? "ellipse" : "box");
        for (int k = 0; k < info->arity; k++) {
            fg_text_printf(out, "    n%u -> n%u", node->operands[k], ref);
            if (info->arity > 1 && !info->commutes)
                fg_text_printf(out, " [label=%d]", k + 1);
            fg_text_put(out, ";\n");
        }
    }
    for (int i = 0; i < f->n_roots; i++) {
        put_root_name(&label, f, i);
        put_vertex(out, 'o', (uint32_t)i, &label, "doubleoctagon");
        fg_text_printf(out, "    n%u -> o%d;\n", f->roots[i], i);
    }
    fg_text_put(out, "}\n");
}

/* A count as the user gave it, from before it was checked and held above 0. */
static fg_expr plain_count(fg_expr count)
{
    if (!fg_is_op(count, FG_OP_CHECKED) ||
        fg_node_of(count)->checked_input != FG_FAULT_OF_COUNT - 1)
        return count;
    const fg_expr held = fg_operand(count, 0);
    return fg_is_op(held, FG_OP_WHERE) ? fg_operand(held, 2) : held;
}

/* Leaves out what only bears on shapes, on higher derivatives or on infinite values, and on the
 * steps that an item takes for its neighbours' sake. Each next value and term is masked, so the
 * condition that ends a loop early need not show either. */
static fg_expr without_bookkeeping(const fg_visit *visit)
{
    switch (visit->node->op) {
    case FG_OP_GUARD:
        return visit->operands[2];
    case FG_OP_RUNS:
        return fg_const(1);
    case FG_OP_LOOP:
        return fg_new_chain(visit->operands[0], plain_count(visit->operands[1]), fg_const(1));
    case FG_OP_ANCHOR:
    case FG_OP_BY_TYPE:
    case FG_OP_KEEP:
    case FG_OP_RESULT:
    case FG_OP_RULE:
        return visit->operands[0];
    default:
        return fg_rebuild_same(visit);
    }
}

static fg_status print(fg_text *out, const fg_function *f, fg_format format)
{
    fg_ref roots[FG_MAX_OUTPUTS];
    fg_function shown = {.n_inputs = f->n_inputs,
                         .n_outputs = f->n_outputs,
                         .outputs = f->outputs,
                         .roots = roots,
                         .n_roots = f->n_roots,
                         .is_weighted = f->is_weighted,
                         .usage.has_loops = f->usage.has_loops,
                         .input_names = f->input_names,
                         .output_names = f->output_names};
    fg_graph graph;
    fg_graph_open(&graph, FG_MAX_DERIVED_NODES);
    fg_status status = fg_rebuild(&graph, roots, fg_function_rooted(f), without_bookkeeping, NULL);
    if (status == FG_OK)
        status = fg_canonicalize(&shown.graph, roots, (fg_rooted){&graph, roots, f->n_roots});
    if (status == FG_OK && format == FG_FORMAT_FORMULAS)
        status = print_formulas(out, &shown);
    else if (status == FG_OK)
        print_graphviz(out, &shown);
    fg_graph_free(&shown.graph);
    fg_graph_free(&graph);
    return status;
}

fg_status fg_function_format(char **out, const fg_function *f, fg_format format)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(f);
    if (format != FG_FORMAT_FORMULAS && format != FG_FORMAT_GRAPHVIZ)
        return FG_FAIL(FG_ERR_ARGUMENT, "%d is not a format", (int)format);
    fg_text text = {0};
    return fg_text_release(out, &text, print(&text, f, format));
}
