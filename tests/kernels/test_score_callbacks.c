/* A traced callback changes or masks attention's scores, and is differentiated with them. */
#include "tests/kernels/attention_rig.h"

#include <stdlib.h>

/* Each callback costs kernels for each flavour, so only one meets every path. */
static const flavour singles = {FG_F32, FG_F32, FG_F32, 8, 8, HEADS_FIRST};
static const flavour halves = {FG_BF16, FG_BF16, FG_BF16, 16, 16, TOKENS_FIRST};
static const flavour doubles = {FG_F64, FG_F64, FG_F64, 5, 3, MISALIGNED};

static const scene prefill = {2, 4, 2, 139, 150, .causal = true};
static const scene decoding = {2, 4, 2, 2, 530, .causal = true, .padding = ON_THE_LEFT};

static fg_expr distance(const fg_expr *in)
{
    return fg_sub(in[FG_SCORE_QUERY], in[FG_SCORE_KEY]);
}

static double distance_at(const site *at)
{
    return (double)(at->position - at->key);
}

/* ALiBi and soft-capping */

static fg_expr capped_alibi(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr slope = fg_div(0.25, fg_add(in[FG_SCORE_HEAD], fg_add(in[FG_SCORE_BATCH], 1)));
    return fg_sub(fg_mul(2, fg_tanh(fg_div(in[FG_SCORE], 2))), fg_mul(slope, distance(in)));
}

static rescored plain_capped_alibi(double score, const site *at, const scene *s, double *const *own)
{
    (void)s, (void)own;
    const double slope = 0.25 / (double)(at->head + at->batch + 1), capped = tanh(score / 2);
    return (rescored){2 * capped - slope * distance_at(at), 1 - capped * capped};
}

START_TEST(a_callback_knows_the_batch_the_head_and_the_positions)
{
    const scene scenes[] = {
        prefill,
        decoding,
        {2, 2, 2, 40, 90, .window = 30, .offsets = VALUES(-9, 33)},
    };
    use_device(_i, 1);
    for (int i = 0; i < 2 * COUNT(scenes); i++) {
        trial t = set_up(i % 2 ? halves : singles, scenes[i / 2]);
        score_with(&t, capped_alibi, plain_capped_alibi, NULL);
        assert_is_right(&t);
    }
}
END_TEST

static fg_expr alibi(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(in[FG_SCORE], fg_mul(fg_mul(in[FG_SCORE_INPUTS], 0.0625), fg_abs(distance(in))));
}

static rescored plain_alibi(double score, const site *at, const scene *s, double *const *own)
{
    (void)s;
    const double penalty = 0.0625 * fabs(distance_at(at));
    return (rescored){score - own[0][at->head] * penalty, 1, at->head, -penalty};
}

START_TEST(slopes_from_a_tensor_get_a_gradient)
{
    use_device(_i, 2);
    fg_tensor *slopes = tensor_of(FG_F32, SHAPE(4, 1, 1), VALUES(2, 1, 0.5, 0.25));
    fg_tensor *const own[] = {slopes, NULL};
    for (int i = 0; i < 2; i++) {
        trial t = set_up(singles, i ? decoding : prefill);
        score_with(&t, alibi, plain_alibi, own);
        t.own_grads[0] = blank_like(slopes);
        assert_is_right(&t);
    }
}
END_TEST

/* A bias for each score */

static fg_expr biased(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[FG_SCORE], in[FG_SCORE_INPUTS]);
}

static rescored plain_biased(double score, const site *at, const scene *s, double *const *own)
{
    const int64_t element = (at->head * s->queries + at->query) * s->keys + at->key;
    return (rescored){score + own[0][element], 1, element, 1};
}

