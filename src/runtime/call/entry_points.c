/* The public calls, each put as a request. With `out` they prepare it, and without they run it. */
#include "src/base/base.h"
#include "src/runtime/call/call.h"

fg_status fg_check_loss(const fg_function *f, fg_reduction reduction, int n_inputs)
{
    FG_TRY(fg_function_check_arity(f, n_inputs, 1));
    if (f->outputs[0].components)
        return FG_FAIL(FG_ERR_ARGUMENT, "a loss is one value, but this function gives fg_pack(): "
                                        "use fg_map() and fg_vjp()");
    if (reduction != FG_PER_ITEM && reduction != FG_SUM && reduction != FG_MEAN)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "a loss's reduction must be FG_PER_ITEM, FG_SUM or FG_MEAN");
    return FG_OK;
}

fg_status fg_check_reduced_loss(const fg_function *f, fg_reduction reduction, int n_inputs)
{
    FG_TRY(fg_check_loss(f, reduction, n_inputs));
    if (reduction == FG_PER_ITEM)
        return FG_FAIL(FG_ERR_ARGUMENT, "the reduction must be FG_SUM or FG_MEAN");
    return FG_OK;
}

static fg_status loss_and_derivatives(fg_call **out, const fg_function *f, fg_reduction reduction,
                                      int n_inputs, fg_tensor *const *inputs, fg_tensor *loss,
                                      fg_tensor *const *grads, fg_tensor *hessian,
                                      const fg_options *options)
{
    FG_TRY(fg_check_loss(f, reduction, n_inputs));
    return fg_submit(out, &(fg_request){f, reduction, options, .kind = FG_CALL_LOSS,
                                        .tensors = {[FG_ROLE_INPUT] = inputs,
                                                    [FG_ROLE_VALUE] = &loss,
                                                    [FG_ROLE_GRADIENT] = grads,
                                                    [FG_ROLE_HESSIAN] = &hessian}});
}

static fg_status hvp(fg_call **out, const fg_function *f, fg_reduction reduction, int n_inputs,
                     fg_tensor *const *inputs, fg_tensor *const *tangents,
                     fg_tensor *const *products, const fg_options *options)
{
    FG_TRY(fg_check_loss(f, reduction, n_inputs));
    return fg_submit(out, &(fg_request){f, reduction, options, .kind = FG_CALL_LOSS,
                                        .tensors = {[FG_ROLE_INPUT] = inputs,
                                                    [FG_ROLE_TANGENT] = tangents,
                                                    [FG_ROLE_GRADIENT_TANGENT] = products}});
}

/* A map is a Jacobian-vector product with no tangents. */
static fg_status jvp(fg_call **out, const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                     fg_tensor *const *tangents, int n_outputs, fg_tensor *const *outputs,
                     fg_tensor *const *output_tangents, const fg_options *options)
{
    FG_TRY(fg_function_check_arity(f, n_inputs, n_outputs));
    return fg_submit(out, &(fg_request){f, FG_PER_ITEM, options, .kind = FG_CALL_MAP,
                                        .tensors = {[FG_ROLE_INPUT] = inputs,
                                                    [FG_ROLE_TANGENT] = tangents,
                                                    [FG_ROLE_VALUE] = outputs,
                                                    [FG_ROLE_VALUE_TANGENT] = output_tangents}});
}

static fg_status vjp(fg_call **out, const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                     int n_outputs, fg_tensor *const *cotangents, fg_tensor *const *grads,
                     const fg_options *options)
{
    FG_TRY(fg_function_check_arity(f, n_inputs, n_outputs));
    return fg_submit(out, &(fg_request){f, FG_PER_ITEM, options, .kind = FG_CALL_VJP,
                                        .tensors = {[FG_ROLE_INPUT] = inputs,
                                                    [FG_ROLE_COTANGENT] = cotangents,
                                                    [FG_ROLE_GRADIENT] = grads}});
}

static fg_status reduce(fg_call **out, fg_reduction reduction, fg_tensor *input, int n_axes,
                        const int *axes, fg_tensor *output, const fg_options *options)
{
    FG_REQUIRE(input);
    FG_REQUIRE(output);
    if (reduction < FG_SUM || reduction > FG_MIN)
        return FG_FAIL(FG_ERR_ARGUMENT, "the reduction must be FG_SUM, FG_MEAN, FG_MAX or FG_MIN");
    if (!output->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "output is a number, which can only be an input");
    fg_request request = {output->device->identity, reduction, options, .kind = FG_CALL_REDUCE,
                          .tensors = {[FG_ROLE_INPUT] = &input, [FG_ROLE_VALUE] = &output}};
    FG_TRY(fg_shape_axes(&input->shape, n_axes, axes, &request.reduced_axes));
    return fg_submit(out, &request);
}

