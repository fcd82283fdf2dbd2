/* The driver reserves a kernel's stack frame for every thread that the card can hold. So however
 * large a call is, and in whichever way, its frame must be small and its results right. */
#include "src/backends/cuda/driver.h"
#include "tests/structure/rig.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { MAX_FRAME_BYTES = 4096, MANY = 160, MAX_RESULTS = MANY + 1 };

/* Makes its tensors on the rig's device, runs, and lists its results. */
typedef void job(fg_tensor **results);

/* The driver raises this limit to the largest frame that it has launched. */
static size_t reserved_frame_bytes(void)
{
    enum { STACK_SIZE = 0 };
    CUresult (*get_limit)(size_t *, unsigned);
    *(void **)&get_limit = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetLimit");
    const fg_driver *driver;
    CUcontext context;
    size_t bytes;
    ASSERT_OK(fg_driver_get(&driver));
    ck_assert_uint_eq(driver->cuDevicePrimaryCtxRetain(&context, 0), 0);
    ck_assert_uint_eq(driver->cuCtxPushCurrent_v2(context), 0);
    ck_assert_uint_eq(get_limit(&bytes, STACK_SIZE), 0);
    ck_assert_uint_eq(driver->cuCtxPopCurrent_v2(&context), 0);
    ck_assert_uint_eq(driver->cuDevicePrimaryCtxRelease_v2(0), 0);
    return bytes;
}

/* The stand-in's card is so small that its scratch memory serves only a few blocks at a time. */
static void check(job *run, double tolerance)
{
    fg_tensor *got[MAX_RESULTS] = {0}, *want[MAX_RESULTS] = {0};
    setenv("GPUSIM_MEMORY", "128M", 1);
    use_device(ON_INTERP, 1);
    run(want);
    use_device(ON_CUDA, 1);
    run(got);
    ck_assert_ptr_nonnull(got[0]);
    for (int i = 0; i < MAX_RESULTS && got[i]; i++)
        ASSERT_VALUES(got[i], values_of(want[i]), tolerance);
    ck_assert_uint_le(reserved_frame_bytes(), MAX_FRAME_BYTES);
}

/* The reverse sweep needs values from every step. */
static fg_expr relax(fg_expr x, fg_expr rate, int steps)
{
    fg_expr y = x;
    for (int i = 0; i < steps; i++)
        y = fg_add(y, fg_mul(fg_mul(0.001, fg_sub(rate, y)), fg_add(fg_square(y), 1)));
    return y;
}

static void differentiate(fg_tensor **results, fg_callback *callback, int n, fg_tensor **in)
{
    results[0] = blank(FG_F64, SCALAR);
    for (int i = 0; i < n; i++)
        results[1 + i] = blank_like(in[i]);
    ASSERT_OK(
        fg_value_and_grad(traced(callback, n, &n), FG_MEAN, n, in, results[0], results + 1, NULL));
}

/* Long graphs */

static fg_expr relaxed_item(const fg_expr *in, void *user)
{
    (void)user;
    return fg_where(fg_gt(in[0], 1), in[0], relax(in[0], relax(in[1], fg_const(1), 30), 400));
}

static void long_graph(fg_tensor **results)
{
    differentiate(results, relaxed_item, 2,
                  LIST(random_tensor(FG_F64, SHAPE(1500)), random_tensor(FG_F64, SCALAR)));
}

static fg_expr relaxed_row(const fg_expr *in, void *user)
{
    (void)user;
    return relax(fg_row_logsumexp(relax(in[0], in[1], 60)), fg_const(1), 120);
}

static void long_graph_with_rows(fg_tensor **results)
{
    differentiate(results, relaxed_row, 2,
                  LIST(random_tensor(FG_F64, SHAPE(7, 300)), random_tensor(FG_F64, SHAPE(300))));
}

/* Many operands and sums */

static fg_expr polynomial(const fg_expr *in, void *n_inputs)
{
    fg_expr sum = in[1];
    for (int k = 2; k < *(const int *)n_inputs; k++)
        sum = fg_fma(sum, fg_mul(in[0], 0.5), in[k]);
    return fg_square(sum);
}

static void with_many_inputs(fg_tensor **results, int n, shape of_first, shape of_others)
{
    fg_tensor *in[MANY];
    for (int i = 0; i < n; i++)
        in[i] = random_tensor(FG_F64, i ? of_others : of_first);
    differentiate(results, polynomial, n, in);
}

static void many_shared_inputs(fg_tensor **results)
{
    with_many_inputs(results, MANY, SHAPE(1100), SCALAR);
}

static void many_inputs_of_items(fg_tensor **results)
{
    with_many_inputs(results, MANY, SHAPE(70), SHAPE(70));
}

static void many_inputs_along_an_axis(fg_tensor **results)
{
    with_many_inputs(results, 70, SHAPE(300, 9), SHAPE(9));
}

static fg_expr moments(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr power = in[0], sum = fg_const(0);
    for (int k = 0; k < 70; k++) {
        sum = fg_add(sum, fg_square(fg_row_mean(power)));
        power = fg_mul(power, fg_mul(in[0], 0.5));
    }
    return sum;
}

static void many_row_sums(fg_tensor **results)
{
    differentiate(results, moments, 1, LIST(random_tensor(FG_F64, SHAPE(3, 700))));
}

