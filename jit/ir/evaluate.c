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
    case FG_OP_WITHIN:
        return (fg_cell){.real = (uint64_t)a < (uint64_t)b};
    case FG_OP_EQ:
        return (fg_cell){.real = a == b};
    case FG_OP_UNIFORM:
        return (fg_cell){.real = fg_random(a, b)};
    case FG_OP_NORMAL:
        return fg_cell_of(fg_random_normal(a, b), FG_REAL, dtype);
    case FG_OP_TO_DOUBLE:
        return (fg_cell){.real = (double)a};
    default:
        return (fg_cell){.real = dtype == FG_F32 ? (float)a : (double)a};
    }
}

fg_cell fg_evaluate(fg_op op, fg_kind kind, fg_kind operand_kind, const fg_cell *x, fg_dtype dtype)
{
    const fg_op_info *info = &fg_ops[op];
    if (op == FG_OP_WHERE)
        return x[0].real != 0 ? x[1] : x[2];
    if (operand_kind == FG_INT)
        return evaluate_on_integers(op, x[0].integer, x[1].integer, dtype);

    /* f32 computes in double and rounds. That is exact for + - * / and sqrt, but not for fma. */
    const double a = x[0].real, b = x[1].real, c = x[2].real;
    if (op == FG_OP_FMA && dtype == FG_F32)
        return (fg_cell){.real = fmaf((float)a, (float)b, (float)c)};
    if (info->expand)
        return fg_cell_of(
            fg_value(info->expand((fg_expr[]){fg_const(a), fg_const(b), fg_const(c)})), kind,
            dtype);
    return fg_cell_of(fg_op_eval(op, (double[]){a, b, c}), kind, dtype);
}
