/* Rotary positions in two operations, so that a model's blocks can share their angles. */
#ifndef FG_AUTOGRAD_OPS_ROPE_H
#define FG_AUTOGRAD_OPS_ROPE_H

#include <fusegrad/var.h>

typedef struct fg_angles {
    int64_t offset, tokens, size;
    fg_dtype dtype; /* of what is to be turned */
    double base;
    fg_rope_scaling scaling;
} fg_angles;

typedef struct fg_rotations {
    fg_var cosines, sines;
} fg_rotations;

fg_status fg_check_rope(fg_rope_layout layout, double base, const fg_rope_scaling *scaling);

fg_rotations fg_var_rotations(fg_tape *tape, const fg_angles *angles);
fg_var fg_var_rotate(fg_var x, fg_rotations by, fg_rope_layout layout);

#endif
