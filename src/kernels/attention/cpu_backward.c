/* The gradients of attention on the CPU, from weights that are worked out anew.
 *
 * One unit has all the queries of a key head, so it alone sums that head's gradients. Where there
 * are few heads, each has several units with sums of their own, which are then added in order. */
#include "src/kernels/attention/cpu_strips.h"

enum { STRIPS = 96 / STRIP, ENOUGH_UNITS = 16, SUM_PITCH = SIZE + VALUE_SIZE };

typedef struct strip {
    lanes q[SIZE], cotangent[VALUE_SIZE], grad_q[SIZE];
    scalar q_rows[STRIP][KEY_PITCH], cotangent_rows[STRIP][VALUE_PITCH];
    lanes statistics[2], mean; /* of the weights' adjoints: cotangent · output */
} strip;

typedef struct workspace {
    strip strips[STRIPS];
    lanes weights[KEYS + TILE_ROWS], adjoints[KEYS + TILE_ROWS], slopes[KEYS];
    block block;
    real sums[]; /* for each key, its gradient and then its value's */
} workspace;

static i64 blocks_in_key_head(const fg_attention_job *job)
{
    return divide_up(job->queries, STRIPS * STRIP) * (job->heads / job->kv_heads);
}

static i64 shares_of(const fg_attention_job *job)
{
    return greatest(
        least(divide_up(ENOUGH_UNITS, job->batches * job->kv_heads), blocks_in_key_head(job) / 2),
        1);
}

static i64 sums_in_unit(const fg_attention_job *job)
{
    return (job->keys + TILE_ROWS) * SUM_PITCH;
}

static void plan(fg_task_plan *plan, const void *attention, int n_threads)
{
    const fg_attention_job *job = attention;
    const i64 key_heads = job->batches * job->kv_heads,
              bytes = sums_in_unit(job) * (i64)sizeof(scalar);
    if (key_heads == 0)
        return;
    const int is_shared = shares_of(job) > 1;
    plan->units[0] = key_heads * shares_of(job);
    plan->units[1] = is_shared ? key_heads : 0;
    plan->cost = cost_of_products(job, 5);
    plan->common_bytes = is_shared ? plan->units[0] * bytes : 0;
    plan->own_bytes = (i64)sizeof(workspace) + (is_shared ? 0 : bytes);
}

/* A query that saw nothing, or a lane without one, gets statistics that make its weights 0. Its
 * rows are cleared, since those zeros will multiply them. */
static void silence_blind_queries(strip *s, i64 count)
{
    scalar *top = (scalar *)s->statistics[0], *log_total = (scalar *)s->statistics[1];
    for (i64 i = 0; i < STRIP; i++) {
        if (i < count && top[i] != -INF)
            continue;
        top[i] = INF;
        log_total[i] = 0;
        fill(s->q_rows[i], SIZE, 0);
        fill(s->cotangent_rows[i], VALUE_SIZE, 0);
    }
}

static void begin_strip(strip *s, const block *b, i64 number)
{
    const fg_attention_job *job = b->job;
    const i64 count = least(b->queries - number * STRIP, STRIP), vectors = divide_up(count, LANES);
    lanes output[VALUE_SIZE];
    copy_in(s->q_rows[0], KEY_PITCH, of_strip(b, &job->q, number), count, job->size);
    copy_in(s->cotangent_rows[0], VALUE_PITCH, of_strip(b, &job->cotangent, number), count,
            job->value_size);
    load_transposed(s->q, working(s->q_rows[0], KEY_PITCH), count, job->size);
    load_transposed(s->cotangent, working(s->cotangent_rows[0], VALUE_PITCH), count,
                    job->value_size);
    load_transposed(output, of_strip(b, &job->output, number), count, job->value_size);
    load_transposed(s->statistics, of_strip(b, &job->statistics, number), count, 2);
    scale_lanes(s->q, job->size, job, vectors);
    silence_blind_queries(s, count);

    fill((scalar *)s->grad_q, SIZE * STRIP, 0);
    fill((scalar *)s->mean, STRIP, 0);
    for (i64 i = 0; i < job->value_size; i++) {
        for (i64 v = 0; v < vectors; v++)
            s->mean[v] = mul_add(s->cotangent[i][v], output[i][v], s->mean[v]);
    }
}

