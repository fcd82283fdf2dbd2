#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

#include <inttypes.h>

/* Scopes */

fg_status fg_least_output_shape(fg_shape *shape, const fg_request *request, const fg_arguments *a,
                                int position)
{
    const int components = request->f->outputs[position].components;
    *shape = a->items;
    shape->rank -= fg_output_is_per_row(a, position);
    FG_TRY(fg_check_count("axes of a result", shape->rank + (components > 0), FG_MAX_RANK));
    if (components)
        shape->extents[shape->rank++] = components;
    return FG_OK;
}

static unsigned leading_axes(int count)
{
    unsigned bits = 0;
    while (count-- > 0)
        bits = bits << 1 | 1;
    return bits;
}

/* Broadcasting aligns the last axes, so the leading ones are those that a tensor lacks. */
static void find_absent_axes(const fg_arguments *a, fg_argument *it)
{
    it->absent_axes = leading_axes(a->items.rank - it->rank - it->lacks_columns);
    if (it->lacks_columns)
        it->absent_axes |= leading_axes(a->items.rank) & ~leading_axes(a->items.rank - 1);
}

static int64_t count_own_items(const fg_argument *it)
{
    int64_t count = 1;
    for (int axis = 0; axis < it->rank; axis++)
        count *= it->tensor->shape.extents[it->taken + axis];
    return count;
}

/* A batch of one is still a batch, and a row of one still a row: neither needs another kernel. */
static fg_scope scope_of(const fg_arguments *a, const fg_argument *it, bool is_per_row)
{
    if (!it->tensor->device)
        return FG_SCOPE_NUMBER;
    if (it->taken)
        return it->rank ? FG_SCOPE_ITEM : FG_SCOPE_TABLE;
    if (it->rank == 0)
        return FG_SCOPE_SHARED;
    const bool is_single = count_own_items(it) == 1;
    if (!a->has_rows)
        return is_single && (it->rank < a->items.rank || a->n_items != 1) ? FG_SCOPE_SHARED
                                                                          : FG_SCOPE_ITEM;
    if (fg_last_extent(it) != 1 || (a->n_columns == 1 && !is_per_row && !it->lacks_columns))
        return FG_SCOPE_ITEM;
    const bool has_row_axes = it->rank + it->lacks_columns == a->items.rank && a->items.rank > 1;
    return is_single && !(has_row_axes && a->n_rows == 1) ? FG_SCOPE_SHARED : FG_SCOPE_ROW;
}

static fg_status check_keys(const fg_request *request, const fg_arguments *a)
{
    const fg_usage *usage = &request->f->usage;
    for (const fg_site *site = usage->sites; site < usage->sites + usage->n_sites; site++) {
        const fg_argument *table = &a->list[site->table];
        if (table->rank && fg_last_extent(table) != a->n_columns)
            return FG_FAIL(FG_ERR_SHAPE,
                           "fg_take() leaves inputs[%d] with rows of %" PRId64
                           ", but the items have shape %s",
                           site->table, fg_last_extent(table), fg_describe(&a->items).text);
        if (table->rank && !fg_site_is_per_row(a, (int)(site - usage->sites)))
            return FG_FAIL(FG_ERR_SHAPE,
                           "fg_take() reads whole rows of inputs[%d], so its index "
                           "cannot change from column to column",
                           site->table);
    }
    return FG_OK;
}

/* The arguments after the inputs */

/* For a tangent or a gradient. */
static fg_status follow_input(const fg_request *request, const fg_arguments *a, fg_argument *it)
{
    const fg_argument *input = &a->list[it->parameter.position];
    if (!fg_shapes_equal(&it->tensor->shape, &input->tensor->shape))
        return fg_wrong_shape(request, it, "have its input's shape", &input->tensor->shape);
    it->is_detached = input->is_detached;
    it->taken = input->taken;
    it->rank = input->rank;
    it->components = input->components;
    it->has_elements = input->has_elements;
    it->is_dense = input->is_dense;
    it->lacks_columns = input->lacks_columns;
    it->absent_axes = input->absent_axes;
    const bool is_shared = input->parameter.scope <= FG_SCOPE_SHARED;
    it->parameter.scope = !is_shared           ? input->parameter.scope
                          : it->tensor->device ? FG_SCOPE_SHARED
                                               : FG_SCOPE_NUMBER;
    return FG_OK;
}

