/* Attention, and the rotary positions and softmax that go with it. */
#include "src/autograd/ops/builtin.h"

#include <fusegrad/softmax.h>

#include <math.h>
#include <stdlib.h>

/* Scratch whose axes lie in memory in the order of `model`'s. Heads are usually a transposed view
 * of [batch, tokens, heads, size], and a result in that order is transposed back without a copy. */
static fg_status scratch_like(fg_tensor **out, fg_op_call *call, const fg_tensor *model,
                              const fg_shape *shape)
{
    int64_t strides[FG_MAX_RANK];
    const int last = shape->rank - 1;
    fg_tensor *packed;
    FG_TRY(fg_scratch_shaped(&packed, call, model->dtype, shape));
    for (int axis = 0; axis <= last; axis++) {
        strides[axis] = axis < last ? shape->extents[last] : 1;
        for (int other = 0; axis < last && other < last; other++) {
            const int64_t own = llabs(model->strides[axis]), its = llabs(model->strides[other]);
            if (its < own || (its == own && other > axis))
                strides[axis] *= shape->extents[other];
        }
    }
    return fg_op_view(out, call, packed, 0, shape->rank, shape->extents, strides);
}

/* Where a gradient is to be written, or NULL if it is not wanted. */
static fg_status gradient_like(fg_tensor **out, fg_op_call *call, int input)
{
    const fg_tensor *t = call->inputs[input];
    *out = call->grads[input];
    return *out && !fg_tensor_is_packed(t) ? scratch_like(out, call, t, &t->shape) : FG_OK;
}

static fg_status hand_on(fg_op_call *call, int input, fg_tensor *gradient)
{
    return gradient == call->grads[input] ? FG_OK : fg_op_set_gradient(call, input, gradient);
}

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
    FG_TRY(scratch_like(&output, call, q, &shape));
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
        FG_TRY(gradient_like(&grads[i], call, i));
    FG_TRY(fg_attention_vjp(call->inputs[Q], call->inputs[K], call->inputs[V], &scoring,
                            call->outputs[0], call->outputs[1], call->cotangents[0], grads[Q],
                            grads[K], grads[V], call->grads + SCORE_INPUTS, call->options));
    for (int i = Q; i <= V; i++)
        FG_TRY(hand_on(call, i, grads[i]));
    return FG_OK;
}

/* Rotary positions. Further outputs save the cosines and sines, which all heads share. */

typedef struct rope {
    fg_rope_layout layout;
    double base;
    int64_t offset;
} rope;

enum { ROTATED, COSINES, SINES };

static fg_status infer_rope(fg_op_call *call)
{
    const rope *r = call->attributes;
    const fg_tensor *x = call->inputs[0];
    const int last = x->shape.rank - 1;
    if (last < 1 || x->shape.extents[last] % 2 || !fg_is_floating(x->dtype))
        return FG_FAIL(FG_ERR_SHAPE,
                       "x is %s %s, but must be a floating [..., tokens, size] of even size",
                       fg_dtype_name(x->dtype), fg_describe(&x->shape).text);
    if (!(r->base > 0) || (r->layout != FG_ROPE_HALVES && r->layout != FG_ROPE_INTERLEAVED))
        return FG_FAIL(FG_ERR_ARGUMENT, "the base (%g) must be positive, and the layout (%d) known",
                       r->base, (int)r->layout);
    const fg_shape angles = {2, {x->shape.extents[last - 1], x->shape.extents[last] / 2}};
    fg_tensor *rotated;
    FG_TRY(scratch_like(&rotated, call, x, &x->shape));
    FG_TRY(fg_op_add_tensor(call, rotated));
    FG_TRY(fg_add_shaped(call, fg_summing_type(call), &angles));
    return fg_add_shaped(call, fg_summing_type(call), &angles);
}

