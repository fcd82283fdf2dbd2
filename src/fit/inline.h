/* Copying a user's function into the graph of a fit's terms. */
#ifndef FG_FIT_INLINE_H
#define FG_FIT_INLINE_H

#include "jit/front/function.h"

/* `values` replace its first `count` inputs, and the others move up in their place. */
fg_status fg_fit_inline(fg_graph *graph, fg_ref *roots, const fg_function *f, int count,
                        const fg_expr *values);

#endif
