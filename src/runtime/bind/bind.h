/* From a checked request to passes: the axes of each tensor, the items, and the parameters. */
#ifndef FG_RUNTIME_BIND_BIND_H
#define FG_RUNTIME_BIND_BIND_H

#include "src/runtime/bind/request.h"

/* One argument's axes: those that fg_take() consumes, those of the items, and its components. */

/* These count each kind, by how the function reads an input or writes an output. */
fg_status fg_split_input(const fg_request *request, fg_argument *it);
fg_status fg_split_output(const fg_request *request, fg_argument *it);

/* The shape with which an argument broadcasts. */
fg_shape fg_item_shape(const fg_argument *argument);

/* Of that shape, or 1 for a scalar. */
static inline int64_t fg_last_extent(const fg_argument *it)
{
    return it->rank && !it->lacks_columns ? it->tensor->shape.extents[it->taken + it->rank - 1] : 1;
}

static inline bool fg_broadcasts_to(const fg_shape *shape, const fg_shape *whole)
{
    fg_shape widened = *whole;
    return fg_shape_broadcast(&widened, shape) && fg_shapes_equal(&widened, whole);
}

/* For a table: how many keys it has, and the stride from each to the next. False if that varies. */
bool fg_merge_taken_axes(const fg_argument *table, int64_t *n_keys, int64_t *stride);

/* Refuses a table whose stride varies so, or that has more than its columns left. */
fg_status fg_check_table(const fg_request *request, const fg_argument *it);

/* Fails. `need` and `shape` complete "but must ...". */
fg_status fg_wrong_shape(const fg_request *request, const fg_argument *it, const char *need,
                         const fg_shape *shape);

/* From the shapes of a call's inputs to that of its items, and whether those lie in rows. */

/* Splits the inputs' axes, and sets `items`, `has_rows` and their counts. */
fg_status fg_find_items(const fg_request *request, fg_arguments *arguments);

/* Each tensor's place among a call's items: its scope, and the axes that it lacks or sums over. */

fg_status fg_place_arguments(const fg_request *request, fg_arguments *arguments);

/* Whether a value with these sources is the same all along each row. Never so without rows. */
bool fg_is_per_row(const fg_request *request, const fg_arguments *arguments,
                   const fg_sources *sources);

/* Once the inputs are placed: the least shape that an output of a map can have. */
fg_status fg_least_output_shape(fg_shape *shape, const fg_request *request,
                                const fg_arguments *arguments, int position);

/* Which of a call's tensors may share memory. */

/* Refuses what may not, and notes whether the call is in place. */
fg_status fg_check_overlaps(const fg_request *request, fg_arguments *arguments);

/* Turning a call's placed arguments into the parameters of one pass. */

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
