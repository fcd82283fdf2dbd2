/* Calls, and the steps that they are made of. */
#ifndef FG_RUNTIME_CALL_CALL_H
#define FG_RUNTIME_CALL_CALL_H

#include "src/base/base.h"
#include "src/runtime/bind/request.h"

/* One request bound to its tensors: the passes to launch, and their kernels. */

/* A call's steps share these. Traced kernels rely on what they left in theirs. */
typedef struct fg_scratches {
    fg_block traced, prewritten;
} fg_scratches;

/* Starts zeroed. Binding it again to what it has seen allocates nothing. */
typedef struct fg_step {
    fg_arguments arguments;
    fg_pass *passes; /* followed by the scatters, and the signatures, bindings and schedules */
    int n_passes;
    bool checks_indices;
    bool is_loss;     /* Its gradients start here, and not from the cotangents of another call. */
    fg_block staging; /* what one launch leaves for the next */
    size_t argument_bytes, pass_bytes;
} fg_step;

/* These need the device's lock. Binding does all that can fail before anything is written, and
 * unbinding follows whatever the outcome. */
fg_status fg_step_bind(fg_step *step, fg_device *device, fg_scratches *scratches,
                       const fg_request *request);
fg_status fg_step_launch(fg_step *step, fg_device *device, const fg_scratches *scratches);
void fg_step_unbind(fg_step *step);

/* Follows a binding that succeeded. */
void fg_step_forget_transients(fg_step *step);

/* Frees its host memory. The staging block is for its call to release. */
void fg_step_release(fg_step *step);

/* A call: steps that run one after another, and the memory between them. */

enum { FG_MAX_STEPS = 8, FG_MAX_TEMPORARIES = 6 };

struct fg_call {
    fg_device *device;
    int n_steps, n_temporaries;
    FG_LIST(fg_tensor *) held;           /* by a prepared call */
    FG_LIST(fg_version_count *) written; /* so that a tape can tell */
    fg_scratches scratches;
    fg_block temporaries[FG_MAX_TEMPORARIES];
    fg_step steps[FG_MAX_STEPS];

    /* These run last, and zero the gradients that are detached. The first `n_fills` are bound. */
    FG_LIST(fg_step) fills;
    int n_fills;
};

/* A call with no steps. It does not keep its device alive. */
fg_status fg_call_create(fg_call **out, fg_device *device);
void fg_call_destroy(fg_call *call);

/* Releases the device memory of a call that is not bound. */
void fg_call_release_memory(fg_call *call);

/* Refuses a function, reduction or number of inputs that a loss cannot have. */
fg_status fg_check_loss(const fg_function *f, fg_reduction reduction, int n_inputs);

/* The same, for one that must be a sum or a mean. */
fg_status fg_check_reduced_loss(const fg_function *f, fg_reduction reduction, int n_inputs);

/* Runs a request at once if `out` is NULL, and else prepares it. */
fg_status fg_submit(fg_call **out, const fg_request *request);

/* Likewise for the steps that a recipe adds. None runs unless all could be added. */
typedef fg_status fg_recipe(fg_call *call, const void *context);
fg_status fg_submit_steps(fg_call **out, fg_device *device, fg_recipe *recipe, const void *context);

/* For recipes. */
fg_status fg_add_step(fg_call *call, const fg_request *request);
void fg_swap_last_steps(fg_call *call);

/* A transient tensor in the call's own memory, which holds anything at first. */
fg_status fg_add_temporary(fg_tensor *out, fg_call *call, fg_dtype dtype, const fg_shape *shape);

/* For a tensor that is in none of the call's requests, or NULL. A prepared call keeps it alive. */
fg_status fg_hold(fg_call *call, fg_tensor *tensor, bool is_written);

#endif
