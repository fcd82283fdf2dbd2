/* Differentiation. Each mode walks the graph once and adds the derivatives to it. The graph's ops
 * must all have a slope or be flat. */
#ifndef FG_JIT_AUTODIFF_DIFFERENTIATE_H
#define FG_JIT_AUTODIFF_DIFFERENTIATE_H

#include "jit/ir/graph.h"

/* What a sum over one loop must know. */
typedef struct fg_batch_sum {
    fg_op op;
    fg_expr count;
    bool is_empty;
    fg_expr chain; /* A user's loop has only this and its op. */
} fg_batch_sum;

/* What a graph is computed over. A trace is of one item, so nothing in it is summed. */
typedef struct fg_batch {
    fg_loops loops;
    fg_batch_sum sums[FG_MAX_DEPTH]; /* Each loop has one. */
    bool is_differentiated_again;    /* A gradient must then have the right slopes too. */
} fg_batch;

static inline bool fg_has_rows(const fg_batch *batch)
{
    return batch->loops.depth > 1;
}

static inline const fg_batch_sum *fg_sum_by(const fg_batch *batch, fg_op over)
{
    const fg_batch_sum *sum = batch->sums;
    while (sum->op != over && sum + 1 < batch->sums + batch->loops.depth)
        sum++;
    return sum;
}

/* An expression, and a tangent or an adjoint of it. */
typedef struct fg_derivative {
    fg_expr of, value;
    bool per_row; /* This output counts once in each row, and not once for each item. */

    /* It is a read of a dense input. Reverse mode adds its adjoint times `value` to the parameter
     * in `slot`, at `offset`, and then leaves in `value` the effect of all such additions. */
    bool is_dense_read;
    uint32_t slot;
    fg_expr offset;
} fg_derivative;

/* Reverse mode. This takes the sum of `value * of` over `outputs` and over the batch, and gives
 * each of `inputs` the gradient in it. A shared input's gradient is a total, and any other has its
 * input's level. */
fg_status fg_pull_back(fg_graph *graph, const fg_batch *batch, int n_outputs,
                       const fg_derivative *outputs, int n_inputs, fg_derivative *inputs);

/* Forward mode. This gives each of `outputs` the rate at which it moves as `inputs` move at theirs.
 * The outputs may be totals, such as fg_pull_back() gives. */
fg_status fg_push_forward(fg_graph *graph, const fg_batch *batch, int n_inputs,
                          const fg_derivative *inputs, int n_outputs, fg_derivative *outputs);

/* Gives `value`, which until it is lowered counts as reading `other` too, with no slope in it. That
 * keeps a derivative from losing a shape along with the operands that it no longer needs. */
fg_expr fg_anchor(fg_expr value, fg_expr other);

/* These reduce over the items of a row if `over` is FG_OP_ROW_SUM, and over the outermost loop if
 * it is FG_OP_TOTAL. With rows, the terms of a total must be per row. */
fg_expr fg_sum_in_batch(const fg_batch *batch, fg_op over, fg_expr term);
fg_expr fg_any_in_batch(fg_op over, fg_expr condition);

/* Substitutes into itself a custom rule whose slopes are written in terms of its own result, as a
 * root's are: see custom.c. `x` has the operands of an FG_OP_RULE. */
fg_expr fg_unroll_rule(const fg_expr *x, int times);

#endif
