/* Localizes simulated spots of light by maximum likelihood, and compares the scatter of the results
 * with the Cramér-Rao bound, which no unbiased method can beat. */
#include "arguments.h"
#include "try.h"

#include <math.h>

enum { SIDE = 7, PIXELS = SIDE * SIDE };
enum { PHOTONS, X, Y, WIDTH, BACKGROUND, N_PARAMETERS, COLUMN = N_PARAMETERS, ROW };

static const char *const NAMES[N_PARAMETERS] = {"photons", "x", "y", "width", "background"};
static const double TRUTH[N_PARAMETERS] = {1000, 3.2, 2.9, 1.2, 10};

/* The mean count of one pixel. On plain numbers, this also makes the data. */
static fg_expr spot(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr precision = fg_div(0.5, fg_square(in[WIDTH]));
    const fg_expr squares =
        fg_add(fg_square(fg_sub(in[COLUMN], in[X])), fg_square(fg_sub(in[ROW], in[Y])));
    const fg_expr peak = fg_mul(in[PHOTONS], fg_div(precision, M_PI));
    return fg_add(fg_mul(peak, fg_exp(fg_neg(fg_mul(precision, squares)))), in[BACKGROUND]);
}

static uint16_t poisson(double mean)
{
    uint16_t count = 0;
    double chance = exp(-mean), left = drand48() - chance;
    while (left > 0 && chance > 0) {
        chance *= mean / ++count;
        left -= chance;
    }
    return count;
}

/* Makes the pixels' columns and rows, and then their counts. */
static void simulate(fg_tensor *data[3], fg_device *device, int64_t n_spots)
{
    float columns[PIXELS], rows[PIXELS];
    uint16_t(*counts)[PIXELS] = calloc((size_t)n_spots, sizeof *counts);
    fg_expr in[N_PARAMETERS + 2];
    if (!counts)
        err(EXIT_FAILURE, "the spots");
    for (int k = 0; k < N_PARAMETERS; k++)
        in[k] = fg_const(TRUTH[k]);
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        const div_t place = div(pixel, SIDE);
        in[COLUMN] = fg_const(columns[pixel] = (float)place.rem);
        in[ROW] = fg_const(rows[pixel] = (float)place.quot);
        const double mean = fg_value(spot(in, NULL));
        for (int64_t i = 0; i < n_spots; i++)
            counts[i][pixel] = poisson(mean);
    }
    TRY(fg_tensor_create(&data[0], device, FG_F32, 1, (int64_t[]){PIXELS}, columns));
    TRY(fg_tensor_create(&data[1], device, FG_F32, 1, (int64_t[]){PIXELS}, rows));
    TRY(fg_tensor_create(&data[2], device, FG_U16, 2, (int64_t[]){n_spots, PIXELS}, counts));
    free(counts);
}

/* The bound is the error of a fit at the truth, which a fit to the mean counts gives. */
static void find_bounds(double *bounds, fg_fit_problem problem)
{
    double values[N_PARAMETERS];
    fg_tensor *inputs[N_PARAMETERS + 2] = {[COLUMN] = problem.inputs[0], problem.inputs[1]};
    for (int k = 0; k < N_PARAMETERS; k++)
        TRY(fg_tensor_number(&inputs[k], values[k] = TRUTH[k]));
    TRY(fg_tensor_create(&problem.observed, fg_tensor_device(inputs[ROW]), FG_F64, 1,
                         (int64_t[]){PIXELS}, NULL));
    TRY(fg_map(problem.model, N_PARAMETERS + 2, inputs, 1, &problem.observed, NULL));
    fg_search search = FG_SEARCH_INIT(values);
    search.errors = bounds;
    TRY(fg_fit(&problem, &search, NULL));
    fg_tensor_free(problem.observed);
    for (int k = 0; k < N_PARAMETERS; k++)
        fg_tensor_free(inputs[k]);
}

static bool report(const fg_fit_batch *batch, int64_t n_spots, const double *bounds)
{
    double(*values)[N_PARAMETERS] = calloc((size_t)n_spots, sizeof *values), n = 0;
    double sums[N_PARAMETERS] = {0}, squares[N_PARAMETERS] = {0};
    uint8_t *stops = malloc((size_t)n_spots);
    if (!values || !stops)
        err(EXIT_FAILURE, "the results");
    TRY(fg_tensor_read_doubles(batch->values, n_spots * N_PARAMETERS, *values));
    TRY(fg_tensor_read(batch->stops, stops, (size_t)n_spots));
    for (int64_t i = 0; i < n_spots; i++) {
        n += stops[i] == FG_STOP_CONVERGED;
        for (int k = 0; stops[i] == FG_STOP_CONVERGED && k < N_PARAMETERS; k++) {
            sums[k] += values[i][k];
            squares[k] += pow(values[i][k] - TRUTH[k], 2);
        }
    }
    bool is_efficient = n == (double)n_spots;
    printf("%.0f of %lld fits converged\n\n", n, (long long)n_spots);
    printf("%-10s %9s %9s %9s %9s %7s\n", "", "truth", "mean", "scatter", "bound", "ratio");
    for (int k = 0; k < N_PARAMETERS; k++) {
        const double scatter = sqrt(squares[k] / n);
        printf("%-10s %9g %9.5g %9.4g %9.4g %7.3f\n", NAMES[k], TRUTH[k], sums[k] / n, scatter,
               bounds[k], scatter / bounds[k]);
        is_efficient &= fabs(scatter / bounds[k] - 1) < 0.02 + 3 / sqrt(n);
    }
    free(values);
    free(stops);
    return is_efficient;
}

int main(int argc, char **argv)
{
    const int64_t n_spots =
        argc > 1 ? whole_argument("the number of spots", argv[1], 2, 100000000) : 100000;
    fg_device *device;
    fg_function *model;
    fg_tensor *data[3];
    double bounds[N_PARAMETERS];
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&model, spot, N_PARAMETERS + 2, NULL));
    simulate(data, device, n_spots);

    fg_fit_problem problem = FG_FIT_PROBLEM_INIT(model, N_PARAMETERS, 2, data, data[2]);
    fg_fit_batch batch = FG_FIT_BATCH_INIT(NULL, NULL);
    problem.loss = FG_FIT_POISSON;
    TRY(fg_tensor_create(&batch.start, device, FG_F32, 1, (int64_t[]){N_PARAMETERS},
                         (float[]){500, 3, 3, 1.5F, 5}));
    TRY(fg_tensor_create(&batch.values, device, FG_F32, 2, (int64_t[]){n_spots, N_PARAMETERS},
                         NULL));
    TRY(fg_tensor_create(&batch.stops, device, FG_U8, 1, &n_spots, NULL));
    TRY(fg_fit_many(&problem, &batch, NULL));
    find_bounds(bounds, problem);
    const bool is_efficient = report(&batch, n_spots, bounds);

    fg_tensor *const tensors[] = {data[0],     data[1],      data[2],
                                  batch.start, batch.values, batch.stops};
    for (int i = 0; i < 6; i++)
        fg_tensor_free(tensors[i]);
    fg_function_free(model);
    fg_device_close(device);
    return is_efficient ? EXIT_SUCCESS : EXIT_FAILURE;
}
