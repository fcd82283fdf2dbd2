/* Attention, softmax(scale * q·kᵀ)·v, in memory that is linear in the sequence length.
 *
 *     q           [batch, heads,    queries, size]
 *     k           [batch, kv_heads, keys,    size]
 *     v           [batch, kv_heads, keys,    value_size]
 *     output      [batch, heads,    queries, value_size]
 *     statistics  [batch, heads,    queries, 2]
 *
 * All may lack the first axis, or the first two. They may have any strides and floating types, but
 * `statistics` is f64 if any tensor is, and else f32. Consecutive heads share a key head, so
 * kv_heads must divide heads.
 *
 * A query that sees no key gives zeros and zero gradients. A key or value that no query sees is as
 * good as absent, even if it is NaN, and has a gradient of zero. */
#ifndef FUSEGRAD_ATTENTION_H
#define FUSEGRAD_ATTENTION_H

#include <fusegrad/call.h>

/** The first inputs of a score callback. All but the score are whole numbers. */
enum {
    FG_SCORE, /**< scale * q·k */
    FG_SCORE_BATCH,
    FG_SCORE_HEAD,  /**< of the query */
    FG_SCORE_QUERY, /**< its position among the keys */
    FG_SCORE_KEY,
    FG_SCORE_INPUTS, /**< the callback's own follow from here */
};

/** Which keys a query sees, and how it scores them. Start from FG_SCORING_INIT. */
typedef struct fg_scoring {
    uint32_t size;
    bool causal;    /**< a query sees no key after its position */
    int64_t window; /**< unless 0, it sees only keys fewer than this many positions away */
    double scale;   /**< 0 means 1 / sqrt(size) */

    /** Optional bool or u8 [batch, keys] or [keys]: 0 for padding, which no query sees. */
    fg_tensor *key_mask;

    /**
     * Optional i32 or i64 [batch], or a scalar: the first query's position among the keys. Without
     * it, the last query is at the last key. For a cache, it is the number of earlier tokens. It is
     * clamped to ±2^28.
     */
    fg_tensor *query_offsets;

    /**
     * Optional: gives the score to use instead, or -inf to mask it. It has no row operations. Its
     * own `inputs` broadcast to [batch, heads, queries, keys], or are tables.
     */
    const fg_function *f;
    int n_inputs;
    fg_tensor *const *inputs;
} fg_scoring;

/* clang-format off */
#define FG_SCORING_INIT {sizeof(fg_scoring), false, 0, 0, NULL, NULL, NULL, 0, NULL}
/* clang-format on */

/**
 * A NULL `scoring` means the defaults. `statistics` is for fg_attention_vjp(), and may be NULL. For
 * each query it gets two numbers whose sum is the logsumexp of its scores: both -inf if it has
 * none.
 */
FG_API fg_status fg_attention(fg_tensor *q, fg_tensor *k, fg_tensor *v, const fg_scoring *scoring,
                              fg_tensor *output, fg_tensor *statistics, const fg_options *options);

/**
 * The gradients of the sum of `cotangent * output`, from what fg_attention() wrote.
 *
 * Each has the shape of what it belongs to, and what is NULL is not computed. `grads` has an entry
 * for each of the callback's own inputs. Asking for any of those takes memory for all the scores.
 */
FG_API fg_status fg_attention_vjp(fg_tensor *q, fg_tensor *k, fg_tensor *v,
                                  const fg_scoring *scoring, fg_tensor *output,
                                  fg_tensor *statistics, fg_tensor *cotangent, fg_tensor *grad_q,
                                  fg_tensor *grad_k, fg_tensor *grad_v, fg_tensor *const *grads,
                                  const fg_options *options);

FG_API fg_status fg_prepare_attention(fg_call **out, fg_tensor *q, fg_tensor *k, fg_tensor *v,
                                      const fg_scoring *scoring, fg_tensor *output,
                                      fg_tensor *statistics, const fg_options *options);
FG_API fg_status fg_prepare_attention_vjp(fg_call **out, fg_tensor *q, fg_tensor *k, fg_tensor *v,
                                          const fg_scoring *scoring, fg_tensor *output,
                                          fg_tensor *statistics, fg_tensor *cotangent,
                                          fg_tensor *grad_q, fg_tensor *grad_k, fg_tensor *grad_v,
                                          fg_tensor *const *grads, const fg_options *options);

#endif