static void large_hessian(fg_tensor **results)
{
    enum { N = 15 };
    fg_tensor *in[N] = {random_tensor(FG_F64, SHAPE(600))}, *grads[N] = {0};
    for (int i = 1; i < N; i++) {
        in[i] = random_tensor(FG_F64, SCALAR);
        grads[i] = results[i] = blank_like(in[i]);
    }
    results[0] = blank(FG_F64, SHAPE(N - 1, N - 1));
    ASSERT_OK(fg_value_grad_hessian(traced(polynomial, N, &(int){N}), FG_MEAN, N, in, NULL, grads,
                                    results[0], NULL));
}

/* Its sums need a workspace, and its states two tapes beside that. */
static fg_expr taped_polynomial(const fg_expr *in, void *user)
{
    fg_expr state[] = {in[0], fg_const(0.5)};
    fg_loop (t, 3, 2, state) {
        state[1] = fg_mul(state[1], state[0]);
        state[0] = fg_div(state[0], fg_add(fg_square(state[1]), 1));
    }
    return fg_add(fg_mul(state[0], state[1]), polynomial(in, user));
}

static void tapes_beside_many_sums(fg_tensor **results)
{
    enum { N = 70 };
    fg_tensor *in[N] = {random_tensor(FG_F64, SHAPE(600))};
    for (int i = 1; i < N; i++)
        in[i] = random_tensor(FG_F64, SCALAR);
    differentiate(results, taped_polynomial, N, in);
}

static job *const traced_jobs[] = {
    long_graph,           long_graph_with_rows,      many_shared_inputs,
    many_inputs_of_items, many_inputs_along_an_axis, many_row_sums,
    large_hessian,        tapes_beside_many_sums};

START_TEST(a_traced_kernel_has_a_small_frame)
{
    check(traced_jobs[_i], 1e-12);
}
END_TEST

/* Callbacks of pre-written kernels */

static fg_expr relaxed_slope(const fg_expr *in, void *user)
{
    (void)user;
    return fg_grad(relax(in[0], fg_const(0.5), 200), in[0]);
}

static void epilogue(fg_tensor **results)
{
    fg_tensor *a = random_tensor(FG_F64, SHAPE(200, 2)), *b = random_tensor(FG_F64, SHAPE(2, 150));
    const fg_epilogue e = {sizeof e, traced(relaxed_slope, 1, NULL)};
    results[0] = blank(FG_F64, SHAPE(200, 150));
    ASSERT_OK(fg_matmul(a, b, &e, results[0], NULL));
}

static fg_expr relaxed_score(const fg_expr *in, void *user)
{
    (void)user;
    return relax(in[0], fg_mul(fg_add(in[2], 1), 0.1), 100);
}

/* In decoding, a thread's rows are those of different heads. */
static void score_callback(fg_tensor **results)
{
    const fg_scoring s = {sizeof s, .f = traced(relaxed_score, FG_SCORE_INPUTS, NULL)};
    fg_tensor *q = random_tensor(FG_F64, SHAPE(3, 4, 2, 4));
    fg_tensor *k = random_tensor(FG_F64, SHAPE(3, 2, 9, 4));
    fg_tensor *statistics = blank(FG_F64, SHAPE(3, 4, 2, 2));
    for (int i = 0; i < 3; i++)
        results[i] = blank_like(i < 2 ? q : k);
    ASSERT_OK(fg_attention(q, k, k, &s, results[0], statistics, NULL));
    ASSERT_OK(fg_attention_vjp(q, k, k, &s, results[0], statistics, q, results[1], results[2], NULL,
                               NULL, NULL));
}

static void fit_batch(fg_tensor **results, fg_callback *model, int n_parameters, int fits)
{
    enum { POINTS = 40 };
    fg_tensor *x = random_tensor(FG_F64, SHAPE(POINTS));
    fg_tensor *y = random_tensor(FG_F64, SHAPE(fits, POINTS));
    const fg_fit_problem p =
        FG_FIT_PROBLEM_INIT(traced(model, n_parameters + 1, NULL), n_parameters, 1, &x, y);
    fg_tensor *start = tensor_of(FG_F64, SHAPE(n_parameters), zeros(n_parameters));
    fg_fit_batch batch = FG_FIT_BATCH_INIT(start, blank(FG_F64, SHAPE(fits, n_parameters)));
    batch.errors = blank_like(batch.values);
    ASSERT_OK(fg_fit_many(&p, &batch, NULL));
    results[0] = batch.values;
    results[1] = batch.errors;
}

static fg_expr relaxed_model(const fg_expr *in, void *user)
{
    (void)user;
    return relax(in[1], in[0], 60);
}

static void fits_of_a_long_model(fg_tensor **results)
{
    fit_batch(results, relaxed_model, 1, 30);
}

static fg_expr sine_series(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum = fg_const(0);
    for (int k = 0; k < FG_MAX_BATCH_PARAMETERS; k++)
        sum = fg_fma(in[k], fg_sin(fg_mul(in[FG_MAX_BATCH_PARAMETERS], 2 * k + 1)), sum);
    return sum;
}

static void fits_of_many_parameters(fg_tensor **results)
{
    fit_batch(results, sine_series, FG_MAX_BATCH_PARAMETERS, 3);
}

static job *const spliced_jobs[] = {epilogue, score_callback, fits_of_a_long_model,
                                    fits_of_many_parameters};

START_TEST(a_spliced_kernel_has_a_small_frame)
{
    check(spliced_jobs[_i], _i < 2 ? 1e-12 : 1e-6);
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(device_count() > ON_CUDA, "the cuda device does not open");
    optimize_cuda_kernels();
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, a_traced_kernel_has_a_small_frame, 0, COUNT(traced_jobs));
    tcase_add_loop_test(tests, a_spliced_kernel_has_a_small_frame, 0, COUNT(spliced_jobs));
}
