#include "tests/kernels/attention_rig.h"

#include "src/runtime/device/host.h"
#include "tests/kernels/arrays.h"

#include <float.h>

/* Setting up */

void write_values(fg_tensor *tensor, const double *values)
{
    void *elements = zeros(fg_tensor_size(tensor));
    for (int64_t i = 0; i < fg_tensor_size(tensor); i++)
        fg_host_store(elements, fg_tensor_dtype(tensor), i, values[i]);
    ASSERT_OK(fg_tensor_write(tensor, elements, fg_tensor_bytes(tensor)));
}

static void fill_with_nan(double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = NAN;
}

static shape without_axes(shape s, int count)
{
    shape rest = {s.rank - count};
    for (int axis = 0; axis < rest.rank; axis++)
        rest.extents[axis] = s.extents[count + axis];
    return rest;
}

/* A view into memory that is full of NaN. */
static fg_tensor *blank_heads(const trial *t, fg_dtype dtype, int64_t heads, int64_t tokens,
                              int64_t size)
{
    const storage order = t->flavour.storage;
    const int64_t pitch = size + (order == MISALIGNED), count = heads * tokens * pitch;
    const int64_t strides[][4] = {
        [HEADS_FIRST] = {count, tokens * pitch, pitch, 1},
        [TOKENS_FIRST] = {count, pitch, heads * pitch, 1},
        [MISALIGNED] = {count, tokens * pitch, pitch, 1},
        [FEATURES_FIRST] = {count, tokens * pitch, -1, tokens},
    };
    const int64_t total = t->scene.batches * count;
    const int64_t first = order == FEATURES_FIRST ? tokens - 1 : order == MISALIGNED;
    double *nans = zeros(total);
    fill_with_nan(nans, total);
    return view_of(
        tensor_of(dtype, SHAPE(total), nans), total ? first : 0,
        without_axes(SHAPE(t->scene.batches, heads, tokens, size), t->scene.missing_axes),
        strides[order] + t->scene.missing_axes);
}

static fg_tensor *random_heads(const trial *t, fg_dtype dtype, int64_t heads, int64_t tokens,
                               int64_t size)
{
    fg_tensor *tensor = blank_heads(t, dtype, heads, tokens, size);
    write_values(tensor, values_of(random_tensor(FG_F32, shape_of(tensor))));
    return tensor;
}

static bool is_padding(const scene *s, int64_t batch, int64_t key)
{
    const int64_t amount = s->keys * (batch + 2) / (s->batches + 3);
    switch (s->padding) {
    case ON_THE_RIGHT:
        return key >= s->keys - amount;
    case ON_THE_LEFT:
        return key < amount;
    case IN_HOLES:
        return (key + batch) % 5 == 1 || (key > s->keys / 5 && key <= s->keys / 5 + amount);
    default:
        return s->padding == ALL_OF_THE_FIRST && batch == 0;
    }
}

static fg_scoring scoring_of(const scene *s)
{
    fg_scoring scoring = FG_SCORING_INIT;
    scoring.causal = s->causal;
    scoring.window = s->window;
    scoring.scale = s->scale;
    if (s->offsets)
        scoring.query_offsets =
            tensor_of(FG_I64, s->missing_axes ? SCALAR : SHAPE(s->batches), s->offsets);
    if (s->padding) {
        double *mask = zeros(s->batches * s->keys);
        for (int64_t i = 0; i < s->batches * s->keys; i++)
            mask[i] = !is_padding(s, i / s->keys, i % s->keys);
        scoring.key_mask =
            tensor_of(FG_BOOL, without_axes(SHAPE(s->batches, s->keys), s->missing_axes > 0), mask);
    }
    return scoring;
}

static fg_dtype computed_in(const flavour *f)
{
    return f->queries == FG_F64 || f->cache == FG_F64 || f->results == FG_F64 ? FG_F64 : FG_F32;
}

trial set_up(flavour f, scene s)
{
    trial t = {f, s, scoring_of(&s)};
    t.q = random_heads(&t, f.queries, s.heads, s.queries, f.size);
    t.k = random_heads(&t, f.cache, s.kv_heads, s.keys, f.size);
    t.v = random_heads(&t, f.cache, s.kv_heads, s.keys, f.value_size);
    t.cotangent = random_heads(&t, f.results, s.heads, s.queries, f.value_size);
    t.output = blank_heads(&t, f.results, s.heads, s.queries, f.value_size);
    t.statistics = blank_heads(&t, computed_in(&f), s.heads, s.queries, 2);
    t.grad_q = blank_heads(&t, f.queries, s.heads, s.queries, f.size);
    t.grad_k = blank_heads(&t, f.cache, s.kv_heads, s.keys, f.size);
    t.grad_v = blank_heads(&t, f.cache, s.kv_heads, s.keys, f.value_size);
    return t;
}

