/* Exact arithmetic on the inputs that a call turns out to give as integers.
 *
 * A trace takes every input for a real. While it is specialized, each value that is made of
 * integers alone also gets a form in 64-bit integers. That form serves wherever an integer is
 * needed, and wraps around. It gives the real value too, but only where it has not wrapped. */
#include "jit/front/usage.h"
#include "jit/ir/binding.h"
#include "jit/lower/origin.h"
#include "jit/lower/specialize.h"

static const double INTEGER_LIMIT = 0x1p63;

/* A result that rounds to less than this in f32 or f64 is certainly below the limit. */
static const double SURELY_FITS = 0x1.fffp62;

static fg_exact integer_of(fg_expr integer, unsigned origin, double bound)
{
    return (fg_exact){origin, true, integer, fg_const(1), fmin(bound, INTEGER_LIMIT)};
}

static double bound_of(fg_parameter parameter)
{
    if (fg_is_small_integer(parameter.dtype))
        return UINT16_MAX;
    if (parameter.dtype == FG_I32)
        return 0x1p31;
    /* Any other integer is a position or a size. */
    return parameter.role == FG_ROLE_INPUT ? INTEGER_LIMIT : 0x1p53;
}

fg_exact fg_exact_leaf(fg_expr value, fg_parameter parameter)
{
    if (fg_kind_of(value) != FG_INT)
        return (fg_exact){fg_origin_of(parameter)};
    return integer_of(value, fg_origin_of(parameter), bound_of(parameter));
}

static fg_exact literal(double number)
{
    if (number != trunc(number) || fabs(number) >= INTEGER_LIMIT)
        return (fg_exact){0};
    return integer_of(fg_const(number), 0, fabs(number));
}

/* The operands of the node at hand. A choice's condition is the first, and has neither form. */
typedef struct operands {
    int first, end;
    fg_expr reals[FG_MAX_ARITY], integers[FG_MAX_ARITY];
    double bounds[FG_MAX_ARITY];
    unsigned origin;
    bool are_integers;
    fg_expr fit;
} operands;

static operands gather(const fg_visit *visit, const fg_exact *forms)
{
    const fg_op_info *info = &fg_ops[visit->node->op];
    operands x = {info->typing == FG_CHOICE, info->arity, .are_integers = true, .fit = fg_const(1)};
    x.reals[0] = x.integers[0] = visit->operands[0];
    for (int k = x.first; k < x.end; k++) {
        const fg_exact *form = &forms[visit->node->operands[k]];
        const fg_expr e = visit->operands[k];
        x.reals[k] = fg_kind_of(e) == FG_INT ? FG_APPLY(TO_REAL, e) : e;
        x.integers[k] = form->integer;
        x.bounds[k] = form->bound;
        x.origin |= form->origin;
        /* An expansion would take a larger literal for a real. */
        x.are_integers &=
            form->is_integer && !(info->expand && fg_is_plain(e) && form->bound > 0x1p53);
        x.fit = x.are_integers ? fg_and(x.fit, form->fits) : x.fit;
    }
    return x;
}

static fg_expr power_of(fg_expr base, unsigned exponent)
{
    fg_expr power = fg_const(1);
    for (unsigned i = 0; i < exponent; i++)
        power = i ? FG_APPLY_AS(FG_INT, MUL, power, base) : base;
    return power;
}

/* Gives false for an op whose result need not be whole. */
static bool compute(fg_expr *integer, fg_op op, const operands *x)
{
    const fg_expr *n = x->integers;
    if (op == FG_OP_FLOOR)
        *integer = n[0];
    else if (op == FG_OP_ABS)
        *integer = FG_APPLY_AS(FG_INT, WHERE, fg_lt(n[0], 0), fg_neg(n[0]), n[0]);
    else if (op == FG_OP_FMA)
        *integer = FG_APPLY_AS(FG_INT, ADD, FG_APPLY_AS(FG_INT, MUL, n[0], n[1]), n[2]);
    else if (op == FG_OP_POWI && n[1].as.number >= 0)
        *integer = power_of(n[0], (unsigned)n[1].as.number);
    else if (fg_ops[op].typing == FG_NUMERIC || fg_ops[op].typing == FG_CHOICE)
        *integer = fg_apply_as(FG_INT, op, n);
    else
        return false;
    return true;
}

/* A bound on the true result of arithmetic, or 0 for an op that only chooses among its operands. */
static double arithmetic_bound(fg_op op, const double *bounds)
{
    switch (op) {
    case FG_OP_ADD:
    case FG_OP_SUB:
    case FG_OP_NEG:
    case FG_OP_ABS:
        return bounds[0] + bounds[1];
    case FG_OP_MUL:
    case FG_OP_FMA:
        return bounds[0] * bounds[1] + bounds[2];
    case FG_OP_POWI:
        return pow(bounds[0], bounds[1]);
    default:
        return 0;
    }
}

static double result_bound(fg_op op, const double *bounds)
{
    return fmax(arithmetic_bound(op, bounds), fmax(bounds[0], fmax(bounds[1], bounds[2])));
}

/* Small integers have their integer form at the speed of reals, thanks to ranges.c, but only in the
 * ops that this knows. Numbers take it unless that would be work for each item. */
