/* The integer ops, which are defined for all operands. Constant folding and the interpreter compute
 * the same on the host: see src/base/integers.h. */
#include "jit/lower/functions/builders.h"

static fg_expr truncated(fg_expr x)
{
    return PRIMITIVE(TRUNCATED, FG_INT, x);
}

/* This rounds toward zero and saturates, and NaN gives 0. The operand may be a double. */
fg_expr fg_algorithm_to_int(const fg_expr *x)
{
    const double limit = 0x1p63;
    if (has(FG_FEATURE_SATURATION))
        return truncated(fg_where(fg_eq(x[0], x[0]), x[0], 0));
    const fg_expr within = fg_where(fg_lt(fg_abs(x[0]), limit), x[0], 0);
    const fg_expr fitting = fg_where(fg_le(x[0], -limit), -limit, within);
    return fg_where(fg_le(limit, x[0]), integer(INT64_MAX), truncated(fitting));
}

/* Division. Its conditions are integers, since a mask beside f32 lanes is costly to widen. */

/* This is 1 where a is not zero, and else 0. */
static fg_expr truth(fg_expr a)
{
    return shift_right(bit_or(a, fg_neg(a)), 63);
}

static fg_expr unless_zero(fg_expr condition, fg_expr a)
{
    return bit_and(a, fg_neg(truth(condition)));
}

/* Dividing the least integer by -1 would trap, so both sides are negated where b is -1. */
static fg_expr wrapping_quotient(fg_expr a, fg_expr b)
{
    const fg_expr flip = fg_sub(truth(fg_add(b, 1)), 1);
    return PRIMITIVE(QUOTIENT, FG_INT, fg_sub(bit_xor(a, flip), flip),
                     fg_sub(bit_xor(b, flip), flip));
}

static fg_expr as_f64(fg_expr a)
{
    return is_f32() ? FG_APPLY(TO_DOUBLE, a) : FG_APPLY(TO_REAL, a);
}

/* a / b toward zero, for a b that is not zero. A quotient of doubles cannot round across an integer
 * while the dividend is below 2^53. */
static fg_expr truncated_quotient(fg_expr a, fg_expr b)
{
    if (has(FG_FEATURE_DIVISION))
        return wrapping_quotient(a, b);
    const fg_expr is_large = top_bit_set(fg_neg(shift_right(fg_add(a, 0x1p52), 53)));
    return if_any(is_large, wrapping_quotient(a, b), truncated(fg_div(as_f64(a), as_f64(b))));
}

/* This rounds toward minus infinity, and is 0 where the divisor is. */
fg_expr fg_algorithm_int_div(const fg_expr *x)
{
    const fg_expr a = x[0], b = x[1];
    const fg_expr quotient = truncated_quotient(a, fg_sub(fg_add(b, 1), truth(b)));
    const fg_expr is_inexact = truth(fg_sub(a, fg_mul(quotient, b)));
    const fg_expr is_negative = shift_right(bit_xor(a, b), 63);
    return unless_zero(b, fg_sub(quotient, bit_and(is_inexact, is_negative)));
}

/* This has the divisor's sign, and is 0 where the divisor is. */
fg_expr fg_algorithm_int_mod(const fg_expr *x)
{
    return unless_zero(x[1], fg_sub(x[0], fg_mul(fg_algorithm_int_div(x), x[1])));
}
