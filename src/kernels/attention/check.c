/* Checking a call, and putting it as a job. */
#include "src/base/base.h"
#include "src/kernels/attention/attention.h"

#include <inttypes.h>

enum { FEATURE, TOKEN, HEAD, BATCH };

/* These count axes from the last. */
static int64_t extent(const fg_tensor *t, int axis)
{
    return axis < t->shape.rank ? t->shape.extents[t->shape.rank - 1 - axis] : 1;
}

static int64_t stride(const fg_tensor *t, int axis)
{
    return axis < t->shape.rank ? t->strides[t->shape.rank - 1 - axis] : 0;
}

static int64_t broadcast_stride(const fg_tensor *t, int axis)
{
    return extent(t, axis) == 1 ? 0 : stride(t, axis);
}

fg_heads fg_heads_of(const fg_tensor *t)
{
    if (!t)
        return (fg_heads){0};
    return (fg_heads){t->data,
                      broadcast_stride(t, BATCH),
                      broadcast_stride(t, HEAD),
                      stride(t, TOKEN),
                      extent(t, FEATURE) == 1 ? 1 : stride(t, FEATURE),
                      t->dtype};
}

static fg_status enlist(fg_attention_call *c)
{
    const fg_scoring *s = c->scoring;
    const unsigned saved = c->is_backward ? FG_READ : FG_WRITTEN;
    fg_operands *r = &c->operands;
    fg_operands_add(r, "q", c->q, FG_READ);
    fg_operands_add(r, "k", c->k, FG_READ);
    fg_operands_add(r, "v", c->v, FG_READ);
    fg_operands_add(r, "output", c->output, saved);
    fg_operands_add(r, "statistics", c->statistics, saved | (c->is_backward ? 0 : FG_OPTIONAL));
    fg_operands_add(r, "cotangent", c->cotangent, c->is_backward ? FG_READ : FG_OPTIONAL);
    fg_operands_add(r, "grad_q", c->grad_q, FG_OPTIONAL | FG_WRITTEN);
    fg_operands_add(r, "grad_k", c->grad_k, FG_OPTIONAL | FG_WRITTEN);
    fg_operands_add(r, "grad_v", c->grad_v, FG_OPTIONAL | FG_WRITTEN);
    fg_operands_add(r, "key_mask", s->key_mask, FG_OPTIONAL | FG_ANY_TYPE);
    fg_operands_add(r, "query_offsets", s->query_offsets, FG_OPTIONAL | FG_ANY_TYPE);
    c->callee = (fg_callee){s->f, FG_SCORE_INPUTS, s->n_inputs, s->inputs, c->grads};
    FG_TRY(fg_operands_add_callee(r, "score callback", &c->callee, FG_READ));
    return fg_operands_check(r);
}

static fg_status mismatch(const fg_attention_call *c, fg_status status, const char *reason)
{
    return FG_FAIL(status, "q, k and v have shapes %s, %s and %s, but %s",
                   fg_describe(&c->q->shape).text, fg_describe(&c->k->shape).text,
                   fg_describe(&c->v->shape).text, reason);
}

static fg_status check_operands(const fg_attention_call *c)
{
    const fg_tensor *q = c->q, *k = c->k, *v = c->v;
    const int rank = q->shape.rank;
    _Static_assert(FG_MAX_HEAD_SIZE == 256 && FG_MAX_TOKENS == 1 << 24, "as the messages say");
    if (rank < 2 || rank > 4 || k->shape.rank != rank || v->shape.rank != rank)
        return mismatch(c, FG_ERR_SHAPE,
                        "all must be [batch, heads, tokens, size], or the last 2 or 3 of those");
    if (extent(k, BATCH) != extent(q, BATCH) || extent(v, BATCH) != extent(q, BATCH))
        return mismatch(c, FG_ERR_SHAPE, "the batch sizes must match");
    if (extent(k, FEATURE) != extent(q, FEATURE))
        return mismatch(c, FG_ERR_SHAPE, "the head sizes of q and k must match");
    if (extent(k, HEAD) != extent(v, HEAD) || extent(k, TOKEN) != extent(v, TOKEN))
        return mismatch(c, FG_ERR_SHAPE, "k and v must have the same heads and tokens");
    if (extent(k, HEAD) ? extent(q, HEAD) % extent(k, HEAD) : extent(q, HEAD))
        return mismatch(c, FG_ERR_SHAPE, "the heads of k and v must divide those of q");
    if (fg_greatest(extent(q, FEATURE), extent(v, FEATURE)) > FG_MAX_HEAD_SIZE)
        return mismatch(c, FG_ERR_LIMIT, "the limit of a head's size is 256");
    if (fg_greatest(extent(q, TOKEN), extent(k, TOKEN)) > FG_MAX_TOKENS)
        return mismatch(c, FG_ERR_LIMIT, "the limit of tokens is 2^24");
    return FG_OK;
}

