/* Softmax, log-softmax and their gradients. */
#include "tests/kernels/arrays.h"

#include <float.h>
#include <stdlib.h>

typedef fg_status forward_call(fg_tensor *, fg_tensor *, const fg_options *);
typedef fg_status backward_call(fg_tensor *, fg_tensor *, fg_tensor *, const fg_options *);

static forward_call *const forwards[] = {fg_softmax, fg_log_softmax};
static backward_call *const backwards[] = {fg_softmax_vjp, fg_log_softmax_vjp};

/* The reference, for rows that have a finite maximum */

typedef struct row {
    int64_t length;
    double unit; /* the roundoff of what the call computes in */
    double *want, *errors;
} row;

/* A sum's error may grow with the logarithm of its length. The rest is for exp, log and division.
 */
static double roundings_in(const row *r)
{
    return (8 + log2((double)r->length)) * r->unit;
}

static void expect_forward(const row *r, const double *x, bool is_log)
{
    double greatest = -INFINITY;
    long double sum = 0;
    for (int64_t i = 0; i < r->length; i++)
        greatest = fmax(greatest, x[i]);
    for (int64_t i = 0; i < r->length; i++)
        sum += expl((long double)x[i] - greatest);
    const long double logarithm = logl(sum);
    for (int64_t i = 0; i < r->length; i++) {
        const long double y = (long double)x[i] - greatest - logarithm;
        const double error = x[i] == -INFINITY ? 0 : roundings_in(r) + 2 * r->unit * -(double)y;
        r->want[i] = (double)(is_log ? y : expl(y));
        r->errors[i] = is_log ? error : error * r->want[i];
    }
}

static void expect_backward(const row *r, const double *y, const double *dy, bool is_log)
{
    long double sum = 0;
    double magnitude = 0;
    for (int64_t i = 0; i < r->length; i++) {
        sum += is_log ? dy[i] : (long double)y[i] * dy[i];
        magnitude += fabs(is_log ? dy[i] : y[i] * dy[i]);
    }
    for (int64_t i = 0; i < r->length; i++) {
        r->want[i] = (double)(is_log ? dy[i] - expl(y[i]) * sum : y[i] * (dy[i] - sum));
        r->errors[i] = roundings_in(r) * (is_log ? fabs(dy[i]) + exp(y[i]) * magnitude
                                                 : y[i] * (fabs(dy[i]) + magnitude));
    }
}

/* An input and its gradient are stored one way, and an output and its cotangent the other. */
typedef struct storage {
    fg_dtype dtypes[2];
    unsigned layouts[2];
    bool is_log, is_in_place;
} storage;

static void check_values(const storage *s, shape extents, const double *values)
{
    const int64_t size = size_of(extents), length = extents.extents[extents.rank - 1];
    const bool is_f64 = s->dtypes[0] == FG_F64 || s->dtypes[1] == FG_F64;
    const double unit = unit_roundoff(is_f64 ? FG_F64 : FG_F32);
    double *want = zeros(size), *errors = zeros(size);
    describe_case("%s/%u to %s/%u, log %d, length %lld", fg_dtype_name(s->dtypes[0]), s->layouts[0],
                  fg_dtype_name(s->dtypes[1]), s->layouts[1], s->is_log, (long long)length);

    const array x = array_of(s->dtypes[0], extents, s->layouts[0], values);
    const array y = s->is_in_place ? x : blank_array(s->dtypes[1], extents, s->layouts[1]);
    ASSERT_OK(forwards[s->is_log](x.tensor, y.tensor, NULL));
    for (int64_t at = 0; at < size; at += length)
        expect_forward(&(row){length, unit, want + at, errors + at}, x.values + at, s->is_log);
    assert_within(y, want, errors, "the output");

    const double *saved = read_array(y);
    const array dy = random_array(s->dtypes[1], extents, s->layouts[1]);
    const array dx = s->is_in_place ? dy : blank_array(s->dtypes[0], extents, s->layouts[0]);
    ASSERT_OK(backwards[s->is_log](y.tensor, dy.tensor, dx.tensor, NULL));
    for (int64_t at = 0; at < size; at += length)
        expect_backward(&(row){length, unit, want + at, errors + at}, saved + at, dy.values + at,
                        s->is_log);
    assert_within(dx, want, errors, "the gradient");
}

