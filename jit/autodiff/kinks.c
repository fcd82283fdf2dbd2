/* Smooth functions that are written with kinks, such as abs(x)^2 or relu(x) + log1p(exp(-abs(x))).
 *
 * Exactly at a kink, each op has a conventional slope, and those need not add up to the true one.
 * But a smooth function's derivatives are those of either side. So where an abs feeds a curve, and
 * another op has its kink at the same place, all these ops take the slopes of one side. The slope
 * of an abs is such an op too, which makes the higher derivatives of even functions right.
 * The same goes for a maximum that is taken out of an exponential and used again outside it, and
 * for exp(x) - 1 that is joined to a line at 0, as in ELU.
 *
 * All other kinks and ties keep the conventions. */
#include "jit/autodiff/flow.h"
#include "src/base/base.h"

#include <stdlib.h>
#include <string.h>

/* How far into a product a sign is looked for. */
enum { MAX_FACTOR_DEPTH = 3 };

/* An op whose kink is where a = b, or a = -b if `is_sum`. Its own argument has the sign of
 * orientation * (a - b), or of that sum. */
typedef struct kink {
    fg_expr a, b;
    int orientation;
    fg_ref ref;
    bool is_sum;
    bool is_curved; /* Its argument is exp(a - b) - 1. */
    /* The argument of an abs or a sign may be just a factor of its operand. */
    fg_expr argument, other_sign;
} kink;

typedef FG_LIST(kink) kink_list;

typedef struct traits {
    bool is_needed;
    uint8_t uses;     /* This counts its users that move, up to 2. */
    bool follows_abs; /* It depends on an abs that moves. */
    bool feeds_curve; /* It does, and an output is not piecewise linear in it. */
    bool feeds_exp;   /* The operand of an exponential is piecewise linear in it. */
} traits;

static bool is_sign(fg_op op)
{
    return op == FG_OP_SIGN || op == FG_OP_ABS_SLOPE;
}

/* As an earlier differentiation leaves the slope of an abs that had a side. */
static bool is_sign_on_side(fg_expr e)
{
    return fg_is_op(e, FG_OP_WHERE) && fg_is_plain(fg_operand(e, 1)) &&
           fabs(fg_operand(e, 1).as.number) == 1 &&
           fg_is_number(fg_operand(e, 2), -fg_operand(e, 1).as.number);
}

/* NOLINTBEGIN(misc-no-recursion): the depth is bounded */
static bool has_sign_factor(fg_expr e, int depth)
{
    if (fg_is_op(e, FG_OP_MUL) && depth > 0)
        return has_sign_factor(fg_operand(e, 0), depth - 1) ||
               has_sign_factor(fg_operand(e, 1), depth - 1);
    return is_sign_on_side(e) || (!fg_is_plain(e) && is_sign(fg_node_of(e)->op));
}

static fg_expr on_side(const fg_activity *a, fg_expr factor, fg_expr other, int depth)
{
    if (!has_sign_factor(factor, depth))
        return factor;
    if (fg_is_op(factor, FG_OP_MUL))
        return fg_mul(on_side(a, fg_operand(factor, 0), other, depth - 1),
                      on_side(a, fg_operand(factor, 1), other, depth - 1));
    if (a->sides[fg_ref_of(factor)] == 0)
        return factor;
    const fg_expr sign = a->signs[fg_ref_of(factor)];
    /* A user's sign makes the product jump, unless the other factor is 0 there. */
    return fg_is_op(factor, FG_OP_SIGN) ? fg_where(fg_eq(other, 0), sign, factor) : sign;
}
/* NOLINTEND(misc-no-recursion) */

fg_expr fg_factor_on_side(const fg_activity *activity, fg_expr factor, fg_expr other)
{
    return on_side(activity, factor, other, MAX_FACTOR_DEPTH);
}

/* What each op feeds */

