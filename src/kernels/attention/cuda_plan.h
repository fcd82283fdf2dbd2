/* Which CUDA kernels an attention gets, and how they are tiled. tiles.cuh explains the terms. */
#ifndef FG_KERNELS_ATTENTION_CUDA_PLAN_H
#define FG_KERNELS_ATTENTION_CUDA_PLAN_H

#include "src/kernels/attention/job.h"

#include <fusegrad/base.h>

typedef struct fg_attention_tiling {
    int warps, rows_of_thread, chunk;
    int block_rows, shared_bytes;
} fg_attention_tiling;

/* The number of keys has no say in it, so a cache that grows needs no new kernel. */
typedef struct fg_attention_plan {
    bool uses_tensor_cores, is_aligned, is_decoding;
    bool is_padded;        /* Tiles are padded, unless they would then not fit. */
    bool values_are_apart; /* The gradient of v has a launch of its own. */
    int real_bytes, operand_bytes;
    int grain; /* A tile's width is a multiple of this. */
    fg_attention_tiling by_queries, by_keys;
} fg_attention_plan;

/* `dtype` is what the call computes in. */
fg_attention_plan fg_plan_attention(const fg_attention_job *job, fg_dtype dtype, int architecture);

#endif