void score_with(trial *t, fg_callback *callback, twin *plain, fg_tensor *const *own)
{
    int count = 0;
    while (own && own[count])
        count++;
    t->twin = plain;
    t->scoring.f = traced(callback, FG_SCORE_INPUTS + count, NULL);
    t->scoring.n_inputs = count;
    t->scoring.inputs = own;
}

fg_status run_forward(const trial *t)
{
    return settled(fg_attention(t->q, t->k, t->v, &t->scoring, t->output, t->statistics, NULL));
}

fg_status run_backward(const trial *t)
{
    return settled(fg_attention_vjp(t->q, t->k, t->v, &t->scoring, t->output, t->statistics,
                                    t->cotangent, t->grad_q, t->grad_k, t->grad_v, t->own_grads,
                                    NULL));
}

/* The reference */

/* Exact values, and how far rounding may move each. */
typedef struct expectation {
    double *value, *slack;
} expectation;

typedef struct reference {
    const trial *t;
    double scale;
    double *q, *k, *v, *cotangent, *own[MAX_OWN_INPUTS];
    expectation output, logsumexp, grad_q, grad_k, grad_v, own_grad;

    double roundoff;
    double truncation;    /* the most that an addition loses in tensor cores; 0 without them */
    fg_dtype weight_type; /* tensor cores round weights to the type of what they multiply */

    /* Of the row at hand. */
    rescored *scores;
    double *weights, weight_error;
} reference;

static double rounding_error(double x, fg_dtype dtype)
{
    const double underflow = dtype == FG_F16 ? 0x1p-25 : dtype == FG_F64 ? DBL_MIN : 0x1p-80;
    return x == 0 ? 0 : fmax(fabs(x) * unit_roundoff(dtype), underflow);
}

static site site_of(const scene *s, int64_t row, int64_t key)
{
    const int64_t query = row % s->queries, batch = row / s->queries / s->heads;
    const int64_t offset = s->offsets ? (int64_t)s->offsets[batch] : s->keys - s->queries;
    return (site){batch, row / s->queries % s->heads, query, offset + query, key};
}

static int64_t key_row(const scene *s, int64_t row, int64_t key)
{
    return row / s->queries / (s->heads / s->kv_heads) * s->keys + key;
}

static rescored rescore(const reference *r, double score, int64_t row, int64_t key)
{
    const scene *s = &r->t->scene;
    const site at = site_of(s, row, key);
    if ((s->causal && key > at.position) || is_padding(s, at.batch, key) ||
        (s->window && (key - at.position >= s->window || at.position - key >= s->window)))
        return (rescored){-INFINITY};
    if (!r->t->twin)
        return (rescored){score, 1};

    rescored result = r->t->twin(score, &at, s, r->own);
    if (computed_in(&r->t->flavour) == FG_F32)
        result.score = (float)result.score;
    return result;
}

static int64_t rows_of(const scene *s)
{
    return s->batches * s->heads * s->queries;
}

/* Adding -inf masks a score too, but not one that is NaN. */
static void plant_nans(const reference *r)
{
    const scene *s = &r->t->scene;
    const int64_t size = r->t->flavour.size, value_size = r->t->flavour.value_size;
    double *viewers = zeros(s->batches * s->kv_heads * s->keys);
    for (int64_t row = 0; row < rows_of(s); row++) {
        bool sees_any = false;
        for (int64_t key = 0; key < s->keys; key++) {
            const bool sees = rescore(r, NAN, row, key).score != -INFINITY;
            viewers[key_row(s, row, key)] += sees;
            sees_any |= sees;
        }
        fill_with_nan(r->q + row * size, sees_any ? 0 : size);
        fill_with_nan(r->cotangent + row * value_size, sees_any ? 0 : value_size);
    }
    for (int64_t key = 0; key < s->batches * s->kv_heads * s->keys; key++) {
        fill_with_nan(r->k + key * size, viewers[key] ? 0 : size);
        fill_with_nan(r->v + key * value_size, viewers[key] ? 0 : value_size);
    }
    write_values(r->t->q, r->q);
    write_values(r->t->k, r->k);
    write_values(r->t->v, r->v);
    write_values(r->t->cotangent, r->cotangent);
}

static expectation expect(int64_t count)
{
    return (expectation){zeros(count), zeros(count)};
}