static bool bends(const fg_activity *a, const traits *all, const fg_node *node, int k)
{
    if (node->op == FG_OP_MUL || (node->op == FG_OP_FMA && k < 2)) {
        const fg_ref other = node->operands[1 - k];
        return all[other].follows_abs ||
               has_sign_factor(fg_graph_expr(a->graph, other), MAX_FACTOR_DEPTH);
    }
    if (node->op == FG_OP_DIV)
        return k == 1;
    const fg_op_info *info = &fg_ops[node->op];
    return info->typing == FG_ALL_REAL && !info->verbatim && !fg_is_identity(node->op) &&
           node->op != FG_OP_ABS && node->op != FG_OP_FMA;
}

static void hand_down(const fg_activity *a, traits *all, fg_ref ref, int k)
{
    const fg_node *node = &a->graph->nodes[ref];
    traits *operand = &all[node->operands[k]];
    operand->is_needed = true;
    if (!a->active[ref] || (!a->active[node->operands[k]] && node->op != FG_OP_WHERE))
        return;
    const bool is_linear = !bends(a, all, node, k),
               is_exp = node->op == FG_OP_EXP || node->op == FG_OP_EXPM1;
    operand->uses += operand->uses < 2;
    operand->feeds_curve |= operand->follows_abs && (all[ref].feeds_curve || !is_linear);
    operand->feeds_exp |= is_exp || (all[ref].feeds_exp && is_linear);
}

static void find_traits(const fg_activity *a, traits *all)
{
    const fg_node *nodes = a->graph->nodes;
    for (fg_ref ref = 0; ref < a->end; ref++) {
        all[ref].follows_abs = a->active[ref] && nodes[ref].op == FG_OP_ABS;
        for (int k = 0; a->active[ref] && k < fg_ops[nodes[ref].op].arity; k++)
            all[ref].follows_abs |= all[nodes[ref].operands[k]].follows_abs;
    }
    for (fg_ref ref = a->end; ref-- > 0;) {
        for (int k = 0; all[ref].is_needed && k < fg_ops[nodes[ref].op].arity; k++)
            hand_down(a, all, ref, k);
    }
}

/* Where each op has its kink */

static int compare_expressions(fg_expr a, fg_expr b)
{
    if (fg_is_plain(a) != fg_is_plain(b))
        return fg_is_plain(a) - fg_is_plain(b);
    return (a.as.node > b.as.node) - (a.as.node < b.as.node);
}

/* The simplifier moves a negation onto whichever factor is cheapest, so it is sought in them all.
 * NOLINTNEXTLINE(misc-no-recursion) */
static fg_expr without_sign(fg_expr e, int *sign, int depth)
{
    if (fg_is_plain(e) ? signbit(e.as.number) : fg_is_op(e, FG_OP_NEG)) {
        *sign = -*sign;
        e = fg_neg(e);
    }
    if (depth == 0 || !(fg_is_op(e, FG_OP_MUL) || fg_is_op(e, FG_OP_DIV)))
        return e;
    const fg_expr first = without_sign(fg_operand(e, 0), sign, depth - 1);
    const fg_expr second = without_sign(fg_operand(e, 1), sign, depth - 1);
    return fg_apply(fg_node_of(e)->op, (fg_expr[]){first, second});
}

static kink in_order(kink k)
{
    int signs[] = {1, 1};
    const fg_expr x[] = {without_sign(k.a, &signs[0], MAX_FACTOR_DEPTH),
                         without_sign(k.b, &signs[1], MAX_FACTOR_DEPTH)};
    const int first = compare_expressions(x[0], x[1]) > 0;
    k.a = x[first];
    k.b = x[1 - first];
    k.orientation *= first ? -signs[1] : signs[0];
    k.is_sum = signs[0] != signs[1] && !fg_is_number(k.b, 0);
    return k;
}

static bool is_scaled(fg_expr e)
{
    return (fg_is_op(e, FG_OP_MUL) || fg_is_op(e, FG_OP_DIV)) && fg_is_plain(fg_operand(e, 1));
}