static void check(const storage *s, shape extents)
{
    check_values(s, extents, random_values(size_of(extents), -6, 6));
}

static const storage plain[] = {{{FG_F32, FG_F32}}, {{FG_F32, FG_F32}, .is_log = true}};

START_TEST(the_textbook_cases_hold)
{
    use_device(_i, 1);
    fg_tensor *rising = tensor_of(FG_F32, SHAPE(4), VALUES(1, 2, 3, 4));
    fg_tensor *peaked = tensor_of(FG_F32, SHAPE(3), VALUES(10, 0, 0));
    ASSERT_OK(fg_softmax(rising, rising, NULL));
    ASSERT_OK(fg_softmax(peaked, peaked, NULL));
    const double *y = values_of(rising);
    ck_assert(0 < y[0] && y[0] < y[1] && y[1] < y[2] && y[2] < y[3]);
    ASSERT_CLOSE(y[0] + y[1] + y[2] + y[3], 1, 4 * FLT_EPSILON);
    ck_assert(values_of(peaked)[0] > 0.99);
}
END_TEST

START_TEST(rows_of_any_length_match)
{
    static const int64_t lengths[] = {1,   2,   3,    8,    17,   64,    100,
                                      257, 516, 1031, 4096, 4097, 16388, 50257};
    use_device(_i, 2);
    for (int i = 0; i < 2 * COUNT(lengths); i++)
        check(&plain[i % 2], SHAPE(2 + 1000 / lengths[i / 2], lengths[i / 2]));
}
END_TEST

START_TEST(every_type_and_layout_matches)
{
    static const struct {
        storage storage;
        int64_t length;
    } cases[] = {
        {{{FG_F64, FG_F64}}, 132},
        {{{FG_F64, FG_F64}, {SPACED, PADDED}, .is_log = true}, 9001},
        {{{FG_BF16, FG_BF16}, {PADDED, PADDED}, .is_in_place = true}, 16392},
        {{{FG_F16, FG_F16}, {SHIFTED, REVERSED}, .is_log = true}, 72},
        {{{FG_BF16, FG_F32}, .is_log = true}, 264},
        {{{FG_F16, FG_F64}, {TRANSPOSED}}, 37},
        {{{FG_F32, FG_F32}, {SHIFTED, SHIFTED}, .is_in_place = true}, 132},
        {{{FG_F32, FG_F32}, {TRANSPOSED, TRANSPOSED}, true, true}, 37},
    };
    use_device(_i, 3);
    for (int i = 0; i < COUNT(cases); i++)
        check(&cases[i].storage, SHAPE(2, 3, cases[i].length));
}
END_TEST

/* Added one after another in f32, equal terms would be out by a hundredth. A ramp moves the maximum
 * at every step, and a mask may hide it until the end. */
START_TEST(long_rows_stay_accurate)
{
    enum { LENGTH = 1 << 20 };
    use_device(_i, 4);
    double *values = zeros(3 * (int64_t)LENGTH);
    for (int i = 0; i < LENGTH; i++) {
        values[i] = i == 0 ? 0.1 : 0;
        values[LENGTH + i] = i * 0x1p-17;
        values[2 * LENGTH + i] = i < LENGTH - 3 ? -INFINITY : -1e30;
    }
    check_values(&plain[0], SHAPE(3, LENGTH), values);
}
END_TEST

static void assert_holds(const fg_tensor *t, const double *want, int line)
{
    const double *got = values_of(t);
    for (int64_t i = 0; i < fg_tensor_size(t); i++)
        assert_close(got[i], want[i], 4 * FLT_EPSILON, "an element", line);
}

