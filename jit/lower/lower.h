/* The passes that turn a function into the graph of primitives that one call computes. */
#ifndef FG_JIT_LOWER_LOWER_H
#define FG_JIT_LOWER_LOWER_H

#include "jit/front/function.h"
#include "jit/ir/rebuild.h"
#include "jit/ir/signature.h"

/* The rewrites that a processor may ask for. */
enum {
    FG_FUSE_PRODUCTS = 1 << 0, /* Each product that only one sum uses becomes a multiply-add. */
    FG_LIFT_TAILS = 1 << 1,    /* See lift.c. */
    FG_KEEP_REAL = 1 << 2,     /* See ranges.c. */
    FG_FUSE_EXP_SUMS = 1 << 3, /* See exp_sums.c. */
};

typedef struct fg_lowering {
    const fg_function *f;
    const fg_signature *signature;
    unsigned rewrites;
    fg_text *dump; /* Unless this is NULL, it receives the graph before and after the rewrites. */

    fg_rooted results; /* There is a root for each written parameter, in order. */
    fg_graph graphs[2];
    fg_ref *roots;
} fg_lowering;

/* Runs all the passes below. It takes the first four fields, and the rest must be zero.
 * fg_lowering_free() follows, whatever the outcome. */
fg_status fg_lower(fg_lowering *lowering);
void fg_lowering_free(fg_lowering *lowering);

/* What a call computes: an expression for each parameter that its kernel writes. */

/* Specializes and differentiates `f` into an empty graph. `roots` receives the results in order. */
fg_status fg_build_results(fg_graph *graph, fg_ref *roots, const fg_function *f,
                           const fg_signature *signature);

/* The first lowering of an f32 call, which computes in f64 what origin.h says has many digits: see
 * doubles.c. */

/* As fg_rebuild(). */
fg_status fg_compute_in_double(fg_graph *into, fg_ref *roots, fg_rooted from,
                               const fg_signature *signature);

/* Finding a row's maximum and its sum of exponentials in one sweep: see exp_sums.c. */

/* As fg_rebuild(), from a graph of primitives whose rows are not empty. */
fg_status fg_fuse_exp_sums(fg_graph *into, fg_ref *roots, fg_rooted from);

/* Keeping a mean finite where only the sum on the way to it overflows: see means.c. */

/* As fg_rebuild(), from a graph of primitives. `count` is the role of the parameter that sums are
 * divided by: FG_ROLE_COLUMNS or FG_ROLE_DIVISOR. */
fg_status fg_protect_means(fg_graph *into, fg_ref *roots, fg_rooted from,
                           const fg_signature *signature, fg_role count);

/* A weighted mean multiplies all weights by a power of two, `unit`, so that neither their sum nor
 * their products with the losses leave the range. */
typedef struct fg_weight_sum {
    fg_expr sum; /* of the weights times `unit` */
    fg_expr unit;
} fg_weight_sum;

/* From the plain sum of `count` weights, which may have overflowed. */
fg_weight_sum fg_normalize_weights(fg_expr sum, fg_expr count, fg_dtype dtype);

/* Computing with small integers as reals, wherever their ranges show that to change no result: see
 * ranges.c. */

/* As fg_rebuild(), from a graph of primitives. */
fg_status fg_keep_small_integers_real(fg_graph *into, fg_ref *roots, fg_rooted from,
                                      const fg_signature *signature);

/* Keeping the tail of an f32 exponential out of the subnormal range, for as long as it is only
 * multiplied on its way into a sum: see lift.c. */

enum { FG_LIFT_BELOW = -69 /* where exp() is 2^-100 */ };

/* As fg_rebuild(), from a graph of primitives. */
fg_status fg_lift_exponentials(fg_graph *into, fg_ref *roots, fg_rooted from);

#endif
