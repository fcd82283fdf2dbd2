/* What layers share, and how a linear layer takes the next one for its epilogue. */
#ifndef FG_NN_LAYER_H
#define FG_NN_LAYER_H

#include "src/autograd/tape.h"
#include "src/base/lookup.h"

#include <fusegrad/layer.h>

/* One name of a parameter. It owns the text and a reference to the tensor. */
typedef struct fg_named_parameter {
    char *name;
    fg_tensor *tensor;
    const fg_layer *holder; /* which it was added to */
} fg_named_parameter;

typedef struct fg_child {
    char *name;
    fg_layer *layer;
} fg_child;

struct fg_layer {
    fg_forward *forward;
    void *user;
    void (*free_user)(void *user);
    bool is_child, is_frozen;

    FG_LIST(fg_child) children;
    FG_LIST(fg_named_parameter) names; /* its descendants' too */
    FG_LIST(fg_tensor *) parameters;   /* the distinct ones among those */

    fg_lookup child_named;           /* places in `children` */
    fg_lookup by_name, by_parameter; /* places in `names`; of a tied parameter, the first */
};

/* A layer whose `user` is a copy of these bytes. */
fg_status fg_layer_with(fg_layer **out, fg_forward *forward, const void *settings, size_t bytes);

/* These take over what they add, even when they fail. */
fg_status fg_layer_adopt_parameter(fg_layer *layer, const char *name, fg_tensor *tensor);
fg_status fg_layer_adopt_child(fg_layer *layer, const char *name, fg_layer *child);

/* Ends a constructor: after a failure it frees `*out`, and sets that to NULL. */
fg_status fg_layer_finish(fg_layer **out, fg_status status);

fg_status fg_layer_rms_norm_from(fg_layer **out, fg_tensor *gain, double epsilon);

/* Reads the key mask among a layer's inputs, which is NULL if there is none. */
fg_status fg_key_mask_of(fg_tensor **mask, int n_inputs, const fg_var *inputs);

/* Refuses all but [batch, tokens, width] and [tokens, width]. */
fg_status fg_check_sequences(fg_var x, int64_t width);

/* Between those and [batch, heads, tokens, size]. Both are views. `like` gives the rank. */
fg_var fg_split_heads(fg_var x, int64_t heads);
fg_var fg_merge_heads(fg_var x, fg_var like);

/* The first name of one of its parameters, or NULL for any other tensor. */
const char *fg_layer_name_of(const fg_layer *layer, const fg_tensor *tensor);

/* The parameter with this place in `names`, as fg_layer_var() gives it. */
fg_var fg_layer_var_at(const fg_layer *layer, fg_tape *tape, int index);

/* Linear layers. */

/* A linear layer's weight, rounded to the type of a narrow `x` for the tensor cores. */
fg_var fg_weight_for(const fg_layer *layer, fg_var x);

/* Runs both layers on `*x` as one launch, if the first is linear and the second can be its
 * epilogue. Otherwise it gives false, and does nothing. */
bool fg_run_fused(fg_var *x, const fg_layer *first, const fg_layer *second);

/* Layers that are one traced function, which a linear layer can take for its epilogue. */

/* The layer as an epilogue of a product of this shape, or NULL if it cannot be one. After the
 * product, that takes the layer's parameters and then any bias. */
const fg_function *fg_layer_as_epilogue(const fg_layer *layer, const fg_shape *product,
                                        bool has_bias);

#endif
