/* fg_jacobian(), through components, tables and loops. */
#include "tests/structure/rig.h"

enum { N = 37, ROWS = 5, WIDTH = 11 };

/* The table has a last component that is never read. */
static void projected(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    fg_expr row[WIDTH - 1], sum = fg_const(0);
    fg_unpack(fg_take(in[0], in[1]), WIDTH - 1, row);
    for (int k = 0; k < WIDTH - 1; k++)
        sum = fg_add(sum, fg_mul(row[k], k + 1));
    out[0] = fg_pack(2, (fg_expr[]){fg_mul(sum, in[2]), fg_sin(row[1])});
    out[1] = fg_mul(row[0], row[2]);
}

START_TEST(a_table_has_columns_for_the_row_that_an_item_reads)
{
    enum { K = 1 + WIDTH };
    use_device(_i, 1);
    const fg_function *f = traced_many(projected, 3, 2, NULL);
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        fg_tensor *inputs[] = {random_tensor(dtype, SHAPE(ROWS, WIDTH)),
                               random_indices(FG_I32, SHAPE(N), ROWS),
                               random_tensor(dtype, SHAPE(N))};
        fg_tensor *values = blank(dtype, SHAPE(N, 3)), *jacobian = blank(dtype, SHAPE(N, 3, K));
        ASSERT_OK(fg_jacobian(f, 3, inputs, 2, (int[]){2, 0}, values, jacobian, NULL));
        const double *table = values_of(inputs[0]), *index = values_of(inputs[1]),
                     *w = values_of(inputs[2]);
        double want[N][3][K] = {0}, want_values[N][3];
        for (int i = 0; i < N; i++) {
            const double *row = table + (ptrdiff_t)index[i] * WIDTH;
            for (int k = 0; k < WIDTH - 1; k++) {
                want[i][0][0] += (k + 1) * row[k];
                want[i][0][1 + k] = (k + 1) * w[i];
            }
            want[i][1][2] = cos(row[1]);
            want[i][2][1] = row[2];
            want[i][2][3] = row[0];
            want_values[i][0] = want[i][0][0] * w[i];
            want_values[i][1] = sin(row[1]);
            want_values[i][2] = row[0] * row[2];
        }
        ASSERT_VALUES(jacobian, (double *)want, rounding_of(dtype));
        ASSERT_VALUES(values, (double *)want_values, rounding_of(dtype));
    }
}
END_TEST

static fg_expr powers(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr state[] = {in[3], fg_const(0)};
    fg_loop (t, in[2], 2, state) {
        state[0] = fg_mul(state[0], fg_take(in[0], in[1]));
        state[1] = fg_add(state[1], in[3]);
    }
    return fg_pack(2, state);
}

START_TEST(it_goes_through_a_loop_and_each_choice_of_inputs_has_its_own)
{
    use_device(_i, 1);
    const fg_function *f = traced(powers, 4, NULL);
    fg_tensor *inputs[] = {
        tensor_of(FG_F32, SHAPE(2), VALUES(2, 3)), tensor_of(FG_I32, SHAPE(3), VALUES(1, 0, 1)),
        tensor_of(FG_I32, SHAPE(3), VALUES(2, 4, 0)), tensor_of(FG_F32, SCALAR, VALUES(5))};
    fg_tensor *both = blank(FG_F32, SHAPE(3, 2, 2)), *one = blank(FG_F32, SHAPE(3, 2, 1));
    ASSERT_OK(fg_jacobian(f, 4, inputs, 2, (int[]){0, 3}, NULL, both, NULL));
    ASSERT_HOLDS(both, 30, 9, 0, 2, 160, 16, 0, 4, 0, 1, 0, 0);
    ASSERT_OK(fg_jacobian(f, 4, inputs, 1, (int[]){3}, NULL, one, NULL));
    ASSERT_HOLDS(one, 9, 2, 16, 4, 1, 0);
    forbid_allocations(true);
    ASSERT_OK(fg_jacobian(f, 4, inputs, 2, (int[]){0, 3}, NULL, both, NULL));
    forbid_allocations(false);
    ASSERT_HOLDS(both, 30, 9, 0, 2, 160, 16, 0, 4, 0, 1, 0, 0);
}
END_TEST

static fg_expr circle(const fg_expr *in, void *user)
{
    (void)user;
    return fg_pack(3, (fg_expr[]){fg_square(in[0]), fg_mul(in[0], 3), fg_const(1)});
}

