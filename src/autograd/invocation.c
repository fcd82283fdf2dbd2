/* Running an operation's callbacks, and the calls that those may make. */
#include "src/autograd/tape.h"

void fg_invocation_enter(fg_tape *tape, const fg_record *record)
{
    fg_invocation *invocation = &tape->invocation;
    for (int i = 0; i < record->n_inputs; i++)
        invocation->inputs[i] = tape->slots.at[tape->edges.at[record->first_edge + i].slot].value;
    invocation->call = (fg_op_call){.device = tape->arena.device,
                                    .options = &tape->options,
                                    .user = record->operation->user,
                                    .attributes = tape->attributes.at + record->attributes,
                                    .n_inputs = record->n_inputs,
                                    .inputs = invocation->inputs,
                                    .outputs = invocation->outputs,
                                    .is_differentiated = invocation->is_differentiated};
}

fg_status fg_invocation_run(fg_tape *tape, const fg_record *record, fg_op_callback *callback)
{
    fg_invocation *invocation = &tape->invocation;
    const unsigned earlier_errors = fg_error_count();
    const fg_status status = callback(&invocation->call);
    if (status != FG_OK && fg_error_count() == earlier_errors)
        fg_set_error("it failed with no word of why: return fg_fail()");
    while (invocation->temporaries.count > 0)
        fg_arena_release(&tape->arena, invocation->temporaries.at[--invocation->temporaries.count]);
    const bool is_backward = invocation->state == FG_DIFFERENTIATING;
    invocation->state = FG_IDLE;
    return status == FG_OK ? FG_OK
                           : FG_FAIL(status, "%s%s: %s", record->operation->name,
                                     is_backward ? ", backward" : "", fg_last_error());
}

fg_status fg_op_scratch(fg_tensor **out, fg_op_call *call, fg_dtype dtype, int rank,
                        const int64_t *shape)
{
    fg_invocation *invocation = (fg_invocation *)call;
    fg_shape own;
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(call);
    FG_TRY(fg_shape_of(&own, rank, shape));
    FG_TRY(FG_MAKE_ROOM(invocation->temporaries, 1));
    FG_TRY(fg_arena_lend(out, &invocation->tape->arena, dtype, &own));
    return FG_APPEND(invocation->temporaries, *out);
}

fg_status fg_op_view(fg_tensor **out, fg_op_call *call, fg_tensor *base, int64_t offset, int rank,
                     const int64_t *shape, const int64_t *strides)
{
    fg_invocation *invocation = (fg_invocation *)call;
    fg_tensor view;
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(call);
    FG_TRY(fg_tensor_transient_view(&view, base, offset, rank, shape, strides));
    FG_TRY(FG_MAKE_ROOM(invocation->temporaries, 1));
    FG_TRY(fg_arena_settle(out, &invocation->tape->arena, &view));
    return FG_APPEND(invocation->temporaries, *out);
}

/* The library's own operations hand on transient views too. */
static fg_status take(fg_tensor **out, fg_invocation *invocation, fg_tensor *tensor)
{
    if (tensor->device != invocation->call.device)
        return FG_FAIL(FG_ERR_DEVICE, "the tensor is not on the tape's device handle");
    if (fg_is_transient(tensor))
        return fg_arena_settle(out, &invocation->tape->arena, tensor);
    *out = fg_tensor_retain(tensor);
    return FG_OK;
}

fg_status fg_op_add_tensor(fg_op_call *call, fg_tensor *tensor)
{
    fg_invocation *invocation = (fg_invocation *)call;
    FG_REQUIRE(call);
    FG_REQUIRE(tensor);
    if (invocation->state != FG_INFERRING)
        return FG_FAIL(FG_ERR_ARGUMENT, "only infer can add outputs");
    FG_TRY(fg_check_count("outputs", call->n_outputs + 1, FG_MAX_OUTPUTS));
    FG_TRY(take(&invocation->outputs[call->n_outputs], invocation, tensor));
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
static bool is_in_a_parameters_gradient(const fg_invocation *invocation, const fg_tensor *t)
{
    for (int i = 0; i < invocation->call.n_inputs; i++) {
        if (invocation->inputs[i]->gradient &&
            invocation->inputs[i]->gradient->version == t->version)
            return true;
    }
    return false;
}

fg_status fg_op_set_gradient(fg_op_call *call, int input, fg_tensor *gradient)
{
    fg_invocation *invocation = (fg_invocation *)call;
    FG_REQUIRE(call);
    FG_REQUIRE(gradient);
    if (invocation->state != FG_DIFFERENTIATING || input < 0 || input >= call->n_inputs ||
        !invocation->grads[input])
        return FG_FAIL(FG_ERR_ARGUMENT, "grads[%d] is not waiting for a gradient", input);
    fg_tensor *wanted = invocation->grads[input];
    if (!fg_shapes_equal(&gradient->shape, &wanted->shape))
        return FG_FAIL(FG_ERR_SHAPE, "the gradient of input %d has shape %s, but must have %s",
                       input, fg_describe(&gradient->shape).text, fg_describe(&wanted->shape).text);

    const bool must_copy = gradient->dtype != wanted->dtype || !gradient->device ||
                           wanted == invocation->inputs[input]->gradient ||
                           is_in_a_parameters_gradient(invocation, gradient);
    if (must_copy)
        FG_TRY(fg_tensor_copy(wanted, gradient));
    else
        FG_TRY(take(&invocation->given[input], invocation, gradient));
    invocation->grads[input] = NULL;
    return FG_OK;
}
