/* Attention and its gradients match a dense reference, whatever the shapes, types and masks. */
#include "tests/gpusim/control.h"
#include "tests/kernels/attention_rig.h"

#include <stdlib.h>
#include <sys/resource.h>

/* Each flavour costs several kernels, so most tests share these. */
static const flavour singles = {FG_F32, FG_F32, FG_F32, 32, 32, HEADS_FIRST};
static const flavour halves = {FG_BF16, FG_BF16, FG_BF16, 64, 64, TOKENS_FIRST};
static const flavour doubles = {FG_F64, FG_F64, FG_F64, 5, 3, MISALIGNED};
static const flavour narrow_cache = {FG_F32, FG_F16, FG_F32, 80, 48, TOKENS_FIRST};
static const flavour smallest = {FG_F32, FG_F32, FG_F32, 1, 1, HEADS_FIRST};

static const scene busy = {2, 2, 1, 131, 149, .causal = true, .window = 90, .padding = IN_HOLES};

static void try(flavour f, scene s)
{
    const trial t = set_up(f, s);
    assert_is_right(&t);
}

static void try_in_usual_flavours(const scene *scenes, int count)
{
    const flavour usual[] = {singles, halves, doubles};
    for (int i = 0; i < count; i++) {
        for (int f = 0; f < COUNT(usual); f++) {
            if (is_sampled(i + f, COUNT(usual)))
                try(usual[f], scenes[i]);
        }
    }
}

START_TEST(equal_scores_average_the_values_so_far)
{
    use_device(_i, 1);
    fg_tensor *q = tensor_of(FG_F32, SHAPE(3, 1), VALUES(1, 2, 3));
    fg_tensor *k = tensor_of(FG_F32, SHAPE(3, 1), VALUES(5, 5, 5));
    fg_tensor *v = tensor_of(FG_F32, SHAPE(3, 1), VALUES(3, 9, 15)), *output = blank_like(v);
    ASSERT_OK(fg_attention(q, k, v, NULL, output, NULL, NULL));
    ASSERT_VALUES(output, VALUES(9, 9, 9), rounding_of(FG_F32));

    fg_scoring scoring = FG_SCORING_INIT;
    scoring.causal = true;
    ASSERT_OK(fg_attention(q, k, v, &scoring, output, NULL, NULL));
    ASSERT_VALUES(output, VALUES(3, 6, 9), rounding_of(FG_F32));
}
END_TEST

START_TEST(lengths_may_be_awkward)
{
    static const scene scenes[] = {
        {1, 1, 1, 1, 1},
        {2, 3, 3, 17, 1},
        {1, 2, 2, 33, 31},
        {1, 1, 1, 128, 128},
        {1, 1, 1, 129, 65},
        {1, 1, 1, 65, 257},
        {3, 1, 1, 2, 1031},
        {1, 1, 1, 307, 293},
        {1, 2, 2, 37, 41, .scale = 0.3},
        {1, 3, 1, 19, 23, .missing_axes = 1},
        {1, 1, 1, 43, 29, .missing_axes = 2},
    };
    use_device(_i, 2);
    try_in_usual_flavours(scenes, COUNT(scenes));
}
END_TEST

START_TEST(causality_and_windows_mask_keys)
{
    static const scene scenes[] = {
        {1, 1, 1, 261, 261, .causal = true},    {1, 2, 2, 70, 199, .causal = true},
        {1, 1, 1, 199, 50, .causal = true},     {1, 1, 1, 150, 151, .window = 1},
        {1, 1, 1, 270, 269, .window = 37},      {1, 1, 1, 140, 400, .causal = true, .window = 200},
        {1, 1, 1, 67, 71, .window = INT64_MAX},
    };
    use_device(_i, 3);
    try_in_usual_flavours(scenes, COUNT(scenes));
}
END_TEST

START_TEST(padding_masks_keys)
{
    static const scene scenes[] = {
        {2, 1, 1, 45, 301, .padding = ON_THE_RIGHT},
        {2, 1, 1, 190, 190, .causal = true, .padding = ON_THE_LEFT},
        {2, 1, 1, 39, 347, .padding = IN_HOLES},
        {2, 2, 1, 21, 70, .padding = ALL_OF_THE_FIRST},
        {1, 2, 2, 150, 150, .window = 9, .padding = IN_HOLES, .missing_axes = 1},
        {3, 4, 2, 1, 700, .padding = ON_THE_LEFT},
    };
    use_device(_i, 4);
    try_in_usual_flavours(scenes, COUNT(scenes));
}
END_TEST

