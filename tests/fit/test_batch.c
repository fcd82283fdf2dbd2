#include "models.h"

#include <stdlib.h>

enum { SAMPLES = 21, N = 3 };

typedef struct decays {
    fg_tensor *t;
    fg_fit_problem problem;
    fg_fit_batch batch;
} decays;

static void add_results(fg_fit_batch *b, fg_dtype dtype, int64_t n_fits)
{
    b->values = blank(dtype, SHAPE(n_fits, N));
    b->errors = blank(dtype, SHAPE(n_fits, N));
    b->covariance = blank(dtype, SHAPE(n_fits, N, N));
    b->rss = blank(dtype, SHAPE(n_fits));
    b->stops = blank(FG_I32, SHAPE(n_fits));
    b->iterations = blank(FG_I64, SHAPE(n_fits));
}

static void make_decays(decays *d, fg_dtype dtype, int64_t n_fits, int64_t n_samples)
{
    double *y = random_values(n_fits * n_samples, -5, 5);
    const double *rates = random_values(n_fits, 0.4, 2), step = 5.0 / (double)n_samples;
    for (int64_t i = 0; i < n_fits * n_samples; i++)
        y[i] = round(y[i] + 20 + 300 * exp(-rates[i / n_samples] * (double)(i % n_samples) * step));
    d->t = ramp(dtype, n_samples, 0, step);
    d->problem = (fg_fit_problem)FG_FIT_PROBLEM_INIT(
        formula("a*exp(-k*t) + c", NAMES("a", "k", "c", "t")), N, 1, &d->t,
        tensor_of(dtype, SHAPE(n_fits, n_samples), y));
    d->problem.allow_f32 = true;
    d->batch = (fg_fit_batch)FG_FIT_BATCH_INIT(tensor_of(dtype, SHAPE(N), VALUES(100, 1, 1)), NULL);
    add_results(&d->batch, dtype, n_fits);
}

static fg_tensor *part_of(fg_tensor *t, int64_t offset, int64_t length)
{
    return view_of(t, offset, SHAPE(length), NULL);
}

static void assert_as_alone(const decays *d, int64_t fit, double tolerance)
{
    const fg_fit_batch *b = &d->batch;
    const int64_t n_samples = fg_tensor_size(d->t),
                  first = b->firsts ? (int64_t)values_of(b->firsts)[fit] : 0;
    const int64_t length = b->lengths ? (int64_t)values_of(b->lengths)[fit] : n_samples;
    double errors[N], covariance[N * N];
    fg_fit_problem p = d->problem;
    fg_search alone = FG_SEARCH_INIT(values_of(b->start));
    p.inputs = LIST(part_of(d->t, first, length));
    p.observed = part_of(p.observed, fit * n_samples + first, length);
    alone.upper = b->upper ? values_of(b->upper) + fit * N : NULL;
    alone.errors = errors;
    alone.covariance = covariance;
    ASSERT_OK(fg_fit(&p, &alone, NULL));
    ck_assert(alone.stop == FG_STOP_CONVERGED && values_of(b->stops)[fit] == FG_STOP_CONVERGED);
    ASSERT_CLOSE(values_of(b->rss)[fit], alone.rss, tolerance);
    for (int k = 0; k < N; k++) {
        ASSERT_CLOSE(values_of(b->values)[fit * N + k], alone.values[k], tolerance);
        ASSERT_CLOSE(values_of(b->errors)[fit * N + k], errors[k], tolerance);
    }
    ASSERT_VALUES(part_of(b->covariance, fit * N * N, (int64_t)N * N), covariance, tolerance);
}

START_TEST(a_batch_is_one_launch_that_gives_what_its_fits_give_alone)
{
    decays d;
    use_tape(_i);
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        make_decays(&d, dtype, 5, SAMPLES);
        d.problem.loss = dtype == FG_F32 ? FG_FIT_POISSON : FG_FIT_SQUARES;
        const uint64_t before = fg_device_counter(device, FG_COUNTER_LAUNCHES);
        ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
        ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES) - before, 1);
        for (int fit = 0; fit < 5; fit++)
            assert_as_alone(&d, fit, dtype == FG_F32 ? 1e-3 : 1e-9);
    }
}
END_TEST

START_TEST(long_fits_are_summed_in_parts)
{
    decays d;
    use_tape(_i);
    make_decays(&d, FG_F64, 1, 2100);
    ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
    assert_as_alone(&d, 0, 1e-9);
}
END_TEST

