/* Softmax and its logarithm, along the last axis.
 *
 * A call's tensors share one shape, and may have any strides and floating types. The output may be
 * exactly an input. An entry of -inf is masked: a row of them gives 0, or -inf as a logarithm, and
 * zero gradients. Entries of +inf share their row evenly, and a NaN spoils only its own row. */
#ifndef FUSEGRAD_SOFTMAX_H
#define FUSEGRAD_SOFTMAX_H

#include <fusegrad/call.h>

FG_API fg_status fg_softmax(fg_tensor *input, fg_tensor *output, const fg_options *options);
FG_API fg_status fg_log_softmax(fg_tensor *input, fg_tensor *output, const fg_options *options);

/** y * (dy - sum(y * dy)) for the saved `output` y. Where y is 0, the `cotangent` dy is ignored. */
FG_API fg_status fg_softmax_vjp(fg_tensor *output, fg_tensor *cotangent, fg_tensor *grad,
                                const fg_options *options);

/** dy - exp(y) * sum(dy), for the saved `output` y and the `cotangent` dy. */
FG_API fg_status fg_log_softmax_vjp(fg_tensor *output, fg_tensor *cotangent, fg_tensor *grad,
                                    const fg_options *options);

FG_API fg_status fg_prepare_softmax(fg_call **out, fg_tensor *input, fg_tensor *output,
                                    const fg_options *options);
FG_API fg_status fg_prepare_log_softmax(fg_call **out, fg_tensor *input, fg_tensor *output,
                                        const fg_options *options);
FG_API fg_status fg_prepare_softmax_vjp(fg_call **out, fg_tensor *output, fg_tensor *cotangent,
                                        fg_tensor *grad, const fg_options *options);
FG_API fg_status fg_prepare_log_softmax_vjp(fg_call **out, fg_tensor *output, fg_tensor *cotangent,
                                            fg_tensor *grad, const fg_options *options);

#endif