START_TEST(heads_share_keys_in_groups)
{
    static const scene scenes[] = {
        {2, 6, 2, 35, 67, .causal = true},
        {1, 5, 1, 131, 19},
        {2, 6, 2, 3, 530, .causal = true, .window = 400},
        {1, 23, 1, 7, 90, .causal = true},
    };
    use_device(_i, 5);
    try_in_usual_flavours(scenes, COUNT(scenes));
}
END_TEST

START_TEST(offsets_place_the_queries)
{
    const scene scenes[] = {
        {3, 1, 1, 40, 200, .causal = true, .offsets = VALUES(0, 77, 190)},
        {3, 1, 1, 140, 90, .causal = true, .offsets = VALUES(-1, -133, -140)},
        {3, 1, 1, 33, 100, .window = 20, .offsets = VALUES(-30, 50, 110)},
        {3, 1, 1, 20, 35, .causal = true, .offsets = VALUES(0x1p62, -0x1p62, 0x1p32)},
        {3, 2, 1, 2, 35, .window = 50, .offsets = VALUES(0x1p62, -0x1p62, 0x1p32)},
        {2, 1, 1, 20, 35, .offsets = VALUES(0x1p62, -0x1p62)},
        {1, 1, 1, 20, 35, .causal = true, .offsets = VALUES(4), .missing_axes = 2},
    };
    use_device(_i, 6);
    try_in_usual_flavours(scenes, COUNT(scenes));
}
END_TEST

START_TEST(types_head_sizes_and_storage_may_be_anything)
{
    const flavour flavours[] = {
        smallest,
        narrow_cache,
        {FG_F16, FG_F16, FG_F16, 128, 128, HEADS_FIRST},
        {FG_F16, FG_F16, FG_F16, 37, 19, MISALIGNED},
        {FG_BF16, FG_BF16, FG_BF16, 256, 200, HEADS_FIRST},
        {FG_BF16, FG_F16, FG_F32, 17, 65, FEATURES_FIRST},
    };
    use_device(_i, 7);
    for (int i = 0; i < COUNT(flavours); i++) {
        if (is_sampled_on(_i, i, 2))
            try(flavours[i], busy);
    }
    try((flavour){FG_F64, FG_F64, FG_F64, 256, 256}, (scene){1, 1, 1, 37, 41, .causal = true});
}
END_TEST

START_TEST(sizes_may_be_zero)
{
    static const scene scenes[] = {
        {0, 2, 1, 20, 5}, {2, 0, 1, 20, 5}, {2, 2, 1, 0, 5}, {2, 2, 1, 20, 0}, {1, 2, 1, 1, 0},
    };
    use_device(_i, 8);
    try_in_usual_flavours(scenes, COUNT(scenes));
    try((flavour){FG_F32, FG_F32, FG_F32, 0, 3}, (scene){1, 2, 1, 20, 9, .causal = true});
    try((flavour){FG_F32, FG_F32, FG_F32, 3, 0}, (scene){1, 2, 1, 20, 9, .causal = true});
}
END_TEST

START_TEST(the_scale_may_be_large_or_negative)
{
    use_device(_i, 9);
    try(singles, (scene){1, 1, 1, 50, 150, .scale = 40});
    try(halves, (scene){1, 1, 1, 50, 150, .scale = 40});
    try(doubles, (scene){1, 1, 1, 50, 150, .causal = true, .scale = -3});
}
END_TEST

/* Whole numbers make the scores exact, so that the greatest takes all the weight. */
START_TEST(huge_scores_do_not_overflow)
{
    use_device(_i, 10);
    trial t = set_up(smallest, (scene){1, 1, 1, 20, 70, .scale = 0x1p40});
    double *q = zeros(20), *k = zeros(70), *want = zeros(20);
    const double *v = values_of(t.v);
    for (int i = 0; i < 70; i++)
        k[i] = i * 3 % 70 + 1;
    for (int i = 0; i < 20; i++) {
        q[i] = i % 2 ? i : -1 - i;
        want[i] = i % 2 ? v[23] : v[0];
    }
    write_values(t.q, q);
    write_values(t.k, k);
    ASSERT_OK(run_forward(&t));
    ASSERT_VALUES(t.output, want, 0);
}
END_TEST

