/* What all of the CPU's attention shares: which keys are seen, and weights from scores. */
#include "src/kernels/attention/job.h"
#include "src/kernels/cpu/matrix.h"

/* A head's tokens are its lines. */
INLINE matrix head_of(const fg_heads *t, i64 batch, i64 head, i64 token)
{
    const i64 offset = batch * t->batch + head * t->head + token * t->token;
    return (matrix){(char *)t->data + offset * bytes_of(t->dtype), t->token, t->feature, t->dtype};
}

static i64 first_position(const fg_attention_job *job, i64 batch)
{
    const fg_heads *t = &job->query_offsets;
    if (!t->data)
        return job->keys - job->queries;
    const i64 offset = t->dtype == FG_I32 ? ((const int *)t->data)[batch * t->batch]
                                          : ((const i64 *)t->data)[batch * t->batch];
    return FG_CLAMP_OFFSET(offset);
}

INLINE int is_padding(const fg_attention_job *job, i64 batch, i64 key)
{
    const fg_heads *t = &job->key_mask;
    return t->data && !((const char *)t->data)[batch * t->batch + key * t->token];
}

typedef struct range {
    i64 first, end;
} range;

/* Those of `keys` that are within reach of some of `count` queries. */
INLINE range within_reach(const fg_attention_job *job, range keys, i64 position, i64 count)
{
    return (range){greatest(keys.first, position - job->before),
                   least(keys.end, position + count + job->after)};
}

static range without_padded_ends(const fg_attention_job *job, i64 batch, range keys)
{
    while (keys.first < keys.end && is_padding(job, batch, keys.first))
        keys.first++;
    while (keys.first < keys.end && is_padding(job, batch, keys.end - 1))
        keys.end--;
    return keys;
}

static void begin_callback(struct splice *callback, const fg_task_site *site, i64 batch, i64 head)
{
    if (HAS_CALLBACK)
        splice_begin(callback, site->bindings, (i64[]){0, 0, head, batch}, 4,
                     (real[]){splat(0), splat((scalar)batch), splat((scalar)head)});
}

/* exp(x) for x <= 0, but 0 where that is too small to count: products with it would be subnormal,
 * and slow. That also spares the scaling its care for the ends of the range. */
INLINE real weight_of(real x)
{
    return fg_where(fg_lt(x, splat(BY_PRECISION(-60, -600))), splat(0), fg_normal_exp(x, splat(0)));
}

/* What to subtract from scores whose greatest is `top`, which is -inf while all are masked. */
INLINE real base_of(real top)
{
    return at_least(top, splat(-LARGEST));
}

INLINE mask is_zero(real x)
{
    return fg_eq(x, splat(0));
}

INLINE real inverse_or_zero(real sum)
{
    return fg_where(is_zero(sum), sum, 1 / sum);
}
