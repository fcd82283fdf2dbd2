/* Evaluating one item of a function on the host, straight from its graph. */
#include "jit/front/function.h"
#include "jit/front/loops.h"
#include "jit/ir/binding.h"
#include "jit/ir/loops.h"
#include "src/base/base.h"

typedef struct evaluator {
    const fg_node *nodes;
    const double *inputs;
    fg_cell *cells;
    fg_level *needed; /* A node has a loop's step bit here if that loop's term needs it. */
} evaluator;

/* A call takes NaN and an input's fraction for bad counts. */
static int64_t to_index(const evaluator *e, fg_ref operand)
{
    const double x = e->cells[operand].real;
    if (isnan(x) || (e->nodes[operand].op == FG_OP_INPUT && x != trunc(x)))
        return FG_NAN_INDEX;
    return fg_cell_of(x, FG_INT, FG_F64).integer;
}

/* Marks what a term needs inside its loop, and gives the first such node. */
static fg_ref mark_needs(const evaluator *e, fg_level step, fg_ref term)
{
    fg_ref first = term;
    for (fg_ref ref = 0; ref < term; ref++)
        e->needed[ref] &= ~step;
    e->needed[term] |= step;
    for (fg_ref ref = term + 1; ref-- > 0;) {
        if (!(e->needed[ref] & e->nodes[ref].level & step))
            continue;
        first = ref;
        for (int k = 0; k < fg_ops[e->nodes[ref].op].arity; k++)
            e->needed[e->nodes[ref].operands[k]] |= step;
    }
    return first;
}

/* NOLINTBEGIN(misc-no-recursion): loops nest to a bounded depth */

static fg_cell value_of(const evaluator *e, fg_ref ref);

static double sum_of(const evaluator *e, const fg_node *sum)
{
    const fg_node *loop = &e->nodes[sum->operands[0]];
    const fg_ref index = loop->operands[0], term = sum->operands[1];
    const fg_level step = fg_innermost_step(loop->level);
    const int64_t count = e->cells[loop->operands[1]].integer;
    if (count < 0 || count > FG_MAX_LOOP_STEPS)
        return NAN;
    const fg_ref first = mark_needs(e, step, term);
    fg_loop_run run = {FG_SUM_OVER};
    for (; run.step < count; run.step++) {
        e->cells[index].integer = run.step;
        for (fg_ref ref = first; ref <= term; ref++) {
            if (e->needed[ref] & step && fg_innermost_step(e->nodes[ref].level) == step)
                e->cells[ref] = value_of(e, ref);
        }
        fg_reduce_plain_term(&run, e->cells[term].real);
    }
    return fg_plain_reduction(&run);
}

static fg_cell value_of(const evaluator *e, fg_ref ref)
{
    const fg_node *node = &e->nodes[ref];
    const fg_ref *x = node->operands;
    const fg_cell operands[] = {e->cells[x[0]], e->cells[x[1]], e->cells[x[2]]};
    switch (node->op) {
    case FG_OP_INPUT:
        return (fg_cell){.real = e->inputs[node->input]};
    case FG_OP_CONSTANT:
        return fg_cell_of(node->number, node->kind, FG_F64);
    case FG_OP_POSITION: /* The one item is at position 0. */
    case FG_OP_LOOP:
        return (fg_cell){.integer = 0};
    case FG_OP_LOOP_INDEX: /* Its loop has set it. */
        return e->cells[ref];
    case FG_OP_TO_INDEX:
        return (fg_cell){.integer = to_index(e, x[0])};
    case FG_OP_CHECKED: /* Only a count is checked here, and its loop does that. */
        return operands[0];
    case FG_OP_RUNS:
        return (fg_cell){.real = 1};
    case FG_OP_SUM_OVER:
        return (fg_cell){.real = sum_of(e, node)};
    case FG_OP_ANY_OVER: /* A derivative has these. */
        return (fg_cell){.real = sum_of(e, node) > 0};
    default:
        return fg_evaluate(node->op, node->kind, e->nodes[x[0]].kind, operands, FG_F64);
    }
}

/* NOLINTEND(misc-no-recursion) */

static fg_status check_function(const fg_function *f)
{
    if (fg_needs_tensors(&f->usage) || f->n_roots > f->n_outputs + f->is_weighted)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "a function with components, tables or rows needs tensors: use fg_map()");
    for (fg_ref ref = 0; ref < f->graph.count; ref++) {
        if (f->graph.nodes[ref].op == FG_OP_STATE)
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "a function with loops other than sums needs a device: use fg_map()");
    }
    return FG_OK;
}

fg_status fg_function_eval(const fg_function *f, int n_inputs, const double *inputs, int n_outputs,
                           double *outputs)
{
    FG_TRY(fg_function_check_arity(f, n_inputs, n_outputs));
    FG_REQUIRE(outputs);
    if (n_inputs > 0)
        FG_REQUIRE(inputs);
    FG_TRY(check_function(f));
    evaluator e = {f->graph.nodes, inputs,
                   fg_allocate(f->graph.count, sizeof *e.cells + sizeof *e.needed)};
    if (!e.cells)
        return FG_ERR_NOMEM;
    e.needed = (fg_level *)(e.cells + f->graph.count);
    for (fg_ref ref = 0; ref < f->graph.count; ref++) {
        if (!(e.nodes[ref].level & FG_BY_STEPS))
            e.cells[ref] = value_of(&e, ref);
    }
    for (int i = 0; i < n_outputs; i++)
        outputs[i] = e.cells[f->roots[i]].real;
    fg_free(e.cells);
    return FG_OK;
}
