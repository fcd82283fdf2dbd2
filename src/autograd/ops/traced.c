/* Any traced function as an operation: a map, or a loss that is reduced. */
#include "src/autograd/ops/builtin.h"
#include "src/kernels/linear_loss/linear_loss.h"
#include "src/runtime/call/call.h"

typedef struct traced {
    const fg_function *f;
    fg_reduction reduction;
} traced;

static fg_status function_of(const fg_function **out, const fg_op_call *call)
{
    if (call->user)
        return fg_formula_trace(out, call->user);
    const fg_function *f = *out = ((const traced *)call->attributes)->f;
    FG_REQUIRE(f);
    return fg_function_check_arity(f, call->n_inputs, f->n_outputs);
}

/* Maps */

fg_status fg_infer_map_as(fg_op_call *call, fg_dtype dtype)
{
    const fg_function *f;
    FG_TRY(function_of(&f, call));
    for (int i = 0; i < f->n_outputs; i++) {
        fg_shape shape;
        FG_TRY(fg_map_shape(&shape, f, call->inputs, i));
        FG_TRY(fg_add_shaped(call, dtype, &shape));
    }
    return FG_OK;
}

fg_status fg_infer_map(fg_op_call *call)
{
    return fg_infer_map_as(call, fg_widest_type(call));
}

fg_status fg_run_map(fg_op_call *call)
{
    const fg_function *f;
    FG_TRY(function_of(&f, call));
    return fg_map(f, call->n_inputs, call->inputs, call->n_outputs, call->outputs, call->options);
}

fg_status fg_pull_back_map(fg_op_call *call)
{
    const fg_function *f;
    FG_TRY(function_of(&f, call));
    return fg_vjp(f, call->n_inputs, call->inputs, call->n_outputs, call->cotangents, call->grads,
                  call->options);
}

/* Losses. After the loss comes a further output for each input that is differentiated: its
 * gradient. That is never f16, in which it could underflow before a scaler's factor reaches it. */

static fg_reduction reduction_of(const fg_op_call *call)
{
    return call->user ? FG_MEAN : ((const traced *)call->attributes)->reduction;
}

fg_status fg_infer_loss(fg_op_call *call)
{
    if (reduction_of(call) != FG_SUM && reduction_of(call) != FG_MEAN)
        return FG_FAIL(FG_ERR_ARGUMENT, "the reduction must be FG_SUM or FG_MEAN; for a loss per "
                                        "item, use fg_var_map()");
    FG_TRY(fg_op_add_output(call, fg_summing_type(call), 0, NULL));
    for (int i = 0; i < call->n_inputs; i++) {
        const fg_tensor *t = call->inputs[i];
        if (call->is_differentiated[i])
            FG_TRY(fg_add_shaped(call, t->dtype == FG_F16 ? FG_F32 : t->dtype, &t->shape));
    }
    return FG_OK;
}

static void list_saved(fg_tensor **grads, const fg_op_call *call)
{
    for (int i = 0, saved = 1; i < call->n_inputs; i++)
        grads[i] =
            call->is_differentiated[i] && saved < call->n_outputs ? call->outputs[saved++] : NULL;
}

static bool is_weighted_mean(const fg_op_call *call, const fg_function *f)
{
    return f && f->is_weighted && reduction_of(call) == FG_MEAN;
}

/* The function's first input is computed from the call's first `n_leading`. */
static bool moves_weights(const fg_op_call *call, const fg_function *f, int n_leading)
{
    for (int i = 0; i < call->n_inputs; i++) {
        const int own = i < n_leading ? 0 : i - n_leading + 1;
        if (own < f->n_inputs && call->is_differentiated[i] && f->usage.inputs[own].moves_weight)
            return true;
    }
    return false;
}

fg_status fg_run_loss(fg_op_call *call)
{
    const fg_function *f;
    fg_tensor *grads[FG_MAX_INPUTS];
    fg_mean_part part = {0};
    FG_TRY(function_of(&f, call));
    FG_TRY(fg_check_loss(f, reduction_of(call), call->n_inputs));
    list_saved(grads, call);
    if (is_weighted_mean(call, f))
        FG_TRY(fg_begin_mean(&part, call, moves_weights(call, f, 1)));
    FG_TRY(fg_submit(NULL, &(fg_request){f, reduction_of(call), call->options,
                                         .tensors = {[FG_ROLE_INPUT] = call->inputs,
                                                     [FG_ROLE_VALUE] = call->outputs,
                                                     [FG_ROLE_GRADIENT] = grads},
                                         .kind = FG_CALL_LOSS, .divisor = part.divisor,
                                         .sum_of_weights = part.sum_of_weights,
                                         .whole_mean = part.whole_mean}));
    return is_weighted_mean(call, f) ? fg_end_mean(call) : FG_OK;
}

