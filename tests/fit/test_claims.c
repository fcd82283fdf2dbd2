/* Wherever a search claims a minimum, cminpack's lmder must not improve on it from there.
 *
 * Each seed draws a model, its units and offsets, noise and a start. $FUSEGRAD_TEST_CLAIMS sets how
 * many seeds there are for each model, and $FUSEGRAD_TEST_VERBOSE prints how the searches ended. */
#include "models.h"

#include <cminpack.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_PARAMETERS = 6, POINTS = 24, SEEDS = 40 };

/* A parameter's unit is y's to one power times x's to another. */
typedef enum unit { PLAIN, HEIGHT, LEVEL, WIDTH, PLACE, RATE, SLOPE, BEND } unit;

static const struct {
    int of_y, of_x;
} POWERS[] = {[HEIGHT] = {1, 0}, [LEVEL] = {1, 0},  [WIDTH] = {0, 1}, [PLACE] = {0, 1},
              [RATE] = {0, -1},  [SLOPE] = {1, -1}, [BEND] = {1, -2}};

/* The typical values suit x from 0 to 10. */
static const struct {
    const char *text;
    bool may_shift; /* x may have an offset */
    int n;
    unit units[MAX_PARAMETERS];
    double typical[MAX_PARAMETERS];
} MODELS[] = {
    {"a + b*x", true, 2, {LEVEL, SLOPE}, {1, 1}},
    {"a + b*x + c*x^2", true, 3, {LEVEL, SLOPE, BEND}, {1, 1, -0.1}},
    {"a*exp(-b*x) + c", false, 3, {HEIGHT, RATE, LEVEL}, {5, 0.4, 1}},
    {"a*(1 - exp(-b*x))", false, 2, {HEIGHT, RATE}, {5, 0.1}},
    {"a*exp(-b*x) + c*exp(-d*x)", false, 4, {HEIGHT, RATE, HEIGHT, RATE}, {3, 1, 3, 0.3}},
    {"a*(exp(-b*x) - exp(-c*x))", false, 3, {HEIGHT, RATE, RATE}, {5, 0.3, 0.8}},
    {"a*x/(b + x)", false, 2, {HEIGHT, WIDTH}, {5, 8}},
    {"a*(x/c)^b/(1 + (x/c)^b)", false, 3, {HEIGHT, PLAIN, WIDTH}, {5, 2, 4}},
    {"a*exp(-((x - b)/c)^2) + d", true, 4, {HEIGHT, PLACE, WIDTH, LEVEL}, {5, 5, 1.5, 1}},
    {"a/(1 + ((x - b)/c)^2)", true, 3, {HEIGHT, PLACE, WIDTH}, {5, 5, 1}},
    {"a/(1 + exp(-c*(x - b))) + d", true, 4, {HEIGHT, PLACE, RATE, LEVEL}, {5, 5, 2, 1}},
    {"a*sin(b*x + c) + d", false, 4, {HEIGHT, RATE, PLAIN, LEVEL}, {3, 1, 1, 1}},
    {"a*b*x + c", false, 3, {HEIGHT, RATE, LEVEL}, {2, 0.5, 1}},
    {"a*(b*x)^2 + c*b*x", false, 3, {HEIGHT, RATE, HEIGHT}, {1, 0.3, 1}},
    {"a*exp(-((x*cos(d) - x*x/b*sin(d))/b)^2 - ((x*sin(d) + x*x/b*cos(d))/c)^2)",
     false,
     4,
     {HEIGHT, WIDTH, WIDTH, PLAIN},
     {5, 8, 5, 0.5}},
    {"a*exp(-((x - b)/c)^2) + d*exp(-((x - e)/f)^2)",
     true,
     6,
     {HEIGHT, PLACE, WIDTH, HEIGHT, PLACE, WIDTH},
     {5, 3.5, 1.2, 4, 6.5, 1.2}},
};

enum { NEAR, FAR, ONES, SOME_ZEROS, EQUAL_UNITS, N_STARTS };

typedef struct trial {
    int model, n, start_kind;
    fg_function *curve, *slopes, *loss;
    double x[POINTS], y[POINTS], start[MAX_PARAMETERS];
} trial;

/* Drawing problems */

static double pick(uint64_t *state, int count, const double *choices)
{
    return choices[random_below(state, count)];
}

