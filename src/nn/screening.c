/* Deciding on the device whether a step's gradients may have met a bad index. */
#include "src/base/base.h"
#include "src/nn/optimizer.h"
#include "src/runtime/call/fault_stamp.h"
#include "src/runtime/call/formula.h"
#include "src/runtime/device/fault.h"

#include <math.h>

/* The readings of the fault clock that a step's gradients are held to. */
typedef struct bounds {
    int64_t began;    /* This is the earliest stamp, or the present if none is known. */
    bool has_unknown; /* Some gradient may have begun at any time since the last step. */
} bounds;

static bounds bounds_of(const fg_optimizer *o, fg_tensor *const *grads)
{
    bounds b = {o->counts->device->faults_reported};
    for (int i = 0; i < o->count; i++) {
        int64_t began;
        if (grads[i] && fg_fault_stamp_find(grads[i], &began))
            b.began = fg_least(b.began, began);
        else
            b.has_unknown |= grads[i] != NULL;
    }
    return b;
}

bool fg_optimizer_knows_of_fault(const fg_optimizer *optimizer, fg_tensor *const *grads)
{
    return bounds_of(optimizer, grads).began < optimizer->counts->device->faults_reported;
}

static void screen(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr at_last_step = in[0], skipped = in[1], faults = in[2], began = in[3];
    const fg_expr is_sound = fg_le(faults, fg_min(began, fg_max(at_last_step, in[4])));
    out[0] = faults;
    out[1] = fg_add(skipped, fg_to_int(fg_not(is_sound)));
    out[2] = is_sound;
}

fg_status fg_optimizer_screen(fg_optimizer *o, fg_tensor *const *grads)
{
    static fg_formula formula = {5, 3, .many = screen};
    fg_device *device = o->counts->device;
    const bounds b = bounds_of(o, grads);
    o->is_screening |= device->mailbox || device->faults_reported > 0 || b.began < 0;
    if (o->is_screening) {
        fg_tensor faults;
        const double forgiven = b.has_unknown ? (double)o->faults_at_creation : INFINITY;
        FG_TRY(fg_fault_counter(&faults, device));
        FG_TRY(fg_formula_map(&formula,
                              FG_TENSORS(o->faults_at_last_step, o->skipped, &faults,
                                         FG_NUMBER((double)b.began), FG_NUMBER(forgiven)),
                              FG_TENSORS(o->faults_at_last_step, o->skipped, o->is_sound), NULL));
    }
    for (int i = 0; i < o->count; i++) {
        if (grads[i])
            fg_fault_stamp_forget(grads[i]);
    }
    return FG_OK;
}
