/* From a model and a loss to one function of a point, which is all that a fit's kernels compute. */
#ifndef FG_FIT_TERMS_H
#define FG_FIT_TERMS_H

#include "jit/front/function.h"

#include <fusegrad/fit.h>

/* Each takes the problem's inputs, then these, and then the parameters. */
enum { FG_FIT_OBSERVED, FG_FIT_WEIGHT, FG_FIT_SCALE, FG_FIT_EXTRAS };

typedef enum fg_terms_kind {
    FG_TERMS_WHITENED, /* as src/kernels/fit/sums.h describes */
    FG_TERMS_HESSIAN,  /* the same, with the input that chooses the matrix */
    FG_TERMS_PLAIN,    /* with the identity for U */
    FG_TERMS_FLAW,     /* one result: 0, or the first of these that holds */
} fg_terms_kind;

enum { FG_FLAW_WEIGHT = 1, FG_FLAW_OBSERVED, FG_FLAW_MODEL, FG_FLAW_LOSS, FG_FLAW_SLOPE /* + k */ };

/* Refuses a parameter that is free, but in which the model has no slope. `may_lack_slope` is as in
 * fg_fit_rules. */
fg_status fg_fit_terms(fg_function **out, unsigned long long *may_lack_slope,
                       const fg_fit_problem *problem, fg_terms_kind kind);

#endif
