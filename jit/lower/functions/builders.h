/* What algorithms are written in, beside the public builders. Only this folder includes it.
 * jit/ir/ops.h says what each primitive does.
 *
 * Arithmetic on plain numbers is done at once and in f64, so it must be exact in f32 too. */
#ifndef FG_JIT_LOWER_FUNCTIONS_BUILDERS_H
#define FG_JIT_LOWER_FUNCTIONS_BUILDERS_H

#include "jit/ir/rules.h"
#include "jit/lower/functions/functions.h"

#include <string.h>

/* The variant that is being built */

static inline bool is_f32(void)
{
    return fg_graph_innermost()->is_f32;
}

static inline double by_type(double in_f32, double in_f64)
{
    return is_f32() ? in_f32 : in_f64;
}

static inline bool has(unsigned features)
{
    return (fg_graph_innermost()->features & features) == features;
}

#define WORD_BITS (is_f32() ? 32 : 64)
#define FRACTION_BITS (is_f32() ? 23 : 52)
#define EXPONENT_BIAS (is_f32() ? 127 : 1023)
/* From here up, every real is an integer. */
#define ALL_INTEGERS by_type(0x1p23, 0x1p52)
/* Adding this rounds a small number to an integer and leaves that integer in the sum's low bits. */
#define ROUNDER (1.5 * ALL_INTEGERS)

/* Primitives */

/* A node like `pattern`. Its operands, a condition aside, take the kind of the first. */
fg_expr fg_primitive(fg_node pattern, const fg_expr *x);

