/* A decoder's settings, and its tree of layers around weights that are new or loaded. */
#include "src/autograd/ops/builtin.h"
#include "src/base/dtypes.h"
#include "src/lm/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef fg_decoder_settings settings;

/* Settings */

static fg_status check_size(const char *name, int64_t value, int64_t limit)
{
    if (value >= 1 && value <= limit)
        return FG_OK;
    return FG_FAIL(value < 1 ? FG_ERR_ARGUMENT : FG_ERR_LIMIT,
                   "%s is %" PRId64 ", and not from 1 to %" PRId64, name, value, limit);
}

static fg_status complete_sizes(settings *s)
{
#define CHECK(name, limit) FG_TRY(check_size(#name, s->name, limit))
    CHECK(vocabulary, INT32_MAX);
    CHECK(width, INT32_MAX);
    CHECK(blocks, FG_MAX_DECODER_BLOCKS);
    CHECK(heads, INT32_MAX);
    CHECK(context, INT64_MAX);
    if (!s->head_size && s->width % s->heads)
        return FG_FAIL(FG_ERR_SHAPE, "%" PRId64 " heads do not divide a width of %" PRId64,
                       s->heads, s->width);
    s->kv_heads = s->kv_heads ? s->kv_heads : s->heads;
    s->head_size = s->head_size ? s->head_size : s->width / s->heads;
    s->hidden = s->hidden ? s->hidden : fg_round_up(fg_divide_up(8 * s->width, 3), 64);
    CHECK(kv_heads, INT32_MAX);
    CHECK(head_size, FG_MAX_HEAD_SIZE);
    CHECK(hidden, INT32_MAX);
#undef CHECK
    if (s->heads % s->kv_heads)
        return FG_FAIL(FG_ERR_SHAPE, "%" PRId64 " key heads do not divide %" PRId64 " heads",
                       s->kv_heads, s->heads);
    return s->head_size % 2 == 0
               ? FG_OK
               : FG_FAIL(FG_ERR_SHAPE, "rotary positions need an even head size, and not %" PRId64,
                         s->head_size);
}

fg_status fg_complete_settings(settings *s)
{
    FG_TRY(complete_sizes(s));
    FG_TRY(fg_check_rope(s->rope_layout, s->rope_base, &s->rope_scaling));
    if (!(s->epsilon >= 0 && isfinite(s->epsilon)))
        return FG_FAIL(FG_ERR_ARGUMENT, "epsilon is %g, but must be at least 0", s->epsilon);
    if (!fg_is_floating(s->activations))
        return FG_FAIL(FG_ERR_ARGUMENT, "the activations must be f32, f64, f16 or bf16");
    return fg_check_count("end tokens", s->n_end_tokens, FG_MAX_END_TOKENS);
}

/* The tree */

/* A layer that is being filled. */
typedef struct site {
    const settings *s;
    fg_weight_source *source;
    void *context;
    fg_layer *layer;
    char path[96]; /* what its parts' whole names start with */
} site;

typedef fg_status filler(const site *at);

static fg_status build(fg_layer **out, site at, fg_forward *forward, filler *fill)
{
    FG_TRY(fg_layer_with(out, forward, at.s, sizeof *at.s));
    at.layer = *out;
    return fg_layer_finish(out, fill(&at));
}

static site within(const site *at, const char *name, const char *ending)
{
    site inner = *at;
    snprintf(inner.path, sizeof inner.path, "%.60s%.25s.%.6s", at->path, name, ending);
    return inner;
}

static fg_status add_branch(const site *at, const char *name, fg_forward *forward, filler *fill)
{
    fg_layer *child;
    FG_TRY(build(&child, within(at, name, ""), forward, fill));
    return fg_layer_adopt_child(at->layer, name, child);
}

typedef enum leaf { LINEAR, NORM, TABLE } leaf;

static fg_status add_leaf(const site *at, const char *name, leaf kind, fg_shape shape)
{
    fg_tensor *weight;
    fg_layer *child;
    FG_TRY(at->source(&weight, at->context, within(at, name, "weight").path, &shape));
    const fg_status status = kind == LINEAR ? fg_layer_linear_from(&child, weight, NULL)
                             : kind == NORM ? fg_layer_rms_norm_from(&child, weight, at->s->epsilon)
                                            : fg_layer_embedding_from(&child, weight);
    fg_tensor_free(weight);
    return status == FG_OK ? fg_layer_adopt_child(at->layer, name, child) : status;
}

