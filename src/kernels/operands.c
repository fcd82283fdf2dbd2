#include "src/kernels/operands.h"

#include "src/base/base.h"

#include <stdio.h>

void fg_operands_add(fg_operands *operands, const char *name, fg_tensor *tensor, unsigned use)
{
    if (tensor || !(use & FG_OPTIONAL))
        operands->list[operands->count++] = (fg_named_operand){name, tensor, use};
}

void fg_operands_add_input(fg_operands *operands, int index, fg_tensor *input, fg_tensor *grad,
                           unsigned use)
{
    operands->list[operands->count++] =
        (fg_named_operand){"inputs", input, use | FG_ANY_TYPE | FG_ANY_KIND, index + 1};
    if (grad)
        operands->list[operands->count++] =
            (fg_named_operand){"grads", grad, use | FG_WRITTEN, index + 1};
}

static fg_status check_function(const char *what, const fg_callee *callee)
{
    const fg_function *f = callee->f;
    if (f->n_inputs != callee->n_supplied + callee->n_inputs)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the %s has %d inputs, but gets %d from the kernel and n_inputs is %d: "
                       "trace it with the sum of those",
                       what, f->n_inputs, callee->n_supplied, callee->n_inputs);
    if (f->n_roots != 1 || f->outputs[0].components)
        return FG_FAIL(FG_ERR_ARGUMENT, "the %s must give one value, with no components or weight",
                       what);
    if (f->usage.has_row_ops)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the %s sees one tile at a time, so it cannot have row operations", what);
    if (f->usage.has_loops || fg_needs_whole_inputs(&f->usage, f->n_inputs))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the %s cannot have loops, fg_length() or fg_element(): use a call of its "
                       "own for those",
                       what);
    for (int i = 0; i < callee->n_supplied; i++) {
        if (!fg_is_one_number(&f->usage.inputs[i]))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "input %d of the %s is one value from the kernel, and not for fg_at() "
                           "or fg_take() to look into",
                           i, what);
    }
    return FG_OK;
}

fg_status fg_operands_add_callee(fg_operands *operands, const char *what, const fg_callee *callee,
                                 unsigned use)
{
    FG_TRY(fg_check_count("inputs of a callback", callee->n_inputs, FG_MAX_SPLICED_INPUTS));
    if (!callee->f)
        return callee->n_inputs ? FG_FAIL(FG_ERR_ARGUMENT, "there are inputs, but no %s", what)
                                : FG_OK;
    FG_TRY(check_function(what, callee));
    if (callee->n_inputs && !callee->inputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "inputs is NULL");
    for (int i = 0; i < callee->n_inputs; i++)
        fg_operands_add_input(operands, i, callee->inputs[i],
                              callee->grads ? callee->grads[i] : NULL, use);
    return FG_OK;
}

static fg_argument_name name_of(const fg_named_operand *m)
{
    fg_argument_name name;
    snprintf(name.text, sizeof name.text, m->number ? "%s[%d]" : "%s", m->name, m->number - 1);
    return name;
}

static fg_status check_operand(const fg_named_operand *m, const fg_named_operand *first)
{
    const fg_tensor *t = m->tensor;
    if (!t)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is NULL", name_of(m).text);
    if (!t->device && !(m->use & FG_ANY_KIND))
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is a number, but must be a tensor on a device",
                       name_of(m).text);
    if (t->device && t->device != first->tensor->device)
        return FG_FAIL(FG_ERR_DEVICE,
                       "%s is on %s, but %s is on %s: a call's tensors need one device handle, "
                       "from one fg_device_open()",
                       name_of(m).text, t->device->name, first->name, first->tensor->device->name);
    if (!fg_is_floating(t->dtype) && !(m->use & FG_ANY_TYPE))
        return FG_FAIL(FG_ERR_ARGUMENT, "%s of shape %s is %s, but must be f32, f64, f16 or bf16",
                       name_of(m).text, fg_describe(&t->shape).text, fg_dtype_name(t->dtype));
    if (m->use & FG_WRITTEN && t->is_read_only)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is read-only, so it cannot be an output",
                       name_of(m).text);
    if (m->use & FG_WRITTEN && t->may_overlap_itself)
        return FG_FAIL(FG_ERR_OVERLAP, "the strides of %s may make its elements overlap each other",
                       name_of(m).text);
    return FG_OK;
}