OUT_OF_LINE void save_for_callback(const fg_heads *t, lanes *x, const meeting *m)
{
    const matrix to = transposed(head_of(t, m->block->batch, m->block->head, m->first_query));
    for (i64 i = 0; i < m->keys; i++) {
        EACH_VECTOR (v, m)
            write(to, m->first_key + i, v * LANES, m->queries - v * LANES,
                  fg_where(fg_eq(x[i][v], splat(-INF)), splat(0), x[i][v]));
    }
}

/* From scores and the weights' adjoints, to weights and the scores' adjoints. */
INLINE void weigh(workspace *w, const strip *s, i64 keys, int first, int vectors)
{
    for (i64 i = 0; i < keys; i++) {
        UNROLLED (k, vectors) {
            const int v = first + k;
            const real weight =
                weight_of(w->weights[i][v] - s->statistics[0][v] - s->statistics[1][v]);
            const real adjoint = weight * (w->adjoints[i][v] - s->mean[v]);
            w->weights[i][v] = weight;
            w->adjoints[i][v] = fg_where(is_zero(weight), splat(0), adjoint);
        }
    }
}

static void chain_through_callback(workspace *w, const meeting *m)
{
    if (m->block->job->score_adjoints.data)
        save_for_callback(&m->block->job->score_adjoints, w->adjoints, m);
    for (i64 i = 0; i < m->keys; i++) {
        EACH_VECTOR (v, m)
            w->adjoints[i][v] =
                fg_where(is_zero(w->weights[i][v]), splat(0), w->adjoints[i][v] * w->slopes[i][v]);
    }
}

/* Gives 0 if the callback masks the whole tile. Rows past the last key are left zero. */
OUT_OF_LINE int find_adjoints(workspace *w, strip *s, const meeting *m)
{
    const fg_attention_job *job = m->block->job;
    find_raw_scores(w->weights, s->q, m);
    if (HAS_CALLBACK && job->raw_scores.data)
        save_for_callback(&job->raw_scores, w->weights, m);
    if (!apply_callback(w->weights, w->slopes, m))
        return 0;
    multiply((product){(scalar *)w->adjoints,
                       STRIP,
                       m->keys,
                       m->vectors,
                       job->value_size,
                       {m->v, VALUE_PITCH, 1, (scalar *)s->cotangent, STRIP}});
    if (m->vectors == VECTORS)
        weigh(w, s, m->keys, 0, VECTORS);
    else
        EACH_VECTOR (v, m)
            weigh(w, s, m->keys, v, 1);
    if (HAS_CALLBACK)
        chain_through_callback(w, m);

    const i64 spare = ROUND_UP(m->keys, TILE_ROWS) - m->keys;
    fill((scalar *)w->weights[m->keys], spare * STRIP, 0);
    fill((scalar *)w->adjoints[m->keys], spare * STRIP, 0);
    return 1;
}

OUT_OF_LINE void add_to_keys(scalar *sums, lanes *terms, const scalar *rows, i64 pitch, i64 size,
                             const meeting *m)
{
    multiply((product){sums + m->first_key * SUM_PITCH,
                       SUM_PITCH,
                       m->keys,
                       divide_up(size, LANES),
                       m->queries,
                       {(scalar *)terms, STRIP, 1, rows, pitch},
                       .adds = 1});
}

