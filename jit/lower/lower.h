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

/* The first pass specializes and differentiates `f` into an empty graph. `roots` receives a result
 * for each parameter that the kernel writes, in order. */
fg_status fg_build_results(fg_graph *graph, fg_ref *roots, const fg_function *f,
                           const fg_signature *signature);

/* Each of the other passes copies one graph into another, as fg_rebuild() does. All but the first
 * of them need a graph of primitives. */

/* In an f32 call, computes in f64 what origin.h says has many digits: see doubles.c. */
fg_status fg_compute_in_double(fg_graph *into, fg_ref *roots, fg_rooted from,
                               const fg_signature *signature);

/* Takes from loops the states that are dead or constant: see states.c. */
fg_status fg_drop_idle_states(fg_graph *into, fg_ref *roots, fg_rooted from);

/* Finds a row's maximum and its sum of exponentials in one sweep: see exp_sums.c. The rows must not
 * be empty. */
fg_status fg_fuse_exp_sums(fg_graph *into, fg_ref *roots, fg_rooted from);

/* Keeps a mean finite where only the sum on the way to it overflows: see means.c. `count` is the
 * role of the parameter that sums are divided by, FG_ROLE_COLUMNS or FG_ROLE_DIVISOR. */
fg_status fg_protect_means(fg_graph *into, fg_ref *roots, fg_rooted from,
                           const fg_signature *signature, fg_role count);

/* Computes with small integers as reals, where their ranges show that to change no result: see
 * ranges.c. */
fg_status fg_keep_small_integers_real(fg_graph *into, fg_ref *roots, fg_rooted from,
                                      const fg_signature *signature);

enum { FG_LIFT_BELOW = -69 }; /* Here exp() is 2^-100. */

/* Keeps the tail of an f32 exponential out of the subnormal range, for as long as it is only
 * multiplied on its way into a sum: see lift.c. */
fg_status fg_lift_exponentials(fg_graph *into, fg_ref *roots, fg_rooted from);

/* A weighted mean multiplies all weights by a power of two, `unit`, so that neither their sum nor
 * their products with the losses leave the range. */
typedef struct fg_weight_sum {
    fg_expr sum; /* This is the sum of the weights, times `unit`. */
    fg_expr unit;
} fg_weight_sum;

/* Chooses the unit from the plain sum of `count` weights, which may have overflowed. */
fg_weight_sum fg_normalize_weights(fg_expr sum, fg_expr count, fg_dtype dtype);

#endif