/* Gives x, -2*x, x - (-x) and exp(x) - 1 one form, and likewise a - b and b - a. */
static kink normalized(kink k)
{
    for (;;) {
        k = in_order(k);
        const bool is_expm1 = fg_is_number(k.b, 0)
                                  ? fg_is_op(k.a, FG_OP_EXPM1)
                                  : fg_is_op(k.a, FG_OP_EXP) && fg_is_number(k.b, 1) && !k.is_sum;
        if (!is_expm1 && !fg_is_number(k.b, 0) && !(k.is_sum && fg_is_same(k.a, k.b)))
            return k;
        k.b = fg_const(0);
        k.is_sum = false;
        k.is_curved |= is_expm1;
        if (fg_is_op(k.a, FG_OP_SUB))
            k.b = fg_operand(k.a, 1);
        else if (fg_is_op(k.a, FG_OP_ADD))
            k.b = fg_neg(fg_operand(k.a, 1));
        else if (!is_scaled(k.a) && !is_expm1)
            return k;
        k.a = fg_operand(k.a, 0);
    }
}

/* A clamp counts with whichever bound is 0. */
static bool find_kink(kink *out, fg_expr e)
{
    const fg_op op = fg_node_of(e)->op;
    *out =
        (kink){.b = fg_const(0), .orientation = 1, .ref = fg_ref_of(e), .other_sign = fg_const(1)};
    if (op == FG_OP_MIN || op == FG_OP_MAX || op == FG_OP_LT || op == FG_OP_LE || op == FG_OP_EQ)
        out->b = fg_operand(e, 1);
    else if (op == FG_OP_CLAMP
                 ? !fg_is_number(fg_operand(e, 1), 0) && !fg_is_number(fg_operand(e, 2), 0)
                 : op != FG_OP_ABS && op != FG_OP_RELU && !is_sign(op))
        return false;
    out->a = out->argument = fg_operand(e, 0);
    *out = normalized(*out);
    return true;
}

static bool is_active(const fg_activity *a, fg_expr e)
{
    return !fg_is_plain(e) && a->active[fg_ref_of(e)];
}

/* Gives abs(b*x) the kink of x, where b stands still. */
static kink without_still_factors(const fg_activity *a, kink k)
{
    while (fg_is_op(k.argument, FG_OP_MUL) || fg_is_op(k.argument, FG_OP_DIV)) {
        const int moving =
            fg_is_op(k.argument, FG_OP_MUL) && !is_active(a, fg_operand(k.argument, 0));
        const fg_expr factor = fg_operand(k.argument, moving),
                      still = fg_operand(k.argument, 1 - moving);
        if (!is_active(a, factor) || is_active(a, still))
            break;
        k = (kink){factor,
                   fg_const(0),
                   1,
                   k.ref,
                   .argument = factor,
                   .other_sign = fg_mul(k.other_sign, FG_APPLY(ABS_SLOPE, still))};
        k = normalized(k);
    }
    return k;
}

/* Choosing sides */

static int compare_places(const kink *x, const kink *y)
{
    const int first = compare_expressions(x->a, y->a);
    const int second = first ? first : compare_expressions(x->b, y->b);
    return second ? second : x->is_sum - y->is_sum;
}

static int compare_kinks(const void *a, const void *b)
{
    const kink *x = a, *y = b;
    const int place = compare_places(x, y);
    return place ? place : (x->ref > y->ref) - (x->ref < y->ref);
}

/* Whether the ops with one kink may well make a smooth function together. A test for a tie shows
 * that an earlier differentiation has kept the conventions. */
static bool may_be_smooth(const fg_activity *a, const traits *all, const kink *first,
                          const kink *end)
{
    bool has_curved_abs = false, has_exponent = false, has_other = false, has_tie = false;
    int uses = 0, curved = 0, straight = 0;
    for (const kink *k = first; k < end; k++) {
        const traits *own = &all[k->ref];
        const fg_op op = a->graph->nodes[k->ref].op;
        const bool is_abs = op == FG_OP_ABS;
        has_tie |= op == FG_OP_EQ;
        has_curved_abs |= is_abs && own->feeds_curve;
        has_exponent |= own->feeds_exp;
        has_other |= !is_abs && op != FG_OP_EQ;
        uses += own->uses;
        curved += k->is_curved && (op == FG_OP_MIN || op == FG_OP_MAX || op == FG_OP_CLAMP);
        straight += !k->is_curved && own->uses > 0;
    }
    const bool is_spliced = (has_exponent && uses > 1) || (curved && straight);
    return has_other && (has_curved_abs || (is_spliced && !has_tie));
}

