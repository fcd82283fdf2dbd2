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
 * saturation.c explains the other conditions. */
#ifndef FG_JIT_AUTODIFF_FLOW_H
#define FG_JIT_AUTODIFF_FLOW_H

#include "jit/autodiff/differentiate.h"

/* A flow that is all zero is never live, and so stands for none. */
typedef struct fg_flow {
    fg_expr value, live, steep, moving;
    fg_expr saturated, pole, log_pole;
    bool dirty;            /* The value may be other than 0 where the flow is not live. */
    bool always_saturates; /* Wherever its node is infinite, it is saturated or not finite. */
    bool saturates_exponentially;
} fg_flow;

/* Activity: activity.c */

/* How the nodes below `end`, which the graph had at the start, depend on the differentiated inputs.
 * Each array has an entry for each of those nodes. */
typedef struct fg_activity {
    fg_graph *graph;
    const fg_batch *batch;
    fg_ref end;
    bool is_forward;
    bool *active;   /* The node depends on such an input, and an output on the node. */
    int *sides;     /* At a kink, the node takes the slope of this side: see kinks.c. */
    fg_expr *signs; /* An abs takes this for its sign. Both are NULL if no op has a kink. */

    /* This exists only if some slope may be infinite or some value may saturate. */
    fg_expr *varies; /* The node really depends on the inputs: no factor holds it at 0. */

    /* These exist only if some slope may be infinite. */
    fg_expr *rough;   /* The node's own slope in the inputs may be infinite. */
    uint64_t *inputs; /* Each node has `words` of bits, for the inputs that it depends on. */
    size_t words;
} fg_activity;

/* The caller sets `graph`, `batch` and `is_forward`, and frees it whatever the outcome. */
fg_status fg_activity_find(fg_activity *a, int n_inputs, const fg_derivative *inputs, int n_outputs,
                           const fg_derivative *outputs);
void fg_activity_free(fg_activity *activity);

/* `x` receives the operands, which the link points to. */
fg_link fg_link_to(const fg_activity *a, fg_ref ref, int k, fg_expr *x);

/* Flows: flow.c */

/* Where a link's slope is infinite. */
fg_expr fg_is_steep(const fg_node *node, fg_link link);

/* Where operand k's factor is 0 and stays so: as every input moves, or as those of operand k do. */
fg_expr fg_is_held_at_zero(const fg_activity *a, const fg_node *node, fg_link link,
                           bool for_all_inputs);

static inline bool fg_flow_is_absent(fg_flow flow)
{
    return fg_is_number(flow.live, 0);
}

fg_flow fg_flow_start(const fg_activity *activity, fg_expr value);

/* Carries a flow along the link between a node and its operand k, in the mode's direction. */
fg_flow fg_flow_along(const fg_activity *activity, fg_flow flow, fg_ref ref, int k);

fg_flow fg_flow_add(fg_flow a, fg_flow b);

/* Sums a flow over a loop, as fg_sum_in_batch() does a value. */
fg_flow fg_flow_over(const fg_batch_sum *over, fg_flow flow);

/* A flow passes from step to step as two states, which hold its value and where it is live. Its
 * other conditions end with the step. A tangent goes the way of the state `beside` it, and an
 * adjoint, which is given the loop's index there, goes backward. */
fg_flow fg_flow_as_state(const fg_activity *activity, fg_expr beside, fg_flow start);
fg_expr fg_chain_flow_step(fg_expr chain, fg_flow state, fg_flow next);
fg_flow fg_final_flow(const fg_activity *activity, fg_expr chain, fg_flow state);

/* Gives the flow's value, with the mask applied. */
fg_expr fg_flow_end(fg_flow flow);

/* Values that level off past an infinity, as 1/(1 + exp(x)) does for a large x: saturation.c */

/* Whether a node may level off where its operand k is infinite, and that operand can be. */
bool fg_may_saturate(fg_link link);

/* These apply the slope along a link to a flow's value, and update where it is saturated or at a
 * pole. `varies` says where the operand really depends on the differentiated inputs. */
void fg_carry_adjoint(fg_flow *adjoint, fg_link link, fg_expr varies);
void fg_carry_tangent(fg_flow *tangent, fg_link link, fg_expr varies);

/* Replaces a tangent or an adjoint by 0 where the condition holds and it is not finite. */
fg_expr fg_guard_tangent(fg_expr condition, fg_expr tangent);

/* Smooth functions that are written with kinks, such as abs(x)^2: kinks.c */

/* Sets `sides` and `signs`, or leaves them NULL if no op has a kink. */
fg_status fg_find_sides(fg_activity *activity, int n_outputs, const fg_derivative *outputs);

/* Rewrites a factor of `other`, so that each sign that has a side is 1 or -1 at its kink too. */
fg_expr fg_factor_on_side(const fg_activity *activity, fg_expr factor, fg_expr other);

/* Mixtures with a weight of 0: mixtures.c */

/* A log-sum-exp masks a term of -inf, and gives it no slope. That is wrong for log(w) + l at a
 * differentiated weight w of 0, since the sum moves with w. Such a term keeps its flow, which the
 * logarithm's pole then makes NaN. A weight that has merely underflowed stays masked. This tells
 * where a link is the mask of a term at such a pole. */
fg_expr fg_is_masked_at_pole(const fg_activity *activity, fg_link link);

#endif
