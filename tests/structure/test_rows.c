/* The row operations: their values, their slopes, and the shapes that go with them. */
#include "tests/structure/rig.h"

enum { SUM, MEAN, MAX, MIN, LOGSUMEXP, PICK, PLACE, N_OPS };

/* The last is for each item: its column, counted from the row's end. */
static void every_op(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr x = in[0];
    out[SUM] = fg_row_sum(x);
    out[MEAN] = fg_row_mean(x);
    out[MAX] = fg_row_max(x);
    out[MIN] = fg_row_min(x);
    out[LOGSUMEXP] = fg_row_logsumexp(x);
    out[PICK] = fg_where(fg_gt(fg_row_length(x), 0), fg_row_pick(x, in[1]), 0);
    out[PLACE] = fg_sub(fg_row_length(x), fg_column(x));
}

static void reduce_plainly(double *out, const double *x, int64_t columns, int64_t label)
{
    long double sum = 0, exponentials = 0;
    out[MAX] = -INFINITY;
    out[MIN] = INFINITY;
    for (int64_t j = 0; j < columns; j++) {
        sum += x[j];
        exponentials += exp(x[j]);
        out[MAX] = fmax(out[MAX], x[j]);
        out[MIN] = fmin(out[MIN], x[j]);
    }
    out[SUM] = (double)sum;
    out[MEAN] = columns ? (double)(sum / columns) : 0;
    out[LOGSUMEXP] = (double)logl(exponentials);
    out[PICK] = columns ? x[label] : 0;
}

/* Op k has the cotangent k + 1. */
static void pull_back_plainly(double *slopes, const double *x, int64_t columns, int64_t label,
                              const double *out)
{
    double n_largest = 0, n_least = 0;
    for (int64_t j = 0; j < columns; j++) {
        n_largest += x[j] == out[MAX];
        n_least += x[j] == out[MIN];
    }
    for (int64_t j = 0; j < columns; j++)
        slopes[j] = 1 + 2 / (double)columns + 3 * (x[j] == out[MAX]) / n_largest +
                    4 * (x[j] == out[MIN]) / n_least + 5 * exp(x[j] - out[LOGSUMEXP]) +
                    6 * (j == label);
}

static void check_every_op(fg_tensor *x)
{
    const fg_dtype dtype = fg_tensor_dtype(x);
    shape rows = shape_of(x);
    const int64_t columns = rows.extents[--rows.rank];
    fg_tensor *in[] = {x, random_indices(FG_I32, rows, (int)columns)}, *slope = blank_like(x);
    fg_tensor *out[N_OPS], *cotangents[N_OPS] = {0};
    for (int op = 0; op < N_OPS; op++) {
        out[op] = op == PLACE ? blank(FG_I32, shape_of(x)) : blank(dtype, rows);
        cotangents[op] = op == PLACE ? NULL : tensor_of(dtype, SCALAR, VALUES(op + 1));
    }
    const fg_function *f = traced_many(every_op, 2, N_OPS, NULL);
    ASSERT_OK(settled(fg_map(f, 2, in, N_OPS, out, NULL)));
    ASSERT_OK(settled(fg_vjp(f, 2, in, N_OPS, cotangents, LIST(slope, NULL), NULL)));

    const double *values = values_of(x), *labels = values_of(in[1]), *got[N_OPS];
    double *slopes = zeros(fg_tensor_size(x)), *places = zeros(fg_tensor_size(x)), want[N_OPS];
    for (int op = 0; op < PLACE; op++)
        got[op] = values_of(out[op]);
    for (int64_t i = 0; i < fg_tensor_size(in[1]); i++) {
        reduce_plainly(want, values + i * columns, columns, (int64_t)labels[i]);
        pull_back_plainly(slopes + i * columns, values + i * columns, columns, (int64_t)labels[i],
                          want);
        for (int op = 0; op < PLACE; op++)
            assert_near(got[op][i], want[op], rounding_of(dtype), "a row's value");
    }
    for (int64_t i = 0; i < fg_tensor_size(x); i++)
        places[i] = (double)(columns - i % columns);
    ASSERT_VALUES(slope, slopes, rounding_of(dtype));
    ASSERT_VALUES(out[PLACE], places, 0);
}

/* Of one sign, so that a sum that loses accuracy with the length shows. */
static fg_tensor *positive_tensor(fg_dtype dtype, shape s)
{
    fg_tensor *x = random_tensor(dtype, s);
    double *values = values_of(x);
    for (int64_t i = 0; i < fg_tensor_size(x); i++)
        values[i] = fabs(values[i]);
    return tensor_of(dtype, s, values);
}

