#include "tests/numerics/reference.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define NEAR MPFR_RNDN

/* A temporary with the precision of the result y. Release it with mpfr_clear(). */
#define TEMPORARY(name)                                                                            \
    mpfr_t name;                                                                                   \
    mpfr_init2(name, mpfr_get_prec(y))

/* Ops that MPFR lacks, with the signatures of those it has. */
#define UNARY(name) static int name(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode)
#define BINARY(name) static int name(mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b, mpfr_rnd_t mode)
#define TERNARY(name)                                                                              \
    static int name(mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b, mpfr_srcptr c, mpfr_rnd_t mode)
#define PREDICATE(name, holds)                                                                     \
    BINARY(name)                                                                                   \
    {                                                                                              \
        return mpfr_set_si(y, (holds) != 0, mode);                                                 \
    }

PREDICATE(less, mpfr_less_p(a, b))
PREDICATE(at_most, mpfr_lessequal_p(a, b))
PREDICATE(greater, mpfr_greater_p(a, b))
PREDICATE(at_least, mpfr_greaterequal_p(a, b))
PREDICATE(equal, mpfr_equal_p(a, b))
PREDICATE(unequal, !mpfr_equal_p(a, b))
PREDICATE(both, !mpfr_zero_p(a) && !mpfr_zero_p(b))
PREDICATE(either, !mpfr_zero_p(a) || !mpfr_zero_p(b))

UNARY(is_zero)
{
    return mpfr_set_si(y, mpfr_zero_p(x), mode);
}

TERNARY(where)
{
    return mpfr_set(y, mpfr_zero_p(a) ? c : b, mode);
}

BINARY(minimum)
{
    return mpfr_set(y, mpfr_nan_p(a) || mpfr_less_p(a, b) ? a : b, mode);
}

BINARY(maximum)
{
    return mpfr_set(y, mpfr_nan_p(a) || mpfr_greater_p(a, b) ? a : b, mode);
}

TERNARY(clamp)
{
    maximum(y, a, b, mode);
    return minimum(y, y, c, mode);
}

UNARY(relu)
{
    mpfr_set_zero(y, 1);
    return maximum(y, x, y, mode);
}

UNARY(sign)
{
    return mpfr_nan_p(x) ? mpfr_set(y, x, mode) : mpfr_set_si(y, mpfr_sgn(x), mode);
}

/* Unlike mpfr_rec_sqrt(), this is -inf at -0, as in IEEE 754. */
UNARY(inverse_root)
{
    mpfr_sqrt(y, x, mode);
    return mpfr_ui_div(y, 1, y, mode);
}

UNARY(sigmoid)
{
    mpfr_neg(y, x, mode);
    mpfr_exp(y, y, mode);
    mpfr_add_ui(y, y, 1, mode);
    return mpfr_ui_div(y, 1, y, mode);
}

BINARY(logaddexp)
{
    mpfr_srcptr high = mpfr_greater_p(a, b) ? a : b, low = high == a ? b : a;

    if (mpfr_inf_p(a) && mpfr_equal_p(a, b))
        return mpfr_set(y, a, mode);
    mpfr_sub(y, low, high, mode);
    mpfr_exp(y, y, mode);
    mpfr_log1p(y, y, mode);
    return mpfr_add(y, y, high, mode);
}

UNARY(softplus)
{
    MPFR_DECL_INIT(zero, 2);

    mpfr_set_zero(zero, 1);
    return logaddexp(y, x, zero, mode);
}

BINARY(xlogy)
{
    if (mpfr_zero_p(a) && !mpfr_nan_p(b))
        return mpfr_set_ui(y, 0, mode);
    mpfr_log(y, b, mode);
    return mpfr_mul(y, a, y, mode);
}

/* x times the gate that y holds. A closed gate wins, so that the limit at -inf is right. */
UNARY(apply_gate)
{
    return mpfr_zero_p(y) ? mpfr_copysign(y, y, x, mode) : mpfr_mul(y, x, y, mode);
}

UNARY(silu)
{
    sigmoid(y, x, mode);
    return apply_gate(y, x, mode);
}

UNARY(gelu)
{
    mpfr_sqrt_ui(y, 2, mode);
    mpfr_div(y, x, y, mode);
    mpfr_neg(y, y, mode);
    mpfr_erfc(y, y, mode);
    mpfr_div_ui(y, y, 2, mode);
    return apply_gate(y, x, mode);
}

UNARY(log_gamma)
{
    int sign_of_gamma;

    return mpfr_lgamma(y, &sign_of_gamma, x, mode);
}

static bool is_negligible(mpfr_srcptr term, mpfr_srcptr sum)
{
    return !mpfr_regular_p(term) || mpfr_get_exp(term) < mpfr_get_exp(sum) - mpfr_get_prec(sum);
}

