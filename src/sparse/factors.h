/* LU factors on the host: by fronts where the diagonal will do as the pivots, and else by KLU. That
 * reads columns where we keep rows, so it factors Aᵀ. */
#ifndef FG_SPARSE_FACTORS_H
#define FG_SPARSE_FACTORS_H

#include "src/sparse/fronts.h"
#include "src/sparse/pattern.h"

#include <suitesparse/klu.h>

#include <pthread.h>
#include <stdatomic.h>

/* fmax() is a call. */
static inline void fg_raise_to(double *largest, double size)
{
    *largest = size > *largest ? size : *largest;
}

/* What all matrices of one pattern share. Entries at the same place are merged into one slot. */
typedef struct fg_structure {
    int32_t n, n_entries;
    int32_t *starts, *columns; /* of the slots, by row */
    int32_t *slots;            /* of the entries */
    klu_symbolic *ordering;
    fg_fronts *fronts; /* NULL where they would not pay */
} fg_structure;

/* Fills in a structure that has its sizes. fg_structure_free() follows even a failure. */
fg_status fg_structure_analyze(fg_structure *s, const int32_t *rows, const int32_t *columns);
void fg_structure_free(fg_structure *s);

/* Of R·A·C, whose scales are powers of two that bring each row and column to about 1. */
typedef struct fg_factors {
    const fg_structure *structure;
    atomic_int references;
    fg_ldu *ldu; /* or else: */
    klu_numeric *numeric;
    pthread_mutex_t lock; /* since both solve in the factors' own scratch memory */
    double *row_scales, *column_scales;
    double values[]; /* scaled, and by slot */
} fg_factors;

/* Trades a reference to earlier factors, or NULL, for one to those of `values`, which has one for
 * each entry. Their memory is reused if nothing else holds them. A failure leaves NULL. */
fg_status fg_factors_renew(fg_factors **factors, const fg_structure *s, const double *values);
void fg_factors_free(fg_factors *f);

/* Sets the values and the scales. Balancing first takes longer, and favours small entries. */
fg_status fg_factors_scale(fg_factors *f, const double *values, bool balances);

/* In place, for the scaled matrix, with one column after another in `x`. */
void fg_factors_substitute(fg_factors *f, bool is_transposed, int n_columns, double *x);

/* In place, for the matrix as it was given, on a row-major array. */
fg_status fg_factors_solve(fg_factors *f, bool is_transposed, int64_t width, double *x);

/* Of the matrix as it was given, or as it is scaled. */
fg_status fg_factors_rcond(fg_factors *f, bool as_given, double *rcond);

/* An order of elimination that keeps the factors sparse. */

/* As KLU's user_order: fills `order` for a square block in compressed form, and gives the expected
 * entries of L, or 0 if memory ran out. */
int fg_order_block(int n, int *starts, int *indices, int *order, klu_common *common);

/* The gradient of a solve. */

/* As fg_lu_solve_transposed(), but what is not finite passes through, for a scaler to find. */
fg_status fg_lu_pull_back(const fg_lu *lu, const fg_tensor *cotangent, fg_tensor *adjoint);

#endif
