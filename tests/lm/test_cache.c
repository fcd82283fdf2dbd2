/* The key-value cache, alone and under a decoder. */
#include "tests/autograd/rig.h"
#include "tests/lm/tiny.h"

static fg_layer *model;
static fg_kv_cache *cache;

static void start(int which, int64_t batch, int64_t capacity)
{
    const fg_decoder_settings s = tiny_settings();
    use_tape(which);
    model = KEPT(fg_layer, make_tiny(&made, device, FG_F32, &s));
    cache = KEPT(fg_kv_cache, fg_decoder_cache(&made, model, batch, capacity));
}

static fg_var feed(fg_var tokens, int64_t first, int64_t count)
{
    const fg_var part = fg_var_slice(tokens, -1, first, count);
    return fg_decoder_logits(model, fg_decoder_states(model, part, FG_NO_VAR, cache));
}

static void assert_continues(fg_var tokens, fg_var whole, int64_t count)
{
    const int64_t first = fg_kv_cache_length(cache);
    ASSERT_VALUES(value_of(feed(tokens, first, count)),
                  values_of(value_of(fg_var_slice(whole, 1, first, count))), 1e-5);
    ck_assert_int_eq(fg_kv_cache_length(cache), first + count);
}

START_TEST(decoding_with_the_cache_equals_recomputing)
{
    start(_i, 2, 30);
    const fg_var tokens = input(random_indices(FG_I32, SHAPE(2, 30), TINY_VOCABULARY));
    const fg_var whole = fg_layer_forward(model, tokens);
    assert_continues(tokens, whole, 5);
    assert_continues(tokens, whole, 1);
    assert_continues(tokens, whole, 3);
    feed(tokens, 20, 4);
    ASSERT_OK(fg_kv_cache_truncate(cache, 8));
    assert_continues(tokens, whole, 21);
    assert_continues(tokens, whole, 1);
    fg_kv_cache_reset(cache);
    assert_continues(tokens, whole, 1);
}
END_TEST

static uint64_t kernels_loaded(void)
{
    return fg_device_counter(device, FG_COUNTER_COMPILES) +
           fg_device_counter(device, FG_COUNTER_DISK_HITS);
}

START_TEST(a_longer_context_needs_no_new_kernel)
{
    static const int64_t jumps[] = {20, 60, 430};
    start(_i, 1, 600);
    fg_tensor *ids = random_indices(FG_I32, SHAPE(1), TINY_VOCABULARY);
    value_of(feed(input(ids), 0, 1));
    const uint64_t loaded = kernels_loaded();
    for (int i = 0; i < COUNT(jumps); i++) {
        fg_tensor *filler = random_tensor(FG_F32, SHAPE(1, 2, 1, 8));
        for (int k = 0; k < 2 * jumps[i]; k++)
            ASSERT_OK(fg_kv_cache_append(cache, k % 2, filler, filler));
        value_of(feed(input(ids), 0, 1));
    }
    ck_assert_int_eq(kernels_loaded(), loaded);
}
END_TEST

START_TEST(a_steady_token_allocates_nothing)
{
    start(ON_CPU, 1, 600);
    fg_tensor *ids = random_indices(FG_I32, SHAPE(600), TINY_VOCABULARY);
    for (int i = 0; i < 600; i++) {
        fg_tape_reset(tape);
        forbid_allocations(i >= 2);
        value_of(feed(input(ids), i, 1));
        forbid_allocations(false);
    }
}
END_TEST

