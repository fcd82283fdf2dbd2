/* Dropout and normalization as layers. */
#include "src/nn/layer.h"

static fg_var drop_out(fg_layer *layer, int n_inputs, const fg_var *inputs, void *probability)
{
    (void)layer;
    (void)n_inputs;
    return fg_var_dropout(inputs[0], *(const double *)probability);
}

fg_status fg_layer_dropout(fg_layer **out, double probability)
{
    FG_REQUIRE_OUT(out);
    if (!(probability >= 0 && probability <= 1))
        return FG_FAIL(FG_ERR_ARGUMENT, "the probability is %g, and not from 0 to 1", probability);
    return fg_layer_with(out, drop_out, &probability, sizeof probability);
}

static fg_var normalize(fg_layer *layer, int n_inputs, const fg_var *inputs, void *epsilon)
{
    (void)n_inputs;
    const fg_var x = inputs[0], gain = fg_layer_var(layer, x.tape, "weight");
    return fg_var_layer_norm(x, gain, fg_layer_var(layer, x.tape, "bias"),
                             *(const double *)epsilon);
}

static fg_var divide_by_rms(fg_layer *layer, int n_inputs, const fg_var *inputs, void *epsilon)
{
    (void)n_inputs;
    return fg_var_rms_norm(inputs[0], fg_layer_var_at(layer, inputs[0].tape, 0),
                           *(const double *)epsilon);
}

static fg_status add_vector(fg_layer *layer, const char *name, fg_initializer *init, int64_t width,
                            double value)
{
    fg_tensor *vector;
    FG_TRY(fg_initialize_uniform(&vector, init, 1, &width, value, value));
    return fg_layer_adopt_parameter(layer, name, vector);
}

static fg_status start_norm(fg_layer **out, fg_forward *forward, double epsilon)
{
    FG_REQUIRE_OUT(out);
    if (!(epsilon >= 0))
        return FG_FAIL(FG_ERR_ARGUMENT, "epsilon is %g, but must be at least 0", epsilon);
    return fg_layer_with(out, forward, &epsilon, sizeof epsilon);
}

fg_status fg_layer_layer_norm(fg_layer **out, fg_initializer *init, int64_t width, double epsilon)
{
    FG_TRY(start_norm(out, normalize, epsilon));
    const fg_status status = add_vector(*out, "weight", init, width, 1);
    return fg_layer_finish(out,
                           status == FG_OK ? add_vector(*out, "bias", init, width, 0) : status);
}

fg_status fg_layer_rms_norm_from(fg_layer **out, fg_tensor *gain, double epsilon)
{
    FG_TRY(start_norm(out, divide_by_rms, epsilon));
    return fg_layer_finish(out, fg_layer_add_parameter(*out, "weight", gain));
}

fg_status fg_layer_rms_norm(fg_layer **out, fg_initializer *init, int64_t width, double epsilon)
{
    FG_TRY(start_norm(out, divide_by_rms, epsilon));
    return fg_layer_finish(out, add_vector(*out, "weight", init, width, 1));
}
