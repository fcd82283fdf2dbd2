/* Attention and softmax. */
#include "src/kernels/attention/attention.h"
#include "src/autograd/ops/builtin.h"

#include <fusegrad/softmax.h>

/* Attention. The callback's own inputs follow these, and then any mask and offsets. */

enum { Q, K, V, SCORE_INPUTS };

typedef struct attention {
    const fg_function *f;
    bool causal, has_mask, has_offsets;
    int64_t window;
    double scale;
} attention;

static fg_scoring scoring_of(const fg_op_call *call)
{
    const attention *a = call->attributes;
    const int end = call->n_inputs - a->has_mask - a->has_offsets;
    return (fg_scoring){sizeof(fg_scoring),
                        a->causal,
                        a->window,
                        a->scale,
                        a->has_mask ? call->inputs[end] : NULL,
                        a->has_offsets ? call->inputs[call->n_inputs - 1] : NULL,
                        a->f,
                        end - SCORE_INPUTS,
                        call->inputs + SCORE_INPUTS};
}

/* The kernel checks the rest. A second output saves the statistics for backward. */
static fg_status infer_attention(fg_op_call *call)
{
    if (scoring_of(call).n_inputs < 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "it takes at least q, k and v");
    const fg_tensor *q = call->inputs[Q], *v = call->inputs[V];
    fg_shape shape = q->shape;
    fg_tensor *output;
    if (shape.rank < 2 || v->shape.rank != shape.rank)
        return FG_FAIL(FG_ERR_SHAPE,
                       "q and v have shapes %s and %s, but both must be [..., tokens, size]",
                       fg_describe(&shape).text, fg_describe(&v->shape).text);
    shape.extents[shape.rank - 1] = v->shape.extents[shape.rank - 1];
    FG_TRY(fg_scratch_like(&output, call, q, &shape));
    FG_TRY(fg_op_add_tensor(call, output));
    shape.extents[shape.rank - 1] = 2;
    return fg_is_any_differentiated(call) ? fg_add_shaped(call, fg_summing_type(call), &shape)
                                          : FG_OK;
}

static fg_status run_attention(fg_op_call *call)
{
    const fg_scoring scoring = scoring_of(call);
    return fg_attention(call->inputs[Q], call->inputs[K], call->inputs[V], &scoring,
                        call->outputs[0], call->n_outputs > 1 ? call->outputs[1] : NULL,
                        call->options);
}

static fg_status pull_back_attention(fg_op_call *call)
{
    const fg_scoring scoring = scoring_of(call);
    fg_tensor *grads[SCORE_INPUTS];
    for (int i = Q; i <= V; i++)
        FG_TRY(fg_gradient_like(&grads[i], call, i));
    FG_TRY(fg_attention_vjp(call->inputs[Q], call->inputs[K], call->inputs[V], &scoring,
                            call->outputs[0], call->outputs[1], call->cotangents[0], grads[Q],
                            grads[K], grads[V], call->grads + SCORE_INPUTS, call->options));
    for (int i = Q; i <= V; i++)
        FG_TRY(fg_hand_on(call, i, grads[i]));
    return FG_OK;
}

/* Attention over a cache. What the attributes point to is used only while the kernel runs. */

typedef struct cached {
    fg_kv_cache *cache;
    int block;
    const fg_scoring *scoring;
} cached;

static fg_status infer_cached(fg_op_call *call)
{
    const fg_tensor *q = call->inputs[Q];
    fg_tensor *output;
    FG_TRY(fg_scratch_like(&output, call, q, &q->shape));
    return fg_op_add_tensor(call, output);
}

static fg_status run_cached(fg_op_call *call)
{
    const cached *c = call->attributes;
    const fg_shape *k = &call->inputs[K]->shape;
    FG_TRY(fg_kv_cache_append(c->cache, c->block, call->inputs[K], call->inputs[V]));
    const fg_status status = fg_kv_cache_attend(c->cache, c->block, call->inputs[Q], c->scoring,
                                                call->outputs[0], call->options);
    if (status != FG_OK)
        c->cache->lengths[c->block] -= k->extents[k->rank - 2];
    return status;
}