START_TEST(each_fit_has_its_own_samples_bounds_and_fate)
{
    enum { FITS = 9 };
    decays d;
    double upper[FITS][N];
    use_tape(_i);
    make_decays(&d, FG_F64, FITS, SAMPLES);
    for (int i = 0; i < FITS * N; i++)
        upper[i / N][i % N] = i == 1 * N ? 250 : i == 6 * N + 1 ? 0.5 : INFINITY;
    ASSERT_OK(fg_tensor_write(part_of(d.problem.observed, 4 * SAMPLES + 3, 1), VALUES(NAN),
                              sizeof(double)));
    d.batch.upper = tensor_of(FG_F64, SHAPE(FITS, N), *upper);
    d.batch.mask = tensor_of(FG_BOOL, SHAPE(FITS), VALUES(1, 1, 0, 1, 1, 1, 1, 1, 1));
    d.batch.firsts = tensor_of(FG_I32, SHAPE(FITS), VALUES(0, 0, 0, 0, 0, 9, 0, 0, 2));
    d.batch.lengths = tensor_of(FG_I64, SHAPE(FITS), VALUES(21, 17, 21, 2, 21, 13, 21, 0, 19));
    ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
    ASSERT_HOLDS(d.batch.stops, FG_STOP_CONVERGED, FG_STOP_CONVERGED, FG_STOP_SKIPPED,
                 FG_STOP_TOO_FEW_POINTS, FG_STOP_NOT_FINITE, FG_STOP_OUT_OF_RANGE,
                 FG_STOP_OUT_OF_BOUNDS, FG_STOP_TOO_FEW_POINTS, FG_STOP_CONVERGED);
    for (int i = 2 * N; i < 8 * N; i++)
        ck_assert(isnan(values_of(d.batch.values)[i]) && isnan(values_of(d.batch.errors)[i]));
    ck_assert(values_of(d.batch.values)[N] == 250);
    assert_as_alone(&d, 0, 1e-9);
    assert_as_alone(&d, 1, 1e-9);
    assert_as_alone(&d, 8, 1e-9);
}
END_TEST

START_TEST(a_stack_of_images_gives_maps)
{
    decays d;
    use_tape(_i);
    make_decays(&d, FG_F32, 6, SAMPLES);
    ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));

    fg_tensor *stack = blank(FG_U16, SHAPE(SAMPLES, 2, 3)), *maps = blank(FG_F32, SHAPE(N, 2, 3));
    ASSERT_OK(fg_tensor_copy(stack, view_of(d.problem.observed, 0, SHAPE(SAMPLES, 2, 3),
                                            (int64_t[]){1, 3LL * SAMPLES, SAMPLES})));
    fg_tensor *in_place = view_of(maps, 0, SHAPE(2, 3, N), (int64_t[]){3, 1, 6});
    ASSERT_OK(fg_tensor_copy(in_place, d.batch.start));
    fg_fit_batch batch = FG_FIT_BATCH_INIT(in_place, in_place);
    batch.axis = 0;
    d.t = view_of(d.t, 0, SHAPE(SAMPLES, 1, 1), NULL);
    d.problem.observed = stack;
    ASSERT_OK(fg_fit_many(&d.problem, &batch, NULL));
    ASSERT_SAME(in_place, d.batch.values);
}
END_TEST

START_TEST(fits_may_share_data_and_have_constants_of_their_own)
{
    use_tape(_i);
    fg_tensor *inputs[] = {ramp(FG_F64, 4, 1, 1), F64(SHAPE(2, 1), 1, 4)};
    fg_fit_problem p = FG_FIT_PROBLEM_INIT(formula("a*g*x^b", NAMES("a", "b", "x", "g")), 2, 2,
                                           inputs, F64(SHAPE(4), 2, 8, 18, 32));
    p.fixed = (bool[]){false, true};
    fg_fit_batch batch = FG_FIT_BATCH_INIT(F64(SHAPE(2), 1, 2), blank(FG_F64, SHAPE(2, 2)));
    ASSERT_OK(fg_fit_many(&p, &batch, NULL));
    ASSERT_VALUES(batch.values, VALUES(2, 2, 0.5, 2), 1e-12);
}
END_TEST