fg_status fg_value_and_grad(const fg_function *f, fg_reduction reduction, int n_inputs,
                            fg_tensor *const *inputs, fg_tensor *loss, fg_tensor *const *grads,
                            const fg_options *options)
{
    return loss_and_derivatives(NULL, f, reduction, n_inputs, inputs, loss, grads, NULL, options);
}

fg_status fg_map(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_outputs,
                 fg_tensor *const *outputs, const fg_options *options)
{
    return jvp(NULL, f, n_inputs, inputs, NULL, n_outputs, outputs, NULL, options);
}

fg_status fg_vjp(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_outputs,
                 fg_tensor *const *cotangents, fg_tensor *const *grads, const fg_options *options)
{
    return vjp(NULL, f, n_inputs, inputs, n_outputs, cotangents, grads, options);
}

fg_status fg_jvp(const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                 fg_tensor *const *tangents, int n_outputs, fg_tensor *const *outputs,
                 fg_tensor *const *output_tangents, const fg_options *options)
{
    return jvp(NULL, f, n_inputs, inputs, tangents, n_outputs, outputs, output_tangents, options);
}

fg_status fg_hvp(const fg_function *f, fg_reduction reduction, int n_inputs,
                 fg_tensor *const *inputs, fg_tensor *const *tangents, fg_tensor *const *products,
                 const fg_options *options)
{
    return hvp(NULL, f, reduction, n_inputs, inputs, tangents, products, options);
}

fg_status fg_value_grad_hessian(const fg_function *f, fg_reduction reduction, int n_inputs,
                                fg_tensor *const *inputs, fg_tensor *loss, fg_tensor *const *grads,
                                fg_tensor *hessian, const fg_options *options)
{
    return loss_and_derivatives(NULL, f, reduction, n_inputs, inputs, loss, grads, hessian,
                                options);
}

fg_status fg_reduce(fg_reduction reduction, fg_tensor *input, int n_axes, const int *axes,
                    fg_tensor *output, const fg_options *options)
{
    return reduce(NULL, reduction, input, n_axes, axes, output, options);
}

fg_status fg_prepare_value_and_grad(fg_call **out, const fg_function *f, fg_reduction reduction,
                                    int n_inputs, fg_tensor *const *inputs, fg_tensor *loss,
                                    fg_tensor *const *grads, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return loss_and_derivatives(out, f, reduction, n_inputs, inputs, loss, grads, NULL, options);
}

fg_status fg_prepare_map(fg_call **out, const fg_function *f, int n_inputs,
                         fg_tensor *const *inputs, int n_outputs, fg_tensor *const *outputs,
                         const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return jvp(out, f, n_inputs, inputs, NULL, n_outputs, outputs, NULL, options);
}

fg_status fg_prepare_vjp(fg_call **out, const fg_function *f, int n_inputs,
                         fg_tensor *const *inputs, int n_outputs, fg_tensor *const *cotangents,
                         fg_tensor *const *grads, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return vjp(out, f, n_inputs, inputs, n_outputs, cotangents, grads, options);
}

fg_status fg_prepare_jvp(fg_call **out, const fg_function *f, int n_inputs,
                         fg_tensor *const *inputs, fg_tensor *const *tangents, int n_outputs,
                         fg_tensor *const *outputs, fg_tensor *const *output_tangents,
                         const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return jvp(out, f, n_inputs, inputs, tangents, n_outputs, outputs, output_tangents, options);
}

fg_status fg_prepare_hvp(fg_call **out, const fg_function *f, fg_reduction reduction, int n_inputs,
                         fg_tensor *const *inputs, fg_tensor *const *tangents,
                         fg_tensor *const *products, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return hvp(out, f, reduction, n_inputs, inputs, tangents, products, options);
}

fg_status fg_prepare_value_grad_hessian(fg_call **out, const fg_function *f, fg_reduction reduction,
                                        int n_inputs, fg_tensor *const *inputs, fg_tensor *loss,
                                        fg_tensor *const *grads, fg_tensor *hessian,
                                        const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return loss_and_derivatives(out, f, reduction, n_inputs, inputs, loss, grads, hessian, options);
}

fg_status fg_prepare_reduce(fg_call **out, fg_reduction reduction, fg_tensor *input, int n_axes,
                            const int *axes, fg_tensor *output, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return reduce(out, reduction, input, n_axes, axes, output, options);
}

fg_status fg_output_shape(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int output,
                          int *rank, int64_t shape[FG_MAX_RANK])
{
    fg_shape found;
    FG_REQUIRE(rank);
    FG_REQUIRE(shape);
    FG_TRY(fg_function_check_arity(f, n_inputs, fg_function_output_count(f)));
    if (output < 0 || output >= f->n_outputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "output is %d, but the function has %d", output,
                       f->n_outputs);
    FG_TRY(fg_map_shape(&found, f, inputs, output));
    *rank = found.rank;
    for (int axis = 0; axis < found.rank; axis++)
        shape[axis] = found.extents[axis];
    return FG_OK;
}
