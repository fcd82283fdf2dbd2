#ifndef FG_KERNELS_ATTENTION_KV_CACHE_H
#define FG_KERNELS_ATTENTION_KV_CACHE_H

#include "src/tensor/tensor.h"

#include <fusegrad/kv_cache.h>

struct fg_kv_cache {
    fg_tensor *memory; /* [blocks, keys or values], and then `full` */
    fg_shape full;
    int n_blocks;
    int64_t lengths[];
};

/* Refuses NULL, and a block that it does not have. */
fg_status fg_kv_cache_check(const fg_kv_cache *cache, int block);

#endif
