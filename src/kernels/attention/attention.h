/* Attention, and the cache of keys and values. */
#ifndef FG_KERNELS_ATTENTION_ATTENTION_H
#define FG_KERNELS_ATTENTION_ATTENTION_H

#include "src/kernels/attention/job.h"
#include "src/kernels/operands.h"
#include "src/tensor/tensor.h"

#include <fusegrad/attention.h>
#include <fusegrad/kv_cache.h>

/* One call of attention, from its checks to its steps. */

typedef struct fg_attention_call {
    fg_tensor *q, *k, *v;
    const fg_scoring *scoring;
    fg_tensor *output, *statistics;
    const fg_options *options;
    bool is_backward;
    fg_tensor *cotangent, *grad_q, *grad_k, *grad_v;
    fg_tensor *const *grads;

    /* fg_attention_check() fills these in. */
    fg_operands operands;
    fg_callee callee;
    fg_attention_job job;
} fg_attention_call;

fg_status fg_attention_check(fg_attention_call *c);

/* The tensor may be NULL, and may lack leading axes of the four. */
fg_heads fg_heads_of(const fg_tensor *t);

extern const fg_implementation fg_attention_reference, fg_attention_on_cpu, fg_attention_on_cuda;

/* The cache of keys and values. */

struct fg_kv_cache {
    fg_tensor *memory; /* [blocks, keys or values], and then `full` */
    fg_shape full;
    int n_blocks;
    int64_t lengths[];
};

/* Refuses NULL, and a block that it does not have. */
fg_status fg_kv_cache_check(const fg_kv_cache *cache, int block);

#endif
