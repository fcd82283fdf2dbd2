/* L-BFGS only proposes a minimum. The Hessian then names the directions in which that could be
 * wrong, and the cost itself is probed along them. Any lower point starts another descent. */
#include "src/fit/minimize/minimize.h"

#include "src/base/base.h"
#include "src/fit/minimize/examiner.h"

#include <string.h>

enum { MAX_POLISHES = 3, MAX_KINKS = 4, MAX_FRUITLESS = 24 };

/* A step that is too small for the cost to show is still taken if the slope vouches for it. */
static fg_status try_newton_step(fg_examiner *e, double promise)
{
    fg_probe p;
    memcpy(e->direction, e->newton, (size_t)e->n * sizeof *e->newton);
    if (promise <= pow(e->l->epsilon, 1.75) * fabs(e->at.cost)) /* The slope is only rounding. */
        return FG_OK;
    FG_TRY(fg_probe_along(e, 1, &p));
    if (!fg_is_over(e) && e->n_polishes < MAX_POLISHES && p.rise <= e->noise &&
        fabs(fg_slope_along(e, &e->trial, e->direction)) <= promise / 2) {
        fg_swap_points(&e->at, &e->trial);
        fg_note(e, FG_FOUND_POLISHED);
    }
    for (int i = 1; i < FG_MAX_WIDENINGS && ldexp(promise, -2 * i) > e->negligible; i++)
        FG_TRY(fg_probe_along(e, ldexp(1, -2 * i), &p));
    if (promise > 16 * e->negligible)
        fg_note(e, FG_FOUND_NO_MINIMUM);
    return FG_OK;
}

static fg_status examine(fg_examiner *e)
{
    e->finding = FG_FOUND_STRICT;
    e->null_eigenvalue = 0;
    e->weak = fg_weak_curvature(e->l->epsilon);
    FG_EACH_ELEMENT (i, e) {
        const double slope = e->at.gradient[i];
        e->is_free[i] = (slope <= 0 && !fg_is_blocked(e->l, e->at.x, i, 1)) ||
                        (slope >= 0 && !fg_is_blocked(e->l, e->at.x, i, -1));
    }
    FG_TRY(fg_find_curvature(&e->curvature, e->l, &e->at, e->start, e->is_free));
    FG_TRY(fg_measure_noise(e));
    const double promise = e->promise =
        fg_newton_step(e->newton, &e->curvature, e->n, e->at.gradient, e->weak);
    e->target_rise = 128 * (e->noise + fmin(promise, e->negligible));
    FG_TRY(try_newton_step(e, promise));
    if (e->finding == FG_FOUND_NO_MINIMUM && ++e->n_kinks > MAX_KINKS)
        return FG_OK;
    FG_TRY(fg_test_curved(e, promise));
    FG_TRY(fg_test_valleys(e));
    return fg_test_plateaus(e);
}

static fg_status find_minimum(const fg_landscape *l, double *x, double *level, bool is_nested);

static double growth_of(const fg_examiner *e, int64_t i)
{
    return e->start[i] != 0 ? fabs(e->at.x[i] / e->start[i]) : 0;
}

/* Of the elements that take part in a level valley, the one that has grown the most, or else -1. */
static int64_t find_runaway(fg_examiner *e)
{
    int64_t runaway = -1;
    for (int j = 0; j < e->curvature.count && e->curvature.values[j] <= e->null_eigenvalue; j++) {
        fg_follow_eigenvector(e, j);
        FG_EACH_ELEMENT (i, e) {
            if (fabs(e->direction[i]) > e->curvature.units[i] / 64 &&
                growth_of(e, i) > (runaway < 0 ? 256 : growth_of(e, runaway)))
                runaway = i;
        }
    }
    return runaway;
}

/* Far enough out, a valley that leads to infinity is as level as one of redundant parameters. But
 * only in the second can an element keep its starting size at no cost. That takes a search. */
