#include "src/fit/lbfgs.h"

#include "jit/support/memory.h"
#include "jit/support/status.h"
#include "src/fit/search.h"
#include "src/team/team.h"

#include <string.h>

enum { PAIRS = 10, MAX_TRIALS = 60, MAX_IDLE = 8 };

typedef struct point {
    double cost, *x, *gradient;
} point;

typedef struct descent {
    const fg_landscape *landscape;
    fg_search *search;
    int64_t n;
    point at, trial;
    double least_cost; /* below which a cost is as good as 0 */
    double *direction;
    double *is_free;                       /* 1, or 0 where the slope presses against a bound */
    double *diagonal;                      /* of the inverse Hessian that the pairs correct */
    double *steepest;                      /* the largest that each slope has been */
    double *steps[PAIRS], *changes[PAIRS]; /* of x and of the gradient, newest first */
    int n_pairs;
} descent;

enum { N_VECTORS = 8 + 2 * PAIRS };

#define EACH_ELEMENT(i, d) for (int64_t i = 0; i < (d)->n; i++)

static double dot(const descent *d, const double *a, const double *b)
{
    double sum = 0;
    EACH_ELEMENT (i, d)
        sum += d->is_free[i] * a[i] * b[i];
    return sum;
}

static bool is_blocked(const descent *d, const double *x, int64_t i, double direction)
{
    return direction < 0 ? x[i] <= fg_lower_bound(d->search, i)
                         : x[i] >= fg_upper_bound(d->search, i);
}

static double clamp(const descent *d, int64_t i, double x)
{
    return fmin(fmax(x, fg_lower_bound(d->search, i)), fg_upper_bound(d->search, i));
}

static double noise_of(const descent *d)
{
    return 16 * d->landscape->epsilon * fabs(d->at.cost);
}

/* A point with a slope that is not finite gets such a cost too. */
static fg_status evaluate(descent *d, point *p)
{
    const fg_objective *o = d->landscape->objective;
    fg_search *s = d->search;
    FG_TRY(d->landscape->evaluate(d->landscape->context, p->x, &p->cost, p->gradient));
    EACH_ELEMENT (i, d) {
        if (fg_lower_bound(s, i) == fg_upper_bound(s, i))
            p->gradient[i] = 0;
        p->cost = isfinite(p->gradient[i]) ? p->cost : NAN;
    }
    if (++s->evaluations >= o->max_evaluations)
        s->stop = FG_STOP_LIMIT;
    else if (!fg_team_goes_on(o->team, o->progress, s->evaluations, o->max_evaluations, o->user))
        s->stop = FG_STOP_CANCELLED;
    return FG_OK;
}

/* Directions */

static void note_slopes(descent *d, const point *p)
{
    EACH_ELEMENT (i, d)
        d->steepest[i] = fmax(d->steepest[i], fabs(p->gradient[i]));
}

/* The next step is then down the slope, by at most a tenth of each element or of 1. */
static void forget(descent *d)
{
    double largest = 0;
    EACH_ELEMENT (i, d)
        largest =
            fmax(largest, d->is_free[i] * fabs(d->at.gradient[i]) / fmax(fabs(d->at.x[i]), 1));
    EACH_ELEMENT (i, d)
        d->diagonal[i] = 0.1 / largest;
    d->n_pairs = 0;
}

/* Nocedal's two loops, among the free elements. */
static void find_direction(descent *d)
{
    double *p = d->direction, shares[PAIRS], inverses[PAIRS];
    EACH_ELEMENT (i, d)
        p[i] = -d->at.gradient[i];
    for (int k = 0; k < d->n_pairs; k++) {
        const double curvature = dot(d, d->steps[k], d->changes[k]);
        inverses[k] = curvature > 0 ? 1 / curvature : 0;
        shares[k] = inverses[k] * dot(d, d->steps[k], p);
        EACH_ELEMENT (i, d)
            p[i] -= shares[k] * d->changes[k][i];
    }
    EACH_ELEMENT (i, d)
        p[i] *= d->diagonal[i];
    for (int k = d->n_pairs; k-- > 0;) {
        const double share = shares[k] - inverses[k] * dot(d, d->changes[k], p);
        EACH_ELEMENT (i, d)
            p[i] += share * d->steps[k][i];
    }
    EACH_ELEMENT (i, d)
        p[i] = d->is_free[i] == 0 || is_blocked(d, d->at.x, i, p[i]) ? 0 : p[i];
}

/* Gilbert and Lemaréchal's update, by which each element finds its own scale. */
static void update_diagonal(descent *d, const double *step, const double *change, double curvature)
{
    double weighted_change = 0, weighted_step = 0;
    EACH_ELEMENT (i, d) {
        weighted_change += d->is_free[i] * d->diagonal[i] * change[i] * change[i];
        weighted_step += step[i] * step[i] / d->diagonal[i];
    }
    EACH_ELEMENT (i, d) {
        const double rest = fmax(1 - step[i] * step[i] / d->diagonal[i] / weighted_step, 0);
        const double next = curvature / (weighted_change * rest / d->diagonal[i] +
                                         d->is_free[i] * change[i] * change[i]);
        d->diagonal[i] = next > 0 && next < INFINITY ? next : d->diagonal[i];
    }
}