static fg_status check_results(const fg_attention_call *c)
{
    fg_shape output = c->q->shape, statistics = output;
    output.extents[output.rank - 1] = extent(c->v, FEATURE);
    statistics.extents[output.rank - 1] = 2;
    FG_TRY(fg_require_shape("output", c->output, &output, "of q with the head size of v"));
    FG_TRY(fg_require_shape("statistics", c->statistics, &statistics,
                            "of q with two numbers for each query"));
    FG_TRY(fg_require_shape("cotangent", c->cotangent, &output, "of the output"));
    FG_TRY(fg_require_shape("grad_q", c->grad_q, &c->q->shape, "of q"));
    FG_TRY(fg_require_shape("grad_k", c->grad_k, &c->k->shape, "of k"));
    FG_TRY(fg_require_shape("grad_v", c->grad_v, &c->v->shape, "of v"));
    if (c->statistics && c->statistics->dtype != c->operands.dtype)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "statistics is %s, but must be %s: it is f64 if any other tensor of the "
                       "call is, a callback's inputs included, and else f32",
                       fg_dtype_name(c->statistics->dtype), fg_dtype_name(c->operands.dtype));
    return FG_OK;
}

static bool is_per_batch(const fg_attention_call *c, const fg_tensor *t, int axis)
{
    return t->shape.rank <= axis + 1 &&
           (extent(t, axis) == 1 || extent(t, axis) == extent(c->q, BATCH));
}

static fg_status check_scoring(const fg_attention_call *c)
{
    const fg_scoring *s = c->scoring;
    const fg_tensor *mask = s->key_mask, *offsets = s->query_offsets;
    if (s->window < 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "the window is negative (%" PRId64 ")", s->window);
    if (!isfinite(s->scale))
        return FG_FAIL(FG_ERR_ARGUMENT, "the scale is not finite");
    if (mask && mask->dtype != FG_BOOL && mask->dtype != FG_U8)
        return FG_FAIL(FG_ERR_ARGUMENT, "key_mask is %s, but must be bool or u8",
                       fg_dtype_name(mask->dtype));
    if (mask && (!is_per_batch(c, mask, 1) || extent(mask, 0) != extent(c->k, TOKEN)))
        return FG_FAIL(FG_ERR_SHAPE,
                       "key_mask has shape %s, but must be [batch, keys] or [keys], where batch "
                       "is %" PRId64 " and keys is %" PRId64 "%s",
                       fg_describe(&mask->shape).text, extent(c->k, BATCH), extent(c->k, TOKEN),
                       c->k->shape.rank == 3 ? ": three axes are [heads, tokens, size]" : "");
    if (offsets && offsets->dtype != FG_I32 && offsets->dtype != FG_I64)
        return FG_FAIL(FG_ERR_ARGUMENT, "query_offsets is %s, but must be i32 or i64",
                       fg_dtype_name(offsets->dtype));
    if (offsets && !is_per_batch(c, offsets, 0))
        return FG_FAIL(FG_ERR_SHAPE,
                       "query_offsets has shape %s, but must be [batch] or [] for q of shape %s",
                       fg_describe(&offsets->shape).text, fg_describe(&c->q->shape).text);
    return FG_OK;
}

static fg_attention_job job_of(const fg_attention_call *c)
{
    const fg_scoring *s = c->scoring;
    const fg_tensor *mask = s->key_mask, *offsets = s->query_offsets;
    const int64_t reach = s->window ? fg_least(s->window - 1, FG_FAR_AWAY) : FG_FAR_AWAY;
    const int64_t size = extent(c->q, FEATURE);
    fg_attention_job job = {
        fg_heads_of(c->q),
        fg_heads_of(c->k),
        fg_heads_of(c->v),
        fg_heads_of(c->output),
        fg_heads_of(c->statistics),
        fg_heads_of(c->cotangent),
        fg_heads_of(c->grad_q),
        fg_heads_of(c->grad_k),
        fg_heads_of(c->grad_v),
        .batches = extent(c->q, BATCH),
        .heads = extent(c->q, HEAD),
        .kv_heads = extent(c->k, HEAD),
        .queries = extent(c->q, TOKEN),
        .keys = extent(c->k, TOKEN),
        .size = size,
        .value_size = extent(c->v, FEATURE),
        .before = reach,
        .after = s->causal ? 0 : reach,
        .scale = s->scale != 0 ? s->scale : 1 / sqrt((double)fg_greatest(size, 1)),
        .is_backward = c->is_backward,
        .has_callback = s->f != NULL,
    };
    if (mask)
        job.key_mask = (fg_heads){mask->data, broadcast_stride(mask, 1), .token = stride(mask, 0),
                                  .dtype = FG_BOOL};
    if (offsets)
        job.query_offsets =
            (fg_heads){offsets->data, broadcast_stride(offsets, 0), .dtype = offsets->dtype};
    return job;
}

fg_status fg_attention_check(fg_attention_call *c)
{
    static const fg_scoring defaults = FG_SCORING_INIT;
    c->scoring = c->scoring ? c->scoring : &defaults;
    FG_TRY(fg_check_struct_size("scoring", c->scoring->size, sizeof defaults, "FG_SCORING_INIT"));
    FG_TRY(enlist(c));
    FG_TRY(check_operands(c));
    FG_TRY(check_results(c));
    FG_TRY(check_scoring(c));
    c->job = job_of(c);
    return FG_OK;
}
