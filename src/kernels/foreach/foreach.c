#include "src/kernels/foreach/foreach.h"

#include "src/base/base.h"
#include "src/kernels/foreach/launch.h"

enum { MAX_OPERANDS = 16 }; /* A formula has at most so many inputs, and as many outputs. */

void fg_foreach_free(fg_foreach *each)
{
    for (int i = 0; i < each->batches.count; i++) {
        fg_step_release(&each->batches.at[i].step);
        fg_free(each->batches.at[i].calls.at);
    }
    fg_free(each->batches.at);
}

bool fg_foreach_queues(const fg_device *device)
{
    return device->backend->processor == FG_ON_CUDA;
}

int64_t fg_foreach_parts(const fg_tensor *items)
{
    return fg_foreach_queues(items->device) ? fg_divide_up(items->size, FG_FOREACH_BLOCK_ITEMS) : 1;
}

/* The call is bound as a new batch, which is kept only if no other has the same kernel. */
static fg_status join_batch(fg_foreach *each, fg_foreach_batch *fresh,
                            const fg_prewritten_request *request)
{
    FG_TRY(fg_step_bind_prewritten(&fresh->step, each->device, &(fg_scratches){0}, request));
    fg_step_forget_transients(&fresh->step);
    fg_foreach_batch *batch = each->batches.at;
    while (batch->step.prewritten->kernel != fresh->step.prewritten->kernel)
        batch++;
    FG_TRY(fg_foreach_batch_add(batch, fresh->step.prewritten));
    each->n_queued += batch == fresh;
    return FG_OK;
}

static fg_status enqueue(fg_foreach *each, const fg_prewritten_request *request)
{
    const int n_before = each->n_queued;
    if (n_before == each->batches.count)
        FG_TRY(FG_APPEND(each->batches, (fg_foreach_batch){0}));
    fg_foreach_batch *fresh = &each->batches.at[n_before];
    pthread_mutex_lock(&each->device->lock);
    const fg_status status = join_batch(each, fresh, request);
    if (each->n_queued == n_before)
        fg_step_unbind(&fresh->step);
    pthread_mutex_unlock(&each->device->lock);
    return status;
}

typedef struct operands {
    fg_tensor *list[MAX_OPERANDS], aliases[MAX_OPERANDS];
} operands;

/* A spliced function writes only to items, so the tensors of a scalar call are given an axis. */
static fg_tensor *const *with_axes(operands *o, int count, fg_tensor *const *tensors)
{
    for (int i = 0; i < count; i++) {
        o->list[i] = tensors[i];
        if (!tensors[i]->device || tensors[i]->shape.rank > 0)
            continue;
        o->aliases[i] = fg_tensor_alias(tensors[i]);
        o->aliases[i].shape = (fg_shape){1, {1}};
        o->list[i] = &o->aliases[i];
    }
    return o->list;
}

static fg_status add_call(fg_foreach *each, fg_formula *formula, fg_tensor *const *inputs,
                          fg_tensor *const *outputs, const fg_tensor *sums)
{
    fg_request request = {.reduction = FG_PER_ITEM,
                          .tensors = {[FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = outputs},
                          .kind = FG_CALL_MAP};
    operands in, out;
    if (inputs[0]->size == 0)
        return FG_OK;
    if (inputs[0]->shape.rank == 0) {
        request.tensors[FG_ROLE_INPUT] = with_axes(&in, formula->n_inputs, inputs);
        request.tensors[FG_ROLE_VALUE] = with_axes(&out, formula->n_outputs, outputs);
    }
    FG_TRY(fg_formula_trace(&request.f, formula));
    return enqueue(each, &(fg_prewritten_request){&fg_foreach_batch_kernel, sums, &request});
}

fg_status fg_foreach_map(fg_foreach *each, fg_formula *formula, fg_tensor *const *inputs,
                         fg_tensor *const *outputs)
{
    if (!fg_foreach_queues(each->device))
        return fg_formula_map(formula, inputs, outputs, NULL);
    FG_TRY(add_call(each, formula, inputs, outputs, NULL));
    for (int i = 0; i < formula->n_outputs; i++)
        fg_note_write(outputs[i]->version);
    return FG_OK;
}

fg_status fg_foreach_sum(fg_foreach *each, fg_formula *formula, fg_tensor *const *inputs,
                         fg_tensor *sums)
{
    fg_tensor terms = {each->device, .size = inputs[0]->size, .dtype = sums->dtype,
                       .is_supplied = true, .shape = inputs[0]->shape};
    fg_tensor *outputs[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++)
        outputs[i] = &terms;
    return add_call(each, formula, inputs, outputs, sums);
}

fg_status fg_foreach_finish(fg_foreach *each, fg_status status)
{
    pthread_mutex_lock(&each->device->lock);
    for (int i = 0; i < each->n_queued; i++) {
        fg_foreach_batch *batch = &each->batches.at[i];
        if (status == FG_OK)
            status = fg_foreach_batch_launch(batch, each->device);
        fg_step_unbind(&batch->step);
        batch->calls.count = 0;
    }
    each->n_queued = 0;
    pthread_mutex_unlock(&each->device->lock);
    return status;
}