START_TEST(large_and_infinite_entries_are_stable)
{
    const double inf = INFINITY, half = -M_LN2;
    const double x[][3] = {{-inf, -inf, -inf},  {7, -inf, 7},   {inf, 5, inf},
                           {3e38, -3e38, 3e38}, {1, NAN, -inf}, {-inf, NAN, -inf},
                           {-1e30, -1e30, -inf}};
    const double want[2][COUNT(x)][3] = {{{0, 0, 0},
                                          {.5, 0, .5},
                                          {.5, 0, .5},
                                          {.5, 0, .5},
                                          {NAN, NAN, NAN},
                                          {NAN, NAN, NAN},
                                          {.5, .5, 0}},
                                         {{-inf, -inf, -inf},
                                          {half, -inf, half},
                                          {half, -inf, half},
                                          {half, -inf, half},
                                          {NAN, NAN, NAN},
                                          {NAN, NAN, NAN},
                                          {half, half, -inf}}};
    use_device(_i, 5);
    for (int is_log = 0; is_log < 2; is_log++) {
        fg_tensor *t = tensor_of(FG_F32, SHAPE(COUNT(x), 3), (const double *)x);
        ASSERT_OK(forwards[is_log](t, t, NULL));
        assert_holds(t, (const double *)want[is_log], __LINE__);
    }
}
END_TEST

/* As above, where the special entries fall to different threads and turns. */
START_TEST(long_rows_are_masked_shared_or_spoiled_as_a_whole)
{
    enum { N = 40001, MASKED = 0, SHARED = N, SPOILED = 2 * N, SIZE = 3 * N };
    use_device(_i, 6);
    double *x = random_values(SIZE, -6, 6), *want = zeros(SIZE);
    for (int i = 0; i < N; i++) {
        x[MASKED + i] = -INFINITY;
        want[SPOILED + i] = NAN;
    }
    x[SHARED + 5] = x[SHARED + N - 1] = INFINITY;
    want[SHARED + 5] = want[SHARED + N - 1] = 0.5;
    x[SPOILED + 77] = NAN;
    fg_tensor *t = tensor_of(FG_F32, SHAPE(3, N), x);
    ASSERT_OK(fg_softmax(t, t, NULL));
    assert_holds(t, want, __LINE__);
}
END_TEST

START_TEST(masked_entries_have_no_gradient)
{
    const double inf = INFINITY;
    use_device(_i, 7);
    fg_tensor *grad = blank(FG_F32, SHAPE(2, 3));
    fg_tensor *y = tensor_of(FG_F32, SHAPE(2, 3), VALUES(0, 0, 0, 0.5, 0, 0.5));
    fg_tensor *dy = tensor_of(FG_F32, SHAPE(2, 3), VALUES(1, inf, NAN, 1, NAN, 3));
    ASSERT_OK(fg_softmax_vjp(y, dy, grad, NULL));
    ASSERT_HOLDS(grad, 0, 0, 0, -0.5, 0, 0.5);

    y = tensor_of(FG_F32, SHAPE(2, 3), VALUES(-inf, -inf, -inf, -inf, 0, -inf));
    dy = tensor_of(FG_F32, SHAPE(2, 3), VALUES(1, inf, NAN, 2, 3, 0));
    ASSERT_OK(fg_log_softmax_vjp(y, dy, y, NULL));
    ASSERT_HOLDS(y, 0, 0, 0, 2, -2, 0);
}
END_TEST

START_TEST(zero_sizes_work)
{
    use_device(_i, 8);
    for (int i = 0; i < 2; i++) {
        check(&plain[i], SHAPE(0, 5));
        check(&plain[i], SHAPE(5, 0));
    }
}
END_TEST

