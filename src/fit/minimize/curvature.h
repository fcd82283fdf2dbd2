/* The Hessian's eigenvalues and eigenvectors at a point, in units that balance its rows. */
#ifndef FG_FIT_MINIMIZE_CURVATURE_H
#define FG_FIT_MINIMIZE_CURVATURE_H

#include "src/fit/minimize/minimize.h"

/* Up to this many elements the Hessian is formed. Beyond that, Lanczos's method finds its extremes.
 */
enum { FG_MAX_DENSE = 64 };

typedef struct fg_curvature {
    double
        *units; /* The caller's vector. It is 0 for an element that is held or has no curvature. */
    int count;
    double values[FG_MAX_DENSE];                 /* ascending; the largest is about 1 or more */
    double slopes[FG_MAX_DENSE];                 /* along each eigenvector */
    double mixtures[FG_MAX_DENSE][FG_MAX_DENSE]; /* A row makes an eigenvector from the basis. */
    double *basis;                               /* `count` vectors, for the caller to free */
} fg_curvature;

/* `is_free` is 1 for each element that may move, and else 0. */
fg_status fg_find_curvature(fg_curvature *c, const fg_landscape *l, const fg_point *at,
                            const double *start, const double *is_free);

/* The sum of `shares[j]` times eigenvector j, in the parameters' own units. */
void fg_combine_eigenvectors(double *out, const fg_curvature *c, int64_t n, const double *shares);

/* Newton's step over the eigenvalues above `least`. Gives twice the fall that it promises. */
double fg_newton_step(double *step, const fg_curvature *c, int64_t n, const double *gradient,
                      double least);

/* An eigenvalue below this may only come from being a little off the floor of a level valley. */
static inline double fg_weak_curvature(double epsilon)
{
    return 10 * pow(epsilon, 2.0 / 3);
}

#endif
