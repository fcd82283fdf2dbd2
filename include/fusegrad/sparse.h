/* Sparse matrices: products and linear solves, on tensors and on a tape.
 *
 * A matrix is a pattern and a vector of `values`, one for each entry in the order that the pattern
 * was given in. Entries at the same place add up. A dense operand is [n] for one column or [n, k]
 * for several. A call's tensors may have any strides, and are all f32 or all f64. */
#ifndef FUSEGRAD_SPARSE_H
#define FUSEGRAD_SPARSE_H

#include <fusegrad/tape.h>

/** Where a matrix has entries. It never changes, and threads may share it. */
typedef struct fg_pattern fg_pattern;

/**
 * Row i has the entries from `row_starts[i]` up to `row_starts[i + 1]`, with columns in any order.
 *
 * The arrays are on the host, count from 0 and are copied. Each size must be below INT32_MAX.
 */
FG_API fg_status fg_pattern_from_csr(fg_pattern **out, fg_device *device, int64_t n_rows,
                                     int64_t n_columns, int64_t n_entries,
                                     const int32_t *row_starts, const int32_t *columns);

/** Likewise with entry k at `rows[k]` and `columns[k]`, in any order. */
FG_API fg_status fg_pattern_from_triplets(fg_pattern **out, fg_device *device, int64_t n_rows,
                                          int64_t n_columns, int64_t n_entries, const int32_t *rows,
                                          const int32_t *columns);

/** Tapes and factors keep it alive for as long as they need it. */
FG_API void fg_pattern_free(fg_pattern *pattern);

/* For NULL they give 0. */
FG_API int64_t fg_pattern_rows(const fg_pattern *pattern);
FG_API int64_t fg_pattern_columns(const fg_pattern *pattern);
FG_API int64_t fg_pattern_entries(const fg_pattern *pattern);

/* Products, of one launch each. As in any kernel, NaN and infinities pass through them. */

/** y = A·x */
FG_API fg_status fg_sparse_matmul(fg_pattern *pattern, fg_tensor *values, fg_tensor *x,
                                  fg_tensor *y, const fg_options *options);

/** y = Aᵀ·x */
FG_API fg_status fg_sparse_matmul_transposed(fg_pattern *pattern, fg_tensor *values, fg_tensor *x,
                                             fg_tensor *y, const fg_options *options);

/** grad[k] = u[row of k] · v[column of k], which is the gradient of uᵀ·A·v in the values. */
FG_API fg_status fg_sparse_values_grad(fg_pattern *pattern, fg_tensor *u, fg_tensor *v,
                                       fg_tensor *grad, const fg_options *options);

/* Solves. These run on the host, in f64, and wait for the device. */

/** The LU factors of a square matrix. They never change. Threads may share them, and take turns. */
typedef struct fg_lu fg_lu;

/**
 * Refuses a value that is not finite, and with FG_ERR_SINGULAR a matrix that it finds singular to
 * the precision of f64.
 *
 * The pattern keeps its ordering, and its latest factors for a call that has the same values.
 */
FG_API fg_status fg_lu_factor(fg_lu **out, fg_pattern *pattern, const fg_tensor *values);
FG_API void fg_lu_free(fg_lu *lu);

/** x = A⁻¹·b, or A⁻ᵀ·b. They may be one tensor. Either is refused if it is not finite. Their
 * type need not be that of the values. */
FG_API fg_status fg_lu_solve(const fg_lu *lu, const fg_tensor *b, fg_tensor *x);
FG_API fg_status fg_lu_solve_transposed(const fg_lu *lu, const fg_tensor *b, fg_tensor *x);

/** An estimate of 1 / (‖A‖₁·‖A⁻¹‖₁). It takes a few solves. */
FG_API fg_status fg_lu_rcond(const fg_lu *lu, double *rcond);

/* On a tape. All but the last have gradients in both variables. */
FG_API fg_var fg_var_sparse_matmul(fg_pattern *pattern, fg_var values, fg_var x);
FG_API fg_var fg_var_sparse_matmul_transposed(fg_pattern *pattern, fg_var values, fg_var x);
FG_API fg_var fg_var_sparse_solve(fg_pattern *pattern, fg_var values, fg_var b);
FG_API fg_var fg_var_sparse_values_grad(fg_pattern *pattern, fg_var u, fg_var v);

#endif