START_TEST(a_nan_that_a_query_sees_shows_in_its_output)
{
    use_device(_i, 11);
    const flavour flavours[] = {singles, halves};
    for (int i = 0; i < 2 * COUNT(flavours); i++) {
        const int64_t queries = i % 2 ? 1 : 40, size = flavours[i / 2].size;
        const trial t = set_up(flavours[i / 2], (scene){1, 1, 1, queries, 600, .causal = true});
        double *k = values_of(t.k);
        k[599 * size] = NAN;
        write_values(t.k, k);
        ASSERT_OK(run_forward(&t));
        const double *output = values_of(t.output);
        for (int64_t query = 0; query < queries; query++)
            ck_assert_int_eq(isnan(output[query * size]) != 0, query == queries - 1);
    }
}
END_TEST

START_TEST(what_is_null_is_left_out)
{
    use_device(_i, 12);
    for (int wanted = 1; wanted <= 3; wanted++) {
        trial t = set_up(doubles, (scene){1, 2, 1, 40, 50, .causal = true});
        t.grad_q = wanted == 1 ? t.grad_q : NULL;
        t.grad_k = wanted == 2 ? t.grad_k : NULL;
        t.grad_v = wanted == 3 ? t.grad_v : NULL;
        assert_is_right(&t);
        t.statistics = NULL;
        assert_forward_is_right(&t);
    }
}
END_TEST

/* Decoding */

static fg_tensor *first_tokens(fg_tensor *tensor, int64_t count)
{
    fg_tensor *view;
    ASSERT_OK(fg_tensor_slice(&view, tensor, 2, 0, count));
    return keep(view);
}

/* The cache is passed whole with an offset, and then as a view that grows. */
static void decode(fg_device *device, flavour f)
{
    static const int64_t lengths[] = {1, 2, 3, 64, 65, 255, 256, 257, 258, 601};
    uint64_t compiles = 0;
    for (int i = 0; i < COUNT(lengths); i++) {
        const double offsets[] = {(double)lengths[i] - 1, floor((double)lengths[i] / 3)};
        trial t = set_up(f, (scene){2, 4, 2, 1, 640, .causal = true, .offsets = offsets});
        t.scoring.query_offsets = tensor_of(FG_I32, SHAPE(2), offsets);
        assert_forward_is_right(&t);

        t = set_up(f, (scene){2, 4, 2, 1, 640, .causal = true});
        t.scene.keys = lengths[i];
        t.k = first_tokens(t.k, lengths[i]);
        t.v = first_tokens(t.v, lengths[i]);
        assert_forward_is_right(&t);

        const uint64_t so_far = fg_device_counter(device, FG_COUNTER_COMPILES) +
                                fg_device_counter(device, FG_COUNTER_DISK_HITS);
        ck_assert(i == 0 || so_far == compiles);
        compiles = so_far;
    }
}

START_TEST(decoding_compiles_nothing_as_the_cache_grows)
{
    fg_device *device = use_device(_i, 13);
    decode(device, halves);
    decode(device, narrow_cache);
}
END_TEST

/* Against other calls */

static fg_tensor *transposed(fg_tensor *tensor)
{
    fg_tensor *view;
    ASSERT_OK(fg_tensor_transpose(&view, tensor, -2, -1));
    return keep(view);
}

static fg_expr scaled(const fg_expr *in, void *scale)
{
    return fg_mul(in[0], *(double *)scale);
}

