/* Structure: components, tables and rows inside a callback.
 *
 * How a callback uses an input says what the input is. Axes that fg_at() and fg_take() consume are
 * removed before the inputs broadcast, and row operations work along the last axis that is left.
 * Builders that need an input give NaN on plain numbers, and set the last error.
 *
 * An index or a label that is out of range reads and writes nothing: its item, or its row,
 * contributes zero. The call returns FG_ERR_INDEX with the first such position, having written its
 * outputs. On CUDA a later call returns it instead, as device.h describes. */
#ifndef FUSEGRAD_STRUCTURE_H
#define FUSEGRAD_STRUCTURE_H

#include <fusegrad/expr.h>
#include <fusegrad/tensor.h>

/** Component `k` of the last axis of an input, or of what fg_take() or fg_pack() gave. */
FG_API fg_expr fg_at(fg_expr e, int k);

/** Components 0 to n - 1. */
FG_API void fg_unpack(fg_expr e, int n, fg_expr *out);

/** A result with `n` components: its tensor has the items' shape, and then an axis of `n`. */
FG_API fg_expr fg_pack(int n, const fg_expr *components);

/* Small vectors, as arrays of expressions. `out` may be one of the operands. */
FG_API fg_expr fg_dot(int n, const fg_expr *a, const fg_expr *b);
FG_API fg_expr fg_norm(int n, const fg_expr *a); /**< Euclidean, with slope 0 at the origin */
FG_API void fg_cross(const fg_expr a[3], const fg_expr b[3], fg_expr out[3]);
FG_API void fg_matvec(int rows, int columns, const fg_expr *row_major_matrix, const fg_expr *vector,
                      fg_expr *out);

/**
 * What the first axis of the input `table` holds at `index`, counted from 0.
 *
 * Another fg_take() consumes the next axis, and fg_at(), before or after, the last. One axis may be
 * left: it holds the columns of a row, and the index then has the shape of a label. A computed
 * index is rounded toward zero. NaN is out of range, and so is an input that is not whole.
 */
FG_API fg_expr fg_take(fg_expr table, fg_expr index);

/** Interpolate a table of one or two axes. Positions past an edge are moved onto it. */
FG_API fg_expr fg_take_linear(fg_expr table, fg_expr x);
FG_API fg_expr fg_take_bilinear(fg_expr table, fg_expr y, fg_expr x);

/**
 * A read-only copy of the integer tensor `indices`, to pass as an input in its place.
 *
 * It also holds their order, so that the gradient of fg_take() need not sort them in each call.
 */
FG_API fg_status fg_index_plan(fg_tensor **out, fg_tensor *indices);

/* Reductions along the last axis. Ties for the maximum or minimum share its slope evenly. */
FG_API fg_expr fg_row_sum(fg_expr e);
FG_API fg_expr fg_row_mean(fg_expr e);
FG_API fg_expr fg_row_max(fg_expr e);
FG_API fg_expr fg_row_min(fg_expr e);
FG_API fg_expr fg_row_logsumexp(fg_expr e);

/* The column of the maximum or minimum, as an exact integer, or -1 if there are no columns. The
 * first of any ties gives it, and a NaN wins. */
FG_API fg_expr fg_row_argmax(fg_expr e);
FG_API fg_expr fg_row_argmin(fg_expr e);

/** `e` in the column that `label` names. Labels have the shape of the rows, without the columns. */
FG_API fg_expr fg_row_pick(fg_expr e, fg_expr label);

/* Integers: the item's place in its row, and the number of columns. Pass any input. What is
 * compared with the column is a label. */
FG_API fg_expr fg_column(fg_expr input);
FG_API fg_expr fg_row_length(fg_expr input);

/**
 * `weight * loss`, as the callback's result. FG_MEAN then divides by the sum of the weights, unless
 * that is 0. The weight has a slope too. One of 0 masks its loss, even a NaN or one with a bad
 * label.
 */
FG_API fg_expr fg_weighted(fg_expr loss, fg_expr weight);

#ifndef __cplusplus
#define fg_take(a, b) fg_take(FG_EXPR(a), FG_EXPR(b))
#define fg_take_linear(a, b) fg_take_linear(FG_EXPR(a), FG_EXPR(b))
#define fg_take_bilinear(a, b, c) fg_take_bilinear(FG_EXPR(a), FG_EXPR(b), FG_EXPR(c))
#define fg_row_pick(a, b) fg_row_pick(FG_EXPR(a), FG_EXPR(b))
#define fg_weighted(a, b) fg_weighted(FG_EXPR(a), FG_EXPR(b))
#endif

#endif
