/* What the tape's sparse operations share. They are registered as a user's would be. */
#ifndef FG_SPARSE_OPERATIONS_H
#define FG_SPARSE_OPERATIONS_H

#include "src/sparse/pattern.h"

#include <fusegrad/operation.h>

typedef struct fg_sparse_attributes {
    fg_pattern *pattern;
    fg_lu *lu; /* that a solve leaves for its vjp */
} fg_sparse_attributes;

#define FG_SPARSE_OPERATION(own_name, ...)                                                         \
    {                                                                                              \
        sizeof(fg_operation), own_name, 2, sizeof(fg_sparse_attributes),                           \
            .retain = fg_sparse_retain, .takes_strides = true, __VA_ARGS__                         \
    }

void fg_sparse_retain(void *attributes);
void fg_sparse_release(void *attributes);

static inline fg_pattern *fg_pattern_of(const fg_op_call *call)
{
    return ((const fg_sparse_attributes *)call->attributes)->pattern;
}

/* Registers the operation at its first use. */
fg_var fg_sparse_apply(const fg_operation *operation, fg_pattern *pattern, fg_var a, fg_var b);

#endif
