/* All the tensors of a call to a pre-written kernel, which are checked before any step is bound. */
#ifndef FG_KERNELS_OPERANDS_H
#define FG_KERNELS_OPERANDS_H

#include "src/runtime/call/call.h"

/* How a call uses an operand. */
enum {
    FG_READ = 0,
    FG_WRITTEN = 1,
    FG_OPTIONAL = 2,
    FG_ANY_TYPE = 4,    /* It may hold integers. */
    FG_ANY_KIND = 8,    /* It may be a number. */
    FG_ELEMENTWISE = 16 /* Two such operands may be the very same elements. */
};

typedef struct fg_named_operand {
    const char *name;
    fg_tensor *tensor;
    unsigned use;
    int number; /* If the name is that of a list, this is its place there from 1, and else 0. */
} fg_named_operand;

typedef struct fg_operands {
    int count;
    fg_named_operand list[12 + 2 * FG_MAX_SPLICED_INPUTS];

    /* fg_operands_check() fills these in. */
    fg_device *device;
    fg_dtype dtype; /* The call computes in this type. */
} fg_operands;

void fg_operands_add(fg_operands *operands, const char *name, fg_tensor *tensor, unsigned use);

/* Adds one of a function's own inputs, and its gradient unless that is NULL. */
void fg_operands_add_input(fg_operands *operands, int index, fg_tensor *input, fg_tensor *grad,
                           unsigned use);

/* Checks all but the shapes. The first operand must not be optional. */
fg_status fg_operands_check(fg_operands *operands);

/* Does fg_hold() for each. */
fg_status fg_operands_hold(const fg_operands *operands, fg_call *call);

/* Describes a tensor with no memory, for values that pass between a kernel and its callback. */
fg_status fg_operands_supply(fg_tensor *out, const fg_operands *operands, const fg_shape *shape);

/* Callbacks */

enum { FG_MAX_CALLEE_INPUTS = 8 + FG_MAX_SPLICED_INPUTS };

/* A user's callback with its own tensors. The kernel supplies `n_supplied` inputs before those. */
typedef struct fg_callee {
    const fg_function *f;
    int n_supplied, n_inputs;
    fg_tensor *const *inputs;
    fg_tensor *const *grads; /* These are the gradients of its own inputs, or NULL. */
} fg_callee;

/* Adds a callback's tensors with this `use`, or refuses a function that a kernel cannot call.
 * `what` names the callback in messages. */
fg_status fg_operands_add_callee(fg_operands *operands, const char *what, const fg_callee *callee,
                                 unsigned use);

/* Fills in a list with an entry for each of the callback's inputs: first those of `supplied`, and
 * then those of `own`, which may be NULL. */
void fg_callee_list(fg_tensor **list, const fg_callee *callee, fg_tensor *const *supplied,
                    fg_tensor *const *own);

bool fg_callee_has_grads(const fg_callee *callee);

/* Shapes */

/* The tensor may be NULL. `reason` completes "... must have the shape [2, 3]". */
fg_status fg_require_shape(const char *name, const fg_tensor *tensor, const fg_shape *shape,
                           const char *reason);

/* Checks the shapes of x·weightᵀ. */
fg_status fg_check_linear(const fg_shape *x, const fg_shape *weight);

#endif