START_TEST(rows_of_any_length_match_plain_loops)
{
    static const int64_t sizes[][2] = {{37, 0},  {37, 1},  {1, 1},   {0, 3},   {37, 3},  {1, 3},
                                       {37, 15}, {37, 16}, {37, 17}, {2, 129}, {5, 1000}};
    use_device(_i, 1);
    for (int i = 0; i < COUNT(sizes); i++) {
        describe_case("%d rows of %d", (int)sizes[i][0], (int)sizes[i][1]);
        check_every_op(positive_tensor(FG_F32, SHAPE(sizes[i][0], sizes[i][1])));
    }
    check_every_op(random_tensor(FG_F64, SHAPE(9, 33)));
}
END_TEST

START_TEST(very_long_rows_and_very_many_keep_their_accuracy)
{
    use_device(_i, 2);
    const int64_t many = _i == ON_CPU ? 1100003 : 20011;
    check_every_op(positive_tensor(FG_F32, SHAPE(2, many)));
    check_every_op(positive_tensor(FG_F32, SHAPE(many / 10, 3)));
}
END_TEST

/* Five functions that both sweeps need, which is one more than the CPU keeps between them. */
static fg_expr many_functions(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0], terms = fg_add(fg_exp(x), fg_exp(fg_mul(0.5, x)));
    terms = fg_add(fg_add(terms, fg_exp(fg_tanh(x))), fg_exp(fg_neg(x)));
    return fg_log(fg_row_sum(terms));
}

START_TEST(sweeps_share_functions_whether_or_not_they_keep_them)
{
    use_device(ON_CPU, 2);
    const fg_function *f = traced(many_functions, 1, NULL);
    static const int64_t sizes[][2] = {{70, 3}, {70, 37}, {33, 9001}, {33, 40001}, {2, 9001}};
    for (int k = 0; k < COUNT(sizes); k++) {
        const int64_t rows = sizes[k][0], columns = sizes[k][1];
        describe_case("%d rows of %d", (int)rows, (int)columns);
        fg_tensor *x = random_tensor(FG_F64, SHAPE(rows, columns));
        double *want = values_of(x);
        for (double *row = want; row < want + rows * columns; row += columns) {
            long double sum = 0;
            for (double *v = row; v < row + columns; v++)
                sum += exp(*v) + exp(*v / 2) + exp(tanh(*v)) + exp(-*v);
            for (double *v = row; v < row + columns; v++)
                *v = (exp(*v) + exp(*v / 2) / 2 + exp(tanh(*v)) / pow(cosh(*v), 2) - exp(-*v)) /
                     (double)sum;
        }
        ASSERT_OK(fg_value_and_grad(f, FG_SUM, 1, &x, blank(FG_F64, SCALAR), &x, NULL));
        ASSERT_VALUES(x, want, rounding_of(FG_F64));
    }
}
END_TEST

START_TEST(rows_may_have_any_rank_and_strides)
{
    use_device(_i, 3);
    fg_tensor *memory = positive_tensor(FG_F32, SHAPE(1000));
    check_every_op(view_of(memory, 1, SHAPE(2, 3, 19), NULL));
    check_every_op(view_of(memory, 0, SHAPE(3, 5, 19), (int64_t[]){20, 61, 1}));
    check_every_op(view_of(memory, 0, SHAPE(21, 19), (int64_t[]){1, 21}));
    check_every_op(view_of(memory, 900, SHAPE(3, 19), (int64_t[]){0, -2}));
    check_every_op(view_of(memory, 0, SHAPE(3, 19), (int64_t[]){1, 0}));
    check_every_op(view_of(memory, 0, SHAPE(19), NULL));
}
END_TEST

static void extremes(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = fg_row_max(in[0]);
    out[1] = fg_row_logsumexp(in[0]);
}

