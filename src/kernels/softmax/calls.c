/* The public calls. */
#include "src/base/base.h"
#include "src/kernels/roster.h"
#include "src/kernels/softmax/editions.h"
#include "src/runtime/bind/layout.h"

#include <fusegrad/softmax.h>

enum { VALUES, COTANGENT, RESULT, N_TENSORS };
enum { PLAIN = 0, LOG = 1, BACKWARD = 2 };

typedef struct softmax {
    unsigned form;
    fg_tensor *tensors[N_TENSORS];
    const fg_options *options;
    fg_roster roster;
} softmax;

static void describe(fg_pass *pass, const void *operands)
{
    const softmax *s = operands;
    fg_softmax_job *job = pass->job;
    fg_rows *const rows[N_TENSORS] = {&job->values, &job->cotangent, &job->result};
    fg_binding *guests[N_TENSORS];
    *job = (fg_softmax_job){
        .rows = 1, .is_log = (s->form & LOG) != 0, .is_backward = s->form >= BACKWARD};
    for (int i = 0; i < N_TENSORS; i++) {
        const fg_tensor *t = s->tensors[i == COTANGENT && !job->is_backward ? VALUES : i];
        *rows[i] = (fg_rows){t->data, .dtype = t->dtype};
        guests[i] = fg_pass_add_guest(pass);
        for (int axis = 0; axis < pass->rank; axis++)
            guests[i]->strides[axis] = t->strides[pass->rank - 1 - axis];
    }
    fg_pass_simplify(pass, 1);

    job->rank = pass->rank;
    for (int axis = 0; axis < pass->rank; axis++) {
        job->extents[axis] = pass->extents[axis];
        job->rows *= axis == 0 ? 1 : pass->extents[axis];
        for (int i = 0; i < N_TENSORS; i++)
            rows[i]->strides[axis] =
                pass->extents[axis] == 1 ? axis == 0 : guests[i]->strides[axis];
    }
}

static const fg_prewritten kernel = {describe,
                                     {[FG_ON_INTERP] = &fg_softmax_reference,
                                      [FG_ON_CPU] = &fg_softmax_on_cpu,
                                      [FG_ON_CUDA] = &fg_softmax_on_cuda}};

static fg_status recipe(fg_call *call, const void *context)
{
    const softmax *s = context;
    return fg_roster_add_plain_step(&s->roster, call, &s->tensors[VALUES]->shape, &kernel, s,
                                    s->options);
}

static fg_status submit(fg_call **out, softmax *s)
{
    const bool is_backward = s->form & BACKWARD;
    const char *values = is_backward ? "output" : "input",
               *result = is_backward ? "grad" : "output";
    const char *reason = is_backward ? "of the output" : "of the input";
    fg_roster_add(&s->roster, values, s->tensors[VALUES], FG_ELEMENTWISE);
    if (is_backward)
        fg_roster_add(&s->roster, "cotangent", s->tensors[COTANGENT], FG_ELEMENTWISE);
    fg_roster_add(&s->roster, result, s->tensors[RESULT], FG_ELEMENTWISE | FG_WRITTEN);
    FG_TRY(fg_roster_check(&s->roster));

    const fg_shape *shape = &s->tensors[VALUES]->shape;
    if (shape->rank == 0)
        return FG_FAIL(FG_ERR_SHAPE, "%s has shape [], but softmax needs an axis", values);
    FG_TRY(fg_require_shape("cotangent", s->tensors[COTANGENT], shape, reason));
    FG_TRY(fg_require_shape(result, s->tensors[RESULT], shape, reason));
    return fg_submit_steps(out, s->roster.device, recipe, s);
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
