/* Solving with factors, and refining the solution until its residual is that of rounding. */
#include "src/base/base.h"
#include "src/runtime/device/backend.h"
#include "src/sparse/factors.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 4, MAX_REFINEMENTS = 3 }; /* KLU takes that many columns at a time */

/* Of a residual, beside its terms. */
static const double ROUNDING = 0x1p-47, UNUSABLE = 0x1p-36;

/* Sets r to b - A·x, or to 0 if that is small enough, and gives its size. */
static double find_residual(double *r, const fg_factors *f, bool is_transposed, const double *b,
                            const double *x)
{
    const fg_structure *s = f->structure;
    double largest = 0, error = 0;
    memcpy(r, b, (size_t)s->n * sizeof *r);
    for (int32_t row = 0; row < s->n; row++) {
        for (int32_t k = s->starts[row]; k < s->starts[row + 1]; k++) {
            const int32_t column = s->columns[k];
            r[is_transposed ? column : row] -= f->values[k] * x[is_transposed ? row : column];
        }
    }
    for (int32_t i = 0; i < s->n; i++) {
        fg_raise_to(&largest, fabs(x[i]) + fabs(b[i]));
        fg_raise_to(&error, fabs(r[i]));
    }
    if (error > ROUNDING * largest)
        return error / largest;
    memset(r, 0, (size_t)s->n * sizeof *r);
    return 0;
}

static fg_status solve_block(fg_factors *f, bool is_transposed, int count, const double *b,
                             double *x, double *correction)
{
    const int64_t n = f->structure->n;
    memcpy(x, b, (size_t)(count * n) * sizeof *x);
    fg_factors_substitute(f, is_transposed, count, x);
    for (int round = 0;; round++) {
        double error = 0;
        for (int64_t at = 0; at < count * n; at += n)
            fg_raise_to(&error, find_residual(correction + at, f, is_transposed, b + at, x + at));
        if (error <= (round < MAX_REFINEMENTS ? 0 : UNUSABLE))
            return FG_OK;
        if (round == MAX_REFINEMENTS)
            return FG_FAIL(FG_ERR_SINGULAR,
                           "elimination is unstable for this matrix, and leaves a relative "
                           "residual of %.0e: try its unknowns in another order",
                           error);
        fg_factors_substitute(f, is_transposed, count, correction);
        for (int64_t i = 0; i < count * n; i++)
            x[i] += correction[i];
    }
}

fg_status fg_factors_solve(fg_factors *f, bool is_transposed, int64_t width, double *x)
{
    const int64_t n = f->structure->n, size = n * fg_least(width, BLOCK);
    const double *before = is_transposed ? f->column_scales : f->row_scales;
    const double *after = is_transposed ? f->row_scales : f->column_scales;
    double *b = fg_allocate(3 * (size_t)size, sizeof *b);
    if (!b)
        return FG_ERR_NOMEM;
    double *solution = b + size;
    fg_status status = FG_OK;
    for (int64_t first = 0; status == FG_OK && n > 0 && first < width; first += BLOCK) {
        const int count = (int)fg_least(BLOCK, width - first);
        for (int64_t i = 0; i < n; i++) {
            for (int j = 0; j < count; j++)
                b[j * n + i] = x[i * width + first + j] * before[i];
        }
        status = solve_block(f, is_transposed, count, b, solution, solution + size);
        for (int64_t i = 0; i < n; i++) {
            for (int j = 0; j < count; j++)
                x[i * width + first + j] = solution[j * n + i] * after[i];
        }
    }
    fg_free(b);
    return status;
}
