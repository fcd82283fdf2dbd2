/* Layers for what a token is, and for where it is. */
#include "src/autograd/ops/builtin.h"
#include "src/nn/layer.h"

#include <math.h>

static fg_var look_up(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)n_inputs;
    (void)user;
    return fg_var_embedding(fg_layer_var_at(layer, inputs[0].tape, 0), inputs[0]);
}

fg_status fg_layer_embedding_from(fg_layer **out, fg_tensor *weight)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(weight);
    if (weight->shape.rank != 2)
        return FG_FAIL(FG_ERR_SHAPE, "the weight has shape %s, but must be [count, width]",
                       fg_describe(&weight->shape).text);
    FG_TRY(fg_layer_create(out, look_up, NULL, NULL));
    return fg_layer_finish(out, fg_layer_add_parameter(*out, "weight", weight));
}

fg_status fg_layer_embedding(fg_layer **out, fg_initializer *init, int64_t count, int64_t width)
{
    fg_tensor *weight;
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_initialize_normal(&weight, init, 2, (int64_t[]){count, width}, 1));
    const fg_status status = fg_layer_embedding_from(out, weight);
    fg_tensor_free(weight);
    return status;
}

typedef struct rope {
    fg_rope_layout layout;
    double base;
    fg_rope_scaling scaling;
} rope;

static fg_var rotate(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)layer;
    const rope *r = user;
    const fg_tensor *second = n_inputs > 1 && inputs[1].tape ? fg_var_tensor(inputs[1]) : NULL;
    const double offset = second && !second->device ? fg_number_of(second) : 0;
    if (offset != trunc(offset) || fabs(offset) > 0x1p53)
        return fg_tape_fail(inputs[0].tape, FG_ERR_ARGUMENT,
                            "the offset is %g, but must be a whole number of tokens", offset);
    return fg_var_rope(inputs[0], r->layout, r->base, (int64_t)offset, &r->scaling);
}

fg_status fg_layer_rope(fg_layer **out, fg_rope_layout layout, double base,
                        const fg_rope_scaling *scaling)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_check_rope(layout, base, scaling));
    const rope r = {layout, base, scaling ? *scaling : (fg_rope_scaling){0}};
    return fg_layer_with(out, rotate, &r, sizeof r);
}
