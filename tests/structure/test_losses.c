/* Losses and norms over rows against formulas derived by hand, and weighted means. */
#include "src/base/base.h"
#include "tests/structure/rig.h"

#include <stdlib.h>

enum { IGNORED = -100 };
static const double smoothing = 0.125, epsilon = 0x1p-10;

/* One row of each input, and of its gradient. Per-column parameters have the same for all rows. */
typedef struct row {
    int64_t columns;
    const double *in[4];
    double *slopes[4];
} row;

/* Gives the row's loss, and adds to its slopes. */
typedef double reference(const row *r);

static double dot(const double *a, const double *b, int64_t n)
{
    long double sum = 0;
    for (int64_t j = 0; j < n; j++)
        sum += a[j] * b[j];
    return (double)sum;
}

static double logsumexp(const double *x, int64_t n)
{
    long double sum = 0;
    for (int64_t j = 0; j < n; j++)
        sum += exp(x[j] - x[0]);
    return (double)(x[0] + logl(sum));
}

static solution check_against(const problem *p, reference *plainly, double divisor)
{
    const int64_t rows = fg_tensor_shape(p->inputs[0])[0];
    row r = {fg_tensor_shape(p->inputs[0])[1]};
    double *slopes[COUNT(r.in)];
    for (int i = 0; i < COUNT(r.in); i++) {
        r.in[i] = p->inputs[i] ? values_of(p->inputs[i]) : zeros(0);
        r.slopes[i] = slopes[i] = zeros(fg_tensor_size(p->inputs[i]));
    }
    long double loss = 0;
    for (int64_t k = 0; k < rows; k++) {
        loss += plainly(&r);
        for (int i = 0; i < COUNT(r.in); i++) {
            const bool is_label = fg_tensor_dtype(p->inputs[i]) == FG_I64;
            const int64_t step = is_label ? 1 : fg_tensor_rank(p->inputs[i]) == 2 ? r.columns : 0;
            r.in[i] += step;
            r.slopes[i] += step;
        }
    }
    const solution s = solve(p);
    const double rounding = rounding_of(fg_tensor_dtype(s.loss));
    assert_near(read_scalar(s.loss), (double)loss / divisor, rounding, "the loss");
    for (int i = 0; i < COUNT(r.in); i++) {
        for (int64_t k = 0; k < fg_tensor_size(s.grads[i]); k++)
            slopes[i][k] /= divisor;
        if (s.grads[i])
            ASSERT_VALUES(s.grads[i], slopes[i], rounding);
    }
    return s;
}

/* Cross-entropy */

static fg_expr cross_entropy(const fg_expr *in, void *user)
{
    const fg_expr x = in[0], label = in[1];
    const fg_expr target =
        fg_add(fg_mul(1 - smoothing, fg_row_pick(x, label)), fg_mul(smoothing, fg_row_mean(x)));
    const fg_expr loss = fg_sub(fg_row_logsumexp(x), target), counts = fg_ne(label, IGNORED);
    return user ? fg_where(counts, loss, 0) : fg_weighted(loss, counts);
}

static double plain_cross_entropy(const row *r)
{
    const int64_t label = (int64_t)r->in[1][0];
    const double *x = r->in[0], normalizer = logsumexp(x, r->columns);
    long double loss = 0;
    for (int64_t j = 0; j < r->columns && label != IGNORED; j++) {
        const double target = smoothing / (double)r->columns + (1 - smoothing) * (j == label);
        loss += target * (normalizer - x[j]);
        r->slopes[0][j] = exp(x[j] - normalizer) - target;
    }
    return (double)loss;
}

/* Every third label is ignored, from the second on. */
static problem classification(int64_t rows, int64_t columns)
{
    double *labels = values_of(random_indices(FG_I64, SHAPE(rows), (int)columns));
    for (int64_t i = 1; i < rows; i += 3)
        labels[i] = IGNORED;
    return (problem){
        traced(cross_entropy, 2, NULL),
        FG_MEAN,
        {random_tensor(FG_F32, SHAPE(rows, columns)), tensor_of(FG_I64, SHAPE(rows), labels)}};
}

