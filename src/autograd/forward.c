/* Running an operation, and recording it. */
#include "src/autograd/ops/builtin.h"
#include "src/autograd/tape.h"
#include "src/base/dtypes.h"

#include <string.h>

static fg_status check_operands(const fg_tape *tape, const fg_operation *op, int n_inputs,
                                const fg_var *inputs)
{
    if (tape)
        FG_TRY(fg_tape_status(tape));
    if (tape && tape->invocation.state != FG_IDLE)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s: an operation's callback cannot use the tape",
                       op->name);
    if (op->n_inputs != FG_ANY_INPUTS && n_inputs != op->n_inputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s takes %d inputs, but got %d", op->name, op->n_inputs,
                       n_inputs);
    FG_TRY(fg_check_count("inputs", n_inputs, FG_MAX_INPUTS));
    if (!inputs || n_inputs == 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s got no inputs", op->name);
    for (int i = 0; i < n_inputs; i++) {
        const fg_status status = fg_tape_check(tape, inputs[i]);
        if (status != FG_OK)
            return FG_FAIL(status, "%s, input %d: %s", op->name, i, fg_last_error());
        if (!op->takes_strides && !fg_var_tensor(inputs[i])->device)
            return FG_FAIL(FG_ERR_ARGUMENT, "%s, input %d: a number must be passed as an attribute",
                           op->name, i);
    }
    return FG_OK;
}

static fg_edge edge_to(const fg_tape *tape, int slot)
{
    return (fg_edge){slot, *tape->slots.at[slot].value->version};
}

/* Adds the record, with no outputs yet, so that the tape's reset releases its attributes. */
static fg_status add_record(fg_tape *tape, const fg_operation *op, int n_inputs,
                            const fg_var *inputs, const void *attributes)
{
    int slots[FG_MAX_INPUTS];
    for (int i = 0; i < n_inputs; i++) {
        const bool is_usable = op->takes_strides || fg_tensor_is_packed(fg_var_tensor(inputs[i]));
        slots[i] = is_usable ? inputs[i].index : fg_var_copy(inputs[i]).index;
        FG_TRY(fg_tape_status(tape));
    }
    const int words = (int)fg_divide_up((int64_t)op->attribute_bytes, sizeof(max_align_t));
    FG_TRY(FG_MAKE_ROOM(tape->attributes, words + 1));
    FG_TRY(FG_MAKE_ROOM(tape->edges, n_inputs));
    FG_TRY(FG_APPEND(tape->records, (fg_record){op, tape->edges.count, n_inputs,
                                                .attributes = tape->attributes.count}));

    void *own = tape->attributes.at + tape->attributes.count;
    tape->attributes.count += words;
    if (words > 0)
        memcpy(own, attributes, op->attribute_bytes);
    if (op->retain)
        op->retain(own);
    for (int i = 0; i < n_inputs; i++)
        tape->edges.at[tape->edges.count++] = edge_to(tape, slots[i]);
    return FG_OK;
}

static fg_status compute(fg_tape *tape, const fg_record *record, int n_wanted)
{
    const fg_operation *op = record->operation;
    const fg_device *device = tape->arena.device;
    fg_op_callback *own = device->backend->uses_host_memory ? op->host_kernel : op->cuda_kernel;
    fg_op_callback *kernel = own ? own : op->kernel;
    if (!kernel && (op->host_kernel || op->cuda_kernel))
        return FG_FAIL(FG_ERR_DEVICE, "%s has no kernel for %s", op->name, device->name);

    tape->invocation.state = FG_INFERRING;
    FG_TRY(fg_invocation_run(tape, record, op->infer));
    const int n_outputs = tape->invocation.call.n_outputs;
    if (n_outputs < n_wanted)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s gives %d outputs, but %d were asked for", op->name,
                       n_outputs, n_wanted);
    FG_TRY(FG_MAKE_ROOM(tape->slots, n_outputs));
    FG_TRY(FG_MAKE_ROOM(tape->edges, n_outputs));
    for (int i = 0; !kernel && i < n_outputs; i++) {
        if (fg_arena_is_exclusive(&tape->arena, tape->invocation.outputs[i]))
            return FG_FAIL(FG_ERR_ARGUMENT, "%s has no kernel to fill its output %d", op->name, i);
    }
    if (!kernel)
        return FG_OK;
    tape->invocation.state = FG_COMPUTING;
    return fg_invocation_run(tape, record, kernel);
}

