/* The order of the passes over a call's graph. Each copies what is live into a new graph. */
#include "jit/lower/lower.h"

/* Only a product with one use is fused, so that a node has the same value wherever it is used. A
 * product of an outer level is left alone, as it is computed less often than the sum. */
static bool is_fusable(const fg_visit *visit, int k, fg_level level)
{
    const fg_expr e = visit->operands[k];
    const fg_level step = fg_innermost_step(level);
    return fg_is_op(e, FG_OP_MUL) && visit->uses[visit->node->operands[k]] == 1 &&
           fg_kind_of(e) == FG_REAL && (step ? fg_level_of(e) & step : fg_level_of(e) == level);
}

static fg_expr fuse_multiply_add(const fg_visit *visit)
{
    const fg_lowering *l = visit->context;
    const fg_op op = visit->node->op;
    const fg_expr *x = visit->operands;

    if (op == FG_OP_TOTAL && l->signature->combine == FG_COMBINE_SUM &&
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

typedef fg_status graph_pass(fg_lowering *l, fg_graph *into, fg_rooted from);

static fg_status expand(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return l->signature->dtype == FG_F64 ? fg_rebuild(into, l->roots, from, fg_rebuild_same, NULL)
                                         : fg_compute_in_double(into, l->roots, from, l->signature);
}

static fg_status drop_idle_states(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_drop_idle_states(into, l->roots, from);
}

static fg_status fuse_exp_sums(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_fuse_exp_sums(into, l->roots, from);
}

static fg_status protect_row_means(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_protect_means(into, l->roots, from, l->signature, FG_ROLE_COLUMNS);
}

static fg_status protect_mean(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_protect_means(into, l->roots, from, l->signature, FG_ROLE_DIVISOR);
}

static fg_status keep_real(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_keep_small_integers_real(into, l->roots, from, l->signature);
}

static fg_status lift_tails(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_lift_exponentials(into, l->roots, from);
}

static fg_status fuse_products(fg_lowering *l, fg_graph *into, fg_rooted from)
{
    return fg_rebuild(into, l->roots, from, fuse_multiply_add, l);
}

/* The two graphs take turns. From the first pass on, they take primitives alone. */
static fg_status run_pass(fg_lowering *l, graph_pass *pass, const char *name)
{
    const fg_rooted from = l->results;
    fg_graph *into = &l->graphs[from.graph == &l->graphs[0]];
    fg_graph_free(into);
    fg_graph_open(into, FG_MAX_DERIVED_NODES);
    into->expands = FG_EXPAND_ALL;
    into->fast = l->signature->fast;
    into->is_f32 = l->signature->dtype == FG_F32;
    l->results.graph = into;
    FG_TRY(pass(l, into, from));
    return fg_verify_graph(l->results, name);
}

static void show(const fg_lowering *l, const char *heading)
{
    if (!l->dump)
        return;
    fg_text_put(l->dump, heading);
    fg_dump_graph(l->dump, l->results);
}

static fg_status build_results(fg_lowering *l)
{
    const fg_signature *signature = l->signature;
    l->roots = fg_allocate(signature->n_parameters, sizeof *l->roots);
    if (!l->roots)
        return FG_ERR_NOMEM;
    l->results = (fg_rooted){&l->graphs[0], l->roots};
    for (int slot = 0; slot < signature->n_parameters; slot++)
        l->results.n_roots += fg_is_written(signature->parameters[slot]);
    fg_graph_open(&l->graphs[0], FG_MAX_DERIVED_NODES);
    FG_TRY(fg_build_results(&l->graphs[0], l->roots, l->f, signature));
    return fg_verify_graph(l->results, "differentiate");
}

static bool has_small_integers(const fg_signature *signature)
{
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        if (fg_is_small_integer(signature->parameters[slot].dtype))
            return true;
    }
    return false;
}

fg_status fg_lower(fg_lowering *l)
{
    const fg_signature *s = l->signature;
    const bool has_loops = l->f->usage.has_loops;
    const bool can_lift =
        s->dtype == FG_F32 && !s->fast && s->combine == FG_COMBINE_SUM && !has_loops;
    const struct {
        graph_pass *run;
        const char *name;
        bool applies;
    } passes[] = {
        {expand, "expand composites", true},
        {drop_idle_states, "drop idle states", has_loops},
        {drop_idle_states, "drop the states that those kept busy", has_loops},
        {fuse_exp_sums, "fuse exp sums",
         l->rewrites & FG_FUSE_EXP_SUMS && s->has_rows && !s->rows_are_empty},
        {protect_row_means, "protect row means", s->has_rows},
        {protect_mean, "protect mean", s->is_mean},
        {keep_real, "keep real", l->rewrites & FG_KEEP_REAL && has_small_integers(s)},
        {lift_tails, "lift tails", l->rewrites & FG_LIFT_TAILS && can_lift},
        {fuse_products, "fuse products", l->rewrites & FG_FUSE_PRODUCTS},
    };

    FG_TRY(build_results(l));
    show(l, "\n# after specialize and differentiate\n");
    for (size_t i = 0; i < sizeof passes / sizeof *passes; i++) {
        if (passes[i].applies)
            FG_TRY(run_pass(l, passes[i].run, passes[i].name));
    }
    show(l, "\n# after lower\n");
    return FG_OK;
}

void fg_lowering_free(fg_lowering *l)
{
    fg_graph_free(&l->graphs[0]);
    fg_graph_free(&l->graphs[1]);
    fg_free(l->roots);
}
