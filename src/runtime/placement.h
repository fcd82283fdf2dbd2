/* From the shapes of a call's tensors to the items' shape, and to each tensor's scope. */
#ifndef FG_RUNTIME_PLACEMENT_H
#define FG_RUNTIME_PLACEMENT_H

#include "src/runtime/request.h"

fg_status fg_place_arguments(const fg_request *request, fg_arguments *arguments);

/* Whether a value with these sources is the same all along each row. Never so without rows. */
bool fg_is_per_row(const fg_request *request, const fg_arguments *arguments,
                   const fg_sources *sources);

/* Once the inputs are placed: the least shape that an output of a map can have. */
fg_status fg_least_output_shape(fg_shape *shape, const fg_request *request,
                                const fg_arguments *arguments, int position);

/* The shape with which an argument broadcasts. */
fg_shape fg_item_shape(const fg_argument *argument);

/* For a table: how many keys it has, and the stride from each to the next. False if that varies. */
bool fg_merge_taken_axes(const fg_argument *table, int64_t *n_keys, int64_t *stride);

#endif
