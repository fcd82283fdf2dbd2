#include "src/nn/layer.h"

#include "src/base/dtypes.h"

#include <inttypes.h>
#include <math.h>

enum { WEIGHT, BIAS };

static bool is_biased(const fg_layer *layer)
{
    return *(const bool *)layer->user;
}

fg_var fg_weight_for(const fg_layer *layer, fg_var x)
{
    const fg_var weight = fg_layer_var_at(layer, x.tape, WEIGHT);
    const fg_dtype dtype = fg_tensor_dtype(fg_var_tensor(x));
    return fg_is_half(dtype) && layer->names.at[WEIGHT].tensor->dtype == FG_F32
               ? fg_var_cast(weight, dtype)
               : weight;
}

static fg_var forward(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)n_inputs;
    (void)user;
    const fg_var x = inputs[0], weight = fg_weight_for(layer, x);
    return fg_var_linear(x, weight,
                         is_biased(layer) ? fg_layer_var_at(layer, x.tape, BIAS) : FG_NO_VAR);
}

bool fg_run_fused(fg_var *x, const fg_layer *first, const fg_layer *second)
{
    const fg_tensor *input = fg_var_tensor(*x);
    if (first->forward != forward || !input || input->shape.rank == 0)
        return false;
    fg_shape product = input->shape;
    product.extents[product.rank - 1] = first->names.at[WEIGHT].tensor->shape.extents[0];
    const fg_function *epilogue = fg_layer_as_epilogue(second, &product, is_biased(first));
    if (!epilogue)
        return false;

    fg_var inputs[FG_MAX_SPLICED_INPUTS];
    int count = 0;
    for (; count < second->names.count; count++)
        inputs[count] = fg_layer_var_at(second, x->tape, count);
    if (is_biased(first))
        inputs[count++] = fg_layer_var_at(first, x->tape, BIAS);
    *x = fg_var_linear_then(*x, fg_weight_for(first, *x), epilogue, count, inputs);
    return true;
}

fg_status fg_layer_linear_from(fg_layer **out, fg_tensor *weight, fg_tensor *bias)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(weight);
    if (weight->shape.rank != 2)
        return FG_FAIL(FG_ERR_SHAPE, "the weight has shape %s, but must be [out, in]",
                       fg_describe(&weight->shape).text);
    if (bias && !fg_shapes_equal(&bias->shape, &(fg_shape){1, {weight->shape.extents[0]}}))
        return FG_FAIL(FG_ERR_SHAPE,
                       "the weight and bias are %s and %s, but must be [out, in] and [out]",
                       fg_describe(&weight->shape).text, fg_describe(&bias->shape).text);
    FG_TRY(fg_layer_with(out, forward, &(bool){bias != NULL}, sizeof(bool)));
    fg_status status = fg_layer_add_parameter(*out, "weight", weight);
    if (status == FG_OK && bias)
        status = fg_layer_add_parameter(*out, "bias", bias);
    return fg_layer_finish(out, status);
}

fg_status fg_layer_linear(fg_layer **out, fg_initializer *init, int64_t n_in, int64_t n_out,
                          bool has_bias)
{
    FG_REQUIRE_OUT(out);
    if (n_in < 1 || n_out < 1)
        return FG_FAIL(FG_ERR_SHAPE,
                       "a linear layer from %" PRId64 " to %" PRId64 " needs positive sizes", n_in,
                       n_out);
    fg_tensor *weight, *bias = NULL;
    const double bound = sqrt(6 / (double)n_in);
    FG_TRY(fg_initialize_uniform(&weight, init, 2, (int64_t[]){n_out, n_in}, -bound, bound));
    fg_status status = has_bias ? fg_initialize_uniform(&bias, init, 1, &n_out, 0, 0) : FG_OK;
    if (status == FG_OK)
        status = fg_layer_linear_from(out, weight, bias);
    fg_tensor_free(weight);
    fg_tensor_free(bias);
    return status;
}
