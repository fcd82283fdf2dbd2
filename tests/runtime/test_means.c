/* Means whose sums are out of range, and means of terms that a division would push out of it. */
#include "tests/harness.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Each element of a tensor is `value` times a number from 1/2 to 1, and those have a mean of 3/4 in
 * every row and every column. */
typedef struct extreme {
    fg_dtype dtype;
    double value;
} extreme;

static const extreme extremes[] = {
    {FG_F32, 1e36}, {FG_F32, -3e38}, {FG_F32, 1e-37}, {FG_F64, 1e308}, {FG_F64, 1e-307},
};

enum { ROWS = 40, COLUMNS = 250, ITEMS = ROWS * COLUMNS };

#define TENSORS(...) ((fg_tensor *[]){__VA_ARGS__})

static fg_tensor *checkered(fg_device *device, const extreme *e, int64_t rows, int64_t columns)
{
    double *values = malloc((size_t)(rows * columns) * sizeof *values);
    for (int64_t i = 0; i < rows * columns; i++)
        values[i] = (i / columns + i % columns) % 2 ? e->value : e->value / 2;
    fg_tensor *t = make_tensor(device, e->dtype, 2, (int64_t[]){rows, columns}, values);
    free(values);
    return t;
}

static fg_tensor *filled(fg_device *device, fg_dtype dtype, int rank, const int64_t *shape,
                         double value)
{
    fg_tensor *t = make_tensor(device, dtype, rank, shape, NULL);
    fg_tensor *scalar = make_scalar(device, dtype, value);
    ASSERT_OK(fg_tensor_copy(t, scalar));
    fg_tensor_free(scalar);
    return t;
}

static double tolerance_of(fg_dtype dtype)
{
    return 16 * (dtype == FG_F32 ? FLT_EPSILON : DBL_EPSILON);
}

static void assert_all(const fg_tensor *t, double want)
{
    double *values = malloc((size_t)fg_tensor_size(t) * sizeof *values);
    read_values(t, values);
    for (int64_t i = 0; i < fg_tensor_size(t); i++)
        ASSERT_CLOSE(values[i], want, tolerance_of(fg_tensor_dtype(t)));
    free(values);
}

static fg_function *traced(fg_callback *callback, int n_inputs)
{
    fg_function *f;
    ASSERT_OK(fg_trace(&f, callback, n_inputs, NULL));
    return f;
}

START_TEST(reductions_over_all_axes_or_some_stay_in_range)
{
    fg_device *device = open_device(_i);
    for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
        fg_tensor *x = checkered(device, e, ROWS, COLUMNS);
        fg_tensor *means[] = {make_vector(device, e->dtype, COLUMNS, NULL),
                              make_vector(device, e->dtype, ROWS, NULL),
                              make_scalar(device, e->dtype, 0)};
        for (int axis = 0; axis < 3; axis++) {
            ASSERT_OK(fg_reduce(FG_MEAN, x, axis < 2, axis < 2 ? &axis : NULL, means[axis], NULL));
            assert_all(means[axis], 0.75 * e->value);
        }
        free_tensors(3, means);
        fg_tensor_free(x);
    }
    fg_device_close(device);
}
END_TEST

START_TEST(a_million_small_terms_keep_their_digits)
{
    fg_device *device = open_device(_i);
    fg_tensor *x = checkered(device, &(extreme){FG_F32, 1e-37}, 1000, 1000);
    fg_tensor *mean = make_scalar(device, FG_F32, 0);
    ASSERT_OK(fg_reduce(FG_MEAN, x, 0, NULL, mean, NULL));
    assert_all(mean, 0.75e-37);
    free_tensors(2, TENSORS(x, mean));
    fg_device_close(device);
}
END_TEST