static double draw_start(const trial *t, uint64_t *state, int k, double truth)
{
    switch (t->start_kind) {
    case FAR:
        return truth * pow(10, random_between(state, -1.5, 1.5));
    case SOME_ZEROS:
        return random_below(state, 2) ? truth : 0;
    case EQUAL_UNITS:
        return MODELS[t->model].units[k] == PLAIN ? 0 : 3;
    default:
        return truth * random_between(state, 0.9, 1.1);
    }
}

static void draw(trial *t, uint64_t seed)
{
    uint64_t state = 1000003 * seed + (uint64_t)t->model;
    const bool has_units = random_below(&state, 3);
    const double of_x = has_units ? pow(10, random_between(&state, -9, 9)) : 1;
    const double of_y = has_units ? pow(10, random_between(&state, -20, 20)) : 1;
    const double shift = MODELS[t->model].may_shift * pick(&state, 5, VALUES(0, 0, 2e3, 1e5, 3e6));
    const double noise = pick(&state, 5, VALUES(0, 1e-6, 0.01, 0.2, 2));
    double in[MAX_PARAMETERS + 1], lift = 0;
    t->start_kind = (int)(seed % N_STARTS);
    for (int k = 0; k < t->n; k++) {
        const unit u = MODELS[t->model].units[k];
        in[k] = MODELS[t->model].typical[k] * random_between(&state, 0.7, 1.4);
        lift = u == LEVEL ? pick(&state, 4, VALUES(0, 0, 1e3, 1e7)) : lift;
        const double start =
            draw_start(t, &state, k, in[k]) + (u == PLACE) * shift + (u == LEVEL) * lift;
        t->start[k] = t->start_kind == ONES
                          ? 1
                          : start * pow(of_y, POWERS[u].of_y) * pow(of_x, POWERS[u].of_x);
    }
    for (int i = 0; i < POINTS; i++) {
        in[t->n] = 10.0 * i / (POINTS - 1);
        ASSERT_OK(fg_function_eval(t->curve, t->n + 1, in, 1, &t->y[i]));
        t->y[i] = of_y * (t->y[i] + lift + noise * random_between(&state, -1, 1));
        t->x[i] = of_x * (in[t->n] + shift);
    }
}

/* The second opinion */

/* The model's value at a point, and then its slopes. */
static void evaluate(const trial *t, const double *values, int point, double *out)
{
    double in[MAX_PARAMETERS + 1];
    memcpy(in, values, (size_t)t->n * sizeof *in);
    in[t->n] = t->x[point];
    if (fg_function_eval(t->slopes, t->n + 1, in, t->n + 1, out) != FG_OK)
        abort();
}

static int residuals_or_jacobian(void *user, int m, int n, const double *values, double *residuals,
                                 double *jacobian, int stride, int wanted)
{
    const trial *t = user;
    for (int i = 0; i < m; i++) {
        double out[MAX_PARAMETERS + 1];
        evaluate(t, values, i, out);
        if (wanted == 1)
            residuals[i] = out[0] - t->y[i];
        for (int k = 0; wanted == 2 && k < n; k++)
            jacobian[k * stride + i] = out[1 + k];
    }
    return 0;
}

/* With `slack` ulps of the model's terms added to each residual. */
static double sum_of_squares(const trial *t, const double *values, double slack)
{
    double sum = 0;
    for (int i = 0; i < POINTS; i++) {
        double out[MAX_PARAMETERS + 1], terms = fabs(t->y[i]);
        evaluate(t, values, i, out);
        for (int k = 0; slack > 0 && k < t->n; k++)
            terms += fabs(values[k] * out[1 + k]);
        sum += pow(fabs(out[0] - t->y[i]) + slack * DBL_EPSILON * terms, 2);
    }
    return sum;
}

static bool is_improved_by_lmder(const trial *t, const double *values, double *ratio)
{
    enum { WORK = 5 * MAX_PARAMETERS + POINTS };
    double better[MAX_PARAMETERS], residuals[POINTS], jacobian[POINTS * MAX_PARAMETERS], work[WORK];
    int pivots[MAX_PARAMETERS];
    memcpy(better, values, (size_t)t->n * sizeof *better);
    lmder1(residuals_or_jacobian, (void *)t, POINTS, t->n, better, residuals, jacobian, POINTS,
           1e-14, pivots, work, WORK);
    *ratio = sum_of_squares(t, better, 64) / sum_of_squares(t, values, 0);
    return *ratio < 1 - 1e-6;
}

/* The searches */

enum { BY_FIT, BY_BATCH, BY_MINIMIZE, N_WAYS };