static fg_status place_cotangent(const fg_request *request, const fg_arguments *a, fg_argument *it)
{
    FG_TRY(fg_split_output(request, it));
    const bool per_row = fg_output_is_per_row(a, it->parameter.position);
    it->parameter.cotangent_is_per_row = per_row;
    it->lacks_columns = (per_row || a->n_columns == 1) && it->rank > 0 && it->rank < a->items.rank;

    fg_shape whole = a->items;
    if (per_row)
        whole.extents[whole.rank - 1] = 1;
    const fg_shape shape = fg_item_shape(it);
    if (!fg_broadcasts_to(&shape, &whole)) {
        whole.rank -= per_row;
        return fg_wrong_shape(
            request, it, per_row ? "broadcast to the rows' shape" : "broadcast to the items' shape",
            &whole);
    }
    it->parameter.scope = scope_of(a, it, per_row);
    find_absent_axes(a, it);
    return FG_OK;
}

static fg_status place_gradient(const fg_request *request, const fg_arguments *a, fg_argument *it)
{
    FG_TRY(follow_input(request, a, it));
    it->scatters = it->taken > 0 && !it->is_dense;
    it->is_direct = it->has_elements && it->parameter.scope == FG_SCOPE_ITEM &&
                    count_own_items(it) == a->n_items && it->tensor->size > 0;
    if (it->parameter.scope < FG_SCOPE_ROW || it->scatters || it->is_dense)
        return FG_OK;

    const fg_shape shape = fg_item_shape(it);
    unsigned reduced = it->absent_axes;
    for (int axis = a->items.rank - 1, own = shape.rank - 1; axis >= 0 && own >= 0; axis--, own--) {
        if (shape.extents[own] != a->items.extents[axis])
            reduced |= 1u << axis;
    }
    if (a->has_rows) {
        const bool is_per_column = it->parameter.scope == FG_SCOPE_ITEM &&
                                   it->tensor->size == a->n_columns * fg_width(it->components);
        const unsigned row_axes = leading_axes(a->items.rank - 1);
        it->scatters = (reduced & row_axes) && !is_per_column;
        reduced = (reduced & row_axes) && is_per_column ? row_axes : 0;
    }
    it->reduced_axes = reduced;
    it->parameter.scope = reduced ? FG_SCOPE_AXES : it->parameter.scope;
    return FG_OK;
}

static fg_status place_hessian(const fg_request *request, fg_arguments *a, fg_argument *it)
{
    const fg_argument *gradient = it - 1;
    for (; gradient >= a->list && gradient->parameter.role == FG_ROLE_GRADIENT; gradient--) {
        const fg_scope scope = gradient->parameter.scope;
        if (gradient->taken || gradient->is_dense || (a->has_rows && scope != FG_SCOPE_SHARED))
            return FG_FAIL(
                FG_ERR_SHAPE,
                "inputs[%d] is %s, but a Hessian is then only in shared inputs; fg_hvp() takes any",
                gradient->parameter.position,
                gradient->taken      ? "a table"
                : gradient->is_dense ? "read by fg_element()"
                                     : "not shared in a call with rows");
        if (scope == FG_SCOPE_AXES || gradient->is_detached || scope != it[-1].parameter.scope)
            return FG_FAIL(
                FG_ERR_SHAPE,
                "inputs[%d] has shape %s, but a Hessian's inputs must all be shared, or all "
                "have the items' shape %s; fg_hvp() takes any",
                gradient->parameter.position, fg_describe(&gradient->tensor->shape).text,
                fg_describe(&a->items).text);
        a->hessian_size += fg_width(gradient->components);
    }
    if (a->hessian_size == 0)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "a Hessian is in the inputs that have a gradient, and none has");
    FG_TRY(fg_check_count("rows of a Hessian", a->hessian_size, FG_MAX_HESSIAN));

    it->parameter.scope = it[-1].parameter.scope;
    fg_shape shape = it->parameter.scope == FG_SCOPE_ITEM ? a->items : (fg_shape){0};
    it->rank = shape.rank;
    FG_TRY(fg_check_count("axes of a per-item Hessian", shape.rank + 2, FG_MAX_RANK));
    shape.extents[shape.rank++] = a->hessian_size;
    shape.extents[shape.rank++] = a->hessian_size;
    return fg_shapes_equal(&it->tensor->shape, &shape)
               ? FG_OK
               : fg_wrong_shape(request, it, "have the shape", &shape);
}

