#include "fusegrad/structure.h"
#include "jit/front/function.h"
#include "jit/ir/rebuild.h"
#include "src/base/base.h"

#include <float.h>
#include <string.h>

/* How far down the graph a maximum and anything else are looked for, and how many nested logaddexp
 * are regrouped. */
enum { MAX_SHIFT_DEPTH = 8, MAX_DEPTH = 4, MAX_NESTING = 3 };

/* No finite logarithm is larger. */
static const double MAX_OFFSET = 745;

/* A value as large + small. */
typedef struct parts {
    fg_expr large, small;
} parts;

static bool is_sum(fg_expr e)
{
    return fg_is_op(e, FG_OP_ADD) || fg_is_op(e, FG_OP_SUB);
}

static bool is_scaling(fg_expr e)
{
    return fg_is_op(e, FG_OP_MUL) || fg_is_op(e, FG_OP_DIV);
}

static bool is_log(fg_expr e)
{
    return fg_is_op(e, FG_OP_LOG) || fg_is_op(e, FG_OP_LOG1P);
}

/* An operand of a sum, with its sign. */
static fg_expr term_of(fg_expr sum, int k)
{
    return k == 1 && fg_is_op(sum, FG_OP_SUB) ? fg_neg(fg_operand(sum, k)) : fg_operand(sum, k);
}

/* Whether it is a constant between 0 and 1 times its first operand. */
static bool is_share(fg_expr e)
{
    if (!fg_is_op(e, FG_OP_MUL) || !fg_is_plain(fg_operand(e, 1)))
        return false;
    return fg_operand(e, 1).as.number > 0 && fg_operand(e, 1).as.number < 1;
}

/* How many leading operands pass their size on to it. */
static int count_carriers(fg_expr e)
{
    if (fg_is_plain(e))
        return 0;
    const fg_op op = fg_node_of(e)->op;
    if (is_sum(e) || op == FG_OP_MUL || op == FG_OP_WHERE)
        return 2;
    return op == FG_OP_DIV || op == FG_OP_NEG || fg_is_identity(op);
}

typedef bool predicate(fg_expr e);

/* NOLINTBEGIN(misc-no-recursion): the depths are bounded */
static bool holds(fg_expr e, predicate *is_wanted, int depth)
{
    for (int k = 0; depth > 1 && k < count_carriers(e); k++) {
        if (holds(fg_operand(e, k), is_wanted, depth - 1))
            return true;
    }
    return is_wanted(e);
}

static bool is_maximum(fg_expr e)
{
    return fg_is_op(e, FG_OP_ROW_MAX) || fg_is_op(e, FG_OP_MAX) || fg_is_op(e, FG_OP_RELU);
}

static bool is_exponential(fg_expr e)
{
    return fg_is_op(e, FG_OP_EXP) || fg_is_op(e, FG_OP_ROW_SUM);
}

static bool is_log_of_exponentials(fg_expr e)
{
    return fg_is_op(e, FG_OP_LOGADDEXP) ||
           (is_log(e) && holds(fg_operand(e, 0), is_exponential, MAX_DEPTH));
}

/* This finds what fg_row_logsumexp() gives, the same written by hand, and earlier regroupings. */
static bool split_sum(parts *out, fg_expr e)
{
    for (int k = 0; k < 2 && is_sum(e); k++) {
        if (holds(fg_operand(e, k), is_log_of_exponentials, MAX_DEPTH) &&
            holds(fg_operand(e, 1 - k), is_maximum, MAX_SHIFT_DEPTH) &&
            !holds(fg_operand(e, k), is_maximum, MAX_SHIFT_DEPTH)) {
            *out = (parts){term_of(e, 1 - k), term_of(e, k)};
            return true;
        }
    }
    return false;
}

/* Whether it is made of logarithms and modest numbers, and so cannot cancel a large maximum. */
static bool is_offset(fg_expr e, int depth)
{
    if (fg_is_plain(e))
        return fabs(e.as.number) <= MAX_OFFSET;
    if (depth > 1 && (is_sum(e) || fg_is_op(e, FG_OP_MUL)))
        return is_offset(fg_operand(e, 0), depth - 1) && is_offset(fg_operand(e, 1), depth - 1);
    return is_log(fg_is_op(e, FG_OP_NEG) ? fg_operand(e, 0) : e);
}

/* Its offsets are the small part. */
static parts split_offsets(fg_expr e, int depth)
{
    for (int k = 0; k < 2 && depth > 0 && is_sum(e); k++) {
        if (is_offset(fg_operand(e, k), MAX_DEPTH)) {
            const parts rest = split_offsets(term_of(e, 1 - k), depth - 1);
            return (parts){rest.large, fg_add(rest.small, term_of(e, k))};
        }
    }
    return (parts){e, fg_const(-0.0)};
}