static fg_stop search_by(int way, const trial *t, double *values)
{
    fg_tensor *x = tensor_of(FG_F64, SHAPE(POINTS), t->x),
              *y = tensor_of(FG_F64, SHAPE(POINTS), t->y);
    const fg_fit_problem p = FG_FIT_PROBLEM_INIT(t->curve, t->n, 1, &x, y);
    fg_search search = FG_SEARCH_INIT(values);
    memcpy(values, t->start, sizeof t->start);
    if (way == BY_BATCH) {
        fg_tensor *start = tensor_of(FG_F64, SHAPE(t->n), t->start);
        fg_fit_batch batch = FG_FIT_BATCH_INIT(start, start);
        batch.stops = blank(FG_I32, SCALAR);
        ASSERT_OK(fg_fit_many(&p, &batch, NULL));
        read_values(start, values);
        return (fg_stop)*values_of(batch.stops);
    }
    fg_tensor *inputs[MAX_PARAMETERS + 2];
    for (int k = 0; k < t->n + 2; k++)
        inputs[k] = k < t->n ? blank(FG_F64, SCALAR) : k == t->n ? x : y;
    const fg_objective objective = FG_OBJECTIVE_INIT(t->loss, FG_SUM, t->n, t->n + 2, inputs);
    const fg_status status =
        way == BY_FIT ? fg_fit(&p, &search, NULL) : fg_minimize(&objective, &search, NULL);
    ck_assert_msg(status == FG_OK || status == FG_ERR_ARGUMENT, "%s", fg_last_error());
    return status == FG_OK ? search.stop : FG_STOP_NOT_FINITE;
}

static trial open_trial(int model)
{
    const char *names[MAX_PARAMETERS + 2] = {"a", "b", "c", "d", "e", "f"};
    char squared[256];
    trial t = {model, MODELS[model].n};
    names[t.n] = "x";
    names[t.n + 1] = "y";
    snprintf(squared, sizeof squared, "(%s - y)^2", MODELS[model].text);
    t.curve = formula(MODELS[model].text, t.n + 1, names);
    t.loss = formula(squared, t.n + 2, names);
    ASSERT_OK(fg_function_differentiate(&t.slopes, t.curve, t.n, (int[]){0, 1, 2, 3, 4, 5}));
    return t;
}

START_TEST(lmder_cannot_improve_on_a_minimum)
{
    const char *asked = getenv("FUSEGRAD_TEST_CLAIMS");
    const int n_seeds = asked ? (int)strtol(asked, NULL, 10) : SEEDS, way = _i % N_WAYS;
    trial t = open_trial(_i / N_WAYS);
    int stops[FG_STOP_OUT_OF_RANGE + 1] = {0}, n_false = 0, n_found_from_near = 0;
    for (int seed = 0; seed < n_seeds; seed++) {
        double values[MAX_PARAMETERS], ratio;
        use_tape(ON_CPU);
        draw(&t, (uint64_t)seed);
        const fg_stop stop = search_by(way, &t, values);
        const bool is_claimed = stop <= FG_STOP_INDETERMINATE;
        stops[stop]++;
        n_found_from_near += is_claimed && t.start_kind == NEAR;
        if (is_claimed && is_improved_by_lmder(&t, values, &ratio) && n_false++ < 5)
            printf("%s, way %d, seed %d: %s, but lmder leaves %.7g of its cost\n",
                   MODELS[t.model].text, way, seed, fg_stop_name(stop), ratio);
        clear_tape_rig();
    }
    fg_function_free(t.slopes);
    if (getenv("FUSEGRAD_TEST_VERBOSE"))
        printf("way %d: %d converged, %d indeterminate, %d limit, %d stalled, %d refused, %d "
               "false, %d near: %s\n",
               way, stops[FG_STOP_CONVERGED], stops[FG_STOP_INDETERMINATE], stops[FG_STOP_LIMIT],
               stops[FG_STOP_STALLED], stops[FG_STOP_NOT_FINITE], n_false, n_found_from_near,
               MODELS[t.model].text);
    fflush(stdout);
    ck_assert_int_eq(n_false, 0);
    ck_assert_int_ge(n_found_from_near, n_seeds / N_STARTS / 3); /* It must not pass by silence. */
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_models);
    for (int i = 0; i < COUNT(MODELS) * N_WAYS; i++)
        tcase_add_loop_test(tests, lmder_cannot_improve_on_a_minimum, i,
                            i + is_sampled(i / N_WAYS + i % N_WAYS, N_WAYS));
}