/* Bounds that some fits meet take lanes down different paths, and refills mix their ages. */
START_TEST(no_fit_changes_anothers_bits)
{
    enum { FITS = 700 };
    const double *first = NULL;
    for (int run = 0; run < 2; run++) {
        decays d;
        setenv("FUSEGRAD_THREADS", run ? "3" : "1", 1);
        use_tape(ON_CPU);
        make_decays(&d, FG_F64, FITS, SAMPLES);
        d.batch.upper = F64(SHAPE(N), 300, 1.5, 20);
        d.batch.mask = run ? random_indices(FG_I32, SHAPE(FITS), 2) : NULL;
        ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
        const double *values = values_of(d.batch.values), *stops = values_of(d.batch.stops);
        for (int i = 0; i < FITS * N; i++)
            ck_assert(stops[i / N] == FG_STOP_SKIPPED ||
                      (stops[i / N] == FG_STOP_CONVERGED && (!run || values[i] == first[i])));
        first = values;
    }
}
END_TEST

START_TEST(a_batch_can_be_cancelled)
{
    decays d;
    use_tape(_i);
    make_decays(&d, FG_F64, 70, 6);
    d.problem.max_evaluations = 2;
    d.problem.progress = stop_after;
    d.problem.user = &(int){1};
    ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
    const double *stops = values_of(d.batch.stops);
    ck_assert(stops[0] == FG_STOP_LIMIT && stops[69] == FG_STOP_CANCELLED);
    d.problem.user = &(int){1000};
    ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
    ck_assert(values_of(d.batch.stops)[69] == FG_STOP_LIMIT);
}
END_TEST

START_TEST(every_instruction_set_and_clang_agree)
{
    decays d;
    if (!(_i == N_INSTRUCTION_SETS ? choose_compiler("clang") : choose_instruction_set(_i)))
        return;
    use_tape(ON_CPU);
    make_decays(&d, _i % 2 ? FG_F64 : FG_F32, 100, SAMPLES);
    ASSERT_OK(fg_fit_many(&d.problem, &d.batch, NULL));
    assert_as_alone(&d, 99, _i % 2 ? 1e-9 : 1e-3);
}
END_TEST

#define ASSERT_BAD(field, value, status, text)                                                     \
    do {                                                                                           \
        fg_fit_batch bad = d.batch;                                                                \
        bad.field = value;                                                                         \
        ASSERT_FAILS(fg_fit_many(&d.problem, &bad, NULL), status, text);                           \
    } while (0)

START_TEST(bad_batches_are_refused)
{
    decays d;
    use_tape(ON_INTERP);
    make_decays(&d, FG_F64, 4, SAMPLES);
    ASSERT_BAD(start, NULL, FG_ERR_ARGUMENT, "start is NULL");
    ASSERT_BAD(start, blank(FG_F64, SHAPE(2)), FG_ERR_SHAPE,
               "start has shape [2], but must broadcast to [4, 3]");
    ASSERT_BAD(errors, blank(FG_F64, SHAPE(N)), FG_ERR_SHAPE,
               "errors has shape [3], but must have [4, 3]");
    ASSERT_BAD(errors, d.batch.values, FG_ERR_OVERLAP, "overlaps");
    ASSERT_BAD(stops, blank(FG_F64, SHAPE(4)), FG_ERR_ARGUMENT, "stops is f64");
    ASSERT_BAD(axis, 0, FG_ERR_SHAPE, "samples along axis 0");
    ASSERT_BAD(axis, 2, FG_ERR_ARGUMENT, "axis");
    d.problem.model = formula("a*exp(-k*index()) + c", NAMES("a", "k", "c", "t"));
    ASSERT_BAD(axis, 1, FG_ERR_ARGUMENT, "cannot use the point's index");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_models);
    add_device_test(tests, a_batch_is_one_launch_that_gives_what_its_fits_give_alone);
    add_device_test(tests, long_fits_are_summed_in_parts);
    add_device_test(tests, each_fit_has_its_own_samples_bounds_and_fate);
    add_device_test(tests, a_stack_of_images_gives_maps);
    add_device_test(tests, fits_may_share_data_and_have_constants_of_their_own);
    add_device_test(tests, a_batch_can_be_cancelled);
    tcase_add_test(tests, no_fit_changes_anothers_bits);
    tcase_add_loop_test(tests, every_instruction_set_and_clang_agree, 0, N_INSTRUCTION_SETS + 1);
    tcase_add_test(tests, bad_batches_are_refused);
}
