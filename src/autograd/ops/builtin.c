#include "src/autograd/ops/builtin.h"

#include "jit/front/function.h"

#include <stdlib.h>

void fg_retain_function(void *attributes)
{
    fg_function_retain(*(const fg_function **)attributes);
}

void fg_release_function(void *attributes)
{
    fg_function_free(*(fg_function **)attributes);
}

fg_var fg_run_on(const fg_operation *operation, int n_inputs, const fg_var *inputs,
                 const void *attributes)
{
    fg_var output;
    fg_tape_apply(operation, n_inputs, inputs, attributes, 1, &output);
    return output;
}

static bool has_a_say(const fg_tensor *t)
{
    return t->device && fg_is_floating(t->dtype);
}

fg_dtype fg_summing_type(const fg_op_call *call)
{
    for (int i = 0; i < call->n_inputs; i++) {
        if (has_a_say(call->inputs[i]) && call->inputs[i]->dtype == FG_F64)
            return FG_F64;
    }
    return FG_F32;
}

fg_dtype fg_widest_type(const fg_op_call *call)
{
    const fg_tensor *last = NULL;
    for (int i = 0; i < call->n_inputs; i++) {
        if (!has_a_say(call->inputs[i]))
            continue;
        if (last && last->dtype != call->inputs[i]->dtype)
            return fg_summing_type(call);
        last = call->inputs[i];
    }
    return last ? last->dtype : FG_F32;
}

fg_dtype fg_leading_type(const fg_op_call *call)
{
    return has_a_say(call->inputs[0]) ? call->inputs[0]->dtype : fg_widest_type(call);
}

bool fg_is_any_differentiated(const fg_op_call *call)
{
    bool any = false;
    for (int i = 0; i < call->n_inputs; i++)
        any |= call->is_differentiated[i];
    return any;
}

fg_status fg_scratch_like(fg_tensor **out, fg_op_call *call, const fg_tensor *model,
                          const fg_shape *shape)
{
    int64_t strides[FG_MAX_RANK];
    const int last = shape->rank - 1;
    fg_tensor *packed;
    FG_TRY(fg_scratch_shaped(&packed, call, model->dtype, shape));
    for (int axis = 0; axis <= last; axis++) {
        strides[axis] = axis < last ? shape->extents[last] : 1;
        for (int other = 0; axis < last && other < last; other++) {
            const int64_t own = llabs(model->strides[axis]), its = llabs(model->strides[other]);
            if (its < own || (its == own && other > axis))
                strides[axis] *= shape->extents[other];
        }
    }
    return fg_op_view(out, call, packed, 0, shape->rank, shape->extents, strides);
}

fg_status fg_gradient_like(fg_tensor **out, fg_op_call *call, int input)
{
    const fg_tensor *t = call->inputs[input];
    *out = call->grads[input];
    return *out && !fg_tensor_is_packed(t) ? fg_scratch_like(out, call, t, &t->shape) : FG_OK;
}

fg_status fg_hand_on(fg_op_call *call, int input, fg_tensor *gradient)
{
    return gradient == call->grads[input] ? FG_OK : fg_op_set_gradient(call, input, gradient);
}
