/* The parts of fg_minimize(): the loss as it sees it, the descent, and the tests of a minimum. */
#ifndef FG_FIT_MINIMIZE_MINIMIZE_H
#define FG_FIT_MINIMIZE_MINIMIZE_H

#include "src/fit/search.h"

#include <fusegrad/fit.h>
#include <fusegrad/minimize.h>

/* A loss as a function of one vector on the host, within bounds. */

typedef struct fg_point {
    double cost, *x, *gradient;
} fg_point;

typedef struct fg_landscape {
    const fg_objective *objective;
    fg_search *search;
    int64_t n;
    double epsilon; /* of the type that the loss is computed in */

    /* The first may round the point's `x` to that type. The second multiplies by the Hessian. */
    fg_status (*evaluate)(void *context, fg_point *point);
    fg_status (*multiply)(void *context, const double *x, double *vector);
    void *context;
} fg_landscape;

#define FG_EACH_ELEMENT(i, owner) for (int64_t i = 0; i < (owner)->n; i++)

/* Counts the evaluation, and may stop the search. The cost is NaN if a slope is not finite. */
fg_status fg_evaluate_point(const fg_landscape *l, fg_point *p);

/* Evaluates the start, after moving it a little where its slope is not finite. */
fg_status fg_evaluate_start(const fg_landscape *l, fg_point *p, fg_point *spare);

/* Gives each of the vectors `n` zeros, in one block that the caller frees. That is NULL if
 * memory ran out. */
double *fg_allocate_vectors(int64_t n, size_t count, double **const *vectors);

/* From -1 to 1, the same on every rank and in every run. */
double fg_scatter_number(int64_t element, int draw);

static inline bool fg_is_blocked(const fg_landscape *l, const double *x, int64_t i,
                                 double direction)
{
    return direction < 0 ? x[i] <= fg_lower_bound(l->search, i)
                         : x[i] >= fg_upper_bound(l->search, i);
}

static inline double fg_confine(const fg_landscape *l, int64_t i, double x)
{
    return fmin(fmax(x, fg_lower_bound(l->search, i)), fg_upper_bound(l->search, i));
}

static inline void fg_swap_points(fg_point *a, fg_point *b)
{
    const fg_point first = *a;
    *a = *b;
    *b = first;
}

/* L-BFGS on the host, projected onto bounds. */

/* Descends from `at`, which has been evaluated, until the slopes look level, no step helps or the
 * search is stopped. That proves no minimum. The vectors of `at` and `spare` may change places.
 * `units` is NULL, or has the root of each element's inverse curvature, with 0 where unknown. */
fg_status fg_lbfgs(const fg_landscape *landscape, fg_point *at, fg_point *spare,
                   const double *units);

/* Descending until a point withstands the tests of a minimum, none of which depends on units. */

/* Moves `x` to the best point, and sets the results of the landscape's search. At a minimum,
 * `level` is the largest of the balanced Hessian's eigenvalues that proved to be as good as 0. */
fg_status fg_find_minimum(const fg_landscape *landscape, double *x, double *level);

/* Standard errors from the Hessian of a negative log-likelihood. */

/* Fills in the errors and covariance of a search that has ended at `x`. If that is a minimum, the
 * n × n `hessian` is used up, and may yet show it to be indeterminate or a saddle. A pivot counts
 * as 0 below `level` times its diagonal entry. */
void fg_invert_information(fg_search *search, int n, const double *x, double *hessian,
                           double level);

#endif
