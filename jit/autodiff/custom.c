/* Custom rules whose slopes are written in terms of their own result, as a root's are.
 *
 * A graph has no cycles, so the slopes hold an FG_OP_RESULT in the result's place, and an
 * FG_OP_RULE closes the rule. Each unrolling puts the rule in that place, and makes one more order
 * right. */
#include "jit/autodiff/differentiate.h"
#include "jit/front/usage.h"
#include "jit/ir/rebuild.h"
#include "src/base/base.h"

/* A node's part in a substitution. */
typedef struct entry {
    enum { UNSEEN, NEEDED, KEPT, REPLACED } state;
    fg_expr replacement;
} entry;

/* It covers the nodes from `first` on, since no earlier one can depend on what is replaced. */
typedef struct substitution {
    fg_graph *graph;
    fg_ref first, end;
    entry *entries;
} substitution;

static bool begin(substitution *s, fg_graph *graph, fg_ref first, fg_ref end)
{
    *s = (substitution){graph, first, end, fg_allocate(end - first, sizeof *s->entries)};
    if (!s->entries)
        fg_graph_fail(graph, FG_ERR_NOMEM);
    return s->entries;
}

/* NULL for an expression that is not covered. */
static entry *entry_of(const substitution *s, fg_expr e)
{
    const bool is_covered =
        fg_is_in(s->graph, e) && fg_ref_of(e) >= s->first && fg_ref_of(e) < s->end;
    return is_covered ? &s->entries[fg_ref_of(e) - s->first] : NULL;
}

static void set(const substitution *s, fg_expr e, entry value)
{
    entry *own = entry_of(s, e);
    if (own && own->state == UNSEEN)
        *own = value;
}

static fg_expr substituted(const substitution *s, fg_expr e)
{
    const entry *own = entry_of(s, e);
    return own && own->state == REPLACED ? own->replacement : e;
}

/* A replacement differs only in its slope. And a rule's FG_OP_RESULT is that rule's own. */
static bool is_opaque(const substitution *s, fg_expr e)
{
    const entry *result = fg_is_op(e, FG_OP_RULE) ? entry_of(s, fg_operand(e, 1)) : NULL;
    return fg_ops[fg_node_of(e)->op].flat || (result && result->state == REPLACED);
}

static void rebuild(const substitution *s, fg_ref ref)
{
    const fg_node node = s->graph->nodes[ref];
    fg_expr x[FG_MAX_ARITY] = {0};
    bool changes = false;
    for (int k = 0; k < fg_ops[node.op].arity; k++) {
        const fg_expr operand = fg_graph_expr(s->graph, node.operands[k]);
        x[k] = substituted(s, operand);
        changes |= !fg_is_same(x[k], operand);
    }
    if (changes && (node.op == FG_OP_STATE || node.op == FG_OP_STEP))
        fg_graph_refuse(s->graph, "fg_custom() has a slope that takes the rule's own value through "
                                  "the state of a loop");
    else if (changes)
        s->entries[ref - s->first] =
            (entry){REPLACED, fg_rebuild_same(&(fg_visit){s->graph, s->graph, ref, &node, x})};
}

/* Carries the replacements up to the entries that are NEEDED. */
static void propagate(const substitution *s)
{
    for (fg_ref ref = s->end; ref-- > s->first && s->graph->status == FG_OK;) {
        const fg_expr e = fg_graph_expr(s->graph, ref);
        entry *own = &s->entries[ref - s->first];
        if (own->state == NEEDED && is_opaque(s, e))
            own->state = KEPT;
        for (int k = 0; own->state == NEEDED && k < fg_ops[fg_node_of(e)->op].arity; k++)
            set(s, fg_operand(e, k), (entry){NEEDED});
    }
    s->graph->n_copies++;
    for (fg_ref ref = s->first; ref < s->end && s->graph->status == FG_OK; ref++) {
        if (s->entries[ref - s->first].state == NEEDED)
            rebuild(s, ref);
    }
    s->graph->n_copies--;
}

/* The links of the rule, with `rule` for `result` in their slopes. */
static fg_expr unroll(fg_expr links, fg_expr result, fg_expr rule)
{
    substitution s;
    if (fg_is_plain(links) || fg_is_plain(result) || fg_ref_of(links) < fg_ref_of(result) ||
        !begin(&s, links.graph, fg_ref_of(result), fg_ref_of(links) + 1))
        return links;
    set(&s, result, (entry){REPLACED, rule});
    set(&s, links, (entry){NEEDED});
    propagate(&s);
    links = substituted(&s, links);
    fg_free(s.entries);
    return links;
}

fg_expr fg_unroll_rule(const fg_expr *x, int times)
{
    fg_expr rule = fg_apply(FG_OP_RULE, x);
    for (int i = 0; i < times; i++)
        rule = unroll(x[0], x[1], rule);
    return rule;
}

static fg_expr link_all(fg_expr value, int n, const fg_expr *operands, const fg_expr *slopes,
                        const substitution *s)
{
    fg_expr links = fg_stop_gradient(value);
    for (int k = 0; k < n; k++)
        links = FG_APPLY(CUSTOM, links, operands[k], s ? substituted(s, slopes[k]) : slopes[k]);
    return links;
}

static bool is_computed(fg_expr e)
{
    return !fg_is_plain(e) && !fg_reads_an_input(fg_node_of(e));
}

/* The builders turn -value into another node than its negation, and take a negation off a value
 * that they multiply. So the slopes may hold `opposite` and not the value. */
static fg_expr close_rule(fg_graph *graph, fg_expr value, int n, const fg_expr *operands,
                          const fg_expr *slopes)
{
    const fg_expr opposite = fg_neg(value), result = FG_APPLY(RESULT, value);
    const bool is_older = is_computed(opposite) && fg_ref_of(opposite) < fg_ref_of(value);
    substitution s;
    if (graph->status != FG_OK ||
        !begin(&s, graph, fg_ref_of(is_older ? opposite : value), graph->count))
        return fg_const(NAN);
    for (int k = 0; k < n; k++)
        set(&s, operands[k], (entry){KEPT});
    set(&s, value, (entry){REPLACED, result});
    if (is_computed(opposite) && entry_of(&s, value)->state == REPLACED)
        set(&s, opposite, (entry){REPLACED, fg_neg(result)});
    bool has_result = false;
    for (int k = 0; k < n; k++)
        set(&s, slopes[k], (entry){NEEDED});
    propagate(&s);
    for (int k = 0; k < n; k++)
        has_result |= !fg_is_same(substituted(&s, slopes[k]), slopes[k]);
    const fg_expr links = link_all(value, n, operands, slopes, &s);
    fg_free(s.entries);
    return has_result ? FG_APPLY(RULE, links, result) : links;
}

fg_expr(fg_custom)(fg_expr value, int n_operands, const fg_expr *operands, const fg_expr *slopes)
{
    fg_graph *graph = fg_graph_of(1, &value);
    if (n_operands < 0 || (n_operands > 0 && (!operands || !slopes)))
        return fg_graph_refuse(graph, "fg_custom() needs an operand and a slope for each count");
    if (graph && graph->status == FG_OK)
        value = fg_graph_expr(graph, fg_graph_ref(graph, value, FG_REAL));
    return graph && graph->status == FG_OK && is_computed(value)
               ? close_rule(graph, value, n_operands, operands, slopes)
               : link_all(value, n_operands, operands, slopes, NULL);
}
