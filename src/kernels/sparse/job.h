/* One sparse product, as the host and the kernels both see it. */
#ifndef FG_KERNELS_SPARSE_JOB_H
#define FG_KERNELS_SPARSE_JOB_H

enum { FG_LONG_LINE = 512 }; /* A line of at least this many entries is long. */

/* A pattern's entries, grouped by row or by column. */
typedef struct fg_lines {
    const int *starts;
    const int *others;  /* Each entry has its index along its line here. */
    const int *sources; /* This has its place among the values, unless that is its own. */
    const int *long_lines;

    /* On a regular grid, most lines are the one before moved along by one, and the indices of the
     * first such line serve them all. This has that for each line, or is NULL if few are so. */
    const int *models;
    int count, n_long;
} fg_lines;

typedef struct fg_dense {
    void *data;
    long long row_stride, column_stride; /* They count elements. */
} fg_dense;

/* A product: result[line] is the sum of left[source] * right[other].
 * A gradient: result[k] is sign * left[rows[k]] · right[columns[k]]. */
typedef struct fg_sparse_job {
    fg_dense left, right, result;
    long long n_entries, width;
    int is_gradient, sign;
    fg_lines lines;
    const int *rows, *columns;
} fg_sparse_job;

#endif
