#include "matrices.h"

#include "src/base/base.h"

static fg_lu *factor(matrix *m, const fg_tensor *values)
{
    return MAKE(fg_lu, fg_lu_factor(&made, pattern_of(m), values));
}

static void assert_solves(matrix *m, fg_tensor *values, shape s, double tolerance)
{
    fg_lu *lu = factor(m, values);
    fg_tensor *b = random_tensor(fg_tensor_dtype(values), s), *x = copy_of(b);
    ASSERT_OK(fg_lu_solve(lu, x, x));
    ASSERT_VALUES(b, plain_product(m, false, values, x), tolerance);
    ASSERT_OK(fg_lu_solve_transposed(lu, b, x));
    ASSERT_VALUES(b, plain_product(m, true, values, x), tolerance);
    fg_lu_free(lu);
}

/* Convection and diffusion with closed edges, so that only `leak` keeps it from being singular. */
static matrix *grid(fg_tensor **values, int side, double leak)
{
    const int n = side * side;
    matrix *m = new_matrix(n, n, 9 * n);
    double *a = random_values(9LL * n, 0.5, 1.5);
    for (int cell = 0; cell < n; cell++) {
        const int others[] = {cell - side, cell + side, cell % side ? cell - 1 : -1,
                              (cell + 1) % side ? cell + 1 : -1};
        for (const int *other = others; other < others + 4; other++) {
            if (*other < 0 || *other >= n)
                continue;
            a[m->count + 1] = -a[m->count];
            add_entry(m, cell, cell);
            add_entry(m, cell, *other);
        }
        a[m->count] = leak;
        add_entry(m, cell, cell);
    }
    *values = tensor_of(FG_F64, SHAPE(m->count), a);
    return m;
}

/* Three cyclic diagonals, of which only one is large: the others must not be pivots. */
static matrix *cycle(int n)
{
    matrix *m = new_matrix(n, n, 3 * n + 1);
    for (int k = 0; k < 3 * n; k++)
        add_entry(m, k % n, (k + k / n) % n);
    return m;
}

static double *cycle_values(int n, int large)
{
    double *a = random_values(3LL * n, 0.1, 0.3);
    for (int k = 0; k < 3 * n; k++)
        a[k] = k / n == large ? 2 + a[k] : k / n == (large + 1) % 3 ? a[k] : 0;
    return a;
}

static fg_tensor *operands[2];

static fg_var solution_of(fg_tape *own, void *pattern)
{
    return fg_var_sparse_solve(pattern, fg_var_parameter(own, operands[0]),
                               fg_var_parameter(own, operands[1]));
}

START_TEST(gradients_match_differences_as_the_pivots_change)
{
    use_tape(_i);
    matrix *m = cycle(5);
    for (int large = 0; large < 3; large++) {
        operands[0] = tensor_of(FG_F64, SHAPE(m->count), cycle_values(5, large));
        operands[1] = random_tensor(FG_F64, large ? SHAPE(5) : SHAPE(5, 2));
        assert_solves(m, operands[0], SHAPE(5), 1e-14);
        ASSERT_OK(fg_check_backward(solution_of, m->pattern, 2, operands, 1e-7, NULL));
    }
}
END_TEST

/* Two systems on one pattern, of which the first is used twice, with values from a function. */
static fg_var stepped(fg_tape *own, void *pattern)
{
    const fg_var values = fg_var_parameter(own, operands[0]), other = fg_var_tanh(values);
    fg_var x = fg_var_input(own, operands[1]);
    for (int step = 0; step < 3; step++)
        x = fg_var_sparse_solve(pattern, step < 2 ? values : other, x);
    return x;
}

START_TEST(each_solve_on_a_tape_keeps_its_own_factors)
{
    use_tape(_i);
    matrix *m = cycle(3);
    add_entry(m, 0, 1);
    operands[0] = F64(SHAPE(10), 0, 0.1, 0, 1, 2, 3, 0.3, 0, -0.2, 0.5);
    operands[1] = random_tensor(FG_F64, SHAPE(3));
    ASSERT_OK(fg_check_backward(stepped, pattern_of(m), 1, operands, 1e-7, NULL));
}
END_TEST