static bool is_row_mean(fg_expr e)
{
    return fg_is_op(e, FG_OP_DIV) && fg_is_op(fg_operand(e, 0), FG_OP_ROW_SUM) &&
           fg_is_same(e, fg_row_mean(fg_operand(fg_operand(e, 0), 0)));
}

/* A mean of large values would round their differences away. */
static fg_expr distance_below(fg_expr maximum, fg_expr e)
{
    if (!is_row_mean(e) || !fg_is_per_row_alone(maximum))
        return fg_sub(maximum, e);
    return fg_neg(fg_row_mean(fg_sub(fg_operand(fg_operand(e, 0), 0), maximum)));
}

/* A value as share * maximum + distances. */
typedef struct balance {
    double share;
    fg_expr maximum, distances;
} balance;

static balance balance_of(fg_expr e)
{
    for (int k = 0; is_sum(e) && k <= fg_is_op(e, FG_OP_ADD); k++) {
        const fg_expr term = fg_operand(e, k);
        if (is_share(term) && !is_sum(fg_operand(term, 0)) &&
            holds(fg_operand(term, 0), is_maximum, 2))
            return (balance){fg_operand(term, 1).as.number, fg_operand(term, 0), term_of(e, 1 - k)};
    }
    return (balance){1, e, fg_const(-0.0)};
}

/* Label smoothing subtracts shares of logits that add up to 1. Each takes as large a share of the
 * maximum with it, so that no product of a large value is left to round. */
static fg_expr subtract_share(fg_expr large, fg_expr e)
{
    const double rounding = 4 * DBL_EPSILON;
    const balance from = balance_of(large);
    const double share = fg_operand(e, 1).as.number, left = from.share - share;
    if (left < -rounding)
        return fg_sub(large, e);
    const fg_expr distances =
        fg_add(from.distances, fg_mul(distance_below(from.maximum, fg_operand(e, 0)), share));
    return left > rounding ? fg_add(fg_mul(from.maximum, left), distances) : distances;
}

static fg_expr subtract_from_maximum(fg_expr large, fg_expr e)
{
    if (fg_is_op(e, FG_OP_ADD) && is_share(fg_operand(e, 0)) && is_share(fg_operand(e, 1)))
        return subtract_share(subtract_share(large, fg_operand(e, 0)), fg_operand(e, 1));
    return is_share(e) ? subtract_share(large, e) : distance_below(large, e);
}

static bool regroup(fg_expr *out, fg_op op, const fg_expr *x, int nesting);

static fg_expr difference(fg_expr a, fg_expr b, int nesting)
{
    fg_expr regrouped;
    return regroup(&regrouped, FG_OP_SUB, (fg_expr[]){a, b}, nesting) ? regrouped : fg_sub(a, b);
}

/* The shift cancels, so it needs no slope. */
static parts split_logaddexp(fg_expr e, int nesting)
{
    const fg_expr a = fg_operand(e, 0), b = fg_operand(e, 1), largest = fg_max(a, b);
    const fg_expr shift = fg_stop_gradient(fg_where(fg_finite(largest), largest, 0));
    return (parts){shift,
                   fg_logaddexp(difference(a, shift, nesting), difference(b, shift, nesting))};
}

/* A scale that is not known may make the parts 0 * inf or inf - inf. The value then stays whole. */
static parts scale_parts(parts p, fg_expr whole, fg_expr scale)
{
    const fg_op op = fg_node_of(whole)->op;
    p = (parts){fg_apply(op, (fg_expr[]){p.large, scale}),
                fg_apply(op, (fg_expr[]){p.small, scale})};
    if (fg_is_plain(scale) && fabs(log2(fabs(scale.as.number))) < FLT_MAX_EXP / 2.0)
        return p;
    const fg_expr is_finite = fg_finite(fg_add(p.large, p.small));
    return (parts){fg_where(is_finite, p.large, whole), fg_where(is_finite, p.small, 0)};
}

/* `whole` has the value of the parts but a slope of its own, which the small part takes on. */
static parts with_slope_of(parts p, fg_expr whole)
{
    const fg_expr small = fg_stop_gradient(p.small);
    return (parts){fg_stop_gradient(p.large), fg_is_op(whole, FG_OP_STOP_GRADIENT)
                                                  ? small
                                                  : FG_APPLY(CUSTOM, small, whole, fg_const(1))};
}

static fg_expr bare_value(fg_expr e)
{
    while (!fg_is_plain(e) && fg_is_identity(fg_node_of(e)->op))
        e = fg_operand(e, 0);
    return e;
}

