/* Products and their gradients, without an epilogue. Every row of a table compiles a kernel, so the
 * rows are chosen to differ in several ways at once. */
#include "tests/kernels/products.h"
#include "tests/kernels/targets.h"

#include <stdlib.h>

static const storage plain = {ALL(FG_F32)};
static const storage halves = {ALL(FG_BF16), {PADDED, PADDED, PADDED}};
static const storage unaligned_halves = {ALL(FG_BF16), {SHIFTED, SHIFTED, SHIFTED}};

START_TEST(the_textbook_product_is_exact)
{
    use_device(_i, 1);
    fg_tensor *a = tensor_of(FG_F32, SHAPE(2, 2), VALUES(1, 2, 3, 4));
    fg_tensor *b = tensor_of(FG_F32, SHAPE(2, 2), VALUES(5, 6, 7, 8));
    fg_tensor *c = blank_like(a), *grad_a = blank_like(a), *grad_b = blank_like(b);
    ASSERT_OK(fg_matmul(a, b, NULL, c, NULL));
    ASSERT_HOLDS(c, 19, 22, 43, 50);
    ASSERT_OK(fg_matmul(a, a, NULL, c, NULL));
    ASSERT_HOLDS(c, 7, 10, 15, 22);
    ASSERT_OK(fg_matmul_vjp(a, b, NULL, a, grad_a, NULL, NULL, NULL));
    ASSERT_OK(fg_matmul_vjp(a, b, NULL, a, NULL, grad_b, NULL, NULL));
    ASSERT_HOLDS(grad_a, 17, 23, 39, 53);
    ASSERT_HOLDS(grad_b, 10, 14, 14, 20);
}
END_TEST

static void check_all(int device, const trial *trials, int count)
{
    for (int i = 0; i < count; i++) {
        assume_few_processors(use_device(device, (uint64_t)i));
        check_products(&trials[i]);
        clear_rig();
    }
}

START_TEST(one_or_a_few_rows_match)
{
    static const trial trials[] = {
        {one_row, {ALL(FG_F32)}},
        {one_row, {{FG_F32, FG_BF16, FG_F32}, {PADDED, FLIPPED}}},
        {one_row, {ALL(FG_F16), {PADDED, PADDED}}},
        {few_rows, {ALL(FG_F32), {SHIFTED, SPACED | REVERSED}}},
        {few_rows, {{FG_F32, FG_BF16, FG_BF16}, {PADDED, PADDED}}},
        {few_rows, {ALL(FG_F64), {PADDED, FLIPPED, TRANSPOSED}}},
    };
    check_all(_i, trials, COUNT(trials));
}
END_TEST

START_TEST(small_products_match)
{
    static const trial trials[] = {
        {small_sizes, {ALL(FG_F32)}},
        {small_sizes, {ALL(FG_F32), {SHIFTED | PADDED, SPACED, SHIFTED}}},
        {small_sizes, {ALL(FG_F32), {REVERSED, REVERSED, TRANSPOSED}}},
        {small_sizes, {ALL(FG_F64), {FLIPPED, FLIPPED, SPACED | REVERSED}}},
        {small_sizes, {ALL(FG_BF16), {PADDED, PADDED, PADDED}}},
        {small_sizes, {ALL(FG_BF16), {PADDED | SHIFTED, PADDED, PADDED}}},
        {small_sizes, {ALL(FG_F16), {FLIPPED, FLIPPED, SHIFTED}}},
        {small_sizes, {{FG_F16, FG_F16, FG_F64}, {PADDED, PADDED}}},
        {small_sizes, {ALL(FG_F32), {FLIPPED, PADDED}, .tf32 = true}},
    };
    check_all(_i, trials, COUNT(trials));
}
END_TEST

