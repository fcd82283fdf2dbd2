/* Digamma and the scaled Bessel functions.
 *
 * One expansion serves f32 and f64, and its derivatives come from differentiating it. A vector
 * pays for every branch, so each function is a single formula for the whole positive axis: leading
 * terms that have the right behaviour at both ends, and a polynomial for the small, smooth rest. */
#include "jit/ir/rules.h"

#include <math.h>

/* From tools/fit_special.py. Polynomials start at the highest power. */
static const double inverse_digamma_root = 0.6841666717870696;
static const double digamma_root[] = {
    1.4616321325302124,
    1.243815006546356e-08,
    -1.2654465062537432e-16,
};
static const double digamma_rest[] = {
    1.0726035348076831e-12,  -1.1567274178683957e-12, -1.1453552009335635e-11,
    -8.051116899299876e-12,  3.883716839680021e-11,   8.54741647221524e-11,
    3.5083868385862567e-10,  1.100628294376563e-10,   3.912187061804163e-09,
    -6.5387259197334905e-09, 8.446054354609826e-08,   -1.5483847618139706e-07,
    2.047759046817293e-06,   -4.176248996361804e-06,  4.614268537676474e-05,
    -0.00011909183139380329, 0.0010537311261977127,   -0.0030005215039293686,
    0.02628809234775708,     -0.06132693026832649,    0.7391884677059362,
};
static const double cotangent_rest[] = {
    21.361081715221264, -24.126268071906594, 19.94305623834178,  -5.761967604651273,
    4.30474954456406,   1.5101002776553547,  2.0760753184608887, 1.9913146532818893,
    2.0007341022595164, 1.9999867187958273,  2.000124356127445,  2.0004921199911134,
    2.0019891512090107, 2.0081547123863204,  2.034686123968941,  2.1646464674222763,
    3.289868133696453,
};
static const double i0e_rest[] = {
    -9.010814141383684e-05, 1.0875725913969506e-05, 0.0010362519330823787, -1.6826063755398731e-06,
    -0.005594545621352266,  -0.0006891050910404611, 0.01870722133068097,   0.00485549345650208,
    -0.04296588211363724,   -0.017925909154674534,  0.07062597901914322,   0.04355876820714014,
    -0.08262920814609662,   -0.07546913949075935,   0.06244830615249474,   0.09570153998230387,
    -0.014038419842338569,  -0.0866986569349165,    -0.036967501536646824, 0.04757136991722655,
    0.06266384136238895,    0.0033116623755182354,  -0.053443476374673476, -0.042498296959857025,
    0.02060518352147483,    0.05778228799684156,    0.01668605249771864,   -0.05214775534315211,
    -0.045707056464787656,  0.03753361903578205,    0.0636727670749596,    -0.025439620469362118,
    -0.0757441523418102,    0.027916771367503052,   0.0817595391897035,    -0.05250532435201856,
    -0.07377206348254592,   0.11584862021607999,    -0.028835447690532947, -0.08490349830167838,
    0.1357907018183238,     -0.11941292282117452,   0.07412867833090403,   -0.029559076559829752,
    -0.005168113138729347,  0.03153119329104569,    -0.052779670902463216, 0.07109992671369803,
    0.3590822637668698,
};
static const double i1e_rest[] = {
    4.996400487327268e-05, 1.0302269089554147e-05, -0.0006569054393118606, -0.00015739183848765084,
    0.004051157739347184,  0.0011446724862925364,  -0.015567365401081572,  -0.005230451792572685,
    0.04170499960605721,   0.016782018993127115,   -0.08240940498920567,   -0.04010787532568468,
    0.12347259238428467,   0.07392604619282656,    -0.14084182299501558,   -0.1071657355969011,
    0.11839013734137505,   0.12288388776439148,    -0.0630385947427173,    -0.10971916145647982,
    0.0008553690829631155, 0.07080296520695475,    0.042105242412285894,   -0.021381745315241587,
    -0.055665731493962554, -0.02206103502062894,   0.04634864762951878,    0.0512603064526731,
    -0.028026284397043476, -0.06762069978340315,   0.013014477454447325,   0.0782264055793548,
    -0.011408612471212916, -0.08744083544030029,   0.03339107288311454,    0.08785911506807574,
    -0.09458922786190384,  -0.017369647253137076,  0.11789086505625705,    -0.12634383409789648,
    0.06391933621256148,   0.013115695341419077,   -0.07071872192672499,   0.10272283065174033,
    -0.11484522915043291,  0.11351302789479137,    -0.10295482073775657,   -0.053177720779286605,
};

