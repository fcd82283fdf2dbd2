/* From a model and a loss to one function of a point, which is all that a fit's kernels compute. */
#ifndef FG_FIT_TERMS_H
#define FG_FIT_TERMS_H

#include "jit/front/function.h"
#include "jit/ir/graph.h"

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

/* Copying a user's function into the graph of a fit's terms. */

/* `values` replace its first `count` inputs, and the others move up in their place. The list
 * `others` has the tensors for those. */
fg_status fg_fit_inline(fg_graph *graph, fg_ref *roots, const fg_function *f, int count,
                        const fg_expr *values, fg_tensor *const *others);

/* Slopes whose terms cancel, as that of a round spot in its angle does.
 *
 * What is left of such a slope is rounding noise. A solver that scales each parameter by its slope
 * would follow that noise without limit, so it must be exactly 0. */

/* Makes each value 0 wherever it is below its own rounding error. One that cannot cancel stays as
 * it is, and so costs nothing more. */
fg_status fg_zero_cancelled(fg_graph *graph, int count, fg_expr *values);

/* Telling a slope that the data can make 0, as x does in b·x, from one that only a plateau can. */

/* Sets bit k of `bits` if slope k has a factor of data alone. The graph's inputs from
 * `first_parameter` on are not data. */
fg_status fg_find_data_factors(unsigned long long *bits, const fg_graph *graph, int first_parameter,
                               int count, const fg_expr *slopes);

#endif