START_TEST(large_products_match)
{
    static const trial trials[] = {
        {large_sizes, {ALL(FG_F32), {PADDED, PADDED}}},
        {large_sizes, {ALL(FG_BF16), {PADDED, FLIPPED, PADDED}}},
        {large_sizes, {{FG_F16, FG_F16, FG_F32}, {FLIPPED, PADDED}}},
        {medium_sizes, {{FG_F32, FG_BF16, FG_F32}, {PACKED, FLIPPED}}},
        {medium_sizes, {ALL(FG_F64), {TRANSPOSED, PADDED}}},
        {medium_sizes, {ALL(FG_F32), {PADDED, FLIPPED}, .tf32 = true}},
    };
    check_all(_i, trials, COUNT(trials));
}
END_TEST

START_TEST(alignment_does_not_change_the_bits)
{
    use_device(_i, 11);
    const array a = random_array(FG_BF16, SHAPE(19, 531), PADDED);
    const array b = random_array(FG_BF16, SHAPE(531, 23), PADDED);
    const array aligned = blank_array(FG_F32, SHAPE(19, 23), PADDED);
    fg_tensor *unaligned = blank(FG_F32, SHAPE(19, 23));
    ASSERT_OK(fg_matmul(a.tensor, b.tensor, NULL, aligned.tensor, NULL));
    ASSERT_OK(fg_matmul(array_of(FG_BF16, SHAPE(19, 531), PACKED, a.values).tensor,
                        array_of(FG_BF16, SHAPE(531, 23), SHIFTED, b.values).tensor, NULL,
                        unaligned, NULL));
    ASSERT_SAME(unaligned, aligned.tensor);
}
END_TEST

/* CUDA takes its tiles in bands, and the last of these is short. */
START_TEST(a_tall_product_matches)
{
    use_device(_i, 10);
    check_product(&plain, SHAPE(2179, 2), SHAPE(2, 131));
}
END_TEST

START_TEST(vectors_are_read_as_numpy_reads_them)
{
    const shape shapes[][2] = {{SHAPE(131), SHAPE(131)},
                               {SHAPE(37), SHAPE(37, 67)},
                               {SHAPE(67, 37), SHAPE(37)},
                               {SHAPE(37), SHAPE(2, 37, 19)},
                               {SHAPE(2, 19, 37), SHAPE(37)}};
    use_device(_i, 2);
    for (int i = 0; i < COUNT(shapes); i++) {
        check_product(&plain, shapes[i][A], shapes[i][B]);
        check_gradients(&plain, shapes[i][A], shapes[i][B]);
    }
}
END_TEST

/* The last has a gradient that is summed over two axes which do not continue each other. */
START_TEST(batches_broadcast_and_gradients_sum_over_them)
{
    const shape shapes[][2] = {{SHAPE(19, 70), SHAPE(70, 23)},
                               {SHAPE(3, 19, 17), SHAPE(17, 23)},
                               {SHAPE(3, 19, 17), SHAPE(3, 17, 23)},
                               {SHAPE(11, 17), SHAPE(37, 17, 67)},
                               {SHAPE(2, 1, 19, 17), SHAPE(3, 17, 23)}};
    use_device(_i, 3);
    for (int i = 0; i < COUNT(shapes); i++) {
        check_product(&plain, shapes[i][A], shapes[i][B]);
        check_gradients(&plain, shapes[i][A], shapes[i][B]);
    }
    check_gradients(&halves, shapes[0][A], shapes[0][B]);
    check_gradients(&halves, shapes[3][A], shapes[3][B]);
    check_gradients(&plain, SHAPE(2, 17), SHAPE(41, 17, 67));
}
END_TEST

