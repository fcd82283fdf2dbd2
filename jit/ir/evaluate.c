#include "jit/ir/graph.h"
#include "src/base/integers.h"

fg_cell fg_cell_of(double number, fg_kind kind, fg_dtype dtype)
{
    if (kind == FG_INT)
        return (fg_cell){.integer = fg_saturate(number)};
    return (fg_cell){.real = dtype == FG_F32 && kind != FG_DOUBLE ? (float)number : number};
}

static fg_cell wrapped(uint64_t bits)
{
    return (fg_cell){.integer = (int64_t)bits};
}

static fg_cell evaluate_on_integers(fg_op op, int64_t a, int64_t b, fg_dtype dtype)
{
    switch (op) {
    case FG_OP_ADD:
        return wrapped((uint64_t)a + (uint64_t)b);
    case FG_OP_SUB:
        return wrapped((uint64_t)a - (uint64_t)b);
    case FG_OP_MUL:
        return wrapped((uint64_t)a * (uint64_t)b);
    case FG_OP_NEG:
        return wrapped(-(uint64_t)a);
    case FG_OP_INT_DIV:
        return (fg_cell){.integer = fg_floor_divide(a, b)};
    case FG_OP_INT_MOD:
        return (fg_cell){.integer = fg_floor_remainder(a, b)};
    case FG_OP_LT:
        return (fg_cell){.real = a < b};
    case FG_OP_LE:
        return (fg_cell){.real = a <= b};
    case FG_OP_EQ:
        return (fg_cell){.real = a == b};
    case FG_OP_UNIFORM:
        return (fg_cell){.real = fg_random(a, b)};
    case FG_OP_TO_DOUBLE:
        return (fg_cell){.real = (double)a};
    default:
        return (fg_cell){.real = dtype == FG_F32 ? (float)a : (double)a};
    }
}

fg_cell fg_evaluate(const fg_node *nodes, fg_ref ref, const fg_cell *cells, fg_dtype dtype)
{
    const fg_node *node = &nodes[ref];
    const fg_op_info *info = &fg_ops[node->op];
    if (node->op == FG_OP_CONSTANT)
        return fg_cell_of(node->number, node->kind, dtype);

    fg_cell x[FG_MAX_ARITY] = {0};
    for (int k = 0; k < info->arity; k++)
        x[k] = cells[node->operands[k]];
    if (node->op == FG_OP_WHERE)
        return x[0].real != 0 ? x[1] : x[2];
    if (nodes[node->operands[0]].kind == FG_INT)
        return evaluate_on_integers(node->op, x[0].integer, x[1].integer, dtype);

    /* f32 computes in double and rounds. That is exact for + - * / and sqrt, but not for fma. */
    const double a = x[0].real, b = x[1].real, c = x[2].real;
    if (node->op == FG_OP_FMA && dtype == FG_F32)
        return (fg_cell){.real = fmaf((float)a, (float)b, (float)c)};
    if (info->expand)
        return fg_cell_of(
            fg_value(info->expand((fg_expr[]){fg_const(a), fg_const(b), fg_const(c)})), node->kind,
            dtype);
    return fg_cell_of(fg_op_eval(node->op, (double[]){a, b, c}), node->kind, dtype);
}