/* Leaves `out` alone if there is no log-sum-exp in `e`. */
static bool split(parts *out, fg_expr e, int nesting, int depth)
{
    if (fg_is_plain(e) || depth == 0)
        return false;
    if (fg_is_op(e, FG_OP_LOGADDEXP) && nesting > 0) {
        *out = split_logaddexp(e, nesting - 1);
        return true;
    }
    if (split_sum(out, e))
        return true;
    parts p;
    if (fg_is_op(e, FG_OP_NEG) && split(&p, fg_operand(e, 0), nesting, depth - 1)) {
        *out = (parts){fg_neg(p.large), fg_neg(p.small)};
        return true;
    }
    if (fg_is_identity(fg_node_of(e)->op) && split(&p, bare_value(e), nesting, depth - 1)) {
        *out = with_slope_of(p, e);
        return true;
    }
    /* Nothing cancels in a product of two, such as a z-loss. */
    for (int k = 0; is_scaling(e) && k < count_carriers(e); k++) {
        const fg_expr scale = fg_operand(e, 1 - k);
        if (!holds(scale, is_log_of_exponentials, MAX_DEPTH) &&
            split(&p, fg_operand(e, k), nesting, depth - 1)) {
            *out = scale_parts(p, e, scale);
            return true;
        }
    }
    const parts terms = split_offsets(e, MAX_DEPTH);
    if (fg_is_same(terms.large, e) || !split(&p, terms.large, nesting, depth - 1))
        return false;
    *out = (parts){fg_add(p.large, terms.small), p.small};
    return true;
}

static fg_expr combine_large(fg_op op, fg_expr a, fg_expr b, bool a_is_maximum, bool b_is_maximum)
{
    if (a_is_maximum == b_is_maximum)
        return fg_apply(op, (fg_expr[]){a, b});
    if (op == FG_OP_SUB)
        return a_is_maximum ? subtract_from_maximum(a, b) : fg_sub(a, b);
    const fg_expr maximum = a_is_maximum ? a : b, other = a_is_maximum ? b : a;
    return fg_is_op(other, FG_OP_NEG) ? subtract_from_maximum(maximum, fg_operand(other, 0))
                                      : fg_add(a, b);
}

/* A part that is missing is -0, which a sum drops but a difference would not. */
static fg_expr combine_small(fg_op op, fg_expr a, fg_expr b)
{
    return fg_is_number(b, 0) ? a : fg_apply(op, (fg_expr[]){a, b});
}

static bool regroup(fg_expr *out, fg_op op, const fg_expr *x, int nesting)
{
    parts a = {x[0], fg_const(-0.0)}, b = {x[1], fg_const(-0.0)};
    const bool splits_first = split(&a, x[0], nesting, MAX_DEPTH);
    const bool splits_second = split(&b, x[1], nesting, MAX_DEPTH);
    if (!splits_first && !splits_second)
        return false;

    /* Offsets wait until the maximum has met a term that can cancel it. */
    const int depth = is_offset(x[0], MAX_DEPTH) || is_offset(x[1], MAX_DEPTH) ? 0 : MAX_DEPTH;
    const parts first = split_offsets(a.large, depth), second = split_offsets(b.large, depth);
    const fg_expr large = combine_large(op, first.large, second.large, splits_first, splits_second);
    *out = fg_add(fg_add(large, combine_small(op, first.small, second.small)),
                  combine_small(op, a.small, b.small));
    return true;
}
/* NOLINTEND(misc-no-recursion) */

static fg_expr regroup_node(const fg_visit *visit)
{
    fg_graph *trace = visit->into;
    bool changes = false;
    for (int k = 0; k < fg_ops[visit->node->op].arity; k++)
        changes |= !fg_is_same(visit->operands[k], fg_graph_expr(trace, visit->node->operands[k]));
    fg_expr e = changes ? fg_rebuild_same(visit) : fg_graph_expr(trace, visit->ref);
    if (visit->ref < trace->n_flags && trace->is_written_sum[visit->ref] && is_sum(e)) {
        /* Splitting a logaddexp costs work, so it stays whole in a forward algorithm's sums. */
        const fg_op op = fg_node_of(e)->op;
        regroup(&e, op, (fg_expr[]){fg_operand(e, 0), fg_operand(e, 1)},
                op == FG_OP_SUB ? MAX_NESTING : 0);
    }
    return e;
}

fg_status fg_regroup(fg_graph *trace, int n_roots, fg_ref *roots)
{
    if (!trace->is_written_sum)
        return FG_OK;
    const fg_status status =
        fg_rebuild(trace, roots, (fg_rooted){trace, roots, n_roots}, regroup_node, NULL);
    if (status != FG_OK)
        fg_graph_fail(trace, status);
    return status;
}