START_TEST(a_stride_of_zero_repeats_an_operand)
{
    use_device(_i, 4);
    fg_tensor *row = tensor_of(FG_F32, SHAPE(3), VALUES(1, 2, 4));
    fg_tensor *product = blank(FG_F32, SHAPE(2, 3));
    ASSERT_OK(fg_matmul(view_of(row, 0, SHAPE(2, 3), (int64_t[]){0, 1}),
                        view_of(row, 0, SHAPE(3, 3), (int64_t[]){0, 1}), NULL, product, NULL));
    ASSERT_HOLDS(product, 7, 14, 28, 7, 14, 28);

    row = tensor_of(FG_F16, SHAPE(10), VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
    product = blank(FG_F32, SHAPE(9, 9));
    ASSERT_OK(fg_matmul(view_of(row, 1, SHAPE(9, 9), (int64_t[]){0, 1}),
                        view_of(row, 1, SHAPE(9, 9), (int64_t[]){0, 1}), NULL, product, NULL));
    for (int i = 0; i < 9 * 9; i++)
        ASSERT_CLOSE(values_of(product)[i], 45 * (i % 9 + 1), 0);
}
END_TEST

START_TEST(zero_sizes_give_zeros_or_nothing)
{
    const shape shapes[][2] = {{SHAPE(0, 9), SHAPE(9, 11)},
                               {SHAPE(9, 11), SHAPE(11, 0)},
                               {SHAPE(9, 0), SHAPE(0, 11)},
                               {SHAPE(0), SHAPE(0)},
                               {SHAPE(0, 9, 13), SHAPE(13, 11)}};
    use_device(_i, 5);
    for (int i = 0; i < COUNT(shapes); i++) {
        check_product(&plain, shapes[i][A], shapes[i][B]);
        check_gradients(&plain, shapes[i][A], shapes[i][B]);
        check_product(&unaligned_halves, shapes[i][A], shapes[i][B]);
        check_gradients(&unaligned_halves, shapes[i][A], shapes[i][B]);
    }
    check_product(&halves, SHAPE(9, 0), SHAPE(0, 11));
}
END_TEST

/* Padding a tile with zeros must not turn an infinity into NaN, nor spread one. */
START_TEST(infinities_and_nan_reach_only_their_own_sums)
{
    const storage *const storages[] = {&plain, &halves, &unaligned_halves};
    const int64_t n = 13, k = 19;
    use_device(_i, 6);
    for (int i = 0; i < 2 * COUNT(storages); i++) {
        const storage *s = storages[i / 2];
        const int64_t m = i % 2 ? 11 : 1;
        double *x = random_values(m * k, 1, 2), *y = random_values(k * n, 1, 2);
        x[k - 1] = m > 1 ? -INFINITY : 1;
        y[k * n - 1] = INFINITY;
        y[0] = NAN;
        const array a = array_of(s->dtypes[A], SHAPE(m, k), s->layouts[A], x);
        const array b = array_of(s->dtypes[B], SHAPE(k, n), s->layouts[B], y);
        const array c = random_array(s->dtypes[PRODUCT], SHAPE(m, n), s->layouts[PRODUCT]);
        ASSERT_OK(fg_matmul(a.tensor, b.tensor, NULL, c.tensor, NULL));
        const sums want = contract(PRODUCT, SHAPE(m, k), SHAPE(k, n),
                                   (const double *[]){a.values, b.values, NULL}, FG_F32, false);
        assert_within(c, want.values, want.errors, "the product");
    }
}
END_TEST

START_TEST(warm_and_prepared_calls_compile_and_allocate_nothing)
{
    fg_device *device = use_device(_i, 7);
    fg_tensor *a = random_tensor(FG_F32, SHAPE(11, 3001)), *grad_a = blank_like(a);
    fg_tensor *b = random_tensor(FG_F32, SHAPE(3001, 9)), *grad_b = blank_like(b);
    fg_tensor *c = blank(FG_F32, SHAPE(11, 9)), *again = blank_like(c), *grad = blank_like(b);
    fg_call *forward, *backward;
    ASSERT_OK(fg_prepare_matmul(&forward, a, b, NULL, again, NULL));
    ASSERT_OK(fg_prepare_matmul_vjp(&backward, a, b, NULL, again, NULL, grad, NULL, NULL));
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 0);

    uint64_t compiles = 0;
    for (int round = 0; round < 2; round++, forbid_allocations(true)) {
        compiles = fg_device_counter(device, FG_COUNTER_COMPILES);
        ASSERT_OK(fg_matmul(a, b, NULL, c, NULL));
        ASSERT_OK(fg_matmul_vjp(a, b, NULL, c, grad_a, grad_b, NULL, NULL));
    }
    ASSERT_OK(fg_call_run(forward));
    ASSERT_OK(fg_call_run(backward));
    forbid_allocations(false);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_COMPILES), compiles);
    ASSERT_SAME(again, c);
    ASSERT_SAME(grad, grad_b);
    fg_call_free(forward);
    fg_call_free(backward);
}
END_TEST