#define PRIMITIVE(id, kind, ...)                                                                   \
    fg_primitive((fg_node){FG_OP_##id, kind}, (const fg_expr[]){__VA_ARGS__})

static inline fg_expr with_bits(fg_kind kind, uint64_t bits)
{
    return fg_primitive((fg_node){FG_OP_BITS, kind, .payload = bits}, &(fg_expr){0});
}

static inline fg_expr integer(uint64_t bits)
{
    return with_bits(FG_INT, bits);
}

/* The bits of a number in the variant's type. */
static inline fg_expr word_of(double number)
{
    const float narrow = (float)number;
    uint32_t narrow_bits;
    uint64_t bits;
    memcpy(&narrow_bits, &narrow, sizeof narrow_bits);
    memcpy(&bits, &number, sizeof bits);
    return with_bits(FG_WORD, is_f32() ? narrow_bits : bits);
}

/* clang-format off */
static inline fg_expr as_word(fg_expr x) { return PRIMITIVE(AS_WORD, FG_WORD, x); }
static inline fg_expr as_real(fg_expr a) { return PRIMITIVE(AS_REAL, FG_REAL, a); }
static inline fg_expr bit_and(fg_expr a, fg_expr b) { return PRIMITIVE(BIT_AND, fg_kind_of(a), a, b); }
static inline fg_expr bit_or(fg_expr a, fg_expr b) { return PRIMITIVE(BIT_OR, fg_kind_of(a), a, b); }
static inline fg_expr bit_xor(fg_expr a, fg_expr b) { return PRIMITIVE(BIT_XOR, fg_kind_of(a), a, b); }
static inline fg_expr shift_left(fg_expr a, int n) { return PRIMITIVE(SHIFT_LEFT, fg_kind_of(a), a, fg_const(n)); }
static inline fg_expr shift_right(fg_expr a, int n) { return PRIMITIVE(SHIFT_RIGHT, fg_kind_of(a), a, fg_const(n)); }
static inline fg_expr top_bit_set(fg_expr a) { return PRIMITIVE(TOP_BIT_SET, FG_MASK, a); }
static inline fg_expr at_most(fg_expr x, double bound) { return PRIMITIVE(AT_MOST, FG_REAL, x, fg_const(bound)); }
static inline fg_expr at_least(fg_expr x, double bound) { return PRIMITIVE(AT_LEAST, FG_REAL, x, fg_const(bound)); }
static inline fg_expr with_sign_of(fg_expr x, fg_expr sign) { return FG_APPLY(COPYSIGN, x, sign); }
/* clang-format on */

/* a b + c, fused where that is the faster way. Use fg_fma() where the single rounding matters. */
static inline fg_expr mul_add(fg_expr a, fg_expr b, fg_expr c)
{
    return has(FG_FEATURE_FMA) ? fg_fma(a, b, c) : fg_add(fg_mul(a, b), c);
}
#define mul_add(a, b, c) mul_add(FG_EXPR(a), FG_EXPR(b), FG_EXPR(c))

/* This is x if |x| <= bound, and else some number within the bound, even for NaN. */
static inline fg_expr confine(fg_expr x, double bound)
{
    if (has(FG_FEATURE_SCALING))
        return PRIMITIVE(CONFINE, FG_REAL, x, fg_const(bound));
    return fg_where(fg_le(fg_abs(x), bound), x, 0);
}

/* Slow paths */

/* Gives `rare` in all lanes if the condition holds in any, and else `usual`. What only `rare` needs
 * is computed in a branch. Calls in a row with the same condition share their branch. */
static inline fg_expr if_any(fg_expr condition, fg_expr rare, fg_expr usual)
{
    return PRIMITIVE(IF_ANY, fg_kind_of(rare), condition, rare, usual);
}

/* Gives the routine's value at x in the chosen lanes, and `otherwise` in the rest. */
static inline fg_expr call_routine(fg_routine_id routine, fg_expr chosen, fg_expr x,
                                   fg_expr otherwise)
{
    return fg_primitive((fg_node){FG_OP_CALL_ROUTINE, FG_REAL, .routine = routine},
                        (const fg_expr[]){chosen, x, otherwise});
}

/* SLEEF's function of the op's name, which is good to 1 ulp. */
static inline fg_expr call_sleef(fg_op op, const fg_expr *x)
{
    return fg_primitive((fg_node){op, fg_kind_of(x[0]), .is_sleefs = true}, x);
}

/* Coefficients and tables. Those in fits/ list a polynomial from its constant term up. */

typedef struct fg_numbers {
    const double *at;
    int count;
} fg_numbers;

typedef struct fg_fit {
    fg_numbers f32, f64;
} fg_fit;

#define NUMBERS(...)                                                                               \
    {                                                                                              \
        (const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)            \
    }

static inline fg_numbers numbers_of(const fg_fit *fit)
{
    return is_f32() ? fit->f32 : fit->f64;
}

/* The entry that the low four bits of a word name, in one of a fit's rows of sixteen. */
static inline fg_expr lookup(const fg_fit *fit, int row, fg_expr index)
{
    const double *entries = numbers_of(fit).at + (size_t)row * FG_LOOKUP_ENTRIES;
    return fg_primitive((fg_node){FG_OP_LOOKUP, FG_REAL, .entries = entries}, &index);
}

fg_expr fg_polynomial(fg_expr x, const fg_fit *coefficients);

/* This runs the odd and the even terms side by side, for half the latency. */
fg_expr fg_long_polynomial(fg_expr x, const fg_fit *coefficients);

/* Pieces that several files use */

/* A number with twice the digits, as a rounded value and a small remainder. */
typedef struct twofold {
    fg_expr hi, lo;
} twofold;

static inline twofold exact_product(fg_expr a, fg_expr b)
{
    const fg_expr product = fg_mul(a, b);
    return (twofold){product, fg_fma(a, b, fg_neg(product))};
}

/* x 2^n, rounded once, for x near 1 and an integer n below 1.5 times the exponent's bias. */
fg_expr fg_scale_by(fg_expr x, fg_expr n);

/* exp(x + tail), for a tail below 2^-12. */
fg_expr fg_exp_of_sum(fg_expr x, fg_expr tail);

#endif
