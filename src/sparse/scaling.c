/* Scaling rows and columns. Until the end the scales are exponents, so that nothing underflows. */
#include "src/base/base.h"
#include "src/sparse/factors.h"

#include <math.h>
#include <string.h>

enum { MAX_EXPONENT = 1022, BALANCING_ROUNDS = 30 };

/* Of the entries that are not 0. */
#define EACH_SLOT(row, k, f)                                                                       \
    for (int32_t row = 0; row < (f)->structure->n; row++)                                          \
        for (int32_t k = (f)->structure->starts[row]; k < (f)->structure->starts[row + 1]; k++)    \
            if ((f)->values[k] != 0)

/* ilogb() is a call. */
static double exponent_of(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (int)(bits >> 52 & 0x7ff) - 1023;
}

static fg_status refuse_slot(const fg_structure *s, const double *values, int32_t row, int32_t slot)
{
    for (int32_t k = 0; k < s->n_entries; k++) {
        if (s->slots[k] == slot && !isfinite(values[k]))
            return FG_FAIL(FG_ERR_ARGUMENT, "values[%d], at row %d and column %d, is %g", k, row,
                           s->columns[slot], isnan(values[k]) ? NAN : values[k]);
    }
    return FG_FAIL(FG_ERR_ARGUMENT, "the sum of the values at row %d and column %d overflows", row,
                   s->columns[slot]);
}

/* Brings the geometric mean of each row, or of each column, to 1. */
static void centre(fg_factors *f, bool by_row, double *counts)
{
    const fg_structure *s = f->structure;
    double *own = by_row ? f->row_scales : f->column_scales;
    const double *other = by_row ? f->column_scales : f->row_scales;
    for (int32_t i = 0; i < s->n; i++)
        own[i] = counts[i] = 0;
    EACH_SLOT (row, k, f) {
        const int32_t line = by_row ? row : s->columns[k];
        const double size = exponent_of(f->values[k]) + other[by_row ? s->columns[k] : row];
        own[line] -= (size + own[line]) / ++counts[line];
    }
}

/* Curtis and Reid's least squares, which the units of neither equations nor unknowns sway. */
static fg_status balance(fg_factors *f)
{
    double *counts = fg_allocate((size_t)f->structure->n, sizeof *counts);
    if (!counts)
        return FG_ERR_NOMEM;
    for (int turn = 0; turn < 2 * BALANCING_ROUNDS; turn++)
        centre(f, turn % 2 == 0, counts);
    fg_free(counts);
    return FG_OK;
}

/* Brings the largest entry of each row, or of each column, to about 1. */
static fg_status level(fg_factors *f, bool by_row)
{
    const fg_structure *s = f->structure;
    double *own = by_row ? f->row_scales : f->column_scales;
    const double *other = by_row ? f->column_scales : f->row_scales;
    for (int32_t i = 0; i < s->n; i++)
        own[i] = -INFINITY;
    EACH_SLOT (row, k, f)
        fg_raise_to(&own[by_row ? row : s->columns[k]],
                    exponent_of(f->values[k]) + other[by_row ? s->columns[k] : row]);
    for (int32_t i = 0; i < s->n; i++) {
        if (own[i] == -INFINITY)
            return FG_FAIL(FG_ERR_SINGULAR, "the matrix is singular: %s %d is all zeros",
                           by_row ? "row" : "column", i);
        own[i] = fabs(own[i]) > MAX_EXPONENT ? copysign(MAX_EXPONENT, -own[i]) : -(int)own[i];
    }
    return FG_OK;
}

fg_status fg_factors_scale(fg_factors *f, const double *values, bool balances)
{
    const fg_structure *s = f->structure;
    double *a = f->values, *r = f->row_scales, *c = f->column_scales;
    memset(a, 0, (size_t)(c + s->n - a) * sizeof *a);
    for (int32_t k = 0; k < s->n_entries; k++)
        a[s->slots[k]] += values[k];
    EACH_SLOT (row, k, f) {
        if (!isfinite(a[k]))
            return refuse_slot(s, values, row, k);
    }
    if (balances)
        FG_TRY(balance(f));
    FG_TRY(level(f, true));
    FG_TRY(level(f, false));
    for (double *scale = r; scale < c + s->n; scale++)
        *scale = ldexp(1, (int)*scale);
    EACH_SLOT (row, k, f) {
        const double both = r[row] * c[s->columns[k]];
        a[k] = isnormal(both) ? a[k] * both : a[k] * r[row] * c[s->columns[k]];
    }
    return FG_OK;
}
