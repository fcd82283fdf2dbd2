/* Tensors as the library sees them: their fields, their descriptions, and their overlaps. */
#ifndef FG_TENSOR_TENSOR_H
#define FG_TENSOR_TENSOR_H

#include "src/runtime/device/device.h"
#include "src/tensor/shape.h"

typedef _Atomic uint64_t fg_version_count;

/* When the computation of a gradient began: see src/runtime/call/fault_stamp.h. */
typedef struct fg_fault_stamp {
    enum { FG_FAULT_STAMP_UNKNOWN, FG_FAULT_STAMP_LOSS, FG_FAULT_STAMP_TAPE } kind;
    int64_t faults;
    uint64_t version;
} fg_fault_stamp;

/* Only a number's value, the counts, the gradient, the stamp and the two atomic flags change after
 * creation. */
struct fg_tensor {
    fg_device *device; /* A number has none. */
    char *data;
    union {
        double number;
        int64_t integer; /* A number of type FG_I64 has this instead. */
    };
    uintptr_t low, high; /* It lies between these addresses, which are equal if it is empty. */
    int64_t size;
    fg_dtype dtype;
    bool may_overlap_itself;
    bool is_read_only; /* It is an index plan, memory that was lent read-only, or a view of one. */
    bool is_supplied;  /* It has no memory, and stands for a pre-written kernel's registers. */
    fg_order order;    /* Only an index plan has this. */
    fg_shape shape;
    int64_t strides[FG_MAX_RANK];
    fg_version_count *version; /* This is its own `writes` or its owner's. Scratch has none. */

    atomic_int references;
    fg_version_count writes;
    void (*release)(const fg_tensor *t); /* This frees its memory, if that is its own. */
    void *loan;             /* If the memory is another library's, `release` gives this back. */
    fg_tensor *owner;       /* A view's memory belongs to this tensor. */
    atomic_bool is_exposed; /* Other code has the address of its memory, for any stream. */
    atomic_bool is_ready;   /* The device is known to have allocated and cleared its memory. */
    const void *lender;     /* If it came from an arena, this is that arena. */
    fg_tensor *gradient;    /* A parameter has this, which is stale unless `has_gradient` is set. */
    /* The gradient is multiplied by this optimizer's loss scale. It is NULL for no scale, and the
     * tensor itself for a mixture of scales. */
    const void *scaler;
    bool has_gradient;
    fg_fault_stamp stamp; /* Only a tensor that is itself a gradient has this. */
};

/* A transient tensor is a description in the caller's own variable. It has no reference count, and
 * need last only until a step is bound. */

/* Describes row-major memory. */
fg_status fg_tensor_transient(fg_tensor *out, fg_device *device, fg_dtype dtype,
                              const fg_shape *shape, void *data);

/* These do as the public views do. */
fg_status fg_tensor_transient_view(fg_tensor *out, fg_tensor *base, int64_t offset, int rank,
                                   const int64_t *shape, const int64_t *strides);
fg_status fg_tensor_transient_slice(fg_tensor *out, fg_tensor *base, int axis, int64_t start,
                                    int64_t length);
fg_status fg_tensor_transient_transpose(fg_tensor *out, fg_tensor *base, int axis_a, int axis_b);

/* Makes a number that lasts to the end of the enclosing block. */
#define FG_NUMBER(value) (&(fg_tensor){.number = (value), .size = 1, .dtype = FG_F64})

/* The value of a number of either type. */
static inline double fg_number_of(const fg_tensor *number)
{
    return number->dtype == FG_I64 ? (double)number->integer : number->number;
}

/* Makes a transient tensor a lasting one, in memory from fg_allocate(). */
void fg_tensor_settle(fg_tensor *handle, const fg_tensor *description);

/* Undoes that when the last reference goes, but leaves its hold on the owner. */
void fg_tensor_vacate(fg_tensor *handle);

/* Gives a transient copy of a tensor's description, for the caller to change. */
fg_tensor fg_tensor_alias(const fg_tensor *tensor);

static inline bool fg_is_transient(const fg_tensor *tensor)
{
    return tensor->references == 0;
}

/* Lasting tensors */

static inline bool fg_is_view(const fg_tensor *tensor)
{
    return tensor->version != &tensor->writes;
}

/* Any change will do, so a write that races with another needs no atomic addition. */
static inline void fg_note_write(fg_version_count *version)
{
    atomic_store_explicit(version, atomic_load_explicit(version, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

fg_tensor *fg_tensor_retain(fg_tensor *tensor);

/* Notes that other code is about to get the tensor's address. Gives the owner of its memory. */
fg_tensor *fg_tensor_expose(fg_tensor *tensor);

/* Does as fg_tensor_write(), but leaves an earlier call's bad index for a later call to report. */
fg_status fg_tensor_upload(fg_tensor *tensor, const void *data, size_t bytes);

/* Layouts and overlaps */

/* Whether it is row-major, with no gaps. */
bool fg_tensor_is_packed(const fg_tensor *t);

/* Whether the two have the same elements at the same indices. */
bool fg_tensors_coincide(const fg_tensor *a, const fg_tensor *b);

/* Whether two tensors whose ranges of addresses meet really share a byte. Interleaved views, such
 * as two columns of a matrix, do not. A layout too tangled to decide quickly counts as sharing. */
bool fg_tensors_overlap(const fg_tensor *a, const fg_tensor *b);

/* This is false only if every index has an element of its own. */
bool fg_tensor_may_overlap_itself(const fg_tensor *tensor);

#endif
