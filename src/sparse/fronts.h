/* Elimination by dense fronts, for matrices whose diagonal will do as the pivots.
 *
 * With the pivots known, the pattern of A + Aᵀ says beforehand where the factors have entries. A
 * run of pivots whose rows have nearly the same columns is a front: a small dense matrix, which
 * eliminates those and leaves the remainder to be added into its parent. */
#ifndef FG_SPARSE_FRONTS_H
#define FG_SPARSE_FRONTS_H

#include <fusegrad/base.h>

enum { FG_NO_FRONT = -1 };

typedef struct fg_front {
    int32_t first, n_pivots, size;
    int32_t child, sibling; /* the latest child, and the parent's child before this one */
    int32_t *lines;         /* rising; its own pivots come first */
    int64_t factors;        /* where it starts in each triangle */
    int64_t remainder;      /* where that waits, on a stack */
} fg_front;

/* Follows from a pattern and an order. A line is a pivot's row or column, by the pivot's number. */
typedef struct fg_fronts {
    int32_t n, count, largest;
    int64_t triangle_size, stack_size;
    fg_front *fronts; /* children come before their parent */
    int32_t *lines;

    int32_t *rows, *columns;           /* of the matrix, for each line */
    int32_t *slot_rows, *slot_columns; /* the lines of each slot */
    int32_t *slots, *slot_starts;      /* by the earlier of their two lines */
} fg_fronts;

/* For a matrix in compressed rows, with pivot k at `pivot_rows[k]` and `pivot_columns[k]`. Gives
 * NULL if a triangle would have over `most_entries`. */
fg_status fg_fronts_plan(fg_fronts **out, int32_t n, const int32_t *starts, const int32_t *columns,
                         const int32_t *pivot_rows, const int32_t *pivot_columns,
                         double most_entries);
void fg_fronts_free(fg_fronts *plan);

/* L·D·U, with ones on the diagonals of L and U. */
typedef struct fg_ldu fg_ldu;

typedef struct fg_pivot_limits {
    double least, greatest;
    double share; /* of any other entry in its row */
} fg_pivot_limits;

/* Reuses `*ldu` unless that is NULL. It is NULL afterwards if a pivot is outside the limits. */
fg_status fg_ldu_renew(fg_ldu **ldu, const fg_fronts *plan, const double *values,
                       fg_pivot_limits limits);
void fg_ldu_free(fg_ldu *ldu);

/* In place, through the factors' own scratch memory. */
void fg_ldu_solve(fg_ldu *ldu, bool is_transposed, double *x);

#endif