/* Softmax. An operation with a `user` takes the logarithm. */

static fg_status infer_softmax(fg_op_call *call)
{
    return fg_add_shaped(call, fg_widest_type(call), &call->inputs[0]->shape);
}

static fg_status run_softmax(fg_op_call *call)
{
    return (call->user ? fg_log_softmax : fg_softmax)(call->inputs[0], call->outputs[0],
                                                      call->options);
}

static fg_status pull_back_softmax(fg_op_call *call)
{
    return (call->user ? fg_log_softmax_vjp : fg_softmax_vjp)(call->outputs[0], call->cotangents[0],
                                                              call->grads[0], call->options);
}

enum { ATTENTION, CACHED, SOFTMAX, LOG_SOFTMAX };

const fg_operation fg_attention_operations[] = {
    [ATTENTION] =
        FG_BUILTIN("attention", FG_ANY_INPUTS, FG_WITH_FUNCTION(attention),
                   .infer = infer_attention, .kernel = run_attention, .vjp = pull_back_attention),
    [CACHED] = FG_BUILTIN("cached_attention", 3, .attribute_bytes = sizeof(cached),
                          .infer = infer_cached, .kernel = run_cached),
    [SOFTMAX] = FG_BUILTIN("softmax", 1, .infer = infer_softmax, .kernel = run_softmax,
                           .vjp = pull_back_softmax),
    [LOG_SOFTMAX] = FG_BUILTIN("log_softmax", 1, .infer = infer_softmax, .kernel = run_softmax,
                               .vjp = pull_back_softmax, .user = "log"),
    {0},
};

static fg_status check_scoring(const fg_scoring *s, const fg_var *score_inputs)
{
    FG_TRY(fg_check_struct_size("scoring", s->size, sizeof *s, "FG_SCORING_INIT"));
    FG_TRY(fg_check_count("inputs of a callback", s->n_inputs, FG_MAX_SPLICED_INPUTS));
    if (s->n_inputs > 0 && !score_inputs && !s->inputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "scoring->inputs and score_inputs are both NULL");
    return FG_OK;
}

fg_var fg_var_attention(fg_var q, fg_var k, fg_var v, const fg_scoring *scoring,
                        const fg_var *score_inputs)
{
    const fg_scoring *s = scoring ? scoring : &(fg_scoring)FG_SCORING_INIT;
    const fg_status status = check_scoring(s, score_inputs);
    if (status != FG_OK)
        return fg_tape_refuse(q.tape, status);

    fg_var inputs[SCORE_INPUTS + FG_MAX_SPLICED_INPUTS + 2] = {q, k, v};
    int count = SCORE_INPUTS;
    for (int i = 0; i < s->n_inputs; i++)
        inputs[count++] = score_inputs ? score_inputs[i] : fg_var_input(q.tape, s->inputs[i]);
    if (s->key_mask)
        inputs[count++] = fg_var_input(q.tape, s->key_mask);
    if (s->query_offsets)
        inputs[count++] = fg_var_input(q.tape, s->query_offsets);
    return fg_run_on(
        &fg_attention_operations[ATTENTION], count, inputs,
        &(attention){s->f, s->causal, s->key_mask, s->query_offsets, s->window, s->scale});
}

fg_var fg_var_cached_attention(fg_var q, fg_var k, fg_var v, fg_kv_cache *cache, int block,
                               const fg_scoring *scoring)
{
    const cached attributes = {cache, block, scoring};
    return FG_RUN(fg_attention_operations[CACHED], &attributes, q, k, v);
}

fg_var fg_var_softmax(fg_var x)
{
    return FG_RUN(fg_attention_operations[SOFTMAX], NULL, x);
}

fg_var fg_var_log_softmax(fg_var x)
{
    return FG_RUN(fg_attention_operations[LOG_SOFTMAX], NULL, x);
}
