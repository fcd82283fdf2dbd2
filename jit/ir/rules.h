/* The rules that the op table names. They are defined in jit/autodiff and jit/lower. */
#ifndef FG_JIT_IR_RULES_H
#define FG_JIT_IR_RULES_H

#include "jit/ir/ops.h"

#include <fusegrad/expr.h>

/* The derivative rules that the op table names. */

fg_slope_rule fg_slope_add, fg_slope_sub, fg_slope_mul, fg_slope_div, fg_slope_neg;
fg_slope_rule fg_slope_sqrt, fg_slope_rsqrt, fg_slope_pow, fg_slope_powi, fg_slope_hypot;
fg_slope_rule fg_slope_custom, fg_slope_guard, fg_slope_tie, fg_slope_abs;
fg_slope_rule fg_slope_exp, fg_slope_expm1, fg_slope_log, fg_slope_log1p, fg_slope_gauss;
fg_slope_rule fg_slope_logaddexp, fg_slope_xlogy, fg_slope_sigmoid, fg_slope_softplus;
fg_slope_rule fg_slope_sin, fg_slope_cos, fg_slope_tan;
fg_slope_rule fg_slope_asin, fg_slope_acos, fg_slope_atan, fg_slope_atan2;
fg_slope_rule fg_slope_sinh, fg_slope_cosh, fg_slope_tanh;
fg_slope_rule fg_slope_erf, fg_slope_erfc, fg_slope_lgamma;

fg_condition_rule fg_live_where, fg_live_min, fg_live_max, fg_live_clamp, fg_live_relu;
fg_condition_rule fg_live_custom, fg_live_guard, fg_live_off_origin, fg_live_off_zero,
    fg_live_logaddexp;
fg_condition_rule fg_steep_at_zero, fg_steep_at_one, fg_steep_pow;

/* Composite ops, written in terms of others. */

fg_expansion fg_expand_identity, fg_expand_guard, fg_expand_index, fg_expand_checked;
fg_expansion fg_expand_gt, fg_expand_ge, fg_expand_ne;
fg_expansion fg_expand_min, fg_expand_max, fg_expand_clamp, fg_expand_relu, fg_expand_sign;
fg_expansion fg_expand_square, fg_expand_powi, fg_expand_pow_slope, fg_expand_length,
    fg_expand_rsqrt;
fg_expansion fg_expand_gauss, fg_expand_logaddexp, fg_expand_xlogy, fg_expand_weigh;
fg_expansion fg_expand_sigmoid, fg_expand_softplus, fg_expand_silu, fg_expand_gelu;

/* Whether 0 <= index < limit. */
fg_expr fg_is_within(fg_expr index, fg_expr limit);

/* a - b, but 0 where both are the same infinity. */
fg_expr fg_gap(fg_expr a, fg_expr b);

/* What rounding took from that gap, which exp() would magnify by the gap's size. It has no slope,
 * and is 0 for a gap too large to matter. */
fg_expr fg_gap_error(fg_expr a, fg_expr b);

/* Special functions that no device has, as compositions of simpler ops. x[0] is the operand. */

fg_expr fg_expand_digamma(const fg_expr *x);
fg_expr fg_expand_i0e(const fg_expr *x);
fg_expr fg_expand_i1e(const fg_expr *x);

#endif
