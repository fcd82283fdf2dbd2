/* A tape's life, its errors, and the variables that no operation gives. */
#include "src/autograd/tape.h"

#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/runtime/bind/request.h"

#include <stdio.h>

fg_status fg_tape_create(fg_tape **out, fg_device *device, const fg_options *options)
{
    bool fast;
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(device);
    FG_TRY(fg_options_read(options, &fast));
    fg_tape *tape = fg_allocate(1, sizeof *tape);
    if (!tape)
        return FG_ERR_NOMEM;
    tape->arena.device = fg_device_retain(device);
    tape->options = options ? *options : (fg_options)FG_OPTIONS_INIT;
    tape->has_gradients = tape->is_training = true;
    tape->invocation.tape = tape;
    *out = tape;
    return FG_OK;
}

static void end_variables(fg_tape *tape)
{
    for (int i = 0; i < tape->records.count; i++) {
        const fg_record *record = &tape->records.at[i];
        if (record->operation->release)
            record->operation->release(tape->attributes.at + record->attributes);
    }
    fg_mean_log_reset(tape->mean_log, &tape->arena);
    while (tape->slots.count > 0)
        fg_arena_release(&tape->arena, tape->slots.at[--tape->slots.count].value);
    tape->edges.count = tape->records.count = tape->attributes.count = 0;
}

void fg_tape_reset(fg_tape *tape)
{
    if (!tape)
        return;
    end_variables(tape);
    fg_arena_reset(&tape->arena);
    tape->status = FG_OK;
    tape->epoch++;
}

void fg_tape_free(fg_tape *tape)
{
    if (!tape)
        return;
    end_variables(tape);
    fg_arena_free(&tape->arena);
    fg_device_close(tape->arena.device);
    fg_free(tape->slots.at);
    fg_free(tape->edges.at);
    fg_free(tape->records.at);
    fg_free(tape->attributes.at);
    fg_free(tape->invocation.temporaries.at);
    fg_free(tape);
}

static bool exchange(bool *setting, bool value)
{
    const bool earlier = *setting;
    *setting = value;
    return earlier;
}

bool fg_tape_set_gradients(fg_tape *tape, bool enabled)
{
    return tape && exchange(&tape->has_gradients, enabled);
}

bool fg_tape_set_training(fg_tape *tape, bool enabled)
{
    return tape && exchange(&tape->is_training, enabled);
}

void fg_tape_seed(fg_tape *tape, uint64_t seed)
{
    if (tape)
        tape->random = seed;
}

size_t fg_tape_bytes(const fg_tape *tape)
{
    if (!tape)
        return 0;
    const size_t capacity = fg_tensor_bytes(tape->arena.block);
    return tape->arena.demand > capacity ? tape->arena.demand : capacity;
}

/* Errors */

fg_status fg_tape_status(const fg_tape *tape)
{
    FG_REQUIRE(tape);
    return tape->status == FG_OK ? FG_OK : FG_FAIL(tape->status, "%s", tape->message);
}

fg_var fg_tape_refuse(fg_tape *tape, fg_status status)
{
    if (!tape)
        return FG_NO_VAR;
    if (tape->status == FG_OK) {
        tape->status = status;
        snprintf(tape->message, sizeof tape->message, "%s", fg_last_error());
    }
    fg_tape_status(tape);
    return (fg_var){tape, tape->epoch, -1};
}

fg_var fg_tape_fail(fg_tape *tape, fg_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fg_set_error_from(format, arguments);
    va_end(arguments);
    return fg_tape_refuse(tape, status == FG_OK ? FG_ERR_ARGUMENT : status);
}

void fg_tape_explain(fg_tape *tape, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fg_set_error_from(format, arguments);
    va_end(arguments);
    fg_set_error("%s: %s", fg_last_error(), tape->message);
    snprintf(tape->message, sizeof tape->message, "%s", fg_last_error());
}

fg_tape *fg_tape_of(int count, const fg_var *vars)
{
    for (int i = 0; vars && i < count; i++) {
        if (vars[i].tape)
            return vars[i].tape;
    }
    return NULL;
}

