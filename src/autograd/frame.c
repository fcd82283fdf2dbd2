/* Running an operation's callbacks, and the calls that those may make. */
#include "src/autograd/tape.h"

void fg_frame_enter(fg_tape *tape, const fg_record *record)
{
    fg_frame *frame = &tape->frame;
    for (int i = 0; i < record->n_inputs; i++)
        frame->inputs[i] = tape->slots.at[tape->edges.at[record->first_edge + i].slot].value;
    frame->call = (fg_op_call){.device = tape->arena.device,
                               .options = &tape->options,
                               .user = record->operation->user,
                               .attributes = tape->attributes.at + record->attributes,
                               .n_inputs = record->n_inputs,
                               .inputs = frame->inputs,
                               .outputs = frame->outputs,
                               .is_differentiated = frame->is_differentiated};
}

fg_status fg_frame_run(fg_tape *tape, const fg_record *record, fg_op_callback *callback)
{
    fg_frame *frame = &tape->frame;
    const unsigned earlier_errors = fg_error_count();
    const fg_status status = callback(&frame->call);
    if (status != FG_OK && fg_error_count() == earlier_errors)
        fg_set_error("it failed with no word of why: return fg_fail()");
    while (frame->temporaries.count > 0)
        fg_arena_release(&tape->arena, frame->temporaries.at[--frame->temporaries.count]);
    const bool is_backward = frame->phase == FG_DIFFERENTIATING;
    frame->phase = FG_IDLE;
    return status == FG_OK ? FG_OK
                           : FG_FAIL(status, "%s%s: %s", record->operation->name,
                                     is_backward ? ", backward" : "", fg_last_error());
}

fg_status fg_op_scratch(fg_tensor **out, fg_op_call *call, fg_dtype dtype, int rank,
                        const int64_t *shape)
{
    fg_frame *frame = (fg_frame *)call;
    fg_shape own;
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(call);
    FG_TRY(fg_shape_of(&own, rank, shape));
    FG_TRY(FG_MAKE_ROOM(frame->temporaries, 1));
    FG_TRY(fg_arena_lend(out, &frame->tape->arena, dtype, &own));
    return FG_APPEND(frame->temporaries, *out);
}

fg_status fg_op_view(fg_tensor **out, fg_op_call *call, fg_tensor *base, int64_t offset, int rank,
                     const int64_t *shape, const int64_t *strides)
{
    fg_frame *frame = (fg_frame *)call;
    fg_tensor view;
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(call);
    FG_TRY(fg_tensor_transient_view(&view, base, offset, rank, shape, strides));
    FG_TRY(FG_MAKE_ROOM(frame->temporaries, 1));
    FG_TRY(fg_arena_settle(out, &frame->tape->arena, &view));
    return FG_APPEND(frame->temporaries, *out);
}

/* The library's own operations hand on transient views too. */
static fg_status take(fg_tensor **out, fg_frame *frame, fg_tensor *tensor)
{
    if (tensor->device != frame->call.device)
        return FG_FAIL(FG_ERR_DEVICE, "the tensor is not on the tape's device handle");
    if (fg_is_transient(tensor))
        return fg_arena_settle(out, &frame->tape->arena, tensor);
    *out = fg_tensor_retain(tensor);
    return FG_OK;
}

fg_status fg_op_add_tensor(fg_op_call *call, fg_tensor *tensor)
{
    fg_frame *frame = (fg_frame *)call;
    FG_REQUIRE(call);
    FG_REQUIRE(tensor);
    if (frame->phase != FG_INFERRING)
        return FG_FAIL(FG_ERR_ARGUMENT, "only infer can add outputs");
    FG_TRY(fg_check_count("outputs", call->n_outputs + 1, FG_MAX_OUTPUTS));
    FG_TRY(take(&frame->outputs[call->n_outputs], frame, tensor));
    call->n_outputs++;
    return FG_OK;
}

fg_status fg_op_add_output(fg_op_call *call, fg_dtype dtype, int rank, const int64_t *shape)
{
    fg_tensor *output;
    FG_TRY(fg_op_scratch(&output, call, dtype, rank, shape));
    return fg_op_add_tensor(call, output);
}

/* Such memory changes as further gradients are added to it. */
static bool is_in_a_parameters_gradient(const fg_frame *frame, const fg_tensor *t)
{
    for (int i = 0; i < frame->call.n_inputs; i++) {
        if (frame->inputs[i]->gradient && frame->inputs[i]->gradient->version == t->version)
            return true;
    }
    return false;
}

fg_status fg_op_set_gradient(fg_op_call *call, int input, fg_tensor *gradient)
{
    fg_frame *frame = (fg_frame *)call;
    FG_REQUIRE(call);
    FG_REQUIRE(gradient);
    if (frame->phase != FG_DIFFERENTIATING || input < 0 || input >= call->n_inputs ||
        !frame->grads[input])
        return FG_FAIL(FG_ERR_ARGUMENT, "grads[%d] is not waiting for a gradient", input);
    fg_tensor *wanted = frame->grads[input];
    if (!fg_shapes_equal(&gradient->shape, &wanted->shape))
        return FG_FAIL(FG_ERR_SHAPE, "the gradient of input %d has shape %s, but must have %s",
                       input, fg_describe(&gradient->shape).text, fg_describe(&wanted->shape).text);

    const bool must_copy = gradient->dtype != wanted->dtype || !gradient->device ||
                           wanted == frame->inputs[input]->gradient ||
                           is_in_a_parameters_gradient(frame, gradient);
    if (must_copy)
        FG_TRY(fg_tensor_copy(wanted, gradient));
    else
        FG_TRY(take(&frame->given[input], frame, gradient));
    frame->grads[input] = NULL;
    return FG_OK;
}