static fg_status test_runaway(fg_examiner *e)
{
    const int64_t k = find_runaway(e);
    if (k < 0)
        return FG_OK;
    fg_search pinned = *e->l->search;
    fg_landscape landscape = *e->l;

    /* The examination is over, so three of its vectors are free. */
    double *x = e->direction, *lower = e->newton, *upper = e->correction, level;
    FG_EACH_ELEMENT (i, e) {
        x[i] = i == k ? fg_confine(e->l, i, copysign(e->start[i], e->at.x[i])) : e->start[i];
        lower[i] = i == k ? x[i] : fg_lower_bound(&pinned, i);
        upper[i] = i == k ? x[i] : fg_upper_bound(&pinned, i);
    }
    pinned.lower = lower;
    pinned.upper = upper;
    landscape.search = &pinned;
    FG_TRY(find_minimum(&landscape, x, &level, true));
    e->l->search->evaluations = pinned.evaluations;
    if (pinned.stop == FG_STOP_LIMIT || pinned.stop == FG_STOP_CANCELLED)
        e->l->search->stop = pinned.stop;
    else if (!(fabs(pinned.cost - e->at.cost) <= e->target_rise + 16 * e->negligible))
        fg_note(e, FG_FOUND_NO_MINIMUM);
    return FG_OK;
}

static fg_status search(fg_examiner *e)
{
    static const fg_stop stops[] = {[FG_FOUND_STRICT] = FG_STOP_CONVERGED,
                                    [FG_FOUND_LEVEL] = FG_STOP_INDETERMINATE,
                                    [FG_FOUND_NO_MINIMUM] = FG_STOP_STALLED};
    fg_search *s = e->l->search;
    int n_fruitless = 0; /* descents in a row, between which only the probes have gained */
    for (e->finding = FG_FOUND_LOWER; !s->stop;) {
        if (e->finding == FG_FOUND_LOWER) {
            const double cost = e->at.cost;
            FG_TRY(fg_lbfgs(e->l, &e->at, &e->trial, e->n_descents++ ? e->curvature.units : NULL));
            e->n_polishes = 0;
            n_fruitless = cost - e->at.cost > e->negligible ? 0 : n_fruitless + 1;
        }
        if (n_fruitless == MAX_FRUITLESS && !s->stop)
            s->stop = FG_STOP_STALLED;
        fg_status status = s->stop ? FG_OK : examine(e);
        if (status == FG_OK && e->finding == FG_FOUND_LEVEL && !s->stop && !e->is_nested)
            status = test_runaway(e);
        fg_free(e->curvature.basis);
        e->curvature.basis = NULL;
        FG_TRY(status);
        e->n_polishes += e->finding == FG_FOUND_POLISHED;
        if (!fg_is_over(e))
            s->stop = stops[e->finding];
    }
    return FG_OK;
}

static fg_status run(fg_examiner *e, double *x)
{
    memcpy(e->at.x, x, (size_t)e->n * sizeof *x);
    FG_TRY(fg_evaluate_start(e->l, &e->at, &e->trial));
    if (!isfinite(e->at.cost))
        return FG_OK;
    memcpy(e->start, e->at.x, (size_t)e->n * sizeof *x);
    e->start_cost = e->at.cost;
    const fg_status status = search(e);
    memcpy(x, e->at.x, (size_t)e->n * sizeof *x);
    e->l->search->cost = e->at.cost;
    return status;
}

static fg_status find_minimum(const fg_landscape *l, double *x, double *level, bool is_nested)
{
    fg_examiner *e = fg_allocate(1, sizeof *e);
    if (!e)
        return FG_ERR_NOMEM;
    e->l = l;
    e->n = l->n;
    e->is_nested = is_nested;
    double **const vectors[] = {&e->at.x,           &e->at.gradient, &e->trial.x,
                                &e->trial.gradient, &e->kept.x,      &e->kept.gradient,
                                &e->start,          &e->is_free,     &e->direction,
                                &e->newton,         &e->correction,  &e->curvature.units};
    double *memory = fg_allocate_vectors(e->n, sizeof vectors / sizeof *vectors, vectors);
    const fg_status status = memory ? run(e, x) : FG_ERR_NOMEM;
    *level = e->null_eigenvalue;
    fg_free(memory);
    fg_free(e);
    return status;
}

fg_status fg_find_minimum(const fg_landscape *landscape, double *x, double *level)
{
    FG_TRY(find_minimum(landscape, x, level, false));
    return isfinite(landscape->search->cost)
               ? FG_OK
               : FG_FAIL(FG_ERR_ARGUMENT, "the loss or its gradient is not finite at the start");
}
