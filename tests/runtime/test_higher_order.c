/* Forward mode, Hessians and their products, on cases worked by hand. */
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>

#define LIST(...) ((fg_tensor *[]){__VA_ARGS__})

static void assert_holds(const fg_tensor *t, const double *want)
{
    double got[16];
    read_values(t, got);
    for (int64_t i = 0; i < fg_tensor_size(t); i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): want is as long as the tensor */
        ASSERT_CLOSE(got[i], want[i], 0);
}

START_TEST(a_hessian_is_summed_or_per_item)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("a^2*b*x^3");
    fg_tensor *t[] = {make_scalar(device, FG_F32, 3),
                      make_scalar(device, FG_F32, 5),
                      make_vector(device, FG_F32, 2, (double[]){1, 2}),
                      make_scalar(device, FG_F32, 0),
                      make_scalar(device, FG_F32, 0),
                      make_vector(device, FG_F32, 2, NULL),
                      make_tensor(device, FG_F32, 2, (int64_t[]){2, 2}, NULL),
                      make_tensor(device, FG_F32, 3, (int64_t[]){2, 1, 1}, NULL)};
    fg_tensor *da = t[3], *db = t[4], *dx = t[5], *shared = t[6], *each = t[7];
    fg_call *call;

    ASSERT_OK(fg_prepare_value_grad_hessian(&call, f, FG_MEAN, 3, t, NULL, LIST(da, db, NULL),
                                            shared, NULL));
    ASSERT_OK(fg_call_run(call));
    assert_holds(da, (double[]){135});
    assert_holds(shared, (double[]){45, 27, 27, 0});
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, 3, t, NULL, LIST(NULL, NULL, dx), each, NULL));
    assert_holds(each, (double[]){270, 540});
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 2);

    ASSERT_FAILS(fg_value_grad_hessian(f, FG_SUM, 3, t, NULL, LIST(da, NULL, dx), shared, NULL),
                 FG_ERR_SHAPE, "must all be shared");
    ASSERT_FAILS(fg_value_grad_hessian(f, FG_SUM, 3, t, NULL, LIST(da, NULL, NULL), shared, NULL),
                 FG_ERR_SHAPE, "hessian has shape [2, 2], but must have the shape [1, 1]");
    ASSERT_FAILS(fg_value_grad_hessian(f, FG_SUM, 3, t, da, NULL, shared, NULL), FG_ERR_ARGUMENT,
                 "none has");
    ASSERT_FAILS(fg_hvp(f, FG_SUM, 3, t, LIST(dx, NULL, NULL), LIST(da, NULL, NULL), NULL),
                 FG_ERR_SHAPE, "tangents[0] has shape [2]");
    fg_call_free(call);
    free_tensors(COUNT(t), t);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

START_TEST(products_and_tangents_follow_broadcasting)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("(b*x)^2");
    const int64_t shape[] = {2, 2};
    fg_tensor *t[] = {make_vector(device, FG_F64, 2, (double[]){1, 2}),
                      make_tensor(device, FG_F64, 2, shape, (double[]){1, 2, 3, 4}),
                      make_vector(device, FG_F64, 2, (double[]){1, -1}),
                      make_vector(device, FG_F64, 2, NULL),
                      make_tensor(device, FG_F64, 2, shape, NULL),
                      make_tensor(device, FG_F64, 2, shape, NULL)};
    fg_call *calls[2];
    ASSERT_OK(
        fg_prepare_hvp(&calls[0], f, FG_MEAN, 2, t, LIST(t[2], NULL), LIST(t[3], t[4]), NULL));
    ASSERT_OK(fg_prepare_jvp(&calls[1], f, 2, t, LIST(t[2], NULL), 1, &t[4], &t[5], NULL));
    ASSERT_OK(fg_call_run(calls[0]));
    assert_holds(t[3], (double[]){5, -10});
    assert_holds(t[4], (double[]){1, -4, 3, -8});
    ASSERT_OK(fg_call_run(calls[1]));
    assert_holds(t[4], (double[]){1, 16, 9, 64});
    assert_holds(t[5], (double[]){2, -16, 18, -64});
    fg_call_free(calls[0]);
    fg_call_free(calls[1]);
    free_tensors(COUNT(t), t);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

