/* The op table: everything that the compiler knows about each operation.
 *
 * A composite has an `expand`, which writes it in other ops before any rewriting. A primitive has
 * an `eval`, which folds constants and serves the interpreter. Kernels compute it by its
 * `algorithm`, if it has one, and else each device's prelude has it as fg_NAME. */
#ifndef FG_JIT_IR_OPS_H
#define FG_JIT_IR_OPS_H

#include <fusegrad/expr.h>

enum { FG_MAX_ARITY = 3 };

/* clang-format off */
/* Each of these is a builder, fg_NAME, and a function in formulas. */
/*    id             name       arity */
#define FG_PUBLIC_OPS(X) \
    X(ADD,           add,           2, .eval.two = add, .slope = fg_slope_add, .typing = FG_NUMERIC, .commutes = true, .algebraic = true) \
    X(SUB,           sub,           2, .eval.two = subtract, .slope = fg_slope_sub, .typing = FG_NUMERIC, .algebraic = true) \
    X(MUL,           mul,           2, .eval.two = multiply, .slope = fg_slope_mul, .scaled = FG_BOTH, .typing = FG_NUMERIC, .commutes = true, .algebraic = true) \
    X(DIV,           div,           2, .eval.two = divide, .slope = fg_slope_div, .scaled = FG_SECOND, .saturating = FG_SECOND, .algebraic = true, .poles = FG_SECOND) \
    X(NEG,           neg,           1, .eval.one = negate, .slope = fg_slope_neg, .typing = FG_NUMERIC, .algebraic = true) \
    X(FMA,           fma,           3, .eval.three = fma, .slope = fg_slope_mul, .scaled = FG_BOTH, .algebraic = true) \
    X(SQRT,          sqrt,          1, .eval.one = sqrt, .slope = fg_slope_sqrt, .steep = fg_steep_at_zero, .algebraic = true) \
    X(RSQRT,         rsqrt,         1, .expand = fg_expand_rsqrt, .slope = fg_slope_rsqrt, .steep = fg_steep_at_zero, .saturating = FG_FIRST, .algebraic = true, .poles = FG_FIRST) \
    X(SQUARE,        square,        1, .expand = fg_expand_square, .eager = true) \
    X(POW,           pow,           2, .eval.two = pow, .algorithm = fg_algorithm_pow, .slope = fg_slope_pow, .steep = fg_steep_pow, .scaled = FG_BOTH, .saturating = FG_BOTH, .heavy = true, .poles = FG_FIRST) \
    X(HYPOT,         hypot,         2, .eval.two = hypot, .algorithm = fg_algorithm_hypot, .slope = fg_slope_hypot, .live = fg_live_off_origin, .heavy = true, .radial = true) \
    X(LT,            lt,            2, .eval.two = is_less, .flat = true, .typing = FG_COMPARISON, .algebraic = true) \
    X(LE,            le,            2, .eval.two = is_at_most, .flat = true, .typing = FG_COMPARISON, .algebraic = true) \
    X(EQ,            eq,            2, .eval.two = is_equal, .flat = true, .typing = FG_COMPARISON, .commutes = true, .algebraic = true) \
    X(GT,            gt,            2, .expand = fg_expand_gt, .eager = true, .typing = FG_COMPARISON) \
    X(GE,            ge,            2, .expand = fg_expand_ge, .eager = true, .typing = FG_COMPARISON) \
    X(NE,            ne,            2, .expand = fg_expand_ne, .eager = true, .typing = FG_COMPARISON) \
    X(AND,           and,           2, .eval.two = both, .flat = true, .typing = FG_LOGICAL, .commutes = true) \
    X(OR,            or,            2, .eval.two = either, .flat = true, .typing = FG_LOGICAL, .commutes = true) \
    X(NOT,           not,           1, .eval.one = is_zero, .flat = true, .typing = FG_LOGICAL) \
    X(WHERE,         where,         3, .eval.three = choose, .slope = fg_slope_add, .live = fg_live_where, .typing = FG_CHOICE, .algebraic = true) \
    X(MIN,           min,           2, .expand = fg_expand_min, .slope = fg_slope_tie, .live = fg_live_min, .typing = FG_NUMERIC, .algebraic = true) \
    X(MAX,           max,           2, .expand = fg_expand_max, .slope = fg_slope_tie, .live = fg_live_max, .typing = FG_NUMERIC, .algebraic = true) \
    X(CLAMP,         clamp,         3, .expand = fg_expand_clamp, .slope = fg_slope_add, .live = fg_live_clamp, .typing = FG_NUMERIC, .algebraic = true) \
    X(RELU,          relu,          1, .expand = fg_expand_relu, .slope = fg_slope_add, .live = fg_live_relu, .typing = FG_NUMERIC, .algebraic = true) \
    X(ABS,           abs,           1, .eval.one = fabs, .slope = fg_slope_abs, .level_at_zero = true, .algebraic = true) \
    X(SIGN,          sign,          1, .expand = fg_expand_sign, .flat = true, .algebraic = true, .bounded = true) \
    X(FLOOR,         floor,         1, .eval.one = floor, .flat = true, .algebraic = true) \
    X(STOP_GRADIENT, stop_gradient, 1, .expand = fg_expand_identity, .flat = true, .typing = FG_NUMERIC) \
    X(EXP,           exp,           1, .eval.one = exp, .algorithm = fg_algorithm_exp, .slope = fg_slope_exp, .saturating = FG_FIRST, .heavy = true, .exponential = true) \
    X(EXPM1,         expm1,         1, .eval.one = expm1, .algorithm = fg_algorithm_expm1, .slope = fg_slope_expm1, .saturating = FG_FIRST, .heavy = true, .exponential = true) \
    X(LOG,           log,           1, .eval.one = log, .algorithm = fg_algorithm_log, .slope = fg_slope_log, .heavy = true, .poles = FG_FIRST, .logarithmic = true) \
    X(LOG1P,         log1p,         1, .eval.one = log1p, .algorithm = fg_algorithm_log1p, .slope = fg_slope_log1p, .heavy = true, .poles = FG_FIRST, .logarithmic = true) \
    X(LOGADDEXP,     logaddexp,     2, .expand = fg_expand_logaddexp, .slope = fg_slope_logaddexp, .live = fg_live_logaddexp) \
    X(XLOGY,         xlogy,         2, .expand = fg_expand_xlogy, .slope = fg_slope_xlogy, .scaled = FG_SECOND, .poles = FG_SECOND, .logarithmic = true) \
    X(SIGMOID,       sigmoid,       1, .expand = fg_expand_sigmoid, .slope = fg_slope_sigmoid, .saturating = FG_FIRST, .bounded = true, .exponential = true) \
    X(SOFTPLUS,      softplus,      1, .expand = fg_expand_softplus, .slope = fg_slope_softplus, .saturating = FG_FIRST, .exponential = true) \
    X(SILU,          silu,          1, .expand = fg_expand_silu, .eager = true) \
    X(GELU,          gelu,          1, .expand = fg_expand_gelu, .eager = true) \
    X(SIN,           sin,           1, .eval.one = sin, .algorithm = fg_algorithm_sin, .slope = fg_slope_sin, .heavy = true, .bounded = true) \
    X(COS,           cos,           1, .eval.one = cos, .algorithm = fg_algorithm_cos, .slope = fg_slope_cos, .heavy = true, .bounded = true) \
    X(TAN,           tan,           1, .eval.one = tan, .algorithm = fg_algorithm_tan, .slope = fg_slope_tan, .heavy = true) \
    X(ASIN,          asin,          1, .eval.one = asin, .algorithm = fg_algorithm_asin, .slope = fg_slope_asin, .steep = fg_steep_at_one, .heavy = true, .bounded = true) \
    X(ACOS,          acos,          1, .eval.one = acos, .algorithm = fg_algorithm_acos, .slope = fg_slope_acos, .steep = fg_steep_at_one, .heavy = true, .bounded = true) \
    X(ATAN,          atan,          1, .eval.one = atan, .algorithm = fg_algorithm_atan, .slope = fg_slope_atan, .saturating = FG_FIRST, .heavy = true, .bounded = true) \
    X(ATAN2,         atan2,         2, .eval.two = atan2, .algorithm = fg_algorithm_atan2, .slope = fg_slope_atan2, .live = fg_live_off_origin, .heavy = true, .saturating = FG_BOTH, .bounded = true) \
    X(SINH,          sinh,          1, .eval.one = sinh, .algorithm = fg_algorithm_sinh, .slope = fg_slope_sinh, .heavy = true) \
    X(COSH,          cosh,          1, .eval.one = cosh, .algorithm = fg_algorithm_cosh, .slope = fg_slope_cosh, .heavy = true) \
    X(TANH,          tanh,          1, .eval.one = tanh, .algorithm = fg_algorithm_tanh, .slope = fg_slope_tanh, .saturating = FG_FIRST, .heavy = true, .bounded = true, .exponential = true) \
    X(ERF,           erf,           1, .eval.one = erf, .algorithm = fg_algorithm_erf, .slope = fg_slope_erf, .saturating = FG_FIRST, .heavy = true, .bounded = true, .exponential = true) \
    X(ERFC,          erfc,          1, .eval.one = erfc, .algorithm = fg_algorithm_erfc, .slope = fg_slope_erfc, .saturating = FG_FIRST, .heavy = true, .bounded = true, .exponential = true) \
    X(LGAMMA,        lgamma,        1, .eval.one = log_gamma, .algorithm = fg_algorithm_lgamma, .slope = fg_slope_lgamma, .heavy = true, .poles = FG_FIRST, .logarithmic = true) \
    X(DIGAMMA,       digamma,       1, .expand = fg_expand_digamma) \
    X(I0E,           i0e,           1, .expand = fg_expand_i0e) \
    X(I1E,           i1e,           1, .expand = fg_expand_i1e) \
    X(INDEX,         index,         1, .expand = fg_expand_index, .eager = true) \
    X(TO_INT,        to_int,        1, .eval.one = truncated, .algorithm = fg_algorithm_to_int, .flat = true, .typing = FG_REAL_TO_INT) \
    X(INT_DIV,       int_div,       2, .eval.two = whole_quotient, .algorithm = fg_algorithm_int_div, .flat = true, .typing = FG_INTEGRAL) \
    X(INT_MOD,       int_mod,       2, .eval.two = whole_remainder, .algorithm = fg_algorithm_int_mod, .flat = true, .typing = FG_INTEGRAL) \
    X(UNIFORM,       uniform,       2, .eval.two = uniform, .algorithm = fg_algorithm_uniform, .flat = true, .typing = FG_INT_TO_REAL, .bounded = true) \
    X(NORMAL,        normal,        2, .eval.two = normal, .algorithm = fg_algorithm_normal, .inlined = true, .flat = true, .typing = FG_INT_TO_REAL, .bounded = true)

