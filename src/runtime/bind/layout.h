/* Choosing the order in which a pass walks its items. Only shapes and strides have a say. */
#ifndef FG_RUNTIME_BIND_LAYOUT_H
#define FG_RUNTIME_BIND_LAYOUT_H

#include "src/runtime/device/backend.h"

/* Takes a pass with the items' own axes, last first. Orders and merges them, lets the back end
 * arrange them, and completes the signature with how each operand then lies. */
void fg_lay_out(fg_pass *pass, const fg_backend *backend, const fg_device *device);

/* Likewise for a pre-written kernel, which orders the axes itself. */
void fg_lay_out_job(fg_pass *pass, const fg_prewritten *kernel, const void *operands,
                    const fg_device *device);

/* For its describe(). A guest is one of its own operands, whose strides follow the axes as those
 * are moved and merged. It starts with none, and leaves the pass when describe() returns. */
enum { FG_MAX_GUESTS = 3 };
fg_binding *fg_pass_add_guest(fg_pass *pass);

/* Orders and merges the axes from `first` on. */
void fg_pass_simplify(fg_pass *pass, int first);

/* Gives the new, outermost axis. */
int fg_pass_add_unit_axis(fg_pass *pass);

#endif