/* In a, over two items: x = 1 and the awkward one. */
static const struct {
    const char *formula;
    double a, awkward, slope, curvature; /* summed */
} awkward[] = {
    {"where(a < x, a^2, log(-a))", 0.5, 2, 2, 4},
    {"where(a*x >= 0, (a*x)^2, sqrt(-1 - a))", 1, 0, 2, 2},
    {"sqrt(relu(a*x))", 4, -1, 0.25, -0.03125},
    {"sqrt(a*x)", 4, 0, 0.25, -0.03125},
    {"sqrt(a + x)*x", 0, 0, 0.5, -0.25},
    {"where(a + x == a + x, (a - x)^2, 0)", 3, NAN, 4, 2},
    {"where(a + 5 < x, log(a), a*x)", 0, 2, 3, 0},
    {"max(sqrt(a*x), 1)", 0, 0, 0, 0},
};

static void check_awkward(fg_device *device, int n)
{
    fg_function *f = parse(awkward[n].formula);
    fg_tensor *t[] = {make_scalar(device, FG_F64, awkward[n].a),
                      make_vector(device, FG_F64, 2, (double[]){1, awkward[n].awkward}),
                      make_scalar(device, FG_F64, 1),
                      make_vector(device, FG_F64, 2, NULL),
                      make_tensor(device, FG_F64, 2, (int64_t[]){1, 1}, NULL),
                      make_scalar(device, FG_F64, 0)};
    double rates[2];
    ASSERT_OK(fg_jvp(f, 2, t, LIST(t[2], NULL), 1, NULL, &t[3], NULL));
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, 2, t, NULL, LIST(t[5], NULL), t[4], NULL));
    read_values(t[3], rates);
    ck_assert_msg(rates[0] + rates[1] == awkward[n].slope &&
                      read_scalar(t[5]) == awkward[n].slope &&
                      read_scalar(t[4]) == awkward[n].curvature,
                  "%s: %g forward, %g reverse, curvature %g", awkward[n].formula,
                  rates[0] + rates[1], read_scalar(t[5]), read_scalar(t[4]));
    free_tensors(COUNT(t), t);
    fg_function_free(f);
}

START_TEST(untaken_branches_and_zero_factors_hold_at_every_order)
{
    fg_device *device = open_device(_i);
    for (int n = 0; n < COUNT(awkward); n++)
        check_awkward(device, n);
    fg_device_close(device);
}
END_TEST

static fg_expr square_of_weighted_sum(const fg_expr *in, void *count)
{
    fg_expr sum = fg_const(0);
    for (int i = 0; i < *(int *)count; i++)
        sum = fg_add(sum, fg_mul(i, in[i]));
    return fg_square(sum);
}

START_TEST(a_hessian_has_a_stated_limit)
{
    enum { N = FG_MAX_HESSIAN };
    static double got[N][N];
    fg_device *device = open_device(ON_INTERP);
    fg_tensor *in[N + 1], *grads[N + 1],
        *matrix = make_tensor(device, FG_F64, 2, (int64_t[]){N, N}, NULL);
    fg_function *f;
    ASSERT_OK(fg_trace(&f, square_of_weighted_sum, N + 1, &(int){N + 1}));
    for (int i = 0; i <= N; i++)
        grads[i] = in[i] = make_scalar(device, FG_F64, 1);
    ASSERT_FAILS(fg_value_grad_hessian(f, FG_SUM, N + 1, in, NULL, grads, matrix, NULL),
                 FG_ERR_LIMIT, "65 rows");
    grads[N] = NULL;
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, N + 1, in, NULL, grads, matrix, NULL));
    read_values(matrix, &got[0][0]);
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++)
            ASSERT_CLOSE(got[i][j], 2 * i * j, 0);
    }
    free_tensors(N + 1, in);
    fg_tensor_free(matrix);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, a_hessian_is_summed_or_per_item);
    add_device_test(tests, products_and_tangents_follow_broadcasting);
    add_device_test(tests, untaken_branches_and_zero_factors_hold_at_every_order);
    tcase_add_test(tests, a_hessian_has_a_stated_limit);
}
