/* Checking what a call was given, and working out what each tensor is to the kernel. */
#ifndef FG_RUNTIME_BIND_REQUEST_H
#define FG_RUNTIME_BIND_REQUEST_H

#include "src/tensor/tensor.h"

/* Every kind of call of a traced function, in one form. */
typedef struct fg_request {
    const fg_function *f;
    fg_reduction reduction;
    const fg_options *options;

    /* Each role has a tensor for each of the function's inputs or outputs, or just one for a
     * Hessian or a copy. A list that is NULL stands for one whose entries all are. */
    fg_tensor *const *tensors[FG_N_TENSOR_ROLES];
    enum { FG_CALL_LOSS, FG_CALL_MAP, FG_CALL_VJP, FG_CALL_REDUCE } kind;
    unsigned reduced_axes; /* FG_CALL_REDUCE has a bit here for each axis that it reduces. */

    /* These three are for an FG_MEAN that is part of a larger one. */
    double divisor; /* Unless it is 0, this replaces the count or the sum of the weights. */
    const fg_tensor *sum_of_weights; /* This receives an fg_weight_sum. */
    const fg_tensor *whole_mean;     /* Weights with a slope need the larger mean's value. */

    /* See fg_signature for these two. The first needs an FG_CALL_VJP of one output. */
    bool skips_zero_cotangents;
    int n_implicit_inputs;

    const char *const *output_names; /* If set, messages call a map's outputs by these. */
    bool is_callback; /* The runtime sets this for a function that a pre-written kernel calls. */
} fg_request;

/* One of a request's tensors, and its place among the items. */
typedef struct fg_argument {
    fg_tensor *tensor;
    fg_parameter parameter;

    /* The tensor's axes are `taken` that fg_take() consumes, then `rank` of the items' axes, and
     * then one of `components` elements, unless that is 0. */
    int taken, rank, components;
    bool has_elements; /* It is no table, and its last axis is for fg_element(). */
    bool is_dense;     /* See fg_input_usage. */
    bool is_direct;    /* See fg_dense_gradient. */

    bool is_label;      /* It picks a column of each row, or a whole row of a table. */
    bool lacks_columns; /* It has the shape of the rows, with no axis for the columns. */
    /* It is an input that is never read, or a derivative of one, and does not fit the items. */
    bool is_detached;
    bool scatters; /* It is a gradient whose terms the kernel leaves for an fg_scatter. */

    unsigned absent_axes;  /* This has a bit for each of the items' axes that the tensor lacks. */
    unsigned reduced_axes; /* An FG_SCOPE_AXES output has a bit for each axis that it sums over. */
    int slot;              /* If it is read, this is its first parameter, in every pass. */

    /* Taken over the whole list, these pointers sort the arguments by address. */
    const struct fg_argument *by_address;
} fg_argument;

/* All that checking a request finds out. */
typedef struct fg_arguments {
    fg_argument *list; /* The arguments are in the order of their roles. */
    int count, first_output;
    int hessian_size; /* Unless this is 0, the last argument is a Hessian with this many rows. */

    fg_dtype dtype; /* The call computes in this type. */
    bool fast, in_place;
    fg_shape items;
    int64_t n_items;

    double divisor; /* This is 1 except in a mean. A weighted one has its number of terms here. */
    bool divides_by_weights; /* A pass of its own then adds up the weights first. */

    /* rows.c decides these. A call has rows if its function has row operations or takes whole rows
     * from a table, and its columns are then the items' last axis. */
    bool has_rows, loss_is_per_row;
    int64_t n_rows, n_columns; /* Without rows, these are 1 and 0. */
    int64_t n_outer;           /* The outermost loop runs over this many rows or items. */
    int64_t n_terms;           /* A loss is the sum of this many. */
    uint64_t per_row_outputs[FG_MAX_OUTPUTS / 64], per_row_sites[FG_MAX_TAKES / 64];
} fg_arguments;

/* Whether one of the function's outputs is the same all along each row. */
static inline bool fg_output_is_per_row(const fg_arguments *a, int output)
{
    return a->has_rows && a->per_row_outputs[output / 64] >> output % 64 & 1;
}

/* Whether the key at which a table is read is the same all along each row. */
static inline bool fg_site_is_per_row(const fg_arguments *a, int site)
{
    return a->has_rows && a->per_row_sites[site / 64] >> site % 64 & 1;
}

/* The most arguments that a request can have. */
int fg_request_capacity(const fg_request *request);

/* Fills in `arguments`, whose list must have that capacity. */
fg_status fg_request_check(const fg_request *request, const fg_device *device,
                           fg_arguments *arguments);

/* Gives the device of the first output. */
fg_status fg_request_device(const fg_request *request, fg_device **device);

/* Whether the weight of fg_weighted() depends on an input that is differentiated. */
bool fg_moves_weight(const fg_request *request);

/* The shape that a map of these inputs gives one of its outputs. A row's value has no columns. */
fg_status fg_map_shape(fg_shape *shape, const fg_function *f, fg_tensor *const *inputs, int output);

fg_status fg_options_read(const fg_options *options, bool *fast);

typedef struct fg_argument_name {
    char text[32];
} fg_argument_name;

/* What the public header calls an argument. Use fg_name_of(...).text within one expression. */
fg_argument_name fg_name_of(const fg_request *request, const fg_argument *argument);

#endif
