#include "jit/schedule/plan.h"

#include "jit/lower/lower.h"
#include "src/base/base.h"

#include <string.h>

/* The work of one plan. Each pass replaces `graph` and `roots` by their next form. */
typedef struct planner {
    const fg_signature *signature;
    fg_graph *graph, graphs[2];
    fg_ref *roots;
    int n_roots;
} planner;

/* Only a product with one use is fused, so that a node has the same value wherever it is used. A
 * product of a lower level is left alone, as it is computed less often than the sum. */
static bool is_fusable(const fg_visit *visit, int k, fg_level level)
{
    const fg_expr e = visit->operands[k];
    return fg_is_op(e, FG_OP_MUL) && visit->uses[visit->node->operands[k]] == 1 &&
           fg_kind_of(e) == FG_REAL && fg_level_of(e) == level;
}

static fg_expr fuse_multiply_add(const fg_visit *visit)
{
    const planner *p = visit->context;
    const fg_op op = visit->node->op;
    const fg_expr *x = visit->operands;

    if (op == FG_OP_TOTAL && p->signature->combine == FG_COMBINE_SUM &&
        is_fusable(visit, 0, FG_LEVEL_ITEM))
        return FG_APPLY(DOT, fg_operand(x[0], 0), fg_operand(x[0], 1));
    for (int k = 0; k < 2 && (op == FG_OP_ADD || op == FG_OP_SUB); k++) {
        if (!is_fusable(visit, k, visit->node->level))
            continue;
        const fg_expr a = fg_operand(x[k], 0), b = fg_operand(x[k], 1);
        if (op == FG_OP_ADD)
            return fg_fma(a, b, x[1 - k]);
        return k == 0 ? fg_fma(a, b, fg_neg(x[1])) : fg_fma(a, fg_neg(b), x[0]);
    }
    return fg_rebuild_same(visit);
}

static fg_rooted current(const planner *p)
{
    return (fg_rooted){p->graph, p->roots, p->n_roots};
}

/* Moves on to an empty graph that takes primitives alone. Gives the one before. */
static fg_rooted move_on(planner *p)
{
    const fg_rooted from = current(p);
    p->graph = &p->graphs[p->graph == &p->graphs[0]];
    fg_graph_free(p->graph);
    fg_graph_open(p->graph, FG_MAX_DERIVED_NODES);
    p->graph->expands = FG_EXPAND_ALL;
    p->graph->fast = p->signature->fast;
    p->graph->is_f32 = p->signature->dtype == FG_F32;
    return from;
}

static fg_status lower(planner *p, fg_rebuild_rule *rule)
{
    const fg_rooted from = move_on(p);
    return fg_rebuild(p->graph, p->roots, from, rule, p);
}

static fg_status expand(planner *p)
{
    if (p->signature->dtype == FG_F64)
        return lower(p, fg_rebuild_same);
    const fg_rooted from = move_on(p);
    return fg_compute_in_double(p->graph, p->roots, from, p->signature);
}

static fg_status lift_tails(planner *p)
{
    const fg_signature *signature = p->signature;
    if (signature->dtype != FG_F32 || signature->fast || signature->combine != FG_COMBINE_SUM)
        return FG_OK;
    const fg_rooted from = move_on(p);
    return fg_lift_exponentials(p->graph, p->roots, from);
}

static fg_status fuse_exp_sums(planner *p)
{
    if (!p->signature->has_rows || p->signature->rows_are_empty)
        return FG_OK;
    const fg_rooted from = move_on(p);
    return fg_fuse_exp_sums(p->graph, p->roots, from);
}

static fg_status protect_means(planner *p, fg_role count)
{
    const fg_rooted from = move_on(p);
    return fg_protect_means(p->graph, p->roots, from, p->signature, count);
}