#define FG_INTERNAL_OPS(X) \
    /* Leaves. */ \
    X(CONSTANT,      constant,      0, .flat = true) \
    X(INPUT,         input,         0, .flat = true) \
    X(POSITION,      index,         0, .flat = true) \
    X(COLUMN,        column,        0, .flat = true) \
    X(COLUMNS,       row_length,    0, .flat = true) \
    X(EXTENT,        extent,        0, .flat = true) \
    /* An index that is below its limit, else 0 and a fault. */ \
    X(CHECKED,       checked,       2, .expand = fg_expand_checked, .flat = true, .typing = FG_INTEGRAL, .verbatim = true) \
    /* A table's element at a key; once specialized, at an offset, or along the row from there. */ \
    X(TAKE,          take,          1, .flat = true, .typing = FG_INTEGRAL, .verbatim = true) \
    X(TAKE_ROW,      take_row,      1, .flat = true, .typing = FG_INTEGRAL, .verbatim = true) \
    X(ROW_SUM,       row_sum,       1, .slope = fg_slope_add, .reduces_row = true, .verbatim = true) \
    X(ROW_MAX,       row_max,       1, .flat = true, .reduces_row = true, .verbatim = true) \
    /* The sum of exp(x - row_max(x)). Only CUDA's programs have it: see jit/lower/exp_sums.c. */ \
    X(ROW_EXP_SUM,   row_exp_sum,   1, .flat = true, .reduces_row = true, .verbatim = true) \
    /* A row's value as its items see it. Only programs have these. */ \
    X(BROADCAST,     broadcast,     1, .flat = true) \
    /* A derivative that must wait until a call says which inputs are per row. */ \
    X(GRAD,          grad,          2, .flat = true, .verbatim = true) \
    /* A loss times its weight. A call builds this in its own way: see jit/lower/weighted.c. */ \
    X(WEIGH,         weigh,         2, .expand = fg_expand_weigh) \
    /* Results, which the end of a trace takes apart: components so far and one more, and a loss. */ \
    X(PACK,          pack,          2, .flat = true, .verbatim = true) \
    X(WEIGHTED,      weighted,      2, .flat = true, .verbatim = true) \
    /* x^k for a small whole constant k, and exp(-x^2) with no error from rounding the square. */ \
    X(POWI,          powi,          2, .expand = fg_expand_powi, .slope = fg_slope_powi, .saturating = FG_FIRST, .algebraic = true, .poles = FG_FIRST) \
    X(GAUSS,         gauss,         1, .expand = fg_expand_gauss, .slope = fg_slope_gauss, .saturating = FG_FIRST, .bounded = true, .exponential = true) \
    /* n*x^(n-1), likewise. */ \
    X(POW_SLOPE,     pow_slope,     2, .expand = fg_expand_pow_slope) \
    /* Its first operand, plus a slope in the second that the third gives. */ \
    X(CUSTOM,        custom,        3, .expand = fg_expand_identity, .slope = fg_slope_custom, .live = fg_live_custom) \
    /* A custom rule's result as its slopes see it, and the whole rule: see jit/autodiff/custom.c. */ \
    X(RESULT,        result,        1, .expand = fg_expand_identity, .flat = true) \
    X(RULE,          rule,          2, .expand = fg_expand_identity, .slope = fg_slope_add) \
    /* Its first operand. The second is a use that only bears on shapes: see jit/front/retain.c. */ \
    X(KEEP,          keep,          2, .expand = fg_expand_identity, .slope = fg_slope_add) \
    /* The first of two constants in f64, and the second in f32. */ \
    X(BY_TYPE,       by_type,       2, .eval.two = first_of, .flat = true, .verbatim = true, .bounded = true) \
    /* The slope of abs, which is told from a user's sign: see jit/autodiff/kinks.c. */ \
    X(ABS_SLOPE,     sign,          1, .expand = fg_expand_sign, .flat = true, .bounded = true, .algebraic = true) \
    /* As where, but a derivative's own: see jit/autodiff/saturation.c. Its second operand has no slope. */ \
    X(GUARD,         guard,         3, .expand = fg_expand_guard, .slope = fg_slope_guard, .live = fg_live_guard, .typing = FG_CHOICE, .algebraic = true) \
    /* The root of a sum of squares. */ \
    X(LENGTH,        sqrt,          1, .expand = fg_expand_length, .slope = fg_slope_sqrt, .live = fg_live_off_zero, .radial = true) \
    /* The x below which exp(x) is lifted, and exp(x) 2^k. Only the CPU's programs have these: see jit/lower/lift.c. */ \
    X(LIFT_LIMIT,    lift_limit,    0, .flat = true) \
    X(SCALED_EXP,    scaled_exp,    2, .algorithm = fg_algorithm_scaled_exp, .flat = true, .heavy = true, .verbatim = true) \
    /* Its first operand. See fg_anchor(). */ \
    X(ANCHOR,        anchor,        2, .expand = fg_expand_identity, .slope = fg_slope_add) \
    X(COPYSIGN,      copysign,      2, .eval.two = copysign, .flat = true, .algebraic = true) \
    X(TO_REAL,       to_real,       1, .eval.one = identity, .flat = true, .typing = FG_INT_TO_REAL, .bounded = true) \
    /* A real as an index: as to_int, but NaN is a bad index, and so is an input's fraction. */ \
    X(TO_INDEX,      to_index,      1, .eval.one = truncated, .flat = true, .typing = FG_REAL_TO_INT) \
    /* Conversions of the doubles in an f32 call. Only programs have these: see jit/lower/doubles.c. */ \
    X(TO_DOUBLE,     to_double,     1, .eval.one = identity, .flat = true, .typing = FG_INT_TO_DOUBLE) \
    X(ROUND,         round,         1, .eval.one = identity, .flat = true, .typing = FG_DOUBLE_TO_REAL) \
    X(DOUBLE_TO_INT, double_to_int, 1, .eval.one = truncated, .algorithm = fg_algorithm_to_int, .flat = true, .typing = FG_DOUBLE_TO_INT) \
    /* What a load of bool, u8, i16 or u16 gave, as the integer that it is. */ \
    X(SMALL_INT,     small_int,     1, .eval.one = identity, .flat = true, .typing = FG_REAL_TO_INT) \
    /* The scaled form of the total that is its operand: see jit/lower/means.c. */ \
    X(SCALED_TOTAL,  scaled_total,  1, .flat = true, .verbatim = true) \
    /* Totals over all items, or all rows if there are any:
     of x by the call's way of combining, and the sum of x*y. */ \
    X(TOTAL,         total,         1, .flat = true, .totals = true, .verbatim = true) \
    X(DOT,           dot,           2, .flat = true, .totals = true, .verbatim = true) \
    /* exp(x) 2^k, where a pre-written kernel knows that to be a normal number or NaN. */ \
    X(NORMAL_EXP,    normal_exp,    2, .algorithm = fg_algorithm_normal_exp, .inlined = true) \
    /* The slow paths of other algorithms. */ \
    X(EXACT_QUADRANT, exact_quadrant, 1, .algorithm = fg_algorithm_exact_quadrant, .rare = true) \
    X(EXACT_REST,    exact_rest,    1, .algorithm = fg_algorithm_exact_rest, .rare = true) \
    X(NEGATIVE_LGAMMA, negative_lgamma, 1, .algorithm = fg_algorithm_negative_lgamma, .rare = true) \
    /* Whether 0 <= index < limit, for integers of which the limit is not negative. */ \
    X(WITHIN,        within,        2, .eval.two = is_within, .flat = true, .typing = FG_COMPARISON, .algebraic = true) \
    /* As a take, along the last axis. Only traces have these. */ \
    X(ELEMENT,       element,       1, .flat = true, .typing = FG_INTEGRAL, .verbatim = true) \
    X(VARIABLE,      variable,      1, .expand = fg_expand_identity, .slope = fg_slope_add, .verbatim = true) \
    /* Loops: see jit/ir/loops.h. */ \
    X(MAX_STEPS,     max_steps,     0, .flat = true) \
    X(LOOP_INDEX,    loop_index,    0, .flat = true, .kinds = "") \
    X(STATE,         state,         2, .kinds = "n=", .verbatim = true) \
    X(LOOP,          loop,          3, .flat = true, .kinds = "nnm", .verbatim = true) \
    X(STEP,          step,          3, .kinds = "*==", .verbatim = true) \
    X(FINAL,         final,         2, .kinds = "*=", .ends_loop = true, .verbatim = true) \
    X(SUM_OVER,      sum_over,      2, .kinds = "*r", .ends_loop = true, .verbatim = true) \
    X(ANY_OVER,      any_over,      2, .flat = true, .kinds = "*m", .ends_loop = true, .verbatim = true) \
    /* Whether an index is below its loop's count. A call drops it if all items have that count. */ \
    X(RUNS,          runs,          2, .flat = true, .kinds = "nn", .verbatim = true) \
    /* Effects: adding a term to a dense gradient at an offset, doing so in each step, and doing two things. */ \
    X(ADD_AT,        add_at,        2, .kinds = "nr", .verbatim = true) \
    X(EACH,          each,          2, .kinds = "*r", .ends_loop = true, .verbatim = true) \
    X(BOTH,          both,          2, .kinds = "rr", .verbatim = true)