/* I_n(a)*exp(-a) for n of 0 or 1. The asymptotic series is good to about exp(-2a), so it takes over
 * from the power series once that is below the precision. */
static void scaled_bessel(mpfr_ptr y, long n, mpfr_srcptr a)
{
    bool asymptotic = mpfr_cmp_si(a, mpfr_get_prec(y) / 2) > 0;
    TEMPORARY(term);

    if (asymptotic) {
        mpfr_const_pi(term, NEAR);
        mpfr_mul(term, term, a, NEAR);
        mpfr_mul_ui(term, term, 2, NEAR);
        mpfr_rec_sqrt(term, term, NEAR);
    } else {
        mpfr_neg(term, a, NEAR);
        mpfr_exp(term, term, NEAR);
        mpfr_pow_si(y, a, n, NEAR);
        mpfr_mul(term, term, y, NEAR);
        mpfr_div_2si(term, term, n, NEAR);
    }
    mpfr_set(y, term, NEAR);
    for (long k = 1; !is_negligible(term, y); k++) {
        if (asymptotic) {
            mpfr_mul_si(term, term, (2 * k - 1) * (2 * k - 1) - 4 * n * n, NEAR);
            mpfr_div_si(term, term, 8 * k, NEAR);
            mpfr_div(term, term, a, NEAR);
        } else {
            mpfr_mul(term, term, a, NEAR);
            mpfr_mul(term, term, a, NEAR);
            mpfr_div_si(term, term, 4 * k * (k + n), NEAR);
        }
        mpfr_add(y, y, term, NEAR);
    }
    mpfr_clear(term);
}

UNARY(bessel_i0e)
{
    TEMPORARY(a);

    mpfr_abs(a, x, mode);
    scaled_bessel(y, 0, a);
    mpfr_clear(a);
    return 0;
}

UNARY(bessel_i1e)
{
    TEMPORARY(a);

    mpfr_abs(a, x, mode);
    scaled_bessel(y, 1, a);
    mpfr_clear(a);
    return mpfr_copysign(y, y, x, mode);
}

/* Where accuracy is absolute. Most give the size of the terms that cancel near a root. */
#define LEAST(name, size)                                                                          \
    static double name(const double *x, double smallest_normal)                                    \
    {                                                                                              \
        (void)smallest_normal;                                                                     \
        return size;                                                                               \
    }

LEAST(reflected_digamma, x[0] < 0 ? 2 + log1p(-x[0]) : 0)
LEAST(reflected_lgamma, x[0] < 0 ? 2 + lgamma(1 - x[0]) : 0)
LEAST(larger_operand, fabs(fmax(x[0], x[1])))

/* The slope of i1e is 0 at 1.55. */
LEAST(near_peak, fabs(x[0]) < 4 ? 0.125 : 0)

/* In silu and gelu, x multiplies a gate that may be subnormal. Their slopes are 0 at -1.28 and
 * -0.75. */
LEAST(subnormal_gate, fmin(-x[0], 1000) * smallest_normal)
LEAST(near_dip, x[0] > -2 && x[0] < 0 ? 0.25 : subnormal_gate(x, smallest_normal))

