/* Sparse matrices for tests, on the tape rig's device. clear_matrices() frees them and that rig. */
#ifndef FG_TESTS_SPARSE_MATRICES_H
#define FG_TESTS_SPARSE_MATRICES_H

#include "tests/autograd/rig.h"

#define INDICES(...) ((const int32_t[]){__VA_ARGS__})

typedef struct matrix {
    int n_rows, n_columns, count;
    int32_t *rows, *columns;
    fg_pattern *pattern;
} matrix;

matrix *new_matrix(int n_rows, int n_columns, int capacity);
void add_entry(matrix *m, int row, int column);
fg_pattern *pattern_of(matrix *m);

/* With every entry, row by row. */
matrix *full_matrix(int n_rows, int n_columns);

/* A·x or Aᵀ·x, by the definition. */
double *plain_product(const matrix *m, bool is_transposed, const fg_tensor *values,
                      const fg_tensor *x);

void clear_matrices(void);

#endif
