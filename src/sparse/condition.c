/* Hager's estimate of a condition number. KLU has one, but it could not undo our scaling. */
#include "src/base/base.h"
#include "src/sparse/factors.h"

#include <math.h>
#include <string.h>

enum { MAX_ROUNDS = 5 };

typedef struct estimate {
    fg_factors *factors;
    bool as_given;
    int32_t n;
    double *x;
} estimate;

static void scale(const estimate *e, const double *scales)
{
    for (int32_t i = 0; e->as_given && i < e->n; i++)
        e->x[i] *= scales[i];
}

/* Gives the 1-norm of the result. */
static double invert(const estimate *e, bool is_transposed)
{
    fg_factors *f = e->factors;
    double sum = 0;
    scale(e, is_transposed ? f->column_scales : f->row_scales);
    fg_factors_substitute(f, is_transposed, 1, e->x);
    scale(e, is_transposed ? f->row_scales : f->column_scales);
    for (int32_t i = 0; i < e->n; i++)
        sum += fabs(e->x[i]);
    return isnan(sum) ? INFINITY : sum;
}

static int32_t place_of_largest(const estimate *e)
{
    int32_t place = 0;
    for (int32_t i = 0; i < e->n; i++)
        place = fabs(e->x[i]) > fabs(e->x[place]) ? i : place;
    return place;
}

/* Climbs from the mean of the inverse's columns towards the largest. */
static double norm_of_inverse(const estimate *e)
{
    for (int32_t i = 0; i < e->n; i++)
        e->x[i] = 1.0 / e->n;
    double norm = invert(e, false), earlier = 0;
    for (int round = 0; round < MAX_ROUNDS && norm > earlier; round++) {
        for (int32_t i = 0; i < e->n; i++)
            e->x[i] = copysign(1, e->x[i]);
        invert(e, true);
        const int32_t steepest = place_of_largest(e);
        memset(e->x, 0, (size_t)e->n * sizeof *e->x);
        e->x[steepest] = 1;
        earlier = norm;
        norm = fmax(norm, invert(e, false));
    }

    /* Higham's further trial, for matrices whose symmetry stops the climb. */
    for (int32_t i = 0; i < e->n; i++)
        e->x[i] = (i % 2 ? -1 : 1) * (1 + (double)i / e->n) / (1.5 * e->n);
    return fmax(norm, invert(e, false));
}

static double norm_of_matrix(const estimate *e)
{
    const fg_factors *f = e->factors;
    const fg_structure *s = f->structure;
    for (int32_t row = 0; row < s->n; row++) {
        for (int32_t k = s->starts[row]; k < s->starts[row + 1]; k++) {
            const double size = fabs(f->values[k]);
            e->x[s->columns[k]] +=
                e->as_given ? size / f->column_scales[s->columns[k]] / f->row_scales[row] : size;
        }
    }
    return e->x[place_of_largest(e)];
}

fg_status fg_factors_rcond(fg_factors *f, bool as_given, double *rcond)
{
    const int32_t n = f->structure->n;
    const estimate e = {f, as_given, n, fg_allocate((size_t)n, sizeof *e.x)};
    if (!e.x)
        return FG_ERR_NOMEM;
    *rcond = 1;
    if (n > 0) {
        const double norm = norm_of_matrix(&e);
        *rcond = 1 / (norm * norm_of_inverse(&e));
    }
    fg_free(e.x);
    return FG_OK;
}
