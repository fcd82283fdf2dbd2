/* The linear algebra of a fit, for every implementation of it: see solver.h.
 *
 * JᵀJ would square the Jacobian's condition number. So each evaluation is given the U of the last,
 * and sums the products of Q = J·U⁻¹, whose columns are then nearly orthogonal. Factoring those
 * corrects U, as in repeated Cholesky QR, and is about as accurate as a QR of J itself. */
#ifndef FG_KERNELS_FIT_FACTORS_H
#define FG_KERNELS_FIT_FACTORS_H

#include "src/kernels/fit/job.h"
#include "src/kernels/fit/sums.h"

#ifndef LM_UNROLLED
#define LM_UNROLLED
#endif
#ifndef LM_APART
#define LM_APART LM_FUNCTION
#endif
#ifndef LM_SCRATCH /* This is the storage class of a function's own matrices. */
#define LM_SCRATCH
#endif
#define LM_RANGE(k, first, end) LM_UNROLLED for (int k = (first); k < (end); k++)
#define LM_EACH(k, first) LM_RANGE (k, first, LM_COUNT(rules))
#define LM_EACH_BACKWARD(k) LM_UNROLLED for (int k = LM_COUNT(rules) - 1; k >= 0; k--)
#define LM_NEVER fg_lt(splat(0), splat(0))
#define LM_EPSILON splat(LM_IS_F32(rules) ? 0x1p-23 : 0x1p-52)
#define LM_ROOT_EPSILON splat(LM_IS_F32(rules) ? 0x1p-12 : 0x1p-26)
#define LM_UNDERFLOW splat(LM_IS_F32(rules) ? 0x1p-126 : 0x1p-1022)

/* The share of a column's square that must be left after the others, for it to be its own. */
#define LM_INDEPENDENT splat(LM_IS_F32(rules) ? 0x1p-35 : 0x1p-88)

typedef const fg_fit_rules *lm_rules;

/* JᵀJ = Uᵀ·D·U and Jᵀr = Uᵀ·D·c. A column that depends on earlier ones has a row of zeros. */
typedef struct lm_factors {
    real u[LM_CAPACITY][LM_CAPACITY], d[LM_CAPACITY], c[LM_CAPACITY];
    real squares[LM_CAPACITY]; /* of J's columns */
} lm_factors;

INLINE mask lm_is_finite(real x)
{
    return fg_eq(x - x, splat(0));
}

/* These two give `b` for a NaN. */
INLINE real lm_min(real a, real b)
{
    return fg_where(fg_lt(a, b), a, b);
}

INLINE real lm_max(real a, real b)
{
    return fg_where(fg_lt(b, a), a, b);
}

INLINE real lm_unless(mask is_left_out, real x)
{
    return fg_where(is_left_out, splat(0), x);
}

INLINE real lm_inverse(real x)
{
    return fg_where(fg_lt(splat(0), x), splat(1) / x, splat(0));
}

/* From sums that were taken with the U of `old`. Gives where they should be taken again with the
 * new one, since too many digits cancelled. */
LM_FUNCTION mask lm_factor(lm_rules rules, lm_factors *f, const lm_factors *old, const real *sums)
{
    const int n = LM_COUNT(rules);
    LM_SCRATCH real lower[LM_CAPACITY][LM_CAPACITY];
    real inverses[LM_CAPACITY], slopes[LM_CAPACITY];
    real cancelled[LM_CAPACITY]; /* the squares of all the terms that went into a column of Q */
    mask is_rough = LM_NEVER;
    LM_EACH (k, 0) {
        const real whole = sums[FG_SUM_PRODUCT(n, k, k)];
        real pivot = whole, mixed = whole, scaled[LM_CAPACITY];
        slopes[k] = sums[FG_N_TOTALS + k];
        cancelled[k] = whole;
        LM_RANGE (i, 0, k) {
            scaled[i] = sums[FG_SUM_PRODUCT(n, k, i)];
            LM_RANGE (j, 0, i)
                scaled[i] -= scaled[j] * lower[i][j];
            lower[k][i] = scaled[i] * inverses[i];
            pivot -= scaled[i] * lower[k][i];
            slopes[k] -= lower[k][i] * slopes[i];
            mixed += old->u[i][k] * (old->u[i][k] * sums[FG_SUM_PRODUCT(n, i, i)]);
            cancelled[k] += old->u[i][k] * (old->u[i][k] * cancelled[i]);
        }
        const real noise = LM_INDEPENDENT * cancelled[k];
        f->d[k] = f->squares[k] =
            lm_unless(fg_le(pivot, splat(16) * LM_EPSILON * whole + noise), pivot);
        inverses[k] = lm_inverse(f->d[k]);
        f->c[k] = slopes[k] * inverses[k];

        LM_RANGE (i, 0, k) {
            real entry = old->u[i][k] + lower[k][i];
            LM_RANGE (j, i + 1, k)
                entry += lower[j][i] * old->u[j][k];
            f->u[i][k] = lm_unless(fg_eq(f->d[i], splat(0)), entry);
            f->squares[k] += f->u[i][k] * (f->u[i][k] * f->d[i]);
        }
        const mask is_nothing =
            fg_and(fg_le(whole, noise), fg_le(mixed, splat(16) * f->squares[k]));
        is_rough = fg_or(is_rough,
                         fg_and(fg_le(pivot, LM_ROOT_EPSILON * whole + noise), fg_not(is_nothing)));
    }
    return is_rough;
}

