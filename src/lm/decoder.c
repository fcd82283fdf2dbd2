/* Running a decoder and its parts. Residuals and the gate are applied in the products' epilogues.
 */
#include "src/lm/decoder.h"

#include "src/autograd/ops/builtin.h"
#include "src/kernels/attention/attention.h"
#include "src/nn/layer.h"
#include "src/runtime/call/formula.h"

#include <inttypes.h>

/* What all blocks share. */
typedef struct pass {
    const fg_decoder_settings *s;
    fg_scoring scoring;
    fg_rotations rotations;
    fg_kv_cache *cache;
    int block;
} pass;

typedef fg_var part(const fg_layer *layer, fg_var x, pass *p);

static fg_layer *child(const fg_layer *layer, int index)
{
    return layer->children.at[index].layer;
}

static fg_var through(const fg_layer *layer, int index, fg_var x)
{
    return fg_layer_forward(child(layer, index), x);
}

/* A linear child, and then `epilogue` with `other` unless that is FG_NO_VAR. */
static fg_var project(const fg_layer *layer, int index, fg_var x, fg_formula *epilogue,
                      fg_var other)
{
    const fg_function *f;
    if (!other.tape)
        return through(layer, index, x);
    const fg_status status = fg_formula_trace(&f, epilogue);
    return status == FG_OK
               ? fg_var_linear_then(x, fg_weight_for(child(layer, index), x), f, 1, &other)
               : fg_tape_refuse(x.tape, status);
}

FG_CALLBACK(gated, fg_mul(in[0], fg_silu(in[1])))

static fg_var swiglu(const fg_layer *layer, fg_var x, fg_var residual)
{
    static fg_formula gate = {2, 1, gated};
    const fg_var hidden = project(layer, FG_UP, x, &gate, through(layer, FG_GATE, x));
    return project(layer, FG_DOWN, hidden, &fg_sum_formula, residual);
}

static fg_var turned_heads(const fg_layer *layer, int index, fg_var x, int64_t heads, const pass *p)
{
    return fg_var_rotate(fg_split_heads(through(layer, index, x), heads), p->rotations,
                         p->s->rope_layout);
}

static fg_var attend(const fg_layer *layer, fg_var x, fg_var residual, const pass *p)
{
    const fg_var q = turned_heads(layer, FG_QUERY, x, p->s->heads, p);
    const fg_var k = turned_heads(layer, FG_KEY, x, p->s->kv_heads, p);
    const fg_var v = fg_split_heads(through(layer, FG_VALUE, x), p->s->kv_heads);
    const fg_var mixed = p->cache
                             ? fg_var_cached_attention(q, k, v, p->cache, p->block, &p->scoring)
                             : fg_var_attention(q, k, v, &p->scoring, NULL);
    return project(layer, FG_OUTPUT, fg_merge_heads(mixed, x), &fg_sum_formula, residual);
}

static fg_var attention(const fg_layer *layer, fg_var x, pass *p)
{
    return attend(layer, x, FG_NO_VAR, p);
}

static fg_var one_block(const fg_layer *layer, fg_var x, pass *p)
{
    x = attend(child(layer, FG_ATTENTION), through(layer, FG_FIRST_NORM, x), x, p);
    return swiglu(child(layer, FG_PERCEPTRON), through(layer, FG_SECOND_NORM, x), x);
}

static fg_var blocks(const fg_layer *layer, fg_var x, pass *p)
{
    for (p->block = 0; p->block < p->s->blocks; p->block++)
        x = one_block(child(layer, p->block), x, p);
    return x;
}

static fg_var run_part(part *run, const fg_layer *layer, int n_inputs, const fg_var *inputs,
                       fg_kv_cache *cache, int first_block)
{
    const fg_decoder_settings *s = layer->user;
    const fg_var x = inputs[0];
    pass p = {s, {sizeof(fg_scoring), .causal = true}, .cache = cache, .block = first_block};
    fg_status status = fg_tape_check(x.tape, x);
    if (status == FG_OK)
        status = fg_check_sequences(x, s->width);
    if (status == FG_OK)
        status = fg_key_mask_of(&p.scoring.key_mask, n_inputs, inputs);
    if (status != FG_OK)
        return fg_tape_refuse(x.tape, status);
    p.rotations = fg_var_rotations(x.tape, &(fg_angles){cache ? cache->lengths[first_block] : 0,
                                                        fg_var_extent(x, -2), s->head_size,
                                                        fg_tensor_dtype(fg_var_tensor(x)),
                                                        s->rope_base, s->rope_scaling});
    return run(layer, x, &p);
}

static fg_var embed(const fg_layer *layer, fg_var tokens)
{
    /* On a GPU, a bad index that is reported here is an earlier call's. */
    const fg_tensor *ids = fg_var_tensor(tokens);
    const bool reports_own = ids && !(ids->device && ids->device->mailbox);
    const fg_var x = through(layer, FG_EMBEDDING, tokens);
    if (reports_own && fg_tape_status(x.tape) == FG_ERR_INDEX)
        fg_tape_explain(x.tape, "a token id is outside the vocabulary of %" PRId64,
                        ((const fg_decoder_settings *)layer->user)->vocabulary);
    return x;
}