/* Every seventh query has `row` added to all its scores, and every ninth key has `column`. */
static fg_tensor *bias_for(const scene *s, double row, double column)
{
    const shape extents = SHAPE(s->heads, s->queries, s->keys);
    double *bias = values_of(random_tensor(FG_F32, extents));
    for (int64_t i = 0; i < s->heads * s->queries * s->keys; i++) {
        bias[i] += i / s->keys % s->queries % 7 == 3 ? row : 0;
        bias[i] += i % s->keys % 9 == 4 ? column : 0;
    }
    return tensor_of(FG_F32, extents, bias);
}

static void try_bias(flavour f, double row, double column)
{
    const scene s = {2, 2, 1, 70, 131, .window = 100, .offsets = VALUES(5, 40)};
    fg_tensor *const own[] = {bias_for(&s, row, column), NULL};
    trial t = set_up(f, s);
    score_with(&t, biased, plain_biased, own);
    t.own_grads[0] = blank_like(own[0]);
    assert_is_right(&t);
}

START_TEST(a_learned_bias_gets_a_gradient)
{
    use_device(_i, 3);
    try_bias(singles, 0, 0);
    try_bias(halves, 0, 0);
}
END_TEST

START_TEST(a_bias_of_minus_infinity_masks_queries_and_keys)
{
    use_device(_i, 4);
    try_bias(singles, -INFINITY, -INFINITY);
    try_bias(halves, -INFINITY, -INFINITY);
}
END_TEST

/* In f32 such a row's scores all round to the bias, so its weights are even. */
START_TEST(a_huge_bias_on_a_whole_row_keeps_its_weights_summing_to_one)
{
    use_device(_i, 5);
    try_bias(singles, -1e9, 0);
    try_bias(halves, -1e9, 0);
    try_bias(singles, 1e30, 0);
    try_bias(halves, -3e38, 0);
}
END_TEST

/* Documents */

/* Negative numbers belong to no document, and so match nothing. */
static fg_tensor *documents(shape extents, int64_t tokens, double none)
{
    double *numbers = zeros(2 * tokens);
    for (int64_t i = 0; i < 2 * tokens; i++)
        numbers[i] = i % 11 == 5 || i % tokens > tokens - 20 ? none : floor((double)i / 47);
    return tensor_of(FG_I32, extents, numbers);
}

static fg_expr same_document(const fg_expr *in, void *user)
{
    (void)user;
    return fg_where(fg_eq(in[FG_SCORE_INPUTS], in[FG_SCORE_INPUTS + 1]), in[FG_SCORE], -INFINITY);
}

static fg_expr same_document_in_tables(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr *tables = in + FG_SCORE_INPUTS, batch = in[FG_SCORE_BATCH];
    return fg_where(fg_eq(fg_take(fg_take(tables[0], batch), in[FG_SCORE_QUERY]),
                          fg_take(fg_take(tables[1], batch), in[FG_SCORE_KEY])),
                    in[FG_SCORE], -INFINITY);
}

static rescored plain_same_document(double score, const site *at, const scene *s,
                                    double *const *own)
{
    const bool is_same =
        own[0][at->batch * s->queries + at->query] == own[1][at->batch * s->keys + at->key];
    return (rescored){is_same ? score : -INFINITY, 1};
}

START_TEST(documents_are_masked_by_broadcast_inputs)
{
    use_device(_i, 6);
    for (int i = 0; i < 3; i++) {
        const int64_t queries = i == 2 ? 1 : 150;
        double *first = zeros(2);
        first[1] = 4;
        fg_tensor *const own[] = {i == 2 ? tensor_of(FG_I32, SHAPE(2, 1, 1, 1), first)
                                         : documents(SHAPE(2, 1, 150, 1), 150, -1),
                                  documents(SHAPE(2, 1, 1, 150), 150, -2), NULL};
        trial t = set_up(i ? halves : doubles, (scene){2, 2, 1, queries, 150, .causal = true});
        score_with(&t, same_document, plain_same_document, own);
        i == 2 ? assert_forward_is_right(&t) : assert_is_right(&t);
    }
}
END_TEST