START_TEST(it_matches_matmul_scale_and_softmax)
{
    use_device(_i, 14);
    const trial t = set_up(singles, (scene){2, 2, 2, 37, 70});
    ASSERT_OK(run_forward(&t));
    ASSERT_OK(run_backward(&t));

    const fg_function *scale = traced(scaled, 1, &(double){1 / sqrt((double)singles.size)});
    fg_tensor *weights = blank(FG_F32, SHAPE(2, 2, 37, 70)), *adjoints = blank_like(weights);
    fg_tensor *output = blank_like(t.output), *grad_q = blank_like(t.q);
    fg_tensor *grad_k = blank_like(t.k), *grad_v = blank_like(t.v);
    ASSERT_OK(fg_matmul(t.q, transposed(t.k), NULL, weights, NULL));
    ASSERT_OK(fg_map(scale, 1, &weights, 1, &weights, NULL));
    ASSERT_OK(fg_softmax(weights, weights, NULL));
    ASSERT_OK(fg_matmul(weights, t.v, NULL, output, NULL));
    ASSERT_OK(fg_matmul_vjp(weights, t.v, NULL, t.cotangent, adjoints, grad_v, NULL, NULL));
    ASSERT_OK(fg_softmax_vjp(weights, adjoints, adjoints, NULL));
    ASSERT_OK(fg_map(scale, 1, &adjoints, 1, &adjoints, NULL));
    ASSERT_OK(fg_matmul_vjp(t.q, transposed(t.k), NULL, adjoints, grad_q, transposed(grad_k), NULL,
                            NULL));

    ASSERT_VALUES(t.output, values_of(output), rounding_of(FG_F32));
    ASSERT_VALUES(t.grad_q, values_of(grad_q), rounding_of(FG_F32));
    ASSERT_VALUES(t.grad_k, values_of(grad_k), rounding_of(FG_F32));
    ASSERT_VALUES(t.grad_v, values_of(grad_v), rounding_of(FG_F32));
}
END_TEST

static void assert_same_results(const trial *a, const trial *b)
{
    ASSERT_SAME(a->output, b->output);
    ASSERT_SAME(a->statistics, b->statistics);
    ASSERT_SAME(a->grad_q, b->grad_q);
    ASSERT_SAME(a->grad_k, b->grad_k);
    ASSERT_SAME(a->grad_v, b->grad_v);
}

static trial run_on_threads(int which, const char *threads, flavour f, scene s)
{
    setenv("FUSEGRAD_THREADS", threads, 1);
    use_device(which, 15);
    const trial t = set_up(f, s);
    ASSERT_OK(run_forward(&t));
    ASSERT_OK(run_backward(&t));
    ASSERT_OK(fg_attention(t.q, t.k, t.v, &t.scoring, t.output, NULL, NULL)); /* which may decode */
    return t;
}

/* The stand-in runs blocks and warps in a new order at each launch. */
START_TEST(the_bits_are_the_same_on_every_run_and_any_threads)
{
    const scene scenes[] = {{1, 2, 1, 280, 280, .causal = true}, {1, 4, 1, 1, 2500}};
    for (int i = 0; i < 2 * COUNT(scenes); i++) {
        const flavour f = i % 2 ? halves : singles;
        const trial alone = run_on_threads(_i, "1", f, scenes[i / 2]);
        const trial together = run_on_threads(_i, "3", f, scenes[i / 2]);
        assert_same_results(&alone, &together);
    }
}
END_TEST

START_TEST(prepared_calls_read_what_their_tensors_hold_now)
{
    use_device(_i, 16);
    scene s = busy;
    s.offsets = VALUES(0, 0);
    const trial t = set_up(singles, s);
    fg_call *forward, *backward;
    ASSERT_OK(
        fg_prepare_attention(&forward, t.q, t.k, t.v, &t.scoring, t.output, t.statistics, NULL));
    ASSERT_OK(fg_prepare_attention_vjp(&backward, t.q, t.k, t.v, &t.scoring, t.output, t.statistics,
                                       t.cotangent, t.grad_q, t.grad_k, t.grad_v, NULL, NULL));
    for (int64_t round = 0; round < 2; round++) {
        s.offsets = VALUES(11 * (double)round, -7);
        const trial direct = set_up(singles, s);
        assert_is_right(&direct);
        write_values(t.q, values_of(direct.q));
        write_values(t.k, values_of(direct.k));
        write_values(t.v, values_of(direct.v));
        write_values(t.cotangent, values_of(direct.cotangent));
        ASSERT_OK(fg_tensor_write(t.scoring.query_offsets, (int64_t[]){11 * round, -7}, 16));
        ASSERT_OK(fg_call_run(forward));
        ASSERT_OK(fg_call_run(backward));
        assert_same_results(&t, &direct);
    }
    fg_call_free(forward);
    fg_call_free(backward);
}
END_TEST

/* Costs */

