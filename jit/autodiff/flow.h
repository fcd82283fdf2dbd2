/* What forward and reverse mode share: a derivative on its way through the graph.
 *
 * Beside its value, a flow (a tangent or an adjoint) carries conditions.
 *
 * `live` says where it exists at all. A branch that is not taken may hold NaN or infinity, so
 * multiplying by zero would not silence it. The chain rule runs on regardless, and the mask is
 * applied as late as possible: where flows with different masks meet, or at the end.
 *
 * Where an infinite slope, such as that of sqrt at 0, meets a factor that stays exactly 0 as the
 * inputs move, the function is constant in them, and the flow dies instead of becoming NaN. They
 * can meet in either order. So `steep` says where it has passed an infinite slope, and `moving`
 * where it has not passed such a factor. A graph with no infinite slope builds neither.
 *
 * A factor that only passes through 0 is enough if its own slope is finite and it multiplies the
 * steep value, as in x*sqrt(x).
 *
 * saturation.h explains the other conditions. */
#ifndef FG_JIT_AUTODIFF_FLOW_H
#define FG_JIT_AUTODIFF_FLOW_H

#include "jit/autodiff/differentiate.h"

/* All zero, and so never live, is the absent flow. */
typedef struct fg_flow {
    fg_expr value, live, steep, moving;
    fg_expr saturated, pole, log_pole;
    bool dirty;            /* the value may not be 0 where it is not live */
    bool always_saturates; /* Wherever its node is infinite, it is saturated or not finite. */
    bool saturates_exponentially;
} fg_flow;

/* How the nodes that a sweep starts with depend on the inputs that it differentiates in. */
typedef struct fg_activity {
    fg_graph *graph;
    const fg_batch *batch;
    fg_ref end;
    bool is_forward;
    bool *active;   /* for each node: it depends on one of them, and an output on it */
    int *sides;     /* for each node, as its links have it; or NULL */
    fg_expr *signs; /* likewise */

    /* These exist only if some slope may be infinite or some value may saturate. */
    fg_expr *varies; /* where a node really depends on them: where no factor holds it at 0 */

    /* And these only in the first case. */
    fg_expr *rough;   /* where its own slope in them may be infinite */
    uint64_t *inputs; /* `words` of bits: on which of them it depends */
    size_t words;
} fg_activity;

/* Takes `graph`, `batch` and `is_forward`. fg_activity_free() follows, whatever the outcome. */
fg_status fg_activity_find(fg_activity *a, int n_inputs, const fg_derivative *inputs, int n_outputs,
                           const fg_derivative *outputs);
void fg_activity_free(fg_activity *activity);

fg_flow fg_flow_start(const fg_activity *activity, fg_expr value);

/* Carries a flow along the link between a node and its operand k, in the sweep's direction. */
fg_flow fg_flow_along(const fg_activity *activity, fg_flow flow, fg_ref ref, int k);

fg_flow fg_flow_add(fg_flow a, fg_flow b);
fg_flow fg_flow_over(const fg_activity *activity, fg_op over, fg_flow flow); /* as fg_sum_over() */

/* Its value, with the mask applied. */
fg_expr fg_flow_end(fg_flow flow);

/* Values that pass through an infinity and level off, as 1/(1 + exp(x)) does for a large x: see
 * saturation.c. */

/* Whether a node may level off where its operand k is infinite, and that operand can be. */
bool fg_may_saturate(fg_link link);

/* Applies the slope along a link to a flow's value, and updates those two conditions. `varies` says
 * where the operand really depends on the differentiated inputs. */
void fg_carry_adjoint(fg_flow *adjoint, fg_link link, fg_expr varies);
void fg_carry_tangent(fg_flow *tangent, fg_link link, fg_expr varies);

/* Makes a tangent or an adjoint finite where a condition holds, by 0 unless it is so already. */
fg_expr fg_guard_tangent(fg_expr condition, fg_expr tangent);

/* Smooth functions that are written with kinks, such as abs(x)^2 or relu(x) + log1p(exp(-abs(x))):
 * see kinks.c. */

/* Sets `sides` and `signs`, or leaves them NULL if no op has a kink. */
fg_status fg_find_sides(fg_activity *activity, int n_outputs, const fg_derivative *outputs);

/* A factor of `other`, in which each sign that has a side is 1 or -1 at its kink too. */
fg_expr fg_factor_on_side(const fg_activity *activity, fg_expr factor, fg_expr other);

/* A log-sum-exp masks a term of -inf, and gives it no slope. That is wrong for log(w) + l at a
 * differentiated weight w of 0, since the sum moves with w. Such a term keeps its flow, which the
 * logarithm's pole then makes NaN. A weight that has merely underflowed stays masked. */

/* Where the link is a log-sum-exp's mask, and its term is at such a pole. */
fg_expr fg_is_masked_at_pole(const fg_activity *activity, fg_link link);

#endif
