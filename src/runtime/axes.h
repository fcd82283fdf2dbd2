/* One argument's axes: those that fg_take() consumes, those of the items, and its components. */
#ifndef FG_RUNTIME_AXES_H
#define FG_RUNTIME_AXES_H

#include "src/runtime/request.h"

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

#endif