/* Only algorithms use these. A prelude has each under its bare name, or after int_ or double_ for
 * operands of those kinds. */
#define FG_MACHINE_OPS(X) \
    /* An integer or a word, with all of its bits given. */ \
    X(BITS,          bits,          0, .flat = true) \
    /* A real's bits as a word, and the reverse. */ \
    X(AS_WORD,       as_word,       1, .flat = true) \
    X(AS_REAL,       as_real,       1, .flat = true) \
    /* These take words or integers. A shift is by a constant, and brings in zeros. */ \
    X(BIT_AND,       bit_and,       2, .flat = true) \
    X(BIT_OR,        bit_or,        2, .flat = true) \
    X(BIT_XOR,       bit_xor,       2, .flat = true) \
    X(SHIFT_LEFT,    shift_left,    2, .flat = true) \
    X(SHIFT_RIGHT,   shift_right,   2, .flat = true) \
    X(TOP_BIT_SET,   top_bit_set,   1, .flat = true) \
    /* A quotient of integers, rounded toward zero. The divisor is neither 0 nor -1. */ \
    X(QUOTIENT,      quotient,      2, .typing = FG_INTEGRAL) \
    /* A real or a double as an integer, rounded toward zero. Out of range, the result is arbitrary. */ \
    X(TRUNCATED,     truncated,     1, .typing = FG_REAL_TO_INT) \
    /* An integer that fits in 32 bits, as a real. */ \
    X(SMALL_TO_REAL, small_to_real, 1, .typing = FG_INT_TO_REAL) \
    /* The lesser and the greater of x and a number. A NaN x stays NaN. */ \
    X(AT_MOST,       at_most,       2, .flat = true) \
    X(AT_LEAST,      at_least,      2, .flat = true) \
    /* This is x if |x| <= bound, and else the bound with some sign, even for NaN. */ \
    X(CONFINE,       confine,       2, .needs = FG_FEATURE_SCALING) \
    /* x 2^floor(n), rounded once, for x near 1. */ \
    X(SCALE_BY,      scale_by,      2, .needs = FG_FEATURE_SCALING) \
    X(FLOOR_LOG2,    floor_log2,    1, .needs = FG_FEATURE_SCALING) \
    /* x scaled into [3/4, 3/2) by a power of two. It is 1 for zero and NaN for a negative x. */ \
    X(MANTISSA,      mantissa,      1, .needs = FG_FEATURE_SCALING) \
    /* 1 / x in f32, to about 1 ulp. */ \
    X(ROUGH_INVERSE, rough_inverse, 1, .needs = FG_FEATURE_ROUGH_INVERSE) \
    /* See jit/lower/functions/builders.h. Programs have their own forms of the last two. */ \
    X(CALL_ROUTINE,  call_routine,  3, .typing = FG_CHOICE) \
    X(LOOKUP,        lookup,        1, .needs = FG_FEATURE_LOOKUP) \
    X(IF_ANY,        if_any,        3, .typing = FG_CHOICE)

