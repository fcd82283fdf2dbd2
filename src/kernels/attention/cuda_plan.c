#include "src/kernels/attention/cuda_plan.h"

#include "src/runtime/device/backend.h"

enum {
    CHUNK_BYTES = 16,
    MOST_DECODED_QUERIES = 16,
    MOST_DECODED_GROUP = 1024,
    ROWS_OF_WARP = 8, /* A warp has this many rows for each row of a thread. */
};

/* How many of a thread's 255 registers may hold sums and scores before ptxas spills. Few are left
 * beside a callback, unaligned loads or products without tensor cores. */
enum { QUERY_REGISTERS = 192, KEY_REGISTERS = 160, FEW_REGISTERS = 96, MOST_SUMS = 128 };

/* What a kernel keeps for each row and column. */
typedef struct needs {
    int summed;                  /* This many features are summed in registers. */
    int matrices;                /* This many matrices of scores are in registers. */
    int registers;               /* A thread can spare this many for those two. */
    int row_bytes, column_bytes; /* These are in shared memory. */
} needs;

static bool suits_tensor_cores(const fg_attention_job *job, fg_dtype dtype, int architecture)
{
    const int type = job->k.dtype;
    return architecture >= 80 && dtype == FG_F32 && (type == FG_F16 || type == FG_BF16) &&
           job->q.dtype == type && job->v.dtype == type &&
           (!job->is_backward || job->cotangent.dtype == type);
}

static bool is_in_chunks(const fg_heads *t, int chunk)
{
    const size_t bytes = (size_t)chunk * fg_dtype_bytes((fg_dtype)t->dtype);
    return (t->feature == 1 || !t->data) && (uintptr_t)t->data % bytes == 0 &&
           (t->batch | t->head | t->token) % chunk == 0;
}

static bool is_aligned(const fg_attention_job *job, int chunk)
{
    const fg_heads *const tensors[] = {&job->q,         &job->k,      &job->v,      &job->output,
                                       &job->cotangent, &job->grad_q, &job->grad_k, &job->grad_v};
    bool all_are = (job->size | job->value_size) % chunk == 0;
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++)
        all_are &= is_in_chunks(tensors[i], chunk);
    return all_are;
}

/* What any GPU of the kind allows a block. 8.0 allows more, but then has room for only one. */
static int shared_budget(int architecture)
{
    return (architecture < 70 ? 48 : architecture < 80 ? 64 : architecture == 80 ? 81 : 99) * 1024;
}

static int width_of(const fg_attention_plan *p, int64_t size)
{
    return (int)fg_round_up(fg_greatest(size, 1), p->grain);
}

static int pitch_of(const fg_attention_plan *p, int64_t size)
{
    return width_of(p, size) * p->operand_bytes + (p->is_padded ? CHUNK_BYTES : 0);
}

/* A quad shares these columns. */
static int registers_for(const fg_attention_plan *p, int rows, int columns)
{
    return rows * columns / 4 * p->real_bytes / 4;
}

static fg_attention_tiling measured(fg_attention_tiling t, const needs *n)
{
    t.block_rows = t.warps * t.rows_of_thread * ROWS_OF_WARP;
    t.shared_bytes = t.block_rows * n->row_bytes + t.chunk * n->column_bytes;
    return t;
}

static int least_rows(const fg_attention_plan *p)
{
    return p->uses_tensor_cores ? 2 : 1;
}

/* More rows to a thread mean fewer reads of shared memory for each product, so they come first. */
static fg_attention_tiling shrunk_to_fit(const fg_attention_plan *p, fg_attention_tiling t,
                                         const needs *n, int budget)
{
    while (t.rows_of_thread > least_rows(p) &&
           registers_for(p, t.rows_of_thread, n->summed) > n->registers * 2 / 3)
        t.rows_of_thread /= 2;
    const int left = n->registers - registers_for(p, t.rows_of_thread, n->summed);
    const int for_scores = left >= 64 && n->registers > FEW_REGISTERS ? 64 : 32;
    while (t.chunk > p->grain &&
           (registers_for(p, t.rows_of_thread, n->matrices * t.chunk) > for_scores ||
            measured(t, n).shared_bytes > budget))
        t.chunk /= 2;
    while (t.warps > 1 && measured(t, n).shared_bytes > budget)
        t.warps /= 2;
    return measured(t, n);
}

/* Decoding waits for memory, so it wants many small blocks at once. */
static fg_attention_tiling largest_tiling(const fg_attention_plan *p, const fg_attention_job *job)
{
    if (!p->is_decoding)
        return (fg_attention_tiling){.warps = 4, .rows_of_thread = 4, .chunk = 64};
    const bool fit_one_warp =
        job->queries * job->heads <= job->kv_heads * least_rows(p) * ROWS_OF_WARP;
    return (fg_attention_tiling){fit_one_warp ? 1 : 4, least_rows(p), 2 * p->grain};
}

static void choose_tilings(fg_attention_plan *p, const fg_attention_job *job, int budget)
{
    const bool is_lean = p->uses_tensor_cores && p->is_aligned && !job->has_callback;
    const int of_queries = is_lean ? QUERY_REGISTERS : FEW_REGISTERS;
    const int of_keys = is_lean ? KEY_REGISTERS : FEW_REGISTERS;
    const int width = width_of(p, job->size), value_width = width_of(p, job->value_size);
    const int both = pitch_of(p, job->size) + pitch_of(p, job->value_size);
    const fg_attention_tiling largest = largest_tiling(p, job);
    if (!job->is_backward) {
        const needs forward = {value_width, 1, of_queries, pitch_of(p, job->size), both};
        p->by_queries = shrunk_to_fit(p, largest, &forward, budget);
        return;
    }
    const int most_sums = job->has_callback ? FEW_REGISTERS : MOST_SUMS;
    const bool fit_together = registers_for(p, least_rows(p), width + value_width) <= most_sums;
    const int summed = fit_together ? width + value_width : (int)fg_greatest(width, value_width);
    p->values_are_apart = job->grad_v.data && !(job->grad_k.data && fit_together);
    p->by_queries = shrunk_to_fit(p, largest, &(needs){width, 2, of_queries, both, both}, budget);
    p->by_keys = shrunk_to_fit(p, largest, &(needs){summed, 2, of_keys, both, both}, budget);
}

fg_attention_plan fg_plan_attention(const fg_attention_job *job, fg_dtype dtype, int architecture)
{
    fg_attention_plan p = {
        .uses_tensor_cores = suits_tensor_cores(job, dtype, architecture),
        .is_decoding = !job->is_backward && job->queries <= MOST_DECODED_QUERIES &&
                       job->heads <= MOST_DECODED_GROUP * job->kv_heads,
        .is_padded = true,
        .real_bytes = (int)fg_dtype_bytes(dtype),
    };
    p.operand_bytes = p.uses_tensor_cores ? 2 : p.real_bytes;
    p.grain = p.uses_tensor_cores ? 16 : 8;
    p.is_aligned = is_aligned(job, CHUNK_BYTES / p.operand_bytes);

    const int budget = shared_budget(architecture);
    choose_tilings(&p, job, budget);
    if (fg_greatest(p.by_queries.shared_bytes, p.by_keys.shared_bytes) > budget) {
        p.is_padded = false;
        choose_tilings(&p, job, budget);
    }
    return p;
}
