/* The errors of a fit that has stopped. */
#ifndef FG_KERNELS_FIT_COVARIANCE_H
#define FG_KERNELS_FIT_COVARIANCE_H

#include "src/kernels/fit/solver.h"

typedef struct lm_outcome {
    real covariance[LM_CAPACITY][LM_CAPACITY], errors[LM_CAPACITY];
    real stop;
} lm_outcome;

/* What multiplies the inverse of the matrix. Relative errors take Huber's estimate, which for plain
 * squares is their sum over the spare points. It needs more inliers than parameters. */
INLINE real lm_variance(lm_rules rules, const lm_state *s)
{
    const real count = s->totals[FG_SUM_COUNT], n_free = lm_count_free(rules, s);
    const real share = s->totals[FG_SUM_SHARE], bend = s->totals[FG_SUM_BEND];
    if (rules->has_absolute_errors)
        return fg_where(fg_eq(share, bend), splat(1),
                        fg_where(fg_lt(splat(0), bend), share / bend, splat(FG_NAN)));
    const real spread = s->totals[FG_SUM_SPREAD] / (count - n_free);
    return fg_where(fg_lt(n_free + splat(0.5), bend), spread * (share / bend) * (count / bend),
                    splat(FG_NAN));
}

/* Whether a parameter has lost its effect on the way, as a rate does when its amplitude ends at 0.
 */
INLINE mask lm_has_faded(lm_rules rules, const lm_state *s, int k)
{
    const real norm = fg_sqrt(s->factors.squares[k]), faint = splat(64) * LM_EPSILON;
    (void)rules;
    return fg_and(fg_le(norm, faint * s->scales[k]),
                  fg_le(norm * fg_abs(s->best[k]), faint * fg_sqrt(s->totals[FG_SUM_MAGNITUDE])));
}

/* Where a column of J depends on others, that of U⁻¹ is a direction in which the cost is level.
 * Every parameter with a part in it is indeterminate. */
INLINE void lm_invert(lm_rules rules, lm_factors *f, const mask *held, mask *is_loose)
{
    LM_EACH (k, 0) {
        is_loose[k] = fg_and(fg_not(held[k]), fg_eq(f->d[k], splat(0)));
        f->d[k] = lm_inverse(f->d[k]);
        f->u[k][k] = splat(1);
        LM_RANGE (i, 0, k) {
            real entry = splat(0);
            LM_RANGE (j, i, k)
                entry -= f->u[i][j] * f->u[j][k];
            f->u[i][k] = entry;
            const mask has_part = fg_lt(LM_EPSILON * f->squares[k], entry * entry * f->squares[i]);
            is_loose[i] = fg_or(is_loose[i], fg_and(is_loose[k], has_part));
        }
    }
}

LM_FUNCTION void lm_conclude(lm_rules rules, lm_outcome *o, const lm_state *s)
{
    lm_factors f;
    mask held[LM_CAPACITY], has_faded[LM_CAPACITY], is_loose[LM_CAPACITY], is_any_loose = LM_NEVER;
    real marks[LM_CAPACITY]; /* 0, or what stands for a parameter's errors */
    const mask is_minimum = fg_eq(s->stop, splat(FG_FIT_CONVERGED));
    const real variance = lm_variance(rules, s);
    lm_hold(rules, held, s);
    LM_EACH (k, 0) {
        has_faded[k] = fg_and(fg_not(held[k]), lm_has_faded(rules, s, k));
        held[k] = fg_or(held[k], has_faded[k]);
    }
    lm_damp(rules, &f, &s->factors, held, splat(0), s->scales);
    lm_invert(rules, &f, held, is_loose);
    LM_EACH (i, 0) {
        const mask is_bound = fg_or(fg_eq(s->best[i], s->lower[i]), fg_eq(s->best[i], s->upper[i]));
        is_loose[i] = fg_or(is_loose[i], has_faded[i]);
        marks[i] =
            fg_where(is_loose[i], splat(FG_INF), fg_where(is_bound, splat(FG_NAN), splat(0)));
        is_any_loose = fg_or(is_any_loose, is_loose[i]);
        for (int j = 0; j <= i; j++) {
            real sum = splat(0);
            LM_EACH (k, i)
                sum += f.u[i][k] * f.d[k] * f.u[j][k];
            const real mark = marks[i] + marks[j];
            const mask is_fixed =
                fg_or(fg_eq(s->lower[i], s->upper[i]), fg_eq(s->lower[j], s->upper[j]));
            sum = lm_unless(is_fixed, fg_where(fg_eq(mark, splat(0)), variance * sum, mark));
            o->covariance[i][j] = o->covariance[j][i] = fg_where(is_minimum, sum, splat(FG_NAN));
        }
        o->errors[i] = fg_sqrt(o->covariance[i][i]);
    }
    o->stop = fg_where(fg_and(is_minimum, is_any_loose), splat(FG_FIT_INDETERMINATE), s->stop);
}

#endif
