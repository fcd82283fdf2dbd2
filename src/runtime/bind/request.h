/* Checking what a call was given, and working out what each tensor is to the kernel. */
#ifndef FG_RUNTIME_BIND_REQUEST_H
#define FG_RUNTIME_BIND_REQUEST_H

#include "src/tensor/tensor.h"

/* Every kind of call in one form. An array that is NULL has only NULL entries. */
typedef struct fg_request {
    const fg_function *f;
    fg_reduction reduction;
    const fg_options *options;
    /* By role: one for each of the function's inputs or outputs, or one Hessian. */
    fg_tensor *const *tensors[FG_N_TENSOR_ROLES];
    enum { FG_CALL_LOSS, FG_CALL_MAP, FG_CALL_VJP, FG_CALL_REDUCE } kind;
    unsigned reduced_axes; /* of FG_CALL_REDUCE: a bit for each */

    /* These three are for an FG_MEAN that is part of a larger one. */
    double divisor; /* Unless 0, it replaces the count or the sum of the weights. */
    const fg_tensor *sum_of_weights; /* Receives an fg_weight_sum. */
    const fg_tensor *whole_mean;     /* The larger one's value, which weights that move need. */

    bool skips_zero_cotangents;      /* as in fg_signature, for FG_CALL_VJP of one output */
    int n_implicit_inputs;           /* leading inputs that the user's own list lacks */
    const fg_prewritten *prewritten; /* the kernel that the function is spliced into, if any */
    const void *operands;            /* for that kernel's describe() */
} fg_request;

/* A tensor's axes are those that fg_take() consumes, those of the items, and then any components.
 */
typedef struct fg_argument {
    fg_tensor *tensor;
    fg_parameter parameter;
    int taken, rank;
    int components; /* 0 if it has no such axis */
    bool is_label;  /* It picks a column of each row, or a whole row of a table. */
    /* It is an input that is never read, or a derivative of one, and its axes are not the items'.
     */
    bool is_detached;
    bool lacks_columns;    /* as a label does: its last axis is one of the rows */
    bool scatters;         /* a gradient whose terms the kernel leaves for an fg_scatter */
    unsigned absent_axes;  /* those of the items that the tensor does not have: a bit for each */
    unsigned reduced_axes; /* of an FG_SCOPE_AXES output */
    int slot;              /* of one that is read: its first parameter, in every pass */
    const struct fg_argument *by_address; /* over the list, these are in order of address */
} fg_argument;

typedef struct fg_arguments {
    fg_argument *list; /* in order of role */
    int count, first_output;
    int hessian_size; /* its rows, or 0. The last argument then stands for all its entries */
    fg_shape items;
    int64_t n_items, n_rows;
    double divisor; /* 1 except in a mean. A weighted one has its number of terms here. */
    fg_dtype dtype;
    bool fast, in_place, has_rows, loss_is_per_row;
    bool divides_by_weights; /* which a pass of its own adds up first */
} fg_arguments;

typedef struct fg_argument_name {
    char text[32];
} fg_argument_name;

/* As the public header has it. Use it as fg_name_of(...).text, within one expression. */
fg_argument_name fg_name_of(const fg_request *request, const fg_argument *argument);

/* The device of the first output. */
fg_status fg_request_device(const fg_request *request, fg_device **device);

/* Whether the weight of fg_weighted() depends on an input that is differentiated. */
bool fg_moves_weight(const fg_request *request);

/* How many arguments there can be. */
int fg_request_capacity(const fg_request *request);

/* Fills in `arguments`, whose list has that capacity. */
fg_status fg_request_check(const fg_request *request, const fg_device *device,
                           fg_arguments *arguments);

/* The shape that a map of these inputs gives one of its outputs. A row's value has no columns. */
fg_status fg_map_shape(fg_shape *shape, const fg_function *f, fg_tensor *const *inputs, int output);

fg_status fg_options_read(const fg_options *options, bool *fast);

#endif
