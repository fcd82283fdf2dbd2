/* An optimizer's step. */
#include "src/autograd/tape.h"
#include "src/base/dtypes.h"
#include "src/nn/optimizer.h"
#include "src/nn/updates.h"
#include "src/runtime/device/fault.h"

static fg_status check_gradients(const fg_optimizer *o, fg_tensor *const *grads)
{
    bool any = false;
    for (int i = 0; i < o->count; i++) {
        const fg_tensor *g = grads[i], *weight = o->parameters[i].weight;
        if (!g)
            continue;
        any = true;
        if (g->device != weight->device)
            return FG_FAIL(FG_ERR_DEVICE, "grads[%d] is not on its parameter's device handle", i);
        if (!fg_shapes_equal(&g->shape, &weight->shape) || !fg_is_floating(g->dtype))
            return FG_FAIL(FG_ERR_SHAPE,
                           "grads[%d] is %s %s, but must be floating with the shape %s", i,
                           fg_dtype_name(g->dtype), fg_describe(&g->shape).text,
                           fg_describe(&weight->shape).text);
    }
    return any ? FG_OK
               : FG_FAIL(FG_ERR_GRADIENT,
                         "no parameter has a gradient: a step follows a backward pass");
}

/* Sets `factors` and `is_taken`, which are otherwise all 1. */
static fg_status decide(fg_optimizer *o, fg_tensor *const *grads)
{
    const fg_optimizer_settings *s = &o->settings;
    if (s->clip_norm == 0 && s->loss_scale == 0)
        return FG_OK;
    FG_TRY(fg_clipping_measure(o, grads));
    if (s->loss_scale == 0)
        return FG_OK;
    return fg_formula_map(&fg_scaler_formula,
                          FG_TENSORS(o->scale, o->streak, o->skipped, o->norm,
                                     FG_NUMBER((double)s->growth_interval), o->is_sound),
                          FG_TENSORS(o->scale, o->streak, o->skipped, o->is_taken), NULL);
}

static fg_tensor *is_taken(const fg_optimizer *o)
{
    return o->settings.loss_scale != 0 ? o->is_taken : o->is_sound;
}

/* One call for each run of parameters that have gradients, and so usually one in all. */
static fg_status count_step(fg_optimizer *o, fg_tensor *const *grads)
{
    for (int first = 0, end = 0; first < o->count; first = ++end) {
        fg_tensor run;
        while (end < o->count && grads[end])
            end++;
        if (end == first)
            continue;
        FG_TRY(fg_tensor_transient_slice(&run, o->counts, 0, first, end - first));
        FG_TRY(fg_foreach_map(&o->each, &fg_counting_formula, FG_TENSORS(&run, is_taken(o)),
                              FG_TENSORS(&run)));
    }
    return FG_OK;
}

static fg_status update(fg_optimizer *o, const fg_optimized *p, fg_tensor *gradient)
{
    const fg_optimizer_settings *s = &o->settings;
    const bool is_spared = s->decay_matrices_only && p->weight->shape.rank < 2;
    const double decay = is_spared ? 0 : s->weight_decay * p->decay_factor;
    const double rate = fg_optimizer_next_rate(o) * p->rate_factor;
    fg_tensor *none = FG_NUMBER(0);
    fg_tensor *const inputs[FG_UPDATE_INPUTS] = {
        [FG_UPDATE_WEIGHT] = p->weight,
        [FG_UPDATE_MEAN] = p->moments[0] ? p->moments[0] : none,
        [FG_UPDATE_SQUARE] = p->moments[1] ? p->moments[1] : none,
        [FG_UPDATE_GRADIENT] = gradient,
        [FG_UPDATE_STEPS] = p->steps,
        [FG_UPDATE_TAKEN] = is_taken(o),
        [FG_UPDATE_FACTORS] = o->factors,
        [FG_UPDATE_RATE] = FG_NUMBER(rate),
        [FG_UPDATE_PENALTY] = FG_NUMBER(s->rule == FG_ADAMW ? 0 : decay),
        [FG_UPDATE_SHRINKAGE] = FG_NUMBER(s->rule == FG_ADAMW ? rate * decay : 0),
        [FG_UPDATE_MEAN_RATE] = FG_NUMBER(1 - s->momentum),
        [FG_UPDATE_SQUARE_RATE] = FG_NUMBER(1 - s->beta2),
        [FG_UPDATE_EPSILON] = FG_NUMBER(s->epsilon),
        [FG_UPDATE_NEGLIGIBLE] = FG_NUMBER(p->weight->dtype == FG_F64 ? 0x1p-1000 : 0x1p-110),
    };
    return fg_foreach_map(&o->each, &fg_update_formulas[o->n_moments], inputs, inputs);
}

