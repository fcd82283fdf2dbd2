/* Custom operations, for what a traced function cannot express. Those of var.h are made this way.
 *
 * An operation is a few callbacks, which each take an fg_op_call. `infer` checks the inputs and
 * adds the outputs, a kernel fills those, and `vjp` fills the gradients. They may make any call on
 * the tensors, but must not write to inputs or cotangents, or use the tape. */
#ifndef FUSEGRAD_OPERATION_H
#define FUSEGRAD_OPERATION_H

#include <fusegrad/tape.h>

/** One use of an operation. The tape owns all that it points to. */
typedef struct fg_op_call {
    fg_device *device;
    const fg_options *options;
    void *user;       /**< the operation's */
    void *attributes; /**< this use's own copy, in which a kernel may leave things for `vjp` */

    int n_inputs, n_outputs;
    fg_tensor *const *inputs;
    fg_tensor *const *outputs;
    const bool *is_differentiated; /**< for each input: whether `vjp` may be asked for it */

    /* Only for `vjp`. At least one entry of each is not NULL. */
    fg_tensor *const *cotangents; /**< for each output, in its shape and type; NULL for zeros */
    fg_tensor *const *grads;      /**< for each input, to be overwritten; NULL if not wanted */
    bool cotangent_is_one;        /**< the only one is the 1 that fg_backward() starts from */
} fg_op_call;

typedef fg_status fg_op_callback(fg_op_call *call);

enum { FG_ANY_INPUTS = -1 }; /**< from 1 to FG_MAX_INPUTS */

/** Start from FG_OPERATION_INIT. */
typedef struct fg_operation {
    uint32_t size;
    const char *name; /**< those that start with "fg." are the library's */
    int n_inputs;
    size_t attribute_bytes;

    fg_op_callback *infer;

    /** For a device that has none of its own below. An operation that gives views needs none. */
    fg_op_callback *kernel;
    fg_op_callback *host_kernel; /**< for "cpu" and "interp" */
    fg_op_callback *cuda_kernel; /**< queues its work on fg_device_stream() */

    /** Optional. Without it, fg_backward() refuses to cross the operation. */
    fg_op_callback *vjp;

    /** Optional, for attributes that own something: as they are copied, and at the tape's reset. */
    void (*retain)(void *attributes);
    void (*release)(void *attributes);

    /** Unless this is set, every tensor is row-major, by a copy if need be, and none is a number.
     */
    bool takes_strides;

    void *user;
} fg_operation;

/* clang-format off */
#define FG_OPERATION_INIT \
    {sizeof(fg_operation), NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL}
/* clang-format on */

/** Copy an operation into the process's registry, for good. Its name must be new. Thread-safe. */
FG_API fg_status fg_operation_register(const fg_operation *operation);

FG_API bool fg_operation_exists(const char *name);

/** Run a registered operation, and give its first output. Any others are saved for its `vjp`. */
FG_API fg_var fg_var_apply(const char *name, int n_inputs, const fg_var *inputs,
                           const void *attributes, size_t attribute_bytes);

/** Likewise, giving the first `n_outputs`. */
FG_API void fg_var_apply_many(const char *name, int n_inputs, const fg_var *inputs,
                              const void *attributes, size_t attribute_bytes, int n_outputs,
                              fg_var *outputs);

/* For the callbacks. The tape puts the operation's name before what they give fg_fail(). */

/** In `infer`: add a row-major output, which holds anything at first. */
FG_API fg_status fg_op_add_output(fg_op_call *call, fg_dtype dtype, int rank, const int64_t *shape);

/** In `infer`: add an input, or what one of the next two gave, as an output. */
FG_API fg_status fg_op_add_tensor(fg_op_call *call, fg_tensor *tensor);

/* As fg_tensor_create() and fg_tensor_view(), from the tape's memory and not to be freed. They last
 * until the callback returns, unless it hands them on. Scratch holds anything at first. */
FG_API fg_status fg_op_scratch(fg_tensor **out, fg_op_call *call, fg_dtype dtype, int rank,
                               const int64_t *shape);
FG_API fg_status fg_op_view(fg_tensor **out, fg_op_call *call, fg_tensor *base, int64_t offset,
                            int rank, const int64_t *shape, const int64_t *strides);

/** In `vjp`: instead of filling `grads[input]`, give a tensor that holds it already. */
FG_API fg_status fg_op_set_gradient(fg_op_call *call, int input, fg_tensor *gradient);

#endif