static fg_var trunk(const fg_layer *layer, fg_var tokens, fg_var key_mask, fg_kv_cache *cache)
{
    const fg_decoder_settings *s = layer->user;
    const fg_tensor *t = fg_var_tensor(tokens);
    if (t && (t->shape.rank < 1 || t->shape.rank > 2))
        return fg_tape_fail(tokens.tape, FG_ERR_SHAPE,
                            "the tokens have shape %s, but must be [batch, tokens] or [tokens]",
                            fg_describe(&t->shape).text);
    const fg_var inputs[] = {fg_var_cast(embed(layer, tokens), s->activations), key_mask};
    return through(layer, FG_LAST_NORM,
                   run_part(blocks, child(layer, FG_BLOCKS), 2, inputs, cache, 0));
}

/* As layers */

fg_var fg_run_swiglu(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)n_inputs;
    (void)user;
    return swiglu(layer, inputs[0], FG_NO_VAR);
}

fg_var fg_run_causal_attention(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    return run_part(attention, layer, n_inputs, inputs, NULL, 0);
}

fg_var fg_run_decoder_block(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    return run_part(one_block, layer, n_inputs, inputs, NULL, 0);
}

fg_var fg_run_blocks(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    return run_part(blocks, layer, n_inputs, inputs, NULL, 0);
}

fg_var fg_run_trunk(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    return trunk(layer, inputs[0], n_inputs > 1 ? inputs[1] : FG_NO_VAR, NULL);
}

fg_var fg_run_decoder(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    return through(layer, FG_HEAD, fg_layer_apply(child(layer, FG_TRUNK), n_inputs, inputs));
}

fg_var fg_layer_forward_cached(fg_layer *layer, fg_var x, fg_var key_mask, fg_kv_cache *cache,
                               int block)
{
    if (!layer ||
        (layer->forward != fg_run_causal_attention && layer->forward != fg_run_decoder_block))
        return fg_tape_fail(x.tape, FG_ERR_ARGUMENT,
                            "only causal attention and decoder blocks take a cache");
    const fg_status status = fg_kv_cache_check(cache, block);
    return status == FG_OK
               ? run_part(layer->forward == fg_run_decoder_block ? one_block : attention, layer, 2,
                          (fg_var[]){x, key_mask}, cache, block)
               : fg_tape_refuse(x.tape, status);
}

/* A whole model */

fg_status fg_check_decoder(const fg_layer *model)
{
    return model && model->forward == fg_run_decoder
               ? FG_OK
               : FG_FAIL(FG_ERR_ARGUMENT,
                         "the model is not from fg_layer_decoder() or fg_decoder_load()");
}

fg_status fg_decoder_describe(const fg_layer *model, fg_decoder_settings *settings)
{
    FG_TRY(fg_check_decoder(model));
    FG_REQUIRE(settings);
    FG_TRY(fg_check_struct_size("settings", settings->size, sizeof *settings, "FG_DECODER_INIT"));
    *settings = *(const fg_decoder_settings *)model->user;
    return FG_OK;
}

fg_status fg_decoder_cache(fg_kv_cache **out, const fg_layer *model, int64_t batch, int64_t tokens)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_check_decoder(model));
    const fg_decoder_settings *s = model->user;
    return fg_kv_cache_create(out, model->parameters.at[0]->device, s->activations, (int)s->blocks,
                              (int64_t[]){batch, s->kv_heads, tokens, s->head_size});
}

/* Its other sizes are checked as each block appends. */
static fg_status check_cache(const fg_layer *model, const fg_kv_cache *cache)
{
    FG_TRY(fg_check_decoder(model));
    const int64_t wanted = ((const fg_decoder_settings *)model->user)->blocks;
    if (cache && cache->n_blocks != wanted)
        return FG_FAIL(FG_ERR_SHAPE, "the cache has %d blocks, but the model has %" PRId64,
                       cache->n_blocks, wanted);
    for (int i = 1; cache && i < cache->n_blocks; i++) {
        if (cache->lengths[i] != cache->lengths[0])
            return FG_FAIL(FG_ERR_ARGUMENT, "the cache's blocks differ in length: truncate it");
    }
    return FG_OK;
}

fg_var fg_decoder_states(fg_layer *model, fg_var tokens, fg_var key_mask, fg_kv_cache *cache)
{
    const fg_status status = check_cache(model, cache);
    if (status != FG_OK)
        return fg_tape_refuse(tokens.tape, status);
    const int64_t length = fg_kv_cache_length(cache);
    const fg_var states = trunk(child(model, FG_TRUNK), tokens, key_mask, cache);
    if (cache && !fg_var_tensor(states))
        fg_kv_cache_truncate(cache, length);
    return states;
}

fg_var fg_decoder_logits(fg_layer *model, fg_var states)
{
    const fg_status status = fg_check_decoder(model);
    return status == FG_OK ? through(model, FG_HEAD, states) : fg_tape_refuse(states.tape, status);
}

fg_var fg_decoder_loss(fg_layer *model, fg_var tokens, fg_var labels)
{
    const fg_var states = fg_decoder_states(model, tokens, FG_NO_VAR, NULL);
    if (!fg_var_tensor(states))
        return states;
    return fg_var_linear_cross_entropy(states, fg_weight_for(child(model, FG_HEAD), states), labels,
                                       FG_MEAN);
}
