/* What the library's own operations share. */
#ifndef FG_AUTOGRAD_OPS_BUILTIN_H
#define FG_AUTOGRAD_OPS_BUILTIN_H

#include "src/autograd/tape.h"
#include "src/base/dtypes.h"
#include "src/runtime/call/formula.h"

#include <fusegrad/var.h>

/* Each file's, for the registry. They end with one that has no name. */
extern const fg_operation fg_traced_operations[], fg_formula_operations[], fg_product_operations[],
    fg_attention_operations[], fg_rope_operations[], fg_reduction_operations[],
    fg_shape_operations[];

#define FG_BUILTIN(own_name, inputs, ...)                                                          \
    {                                                                                              \
        sizeof(fg_operation), "fg." own_name, inputs, .takes_strides = true, __VA_ARGS__           \
    }

/* For attributes that start with a function, which may be NULL. */
#define FG_WITH_FUNCTION(type)                                                                     \
    .attribute_bytes = sizeof(type), .retain = fg_retain_function, .release = fg_release_function
void fg_retain_function(void *attributes);
void fg_release_function(void *attributes);

fg_var fg_run_on(const fg_operation *operation, int n_inputs, const fg_var *inputs,
                 const void *attributes);
#define FG_RUN(operation, attributes, ...)                                                         \
    fg_run_on(&(operation), sizeof((fg_var[]){__VA_ARGS__}) / sizeof(fg_var),                      \
              (fg_var[]){__VA_ARGS__}, attributes)

/* For one whose inputs are the factors of x·weightᵀ, and then those of a callback. */
fg_var fg_run_on_product(const fg_operation *operation, fg_var x, fg_var weight, int n_inputs,
                         const fg_var *inputs, const void *attributes);

/* The axis that a record of fg_var_slice() cut, from its attributes. */
int fg_sliced_axis(const void *attributes);

/* A row-major copy. */
fg_var fg_var_copy(fg_var x);

/* Types for results: the widest of the inputs, that of the first, and that which sums are in. */
fg_dtype fg_widest_type(const fg_op_call *call);
fg_dtype fg_leading_type(const fg_op_call *call);
fg_dtype fg_summing_type(const fg_op_call *call);

static inline fg_status fg_add_shaped(fg_op_call *call, fg_dtype dtype, const fg_shape *shape)
{
    return fg_op_add_output(call, dtype, shape->rank, shape->extents);
}

static inline fg_status fg_scratch_shaped(fg_tensor **out, fg_op_call *call, fg_dtype dtype,
                                          const fg_shape *shape)
{
    return fg_op_scratch(out, call, dtype, shape->rank, shape->extents);
}

/* Scratch whose axes lie in memory in the order of `model`'s. Heads are usually a transposed view
 * of [batch, tokens, heads, size], and a result in that order is transposed back without a copy. */
fg_status fg_scratch_like(fg_tensor **out, fg_op_call *call, const fg_tensor *model,
                          const fg_shape *shape);

/* Where to write an input's gradient in that order, or NULL if it is not wanted; then hand it on.
 */
fg_status fg_gradient_like(fg_tensor **out, fg_op_call *call, int input);
fg_status fg_hand_on(fg_op_call *call, int input, fg_tensor *gradient);

/* A transient view in a shape of the same size: of `t` if its strides allow, else of a copy. */
fg_status fg_reshaped(fg_tensor *out, fg_op_call *call, fg_tensor *t, const fg_shape *shape);

bool fg_is_any_differentiated(const fg_op_call *call);

/* Callbacks for a traced function: that of an fg_formula in `user`, or else of the attributes. */
fg_status fg_infer_map_as(fg_op_call *call, fg_dtype dtype);
fg_op_callback fg_infer_map, fg_run_map, fg_pull_back_map;

/* Likewise for a loss, which for a formula is a mean. */
fg_op_callback fg_infer_loss, fg_run_loss, fg_pull_back_loss;

/* Rotary positions in two operations, so that a model's blocks can share their angles. */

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
