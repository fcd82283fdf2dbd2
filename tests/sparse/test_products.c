#include "matrices.h"

#include <stdlib.h>

/* In any order, with repeats and an empty last row. If `has_long`, row 1 and column 2 are long. */
static matrix *random_matrix(int n_rows, int n_columns, int count, bool has_long)
{
    uint64_t state = 7;
    matrix *m = new_matrix(n_rows, n_columns, count);
    for (int k = 0; k < count; k++)
        add_entry(m, has_long && k % 4 == 0 ? 1 : random_below(&state, n_rows - 1),
                  has_long && k % 4 == 1 ? 2 : random_below(&state, n_columns));
    return m;
}

/* A width of -1 is a vector. */
static fg_tensor *dense(fg_dtype dtype, int64_t length, int64_t width, bool is_strided)
{
    const shape s = width < 0 ? SHAPE(length) : SHAPE(length, width);
    if (!is_strided)
        return random_tensor(dtype, s);
    return view_of(random_tensor(dtype, SHAPE(2 * size_of(s))), 2 * length - 1, s,
                   (int64_t[]){-2, 2 * length});
}

static void check_products(matrix *m, fg_dtype dtype, int64_t width, bool is_strided)
{
    describe_case("%s, width %d, strided %d", fg_dtype_name(dtype), (int)width, is_strided);
    fg_tensor *values = dense(dtype, m->count, -1, is_strided);
    fg_tensor *u = dense(dtype, m->n_rows, width, is_strided);
    fg_tensor *v = dense(dtype, m->n_columns, width, is_strided);
    const double *left = values_of(u), *right = values_of(v);
    double *want = zeros(m->count);
    for (int64_t k = 0, n = llabs(width); k < m->count; k++) {
        for (int64_t j = 0; j < n; j++)
            want[k] += left[m->rows[k] * n + j] * right[m->columns[k] * n + j];
    }
    ASSERT_OK(fg_sparse_values_grad(pattern_of(m), u, v, values, NULL));
    ASSERT_VALUES(values, want, rounding_of(dtype));
    ASSERT_OK(fg_sparse_matmul(m->pattern, values, v, u, NULL));
    ASSERT_VALUES(u, plain_product(m, false, values, v), rounding_of(dtype));
    ASSERT_OK(fg_sparse_matmul_transposed(m->pattern, values, u, v, NULL));
    ASSERT_VALUES(v, plain_product(m, true, values, u), rounding_of(dtype));
}

START_TEST(products_match_their_definitions)
{
    use_tape(_i);
    matrix *small = random_matrix(37, 29, 300, false), *skewed = random_matrix(90, 70, 2200, true);
    check_products(small, FG_F32, -1, false);
    check_products(small, FG_F32, 35, false);
    check_products(small, FG_F64, 1, false);
    check_products(small, FG_F64, 3, true);
    check_products(small, FG_F64, -1, true);
    check_products(skewed, FG_F64, -1, false);
    check_products(skewed, FG_F64, 5, false);
}
END_TEST

START_TEST(lines_that_repeat_with_a_shift_share_their_indices)
{
    use_tape(ON_CPU);
    matrix *band = new_matrix(60, 60, 180);
    for (int k = 0; k < 180; k++)
        add_entry(band, k / 3, k == 100 ? 7 : (k / 3 + k % 3 * 4) % 60);
    check_products(band, FG_F64, -1, false);
    check_products(band, FG_F64, 3, true);
    check_products(band, FG_F32, 19, false);
    check_products(band, FG_F32, -1, false);

    /* Runs that are longer than a thread's unit of work, given by row and then by diagonal. */
    enum { N = 4001 };
    for (int by_row = 0; by_row < 2; by_row++) {
        matrix *m = new_matrix(N, N + 9, 3 * N);
        for (int k = 0; k < 3 * N; k++) {
            const int row = by_row ? k / 3 : k % N, diagonal = by_row ? k % 3 : k / N;
            if (row % 3000 != 70 || diagonal == 1)
                add_entry(m, row, row + diagonal * diagonal);
        }
        check_products(m, FG_F64, -1, false);
        check_products(m, FG_F32, -1, false);
    }
}
END_TEST

START_TEST(empty_products_give_zeros)
{
    use_tape(_i);
    check_products(new_matrix(3, 2, 0), FG_F64, -1, false);
    check_products(new_matrix(0, 2, 0), FG_F64, -1, false);
    check_products(full_matrix(3, 2), FG_F64, 0, false);
}
END_TEST

