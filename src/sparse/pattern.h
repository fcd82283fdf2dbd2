#ifndef FG_SPARSE_PATTERN_H
#define FG_SPARSE_PATTERN_H

#include "src/kernels/sparse/job.h"
#include "src/tensor/tensor.h"

#include <fusegrad/sparse.h>

enum { FG_PATTERN_ARRAYS = 12 };

struct fg_pattern {
    fg_device *device;
    atomic_int references;
    int64_t n_entries;

    /* On the device. Having both groupings makes the transposed product a gather too. */
    const int32_t *rows, *columns;
    fg_lines by_row, by_column;
    int n_arrays;
    void *arrays[FG_PATTERN_ARRAYS];

    /* What factorizations keep. The library may be built without them. */
    pthread_mutex_t lock;
    struct fg_solver *solver;
    void (*free_solver)(struct fg_solver *);
};

fg_pattern *fg_pattern_retain(fg_pattern *pattern);

/* Sorts the positions in `order`, or else all, by their keys and otherwise as they were. `starts`
 * gets an entry for each key and one more. */
void fg_group_by_key(int32_t *grouped, int32_t *starts, int32_t n_keys, int32_t count,
                     const int32_t *keys, const int32_t *order);

/* These refuse a tensor that does not suit the matrix. A dense one has a row for each line. */
fg_status fg_check_values(const fg_pattern *pattern, const char *name, const fg_tensor *values);
fg_status fg_check_dense(const fg_pattern *pattern, const char *name, const fg_tensor *dense,
                         const fg_lines *lines);
fg_status fg_check_same_type(const char *name, const fg_tensor *t, const char *other_name,
                             const fg_tensor *other);

static inline int64_t fg_dense_width(const fg_tensor *dense)
{
    return dense->shape.rank == 2 ? dense->shape.extents[1] : 1;
}

/* That of `dense`, but with a row for each line. */
static inline fg_shape fg_dense_shape(const fg_tensor *dense, const fg_lines *lines)
{
    return (fg_shape){dense->shape.rank, {lines->count, fg_dense_width(dense)}};
}

/* As fg_sparse_values_grad(), times 1 or -1. */
fg_status fg_signed_values_grad(fg_pattern *pattern, int sign, fg_tensor *u, fg_tensor *v,
                                fg_tensor *grad, const fg_options *options);

#endif
