/* One walk over the records checks all that backward will cross, and a second crosses it. */
#include "src/autograd/tape.h"
#include "src/runtime/call/fault_stamp.h"
#include "src/runtime/call/formula.h"
#include "src/runtime/device/fault.h"

static fg_slot *slot_of(const fg_tape *tape, const fg_record *record, int edge)
{
    return &tape->slots.at[tape->edges.at[record->first_edge + edge].slot];
}

static bool is_crossed(const fg_tape *tape, const fg_record *record)
{
    bool is_reached = false;
    for (int i = 0; i < record->n_outputs; i++)
        is_reached |= slot_of(tape, record, record->n_inputs + i)->is_reached;
    return is_reached;
}

static fg_status check_record(const fg_tape *tape, const fg_record *record)
{
    const char *name = record->operation->name;
    if (!record->operation->vjp)
        return FG_FAIL(FG_ERR_GRADIENT,
                       "%s has no derivative rule: give it a vjp, or detach its result", name);
    for (int i = 0; i < record->n_inputs + record->n_outputs; i++) {
        const fg_tensor *t = slot_of(tape, record, i)->value;
        const bool is_input = i < record->n_inputs;
        if (*t->version != tape->edges.at[record->first_edge + i].version)
            return FG_FAIL(FG_ERR_STALE,
                           "%s %d of %s, of shape %s, was overwritten after that ran, so its "
                           "gradient would be wrong",
                           is_input ? "input" : "output", is_input ? i : i - record->n_inputs, name,
                           fg_describe(&t->shape).text);
    }
    return FG_OK;
}

static fg_status find_path(const fg_tape *tape, const fg_slot *root)
{
    if (!root->is_differentiated)
        return FG_FAIL(FG_ERR_GRADIENT, "the variable depends on no fg_var_parameter(), or was "
                                        "computed without gradients");
    for (fg_slot *slot = tape->slots.at; slot < tape->slots.at + tape->slots.count; slot++)
        slot->is_reached = slot == root;
    for (int r = tape->records.count; r-- > 0;) {
        const fg_record *record = &tape->records.at[r];
        if (!is_crossed(tape, record))
            continue;
        FG_TRY(check_record(tape, record));
        for (int i = 0; i < record->n_inputs; i++)
            slot_of(tape, record, i)->is_reached |= slot_of(tape, record, i)->is_differentiated;
    }
    return FG_OK;
}

static fg_status add_into(fg_tensor *sum, fg_tensor *a, fg_tensor *b)
{
    return fg_formula_map(&fg_sum_formula, FG_TENSORS(a, b), &sum, NULL);
}

/* Gives a reference to where a term of the slot's gradient is to be written. The first term of a
 * parameter's goes straight to its place. */
static fg_status make_room(fg_tensor **out, fg_tape *tape, const fg_slot *slot)
{
    fg_tensor *t = slot->value;
    if (!slot->is_parameter || t->has_gradient)
        return fg_arena_lend(out, &tape->arena, t->dtype, &t->shape);
    FG_TRY(fg_gradient_start(t, tape->stamp));
    *out = fg_tensor_retain(t->gradient);
    return FG_OK;
}

static fg_status add_term(fg_tape *tape, fg_slot *slot, fg_tensor *term)
{
    fg_tensor *earlier = slot->is_parameter ? slot->value->gradient : slot->gradient, *sum;
    if (slot->is_parameter)
        return term == earlier ? FG_OK : add_into(earlier, earlier, term);
    if (!earlier) {
        slot->gradient = fg_tensor_retain(term);
        return FG_OK;
    }
    if (fg_arena_is_exclusive(&tape->arena, earlier))
        return add_into(earlier, earlier, term);
    if (fg_arena_is_exclusive(&tape->arena, term))
        sum = fg_tensor_retain(term);
    else
        FG_TRY(make_room(&sum, tape, slot));
    const fg_status status = add_into(sum, earlier, term);
    slot->gradient = sum;
    fg_arena_release(&tape->arena, earlier);
    return status;
}

