#include "src/fit/minimize/minimize.h"

#include "src/base/base.h"

#include <float.h>
#include <string.h>

enum { PAIRS = 10, MAX_TRIALS = 60, MAX_IDLE = 8 };

typedef struct descent {
    const fg_landscape *landscape;
    fg_search *search;
    int64_t n;
    fg_point at, trial;
    double least_cost; /* below which a cost is as good as 0 */
    double *direction;
    double *is_free;                       /* 1, or 0 where the slope presses against a bound */
    double *diagonal;                      /* of the inverse Hessian that the pairs correct */
    double *steepest;                      /* the largest that each slope has been */
    double *steps[PAIRS], *changes[PAIRS]; /* of x and of the gradient, newest first */
    int n_pairs;
} descent;

static double dot(const descent *d, const double *a, const double *b)
{
    double sum = 0;
    FG_EACH_ELEMENT (i, d)
        sum += d->is_free[i] * a[i] * b[i];
    return sum;
}

static double noise_of(const descent *d)
{
    return 16 * d->landscape->epsilon * fabs(d->at.cost);
}

/* Directions */

/* The next step is then down the slope, by at most a tenth of each element or of 1, unless the
 * curvature is known. */
static void forget(descent *d, const double *units)
{
    double largest = 0;
    FG_EACH_ELEMENT (i, d)
        largest =
            fmax(largest, d->is_free[i] * fabs(d->at.gradient[i]) / fmax(fabs(d->at.x[i]), 1));
    FG_EACH_ELEMENT (i, d)
        d->diagonal[i] = units && units[i] > 0 ? fmin(units[i] * units[i], DBL_MAX) : 0.1 / largest;
    d->n_pairs = 0;
}

/* Nocedal's two loops, among the free elements. */
static void find_direction(descent *d)
{
    double *p = d->direction, shares[PAIRS], inverses[PAIRS];
    FG_EACH_ELEMENT (i, d)
        p[i] = -d->at.gradient[i];
    for (int k = 0; k < d->n_pairs; k++) {
        const double curvature = dot(d, d->steps[k], d->changes[k]);
        inverses[k] = curvature > 0 ? 1 / curvature : 0;
        shares[k] = inverses[k] * dot(d, d->steps[k], p);
        FG_EACH_ELEMENT (i, d)
            p[i] -= shares[k] * d->changes[k][i];
    }
    FG_EACH_ELEMENT (i, d)
        p[i] *= d->diagonal[i];
    for (int k = d->n_pairs; k-- > 0;) {
        const double share = shares[k] - inverses[k] * dot(d, d->changes[k], p);
        FG_EACH_ELEMENT (i, d)
            p[i] += share * d->steps[k][i];
    }
    FG_EACH_ELEMENT (i, d)
        p[i] = d->is_free[i] == 0 || fg_is_blocked(d->landscape, d->at.x, i, p[i]) ? 0 : p[i];
}

/* Gilbert and Lemaréchal's update, by which each element finds its own scale. */
static void update_diagonal(descent *d, const double *step, const double *change, double curvature)
{
    double weighted_change = 0, weighted_step = 0;
    FG_EACH_ELEMENT (i, d) {
        weighted_change += d->is_free[i] * d->diagonal[i] * change[i] * change[i];
        weighted_step += step[i] * step[i] / d->diagonal[i];
    }
    FG_EACH_ELEMENT (i, d) {
        const double rest = fmax(1 - step[i] * step[i] / d->diagonal[i] / weighted_step, 0);
        const double next = curvature / (weighted_change * rest / d->diagonal[i] +
                                         d->is_free[i] * change[i] * change[i]);
        d->diagonal[i] = next > 0 && next < INFINITY ? next : d->diagonal[i];
    }
}

static void take_trial(descent *d)
{
    double *step = d->steps[PAIRS - 1], *change = d->changes[PAIRS - 1];
    FG_EACH_ELEMENT (i, d) {
        step[i] = d->trial.x[i] - d->at.x[i];
        change[i] = d->trial.gradient[i] - d->at.gradient[i];
    }
    memmove(d->steps + 1, d->steps, (PAIRS - 1) * sizeof *d->steps);
    memmove(d->changes + 1, d->changes, (PAIRS - 1) * sizeof *d->changes);
    d->steps[0] = step;
    d->changes[0] = change;
    d->n_pairs += d->n_pairs < PAIRS;
    update_diagonal(d, step, change, dot(d, step, change));

    fg_swap_points(&d->at, &d->trial);
    d->search->iterations++;
}

/* The line search */

typedef enum judgement { TOO_SHORT, GOOD, TOO_LONG } judgement;