START_TEST(infinities_nan_and_ties_follow_the_contract)
{
    use_device(_i, 4);
    const double masked = -INFINITY, half = log(0.5);
    const double rows[][3] = {
        {masked, masked, masked}, {half, masked, half}, {1e30, -1e30, 0},
        {masked, -1e30, masked},  {1, NAN, 2},          {1, INFINITY, masked}};
    const fg_function *f = traced_many(extremes, 1, 2, NULL);
    fg_tensor *x = tensor_of(FG_F64, SHAPE(6, 3), (const double *)rows);
    fg_tensor *out[] = {blank(FG_F64, SHAPE(6, 1)), blank(FG_F64, SHAPE(6, 1))};
    ASSERT_OK(fg_map(f, 1, &x, 2, out, NULL));
    ASSERT_HOLDS(out[0], masked, half, 1e30, -1e30, NAN, INFINITY);
    ASSERT_HOLDS(out[1], masked, 0, 1e30, -1e30, NAN, INFINITY);

    x = view_of(x, 0, SHAPE(4, 3), NULL);
    fg_tensor *ones = tensor_of(FG_F64, SCALAR, VALUES(1)), *slope = blank_like(x);
    ASSERT_OK(fg_vjp(f, 1, &x, 2, LIST(ones, ones), &slope, NULL));
    ASSERT_HOLDS(slope, 0, 0, 0, 1, 0, 1, 2, 0, 0, 0, 2, 0);

    fg_tensor *rate =
        tensor_of(FG_F64, SHAPE(4, 3), VALUES(NAN, 1, 1, 2, NAN, 4, 5, 6, 7, 1, 8, 1));
    fg_tensor *rates[] = {blank(FG_F64, SHAPE(4)), blank(FG_F64, SHAPE(4))};
    ASSERT_OK(fg_jvp(f, 1, &x, &rate, 2, NULL, rates, NULL));
    ASSERT_HOLDS(rates[0], 0, 3, 5, 8);
    ASSERT_HOLDS(rates[1], 0, 3, 5, 8);
}
END_TEST

/* Shapes */

static fg_expr weighted_miss(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_sub(fg_row_sum(fg_mul(in[0], in[1])), in[2]));
}

/* As many rows as columns, so that only the use of a vector tells which it runs along. */
START_TEST(a_loss_for_each_row_counts_once_and_takes_targets_like_labels)
{
    use_device(_i, 5);
    for (int rank = 1; rank <= 2; rank++) {
        const shape rows = rank == 1 ? SHAPE(2) : SHAPE(2, 1);
        const problem p = {traced(weighted_miss, 3, NULL),
                           FG_MEAN,
                           {tensor_of(FG_F64, SHAPE(2, 2), VALUES(1, 2, 3, 4)),
                            tensor_of(FG_F64, SHAPE(2), VALUES(10, 1)),
                            tensor_of(FG_F64, rows, VALUES(11, 31))}};
        const solution s = solve(&p);
        ASSERT_HOLDS(s.loss, 5);
        ASSERT_HOLDS(s.grads[0], 10, 1, 30, 3);
        ASSERT_HOLDS(s.grads[1], 10, 14);
        ASSERT_HOLDS(s.grads[2], -1, -3);

        fg_tensor *each = blank(FG_F64, rows), *spread = blank(FG_F64, SHAPE(2, 2));
        ASSERT_OK(fg_value_and_grad(p.f, FG_PER_ITEM, 3, p.inputs, each, NULL, NULL));
        ASSERT_HOLDS(each, 1, 9);
        ASSERT_OK(fg_map(p.f, 3, p.inputs, 1, &spread, NULL));
        ASSERT_HOLDS(spread, 1, 1, 9, 9);
    }
}
END_TEST

static fg_expr scaled_share(const fg_expr *in, void *user)
{
    const fg_expr share = fg_mul(in[0], fg_div(in[1], fg_row_sum(in[0])));
    return user ? fg_row_sum(fg_square(share)) : fg_square(share);
}

static int64_t broadcast_offset(shape from, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < from.rank; axis++)
        offset = offset * from.extents[axis] + index[axis + 3 - from.rank] % from.extents[axis];
    return offset;
}

START_TEST(an_input_beside_rows_may_be_broadcast_along_any_axes)
{
    const shape shapes[] = {SCALAR,         SHAPE(5),       SHAPE(2, 3, 1), SHAPE(3, 5),
                            SHAPE(2, 1, 5), SHAPE(2, 1, 1), SHAPE(3, 1),    SHAPE(1, 1)};
    use_device(_i, 6);
    for (int i = 0; i < COUNT(shapes); i++) {
        const problem p = {
            traced(scaled_share, 2, NULL),
            FG_MEAN,
            {positive_tensor(FG_F64, SHAPE(2, 3, 5)), random_tensor(FG_F64, shapes[i])}};
        const double *x = values_of(p.inputs[0]), *scale = values_of(p.inputs[1]);
        double loss = 0, *slopes = zeros(fg_tensor_size(p.inputs[1])), row[N_OPS];
        for (int64_t k = 0; k < 30; k++) {
            const int64_t at = broadcast_offset(shapes[i], (int64_t[]){k / 15, k / 5 % 3, k % 5});
            reduce_plainly(row, x + k / 5 * 5, 5, 0);
            loss += pow(scale[at] * x[k] / row[SUM], 2) / 30;
            slopes[at] += 2 * scale[at] * pow(x[k] / row[SUM], 2) / 30;
        }
        describe_case("shape %d", i);
        const solution s = solve(&p);
        ASSERT_VALUES(s.loss, &loss, 1e-14);
        ASSERT_VALUES(s.grads[1], slopes, 1e-14);
    }
}
END_TEST