START_TEST(cross_entropy_divides_by_the_labels_that_are_not_ignored)
{
    use_device(_i, 1);
    const int64_t longest = _i == ON_CPU ? 1000003 : 9001;
    const int64_t sizes[][2] = {{3, 1}, {300, 3}, {33, 17}, {6, 1000}, {3, longest}};
    for (int i = 0; i < COUNT(sizes); i++) {
        describe_case("%d rows of %d", (int)sizes[i][0], (int)sizes[i][1]);
        const problem p = classification(sizes[i][0], sizes[i][1]);
        const solution s = check_against(&p, plain_cross_entropy, (double)sizes[i][0] * 2 / 3);
        ck_assert_uint_le(s.launches, _i == ON_CUDA && sizes[i][1] == longest ? 4 : 2);

        fg_tensor *loss = blank(FG_F32, SCALAR);
        ASSERT_OK(
            fg_value_and_grad(p.f, FG_MEAN, 2, p.inputs, loss, LIST(p.inputs[0], NULL), NULL));
        ASSERT_SAME(loss, s.loss);
        ASSERT_SAME(p.inputs[0], s.grads[0]);
    }
}
END_TEST

static fg_expr masked_cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(fg_row_logsumexp(in[0]), fg_row_pick(in[0], in[1]));
}

START_TEST(the_checker_passes_over_labels_and_masked_logits)
{
    use_device(ON_INTERP, 1);
    fg_tensor *in[] = {tensor_of(FG_F64, SHAPE(1, 3), VALUES(1, 2, -INFINITY)),
                       tensor_of(FG_I32, SHAPE(1), VALUES(1))};
    ASSERT_OK(fg_check_function(traced(masked_cross_entropy, 2, NULL), 2, in, 0, NULL, 1e-6, NULL));
}
END_TEST

START_TEST(cross_entropy_without_a_weighted_mean_is_one_launch)
{
    use_device(_i, 2);
    problem p = classification(12, 40);
    p.reduction = FG_SUM;
    ck_assert_uint_eq(check_against(&p, plain_cross_entropy, 1).launches, 1);
    p.f = traced(cross_entropy, 2, &p);
    p.reduction = FG_MEAN;
    p.math = FG_MATH_FAST;
    ck_assert_uint_eq(check_against(&p, plain_cross_entropy, 12).launches, 1);
}
END_TEST

/* KL divergence and cosine loss */

/* From the distribution whose logarithms are y, up to a factor. */
static fg_expr divergence(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr log_q = fg_sub(in[0], fg_row_logsumexp(in[0]));
    return fg_row_sum(fg_mul(fg_exp(in[1]), fg_sub(in[1], log_q)));
}

static double plain_divergence(const row *r)
{
    const double *x = r->in[0], *y = r->in[1], normalizer = logsumexp(x, r->columns);
    const double mass = exp(logsumexp(y, r->columns));
    double loss = 0;
    for (int64_t j = 0; j < r->columns; j++) {
        const double term = exp(y[j]) * (y[j] - x[j] + normalizer);
        loss += term;
        r->slopes[0][j] = mass * exp(x[j] - normalizer) - exp(y[j]);
        r->slopes[1][j] = term + exp(y[j]);
    }
    return loss;
}

static fg_expr cosine_loss(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr squares = fg_mul(fg_row_sum(fg_square(in[0])), fg_row_sum(fg_square(in[1])));
    return fg_sub(1, fg_div(fg_row_sum(fg_mul(in[0], in[1])), fg_sqrt(squares)));
}

static double plain_cosine_loss(const row *r)
{
    const double *a = r->in[0], *b = r->in[1];
    const double aa = dot(a, a, r->columns), bb = dot(b, b, r->columns);
    const double lengths = sqrt(aa * bb), cosine = dot(a, b, r->columns) / lengths;
    for (int64_t j = 0; j < r->columns; j++) {
        r->slopes[0][j] = cosine * a[j] / aa - b[j] / lengths;
        r->slopes[1][j] = cosine * b[j] / bb - a[j] / lengths;
    }
    return 1 - cosine;
}

START_TEST(divergence_and_cosine_loss_are_one_launch_each)
{
    use_device(_i, 3);
    for (int i = 0; i < 4; i++) {
        const shape s = i < 2 ? SHAPE(7, 50) : SHAPE(50, 3);
        const problem p = {traced(i % 2 ? cosine_loss : divergence, 2, NULL),
                           FG_MEAN,
                           {random_tensor(FG_F64, s), random_tensor(FG_F64, s)}};
        reference *plainly = i % 2 ? plain_cosine_loss : plain_divergence;
        ck_assert_uint_eq(check_against(&p, plainly, (double)s.extents[0]).launches, 1);
    }
}
END_TEST

