/* Keeping the tail of an f32 exponential out of the subnormal range, for as long as it is only
 * multiplied on its way into a sum.
 *
 * Intel's cores take some 170 cycles over a product with a subnormal in any lane, and the tails of
 * a few Gaussians put one in most vectors. So a tiny exp(x) is lifted by a power of two, and so are
 * its products; the multiply-add that sums one takes the factor out again. That changes a result
 * only where an op as written would have lost digits to underflow.
 *
 * A lifted value times one factor is finite, but times two it may overflow. Such a product is
 * lifted only if it reaches nothing but totals. There the back end sees the overflow, and runs the
 * pass again with FG_OP_LIFT_LIMIT at minus infinity, so that nothing is lifted. */
#include "jit/lower/lower.h"
#include "src/base/base.h"

#include <float.h>

enum { LIFT_BITS = 48 };

/* A node of the old graph. If it is lifted, it is `lifted * drop` in the new one. */
typedef struct lifting {
    bool is_summed; /* A multiple of it is summed over all items. */
    bool can_hide;  /* Its overflow could change a result and yet leave all totals finite. */
    fg_expr lifted, drop;
    double bound; /* This bounds the size of `lifted` where `drop` is not 1. */
} lifting;

static bool is_lifted(const lifting *l)
{
    return !fg_is_plain(l->drop);
}

static bool is_zero(const fg_node *node)
{
    return node->op == FG_OP_CONSTANT && node->number == 0;
}

/* Whether a node scales as its operand k does. */
static bool scales_with(const fg_node *nodes, const fg_node *node, int k)
{
    if (node->op == FG_OP_WHERE)
        return k > 0 && is_zero(&nodes[node->operands[3 - k]]);
    return node->op == FG_OP_MUL || node->op == FG_OP_NEG || (node->op == FG_OP_DIV && k == 0);
}

/* Whether a node that reads operand k is infinite or NaN whenever that is. */
static bool shows_overflow(fg_op op, int k)
{
    if (op == FG_OP_WHERE || op == FG_OP_DIV)
        return (k > 0) == (op == FG_OP_WHERE);
    return op == FG_OP_MUL || op == FG_OP_NEG || op == FG_OP_ADD || op == FG_OP_SUB ||
           op == FG_OP_FMA;
}

static void mark_hiding(fg_rooted from, lifting *liftings)
{
    for (int i = 0; i < from.n_roots; i++)
        liftings[from.roots[i]].can_hide = true;
    for (fg_ref ref = from.graph->count; ref-- > 0;) {
        const fg_node *node = &from.graph->nodes[ref];
        for (int k = 0; node->op != FG_OP_TOTAL && k < fg_ops[node->op].arity; k++)
            liftings[node->operands[k]].can_hide |=
                liftings[ref].can_hide || !shows_overflow(node->op, k);
    }
}

/* The most that a node which scales as its operand k does can multiply that by. */
static double largest_factor(const fg_visit *visit, int k)
{
    const fg_op op = visit->node->op;
    if (op != FG_OP_MUL && op != FG_OP_DIV)
        return 1;
    const fg_expr other = visit->operands[1 - k];
    if (op == FG_OP_MUL)
        return fg_is_plain(other) ? fabs(other.as.number) : FLT_MAX;
    return 1 / (fg_is_plain(other) ? fabs(other.as.number) : FLT_TRUE_MIN);
}

static void mark_summed(const fg_graph *graph, lifting *liftings)
{
    for (fg_ref ref = graph->count; ref-- > 0;) {
        const fg_node *node = &graph->nodes[ref];
        for (int k = 0; k < fg_ops[node->op].arity; k++) {
            const bool passes_on = liftings[ref].is_summed && scales_with(graph->nodes, node, k);
            if (graph->nodes[node->operands[k]].level & FG_BY_ITEM)
                liftings[node->operands[k]].is_summed |= node->op == FG_OP_TOTAL || passes_on;
        }
    }
}

static fg_expr keep(lifting *own, fg_expr lifted, fg_expr drop)
{
    own->lifted = lifted;
    own->drop = drop;
    return fg_mul(lifted, drop);
}

static fg_expr lift_exp(fg_graph *graph, lifting *own, fg_expr x)
{
    const fg_expr is_tiny =
        fg_lt(x, fg_graph_leaf(graph, FG_OP_LIFT_LIMIT, FG_REAL, FG_LEVEL_ITEM, 0));
    own->bound = ldexp(exp(FG_LIFT_BELOW), LIFT_BITS);
    return keep(own, FG_APPLY(SCALED_EXP, x, fg_where(is_tiny, LIFT_BITS, 0)),
                fg_where(is_tiny, ldexp(1, -LIFT_BITS), 1));
}

/* The node at hand is a sum or a difference, and its operand k is lifted. */
static fg_expr add_lifted(const fg_visit *visit, const lifting *term, int k)
{
    const fg_expr other = visit->operands[1 - k];
    if (visit->node->op == FG_OP_ADD)
        return fg_fma(term->lifted, term->drop, other);
    return k == 0 ? fg_fma(term->lifted, term->drop, fg_neg(other))
                  : fg_fma(term->lifted, fg_neg(term->drop), other);
}

static fg_expr lift(const fg_visit *visit)
{
    const fg_node *node = visit->node;
    lifting *liftings = visit->context, *own = &liftings[visit->ref];
    if (node->op == FG_OP_EXP && own->is_summed)
        return lift_exp(visit->into, own, visit->operands[0]);

    for (int k = fg_ops[node->op].arity; k-- > 0;) {
        const lifting *operand = &liftings[node->operands[k]];
        if (!is_lifted(operand))
            continue;
        if (node->op == FG_OP_ADD || node->op == FG_OP_SUB)
            return add_lifted(visit, operand, k);
        if (node->op == FG_OP_TOTAL)
            return FG_APPLY(DOT, operand->lifted, operand->drop);
        own->bound = operand->bound * largest_factor(visit, k);
        if (scales_with(visit->from->nodes, node, k) && (own->bound < FLT_MAX || !own->can_hide)) {
            fg_expr x[FG_MAX_ARITY] = {visit->operands[0], visit->operands[1], visit->operands[2]};
            x[k] = operand->lifted;
            return keep(own, fg_apply(node->op, x), operand->drop);
        }
    }
    return fg_rebuild_same(visit);
}

fg_status fg_lift_exponentials(fg_graph *into, fg_ref *roots, fg_rooted from)
{
    lifting *liftings = fg_allocate(from.graph->count, sizeof *liftings);
    if (!liftings)
        return FG_ERR_NOMEM;
    mark_summed(from.graph, liftings);
    mark_hiding(from, liftings);
    const fg_status status = fg_rebuild(into, roots, from, lift, liftings);
    fg_free(liftings);
    return status;
}