/* The factor that its items would share is infinite then. */
START_TEST(a_row_without_items_gives_them_no_gradient)
{
    use_device(_i, 7);
    for (int per_row = 0; per_row < 2; per_row++) {
        const problem p = {
            traced(scaled_share, 2, per_row ? &per_row : NULL),
            FG_MEAN,
            {blank(FG_F64, SHAPE(2, 0)), random_tensor(FG_F64, per_row ? SHAPE(2, 1) : SCALAR)}};
        const solution s = solve(&p);
        ASSERT_HOLDS(s.loss, 0);
        ASSERT_VALUES(s.grads[1], zeros(2), 0);
    }
}
END_TEST

static fg_expr moment_less_target(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(fg_row_sum(fg_mul(in[1], fg_column(in[0]))), in[2]);
}

START_TEST(an_input_that_gives_only_its_shape_says_what_the_rows_are)
{
    use_device(_i, 11);
    const solution s = solve(
        &(problem){traced(moment_less_target, 3, NULL),
                   FG_SUM,
                   {random_tensor(FG_F64, SHAPE(2, 2)), tensor_of(FG_F64, SHAPE(2), VALUES(7, 10)),
                    tensor_of(FG_F64, SHAPE(2), VALUES(1, 2))}});
    ASSERT_HOLDS(s.loss, 9 + 8);
    ASSERT_HOLDS(s.grads[1], 0, 2);
    ASSERT_HOLDS(s.grads[2], -1, -1);
}
END_TEST

/* Derivatives in a callback */

/* The slope in x is the same all along a row, but there is still one for each item. */
static void slopes_of_a_row(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr x = in[0], a = in[1], y = fg_mul(a, fg_square(fg_row_sum(x)));
    const fg_expr in_x = fg_grad(y, x);
    out[0] = in_x;
    out[1] = fg_row_sum(in_x);
    out[2] = fg_grad(y, a);
    out[3] = fg_grad(in_x, a);
}

START_TEST(a_derivative_through_a_row_has_the_shape_of_its_variable)
{
    use_device(_i, 8);
    fg_tensor *in[] = {tensor_of(FG_F32, SHAPE(2, 3), VALUES(1, 2, 3, 0, 0, 1)),
                       tensor_of(FG_F32, SCALAR, VALUES(5))};
    fg_tensor *out[] = {blank_like(in[0]), blank(FG_F32, SHAPE(2)), blank(FG_F32, SHAPE(2)),
                        blank(FG_F32, SHAPE(2))};
    ASSERT_OK(fg_map(traced_many(slopes_of_a_row, 2, 4, NULL), 2, in, 4, out, NULL));
    ASSERT_HOLDS(out[0], 60, 60, 60, 10, 10, 10);
    ASSERT_HOLDS(out[1], 180, 30);
    ASSERT_HOLDS(out[2], 36, 1);
    ASSERT_HOLDS(out[3], 36, 6);
}
END_TEST

/* The slope of a linear critic reads no x, whose shape still says what the rows are. */
static fg_expr penalty_on_a_linear_critic(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = in[0], w = in[1], target = in[2];
    return fg_sub(fg_row_sum(fg_square(fg_grad(fg_mul(w, x), x))), target);
}

START_TEST(a_derivative_that_does_not_read_its_variable_has_its_shape_too)
{
    use_device(_i, 10);
    problem p = {traced(penalty_on_a_linear_critic, 3, NULL),
                 FG_SUM,
                 {random_tensor(FG_F64, SHAPE(2, 2)), tensor_of(FG_F64, SHAPE(2), VALUES(1, 3)),
                  tensor_of(FG_F64, SHAPE(2), VALUES(1, 2))}};
    solution s = solve(&p);
    ASSERT_HOLDS(s.loss, 9 + 8);
    ASSERT_HOLDS(s.grads[0], 0, 0, 0, 0);
    ASSERT_HOLDS(s.grads[1], 4, 12);

    p.inputs[1] = tensor_of(FG_F64, SCALAR, VALUES(3));
    s = solve(&p);
    ASSERT_HOLDS(s.loss, 17 + 16);
    ASSERT_HOLDS(s.grads[1], 24);
}
END_TEST

static fg_expr tempered_logsumexp(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_logsumexp(fg_mul(in[0], in[1]));
}

