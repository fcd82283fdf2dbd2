/* The price of ../loops.py's call option in plain C: one thread, and no sensitivities. */
#include <math.h>
#include <stdint.h>

enum { SPOT, START_VARIANCE, RATE, REVERSION, LONG_VARIANCE, VOL_OF_VARIANCE, CORRELATION };

double heston_price(const double *model, long paths, long steps, double strike,
                    double least_variance);

/* The generator is splitmix64, and the result lies in [-1, 1). */
static double signed_uniform(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)(int64_t)(bits ^ bits >> 31) * 0x1p-63;
}

/* Marsaglia's polar method gives both of a step's draws for one logarithm. */
static void draw_normals(double pair[2], uint64_t *state)
{
    double a, b, square;
    do {
        a = signed_uniform(state);
        b = signed_uniform(state);
        square = a * a + b * b;
    } while (square >= 1 || square == 0);
    const double scale = sqrt(-2 * log(square) / square);
    pair[0] = a * scale;
    pair[1] = b * scale;
}

double heston_price(const double *model, long paths, long steps, double strike,
                    double least_variance)
{
    const double dt = 1 / (double)steps, rho = model[CORRELATION], rest = sqrt(1 - rho * rho);
    uint64_t state = 0;
    double total = 0;
    for (long path = 0; path < paths; path++) {
        double growth = 0, variance = model[START_VARIANCE], z[2];
        for (long t = 0; t < steps; t++) {
            draw_normals(z, &state);
            const double v = variance > least_variance ? variance : least_variance;
            const double spread = sqrt(v * dt);
            growth += (model[RATE] - v / 2) * dt + spread * (rho * z[0] + rest * z[1]);
            variance += model[REVERSION] * (model[LONG_VARIANCE] - v) * dt +
                        model[VOL_OF_VARIANCE] * spread * z[0];
        }
        total += fmax(model[SPOT] * exp(growth) - strike, 0);
    }
    return exp(-model[RATE]) * total / (double)paths;
}
