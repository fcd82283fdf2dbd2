#include "src/fit/minimize/curvature.h"

#include "src/base/base.h"

#include <float.h>
#include <string.h>

enum {
    LANCZOS_STEPS = 24,
    MAX_ROUNDS = 32,
    SLOPE_STEPS = 8,
    SKETCH_ROUNDS = 5,
    SKETCH_DRAWS = 3,
    DENSE_ROUNDS = 64,
    JACOBI_SWEEPS = 30,
};

typedef struct analysis {
    fg_curvature *c;
    const fg_landscape *l;
    const fg_point *at;
    const double *start;
    int64_t n;
    double projected[FG_MAX_DENSE][FG_MAX_DENSE]; /* the Hessian in the basis */
} analysis;

static double *basis_vector(const analysis *a, int j)
{
    return a->c->basis + j * a->n;
}

static double dot(const analysis *a, const double *u, const double *v)
{
    double sum = 0;
    FG_EACH_ELEMENT (i, a)
        sum += u[i] * v[i];
    return sum;
}

/* By the Hessian in the present units. A curvature that is not finite is left to the probes. */
static fg_status multiply(const analysis *a, double *v)
{
    FG_EACH_ELEMENT (i, a)
        v[i] *= a->c->units[i];
    FG_TRY(a->l->multiply(a->l->context, a->at->x, v));
    FG_EACH_ELEMENT (i, a)
        v[i] = isfinite(v[i] * a->c->units[i]) ? v[i] * a->c->units[i] : 0;
    return FG_OK;
}

/* Few elements */

/* Ruiz's iteration, which brings the largest entry of each row to 1. */
static void balance(analysis *a, double *hessian)
{
    const int64_t n = a->n;
    for (int round = 0; round < DENSE_ROUNDS; round++) {
        double factors[FG_MAX_DENSE];
        FG_EACH_ELEMENT (i, a) {
            double largest = 0;
            FG_EACH_ELEMENT (j, a)
                largest = fmax(largest, fabs(hessian[i * n + j]));
            factors[i] = largest > 0 ? 1 / sqrt(largest) : 0;
            a->c->units[i] *= factors[i];
        }
        FG_EACH_ELEMENT (i, a) {
            FG_EACH_ELEMENT (j, a)
                hessian[i * n + j] = hessian[i * n + j] * factors[i] * factors[j];
        }
    }
}

static fg_status project_whole(analysis *a)
{
    const int64_t n = a->n;
    double *hessian = a->c->basis;
    int64_t live[FG_MAX_DENSE] = {0};
    FG_EACH_ELEMENT (i, a) {
        hessian[i * n + i] = 1;
        if (a->c->units[i] != 0)
            FG_TRY(multiply(a, hessian + i * n));
        else
            hessian[i * n + i] = 0;
        for (int64_t j = 0; j < i; j++)
            hessian[i * n + j] = hessian[j * n + i] = (hessian[i * n + j] + hessian[j * n + i]) / 2;
    }
    balance(a, hessian);
    FG_EACH_ELEMENT (i, a) {
        if (a->c->units[i] != 0)
            live[a->c->count++] = i;
    }
    for (int i = 0; i < a->c->count; i++) {
        for (int j = 0; j < a->c->count; j++)
            a->projected[i][j] = hessian[live[i] * n + live[j]];
    }
    memset(a->c->basis, 0, (size_t)(n * n) * sizeof *hessian);
    for (int j = 0; j < a->c->count; j++)
        basis_vector(a, j)[live[j]] = 1;
    return FG_OK;
}

/* Many elements */

/* The same balance, with each row's length estimated from products with random signs. */
static fg_status sketch_units(analysis *a)
{
    double *v = basis_vector(a, 0), *lengths = basis_vector(a, 1);
    for (int draw = 0; draw < SKETCH_ROUNDS * SKETCH_DRAWS; draw++) {
        FG_EACH_ELEMENT (i, a) {
            const double number = fg_scatter_number(i, draw);
            v[i] = copysign(0.75, number) + number / 2;
        }
        FG_TRY(multiply(a, v));
        FG_EACH_ELEMENT (i, a)
            lengths[i] = hypot(draw % SKETCH_DRAWS ? lengths[i] : 0, v[i]);
        for (int64_t i = 0; (draw + 1) % SKETCH_DRAWS == 0 && i < a->n; i++)
            a->c->units[i] =
                lengths[i] > 0 ? a->c->units[i] / sqrt(lengths[i] / sqrt(SKETCH_DRAWS)) : 0;
    }
    return FG_OK;
}

