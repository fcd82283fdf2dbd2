#include "src/fit/minimize/examiner.h"

#include "src/base/base.h"

#include <float.h>

enum { MAX_CORRECTIONS = 8, OVERSHOOT = 256 };

fg_status fg_jitter(fg_examiner *e, int draw)
{
    FG_EACH_ELEMENT (i, e) {
        const double share = 4 * e->l->epsilon * e->is_free[i] * fg_scatter_number(i, draw);
        e->trial.x[i] = fg_confine(e->l, i, e->at.x[i] + share * e->at.x[i]);
    }
    return fg_evaluate_point(e->l, &e->trial);
}

/* Gives the part of a small change in the cost that the slopes at its two ends do not explain. The
 * step is far more than a few ulps, which would change no rounding beside a large offset. */
static fg_status sample_noise(fg_examiner *e, const fg_point *p, int draw, double *noise)
{
    const double *units = e->curvature.units, share = pow(e->l->epsilon, 0.4);
    double length = share * sqrt(fabs(e->at.cost));
    FG_EACH_ELEMENT (i, e)
        length =
            units[i] != 0 ? fmax(length, 16 * e->l->epsilon * fabs(p->x[i]) / units[i]) : length;
    FG_EACH_ELEMENT (i, e) {
        const double step = fmin(length * units[i], share * fabs(p->x[i]));
        e->kept.x[i] = fg_confine(e->l, i, p->x[i] + step * fg_scatter_number(i, draw));
    }
    FG_TRY(fg_evaluate_point(e->l, &e->kept));
    double change = e->kept.cost - p->cost;
    FG_EACH_ELEMENT (i, e)
        change -= (e->kept.x[i] - p->x[i]) * (e->kept.gradient[i] + p->gradient[i]) / 2;
    *noise = isfinite(change) ? fabs(change) : 0;
    return FG_OK;
}

fg_status fg_measure_noise(fg_examiner *e)
{
    const double epsilon = e->l->epsilon, size = fabs(e->at.cost);
    const double least = pow(epsilon, 3) * fmin(fabs(e->start_cost), 1);
    e->noise = 16 * epsilon * size + least + (epsilon == DBL_EPSILON ? DBL_MIN : FLT_MIN);
    for (int draw = 0; draw < FG_NOISE_DRAWS && !fg_is_over(e); draw++) {
        FG_TRY(fg_jitter(e, draw));
        if (isfinite(e->trial.cost))
            e->noise = fmax(e->noise, 2 * fabs(e->trial.cost - e->at.cost));
        double sample = 0;
        if (!fg_is_over(e))
            FG_TRY(sample_noise(e, &e->at, draw, &sample));
        e->noise = fmax(e->noise, 2 * sample);
    }
    e->negligible = 4 * e->noise + pow(epsilon, 0.75) * size;
    return FG_OK;
}

void fg_follow_eigenvector(fg_examiner *e, int j)
{
    double shares[FG_MAX_DENSE] = {0};
    shares[j] = e->curvature.slopes[j] > 0 ? -1 : 1;
    fg_combine_eigenvectors(e->direction, &e->curvature, e->n, shares);
}

/* A straight line leaves the floor of a valley that is curved, or too narrow to aim along. */
static fg_status return_to_floor(fg_examiner *e)
{
    double last = INFINITY, lowest = INFINITY;
    for (int step = 0; step < MAX_CORRECTIONS && !fg_is_over(e) && e->trial.cost < lowest; step++) {
        const double promise =
            fg_newton_step(e->correction, &e->curvature, e->n, e->trial.gradient, e->weak);
        if (!(promise > e->noise && promise < last / 2))
            break;
        last = promise;
        lowest = e->trial.cost;
        FG_EACH_ELEMENT (i, e)
            e->trial.x[i] = fg_confine(e->l, i, e->trial.x[i] + e->correction[i]);
        FG_TRY(fg_evaluate_point(e->l, &e->trial));
    }
    return FG_OK;
}

fg_status fg_evaluate_along(fg_examiner *e, double length, fg_probe *p)
{
    *p = (fg_probe){0};
    if (fg_is_over(e))
        return FG_OK;
    FG_EACH_ELEMENT (i, e) {
        const double x = e->at.x[i] + length * e->direction[i];
        e->trial.x[i] = fg_confine(e->l, i, x);
        p->is_cut |= e->trial.x[i] != x;
    }
    FG_TRY(fg_evaluate_point(e->l, &e->trial));
    if (e->keeps_to_floor)
        FG_TRY(return_to_floor(e));
    p->rise = isfinite(e->trial.cost) ? e->trial.cost - e->at.cost : INFINITY;
    return FG_OK;
}

