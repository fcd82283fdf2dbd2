#include "src/fit/terms.h"

#include "jit/ir/rebuild.h"
#include "src/base/base.h"

#include <float.h>

enum { ULPS = 16 };

/* A running error bound, to first order. */
typedef struct bound {
    fg_expr terms; /* The size of the rounded terms that may have cancelled, or a plain 0. */
    bool is_exact, is_never_negative;
} bound;

static fg_expr scaled(fg_expr terms, fg_expr factor)
{
    return fg_is_number(terms, 0) ? terms : fg_mul(terms, fg_abs(factor));
}

/* The error that an operand brings to a result which may be far smaller than itself. */
static fg_expr error_of(fg_expr x, bound b)
{
    return b.is_exact ? b.terms : fg_add_nonzero(b.terms, fg_abs(x));
}

static bound bound_of(const fg_node *node, const fg_expr *x, const bound *b)
{
    const bool are_never_negative = b[0].is_never_negative && b[1].is_never_negative;
    switch (node->op) {
    case FG_OP_CONSTANT:
        return (bound){.is_exact = true, .is_never_negative = node->number >= 0};
    case FG_OP_INPUT:
    case FG_OP_TAKE:
    case FG_OP_ELEMENT:
    case FG_OP_TO_REAL:
        return (bound){.is_exact = true};
    case FG_OP_NEG:
        return (bound){b[0].terms, b[0].is_exact};
    case FG_OP_ADD:
        if (are_never_negative || fg_is_same(x[0], x[1]))
            return (bound){fg_add_nonzero(b[0].terms, b[1].terms), false, are_never_negative};
        return (bound){fg_add_nonzero(error_of(x[0], b[0]), error_of(x[1], b[1]))};
    case FG_OP_SUB:
        return (bound){fg_add_nonzero(error_of(x[0], b[0]), error_of(x[1], b[1]))};
    case FG_OP_MUL:
        return (bound){fg_add_nonzero(scaled(b[0].terms, x[1]), scaled(b[1].terms, x[0])), false,
                       are_never_negative || fg_is_same(x[0], x[1])};
    case FG_OP_DIV:
        return (bound){scaled(b[0].terms, fg_div(1, x[1])), false, are_never_negative};
    case FG_OP_SIN:
    case FG_OP_COS:
    case FG_OP_TAN:
        return (bound){error_of(x[0], b[0])};
    case FG_OP_WHERE:
    case FG_OP_GUARD:
        if (fg_is_same(b[1].terms, b[2].terms))
            return (bound){b[1].terms};
        return (bound){fg_where(x[0], b[1].terms, b[2].terms)};
    case FG_OP_POWI:
        return (bound){.is_never_negative = fmod(x[1].as.number, 2) == 0};
    case FG_OP_ABS:
        return (bound){b[0].terms, b[0].is_exact, true};
    case FG_OP_ANCHOR:
    case FG_OP_KEEP:
        return b[0];
    default:
        return (bound){.is_never_negative = node->op == FG_OP_EXP || node->op == FG_OP_GAUSS};
    }
}

static void find_bounds(bound *bounds, fg_graph *graph, fg_ref end, const uint32_t *uses)
{
    for (fg_ref ref = 0; ref < end && graph->status == FG_OK; ref++) {
        const fg_node node = graph->nodes[ref];
        fg_expr operands[FG_MAX_ARITY] = {0};
        bound theirs[FG_MAX_ARITY] = {0};
        if (!uses[ref] || node.kind != FG_REAL)
            continue;
        for (int k = 0; k < fg_ops[node.op].arity; k++) {
            operands[k] = fg_graph_expr(graph, node.operands[k]);
            theirs[k] = bounds[node.operands[k]];
        }
        bounds[ref] = bound_of(&node, operands, theirs);
    }
}

fg_status fg_zero_cancelled(fg_graph *graph, int count, fg_expr *values)
{
    fg_ref *roots = fg_allocate((size_t)count, sizeof *roots);
    for (int i = 0; roots && i < count; i++)
        roots[i] = fg_graph_ref(graph, values[i], FG_REAL);
    const bool has_roots = roots && graph->status == FG_OK;
    uint32_t *uses = has_roots ? fg_count_uses((fg_rooted){graph, roots, count}) : NULL;
    bound *bounds = uses ? fg_allocate(graph->count, sizeof *bounds) : NULL;
    if (bounds)
        find_bounds(bounds, graph, graph->count, uses);
    else
        fg_graph_fail(graph, FG_ERR_NOMEM);
    const fg_expr noise = fg_by_type(graph, ULPS * DBL_EPSILON, ULPS * FLT_EPSILON);
    for (int i = 0; bounds && i < count; i++) {
        const fg_expr terms = bounds[roots[i]].terms;
        if (!fg_is_number(terms, 0))
            values[i] = fg_where(fg_lt(fg_abs(values[i]), fg_mul(noise, terms)), 0, values[i]);
    }
    fg_free(roots);
    fg_free(uses);
    fg_free(bounds);
    return fg_graph_status(graph);
}
