/* Keeping a mean finite where only the sum on the way to it overflows.
 *
 * Dividing each term first would lose small terms to underflow. So a sum has a second form, the
 * scaled sum, whose terms are multiplied by FG_SUM_SCALE. Where a sum is divided by a count and the
 * quotient is not finite, it is taken from the scaled sum instead. No finite result changes.
 *
 * The scaled form of a row's sum is one more row sum. That of a total is FG_OP_SCALED_TOTAL, which
 * back ends supply if the signature says `is_mean`. They need only add it up where the total
 * overflows. The sums over axes and a table's gradient are theirs to divide, with like care. */
#include "jit/ir/binding.h"
#include "jit/lower/lower.h"
#include "src/base/base.h"

/* What is known of a node of the old graph. */
typedef struct fact {
    bool is_count;   /* It depends on the count alone, as max(n - 1, 1) does. */
    bool is_divided; /* It is some value over such a count. */
    bool is_sum;     /* It is linear in sums, and so has a scaled form. */
    fg_expr scaled;
} fact;

typedef struct protector {
    const fg_signature *signature;
    fg_role count;
    fact *facts;
} protector;

static const fact *fact_of(const fg_visit *visit, int k)
{
    const protector *p = visit->context;
    return &p->facts[visit->node->operands[k]];
}

static bool has_role(const fg_visit *visit, fg_role role)
{
    const protector *p = visit->context;
    return visit->node->op == FG_OP_INPUT &&
           p->signature->parameters[visit->node->slot].role == role;
}

static bool is_count(const fg_visit *visit)
{
    const protector *p = visit->context;
    const int arity = fg_ops[visit->node->op].arity;
    if (arity == 0)
        return has_role(visit, p->count) &&
               p->signature->parameters[visit->node->slot].weight_part == FG_WEIGHT_SUM;
    for (int k = 0; k < arity; k++) {
        if (!fg_is_plain(visit->operands[k]) && !fact_of(visit, k)->is_count)
            return false;
    }
    return true;
}

/* Whether a product or a quotient divides its operand k by a count. */
static bool divides_by_count(const fg_visit *visit, int k)
{
    if (visit->node->op == FG_OP_DIV)
        return k == 0 && fact_of(visit, 1)->is_count;
    return visit->node->op == FG_OP_MUL && fact_of(visit, 1 - k)->is_divided;
}

static bool is_divided(const fg_visit *visit)
{
    const fg_op op = visit->node->op;
    if (op == FG_OP_NEG || op == FG_OP_DIV)
        return fact_of(visit, 0)->is_divided || divides_by_count(visit, 0);
    return divides_by_count(visit, 0) || divides_by_count(visit, 1);
}

/* The operands that must all be scaled for the node to be, with a bit for each. */
static unsigned linear_operands(const fg_visit *visit)
{
    const fg_op op = visit->node->op;
    if (op == FG_OP_MUL || op == FG_OP_FMA)
        return (fact_of(visit, 0)->is_sum ? 1 : 2) | (op == FG_OP_FMA ? 4 : 0);
    if (op == FG_OP_NEG || op == FG_OP_DIV || op == FG_OP_TOTAL)
        return 1;
    return op == FG_OP_ADD || op == FG_OP_SUB ? 1 | 2 : op == FG_OP_WHERE ? 2 | 4 : 0;
}

static bool is_linear_in_sums(const fg_visit *visit)
{
    const unsigned linear = linear_operands(visit);
    for (int k = 0; k < fg_ops[visit->node->op].arity; k++) {
        if (linear >> k & 1 && fact_of(visit, k)->is_sum)
            return true;
    }
    return false;
}

static fg_expr apply_to_scaled(const fg_visit *visit, unsigned scaled)
{
    fg_expr x[FG_MAX_ARITY] = {visit->operands[0], visit->operands[1], visit->operands[2]};
    for (int k = 0; k < FG_MAX_ARITY; k++) {
        if (scaled >> k & 1)
            x[k] =
                fact_of(visit, k)->is_sum ? fact_of(visit, k)->scaled : fg_mul(x[k], FG_SUM_SCALE);
    }
    fg_visit moved = *visit;
    moved.operands = x;
    return fg_rebuild_same(&moved);
}