START_TEST(f32_and_strided_tensors_are_solved)
{
    use_tape(_i);
    fg_tensor *values = F32(SHAPE(4), 0, 2, 4, 1), *rows = F32(SHAPE(2, 2), 2, 9, 4, 6);
    fg_tensor *b = view_of(rows, 0, SHAPE(2, 2), (int64_t[]){1, 2});
    const fg_var x =
        fg_var_sparse_solve(pattern_of(full_matrix(2, 2)), parameter(values), parameter(b));
    ASSERT_HOLDS(value_of(x), 2, 1, 1, 2);
    ASSERT_OK(fg_backward(fg_var_sum(x)));
    ASSERT_HOLDS(fg_gradient(b), 0.375, 0.375, 0.25, 0.25);
    ASSERT_HOLDS(fg_gradient(values), -1.125, -1.125, -0.75, -0.75);
    ASSERT_SHAPE(value_of(fg_var_sparse_solve(pattern_of(new_matrix(0, 0, 0)),
                                              input(blank(FG_F32, SHAPE(0))),
                                              input(blank(FG_F32, SHAPE(0, 3))))),
                 0, 3);
}
END_TEST

START_TEST(meshes_and_random_matrices_are_solved_to_rounding)
{
    fg_tensor *values;
    uint64_t state = 3;
    use_tape(ON_INTERP);
    matrix *m = grid(&values, 60, 0.1);
    assert_solves(m, values, SHAPE(3600, 6), 1e-12);

    m = new_matrix(600, 600, 6000);
    for (int k = 0; k < 6000; k++)
        add_entry(m, k % 600, k < 600 ? k * 7 % 600 : random_below(&state, 600));
    assert_solves(m, random_tensor(FG_F64, SHAPE(6000)), SHAPE(600), 1e-10);
}
END_TEST

/* The diagonal will do as the pivots for all values but the third. */
START_TEST(results_do_not_depend_on_what_was_factored_before)
{
    fg_tensor *values;
    use_tape(ON_INTERP);
    matrix *used = grid(&values, 20, 1);
    fg_tensor *b = random_tensor(FG_F64, SHAPE(400)), *x = blank_like(b), *want = blank_like(b);
    for (int round = 0; round < 4; round++) {
        matrix *fresh = grid(&values, 20, VALUES(1, 2, -4, 1)[round]);
        fg_lu *again = factor(used, values), *first = factor(fresh, values);
        ASSERT_OK(fg_lu_solve(again, b, x));
        ASSERT_OK(fg_lu_solve(first, b, want));
        ASSERT_SAME(x, want);
        fg_lu_free(again);
        fg_lu_free(first);
    }
}
END_TEST

START_TEST(small_pivots_that_would_grow_the_factors_are_passed_over)
{
    enum { N = 40 };
    use_tape(ON_INTERP);
    matrix *m = full_matrix(N, N);
    double *a = zeros((int64_t)N * N);
    for (int i = 0; i < N; i++) {
        a[i * N + i] = 0.02;
        a[i * N + (i + 1) % N] = 1;
    }
    assert_solves(m, tensor_of(FG_F64, SHAPE(m->count), a), SHAPE(N), 1e-14);
}
END_TEST

START_TEST(badly_scaled_matrices_are_not_singular)
{
    double rcond;
    use_tape(ON_INTERP);
    fg_tensor *x = F64(SHAPE(2), 2e100, 3);
    fg_lu *lu = factor(full_matrix(2, 2), F64(SHAPE(4), 1e100, 1e60, 1, 2e-40));
    ASSERT_OK(fg_lu_solve(lu, x, x));
    ASSERT_CLOSE(values_of(x)[0], 1, 1e-14);
    ASSERT_CLOSE(values_of(x)[1], 1e40, 1e-14);
    ASSERT_OK(fg_lu_rcond(lu, &rcond));
    ASSERT_CLOSE(rcond, 1e-140, 1e-12);
    fg_lu_free(lu);
}
END_TEST

START_TEST(the_units_of_equations_and_unknowns_do_not_matter)
{
    fg_tensor *plain;
    use_tape(ON_INTERP);
    matrix *m = grid(&plain, 6, 1);
    double *a = values_of(plain), *units = random_values(36, -30, 30), *b = zeros(36);
    for (int k = 0; k < m->count; k++) {
        b[m->rows[k]] += a[k] * pow(10, units[35 - m->rows[k]]);
        a[k] *= pow(10, units[35 - m->rows[k]] - units[m->columns[k]]);
    }
    const fg_var x =
        fg_var_sparse_solve(pattern_of(m), input(tensor_of(FG_F64, SHAPE(m->count), a)),
                            input(tensor_of(FG_F64, SHAPE(36), b)));
    for (int i = 0; i < 36; i++)
        ASSERT_CLOSE(values_of(value_of(x))[i], pow(10, units[i]), 1e-11);

    fg_tensor *extreme = F64(SHAPE(4), 1e200, 1e-200, 1e200, 2e-200);
    const fg_var y = fg_var_sparse_solve(pattern_of(full_matrix(2, 2)), input(extreme),
                                         input(F64(SHAPE(2), 2, 3)));
    ASSERT_CLOSE(values_of(value_of(y))[1], 1e200, 1e-14);
}
END_TEST

