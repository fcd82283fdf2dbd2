/* The samples of callbacks, calls and kernels. */
#include "context.h"
#include "decay.h"
#include "src/backends/cuda/driver.h"
#include "src/io/dlpack_abi.h"
#include "tests/gpusim/control.h"

enum { HEADS = 2, N = 3 };

#include "README-1-top.h"
#include "guide-1-top.h"
#include "interop-3.h"
#include "kernels-2-top.h"
#include "kernels-4-top.h"
#include "loops-1-top.h"
#include "loops-2-top.h"
#include "loops-3-top.h"
#include "loops-4-top.h"
#include "structure-1-top.h"

START_TEST(readme_and_derivatives)
{
    fg_function *f, *g = parse("(score - label)^4");
    fg_tensor *a = F64(SCALAR, 2), *k = F64(SCALAR, 0), *t = F64(SHAPE(2), 0, 1),
              *y = F64(SHAPE(2), 1, 1);
    fg_tensor *loss = F64(SCALAR, 0), *da = blank_like(a), *dk = blank_like(k);
    fg_tensor *inputs[] = {a, k, t, y}, *grads[] = {da, dk, NULL, NULL};
#include "README-1.h"
    ASSERT_HOLDS(dk, -2);

    fg_tensor *hessian = BLANK(2, 2), *score = t, *label = y, *dscore = BLANK(2),
              *curvature = BLANK(2, 1, 1);
#include "derivatives-1.h"
    ASSERT_HOLDS(hessian, 2, -3, -3, 6);
    ASSERT_HOLDS(curvature, 12, 0);
    ASSERT_CLOSE(decay_sum(2, 2, 0, values_of(t), values_of(y), NULL, NULL), 2, 0);
}
END_TEST

START_TEST(guide)
{
    double delta = 1, x[] = {2, 3, 1}, value, gradient[3];
#include "guide-1.h"
    fg_callback *callback = huber;
    void *user = &delta;
    const int n = 3;
#include "guide-2.h"
    ck_assert(value == 4.5 && gradient[0] == 3);

    const float floats[N] = {1, 2, 4};
    fg_tensor *t, *loss = blank(FG_F32, SCALAR);
#include "guide-4.h"
    {
        fg_tensor *logits = t, *dlogits = blank_like(t), *labels = ramp(FG_U8, N, 3, 0),
                  *mask = ramp(FG_BOOL, N, 1, 0);
#include "guide-3.h"
        ASSERT_HOLDS(dlogits, 1, 1, 1);
    }
    fg_tensor *w = F32(SCALAR, 2), *dw = blank_like(w),
              *rate = MAKE(fg_tensor, fg_tensor_number(&made, 0));
    {
        fg_tensor *x = F32(SHAPE(1), 3), *y = F32(SHAPE(1), 1);
#include "guide-5.h"
    }
    const fg_function *update = formula("w - rate*dw", NAMES("w", "dw", "rate"));
#include "guide-6.h"
    ASSERT_CLOSE(read_scalar(w), 2 - 0.3 * 7.4854709, 1e-4); /* by the 1000th harmonic number */
#include "guide-7.h"
    ASSERT_OK(fg_softmax(t, t, &options));
}
END_TEST

/* For callbacks whose body is a sample. */
#define UNUSED __attribute__((unused))
#define INPUTS(a, b, c, d) const fg_expr a = in[0], b = in[1], c = in[2], d = in[3]

static fg_expr model(const fg_expr *in)
{
    return fg_mul(fg_exp(fg_neg(in[1])), fg_sin(in[0]));
}

static fg_expr heat(const fg_expr *in, UNUSED void *user)
{
#include "derivatives-2.h"
}

static fg_expr newton_cube_root(fg_expr x)
{
    return fg_stop_gradient(fg_pow(x, 1.0 / 3));
}

static fg_expr cube_root(const fg_expr *in, UNUSED void *user)
{
    const fg_expr x = in[0];
#include "derivatives-3.h"
}

static fg_expr row_rule(const fg_expr *in, UNUSED void *user)
{
    const fg_expr x = in[0], slope = fg_mul(3, x), row_value = fg_row_max(x);
#include "derivatives-4.h"
}

static fg_expr ratings(const fg_expr *in, UNUSED void *user)
{
    INPUTS(user_bias, who, what, rating), item_bias = user_bias;
#include "structure-2.h"
}

static fg_expr layer_norm(const fg_expr *in, UNUSED void *user)
{
    INPUTS(x, unused, gain, bias);
#include "structure-4.h"
}

static fg_expr rms_norm(const fg_expr *in, UNUSED void *user)
{
    INPUTS(x, unused, gain, bias);
#include "structure-5.h"
}

static fg_expr divergence(const fg_expr *in, UNUSED void *user)
{
    const fg_expr x = in[0], p = in[2];
#include "structure-6.h"
}

static fg_expr cosine(const fg_expr *in, UNUSED void *user)
{
    const fg_expr a = in[0], b = in[2];
#include "structure-7.h"
}

static fg_expr ignoring(const fg_expr *in, UNUSED void *user)
{
    const fg_expr x = in[0], label = in[1];
#include "structure-8.h"
}

static fg_expr by_class(const fg_expr *in, UNUSED void *user)
{
    const fg_expr label = in[1], class_weights = in[2], loss = fg_row_pick(in[0], label);
#include "structure-9.h"
}

