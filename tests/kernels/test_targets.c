/* Pre-written kernels on each kind of GPU: the right one is chosen, matches and spills nothing. */
#include "tests/kernels/products.h"
#include "tests/kernels/targets.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    OLD = 1 << SM_75,
    MODEST = 1 << SM_86, /* it lacks the shared memory for the largest tile */
    AMPLE = 1 << SM_80 | 1 << SM_90,
};

/* How the source of each kernel begins. */
#define MMA "Products on tensor cores"
#define PLAIN "Products of any types"
#define THIN "Products with a few rows"

static const struct product {
    const char *kernel;
    unsigned targets;
    int tile_rows, tile_columns;
    storage storage;
    sizes sizes;
} products[] = {
    {MMA, AMPLE, 128, 256, {ALL(FG_BF16), {PADDED, PADDED}}, {251, 509, 9}},
    {MMA, AMPLE, 128, 256, {ALL(FG_F16), {FLIPPED, FLIPPED}}, {251, 509, 9}},
    {MMA, AMPLE, 128, 128, {ALL(FG_F32), {FLIPPED, PADDED}, true}, {251, 253, 131}},
    {MMA, AMPLE, 64, 64, {ALL(FG_BF16), {PADDED, FLIPPED}}, {61, 67, 2003}},
    {MMA, AMPLE, 128, 256, {ALL(FG_BF16), {PADDED, PADDED, PADDED}}, {251, 509, 9}},
    {MMA, AMPLE, 128, 256, {ALL(FG_BF16), {PACKED, TRANSPOSED}}, {251, 509, 9}},
    {MMA, AMPLE, 64, 64, {ALL(FG_F16), {SHIFTED | FLIPPED, SPACED | REVERSED}}, {61, 67, 2003}},
    {MMA, AMPLE, 64, 64, {ALL(FG_F32), {PACKED, PACKED, PADDED}, true}, {61, 67, 21}},
    {MMA, MODEST, 128, 128, {ALL(FG_BF16), {FLIPPED, PADDED}}, {251, 509, 201}},
    {PLAIN, OLD, 128, 128, {ALL(FG_BF16), {PADDED, FLIPPED}}, {251, 253, 21}},
    {PLAIN, OLD, 64, 64, {ALL(FG_F32), {PADDED, PADDED}, true}, {61, 67, 2003}},
    {PLAIN, OLD, 128, 128, {ALL(FG_F64), {TRANSPOSED}}, {251, 253, 21}},
    {PLAIN, OLD | AMPLE, 128, 128, {ALL(FG_F32)}, {251, 252, 20}},
    {THIN, OLD | AMPLE, 1, 16, {{FG_F32, FG_BF16}, {PADDED, FLIPPED}}, {1, 67, 801}},
    {THIN, OLD | AMPLE, 8, 64, {ALL(FG_F16), {PADDED, PADDED}}, {7, 67, 201}},
};

START_TEST(each_product_has_its_kernel_and_keeps_to_registers)
{
    watch_target(_i);
    for (const struct product *p = products; p < products + COUNT(products); p++) {
        /* The two ample GPUs take turns at the products that they share. */
        const bool is_turn = !(AMPLE >> _i & 1) || is_sampled(p - products + (_i == SM_80), 2);
        if (!(p->targets >> _i & 1) || !is_turn)
            continue;
        check_product(&p->storage, SHAPE(p->sizes.m, p->sizes.k), SHAPE(p->sizes.k, p->sizes.n));
        char text[128];
        snprintf(text, sizeof text, "#define TILE_ROWS %d\n#define TILE_COLUMNS %d\n", p->tile_rows,
                 p->tile_columns);
        assert_source_has(text);
        assert_source_has(p->kernel);
        assert_all_in_registers(p->kernel);
    }
}
END_TEST

static void assert_only_tensor_cores_multiplied(void)
{
    ck_assert_msg(has_compiled(MMA) && !has_compiled(PLAIN) && !has_compiled(THIN),
                  "%sa product left the tensor cores", case_at_hand());
}

enum { TOKENS = 9, WIDTH = 16, VOCABULARY = 50257 };

START_TEST(an_odd_vocabulary_stays_on_tensor_cores)
{
    const storage s = {ALL(FG_BF16), {PACKED, _i ? TRANSPOSED : PACKED}};
    watch_target(SM_90);
    check_product(&s, SHAPE(TOKENS, WIDTH), SHAPE(WIDTH, VOCABULARY));
    check_gradients(&s, SHAPE(TOKENS, WIDTH), SHAPE(WIDTH, VOCABULARY));
    assert_only_tensor_cores_multiplied();
    assert_all_in_registers("an odd vocabulary");
}
END_TEST