static void take_trial(descent *d)
{
    double *step = d->steps[PAIRS - 1], *change = d->changes[PAIRS - 1];
    EACH_ELEMENT (i, d) {
        step[i] = d->trial.x[i] - d->at.x[i];
        change[i] = d->trial.gradient[i] - d->at.gradient[i];
    }
    memmove(d->steps + 1, d->steps, (PAIRS - 1) * sizeof *d->steps);
    memmove(d->changes + 1, d->changes, (PAIRS - 1) * sizeof *d->changes);
    d->steps[0] = step;
    d->changes[0] = change;
    d->n_pairs += d->n_pairs < PAIRS;
    update_diagonal(d, step, change, dot(d, step, change));

    const point earlier = d->at;
    d->at = d->trial;
    d->trial = earlier;
    d->search->iterations++;
}

/* The line search */

typedef enum verdict { TOO_SHORT, GOOD, TOO_LONG } verdict;

static fg_status try_length(descent *d, double length, double *slope)
{
    EACH_ELEMENT (i, d)
        d->trial.x[i] = clamp(d, i, d->at.x[i] + length * d->direction[i]);
    FG_TRY(evaluate(d, &d->trial));
    *slope = 0;
    EACH_ELEMENT (i, d)
        *slope += is_blocked(d, d->trial.x, i, d->direction[i])
                      ? 0
                      : d->trial.gradient[i] * d->direction[i];
    if (d->search->evaluations == 2 && isfinite(d->trial.cost))
        note_slopes(d, &d->trial); /* for a start that is already the minimum */
    return FG_OK;
}

/* Wolfe's conditions. Where rounding hides the decrease, the slopes vouch for it. */
static verdict judge(const descent *d, double first_slope, double slope)
{
    double promised = 0;
    EACH_ELEMENT (i, d)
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
        const verdict v = judge(d, first_slope, slope);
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

/* Whether each slope has vanished, beside what it once was and beside the cost. Once no step helps,
 * either will do, and more loosely. */
static bool is_level(const descent *d, bool is_stuck)
{
    const double epsilon = d->landscape->epsilon, root = sqrt(epsilon), cube_root = cbrt(epsilon);
    const double cost = fmax(fabs(d->at.cost), d->least_cost);
    EACH_ELEMENT (i, d) {
        const double slope = d->is_free[i] * fabs(d->at.gradient[i]), size = fabs(d->at.x[i]);
        const bool has_shrunk = slope <= root * d->steepest[i];
        if (is_stuck ? !has_shrunk && slope * (size > 0 ? size : 1) > cube_root * cost
                     : !has_shrunk || slope * fmax(size, 1) > cube_root * cube_root * cost)
            return false;
    }
    return true;
}

/* The slopes of a far-off start would make any later one look level. So where no step helps, those
 * from up to a tenth away take their place. */
static fg_status survey(descent *d)
{
    EACH_ELEMENT (i, d)
        d->trial.x[i] = clamp(d, i, d->at.x[i] * (0.9 + 0.03 * (double)(i % 3)));
    FG_TRY(evaluate(d, &d->trial));
    EACH_ELEMENT (i, d) {
        if (isfinite(d->trial.cost))
            d->steepest[i] = fabs(d->trial.gradient[i]);
    }
    return FG_OK;
}

static fg_status descend(descent *d)
{
    double least_slope = INFINITY;
    bool is_found = false, is_stuck = false;
    for (int idle = 0; !d->search->stop;) {
        EACH_ELEMENT (i, d)
            d->is_free[i] = !is_blocked(d, d->at.x, i, -d->at.gradient[i]);
        note_slopes(d, &d->at);
        const double slope = dot(d, d->at.gradient, d->at.gradient), earlier = d->at.cost;
        idle = slope < 0.9 * least_slope ? 0 : idle;
        least_slope = idle == 0 ? slope : least_slope;
        is_stuck |= idle >= MAX_IDLE;
        if (is_stuck)
            FG_TRY(survey(d));
        if (is_level(d, is_stuck) || is_stuck) {
            d->search->stop = is_level(d, is_stuck) ? FG_STOP_CONVERGED : FG_STOP_STALLED;
            break;
        }
        if (!is_found)
            forget(d);
        find_direction(d);
        FG_TRY(search_line(d, &is_found));
        is_stuck = !is_found && d->n_pairs == 0;
        if (is_found)
            take_trial(d);
        idle = earlier - d->at.cost > noise_of(d) ? 0 : idle + 1;
    }
    return FG_OK;
}

static fg_status run(descent *d, double *x)
{
    memcpy(d->at.x, x, (size_t)d->n * sizeof *x);
    FG_TRY(evaluate(d, &d->at));
    if (!isfinite(d->at.cost))
        return FG_FAIL(FG_ERR_ARGUMENT, "the loss or its gradient is not finite at the start");
    d->least_cost = pow(d->landscape->epsilon, 2) * fmin(fabs(d->at.cost), 1);
    const fg_status status = descend(d);
    memcpy(x, d->at.x, (size_t)d->n * sizeof *x);
    d->search->cost = d->at.cost;
    return status;
}

fg_status fg_lbfgs(const fg_landscape *landscape, double *x, fg_search *search)
{
    descent d = {landscape, search, landscape->n};
    double *memory = fg_allocate((size_t)d.n, N_VECTORS * sizeof *memory), *next = memory;
    if (!memory)
        return FG_ERR_NOMEM;
    double **vectors[] = {&d.at.x,      &d.at.gradient, &d.trial.x,  &d.trial.gradient,
                          &d.direction, &d.is_free,     &d.diagonal, &d.steepest};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++, next += d.n)
        *vectors[i] = next;
    for (int k = 0; k < PAIRS; k++, next += 2 * d.n) {
        d.steps[k] = next;
        d.changes[k] = next + d.n;
    }
    const fg_status status = run(&d, x);
    fg_free(memory);
    return status;
}
