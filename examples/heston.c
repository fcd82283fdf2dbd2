/* The price of a call option under Heston's model, by Monte Carlo, with all its Greeks.
 *
 * An item is a path, which draws its normals as it goes. One call gives the price and its slope in
 * every term of the model. Pricing the same paths again, with each term moved, checks the slopes.
 */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_PATHS = 500, N_STEPS = 25, STRIKE = 100, SEED = 1 }; /* The option expires in a year. */
enum { SPOT, VARIANCE, RATE, REVERSION, LEVEL, VOLATILITY, CORRELATION, N_TERMS };
enum { MODEL, PATH, N_INPUTS };

static const char *const names[N_TERMS] = {
    "spot",        "variance", "rate", "reversion", "long-run variance", "volatility of variance",
    "correlation",
};

static fg_expr discounted_payoff(const fg_expr *in, void *user)
{
    (void)user;
    enum { GROWTH, NOW, N_STATES }; /* The state is the spot's log-growth, and the variance now. */
    const double dt = 1.0 / N_STEPS;
    fg_expr m[N_TERMS];
    fg_unpack(in[MODEL], N_TERMS, m);
    const fg_expr rest = fg_sqrt(fg_sub(1, fg_square(m[CORRELATION])));
    fg_expr state[N_STATES] = {FG_EXPR(0), m[VARIANCE]};
    fg_loop (t, N_STEPS, N_STATES, state) {
        const fg_expr draw = fg_mul(2, fg_add(fg_mul(in[PATH], N_STEPS), t));
        const fg_expr a = fg_normal(SEED, draw), b = fg_normal(SEED, fg_add(draw, 1));

        /* An Euler step can take the variance below 0, and the root's slope is infinite at 0. */
        const fg_expr variance = fg_max(state[NOW], 1e-8), spread = fg_sqrt(fg_mul(variance, dt));
        const fg_expr drift = fg_mul(fg_sub(m[RATE], fg_mul(0.5, variance)), dt);
        const fg_expr mixed = fg_add(fg_mul(m[CORRELATION], a), fg_mul(rest, b));
        const fg_expr pull = fg_mul(fg_mul(m[REVERSION], fg_sub(m[LEVEL], variance)), dt);
        state[GROWTH] = fg_add(fg_add(state[GROWTH], drift), fg_mul(spread, mixed));
        state[NOW] = fg_add(fg_add(state[NOW], pull), fg_mul(fg_mul(m[VOLATILITY], spread), a));
    }
    const fg_expr payoff = fg_relu(fg_sub(fg_mul(m[SPOT], fg_exp(state[GROWTH])), STRIKE));
    return fg_mul(fg_exp(fg_neg(m[RATE])), payoff);
}

/* The Greeks go to `greeks`, unless that is NULL. */
static double price(const fg_function *f, fg_tensor *const *inputs, const double model[N_TERMS],
                    fg_tensor *mean, fg_tensor *greeks)
{
    double value;
    TRY(fg_tensor_write(inputs[MODEL], model, N_TERMS * sizeof *model));
    TRY(fg_value_and_grad(f, FG_MEAN, N_INPUTS, inputs, mean, (fg_tensor *[]){greeks, NULL}, NULL));
    TRY(fg_tensor_read(mean, &value, sizeof value));
    return value;
}

int main(void)
{
    double model[N_TERMS] = {100, 0.06, 0.03, 2, 0.04, 0.2, -0.7}, slopes[N_TERMS];
    static int32_t paths[N_PATHS];
    for (int i = 0; i < N_PATHS; i++)
        paths[i] = i;

    fg_device *device;
    fg_function *f;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, discounted_payoff, N_INPUTS, NULL));

    fg_tensor *inputs[N_INPUTS], *mean, *greeks;
    TRY(fg_tensor_create(&inputs[MODEL], device, FG_F64, 1, (int64_t[]){N_TERMS}, NULL));
    TRY(fg_tensor_create(&inputs[PATH], device, FG_I32, 1, (int64_t[]){N_PATHS}, paths));
    TRY(fg_tensor_create(&greeks, device, FG_F64, 1, (int64_t[]){N_TERMS}, NULL));
    TRY(fg_tensor_create(&mean, device, FG_F64, 0, NULL, NULL));

    const double value = price(f, inputs, model, mean, greeks);
    TRY(fg_tensor_read(greeks, slopes, sizeof slopes));
    printf("%d paths of %d steps, on %s: price %.4f\n", N_PATHS, N_STEPS, fg_device_name(device),
           value);

    int wrong = 0;
    printf("%-24s%10s%12s\n", "in", "slope", "repriced");
    for (int k = 0; k < N_TERMS; k++) {
        const double term = model[k], step = 1e-7 * term;
        model[k] = term + step;
        const double repriced = (price(f, inputs, model, mean, NULL) - value) / step;
        model[k] = term;
        printf("%-24s%10.4f%12.4f\n", names[k], slopes[k], repriced);
        wrong += !(fabs(slopes[k] - repriced) <= 1e-5 * (1 + fabs(repriced)));
    }

    for (int k = 0; k < N_INPUTS; k++)
        fg_tensor_free(inputs[k]);
    fg_tensor_free(greeks);
    fg_tensor_free(mean);
    fg_function_free(f);
    fg_device_close(device);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