/* The gradient of the shared factor is summed over axes that do not continue each other. */
START_TEST(unaligned_batches_stay_on_tensor_cores)
{
    const storage s = {ALL(FG_F16), {TRANSPOSED, SHIFTED, PACKED}};
    watch_target(SM_80);
    check_product(&s, SHAPE(2, 1, 19, 17), SHAPE(3, 17, 23));
    check_gradients(&s, SHAPE(2, 1, 19, 17), SHAPE(3, 17, 23));
    assert_only_tensor_cores_multiplied();
}
END_TEST

static fg_expr log_partition(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_logsumexp(in[0]);
}

enum { LOSS, GRAD_X, GRAD_WEIGHT, N_RESULTS };

/* There are two chunks, so a second product adds to the weight's gradient. */
static void take_linear_loss(fg_tensor *results[N_RESULTS], fg_dtype dtype, int64_t classes,
                             int64_t width)
{
    const shape shapes[] = {SHAPE(2, TOKENS, width), SHAPE(classes, width)};
    fg_tensor *factors[2];
    for (int side = A; side <= B; side++) {
        double *eighths = zeros(size_of(shapes[side]));
        for (int64_t i = 0; i < size_of(shapes[side]); i++)
            eighths[i] = (double)(i * i % 13 - 6) / 8;
        factors[side] = tensor_of(dtype, shapes[side], eighths);
        results[GRAD_X + side] = blank(FG_F32, shapes[side]);
    }
    results[LOSS] = blank(FG_F32, SCALAR);
    fg_row_loss loss = FG_ROW_LOSS_INIT(traced(log_partition, 1, NULL), 0, NULL);
    loss.chunk_rows = TOKENS;
    ASSERT_OK(fg_linear_loss(factors[A], factors[B], &loss, FG_SUM, results[LOSS], results[GRAD_X],
                             results[GRAD_WEIGHT], NULL, NULL));
}

START_TEST(a_linear_loss_stays_on_tensor_cores)
{
    fg_tensor *got[N_RESULTS], *want[N_RESULTS];
    use_device(ON_INTERP, 0);
    take_linear_loss(want, FG_F64, 1003, WIDTH + _i);
    watch_target(SM_90);
    take_linear_loss(got, FG_BF16, 1003, WIDTH + _i);
    for (int i = 0; i < N_RESULTS; i++)
        ASSERT_VALUES(got[i], values_of(want[i]),
                      i == LOSS ? rounding_of(FG_F32) : 2 * unit_roundoff(FG_BF16));
    assert_only_tensor_cores_multiplied();
}
END_TEST

START_TEST(a_linear_loss_does_not_copy_its_own_chunks)
{
    const fg_device *device = use_target(SM_90);
    fg_tensor *results[N_RESULTS];
    take_linear_loss(results, FG_BF16, 1000, WIDTH);
    const uint64_t when_aligned = fg_device_counter(device, FG_COUNTER_LAUNCHES);
    take_linear_loss(results, FG_BF16, 1003, WIDTH);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 2 * when_aligned);
}
END_TEST

/* A copy of these windows would take 80 GB. */
START_TEST(windows_that_overlap_are_not_unfolded)
{
    enum { SIDE = 200001 };
    watch_target(SM_90);
    fg_tensor *signal = tensor_of(FG_BF16, SHAPE(2 * (int64_t)SIDE), NULL);
    fg_call *call;
    ASSERT_OK(fg_prepare_matmul(&call, view_of(signal, 0, SHAPE(SIDE, SIDE), (int64_t[]){1, 1}),
                                tensor_of(FG_BF16, SHAPE(SIDE, WIDTH), NULL), NULL,
                                tensor_of(FG_BF16, SHAPE(SIDE, WIDTH), NULL), NULL));
    assert_source_has(PLAIN);
    fg_call_free(call);
}
END_TEST

START_TEST(softmax_keeps_to_registers)
{
    const struct {
        fg_dtype dtype;
        int64_t length;
        bool is_log;
    } rows[] = {{FG_F32, 4096}, {FG_BF16, 50257, true}};
    watch_target(_i);
    for (int i = 0; i < COUNT(rows); i++) {
        const double share = 1 / (double)rows[i].length;
        fg_tensor *y = tensor_of(rows[i].dtype, SHAPE(2, rows[i].length), NULL);
        ASSERT_OK((rows[i].is_log ? fg_log_softmax : fg_softmax)(y, y, NULL));
        ASSERT_CLOSE(values_of(y)[rows[i].length], rows[i].is_log ? log(share) : share,
                     unit_roundoff(rows[i].dtype));
        ASSERT_OK((rows[i].is_log ? fg_log_softmax_vjp : fg_softmax_vjp)(y, y, y, NULL));
        assert_all_in_registers(rows[i].is_log ? "long rows" : "short rows");
    }
}
END_TEST

