/* What the CPU's tiled attention shares between its two directions.
 *
 * A strip of queries has one in each lane. So scores are held transposed, a query's maximum and sum
 * need no work across lanes, and keys and values are broadcast as they lie. A block of strips meets
 * one tile of keys after another. SIZE and VALUE_SIZE are the head sizes, rounded up. */
#include "src/kernels/attention/cpu_scores.h"
#include "src/kernels/cpu/tile.h"

enum {
    TILE_ROWS = REGISTERS / 4,
    VECTORS = 3,
    STRIP = VECTORS * LANES,
    KEYS = 64,

    /* From token to token. The padding keeps them in different cache sets. */
    KEY_PITCH = SIZE + 64 / sizeof(scalar),
    VALUE_PITCH = VALUE_SIZE + 64 / sizeof(scalar),
    WIDER_PITCH = KEY_PITCH > VALUE_PITCH ? KEY_PITCH : VALUE_PITCH,
};

typedef real lanes[VECTORS];

/* Products */

typedef struct product {
    scalar *sums;
    i64 pitch, rows, vectors, depth;
    factors of;
    int adds;
    const real *rescale; /* optional: for each vector, a factor of the sums that are added to */
} product;

INLINE void multiply_columns(const product *p, i64 first, int vectors)
{
    for (i64 row = 0; row < p->rows; row += TILE_ROWS) {
        factors f = p->of;
        f.a += row * f.a_row;
        f.b += first * LANES;
        tile t;
        clear_tile(&t, TILE_ROWS, vectors);
        add_to_tile(&t, TILE_ROWS, vectors, &f, p->depth);
        EACH_IN_TILE (r, TILE_ROWS, v, vectors) {
            real *sum = (real *)(p->sums + (row + r) * p->pitch) + first + v;
            *sum = p->rescale ? mul_add(*sum, p->rescale[v], t.at[r][v])
                   : p->adds  ? *sum + t.at[r][v]
                              : t.at[r][v];
        }
    }
}

/* Rows are rounded up to whole tiles. */
INLINE void multiply(product p)
{
    for (i64 first = 0; first < p.vectors; first += VECTORS) {
        if (p.vectors - first >= 3)
            multiply_columns(&p, first, 3);
        else if (p.vectors - first == 2)
            multiply_columns(&p, first, 2);
        else
            multiply_columns(&p, first, 1);
    }
}

/* For a tile of keys with a NaN or an infinity, which must not meet the zeros of masked scores. */
OUT_OF_LINE void add_product_but_zeros(product p)
{
    for (i64 row = 0; row < p.rows; row++) {
        for (i64 v = 0; v < p.vectors; v++) {
            real *earlier = (real *)(p.sums + row * p.pitch) + v, sum = splat(0);
            for (i64 k = 0; k < p.depth; k++) {
                const real weight = ((const real *)(p.of.b + k * p.of.b_depth))[v];
                const real x = splat(p.of.a[row * p.of.a_row + k * p.of.a_depth]);
                sum = fg_where(is_zero(weight), sum, mul_add(x, weight, sum));
            }
            *earlier = p.rescale ? mul_add(*earlier, p.rescale[v], sum) : *earlier + sum;
        }
    }
}

static int is_finite(const scalar *tokens, i64 pitch, i64 count, i64 size)
{
    word spoiled = {0};
    for (const scalar *token = tokens; token < tokens + count * pitch; token += pitch) {
        for (const real *x = (const real *)token; (const scalar *)x < token + size; x++)
            spoiled |= (word)(*x - *x);
    }
    return !any_lane(fg_not(is_zero((real)spoiled)));
}

/* A block of one head's queries, and the tile of keys at hand */

typedef struct block {
    const fg_attention_job *job;
    i64 batch, head, first_query, queries, position;
    range seen, keys;
    int has_padding; /* among those keys */
    struct splice callback;
    _Alignas(64) scalar k[KEYS + TILE_ROWS][KEY_PITCH], v[KEYS + TILE_ROWS][VALUE_PITCH];
} block;

static void begin_block(block *b, const fg_task_site *site, i64 batch, i64 head, i64 first_query,
                        i64 most)
{
    const fg_attention_job *job = b->job = site->job;
    b->batch = batch;
    b->head = head;
    b->first_query = first_query;
    b->queries = least(job->queries - first_query, most);
    b->position = first_position(job, batch) + first_query;
    b->seen = within_reach(job, (range){0, job->keys}, b->position, b->queries);
    begin_callback(&b->callback, site, batch, head);
}

/* Skips padding, and gives 0 after the last tile. */
static int load_next_keys(block *b)
{
    const fg_attention_job *job = b->job;
    b->seen = without_padded_ends(job, b->batch, b->seen);
    if (b->seen.first >= b->seen.end)
        return 0;
    b->keys = (range){b->seen.first, least(b->seen.first + KEYS, b->seen.end)};
    b->seen.first = b->keys.end;
    b->has_padding = 0;
    for (i64 key = b->keys.first; job->key_mask.data && key < b->keys.end; key++)
        b->has_padding |= is_padding(job, b->batch, key);

    const i64 head = b->head / (job->heads / job->kv_heads), count = b->keys.end - b->keys.first;
    copy_in(b->k[0], KEY_PITCH, head_of(&job->k, b->batch, head, b->keys.first), count, job->size);
    copy_in(b->v[0], VALUE_PITCH, head_of(&job->v, b->batch, head, b->keys.first), count,
            job->value_size);
    return 1;
}

