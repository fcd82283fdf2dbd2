/* The public calls. */
#include "src/base/base.h"
#include "src/kernels/operands.h"
#include "src/kernels/softmax/softmax.h"
#include "src/runtime/bind/layout.h"

#include <fusegrad/softmax.h>

enum { VALUES, COTANGENT, RESULT, N_TENSORS };
enum { PLAIN = 0, LOG = 1, BACKWARD = 2 };

typedef struct softmax {
    unsigned form;
    fg_tensor *tensors[N_TENSORS];
    const fg_options *options;
    fg_operands operands;
} softmax;

static void describe(void *out, fg_layout *items, const void *context)
{
    (void)items;
    const softmax *s = context;
    const fg_shape *shape = &s->tensors[VALUES]->shape;
    fg_softmax_job *job = out;
    fg_rows *const rows[N_TENSORS] = {&job->values, &job->cotangent, &job->result};
    *job = (fg_softmax_job){
        .rows = 1, .is_log = (s->form & LOG) != 0, .is_backward = s->form >= BACKWARD};

    int64_t extents[FG_MAX_RANK];
    fg_layout layout = {shape->rank, extents};
    for (int axis = 0; axis < layout.rank; axis++)
        extents[axis] = shape->extents[layout.rank - 1 - axis];
    for (int i = 0; i < N_TENSORS; i++) {
        const fg_tensor *t = s->tensors[i == COTANGENT && !job->is_backward ? VALUES : i];
        *rows[i] = (fg_rows){t->data, .dtype = t->dtype};
        long long *strides = fg_layout_add_operand(&layout);
        for (int axis = 0; axis < layout.rank; axis++)
            strides[axis] = t->strides[layout.rank - 1 - axis];
    }
    fg_layout_simplify(&layout, 1);

    job->rank = layout.rank;
    for (int axis = 0; axis < layout.rank; axis++) {
        job->extents[axis] = extents[axis];
        job->rows *= axis == 0 ? 1 : extents[axis];
        for (int i = 0; i < N_TENSORS; i++)
            rows[i]->strides[axis] = extents[axis] == 1 ? axis == 0 : layout.operands[i][axis];
    }
}

static const fg_prewritten kernel = {describe,
                                     {[FG_ON_INTERP] = &fg_softmax_reference,
                                      [FG_ON_CPU] = &fg_softmax_on_cpu,
                                      [FG_ON_CUDA] = &fg_softmax_on_cuda}};

static fg_status build(fg_call *call, const void *context)
{
    const softmax *s = context;
    FG_TRY(fg_operands_hold(&s->operands, call));
    return fg_add_prewritten_step(
        call, &(fg_prewritten_request){&kernel, s, .dtype = s->operands.dtype, s->options});
}

static fg_status submit(fg_call **out, softmax *s)
{
    const bool is_backward = s->form & BACKWARD;
    const char *values = is_backward ? "output" : "input",
               *result = is_backward ? "grad" : "output";
    const char *reason = is_backward ? "of the output" : "of the input";
    fg_operands_add(&s->operands, values, s->tensors[VALUES], FG_ELEMENTWISE);
    if (is_backward)
        fg_operands_add(&s->operands, "cotangent", s->tensors[COTANGENT], FG_ELEMENTWISE);
    fg_operands_add(&s->operands, result, s->tensors[RESULT], FG_ELEMENTWISE | FG_WRITTEN);
    FG_TRY(fg_operands_check(&s->operands));

    const fg_shape *shape = &s->tensors[VALUES]->shape;
    if (shape->rank == 0)
        return FG_FAIL(FG_ERR_SHAPE, "%s has shape [], but softmax needs an axis", values);
    FG_TRY(fg_require_shape("cotangent", s->tensors[COTANGENT], shape, reason));
    FG_TRY(fg_require_shape(result, s->tensors[RESULT], shape, reason));
    return fg_submit_steps(out, s->operands.device, build, s);
}

fg_status fg_softmax(fg_tensor *input, fg_tensor *output, const fg_options *options)
{
    return submit(NULL, &(softmax){PLAIN, {input, NULL, output}, options});
}

fg_status fg_log_softmax(fg_tensor *input, fg_tensor *output, const fg_options *options)
{
    return submit(NULL, &(softmax){LOG, {input, NULL, output}, options});
}

fg_status fg_softmax_vjp(fg_tensor *output, fg_tensor *cotangent, fg_tensor *grad,
                         const fg_options *options)
{
    return submit(NULL, &(softmax){BACKWARD, {output, cotangent, grad}, options});
}

fg_status fg_log_softmax_vjp(fg_tensor *output, fg_tensor *cotangent, fg_tensor *grad,
                             const fg_options *options)
{
    return submit(NULL, &(softmax){LOG | BACKWARD, {output, cotangent, grad}, options});
}

fg_status fg_prepare_softmax(fg_call **out, fg_tensor *input, fg_tensor *output,
                             const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(softmax){PLAIN, {input, NULL, output}, options});
}

fg_status fg_prepare_log_softmax(fg_call **out, fg_tensor *input, fg_tensor *output,
                                 const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(softmax){LOG, {input, NULL, output}, options});
}

fg_status fg_prepare_softmax_vjp(fg_call **out, fg_tensor *output, fg_tensor *cotangent,
                                 fg_tensor *grad, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(softmax){BACKWARD, {output, cotangent, grad}, options});
}

fg_status fg_prepare_log_softmax_vjp(fg_call **out, fg_tensor *output, fg_tensor *cotangent,
                                     fg_tensor *grad, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(softmax){LOG | BACKWARD, {output, cotangent, grad}, options});
}