static reference reference_for(const trial *t)
{
    const flavour *f = &t->flavour;
    reference r = {
        .t = t,
        .scale = t->scene.scale ? t->scene.scale : 1 / sqrt(fmax((double)f->size, 1)),
        .q = values_of(t->q),
        .k = values_of(t->k),
        .v = values_of(t->v),
        .cotangent = values_of(t->cotangent),
        .output = expect(fg_tensor_size(t->output)),
        .logsumexp = expect(rows_of(&t->scene)),
        .grad_q = expect(fg_tensor_size(t->q)),
        .grad_k = expect(fg_tensor_size(t->k)),
        .grad_v = expect(fg_tensor_size(t->v)),
        .own_grad = expect(fg_tensor_size(t->own_grads[0])),
        .roundoff = unit_roundoff(computed_in(f)),
        .truncation = suits_tensor_cores(t->q, t->k) ? FLT_EPSILON : 0,
        .weight_type = f->queries == f->cache ? f->cache : computed_in(f),
        .scores = (rescored *)zeros(t->scene.keys * (int64_t)(sizeof(rescored) / sizeof(double))),
        .weights = zeros(t->scene.keys),
    };
    for (int i = 0; i < t->scoring.n_inputs; i++)
        r.own[i] = values_of(t->scoring.inputs[i]);
    plant_nans(&r);
    return r;
}

/* Also adds the sizes of the terms to `bulk`. */
static double dot(const double *a, const double *b, int64_t count, double *bulk)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += a[i] * b[i];
        *bulk += fabs(a[i] * b[i]);
    }
    return sum;
}

/* Finds a row's weights, and gives its logsumexp. An error in a score is a relative one in its
 * weight. Huge scores get no allowance, so tests choose them to round the same way everywhere. */
static double weigh(reference *r, int64_t row)
{
    const scene *s = &r->t->scene;
    const int64_t size = r->t->flavour.size;
    double greatest = -INFINITY, sum = 0, most_bulk = 0;
    for (int64_t key = 0; key < s->keys; key++) {
        double bulk = 0;
        const double raw = dot(r->q + row * size, r->k + key_row(s, row, key) * size, size, &bulk);
        r->scores[key] = rescore(r, r->scale * raw, row, key);
        const double score = r->scores[key].score;
        greatest = fmax(greatest, score);
        if (score != -INFINITY)
            most_bulk = fmax(most_bulk, fabs(r->scale) * bulk + fmin(fabs(score), 100));
    }
    for (int64_t key = 0; key < s->keys; key++)
        sum += r->weights[key] = exp(r->scores[key].score - greatest);
    for (int64_t key = 0; key < s->keys; key++)
        r->weights[key] /= sum;
    r->weight_error = r->roundoff * (8 + 4 * most_bulk + sqrt((double)(s->keys + s->queries))) +
                      r->truncation * sqrt((double)size) * most_bulk;
    return greatest == -INFINITY ? greatest : greatest + log(sum);
}

/* Adds factor * x to a row, where the factor may be off by `error`. */
static void add_scaled(expectation e, int64_t row, const double *x, int64_t count, double factor,
                       double error)
{
    for (int64_t i = 0; i < count; i++) {
        e.value[row * count + i] += factor * x[i];
        e.slack[row * count + i] += error * fabs(x[i]);
    }
}

static double error_of_weight(const reference *r, double weight)
{
    return weight * r->weight_error + rounding_error(weight, r->weight_type);
}

static void attend(reference *r, int64_t row)
{
    const scene *s = &r->t->scene;
    const int64_t size = r->t->flavour.value_size;
    r->logsumexp.value[row] = weigh(r, row);
    r->logsumexp.slack[row] = r->weight_error;
    for (int64_t key = 0; key < s->keys; key++) {
        if (r->scores[key].score != -INFINITY)
            add_scaled(r->output, row, r->v + key_row(s, row, key) * size, size, r->weights[key],
                       error_of_weight(r, r->weights[key]));
    }
}

/* The output is an input here, so its own rounding costs no slack. */
static void differentiate(reference *r, int64_t row, const double *saved_output)
{
    const scene *s = &r->t->scene;
    const int64_t size = r->t->flavour.size, value_size = r->t->flavour.value_size;
    const double *cotangent = r->cotangent + row * value_size;
    double mean_bulk = 0;
    const double mean = dot(cotangent, saved_output + row * value_size, value_size, &mean_bulk);
    const double dot_error = 4 * r->roundoff + r->truncation * sqrt((double)value_size);
    weigh(r, row);
    for (int64_t key = 0; key < s->keys; key++) {
        const rescored *score = &r->scores[key];
        if (score->score == -INFINITY)
            continue;
        const int64_t at = key_row(s, row, key);
        const double weight = r->weights[key];
        double bulk = mean_bulk;
        const double excess = dot(cotangent, r->v + at * value_size, value_size, &bulk) - mean;
        const double adjoint = weight * excess, raw_adjoint = adjoint * score->slope;
        const double error = fabs(adjoint) * r->weight_error + dot_error * weight * bulk +
                             rounding_error(adjoint, computed_in(&r->t->flavour));
        const double raw_error = fabs(r->scale) * (error * fmax(fabs(score->slope), 1) +
                                                   rounding_error(raw_adjoint, r->weight_type));
        add_scaled(r->grad_v, at, cotangent, value_size, weight, error_of_weight(r, weight));
        add_scaled(r->grad_k, at, r->q + row * size, size, r->scale * raw_adjoint, raw_error);
        add_scaled(r->grad_q, row, r->k + at * size, size, r->scale * raw_adjoint, raw_error);
        if (r->t->own_grads[0])
            add_scaled(r->own_grad, score->element, &score->own_slope, 1, adjoint, error);
    }
}