/* One strip against the keys of the tile that are within its reach */

typedef struct meeting {
    block *block;
    i64 first_query, queries, position, vectors;
    i64 first_key, keys;
    const scalar *k, *v;
} meeting;

static meeting meeting_of(block *b, i64 strip)
{
    meeting m = {b, b->first_query + strip * STRIP, least(b->queries - strip * STRIP, STRIP),
                 b->position + strip * STRIP};
    const range keys = within_reach(b->job, b->keys, m.position, m.queries);
    m.vectors = divide_up(m.queries, LANES);
    m.first_key = keys.first;
    m.keys = keys.end - keys.first;
    m.k = b->k[0] + (keys.first - b->keys.first) * KEY_PITCH;
    m.v = b->v[0] + (keys.first - b->keys.first) * VALUE_PITCH;
    return m;
}

#define EACH_VECTOR(v, m) for (int v = 0; v < (m)->vectors; v++)

INLINE matrix of_strip(const block *b, const fg_heads *t, i64 strip)
{
    return head_of(t, b->batch, b->head, b->first_query + strip * STRIP);
}

static void load_transposed(lanes *to, matrix tokens, i64 count, i64 size)
{
    copy_in((scalar *)to, STRIP, transposed(tokens), size, count);
}

static void multiply_lanes(lanes *x, i64 size, const real *factors, i64 vectors)
{
    for (i64 i = 0; i < size; i++) {
        for (i64 v = 0; v < vectors; v++)
            x[i][v] *= factors[v];
    }
}

static void scale_lanes(lanes *x, i64 size, const fg_attention_job *job, i64 vectors)
{
    const real scale = splat((scalar)job->scale);
    multiply_lanes(x, size, (lanes){scale, scale, scale}, vectors);
}

static void store_transposed(matrix tokens, lanes *from, i64 count, i64 size)
{
    _Alignas(64) scalar turned[STRIP][WIDER_PITCH];
    copy_in(turned[0], WIDER_PITCH, transposed(working((scalar *)from, STRIP)), count, size);
    copy_out(tokens, turned[0], WIDER_PITCH, count, size);
}

static int hides_some(const meeting *m)
{
    const fg_attention_job *job = m->block->job;
    return m->block->has_padding || m->first_key + m->keys - 1 > m->position + job->after ||
           m->first_key < m->position + m->queries - 1 - job->before;
}

static void hide(lanes *scores, const meeting *m)
{
    const fg_attention_job *job = m->block->job;
    for (i64 i = 0; i < m->keys; i++) {
        const i64 key = m->first_key + i;
        const real first = splat((scalar)(key - job->after - m->position));
        const real last = splat(
            is_padding(job, m->block->batch, key) ? -1 : (scalar)(key + job->before - m->position));
        EACH_VECTOR (v, m) {
            const real query = counting_from(v * LANES);
            scores[i][v] = fg_where(fg_and(fg_le(first, query), fg_le(query, last)), scores[i][v],
                                    splat(-INF));
        }
    }
}

INLINE void call_back_for(lanes *scores, lanes *slopes, const meeting *m, i64 i, int v, int n)
{
    const real query = counting_from(m->position + v * LANES),
               key = splat((scalar)(m->first_key + i));
    real returned[2];
    splice(&m->block->callback, m->first_key + i, m->first_query + v * LANES, n,
           (real[]){scores[i][v], {0}, {0}, query, key}, returned);
    scores[i][v] = n == LANES ? returned[0] : fg_where(first_lanes(n), returned[0], splat(-INF));
    if (IS_BACKWARD)
        slopes[i][v] = returned[1];
}

OUT_OF_LINE __attribute__((flatten)) void call_back(lanes *restrict scores, lanes *restrict slopes,
                                                    meeting m)
{
    for (i64 i = 0; m.queries == STRIP && i < m.keys; i++) {
        UNROLLED (v, VECTORS)
            call_back_for(scores, slopes, &m, i, v, LANES);
    }
    for (i64 i = 0; m.queries < STRIP && i < m.keys; i++) {
        EACH_VECTOR (v, &m)
            call_back_for(scores, slopes, &m, i, v, (int)least(m.queries - v * LANES, LANES));
    }
}

static int sees_any(lanes *scores, const meeting *m)
{
    for (i64 i = 0; i < m->keys; i++) {
        EACH_VECTOR (v, m) {
            if (any_lane(fg_not(fg_eq(scores[i][v], splat(-INF)))))
                return 1;
        }
    }
    return 0;
}

/* `q` is scaled already. Hidden scores are -inf. */
OUT_OF_LINE void find_raw_scores(lanes *scores, lanes *q, const meeting *m)
{
    multiply((product){(scalar *)scores,
                       STRIP,
                       m->keys,
                       m->vectors,
                       m->block->job->size,
                       {m->k, KEY_PITCH, 1, (scalar *)q, STRIP}});
    if (hides_some(m))
        hide(scores, m);
}

/* Gives 0 if the callback masks them all. */
static int apply_callback(lanes *scores, lanes *slopes, const meeting *m)
{
    if (!HAS_CALLBACK)
        return 1;
    call_back(scores, slopes, *m);
    if (hides_some(m))
        hide(scores, m);
    return sees_any(scores, m);
}

static double cost_of_products(const fg_attention_job *job, int products)
{
    return (double)job->batches * job->heads * ROUND_UP(job->queries, LANES) / LANES * job->keys *
           (products * (job->size + job->value_size) / 2 + SPLICE_COST);
}
