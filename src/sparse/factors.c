#include "src/sparse/factors.h"

#include "src/base/base.h"
#include "src/sparse/pattern.h"

#include <math.h>

/* The diagonal is the pivot if it is this share of the best, since the ordering counts on it. */
static const double DIAGONAL_SHARE = 0.01;

/* Entries start near 1. Past the first, only the best pivots will do; below the second, the matrix
 * may be singular. */
static const double GROWN_PIVOT = 1e6, SUSPECT_PIVOT = 1e-6;

/* Rounding leaves an exactly singular matrix up to about half of this. */
static const double SINGULAR_RCOND = 0x1p-47;

/* Fronts ignore the block triangular form. They may take this many times the entries for that. */
static const double MOST_FILL = 2;

static klu_common settings(void)
{
    klu_common common;
    klu_defaults(&common);
    common.ordering = 3;
    common.user_order = fg_order_block;
    common.scale = 0;
    common.tol = DIAGONAL_SHARE;
    return common;
}

static fg_status failure(const klu_common *common)
{
    if (common->status == KLU_SINGULAR)
        return FG_FAIL(FG_ERR_SINGULAR, "the matrix is singular: row %d is left with no pivot",
                       common->singular_col);
    if (common->status == KLU_TOO_LARGE)
        return FG_FAIL(FG_ERR_LIMIT, "the factors are too large for 32-bit indices");
    return FG_FAIL(FG_ERR_NOMEM, "out of memory for the factors");
}

/* Structures */

static void merge_entries(fg_structure *s, const int32_t *rows, const int32_t *columns,
                          int32_t *order)
{
    fg_group_by_key(s->slots, s->starts, s->n, s->n_entries, columns, NULL);
    fg_group_by_key(order, s->starts, s->n, s->n_entries, rows, s->slots);
    for (int32_t row = 0, k = 0, count = 0; row <= s->n; row++) {
        s->starts[row] = count;
        for (; k < s->n_entries && rows[order[k]] == row; k++) {
            if (count == s->starts[row] || s->columns[count - 1] != columns[order[k]])
                s->columns[count++] = columns[order[k]];
            s->slots[order[k]] = count - 1;
        }
    }
}

fg_status fg_structure_analyze(fg_structure *s, const int32_t *rows, const int32_t *columns)
{
    s->starts = fg_allocate((size_t)s->n + 1, sizeof *s->starts);
    s->columns = fg_allocate((size_t)s->n_entries, sizeof *s->columns);
    s->slots = fg_allocate((size_t)s->n_entries, sizeof *s->slots);
    if (!s->starts || !s->columns || !s->slots)
        return FG_ERR_NOMEM;
    int32_t *order = fg_allocate((size_t)s->n_entries, sizeof *order);
    if (!order)
        return FG_ERR_NOMEM;
    merge_entries(s, rows, columns, order);
    fg_free(order);

    klu_common common = settings();
    s->ordering = klu_analyze(s->n, s->starts, s->columns, &common);
    if (!s->ordering)
        return s->n == 0 ? FG_OK : failure(&common);
    return fg_fronts_plan(&s->fronts, s->n, s->starts, s->columns, s->ordering->Q, s->ordering->P,
                          MOST_FILL * s->ordering->lnz);
}

void fg_structure_free(fg_structure *s)
{
    klu_common common = settings();
    klu_free_symbolic(&s->ordering, &common);
    fg_fronts_free(s->fronts);
    fg_free(s->starts);
    fg_free(s->columns);
    fg_free(s->slots);
}

/* Factors */

static bool has_grown(const klu_numeric *numeric)
{
    const double *pivots = numeric->Udiag;
    bool has = false;
    for (int k = 0; k < numeric->n; k++)
        has |= !(fabs(pivots[k]) < GROWN_PIVOT);
    return has;
}

