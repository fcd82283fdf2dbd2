/* A key-value cache: for each block of a model, the keys and values of the tokens so far.
 *
 * It is for one thread at a time. A longer context compiles and allocates nothing. */
#ifndef FUSEGRAD_KV_CACHE_H
#define FUSEGRAD_KV_CACHE_H

#include <fusegrad/attention.h>

typedef struct fg_kv_cache fg_kv_cache;

/** `shape` is that of a block's keys, and its values, when full: [batch, kv_heads, tokens, size].
 */
FG_API fg_status fg_kv_cache_create(fg_kv_cache **out, fg_device *device, fg_dtype dtype,
                                    int n_blocks, const int64_t shape[4]);
FG_API void fg_kv_cache_free(fg_kv_cache *cache);

/** How many tokens every block has, and so the position of the next. 0 for NULL. */
FG_API int64_t fg_kv_cache_length(const fg_kv_cache *cache);

/** Keep only the first `length` tokens of every block. */
FG_API fg_status fg_kv_cache_truncate(fg_kv_cache *cache, int64_t length);
FG_API void fg_kv_cache_reset(fg_kv_cache *cache);

/**
 * Add tokens to one block, from [batch, kv_heads, tokens, size] of any floating types and strides.
 * If they do not fit, it adds none and gives FG_ERR_LIMIT.
 */
FG_API fg_status fg_kv_cache_append(fg_kv_cache *cache, int block, fg_tensor *k, fg_tensor *v);

/**
 * fg_attention() over all that a block has, for the queries of its last tokens. It is causal,
 * whatever `scoring` says, and that may be NULL.
 */
FG_API fg_status fg_kv_cache_attend(const fg_kv_cache *cache, int block, fg_tensor *q,
                                    const fg_scoring *scoring, fg_tensor *output,
                                    const fg_options *options);

#endif
