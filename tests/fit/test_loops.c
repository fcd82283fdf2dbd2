/* Fits of models with loops, elements and lengths. Each has a closed form to compare with. */
#include "models.h"

enum { FITS = 3, SAMPLES = 21, TAPS = 5, N = 2 };

static const double START[N] = {2, 0.6};

static fg_fit_batch batch_of(int64_t n_fits)
{
    fg_fit_batch batch =
        FG_FIT_BATCH_INIT(tensor_of(FG_F64, SHAPE(N), START), blank(FG_F64, SHAPE(n_fits, N)));
    batch.errors = blank(FG_F64, SHAPE(n_fits, N));
    batch.stops = blank(FG_I32, SHAPE(n_fits));
    return batch;
}

/* Both give the same values and errors, for the first fit alone and for the batch. */
static void assert_fit_alike(fg_fit_problem looped, fg_fit_problem closed)
{
    fg_fit_problem *problems[] = {&looped, &closed};
    fg_fit_batch batches[] = {batch_of(FITS), batch_of(FITS)};
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(settled(fg_fit_many(problems[i], &batches[i], NULL)));
        ASSERT_HOLDS(batches[i].stops, FG_STOP_CONVERGED, FG_STOP_CONVERGED, FG_STOP_CONVERGED);
    }
    ASSERT_VALUES(batches[0].values, values_of(batches[1].values), 1e-7);
    ASSERT_VALUES(batches[0].errors, values_of(batches[1].errors), 1e-7);

    double values[] = {START[0], START[1]}, errors[N];
    fg_search search = FG_SEARCH_INIT(values);
    search.errors = errors;
    looped.observed = view_of(looped.observed, 0, SHAPE(SAMPLES), NULL);
    ASSERT_OK(fg_fit(&looped, &search, NULL));
    ck_assert(search.stop == FG_STOP_CONVERGED);
    for (int k = 0; k < N; k++) {
        ASSERT_CLOSE(values[k], values_of(batches[1].values)[k], 1e-7);
        ASSERT_CLOSE(errors[k], values_of(batches[1].errors)[k], 1e-7);
    }
}

/* a·r^n, where the points have different counts n. */
static fg_expr decay_by_steps(const fg_expr *in, void *by_while)
{
    fg_expr state[] = {in[0], in[2]};
    if (by_while) {
        fg_while_loop (fg_ne(state[1], 0), 2, state) {
            state[0] = fg_mul(state[0], in[1]);
            state[1] = fg_sub(state[1], 1);
        }
    } else {
        fg_loop (t, in[2], 1, state)
            state[0] = fg_mul(state[0], in[1]);
    }
    return state[0];
}

static fg_tensor *decays(void)
{
    double *y = random_values((int64_t)FITS * SAMPLES, -0.01, 0.01);
    for (int fit = 0; fit < FITS; fit++) {
        for (int i = 0; i < SAMPLES; i++)
            y[fit * SAMPLES + i] += (3 + fit) * pow(0.8, i);
    }
    return tensor_of(FG_F64, SHAPE(FITS, SAMPLES), y);
}

#define POWER formula("a*r^n", NAMES("a", "r", "n"))
#define PROBLEM(...) ((fg_fit_problem)FG_FIT_PROBLEM_INIT(__VA_ARGS__))

START_TEST(counts_may_differ_from_point_to_point)
{
    use_device(_i, 1);
    fg_tensor *n = ramp(FG_F64, SAMPLES, 0, 1), *y = decays();
    for (int by_while = 0; by_while < 2; by_while++)
        assert_fit_alike(
            PROBLEM(traced(decay_by_steps, 3, by_while ? &by_while : NULL), N, 1, &n, y),
            PROBLEM(POWER, N, 1, &n, y));
}
END_TEST

/* The same, with a body so long that it is compiled in parts. */
static fg_expr decay_by_long_steps(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (t, in[2], 1, &x) {
        x = fg_mul(x, in[1]);
        for (int k = 0; k < 150; k++)
            x = fg_mul(fg_sub(fg_mul(x, 3), x), 0.5);
    }
    return x;
}