/* Against the basis so far. Gives false if next to nothing is left of the vector. */
static bool orthonormalize(const analysis *a, double *v)
{
    const double whole = dot(a, v, v);
    for (int pass = 0; pass < 2; pass++) {
        for (int j = 0; j < a->c->count; j++) {
            const double *other = basis_vector(a, j), share = dot(a, other, v);
            FG_EACH_ELEMENT (i, a)
                v[i] -= share * other[i];
        }
    }
    const double left = dot(a, v, v);
    if (!(left > a->l->epsilon * whole && left > DBL_MIN))
        return false;
    FG_EACH_ELEMENT (i, a)
        v[i] /= sqrt(left);
    return true;
}

/* Extends the basis by the Krylov space of the vector that follows it, or of a random one. */
static fg_status extend_basis(analysis *a, int end)
{
    fg_curvature *c = a->c;
    for (int j = c->count; j < end; j++) {
        double *v = basis_vector(a, j), *next = basis_vector(a, j + 1);
        if (!orthonormalize(a, v)) {
            FG_EACH_ELEMENT (i, a)
                v[i] = c->units[i] != 0 ? fg_scatter_number(i, -2 - j) : 0;
            if (!orthonormalize(a, v))
                break;
        }
        c->count++;
        memcpy(next, v, (size_t)a->n * sizeof *v);
        FG_TRY(multiply(a, next));
        for (int i = 0; i <= j; i++)
            a->projected[i][j] = a->projected[j][i] = dot(a, basis_vector(a, i), next);
    }
    return FG_OK;
}

/* The first vector is random, since a saddle has no slope. It also has the way that the search has
 * come, which is mostly that of any parameters that are running off. */
static void seed_basis(const analysis *a)
{
    const double *units = a->c->units;
    double *v = basis_vector(a, 0), travel = DBL_MIN;
    FG_EACH_ELEMENT (i, a) {
        v[i] = units[i] != 0 ? (a->at->x[i] - a->start[i]) / units[i] : 0;
        travel = hypot(travel, v[i]);
    }
    FG_EACH_ELEMENT (i, a)
        v[i] = units[i] != 0 ? v[i] / travel + fg_scatter_number(i, -1) / sqrt((double)a->n) : 0;
}

/* Eigenvectors */

static void turn(double *p, double *q, double cosine, double sine)
{
    const double first = *p;
    *p = cosine * first - sine * *q;
    *q = sine * first + cosine * *q;
}

/* Jacobi's rotation, which makes one entry 0. Gives false if it was as good as 0 already. */
static bool rotate(analysis *a, int p, int q)
{
    double(*m)[FG_MAX_DENSE] = a->projected;
    if (fabs(m[p][q]) < DBL_EPSILON / 64)
        return false;
    const double ratio = (m[q][q] - m[p][p]) / (2 * m[p][q]);
    const double tangent = copysign(1, ratio) / (fabs(ratio) + hypot(ratio, 1));
    const double cosine = 1 / hypot(tangent, 1), sine = tangent * cosine;
    for (int k = 0; k < a->c->count; k++) {
        turn(&m[p][k], &m[q][k], cosine, sine);
        turn(&a->c->mixtures[p][k], &a->c->mixtures[q][k], cosine, sine);
    }
    for (int k = 0; k < a->c->count; k++)
        turn(&m[k][p], &m[k][q], cosine, sine);
    m[p][q] = m[q][p] = 0;
    return true;
}

static void diagonalize(analysis *a)
{
    fg_curvature *c = a->c;
    bool has_turned = true;
    memset(c->mixtures, 0, sizeof c->mixtures);
    for (int j = 0; j < c->count; j++)
        c->mixtures[j][j] = 1;
    for (int sweep = 0; has_turned && sweep < JACOBI_SWEEPS; sweep++) {
        has_turned = false;
        for (int q = 0; q < c->count; q++) {
            for (int p = 0; p < q; p++)
                has_turned |= rotate(a, p, q);
        }
    }
    for (int j = 0; j < c->count; j++) {
        c->values[j] = a->projected[j][j];
        for (int i = j; i > 0 && c->values[i] < c->values[i - 1]; i--) {
            const double larger = c->values[i - 1];
            c->values[i - 1] = c->values[i];
            c->values[i] = larger;
            for (int k = 0; k < c->count; k++)
                turn(&c->mixtures[i][k], &c->mixtures[i - 1][k], 0, 1);
        }
    }
}

