#include "src/kernels/attention/attention.h"

#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/kernels/operands.h"

#include <inttypes.h>

enum { KEYS, VALUES, N_PARTS };
enum { BATCH, HEADS, TOKENS, SIZE, RANK };

fg_status fg_kv_cache_create(fg_kv_cache **out, fg_device *device, fg_dtype dtype, int n_blocks,
                             const int64_t shape[4])
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(shape);
    FG_TRY(fg_check_count("blocks", n_blocks, FG_MAX_DECODER_BLOCKS));
    FG_TRY(fg_check_count("tokens", shape[TOKENS], FG_MAX_TOKENS));
    FG_TRY(fg_check_count("features of a head", shape[SIZE], FG_MAX_HEAD_SIZE));
    if (n_blocks == 0 || !fg_is_floating(dtype))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "a cache needs a block, and the type f32, f64, f16 or bf16");
    fg_kv_cache *cache = fg_allocate(1, sizeof *cache + (size_t)n_blocks * sizeof *cache->lengths);
    if (!cache)
        return FG_ERR_NOMEM;

    const int64_t whole[] = {n_blocks,     N_PARTS,       shape[BATCH],
                             shape[HEADS], shape[TOKENS], shape[SIZE]};
    cache->n_blocks = n_blocks;
    fg_shape_of(&cache->full, RANK, shape);
    const fg_status status = fg_tensor_create(&cache->memory, device, dtype, 2 + RANK, whole, NULL);
    if (status == FG_OK)
        *out = cache;
    else
        fg_free(cache);
    return status;
}

void fg_kv_cache_free(fg_kv_cache *cache)
{
    if (cache)
        fg_tensor_free(cache->memory);
    fg_free(cache);
}

int64_t fg_kv_cache_length(const fg_kv_cache *cache)
{
    int64_t length = cache ? cache->lengths[0] : 0;
    for (int block = 1; cache && block < cache->n_blocks; block++)
        length = fg_least(length, cache->lengths[block]);
    return length;
}

fg_status fg_kv_cache_truncate(fg_kv_cache *cache, int64_t length)
{
    FG_REQUIRE(cache);
    if (length < 0 || length > fg_kv_cache_length(cache))
        return FG_FAIL(FG_ERR_ARGUMENT, "a cache of %" PRId64 " tokens cannot keep %" PRId64,
                       fg_kv_cache_length(cache), length);
    for (int block = 0; block < cache->n_blocks; block++)
        cache->lengths[block] = length;
    return FG_OK;
}

void fg_kv_cache_reset(fg_kv_cache *cache)
{
    if (cache)
        fg_kv_cache_truncate(cache, 0);
}

fg_status fg_kv_cache_check(const fg_kv_cache *cache, int block)
{
    FG_REQUIRE(cache);
    return block >= 0 && block < cache->n_blocks
               ? FG_OK
               : FG_FAIL(FG_ERR_ARGUMENT, "a cache of %d blocks has no block %d", cache->n_blocks,
                         block);
}

static fg_status view_tokens(fg_tensor parts[N_PARTS], const fg_kv_cache *cache, int block,
                             int64_t first, int64_t count)
{
    const int64_t *strides = cache->memory->strides;
    fg_shape shape = cache->full;
    shape.extents[TOKENS] = count;
    for (int part = 0; part < N_PARTS; part++) {
        const int64_t offset = block * strides[0] + part * strides[1] + first * strides[2 + TOKENS];
        FG_TRY(fg_tensor_transient_view(&parts[part], cache->memory, offset, RANK, shape.extents,
                                        strides + 2));
    }
    return FG_OK;
}

fg_status fg_kv_cache_append(fg_kv_cache *cache, int block, fg_tensor *k, fg_tensor *v)
{
    FG_TRY(fg_kv_cache_check(cache, block));
    FG_REQUIRE(k);
    FG_REQUIRE(v);
    const int64_t length = cache->lengths[block], capacity = cache->full.extents[TOKENS];
    const int64_t count = k->shape.rank == RANK ? k->shape.extents[TOKENS] : 1;
    fg_shape shape = cache->full;
    shape.extents[TOKENS] = count;
    FG_TRY(fg_require_shape("k", k, &shape, "to fit the cache"));
    FG_TRY(fg_require_shape("v", v, &shape, "to fit the cache"));
    if (count > capacity - length)
        return FG_FAIL(FG_ERR_LIMIT,
                       "the cache is full: it has %" PRId64 " of its %" PRId64
                       " tokens, and no room for %" PRId64 " more",
                       length, capacity, count);

    fg_tensor parts[N_PARTS];
    FG_TRY(view_tokens(parts, cache, block, length, count));
    FG_TRY(fg_tensor_copy(&parts[KEYS], k));
    FG_TRY(fg_tensor_copy(&parts[VALUES], v));
    cache->lengths[block] += count;
    return FG_OK;
}

fg_status fg_kv_cache_attend(const fg_kv_cache *cache, int block, fg_tensor *q,
                             const fg_scoring *scoring, fg_tensor *output,
                             const fg_options *options)
{
    if (scoring)
        FG_TRY(fg_check_struct_size("scoring", scoring->size, sizeof *scoring, "FG_SCORING_INIT"));
    fg_scoring causal = scoring ? *scoring : (fg_scoring)FG_SCORING_INIT;
    causal.causal = true;
    fg_tensor parts[N_PARTS];
    FG_TRY(fg_kv_cache_check(cache, block));
    FG_TRY(view_tokens(parts, cache, block, 0, cache->lengths[block]));
    return fg_attention(q, &parts[KEYS], &parts[VALUES], &causal, output, NULL, options);
}
