/* The interface between the runtime and a pre-written kernel.
 *
 * A pre-written kernel is a kind of step of its own. Its operands are in its job, which the runtime
 * does not look into. It may also have a callback: a traced function that it calls on the values in
 * its registers, and that loads and stores any tensors of its own. */
#ifndef FG_RUNTIME_DEVICE_PREWRITTEN_H
#define FG_RUNTIME_DEVICE_PREWRITTEN_H

#include "src/runtime/device/backend.h"

enum { FG_JOB_BYTES = 1024 };

struct fg_layout;

/* A pre-written kernel that is bound to its operands. */
typedef struct fg_prewritten_step {
    const struct fg_implementation *implementation;
    fg_dtype dtype; /* The kernel computes in this type. */
    bool fast;

    void *job;      /* These FG_JOB_BYTES hold the operands' addresses, sizes and strides. */
    void *schedule; /* These FG_SCHEDULE_BYTES are the implementation's own. */

    /* The callback's parameters and items, or NULL if there is no callback. */
    fg_pass *callback;

    /* The kernel is compiled from this source, with a function of this signature spliced in. */
    fg_template source;
    fg_signature *signature;
    fg_kernel *kernel;
} fg_prewritten_step;

/* How one kind of device runs a pre-written kernel. */
typedef struct fg_implementation {
    /* Fills in the source, and may reorder the callback's axes. A reference has none. */
    void (*configure)(const fg_device *device, fg_prewritten_step *step);

    /* Fills in the schedule and gives the bytes of scratch memory. It may be NULL. */
    size_t (*schedule)(const fg_device *device, fg_prewritten_step *step);

    /* Runs the kernel and counts its launches. The scratch memory may hold anything. */
    fg_status (*launch)(fg_device *device, const fg_prewritten_step *step, void *scratch);
} fg_implementation;

typedef struct fg_prewritten {
    /* Fills in a job from the context that came with the request. It may reorder and merge the
     * axes of the callback's items, which are NULL if there is no callback. */
    void (*describe)(void *job, struct fg_layout *items, const void *context);

    const fg_implementation *implementations[FG_N_PROCESSORS];
} fg_prewritten;

#endif
