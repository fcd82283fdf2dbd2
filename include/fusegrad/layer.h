/* Layers: a forward function with named parameters, and with other layers as its children.
 *
 * A child's parameters are named through it, as in "blocks.0.attention.query.weight". One tensor
 * may be a parameter under several names, which ties them. */
#ifndef FUSEGRAD_LAYER_H
#define FUSEGRAD_LAYER_H

#include <fusegrad/var.h>

typedef struct fg_layer fg_layer;

/** Frees its children too. It does nothing to a layer that is another's child. */
FG_API void fg_layer_free(fg_layer *layer);

/** Run a layer on the tape of `x`. It fails as the operations of var.h do. */
FG_API fg_var fg_layer_forward(fg_layer *layer, fg_var x);

/** Likewise with further inputs, such as a mask. A layer ignores those that it has no use for. */
FG_API fg_var fg_layer_apply(fg_layer *layer, int n_inputs, const fg_var *inputs);

/* Parameters, the children's included, in the order that they were added in. A tied one is listed
 * once, under its first name. The layer owns what these give, which is NULL if there is none. */
FG_API int fg_layer_parameter_count(const fg_layer *layer);
FG_API fg_tensor *const *fg_layer_parameters(const fg_layer *layer);
FG_API const char *fg_layer_parameter_name(const fg_layer *layer, int index);
FG_API fg_tensor *fg_layer_parameter(const fg_layer *layer, const char *name);

/** A child, or with a name such as "blocks.0" a later descendant. NULL if there is none. */
FG_API fg_layer *fg_layer_child(const fg_layer *layer, const char *name);

/**
 * The parameters of a frozen layer, and of its children, get no gradient from it and so do not
 * change. Freeze every layer that has a tied one.
 */
FG_API void fg_layer_freeze(fg_layer *layer, bool frozen);

/** Where new parameters go, and the random numbers that fill them: the same on every device. */
typedef struct fg_initializer {
    fg_device *device;
    fg_dtype dtype;
    uint64_t seed; /**< moves on with each use */
} fg_initializer;

/** A new tensor of values that are uniform between `low` and `high`, which may be equal. */
FG_API fg_status fg_initialize_uniform(fg_tensor **out, fg_initializer *init, int rank,
                                       const int64_t *shape, double low, double high);
FG_API fg_status fg_initialize_normal(fg_tensor **out, fg_initializer *init, int rank,
                                      const int64_t *shape, double deviation);

/* The library's layers. */

/**
 * Maps [..., in] to [..., out], with the parameters "weight" of [out, in] and "bias" of [out].
 *
 * The weights are Kaiming's, uniform with variance 2/in, and the bias is 0. An input of f16 or bf16
 * has f32 weights rounded to its type, so that tensor cores can take both.
 */
FG_API fg_status fg_layer_linear(fg_layer **out, fg_initializer *init, int64_t n_in, int64_t n_out,
                                 bool has_bias);

/** Likewise on the caller's tensors, which it shares and keeps alive. `bias` may be NULL. */
FG_API fg_status fg_layer_linear_from(fg_layer **out, fg_tensor *weight, fg_tensor *bias);

/* Right after a linear layer in a sequence, these run in its epilogue. */
FG_API fg_status fg_layer_relu(fg_layer **out);
FG_API fg_status fg_layer_tanh(fg_layer **out);
FG_API fg_status fg_layer_gelu(fg_layer **out);

/**
 * A traced callback, which takes the layer's input and then these parameters. It runs only during
 * this call. If it is elementwise, it too can run in an epilogue.
 */
FG_API fg_status fg_layer_traced(fg_layer **out, fg_callback *callback, void *user,
                                 int n_parameters, const char *const *names,
                                 fg_tensor *const *parameters);

FG_API fg_status fg_layer_dropout(fg_layer **out, double probability);

/** Along a last axis of `width`, with "weight" and "bias" that start at 1 and 0. */
FG_API fg_status fg_layer_layer_norm(fg_layer **out, fg_initializer *init, int64_t width,
                                     double epsilon);

/** Likewise with only a "weight". */
FG_API fg_status fg_layer_rms_norm(fg_layer **out, fg_initializer *init, int64_t width,
                                   double epsilon);

/** Looks integers up in a "weight" of [count, width], which starts as standard normal. */
FG_API fg_status fg_layer_embedding(fg_layer **out, fg_initializer *init, int64_t count,
                                    int64_t width);

/** Likewise on the caller's tensor. Give that to fg_layer_linear_from() too, to tie the two. */
FG_API fg_status fg_layer_embedding_from(fg_layer **out, fg_tensor *weight);

/** As fg_var_rope(). A second input that is an fg_var_number() is the offset, which is else 0. */
FG_API fg_status fg_layer_rope(fg_layer **out, fg_rope_layout layout, double base,
                               const fg_rope_scaling *scaling);

/** For both of the next two. Start from FG_TRANSFORMER_INIT. */
typedef struct fg_transformer_settings {
    uint32_t size;
    int64_t width, heads;
    bool causal;
    int64_t hidden; /**< of a block's perceptron; 0 means 4 * width */
    double dropout; /**< in a block, of what each half adds to its input */
    double epsilon; /**< of a block's norms */
} fg_transformer_settings;

/* clang-format off */
#define FG_TRANSFORMER_INIT(width, heads) \
    {sizeof(fg_transformer_settings), (width), (heads), false, 0, 0, 1e-5}
/* clang-format on */

/**
 * Multi-head self-attention over [batch, tokens, width] or [tokens, width], with the linear
 * children "query", "key", "value" and "output". A second input is a key mask, as fg_scoring has
 * it.
 */
FG_API fg_status fg_layer_attention(fg_layer **out, fg_initializer *init,
                                    const fg_transformer_settings *settings);

/** x += attention(norm1(x)), then x += mlp(norm2(x)). "mlp" is a sequence: linear, GELU, linear. */
FG_API fg_status fg_layer_transformer_block(fg_layer **out, fg_initializer *init,
                                            const fg_transformer_settings *settings);

/**
 * Runs these in turn, as its children "0", "1" and so on. Each also gets any further inputs. It
 * owns them once this succeeds.
 */
FG_API fg_status fg_layer_sequential(fg_layer **out, int n_layers, fg_layer *const *layers);

/* Layers of your own. Give one all its parts before it becomes a child. Names have no dots. */

typedef fg_var fg_forward(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user);

/** Once this succeeds, `free_user` is called with the layer's end, unless it is NULL. */
FG_API fg_status fg_layer_create(fg_layer **out, fg_forward *forward, void *user,
                                 void (*free_user)(void *user));

/** The layer shares the tensor, and the caller still frees its own handle. */
FG_API fg_status fg_layer_add_parameter(fg_layer *layer, const char *name, fg_tensor *tensor);

/** The layer owns the child once this succeeds. */
FG_API fg_status fg_layer_add_child(fg_layer *layer, const char *name, fg_layer *child);

/** For a forward function: a parameter on the tape, as a constant if it is frozen. */
FG_API fg_var fg_layer_var(const fg_layer *layer, fg_tape *tape, const char *name);

#endif