/* 0 is exact and 0.5 is correctly rounded. docs/numerics.md explains each bound above 4. */
static const reference references[] = {
    {"add", .binary = mpfr_add, .value = {0.5}},
    {"sub", .binary = mpfr_sub, .value = {0.5}},
    {"mul", .binary = mpfr_mul, .value = {0.5}},
    {"div", .binary = mpfr_div, .value = {0.5}, .slope = {4}, .normal_slopes = true},
    {"neg", .unary = mpfr_neg},
    {"pow", .binary = mpfr_pow, .value = {4}, .slope = {4}, .normal_slopes = true},
    {"square", .unary = mpfr_sqr, .value = {0.5}},
    {"sqrt", .unary = mpfr_sqrt, .value = {0.5}, .slope = {4}},
    {"rsqrt", .unary = inverse_root, .value = {4}, .slope = {4}},
    {"hypot", .binary = mpfr_hypot, .value = {4}, .slope = {4}, .normal_slopes = true},
    {"fma", .ternary = mpfr_fma, .value = {0.5}},

    {"lt", .binary = less, .flat = true},
    {"le", .binary = at_most, .flat = true},
    {"gt", .binary = greater, .flat = true},
    {"ge", .binary = at_least, .flat = true},
    {"eq", .binary = equal, .flat = true},
    {"ne", .binary = unequal, .flat = true},
    {"and", .binary = both, .flat = true},
    {"or", .binary = either, .flat = true},
    {"not", .unary = is_zero, .flat = true},

    {"where", .ternary = where},
    {"min", .binary = minimum, .any_sign_of_zero = true},
    {"max", .binary = maximum, .any_sign_of_zero = true},
    {"clamp", .ternary = clamp, .any_sign_of_zero = true},
    {"relu", .unary = relu, .any_sign_of_zero = true},
    {"abs", .unary = mpfr_abs},
    {"sign", .unary = sign, .flat = true, .any_sign_of_zero = true},
    {"floor", .unary = mpfr_rint_floor, .flat = true},
    {"stop_gradient", .unary = mpfr_set, .flat = true},

    {"exp", .unary = mpfr_exp, .value = {4}, .slope = {4}},
    {"expm1", .unary = mpfr_expm1, .value = {4}, .slope = {4}},
    {"log", .unary = mpfr_log, .value = {4}, .slope = {4}},
    {"log1p", .unary = mpfr_log1p, .value = {4}, .slope = {4}},
    {"logaddexp", .binary = logaddexp, .value = {4, larger_operand}, .slope = {4}},
    {"xlogy", .binary = xlogy, .value = {4}, .slope = {4}, .any_sign_of_zero = true},
    {"sigmoid", .unary = sigmoid, .value = {4}, .slope = {6}},
    {"softplus", .unary = softplus, .value = {4}, .slope = {4}},
    {"silu", .unary = silu, .value = {4, subnormal_gate}, .slope = {6, near_dip}},
    {"gelu", .unary = gelu, .value = {4, subnormal_gate}, .slope = {6, near_dip}},

    {"sin", .unary = mpfr_sin, .value = {4}, .slope = {4}},
    {"cos", .unary = mpfr_cos, .value = {4}, .slope = {4}},
    {"tan", .unary = mpfr_tan, .value = {4}, .slope = {6}},
    {"asin", .unary = mpfr_asin, .value = {4}, .slope = {4}},
    {"acos", .unary = mpfr_acos, .value = {4}, .slope = {4}},
    {"atan", .unary = mpfr_atan, .value = {4}, .slope = {4}},
    {"atan2", .binary = mpfr_atan2, .value = {4}, .slope = {4}, .normal_slopes = true},
    {"sinh", .unary = mpfr_sinh, .value = {4}, .slope = {4}},
    {"cosh", .unary = mpfr_cosh, .value = {4}, .slope = {4}},
    {"tanh", .unary = mpfr_tanh, .value = {4}, .slope = {6}},

    {"erf", .unary = mpfr_erf, .value = {4}, .slope = {4}},
    {"erfc", .unary = mpfr_erfc, .value = {4}, .slope = {4}},
    {"lgamma", .unary = log_gamma, .value = {4, reflected_lgamma}, .slope = {4, reflected_digamma}},
    {"digamma", .unary = mpfr_digamma, .value = {4, reflected_digamma}, .slope = {8}},
    {"i0e", .unary = bessel_i0e, .value = {4}, .slope = {8}},
    {"i1e", .unary = bessel_i1e, .value = {4}, .slope = {8, near_peak}},

    {.name = "index"},
    {.name = "to_int"},
    {.name = "int_div"},
    {.name = "int_mod"},
    {.name = "uniform"},
    {.name = "normal"},
};

const reference *find_reference(const char *name)
{
    for (size_t i = 0; i < sizeof references / sizeof *references; i++)
        if (strcmp(references[i].name, name) == 0)
            return &references[i];
    return NULL;
}

/* Values and slopes in ulp, with 0 where CUDA has no bound of its own. */
static const struct cuda_bound {
    const char *name;
    fg_dtype dtype;
    double value, slope;
} cuda_bounds[] = {
    /* The hardware's exponential may be 2.5 ulp off, and its reciprocal 1.5. */
    {"sigmoid", FG_F32, 7, 10},
    {"softplus", FG_F32, 6, 7},
    {"silu", FG_F32, 8, 11},
    {"logaddexp", FG_F32, 11, 7},
    {"sinh", FG_F32, 7, 5},
    {"cosh", FG_F32, 5, 7},
    {"tanh", FG_F32, 0, 10},
    {"gelu", FG_F32, 0, 10},
    {"erf", FG_F32, 0, 6},
    {"erfc", FG_F32, 0, 6},
    {"pow", FG_F32, 6, 8}, /* in NVRTC 12.0 */

    /* NVIDIA's own bounds, plus the half ulp by which their correctly rounded result may be off. */
    {"tan", FG_F32, 4.5, 9},
    {"lgamma", FG_F32, 6.5, 0},
    {"lgamma", FG_F64, 4.5, 0},
    {"erfc", FG_F64, 5.5, 0},

    /* These round NVIDIA's erfc, exp and hypot further. */
    {"gelu", FG_F64, 7, 0},
    {"silu", FG_F64, 0, 8},
    {"atan2", FG_F32, 0, 6},
    {"atan2", FG_F64, 0, 6},

    /* As on the CPU, these pass the common bounds at rare points. */
    {"i0e", FG_F32, 0, 11},
    {"i1e", FG_F32, 5, 10},
};