typedef enum fg_op {
#define X(id, ...) FG_OP_##id,
    FG_PUBLIC_OPS(X)
    FG_INTERNAL_OPS(X)
    FG_MACHINE_OPS(X)
#undef X
    FG_OP_COUNT,
    FG_PUBLIC_OP_COUNT = FG_OP_CONSTANT,
    FG_FIRST_MACHINE_OP = FG_OP_BITS,
} fg_op;
/* clang-format on */

/* What a target offers to algorithms. */
enum {
    FG_FEATURE_FMA = 1 << 0,           /* It is as fast as a product. */
    FG_FEATURE_LOOKUP = 1 << 1,        /* One instruction reads a table of FG_LOOKUP_ENTRIES. */
    FG_FEATURE_SCALING = 1 << 2,       /* It has instructions for exponents, as AVX-512 does. */
    FG_FEATURE_DIVISION = 1 << 3,      /* Dividing doubles would be no faster than `quotient`. */
    FG_FEATURE_SATURATION = 1 << 4,    /* `truncated` saturates, for all operands but NaN. */
    FG_FEATURE_ROUGH_INVERSE = 1 << 5, /* It has the op of that name. */
    FG_FEATURE_LIBM = 1 << 6,          /* It has its own functions for the heavy ops. */
};

enum { FG_LOOKUP_ENTRIES = 16 };

