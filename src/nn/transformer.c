/* Multi-head attention, and the transformer block around it. */
#include "src/nn/layer.h"

#include <inttypes.h>

typedef fg_transformer_settings settings;

static fg_status check_settings(const settings *s)
{
    if (!s)
        return FG_FAIL(FG_ERR_ARGUMENT, "settings is NULL");
    FG_TRY(fg_check_struct_size("settings", s->size, sizeof *s, "FG_TRANSFORMER_INIT"));
    if (s->width < 1 || s->heads < 1 || s->width % s->heads != 0)
        return FG_FAIL(FG_ERR_SHAPE, "%" PRId64 " heads do not divide a width of %" PRId64,
                       s->heads, s->width);
    FG_TRY(fg_check_count("features of a head", s->width / s->heads, FG_MAX_HEAD_SIZE));
    if (!(s->dropout >= 0 && s->dropout <= 1))
        return FG_FAIL(FG_ERR_ARGUMENT, "dropout is %g, and not from 0 to 1", s->dropout);
    return FG_OK;
}

static fg_var through(const fg_layer *layer, const char *child, fg_var x)
{
    return fg_layer_forward(fg_layer_child(layer, child), x);
}

/* Attention */

fg_status fg_key_mask_of(fg_tensor **mask, int n_inputs, const fg_var *inputs)
{
    *mask = NULL;
    if (n_inputs < 2 || !inputs[1].tape)
        return FG_OK;
    FG_TRY(fg_tape_check(inputs[0].tape, inputs[1]));
    *mask = fg_var_tensor(inputs[1]);
    return FG_OK;
}

fg_status fg_check_sequences(fg_var x, int64_t width)
{
    const fg_shape *shape = &fg_var_tensor(x)->shape;
    if (shape->rank >= 2 && shape->rank <= 3 && shape->extents[shape->rank - 1] == width)
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE,
                   "attention got the shape %s, but takes [batch, tokens, %" PRId64
                   "] or the last two of those",
                   fg_describe(shape).text, width);
}

fg_var fg_split_heads(fg_var x, int64_t heads)
{
    const int64_t batch = fg_tensor_rank(fg_var_tensor(x)) == 3 ? fg_var_extent(x, 0) : 1;
    const int64_t shape[] = {batch, fg_var_extent(x, -2), heads, fg_var_extent(x, -1) / heads};
    return fg_var_transpose(fg_var_reshape(x, 4, shape), 1, 2);
}

fg_var fg_merge_heads(fg_var x, fg_var like)
{
    const int64_t shape[] = {fg_var_extent(x, 0), fg_var_extent(x, 2),
                             fg_var_extent(x, 1) * fg_var_extent(x, 3)};
    const bool is_single = fg_tensor_rank(fg_var_tensor(like)) == 2;
    return fg_var_reshape(fg_var_transpose(x, 1, 2), 3 - is_single, shape + is_single);
}

static fg_var attend(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    const settings *s = user;
    const fg_var x = inputs[0];
    fg_scoring scoring = {sizeof scoring, s->causal};
    fg_status status = fg_check_sequences(x, s->width);
    if (status == FG_OK)
        status = fg_key_mask_of(&scoring.key_mask, n_inputs, inputs);
    if (status != FG_OK)
        return fg_tape_refuse(x.tape, status);

    const fg_var q = fg_split_heads(through(layer, "query", x), s->heads);
    const fg_var k = fg_split_heads(through(layer, "key", x), s->heads);
    const fg_var v = fg_split_heads(through(layer, "value", x), s->heads);
    return through(layer, "output", fg_merge_heads(fg_var_attention(q, k, v, &scoring, NULL), x));
}

static fg_status add_linear(fg_layer *layer, const char *name, fg_initializer *init, int64_t n_in,
                            int64_t n_out)
{
    fg_layer *child;
    FG_TRY(fg_layer_linear(&child, init, n_in, n_out, true));
    return fg_layer_adopt_child(layer, name, child);
}

fg_status fg_layer_attention(fg_layer **out, fg_initializer *init, const settings *s)
{
    static const char *const names[] = {"query", "key", "value", "output", NULL};
    FG_REQUIRE_OUT(out);
    FG_TRY(check_settings(s));
    FG_TRY(fg_layer_with(out, attend, s, sizeof *s));
    fg_status status = FG_OK;
    for (const char *const *name = names; status == FG_OK && *name; name++)
        status = add_linear(*out, *name, init, s->width, s->width);
    return fg_layer_finish(out, status);
}

/* The block */

static fg_var run_block(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    const double dropout = ((const settings *)user)->dropout;
    const fg_var normed[] = {through(layer, "norm1", inputs[0]),
                             n_inputs > 1 ? inputs[1] : FG_NO_VAR};
    const fg_var attended = fg_layer_apply(fg_layer_child(layer, "attention"), 2, normed);
    const fg_var x = fg_var_add(inputs[0], fg_var_dropout(attended, dropout));
    return fg_var_add(x,
                      fg_var_dropout(through(layer, "mlp", through(layer, "norm2", x)), dropout));
}

static fg_status fill_perceptron(fg_layer *mlp, fg_initializer *init, const settings *s)
{
    const int64_t hidden = s->hidden ? s->hidden : 4 * s->width;
    fg_layer *gelu;
    FG_TRY(add_linear(mlp, "0", init, s->width, hidden));
    FG_TRY(fg_layer_gelu(&gelu));
    FG_TRY(fg_layer_adopt_child(mlp, "1", gelu));
    return add_linear(mlp, "2", init, hidden, s->width);
}

static fg_status fill_block(fg_layer *block, fg_initializer *init, const settings *s)
{
    fg_layer *part;
    FG_TRY(fg_layer_layer_norm(&part, init, s->width, s->epsilon));
    FG_TRY(fg_layer_adopt_child(block, "norm1", part));
    FG_TRY(fg_layer_attention(&part, init, s));
    FG_TRY(fg_layer_adopt_child(block, "attention", part));
    FG_TRY(fg_layer_layer_norm(&part, init, s->width, s->epsilon));
    FG_TRY(fg_layer_adopt_child(block, "norm2", part));
    FG_TRY(fg_layer_sequential(&part, 0, NULL));
    FG_TRY(fg_layer_finish(&part, fill_perceptron(part, init, s)));
    return fg_layer_adopt_child(block, "mlp", part);
}

fg_status fg_layer_transformer_block(fg_layer **out, fg_initializer *init, const settings *s)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(check_settings(s));
    FG_TRY(fg_layer_with(out, run_block, s, sizeof *s));
    return fg_layer_finish(out, fill_block(*out, init, s));
}