/* LayerNorm and RMSNorm: the squared distance of x, normalized with a gain and a bias, from y. */

static fg_expr norm_loss(const fg_expr *in, void *is_centered)
{
    const fg_expr d = is_centered ? fg_sub(in[0], fg_row_mean(in[0])) : in[0];
    const fg_expr unit = fg_mul(d, fg_rsqrt(fg_add(fg_row_mean(fg_square(d)), epsilon)));
    return fg_square(fg_sub(fg_fma(unit, in[1], in[2]), in[3]));
}

static double plain_norm_loss(const row *r, bool is_centered)
{
    const int64_t n = r->columns;
    const double *x = r->in[0], *gain = r->in[1];
    double mean = 0, variance = 0, mean_pull = 0, pull_along_unit = 0, loss = 0;
    for (int64_t j = 0; j < n && is_centered; j++)
        mean += x[j] / (double)n;
    for (int64_t j = 0; j < n; j++)
        variance += pow(x[j] - mean, 2) / (double)n;
    const double scale = 1 / sqrt(variance + epsilon);
    for (int64_t j = 0; j < n; j++) {
        const double unit = (x[j] - mean) * scale,
                     miss = unit * gain[j] + r->in[2][j] - r->in[3][j];
        loss += miss * miss;
        r->slopes[0][j] = 2 * miss * gain[j];
        r->slopes[1][j] += 2 * miss * unit;
        r->slopes[2][j] += 2 * miss;
        r->slopes[3][j] = -2 * miss;
        mean_pull += is_centered * r->slopes[0][j] / (double)n;
        pull_along_unit += r->slopes[0][j] * unit / (double)n;
    }
    for (int64_t j = 0; j < n; j++)
        r->slopes[0][j] =
            scale * (r->slopes[0][j] - mean_pull - (x[j] - mean) * scale * pull_along_unit);
    return loss;
}

static double plain_layer_norm(const row *r)
{
    return plain_norm_loss(r, true);
}

static double plain_rms_norm(const row *r)
{
    return plain_norm_loss(r, false);
}

static problem normalization(bool is_centered, fg_dtype dtype, int64_t rows, int64_t columns)
{
    problem p = {traced(norm_loss, 4, is_centered ? &is_centered : NULL), FG_MEAN};
    for (int i = 0; i < 4; i++)
        p.inputs[i] = random_tensor(dtype, i % 3 ? SHAPE(columns) : SHAPE(rows, columns));
    return p;
}

START_TEST(norms_with_parameters_for_each_column_are_one_launch)
{
    use_device(_i, 4);
    const int64_t sizes[][2] = {{1, 40}, {700, 5}, {70, 17}, {5, 1000}, {3, 9001}};
    for (int i = 0; i < 2 * COUNT(sizes); i++) {
        const int64_t rows = sizes[i / 2][0], columns = sizes[i / 2][1];
        describe_case("%d rows of %d", (int)rows, (int)columns);
        const problem p = normalization(i % 2, FG_F32, rows, columns);
        const solution s =
            check_against(&p, i % 2 ? plain_layer_norm : plain_rms_norm, (double)(rows * columns));
        ck_assert_uint_le(s.launches, _i == ON_CUDA && columns > 1000 ? 3 : 1);
    }
}
END_TEST

START_TEST(second_derivatives_pass_through_chained_reductions)
{
    use_device(_i, 5);
    const problem p = normalization(true, FG_F64, 4, 19);
    assert_derivatives_agree(&p);
}
END_TEST

START_TEST(rows_give_the_same_bits_for_any_threads)
{
    const int64_t sizes[][2] = {{30000, 5}, {1500, 100}, {3, 50000}};
    for (int i = 0; i < COUNT(sizes); i++) {
        solution first;
        for (int run = 0; run < 3; run++) {
            setenv("FUSEGRAD_THREADS", (const char *[]){"1", "2", "7"}[run], 1);
            use_device(ON_CPU, 6);
            const problem p = normalization(true, FG_F32, sizes[i][0], sizes[i][1]);
            const double items = (double)fg_tensor_size(p.inputs[0]);
            const solution s =
                run == 0 ? first = check_against(&p, plain_layer_norm, items) : solve(&p);
            ASSERT_SAME(s.loss, first.loss);
            for (int k = 0; k < 4; k++)
                ASSERT_SAME(s.grads[k], first.grads[k]);
        }
        clear_rig();
    }
}
END_TEST

