/* The public calls, and the steps that each is made of. */
#include "src/base/base.h"
#include "src/kernels/matmul/contraction.h"
#include "src/kernels/matmul/factors.h"
#include "src/kernels/operands.h"

#include <fusegrad/matmul.h>

typedef struct matmul {
    fg_tensor *a, *b;
    const fg_options *options;
    fg_tensor *output, *cotangent, *grad_a, *grad_b;
    fg_callee epilogue;
    fg_tensor *saved;
    fg_operands operands;
    fg_contraction contraction;
} matmul;

/* A scalar would be shared by the items, so the product of two vectors is given an axis. */
static fg_tensor *with_an_axis(fg_tensor *alias, fg_tensor *t)
{
    if (!t || t->shape.rank > 0)
        return t;
    *alias = fg_tensor_alias(t);
    alias->shape = (fg_shape){1, {1}};
    return alias;
}

/* Contracts into tensors[target], through an epilogue that may be NULL. The kernel leaves all
 * storing to its callback, so that is the identity if there is no epilogue. */
static fg_status add_product(fg_call *call, const matmul *m, fg_side target,
                             fg_tensor *const tensors[FG_N_SIDES], const fg_callee *epilogue)
{
    fg_contraction c = m->contraction;
    c.target = target;
    for (int side = 0; side < FG_N_SIDES; side++)
        c.tensors[side] = tensors[side];

    fg_tensor supplied, aliases[2], *inputs[FG_MAX_CALLEE_INPUTS] = {&supplied};
    fg_tensor *output = with_an_axis(&aliases[0], tensors[target]);
    fg_tensor *saved = epilogue ? with_an_axis(&aliases[1], m->saved) : NULL;
    FG_TRY(fg_operands_supply(&supplied, &m->operands, &output->shape));
    if (epilogue)
        fg_callee_list(inputs, epilogue, inputs, epilogue->inputs);
    for (int i = 1; output != tensors[target] && inputs[i]; i++)
        inputs[i] = fg_tensors_coincide(inputs[i], tensors[target]) ? output : inputs[i];
    const fg_request callback = {
        epilogue && epilogue->f ? epilogue->f : call->device->identity,
        FG_PER_ITEM,
        m->options,
        .tensors = {[FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = &output, [FG_ROLE_COPY] = &saved},
        .kind = FG_CALL_MAP,
        .n_implicit_inputs = 1};
    return fg_add_prewritten_step(call, &(fg_prewritten_request){&fg_matmul_kernel, &c, &callback});
}

static fg_status forward(fg_call *call, const void *context)
{
    const matmul *m = context;
    FG_TRY(fg_operands_hold(&m->operands, call));
    return add_product(call, m, FG_SIDE_PRODUCT, (fg_tensor *[]){m->a, m->b, m->output},
                       &m->epilogue);
}

static bool reads_product(const fg_step *step)
{
    bool reads = false;
    for (int i = 0; i < step->n_passes; i++)
        reads |= step->passes[i].kernel->footprint.reads_first_input;
    return reads;
}

/* Tensor cores want both factors in one narrow type. A wider cotangent may not fit that. */
static fg_dtype adjoint_dtype(const matmul *m)
{
    const fg_dtype dtype = m->cotangent->dtype;
    const bool is_common = m->a->dtype == dtype && m->b->dtype == dtype;
    return is_common && m->operands.dtype == FG_F32 ? dtype : m->operands.dtype;
}

/* Its rows are padded, so that neither gradient's product has to copy it. */
static fg_status add_adjoint(fg_tensor *adjoint, fg_call *call, const matmul *m)
{
    fg_shape padded = m->contraction.product;
    const int last = padded.rank - 1;
    if (last < 1)
        return fg_add_temporary(adjoint, call, adjoint_dtype(m), &padded);
    fg_tensor whole;
    padded.extents[last] = fg_factor_pitch(call->device, adjoint_dtype(m), padded.extents[last]);
    FG_TRY(fg_add_temporary(&whole, call, adjoint_dtype(m), &padded));
    return fg_tensor_transient_slice(adjoint, &whole, last, 0,
                                     m->contraction.product.extents[last]);
}

/* Takes the cotangent back through the epilogue, by an ordinary traced call. */
static fg_status add_pullback(fg_call *call, const matmul *m, fg_tensor *adjoint)
{
    const fg_shape *shape = &m->contraction.product;
    const bool has_adjoint = m->grad_a || m->grad_b;
    fg_tensor repeated, *product = m->saved ? m->saved : &repeated;
    if (!m->saved)
        FG_TRY(fg_add_temporary(&repeated, call, m->operands.dtype, shape));
    if (!m->saved && adjoint_dtype(m) == repeated.dtype)
        *adjoint = fg_tensor_alias(&repeated);
    else if (has_adjoint)
        FG_TRY(add_adjoint(adjoint, call, m));

    fg_tensor *inputs[FG_MAX_CALLEE_INPUTS], *grads[FG_MAX_CALLEE_INPUTS];
    fg_callee_list(inputs, &m->epilogue, &product, m->epilogue.inputs);
    fg_callee_list(grads, &m->epilogue, (fg_tensor *[]){has_adjoint ? adjoint : NULL},
                   m->epilogue.grads);
    FG_TRY(fg_add_step(call, &(fg_request){m->epilogue.f, FG_PER_ITEM, m->options,
                                           .tensors = {[FG_ROLE_INPUT] = inputs,
                                                       [FG_ROLE_COTANGENT] = &m->cotangent,
                                                       [FG_ROLE_GRADIENT] = grads},
                                           .kind = FG_CALL_VJP, .n_implicit_inputs = 1}));
    if (m->saved || !reads_product(&call->steps[call->n_steps - 1]))
        return FG_OK;
    FG_TRY(add_product(call, m, FG_SIDE_PRODUCT, (fg_tensor *[]){m->a, m->b, product}, NULL));
    fg_swap_last_steps(call);
    return FG_OK;
}

static fg_status backward(fg_call *call, const void *context)
{
    const matmul *m = context;
    fg_tensor pulled_back, *adjoint = m->epilogue.f ? &pulled_back : m->cotangent;
    FG_TRY(fg_operands_hold(&m->operands, call));
    if (m->epilogue.f)
        FG_TRY(add_pullback(call, m, adjoint));
    if (m->grad_a)
        FG_TRY(add_product(call, m, FG_SIDE_A, (fg_tensor *[]){m->grad_a, m->b, adjoint}, NULL));
    if (m->grad_b)
        FG_TRY(add_product(call, m, FG_SIDE_B, (fg_tensor *[]){m->a, m->grad_b, adjoint}, NULL));
    return FG_OK;
}

static fg_status check_operands(matmul *m, const fg_epilogue *e, fg_tensor *const *grads,
                                bool is_backward)
{
    fg_operands *r = &m->operands;
    e = e ? e : &(fg_epilogue)FG_EPILOGUE_INIT(NULL, 0, NULL);
    FG_TRY(fg_check_struct_size("epilogue", e->size, sizeof *e, "FG_EPILOGUE_INIT"));
    m->epilogue = (fg_callee){e->f, 1, e->n_inputs, e->inputs, grads};
    m->saved = e->product;

    fg_operands_add(r, "a", m->a, FG_READ);
    fg_operands_add(r, "b", m->b, FG_READ);
    if (is_backward)
        fg_operands_add(r, "cotangent", m->cotangent, FG_ELEMENTWISE);
    else
        fg_operands_add(r, "output", m->output, FG_WRITTEN | FG_ELEMENTWISE);
    fg_operands_add(r, "product", m->saved,
                    FG_OPTIONAL | FG_ELEMENTWISE | (is_backward ? FG_READ : FG_WRITTEN));
    fg_operands_add(r, "grad_a", m->grad_a, FG_OPTIONAL | FG_WRITTEN);
    fg_operands_add(r, "grad_b", m->grad_b, FG_OPTIONAL | FG_WRITTEN);
    FG_TRY(fg_operands_add_callee(r, "epilogue", &m->epilogue, FG_ELEMENTWISE));
    return fg_operands_check(r);
}

static fg_status submit(fg_call **out, matmul *m, const fg_epilogue *epilogue,
                        fg_tensor *const *grads, fg_call_builder *build)
{
    const fg_shape *product = &m->contraction.product;
    bool fast;
    FG_TRY(fg_options_read(m->options, &fast));
    FG_TRY(check_operands(m, epilogue, grads, build == backward));
    FG_TRY(fg_contraction_of(&m->contraction, &m->a->shape, &m->b->shape));
    FG_TRY(fg_require_shape("output", m->output, product, "of the product"));
    FG_TRY(fg_require_shape("cotangent", m->cotangent, product, "of the product"));
    FG_TRY(fg_require_shape("product", m->saved, product, "of the output"));
    FG_TRY(fg_require_shape("grad_a", m->grad_a, &m->a->shape, "of a"));
    FG_TRY(fg_require_shape("grad_b", m->grad_b, &m->b->shape, "of b"));
    m->contraction.allows_tf32 = m->options && m->options->tf32;
    return fg_submit_steps(out, m->operands.device, build, m);
}

fg_status fg_matmul(fg_tensor *a, fg_tensor *b, const fg_epilogue *epilogue, fg_tensor *output,
                    const fg_options *options)
{
    return submit(NULL, &(matmul){a, b, options, output}, epilogue, NULL, forward);
}

fg_status fg_matmul_vjp(fg_tensor *a, fg_tensor *b, const fg_epilogue *epilogue,
                        fg_tensor *cotangent, fg_tensor *grad_a, fg_tensor *grad_b,
                        fg_tensor *const *grads, const fg_options *options)
{
    return submit(NULL, &(matmul){a, b, options, NULL, cotangent, grad_a, grad_b}, epilogue, grads,
                  backward);
}

fg_status fg_prepare_matmul(fg_call **out, fg_tensor *a, fg_tensor *b, const fg_epilogue *epilogue,
                            fg_tensor *output, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(matmul){a, b, options, output}, epilogue, NULL, forward);
}

fg_status fg_prepare_matmul_vjp(fg_call **out, fg_tensor *a, fg_tensor *b,
                                const fg_epilogue *epilogue, fg_tensor *cotangent,
                                fg_tensor *grad_a, fg_tensor *grad_b, fg_tensor *const *grads,
                                const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(matmul){a, b, options, NULL, cotangent, grad_a, grad_b}, epilogue, grads,
                  backward);
}
