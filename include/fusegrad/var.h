/* Operations on a tape's variables. tape.h says how they fail.
 *
 * Operands broadcast by NumPy's rules, and negative axes count from the last. Unless a comment says
 * otherwise, a result has the widest floating type among its operands: f32 for f16 with bf16, and
 * for integers alone. The tape keeps a function alive for as long as it needs it. */
#ifndef FUSEGRAD_VAR_H
#define FUSEGRAD_VAR_H

#include <fusegrad/kv_cache.h>
#include <fusegrad/tape.h>

/* Traced functions, which may use components, tables and rows. */

/** As fg_map(). A result that is the same all along its row has no axis for the columns. */
FG_API fg_var fg_var_map(const fg_function *f, int n_inputs, const fg_var *inputs);
FG_API void fg_var_map_many(const fg_function *f, int n_inputs, const fg_var *inputs, int n_outputs,
                            fg_var *outputs);

/**
 * The FG_SUM or FG_MEAN of `f`, as a scalar of f32 or f64.
 *
 * Its gradients come from the same launch, and backward only scales them.
 */
FG_API fg_var fg_var_loss(const fg_function *f, fg_reduction reduction, int n_inputs,
                          const fg_var *inputs);

/* Losses, as fg_var_loss() gives them. */

/** The mean squared difference of two tensors of one shape. */
FG_API fg_var fg_var_mse(fg_var prediction, fg_var target);

enum { FG_IGNORED_LABEL = -100 };

/** The mean over the rows of `logits` whose integer label is not FG_IGNORED_LABEL. */
FG_API fg_var fg_var_cross_entropy(fg_var logits, fg_var labels);

/**
 * A loss over the rows of x·weightᵀ, which is never held whole. `f` takes those logits and then
 * `inputs`, as in linear_loss.h. With FG_PER_ITEM the result has a value for each row, and backward
 * makes the logits again.
 */
FG_API fg_var fg_var_linear_loss(fg_var x, fg_var weight, const fg_function *f,
                                 fg_reduction reduction, int n_inputs, const fg_var *inputs);

/** Likewise for cross-entropy. A row with FG_IGNORED_LABEL gives 0, and does not count in a mean.
 */
FG_API fg_var fg_var_linear_cross_entropy(fg_var x, fg_var weight, fg_var labels,
                                          fg_reduction reduction);

/* Elementwise. */
FG_API fg_var fg_var_add(fg_var a, fg_var b);
FG_API fg_var fg_var_sub(fg_var a, fg_var b);
FG_API fg_var fg_var_mul(fg_var a, fg_var b);
FG_API fg_var fg_var_div(fg_var a, fg_var b);
FG_API fg_var fg_var_scale(fg_var x, double factor);
FG_API fg_var fg_var_relu(fg_var x);
FG_API fg_var fg_var_tanh(fg_var x);
FG_API fg_var fg_var_gelu(fg_var x);
FG_API fg_var fg_var_silu(fg_var x);
FG_API fg_var fg_var_swiglu(fg_var gate, fg_var up); /**< silu(gate) * up */
FG_API fg_var fg_var_cast(fg_var x, fg_dtype dtype); /**< integers pass no gradient */

/** Zeroes each element with this probability and scales up the rest, alike on every device. */
FG_API fg_var fg_var_dropout(fg_var x, double probability);

/* Along the last axis. These keep a floating `x`'s type. `gain` and `bias` are vectors of that
 * axis's length, and in a norm they may be FG_NO_VAR. */
FG_API fg_var fg_var_add_bias(fg_var x, fg_var bias);
FG_API fg_var fg_var_layer_norm(fg_var x, fg_var gain, fg_var bias, double epsilon);
FG_API fg_var fg_var_rms_norm(fg_var x, fg_var gain, double epsilon);
FG_API fg_var fg_var_softmax(fg_var x);
FG_API fg_var fg_var_log_softmax(fg_var x);

/** The rows of a matrix that integer `indices` name: the shape of those, and then a row's. */
FG_API fg_var fg_var_embedding(fg_var table, fg_var indices);

/* Products. Integers are first cast to f32, or to f64 beside that. */

FG_API fg_var fg_var_matmul(fg_var a, fg_var b);

/** x·weightᵀ + bias, in the type of `x`, for [..., in] and [out, in]. `bias` may be FG_NO_VAR. */
FG_API fg_var fg_var_linear(fg_var x, fg_var weight, fg_var bias);

/** x·weightᵀ through an `epilogue`, which takes each element and then `inputs`, as in matmul.h. */
FG_API fg_var fg_var_linear_then(fg_var x, fg_var weight, const fg_function *epilogue, int n_inputs,
                                 const fg_var *inputs);

/**
 * As fg_attention(), in the type of `q`. The tensors in `scoring` are constants. For gradients in
 * its callback's own inputs, pass those as `score_inputs` instead of `scoring->inputs`; else NULL.
 */
FG_API fg_var fg_var_attention(fg_var q, fg_var k, fg_var v, const fg_scoring *scoring,
                               const fg_var *score_inputs);

/** fg_kv_cache_append() and then fg_kv_cache_attend(), or neither. It has no gradients. */
FG_API fg_var fg_var_cached_attention(fg_var q, fg_var k, fg_var v, fg_kv_cache *cache, int block,
                                      const fg_scoring *scoring);

typedef enum fg_rope_layout {
    FG_ROPE_HALVES,      /**< pairs feature i with i + size/2 */
    FG_ROPE_INTERLEAVED, /**< pairs 2i with 2i + 1 */
} fg_rope_layout;

/** Slower turns, for a longer context than a model was first trained on. All 0 for none. */
typedef struct fg_rope_scaling {
    double factor; /**< that divides the angles */

    /**
     * Unless this is 0, as in Llama 3.1: a pair that makes over `high_turns` in so many tokens is
     * left as it is, one under `low_turns` is slowed in full, and those between in part.
     */
    int64_t context;
    double low_turns, high_turns;
} fg_rope_scaling;

/**
 * For [..., tokens, size]: turns pair i of token t by (offset + t) * base^(-2i/size) radians, less
 * any `scaling`, which may be NULL.
 */
FG_API fg_var fg_var_rope(fg_var x, fg_rope_layout layout, double base, int64_t offset,
                          const fg_rope_scaling *scaling);

/* Reductions, to f32 or f64. */

/** Over `axes`, or all if that is NULL. Ties for FG_MAX or FG_MIN share its slope evenly. */
FG_API fg_var fg_var_reduce(fg_reduction reduction, fg_var x, int n_axes, const int *axes,
                            bool keep_axes);
FG_API fg_var fg_var_sum(fg_var x);
FG_API fg_var fg_var_mean(fg_var x);

/* Shapes. The first three are views, unless a reshape's strides do not allow it. */

/** One extent may be -1, for whatever is left. */
FG_API fg_var fg_var_reshape(fg_var x, int rank, const int64_t *shape);
FG_API fg_var fg_var_transpose(fg_var x, int axis_a, int axis_b);
FG_API fg_var fg_var_slice(fg_var x, int axis, int64_t start, int64_t length);

/** The parts have one type, and one shape but for `axis`. */
FG_API fg_var fg_var_concatenate(int n_parts, const fg_var *parts, int axis);

#endif
