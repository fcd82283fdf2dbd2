#include "src/nn/accumulation.h"

#include "src/autograd/tape.h"
#include "src/nn/table.h"
#include "src/runtime/call/formula.h"

#include <fusegrad/var.h>

#include <math.h>

fg_status fg_accumulation_create(fg_accumulation *a, fg_optimizer *optimizer)
{
    fg_device *device = optimizer->factors->device;
    a->optimizer = optimizer;
    FG_TRY(fg_tensor_create(&a->weight, device, FG_F64, 0, NULL, NULL));
    FG_TRY(fg_tensor_create(&a->share, device, FG_F64, 0, NULL, NULL));
    return fg_tensor_create(&a->carry, device, optimizer->factors->dtype, 0, NULL, NULL);
}

void fg_accumulation_free(fg_accumulation *a)
{
    fg_tensor_free(a->weight);
    fg_tensor_free(a->share);
    fg_tensor_free(a->carry);
}

void fg_accumulation_begin(fg_accumulation *a, int64_t samples)
{
    fg_optimizer_clear_gradients(a->optimizer);
    a->samples = samples;
    a->samples_so_far = 0;
    a->given_weight = 0;
}

static fg_status add_share(const fg_accumulation *a, fg_var loss, double share)
{
    return fg_optimizer_backward(a->optimizer, share == 1 ? loss : fg_var_scale(loss, share));
}

fg_status fg_accumulate_by_samples(fg_accumulation *a, fg_var loss, int64_t samples)
{
    a->samples_so_far += samples;
    return add_share(a, loss, (double)samples / (double)a->samples);
}

/* The factor is 1 while the weights are in proportion to the samples. Nothing is then launched, if
 * the factor can be read without a wait. */
static fg_status scale_gradients(fg_optimizer *o, fg_tensor *factor)
{
    double known = factor->device ? 0 : factor->number;
    if (factor->device && factor->device->backend->uses_host_memory)
        FG_TRY(fg_tensor_item(factor, &known));
    fg_status status = FG_OK;
    for (int i = 0; status == FG_OK && known != 1 && i < o->count; i++) {
        fg_tensor *gradient = fg_gradient(o->parameters[i].weight);
        if (gradient)
            status = fg_foreach_map(&o->each, &fg_product_formula, FG_TENSORS(gradient, factor),
                                    &gradient);
    }
    return fg_foreach_finish(&o->each, status);
}

/* A mean whose weights add up to 0 was divided by 1. Its gradient is then usually 0, and the bound
 * keeps it so beside weights that are tiny. */
static fg_expr factor_for(fg_expr part, fg_expr whole, fg_expr samples, fg_expr all_samples)
{
    const fg_expr is_empty = fg_eq(part, 0);
    const fg_expr factor = fg_div(fg_mul(fg_where(is_empty, 1, part), samples),
                                  fg_mul(fg_where(fg_eq(whole, 0), 1, whole), all_samples));
    return fg_where(is_empty, fg_clamp(factor, -0x1p64, 0x1p64), factor);
}

static void weigh(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr samples_before = in[3], samples_now = in[4], samples = in[5];
    const fg_expr before = fg_where(samples_before, in[0], 0), own = fg_div(in[1], in[2]);
    out[0] = fg_add(before, own);
    out[1] = factor_for(own, out[0], samples_now, samples);
    out[2] = factor_for(before, out[0], samples_now, fg_max(samples_before, 1));
}

fg_status fg_accumulate_by_mean(fg_accumulation *a, fg_var loss, int64_t samples,
                                fg_tensor *weights)
{
    static fg_formula formula = {6, 3, .many = weigh};
    const int64_t before = a->samples_so_far;
    fg_tensor own[2];
    a->samples_so_far += samples;
    if (samples == a->samples)
        return add_share(a, loss, 1);
    FG_TRY(fg_as_sum_and_unit(own, weights));
    FG_TRY(fg_formula_map(&formula,
                          FG_TENSORS(a->weight, &own[0], &own[1], FG_NUMBER((double)before),
                                     FG_NUMBER((double)a->samples_so_far),
                                     FG_NUMBER((double)a->samples)),
                          FG_TENSORS(a->weight, a->share, a->carry), NULL));
    FG_TRY(scale_gradients(a->optimizer, a->carry));
    return add_share(a, fg_var_mul(loss, fg_var_input(loss.tape, a->share)), 1);
}

/* Batches count by their samples until one has a weight, so that a step with none still has
 * gradients. */
fg_status fg_accumulate_by_weight(fg_accumulation *a, fg_var loss, int64_t samples, fg_var weight)
{
    const double before = a->given_weight, samples_before = (double)a->samples_so_far;
    double own;
    FG_TRY(fg_var_read(weight, &own));
    if (!(own >= 0 && own < INFINITY))
        return FG_FAIL(FG_ERR_ARGUMENT, "loss_weight gave %g, but must be finite and at least 0",
                       own);
    a->given_weight += own;
    if (a->given_weight == 0)
        return fg_accumulate_by_samples(a, loss, samples);

    a->samples_so_far += samples;
    const double samples_now = (double)a->samples_so_far;
    if (before == 0)
        fg_optimizer_clear_gradients(a->optimizer);
    else
        FG_TRY(scale_gradients(
            a->optimizer, FG_NUMBER(before * samples_now / (a->given_weight * samples_before))));
    return own == 0
               ? FG_OK
               : add_share(a, loss, own * samples_now / (a->given_weight * (double)a->samples));
}
