/* Calls, and the steps that they are made of. A step is one request, bound to its tensors. */
#ifndef FG_RUNTIME_CALL_CALL_H
#define FG_RUNTIME_CALL_CALL_H

#include "src/base/base.h"
#include "src/runtime/bind/request.h"
#include "src/runtime/device/prewritten.h"

/* Steps */

/* What a step that runs a pre-written kernel is made from. */
typedef struct fg_prewritten_request {
    const fg_prewritten *kernel;
    const void *context; /* The kernel's describe() makes the job from this. */

    /* The function that the kernel calls and its tensors, or NULL. Those inputs and results that
     * pass through the kernel's registers are tensors with `is_supplied` set. */
    const fg_request *callback;

    /* These are read only if there is no callback, which would otherwise decide them. */
    fg_dtype dtype;
    const fg_options *options;
} fg_prewritten_request;

/* A call's steps share their scratch memory. Traced kernels have a block apart, since they rely on
 * what they left in it. */
typedef struct fg_scratches {
    fg_block traced, prewritten;
} fg_scratches;

/* A step starts zeroed. Binding it again to a request that it has seen allocates nothing. */
typedef struct fg_step {
    /* A bound step has either passes of traced kernels, or one pre-written kernel. */
    fg_pass *passes;
    int n_passes;
    fg_prewritten_step *prewritten;

    fg_arguments arguments; /* These are the tensors of the traced function or the callback. */
    bool checks_indices, has_loops;
    bool is_loss; /* Its gradients start here, and not from the cotangents of another call. */
    fg_block intermediates; /* This device memory holds what one launch leaves for the next. */

    void *memory; /* This host memory holds the passes or the pre-written step. */
    size_t memory_bytes, argument_bytes;
} fg_step;

/* These four need the device's lock. Binding does all that can fail before anything is written,
 * and unbinding must follow it whatever the outcome. */
fg_status fg_step_bind(fg_step *step, fg_device *device, fg_scratches *scratches,
                       const fg_request *request);
fg_status fg_step_bind_prewritten(fg_step *step, fg_device *device, fg_scratches *scratches,
                                  const fg_prewritten_request *request);
fg_status fg_step_launch(fg_step *step, fg_device *device, const fg_scratches *scratches);
void fg_step_unbind(fg_step *step);

/* Reads the numbers, and drops the pointers to tensors that will not outlive the request. This
 * must follow a binding that succeeded. */
void fg_step_forget_transients(fg_step *step);

/* Frees the step's host memory. Its intermediates are for its call to release. */
void fg_step_release(fg_step *step);

/* Calls */

enum { FG_MAX_STEPS = 8, FG_MAX_TEMPORARIES = 6 };

/* A call is steps that run one after another, and the memory between them. */
struct fg_call {
    fg_device *device;
    int n_steps, n_temporaries;
    FG_LIST(fg_tensor *) held;           /* A prepared call keeps these alive. */
    FG_LIST(fg_version_count *) written; /* Each launch raises these, so that a tape can tell. */
    fg_scratches scratches;
    fg_block temporaries[FG_MAX_TEMPORARIES];
    fg_step steps[FG_MAX_STEPS];

    /* These run last, and zero the gradients that are detached. The first `n_fills` are bound. */
    FG_LIST(fg_step) fills;
    int n_fills;
};

/* Makes a call with no steps. It does not keep its device alive. */
fg_status fg_call_create(fg_call **out, fg_device *device);
void fg_call_destroy(fg_call *call);

/* Releases the device memory of a call that is not bound. */
void fg_call_release_memory(fg_call *call);

/* Refuses a function, reduction or number of inputs that a loss cannot have. */
fg_status fg_check_loss(const fg_function *f, fg_reduction reduction, int n_inputs);

/* Does the same for a loss that must be a sum or a mean. */
fg_status fg_check_reduced_loss(const fg_function *f, fg_reduction reduction, int n_inputs);

/* Runs a request at once if `out` is NULL, and otherwise prepares it. */
fg_status fg_submit(fg_call **out, const fg_request *request);

/* Does the same for the steps that `build` adds. None runs unless all could be added. */
typedef fg_status fg_call_builder(fg_call *call, const void *context);
fg_status fg_submit_steps(fg_call **out, fg_device *device, fg_call_builder *build,
                          const void *context);

/* The rest is for an fg_call_builder to use. */

fg_status fg_add_step(fg_call *call, const fg_request *request);
fg_status fg_add_prewritten_step(fg_call *call, const fg_prewritten_request *request);
void fg_swap_last_steps(fg_call *call);

/* Describes a transient tensor in the call's own memory, which may hold anything at first. */
fg_status fg_add_temporary(fg_tensor *out, fg_call *call, fg_dtype dtype, const fg_shape *shape);

/* Tells the call of a tensor that is in none of its requests, such as a pre-written kernel's
 * operand. A prepared call keeps it alive. The tensor may be NULL. */
fg_status fg_hold(fg_call *call, fg_tensor *tensor, bool is_written);

#endif