static long peak_kibibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* The scores of this many tokens would take 1 GiB. */
START_TEST(memory_is_linear_in_the_length)
{
    enum { TOKENS = 1 << 14 };
    use_device(_i, 17);
    try(smallest, busy);
    const long before = peak_kibibytes();
    const trial t = set_up(smallest, (scene){1, 1, 1, TOKENS, TOKENS, .window = 1});
    ASSERT_OK(run_forward(&t));
    ASSERT_OK(run_backward(&t));
    ASSERT_VALUES(t.output, values_of(t.v), rounding_of(FG_F32));
    ASSERT_VALUES(t.grad_v, values_of(t.cotangent), rounding_of(FG_F32));
    ck_assert_int_lt(peak_kibibytes() - before, 128 << 10);
}
END_TEST

static double instructions_of(fg_status (*run)(const trial *), const trial *t)
{
    const int64_t before = gpusim_find()->counts().thread_instructions;
    ASSERT_OK(run(t));
    return (double)(gpusim_find()->counts().thread_instructions - before);
}

START_TEST(masked_tiles_are_skipped)
{
    static const struct {
        scene scene;
        double most_work;
    } masks[] = {
        {{1, 1, 1, 768, 768, .causal = true}, 0.7},
        {{1, 1, 1, 768, 768, .window = 16}, 0.45},
        {{1, 1, 1, 768, 768, .padding = ON_THE_LEFT}, 0.65},
        {{1, 1, 1, 768, 768, .padding = ON_THE_RIGHT}, 0.65},
    };
    use_device(ON_CUDA, 18);
    const trial full = set_up(halves, (scene){1, 1, 1, 768, 768});
    const double forward = instructions_of(run_forward, &full);
    const double backward = instructions_of(run_backward, &full);
    for (int i = 0; i < COUNT(masks); i++) {
        const trial t = set_up(halves, masks[i].scene);
        ck_assert_double_lt(instructions_of(run_forward, &t) / forward, masks[i].most_work);
        ck_assert_double_lt(instructions_of(run_backward, &t) / backward, masks[i].most_work);
    }
}
END_TEST

/* Other machines */

START_TEST(each_instruction_set_is_right)
{
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 19);
    try(narrow_cache, busy);
    try(narrow_cache, (scene){1, 4, 2, 1, 300, .padding = IN_HOLES});
}
END_TEST

START_TEST(no_host_compiler_is_needed)
{
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    setenv("FUSEGRAD_CC", "/bin/false", 1);
    setenv("FUSEGRAD_STRICT", "0", 1);
    fg_device *device = use_device(ON_CPU, 20);
    try(narrow_cache, busy);
    ck_assert_uint_gt(fg_device_counter(device, FG_COUNTER_FALLBACKS), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    optimize_cuda_kernels();
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, equal_scores_average_the_values_so_far);
    add_device_test(tests, lengths_may_be_awkward);
    add_device_test(tests, causality_and_windows_mask_keys);
    add_device_test(tests, padding_masks_keys);
    add_device_test(tests, heads_share_keys_in_groups);
    add_device_test(tests, offsets_place_the_queries);
    add_device_test(tests, types_head_sizes_and_storage_may_be_anything);
    add_device_test(tests, sizes_may_be_zero);
    add_device_test(tests, the_scale_may_be_large_or_negative);
    add_device_test(tests, huge_scores_do_not_overflow);
    add_device_test(tests, a_nan_that_a_query_sees_shows_in_its_output);
    add_device_test(tests, what_is_null_is_left_out);
    add_device_test(tests, decoding_compiles_nothing_as_the_cache_grows);
    add_device_test(tests, it_matches_matmul_scale_and_softmax);
    add_device_test(tests, the_bits_are_the_same_on_every_run_and_any_threads);
    add_device_test(tests, prepared_calls_read_what_their_tensors_hold_now);
    add_device_test(tests, memory_is_linear_in_the_length);
    if (is_tested(ON_CPU)) {
        tcase_add_loop_test(tests, each_instruction_set_is_right, 0, N_INSTRUCTION_SETS);
        tcase_add_test(tests, no_host_compiler_is_needed);
    }
    if (device_count() > ON_CUDA && gpusim_find())
        tcase_add_test(tests, masked_tiles_are_skipped);
}
