/* Small vectors and matrices, as arrays of expressions. */
#include "jit/ir/graph.h"

#include <fusegrad/structure.h>

#include <string.h>

fg_expr fg_dot(int n, const fg_expr *a, const fg_expr *b)
{
    if (n < 0 || (n > 0 && (!a || !b)))
        return fg_graph_refuse(NULL, "a vector needs a count of 0 or more, and that many entries");
    fg_expr sum = n > 0 ? fg_mul(a[0], b[0]) : fg_const(0);
    for (int k = 1; k < n; k++)
        sum = fg_add(sum, fg_mul(a[k], b[k]));
    return sum;
}

/* A vector whose squares could leave the range is scaled by a power of two, which is exact. */
fg_expr fg_norm(int n, const fg_expr *a)
{
    if (n <= 0 || !a)
        return fg_dot(n, a, a);
    fg_expr size = fg_abs(a[0]);
    for (int k = 1; k < n; k++)
        size = fg_add(size, fg_abs(a[k]));

    fg_graph *graph = fg_graph_of(1, &size);
    const fg_expr is_large = fg_gt(size, fg_by_type(graph, 0x1p500, 0x1p55));
    const fg_expr is_small =
        fg_and(fg_lt(size, fg_by_type(graph, 0x1p-500, 0x1p-55)), fg_gt(size, 0));
    const fg_expr up = fg_by_type(graph, 0x1p600, 0x1p90),
                  down = fg_by_type(graph, 0x1p-600, 0x1p-90);
    const fg_expr scale = fg_where(is_large, down, fg_where(is_small, up, 1));
    fg_expr squares = fg_const(-0.0);
    for (int k = 0; k < n; k++) {
        const fg_expr scaled = fg_mul(a[k], scale);
        squares = fg_add(squares, fg_mul(scaled, scaled));
    }
    return fg_mul(FG_APPLY(LENGTH, squares), fg_where(is_large, up, fg_where(is_small, down, 1)));
}

void fg_cross(const fg_expr a[3], const fg_expr b[3], fg_expr out[3])
{
    if (!out || !a || !b) {
        fg_graph_refuse(NULL, "fg_cross() needs three arrays");
        return;
    }
    fg_expr product[3];
    for (int k = 0; k < 3; k++) {
        const int i = (k + 1) % 3, j = (k + 2) % 3;
        product[k] = fg_sub(fg_mul(a[i], b[j]), fg_mul(a[j], b[i]));
    }
    memcpy(out, product, sizeof product);
}

void fg_matvec(int rows, int columns, const fg_expr *row_major_matrix, const fg_expr *vector,
               fg_expr *out)
{
    fg_expr product[FG_MAX_COMPONENTS];
    if (rows < 1 || !out || !row_major_matrix) {
        fg_graph_refuse(NULL, "fg_matvec() needs its arrays, and at least one row");
        return;
    }
    if (rows > FG_MAX_COMPONENTS) {
        fg_graph_exceed(NULL, "fg_matvec() has rows past the limit of FG_MAX_COMPONENTS");
        return;
    }
    for (ptrdiff_t i = 0; i < rows; i++)
        product[i] = fg_dot(columns, row_major_matrix + i * columns, vector);
    memcpy(out, product, (size_t)rows * sizeof *out);
}