/* If a gradient is in a parameter's memory, the order of the updates matters. */
static fg_status update_all(fg_optimizer *o, fg_tensor *const *grads)
{
    bool is_ordered = false;
    for (int i = 0; i < o->count && fg_foreach_queues(o->each.device); i++)
        is_ordered |= grads[i] && fg_optimizer_may_write(o, grads[i]);
    for (int i = 0; i < o->count; i++) {
        FG_TRY(grads[i] ? update(o, &o->parameters[i], grads[i]) : FG_OK);
        FG_TRY(is_ordered ? fg_foreach_finish(&o->each, FG_OK) : FG_OK);
    }
    return FG_OK;
}

static fg_status queue_step(fg_optimizer *o, fg_tensor *const *grads)
{
    FG_TRY(fg_optimizer_screen(o, grads));
    FG_TRY(decide(o, grads));
    FG_TRY(fg_foreach_finish(&o->each, count_step(o, grads)));
    FG_TRY(fg_foreach_finish(&o->each, update_all(o, grads)));
    o->steps++;
    return FG_OK;
}

fg_status fg_optimizer_apply(fg_optimizer *optimizer, int n_grads, fg_tensor *const *grads)
{
    FG_REQUIRE(optimizer);
    FG_REQUIRE(grads);
    if (n_grads != optimizer->count)
        return FG_FAIL(FG_ERR_ARGUMENT, "there are %d gradients for %d parameters", n_grads,
                       optimizer->count);
    FG_TRY(check_gradients(optimizer, grads));

    /* An earlier call's bad index must not stop the step between two of its kernels. */
    fg_fault_defer();
    const fg_status status = queue_step(optimizer, grads);
    fg_fault_resume();
    return status == FG_OK ? fg_fault_poll(optimizer->counts->device) : status;
}

fg_status fg_optimizer_backward(fg_optimizer *optimizer, fg_var loss)
{
    FG_REQUIRE(optimizer);
    return optimizer->settings.loss_scale == 0
               ? fg_backward(loss)
               : fg_backward_scaled(loss, optimizer->scale, optimizer);
}

void fg_optimizer_clear_gradients(fg_optimizer *optimizer)
{
    for (int i = 0; i < optimizer->count; i++)
        fg_gradient_clear(optimizer->parameters[i].weight);
}

fg_status fg_optimizer_gather(fg_optimizer *optimizer)
{
    const void *scaler = optimizer->settings.loss_scale != 0 ? optimizer : NULL;
    for (int i = 0; i < optimizer->count; i++) {
        const fg_tensor *weight = optimizer->parameters[i].weight;
        if (weight->has_gradient && weight->scaler != scaler)
            return FG_FAIL(FG_ERR_GRADIENT,
                           "the gradient of parameter %d has the wrong loss scale: with a scaler, "
                           "one optimizer takes all parameters, and every backward pass is its "
                           "fg_optimizer_backward()",
                           i);
        optimizer->gradients[i] = fg_gradient(weight);
    }
    return FG_OK;
}

fg_status fg_optimizer_step(fg_optimizer *optimizer)
{
    FG_REQUIRE(optimizer);
    FG_TRY(fg_optimizer_gather(optimizer));
    const fg_status status = fg_optimizer_apply(optimizer, optimizer->count, optimizer->gradients);
    if (status == FG_OK || status == FG_ERR_INDEX)
        fg_optimizer_clear_gradients(optimizer);
    return status;
}