static fg_status keep_real(planner *p)
{
    bool has_small_integers = false;
    for (int slot = 0; slot < p->signature->n_parameters; slot++)
        has_small_integers |= fg_is_small_integer(p->signature->parameters[slot].dtype);
    if (!has_small_integers)
        return FG_OK;
    const fg_rooted from = move_on(p);
    return fg_keep_small_integers_real(p->graph, p->roots, from, p->signature);
}

static fg_status run_passes(fg_program *program, planner *p, const fg_function *f,
                            unsigned rewrites)
{
    const size_t n = p->signature->n_parameters;
    program->signature = fg_allocate(1, fg_signature_bytes((int)n));
    program->results = fg_allocate(n, sizeof *program->results);
    p->roots = fg_allocate(n, sizeof *p->roots);
    if (!program->signature || !program->results || !p->roots)
        return FG_ERR_NOMEM;
    memcpy(program->signature, p->signature, fg_signature_bytes((int)n));
    for (size_t slot = 0; slot < n; slot++)
        p->n_roots += fg_is_written(p->signature->parameters[slot]);

    FG_TRY(fg_build_results(p->graph, p->roots, f, p->signature));
    FG_TRY(expand(p));
    if (rewrites & FG_FUSE_EXP_SUMS)
        FG_TRY(fuse_exp_sums(p));
    if (p->signature->has_rows)
        FG_TRY(protect_means(p, FG_ROLE_COLUMNS));
    if (p->signature->is_mean)
        FG_TRY(protect_means(p, FG_ROLE_DIVISOR));
    if (rewrites & FG_KEEP_REAL)
        FG_TRY(keep_real(p));
    if (rewrites & FG_LIFT_TAILS)
        FG_TRY(lift_tails(p));
    if (rewrites & FG_FUSE_PRODUCTS)
        FG_TRY(lower(p, fuse_multiply_add));
    return fg_sort_into_stages(program, current(p));
}

fg_status fg_plan(fg_program **out, const fg_function *f, const fg_signature *signature,
                  unsigned rewrites)
{
    *out = fg_allocate(1, sizeof **out);
    if (!*out)
        return FG_ERR_NOMEM;
    planner p = {.signature = signature};
    p.graph = &p.graphs[0];
    fg_graph_open(p.graph, FG_MAX_DERIVED_NODES);

    const fg_status status = run_passes(*out, &p, f, rewrites);
    fg_graph_free(&p.graphs[0]);
    fg_graph_free(&p.graphs[1]);
    fg_free(p.roots);
    if (status != FG_OK) {
        fg_program_free(*out);
        *out = NULL;
    }
    return status;
}

void fg_program_free(fg_program *program)
{
    if (!program)
        return;
    fg_free(program->signature);
    fg_free(program->nodes);
    fg_free(program->results);
    fg_free(program);
}

int fg_result_stage(const fg_program *program, int slot)
{
    const fg_parameter parameter = program->signature->parameters[slot];
    if (!fg_is_written(parameter))
        return -1;
    if (parameter.role == FG_ROLE_FAULT)
        return program->fault_stage;
    if (parameter.scope == FG_SCOPE_SHARED)
        return program->last_stage;
    return program->last_stage - 1 -
           (program->signature->has_rows && parameter.scope != FG_SCOPE_ROW);
}

uint32_t fg_program_cost(const fg_program *program)
{
    enum { HEAVY = 20, MEMORY = 6 };
    uint32_t cost = 1 + (uint32_t)(program->n_totals + program->n_row_reductions);
    for (const fg_node *node = program->nodes; node < program->nodes + program->n_nodes; node++) {
        if (node->level == FG_LEVEL_ITEM)
            cost += fg_ops[node->op].heavy || node->op == FG_OP_TAKE ? HEAVY : 1;
    }
    for (int slot = 0; slot < program->signature->n_parameters; slot++)
        cost += program->signature->parameters[slot].scope >= FG_SCOPE_ITEM ? MEMORY : 0;
    return cost;
}