static bool prefers_integer(fg_op op, const operands *x, fg_expr real)
{
    if (x->origin == FG_FROM_SMALL_INTEGER)
        return fg_ops[op].typing != FG_ALL_REAL;
    return x->origin & FG_FROM_WIDE_INTEGER ||
           (x->origin == FG_FROM_NUMBER && !(fg_level_of(real) & FG_LOOP_INDICES));
}

static fg_expr compare(fg_op op, const operands *x)
{
    const fg_expr of_reals = fg_apply(op, x->reals);
    if (!x->are_integers || !(x->origin == FG_FROM_SMALL_INTEGER || fg_has_many_digits(x->origin)))
        return of_reals;
    return fg_or(fg_and(x->fit, fg_apply_as(FG_INT, op, x->integers)),
                 fg_and(fg_not(x->fit), of_reals));
}

static fg_expr rebuild_real(fg_exact *own, fg_op op, const operands *x)
{
    const fg_expr real = fg_apply(op, x->reals);
    fg_expr integer;
    *own = (fg_exact){x->origin};
    if (!x->are_integers || !compute(&integer, op, x))
        return real;

    *own = integer_of(integer, x->origin, result_bound(op, x->bounds));
    own->fits = arithmetic_bound(op, x->bounds) < INTEGER_LIMIT
                    ? x->fit
                    : fg_and(x->fit, fg_lt(fg_abs(real), SURELY_FITS));
    if (prefers_integer(op, x, real))
        return fg_where(own->fits, FG_APPLY(TO_REAL, integer), real);
    if (own->origin == FG_FROM_SMALL_INTEGER)
        own->origin |= FG_FROM_NUMBER; /* What follows must not go back to the integer form. */
    return real;
}

static fg_expr index_or_nan(fg_expr x, fg_expr index)
{
    return FG_APPLY_AS(FG_INT, WHERE, fg_eq(x, x), index, fg_const((double)FG_NAN_INDEX));
}

static fg_expr index_if_whole(fg_expr x, fg_expr index)
{
    return index_or_nan(x, FG_APPLY_AS(FG_INT, WHERE, fg_eq(fg_floor(x), x), index,
                                       fg_const((double)FG_FRACTIONAL_INDEX)));
}

/* A computed index is rounded toward zero, but one that is read from an input must be whole. */
static fg_expr index_from_real(const fg_visit *visit)
{
    const fg_op source = visit->from->nodes[visit->node->operands[0]].op;
    const fg_expr x = visit->operands[0];
    return source == FG_OP_INPUT || source == FG_OP_TAKE ? index_if_whole(x, fg_to_int(x))
                                                         : index_or_nan(x, fg_to_int(x));
}

/* A label that is out of range just equals no column, so all that is checked is that it is whole.
 * The check gives 0, and is added so that it has a say wherever the comparison does. */
static fg_expr equals_label(fg_graph *graph, fg_expr column, fg_expr label)
{
    const fg_expr check =
        fg_graph_node(graph, (fg_node){.op = FG_OP_CHECKED, .kind = FG_INT},
                      (fg_expr[]){index_if_whole(label, fg_const(0)), fg_const(1)});
    return fg_eq(column, fg_add(fg_to_int(label), check));
}

/* The callback has asked for an integer here, so wrapping around is what it means. */
static fg_expr rebuild_integer(fg_exact *own, const fg_visit *visit, const operands *x)
{
    const fg_op op = visit->node->op;
    const bool converts = fg_ops[op].typing == FG_REAL_TO_INT;
    if (converts && x->are_integers) {
        *own = integer_of(x->integers[0], x->origin, x->bounds[0]);
        return own->integer;
    }
    const fg_expr integer = op == FG_OP_TO_INDEX ? index_from_real(visit) : fg_rebuild_same(visit);
    *own = integer_of(integer, fg_origin_as_integer(x->origin),
                      x->are_integers ? result_bound(op, x->bounds) : INTEGER_LIMIT);
    return integer;
}

fg_expr fg_rebuild_exactly(const fg_visit *visit, fg_exact *forms)
{
    const fg_node *node = visit->node;
    const fg_op_info *info = &fg_ops[node->op];
    fg_exact *own = &forms[visit->ref];
    if (node->op == FG_OP_CONSTANT) {
        *own = literal(node->number);
        return fg_const(node->number);
    }
    if (node->kind == FG_MASK && visit->from->nodes[node->operands[0]].kind != FG_REAL)
        return fg_rebuild_same(visit);

    const operands x = gather(visit, forms);
    const int label = fg_label_operand(visit->from->nodes, node);
    if (label >= 0 && !x.are_integers && !fg_is_per_item(x.reals[label]))
        return equals_label(visit->into, x.integers[1 - label], x.reals[label]);
    if (info->typing == FG_COMPARISON)
        return compare(node->op, &x);
    if (node->kind == FG_INT)
        return rebuild_integer(own, visit, &x);
    if (node->op == FG_OP_TO_REAL || fg_is_identity(node->op)) {
        *own = forms[node->operands[0]];
        own->is_integer &= node->op != FG_OP_CUSTOM; /* An integer has no slope. */
        return fg_apply(node->op, node->op == FG_OP_TO_REAL ? visit->operands : x.reals);
    }
    if (fg_has_double_form(node->op))
        return rebuild_real(own, node->op, &x);
    own->origin = FG_FROM_REAL;
    return fg_rebuild_same(visit);
}