/* Weighted means */

static fg_expr weighted_product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_weighted(fg_mul(fg_mul(in[0], in[1]), in[2]), in[3]);
}

START_TEST(a_weighted_mean_divides_every_gradient_by_the_weights)
{
    use_device(_i, 7);
    problem p = {traced(weighted_product, 4, NULL),
                 FG_MEAN,
                 {tensor_of(FG_F64, SHAPE(3, 2), VALUES(1, 2, NAN, INFINITY, 3, 4)),
                  tensor_of(FG_F64, SHAPE(2), VALUES(1, 10)), tensor_of(FG_F64, SCALAR, VALUES(2)),
                  tensor_of(FG_F64, SHAPE(3, 1), VALUES(3, 0, 1))}};
    solution s = solve(&p);
    ASSERT_HOLDS(s.loss, 2 * (3 * 21 + 43) / 8.0);
    ASSERT_HOLDS(s.grads[0], 0.75, 7.5, 0, 0, 0.25, 2.5);
    ASSERT_HOLDS(s.grads[1], 1.5, 2.5);
    ASSERT_HOLDS(s.grads[2], (3 * 21 + 43) / 8.0);
    ASSERT_VALUES(s.grads[3], VALUES(-1.375, 0, 4.125), 1e-14);

    p.inputs[3] = tensor_of(FG_F64, SHAPE(3, 1), NULL);
    s = solve(&p);
    ASSERT_HOLDS(s.loss, 0);
    for (int i = 0; i < 3; i++)
        ASSERT_VALUES(s.grads[i], zeros(6), 0);
    ASSERT_HOLDS(s.grads[3], 42, 0, 86);
    ck_assert(fg_value(fg_weighted(3, 2)) == 6 && fg_value(fg_weighted(NAN, 0)) == 0);
}
END_TEST

/* Allocation */

static bool refuse(size_t bytes)
{
    (void)bytes;
    return false;
}

static fg_expr embedded_cross_entropy(const fg_expr *in, void *user)
{
    return cross_entropy((fg_expr[]){fg_mul(in[0], fg_take(in[2], in[3])), in[1]}, user);
}

START_TEST(warm_and_prepared_calls_allocate_and_compile_nothing)
{
    fg_device *device = use_device(_i, 8);
    problem p = classification(9, 40);
    p.f = traced(embedded_cross_entropy, 4, NULL);
    p.inputs[2] = random_tensor(FG_F32, SHAPE(30, 40));
    p.inputs[3] = random_indices(FG_I32, SHAPE(9), 30);
    const solution s = solve(&p);
    const uint64_t compiles = fg_device_counter(device, FG_COUNTER_COMPILES);
    fg_tensor *loss[] = {blank_like(s.loss), blank_like(s.loss)};
    fg_tensor *grads[] = {blank_like(s.grads[0]), NULL, blank_like(s.grads[2]), NULL};
    fg_call *call;
    ASSERT_OK(fg_prepare_value_and_grad(&call, p.f, FG_MEAN, 4, p.inputs, loss[0], grads, NULL));

    fg_allocation_gate = refuse;
    ASSERT_OK(fg_value_and_grad(p.f, FG_MEAN, 4, p.inputs, loss[1], s.grads, NULL));
    ASSERT_OK(settled(fg_call_run(call)));
    fg_allocation_gate = NULL;
    ASSERT_SAME(loss[0], s.loss);
    ASSERT_SAME(loss[1], s.loss);
    ASSERT_SAME(grads[2], s.grads[2]);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_COMPILES), compiles);
    fg_call_free(call);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, cross_entropy_divides_by_the_labels_that_are_not_ignored);
    tcase_add_test(tests, the_checker_passes_over_labels_and_masked_logits);
    add_device_test(tests, cross_entropy_without_a_weighted_mean_is_one_launch);
    add_device_test(tests, divergence_and_cosine_loss_are_one_launch_each);
    add_device_test(tests, norms_with_parameters_for_each_column_are_one_launch);
    add_device_test(tests, second_derivatives_pass_through_chained_reductions);
    tcase_add_test(tests, rows_give_the_same_bits_for_any_threads);
    add_device_test(tests, a_weighted_mean_divides_every_gradient_by_the_weights);
    add_device_test(tests, warm_and_prepared_calls_allocate_and_compile_nothing);
}
