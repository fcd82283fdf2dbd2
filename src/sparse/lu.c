/* Factors of tensors: moving those to and from the host, and what a pattern keeps between calls. */
#include "src/sparse/factors.h"

#include "src/base/base.h"
#include "src/kernels/operands.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct fg_solver {
    fg_structure structure;
    fg_factors *latest;
    double *latest_values;
} fg_solver;

struct fg_lu {
    fg_pattern *pattern;
    fg_factors *factors;
};

static void free_solver(fg_solver *solver)
{
    fg_factors_free(solver->latest);
    fg_free(solver->latest_values);
    fg_structure_free(&solver->structure);
    fg_free(solver);
}

static fg_status analyze(fg_solver *solver, const fg_pattern *p, int32_t *rows, int32_t *columns)
{
    const size_t bytes = (size_t)p->n_entries * sizeof *rows;
    solver->structure = (fg_structure){p->by_row.count, (int32_t)p->n_entries};
    if (bytes > 0) {
        FG_TRY(p->device->backend->download(p->device, rows, p->rows, bytes));
        FG_TRY(p->device->backend->download(p->device, columns, p->columns, bytes));
    }
    return fg_structure_analyze(&solver->structure, rows, columns);
}

static fg_status add_solver(fg_pattern *p)
{
    fg_solver *solver = fg_allocate(1, sizeof *solver);
    if (!solver)
        return FG_ERR_NOMEM;
    int32_t *places = fg_allocate(2 * (size_t)p->n_entries, sizeof *places);
    const fg_status status =
        places ? analyze(solver, p, places, places + p->n_entries) : FG_ERR_NOMEM;
    fg_free(places);
    p->free_solver = free_solver;
    if (status == FG_OK)
        p->solver = solver;
    else
        free_solver(solver);
    return status;
}

/* Takes over the values if it keeps them. */
static fg_status find_factors(fg_factors **out, fg_pattern *p, double **values)
{
    if (!p->solver)
        FG_TRY(add_solver(p));
    fg_solver *solver = p->solver;
    if (!solver->latest ||
        memcmp(solver->latest_values, *values, (size_t)p->n_entries * sizeof **values) != 0) {
        FG_TRY(fg_factors_renew(&solver->latest, &solver->structure, *values));
        fg_free(solver->latest_values);
        solver->latest_values = *values;
        *values = NULL;
    }
    solver->latest->references++; /* NOLINT(clang-analyzer-core.NullDereference): just renewed */
    *out = solver->latest;
    return FG_OK;
}

static fg_status read_widened(double **out, const fg_tensor *t)
{
    *out = fg_allocate((size_t)t->size, sizeof **out);
    return *out ? fg_tensor_read_doubles(t, t->size, *out) : FG_ERR_NOMEM;
}

static fg_status factor(fg_lu *lu, const fg_tensor *values)
{
    double *wide;
    fg_status status = read_widened(&wide, values);
    if (status == FG_OK) {
        pthread_mutex_lock(&lu->pattern->lock);
        status = find_factors(&lu->factors, lu->pattern, &wide);
        pthread_mutex_unlock(&lu->pattern->lock);
    }
    fg_free(wide);
    return status;
}

fg_status fg_lu_factor(fg_lu **out, fg_pattern *pattern, const fg_tensor *values)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(pattern);
    if (pattern->by_row.count != pattern->by_column.count)
        return FG_FAIL(FG_ERR_SHAPE, "the matrix has %d rows and %d columns, but must be square",
                       pattern->by_row.count, pattern->by_column.count);
    FG_TRY(fg_check_values(pattern, "values", values));
    fg_lu *lu = fg_allocate(1, sizeof *lu);
    if (!lu)
        return FG_ERR_NOMEM;
    lu->pattern = fg_pattern_retain(pattern);
    const fg_status status = factor(lu, values);
    if (status == FG_OK)
        *out = lu;
    else
        fg_lu_free(lu);
    return status;
}

void fg_lu_free(fg_lu *lu)
{
    if (!lu)
        return;
    fg_factors_free(lu->factors);
    fg_pattern_free(lu->pattern);
    fg_free(lu);
}

enum { PLAIN = 0, TRANSPOSED = 1, UNCHECKED = 2 };

static fg_status check_finite(const char *complaint, const fg_tensor *t, const double *wide)
{
    const double largest = t->dtype == FG_F32 ? FLT_MAX : DBL_MAX;
    for (int64_t i = 0; i < t->size; i++) {
        if (!(fabs(wide[i]) <= largest))
            return FG_FAIL(FG_ERR_ARGUMENT, "%s at row %" PRId64 " and column %" PRId64, complaint,
                           i / fg_dense_width(t), i % fg_dense_width(t));
    }
    return FG_OK;
}

static fg_status solve_on_host(const fg_lu *lu, unsigned form, double *wide, fg_tensor *x)
{
    if (!(form & UNCHECKED))
        FG_TRY(check_finite("b is not finite", x, wide));
    FG_TRY(fg_factors_solve(lu->factors, form & TRANSPOSED, fg_dense_width(x), wide));
    if (!(form & UNCHECKED))
        FG_TRY(check_finite("the solution overflows", x, wide));
    return fg_tensor_write_doubles(x, x->size, wide);
}

static fg_status solve(const fg_lu *lu, unsigned form, const fg_tensor *b, fg_tensor *x)
{
    FG_REQUIRE(lu);
    FG_TRY(fg_check_dense(lu->pattern, "b", b, &lu->pattern->by_row));
    FG_TRY(fg_check_dense(lu->pattern, "x", x, &lu->pattern->by_row));
    FG_TRY(fg_require_shape("x", x, &b->shape, "of b"));
    FG_TRY(fg_check_same_type("x", x, "b", b));
    double *wide;
    fg_status status = read_widened(&wide, b);
    if (status == FG_OK)
        status = solve_on_host(lu, form, wide, x);
    fg_free(wide);
    return status;
}

fg_status fg_lu_solve(const fg_lu *lu, const fg_tensor *b, fg_tensor *x)
{
    return solve(lu, PLAIN, b, x);
}

fg_status fg_lu_solve_transposed(const fg_lu *lu, const fg_tensor *b, fg_tensor *x)
{
    return solve(lu, TRANSPOSED, b, x);
}

fg_status fg_lu_pull_back(const fg_lu *lu, const fg_tensor *cotangent, fg_tensor *adjoint)
{
    return solve(lu, TRANSPOSED | UNCHECKED, cotangent, adjoint);
}

fg_status fg_lu_rcond(const fg_lu *lu, double *rcond)
{
    FG_REQUIRE(lu);
    FG_REQUIRE(rcond);
    return fg_factors_rcond(lu->factors, true, rcond);
}
