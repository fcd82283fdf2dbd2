/* Choosing the order in which a kernel walks its items. Only shapes and strides have a say. */
#ifndef FG_RUNTIME_BIND_LAYOUT_H
#define FG_RUNTIME_BIND_LAYOUT_H

#include "src/runtime/device/backend.h"

/* Takes a pass whose axes are the items' own, last first. Orders and merges them, lets the back end
 * arrange them, and completes the signature. */
void fg_lay_out(fg_pass *pass, const fg_device *device);

/* Notes in the signature how each parameter lies along the axes as they now are. */
void fg_complete_signature(fg_pass *pass);

/* A pre-written kernel orders its axes itself, by what follows. */

enum { FG_MAX_LAYOUT_OPERANDS = 3 };

/* Axes, innermost first, and all the strides that follow them as they are moved and merged. */
typedef struct fg_layout {
    int rank;
    int64_t *extents;   /* This has room for FG_MAX_RANK. */
    unsigned kept_axes; /* See fg_pass. */

    /* These are the parameters of a pass, if the layout is of one. */
    int n_parameters;
    const fg_parameter *parameters;
    fg_binding *bindings;

    /* These are the strides of a pre-written kernel's own operands. */
    int n_operands;
    long long operands[FG_MAX_LAYOUT_OPERANDS][FG_MAX_RANK];
} fg_layout;

/* Between these two, the pass's extents and strides change in place. */
void fg_layout_begin(fg_layout *layout, fg_pass *pass);
void fg_layout_end(const fg_layout *layout, fg_pass *pass);

/* Gives the new operand's strides, which are all 0. */
long long *fg_layout_add_operand(fg_layout *layout);

/* Adds an outermost axis of extent 1, and gives its number. */
int fg_layout_add_unit_axis(fg_layout *layout);

/* Makes an axis the innermost. */
void fg_layout_move_inward(fg_layout *layout, int axis);

/* Orders the axes from `first` on as they lie in memory, and merges those that it can. */
void fg_layout_simplify(fg_layout *layout, int first);

#endif