START_TEST(csr_rows_may_be_empty_unsorted_and_repeated)
{
    use_tape(_i);
    fg_pattern *p = MAKE(fg_pattern, fg_pattern_from_csr(&made, device, 3, 2, 4,
                                                         INDICES(0, 3, 3, 4), INDICES(1, 0, 1, 0)));
    ck_assert(fg_pattern_rows(p) == 3 && fg_pattern_columns(p) == 2 && fg_pattern_entries(p) == 4);
    fg_tensor *values = F64(SHAPE(4), 1, 2, 3, 4), *x = F64(SHAPE(2), 1, 10);
    const fg_var y = fg_var_sparse_matmul(p, parameter(values), parameter(x));
    fg_pattern_free(p); /* the tape keeps it */
    ASSERT_HOLDS(value_of(y), 42, 0, 4);
    ASSERT_OK(fg_backward_from(y, F64(SHAPE(3), 1, NAN, 2)));
    ASSERT_HOLDS(fg_gradient(values), 10, 1, 10, 2);
    ASSERT_HOLDS(fg_gradient(x), 10, 4);
}
END_TEST

static fg_tensor *operands[2];

static fg_var there_and_back(fg_tape *own, void *pattern)
{
    const fg_var values = fg_var_parameter(own, operands[0]);
    const fg_var y = fg_var_sparse_matmul(pattern, values, fg_var_parameter(own, operands[1]));
    return fg_var_sparse_matmul_transposed(pattern, fg_var_tanh(values), y);
}

START_TEST(gradients_match_differences)
{
    use_tape(_i);
    fg_pattern *p = pattern_of(random_matrix(4, 3, 9, false));
    operands[0] = random_tensor(FG_F64, SHAPE(9));
    operands[1] = random_tensor(FG_F64, SHAPE(3, 2));
    ASSERT_OK(fg_check_backward(there_and_back, p, 2, operands, 1e-7, NULL));
}
END_TEST

START_TEST(values_grad_is_registered_and_has_no_rule)
{
    use_tape(_i);
    const fg_var u = parameter(F32(SHAPE(2), 1, 2)), v = input(F32(SHAPE(2), 3, 4));
    const fg_var grad = fg_var_sparse_values_grad(pattern_of(full_matrix(2, 2)), u, v);
    ASSERT_HOLDS(value_of(grad), 3, 4, 6, 8);
    ck_assert(fg_operation_exists("fg_sparse_values_grad"));
    ASSERT_FAILS(fg_backward(fg_var_sum(grad)), FG_ERR_GRADIENT,
                 "fg_sparse_values_grad has no derivative rule");
}
END_TEST

START_TEST(threads_leave_the_bits_alone)
{
    const double *first = NULL;
    for (int run = 0; run < 2; run++) {
        setenv("FUSEGRAD_THREADS", run ? "3" : "1", 1);
        use_tape(ON_CPU);
        matrix *m = random_matrix(9000, 9000, 60000, true);
        fg_tensor *y = blank(FG_F32, SHAPE(9000)), *x = random_tensor(FG_F32, SHAPE(9000));
        fg_tensor *values = random_tensor(FG_F32, SHAPE(60000));
        ASSERT_OK(fg_sparse_matmul(pattern_of(m), values, x, y, NULL));
        ASSERT_VALUES(y, first ? first : plain_product(m, false, values, x), first ? 0 : 1e-4);
        first = values_of(y);
    }
}
END_TEST

START_TEST(a_large_gradient_is_streamed_whole)
{
    use_tape(ON_CPU);
    check_products(full_matrix(1451, 1451), FG_F64, -1, false);
}
END_TEST

START_TEST(every_instruction_set_and_clang_agree)
{
    if (!(_i == N_INSTRUCTION_SETS ? choose_compiler("clang") : choose_instruction_set(_i)))
        return;
    use_tape(ON_CPU);
    check_products(random_matrix(37, 29, 300, false), FG_F32, 19, false);
}
END_TEST