START_TEST(terms_that_are_not_finite_still_show)
{
    static const double cases[][4] = {{3e38, 3e38, -INFINITY, -INFINITY},
                                      {1, 2, INFINITY, INFINITY},
                                      {INFINITY, 1, -INFINITY, NAN},
                                      {3e38, 3e38, NAN, NAN}};
    fg_device *device = open_device(_i);
    for (int i = 0; i < COUNT(cases); i++) {
        fg_tensor *x = make_vector(device, FG_F32, 3, cases[i]);
        fg_tensor *mean = make_scalar(device, FG_F32, 0);
        ASSERT_OK(fg_reduce(FG_MEAN, x, 0, NULL, mean, NULL));
        assert_all(mean, cases[i][3]);
        free_tensors(2, TENSORS(x, mean));
    }
    fg_device_close(device);
}
END_TEST

/* The slope in b is small beside the others, and must not be rescaled with them. */
START_TEST(a_loss_and_its_shared_derivatives_stay_in_range)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("a*a*x + b*y");
    for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
        const double small = e->dtype == FG_F32 ? 1e-37 : 1e-307;
        fg_tensor *in[] = {make_scalar(device, e->dtype, 0.5), checkered(device, e, ROWS, COLUMNS),
                           make_scalar(device, e->dtype, 0),
                           checkered(device, &(extreme){e->dtype, small}, ROWS, COLUMNS)};
        fg_tensor *out[] = {make_scalar(device, e->dtype, 0), make_scalar(device, e->dtype, 0),
                            make_scalar(device, e->dtype, 0)};
        ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 4, in, out[0], TENSORS(out[1], NULL, out[2], NULL),
                                    NULL));
        assert_all(out[0], 0.75 * e->value / 4);
        assert_all(out[1], 0.75 * e->value);
        assert_all(out[2], 0.75 * small);
        free_tensors(4, in);
        free_tensors(3, out);
    }
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

START_TEST(a_hessian_stays_in_range)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("exp(a)*x");
    for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
        fg_tensor *in[] = {make_scalar(device, e->dtype, 0), checkered(device, e, ROWS, COLUMNS)};
        fg_tensor *slope = make_scalar(device, e->dtype, 0);
        fg_tensor *hessian = make_tensor(device, e->dtype, 2, (int64_t[]){1, 1}, NULL);
        ASSERT_OK(
            fg_value_grad_hessian(f, FG_MEAN, 2, in, NULL, TENSORS(slope, NULL), hessian, NULL));
        assert_all(slope, 0.75 * e->value);
        assert_all(hessian, 0.75 * e->value);
        free_tensors(4, TENSORS(in[0], in[1], slope, hessian));
    }
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

/* The first slope is a finite sum times a large factor, and the second has no sum at all. */
START_TEST(the_chain_rule_after_the_sum_stays_in_range)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("(a*1e36)*x + b*1e36");
    fg_tensor *in[] = {make_scalar(device, FG_F32, 1),
                       checkered(device, &(extreme){FG_F32, 1}, ROWS, COLUMNS),
                       make_scalar(device, FG_F32, 1)};
    fg_tensor *grads[] = {make_scalar(device, FG_F32, 0), NULL, make_scalar(device, FG_F32, 0)};
    ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, in, NULL, grads, NULL));
    assert_all(grads[0], 0.75e36);
    assert_all(grads[2], 1e36);
    free_tensors(3, in);
    free_tensors(3, grads);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

enum { MANY = 100 };

static fg_expr many_products(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum = fg_const(0);
    for (int k = 0; k < MANY; k++)
        sum = fg_add(sum, fg_mul(fg_at(in[0], k), fg_max(in[1], k)));
    return sum;
}

/* So many operands have the kernel cut into parts. */
START_TEST(a_large_kernel_stays_in_range)
{
    optimize_cuda_kernels(); /* A full card lacks the memory for its unoptimized frame. */
    fg_device *device = open_device(_i);
    fg_function *f = traced(many_products, 2);
    fg_tensor *in[] = {make_vector(device, FG_F32, MANY, NULL),
                       checkered(device, &(extreme){FG_F32, 3e38}, 2, 51)};
    fg_tensor *slopes = make_vector(device, FG_F32, MANY, NULL);
    ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 2, in, NULL, TENSORS(slopes, NULL), NULL));
    assert_all(slopes, 0.75 * 3e38);
    free_tensors(3, TENSORS(in[0], in[1], slopes));
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

