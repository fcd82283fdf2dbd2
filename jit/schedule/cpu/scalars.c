/* Integers and conditions that are the same in every lane, as a loop's index is.
 *
 * Each has a scalar form beside its vector, and whichever is not needed is pruned. With that, a
 * loop ends on a plain comparison, and a read of a table at its index is one load. */
#include "jit/schedule/cpu/vectorize.h"

static fg_ref wrapping(fg_vectorizer *v, uint16_t op, fg_ref a, fg_ref b)
{
    return fg_append(v->to,
                     (fg_instruction){op, FG_TYPE_INDEX, .flags = FG_UNSIGNED, .operands = {a, b}});
}

static fg_ref negation(fg_vectorizer *v, fg_ref condition)
{
    return less(v, condition, literal(v, 1));
}

fg_ref fg_scalar_of(fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    if (!v->from->footprint.has_loops || (it->type != FG_INT && it->type != FG_MASK))
        return 0;
    if (it->op == FG_OP_CONSTANT)
        return literal(v, fg_saturate(fmax(it->number, -0x1.fffffffffffffp62)));
    if (it->op != FG_IR_FIELD || it->frame != FG_FRAME_SHARED)
        return v->images[ref].scalar;
    return it->type == FG_INT ? OP(v, LANE, FG_TYPE_INDEX, fg_image_of(v, ref), literal(v, 0))
                              : OP(v, ANY_LANE, FG_TYPE_INDEX, fg_image_of(v, ref));
}

static fg_ref scalar_op(fg_vectorizer *v, unsigned op, const fg_ref *x)
{
    switch (op) {
    case FG_OP_ADD:
        return wrapping(v, FG_IR_PLUS, x[0], x[1]);
    case FG_OP_SUB:
        return wrapping(v, FG_IR_MINUS, x[0], x[1]);
    case FG_OP_MUL:
        return wrapping(v, FG_IR_TIMES, x[0], x[1]);
    case FG_OP_WITHIN:
        return wrapping(v, FG_IR_LESS, x[0], x[1]);
    case FG_OP_LT:
        return less(v, x[0], x[1]);
    case FG_OP_LE:
        return negation(v, less(v, x[1], x[0]));
    case FG_OP_EQ:
        return wrapping(v, FG_IR_LESS, wrapping(v, FG_IR_MINUS, x[0], x[1]), literal(v, 1));
    case FG_OP_NOT:
        return negation(v, x[0]);
    case FG_OP_AND:
        return OP(v, SELECT, FG_TYPE_INDEX, x[0], x[1], literal(v, 0));
    case FG_OP_OR:
        return OP(v, EITHER, FG_TYPE_INDEX, x[0], x[1]);
    case FG_OP_WHERE:
        return OP(v, SELECT, FG_TYPE_INDEX, x[0], x[1], x[2]);
    default:
        return 0;
    }
}

fg_ref fg_find_scalar(fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    if (it->op == FG_IR_SPLAT)
        return let(v, NULL, fg_image_of(v, it->operands[0]));
    if (!fg_is_graph_op(it) || !v->from->footprint.has_loops)
        return 0;
    fg_ref x[FG_MAX_ARITY] = {0};
    for (int k = 0; k < fg_ops[it->op].arity; k++) {
        x[k] = fg_scalar_of(v, it->operands[k]);
        if (!x[k])
            return 0;
    }
    const fg_ref scalar = scalar_op(v, it->op, x);
    return scalar ? let(v, NULL, scalar) : 0;
}
