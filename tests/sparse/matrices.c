#include "matrices.h"

static matrix made[64];
static int n_made;

matrix *new_matrix(int n_rows, int n_columns, int capacity)
{
    ck_assert_int_lt(n_made, COUNT(made));
    made[n_made] =
        (matrix){n_rows, n_columns, 0, (int32_t *)zeros(capacity), (int32_t *)zeros(capacity)};
    return &made[n_made++];
}

void add_entry(matrix *m, int row, int column)
{
    m->rows[m->count] = row;
    m->columns[m->count++] = column;
}

fg_pattern *pattern_of(matrix *m)
{
    if (!m->pattern)
        ASSERT_OK(fg_pattern_from_triplets(&m->pattern, device, m->n_rows, m->n_columns, m->count,
                                           m->rows, m->columns));
    return m->pattern;
}

matrix *full_matrix(int n_rows, int n_columns)
{
    matrix *m = new_matrix(n_rows, n_columns, n_rows * n_columns);
    for (int k = 0; k < n_rows * n_columns; k++)
        add_entry(m, k / n_columns, k % n_columns);
    return m;
}

double *plain_product(const matrix *m, bool is_transposed, const fg_tensor *values,
                      const fg_tensor *x)
{
    const int64_t width = fg_tensor_rank(x) == 2 ? fg_tensor_shape(x)[1] : 1;
    const int32_t *to = is_transposed ? m->columns : m->rows;
    const int32_t *from = is_transposed ? m->rows : m->columns;
    const double *a = values_of(values), *dense = values_of(x);
    double *product = zeros((is_transposed ? m->n_columns : m->n_rows) * width);
    for (int k = 0; k < m->count; k++) {
        for (int64_t j = 0; j < width; j++)
            product[to[k] * width + j] += a[k] * dense[from[k] * width + j];
    }
    return product;
}

void clear_matrices(void)
{
    while (n_made > 0)
        fg_pattern_free(made[--n_made].pattern);
    clear_tape_rig();
}
