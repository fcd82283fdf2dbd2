/* The host side of forward.cu and backward.cu. */
#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/prewritten.h"
#include "src/base/base.h"
#include "src/kernels/attention/attention.h"
#include "src/kernels/attention/cuda_plan.h"
#include "src/kernels/attention/launch.h"

enum { ATTEND, MERGE };
enum { SUMMARIZE, GRAD_QUERIES, GRAD_KEYS, GRAD_VALUES };

enum {
    DECODING_BLOCKS = 2048, /* This many blocks of one warp fill the largest GPUs. */
    LEAST_KEYS_OF_SPLIT = 128,
    MOST_SPLITS = 256,
};

typedef struct launches {
    int64_t blocks[FG_MAX_ENTRY_POINTS];
    int splits;
} launches;

_Static_assert(sizeof(launches) <= FG_SCHEDULE_BYTES, "a step has room for its launches");
_Static_assert(sizeof(fg_attention_launch) <= FG_CUDA_MAX_JOB_BYTES, "and a kernel for its job");

static fg_attention_plan plan_of(const fg_device *device, const fg_prewritten_step *step)
{
    return fg_plan_attention(step->job, step->dtype, fg_cuda_architecture(device));
}

/* Configuring */

static fg_entry_point tiled_entry(const char *name, const fg_attention_tiling *t)
{
    return (fg_entry_point){name, 32 * (unsigned)t->warps, (unsigned)t->shared_bytes};
}

static void configure_forward(fg_template *t, const fg_attention_job *job,
                              const fg_attention_plan *p)
{
    /* The greatest product must give the greatest score, and an infinite one stay infinite. */
    const bool scale_can_wait = !job->has_callback && job->scale > 1e-30 && job->scale < 1e30;
    t->path = "src/kernels/attention/forward.cu";
    fg_define(t, "IS_DECODING", p->is_decoding);
    fg_define(t, "DEFERS_SCALE", scale_can_wait);
    t->entries[ATTEND] = tiled_entry("fg_attend", &p->by_queries);
    if (p->is_decoding)
        t->entries[MERGE] = (fg_entry_point){"fg_merge", FG_MERGING_THREADS};
}

static void configure_backward(fg_template *t, const fg_attention_job *job,
                               const fg_attention_plan *p)
{
    t->path = "src/kernels/attention/backward.cu";
    fg_define_dtype(t, "COTANGENT_TYPE", job->cotangent.dtype);
    fg_define_dtype(t, "GRAD_Q_TYPE", job->grad_q.dtype);
    fg_define_dtype(t, "GRAD_K_TYPE", job->grad_k.dtype);
    fg_define_dtype(t, "GRAD_V_TYPE", job->grad_v.dtype);
    fg_define(t, "FINDS_GRAD_Q", job->grad_q.data != NULL);
    fg_define(t, "FINDS_GRAD_K", job->grad_k.data != NULL);
    fg_define(t, "FINDS_GRAD_V", job->grad_v.data != NULL);
    fg_define(t, "RECORDS_SCORES", job->raw_scores.data != NULL);
    fg_define(t, "VALUES_ARE_APART", p->values_are_apart);
    fg_define(t, "KEY_WARPS", p->by_keys.warps);
    fg_define(t, "KEY_ROWS", p->by_keys.rows_of_thread);
    fg_define(t, "QUERY_CHUNK", p->by_keys.chunk);
    t->entries[SUMMARIZE] = (fg_entry_point){"fg_summarize", FG_SUMMARIZING_THREADS};
    t->entries[GRAD_QUERIES] = tiled_entry("fg_grad_queries", &p->by_queries);
    t->entries[GRAD_KEYS] = tiled_entry("fg_grad_keys", &p->by_keys);
    t->entries[GRAD_VALUES] = tiled_entry("fg_grad_values", &p->by_keys);
}

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    const fg_attention_job *job = step->job;
    const fg_attention_plan p = plan_of(device, step);
    fg_template *t = &step->source;
    t->group = 1;
    fg_define_dtype(t, "QUERY_TYPE", job->q.dtype);
    fg_define_dtype(t, "KEY_TYPE", job->k.dtype);
    fg_define_dtype(t, "VALUE_TYPE", job->v.dtype);
    fg_define_dtype(t, "OUTPUT_TYPE", job->output.dtype);
    fg_define(t, "SIZE", (int)job->size);
    fg_define(t, "VALUE_SIZE", (int)job->value_size);
    fg_define(t, "HAS_CALLBACK", job->has_callback);
    fg_define(t, "USES_TENSOR_CORES", p.uses_tensor_cores);
    fg_define(t, "IS_ALIGNED", p.is_aligned);
    fg_define(t, "IS_PADDED", p.is_padded);
    fg_define(t, "GRAIN", p.grain);
    fg_define(t, "QUERY_WARPS", p.by_queries.warps);
    fg_define(t, "QUERY_ROWS", p.by_queries.rows_of_thread);
    fg_define(t, "KEY_CHUNK", p.by_queries.chunk);
    (job->is_backward ? configure_backward : configure_forward)(t, job, &p);
}

