/* Directions with little or negative curvature: long valleys, redundant parameters and saddles. */
#include "src/base/base.h"
#include "src/fit/minimize/examiner.h"

#include <float.h>

enum { MAX_WEAK = 8 }; /* Beyond these, a level direction is probed only if it has a slope. */

/* Whether a small eigenvalue is that of a long, straight valley, which has one lowest point. */
static fg_status confirm(fg_examiner *e, double curvature, double slope, bool *holds)
{
    fg_probe up, down;
    *holds = false;
    if (curvature <= 16 * e->l->epsilon)
        return FG_OK;
    const double aim =
                     fmax(e->target_rise / pow(e->l->epsilon, 0.2), 64 * slope * slope / curvature),
                 length = sqrt(2 * aim / curvature);
    FG_TRY(fg_probe_along(e, slope / curvature, &down));
    FG_TRY(fg_probe_along(e, length, &down));
    FG_TRY(fg_probe_along(e, -length, &up));
    *holds = (up.is_cut || fabs(up.rise - aim) < aim / 2) &&
             (down.is_cut || fabs(down.rise - aim) < aim / 2);
    return FG_OK;
}

/* Where parameters are redundant, the slope along their valley is only rounding noise. A valley
 * with any more leads down somewhere, or crosses a kink. */
static fg_status test_slope(fg_examiner *e)
{
    const double slope = fg_slope_along(e, &e->at, e->direction);
    double noise = e->l->epsilon * sqrt(fabs(e->at.cost) + e->noise);
    for (int draw = 0; draw < FG_NOISE_DRAWS && !fg_is_over(e); draw++) {
        FG_TRY(fg_jitter(e, draw));
        noise = fmax(noise, fabs(fg_slope_along(e, &e->trial, e->direction) - slope));
    }
    const double tilt = cbrt(e->l->epsilon) * sqrt(e->promise); /* from an error in the direction */
    fg_note(e, fabs(slope) <= 16 * noise + tilt ? FG_FOUND_LEVEL : FG_FOUND_NO_MINIMUM);
    return FG_OK;
}

static fg_status test_weak(fg_examiner *e, int j)
{
    const double *units = e->curvature.units, slope = fabs(e->curvature.slopes[j]);
    double length = sqrt(e->target_rise), size = sqrt(fabs(e->at.cost)), to_start = 0, radius = 0;
    bool holds;
    fg_follow_eigenvector(e, j);
    const double curvature = e->curvature.values[j];
    FG_TRY(confirm(e, curvature, slope, &holds));
    if (holds) {
        e->weak = e->null_eigenvalue > 0 ? e->weak : nextafter(curvature, 0);
        return FG_OK;
    }
    e->null_eigenvalue = fmax(fmax(e->null_eigenvalue, curvature), e->l->epsilon);
    FG_TRY(test_slope(e));
    FG_EACH_ELEMENT (i, e) {
        if (units[i] == 0)
            continue;
        size = hypot(size, (fabs(e->at.x[i]) + fabs(e->start[i])) / units[i]);
        radius = hypot(radius, e->direction[i] / units[i] * (e->at.x[i] / units[i]));
        to_start += e->direction[i] / units[i] * ((e->start[i] - e->at.x[i]) / units[i]);
    }

    /* A level valley that bends has only as much curvature as comes from being off its floor. */
    if (curvature > fg_weak_curvature(e->l->epsilon) + 64 * sqrt(e->target_rise) / radius)
        fg_note(e, FG_FOUND_NO_MINIMUM);
    const double most = fmin(4 * size + length, DBL_MAX);
    FG_TRY(fg_widen(e, &length, most, true));

    /* A valley that the parameters have followed far out rises only near where they came from. */
    to_start = fabs(to_start);
    return length > most && to_start > 0 ? fg_widen(e, &to_start, to_start, true) : FG_OK;
}

fg_status fg_test_valleys(fg_examiner *e)
{
    const fg_curvature *c = &e->curvature;
    const double weak = e->weak = pow(e->l->epsilon, 0.2);
    int n_weak = 0;
    while (n_weak < c->count && c->values[n_weak] <= weak)
        n_weak++;
    e->keeps_to_floor = true;
    for (int j = n_weak; j-- > 0;) {
        if (j < MAX_WEAK || e->null_eigenvalue == 0 ||
            fabs(c->slopes[j]) > sqrt(weak * e->target_rise))
            FG_TRY(test_weak(e, j));
        if (c->values[j] < -weak)
            fg_note(e, FG_FOUND_NO_MINIMUM);
    }
    e->keeps_to_floor = false;
    if (n_weak == c->count)
        return FG_OK;
    fg_follow_eigenvector(e, n_weak);
    return fg_test_curved(e, c->values[n_weak]);
}