fg_status fg_tape_check(const fg_tape *tape, fg_var var)
{
    if (tape)
        FG_TRY(fg_tape_status(tape));
    if (!var.tape)
        return FG_FAIL(FG_ERR_ARGUMENT, "the variable is FG_NO_VAR, or came from a NULL tape");
    if (var.tape != tape)
        return FG_FAIL(FG_ERR_ARGUMENT, "the variable belongs to another tape");
    if (var.epoch != tape->epoch || var.index < 0 || var.index >= tape->slots.count)
        return FG_FAIL(FG_ERR_STALE, "the variable ended when its tape was reset");
    return FG_OK;
}

/* Variables */

fg_var fg_tape_add(fg_tape *tape, fg_tensor *value, bool is_differentiated)
{
    if (tape->slots.count == 0)
        tape->stamp = tape->arena.device->faults_reported;
    tape->slots.at[tape->slots.count] = (fg_slot){value, .is_differentiated = is_differentiated};
    return (fg_var){tape, tape->epoch, tape->slots.count++};
}

/* A number is copied, since the caller may change it before backward reads it. */
static fg_status admit(fg_tensor **value, fg_tape *tape, fg_tensor *tensor, bool is_parameter)
{
    FG_TRY(fg_tape_status(tape));
    FG_REQUIRE(tensor);
    if (tensor->device && tensor->device != tape->arena.device)
        return FG_FAIL(FG_ERR_DEVICE,
                       "a tensor of shape %s is on %s, but the tape is on %s: they need one device "
                       "handle",
                       fg_describe(&tensor->shape).text, tensor->device->name,
                       tape->arena.device->name);
    if (is_parameter && (!tensor->device || !fg_is_floating(tensor->dtype)))
        return FG_FAIL(FG_ERR_ARGUMENT, "a parameter must be a floating tensor, and not %s",
                       tensor->device ? fg_dtype_name(tensor->dtype) : "a number");
    FG_TRY(FG_MAKE_ROOM(tape->slots, 1));
    if (!tensor->device)
        return fg_arena_settle(
            value, &tape->arena,
            &(fg_tensor){.integer = tensor->integer, .size = 1, .dtype = tensor->dtype});
    *value = fg_tensor_retain(tensor);
    return FG_OK;
}

static fg_var leaf(fg_tape *tape, fg_tensor *tensor, bool is_parameter)
{
    fg_tensor *value;
    const fg_status status = admit(&value, tape, tensor, is_parameter);
    if (status != FG_OK)
        return fg_tape_refuse(tape, status);
    const fg_var var = fg_tape_add(tape, value, is_parameter);
    tape->slots.at[var.index].is_parameter = is_parameter;
    return var;
}

fg_var fg_var_input(fg_tape *tape, fg_tensor *tensor)
{
    return leaf(tape, tensor, false);
}

fg_var fg_var_parameter(fg_tape *tape, fg_tensor *tensor)
{
    return leaf(tape, tensor, true);
}

fg_var fg_var_number(fg_tape *tape, double value)
{
    return leaf(tape, FG_NUMBER(value), false);
}

fg_var fg_var_detach(fg_var x)
{
    const fg_status status = fg_tape_check(x.tape, x);
    return status == FG_OK ? fg_var_input(x.tape, fg_var_tensor(x))
                           : fg_tape_refuse(x.tape, status);
}

fg_tensor *fg_var_tensor(fg_var x)
{
    return fg_tape_check(x.tape, x) == FG_OK ? x.tape->slots.at[x.index].value : NULL;
}

int64_t fg_var_extent(fg_var x, int axis)
{
    fg_status status = fg_tape_check(x.tape, x);
    if (status == FG_OK)
        status = fg_shape_axis(&fg_var_tensor(x)->shape, &axis);
    if (status == FG_OK)
        return fg_var_tensor(x)->shape.extents[axis];
    fg_tape_refuse(x.tape, status);
    return 0;
}

fg_status fg_var_read(fg_var x, double *value)
{
    FG_TRY(fg_tape_check(x.tape, x));
    FG_REQUIRE(value);
    const fg_tensor *t = fg_var_tensor(x);
    if (t->size != 1)
        return FG_FAIL(FG_ERR_SHAPE,
                       "the variable has shape %s, and not one element: read its fg_var_tensor()",
                       fg_describe(&t->shape).text);
    return fg_tensor_item(t, value);
}