START_TEST(a_cache_of_ones_own_may_be_narrow)
{
    use_tape(_i);
    cache =
        KEPT(fg_kv_cache, fg_kv_cache_create(&made, device, FG_BF16, 2, (int64_t[]){1, 1, 4, 2}));
    fg_tensor *zeros = F32(SHAPE(1, 1, 2, 2), 0, 0, 0, 0);
    const fg_var q = parameter(zeros), v = input(F32(SHAPE(1, 1, 2, 2), 1, 2, 3, 6));
    ASSERT_HOLDS(value_of(fg_var_cached_attention(q, q, v, cache, 1, NULL)), 1, 2, 2, 4);
    ck_assert_int_eq(fg_kv_cache_length(cache), 0);
    const fg_var later =
        fg_var_cached_attention(q, q, fg_var_scale(v, 2), cache, 1, &(fg_scoring)FG_SCORING_INIT);
    ASSERT_VALUES(value_of(later), VALUES(2, 4, 3, 6), 1e-6);
    ASSERT_FAILS(fg_backward(fg_var_sum(later)), FG_ERR_GRADIENT, "fg.cached_attention");
}
END_TEST

START_TEST(blocks_take_the_cache_one_by_one)
{
    start(ON_INTERP, 1, 4);
    fg_layer *blocks[] = {fg_layer_child(model, "model.layers.0"),
                          fg_layer_child(model, "model.layers.1.self_attn")};
    const fg_var x = input(random_tensor(FG_F32, SHAPE(4, 12)));
    for (int i = 0; i < COUNT(blocks); i++) {
        const fg_var whole = fg_layer_forward(blocks[i], x);
        for (int first = 0; first < 4; first += 2) {
            const fg_var part = fg_layer_forward_cached(blocks[i], fg_var_slice(x, 0, first, 2),
                                                        FG_NO_VAR, cache, i);
            ASSERT_VALUES(value_of(part), values_of(value_of(fg_var_slice(whole, 0, first, 2))),
                          1e-5);
        }
    }
    ASSERT_REFUSED(fg_layer_forward_cached(model, x, FG_NO_VAR, cache, 0), FG_ERR_ARGUMENT,
                   "take a cache");
    fg_kv_cache_reset(cache);
    const fg_var logits = feed(input(tensor_of(FG_I32, SHAPE(1), NULL)), 0, 1);
    ASSERT_FAILS(fg_backward(fg_var_sum(logits)), FG_ERR_GRADIENT, "fg.cached_attention");
}
END_TEST

START_TEST(a_refusal_leaves_the_cache_as_it_was)
{
    start(ON_INTERP, 1, 4);
    fg_tensor *ids = tensor_of(FG_I32, SHAPE(1, 5), VALUES(1, 2, 3, 4, 19));
    feed(input(ids), 0, 3);
    ASSERT_REFUSED(feed(input(ids), 2, 2), FG_ERR_LIMIT, "full: it has 3 of its 4 tokens");
    ASSERT_REFUSED(feed(input(ids), 4, 1), FG_ERR_INDEX, "19");
    ASSERT_REFUSED(feed(input(tensor_of(FG_I32, SHAPE(2, 1), NULL)), 0, 1), FG_ERR_SHAPE,
                   "to fit the cache");
    const fg_var short_mask = input(tensor_of(FG_BOOL, SHAPE(2), NULL));
    ASSERT_REFUSED(fg_decoder_states(model, fg_var_slice(input(ids), 1, 0, 1), short_mask, cache),
                   FG_ERR_SHAPE, "key_mask");
    ASSERT_FAILS(fg_kv_cache_truncate(cache, 4), FG_ERR_ARGUMENT, "3 tokens cannot keep 4");
    ASSERT_FAILS(fg_kv_cache_append(cache, 2, ids, ids), FG_ERR_ARGUMENT, "no block 2");

    const fg_var tokens = fg_var_slice(input(ids), 1, 0, 4);
    assert_continues(tokens, fg_layer_forward(model, tokens), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, decoding_with_the_cache_equals_recomputing);
    add_device_test(tests, a_longer_context_needs_no_new_kernel);
    add_device_test(tests, a_cache_of_ones_own_may_be_narrow);
    tcase_add_test(tests, a_steady_token_allocates_nothing);
    tcase_add_test(tests, blocks_take_the_cache_one_by_one);
    tcase_add_test(tests, a_refusal_leaves_the_cache_as_it_was);
}
