/* From a request to its passes. fg_request_check() finds the items, places the arguments among
 * them and checks for overlaps. A step then binds each of its passes. */
#ifndef FG_RUNTIME_BIND_BIND_H
#define FG_RUNTIME_BIND_BIND_H

#include "src/runtime/bind/request.h"

/* The axes of one argument: axes.c */

/* These fill in `taken`, `rank` and `components`, from how the function uses the argument. */
fg_status fg_split_input(const fg_request *request, fg_argument *it);
fg_status fg_split_output(const fg_request *request, fg_argument *it);

/* The shape with which an argument broadcasts against the items. */
fg_shape fg_item_shape(const fg_argument *argument);

/* The last extent of that shape, or 1 for a scalar. */
static inline int64_t fg_last_extent(const fg_argument *it)
{
    return it->rank && !it->lacks_columns ? it->tensor->shape.extents[it->taken + it->rank - 1] : 1;
}

static inline bool fg_broadcasts_to(const fg_shape *shape, const fg_shape *whole)
{
    fg_shape widened = *whole;
    return fg_shape_broadcast(&widened, shape) && fg_shapes_equal(&widened, whole);
}

/* Gives a table's number of keys and the stride between them, or false if the stride varies. */
bool fg_merge_taken_axes(const fg_argument *table, int64_t *n_keys, int64_t *stride);

/* Refuses a table whose stride varies, or that has more axes left than one for the columns. */
fg_status fg_check_table(const fg_request *request, const fg_argument *it);

/* Always fails, with a message in which `need` and `shape` complete "but must ...". */
fg_status fg_wrong_shape(const fg_request *request, const fg_argument *it, const char *need,
                         const fg_shape *shape);

/* The items: items.c */

/* Splits the inputs' axes, and finds the items' shape and their counts. */
fg_status fg_find_items(const fg_request *request, fg_arguments *arguments);

/* Rows: rows.c */

/* Tells whether the call has rows, once the inputs' axes are split. */
bool fg_needs_rows(const fg_function *f, const fg_arguments *arguments);

/* Sets each input's `is_label` and `lacks_columns`, in a call that has rows. */
fg_status fg_find_inputs_without_columns(const fg_request *request, fg_arguments *arguments);

/* Counts the rows and columns, once the items have their shape. */
fg_status fg_count_rows(fg_arguments *arguments);

/* Finds the outputs and keys that are per row, once the inputs have their scopes. */
void fg_find_per_row_values(const fg_request *request, fg_arguments *arguments);

/* Each argument's place among the items: placement.c */

/* Finds the items, and gives each argument its scope and the axes that it lacks or sums over. */
fg_status fg_place_arguments(const fg_request *request, fg_arguments *arguments);

/* Gives the smallest shape that an output of a map can have, once the inputs are placed. */
fg_status fg_least_output_shape(fg_shape *shape, const fg_request *request,
                                const fg_arguments *arguments, int position);

/* Tensors that share memory: aliasing.c */

/* Refuses an output that overlaps what it may not, and notes whether the call is in place. */
fg_status fg_check_overlaps(const fg_request *request, fg_arguments *arguments);

/* The parameters of a pass: bind.c */

/* The room that a step's passes take. */
typedef struct fg_needs {
    int n_parameters; /* No pass has more than this. */
    int n_scatters, n_dense;
    /* This much device memory holds the weights' sum, and the scatters' keys and terms. */
    size_t intermediate_bytes;
} fg_needs;

fg_status fg_find_needs(fg_needs *needs, const fg_request *request, const fg_arguments *arguments);

/* What all the passes of a step are bound from, with the room that fg_needs asked for. */
typedef struct fg_binder {
    const fg_request *request;
    fg_arguments *arguments;
    fg_device *device;
    char *intermediates;
    fg_scatter *scatters;
    fg_dense_gradient *dense;
} fg_binder;

/* Which of a step's outputs one pass writes. */
typedef struct fg_pass_outputs {
    unsigned reduced_axes; /* It writes those that are summed over exactly these axes. */
    bool is_last;          /* It also writes all that are not FG_SCOPE_AXES. */
    bool sums_weights;     /* It writes only the divisor of a weighted mean. */
} fg_pass_outputs;

/* Fills in a pass that has room for its signature and bindings. Its axes are then the items' own,
 * last first, and it has no kernel yet. */
void fg_bind_pass(fg_pass *pass, const fg_binder *binder, fg_pass_outputs outputs);

#endif
