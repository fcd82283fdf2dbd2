#include "src/runtime/call/call.h"

#include "src/base/base.h"
#include "src/runtime/call/fault_stamp.h"
#include "src/runtime/device/fault.h"

fg_status fg_call_create(fg_call **out, fg_device *device)
{
    *out = fg_allocate(1, sizeof **out);
    if (!*out)
        return FG_ERR_NOMEM;
    (*out)->device = device;
    return FG_OK;
}

void fg_call_release_memory(fg_call *call)
{
    fg_block_release(&call->scratches.traced, call->device);
    fg_block_release(&call->scratches.prewritten, call->device);
    for (int i = 0; i < FG_MAX_TEMPORARIES; i++)
        fg_block_release(&call->temporaries[i], call->device);
    for (int i = 0; i < FG_MAX_STEPS; i++)
        fg_block_release(&call->steps[i].intermediates, call->device);
    for (int i = 0; i < call->fills.count; i++)
        fg_block_release(&call->fills.at[i].intermediates, call->device);
}

void fg_call_destroy(fg_call *call)
{
    if (!call)
        return;
    fg_call_release_memory(call);
    for (int i = 0; i < FG_MAX_STEPS; i++)
        fg_step_release(&call->steps[i]);
    for (int i = 0; i < call->fills.count; i++)
        fg_step_release(&call->fills.at[i]);
    fg_free(call->fills.at);
    for (int i = 0; i < call->held.count; i++)
        fg_tensor_free(call->held.at[i]);
    fg_free(call->held.at);
    fg_free(call->written.at);
    fg_free(call);
}

fg_status fg_hold(fg_call *call, fg_tensor *tensor, bool is_written)
{
    if (is_written && tensor && tensor->version)
        FG_TRY(FG_APPEND(call->written, tensor->version));
    if (call == call->device->direct || !tensor || fg_is_transient(tensor))
        return FG_OK;
    FG_TRY(FG_APPEND(call->held, tensor));
    fg_tensor_retain(tensor);
    return FG_OK;
}

static fg_status add_fill(fg_call *call, fg_tensor *gradient)
{
    fg_tensor *zero = FG_NUMBER(0);
    if (call->n_fills == call->fills.count)
        FG_TRY(FG_APPEND(call->fills, (fg_step){0}));
    fg_step *step = &call->fills.at[call->n_fills++];
    FG_TRY(fg_step_bind(
        step, call->device, &call->scratches,
        &(fg_request){call->device->identity, .kind = FG_CALL_MAP,
                      .tensors = {[FG_ROLE_INPUT] = &zero, [FG_ROLE_VALUE] = &gradient}}));
    fg_step_forget_transients(step);
    return FG_OK;
}

/* Completes a step that has just been bound. */
static fg_status adopt_arguments(fg_call *call, fg_step *step)
{
    const fg_arguments *a = &step->arguments;
    for (int i = 0; call != call->device->direct && i < a->first_output; i++)
        FG_TRY(fg_hold(call, a->list[i].tensor, false));
    for (int i = a->first_output; i < a->count; i++) {
        FG_TRY(fg_hold(call, a->list[i].tensor, true));
        FG_TRY(a->list[i].is_detached ? add_fill(call, a->list[i].tensor) : FG_OK);
    }
    fg_step_forget_transients(step);
    return FG_OK;
}

fg_status fg_add_step(fg_call *call, const fg_request *request)
{
    fg_step *step = &call->steps[call->n_steps++];
    FG_TRY(fg_step_bind(step, call->device, &call->scratches, request));
    step->is_loss = request->kind == FG_CALL_LOSS;
    return adopt_arguments(call, step);
}

fg_status fg_add_prewritten_step(fg_call *call, const fg_prewritten_request *request)
{
    fg_step *step = &call->steps[call->n_steps++];
    FG_TRY(fg_step_bind_prewritten(step, call->device, &call->scratches, request));
    step->is_loss = false;
    return adopt_arguments(call, step);
}

void fg_swap_last_steps(fg_call *call)
{
    fg_step *last = &call->steps[call->n_steps - 1];
    const fg_step earlier = last[-1];
    last[-1] = *last;
    *last = earlier;
}

