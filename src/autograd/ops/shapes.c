/* Operations that only move elements, or look at them another way. */
#include "src/autograd/ops/builtin.h"

#include <inttypes.h>

/* Reshaping */

/* Divides each run of old axes that continue each other among the new axes, from the last. False if
 * a new axis would have to span two runs. */
static bool find_strides(int64_t *strides, const fg_tensor *t, const fg_shape *shape)
{
    int old = t->shape.rank - 1;
    int64_t left = 1, stride = 1;
    for (int axis = shape->rank; axis-- > 0;) {
        const int64_t extent = t->size ? shape->extents[axis] : 1;
        for (; left % extent != 0; left *= t->shape.extents[old--]) {
            if (left == 1)
                stride = t->strides[old];
            else if (t->shape.extents[old] != 1 && t->strides[old] != stride * left)
                return false;
        }
        strides[axis] = stride;
        stride *= extent;
        left /= extent;
    }
    return true;
}

fg_status fg_reshaped(fg_tensor *out, fg_op_call *call, fg_tensor *t, const fg_shape *shape)
{
    int64_t strides[FG_MAX_RANK];
    fg_tensor *packed;
    if (find_strides(strides, t, shape))
        return fg_tensor_transient_view(out, t, 0, shape->rank, shape->extents, strides);
    FG_TRY(fg_scratch_shaped(&packed, call, t->dtype, &t->shape));
    FG_TRY(fg_tensor_copy(packed, t));
    return fg_tensor_transient_view(out, packed, 0, shape->rank, shape->extents, NULL);
}

static fg_status resolve(fg_shape *shape, const fg_tensor *t)
{
    const fg_shape asked = *shape;
    int64_t *open = NULL, size;
    bool fits = true;
    for (int64_t *extent = shape->extents; extent < shape->extents + shape->rank; extent++) {
        if (*extent == -1 && !open)
            *(open = extent) = 1;
        fits &= *extent >= 0;
    }
    fits = fits && fg_shape_size(shape, 1, &size) == FG_OK &&
           (open ? size > 0 && t->size % size == 0 : size == t->size);
    if (!fits)
        return FG_FAIL(FG_ERR_SHAPE,
                       "the %" PRId64 " elements of shape %s do not make the shape %s", t->size,
                       fg_describe(&t->shape).text, fg_describe(&asked).text);
    if (open)
        *open = t->size / size;
    return FG_OK;
}

static fg_status infer_reshape(fg_op_call *call)
{
    fg_tensor view;
    FG_TRY(resolve(call->attributes, call->inputs[0]));
    FG_TRY(fg_reshaped(&view, call, call->inputs[0], call->attributes));
    return fg_op_add_tensor(call, &view);
}

static fg_status pull_back_reshape(fg_op_call *call)
{
    fg_tensor view;
    FG_TRY(fg_reshaped(&view, call, call->cotangents[0], &call->inputs[0]->shape));
    return fg_op_set_gradient(call, 0, &view);
}

/* Transposing */

static fg_status infer_transpose(fg_op_call *call)
{
    const int *axes = call->attributes;
    fg_tensor view;
    FG_TRY(fg_tensor_transient_transpose(&view, call->inputs[0], axes[0], axes[1]));
    return fg_op_add_tensor(call, &view);
}

static fg_status pull_back_transpose(fg_op_call *call)
{
    const int *axes = call->attributes;
    fg_tensor view;
    FG_TRY(fg_tensor_transient_transpose(&view, call->cotangents[0], axes[0], axes[1]));
    return fg_op_set_gradient(call, 0, &view);
}

/* Slicing */

typedef struct slice {
    int axis;
    int64_t start, length;
} slice;

static fg_status infer_slice(fg_op_call *call)
{
    slice *s = call->attributes;
    fg_tensor view;
    FG_TRY(fg_shape_axis(&call->inputs[0]->shape, &s->axis));
    FG_TRY(fg_tensor_transient_slice(&view, call->inputs[0], s->axis, s->start, s->length));
    return fg_op_add_tensor(call, &view);
}

int fg_sliced_axis(const void *attributes)
{
    return ((const slice *)attributes)->axis;
}

static fg_status copy_into_slice(fg_tensor *whole, slice s, fg_tensor *from)
{
    fg_tensor part;
    FG_TRY(fg_tensor_transient_slice(&part, whole, s.axis, s.start, s.length));
    return part.size ? fg_tensor_copy(&part, from) : FG_OK;
}

