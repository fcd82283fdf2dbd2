#include "src/fit/inline.h"

#include "jit/support/memory.h"

/* Guards cost time, so they go only where some points may bring an infinity and others not. */
typedef struct traits {
    bool varies, may_be_infinite;
} traits;

typedef struct substitution {
    int count;
    const fg_expr *values;
    traits *traits; /* of the old graph's nodes */
} substitution;

static fg_expr guarded(const fg_visit *visit, fg_expr value)
{
    const substitution *s = visit->context;
    const fg_op op = visit->node->op;
    const bool is_polynomial = op == FG_OP_POWI && visit->operands[1].as.number >= 0;
    const unsigned unbounded = is_polynomial ? 0 : fg_ops[op].unbounded;
    const unsigned saturating = is_polynomial ? 0 : fg_ops[op].saturating;
    traits *own = &s->traits[visit->ref];
    own->varies = op == FG_OP_INPUT || op == FG_OP_TAKE || op == FG_OP_POSITION;
    for (int k = 0; k < fg_ops[op].arity; k++) {
        const traits operand = s->traits[visit->node->operands[k]];
        own->varies |= operand.varies;
        own->may_be_infinite |= operand.may_be_infinite || (operand.varies && unbounded >> k & 1);
        if (operand.may_be_infinite && saturating >> k & 1)
            value = fg_where(fg_eq(fg_abs(visit->operands[k]), INFINITY), fg_stop_gradient(value),
                             value);
    }
    return value;
}

static fg_expr substitute(const fg_visit *visit)
{
    const substitution *s = visit->context;
    fg_node node = *visit->node;
    fg_visit moved = *visit;
    if (node.op == FG_OP_INPUT && (int)node.slot < s->count)
        return s->values[node.slot];
    if (node.op == FG_OP_INPUT || node.op == FG_OP_TAKE || node.op == FG_OP_EXTENT ||
        node.op == FG_OP_CHECKED)
        node.slot -= (uint32_t)s->count;
    moved.node = &node;
    return guarded(visit, fg_rebuild_same(&moved));
}

fg_status fg_fit_inline(fg_graph *graph, fg_ref *roots, const fg_function *f, int count,
                        const fg_expr *values)
{
    const fg_rooted from = fg_function_rooted(f);
    substitution s = {count, values, fg_allocate(from.graph->count, sizeof *s.traits)};
    if (!s.traits)
        return FG_ERR_NOMEM;
    graph->expands = FG_EXPAND_SLOPELESS;
    const fg_status status = fg_rebuild(graph, roots, from, substitute, &s);
    graph->expands = FG_EXPAND_NONE;
    fg_free(s.traits);
    return status;
}