static bool is_abs_or_sign(const fg_activity *a, const kink *k)
{
    const fg_op op = a->graph->nodes[k->ref].op;
    return op == FG_OP_ABS || is_sign(op);
}

static fg_expr sign_on_side(fg_expr x, int side)
{
    return fg_where(side > 0 ? fg_lt(x, 0) : fg_le(x, 0), -1, 1);
}

/* A comparison has chosen a side already, so the others follow it. A relu would like to keep its
 * slope of 0. */
static void choose_side(const fg_activity *a, const kink *first, const kink *end)
{
    int of_comparison = 0, of_relu = 0;
    for (const kink *k = first; k < end; k++) {
        const fg_op op = a->graph->nodes[k->ref].op;
        if (!of_comparison && (op == FG_OP_LT || op == FG_OP_LE))
            of_comparison = op == FG_OP_LT ? k->orientation : -k->orientation;
        if (!of_relu && op == FG_OP_RELU)
            of_relu = -k->orientation;
    }
    const int side = of_comparison ? of_comparison : of_relu ? of_relu : 1;
    for (const kink *k = first; k < end; k++) {
        a->sides[k->ref] = side * k->orientation;
        if (is_abs_or_sign(a, k))
            a->signs[k->ref] = fg_mul(k->other_sign, sign_on_side(k->argument, a->sides[k->ref]));
    }
}

/* Only an abs or a sign can follow a side whose orientation is not known until the call. */
static void join_scaled_kinks(const fg_activity *a, kink *first, const kink *end)
{
    for (const kink *k = first; k < end; k++) {
        if (!is_abs_or_sign(a, k))
            return;
    }
    for (kink *k = first; k < end; k++)
        *k = without_still_factors(a, *k);
}

static kink *end_of_place(const kink_list *kinks, kink *first)
{
    kink *end = first;
    while (end < kinks->at + kinks->count && compare_places(first, end) == 0)
        end++;
    return end;
}

static fg_status choose_sides(fg_activity *a, const traits *all, kink_list *kinks)
{
    for (fg_ref ref = 0; ref < a->end; ref++) {
        kink found;
        if (all[ref].is_needed && a->graph->nodes[ref].op != FG_OP_CONSTANT &&
            find_kink(&found, fg_graph_expr(a->graph, ref)))
            FG_TRY(FG_APPEND(*kinks, found));
    }
    if (kinks->count == 0)
        return FG_OK;
    a->sides = fg_allocate(a->end, sizeof *a->sides);
    a->signs = fg_allocate(a->end, sizeof *a->signs);
    if (!a->sides || !a->signs)
        return FG_ERR_NOMEM;
    qsort(kinks->at, (size_t)kinks->count, sizeof *kinks->at, compare_kinks);
    for (kink *first = kinks->at, *end; first < kinks->at + kinks->count; first = end) {
        end = end_of_place(kinks, first);
        join_scaled_kinks(a, first, end);
    }
    qsort(kinks->at, (size_t)kinks->count, sizeof *kinks->at, compare_kinks);
    for (kink *first = kinks->at, *end; first < kinks->at + kinks->count; first = end) {
        end = end_of_place(kinks, first);
        if (may_be_smooth(a, all, first, end))
            choose_side(a, first, end);
    }
    return FG_OK;
}

fg_status fg_find_sides(fg_activity *activity, int n_outputs, const fg_derivative *outputs)
{
    traits *all = fg_allocate(activity->end, sizeof *all);
    if (!all)
        return FG_ERR_NOMEM;
    for (int i = 0; i < n_outputs; i++) {
        if (!fg_is_plain(outputs[i].of))
            all[fg_ref_of(outputs[i].of)].is_needed = true;
    }
    kink_list kinks = {0};
    find_traits(activity, all);
    const fg_status status = choose_sides(activity, all, &kinks);
    fg_free(kinks.at);
    fg_free(all);
    return status;
}
