/* L-BFGS on the host, projected onto bounds. */
#ifndef FG_FIT_LBFGS_H
#define FG_FIT_LBFGS_H

#include <fusegrad/minimize.h>

typedef struct fg_landscape {
    const fg_objective *objective;
    int64_t n;
    double epsilon; /* of the type that the loss is computed in */

    /* May round `x` to the type that holds it. */
    fg_status (*evaluate)(void *context, double *x, double *cost, double *gradient);
    void *context;
} fg_landscape;

/* Moves `x` to the best point, and sets the results of `search`. */
fg_status fg_lbfgs(const fg_landscape *landscape, double *x, fg_search *search);

#endif
