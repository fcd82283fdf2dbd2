/* Each tensor's place among a call's items: its scope, and the axes that it lacks or sums over. */
#ifndef FG_RUNTIME_PLACEMENT_H
#define FG_RUNTIME_PLACEMENT_H

#include "src/runtime/axes.h"

fg_status fg_place_arguments(const fg_request *request, fg_arguments *arguments);

/* Whether a value with these sources is the same all along each row. Never so without rows. */
bool fg_is_per_row(const fg_request *request, const fg_arguments *arguments,
                   const fg_sources *sources);

/* Once the inputs are placed: the least shape that an output of a map can have. */
fg_status fg_least_output_shape(fg_shape *shape, const fg_request *request,
                                const fg_arguments *arguments, int position);

#endif