START_TEST(wilkinsons_matrix_is_not_solved_wrongly)
{
    enum { N = 150 };
    use_tape(ON_INTERP);
    double *a = zeros((int64_t)N * N);
    for (int k = 0; k < N * N; k++)
        a[k] = k / N == k % N || k / N == N - 1 ? 1 : -(k % N > k / N);
    ASSERT_REFUSED(fg_var_sparse_solve(pattern_of(full_matrix(N, N)),
                                       input(tensor_of(FG_F64, SHAPE((int64_t)N * N), a)),
                                       input(random_tensor(FG_F64, SHAPE(N)))),
                   FG_ERR_SINGULAR, "elimination is unstable");
}
END_TEST

START_TEST(exactly_singular_matrices_are_found)
{
    uint64_t state = 1;
    fg_lu *lu;
    use_tape(ON_INTERP);
    fg_pattern *p = pattern_of(full_matrix(4, 4));
    fg_tensor *values = blank(FG_F64, SHAPE(16));
    for (int round = 0; round < 500; round++) {
        double a[16];
        for (int k = 0; k < 16; k++)
            a[k] = k < 12 ? random_below(&state, 19) - 9 : a[k - 12] + a[k - 8] - a[k - 4];
        ASSERT_OK(fg_tensor_write(values, a, sizeof a));
        ASSERT_FAILS(fg_lu_factor(&lu, p, values), FG_ERR_SINGULAR, "singular");
    }
}
END_TEST

START_TEST(the_condition_is_that_of_the_one_norm)
{
    double rcond;
    use_tape(ON_INTERP);
    fg_lu *lu = factor(full_matrix(3, 3), F64(SHAPE(9), 1, 10, 10, 0, 1, 0, 0, 0, 1));
    ASSERT_OK(fg_lu_rcond(lu, &rcond));
    ASSERT_CLOSE(rcond, 1.0 / (11 * 11), 1e-14);
    fg_lu_free(lu);
}
END_TEST

START_TEST(bad_matrices_are_refused_and_leave_earlier_factors)
{
    fg_lu *bad;
    fg_tensor *closed;
    use_tape(_i);
    matrix *m = full_matrix(3, 3);
    fg_tensor *good = F64(SHAPE(9), 0, 1, 0, 0, 0, 2, 4, 0, 0), *x = F64(SHAPE(3), 1, 4, 12);
    fg_lu *lu = factor(m, good);
    ASSERT_FAILS(fg_lu_factor(&bad, m->pattern, F64(SHAPE(9), 1, 2, 3, 4, 5, NAN, 7, 8, 9)),
                 FG_ERR_ARGUMENT, "values[5], at row 1 and column 2, is nan");
    ASSERT_FAILS(fg_lu_factor(&bad, m->pattern, F64(SHAPE(9), 1, 2, 3, 0, 0, 0, 7, 8, 9)),
                 FG_ERR_SINGULAR, "row 1 is all zeros");
    ASSERT_FAILS(fg_lu_factor(&bad, m->pattern, F64(SHAPE(9), 1, 2, 0, 4, 5, 0, 7, 8, 0)),
                 FG_ERR_SINGULAR, "column 2 is all zeros");
    ASSERT_FAILS(fg_lu_factor(&bad, m->pattern, F64(SHAPE(9), 1, 0, 0, 0, 1, 2, 0, 2, 4)),
                 FG_ERR_SINGULAR, "is left with no pivot");
    ASSERT_FAILS(fg_lu_factor(&bad, m->pattern, F64(SHAPE(9), .1, .2, .3, .4, .5, .6, .7, .8, .9)),
                 FG_ERR_SINGULAR, "row");
    matrix *floating = grid(&closed, 30, 0);
    ASSERT_FAILS(fg_lu_factor(&bad, pattern_of(floating), closed), FG_ERR_SINGULAR, "row");
    ASSERT_FAILS(fg_lu_factor(&bad, pattern_of(full_matrix(1, 9)), good), FG_ERR_SHAPE, "square");
    ASSERT_FAILS(fg_lu_factor(&bad, m->pattern, x), FG_ERR_SHAPE, "values has shape [3]");
    ck_assert_ptr_null(bad);

    ASSERT_FAILS(fg_lu_solve(lu, F64(SHAPE(3), 1, INFINITY, 1), x), FG_ERR_ARGUMENT,
                 "b is not finite at row 1");
    ASSERT_OK(fg_lu_solve(lu, x, x));
    ASSERT_HOLDS(x, 3, 1, 2);
    fg_lu_free(lu);
}
END_TEST