START_TEST(a_prepared_call_outlives_its_function)
{
    use_device(_i, 1);
    fg_function *f;
    fg_call *call;
    fg_tensor *x = tensor_of(FG_F64, SHAPE(2), VALUES(1, 4));
    int rank;
    int64_t extents[FG_MAX_RANK];
    ASSERT_OK(fg_trace(&f, circle, 1, NULL));
    ASSERT_OK(fg_jacobian_shape(f, 1, &x, 0, NULL, &rank, extents));
    ck_assert(rank == 3 && extents[0] == 2 && extents[1] == 3 && extents[2] == 1);
    fg_tensor *jacobian = blank(FG_F64, SHAPE(2, 3, 1));
    ASSERT_OK(fg_prepare_jacobian(&call, f, 1, &x, 0, NULL, NULL, jacobian, NULL));
    fg_function_free(f);
    ASSERT_OK(fg_call_run(call));
    ASSERT_HOLDS(jacobian, 2, 3, 0, 8, 3, 0);
    fg_call_free(call);
}
END_TEST

enum { ONCE, TWICE, IN_A_LOOP, BY_ELEMENT, WITH_ROWS };

static fg_expr read_table(const fg_expr *in, void *user)
{
    fg_expr sum;
    switch (*(int *)user) {
    case ONCE:
        return fg_mul(fg_take(in[0], in[1]), 2);
    case TWICE:
        return fg_mul(fg_take(in[0], in[1]), fg_take(in[0], 0));
    case IN_A_LOOP:
        fg_sum_over (j, in[1], sum)
            sum = fg_take(in[0], j);
        return sum;
    case BY_ELEMENT:
        return fg_element(in[0], in[1]);
    default:
        return fg_row_sum(fg_take(in[0], in[1]));
    }
}

static fg_status jacobian_of(int use, fg_tensor *table, int wrt, fg_tensor *jacobian)
{
    return settled(fg_jacobian(traced(read_table, 2, &use), 2,
                               LIST(table, tensor_of(FG_I32, SHAPE(3), VALUES(0, 7, 1))), 1, &wrt,
                               NULL, jacobian, NULL));
}

START_TEST(a_bad_index_is_reported_even_if_the_slopes_are_constant)
{
    use_device(_i, 1);
    fg_tensor *jacobian = blank(FG_F32, SHAPE(3, 1, 1));
    ASSERT_FAILS(jacobian_of(ONCE, random_tensor(FG_F32, SHAPE(4)), 0, jacobian), FG_ERR_INDEX,
                 "7");
    ASSERT_HOLDS(jacobian, 2, 0, 2);
}
END_TEST

START_TEST(what_has_no_fixed_columns_or_does_not_fit_is_refused)
{
    use_device(_i, 1);
    fg_tensor *table = random_tensor(FG_F32, SHAPE(8)), *out = blank(FG_F32, SHAPE(3, 1, 1));
    ASSERT_FAILS(jacobian_of(TWICE, table, 0, out), FG_ERR_ARGUMENT, "at several indices");
    ASSERT_FAILS(jacobian_of(IN_A_LOOP, table, 0, out), FG_ERR_ARGUMENT, "changes in a loop");
    ASSERT_FAILS(jacobian_of(BY_ELEMENT, table, 0, out), FG_ERR_ARGUMENT, "by fg_element()");
    ASSERT_FAILS(jacobian_of(WITH_ROWS, table, 0, out), FG_ERR_ARGUMENT, "row operations");
    ASSERT_FAILS(jacobian_of(ONCE, random_tensor(FG_F32, SHAPE(8, 3)), 0, out), FG_ERR_SHAPE,
                 "every axis of a table");
    ASSERT_FAILS(jacobian_of(ONCE, table, 1, out), FG_ERR_ARGUMENT, "holds integers");
    ASSERT_FAILS(jacobian_of(ONCE, table, 2, out), FG_ERR_ARGUMENT, "wrt[0] is 2");
    ASSERT_FAILS(jacobian_of(ONCE, table, 0, blank(FG_F32, SHAPE(3, 1))), FG_ERR_SHAPE,
                 "must end in [1, 1]");
    ASSERT_FAILS(jacobian_of(ONCE, table, 0, blank(FG_F32, SHAPE(2, 1, 1))), FG_ERR_SHAPE,
                 "jacobian has shape");

    const fg_function *f = traced(powers, 4, NULL);
    fg_tensor *const *inputs = LIST(table, table, table, table);
    fg_tensor *turned = view_of(blank(FG_F32, SHAPE(32)), 0, SHAPE(8, 2, 2), (int64_t[]){4, 1, 2});
    ASSERT_FAILS(fg_jacobian(f, 4, inputs, 2, (int[]){0, 3}, NULL, turned, NULL), FG_ERR_SHAPE,
                 "row-major");
    ASSERT_FAILS(fg_jacobian(f, 4, inputs, 2, (int[]){3, 3}, NULL, turned, NULL), FG_ERR_ARGUMENT,
                 "input 3 twice");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, a_table_has_columns_for_the_row_that_an_item_reads);
    add_device_test(tests, it_goes_through_a_loop_and_each_choice_of_inputs_has_its_own);
    add_device_test(tests, a_prepared_call_outlives_its_function);
    add_device_test(tests, a_bad_index_is_reported_even_if_the_slopes_are_constant);
    add_device_test(tests, what_has_no_fixed_columns_or_does_not_fit_is_refused);
}
