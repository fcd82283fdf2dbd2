/* The first lowering of an f32 call, which computes in f64 what origin.h says has many digits.
 *
 * It runs after differentiation, which therefore knows of one kind of real, and before composite
 * ops are expanded, whose algorithms rely on how the call's type rounds.
 *
 * Each real that could be computed in f64 is built in both types. Whichever is not needed dies. */
#include "jit/lower/lower.h"
#include "jit/lower/origin.h"
#include "src/base/base.h"

typedef struct form {
    unsigned origin;
    fg_expr in_double; /* Only a real whose origin lacks FG_FROM_REAL has this. */
} form;

typedef struct pass {
    const fg_signature *signature;
    form *forms; /* Each of the old graph's nodes has one. */
} pass;

static fg_expr load(form *own, const fg_visit *visit, fg_parameter parameter)
{
    own->origin = fg_origin_of(parameter);
    if (visit->node->kind == FG_REAL && own->origin == FG_FROM_NUMBER)
        own->in_double = fg_graph_leaf(visit->into, FG_OP_INPUT, FG_DOUBLE, visit->node->level,
                                       (int)visit->node->slot);
    return fg_rebuild_same(visit);
}

/* These give the same result whether they come before rounding or after, and f32 is cheaper. */
static bool commutes_with_rounding(fg_op op)
{
    return op == FG_OP_NEG || op == FG_OP_ABS || fg_ops[op].typing == FG_CHOICE;
}

static fg_expr compute(form *own, const fg_visit *visit, const fg_expr *x)
{
    const fg_op op = visit->node->op;
    own->in_double =
        op == FG_OP_FMA ? FG_APPLY_AS(FG_DOUBLE, ADD, FG_APPLY_AS(FG_DOUBLE, MUL, x[0], x[1]), x[2])
                        : fg_apply_as(FG_DOUBLE, op, x);
    if (!fg_has_many_digits(own->origin) || commutes_with_rounding(op))
        return fg_rebuild_same(visit);
    return visit->node->kind == FG_MASK ? own->in_double : FG_APPLY(ROUND, own->in_double);
}

static fg_expr lower(const fg_visit *visit)
{
    const pass *p = visit->context;
    const fg_node *node = visit->node;
    const fg_op_info *info = &fg_ops[node->op];
    form *own = &p->forms[visit->ref];
    if (node->op == FG_OP_INPUT || node->op == FG_OP_TAKE || node->op == FG_OP_TAKE_ROW)
        return load(own, visit, p->signature->parameters[node->slot]);
    if (node->op == FG_OP_CONSTANT)
        return own->in_double = fg_const(node->number);
    if (fg_is_identity(node->op)) {
        *own = p->forms[node->operands[0]];
        return visit->operands[0];
    }

    fg_expr x[FG_MAX_ARITY] = {visit->operands[0]};
    for (int k = info->typing == FG_CHOICE; k < info->arity; k++) {
        own->origin |= p->forms[node->operands[k]].origin;
        x[k] = p->forms[node->operands[k]].in_double;
    }
    const bool has_doubles = !(own->origin & FG_FROM_REAL);
    if (node->op == FG_OP_TO_INT && has_doubles)
        return FG_APPLY(DOUBLE_TO_INT, x[0]);
    if (node->op == FG_OP_TO_REAL)
        own->in_double = FG_APPLY(TO_DOUBLE, visit->operands[0]);
    else if (node->kind == FG_INT)
        own->origin = fg_origin_as_integer(own->origin);
    else if (!fg_has_double_form(node->op))
        own->origin = FG_FROM_REAL;
    else if (has_doubles && visit->from->nodes[node->operands[info->arity - 1]].kind == FG_REAL)
        return compute(own, visit, x);
    return fg_rebuild_same(visit);
}

fg_status fg_compute_in_double(fg_graph *into, fg_ref *roots, fg_rooted from,
                               const fg_signature *signature)
{
    pass p = {signature, fg_allocate(from.graph->count, sizeof *p.forms)};
    const fg_status status = p.forms ? fg_rebuild(into, roots, from, lower, &p) : FG_ERR_NOMEM;
    fg_free(p.forms);
    return status;
}
