#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

fg_shape fg_item_shape(const fg_argument *argument)
{
    fg_shape shape;
    for (shape.rank = 0; shape.rank < argument->rank; shape.rank++)
        shape.extents[shape.rank] = argument->tensor->shape.extents[argument->taken + shape.rank];
    if (argument->lacks_columns)
        shape.extents[shape.rank++] = 1;
    return shape;
}

bool fg_merge_taken_axes(const fg_argument *table, int64_t *n_keys, int64_t *stride)
{
    const fg_tensor *t = table->tensor;
    bool is_even = true;
    *n_keys = 1;
    *stride = 0;
    for (int axis = table->taken; axis-- > 0; *n_keys *= t->shape.extents[axis]) {
        if (*n_keys == 1)
            *stride = t->strides[axis];
        else if (t->shape.extents[axis] > 1 && t->size > 0)
            is_even &= t->strides[axis] == *stride * *n_keys;
    }
    return is_even;
}

fg_status fg_wrong_shape(const fg_request *request, const fg_argument *it, const char *need,
                         const fg_shape *shape)
{
    return FG_FAIL(
        FG_ERR_SHAPE, "%s has shape %s, but must %s %s%s", fg_name_of(request, it).text,
        fg_describe(&it->tensor->shape).text, need, fg_describe(shape).text,
        it->components && it->parameter.role != FG_ROLE_HESSIAN ? ", and then its components" : "");
}

fg_status fg_check_table(const fg_request *request, const fg_argument *it)
{
    int64_t n_keys, stride;
    if (it->rank > 1)
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s has shape %s, of which fg_take() and fg_at() leave %d axes: at most one "
                       "can be left, for the columns of a row",
                       fg_name_of(request, it).text, fg_describe(&it->tensor->shape).text,
                       it->rank);
    if (!fg_merge_taken_axes(it, &n_keys, &stride))
        return FG_FAIL(FG_ERR_SHAPE,
                       "fg_take() reads %d axes of %s, which must then be in row-major order with "
                       "no gaps between them: pass a copy",
                       it->taken, fg_name_of(request, it).text);
    return FG_OK;
}

/* The items' axes are merged and reordered, so a kernel has no use for their extents. */
static fg_status check_measured(const fg_request *request, const fg_argument *it,
                                const fg_input_usage *usage)
{
    const fg_shape *shape = &it->tensor->shape;
    for (int measured = 0; usage->measured >> measured; measured++) {
        const int axis = measured == FG_LAST_AXIS ? shape->rank - 1 : measured;
        if (!(usage->measured >> measured & 1))
            continue;
        if (axis < 0 || axis >= shape->rank)
            return FG_FAIL(FG_ERR_SHAPE, "%s has shape %s, which has too few axes for fg_length()",
                           fg_name_of(request, it).text, fg_describe(shape).text);
        if (usage->is_used && axis >= it->taken && axis < it->taken + it->rank)
            return FG_FAIL(FG_ERR_SHAPE,
                           "fg_length() measures axis %d of %s, whose shape is %s, but that is one "
                           "of the items' own: read it by fg_element() or fg_take()",
                           axis, fg_name_of(request, it).text, fg_describe(shape).text);
        if (shape->extents[axis] > FG_MAX_LOOP_STEPS)
            return FG_FAIL(FG_ERR_LIMIT, "fg_length() measures an axis past the limit of 2^40");
    }
    return FG_OK;
}

fg_status fg_split_input(const fg_request *request, fg_argument *it)
{
    const fg_input_usage *usage = &request->f->usage.inputs[it->parameter.position];
    const fg_shape *shape = &it->tensor->shape;
    it->taken = usage->taken;
    it->is_dense = usage->is_dense;
    it->has_elements = usage->has_elements && !usage->taken;
    it->rank = shape->rank - usage->taken - (usage->components > 0) - it->has_elements;
    if (it->rank < 0)
        return FG_FAIL(FG_ERR_SHAPE, "%s has shape %s, which has too few axes for %s",
                       fg_name_of(request, it).text, fg_describe(shape).text,
                       usage->has_elements ? "fg_element()"
                       : !usage->taken     ? "fg_at()"
                       : usage->components ? "fg_take() and fg_at()"
                                           : "fg_take()");
    if (usage->components) {
        const int64_t extent = shape->extents[shape->rank - 1];
        if (extent < usage->components)
            return FG_FAIL(FG_ERR_SHAPE,
                           "fg_at() reads component %d of %s, past the last axis of its shape %s",
                           usage->components - 1, fg_name_of(request, it).text,
                           fg_describe(shape).text);
        FG_TRY(fg_check_count("components", extent, FG_MAX_COMPONENTS));
        it->components = (int)extent;
    }
    if (it->is_dense && it->taken && it->rank)
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s has shape %s, but a table that a loop or fg_element() reads must have "
                       "every axis consumed, and this leaves %d",
                       fg_name_of(request, it).text, fg_describe(shape).text, it->rank);
    FG_TRY(check_measured(request, it, usage));
    return it->taken ? fg_check_table(request, it) : FG_OK;
}

fg_status fg_split_output(const fg_request *request, fg_argument *it)
{
    const fg_shape *shape = &it->tensor->shape;
    it->components = request->f->outputs[it->parameter.position].components;
    it->rank = shape->rank - (it->components > 0);
    if (it->components && (it->rank < 0 || shape->extents[it->rank] != it->components))
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s has shape %s, but must end in the %d components that fg_pack() gave",
                       fg_name_of(request, it).text, fg_describe(shape).text, it->components);
    return FG_OK;
}
