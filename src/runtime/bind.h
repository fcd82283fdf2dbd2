/* Turning a call's placed arguments into the parameters of one pass. */
#ifndef FG_RUNTIME_BIND_H
#define FG_RUNTIME_BIND_H

#include "src/runtime/request.h"

/* The room that a call's passes take. */
typedef struct fg_needs {
    int n_parameters; /* at most, in each */
    int n_scatters;
    size_t staging_bytes; /* on the device, for the weights' sum and the scatters' keys and terms */
} fg_needs;

fg_status fg_find_needs(fg_needs *needs, const fg_request *request, const fg_arguments *arguments);

typedef struct fg_binder {
    const fg_request *request;
    fg_arguments *arguments;
    fg_device *device;
    char *staging;
    fg_scatter *scatters;
} fg_binder;

/* Which outputs a pass writes. */
typedef struct fg_duty {
    unsigned reduced_axes; /* those that are summed over just these */
    bool is_last;          /* and all that are not summed over some axes */
    bool sums_weights;     /* or none but the divisor */
} fg_duty;

/* Fills in a pass that has room for its signature and bindings, all but its kernel. */
void fg_bind_pass(fg_pass *pass, const fg_binder *binder, fg_duty duty);

#endif