static fg_status search_for_pivots(fg_factors *f)
{
    const fg_structure *s = f->structure;
    klu_common common = settings();
    f->numeric = klu_factor(s->starts, s->columns, f->values, s->ordering, &common);
    if (f->numeric ? has_grown(f->numeric) : common.status == KLU_SINGULAR) {
        klu_free_numeric(&f->numeric, &common);
        common.tol = 1;
        f->numeric = klu_factor(s->starts, s->columns, f->values, s->ordering, &common);
    }
    return f->numeric ? FG_OK : failure(&common);
}

/* Rounding seldom leaves a singular matrix a pivot of exactly 0. */
static fg_status check_rank(fg_factors *f)
{
    const double *pivots = f->numeric->Udiag;
    double rcond = 1;
    int least = 0;
    for (int k = 0; k < f->numeric->n; k++)
        least = fabs(pivots[k]) < fabs(pivots[least]) ? k : least;
    if (fabs(pivots[least]) < SUSPECT_PIVOT)
        FG_TRY(fg_factors_rcond(f, false, &rcond));
    if (rcond >= SINGULAR_RCOND)
        return FG_OK;
    return FG_FAIL(FG_ERR_SINGULAR,
                   "the matrix is singular to the precision of f64: row %d depends on others, and "
                   "the reciprocal condition after scaling is %.1e",
                   f->structure->ordering->Q[least], rcond);
}

static fg_status create(fg_factors **out, const fg_structure *s)
{
    const size_t count = (size_t)s->starts[s->n] + 2 * (size_t)s->n;
    fg_factors *f = *out = fg_allocate(1, sizeof *f + count * sizeof *f->values);
    if (!f)
        return FG_ERR_NOMEM;
    f->structure = s;
    f->references = 1;
    f->row_scales = f->values + s->starts[s->n];
    f->column_scales = f->row_scales + s->n;
    pthread_mutex_init(&f->lock, NULL);
    return FG_OK;
}

static fg_status factor(fg_factors *f, const double *values, bool balances)
{
    klu_common common = settings();
    klu_free_numeric(&f->numeric, &common);
    FG_TRY(fg_factors_scale(f, values, balances));
    if (f->structure->fronts)
        FG_TRY(fg_ldu_renew(&f->ldu, f->structure->fronts, f->values,
                            (fg_pivot_limits){SUSPECT_PIVOT, GROWN_PIVOT, DIAGONAL_SHARE}));
    if (f->ldu)
        return FG_OK;
    FG_TRY(search_for_pivots(f));
    return check_rank(f);
}

fg_status fg_factors_renew(fg_factors **factors, const fg_structure *s, const double *values)
{
    if (!*factors || (*factors)->references > 1) {
        fg_factors_free(*factors);
        FG_TRY(create(factors, s));
    }
    fg_status status = s->n > 0 ? factor(*factors, values, false) : FG_OK;
    if (status == FG_ERR_SINGULAR) /* which may be the fault of an unknown's units */
        status = factor(*factors, values, true);
    if (status != FG_OK) {
        fg_factors_free(*factors);
        *factors = NULL;
    }
    return status;
}

void fg_factors_free(fg_factors *f)
{
    if (!f || --f->references > 0)
        return;
    klu_common common = settings();
    klu_free_numeric(&f->numeric, &common);
    fg_ldu_free(f->ldu);
    pthread_mutex_destroy(&f->lock);
    fg_free(f);
}

void fg_factors_substitute(fg_factors *f, bool is_transposed, int n_columns, double *x)
{
    const fg_structure *s = f->structure;
    klu_common common = settings();
    pthread_mutex_lock(&f->lock);
    for (int64_t column = 0; f->ldu && column < n_columns; column++)
        fg_ldu_solve(f->ldu, is_transposed, x + column * s->n);
    if (f->numeric)
        (is_transposed ? klu_solve : klu_tsolve)(s->ordering, f->numeric, s->n, n_columns, x,
                                                 &common);
    pthread_mutex_unlock(&f->lock);
}