static const double *product_with_threads(const char *threads, sizes s)
{
    setenv("FUSEGRAD_THREADS", threads, 1);
    use_device(ON_CPU, 8);
    fg_tensor *a = random_tensor(FG_F32, SHAPE(s.m, s.k)),
              *b = random_tensor(FG_F32, SHAPE(s.k, s.n));
    fg_tensor *product = blank(FG_F32, SHAPE(s.m, s.n));
    ASSERT_OK(fg_matmul(a, b, NULL, product, NULL));
    return values_of(product);
}

START_TEST(threads_do_not_change_the_bits)
{
    static const sizes all[] = {{263, 521, 389}, {1, 1031, 2053}, {11, 9, 100003}, {1, 1, 1 << 20}};
    for (const sizes *s = all; s < all + COUNT(all); s++)
        ck_assert_mem_eq(product_with_threads("1", *s), product_with_threads("3", *s),
                         (size_t)(s->m * s->n) * sizeof(double));
}
END_TEST

START_TEST(each_instruction_set_matches)
{
    static const trial trials[] = {
        {small_sizes, {{FG_F32, FG_F16, FG_BF16}, {PADDED, FLIPPED}}},
        {few_rows, {{FG_F32, FG_BF16, FG_F32}, {PADDED, FLIPPED}}},
        {medium_sizes, {ALL(FG_F64), {TRANSPOSED, PADDED}}},
    };
    if (choose_instruction_set(_i))
        check_all(ON_CPU, trials, COUNT(trials));
}
END_TEST

START_TEST(it_works_without_a_host_compiler)
{
    setenv("FUSEGRAD_CC", "/bin/false", 1);
    setenv("FUSEGRAD_STRICT", "0", 1);
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    fg_device *device = use_device(ON_CPU, 9);
    check_product(&halves, SHAPE(2, 17, 31), SHAPE(31, 13));
    check_gradients(&plain, SHAPE(2, 17, 31), SHAPE(31, 13));
    ck_assert_ptr_nonnull(fg_device_fallback_reason(device));
}
END_TEST

void add_tests(TCase *tests)
{
    optimize_cuda_kernels();
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, the_textbook_product_is_exact);
    add_device_test(tests, one_or_a_few_rows_match);
    add_device_test(tests, small_products_match);
    for (int device = ON_CPU; device <= ON_CUDA; device++) /* interp has no tiles to cross */
        tcase_add_loop_test(tests, large_products_match, device, device + is_tested(device));
    add_device_test(tests, alignment_does_not_change_the_bits);
    add_device_test(tests, a_tall_product_matches);
    add_device_test(tests, vectors_are_read_as_numpy_reads_them);
    add_device_test(tests, batches_broadcast_and_gradients_sum_over_them);
    add_device_test(tests, a_stride_of_zero_repeats_an_operand);
    add_device_test(tests, zero_sizes_give_zeros_or_nothing);
    add_device_test(tests, infinities_and_nan_reach_only_their_own_sums);
    add_device_test(tests, warm_and_prepared_calls_compile_and_allocate_nothing);
    if (!is_tested(ON_CPU))
        return;
    tcase_add_test(tests, threads_do_not_change_the_bits);
    tcase_add_loop_test(tests, each_instruction_set_matches, 0, N_INSTRUCTION_SETS);
    tcase_add_test(tests, it_works_without_a_host_compiler);
}