/* Where a loss has one value in each row, its row sums are no part of the call's own mean. A term
 * that all items share is summed by a product with their number, which so stands for a sum. */
static bool find_scaled(fg_expr *scaled, const fg_visit *visit, fg_expr same)
{
    const protector *p = visit->context;
    const fg_op op = visit->node->op;
    const bool is_of_call = p->count == FG_ROLE_DIVISOR;
    const bool covers_rows = !is_of_call || !p->signature->loss_is_per_row;

    if (is_linear_in_sums(visit))
        *scaled = apply_to_scaled(visit, linear_operands(visit));
    else if (op == FG_OP_TO_REAL && fact_of(visit, 0)->is_sum)
        *scaled = fact_of(visit, 0)->scaled;
    else if (op == FG_OP_ROW_SUM && covers_rows)
        *scaled = apply_to_scaled(visit, 1);
    else if (op == FG_OP_TOTAL && is_of_call)
        *scaled = FG_APPLY(SCALED_TOTAL, same);
    else if (is_of_call &&
             (has_role(visit, FG_ROLE_COUNT) || (covers_rows && has_role(visit, FG_ROLE_COLUMNS))))
        *scaled = fg_mul(same, FG_SUM_SCALE);
    else
        return false;
    return true;
}

static fg_expr protect(const fg_visit *visit)
{
    const protector *p = visit->context;
    const fg_expr same = fg_rebuild_same(visit);
    fact *own = &p->facts[visit->ref];
    if (visit->node->level & FG_BY_ITEM)
        return same;

    for (int k = 0; k < 2; k++) {
        if (divides_by_count(visit, k) && fact_of(visit, k)->is_sum)
            return fg_where(fg_finite(same), same,
                            fg_mul(apply_to_scaled(visit, 1u << k), 1 / FG_SUM_SCALE));
    }
    own->is_count = is_count(visit);
    own->is_divided = is_divided(visit);
    own->is_sum = find_scaled(&own->scaled, visit, same);
    return same;
}

fg_status fg_protect_means(fg_graph *into, fg_ref *roots, fg_rooted from,
                           const fg_signature *signature, fg_role count)
{
    protector p = {signature, count, fg_allocate(from.graph->count, sizeof *p.facts)};
    if (!p.facts)
        return FG_ERR_NOMEM;
    const fg_status status = fg_rebuild(into, roots, from, protect, &p);
    fg_free(p.facts);
    return status;
}

/* Weights */

/* A power of two that brings a positive x into (1/2, 1], or as near as a finite one can. */
static fg_expr unit_for(fg_expr x, fg_dtype dtype)
{
    static const int exponents[] = {512, 256, 128, 64, 32, 16, 8, 4, 2, 1, 1};
    const fg_expr is_small = fg_lt(x, 1);
    fg_expr unit = fg_const(1);
    for (size_t i = dtype == FG_F32 ? 3 : 0; i < sizeof exponents / sizeof *exponents; i++) {
        const fg_expr next =
            fg_mul(unit, fg_where(is_small, ldexp(1, exponents[i]), ldexp(1, -exponents[i])));
        const fg_expr moved = fg_mul(x, next);
        unit = fg_where(fg_where(is_small, fg_le(moved, 1), fg_gt(moved, 0.5)), next, unit);
    }
    return unit;
}

/* Large weights shrink until their mean is about 1, and small ones grow until their sum is. Weights
 * between those, such as a mask, stay as they are. */
fg_weight_sum fg_normalize_weights(fg_expr sum, fg_expr count, fg_dtype dtype)
{
    const fg_expr mean = fg_div(sum, count);
    const fg_expr size = fg_where(fg_lt(fg_abs(sum), 1), fg_abs(sum), fg_max(fg_abs(mean), 1));
    const fg_expr unit = unit_for(fg_where(fg_eq(size, 0), 1, size), dtype);
    return (fg_weight_sum){
        fg_where(fg_finite(sum), fg_mul(sum, unit), fg_mul(fg_mul(mean, unit), count)), unit};
}