fg_status fg_add_temporary(fg_tensor *out, fg_call *call, fg_dtype dtype, const fg_shape *shape)
{
    fg_block *block = &call->temporaries[call->n_temporaries++];
    int64_t size;
    FG_TRY(fg_shape_size(shape, fg_dtype_bytes(dtype), &size));
    FG_TRY(fg_block_ensure(block, call->device, (size_t)size * fg_dtype_bytes(dtype)));
    return fg_tensor_transient(out, call->device, dtype, shape, block->memory);
}

static void unbind(fg_call *call)
{
    while (call->n_steps > 0)
        fg_step_unbind(&call->steps[--call->n_steps]);
    while (call->n_fills > 0)
        fg_step_unbind(&call->fills.at[--call->n_fills]);
    call->n_temporaries = call->written.count = 0;
}

static fg_status launch(fg_call *call)
{
    /* Looking before the launches keeps this call's own fault from passing for an earlier one. */
    fg_device *device = call->device;
    const bool has_earlier_fault = device->mailbox && fg_fault_is_posted(device);
    bool checks_indices = false, has_loops = false;
    for (int i = 0; i < call->written.count; i++)
        fg_note_write(call->written.at[i]);
    for (fg_step *step = call->steps; step < call->steps + call->n_steps; step++) {
        FG_TRY(fg_step_launch(step, device, &call->scratches));
        checks_indices |= step->checks_indices;
        has_loops |= step->has_loops;
        if (device->fault)
            fg_fault_stamp_set_for_step(step, device->faults_reported);
    }
    for (int i = 0; i < call->n_fills; i++)
        FG_TRY(fg_step_launch(&call->fills.at[i], call->device, &call->scratches));
    if (has_loops)
        FG_TRY(fg_fault_check_interrupt(device));
    if (checks_indices)
        FG_TRY(fg_fault_note_checks(device, call != device->direct));
    return has_earlier_fault ? fg_fault_collect(device) : FG_OK;
}

static fg_status run_now(fg_device *device, fg_call_builder *build, const void *context)
{
    pthread_mutex_lock(&device->lock);
    fg_status status = build(device->direct, context);
    if (status == FG_OK)
        status = launch(device->direct);
    unbind(device->direct);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static fg_status prepare(fg_call **out, fg_device *device, fg_call_builder *build,
                         const void *context)
{
    fg_call *call;
    FG_TRY(fg_call_create(&call, device));
    fg_device_retain(device);
    pthread_mutex_lock(&device->lock);
    const fg_status status = build(call, context);
    pthread_mutex_unlock(&device->lock);
    if (status != FG_OK) {
        fg_call_free(call);
        return status;
    }
    /* A graph may replay the call on any stream, so its memory must be ready by then. */
    fg_device_wait_quietly(device);
    *out = call;
    return FG_OK;
}

fg_status fg_submit_steps(fg_call **out, fg_device *device, fg_call_builder *build,
                          const void *context)
{
    return out ? prepare(out, device, build, context) : run_now(device, build, context);
}

static fg_status one_step(fg_call *call, const void *request)
{
    return fg_add_step(call, request);
}

fg_status fg_submit(fg_call **out, const fg_request *request)
{
    fg_device *device;
    FG_TRY(fg_request_device(request, &device));
    return fg_submit_steps(out, device, one_step, request);
}

fg_status fg_call_run(fg_call *call)
{
    FG_REQUIRE(call);
    pthread_mutex_lock(&call->device->lock);
    const fg_status status = launch(call);
    pthread_mutex_unlock(&call->device->lock);
    return status;
}

void fg_call_free(fg_call *call)
{
    if (!call)
        return;
    fg_device *device = call->device;
    if (device->is_shared) /* A replay of the call may still be queued, on any stream. */
        fg_device_drain(device);
    pthread_mutex_lock(&device->lock);
    unbind(call);
    pthread_mutex_unlock(&device->lock);
    fg_call_destroy(call);
    fg_device_close(device);
}