OUT_OF_LINE void add_to_queries(strip *s, lanes *adjoints, const meeting *m, int keys_are_finite)
{
    const product p = {(scalar *)s->grad_q,
                       STRIP,
                       m->block->job->size,
                       m->vectors,
                       m->keys,
                       {m->k, 1, KEY_PITCH, (scalar *)adjoints, STRIP},
                       .adds = 1};
    if (keys_are_finite)
        multiply(p);
    else
        add_product_but_zeros(p);
}

static void run_block(workspace *w, scalar *sums)
{
    block *b = &w->block;
    const fg_attention_job *job = b->job;
    const i64 n_strips = divide_up(b->queries, STRIP);
    for (i64 i = 0; i < n_strips; i++)
        begin_strip(&w->strips[i], b, i);
    while (load_next_keys(b)) {
        const int keys_are_finite =
            is_finite(b->k[0], KEY_PITCH, b->keys.end - b->keys.first, job->size);
        for (strip *s = w->strips; s < w->strips + n_strips; s++) {
            const meeting m = meeting_of(b, s - w->strips);
            if (m.keys <= 0 || !find_adjoints(w, s, &m))
                continue;
            if (job->grad_q.data)
                add_to_queries(s, w->adjoints, &m, keys_are_finite);
            if (job->grad_k.data)
                add_to_keys(sums, w->adjoints, s->q_rows[0], KEY_PITCH, job->size, &m);
            if (job->grad_v.data)
                add_to_keys(sums + SIZE, w->weights, s->cotangent_rows[0], VALUE_PITCH,
                            job->value_size, &m);
        }
    }
    for (i64 i = 0; job->grad_q.data && i < n_strips; i++) {
        scale_lanes(w->strips[i].grad_q, job->size, job, VECTORS);
        store_transposed(of_strip(b, &job->grad_q, i), w->strips[i].grad_q,
                         least(b->queries - i * STRIP, STRIP), job->size);
    }
}

static void store_key_head(const fg_attention_job *job, i64 key_head, scalar *sums)
{
    const i64 batch = key_head / job->kv_heads, head = key_head % job->kv_heads;
    for (i64 key = 0; job->grad_k.data && key < job->keys; key++) {
        real *gradient = (real *)(sums + key * SUM_PITCH);
        for (int v = 0; v < SIZE / LANES; v++)
            gradient[v] *= (scalar)job->scale;
        copy_out(head_of(&job->grad_k, batch, head, key), (scalar *)gradient, 0, 1, job->size);
    }
    if (job->grad_v.data)
        copy_out(head_of(&job->grad_v, batch, head, 0), sums + SIZE, SUM_PITCH, job->keys,
                 job->value_size);
}

/* Shares take the blocks in turns, which evens out a causal mask. */
static void run_share(const fg_task_site *site, i64 unit)
{
    const fg_attention_job *job = site->job;
    workspace *w = site->own;
    const i64 shares = shares_of(job), key_head = unit / shares, group = job->heads / job->kv_heads;
    scalar *sums =
        shares > 1 ? (scalar *)site->common + unit * sums_in_unit(job) : (scalar *)w->sums;
    fill(sums, sums_in_unit(job), 0);
    for (i64 n = unit % shares; n < blocks_in_key_head(job); n += shares) {
        begin_block(&w->block, site, key_head / job->kv_heads,
                    key_head % job->kv_heads * group + n % group, n / group * STRIPS * STRIP,
                    STRIPS * STRIP);
        run_block(w, sums);
    }
    if (shares == 1)
        store_key_head(job, key_head, sums);
}

static void merge_shares(const fg_task_site *site, i64 key_head)
{
    const fg_attention_job *job = site->job;
    const i64 shares = shares_of(job), vectors = sums_in_unit(job) / LANES;
    real *sums = (real *)site->common + key_head * shares * vectors;
    for (i64 share = 1; share < shares; share++) {
        for (i64 i = 0; i < vectors; i++)
            sums[i] += sums[share * vectors + i];
    }
    store_key_head(job, key_head, (scalar *)sums);
}

const fg_cpu_tasks fg_tasks = {plan, {run_share, merge_shares}};
