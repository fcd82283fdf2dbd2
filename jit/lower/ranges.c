/* Computing with small integers as reals, wherever their ranges show that to change no result.
 *
 * Pixels and masks are integers to a trace, and integers have 64 bits. Those fill twice the
 * registers, and AVX2 converts them a lane at a time.
 *
 * Each integer that can have one gets a real form. Conversions and comparisons use those forms,
 * and the integers die unless something else needs them. */
#include "jit/lower/lower.h"
#include "src/base/base.h"

typedef struct real_form {
    bool exists;
    fg_expr real; /* Converting the integer would give this. */
    fg_range range;
} real_form;

typedef struct pass {
    const fg_signature *signature;
    real_form *forms; /* Each of the old graph's nodes has one. */
} pass;

static bool is_below(fg_range range, double limit)
{
    return -limit < range.least && range.most < limit;
}

static bool is_exact(const pass *p, real_form t)
{
    return t.exists && is_below(t.range, p->signature->dtype == FG_F32 ? 0x1p24 : 0x1p53);
}

static real_form sum(real_form a, real_form b)
{
    return (real_form){
        true, fg_add(a.real, b.real), {a.range.least + b.range.least, a.range.most + b.range.most}};
}

static real_form difference(real_form a, real_form b)
{
    return (real_form){
        true, fg_sub(a.real, b.real), {a.range.least - b.range.most, a.range.most - b.range.least}};
}

static fg_range spanning(fg_range a, fg_range b)
{
    return (fg_range){fmin(a.least, b.least), fmax(a.most, b.most)};
}

static fg_range scaled(fg_range a, double factor)
{
    return factor < 0 ? (fg_range){a.most * factor, a.least * factor}
                      : (fg_range){a.least * factor, a.most * factor};
}

/* Integers have no -0, which adding 0 gets rid of. */
static real_form product(real_form a, real_form b)
{
    const fg_expr real = fg_mul(a.real, b.real);
    return (real_form){true, a.range.least < 0 || b.range.least < 0 ? fg_add(real, 0) : real,
                       spanning(scaled(a.range, b.range.least), scaled(a.range, b.range.most))};
}

static real_form constant(double number)
{
    const double whole = trunc(number) + 0.0;
    return (real_form){true, fg_const(whole), {whole, whole}};
}

static real_form loaded(const pass *p, fg_expr load)
{
    return (real_form){true, load,
                       fg_range_of(p->signature->parameters[fg_node_of(load)->slot].dtype)};
}

/* `x` has the operands' forms, which are exact, so the result is rounded only once. */
static real_form form_of(const fg_visit *visit, const real_form *x)
{
    switch (visit->node->op) {
    case FG_OP_CONSTANT:
        return constant(visit->node->number);
    case FG_OP_SMALL_INT:
        return loaded(visit->context, visit->operands[0]);
    case FG_OP_ADD:
        return sum(x[0], x[1]);
    case FG_OP_SUB:
        return difference(x[0], x[1]);
    case FG_OP_NEG:
        return difference(constant(0), x[0]);
    case FG_OP_MUL:
        return product(x[0], x[1]);
    case FG_OP_WHERE:
        return (real_form){true, fg_where(visit->operands[0], x[1].real, x[2].real),
                           spanning(x[1].range, x[2].range)};
    default:
        return (real_form){0};
    }
}

static fg_expr prefer_real_forms(const fg_visit *visit)
{
    const pass *p = visit->context;
    const fg_node *node = visit->node;
    real_form x[FG_MAX_ARITY] = {0};
    bool are_exact = true;
    for (int k = 0; k < fg_ops[node->op].arity; k++) {
        x[k] = p->forms[node->operands[k]];
        are_exact &= visit->from->nodes[node->operands[k]].kind != FG_INT || is_exact(p, x[k]);
    }

    if (node->op == FG_OP_TO_REAL && x[0].exists)
        return x[0].real;
    const bool compares = fg_ops[node->op].typing == FG_COMPARISON && node->op != FG_OP_WITHIN;
    if (compares && x[0].exists && are_exact)
        return fg_apply(node->op, (const fg_expr[]){x[0].real, x[1].real});
    if (node->kind == FG_INT && are_exact) {
        real_form *own = &p->forms[visit->ref];
        *own = form_of(visit, x);
        own->exists &= is_below(own->range, 0x1p63); /* Past this, integers wrap around. */
    }
    return fg_rebuild_same(visit);
}

fg_status fg_keep_small_integers_real(fg_graph *into, fg_ref *roots, fg_rooted from,
                                      const fg_signature *signature)
{
    pass p = {signature, fg_allocate(from.graph->count, sizeof *p.forms)};
    const fg_status status =
        p.forms ? fg_rebuild(into, roots, from, prefer_real_forms, &p) : FG_ERR_NOMEM;
    fg_free(p.forms);
    return status;
}