/* Adds row k's equation, less its first entry and with this weight, to the rows below it. These are
 * Gentleman's rotations, which need no square roots. */
INLINE void lm_fold_row(lm_rules rules, lm_factors *f, int k, real weight)
{
    real entries[LM_CAPACITY], target = f->c[k];
    LM_EACH (j, k + 1)
        entries[j] = f->u[k][j];
    LM_EACH (i, k + 1) {
        const real first = entries[i], added = weight * first * first, pivot = f->d[i] + added;
        const mask is_idle =
            fg_or(fg_eq(added, splat(0)), fg_le(pivot, LM_INDEPENDENT * f->squares[i]));
        const real inverse = splat(1) / pivot, own = f->c[i];
        const real kept = fg_where(is_idle, splat(1), f->d[i] * inverse);
        const real taken = lm_unless(is_idle, weight * first * inverse);
        LM_EACH (j, i + 1) {
            const real entry = f->u[i][j];
            f->u[i][j] = kept * entry + taken * entries[j];
            entries[j] -= first * entry;
        }
        f->c[i] = kept * own + taken * target;
        target -= first * own;
        f->d[i] = fg_where(is_idle, f->d[i], pivot);
        weight *= kept;
    }
}

/* The factors with damping·scales² on the diagonal, and a row of zeros for each held parameter. */
LM_FUNCTION void lm_damp(lm_rules rules, lm_factors *f, const lm_factors *plain, const mask *held,
                         real damping, const real *scales)
{
    LM_EACH (k, 0) {
        f->d[k] = plain->d[k];
        f->c[k] = plain->c[k];
        f->squares[k] = plain->squares[k];
        LM_EACH (j, k + 1)
            f->u[k][j] = plain->u[k][j];
    }
    LM_EACH (k, 0) {
        const real extra = damping * scales[k] * scales[k], pivot = f->d[k] + extra;
        const mask changes = fg_or(held[k], fg_lt(splat(0), extra));
        if (!any_lane(changes))
            continue;
        const real shed = fg_where(held[k], splat(1), fg_where(changes, extra / pivot, splat(0)));
        const real kept = lm_unless(held[k], fg_where(changes, f->d[k] / pivot, splat(1)));
        lm_fold_row(rules, f, k, f->d[k] * shed);
        LM_EACH (j, k + 1)
            f->u[k][j] *= kept;
        f->c[k] *= kept;
        f->d[k] = lm_unless(held[k], pivot);
    }
}

/* The step to the minimum of the quadratic. */
INLINE void lm_solve(lm_rules rules, real *step, const lm_factors *f)
{
    LM_EACH_BACKWARD (k) {
        step[k] = -f->c[k]; /* NOLINT(clang-analyzer-core.uninitialized.Assign): one count */
        LM_EACH (j, k + 1)
            step[k] -= f->u[k][j] * step[j];
    }
}

/* What the quadratic loses by a step. */
INLINE real lm_decrease(lm_rules rules, const lm_factors *f, const real *step)
{
    real decrease = splat(0);
    LM_EACH (k, 0) {
        real moved = step[k];
        LM_EACH (j, k + 1)
            moved += f->u[k][j] * step[j];
        decrease -= f->d[k] * moved * (f->c[k] + splat(0.5) * moved);
    }
    return decrease;
}

#endif
