/* Attention on the CPU. Each query keeps its greatest score so far, and rescales its sums whenever
 * that rises. */
#include "src/kernels/attention/cpu_strips.h"

enum { STRIPS = 192 / STRIP };

typedef struct strip {
    lanes q[SIZE], sums[VALUE_SIZE];
    lanes top, total; /* the greatest score, and the sum of the weights */
} strip;

typedef struct workspace {
    strip strips[STRIPS];
    lanes scores[KEYS + TILE_ROWS];
    block block;
} workspace;

static i64 blocks_in_head(const fg_attention_job *job)
{
    return divide_up(job->queries, STRIPS * STRIP);
}

static void plan(fg_task_plan *plan, const void *attention, int n_threads)
{
    const fg_attention_job *job = attention;
    plan->units[0] = job->batches * job->heads * blocks_in_head(job);
    plan->cost = cost_of_products(job, 2);
    plan->own_bytes = sizeof(workspace);
}

static void begin_strip(strip *s, const block *b, i64 number)
{
    const i64 count = least(b->queries - number * STRIP, STRIP);
    load_transposed(s->q, of_strip(b, &b->job->q, number), count, b->job->size);
    scale_lanes(s->q, b->job->size, b->job, divide_up(count, LANES));
    fill((scalar *)s->sums, VALUE_SIZE * STRIP, 0);
    fill((scalar *)s->top, STRIP, -INF);
    fill((scalar *)s->total, STRIP, 0);
}

/* Turns scores into weights, and gives the factors that bring earlier sums into line with them. */
INLINE void weigh(lanes *scores, real *rescale, strip *s, i64 keys, int first, int vectors)
{
    real top[VECTORS], base[VECTORS], total[VECTORS] = {0};
    UNROLLED (v, vectors)
        top[v] = s->top[first + v];
    for (i64 i = 0; i < keys; i++) {
        UNROLLED (v, vectors)
            top[v] = at_least(top[v], scores[i][first + v]);
    }
    UNROLLED (v, vectors)
        base[v] = base_of(top[v]);
    for (i64 i = 0; i < keys; i++) {
        UNROLLED (v, vectors)
            total[v] += scores[i][first + v] = weight_of(scores[i][first + v] - base[v]);
    }
    UNROLLED (v, vectors) {
        rescale[first + v] = weight_of(s->top[first + v] - base[v]);
        s->total[first + v] = mul_add(s->total[first + v], rescale[first + v], total[v]);
        s->top[first + v] = top[v];
    }
}

OUT_OF_LINE void attend(strip *s, lanes *scores, const meeting *m, int values_are_finite)
{
    lanes rescale;
    find_raw_scores(scores, s->q, m);
    if (!apply_callback(scores, 0, m))
        return;
    if (m->vectors == VECTORS)
        weigh(scores, rescale, s, m->keys, 0, VECTORS);
    else
        EACH_VECTOR (v, m)
            weigh(scores, rescale, s, m->keys, v, 1);

    const product p = {(scalar *)s->sums, STRIP,   m->block->job->value_size,
                       m->vectors,        m->keys, {m->v, 1, VALUE_PITCH, (scalar *)scores, STRIP},
                       .rescale = rescale};
    if (values_are_finite)
        multiply(p);
    else
        add_product_but_zeros(p);
}

static void end_strip(strip *s, const block *b, i64 number)
{
    const fg_attention_job *job = b->job;
    const i64 count = least(b->queries - number * STRIP, STRIP);
    lanes inverse, statistics[2];
    for (int v = 0; v < VECTORS; v++) {
        inverse[v] = inverse_or_zero(s->total[v]);
        statistics[0][v] = s->top[v];
        statistics[1][v] = fg_log(s->total[v]);
    }
    multiply_lanes(s->sums, job->value_size, inverse, VECTORS);
    store_transposed(of_strip(b, &job->output, number), s->sums, count, job->value_size);
    if (job->statistics.data)
        copy_out(transposed(of_strip(b, &job->statistics, number)), (scalar *)statistics, STRIP, 2,
                 count);
}

/* With a causal mask the last block of a head is the longest, so it goes first. */
static void run_block(const fg_task_site *site, i64 unit)
{
    const fg_attention_job *job = site->job;
    workspace *w = site->own;
    block *b = &w->block;
    i64 at[3];
    unravel(at, unit, (i64[]){blocks_in_head(job), job->heads}, 0, 3);
    begin_block(b, site, at[2], at[1], (blocks_in_head(job) - 1 - at[0]) * STRIPS * STRIP,
                STRIPS * STRIP);

    const i64 n_strips = divide_up(b->queries, STRIP);
    for (i64 i = 0; i < n_strips; i++)
        begin_strip(&w->strips[i], b, i);
    while (load_next_keys(b)) {
        const int values_are_finite =
            is_finite(b->v[0], VALUE_PITCH, b->keys.end - b->keys.first, job->value_size);
        for (i64 i = 0; i < n_strips; i++) {
            const meeting m = meeting_of(b, i);
            if (m.keys > 0)
                attend(&w->strips[i], w->scores, &m, values_are_finite);
        }
    }
    for (i64 i = 0; i < n_strips; i++)
        end_strip(&w->strips[i], b, i);
}

const fg_cpu_tasks fg_tasks = {plan, {run_block}};
