/* Exports with loops, lengths and elements. */
#include "src/base/text.h"
#include "tests/interop/examples.h"

enum { STEPS = 70, ENTRIES = 7, COLUMNS = 5 };

/* Each sample has a series of its own. The states swap, so neither may be set before both are read.
 */
static fg_expr series(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr start = fg_take(in[1], in[0]), y = in[2], a = in[3];
    fg_expr state[] = {start, in[4], fg_const(0)};
    fg_loop (t, fg_length(y, -1), 3, state) {
        const fg_expr older = state[1], error = fg_sub(fg_element(y, t), state[0]);
        state[1] = state[0];
        state[0] = fg_tanh(fg_mul(0.25, fg_add(fg_mul(a, older), error)));
        state[2] = fg_add(state[2], fg_square(error));
    }
    return fg_add(state[2], state[1]);
}

/* Its inner count differs from step to step, and its table has components. */
static fg_expr nearest(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr points = in[1], weights = in[2], x = in[3];
    fg_expr least, sum;
    fg_min_over (j, fg_length(points, 0), least) {
        const fg_expr point = fg_take(points, j);
        fg_sum_over (k, fg_add(j, 1), sum)
            sum = fg_mul(fg_element(weights, k), fg_normal(k, fg_index(x)));
        least = fg_add(fg_square(fg_sub(fg_at(point, 0), x)), fg_mul(fg_at(point, 1), sum));
    }
    return fg_add(fg_mul(least, fg_length(points, -1)), fg_element(weights, in[0]));
}

static fg_expr halving(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr state[] = {fg_add(fg_mul(fg_square(in[2]), 64), 0.25), fg_to_int(in[0])};
    fg_while_loop (fg_gt(state[0], 1), 2, state) {
        state[0] = fg_mul(state[0], 0.5);
        state[1] = fg_add(state[1], 1);
    }
    const fg_expr corner = fg_element(fg_take(in[1], in[0]), fg_int_mod(state[1], 3));
    return fg_mul(state[0], fg_add(corner, fg_length(in[3], -1)));
}

/* Loops run for each item of a row, and once for the row. */
static fg_expr in_rows(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr logits = in[1], shift;
    fg_loop (t, fg_length(in[2], -1), 1, &logits)
        logits = fg_sin(fg_add(fg_mul(logits, 0.5), fg_element(in[2], t)));
    const fg_expr loss = fg_add(fg_row_logsumexp(logits), fg_row_pick(logits, in[0]));
    fg_logsumexp_over (j, 3, shift)
        shift = fg_mul(fg_mul(loss, j), in[3]);
    return shift;
}

#define ELEMENTS .has_elements = true, .is_dense = true

static const example EXAMPLES[] = {
    {series,
     FG_MEAN,
     0,
     5,
     {{FG_INPUT_I32, {1, {N}}, ENTRIES},
      {GRAD, {1, {ENTRIES}}, .taken = 1},
      {GRAD, {2, {N, STEPS}}, ELEMENTS},
      {SHARED},
      {GRAD, {1, {N}}}}},
    {nearest,
     FG_SUM,
     0,
     4,
     {{0, {1, {N}}, ENTRIES},
      {GRAD, {2, {ENTRIES, 2}}, .taken = 1, .is_dense = true},
      {SHARED, {1, {ENTRIES}}, ELEMENTS},
      {GRAD, {1, {N}}}}},
    {halving,
     FG_MEAN,
     0,
     4,
     {{FG_INPUT_I64, {1, {N}}, ENTRIES},
      {GRAD, {2, {ENTRIES, 3}}, .taken = 2, .is_dense = true},
      {GRAD, {1, {N}}},
      {0, {2, {2, 11}}, .has_elements = true}}},
    {in_rows,
     FG_SUM,
     COLUMNS,
     4,
     {{FG_INPUT_I32, {1, {N}}, COLUMNS},
      {GRAD, {2, {N, COLUMNS}}},
      {SHARED, {1, {4}}, ELEMENTS},
      {SHARED}}},
};

START_TEST(exported_c_gives_the_interpreters_results)
{
    check_in_c(&EXAMPLES[_i]);
}
END_TEST

START_TEST(exported_cuda_gives_the_interpreters_results)
{
    check_in_cuda(&EXAMPLES[_i], _i % 2 ? FG_F32 : FG_F64, _i == 2);
}
END_TEST

static fg_expr power(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr product = fg_const(1);
    fg_loop (t, in[1], 1, &product)
        product = fg_mul(product, in[0]);
    return product;
}

typedef double sample_of_two(double, double, double *, unsigned long long *);

/* A tape of the export holds 256 of these steps at a time, so the longest needs two replays. */
START_TEST(a_gradient_goes_through_more_steps_than_the_tape_holds)
{
    static const double counts[] = {-3, 0, 1, 255, 256, 257, 70000};
    exported code =
        export_as("c", traced(power, 2, NULL), (const unsigned[]){GRAD, 0}, FG_F64, FG_SUM);
    sample_of_two *f = (sample_of_two *)load_c(&code, "", "loss_sample");
    const double x = 1.0001;
    double slope;
    unsigned long long bad = 0;
    for (int i = 0; i < COUNT(counts); i++) {
        const double n = fmax(counts[i], 0);
        ASSERT_CLOSE(f(x, counts[i], &slope, &bad), pow(x, n), 1e-12);
        ASSERT_CLOSE(slope, n * pow(x, n - 1), 1e-12);
    }
    ck_assert_uint_eq(bad, 0);

    static const double bad_counts[] = {NAN, 2.5, 0x1p41, INFINITY};
    for (int i = 0; i < COUNT(bad_counts); i++) {
        slope = 1;
        ASSERT_CLOSE(f(x, bad_counts[i], &slope, &bad), NAN, 0);
        ck_assert(slope == 0 && bad == i + 1U);
    }
    free_exported(&code);
}
END_TEST

