/* Calls: a function run over tensors as one fused kernel.
 *
 * Inputs broadcast against each other by NumPy's rules, and each position of the broadcast shape
 * is an item. One that the callback never read is left out, unless that uses fg_index() or no other
 * input has an axis. A call computes in f64 if any of its tensors is f64, else in f32. Outputs are
 * overwritten. One may be the very same elements as an input, unless it is summed over some axes
 * and not others; any other overlap is refused.
 *
 * The first call builds a kernel or finds it in the cache. Once the same shapes have run on a
 * device handle, a call compiles nothing and allocates nothing. The same call on the same device
 * gives the same bits on every run, with any number of threads. */
#ifndef FUSEGRAD_CALL_H
#define FUSEGRAD_CALL_H

#include <fusegrad/function.h>
#include <fusegrad/tensor.h>

typedef enum fg_reduction {
    FG_PER_ITEM, /**< no reduction; not for fg_reduce() */
    FG_SUM,
    FG_MEAN, /**< 0 over no items */
    FG_MAX,  /**< fg_reduce() only; NaN if any item is NaN, -inf over no items */
    FG_MIN,  /**< fg_reduce() only; likewise, inf over no items */
} fg_reduction;

typedef enum fg_math {
    FG_MATH_EXACT,
    FG_MATH_FAST, /**< may use reciprocals and approximations, and flush subnormals to zero */
} fg_math;

/** NULL means the defaults. Start from FG_OPTIONS_INIT, which lets the struct grow. */
typedef struct fg_options {
    uint32_t size;
    fg_math math;
    int tf32; /**< unless 0, tensor cores may round the f32 factors of fg_matmul() to TF32 */
} fg_options;

/* clang-format off */
#define FG_OPTIONS_INIT {sizeof(fg_options), FG_MATH_EXACT, 0}
/* clang-format on */

/**
 * A loss and its gradients.
 *
 * `loss` has one element for FG_SUM and FG_MEAN. For FG_PER_ITEM it has the items' shape, and the
 * gradients are those of its sum. `grads[i]` has the shape of `inputs[i]` and is summed over the
 * axes along which that was broadcast. What is NULL (`loss`, `grads` or an entry) is not computed.
 */
FG_API fg_status fg_value_and_grad(const fg_function *f, fg_reduction reduction, int n_inputs,
                                   fg_tensor *const *inputs, fg_tensor *loss,
                                   fg_tensor *const *grads, const fg_options *options);

/**
 * Apply `f` to each item. The outputs share one shape, to which the inputs must broadcast. A NULL
 * entry is not computed.
 */
FG_API fg_status fg_map(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_outputs,
                        fg_tensor *const *outputs, const fg_options *options);

/** The least shape that an output of fg_map() can have, from the shapes of the inputs alone. */
FG_API fg_status fg_output_shape(const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                                 int output, int *rank, int64_t shape[FG_MAX_RANK]);

/**
 * The vector-Jacobian product of a map: the gradients of the sum of `cotangents[k] * output k`
 * over items and outputs. Cotangents must broadcast to the items' shape, and a NULL one leaves its
 * output out. `grads` is as in fg_value_and_grad().
 */
FG_API fg_status fg_vjp(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_outputs,
                        fg_tensor *const *cotangents, fg_tensor *const *grads,
                        const fg_options *options);

/**
 * Forward mode: a map, and the rate at which its outputs move as each input moves at the rate
 * `tangents[i]`, which has that input's shape. A NULL tangent holds its input still. `outputs`,
 * `output_tangents` and their entries may be NULL, and all have the items' shape.
 */
FG_API fg_status fg_jvp(const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                        fg_tensor *const *tangents, int n_outputs, fg_tensor *const *outputs,
                        fg_tensor *const *output_tangents, const fg_options *options);

/**
 * The Hessian of a summed or mean loss times a vector, without forming the Hessian.
 *
 * `tangents[i]` and `products[i]` are the parts of the vector and of the product that belong to
 * `inputs[i]`, and have its shape. A NULL tangent is zero, and a NULL product is not computed.
 */
FG_API fg_status fg_hvp(const fg_function *f, fg_reduction reduction, int n_inputs,
                        fg_tensor *const *inputs, fg_tensor *const *tangents,
                        fg_tensor *const *products, const fg_options *options);

/**
 * As fg_value_and_grad(), with the second derivatives in the K inputs that have a gradient.
 *
 * If all those are shared, `hessian` is [K, K] and is that of the sum or mean. If all are per
 * item, it has the items' shape and then [K, K], and holds each item's own. It is exactly
 * symmetric, and is not computed if NULL.
 */
FG_API fg_status fg_value_grad_hessian(const fg_function *f, fg_reduction reduction, int n_inputs,
                                       fg_tensor *const *inputs, fg_tensor *loss,
                                       fg_tensor *const *grads, fg_tensor *hessian,
                                       const fg_options *options);