START_TEST(an_optimizer_keeps_to_registers)
{
    watch_target(_i);
    fg_optimizer_settings settings = FG_OPTIMIZER_INIT(FG_ADAMW, 0.5);
    settings.clip_norm = 1;
    fg_tensor *weight = tensor_of(FG_F32, SHAPE(1), VALUES(2)), *slope = copy_of(weight);
    fg_optimizer *optimizer;
    ASSERT_OK(fg_optimizer_create(&optimizer, 1, &weight, &settings));
    ASSERT_OK(fg_optimizer_apply(optimizer, 1, &slope));
    fg_optimizer_free(optimizer);
    ASSERT_VALUES(weight, VALUES(1.5), rounding_of(FG_F32));
    assert_source_has("fg_foreach(");
    assert_all_in_registers("a step");
}
END_TEST

/* The last place of TF32 is 2^-10 here. Cutting the rest off would give 1. */
START_TEST(tf32_is_rounded_to_nearest_and_only_on_request)
{
    enum { SIDE = 16 };
    const double exact = 1 + 0x3p-12;
    use_target(SM_90);
    double *x = zeros((int64_t)SIDE * SIDE);
    x[0] = exact;
    x[SIDE + 1] = x[1] = 1;
    fg_tensor *a = tensor_of(FG_F32, SHAPE(SIDE, SIDE), x), *product = blank_like(a);
    fg_options options = FG_OPTIONS_INIT;
    for (int tf32 = 0; tf32 < 2; tf32++, options.tf32 = true) {
        ASSERT_OK(fg_matmul(a, a, NULL, product, &options));
        ASSERT_CLOSE(values_of(product)[1], 1 + (tf32 ? 1 + 0x1p-10 : exact), 0);
    }
}
END_TEST

/* The stand-in's allocations lie far enough apart for two to make a batch past 32-bit offsets. */
static fg_tensor *batch_of(fg_device *device, fg_tensor *first, fg_tensor *second)
{
    const int64_t *extents = fg_tensor_shape(first);
    const int64_t stride = ((intptr_t)fg_tensor_data(second) - (intptr_t)fg_tensor_data(first)) /
                           (intptr_t)sizeof(float);
    ck_assert_int_gt(llabs(stride), UINT32_MAX);
    fg_tensor *both;
    ASSERT_OK(fg_tensor_wrap(&both, device, FG_F32, 3, (int64_t[]){2, extents[0], extents[1]},
                             (int64_t[]){stride, extents[1], 1}, fg_tensor_data(first)));
    return keep(both);
}

START_TEST(offsets_have_64_bits)
{
    fg_device *device = use_target(SM_90);
    const shape s = SHAPE(9, 9);
    fg_tensor *first = random_tensor(FG_F32, s), *x = random_tensor(FG_F32, s);
    fg_tensor *unread = blank_like(x), *y = blank_like(x), *want = blank_like(x);
    fg_tensor *inputs = batch_of(device, first, x), *outputs = batch_of(device, unread, y);
    ASSERT_OK(fg_matmul(inputs, inputs, NULL, outputs, NULL));
    ASSERT_OK(fg_matmul(x, x, NULL, want, NULL));
    ASSERT_SAME(y, want);
    ASSERT_OK(fg_softmax(inputs, outputs, NULL));
    ASSERT_OK(fg_softmax(x, want, NULL));
    ASSERT_SAME(y, want);
}
END_TEST

void add_tests(TCase *tests)
{
    static const int targets[] = {SM_75, SM_80, SM_90};
    skip_unless(is_tested(ON_CUDA), "there is no NVRTC, or cuda is not among the devices to test");
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, each_product_has_its_kernel_and_keeps_to_registers, 0, N_TARGETS);
    tcase_add_loop_test(tests, an_odd_vocabulary_stays_on_tensor_cores, 0, 2);
    tcase_add_test(tests, unaligned_batches_stay_on_tensor_cores);
    tcase_add_loop_test(tests, a_linear_loss_stays_on_tensor_cores, 0, 2);
    tcase_add_test(tests, a_linear_loss_does_not_copy_its_own_chunks);
    tcase_add_test(tests, windows_that_overlap_are_not_unfolded);
    for (int i = 0; i < COUNT(targets); i++) {
        tcase_add_loop_test(tests, softmax_keeps_to_registers, targets[i], targets[i] + 1);
        tcase_add_loop_test(tests, an_optimizer_keeps_to_registers, targets[i], targets[i] + 1);
    }
    tcase_add_test(tests, tf32_is_rounded_to_nearest_and_only_on_request);
    tcase_add_test(tests, offsets_have_64_bits);
}
