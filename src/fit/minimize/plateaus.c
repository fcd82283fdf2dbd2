/* Elements that have lost their effect, or are losing it on their way to infinity. */
#include "src/base/base.h"
#include "src/fit/minimize/examiner.h"

#include <float.h>

enum { MAX_FLAT_APART = 8, FAR_PROBES = 24 };

/* Elements on their way to infinity */

/* Such an element's slope changes far more on one side than on the other. Two probes measure that
 * for all elements at once, and leave it in `direction`. */
static fg_status measure_asymmetry(fg_examiner *e)
{
    const double *units = e->curvature.units, length = sqrt(2 * e->target_rise);
    fg_probe up, down;
    FG_EACH_ELEMENT (i, e)
        e->direction[i] = copysign(units[i], fg_scatter_number(i, 0));
    FG_TRY(fg_evaluate_along(e, length, &up));
    fg_swap_points(&e->kept, &e->trial);
    FG_TRY(fg_evaluate_along(e, -length, &down));
    FG_EACH_ELEMENT (i, e) {
        const double change = e->kept.gradient[i] + e->trial.gradient[i] - 2 * e->at.gradient[i];
        e->direction[i] = isfinite(change) ? fabs(change) * units[i] / length
                                           : length * units[i] / (fabs(e->at.x[i]) + DBL_MIN);
    }
    return FG_OK;
}

static fg_status test_asymmetric(fg_examiner *e)
{
    int64_t worst = 0;
    FG_TRY(measure_asymmetry(e));
    FG_EACH_ELEMENT (i, e)
        worst = e->direction[i] > e->direction[worst] ? i : worst;
    if (fg_is_over(e) || !(e->direction[worst] > 0.125))
        return FG_OK;
    FG_EACH_ELEMENT (i, e)
        e->direction[i] = e->direction[i] > 0.125 ? e->newton[i] : 0;
    FG_TRY(fg_test_curved(e, fg_slope_along(e, &e->at, e->direction)));
    FG_EACH_ELEMENT (i, e)
        e->direction[i] = i == worst ? e->curvature.units[i] : 0;
    return fg_test_curved(e, 1);
}

/* Elements with no curvature */

static bool is_flat(const fg_examiner *e, int64_t i)
{
    return e->is_free[i] != 0 && e->curvature.units[i] == 0;
}

/* A slope that promises a fall, and brings none, is at a kink. */
static fg_status test_straight(fg_examiner *e)
{
    bool has_slope = false;
    fg_probe p;
    FG_EACH_ELEMENT (i, e) {
        const bool slopes = is_flat(e, i) && e->at.gradient[i] != 0;
        e->direction[i] = slopes ? -4 * e->negligible / e->at.gradient[i] : 0;
        has_slope |= slopes;
    }
    if (!has_slope)
        return FG_OK;
    fg_note(e, FG_FOUND_NO_MINIMUM);
    return fg_probe_along(e, 1, &p);
}

/* The first two are near, and the next two at 0 and at the start. The others halve or double each
 * element, by ever larger powers. A 0 has no size to go by. */
static double flat_probe(const fg_examiner *e, int64_t i, int number)
{
    const double x = e->at.x[i];
    const double way = copysign(1, fg_scatter_number(i, number / 2)) * (number % 2 ? -1 : 1);
    if (number < 2)
        return x + way * (x == 0 ? 1 : x) / 4;
    if (number < 4)
        return number == 2 ? 0 : e->start[i];
    const int power = 1 << (number - 4) / 4;
    return x != 0 ? ldexp(x, (int)way * power) : ldexp(way, (number / 2 % 2 ? -3 : 3) * power);
}

/* Whether the cost rises on both sides of the smallest step, as it does at the tip of abs(x). */
static fg_status is_at_tip(fg_examiner *e, int64_t first, int64_t end, bool *holds)
{
    fg_probe up, down;
    FG_EACH_ELEMENT (i, e) {
        const double size = e->at.x[i] == 0 ? 1 : e->at.x[i];
        e->direction[i] = i >= first && i < end && is_flat(e, i) ? size : 0;
    }
    FG_TRY(fg_probe_along(e, sqrt(e->l->epsilon), &up));
    FG_TRY(fg_probe_along(e, -sqrt(e->l->epsilon), &down));
    *holds = fmin(up.rise, down.rise) >= e->target_rise;
    return FG_OK;
}

/* Probes the flat elements from `first` to `end` together. They have no effect, or lie on a plateau
 * and have one further off. If there are no others, the loss could not be level everywhere. */
static fg_status test_flat_among(fg_examiner *e, int64_t first, int64_t end, bool are_all)
{
    bool is_level_nearby = false, has_risen = false, is_strict;
    FG_TRY(is_at_tip(e, first, end, &is_strict));
    if (is_strict)
        return FG_OK;
    for (int number = 0; number < 4 + FAR_PROBES; number++) {
        fg_probe p;
        for (int64_t i = first; i < end; i++)
            e->direction[i] = is_flat(e, i) ? flat_probe(e, i, number) - e->at.x[i] : 0;
        FG_TRY(fg_probe_along(e, 1, &p));
        is_level_nearby |= number < 2 && !p.is_cut && p.rise < e->target_rise;
        has_risen |= p.rise >= e->target_rise && isfinite(p.rise);
    }
    /* A loss that has come down to exactly 0, as a hinge does, is taken to have no lower values. */
    const bool is_at_bottom = e->at.cost == 0 && e->start_cost > 0 && e->n_descents == 1;
    fg_note(e, is_level_nearby && (has_risen || are_all) && !is_at_bottom ? FG_FOUND_NO_MINIMUM
                                                                          : FG_FOUND_LEVEL);
    return FG_OK;
}

static fg_status test_flat(fg_examiner *e)
{
    int64_t n_flat = 0, n_fixed = 0;
    FG_EACH_ELEMENT (i, e) {
        n_flat += is_flat(e, i);
        n_fixed += fg_lower_bound(e->l->search, i) == fg_upper_bound(e->l->search, i);
    }
    for (int64_t i = 0; n_flat <= MAX_FLAT_APART && i < e->n; i++) {
        if (is_flat(e, i))
            FG_TRY(test_flat_among(e, i, i + 1, false));
    }
    return n_flat > 0 ? test_flat_among(e, 0, e->n, n_flat + n_fixed == e->n) : FG_OK;
}

fg_status fg_test_plateaus(fg_examiner *e)
{
    FG_TRY(test_asymmetric(e));
    FG_TRY(test_straight(e));
    return test_flat(e);
}