START_TEST(a_prepared_call_in_place_stays_in_range)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("x");
    for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
        fg_tensor *x = checkered(device, e, ROWS, COLUMNS),
                  *loss = make_scalar(device, e->dtype, 0);
        fg_call *call;
        ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_MEAN, 1, &x, loss, &x, NULL));
        forbid_allocations(true);
        ASSERT_OK(fg_call_run(call));
        forbid_allocations(false);
        assert_all(loss, 0.75 * e->value);
        assert_all(x, 1.0 / ITEMS);
        fg_call_free(call);
        free_tensors(2, TENSORS(x, loss));
    }
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

static fg_expr product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(in[0], in[1]);
}

static fg_expr weighted_product(const fg_expr *in, void *user)
{
    return fg_weighted(product(in, user), in[2]);
}

static fg_expr mean_product(const fg_expr *in, void *user)
{
    return fg_row_mean(product(in, user));
}

/* A value for each item, in a call that has rows. */
static fg_expr product_in_rows(const fg_expr *in, void *user)
{
    return fg_mul(product(in, user), fg_row_max(in[2]));
}

/* Each is the mean of a*x, given a third input of ones. */
static fg_callback *const mean_products[] = {product, weighted_product, mean_product,
                                             product_in_rows};

static void check_mean_product(fg_device *device, const fg_function *f, const extreme *e, int rank,
                               const int64_t *shape)
{
    fg_tensor *in[] = {filled(device, e->dtype, rank, shape, 1),
                       checkered(device, e, ROWS, COLUMNS),
                       filled(device, e->dtype, 2, (int64_t[]){ROWS, COLUMNS}, 1)};
    fg_tensor *loss = make_scalar(device, e->dtype, 0);
    fg_tensor *slope = make_tensor(device, e->dtype, rank, shape, NULL);
    ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, in, loss, TENSORS(slope, NULL, NULL), NULL));
    assert_all(loss, 0.75 * e->value);
    assert_all(slope, 0.75 * e->value / (double)fg_tensor_size(slope));
    free_tensors(5, TENSORS(in[0], in[1], in[2], loss, slope));
}

START_TEST(gradients_that_are_summed_over_some_axes_stay_in_range)
{
    fg_device *device = open_device(_i);
    for (int i = 0; i < COUNT(mean_products); i++) {
        fg_function *f = traced(mean_products[i], 3);
        for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
            if (!is_sampled_on(_i, i + (e - extremes), 4))
                continue;
            check_mean_product(device, f, e, 0, NULL);
            /* These slopes are a share of the mean, so a small one needs room below it. */
            const extreme roomy = {e->dtype, fabs(e->value) < 1 ? e->value * 100 : e->value};
            check_mean_product(device, f, &roomy, 2, (int64_t[]){1, COLUMNS});
            check_mean_product(device, f, &roomy, 2, (int64_t[]){ROWS, 1});
        }
        fg_function_free(f);
    }
    fg_device_close(device);
}
END_TEST

START_TEST(weights_of_any_size_cancel)
{
    fg_device *device = open_device(_i);
    fg_function *f = traced(weighted_product, 3);
    for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
        for (const extreme *w = extremes; w < extremes + COUNT(extremes); w++) {
            if (w->dtype != e->dtype)
                continue;
            /* Small weights grow only until they add up to 1, so a small loss needs room. */
            const double value = fabs(e->value) < 1 ? e->value * ITEMS : e->value / 4;
            fg_tensor *in[] = {make_scalar(device, e->dtype, 1),
                               checkered(device, &(extreme){e->dtype, value}, ROWS, COLUMNS),
                               checkered(device, w, ROWS, COLUMNS)};
            fg_tensor *loss = make_scalar(device, e->dtype, 0);
            fg_tensor *slope = make_scalar(device, e->dtype, 0);
            ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, in, loss, TENSORS(slope, NULL, NULL), NULL));
            assert_all(loss, value / 6 * 5);
            assert_all(slope, value / 6 * 5);
            free_tensors(5, TENSORS(in[0], in[1], in[2], loss, slope));
        }
    }
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