/* What an op converts its operands to, and what it gives. */
typedef enum fg_typing {
    FG_ALL_REAL,
    FG_NUMERIC,    /* integers if all operands are, else reals */
    FG_COMPARISON, /* likewise, giving a boolean */
    FG_CHOICE,     /* a boolean, then likewise */
    FG_LOGICAL,
    FG_INTEGRAL,
    FG_REAL_TO_INT,
    FG_INT_TO_REAL,
    FG_INT_TO_DOUBLE,
    FG_DOUBLE_TO_REAL,
    FG_DOUBLE_TO_INT,
} fg_typing;

/* Sets of operands. */
enum { FG_FIRST = 1 << 0, FG_SECOND = 1 << 1, FG_BOTH = FG_FIRST | FG_SECOND };

/* One link of the chain rule: y = op(x), seen from operand k. */
typedef struct fg_link {
    const fg_expr *x;
    fg_expr y;
    int k;
    int side; /* 0, or the sign of x[0] - x[1], or of x[0], whose slopes the op takes at its kink */
    fg_expr sign; /* of x[0] on that side, for an abs that has one */
} fg_link;

/* t times the partial derivative along a link. `t` is an adjoint or a tangent alike. */
typedef fg_expr fg_derivative_rule(fg_expr t, fg_link link);
typedef fg_expr fg_condition_rule(fg_link link);
typedef fg_expr fg_expansion(const fg_expr *x);