/**
 * Each item's Jacobian, in the inputs whose positions `wrt` lists, or in all if that is NULL.
 *
 * `jacobian` is [*items, R, K], with its last two axes in row-major order. It has a row for each
 * output or component of one, and a column for each of those inputs or component of one. A table
 * has columns for the one row that the item reads. `values` is [*items, R], and may be NULL.
 */
FG_API fg_status fg_jacobian(const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                             int n_wrt, const int *wrt, fg_tensor *values, fg_tensor *jacobian,
                             const fg_options *options);

/** The least shape that this `jacobian` can have, from the shapes of the inputs alone. */
FG_API fg_status fg_jacobian_shape(const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                                   int n_wrt, const int *wrt, int *rank,
                                   int64_t shape[FG_MAX_RANK]);

/**
 * Reduce over `axes`, or over all axes if that is NULL. Negative axes count from the last.
 * `output` has the input's shape with those axes either removed or of length 1.
 */
FG_API fg_status fg_reduce(fg_reduction reduction, fg_tensor *input, int n_axes, const int *axes,
                           fg_tensor *output, const fg_options *options);

/**
 * The simplest use: the value of `callback` at the point `x`, and its `n` derivatives, in f64.
 *
 * Traces on every call and blocks until done. `value` or `gradient` may be NULL. A NULL `device`
 * opens the default one for this call alone.
 */
FG_API fg_status fg_value_and_grad_at(fg_device *device, fg_callback *callback, void *user, int n,
                                      const double *x, double *value, double *gradient);

/**
 * A call that is checked, compiled and given its scratch memory ahead of time.
 *
 * It keeps its tensors and kernels alive, and does not need the function any more. Each run reads
 * what the tensors and numbers hold at that moment, and never compiles, allocates or waits for a
 * GPU. So it can be captured in a CUDA graph, which keeps the values that numbers had then.
 */
typedef struct fg_call fg_call;

FG_API fg_status fg_prepare_value_and_grad(fg_call **out, const fg_function *f,
                                           fg_reduction reduction, int n_inputs,
                                           fg_tensor *const *inputs, fg_tensor *loss,
                                           fg_tensor *const *grads, const fg_options *options);
FG_API fg_status fg_prepare_map(fg_call **out, const fg_function *f, int n_inputs,
                                fg_tensor *const *inputs, int n_outputs, fg_tensor *const *outputs,
                                const fg_options *options);
FG_API fg_status fg_prepare_vjp(fg_call **out, const fg_function *f, int n_inputs,
                                fg_tensor *const *inputs, int n_outputs,
                                fg_tensor *const *cotangents, fg_tensor *const *grads,
                                const fg_options *options);
FG_API fg_status fg_prepare_jvp(fg_call **out, const fg_function *f, int n_inputs,
                                fg_tensor *const *inputs, fg_tensor *const *tangents, int n_outputs,
                                fg_tensor *const *outputs, fg_tensor *const *output_tangents,
                                const fg_options *options);
FG_API fg_status fg_prepare_hvp(fg_call **out, const fg_function *f, fg_reduction reduction,
                                int n_inputs, fg_tensor *const *inputs, fg_tensor *const *tangents,
                                fg_tensor *const *products, const fg_options *options);
FG_API fg_status fg_prepare_value_grad_hessian(fg_call **out, const fg_function *f,
                                               fg_reduction reduction, int n_inputs,
                                               fg_tensor *const *inputs, fg_tensor *loss,
                                               fg_tensor *const *grads, fg_tensor *hessian,
                                               const fg_options *options);
FG_API fg_status fg_prepare_jacobian(fg_call **out, const fg_function *f, int n_inputs,
                                     fg_tensor *const *inputs, int n_wrt, const int *wrt,
                                     fg_tensor *values, fg_tensor *jacobian,
                                     const fg_options *options);
FG_API fg_status fg_prepare_reduce(fg_call **out, fg_reduction reduction, fg_tensor *input,
                                   int n_axes, const int *axes, fg_tensor *output,
                                   const fg_options *options);

FG_API fg_status fg_call_run(fg_call *call);
FG_API void fg_call_free(fg_call *call);

/**
 * The source of a prepared call's main kernel, for reading. `f` is the function that it was
 * prepared from, or NULL if there was none. Release the text with fg_string_free().
 */
FG_API fg_status fg_call_source(char **out, const fg_call *call, const fg_function *f);

/** How fg_kernel_source() is to take an input: 0 for per-item data, or these flags. */
enum {
    FG_INPUT_SHARED = 1,   /**< one scalar for all items */
    FG_INPUT_GRADIENT = 2, /**< its gradient is wanted */
};

/**
 * The source that fg_value_and_grad() would compile for contiguous tensors of type `dtype`.
 *
 * `target` is "cpu" or "cuda", and need not be present. "cpu-ir" and "cuda-ir" give what each of
 * the compiler's passes makes on the way there. The text is for reading: its form may change in any
 * release. Release it with fg_string_free().
 */
FG_API fg_status fg_kernel_source(char **out, const fg_function *f, const char *target,
                                  fg_dtype dtype, fg_reduction reduction, int n_inputs,
                                  const unsigned *input_flags, const fg_options *options);

#endif
