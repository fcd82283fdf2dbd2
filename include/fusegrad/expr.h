/* Expressions: the arithmetic that a callback is written in.
 *
 * Every builder takes expressions and C numbers alike, as in fg_mul(0.5, fg_square(r)). On plain
 * numbers it just computes in double, so a callback also works with no trace at all. Builders
 * never fail visibly: a trace keeps its first error, and fg_trace() returns it. */
#ifndef FUSEGRAD_EXPR_H
#define FUSEGRAD_EXPR_H

#include <fusegrad/base.h>

/** A plain number, or a node of a trace that is valid until its callback returns. Opaque. */
typedef struct fg_expr {
    struct fg_graph *graph;
    union {
        double number;
        uint64_t node;
    } as;
} fg_expr;

/** A plain number as an expression. */
FG_API fg_expr fg_const(double number);

/** The number that a plain expression holds. A traced one gives NaN, and fails the trace. */
FG_API double fg_value(fg_expr plain);

/* Arithmetic. fg_pow() with a plain whole exponent of at most 16 in size multiplies. */
FG_API fg_expr fg_add(fg_expr a, fg_expr b);
FG_API fg_expr fg_sub(fg_expr a, fg_expr b);
FG_API fg_expr fg_mul(fg_expr a, fg_expr b);
FG_API fg_expr fg_div(fg_expr a, fg_expr b);
FG_API fg_expr fg_neg(fg_expr x);
FG_API fg_expr fg_pow(fg_expr base, fg_expr exponent);
FG_API fg_expr fg_square(fg_expr x);
FG_API fg_expr fg_sqrt(fg_expr x);
FG_API fg_expr fg_rsqrt(fg_expr x);
FG_API fg_expr fg_hypot(fg_expr x, fg_expr y);
FG_API fg_expr fg_fma(fg_expr a, fg_expr b, fg_expr c); /**< a*b + c, rounded once */

/* Comparisons and logic give 1 or 0. Any value but 0 counts as true. */
FG_API fg_expr fg_lt(fg_expr a, fg_expr b);
FG_API fg_expr fg_le(fg_expr a, fg_expr b);
FG_API fg_expr fg_gt(fg_expr a, fg_expr b);
FG_API fg_expr fg_ge(fg_expr a, fg_expr b);
FG_API fg_expr fg_eq(fg_expr a, fg_expr b);
FG_API fg_expr fg_ne(fg_expr a, fg_expr b);
FG_API fg_expr fg_and(fg_expr a, fg_expr b);
FG_API fg_expr fg_or(fg_expr a, fg_expr b);
FG_API fg_expr fg_not(fg_expr a);

/* Choices. A branch that is not taken adds exactly 0 to every gradient, even if it is NaN. */
FG_API fg_expr fg_where(fg_expr condition, fg_expr if_true, fg_expr if_false);
FG_API fg_expr fg_min(fg_expr a, fg_expr b);
FG_API fg_expr fg_max(fg_expr a, fg_expr b);
FG_API fg_expr fg_clamp(fg_expr x, fg_expr low, fg_expr high);
FG_API fg_expr fg_relu(fg_expr x);

/* Steps and kinks. */
FG_API fg_expr fg_abs(fg_expr x);
FG_API fg_expr fg_sign(fg_expr x);
FG_API fg_expr fg_floor(fg_expr x);
FG_API fg_expr fg_stop_gradient(fg_expr x); /**< x, with slope 0 */

/* The functions below are within 4 ulp, but for the exceptions in docs/numerics.md. CUDA has bounds
 * of its own, of up to 11 ulp, for those that rest on its f32 exponential, such as sigmoid, and
 * where NVIDIA allows more, as for lgamma. */

/* Exponentials and logarithms. */
FG_API fg_expr fg_exp(fg_expr x);
FG_API fg_expr fg_expm1(fg_expr x);
FG_API fg_expr fg_log(fg_expr x);
FG_API fg_expr fg_log1p(fg_expr x);
FG_API fg_expr fg_logaddexp(fg_expr a, fg_expr b); /**< log(exp(a) + exp(b)) */
FG_API fg_expr fg_xlogy(fg_expr x, fg_expr y);     /**< x*log(y), and 0 where x is 0 */
FG_API fg_expr fg_sigmoid(fg_expr x);
FG_API fg_expr fg_softplus(fg_expr x);
FG_API fg_expr fg_silu(fg_expr x); /**< x*sigmoid(x) */
FG_API fg_expr fg_gelu(fg_expr x); /**< the exact form, with erfc */

/* Trigonometric and hyperbolic functions. */
FG_API fg_expr fg_sin(fg_expr x);
FG_API fg_expr fg_cos(fg_expr x);
FG_API fg_expr fg_tan(fg_expr x);
FG_API fg_expr fg_asin(fg_expr x);
FG_API fg_expr fg_acos(fg_expr x);
FG_API fg_expr fg_atan(fg_expr x);
FG_API fg_expr fg_atan2(fg_expr y, fg_expr x);
FG_API fg_expr fg_sinh(fg_expr x);
FG_API fg_expr fg_cosh(fg_expr x);
FG_API fg_expr fg_tanh(fg_expr x);