fg_status fg_pull_back_loss(fg_op_call *call)
{
    fg_tensor *const *saved = call->outputs + 1;
    for (int i = 0; i < call->n_inputs; i++) {
        if (!call->grads[i])
            continue;
        if (call->cotangent_is_one)
            FG_TRY(fg_op_set_gradient(call, i, *saved++));
        else
            FG_TRY(fg_formula_map(&fg_product_formula, FG_TENSORS(*saved++, call->cotangents[0]),
                                  &call->grads[i], call->options));
    }
    return FG_OK;
}

/* Losses of a linear map. One that is per row saves nothing, and backward makes the logits again.
 */

enum { X, WEIGHT, LOSS_INPUTS };

static fg_status infer_linear_loss(fg_op_call *call)
{
    if (call->n_inputs < LOSS_INPUTS)
        return FG_FAIL(FG_ERR_ARGUMENT, "it takes at least x and a weight");
    const fg_shape *x = &call->inputs[X]->shape;
    return reduction_of(call) != FG_PER_ITEM
               ? fg_infer_loss(call)
               : fg_op_add_output(call, fg_summing_type(call), x->rank - (x->rank > 0), x->extents);
}

static fg_row_loss row_loss_of(const fg_op_call *call)
{
    return (fg_row_loss)FG_ROW_LOSS_INIT(((const traced *)call->attributes)->f,
                                         call->n_inputs - LOSS_INPUTS, call->inputs + LOSS_INPUTS);
}

static fg_status run_linear_loss(fg_op_call *call)
{
    const fg_row_loss row_loss = row_loss_of(call);
    fg_tensor *grads[FG_MAX_INPUTS] = {0};
    fg_mean_part part = {0};
    list_saved(grads, call);
    if (is_weighted_mean(call, row_loss.f))
        FG_TRY(fg_begin_mean(&part, call, moves_weights(call, row_loss.f, LOSS_INPUTS)));
    fg_linear_loss_job job = {.reduction = reduction_of(call),
                              .options = call->options,
                              .weight = {call->inputs[WEIGHT], grads[WEIGHT]},
                              .inputs = {{call->inputs[X], grads[X]}},
                              .loss = call->outputs[0],
                              .whole_divisor = part.divisor,
                              .sum_of_weights = part.sum_of_weights,
                              .whole_mean = part.whole_mean};
    FG_TRY(fg_run_linear_loss(&job, &row_loss, grads + LOSS_INPUTS));
    return is_weighted_mean(call, row_loss.f) ? fg_end_mean(call) : FG_OK;
}

static fg_status pull_back_linear_loss(fg_op_call *call)
{
    const fg_row_loss row_loss = row_loss_of(call);
    if (reduction_of(call) != FG_PER_ITEM)
        return fg_pull_back_loss(call);
    return fg_linear_loss_vjp(call->inputs[X], call->inputs[WEIGHT], &row_loss, call->cotangents[0],
                              call->grads[X], call->grads[WEIGHT], call->grads + LOSS_INPUTS,
                              call->options);
}

enum { MAP, LOSS, LINEAR_LOSS };

const fg_operation fg_traced_operations[] = {
    [MAP] = FG_BUILTIN("map", FG_ANY_INPUTS, FG_WITH_FUNCTION(traced), .infer = fg_infer_map,
                       .kernel = fg_run_map, .vjp = fg_pull_back_map),
    [LOSS] = FG_BUILTIN("loss", FG_ANY_INPUTS, FG_WITH_FUNCTION(traced), .infer = fg_infer_loss,
                        .kernel = fg_run_loss, .vjp = fg_pull_back_loss),
    [LINEAR_LOSS] = FG_BUILTIN("linear_loss", FG_ANY_INPUTS, FG_WITH_FUNCTION(traced),
                               .infer = infer_linear_loss, .kernel = run_linear_loss,
                               .vjp = pull_back_linear_loss),
    {0},
};

void fg_var_map_many(const fg_function *f, int n_inputs, const fg_var *inputs, int n_outputs,
                     fg_var *outputs)
{
    if (f && f->n_outputs > n_outputs)
        fg_tape_fail(fg_tape_of(n_inputs, inputs), FG_ERR_ARGUMENT,
                     "fg.map: the function has %d outputs, but %d were asked for", f->n_outputs,
                     n_outputs);
    fg_tape_apply(&fg_traced_operations[MAP], n_inputs, inputs, &(traced){f}, n_outputs, outputs);
}

fg_var fg_var_map(const fg_function *f, int n_inputs, const fg_var *inputs)
{
    fg_var output;
    fg_var_map_many(f, n_inputs, inputs, 1, &output);
    return output;
}

fg_var fg_var_loss(const fg_function *f, fg_reduction reduction, int n_inputs, const fg_var *inputs)
{
    return fg_run_on(&fg_traced_operations[LOSS], n_inputs, inputs, &(traced){f, reduction});
}

fg_var fg_var_linear_loss(fg_var x, fg_var weight, const fg_function *f, fg_reduction reduction,
                          int n_inputs, const fg_var *inputs)
{
    return fg_run_on_product(&fg_traced_operations[LINEAR_LOSS], x, weight, n_inputs, inputs,
                             &(traced){f, reduction});
}