static fg_status try_length(descent *d, double length, double *slope)
{
    FG_EACH_ELEMENT (i, d)
        d->trial.x[i] = fg_confine(d->landscape, i, d->at.x[i] + length * d->direction[i]);
    FG_TRY(fg_evaluate_point(d->landscape, &d->trial));
    *slope = 0;
    FG_EACH_ELEMENT (i, d)
        *slope += fg_is_blocked(d->landscape, d->trial.x, i, d->direction[i])
                      ? 0
                      : d->trial.gradient[i] * d->direction[i];
    return FG_OK;
}

/* Wolfe's conditions. Where rounding hides the decrease, the slopes vouch for it. */
static judgement judge(const descent *d, double first_slope, double slope)
{
    double promised = 0;
    FG_EACH_ELEMENT (i, d)
        promised += d->at.gradient[i] * (d->trial.x[i] - d->at.x[i]);
    const double rise = d->trial.cost - d->at.cost;
    const bool has_fallen =
        fabs(rise) <= noise_of(d) ? slope <= -0.8 * first_slope : rise <= 1e-4 * fmin(promised, 0);
    return !isfinite(rise) || !has_fallen ? TOO_LONG : slope < 0.9 * first_slope ? TOO_SHORT : GOOD;
}

static fg_status search_line(descent *d, bool *is_found)
{
    const double first_slope = dot(d, d->at.gradient, d->direction);
    double low = 0, low_slope = first_slope, high = INFINITY, length = 1, slope;
    *is_found = false;
    for (int trial = 1; first_slope < 0 && trial <= MAX_TRIALS && !d->search->stop; trial++) {
        FG_TRY(try_length(d, length, &slope));
        const judgement v = judge(d, first_slope, slope);
        *is_found = v == GOOD || (v == TOO_SHORT && (trial >= MAX_TRIALS / 2 || d->search->stop));
        if (*is_found)
            break;
        if (v == TOO_SHORT) {
            low = length;
            low_slope = slope;
            length = isinf(high) ? 4 * length : (low + high) / 2;
        } else {
            high = length;
            length = low + (high - low) * fmin(fmax(low_slope / (low_slope - slope), 0.1), 0.5);
        }
    }
    return FG_OK;
}

/* Stopping */

/* Whether each slope has vanished, beside what it once was and beside the cost. */
static bool is_level(const descent *d)
{
    const double epsilon = d->landscape->epsilon, root = sqrt(epsilon), cube_root = cbrt(epsilon);
    const double cost = fmax(fabs(d->at.cost), d->least_cost);
    FG_EACH_ELEMENT (i, d) {
        const double slope = d->is_free[i] * fabs(d->at.gradient[i]);
        if (slope > root * d->steepest[i] ||
            slope * fmax(fabs(d->at.x[i]), 1) > cube_root * cube_root * cost)
            return false;
    }
    return true;
}

static fg_status descend(descent *d, const double *units)
{
    double least_slope = INFINITY;
    bool is_found = false;
    for (int idle = 0; !d->search->stop; units = NULL) {
        FG_EACH_ELEMENT (i, d) {
            d->is_free[i] = !fg_is_blocked(d->landscape, d->at.x, i, -d->at.gradient[i]);
            d->steepest[i] = fmax(d->steepest[i], fabs(d->at.gradient[i]));
        }
        const double slope = dot(d, d->at.gradient, d->at.gradient), earlier = d->at.cost;
        idle = slope < 0.9 * least_slope ? 0 : idle;
        least_slope = idle == 0 ? slope : least_slope;
        if (idle >= MAX_IDLE || is_level(d))
            break;
        if (!is_found)
            forget(d, units);
        find_direction(d);
        FG_TRY(search_line(d, &is_found));
        if (is_found)
            take_trial(d);
        else if (d->n_pairs == 0)
            break;
        idle = earlier - d->at.cost > noise_of(d) ? 0 : idle + 1;
    }
    return FG_OK;
}

fg_status fg_lbfgs(const fg_landscape *landscape, fg_point *at, fg_point *spare,
                   const double *units)
{
    descent d = {landscape,    landscape->search,
                 landscape->n, *at,
                 *spare,       pow(landscape->epsilon, 2) * fmin(fabs(at->cost), 1)};
    double **vectors[4 + 2 * PAIRS] = {&d.direction, &d.is_free, &d.diagonal, &d.steepest};
    for (int k = 0; k < PAIRS; k++) {
        vectors[4 + k] = &d.steps[k];
        vectors[4 + PAIRS + k] = &d.changes[k];
    }
    double *memory = fg_allocate_vectors(d.n, sizeof vectors / sizeof *vectors, vectors);
    const fg_status status = memory ? descend(&d, units) : FG_ERR_NOMEM;
    fg_free(memory);
    *at = d.at;
    *spare = d.trial;
    return status;
}