static fg_expr taken_product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_take(in[0], in[2]), in[1]);
}

static fg_expr weighted_taken_product(const fg_expr *in, void *user)
{
    return fg_weighted(taken_product(in, user), fg_eq(in[2], 0));
}

/* Every item reads entry 0. The CPU sums a short table directly, and sorts for a long one. */
static void check_table(fg_device *device, const fg_function *f, const extreme *e, int64_t length)
{
    static double slopes[ITEMS + 1];
    fg_tensor *in[] = {make_vector(device, e->dtype, length, NULL),
                       checkered(device, e, ROWS, COLUMNS),
                       make_tensor(device, FG_I32, 2, (int64_t[]){ROWS, COLUMNS}, NULL)};
    fg_tensor *slope = make_vector(device, e->dtype, length, NULL);
    ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, in, NULL, TENSORS(slope, NULL, NULL), NULL));
    read_values(slope, slopes);
    ASSERT_CLOSE(slopes[0], 0.75 * e->value, tolerance_of(e->dtype));
    ASSERT_CLOSE(slopes[1], 0, 0);
    free_tensors(4, TENSORS(in[0], in[1], in[2], slope));
}

START_TEST(the_gradient_of_a_table_stays_in_range)
{
    fg_device *device = open_device(_i);
    fg_function *functions[] = {traced(taken_product, 3), traced(weighted_taken_product, 3)};
    for (int i = 0; i < COUNT(functions); i++) {
        for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
            check_table(device, functions[i], e, 2);
            check_table(device, functions[i], e, ITEMS + 1);
        }
        fg_function_free(functions[i]);
    }
    fg_device_close(device);
}
END_TEST

START_TEST(a_row_mean_and_its_tangent_stay_in_range)
{
    fg_device *device = open_device(_i);
    fg_function *f = traced(mean_product, 2);
    for (const extreme *e = extremes; e < extremes + COUNT(extremes); e++) {
        for (int64_t columns = 2; columns <= 20000; columns *= 100) {
            fg_tensor *in[] = {make_scalar(device, e->dtype, 1), checkered(device, e, 4, columns)};
            fg_tensor *out[] = {make_vector(device, e->dtype, 4, NULL),
                                make_vector(device, e->dtype, 4, NULL)};
            ASSERT_OK(fg_jvp(f, 2, in, TENSORS(in[0], NULL), 1, &out[0], &out[1], NULL));
            assert_all(out[0], 0.75 * e->value);
            assert_all(out[1], 0.75 * e->value);
            free_tensors(4, TENSORS(in[0], in[1], out[0], out[1]));
        }
    }
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, reductions_over_all_axes_or_some_stay_in_range);
    add_device_test(tests, a_million_small_terms_keep_their_digits);
    add_device_test(tests, terms_that_are_not_finite_still_show);
    add_device_test(tests, a_loss_and_its_shared_derivatives_stay_in_range);
    add_device_test(tests, a_hessian_stays_in_range);
    add_device_test(tests, the_chain_rule_after_the_sum_stays_in_range);
    add_device_test(tests, a_large_kernel_stays_in_range);
    add_device_test(tests, a_prepared_call_in_place_stays_in_range);
    add_device_test(tests, gradients_that_are_summed_over_some_axes_stay_in_range);
    add_device_test(tests, weights_of_any_size_cancel);
    add_device_test(tests, the_gradient_of_a_table_stays_in_range);
    add_device_test(tests, a_row_mean_and_its_tangent_stay_in_range);
}