reference on_cuda(const reference *r, fg_dtype dtype)
{
    reference widened = *r;

    for (size_t i = 0; i < sizeof cuda_bounds / sizeof *cuda_bounds; i++)
        if (strcmp(cuda_bounds[i].name, r->name) == 0 && cuda_bounds[i].dtype == dtype) {
            widened.value.ulp = fmax(r->value.ulp, cuda_bounds[i].value);
            widened.slope.ulp = fmax(r->slope.ulp, cuda_bounds[i].slope);
        }
    return widened;
}

int reference_arity(const reference *r)
{
    return r->unary ? 1 : r->binary ? 2 : r->ternary ? 3 : 0;
}

/* y = the op at x, with x[operand] moved by steps * 2^exponent. */
static void evaluate(mpfr_ptr y, const reference *r, const double *x, int operand, long steps,
                     long exponent)
{
    mpfr_t at[MAX_ARITY];

    for (int i = 0; i < MAX_ARITY; i++) {
        mpfr_init2(at[i], mpfr_get_prec(y));
        mpfr_set_d(at[i], x[i], NEAR);
    }
    if (steps) {
        mpfr_set_si_2exp(y, steps, exponent, NEAR);
        mpfr_add(at[operand], at[operand], y, NEAR);
    }
    if (r->unary)
        r->unary(y, at[0], NEAR);
    else if (r->binary)
        r->binary(y, at[0], at[1], NEAR);
    else
        r->ternary(y, at[0], at[1], at[2], NEAR);
    for (int i = 0; i < MAX_ARITY; i++)
        mpfr_clear(at[i]);
}

long double exact_value(const reference *r, const double *x)
{
    MPFR_DECL_INIT(y, 128);

    evaluate(y, r, x, 0, 0, 0);
    return mpfr_get_ld(y, NEAR);
}

enum {
    STEP_BITS = 96, /* the step is this far below both |x| and 1 */
    GOOD_BITS = 72, /* how much of a difference must survive the cancellation */
};

/* A central difference of the first or second order. False if rounding has hidden it. */
static bool try_difference(long double *result, mpfr_prec_t precision, const reference *r,
                           const double *x, int operand, int order)
{
    static const long weights[2][3] = {{-1, 0, 1}, {1, -2, 1}};
    long step = (x[operand] == 0 || fabs(x[operand]) > 1 ? 0 : ilogb(x[operand])) - STEP_BITS;
    long noise = mpfr_get_emin();
    mpfr_t y, sum;
    bool settled;

    if (fabs(x[operand]) > 1)
        precision += ilogb(x[operand]);
    mpfr_inits2(precision, y, sum, (mpfr_ptr)NULL);
    mpfr_set_zero(sum, 1);
    for (int i = 0; i < 3; i++) {
        if (weights[order - 1][i] == 0)
            continue;
        evaluate(y, r, x, operand, i - 1, step);
        if (mpfr_regular_p(y))
            noise = mpfr_get_exp(y) - precision;
        mpfr_mul_si(y, y, weights[order - 1][i], NEAR);
        mpfr_add(sum, sum, y, NEAR);
    }
    settled = !mpfr_number_p(sum) || (!mpfr_zero_p(sum) && mpfr_get_exp(sum) > noise + GOOD_BITS) ||
              noise - order * step < ilogb(DBL_TRUE_MIN) - GOOD_BITS;
    mpfr_div_2si(sum, sum, order == 1 ? step + 1 : 2 * step, NEAR);
    mpfr_prec_round(sum, 64, NEAR); /* or AArch64's long double would keep the difference's error */
    *result = mpfr_get_ld(sum, NEAR);
    mpfr_clears(y, sum, (mpfr_ptr)NULL);
    return settled;
}

static long double derivative(const reference *r, const double *x, int operand, int order)
{
    mpfr_prec_t precision = (mpfr_prec_t)(order + 1) * STEP_BITS;
    long double result = 0;

    while (!r->flat && !try_difference(&result, precision, r, x, operand, order))
        precision *= 2;
    return result;
}

long double exact_slope(const reference *r, const double *x, int operand)
{
    return derivative(r, x, operand, 1);
}

long double exact_curvature(const reference *r, const double *x, int operand)
{
    return derivative(r, x, operand, 2);
}
