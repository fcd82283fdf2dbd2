/* All the tensors of a call to a pre-written kernel, checked together before any step is bound. */
#ifndef FG_KERNELS_ROSTER_H
#define FG_KERNELS_ROSTER_H

#include "src/runtime/call/call.h"

enum {
    FG_READ = 0,
    FG_WRITTEN = 1,
    FG_OPTIONAL = 2,
    FG_ANY_TYPE = 4,    /* and not only a floating one */
    FG_ANY_KIND = 8,    /* a number too */
    FG_ELEMENTWISE = 16 /* two such may be the very same elements */
};

typedef struct fg_member {
    const char *name;
    fg_tensor *tensor;
    unsigned use;
    int number; /* in the list of that name, counted from 1; else 0 */
} fg_member;

typedef struct fg_roster {
    int count;
    fg_member members[12 + 2 * FG_MAX_SPLICED_INPUTS];

    /* From fg_roster_check(). */
    fg_device *device;
    fg_dtype dtype; /* that the call computes in */
} fg_roster;

void fg_roster_add(fg_roster *roster, const char *name, fg_tensor *tensor, unsigned use);

/* One of a function's own inputs, with its gradient or NULL. */
void fg_roster_add_input(fg_roster *roster, int index, fg_tensor *input, fg_tensor *grad,
                         unsigned use);

/* A function to splice, which takes `n_supplied` inputs before its own. */
typedef struct fg_callee {
    const fg_function *f;
    int n_supplied, n_inputs;
    fg_tensor *const *inputs;
    fg_tensor *const *grads; /* of its own inputs, or NULL */
} fg_callee;

/* Refuses one that cannot be spliced. `what` names it in messages, and `use` is its inputs'. */
fg_status fg_roster_add_callee(fg_roster *roster, const char *what, const fg_callee *callee,
                               unsigned use);

/* For all but shapes. The first member must not be optional. */
fg_status fg_roster_check(fg_roster *roster);

/* For a recipe. */
fg_status fg_roster_hold(const fg_roster *roster, fg_call *call);

/* A tensor that stands for what a kernel supplies or takes back. */
fg_status fg_roster_supply(fg_tensor *out, const fg_roster *roster, const fg_shape *shape);

/* The whole recipe of a kernel that takes no callback. What is spliced into it is never called. */
fg_status fg_roster_add_plain_step(const fg_roster *roster, fg_call *call, const fg_shape *items,
                                   const fg_prewritten *kernel, const void *operands,
                                   const fg_options *options);

/* Takes NULL. `reason` completes "... must have the shape [2, 3]". */
fg_status fg_require_shape(const char *name, const fg_tensor *tensor, const fg_shape *shape,
                           const char *reason);

/* For x·weightᵀ. */
fg_status fg_check_linear(const fg_shape *x, const fg_shape *weight);

/* Fills in a list for all the callee's inputs, from the supplied part and its own or NULL. */
enum { FG_MAX_CALLEE_INPUTS = 8 + FG_MAX_SPLICED_INPUTS };
void fg_callee_list(fg_tensor **list, const fg_callee *callee, fg_tensor *const *supplied,
                    fg_tensor *const *own);

bool fg_callee_has_grads(const fg_callee *callee);

#endif