/* Rounding may be far worse at the trial than at the point, as it is in a difference of lgammas
 * whose argument has grown. A change that it could explain counts as none. */
static fg_status discount_noise(fg_examiner *e, fg_probe *p)
{
    for (int draw = 0; draw < FG_NOISE_DRAWS && !fg_is_over(e); draw++) {
        if (!(fabs(p->rise) > e->noise && isfinite(p->rise)))
            break;
        double noise;
        FG_TRY(sample_noise(e, &e->trial, draw, &noise));

        /* Near an exact fit, the noise grows with the residuals in any case. */
        const double usual = sqrt(e->noise) * sqrt(fabs(p->rise));
        if (noise > usual && 8 * noise > fabs(p->rise))
            p->rise = 0;
        if (noise > 0 && noise < 0x1p-16 * fabs(p->rise))
            break;
    }
    return FG_OK;
}

fg_status fg_probe_along(fg_examiner *e, double length, fg_probe *p)
{
    FG_TRY(fg_evaluate_along(e, length, p));
    FG_TRY(discount_noise(e, p));
    if (!(p->rise < -e->negligible))
        return FG_OK;
    fg_probe further = *p;
    for (int i = 0; i == 0 || (i < FG_MAX_WIDENINGS && further.rise < p->rise); i++) {
        *p = further;
        fg_swap_points(&e->kept, &e->trial);
        FG_TRY(fg_evaluate_along(e, length *= 4, &further));
    }
    fg_swap_points(&e->at, &e->kept);
    fg_note(e, FG_FOUND_LOWER);
    return FG_OK;
}

/* The cost has risen on one side. If it stays level on the other, it has a plateau or no bottom. */
static fg_status check_other_side(fg_examiner *e, double length, fg_probe other, int patience)
{
    for (int i = 0; i < patience && other.rise < e->target_rise / 32 && !other.is_cut; i++)
        FG_TRY(fg_probe_along(e, length *= 4, &other));
    if (other.rise < e->target_rise / 32 && !other.is_cut)
        fg_note(e, FG_FOUND_NO_MINIMUM);
    return FG_OK;
}

fg_status fg_widen(fg_examiner *e, double *length, double most, bool is_weak)
{
    for (int i = 0; *length <= most && !fg_is_over(e); i++) {
        fg_probe up, down;
        FG_TRY(fg_probe_along(e, *length, &up));
        FG_TRY(fg_probe_along(e, -*length, &down));
        const fg_probe high = up.rise > down.rise ? up : down,
                       low = up.rise > down.rise ? down : up;
        if (high.rise >= e->target_rise / 2 && (!is_weak || (isfinite(high.rise) && !high.is_cut)))
            return check_other_side(e, up.rise > down.rise ? -*length : *length, low,
                                    is_weak ? 3 : 0);
        if (high.rise >= e->target_rise / 2 || (up.is_cut && down.is_cut))
            return FG_OK;
        *length *= i < FG_MAX_WIDENINGS ? 4 : 1024;
    }
    return FG_OK;
}

/* A probe across a pole, or far up an exponential, says nothing of the point itself. */
static fg_status come_closer(fg_examiner *e, double *length)
{
    for (int i = 0; i < FG_MAX_WIDENINGS; i++) {
        fg_probe up, down;
        FG_TRY(fg_evaluate_along(e, *length, &up));
        FG_TRY(fg_evaluate_along(e, -*length, &down));
        if (fmax(up.rise, down.rise) <= OVERSHOOT * e->target_rise)
            break;
        *length /= 2;
    }
    return FG_OK;
}

fg_status fg_test_curved(fg_examiner *e, double curvature)
{
    double length = sqrt(2 * e->target_rise / fabs(curvature));
    const double most = 0x1p16 * length;
    if (!(length > 0 && most < INFINITY))
        return FG_OK;
    FG_TRY(come_closer(e, &length));
    FG_TRY(fg_widen(e, &length, most, false));
    if (length > most)
        fg_note(e, FG_FOUND_NO_MINIMUM);
    return FG_OK;
}