static fg_status pull_back_slice(fg_op_call *call)
{
    const slice s = *(const slice *)call->attributes;
    const int64_t end = s.start + s.length, rest = call->inputs[0]->shape.extents[s.axis] - end;
    FG_TRY(copy_into_slice(call->grads[0], (slice){s.axis, 0, s.start}, FG_NUMBER(0)));
    FG_TRY(copy_into_slice(call->grads[0], s, call->cotangents[0]));
    return copy_into_slice(call->grads[0], (slice){s.axis, end, rest}, FG_NUMBER(0));
}

/* Concatenating */

static fg_status infer_concatenate(fg_op_call *call)
{
    const fg_tensor *first = call->inputs[0];
    int *axis = call->attributes;
    fg_shape shape = first->shape;
    int64_t length = 0;
    FG_TRY(fg_shape_axis(&shape, axis));
    for (int i = 0; i < call->n_inputs; i++) {
        const fg_tensor *part = call->inputs[i];
        shape.extents[*axis] = *axis < part->shape.rank ? part->shape.extents[*axis] : 0;
        if (part->dtype != first->dtype || !fg_shapes_equal(&part->shape, &shape) ||
            __builtin_add_overflow(length, shape.extents[*axis], &length))
            return FG_FAIL(FG_ERR_SHAPE,
                           "part %d is %s %s, which does not join %s %s along axis %d", i,
                           fg_dtype_name(part->dtype), fg_describe(&part->shape).text,
                           fg_dtype_name(first->dtype), fg_describe(&first->shape).text, *axis);
    }
    shape.extents[*axis] = length;
    return fg_add_shaped(call, first->dtype, &shape);
}

static fg_status run_concatenate(fg_op_call *call)
{
    slice s = {*(const int *)call->attributes};
    for (int i = 0; i < call->n_inputs; i++, s.start += s.length) {
        s.length = call->inputs[i]->shape.extents[s.axis];
        FG_TRY(copy_into_slice(call->outputs[0], s, call->inputs[i]));
    }
    return FG_OK;
}

static fg_status pull_back_concatenate(fg_op_call *call)
{
    slice s = {*(const int *)call->attributes};
    for (int i = 0; i < call->n_inputs; i++, s.start += s.length) {
        fg_tensor part;
        s.length = call->inputs[i]->shape.extents[s.axis];
        FG_TRY(fg_tensor_transient_slice(&part, call->cotangents[0], s.axis, s.start, s.length));
        if (call->grads[i])
            FG_TRY(fg_op_set_gradient(call, i, &part));
    }
    return FG_OK;
}

enum { RESHAPE, TRANSPOSE, SLICE, CONCATENATE };

const fg_operation fg_shape_operations[] = {
    [RESHAPE] = FG_BUILTIN("reshape", 1, .attribute_bytes = sizeof(fg_shape),
                           .infer = infer_reshape, .vjp = pull_back_reshape),
    [TRANSPOSE] = FG_BUILTIN("transpose", 1, .attribute_bytes = sizeof(int[2]),
                             .infer = infer_transpose, .vjp = pull_back_transpose),
    [SLICE] = FG_BUILTIN("slice", 1, .attribute_bytes = sizeof(slice), .infer = infer_slice,
                         .vjp = pull_back_slice),
    [CONCATENATE] = FG_BUILTIN("concatenate", FG_ANY_INPUTS, .attribute_bytes = sizeof(int),
                               .infer = infer_concatenate, .kernel = run_concatenate,
                               .vjp = pull_back_concatenate),
    {0},
};

fg_var fg_var_reshape(fg_var x, int rank, const int64_t *shape)
{
    fg_shape wanted;
    const fg_status status = fg_shape_of(&wanted, rank, shape);
    return status == FG_OK ? FG_RUN(fg_shape_operations[RESHAPE], &wanted, x)
                           : fg_tape_refuse(x.tape, status);
}

fg_var fg_var_transpose(fg_var x, int axis_a, int axis_b)
{
    const int axes[] = {axis_a, axis_b};
    return FG_RUN(fg_shape_operations[TRANSPOSE], axes, x);
}

fg_var fg_var_slice(fg_var x, int axis, int64_t start, int64_t length)
{
    const slice s = {axis, start, length};
    return FG_RUN(fg_shape_operations[SLICE], &s, x);
}

fg_var fg_var_concatenate(int n_parts, const fg_var *parts, int axis)
{
    return fg_run_on(&fg_shape_operations[CONCATENATE], n_parts, parts, &axis);
}
