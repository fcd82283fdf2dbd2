#ifndef FG_RUNTIME_TENSOR_H
#define FG_RUNTIME_TENSOR_H

#include "src/runtime/device.h"
#include "src/runtime/shape.h"

/* Only `references` and `number` change after creation. */
struct fg_tensor {
    fg_device *device; /* NULL for a number */
    char *data;
    double number;
    uintptr_t low, high; /* it lies within these addresses, which are equal if it is empty */
    int64_t size;
    fg_dtype dtype;
    bool may_overlap_itself;
    bool is_read_only; /* an index plan, or a view of one */
    bool is_supplied;  /* by a pre-written kernel: it has a shape but no memory */
    fg_order order;    /* of an index plan */
    fg_shape shape;
    int64_t strides[FG_MAX_RANK];

    atomic_int references;
    void *allocation; /* which this tensor releases */
    fg_tensor *owner; /* of a view's memory */
};

/* A row-major tensor in the caller's own variable, which need last only until a step is bound. */
fg_status fg_tensor_transient(fg_tensor *out, fg_device *device, fg_dtype dtype,
                              const fg_shape *shape, void *data);

/* A transient copy of a tensor's description, to be changed. */
fg_tensor fg_tensor_alias(const fg_tensor *tensor);

static inline bool fg_is_transient(const fg_tensor *tensor)
{
    return tensor->references == 0;
}

fg_tensor *fg_tensor_retain(fg_tensor *tensor);

/* Row-major, with no gaps. */
bool fg_tensor_is_packed(const fg_tensor *t);

/* The same elements at the same indices. */
bool fg_tensors_coincide(const fg_tensor *a, const fg_tensor *b);

/* Whether two tensors whose ranges of addresses meet really share a byte. Interleaved views, such
 * as two columns of a matrix, do not. A layout too tangled to decide quickly counts as sharing. */
bool fg_tensors_overlap(const fg_tensor *a, const fg_tensor *b);

/* False only if every index has an element of its own. */
bool fg_tensor_may_overlap_itself(const fg_tensor *tensor);

#endif