static fg_status pack(fg_tape *tape, fg_slot *slot)
{
    fg_tensor *strided = slot->gradient, *packed;
    FG_TRY(make_room(&packed, tape, slot));
    const fg_status status = fg_tensor_copy(packed, strided);
    slot->gradient = packed;
    fg_arena_release(&tape->arena, strided);
    return status;
}

static fg_status enter(fg_tape *tape, const fg_record *record, const fg_tensor *one)
{
    fg_invocation *invocation = &tape->invocation;
    int n_cotangents = 0, n_ones = 0;
    fg_invocation_enter(tape, record);
    for (int i = 0; i < record->n_outputs; i++) {
        fg_slot *slot = slot_of(tape, record, record->n_inputs + i);
        if (slot->gradient && !record->operation->takes_strides &&
            !fg_tensor_is_packed(slot->gradient))
            FG_TRY(pack(tape, slot));
        invocation->outputs[i] = slot->value;
        invocation->cotangents[i] = slot->gradient;
        n_cotangents += slot->gradient != NULL;
        n_ones += one && slot->gradient == one;
    }
    invocation->call.n_outputs = record->n_outputs;
    invocation->call.cotangents = invocation->cotangents;
    invocation->call.grads = invocation->grads;
    invocation->call.cotangent_is_one = n_cotangents == 1 && n_ones == 1;
    return FG_OK;
}

static void drop_gradient(fg_tape *tape, fg_slot *slot)
{
    fg_arena_release(&tape->arena, slot->gradient);
    slot->gradient = NULL;
}

static fg_status cross(fg_tape *tape, const fg_record *record, const fg_tensor *one)
{
    fg_invocation *invocation = &tape->invocation;
    fg_tensor *rooms[FG_MAX_INPUTS];
    const int n_inputs = record->n_inputs;
    fg_status status = enter(tape, record, one);
    for (int i = 0; i < n_inputs; i++) {
        const fg_slot *slot = slot_of(tape, record, i);
        rooms[i] = invocation->given[i] = NULL;
        if (status == FG_OK && slot->is_differentiated)
            status = make_room(&rooms[i], tape, slot);
        invocation->grads[i] = rooms[i];
        invocation->is_differentiated[i] = slot->is_differentiated;
    }
    if (status == FG_OK) {
        invocation->state = FG_DIFFERENTIATING;
        status = fg_invocation_run(tape, record, record->operation->vjp);
    }
    for (int i = 0; i < record->n_outputs; i++)
        drop_gradient(tape, slot_of(tape, record, n_inputs + i));
    for (int i = 0; i < n_inputs; i++) {
        if (status == FG_OK && rooms[i])
            status = add_term(tape, slot_of(tape, record, i),
                              invocation->given[i] ? invocation->given[i] : rooms[i]);
        fg_arena_release(&tape->arena, invocation->given[i]);
        fg_arena_release(&tape->arena, rooms[i]);
    }
    return status;
}

static fg_status walk(fg_tape *tape, fg_slot *root, fg_tensor *cotangent, bool is_one)
{
    fg_tensor *seed;
    FG_TRY(make_room(&seed, tape, root));
    fg_status status = fg_tensor_copy(seed, cotangent);
    if (status == FG_OK)
        status = add_term(tape, root, seed);
    for (int r = tape->records.count; status == FG_OK && r-- > 0;) {
        if (is_crossed(tape, &tape->records.at[r]))
            status = cross(tape, &tape->records.at[r], is_one ? seed : NULL);
    }
    fg_arena_release(&tape->arena, seed);
    return status;
}

static void mark_parameters(const fg_tape *tape, const void *scaler)
{
    for (fg_slot *slot = tape->slots.at; slot < tape->slots.at + tape->slots.count; slot++) {
        fg_tensor *t = slot->value;
        slot->had_gradient = t->has_gradient;
        if (!slot->is_parameter || !slot->is_reached)
            continue;
        t->scaler = !t->has_gradient || t->scaler == scaler ? scaler : t;
        if (t->has_gradient && t->gradient->stamp.kind == FG_FAULT_STAMP_TAPE)
            fg_fault_stamp_set(t->gradient, tape->stamp);
    }
}