static fg_status add_linear(const site *at, const char *name, int64_t n_in, int64_t n_out)
{
    return add_leaf(at, name, LINEAR, (fg_shape){2, {n_out, n_in}});
}

static fg_status add_norm(const site *at, const char *name)
{
    return add_leaf(at, name, NORM, (fg_shape){1, {at->s->width}});
}

static fg_status fill_swiglu(const site *at)
{
    FG_TRY(add_linear(at, "gate_proj", at->s->width, at->s->hidden));
    FG_TRY(add_linear(at, "up_proj", at->s->width, at->s->hidden));
    return add_linear(at, "down_proj", at->s->hidden, at->s->width);
}

static fg_status fill_attention(const site *at)
{
    const settings *s = at->s;
    FG_TRY(add_linear(at, "q_proj", s->width, s->heads * s->head_size));
    FG_TRY(add_linear(at, "k_proj", s->width, s->kv_heads * s->head_size));
    FG_TRY(add_linear(at, "v_proj", s->width, s->kv_heads * s->head_size));
    return add_linear(at, "o_proj", s->heads * s->head_size, s->width);
}

static fg_status fill_block(const site *at)
{
    FG_TRY(add_norm(at, "input_layernorm"));
    FG_TRY(add_branch(at, "self_attn", fg_run_causal_attention, fill_attention));
    FG_TRY(add_norm(at, "post_attention_layernorm"));
    return add_branch(at, "mlp", fg_run_swiglu, fill_swiglu);
}

static fg_status fill_blocks(const site *at)
{
    for (int i = 0; i < at->s->blocks; i++) {
        char name[12];
        snprintf(name, sizeof name, "%d", i);
        FG_TRY(add_branch(at, name, fg_run_decoder_block, fill_block));
    }
    return FG_OK;
}

static fg_status fill_trunk(const site *at)
{
    FG_TRY(add_leaf(at, "embed_tokens", TABLE, (fg_shape){2, {at->s->vocabulary, at->s->width}}));
    FG_TRY(add_branch(at, "layers", fg_run_blocks, fill_blocks));
    return add_norm(at, "norm");
}

static fg_status fill_decoder(const site *at)
{
    fg_layer *head;
    FG_TRY(add_branch(at, "model", fg_run_trunk, fill_trunk));
    if (!at->s->tied)
        return add_linear(at, "lm_head", at->s->width, at->s->vocabulary);
    FG_TRY(fg_layer_linear_from(&head, fg_layer_parameter(at->layer, FG_EMBEDDING_NAME), NULL));
    return fg_layer_adopt_child(at->layer, "lm_head", head);
}

fg_status fg_build_decoder(fg_layer **out, const settings *complete, fg_weight_source *source,
                           void *context)
{
    return build(out, (site){complete, source, context}, fg_run_decoder, fill_decoder);
}

/* New weights */

static fg_status draw(fg_tensor **out, void *init, const char *name, const fg_shape *shape)
{
    (void)name;
    return shape->rank == 1 ? fg_initialize_uniform(out, init, 1, shape->extents, 1, 1)
                            : fg_initialize_normal(out, init, 2, shape->extents, 0.02);
}

static fg_status build_new(fg_layer **out, fg_initializer *init, const settings *given,
                           fg_forward *forward, filler *fill)
{
    FG_REQUIRE_OUT(out);
    if (!given)
        return FG_FAIL(FG_ERR_ARGUMENT, "settings is NULL");
    FG_TRY(fg_check_struct_size("settings", given->size, sizeof *given, "FG_DECODER_INIT"));
    settings s = *given;
    FG_TRY(fg_complete_settings(&s));
    return build(out, (site){&s, draw, init}, forward, fill);
}

fg_status fg_layer_swiglu(fg_layer **out, fg_initializer *init, int64_t width, int64_t hidden)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(check_size("width", width, INT32_MAX));
    FG_TRY(check_size("hidden", hidden, INT32_MAX));
    return build(out, (site){&(settings){.width = width, .hidden = hidden}, draw, init},
                 fg_run_swiglu, fill_swiglu);
}

fg_status fg_layer_causal_attention(fg_layer **out, fg_initializer *init, const settings *s)
{
    return build_new(out, init, s, fg_run_causal_attention, fill_attention);
}

fg_status fg_layer_decoder_block(fg_layer **out, fg_initializer *init, const settings *s)
{
    return build_new(out, init, s, fg_run_decoder_block, fill_block);
}

fg_status fg_layer_decoder(fg_layer **out, fg_initializer *init, const settings *s)
{
    return build_new(out, init, s, fg_run_decoder, fill_decoder);
}