#define POLYNOMIAL(table, t) polynomial(sizeof(table) / sizeof *(table), table, t)

static fg_expr horner(size_t count, const double *coefficients, fg_expr t)
{
    fg_expr sum = fg_const(coefficients[0]);

    for (size_t i = 1; i < count; i++)
        sum = fg_fma(sum, t, coefficients[i]);
    return sum;
}

/* Its slope is a polynomial too, which can run beside it. Going back through its steps could not.
 */
static fg_expr polynomial(size_t count, const double *coefficients, fg_expr t)
{
    fg_expr slope = fg_const((double)(count - 1) * coefficients[0]);
    for (size_t i = 1; i < count - 1; i++)
        slope = fg_fma(slope, t, (double)(count - 1 - i) * coefficients[i]);
    return fg_custom(horner(count, coefficients, t), 1, &t, &slope);
}

/* With d = x - root and t = d/(x + 3/2), this is log1p(d/4) + t*rest(t) + d/(root*x). Every term
 * has the sign of d, so nothing cancels, and the result is as accurate near the root as d is. */
static fg_expr digamma_of_positive(fg_expr x)
{
    fg_expr d = fg_sub(fg_sub(fg_sub(x, digamma_root[0]), digamma_root[1]), digamma_root[2]);
    fg_expr t = fg_div(d, fg_add(x, 1.5));
    fg_expr pole = fg_div(fg_mul(d, inverse_digamma_root), x);
    fg_expr sum = fg_add(fg_log1p(fg_mul(d, 0.25)), fg_fma(t, POLYNOMIAL(digamma_rest, t), pole));

    return fg_where(fg_eq(x, INFINITY), INFINITY, sum);
}

/* pi*cot(pi*x) is 1/r - r*rest(r^2), where r is the exact distance from the nearest integer. It is
 * NaN at an integer, whose two sides disagree in sign. */
static fg_expr pi_cot_pi(fg_expr x)
{
    fg_expr below = fg_floor(x);
    fg_expr r = fg_sub(x, fg_add(below, fg_where(fg_gt(fg_sub(x, below), 0.5), 1.0, 0.0)));
    fg_expr pole = fg_div(fg_where(fg_eq(r, 0), NAN, 1), r);

    return fg_fma(fg_neg(r), POLYNOMIAL(cotangent_rest, fg_square(r)), pole);
}

fg_expr fg_expand_digamma(const fg_expr *x)
{
    fg_expr reflect = fg_lt(x[0], 0);
    fg_expr value = digamma_of_positive(fg_where(reflect, fg_sub(1, x[0]), x[0]));

    return fg_where(reflect, fg_sub(value, pi_cot_pi(x[0])), value);
}

/* Maps a in [0, inf] to [-1, 1]. */
static fg_expr bessel_argument(fg_expr a)
{
    return fg_sub(1, fg_div(16, fg_add(a, 8)));
}

/* With a = |x| and b = 1 + a, this is (rest + (1 - rest)/b) / sqrt(b): exactly 1 at 0. */
fg_expr fg_expand_i0e(const fg_expr *x)
{
    fg_expr a = fg_abs(x[0]);
    fg_expr b = fg_add(a, 1);
    fg_expr rest = POLYNOMIAL(i0e_rest, bessel_argument(a));

    return fg_div(fg_add(rest, fg_div(fg_sub(1, rest), b)), fg_sqrt(b));
}

/* With s = x/b, this is s*(1/2 + |s|*rest) / sqrt(b). Near 0, dividing x keeps the slope that
 * sign(x) would lose. Further out, s is sign(x)*(1 - 1/b), whose slope does not cancel. */
fg_expr fg_expand_i1e(const fg_expr *x)
{
    fg_expr a = fg_abs(x[0]);
    fg_expr b = fg_add(a, 1);
    fg_expr rest = POLYNOMIAL(i1e_rest, bessel_argument(a));
    fg_expr near = fg_lt(a, 1), sign = fg_sign(x[0]);
    fg_expr quotient = fg_div(fg_where(near, x[0], sign), b);
    fg_expr s = fg_where(near, quotient, fg_sub(sign, quotient));

    return fg_div(fg_fma(s, 0.5, fg_mul(s, fg_mul(fg_abs(s), rest))), fg_sqrt(b));
}