START_TEST(a_long_body_is_spliced_too)
{
    use_device(_i, 1);
    fg_tensor *n = ramp(FG_F64, SAMPLES, 0, 1), *y = decays();
    assert_fit_alike(PROBLEM(traced(decay_by_long_steps, 3, NULL), N, 1, &n, y),
                     PROBLEM(POWER, N, 1, &n, y));
}
END_TEST

/* The fourth power of the residual, plus its square. */
static fg_expr loss_by_steps(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr square = fg_square(fg_sub(in[0], in[1]));
    fg_expr loss = fg_const(0);
    fg_loop (t, 2, 1, &loss)
        loss = fg_mul(fg_add(loss, 1), square);
    return loss;
}

START_TEST(a_traced_loss_has_the_second_slopes_of_a_loop_and_may_hold_one)
{
    use_device(_i, 1);
    fg_tensor *n = ramp(FG_F64, SAMPLES, 0, 1), *y = decays();
    fg_fit_problem looped = PROBLEM(traced(decay_by_steps, 3, NULL), N, 1, &n, y);
    fg_fit_problem closed = PROBLEM(POWER, N, 1, &n, y);
    looped.loss = closed.loss = FG_FIT_TRACED;
    looped.point_loss = traced(loss_by_steps, 2, NULL);
    closed.point_loss = formula("(m - y)^4 + (m - y)^2", NAMES("m", "y"));
    assert_fit_alike(looped, closed);
}
END_TEST

/* Each point weighs its own series by a shared table. The loop for a³ is the same for all points,
 * and its count comes from an input that is only measured. */
static fg_expr filter(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr series = in[2], taps = in[3];
    fg_expr sum, cube = fg_const(1);
    fg_loop (t, fg_length(in[4], 0), 1, &cube)
        cube = fg_mul(cube, in[0]);
    fg_sum_over (j, fg_length(series, 1), sum)
        sum = fg_mul(fg_mul(cube, fg_take(taps, j)), fg_element(series, j));
    return fg_add(sum, fg_mul(in[1], fg_element(series, 0)));
}

START_TEST(elements_tables_and_lengths_are_not_among_the_points_axes)
{
    use_device(_i, 1);
    fg_tensor *series = random_tensor(FG_F64, SHAPE(SAMPLES, TAPS));
    fg_tensor *taps = random_tensor(FG_F64, SHAPE(TAPS));
    const double *xs = values_of(series), *weights = values_of(taps);
    double *sums = zeros(SAMPLES), *y = random_values((int64_t)FITS * SAMPLES, -0.1, 0.1);
    for (int i = 0; i < SAMPLES * TAPS; i++)
        sums[i / TAPS] += weights[i % TAPS] * xs[i];
    for (int i = 0; i < FITS * SAMPLES; i++)
        y[i] += 5 * sums[i % SAMPLES] + xs[(ptrdiff_t)(i % SAMPLES) * TAPS];
    fg_tensor *observed = tensor_of(FG_F64, SHAPE(FITS, SAMPLES), y);
    fg_tensor *own[] = {series, taps, blank(FG_F32, SHAPE(3, 7, 2))};
    fg_tensor *summed[] = {tensor_of(FG_F64, SHAPE(SAMPLES), sums),
                           view_of(series, 0, SHAPE(SAMPLES), (int64_t[]){TAPS})};
    assert_fit_alike(
        PROBLEM(traced(filter, 5, NULL), N, 3, own, observed),
        PROBLEM(formula("a^3*s + b*x", NAMES("a", "b", "s", "x")), N, 2, summed, observed));
}
END_TEST

static fg_expr scaled_element(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(fg_mul(in[0], fg_element(in[2], in[3])), in[1]);
}