START_TEST(bad_patterns_are_refused)
{
    fg_pattern *p;
    use_tape(ON_INTERP);
    const int32_t *columns = INDICES(0, 1, 2);
    ASSERT_FAILS(fg_pattern_from_csr(&p, device, 3, 3, 3, INDICES(0, 9, 1, 3), columns),
                 FG_ERR_ARGUMENT, "row 1 starts at 9 and ends at 1");
    ASSERT_FAILS(fg_pattern_from_csr(&p, device, 2, 3, 3, INDICES(1, 2, 4), columns),
                 FG_ERR_ARGUMENT, "row 0 starts at entry 1");
    ASSERT_FAILS(fg_pattern_from_csr(&p, device, 2, 3, 3, INDICES(0, 2, 4), columns), FG_ERR_SHAPE,
                 "there are 3 entries");
    ASSERT_FAILS(fg_pattern_from_csr(&p, device, 2, 2, 3, INDICES(0, 2, 3), columns), FG_ERR_INDEX,
                 "entry 2 is at row 1 and column 2");
    ASSERT_FAILS(fg_pattern_from_triplets(&p, device, 3, 3, 3, INDICES(0, -1, 0), columns),
                 FG_ERR_INDEX, "entry 1 is at row -1");
    ASSERT_FAILS(fg_pattern_from_triplets(&p, device, 3, 3, 3, NULL, columns), FG_ERR_ARGUMENT,
                 "rows is NULL");
    ASSERT_FAILS(fg_pattern_from_csr(&p, device, 1LL << 31, 3, 0, NULL, NULL), FG_ERR_LIMIT,
                 "rows");
    ck_assert_ptr_null(p);
}
END_TEST

START_TEST(bad_operands_are_refused)
{
    use_tape(ON_INTERP);
    fg_pattern *p = pattern_of(full_matrix(2, 3));
    fg_tensor *values = blank(FG_F64, SHAPE(6)), *x = blank(FG_F64, SHAPE(3));
    fg_tensor *y = blank(FG_F64, SHAPE(2));
    ASSERT_FAILS(fg_sparse_matmul(p, x, x, y, NULL), FG_ERR_SHAPE, "values has shape [3]");
    ASSERT_FAILS(fg_sparse_matmul_transposed(p, values, x, y, NULL), FG_ERR_SHAPE,
                 "x has shape [3], but must be [2]");
    ASSERT_FAILS(fg_sparse_matmul(p, values, blank(FG_F64, SHAPE(3, 2)), y, NULL), FG_ERR_SHAPE,
                 "y has shape [2]");
    ASSERT_FAILS(fg_sparse_matmul(p, values, blank(FG_F32, SHAPE(3)), y, NULL), FG_ERR_ARGUMENT,
                 "x is f32, but values is f64");
    ASSERT_FAILS(fg_sparse_matmul(p, blank(FG_I32, SHAPE(6)), x, y, NULL), FG_ERR_ARGUMENT,
                 "values is i32");
    ASSERT_FAILS(fg_sparse_matmul(p, values, x, view_of(x, 0, SHAPE(2), NULL), NULL),
                 FG_ERR_OVERLAP, "y overlaps x");
    ASSERT_FAILS(fg_sparse_values_grad(p, y, blank(FG_F64, SHAPE(3, 2)), values, NULL),
                 FG_ERR_SHAPE, "v has shape [3, 2]");
    ASSERT_REFUSED(fg_var_sparse_matmul(NULL, input(values), input(x)), FG_ERR_ARGUMENT,
                   "pattern is NULL");
    ASSERT_REFUSED(fg_var_sparse_matmul(p, input(values), fg_var_number(tape, 1)), FG_ERR_DEVICE,
                   "x is a number");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_matrices);
    add_device_test(tests, products_match_their_definitions);
    add_device_test(tests, empty_products_give_zeros);
    add_device_test(tests, csr_rows_may_be_empty_unsorted_and_repeated);
    add_device_test(tests, gradients_match_differences);
    add_device_test(tests, values_grad_is_registered_and_has_no_rule);
    tcase_add_test(tests, lines_that_repeat_with_a_shift_share_their_indices);
    tcase_add_test(tests, threads_leave_the_bits_alone);
    tcase_add_test(tests, a_large_gradient_is_streamed_whole);
    tcase_add_loop_test(tests, every_instruction_set_and_clang_agree, 0, N_INSTRUCTION_SETS + 1);
    tcase_add_test(tests, bad_patterns_are_refused);
    tcase_add_test(tests, bad_operands_are_refused);
}
