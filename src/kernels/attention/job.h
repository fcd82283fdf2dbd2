/* One attention or its gradients, as the host and the kernels both see it.
 *
 * A callback's items have four axes: keys, queries, heads and batch. The kernel supplies its first
 * inputs, of which the batch and the head go to splice_begin(). It gives the score to use and,
 * going backward, its slope in the raw score. A score of -inf is masked. */
#ifndef FG_KERNELS_ATTENTION_JOB_H
#define FG_KERNELS_ATTENTION_JOB_H

/* A tensor and its strides in elements. If it was not given, its data is null. */
typedef struct fg_heads {
    void *data;
    long long batch, head, token, feature;
    int dtype;
} fg_heads;

typedef struct fg_attention_job {
    fg_heads q, k, v, output;
    fg_heads statistics; /* Each query has its top score, then log(sum(exp(score - top))). */
    fg_heads cotangent, grad_q, grad_k, grad_v;

    /* For the gradients of a callback's own inputs. Both start zeroed, have the keys for features
     * and the type that the kernel computes in. Each visible score leaves its raw value in the one,
     * and the adjoint of what the callback made of it in the other. */
    fg_heads raw_scores, score_adjoints;

    fg_heads key_mask;      /* This has a byte for each batch and token. */
    fg_heads query_offsets; /* Each batch may have any number here, in place of keys - queries. */

    long long batches, heads, kv_heads, queries, keys, size, value_size;
    long long before, after; /* A query sees the keys from this far before it to this far after. */
    double scale;
    int is_backward, has_callback;
} fg_attention_job;

enum {
    FG_FAR_AWAY = 1 << 29,          /* In `before` or `after`, this stands for no bound. */
    FG_MAX_OFFSET = FG_FAR_AWAY / 2 /* Positions and their differences then fit an int. */
};

#define FG_CLAMP_OFFSET(x)                                                                         \
    ((x) > FG_MAX_OFFSET ? FG_MAX_OFFSET : (x) < -FG_MAX_OFFSET ? -FG_MAX_OFFSET : (x))

#endif
