/* The fitting rows by cminpack's lmder, with hand-written Jacobians, on all cores. The callbacks'
 * loops are vectorized, and each Jacobian reuses the exponentials of the residuals before it. */
#include <cminpack.h>
#include <math.h>
#include <stdlib.h>

enum { PIXELS = 49, SPOT = 5, PEAKS = 8, RESIDUALS = 1 };

typedef struct data {
    const double *x, *y, *observed;
    double *saved;
} data;

int fit_spots(long count, double *parameters, const double *x, const double *y,
              const double *pixels);
int fit_peaks(int count, double *parameters, const double *x, const double *observed);

static int spot(void *user, int m, int n, const double *restrict p, double *restrict residuals,
                double *restrict jacobian, int stride, int task)
{
    const data d = *(const data *)user;
    const double inverse = 1 / p[3], precision = inverse * inverse;
    (void)m, (void)n, (void)stride;
    if (task == RESIDUALS) {
#pragma omp simd
        for (int i = 0; i < PIXELS; i++) {
            const double u = d.x[i] - p[1], v = d.y[i] - p[2];
            d.saved[i] = exp(-0.5 * precision * (u * u + v * v));
            residuals[i] = p[0] * d.saved[i] + p[4] - d.observed[i];
        }
        return 0;
    }
#pragma omp simd
    for (int i = 0; i < PIXELS; i++) {
        const double u = d.x[i] - p[1], v = d.y[i] - p[2], slope = p[0] * precision * d.saved[i];
        jacobian[i] = d.saved[i];
        jacobian[i + PIXELS] = slope * u;
        jacobian[i + 2 * PIXELS] = slope * v;
        jacobian[i + 3 * PIXELS] = slope * (u * u + v * v) * inverse;
        jacobian[i + 4 * PIXELS] = 1;
    }
    return 0;
}

static int peaks(void *user, int m, int n, const double *restrict p, double *restrict residuals,
                 double *restrict jacobian, int stride, int task)
{
    const data d = *(const data *)user;
    const long s = stride;
    const double first = 1 / p[4], second = 1 / p[7];
    (void)n;
    if (task == RESIDUALS) {
#pragma omp parallel for simd
        for (long i = 0; i < m; i++) {
            const double u = (d.x[i] - p[3]) * first, v = (d.x[i] - p[6]) * second;
            const double a = d.saved[i] = exp(-p[1] * d.x[i]), b = d.saved[i + s] = exp(-u * u);
            const double c = d.saved[i + 2 * s] = exp(-v * v);
            residuals[i] = p[0] * a + p[2] * b + p[5] * c - d.observed[i];
        }
        return 0;
    }
#pragma omp parallel for simd
    for (long i = 0; i < m; i++) {
        const double u = (d.x[i] - p[3]) * first, v = (d.x[i] - p[6]) * second;
        const double a = d.saved[i], b = d.saved[i + s], c = d.saved[i + 2 * s];
        jacobian[i] = a;
        jacobian[i + s] = -p[0] * d.x[i] * a;
        jacobian[i + 2 * s] = b;
        jacobian[i + 3 * s] = 2 * p[2] * first * b * u;
        jacobian[i + 4 * s] = 2 * p[2] * first * b * u * u;
        jacobian[i + 5 * s] = c;
        jacobian[i + 6 * s] = 2 * p[5] * second * c * v;
        jacobian[i + 7 * s] = 2 * p[5] * second * c * v * v;
    }
    return 0;
}

/* With MINPACK's usual tolerance. Gives whether it failed. */
static int fit(cminpack_funcder_mn model, data d, int m, int n, double *parameters, double *work)
{
    int pivots[PEAKS];
    double *residuals = work + 3L * m, *jacobian = residuals + m, *rest = jacobian + (long)n * m;
    d.saved = work;
    const int outcome = lmder1(model, &d, m, n, parameters, residuals, jacobian, m, 0x1p-26, pivots,
                               rest, 5 * n + m);
    return outcome < 1 || outcome > 4;
}

int fit_spots(long count, double *parameters, const double *x, const double *y,
              const double *pixels)
{
    int failures = 0;
#pragma omp parallel for schedule(dynamic, 256) reduction(+ : failures)
    for (long i = 0; i < count; i++) {
        double work[(SPOT + 5) * PIXELS + 5 * SPOT];
        failures +=
            fit(spot, (data){x, y, pixels + i * PIXELS}, PIXELS, SPOT, parameters + i * SPOT, work);
    }
    return failures;
}

int fit_peaks(int count, double *parameters, const double *x, const double *observed)
{
    double *work = malloc(((PEAKS + 5) * (size_t)count + 5UL * PEAKS) * sizeof *work);
    const int failures =
        !work || fit(peaks, (data){x, NULL, observed}, count, PEAKS, parameters, work);
    free(work);
    return failures;
}
