/* The rules that the op table names. They are defined in jit/autodiff and jit/lower. */
#ifndef FG_JIT_IR_RULES_H
#define FG_JIT_IR_RULES_H

#include "jit/ir/ops.h"

#include <fusegrad/expr.h>

/* An op's own rules are named after it, and need no other declaration. */
#define X(id, name, ...)                                                                           \
    fg_derivative_rule fg_slope_##name;                                                            \
    fg_condition_rule fg_live_##name, fg_steep_##name;                                             \
    fg_expansion fg_expand_##name, fg_algorithm_##name;
FG_PUBLIC_OPS(X)
FG_INTERNAL_OPS(X)
#undef X

/* These are shared by several ops, or go by another name than their op's. */
fg_derivative_rule fg_slope_tie;
fg_condition_rule fg_live_off_origin, fg_live_off_zero, fg_steep_at_zero, fg_steep_at_one;
fg_expansion fg_expand_identity, fg_expand_length;

/* Whether 0 <= index < limit. */
fg_expr fg_is_within(fg_expr index, fg_expr limit);

/* a - b, but 0 where both are the same infinity. */
fg_expr fg_gap(fg_expr a, fg_expr b);

/* What rounding took from that gap, which exp() would magnify by the gap's size. It has no slope,
 * and is 0 for a gap too large to matter. */
fg_expr fg_gap_error(fg_expr a, fg_expr b);

#endif