static fg_status place_reduction(const fg_request *request, const fg_arguments *a, fg_argument *it)
{
    const unsigned reduced = request->reduced_axes;
    fg_shape removed = {0}, kept = a->items;
    for (int axis = 0; axis < a->items.rank; axis++) {
        if (reduced >> axis & 1)
            kept.extents[axis] = 1;
        else
            removed.extents[removed.rank++] = kept.extents[axis];
    }
    if (fg_shapes_equal(&it->tensor->shape, &removed))
        it->absent_axes = reduced;
    else if (!fg_shapes_equal(&it->tensor->shape, &kept))
        return FG_FAIL(FG_ERR_SHAPE, "output has shape %s, but this reduction of %s gives %s or %s",
                       fg_describe(&it->tensor->shape).text, fg_describe(&a->items).text,
                       fg_describe(&removed).text, fg_describe(&kept).text);
    it->rank = it->tensor->shape.rank;
    it->parameter.scope = !removed.rank ? FG_SCOPE_SHARED : reduced ? FG_SCOPE_AXES : FG_SCOPE_ITEM;
    it->reduced_axes = removed.rank ? reduced : 0;
    return FG_OK;
}

/* A row's value may have a last axis of 1 or none, and a map may also broadcast it to the items. */
static fg_status place_value(const fg_request *request, const fg_arguments *a, fg_argument *it)
{
    if (request->kind == FG_CALL_REDUCE)
        return place_reduction(request, a, it);
    if (request->reduction != FG_PER_ITEM) {
        it->parameter.scope = FG_SCOPE_SHARED;
        return it->tensor->size == 1
                   ? FG_OK
                   : FG_FAIL(FG_ERR_SHAPE, "loss has shape %s, but a sum or mean has one element",
                             fg_describe(&it->tensor->shape).text);
    }
    FG_TRY(fg_split_output(request, it));
    const bool per_row = fg_output_is_per_row(a, it->parameter.position);
    it->lacks_columns = (per_row || a->n_columns == 1) && it->rank == a->items.rank - 1;
    const bool has_rows_shape =
        per_row && (request->kind == FG_CALL_LOSS || fg_last_extent(it) == 1);

    fg_shape whole = a->items;
    if (has_rows_shape)
        whole.extents[whole.rank - 1] = 1;
    const fg_shape shape = fg_item_shape(it);
    if (!fg_shapes_equal(&shape, &whole)) {
        whole.rank -= per_row;
        return fg_wrong_shape(request, it,
                              per_row ? "have the rows' shape" : "have the items' shape", &whole);
    }
    const bool per_item = a->items.rank > 0 || fg_is_integer(it->tensor->dtype);
    it->parameter.scope = has_rows_shape ? FG_SCOPE_ROW
                          : per_item     ? FG_SCOPE_ITEM
                                         : FG_SCOPE_SHARED;
    find_absent_axes(a, it);
    return FG_OK;
}

static fg_status place(const fg_request *request, fg_arguments *a, fg_argument *it)
{
    switch (it->parameter.role) {
    case FG_ROLE_TANGENT:
        FG_TRY(follow_input(request, a, it));
        return it->taken ? fg_check_table(request, it) : FG_OK;
    case FG_ROLE_COTANGENT:
        return place_cotangent(request, a, it);
    case FG_ROLE_VALUE:
    case FG_ROLE_VALUE_TANGENT:
    case FG_ROLE_COPY:
        return place_value(request, a, it);
    case FG_ROLE_HESSIAN:
        return place_hessian(request, a, it);
    default:
        return place_gradient(request, a, it);
    }
}

fg_status fg_place_arguments(const fg_request *request, fg_arguments *a)
{
    const fg_function *f = request->f;
    FG_TRY(fg_find_items(request, a));
    for (int i = 0; i < f->n_inputs; i++) {
        a->list[i].parameter.scope = scope_of(a, &a->list[i], a->list[i].is_label);
        find_absent_axes(a, &a->list[i]);
    }
    fg_find_per_row_values(request, a);
    FG_TRY(check_keys(request, a));
    for (fg_argument *it = a->list + f->n_inputs; it < a->list + a->count; it++)
        FG_TRY(place(request, a, it));
    return FG_OK;
}
