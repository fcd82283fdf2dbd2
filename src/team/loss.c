/* A loss over the items of all ranks. */
#include "src/runtime/call/call.h"
#include "src/runtime/call/fault_stamp.h"
#include "src/runtime/call/formula.h"
#include "src/team/team.h"

#include <math.h>

static const char CALL[] = "fg_team_value_and_grad()";

/* This rank's results are a sum over its items, divided by `divisor`. */
typedef struct part {
    long double divisor;
    long double weight; /* The count of items, or the sum of their weights, which may pass f64. */
} part;

/* A request, and where to leave what binding it finds out. */
typedef struct job {
    const fg_request *request;
    part *own;
} job;

static fg_status add_counted(fg_call *call, const void *context)
{
    const job *j = context;
    const fg_arguments *a = &call->steps[0].arguments;
    FG_TRY(fg_add_step(call, j->request));
    *j->own = (part){a->divisor, (double)a->n_terms};
    return FG_OK;
}

static fg_status run_weighted(part *own, fg_request request, fg_device *device)
{
    fg_tensor weights;
    double sum_and_unit[2];
    FG_TRY(fg_block_ensure(&device->compound_scratch, device, sizeof sum_and_unit));
    FG_TRY(fg_tensor_transient(&weights, device, FG_F64, &(fg_shape){1, {2}},
                               device->compound_scratch.memory));
    request.sum_of_weights = &weights;
    FG_TRY(fg_submit_steps(NULL, device, add_counted, &(job){&request, own}));
    FG_TRY(fg_tensor_read_doubles(&weights, 2, sum_and_unit));
    own->weight = (long double)sum_and_unit[0] / sum_and_unit[1];
    own->divisor = own->weight != 0 ? own->weight : 1;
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
    pthread_mutex_lock(&device->compound_lock);
    const fg_status status = run_weighted(own, *request, device);
    pthread_mutex_unlock(&device->compound_lock);
    return status;
}