/* Special functions. */
FG_API fg_expr fg_erf(fg_expr x);
FG_API fg_expr fg_erfc(fg_expr x);
FG_API fg_expr fg_lgamma(fg_expr x);
FG_API fg_expr fg_digamma(fg_expr x);
FG_API fg_expr fg_i0e(fg_expr x); /**< Bessel I0(x)*exp(-|x|) */
FG_API fg_expr fg_i1e(fg_expr x); /**< Bessel I1(x)*exp(-|x|) */

/* These integers have 64 bits, wrap around and have no slope. Adding, subtracting, multiplying,
 * negating, comparing or choosing among them and plain whole numbers up to 2^53 is exact, in an f32
 * call too. The last four apply fg_to_int() first. docs/numerics.md covers integer inputs. */
FG_API fg_expr fg_index(fg_expr input); /**< the item's row-major position; pass any input */
FG_API fg_expr fg_to_int(fg_expr x);    /**< toward zero, saturating; NaN gives 0 */
FG_API fg_expr fg_int_div(fg_expr a, fg_expr b);        /**< rounds down; 0 if b is 0 */
FG_API fg_expr fg_int_mod(fg_expr a, fg_expr b);        /**< has the sign of b; 0 if b is 0 */
FG_API fg_expr fg_uniform(fg_expr seed, fg_expr index); /**< in [0, 1) */
FG_API fg_expr fg_normal(fg_expr seed, fg_expr index);  /**< standard normal, and finite */

/**
 * The derivative of `y` in `x`, for one item. It can be differentiated again.
 *
 * `x` is an input, a component of one, or what fg_take() read. If `y` depends on a row reduction,
 * this is the derivative for one row: of its value, or of the sum of its items' values.
 */
FG_API fg_expr fg_grad(fg_expr y, fg_expr x);

/**
 * `value`, with `slopes[k]` as its derivative in `operands[k]` in place of those it would have.
 *
 * The operands may be any expressions. Higher derivatives come from differentiating the slopes. In
 * those, a `value` that is computed, and is no operand, stands for the result that has the rule.
 */
FG_API fg_expr fg_custom(fg_expr value, int n_operands, const fg_expr *operands,
                         const fg_expr *slopes);

/* The rest of this file is plumbing. */

/* C++ and Python make their functions from this list of the builders that are no operator there.
 * It gives the number of operands. */
/* clang-format off */
#define FG_FUNCTIONS_(X) \
    X(pow, 2) X(square, 1) X(sqrt, 1) X(rsqrt, 1) X(hypot, 2) X(fma, 3) \
    X(where, 3) X(min, 2) X(max, 2) X(clamp, 3) X(relu, 1) \
    X(abs, 1) X(sign, 1) X(floor, 1) X(stop_gradient, 1) \
    X(exp, 1) X(expm1, 1) X(log, 1) X(log1p, 1) X(logaddexp, 2) X(xlogy, 2) \
    X(sigmoid, 1) X(softplus, 1) X(silu, 1) X(gelu, 1) \
    X(sin, 1) X(cos, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1) X(atan2, 2) \
    X(sinh, 1) X(cosh, 1) X(tanh, 1) \
    X(erf, 1) X(erfc, 1) X(lgamma, 1) X(digamma, 1) X(i0e, 1) X(i1e, 1) \
    X(index, 1) X(to_int, 1) X(int_div, 2) X(int_mod, 2) X(uniform, 2) X(normal, 2)
/* clang-format on */

#ifndef __cplusplus

