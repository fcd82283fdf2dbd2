/* Copying a user's function into the graph of a fit's terms. */
#ifndef FG_FIT_INLINE_H
#define FG_FIT_INLINE_H

#include "jit/function.h"

/* `values` replace its first `count` inputs, and the others move up in their place.
 *
 * An op that makes a limit of an infinite operand gets no slope there, where the chain rule would
 * multiply 0 by infinity. Models lean on that: a/(1 + (k/x)^n) is level at a dose of 0. */
fg_status fg_fit_inline(fg_graph *graph, fg_ref *roots, const fg_function *f, int count,
                        const fg_expr *values);

#endif