static fg_expr climb(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr height = fg_const(0);
    fg_while_loop (fg_lt(height, fg_element(in[1], 0)), 1, &height)
        height = fg_add(height, fg_mul(in[0], fg_element(in[1], 1)));
    return height;
}

START_TEST(a_while_loop_that_passes_its_limit_gives_nan)
{
    typedef double sample(double, const double *, size_t, double *, double, double *,
                          unsigned long long *);
    exported code =
        export_as("c", traced(climb, 2, NULL), (const unsigned[]){GRAD, GRAD}, FG_F64, FG_SUM);
    fg_text limited = {0};
    fg_text_printf(&limited, "#define loss_MAX_STEPS 100\n%s", code.source);
    sample *f = (sample *)load_c(&(exported){limited.data, code.header}, "", "loss_sample");
    double slope, slopes[] = {9, 9};
    unsigned long long bad = 0;

    ASSERT_CLOSE(f(1, VALUES(200, 2), 2, &slope, 1, slopes, &bad), 200, 0);
    ck_assert(slope == 200 && slopes[0] == 0 && slopes[1] == 100 && bad == 0);
    ASSERT_CLOSE(f(1, VALUES(201, 2), 2, &slope, 1, slopes, &bad), NAN, 0);
    ck_assert(slope == 0 && slopes[1] == 0 && bad == 1);

    f = (sample *)load_c(&code, "", "loss_sample");
    ASSERT_CLOSE(f(1, VALUES(201, 2), 2, NULL, 1, NULL, NULL), 202, 0);
    ASSERT_CLOSE(f(0, VALUES(201, 2), 2, NULL, 1, NULL, NULL), NAN, 0);
    fg_text_free(&limited);
    free_exported(&code);
}
END_TEST

static fg_expr sum_of_first(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (j, in[0], sum)
        sum = fg_square(fg_element(in[1], j));
    return sum;
}

START_TEST(a_bad_element_is_never_read_and_leaves_no_gradient)
{
    typedef double sample(int, const double *, size_t, double *, double, double *,
                          unsigned long long *);
    exported code = export_as("c", traced(sum_of_first, 2, NULL),
                              (const unsigned[]){FG_INPUT_I32, GRAD}, FG_F64, FG_SUM);
    sample *f = (sample *)load_c(&code, "", "loss_sample");
    double slopes[] = {9, 9, 9};
    unsigned long long bad = 0;

    ASSERT_CLOSE(f(1, VALUES(3, 4), 2, NULL, 0.5, slopes, &bad), 9, 0);
    ck_assert(slopes[0] == 3 && slopes[1] == 0 && bad == 0);
    ASSERT_CLOSE(f(3, VALUES(3, 4), 2, NULL, 1, slopes, &bad), NAN, 0);
    ck_assert(slopes[0] == 0 && slopes[1] == 0 && bad == 1);
    ASSERT_CLOSE(f(0, NULL, 0, NULL, 1, slopes + 2, &bad), 0, 0);
    ASSERT_CLOSE(f(1, NULL, 0, NULL, 1, slopes + 2, &bad), NAN, 0);
    ck_assert(slopes[2] == 9 && bad == 2);
    free_exported(&code);
}
END_TEST

static fg_expr without_slopes(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr area = fg_mul(fg_length(in[0], 0), fg_length(in[0], -1));
    return fg_add(area, fg_floor(fg_element(in[1], 0)));
}

START_TEST(arrays_that_have_no_slope_compile_without_warnings)
{
    typedef double sum(size_t, const double *, size_t, size_t, const double *, size_t, double *,
                       double *, unsigned long long *);
    exported code = export_as("c", traced(without_slopes, 2, NULL),
                              (const unsigned[]){GRAD, SHARED}, FG_F64, FG_SUM);
    sum *f = (sum *)load_c(&code, "", "loss_sum");
    ASSERT_CLOSE(f(2, NULL, 3, 5, VALUES(1.5), 1, NULL, NULL, NULL), 32, 0);
    free_exported(&code);
}
END_TEST

static fg_expr measures_its_items(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_element(in[0], 0), fg_length(in[0], 0));
}

START_TEST(what_cannot_be_exported_is_refused)
{
    static const struct {
        fg_callback *callback;
        unsigned flags[4];
        const char *message;
    } cases[] = {
        {in_rows, {0}, "use FG_INPUT_PER_ROW or FG_INPUT_SHARED"},
        {nearest, {0, PER_COLUMN, SHARED}, "as a table in a loop"},
        {measures_its_items, {0}, "one of the items' own"},
    };
    char *source, *header;
    const fg_export_settings settings = FG_EXPORT_INIT("loss");
    for (int i = 0; i < COUNT(cases); i++)
        ASSERT_FAILS(fg_export(&source, &header, traced(cases[i].callback, 4, NULL), 4,
                               cases[i].flags, &settings),
                     FG_ERR_ARGUMENT, cases[i].message);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, exported_c_gives_the_interpreters_results, 0, COUNT(EXAMPLES));
    tcase_add_test(tests, a_gradient_goes_through_more_steps_than_the_tape_holds);
    tcase_add_test(tests, a_while_loop_that_passes_its_limit_gives_nan);
    tcase_add_test(tests, a_bad_element_is_never_read_and_leaves_no_gradient);
    tcase_add_test(tests, arrays_that_have_no_slope_compile_without_warnings);
    tcase_add_test(tests, what_cannot_be_exported_is_refused);
    if (is_tested(ON_CUDA))
        tcase_add_loop_test(tests, exported_cuda_gives_the_interpreters_results, 0,
                            COUNT(EXAMPLES));
}