/* The angle is an output so that the call computes in f64: f32 is 0.004 off by token 100,000. */
static void angles(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr pairs = in[0], log_base = in[1], offset = in[2], i = fg_index(pairs);
    const fg_expr frequency = fg_exp(fg_mul(fg_neg(log_base), fg_div(fg_int_mod(i, pairs), pairs)));
    out[0] = fg_mul(fg_add(fg_int_div(i, pairs), offset), frequency);
    out[1] = fg_cos(out[0]);
    out[2] = fg_sin(out[0]);
}

static void rotation(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr a = in[0], b = in[1], cosine = in[2], sine = fg_mul(in[3], in[4]);
    out[0] = fg_sub(fg_mul(a, cosine), fg_mul(b, sine));
    out[1] = fg_add(fg_mul(b, cosine), fg_mul(a, sine));
}

static fg_status split_pairs(fg_tensor halves[2], fg_tensor *x, fg_rope_layout layout)
{
    fg_tensor half = fg_tensor_alias(x);
    const int last = x->shape.rank - 1;
    half.shape.extents[last] /= 2;
    half.strides[last] *= layout == FG_ROPE_HALVES ? 1 : 2;
    const int64_t gap =
        x->strides[last] * (layout == FG_ROPE_HALVES ? half.shape.extents[last] : 1);
    for (int i = 0; i < 2; i++)
        FG_TRY(fg_tensor_transient_view(&halves[i], x, i * gap, last + 1, half.shape.extents,
                                        half.strides));
    return FG_OK;
}

static fg_status rotate(fg_op_call *call, fg_tensor *to, fg_tensor *from, double direction)
{
    static fg_formula formula = {5, 2, .many = rotation};
    const rope *r = call->attributes;
    fg_tensor in[2], out[2];
    FG_TRY(split_pairs(in, from, r->layout));
    FG_TRY(split_pairs(out, to, r->layout));
    return fg_formula_map(&formula,
                          FG_TENSORS(&in[0], &in[1], call->outputs[COSINES], call->outputs[SINES],
                                     FG_NUMBER(direction)),
                          FG_TENSORS(&out[0], &out[1]), call->options);
}

static fg_status run_rope(fg_op_call *call)
{
    static fg_formula formula = {3, 3, .many = angles};
    const rope *r = call->attributes;
    const fg_shape *shape = &call->outputs[COSINES]->shape;
    fg_tensor *exact;
    FG_TRY(fg_scratch_shaped(&exact, call, FG_F64, shape));
    FG_TRY(fg_formula_map(&formula,
                          FG_TENSORS(FG_NUMBER((double)shape->extents[1]), FG_NUMBER(log(r->base)),
                                     FG_NUMBER((double)r->offset)),
                          FG_TENSORS(exact, call->outputs[COSINES], call->outputs[SINES]), NULL));
    return rotate(call, call->outputs[ROTATED], call->inputs[0], 1);
}

static fg_status pull_back_rope(fg_op_call *call)
{
    fg_tensor *gradient;
    FG_TRY(gradient_like(&gradient, call, 0));
    FG_TRY(rotate(call, gradient, call->cotangents[ROTATED], -1));
    return hand_on(call, 0, gradient);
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

enum { ATTENTION, ROPE, SOFTMAX, LOG_SOFTMAX };

const fg_operation fg_attention_operations[] = {
    [ATTENTION] =
        FG_BUILTIN("attention", FG_ANY_INPUTS, FG_WITH_FUNCTION(attention),
                   .infer = infer_attention, .kernel = run_attention, .vjp = pull_back_attention),
    [ROPE] = FG_BUILTIN("rope", 1, .attribute_bytes = sizeof(rope), .infer = infer_rope,
                        .kernel = run_rope, .vjp = pull_back_rope),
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

fg_var fg_var_rope(fg_var x, fg_rope_layout layout, double base, int64_t offset)
{
    const rope attributes = {layout, base, offset};
    return FG_RUN(fg_attention_operations[ROPE], &attributes, x);
}

fg_var fg_var_softmax(fg_var x)
{
    return FG_RUN(fg_attention_operations[SOFTMAX], NULL, x);
}

fg_var fg_var_log_softmax(fg_var x)
{
    return FG_RUN(fg_attention_operations[LOG_SOFTMAX], NULL, x);
}