/* FG_EXPR(x) is x as an expression. Naming x once keeps the expansion of nested calls linear. */
#define FG_EXPR(x) FG_EXPR_NUMBERED_(x, __COUNTER__)
#define FG_EXPR_NUMBERED_(x, n) FG_EXPR_BOUND_(x, n)
#define FG_EXPR_BOUND_(x, n)                                                                       \
    __extension__({                                                                                \
        __auto_type fg_operand_##n = (x);                                                          \
        _Generic(fg_operand_##n, fg_expr : fg_expr_itself_, default : fg_const)(fg_operand_##n);   \
    })

static inline fg_expr fg_expr_itself_(fg_expr e)
{
    return e;
}

#define fg_add(a, b) fg_add(FG_EXPR(a), FG_EXPR(b))
#define fg_sub(a, b) fg_sub(FG_EXPR(a), FG_EXPR(b))
#define fg_mul(a, b) fg_mul(FG_EXPR(a), FG_EXPR(b))
#define fg_div(a, b) fg_div(FG_EXPR(a), FG_EXPR(b))
#define fg_neg(a) fg_neg(FG_EXPR(a))
#define fg_pow(a, b) fg_pow(FG_EXPR(a), FG_EXPR(b))
#define fg_square(a) fg_square(FG_EXPR(a))
#define fg_sqrt(a) fg_sqrt(FG_EXPR(a))
#define fg_rsqrt(a) fg_rsqrt(FG_EXPR(a))
#define fg_hypot(a, b) fg_hypot(FG_EXPR(a), FG_EXPR(b))
#define fg_fma(a, b, c) fg_fma(FG_EXPR(a), FG_EXPR(b), FG_EXPR(c))
#define fg_lt(a, b) fg_lt(FG_EXPR(a), FG_EXPR(b))
#define fg_le(a, b) fg_le(FG_EXPR(a), FG_EXPR(b))
#define fg_gt(a, b) fg_gt(FG_EXPR(a), FG_EXPR(b))
#define fg_ge(a, b) fg_ge(FG_EXPR(a), FG_EXPR(b))
#define fg_eq(a, b) fg_eq(FG_EXPR(a), FG_EXPR(b))
#define fg_ne(a, b) fg_ne(FG_EXPR(a), FG_EXPR(b))
#define fg_and(a, b) fg_and(FG_EXPR(a), FG_EXPR(b))
#define fg_or(a, b) fg_or(FG_EXPR(a), FG_EXPR(b))
#define fg_not(a) fg_not(FG_EXPR(a))
#define fg_where(a, b, c) fg_where(FG_EXPR(a), FG_EXPR(b), FG_EXPR(c))
#define fg_min(a, b) fg_min(FG_EXPR(a), FG_EXPR(b))
#define fg_max(a, b) fg_max(FG_EXPR(a), FG_EXPR(b))
#define fg_clamp(a, b, c) fg_clamp(FG_EXPR(a), FG_EXPR(b), FG_EXPR(c))
#define fg_relu(a) fg_relu(FG_EXPR(a))
#define fg_abs(a) fg_abs(FG_EXPR(a))
#define fg_sign(a) fg_sign(FG_EXPR(a))
#define fg_floor(a) fg_floor(FG_EXPR(a))
#define fg_stop_gradient(a) fg_stop_gradient(FG_EXPR(a))
#define fg_exp(a) fg_exp(FG_EXPR(a))
#define fg_expm1(a) fg_expm1(FG_EXPR(a))
#define fg_log(a) fg_log(FG_EXPR(a))
#define fg_log1p(a) fg_log1p(FG_EXPR(a))
#define fg_logaddexp(a, b) fg_logaddexp(FG_EXPR(a), FG_EXPR(b))
#define fg_xlogy(a, b) fg_xlogy(FG_EXPR(a), FG_EXPR(b))
#define fg_sigmoid(a) fg_sigmoid(FG_EXPR(a))
#define fg_softplus(a) fg_softplus(FG_EXPR(a))
#define fg_silu(a) fg_silu(FG_EXPR(a))
#define fg_gelu(a) fg_gelu(FG_EXPR(a))
#define fg_sin(a) fg_sin(FG_EXPR(a))
#define fg_cos(a) fg_cos(FG_EXPR(a))
#define fg_tan(a) fg_tan(FG_EXPR(a))
#define fg_asin(a) fg_asin(FG_EXPR(a))
#define fg_acos(a) fg_acos(FG_EXPR(a))
#define fg_atan(a) fg_atan(FG_EXPR(a))
#define fg_atan2(a, b) fg_atan2(FG_EXPR(a), FG_EXPR(b))
#define fg_sinh(a) fg_sinh(FG_EXPR(a))
#define fg_cosh(a) fg_cosh(FG_EXPR(a))
#define fg_tanh(a) fg_tanh(FG_EXPR(a))
#define fg_erf(a) fg_erf(FG_EXPR(a))
#define fg_erfc(a) fg_erfc(FG_EXPR(a))
#define fg_lgamma(a) fg_lgamma(FG_EXPR(a))
#define fg_digamma(a) fg_digamma(FG_EXPR(a))
#define fg_i0e(a) fg_i0e(FG_EXPR(a))
#define fg_i1e(a) fg_i1e(FG_EXPR(a))
#define fg_grad(a, b) fg_grad(FG_EXPR(a), FG_EXPR(b))
#define fg_custom(a, ...) fg_custom(FG_EXPR(a), __VA_ARGS__)
#define fg_index(a) fg_index(FG_EXPR(a))
#define fg_to_int(a) fg_to_int(FG_EXPR(a))
#define fg_int_div(a, b) fg_int_div(FG_EXPR(a), FG_EXPR(b))
#define fg_int_mod(a, b) fg_int_mod(FG_EXPR(a), FG_EXPR(b))
#define fg_uniform(a, b) fg_uniform(FG_EXPR(a), FG_EXPR(b))
#define fg_normal(a, b) fg_normal(FG_EXPR(a), FG_EXPR(b))

#endif
#endif