static void project_slopes(double *slopes, const fg_curvature *c, int64_t n, const double *gradient)
{
    memset(slopes, 0, (size_t)c->count * sizeof *slopes);
    for (int k = 0; k < c->count; k++) {
        double slope = 0;
        for (int64_t i = 0; i < n; i++)
            slope += c->basis[k * n + i] * c->units[i] * gradient[i];
        for (int j = 0; j < c->count; j++)
            slopes[j] += c->mixtures[j][k] * slope;
    }
}

/* Lanczos's method, begun again from the lowest eigenvector for as long as its eigenvalue may yet
 * prove to be 0 or less. A few steps from the slope then serve Newton's step. */
static fg_status project_by_lanczos(analysis *a)
{
    fg_curvature *c = a->c;
    double last = INFINITY, *spare = basis_vector(a, LANCZOS_STEPS + SLOPE_STEPS);
    FG_TRY(sketch_units(a));
    seed_basis(a);
    for (int round = 1;; round++) {
        double projected[FG_MAX_DENSE][FG_MAX_DENSE];
        FG_TRY(extend_basis(a, LANCZOS_STEPS));
        memcpy(projected, a->projected, sizeof projected);
        diagonalize(a);
        memcpy(a->projected, projected, sizeof projected);
        const double least = c->values[0];
        if (c->count < LANCZOS_STEPS || round == MAX_ROUNDS || least > 0.75 * last ||
            least > c->values[c->count - 1] / 16 || least < 16 * a->l->epsilon)
            break;
        last = least;
        FG_EACH_ELEMENT (i, a) {
            spare[i] = 0;
            for (int k = 0; k < c->count; k++)
                spare[i] += c->mixtures[0][k] * basis_vector(a, k)[i];
        }
        memcpy(c->basis, spare, (size_t)a->n * sizeof *spare);
        c->count = 0;
    }
    FG_EACH_ELEMENT (i, a)
        basis_vector(a, c->count)[i] = c->units[i] * a->at->gradient[i];
    return extend_basis(a, c->count + SLOPE_STEPS);
}

static fg_status analyze(analysis *a)
{
    fg_curvature *c = a->c;
    FG_TRY(a->n <= FG_MAX_DENSE ? project_whole(a) : project_by_lanczos(a));
    diagonalize(a);
    project_slopes(c->slopes, c, a->n, a->at->gradient);
    return FG_OK;
}

fg_status fg_find_curvature(fg_curvature *c, const fg_landscape *l, const fg_point *at,
                            const double *start, const double *is_free)
{
    const size_t n_vectors = l->n <= FG_MAX_DENSE ? (size_t)l->n : LANCZOS_STEPS + SLOPE_STEPS + 1;
    *c = (fg_curvature){c->units, .basis = fg_allocate((size_t)l->n, n_vectors * sizeof(double))};
    analysis *a = fg_allocate(1, sizeof *a);
    fg_status status = FG_ERR_NOMEM;
    if (a && c->basis) {
        memcpy(c->units, is_free, (size_t)l->n * sizeof *is_free);
        *a = (analysis){c, l, at, start, l->n};
        status = analyze(a);
    }
    fg_free(a);
    return status;
}

void fg_combine_eigenvectors(double *out, const fg_curvature *c, int64_t n, const double *shares)
{
    memset(out, 0, (size_t)n * sizeof *out);
    for (int k = 0; k < c->count; k++) {
        double share = 0;
        for (int j = 0; j < c->count; j++)
            share += shares[j] * c->mixtures[j][k];
        for (int64_t i = 0; i < n; i++)
            out[i] += share * c->basis[k * n + i] * c->units[i];
    }
}

double fg_newton_step(double *step, const fg_curvature *c, int64_t n, const double *gradient,
                      double least)
{
    double slopes[FG_MAX_DENSE], shares[FG_MAX_DENSE], promise = 0;
    project_slopes(slopes, c, n, gradient);
    for (int j = 0; j < c->count; j++) {
        shares[j] = c->values[j] > least ? -slopes[j] / c->values[j] : 0;
        promise -= shares[j] * slopes[j];
    }
    fg_combine_eigenvectors(step, c, n, shares);
    return promise;
}