/* As on the host, where the forward pass would have failed, a bad index starts no gradient and
 * takes none away. So an optimizer can still tell that a step's earlier batches are spoiled. */
static fg_status report_earlier_fault(const fg_tape *tape)
{
    const fg_status status = fg_fault_poll(tape->arena.device);
    for (int i = 0; status != FG_OK && i < tape->slots.count; i++) {
        if (tape->slots.at[i].is_parameter && !tape->slots.at[i].had_gradient)
            fg_gradient_clear(tape->slots.at[i].value);
    }
    return status;
}

static fg_status backward(fg_var output, fg_tensor *cotangent, bool is_one, const void *scaler)
{
    fg_tape *tape = output.tape;
    fg_slot *root = &tape->slots.at[output.index];
    if (tape->invocation.state != FG_IDLE)
        return FG_FAIL(FG_ERR_ARGUMENT, "an operation's callback cannot use the tape");
    FG_TRY(find_path(tape, root));
    mark_parameters(tape, scaler);
    fg_fault_defer();
    const fg_status status = walk(tape, root, cotangent, is_one);
    fg_fault_resume();
    if (status == FG_OK)
        return report_earlier_fault(tape);
    for (int i = 0; i < tape->slots.count; i++) {
        drop_gradient(tape, &tape->slots.at[i]);
        if (tape->slots.at[i].is_parameter)
            fg_gradient_clear(tape->slots.at[i].value);
    }
    return status;
}

fg_status fg_check_scalar_loss(fg_var loss)
{
    FG_TRY(fg_tape_check(loss.tape, loss));
    const fg_tensor *value = fg_var_tensor(loss);
    return value->size == 1 ? FG_OK
                            : FG_FAIL(FG_ERR_SHAPE,
                                      "the loss has shape %s, and not one element: reduce it, or "
                                      "use fg_backward_from()",
                                      fg_describe(&value->shape).text);
}

fg_status fg_backward(fg_var loss)
{
    FG_TRY(fg_check_scalar_loss(loss));
    return backward(loss, FG_NUMBER(1), true, NULL);
}

fg_status fg_backward_scaled(fg_var loss, fg_tensor *scale, const void *scaler)
{
    FG_TRY(fg_check_scalar_loss(loss));
    return backward(loss, scale, false, scaler);
}

fg_status fg_backward_from(fg_var output, fg_tensor *cotangent)
{
    FG_TRY(fg_tape_check(output.tape, output));
    FG_REQUIRE(cotangent);
    const fg_shape *shape = &fg_var_tensor(output)->shape;
    if (cotangent->shape.rank > 0 && !fg_shapes_equal(&cotangent->shape, shape))
        return FG_FAIL(FG_ERR_SHAPE, "the cotangent has shape %s, but the output has %s",
                       fg_describe(&cotangent->shape).text, fg_describe(shape).text);
    if (cotangent->device && cotangent->device != output.tape->arena.device)
        return FG_FAIL(FG_ERR_DEVICE, "the cotangent is not on the tape's device handle");
    return backward(output, cotangent, false, NULL);
}

fg_status fg_gradient_start(fg_tensor *parameter, int64_t stamp)
{
    if (!parameter->gradient)
        FG_TRY(fg_tensor_create_like(&parameter->gradient, parameter));
    parameter->has_gradient = true;
    fg_fault_stamp_start_sum(parameter->gradient, stamp);
    return FG_OK;
}

fg_tensor *fg_gradient(const fg_tensor *parameter)
{
    return parameter && parameter->has_gradient ? parameter->gradient : NULL;
}

void fg_gradient_clear(fg_tensor *parameter)
{
    if (parameter)
        parameter->has_gradient = false;
}