START_TEST(documents_are_masked_by_tables)
{
    use_device(_i, 7);
    fg_tensor *const own[] = {documents(SHAPE(2, 150), 150, -1), documents(SHAPE(2, 150), 150, -2),
                              NULL};
    trial t = set_up(singles, (scene){2, 2, 1, 150, 150});
    score_with(&t, same_document_in_tables, plain_same_document, own);
    assert_is_right(&t);
}
END_TEST

/* Relative positions */

enum { REACH = 40 };

static fg_expr relative(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr of_head = fg_take(in[FG_SCORE_INPUTS], in[FG_SCORE_HEAD]);
    return fg_add(in[FG_SCORE], fg_take(of_head, distance(in)));
}

static rescored plain_relative(double score, const site *at, const scene *s, double *const *own)
{
    (void)s;
    const int64_t element = at->head * REACH + at->position - at->key;
    return (rescored){score + own[0][element], 1, element, 1};
}

/* The table has no entry for a masked score, so the callback must not be asked about one. */
static void try_relative_positions(flavour f)
{
    fg_tensor *const own[] = {random_tensor(FG_F32, SHAPE(2, REACH)), NULL};
    trial t = set_up(f, (scene){2, 2, 1, 75, 101, .causal = true, .window = REACH});
    score_with(&t, relative, plain_relative, own);
    t.own_grads[0] = blank_like(own[0]);
    assert_is_right(&t);
}

START_TEST(a_table_of_relative_positions_gets_a_gradient)
{
    use_device(_i, 8);
    try_relative_positions(halves);
}
END_TEST

START_TEST(a_bad_index_is_reported_and_then_forgotten)
{
    use_device(_i, 9);
    fg_tensor *const own[] = {random_tensor(FG_F32, SHAPE(2, REACH)), NULL};
    trial t = set_up(halves, (scene){2, 2, 1, 75, 101, .causal = true, .window = REACH + 1});
    score_with(&t, relative, plain_relative, own);
    t.own_grads[0] = blank_like(own[0]);
    ASSERT_FAILS(run_forward(&t), FG_ERR_INDEX, "40");
    ASSERT_FAILS(run_backward(&t), FG_ERR_INDEX, "40");
    try_relative_positions(halves);
}
END_TEST

START_TEST(callbacks_need_no_host_compiler)
{
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    setenv("FUSEGRAD_CC", "/bin/false", 1);
    setenv("FUSEGRAD_STRICT", "0", 1);
    fg_device *device = use_device(ON_CPU, 10);
    try_relative_positions(singles);
    ck_assert_uint_gt(fg_device_counter(device, FG_COUNTER_FALLBACKS), 0);
}
END_TEST

START_TEST(callbacks_are_right_on_each_instruction_set)
{
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 11);
    try_bias(singles, -INFINITY, -INFINITY);
}
END_TEST

void add_tests(TCase *tests)
{
    optimize_cuda_kernels();
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, a_callback_knows_the_batch_the_head_and_the_positions);
    add_device_test(tests, slopes_from_a_tensor_get_a_gradient);
    add_device_test(tests, a_learned_bias_gets_a_gradient);
    add_device_test(tests, a_bias_of_minus_infinity_masks_queries_and_keys);
    add_device_test(tests, a_huge_bias_on_a_whole_row_keeps_its_weights_summing_to_one);
    add_device_test(tests, documents_are_masked_by_broadcast_inputs);
    add_device_test(tests, documents_are_masked_by_tables);
    add_device_test(tests, a_table_of_relative_positions_gets_a_gradient);
    add_device_test(tests, a_bad_index_is_reported_and_then_forgotten);
    tcase_add_test(tests, callbacks_need_no_host_compiler);
    tcase_add_loop_test(tests, callbacks_are_right_on_each_instruction_set, 0, N_INSTRUCTION_SETS);
}
