/* The algorithms of exp(), int_div() and the like, each written once in primitives.
 *
 * Such an op is a single node until its program has been scheduled. It is expanded last and by
 * itself, with no rewriting, so that its bits never depend on what surrounds it.
 *
 * The real functions are good to about 3 ulp, and have the special cases of C's Annex F. No lane's
 * result depends on another lane. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FUNCTIONS_H
#define FG_JIT_LOWER_FUNCTIONS_FUNCTIONS_H

#include "jit/ir/graph.h"

/* All that an algorithm depends on. */
typedef struct fg_variant {
    fg_op op;
    fg_kind operand_kind;
    fg_dtype dtype;
    unsigned features; /* These are the target's. */
} fg_variant;

/* Whether the op needs its algorithm, because the target has nothing as good. */
bool fg_needs_algorithm(fg_variant variant);

/* Opens `graph` and builds the algorithm in it, with operand k as the input in slot k.
 * fg_graph_free() follows, whatever the outcome. */
fg_status fg_build_algorithm(fg_graph *graph, fg_ref *result, fg_variant variant);

/* A routine is a scalar function of this library, which kernels call for rare operands. */

typedef enum fg_routine_id {
    FG_HUGE_ANGLE_QUADRANT,
    FG_HUGE_ANGLE_REST,
    FG_LGAMMA_IN_DOUBLE,
    FG_N_ROUTINES,
} fg_routine_id;

typedef double fg_routine(double);

extern fg_routine *const fg_routines[FG_N_ROUTINES];

#endif