START_TEST(bad_solves_fail_the_tape)
{
    use_tape(ON_INTERP);
    matrix *lacking = new_matrix(3, 3, 4);
    for (int k = 0; k < 4; k++)
        add_entry(lacking, INDICES(0, 1, 2, 2)[k], INDICES(0, 0, 1, 2)[k]);
    fg_tensor *values = F32(SHAPE(4), 1e-30F, 2e-30F, 3, 4);
    fg_pattern *full = pattern_of(full_matrix(2, 2));
    ASSERT_REFUSED(
        fg_var_sparse_solve(pattern_of(lacking), input(values), input(F32(SHAPE(3), 1, 1, 1))),
        FG_ERR_SINGULAR, "fg_sparse_solve: the matrix is singular: row");
    ASSERT_REFUSED(fg_var_sparse_solve(full, input(values), input(F64(SHAPE(2), 1, 1))),
                   FG_ERR_ARGUMENT, "b is f64, but values is f32");
    ASSERT_REFUSED(fg_var_sparse_solve(full, input(values), input(F32(SHAPE(2), 1e30F, 1))),
                   FG_ERR_ARGUMENT, "the solution overflows at row 0");
}
END_TEST

static size_t largest_allocation;
static int allocations_left;

static bool allow_some(size_t bytes)
{
    largest_allocation = bytes > largest_allocation ? bytes : largest_allocation;
    return allocations_left-- != 0;
}

START_TEST(every_allocation_may_fail_and_none_is_dense)
{
    fg_tensor *values;
    use_tape(ON_INTERP);
    const matrix *m = grid(&values, 20, 1);
    fg_tensor *b = random_tensor(FG_F64, SHAPE(400));
    fg_status status = FG_ERR_NOMEM;
    for (int allowed = 0; status == FG_ERR_NOMEM; allowed++) {
        fg_pattern *p;
        fg_lu *lu = NULL;
        allocations_left = allowed;
        fg_allocation_gate = allow_some;
        status = fg_pattern_from_triplets(&p, device, 400, 400, m->count, m->rows, m->columns);
        status = status == FG_OK ? fg_lu_factor(&lu, p, values) : status;
        status = status == FG_OK ? fg_lu_solve(lu, b, b) : status;
        fg_allocation_gate = NULL;
        fg_pattern_free(p);
        fg_lu_free(lu);
    }
    ASSERT_OK(status);
    ck_assert_int_ge(allocations_left, 0);
    ck_assert_uint_lt(largest_allocation, 400UL * 400);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_matrices);
    add_device_test(tests, gradients_match_differences_as_the_pivots_change);
    add_device_test(tests, each_solve_on_a_tape_keeps_its_own_factors);
    add_device_test(tests, f32_and_strided_tensors_are_solved);
    add_device_test(tests, bad_matrices_are_refused_and_leave_earlier_factors);
    tcase_add_test(tests, meshes_and_random_matrices_are_solved_to_rounding);
    tcase_add_test(tests, results_do_not_depend_on_what_was_factored_before);
    tcase_add_test(tests, small_pivots_that_would_grow_the_factors_are_passed_over);
    tcase_add_test(tests, badly_scaled_matrices_are_not_singular);
    tcase_add_test(tests, the_units_of_equations_and_unknowns_do_not_matter);
    tcase_add_test(tests, wilkinsons_matrix_is_not_solved_wrongly);
    tcase_add_test(tests, exactly_singular_matrices_are_found);
    tcase_add_test(tests, the_condition_is_that_of_the_one_norm);
    tcase_add_test(tests, bad_solves_fail_the_tape);
    tcase_add_test(tests, every_allocation_may_fail_and_none_is_dense);
}