/* The factor that turns this rank's mean into its term of the mean over all. */
static fg_status find_share(double *share, fg_team *team, part own)
{
    double sums[] = {(double)own.weight, (double)(own.weight * FG_SUM_SCALE)};
    FG_TRY(fg_team_add_up(team, 2, sums));
    const long double whole = isfinite(sums[0]) ? sums[0] : (long double)sums[1] / FG_SUM_SCALE;
    *share = (double)(own.divisor / (whole != 0 ? whole : 1));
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

/* All ranks' optimizers must agree on whether these gradients met a bad index. */
static fg_status set_origins(int count, fg_tensor *const *grads, fg_status status)
{
    for (int i = 0; grads && i < count; i++) {
        if (grads[i] && grads[i]->device)
            fg_fault_stamp_set(grads[i], status == FG_ERR_INDEX
                                             ? FG_FAULT_STAMP_SPOILED
                                             : grads[i]->device->faults_reported);
    }
    return status;
}

/* `status` is this rank's so far, which all must hear of. */
static fg_status run_together(fg_team *team, const fg_request *request, int n_shared,
                              fg_status status)
{
    fg_tensor *loss = *request->tensors[FG_ROLE_VALUE], *totals[1 + FG_MAX_INPUTS];
    fg_tensor *const *grads = request->tensors[FG_ROLE_GRADIENT];
    const bool is_mean = request->reduction == FG_MEAN;
    part own = {1};
    if (status == FG_OK)
        status = run_own(&own, request);
    fg_team_claim(team, "a %s, with %s loss of %s", is_mean ? "mean" : "sum", loss ? "a" : "no",
                  fg_dtype_name(fg_tensor_dtype(loss)));
    totals[0] = loss;
    for (int i = 0; status == FG_OK && i < n_shared; i++) {
        totals[1 + i] = grads ? grads[i] : NULL;
        fg_team_claim_tensor(team, "grads", i, totals[1 + i]);
    }
    const bool has_run = status == FG_OK || status == FG_ERR_INDEX;
    status = fg_team_vote(team, CALL, status);
    if (status != FG_OK)
        return has_run ? set_origins(request->f->n_inputs, grads, status) : status;

    double factor = 1;
    if (is_mean)
        FG_TRY(find_share(&factor, team, own));
    if (grads)
        status =
            scale_own(request->f->n_inputs - n_shared, grads + n_shared, factor, request->options);
    status = fg_team_add_tensors(team, CALL, status, factor, 1 + n_shared, totals);
    return set_origins(request->f->n_inputs, grads, status);
}

static fg_status create_mean(fg_tensor **out, const fg_request *request)
{
    fg_tensor *const *inputs = request->tensors[FG_ROLE_INPUT];
    fg_device *device;
    fg_dtype dtype = FG_F32;
    FG_TRY(fg_request_device(request, &device));
    for (int i = 0; inputs && i < request->f->n_inputs; i++)
        dtype = fg_tensor_device(inputs[i]) && inputs[i]->dtype == FG_F64 ? FG_F64 : dtype;
    return fg_tensor_create(out, device, dtype, 0, NULL, NULL);
}

/* The slope of a weight depends on the mean over all ranks, so that is found first. */
static fg_status run_with_moving_weights(fg_team *team, fg_request request, int n_shared)
{
    fg_tensor *mean = NULL;
    fg_request value_alone = request;
    value_alone.tensors[FG_ROLE_VALUE] = &mean;
    value_alone.tensors[FG_ROLE_GRADIENT] = NULL;
    fg_status status = run_together(team, &value_alone, 0, create_mean(&mean, &request));
    request.whole_mean = mean;
    if (status == FG_OK)
        status = run_together(team, &request, n_shared, FG_OK);
    else if (status == FG_ERR_INDEX)
        set_origins(request.f->n_inputs, request.tensors[FG_ROLE_GRADIENT], status);
    fg_tensor_free(mean);
    return status;
}

fg_status fg_team_value_and_grad(fg_team *team, const fg_function *f, fg_reduction reduction,
                                 int n_shared, int n_inputs, fg_tensor *const *inputs,
                                 fg_tensor *loss, fg_tensor *const *grads,
                                 const fg_options *options)
{
    const fg_request request = {
        f, reduction, options, .kind = FG_CALL_LOSS,
        .tensors = {[FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = &loss, [FG_ROLE_GRADIENT] = grads}};
    fg_status status = fg_check_reduced_loss(f, reduction, n_inputs);
    if (status == FG_OK)
        status = fg_check_count("shared inputs", n_shared, n_inputs);
    if (status == FG_OK && !team)
        return fg_value_and_grad(f, reduction, n_inputs, inputs, loss, grads, options);
    if (status == FG_OK && reduction == FG_MEAN && fg_moves_weight(&request))
        return run_with_moving_weights(team, request, n_shared);
    return run_together(team, &request, n_shared, status);
}

fg_status fg_team_hvp(fg_team *team, const fg_function *f, fg_reduction reduction, int n_shared,
                      int n_inputs, fg_tensor *const *inputs, fg_tensor *const *tangents,
                      fg_tensor *const *products, const fg_options *options)
{
    static const char call[] = "a product with a Hessian";
    const fg_request request = {f, reduction, options, .kind = FG_CALL_LOSS,
                                .tensors = {[FG_ROLE_INPUT] = inputs,
                                            [FG_ROLE_TANGENT] = tangents,
                                            [FG_ROLE_GRADIENT_TANGENT] = products}};
    if (!team)
        return fg_hvp(f, reduction, n_inputs, inputs, tangents, products, options);
    part own = {1};
    double factor = 1;
    FG_TRY(fg_team_vote(team, call, run_own(&own, &request)));
    if (reduction == FG_MEAN)
        FG_TRY(find_share(&factor, team, own));
    return fg_team_add_tensors(team, call, FG_OK, factor, n_shared, products);
}
