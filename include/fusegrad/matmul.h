/* Matrix products, with a traced epilogue.
 *
 * `a` is [..., M, K] and `b` is [..., K, N]. The leading axes broadcast, and an operand of one axis
 * is a vector, as in NumPy. Tensors may have any strides, so pass fg_tensor_transpose() of a matrix
 * that is stored the other way round. They may be f32, f64, f16 and bf16 in any mixture: sums are
 * in f64 if any tensor is, else in f32. What call.h says of caching and of bits holds here too. */
#ifndef FUSEGRAD_MATMUL_H
#define FUSEGRAD_MATMUL_H

#include <fusegrad/call.h>

/** What becomes of each element of a product before it is stored. Start from FG_EPILOGUE_INIT. */
typedef struct fg_epilogue {
    uint32_t size;

    /** Takes the element and then `inputs`, and gives one value. It has no row operations. */
    const fg_function *f;

    /** These broadcast to the product's shape, or are tables. The output may be one of them. */
    int n_inputs;
    fg_tensor *const *inputs;

    /** Optional: fg_matmul() saves the product here, so that fg_matmul_vjp() need not repeat it. */
    fg_tensor *product;
} fg_epilogue;

/* clang-format off */
#define FG_EPILOGUE_INIT(f, n_inputs, inputs) {sizeof(fg_epilogue), (f), (n_inputs), (inputs), NULL}
/* clang-format on */

/** output = a·b, passed through `epilogue` unless that is NULL. */
FG_API fg_status fg_matmul(fg_tensor *a, fg_tensor *b, const fg_epilogue *epilogue,
                           fg_tensor *output, const fg_options *options);

/**
 * The gradients of the sum of `cotangent * output`, where `cotangent` has the output's shape.
 *
 * Each has the shape of what it belongs to, and is summed over the axes along which that was
 * broadcast. `grads` has an entry for each of the epilogue's inputs. What is NULL is not computed.
 */
FG_API fg_status fg_matmul_vjp(fg_tensor *a, fg_tensor *b, const fg_epilogue *epilogue,
                               fg_tensor *cotangent, fg_tensor *grad_a, fg_tensor *grad_b,
                               fg_tensor *const *grads, const fg_options *options);

FG_API fg_status fg_prepare_matmul(fg_call **out, fg_tensor *a, fg_tensor *b,
                                   const fg_epilogue *epilogue, fg_tensor *output,
                                   const fg_options *options);
FG_API fg_status fg_prepare_matmul_vjp(fg_call **out, fg_tensor *a, fg_tensor *b,
                                       const fg_epilogue *epilogue, fg_tensor *cotangent,
                                       fg_tensor *grad_a, fg_tensor *grad_b,
                                       fg_tensor *const *grads, const fg_options *options);

#endif