static fg_status apply(fg_tape *tape, const fg_operation *op, int n_inputs, const fg_var *inputs,
                       const void *attributes, int n_wanted, fg_var *outputs)
{
    FG_TRY(check_operands(tape, op, n_inputs, inputs));
    FG_TRY(add_record(tape, op, n_inputs, inputs, attributes));
    fg_record *record = &tape->records.at[tape->records.count - 1];
    fg_invocation *invocation = &tape->invocation;
    fg_invocation_enter(tape, record);

    bool is_differentiated = false;
    for (int i = 0; i < n_inputs; i++) {
        const fg_slot *slot = &tape->slots.at[tape->edges.at[record->first_edge + i].slot];
        invocation->is_differentiated[i] = tape->has_gradients && slot->is_differentiated;
        is_differentiated |= invocation->is_differentiated[i];
    }

    const fg_status status = compute(tape, record, n_wanted);
    for (int i = 0; i < invocation->call.n_outputs; i++) {
        fg_tensor *value = invocation->outputs[i];
        if (status != FG_OK) {
            fg_arena_release(&tape->arena, value);
            continue;
        }
        const fg_var var =
            fg_tape_add(tape, value, is_differentiated && fg_is_floating(value->dtype));
        tape->edges.at[tape->edges.count++] = edge_to(tape, var.index);
        record->n_outputs++;
        if (i < n_wanted)
            outputs[i] = var;
    }
    return status;
}

static void refuse_all(fg_tape *tape, fg_status status, int n_outputs, fg_var *outputs)
{
    const fg_var failed = fg_tape_refuse(tape, status);
    for (int i = 0; outputs && i < n_outputs; i++)
        outputs[i] = failed;
}

void fg_tape_apply(const fg_operation *operation, int n_inputs, const fg_var *inputs,
                   const void *attributes, int n_outputs, fg_var *outputs)
{
    fg_tape *tape = fg_tape_of(n_inputs, inputs);
    const fg_status status =
        outputs && n_outputs > 0
            ? apply(tape, operation, n_inputs, inputs, attributes, n_outputs, outputs)
            : FG_FAIL(FG_ERR_ARGUMENT, "%s: no outputs were asked for", operation->name);
    if (status != FG_OK)
        refuse_all(tape, status, n_outputs, outputs);
}

static fg_status find(const fg_operation **out, const char *name, const void *attributes,
                      size_t bytes)
{
    FG_REQUIRE(name);
    *out = fg_operation_find(name);
    if (!*out)
        return FG_FAIL(FG_ERR_ARGUMENT, "no operation is registered as '%s'", name);
    if ((attributes ? bytes : 0) != (*out)->attribute_bytes)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s takes %zu bytes of attributes, but got %zu", name,
                       (*out)->attribute_bytes, attributes ? bytes : 0);
    return FG_OK;
}

void fg_var_apply_many(const char *name, int n_inputs, const fg_var *inputs, const void *attributes,
                       size_t attribute_bytes, int n_outputs, fg_var *outputs)
{
    const fg_operation *operation;
    const fg_status status = find(&operation, name, attributes, attribute_bytes);
    if (status == FG_OK)
        fg_tape_apply(operation, n_inputs, inputs, attributes, n_outputs, outputs);
    else
        refuse_all(fg_tape_of(n_inputs, inputs), status, n_outputs, outputs);
}

fg_var fg_var_apply(const char *name, int n_inputs, const fg_var *inputs, const void *attributes,
                    size_t attribute_bytes)
{
    fg_var output;
    fg_var_apply_many(name, n_inputs, inputs, attributes, attribute_bytes, 1, &output);
    return output;
}