/* Comparing */

static void assert_expected(const trial *t, const char *what, const double *got, fg_dtype dtype,
                            expectation e, int64_t count)
{
    const flavour *f = &t->flavour;
    const scene *s = &t->scene;
    for (int64_t i = 0; i < count; i++) {
        const double want = e.value[i];
        const double slack = e.slack[i] + rounding_error(fabs(want) + e.slack[i], dtype);
        if (got[i] != want && !(isfinite(want) && fabs(got[i] - want) <= slack))
            ck_abort_msg("%s on %s, sizes %ld and %ld, %ld x %ld heads, %ld queries, %ld keys: "
                         "element %ld of %s is %.9g, not %.9g within %.2g",
                         fg_dtype_name(f->queries), fg_dtype_name(f->cache), f->size, f->value_size,
                         s->batches, s->heads, s->queries, s->keys, i, what, got[i], want, slack);
    }
}

/* Only the first token's gap is outside the span of the view. */
static void assert_gaps_are_untouched(fg_tensor *tensor)
{
    const shape s = shape_of(tensor);
    const int64_t size = s.extents[s.rank - 1], gaps = fg_tensor_size(tensor) / size - 1;
    const double *values = values_of(view_of(tensor, size, SHAPE(gaps), &(int64_t){size + 1}));
    for (int64_t i = 0; i < gaps; i++) {
        if (!isnan(values[i]))
            ck_abort_msg("the gap after token %ld was written", i);
    }
}

static void assert_meets(const trial *t, const char *what, fg_tensor *tensor, expectation e)
{
    if (!tensor)
        return;
    assert_expected(t, what, values_of(tensor), fg_tensor_dtype(tensor), e, fg_tensor_size(tensor));
    if (t->flavour.storage == MISALIGNED && tensor != t->own_grads[0] && fg_tensor_size(tensor) &&
        fg_tensor_size(tensor) > fg_tensor_shape(tensor)[fg_tensor_rank(tensor) - 1])
        assert_gaps_are_untouched(tensor);
}

static void assert_statistics(const reference *r)
{
    const int64_t rows = rows_of(&r->t->scene);
    const double *pairs = values_of(r->t->statistics);
    double *sums = zeros(rows);
    for (int64_t row = 0; row < rows; row++) {
        const double first = pairs[2 * row], second = pairs[2 * row + 1];
        sums[row] = isinf(first) == isinf(second) ? first + second : NAN;
    }
    assert_expected(r->t, "the logsumexp", sums, FG_F64, r->logsumexp, rows);
}

/* The CPU has a kernel of its own for this many, if no statistics are wanted. */
enum { FEW_QUERIES = 4 };

static reference checked_forward(const trial *t)
{
    reference r = reference_for(t);
    for (int64_t row = 0; row < rows_of(&t->scene); row++)
        attend(&r, row);
    if (t->statistics && t->scene.queries <= FEW_QUERIES) {
        trial decoding = *t;
        decoding.statistics = NULL;
        ASSERT_OK(run_forward(&decoding));
        assert_meets(t, "the decoded output", t->output, r.output);
        write_values(t->output, values_of(blank_like(t->output)));
    }
    ASSERT_OK(run_forward(t));
    assert_meets(t, "the output", t->output, r.output);
    if (t->statistics)
        assert_statistics(&r);
    return r;
}

void assert_forward_is_right(const trial *t)
{
    checked_forward(t);
}

void assert_is_right(const trial *t)
{
    reference r = checked_forward(t);
    const double *saved_output = values_of(t->output);
    ASSERT_OK(run_backward(t));
    for (int64_t row = 0; row < rows_of(&t->scene); row++)
        differentiate(&r, row, saved_output);
    assert_meets(t, "grad_q", t->grad_q, r.grad_q);
    assert_meets(t, "grad_k", t->grad_k, r.grad_k);
    assert_meets(t, "grad_v", t->grad_v, r.grad_v);
    assert_meets(t, "the gradient of the callback's input", t->own_grads[0], r.own_grad);
}
