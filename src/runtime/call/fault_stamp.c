#include "src/runtime/call/fault_stamp.h"

#include "src/runtime/device/fault.h"

void fg_fault_stamp_set(fg_tensor *gradient, int64_t faults)
{
    if (!gradient || !gradient->version)
        return;
    if (gradient->stamp.kind == FG_FAULT_STAMP_TAPE)
        gradient->stamp.faults = fg_least(gradient->stamp.faults, faults);
    else
        gradient->stamp = (fg_fault_stamp){FG_FAULT_STAMP_LOSS, faults, *gradient->version};
}

void fg_fault_stamp_set_for_step(const fg_step *step, int64_t faults)
{
    const fg_arguments *a = &step->arguments;
    for (int i = a->first_output; step->is_loss && i < a->count; i++) {
        if (a->list[i].parameter.role == FG_ROLE_GRADIENT)
            fg_fault_stamp_set(a->list[i].tensor, faults);
    }
}

void fg_fault_stamp_start_sum(fg_tensor *gradient, int64_t faults)
{
    gradient->stamp = (fg_fault_stamp){FG_FAULT_STAMP_TAPE, faults};
}

static bool has_stamp(const fg_tensor *t)
{
    return t->stamp.kind == FG_FAULT_STAMP_TAPE ||
           (t->stamp.kind == FG_FAULT_STAMP_LOSS && t->stamp.version == *t->version);
}

bool fg_fault_stamp_find(const fg_tensor *gradient, int64_t *faults)
{
    const fg_tensor *t = has_stamp(gradient) || !gradient->owner ? gradient : gradient->owner;
    *faults = t->stamp.faults;
    return has_stamp(t);
}

void fg_fault_stamp_forget(fg_tensor *gradient)
{
    gradient->stamp.kind = FG_FAULT_STAMP_UNKNOWN;
    if (gradient->owner)
        gradient->owner->stamp.kind = FG_FAULT_STAMP_UNKNOWN;
}

fg_status fg_fault_counter(fg_tensor *out, fg_device *device)
{
    char *record = (char *)device->fault;
    if (record && device->mailbox)
        return fg_tensor_transient(out, device, FG_I64, &(fg_shape){0},
                                   record + offsetof(fg_fault, count));
    *out = fg_tensor_alias(FG_NUMBER((double)device->faults_reported));
    return FG_OK;
}