/* Scheduling. These give the reals of scratch memory for each query. */

static int64_t schedule_decoding(launches *l, const fg_attention_job *job,
                                 const fg_attention_plan *p)
{
    const int64_t rows = job->queries * job->heads / fg_greatest(job->kv_heads, 1);
    const int64_t blocks =
        job->batches * job->kv_heads * fg_divide_up(rows, p->by_queries.block_rows);
    const int64_t keys = fg_least(job->keys, job->before + job->queries + job->after);
    const int64_t wanted = DECODING_BLOCKS / fg_greatest(blocks * p->by_queries.warps, 1);
    const int64_t most = fg_least(keys / LEAST_KEYS_OF_SPLIT, MOST_SPLITS);
    l->splits = (int)fg_greatest(fg_least(wanted, most), 1);
    l->blocks[ATTEND] = blocks * l->splits;
    l->blocks[MERGE] = job->batches * job->heads * job->queries;
    return l->splits * (fg_greatest(job->value_size, 1) + FG_PARTIAL_EXTRA_REALS);
}

static int64_t query_blocks(const fg_attention_job *job, int rows)
{
    return job->batches * job->heads * fg_divide_up(job->queries, rows);
}

static int64_t schedule_backward(launches *l, const fg_attention_job *job,
                                 const fg_attention_plan *p)
{
    const int64_t key_blocks =
        job->batches * job->kv_heads * fg_divide_up(job->keys, p->by_keys.block_rows);
    l->blocks[SUMMARIZE] = query_blocks(job, FG_SUMMARIZING_THREADS / FG_LANES_PER_SUMMARY);
    if (job->grad_q.data || job->raw_scores.data)
        l->blocks[GRAD_QUERIES] = query_blocks(job, p->by_queries.block_rows);
    l->blocks[GRAD_KEYS] = job->grad_k.data ? key_blocks : 0;
    l->blocks[GRAD_VALUES] = p->values_are_apart ? key_blocks : 0;
    return FG_SUMMARY_REALS;
}

static size_t schedule(const fg_device *device, fg_prewritten_step *step)
{
    const fg_attention_job *job = step->job;
    const fg_attention_plan p = plan_of(device, step);
    launches *l = step->schedule;
    *l = (launches){0};
    int64_t reals = 0;
    if (job->is_backward)
        reals = schedule_backward(l, job, &p);
    else if (p.is_decoding)
        reals = schedule_decoding(l, job, &p);
    else
        l->blocks[ATTEND] = query_blocks(job, p.by_queries.block_rows);
    return (size_t)(job->batches * job->heads * job->queries * reals * p.real_bytes);
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    const fg_attention_job *job = step->job;
    const launches *l = step->schedule;
    const fg_attention_launch first = {*job, scratch, l->splits,
                                       job->query_offsets.dtype == FG_I64};
    for (int entry = 0; entry < FG_MAX_ENTRY_POINTS; entry++)
        FG_TRY(fg_cuda_launch_entry(device, step, entry, l->blocks[entry], &first));
    return FG_OK;
}

const fg_implementation fg_attention_on_cuda = {configure, schedule, launch};
