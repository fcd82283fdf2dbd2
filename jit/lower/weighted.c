/* The results of a loss that fg_weighted() gave.
 *
 * A mean is the quotient S/W of the sums of weight*loss and of the weights. Where the weights move
 * with the differentiated inputs, its gradient is that of (S - mean*W)/W, in which `mean` and the
 * divisor stand still. An earlier pass finds those, as the parts of fg_weight_part. */
#include "jit/lower/specialize.h"
#include "src/base/base.h"

fg_expr fg_weight_part_or(const fg_specialized *s, fg_weight_part part, double otherwise)
{
    const int slot = fg_qualified_slot(s->signature, FG_ROLE_DIVISOR, 0, (int)part);
    return slot < 0 ? fg_const(otherwise) : fg_parameter_value(s, slot);
}

static bool weight_moves(const fg_specialized *s)
{
    for (int slot = 0; slot < s->signature->n_parameters; slot++) {
        const fg_parameter p = s->signature->parameters[slot];
        if (fg_is_derivative_in_input(p.role) && s->f->usage.inputs[p.position].moves_weight)
            return true;
    }
    return false;
}

static fg_status find_bad_index(fg_bad_index *bad, const fg_specialized *s, fg_expr e)
{
    *bad = (fg_bad_index){0};
    return s->f->usage.checks_indices ? fg_mask_bad_indices(bad, s->graph, &s->batch, 1, &e)
                                      : FG_OK;
}

/* A weight of 0 masks its loss. But the slope in a weight that moves is the loss there too, so then
 * only a loss that cannot be used is masked. */
fg_status fg_apply_weight(fg_weighting *out, fg_bad_index *bad, fg_specialized *s,
                          fg_expr is_left_out)
{
    const fg_expr loss = s->unweighted_loss, is_zero = fg_eq(s->roots[1], 0);
    const fg_expr weight = fg_mul(s->roots[1], fg_weight_part_or(s, FG_WEIGHT_UNIT, 1));
    const fg_expr product = fg_mul(weight, loss);
    fg_bad_index of_weight, of_loss;
    FG_TRY(find_bad_index(&of_weight, s, weight));
    FG_TRY(find_bad_index(&of_loss, s, loss));
    FG_TRY(find_bad_index(bad, s, fg_where(fg_or(is_left_out, is_zero), 0, product)));

    const fg_expr is_dropped = fg_or(is_left_out, bad->is_found);
    const fg_expr is_unusable = fg_or(of_loss.is_found, fg_not(fg_finite(loss)));
    const fg_expr is_masked = weight_moves(s) ? fg_and(is_zero, is_unusable) : is_zero;
    s->roots[0] = fg_where(is_dropped, 0, fg_where(is_masked, 0, product));
    s->roots[1] = fg_where(of_weight.is_found, 0, weight);

    const fg_expr mean = fg_weight_part_or(s, FG_WEIGHT_MEAN, 0);
    *out = (fg_weighting){s->roots[0]};
    if (!fg_is_plain(mean)) {
        out->weight = fg_where(is_masked, 0, s->roots[1]);
        out->objective = fg_sub(s->roots[0], fg_mul(mean, out->weight));
    }
    return fg_graph_status(s->graph);
}
