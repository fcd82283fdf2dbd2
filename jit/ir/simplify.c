/* Outside fast mode, every rule keeps the result in both f32 and f64, for NaN, infinities, signed
 * zeros and subnormals too. So x - x, x * 0, x + 0 and log(exp(x)) stay as they are.
 *
 * While a user's callback runs, those that would drop a varying operand wait for a later pass. A
 * result then depends on all that it was written with, which decides whether it is per row.
 *
 * Rules end because each makes the expression smaller, or moves a negation toward the output or
 * onto a value that is computed less often. */
#include "jit/ir/graph.h"

static bool rewrite(fg_expr *out, fg_expr simpler)
{
    *out = simpler;
    return true;
}

static bool is_negation(fg_expr e)
{
    return fg_is_op(e, FG_OP_NEG);
}

/* Adding -0 changes no value, but adding +0 turns -0 into +0. */
static bool adds_nothing(const fg_graph *graph, fg_expr e)
{
    return fg_is_number(e, 0) && (signbit(e.as.number) || graph->fast);
}

/* A power of two that is a normal number in f32, as its reciprocal is. */
static bool has_exact_reciprocal(fg_expr e)
{
    int exponent;
    return fg_is_plain(e) && fabs(frexp(e.as.number, &exponent)) == 0.5 && exponent > -126 &&
           exponent < 128;
}

static bool simplify_add(const fg_graph *graph, fg_expr a, fg_expr b, fg_expr *out)
{
    if (adds_nothing(graph, b))
        return rewrite(out, a);
    if (fg_is_same(a, b))
        return rewrite(out, fg_mul(a, 2));
    if (is_negation(b))
        return rewrite(out, fg_sub(a, fg_operand(b, 0)));
    if (is_negation(a))
        return rewrite(out, fg_sub(b, fg_operand(a, 0)));
    return false;
}

static bool simplify_sub(const fg_graph *graph, fg_expr a, fg_expr b, fg_expr *out)
{
    if (fg_is_plain(b) && adds_nothing(graph, fg_neg(b)))
        return rewrite(out, a);
    if (adds_nothing(graph, a))
        return rewrite(out, fg_neg(b));
    if (is_negation(b))
        return rewrite(out, fg_add(a, fg_operand(b, 0)));
    return false;
}

/* A product or quotient sheds a negation: onto an outer operand, where it is free,
 * or else outward, where it may cancel or be absorbed by a sum. */
static bool move_negation(fg_op op, const fg_expr *x, fg_expr *out)
{
    for (int k = 0; k < 2; k++) {
        if (!is_negation(x[k]) || (fg_is_outer(x[k], x[1 - k]) && !is_negation(x[1 - k])))
            continue;
        fg_expr bare[2];
        const bool inward = fg_is_outer(x[1 - k], x[k]) || is_negation(x[1 - k]);
        bare[k] = fg_operand(x[k], 0);
        bare[1 - k] = inward ? fg_neg(x[1 - k]) : x[1 - k];
        return rewrite(out, inward ? fg_apply(op, bare) : fg_neg(fg_apply(op, bare)));
    }
    return false;
}

static bool simplify_mul(const fg_expr *x, fg_expr *out)
{
    if (fg_is_number(x[1], 1))
        return rewrite(out, x[0]);
    if (fg_is_number(x[1], -1))
        return rewrite(out, fg_neg(x[0]));
    return move_negation(FG_OP_MUL, x, out);
}

static bool simplify_div(const fg_graph *graph, const fg_expr *x, fg_expr *out)
{
    const bool hoists = fg_is_per_item(x[0]) && !fg_is_per_item(x[1]);
    if (has_exact_reciprocal(x[1]) || (graph->fast && hoists))
        return rewrite(out, fg_mul(x[0], fg_div(1, x[1])));
    return move_negation(FG_OP_DIV, x, out);
}

static bool simplify_neg(fg_expr a, fg_expr *out)
{
    if (is_negation(a))
        return rewrite(out, fg_operand(a, 0));
    for (int k = 0; k < 2 && fg_is_op(a, FG_OP_MUL); k++) {
        if (fg_is_outer(fg_operand(a, k), fg_operand(a, 1 - k)))
            return rewrite(out, fg_mul(fg_operand(a, 1 - k), fg_neg(fg_operand(a, k))));
    }
    return false;
}

static bool is_square(fg_expr e)
{
    return (fg_is_op(e, FG_OP_MUL) && fg_is_same(fg_operand(e, 0), fg_operand(e, 1))) ||
           (fg_is_op(e, FG_OP_POWI) && fg_is_number(fg_operand(e, 1), 2));
}

static bool simplify_even(fg_op op, fg_expr a, fg_expr *out)
{
    if (op == FG_OP_ABS && is_square(a) && fg_kind_of(a) == FG_REAL)
        return rewrite(out, a);
    if (!is_negation(a) && !(op == FG_OP_ABS && fg_is_op(a, FG_OP_ABS)))
        return false;
    return rewrite(out, fg_apply(op, (const fg_expr[]){fg_operand(a, 0)}));
}

