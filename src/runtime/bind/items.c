#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

/* A map may fill outputs that are wider than its inputs. If they clash, that is found later. */
static fg_status widen_to_output(const fg_request *request, fg_arguments *a)
{
    fg_argument *first = &a->list[a->first_output];
    const int root = request->f->outputs[first->parameter.position].root;
    FG_TRY(fg_split_output(request, first));
    if (!a->has_rows || request->f->usage.outputs[root].has_column) {
        const fg_shape shape = fg_item_shape(first);
        fg_shape_broadcast(&a->items, &shape);
    }
    return FG_OK;
}

/* A callback runs for the items that its kernel supplies, and for no others. */
static fg_status check_callback_input(const fg_request *request, const fg_arguments *a,
                                      const fg_argument *it)
{
    const fg_shape *items = &a->list[0].tensor->shape, own = fg_item_shape(it);
    if (it->taken && it->rank)
        return FG_FAIL(FG_ERR_SHAPE, "%s has shape %s, but fg_take() must consume every axis here",
                       fg_name_of(request, it).text, fg_describe(&it->tensor->shape).text);
    return fg_broadcasts_to(&own, items) ? FG_OK
                                         : fg_wrong_shape(request, it, "broadcast to", items);
}

/* An input that is never read counts the items only where nothing else does, or where their number
 * shows in the item's index, and only if it is not measured. Otherwise it is taken for a scalar.
 * In a callback, only one that is measured is. */
static void detach_unread_inputs(const fg_request *request, fg_arguments *a)
{
    const fg_function *f = request->f;
    bool has_axis = false;
    for (int i = 0; i < f->n_inputs; i++)
        has_axis |= f->usage.inputs[i].is_used && a->list[i].rank > 0;
    for (int i = 0; i < f->n_inputs; i++) {
        fg_argument *it = &a->list[i];
        it->is_detached = !f->usage.inputs[i].is_used && it->rank > 0 &&
                          (f->usage.inputs[i].measured ||
                           (has_axis && !f->usage.uses_index && !request->is_callback));
        it->rank = it->is_detached ? 0 : it->rank;
    }
}

/* One that fits the items as they are can have its zero derivatives from the kernel. */
static void attach_inputs_that_fit(const fg_function *f, fg_arguments *a)
{
    for (fg_argument *it = a->list; it < a->list + f->n_inputs; it++) {
        if (it->is_detached && fg_broadcasts_to(&it->tensor->shape, &a->items)) {
            it->is_detached = false;
            it->rank = it->tensor->shape.rank;
        }
    }
}

fg_status fg_find_items(const fg_request *request, fg_arguments *a)
{
    bool has_unread = false;
    for (int i = 0; i < request->f->n_inputs; i++) {
        FG_TRY(fg_split_input(request, &a->list[i]));
        if (request->n_implicit_inputs)
            FG_TRY(check_callback_input(request, a, &a->list[i]));
        has_unread |= !request->f->usage.inputs[i].is_used;
    }
    a->has_rows = fg_needs_rows(request->f, a);
    if (has_unread)
        detach_unread_inputs(request, a);
    if (a->has_rows)
        FG_TRY(fg_find_inputs_without_columns(request, a));

    a->items.rank = 0;
    for (int i = 0; i < request->f->n_inputs; i++) {
        const fg_argument *it = &a->list[i];
        if (it->rank == 0 && !it->lacks_columns)
            continue;
        const fg_shape shape = fg_item_shape(it);
        if (!fg_shape_broadcast(&a->items, &shape))
            return FG_FAIL(
                FG_ERR_SHAPE,
                "inputs[%d] has shape %s%s, which does not broadcast with the shape %s of "
                "the inputs before it",
                i, fg_describe(&shape).text,
                it->lacks_columns             ? " as a value for each row"
                : it->has_elements            ? " after fg_element()"
                : it->taken || it->components ? " after fg_take() or fg_at()"
                                              : "",
                fg_describe(&a->items).text);
    }
    if (request->kind == FG_CALL_MAP)
        FG_TRY(widen_to_output(request, a));
    if (has_unread)
        attach_inputs_that_fit(request->f, a);
    FG_TRY(fg_shape_size(&a->items, 1, &a->n_items));
    return fg_count_rows(a);
}
