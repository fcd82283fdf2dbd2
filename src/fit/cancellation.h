/* Slopes whose terms cancel, as that of a round spot in its angle does.
 *
 * What is left of such a slope is rounding noise. A solver that scales each parameter by its slope
 * would follow that noise without limit, so it must be exactly 0. */
#ifndef FG_FIT_CANCELLATION_H
#define FG_FIT_CANCELLATION_H

#include "jit/ir/graph.h"

/* Makes each value 0 wherever it is below its own rounding error. One that cannot cancel stays as
 * it is, and so costs nothing more. */
fg_status fg_zero_cancelled(fg_graph *graph, int count, fg_expr *values);

#endif
