#include "src/autograd/ops/builtin.h"

#include "jit/function.h"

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