static fg_status check_apart(const fg_named_operand *output, const fg_named_operand *other)
{
    const fg_tensor *a = output->tensor, *b = other->tensor;
    const bool may_coincide =
        output->use & other->use & FG_ELEMENTWISE && !(other->use & FG_WRITTEN);
    if (a->size == 0 || b->size == 0 || a->high <= b->low || b->high <= a->low ||
        (may_coincide && fg_tensors_coincide(a, b)) || !fg_tensors_overlap(a, b))
        return FG_OK;
    return FG_FAIL(FG_ERR_OVERLAP, "%s overlaps %s: %s", name_of(output).text, name_of(other).text,
                   may_coincide ? "it can only be exactly that tensor, or apart from it"
                                : "it needs memory of its own");
}

fg_status fg_operands_check(fg_operands *operands)
{
    const fg_named_operand *first = operands->list, *end = first + operands->count;
    bool writes = false;
    operands->dtype = FG_F32;
    for (const fg_named_operand *m = first; m < end; m++) {
        FG_TRY(check_operand(m, first));
        writes |= m->use & FG_WRITTEN;
        if (m->tensor->device && m->tensor->dtype == FG_F64)
            operands->dtype = FG_F64;
    }
    if (!writes)
        return FG_FAIL(FG_ERR_ARGUMENT, "every output is NULL, so there is nothing to compute");
    for (const fg_named_operand *m = first; m < end; m++) {
        for (const fg_named_operand *other = first; m->use & FG_WRITTEN && other < end; other++)
            FG_TRY(other == m ? FG_OK : check_apart(m, other));
    }
    operands->device = first->tensor->device;
    return FG_OK;
}

fg_status fg_operands_hold(const fg_operands *operands, fg_call *call)
{
    for (const fg_named_operand *m = operands->list; m < operands->list + operands->count; m++)
        FG_TRY(fg_hold(call, m->tensor, m->use & FG_WRITTEN));
    return FG_OK;
}

fg_status fg_operands_supply(fg_tensor *out, const fg_operands *operands, const fg_shape *shape)
{
    *out = (fg_tensor){operands->device, .dtype = operands->dtype, .is_supplied = true,
                       .shape = *shape};
    return fg_shape_size(shape, 1, &out->size);
}

fg_status fg_require_shape(const char *name, const fg_tensor *tensor, const fg_shape *shape,
                           const char *reason)
{
    if (!tensor || fg_shapes_equal(&tensor->shape, shape))
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE, "%s has shape %s, but must have the shape %s %s", name,
                   fg_describe(&tensor->shape).text, fg_describe(shape).text, reason);
}

fg_status fg_check_linear(const fg_shape *x, const fg_shape *weight)
{
    if (weight->rank == 2 && x->rank > 0 && x->extents[x->rank - 1] == weight->extents[1])
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE,
                   "x has shape %s and the weight %s, but they must be [..., in] and [out, in]",
                   fg_describe(x).text, fg_describe(weight).text);
}

void fg_callee_list(fg_tensor **list, const fg_callee *callee, fg_tensor *const *supplied,
                    fg_tensor *const *own)
{
    for (int i = 0; i < callee->n_supplied; i++)
        *list++ = supplied[i];
    for (int i = 0; i < callee->n_inputs; i++)
        *list++ = own ? own[i] : NULL;
}

bool fg_callee_has_grads(const fg_callee *callee)
{
    bool any = false;
    for (int i = 0; callee->grads && i < callee->n_inputs; i++)
        any |= callee->grads[i] != NULL;
    return any;
}
