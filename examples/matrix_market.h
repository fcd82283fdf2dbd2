/* Reading a real matrix from a Matrix Market coordinate file. */
#ifndef FG_EXAMPLES_MATRIX_MARKET_H
#define FG_EXAMPLES_MATRIX_MARKET_H

#include <stdint.h>

/* Indices count from 0. Entries are ordered by row and then column, with one at each place. */
typedef struct triplets {
    int64_t n_rows, n_columns, count;
    int32_t *rows, *columns;
    double *values;
} triplets;

/* Mirrors a symmetric matrix, and sums repeated entries. A bad file ends the program. */
triplets read_matrix_market(const char *path);
void free_triplets(triplets *t);

#endif