START_TEST(warm_and_prepared_calls_compile_and_allocate_nothing)
{
    fg_device *device = use_device(_i, 9);
    fg_tensor *x = random_tensor(FG_F32, SHAPE(5, 37)), *direct[4], *prepared[4];
    fg_call *calls[4];
    for (int i = 0; i < COUNT(calls); i++) {
        direct[i] = blank_like(x);
        prepared[i] = blank_like(x);
    }
    ASSERT_OK(fg_prepare_softmax(&calls[0], x, prepared[0], NULL));
    ASSERT_OK(fg_prepare_log_softmax(&calls[1], x, prepared[1], NULL));
    ASSERT_OK(fg_prepare_softmax_vjp(&calls[2], prepared[0], x, prepared[2], NULL));
    ASSERT_OK(fg_prepare_log_softmax_vjp(&calls[3], prepared[1], x, prepared[3], NULL));
    const uint64_t compiles = fg_device_counter(device, FG_COUNTER_COMPILES);

    for (int round = 0; round < 2; round++, forbid_allocations(true)) {
        for (int i = 0; i < 2; i++) {
            ASSERT_OK(forwards[i](x, direct[i], NULL));
            ASSERT_OK(backwards[i](direct[i], x, direct[2 + i], NULL));
        }
    }
    for (int i = 0; i < COUNT(calls); i++)
        ASSERT_OK(fg_call_run(calls[i]));
    forbid_allocations(false);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_COMPILES), compiles);
    for (int i = 0; i < COUNT(calls); i++) {
        ASSERT_SAME(prepared[i], direct[i]);
        fg_call_free(calls[i]);
    }
}
END_TEST

static const double *gradient_with_threads(const char *threads, shape s)
{
    setenv("FUSEGRAD_THREADS", threads, 1);
    use_device(ON_CPU, 10);
    fg_tensor *y = random_tensor(FG_F32, s), *dy = random_tensor(FG_F32, s);
    ASSERT_OK(fg_softmax(y, y, NULL));
    ASSERT_OK(fg_softmax_vjp(y, dy, dy, NULL));
    return values_of(dy);
}

START_TEST(threads_do_not_change_the_bits)
{
    const shape shapes[] = {SHAPE(1, 500009), SHAPE(521, 1031), SHAPE(50021, 5)};
    for (int i = 0; i < COUNT(shapes); i++)
        ck_assert_mem_eq(gradient_with_threads("1", shapes[i]),
                         gradient_with_threads("3", shapes[i]),
                         (size_t)size_of(shapes[i]) * sizeof(double));
}
END_TEST

START_TEST(each_instruction_set_matches)
{
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 11);
    check(&plain[0], SHAPE(19, 3));
    check(&plain[0], SHAPE(3, 1031));
    check(&(storage){{FG_F16, FG_F64}}, SHAPE(3, 67));
}
END_TEST

START_TEST(it_works_without_a_host_compiler)
{
    setenv("FUSEGRAD_CC", "/bin/false", 1);
    setenv("FUSEGRAD_STRICT", "0", 1);
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    fg_device *device = use_device(ON_CPU, 12);
    for (int i = 0; i < 2; i++)
        check(&plain[i], SHAPE(3, 67));
    ck_assert_ptr_nonnull(fg_device_fallback_reason(device));
}
END_TEST

void add_tests(TCase *tests)
{
    optimize_cuda_kernels();
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, the_textbook_cases_hold);
    add_device_test(tests, rows_of_any_length_match);
    add_device_test(tests, every_type_and_layout_matches);
    add_device_test(tests, long_rows_stay_accurate);
    add_device_test(tests, large_and_infinite_entries_are_stable);
    add_device_test(tests, long_rows_are_masked_shared_or_spoiled_as_a_whole);
    add_device_test(tests, masked_entries_have_no_gradient);
    add_device_test(tests, zero_sizes_work);
    add_device_test(tests, warm_and_prepared_calls_compile_and_allocate_nothing);
    if (!is_tested(ON_CPU))
        return;
    tcase_add_test(tests, threads_do_not_change_the_bits);
    tcase_add_loop_test(tests, each_instruction_set_matches, 0, N_INSTRUCTION_SETS);
    tcase_add_test(tests, it_works_without_a_host_compiler);
}