/* Its second derivative in the factor is the variance under the softmax. */
START_TEST(a_hessian_in_a_shared_input_passes_through_rows)
{
    use_device(_i, 9);
    fg_tensor *in[] = {tensor_of(FG_F64, SHAPE(2, 2), VALUES(0, 1, 3, 3)),
                       tensor_of(FG_F64, SCALAR, VALUES(log(3)))};
    fg_tensor *slope = blank(FG_F64, SCALAR), *hessian = blank(FG_F64, SHAPE(1, 1));
    ASSERT_OK(fg_value_grad_hessian(traced(tempered_logsumexp, 2, NULL), FG_SUM, 2, in, NULL,
                                    LIST(NULL, slope), hessian, NULL));
    ASSERT_VALUES(slope, VALUES(3.75), 1e-14);
    ASSERT_VALUES(hessian, VALUES(0.1875), 1e-14);
}
END_TEST

static void places_of_extremes(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = fg_row_argmax(in[0]);
    out[1] = fg_row_argmin(in[0]);
}

START_TEST(the_first_extreme_or_nan_gives_the_column)
{
    use_device(_i, 1);
    fg_function *f = traced_many(places_of_extremes, 1, 2, NULL);
    fg_tensor *out[] = {blank(FG_I64, SHAPE(5)), blank(FG_I32, SHAPE(5))};
    const double *rows = VALUES(1, 7, -2, 7, /**/ 3, 0, 4, -0.0, /**/ INFINITY, -INFINITY, NAN, NAN,
                                /**/ -INFINITY, -INFINITY, -INFINITY, -INFINITY, /**/ 1, 2, 3, 4);
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        ASSERT_OK(fg_map(f, 1, LIST(tensor_of(dtype, SHAPE(5, 4), rows)), 2, out, NULL));
        ASSERT_HOLDS(out[0], 1, 2, 2, 0, 3);
        ASSERT_HOLDS(out[1], 2, 1, 2, 0, 0);
    }
    ASSERT_OK(fg_map(f, 1, LIST(blank(FG_F32, SHAPE(5, 0))), 2, out, NULL));
    ASSERT_HOLDS(out[0], -1, -1, -1, -1, -1);
}
END_TEST

/* All the columns from in[1] on tie. */
static fg_expr first_from(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr is_past = fg_ge(fg_sub(fg_column(in[0]), fg_to_int(in[1])), 0);
    return fg_row_argmax(fg_add(in[0], is_past));
}

START_TEST(the_column_of_an_extreme_is_exact_where_f32_is_not)
{
    enum { ROUNDS_DOWN = (1 << 24) + 1, ROUNDS_UP = (1 << 24) + 3 };
    use_device(ON_CPU, 1);
    fg_tensor *x, *column = blank(FG_I64, SHAPE(2));
    ASSERT_OK(
        fg_tensor_create(&x, fg_tensor_device(column), FG_F32, 1, &(int64_t){ROUNDS_UP + 9}, NULL));
    fg_tensor *firsts = tensor_of(FG_I64, SHAPE(2, 1), VALUES(ROUNDS_DOWN, ROUNDS_UP));
    ASSERT_OK(fg_map(traced(first_from, 2, NULL), 2, LIST(x, firsts), 1, &column, NULL));
    ASSERT_HOLDS(column, ROUNDS_DOWN, ROUNDS_UP);
    fg_tensor_free(x);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, rows_of_any_length_match_plain_loops);
    add_device_test(tests, very_long_rows_and_very_many_keep_their_accuracy);
    tcase_add_test(tests, sweeps_share_functions_whether_or_not_they_keep_them);
    add_device_test(tests, rows_may_have_any_rank_and_strides);
    add_device_test(tests, infinities_nan_and_ties_follow_the_contract);
    add_device_test(tests, the_first_extreme_or_nan_gives_the_column);
    tcase_add_test(tests, the_column_of_an_extreme_is_exact_where_f32_is_not);
    add_device_test(tests, a_loss_for_each_row_counts_once_and_takes_targets_like_labels);
    add_device_test(tests, an_input_beside_rows_may_be_broadcast_along_any_axes);
    add_device_test(tests, a_row_without_items_gives_them_no_gradient);
    add_device_test(tests, an_input_that_gives_only_its_shape_says_what_the_rows_are);
    add_device_test(tests, a_derivative_through_a_row_has_the_shape_of_its_variable);
    add_device_test(tests, a_derivative_that_does_not_read_its_variable_has_its_shape_too);
    add_device_test(tests, a_hessian_in_a_shared_input_passes_through_rows);
}
