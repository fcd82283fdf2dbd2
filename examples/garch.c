/* A GARCH(1,1) model of volatility, fitted to series of returns by maximum likelihood.
 *
 * Each day's variance depends on the day before, so the likelihood is a loop. It is compiled as a
 * loop, and the same kernel serves series of any length. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_SERIES = 32, N_DAYS = 100 };
enum { MODEL, RETURNS, N_INPUTS };
enum { OMEGA, ALPHA, BETA, N_TERMS };

static const char *const names[N_TERMS] = {"omega", "alpha", "beta"};
static const double truth[N_TERMS] = {0.15, 0.2, 0.65}, first_variance = 1;

static fg_expr next_variance(const fg_expr *model, fg_expr variance, fg_expr shock)
{
    return fg_add(fg_add(model[OMEGA], fg_mul(model[ALPHA], shock)), fg_mul(model[BETA], variance));
}

/* An item is a whole series, since fg_element() consumes the axis of the days. */
static fg_expr negative_log_likelihood(const fg_expr *in, void *user)
{
    (void)user;
    enum { VARIANCE, SUM, N_STATES };
    fg_expr model[N_TERMS], state[N_STATES] = {FG_EXPR(first_variance), FG_EXPR(0)};
    fg_unpack(in[MODEL], N_TERMS, model);
    fg_loop (day, fg_length(in[RETURNS], -1), N_STATES, state) {
        const fg_expr variance = state[VARIANCE], shock = fg_square(fg_element(in[RETURNS], day));
        state[SUM] = fg_add(state[SUM], fg_add(fg_log(variance), fg_div(shock, variance)));
        state[VARIANCE] = next_variance(model, variance, shock);
    }
    return fg_mul(0.5, state[SUM]);
}

/* Outside a trace, the same builders work on plain numbers. */
static void simulate(double returns[N_DAYS], int seed)
{
    const fg_expr model[] = {FG_EXPR(truth[OMEGA]), FG_EXPR(truth[ALPHA]), FG_EXPR(truth[BETA])};
    fg_expr variance = FG_EXPR(first_variance);
    for (int day = 0; day < N_DAYS; day++) {
        const fg_expr move = fg_mul(fg_sqrt(variance), fg_normal(seed, day));
        returns[day] = fg_value(move);
        variance = next_variance(model, variance, fg_square(move));
    }
}

int main(void)
{
    static double returns[N_SERIES][N_DAYS];
    for (int i = 0; i < N_SERIES; i++)
        simulate(returns[i], i);

    fg_device *device;
    fg_function *f;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, negative_log_likelihood, N_INPUTS, NULL));

    double model[N_TERMS] = {0.3, 0.1, 0.5}, errors[N_TERMS];
    fg_tensor *inputs[N_INPUTS];
    TRY(fg_tensor_create(&inputs[MODEL], device, FG_F64, 1, (int64_t[]){N_TERMS}, model));
    TRY(fg_tensor_create(&inputs[RETURNS], device, FG_F64, 2, (int64_t[]){N_SERIES, N_DAYS},
                         returns));

    fg_search search = FG_SEARCH_INIT(model);
    search.lower = (const double[]){1e-6, 0, 0};
    search.upper = (const double[]){INFINITY, 1, 1};
    search.errors = errors;
    TRY(fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(f, FG_SUM, 1, N_INPUTS, inputs), &search,
                    NULL));

    printf("%d series of %d days, on %s: %s after %d evaluations\n", N_SERIES, N_DAYS,
           fg_device_name(device), fg_stop_name(search.stop), search.evaluations);
    int astray = 0;
    for (int k = 0; k < N_TERMS; k++) {
        printf("%-5s %.3f +- %.3f, truly %.3f\n", names[k], model[k], errors[k], truth[k]);
        astray += !(errors[k] < truth[k] && fabs(model[k] - truth[k]) < 3 * errors[k]);
    }

    for (int k = 0; k < N_INPUTS; k++)
        fg_tensor_free(inputs[k]);
    fg_function_free(f);
    fg_device_close(device);
    return astray ? EXIT_FAILURE : EXIT_SUCCESS;
}