typedef struct fg_op_info {
    const char *name;
    int arity;
    fg_typing typing;
    union {
        double (*one)(double);
        double (*two)(double, double);
        double (*three)(double, double, double);
    } eval;
    fg_expansion *expand;
    fg_expansion *algorithm;   /* See jit/lower/functions/functions.h. */
    bool inlined, rare;        /* Its algorithm is always inlined, or never. */
    unsigned needs;            /* Only a target with these features has it. */
    fg_derivative_rule *slope; /* if NULL and not flat, the expansion is differentiated */
    fg_condition_rule *live;   /* where the operand has a say in the result; NULL for always */
    fg_condition_rule *steep;  /* where the slope in the first operand is infinite */
    unsigned scaled;           /* bit k: operand k has no slope where operand 1 - k is zero */
    unsigned poles;            /* it is infinite at some finite value of operand k */
    unsigned saturating;       /* it may level off as operand k goes to infinity */
    bool flat;                 /* has no slope at all */
    bool eager;                /* expanded as it is built, so never a node */
    bool level_at_zero;        /* its slope of 0 there wins over an infinite one */
    bool bounded;              /* never infinite */
    bool radial;               /* a distance from the origin, where it has no slope */
    bool exponential;          /* it levels off faster than any power grows */
    bool logarithmic;          /* it grows slower than any power, which undoes that */
    bool commutes;
    bool algebraic; /* arithmetic, a root, a comparison or a choice */
    bool heavy;     /* a transcendental function: tens of instructions */
    bool totals, reduces_row;
    /* The ops of loops have a letter for each operand's kind: r for a real, m for a mask, n for an
     * integer, = for the node's own and * for a chain. Each mode has its own way through them. */
    const char *kinds;
    bool ends_loop;
    bool verbatim; /* never folded, and built by fg_graph_node() */
} fg_op_info;

extern const fg_op_info fg_ops[FG_OP_COUNT];

/* Builds an op: converts, folds, simplifies and shares it. On plain numbers, computes it. */
fg_expr fg_apply(fg_op op, const fg_expr *operands);

#define FG_APPLY(id, ...) fg_apply(FG_OP_##id, (const fg_expr[]){__VA_ARGS__})

/* Whether an f32 call can compute an op in f64 too. */
static inline bool fg_has_double_form(fg_op op)
{
    return fg_ops[op].algebraic || op == FG_OP_POW;
}

/* Whether an op's value is that of its first operand. */
bool fg_is_identity(fg_op op);

/* A primitive on doubles. */
double fg_op_eval(fg_op op, const double *x);

#endif
