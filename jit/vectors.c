/* Small vectors and matrices, as arrays of expressions. */
#include "jit/graph.h"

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

fg_expr fg_norm(int n, const fg_expr *a)
{
    const fg_expr square = fg_dot(n, a, a);
    return fg_where(fg_eq(square, 0), 0, fg_sqrt(square));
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
