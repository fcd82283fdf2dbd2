/* A loss over the items of all ranks. */
#include "jit/support/memory.h"
#include "src/runtime/call.h"
#include "src/runtime/formula.h"
#include "src/team/team.h"

static const char CALL[] = "fg_team_value_and_grad()";

/* This rank's results are a sum over its items, divided by `divisor`. */
typedef struct part {
    double divisor, weight; /* the second is the count of items, or the sum of their weights */
} part;

static fg_status check_request(fg_arguments *a, fg_device **device, const fg_request *request)
{
    FG_TRY(fg_request_device(request, device));
    a->list = fg_allocate((size_t)fg_request_capacity(request), sizeof *a->list);
    const fg_status status = a->list ? fg_request_check(request, *device, a) : FG_ERR_NOMEM;
    fg_free(a->list);
    return status;
}

static bool has_f16_output(const fg_request *request)
{
    fg_tensor *const *grads = request->tensors[FG_ROLE_GRADIENT];
    bool has_f16 = fg_tensor_dtype(*request->tensors[FG_ROLE_VALUE]) == FG_F16;
    for (int i = 0; grads && i < request->f->n_inputs; i++)
        has_f16 |= fg_tensor_dtype(grads[i]) == FG_F16;
    return has_f16;
}

static fg_status run_as_sum(part *own, fg_request request, const fg_tensor *weights)
{
    request.reduction = FG_SUM;
    request.sum_of_weights = weights;
    FG_TRY(fg_submit(NULL, &request));
    return fg_tensor_read_scalar(weights, &own->weight);
}

/* A sum gives the weights' total in the same call, but could overflow f16. */
static fg_status run_weighted(part *own, const fg_request *request, fg_tensor *scratch[2])
{
    if (!has_f16_output(request))
        return run_as_sum(own, *request, scratch[0]);
    fg_request loss_alone = *request;
    loss_alone.tensors[FG_ROLE_VALUE] = &scratch[1];
    loss_alone.tensors[FG_ROLE_GRADIENT] = NULL;
    FG_TRY(run_as_sum(own, loss_alone, scratch[0]));
    own->divisor = own->weight != 0 ? own->weight : 1;
    return fg_submit(NULL, request);
}

static fg_status run_own(part *own, fg_request request)
{
    fg_arguments a;
    fg_device *device;
    FG_TRY(check_request(&a, &device, &request));
    if (!a.divides_by_weights) {
        *own = (part){a.divisor, (double)(a.loss_per_row ? a.n_rows : a.n_items)};
        FG_TRY(fg_submit(NULL, &request));
        return fg_device_synchronize(device);
    }
    fg_tensor *scratch[2] = {NULL, NULL};
    fg_status status = FG_OK;
    for (int i = 0; status == FG_OK && i < 2; i++)
        status = fg_tensor_create(&scratch[i], device, a.dtype, 0, NULL, NULL);
    if (status == FG_OK)
        status = run_weighted(own, &request, scratch);
    fg_tensor_free(scratch[0]);
    fg_tensor_free(scratch[1]);
    return status;
}

fg_status fg_check_reduced_loss(const fg_function *f, fg_reduction reduction, int n_inputs)
{
    FG_TRY(fg_check_loss(f, reduction, n_inputs));
    if (reduction == FG_PER_ITEM)
        return FG_FAIL(FG_ERR_ARGUMENT, "the reduction must be FG_SUM or FG_MEAN");
    return FG_OK;
}

static fg_status scale_own(int count, fg_tensor *const *grads, double factor,
                           const fg_options *options)
{
    for (int i = 0; factor != 1 && i < count; i++) {
        if (grads[i])
            FG_TRY(fg_formula_map(&fg_product_formula, FG_TENSORS(grads[i], FG_NUMBER(factor)),
                                  &grads[i], options));
    }
    return FG_OK;
}

fg_status fg_team_value_and_grad(fg_team *team, const fg_function *f, fg_reduction reduction,
                                 int n_shared, int n_inputs, fg_tensor *const *inputs,
                                 fg_tensor *loss, fg_tensor *const *grads,
                                 const fg_options *options)
{
    fg_tensor *totals[1 + FG_MAX_INPUTS];
    part own = {1};
    fg_status status = fg_check_reduced_loss(f, reduction, n_inputs);
    if (status == FG_OK)
        status = fg_check_count("shared inputs", n_shared, n_inputs);
    if (status == FG_OK && !team)
        return fg_value_and_grad(f, reduction, n_inputs, inputs, loss, grads, options);
    if (status == FG_OK)
        status = run_own(&own, (fg_request){f, reduction, options, .kind = FG_CALL_LOSS,
                                            .tensors = {[FG_ROLE_INPUT] = inputs,
                                                        [FG_ROLE_VALUE] = &loss,
                                                        [FG_ROLE_GRADIENT] = grads}});
    fg_team_claim(team, "a %s, with %s loss of %s", reduction == FG_MEAN ? "mean" : "sum",
                  loss ? "a" : "no", fg_dtype_name(fg_tensor_dtype(loss)));
    totals[0] = loss;
    for (int i = 0; status == FG_OK && i < n_shared; i++) {
        totals[1 + i] = grads ? grads[i] : NULL;
        fg_team_claim_tensor(team, "grads", i, totals[1 + i]);
    }
    FG_TRY(fg_team_vote(team, CALL, status));

    double factor = 1, whole = own.weight;
    if (reduction == FG_MEAN) {
        FG_TRY(fg_team_add_up(team, 1, &whole));
        factor = own.divisor / (whole != 0 ? whole : 1);
    }
    status = grads ? scale_own(n_inputs - n_shared, grads + n_shared, factor, options) : FG_OK;
    return fg_team_add_tensors(team, CALL, status, factor, 1 + n_shared, totals);
}
