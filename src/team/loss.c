/* A loss over the items of all ranks. */
#include "src/runtime/call.h"
#include "src/runtime/formula.h"
#include "src/team/team.h"

static const char CALL[] = "fg_team_value_and_grad()";

/* This rank's results are a sum over its items, divided by `divisor`. */
typedef struct part {
    double divisor, weight; /* the second is the count of items, or the sum of their weights */
} part;

/* A request, and where to leave what binding it finds out. */
typedef struct job {
    const fg_request *request;
    part *own;
    fg_tensor *total; /* of a mean's weights, in the device's workspace */
} job;

static fg_status add_counted(fg_call *call, const void *context)
{
    const job *j = context;
    const fg_arguments *a = &call->steps[0].arguments;
    FG_TRY(fg_add_step(call, j->request));
    *j->own = (part){a->divisor, (double)(a->loss_per_row ? a->n_rows : a->n_items)};
    return FG_OK;
}

static bool has_f16_output(const fg_request *request)
{
    fg_tensor *const *grads = request->tensors[FG_ROLE_GRADIENT];
    bool has_f16 = fg_tensor_dtype(*request->tensors[FG_ROLE_VALUE]) == FG_F16;
    for (int i = 0; grads && i < request->f->n_inputs; i++)
        has_f16 |= fg_tensor_dtype(grads[i]) == FG_F16;
    return has_f16;
}

/* A sum gives the weights' total too, in the call's type. */
static fg_status add_sum(fg_call *call, const void *context)
{
    const job *j = context;
    fg_request sum = *j->request;
    sum.reduction = FG_SUM;
    sum.sum_of_weights = j->total;
    FG_TRY(fg_add_step(call, &sum));
    j->total->dtype = call->steps[call->n_steps - 1].arguments.dtype;
    return FG_OK;
}

/* For outputs that a sum could overflow. The mean runs second, as it may overwrite its inputs. */
static fg_status add_sum_and_mean(fg_call *call, const void *context)
{
    const job *j = context;
    fg_request loss_alone = *j->request;
    fg_tensor unread;
    FG_TRY(fg_add_step(call, j->request));
    FG_TRY(fg_add_temporary(&unread, call, call->steps[0].arguments.dtype, &(fg_shape){0}));
    loss_alone.tensors[FG_ROLE_VALUE] = FG_TENSORS(&unread);
    loss_alone.tensors[FG_ROLE_GRADIENT] = NULL;
    FG_TRY(add_sum(call, &(job){&loss_alone, j->own, j->total}));
    fg_swap_last_steps(call);
    return FG_OK;
}

static fg_status run_weighted(part *own, const fg_request *request, fg_device *device)
{
    const bool may_overflow = has_f16_output(request);
    fg_tensor total;
    FG_TRY(fg_block_ensure(&device->workspace, device, sizeof(double)));
    FG_TRY(fg_tensor_transient(&total, device, FG_F64, &(fg_shape){0}, device->workspace.memory));
    FG_TRY(fg_submit_steps(NULL, device, may_overflow ? add_sum_and_mean : add_sum,
                           &(job){request, own, &total}));
    FG_TRY(fg_tensor_item(&total, &own->weight));
    own->divisor = may_overflow && own->weight != 0 ? own->weight : 1;
    return FG_OK;
}

static fg_status run_own(part *own, const fg_request *request)
{
    fg_device *device;
    FG_TRY(fg_request_device(request, &device));
    if (request->reduction != FG_MEAN || !request->f->is_weighted) {
        FG_TRY(fg_submit_steps(NULL, device, add_counted, &(job){request, own}));
        return fg_device_synchronize(device);
    }
    pthread_mutex_lock(&device->workspace_lock);
    const fg_status status = run_weighted(own, request, device);
    pthread_mutex_unlock(&device->workspace_lock);
    return status;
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
        status = run_own(&own, &(fg_request){f, reduction, options, .kind = FG_CALL_LOSS,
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