static bool simplify_powi(const fg_graph *graph, fg_expr base, fg_expr exponent, fg_expr *out)
{
    if (fg_is_number(exponent, 0) && !graph->is_users)
        return rewrite(out, fg_const(1));
    return fg_is_number(exponent, 1) && rewrite(out, base);
}

static bool simplify_order(fg_op op, fg_expr a, fg_expr b, fg_expr *out)
{
    const bool flips = (is_negation(a) || fg_is_plain(a)) && (is_negation(b) || fg_is_plain(b));
    return flips && rewrite(out, fg_apply(op, (const fg_expr[]){fg_neg(b), fg_neg(a)}));
}

/* The second rule undoes the conversion of a condition to 1 or 0. */
static bool simplify_eq(fg_expr a, fg_expr b, fg_expr *out)
{
    if (is_negation(a) && fg_is_plain(b))
        return rewrite(out, fg_eq(fg_operand(a, 0), fg_neg(b)));
    return fg_is_number(b, 0) && fg_is_op(a, FG_OP_WHERE) && fg_is_number(fg_operand(a, 1), 1) &&
           fg_is_number(fg_operand(a, 2), 0) && rewrite(out, fg_not(fg_operand(a, 0)));
}

static bool is_not_of(fg_expr a, fg_expr b)
{
    return fg_is_op(a, FG_OP_NOT) && fg_is_same(fg_operand(a, 0), b);
}

static bool are_opposites(fg_expr a, fg_expr b)
{
    return is_not_of(a, b) || is_not_of(b, a);
}

static bool is_built_from(fg_expr e, fg_op op, fg_expr part)
{
    return fg_is_op(e, op) &&
           (fg_is_same(fg_operand(e, 0), part) || fg_is_same(fg_operand(e, 1), part));
}

bool fg_are_halves(fg_expr a, fg_expr b, fg_expr *whole)
{
    if (are_opposites(a, b))
        return rewrite(whole, fg_const(1));
    if (!fg_is_op(a, FG_OP_AND) || !fg_is_op(b, FG_OP_AND))
        return false;
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++) {
            if (fg_is_same(fg_operand(a, i), fg_operand(b, j)) &&
                are_opposites(fg_operand(a, 1 - i), fg_operand(b, 1 - j)))
                return rewrite(whole, fg_operand(a, i));
        }
    }
    return false;
}

static bool simplify_logic(fg_op op, const fg_expr *x, fg_expr *out)
{
    const fg_op dual = op == FG_OP_AND ? FG_OP_OR : FG_OP_AND;
    const double decisive = op == FG_OP_OR;
    fg_expr whole;

    if (fg_is_plain(x[1]))
        return rewrite(out, fg_is_number(x[1], decisive) ? x[1] : x[0]);
    for (int k = 0; k < 2; k++) {
        if (fg_is_same(x[k], x[1 - k]) || is_built_from(x[k], op, x[1 - k]))
            return rewrite(out, x[k]);
        if (is_built_from(x[k], dual, x[1 - k]))
            return rewrite(out, x[1 - k]);
    }
    return fg_are_halves(x[0], x[1], &whole) && rewrite(out, op == FG_OP_OR ? whole : fg_const(0));
}

static bool simplify_where(const fg_graph *graph, fg_kind kind, const fg_expr *x, fg_expr *out)
{
    if (fg_is_plain(x[0]))
        return rewrite(out, fg_is_number(x[0], 0) ? x[2] : x[1]);
    if (fg_is_same(x[1], x[2]) && !graph->is_users)
        return rewrite(out, x[1]);
    if (fg_is_op(x[0], FG_OP_NOT))
        return rewrite(out, FG_APPLY_AS(kind, WHERE, fg_operand(x[0], 0), x[2], x[1]));
    return false;
}

bool fg_simplify(const fg_graph *graph, fg_op op, fg_kind kind, const fg_expr *x, fg_expr *out)
{
    if (op == FG_OP_WHERE)
        return simplify_where(graph, kind, x, out);
    if (kind == FG_INT || kind == FG_DOUBLE)
        return false;
    switch (op) {
    case FG_OP_ADD:
        return simplify_add(graph, x[0], x[1], out);
    case FG_OP_SUB:
        return simplify_sub(graph, x[0], x[1], out);
    case FG_OP_MUL:
        return simplify_mul(x, out);
    case FG_OP_DIV:
        return simplify_div(graph, x, out);
    case FG_OP_NEG:
        return simplify_neg(x[0], out);
    case FG_OP_ABS:
    case FG_OP_COS:
    case FG_OP_COSH:
    case FG_OP_GAUSS:
        return simplify_even(op, x[0], out);
    case FG_OP_POWI:
        return simplify_powi(graph, x[0], x[1], out);
    case FG_OP_LT:
    case FG_OP_LE:
        return simplify_order(op, x[0], x[1], out);
    case FG_OP_EQ:
        return simplify_eq(x[0], x[1], out);
    case FG_OP_AND:
    case FG_OP_OR:
        return simplify_logic(op, x, out);
    case FG_OP_NOT:
        return fg_is_op(x[0], FG_OP_NOT) && rewrite(out, fg_operand(x[0], 0));
    default:
        return false;
    }
}