START_TEST(each_fit_reads_its_own_elements_and_a_bad_one_fails_the_call)
{
    use_device(_i, 1);
    fg_tensor *inputs[] = {tensor_of(FG_F64, SHAPE(2, 1, 3), VALUES(1, 2, 4, 0, 5, 3)),
                           tensor_of(FG_I32, SHAPE(3), VALUES(2, 0, 1))};
    const fg_fit_problem p = PROBLEM(traced(scaled_element, 4, NULL), N, 2, inputs,
                                     tensor_of(FG_F64, SHAPE(2, 3), VALUES(9, 3, 5, 7, -2, 13)));
    const fg_fit_batch batch = batch_of(2);
    ASSERT_OK(settled(fg_fit_many(&p, &batch, NULL)));
    ASSERT_VALUES(batch.values, VALUES(2, 1, 3, -2), 1e-7);
    inputs[1] = tensor_of(FG_I32, SHAPE(3), VALUES(2, 3, 1));
    ASSERT_FAILS(settled(fg_fit_many(&p, &batch, NULL)), FG_ERR_INDEX, "inputs[0]");
}
END_TEST

/* The loop would never end at x = 0, which is what the lanes past the last sample may hold. */
static fg_expr doubled(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[2];
    fg_while_loop (fg_lt(x, 100), 1, &x)
        x = fg_mul(x, 2);
    return fg_add(fg_mul(in[0], x), in[1]);
}

START_TEST(only_a_points_own_endless_loop_fails_a_fit)
{
    ASSERT_OK(fg_device_set_max_steps(use_device(_i, 1), 200));
    fg_tensor *x = tensor_of(FG_F64, SHAPE(3), VALUES(1, 3, 5));
    const fg_fit_problem p = PROBLEM(traced(doubled, 3, NULL), N, 1, &x,
                                     tensor_of(FG_F64, SHAPE(3), VALUES(129, 193, 161)));
    const fg_fit_batch batch = batch_of(1);
    double values[] = {START[0], START[1]};
    fg_search search = FG_SEARCH_INIT(values);
    for (int round = 0; round < 2; round++) {
        x = tensor_of(FG_F64, SHAPE(3), VALUES(1, 3, 5));
        ASSERT_OK(settled(fg_fit_many(&p, &batch, NULL)));
        ASSERT_VALUES(batch.values, VALUES(1, 1), 1e-7);
        x = tensor_of(FG_F64, SHAPE(3), VALUES(1, 0, 5));
        ASSERT_FAILS(settled(fg_fit_many(&p, &batch, NULL)), FG_ERR_LIMIT, "within 200 steps");
        ASSERT_FAILS(fg_fit(&p, &search, NULL), FG_ERR_LIMIT, "item 1 did not end");
    }
}
END_TEST

static fg_expr of_first_input(const fg_expr *in, void *is_measured)
{
    return fg_mul(is_measured ? fg_length(in[0], -1) : fg_element(in[0], 0), in[1]);
}

START_TEST(one_number_has_no_elements_and_no_length)
{
    use_device(_i, 1);
    fg_tensor *x = ramp(FG_F64, SAMPLES, 0, 1);
    const double values[] = {1};
    for (int is_measured = 0; is_measured < 2; is_measured++) {
        const fg_function *f = traced(of_first_input, 2, is_measured ? &is_measured : NULL);
        fg_fit_problem p = PROBLEM(f, 1, 1, &x, x);
        ASSERT_FAILS(fg_normal_equations(&p, values, NULL, NULL, NULL, NULL), FG_ERR_ARGUMENT,
                     "parameter 0 is one number");
        p.model = formula("a*x", NAMES("a", "x"));
        p.loss = FG_FIT_TRACED;
        p.point_loss = f;
        ASSERT_FAILS(fg_normal_equations(&p, values, NULL, NULL, NULL, NULL), FG_ERR_ARGUMENT,
                     "must take two numbers");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_models);
    add_device_test(tests, counts_may_differ_from_point_to_point);
    add_device_test(tests, a_long_body_is_spliced_too);
    add_device_test(tests, a_traced_loss_has_the_second_slopes_of_a_loop_and_may_hold_one);
    add_device_test(tests, elements_tables_and_lengths_are_not_among_the_points_axes);
    add_device_test(tests, each_fit_reads_its_own_elements_and_a_bad_one_fails_the_call);
    add_device_test(tests, only_a_points_own_endless_loop_fails_a_fit);
    add_device_test(tests, one_number_has_no_elements_and_no_length);
}
