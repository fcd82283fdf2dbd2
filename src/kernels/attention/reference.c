#include "src/kernels/reference.h"
#include "src/kernels/attention/attention.h"

#include <string.h>

typedef struct score {
    double raw, value, slope;
} score;

/* One query at work. */
typedef struct query {
    const fg_pass *callback;
    fg_dtype dtype;
    const fg_attention_job *job;
    int64_t batch, kv_head, head, token;
    score *scores;                 /* Each key has one. */
    double *key_sums, *value_sums; /* These are the gradients of the key head. */
    void *cells;
} query;

static int64_t offset_in(const fg_heads *t, int64_t batch, int64_t head, int64_t token,
                         int64_t feature)
{
    return batch * t->batch + head * t->head + token * t->token + feature * t->feature;
}

static double of_query(const query *q, const fg_heads *t, int64_t feature)
{
    return fg_host_load(t->data, t->dtype, offset_in(t, q->batch, q->head, q->token, feature));
}

static double of_key(const query *q, const fg_heads *t, int64_t key, int64_t feature)
{
    return fg_host_load(t->data, t->dtype, offset_in(t, q->batch, q->kv_head, key, feature));
}

static void store(const query *q, const fg_heads *t, int64_t feature, double value)
{
    if (t->data)
        fg_host_store(t->data, t->dtype, offset_in(t, q->batch, q->head, q->token, feature), value);
}

static int64_t position_of(const query *q)
{
    const fg_heads *offsets = &q->job->query_offsets;
    if (!offsets->data)
        return q->job->keys - q->job->queries + q->token;
    const int64_t offset =
        fg_host_load_integer(offsets->data, offsets->dtype, q->batch * offsets->batch);
    return FG_CLAMP_OFFSET(offset) + q->token;
}

static score score_of(const query *q, int64_t key)
{
    const fg_attention_job *job = q->job;
    const fg_heads *mask = &job->key_mask;
    const int64_t position = position_of(q);
    if (key < position - job->before || key > position + job->after ||
        (mask->data && !((const char *)mask->data)[offset_in(mask, q->batch, 0, key, 0)]))
        return (score){0, -INFINITY, 0};

    double dot = 0, returned[2] = {0};
    for (int64_t i = 0; i < job->size; i++)
        dot += of_query(q, &job->q, i) * of_key(q, &job->k, key, i);
    const double raw = job->scale * dot;
    const fg_pass *callback = q->callback;
    if (!callback) /* The score is rounded to the call's type, as a callback's input would be. */
        return (score){raw, q->dtype == FG_F32 ? (float)raw : raw, 1};

    const double supplied[] = {raw, (double)q->batch, (double)q->head, (double)position,
                               (double)key};
    /* A CPU without a compiler has chosen its axes already. */
    const int key_axis = callback->signature->column_axis;
    int64_t index[] = {q->token, q->token, q->head, q->batch};
    index[key_axis] = key;
    fg_interp_splice(callback, q->cells, index, supplied, returned);
    return (score){raw, returned[0], returned[1]};
}

static bool is_masked(const query *q, int64_t key)
{
    return q->scores[key].value == -INFINITY;
}

static void forward(const query *q)
{
    const fg_attention_job *job = q->job;
    double greatest = -INFINITY, sum = 0, sums[FG_MAX_HEAD_SIZE] = {0};
    for (int64_t key = 0; key < job->keys; key++)
        greatest = fmax(greatest, q->scores[key].value);
    for (int64_t key = 0; key < job->keys; key++) {
        if (is_masked(q, key))
            continue;
        const double weight = exp(q->scores[key].value - greatest);
        sum += weight;
        for (int64_t i = 0; i < job->value_size; i++)
            sums[i] += weight * of_key(q, &job->v, key, i);
    }
    for (int64_t i = 0; i < job->value_size; i++)
        store(q, &job->output, i, sum == 0 ? 0 : sums[i] / sum);
    store(q, &job->statistics, 0, greatest);
    store(q, &job->statistics, 1, log(sum));
}

static void backward(const query *q)
{
    const fg_attention_job *job = q->job;
    double mean = 0, sums[FG_MAX_HEAD_SIZE] = {0};
    for (int64_t i = 0; i < job->value_size; i++)
        mean += of_query(q, &job->cotangent, i) * of_query(q, &job->output, i);
    for (int64_t key = 0; key < job->keys; key++) {
        if (is_masked(q, key))
            continue;
        const score s = q->scores[key];
        const double weight =
            exp(s.value - of_query(q, &job->statistics, 0) - of_query(q, &job->statistics, 1));
        double dot = 0;
        for (int64_t i = 0; i < job->value_size; i++) {
            dot += of_query(q, &job->cotangent, i) * of_key(q, &job->v, key, i);
            q->value_sums[key * job->value_size + i] += weight * of_query(q, &job->cotangent, i);
        }
        const double adjoint = weight * (dot - mean), of_dot = adjoint * s.slope * job->scale;
        store(q, &job->raw_scores, key, s.raw);
        store(q, &job->score_adjoints, key, adjoint);
        for (int64_t i = 0; i < job->size; i++) {
            sums[i] += of_dot * of_key(q, &job->k, key, i);
            q->key_sums[key * job->size + i] += of_dot * of_query(q, &job->q, i);
        }
    }
    for (int64_t i = 0; i < job->size; i++)
        store(q, &job->grad_q, i, sums[i]);
}

static void store_key_head(query q, const fg_heads *t, const double *sums, int64_t size)
{
    q.head = q.kv_head;
    for (q.token = 0; q.token < q.job->keys; q.token++) {
        for (int64_t i = 0; i < size; i++)
            store(&q, t, i, *sums++);
    }
}

static size_t sum_count(const fg_attention_job *job)
{
    return job->is_backward ? (size_t)(job->keys * (job->size + job->value_size)) : 0;
}

static void run_key_head(query *q)
{
    const fg_attention_job *job = q->job;
    const int64_t group = job->heads / job->kv_heads;
    memset(q->key_sums, 0, sum_count(job) * sizeof *q->key_sums);
    for (q->head = q->kv_head * group; q->head < (q->kv_head + 1) * group; q->head++) {
        for (q->token = 0; q->token < job->queries; q->token++) {
            for (int64_t key = 0; key < job->keys; key++)
                q->scores[key] = score_of(q, key);
            (job->is_backward ? backward : forward)(q);
        }
    }
    if (job->is_backward) {
        store_key_head(*q, &job->grad_k, q->key_sums, job->size);
        store_key_head(*q, &job->grad_v, q->value_sums, job->value_size);
    }
}

static void run(const fg_prewritten_step *step, void *scratch)
{
    const fg_attention_job *job = step->job;
    query q = {step->callback, step->dtype, job, .scores = scratch};
    q.key_sums = (double *)(q.scores + job->keys);
    q.value_sums = q.key_sums + (job->is_backward ? job->keys * job->size : 0);
    q.cells = q.key_sums + sum_count(job);
    for (q.batch = 0; q.batch < job->batches; q.batch++) {
        for (q.kv_head = 0; q.kv_head < job->kv_heads; q.kv_head++)
            run_key_head(&q);
    }
}

static size_t schedule(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const fg_attention_job *job = step->job;
    return (size_t)job->keys * sizeof(score) + sum_count(job) * sizeof(double) +
           (step->callback ? fg_interp_splice_bytes(step->callback) : 0);
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    return fg_run_reference(device, step, scratch, run);
}

const fg_implementation fg_attention_reference = {NULL, schedule, launch};