START_TEST(callbacks)
{
    const double log_total = 8 + log1p(exp(-7));
    const struct {
        fg_callback *callback;
        double sum, slope; /* in the last of x */
    } cases[] = {
        {heat, 0, 0},
        {cube_root, 3, 1.0 / 12},
        {row_rule, 8, 24},
        {ratings, 9 * 9 + 15 * 15, 2 * 9 + 4 * 15},
        {layer_norm, 1 + 3.5 / sqrt(12.25 + 1e-5), 0},
        {rms_norm, 8 / sqrt(32.5 + 1e-6), 0.5 / pow(32.5, 1.5)},
        {divergence, log_total - 8, expm1(8 - log_total)},
        {cosine, 1 - 8 / sqrt(65), -1 / pow(65, 1.5)},
        {ignoring, log_total - 8, expm1(8 - log_total)},
        {by_class, 8, 1},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        fg_tensor *x = F64(SHAPE(2), 1, 8), *pair = F64(SHAPE(2), 0, 1), *one = F64(SCALAR, 1);
        const problem p = {traced(cases[i].callback, 4, NULL), FG_SUM, {x, one, pair, pair}};
        const solution s = solve(&p);
        describe_case("callback %d: ", i);
        assert_near(read_scalar(s.loss), cases[i].sum, 1e-6, "the sum");
        assert_near(values_of(s.grads[0])[1], cases[i].slope, 1e-6, "the slope");
    }

    fg_tensor *v = F32(SHAPE(1, 3), 0, 3, 4), *indices = ramp(FG_I32, 2, 1, -1), *plan;
    ASSERT_OK(fg_map(traced(normalized, 1, NULL), 1, &v, 1, &v, NULL));
    ASSERT_VALUES(v, VALUES(0, 0.6, 0.8), 1e-7);
#include "structure-3.h"
    ASSERT_SAME(plan, indices);
}
END_TEST

START_TEST(products)
{
    fg_tensor *x = F32(SHAPE(1, 2), 1, 2), *w = F32(SHAPE(1, 2), 3, 4), *dy = F32(SHAPE(1, 1), 1);
    fg_tensor *y = BLANK(1, 1), *dx = BLANK(1, 2), *dw = BLANK(1, 2), *wt, *dwt;
#include "kernels-1.h"
    ASSERT_SAME(dw, x);
    fg_tensor *bias = F32(SHAPE(1), 9), *residual = dy, *dbias = BLANK(1);
    fg_function *f;
#include "kernels-2.h"
    ASSERT_HOLDS(y, 21);
    ASSERT_HOLDS(dbias, 1);
}
END_TEST

START_TEST(attention)
{
    fg_tensor *q = RANDOM(1, HEADS, 2, 1), *k = RANDOM(1, HEADS, 2, 1), *v = RANDOM(1, HEADS, 2, 1);
    fg_tensor *y = blank_like(v), *dy = v, *statistics = BLANK(1, HEADS, 2, 2);
    fg_tensor *dq = blank_like(q), *dk = blank_like(k), *dv = blank_like(v);
#include "kernels-3.h"
    ck_assert(values_of(y)[0] == values_of(v)[0] && fabs(values_of(dq)[0]) < 1e-6);
    scoring.f = traced(alibi_with_cap, FG_SCORE_INPUTS, NULL);
    ASSERT_OK(fg_attention(q, k, v, &scoring, y, NULL, NULL));
    scoring.f = traced(same_document, FG_SCORE_INPUTS + 2, NULL);
    scoring.n_inputs = 2;
    scoring.inputs = LIST(F32(SHAPE(1, 1, 2, 1), 0, 1), F32(SHAPE(1, 1, 1, 2), 0, 1));
    ASSERT_OK(fg_attention(q, k, v, &scoring, y, NULL, NULL));
    ASSERT_SAME(y, v);
}
END_TEST

START_TEST(dlpack)
{
    DLManagedTensorVersioned *managed;
    fg_tensor *t, *original = RANDOM(2);
    void *consumers_stream = NULL;
    ASSERT_OK(fg_tensor_to_dlpack(&managed, original, NULL));
#include "interop-2.h"
    ck_assert_ptr_eq(managed->dl_tensor.data, fg_tensor_data(original));
}
END_TEST

START_TEST(loops)
{
    fg_tensor *half = F64(SCALAR, 0.5);
    solution got = solve(
        &(problem){traced(garch, 4, NULL), FG_SUM, {half, half, half, F64(SHAPE(1, 2), 2, 3)}});
    ASSERT_VALUES(got.loss, VALUES(4 + log(3) + 3), 1e-15);
    ASSERT_CLOSE(fg_value(landing_speed((fg_expr[]){fg_const(0.098), fg_const(100)}, NULL)), 10,
                 1e-6);
    got = solve(&(problem){traced(nearest, 2, NULL),
                           FG_SUM,
                           {F64(SHAPE(1, 3), 1, 0, 0), F64(SHAPE(2, 3), 9, 9, 9, 1, 2, 0)}});
    ASSERT_HOLDS(got.grads[1], 0, 0, 0, 0, 4, 0);
    got = solve(&(problem){traced(cube_root_by_newton, 1, NULL), FG_SUM, {F64(SCALAR, 8)}});
    ASSERT_VALUES(got.grads[0], VALUES(1.0 / 12), 1e-14);
}
END_TEST

START_TEST(stand_in)
{
    const fg_driver *driver;
    CUdeviceptr address;
    ASSERT_OK(fg_driver_get(&driver));
#include "simulator-1.h"
    ck_assert_int_eq(driver->cuMemAlloc_v2(&address, 1), FG_CUDA_ERROR_OUT_OF_MEMORY);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_sample, end_sample);
    tcase_add_test(tests, readme_and_derivatives);
    tcase_add_test(tests, guide);
    tcase_add_test(tests, callbacks);
    tcase_add_test(tests, loops);
    tcase_add_test(tests, products);
    tcase_add_test(tests, attention);
    tcase_add_test(tests, dlpack);
    if (is_tested(ON_CUDA))
        tcase_add_test(tests, stand_in);
}
