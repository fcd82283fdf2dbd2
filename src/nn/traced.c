#include "src/nn/layer.h"

#include "jit/front/function.h"
#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/runtime/bind/bind.h"
#include "src/runtime/call/formula.h"

#include <string.h>

typedef struct traced {
    fg_function *plain;
    fg_function *biased; /* NULL unless it can be an epilogue */
} traced;

typedef struct source {
    fg_callback *callback;
    void *user;
    int n_inputs;
} source;

static fg_expr after_bias(const fg_expr *in, void *user)
{
    const source *s = user;
    fg_expr inputs[FG_MAX_SPLICED_INPUTS];
    memcpy(inputs, in, (size_t)s->n_inputs * sizeof *in);
    inputs[0] = fg_add(in[0], in[s->n_inputs]);
    return s->callback(inputs, s->user);
}

static fg_status trace(traced *t, source s)
{
    FG_TRY(fg_trace(&t->plain, s.callback, s.n_inputs, s.user));
    const fg_usage *usage = &t->plain->usage;
    if (fg_needs_tensors(usage) || usage->has_loops || usage->uses_index || t->plain->n_roots > 1 ||
        s.n_inputs > FG_MAX_SPLICED_INPUTS)
        return FG_OK;
    return fg_trace(&t->biased, after_bias, s.n_inputs + 1, &s);
}

static void free_traced(void *user)
{
    traced *t = user;
    fg_function_free(t->plain);
    fg_function_free(t->biased);
    fg_free(t);
}

static fg_var forward(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)n_inputs;
    const fg_function *f = ((const traced *)user)->plain;
    fg_var all[FG_MAX_INPUTS];
    all[0] = inputs[0];
    for (int i = 1; i < f->n_inputs; i++)
        all[i] = fg_layer_var_at(layer, inputs[0].tape, i - 1);
    const fg_var result = fg_var_map(f, f->n_inputs, all);
    const fg_dtype dtype = fg_tensor_dtype(fg_var_tensor(inputs[0]));
    return fg_is_floating(dtype) ? fg_var_cast(result, dtype) : result; /* as an epilogue has it */
}

const fg_function *fg_layer_as_epilogue(const fg_layer *layer, const fg_shape *product,
                                        bool has_bias)
{
    const traced *t = layer->user;
    if (layer->forward != forward || !t->biased || layer->names.count != t->plain->n_inputs - 1)
        return NULL;
    for (int i = 0; i < layer->names.count; i++) {
        if (!fg_broadcasts_to(&layer->names.at[i].tensor->shape, product))
            return NULL;
    }
    return has_bias ? t->biased : t->plain;
}

fg_status fg_layer_traced(fg_layer **out, fg_callback *callback, void *user, int n_parameters,
                          const char *const *names, fg_tensor *const *parameters)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_check_count("parameters", n_parameters, FG_MAX_INPUTS - 1));
    if (n_parameters > 0 && !(names && parameters))
        return FG_FAIL(FG_ERR_ARGUMENT, "names or parameters is NULL");
    FG_TRY(fg_layer_with(out, forward, &(traced){0}, sizeof(traced)));
    (*out)->free_user = free_traced;
    fg_status status = trace((*out)->user, (source){callback, user, 1 + n_parameters});
    for (int i = 0; status == FG_OK && i < n_parameters; i++)
        status = fg_layer_add_parameter(*out, names[i], parameters[i]);
    return fg_layer_finish(out, status);
}

FG_CALLBACK(relu, fg_relu(in[0]))
FG_CALLBACK(hyperbolic_tangent, fg_tanh(in[0]))
FG_CALLBACK(gelu, fg_gelu(in[0]))

fg_status fg_layer_relu(fg_layer **out)
{
    return fg_layer_traced(out, relu, NULL, 0, NULL, NULL);
}

fg_status fg_layer_tanh(fg_layer **out)
{
    return fg_layer_traced(out, hyperbolic_tangent, NULL, 0, NULL, NULL);
}

fg_status fg_layer_gelu(fg_layer **out)
{
    return fg_layer_traced(out, gelu, NULL, 0, NULL, NULL);
}
