#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

static bool reaches_an_output(const fg_function *f, int input)
{
    for (int root = 0; root < f->n_roots; root++) {
        if (fg_is_source(&f->usage.outputs[root], input))
            return true;
    }
    return false;
}

/* Whether the outputs follow the columns, whatever the inputs that only meet rows' values do. */
static bool outputs_have_columns(const fg_function *f, const fg_arguments *a)
{
    for (int root = 0; root < f->n_roots; root++) {
        if (f->usage.outputs[root].has_column)
            return true;
    }
    for (int i = 0; i < f->n_inputs; i++) {
        const fg_argument *it = &a->list[i];
        const bool has_columns = it->taken || (f->usage.inputs[i].is_reduced && !it->is_label);
        if (has_columns && it->rank > 0 && reaches_an_output(f, i))
            return true;
    }
    return false;
}

/* The fewest axes that the items can have. It says whether the 1 in a label of [B, 1] stands for
 * the columns, or for an axis of the rows. */
static int least_rank(const fg_request *request, const fg_arguments *a)
{
    const fg_function *f = request->f;
    int64_t rank = 0;
    for (const fg_argument *it = a->list; it < a->list + a->count; it++) {
        const fg_role role = it->parameter.role;
        const int position = it->parameter.position;
        const bool is_value = role == FG_ROLE_VALUE || role == FG_ROLE_VALUE_TANGENT;
        if (role == FG_ROLE_INPUT)
            rank = fg_greatest(rank, it->rank + (it->is_label && fg_last_extent(it) != 1));
        if (role == FG_ROLE_COTANGENT || (is_value && request->reduction == FG_PER_ITEM))
            rank =
                fg_greatest(rank, it->tensor->shape.rank - (f->outputs[position].components > 0));
    }
    return (int)rank;
}

static bool picks(const fg_function *f, const fg_arguments *a, int input)
{
    bool is_key_of_row = false;
    for (const fg_site *site = f->usage.sites; site < f->usage.sites + f->usage.n_sites; site++)
        is_key_of_row |= a->list[site->table].rank == 1 && fg_is_source(&site->sources, input);
    return !a->list[input].taken && (f->usage.inputs[input].is_label || is_key_of_row);
}

/* Whether an input that is compared with fg_column() has the columns as its last axis. A vector
 * beside other vectors has them only if its values are summed along the row. */
static bool has_own_columns(const fg_function *f, const fg_arguments *a, int input, int rank)
{
    const fg_argument *it = &a->list[input];
    if (it->taken || it->is_label)
        return it->taken && it->rank > 0;
    bool is_alone = true;
    for (int i = 0; i < f->n_inputs; i++)
        is_alone &= i == input || a->list[i].rank == 0;
    return fg_last_extent(it) != 1 && it->rank >= rank &&
           (it->rank > 1 || is_alone || f->usage.inputs[input].is_summed);
}

static void find_labels(const fg_request *request, fg_arguments *a)
{
    const fg_function *f = request->f;
    for (int i = 0; i < f->n_inputs; i++)
        a->list[i].is_label = picks(f, a, i);
    const int rank = f->usage.column_tests.count ? least_rank(request, a) : 0;
    for (int n = 0; n < f->usage.column_tests.count; n++) {
        const fg_column_test *test = &f->usage.column_tests.at[n];
        bool is_per_item = false;
        for (int i = 0; i < f->n_inputs; i++)
            is_per_item |= fg_is_source(&test->both_sides, i) && has_own_columns(f, a, i, rank);
        for (int i = 0; !is_per_item && i < f->n_inputs; i++)
            a->list[i].is_label |= fg_is_source(&test->labels, i) && !a->list[i].taken;
    }
}

/* Labels have the shape of the rows. So may targets and weights, which meet only rows' values. */
static fg_status find_inputs_without_columns(const fg_request *request, fg_arguments *a)
{
    const fg_function *f = request->f;
    find_labels(request, a);
    const int widest = least_rank(request, a);
    int rank = 0;
    for (int i = 0; i < f->n_inputs; i++) {
        fg_argument *it = &a->list[i];
        const bool has_unit_axis = it->rank >= fg_greatest(widest, 2) && fg_last_extent(it) == 1;
        it->lacks_columns = it->is_label && it->rank > 0 && !has_unit_axis;
        if (it->is_label || it->taken || f->usage.inputs[i].is_reduced || !reaches_an_output(f, i))
            rank = (int)fg_greatest(rank, it->rank + it->lacks_columns);
    }
    FG_TRY(fg_check_count("axes of labels and their columns", rank, FG_MAX_RANK));

    const bool has_targets = !outputs_have_columns(f, a);
    for (int i = 0; has_targets && i < f->n_inputs; i++) {
        fg_argument *it = &a->list[i];
        if (!it->taken && !f->usage.inputs[i].is_reduced && !it->is_label)
            it->lacks_columns = it->rank > 0 && it->rank < rank;
    }
    return FG_OK;
}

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

/* A spliced function runs for the items that its kernel supplies, and for no others. */
static fg_status check_spliced_input(const fg_request *request, const fg_arguments *a,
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
 * shows in the item's index. Otherwise it is taken for a scalar. */
static void detach_unread_inputs(const fg_function *f, fg_arguments *a)
{
    bool has_axis = false;
    for (int i = 0; i < f->n_inputs; i++)
        has_axis |= f->usage.inputs[i].is_used && a->list[i].rank > 0;
    for (int i = 0; has_axis && !f->usage.uses_index && i < f->n_inputs; i++) {
        fg_argument *it = &a->list[i];
        it->is_detached = !f->usage.inputs[i].is_used && it->rank > 0;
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
    a->has_rows = request->f->usage.has_rows;
    for (int i = 0; i < request->f->n_inputs; i++) {
        FG_TRY(fg_split_input(request, &a->list[i]));
        if (request->n_implicit_inputs)
            FG_TRY(check_spliced_input(request, a, &a->list[i]));
        a->has_rows |= a->list[i].taken && a->list[i].rank;
        has_unread |= !request->f->usage.inputs[i].is_used;
    }
    if (has_unread && !request->prewritten)
        detach_unread_inputs(request->f, a);
    if (a->has_rows)
        FG_TRY(find_inputs_without_columns(request, a));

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
                : it->taken || it->components ? " after fg_take() or fg_at()"
                                              : "",
                fg_describe(&a->items).text);
    }
    if (request->kind == FG_CALL_MAP)
        FG_TRY(widen_to_output(request, a));
    if (has_unread)
        attach_inputs_that_fit(request->f, a);
    FG_TRY(fg_shape_size(&a->items, 1, &a->n_items));
    if (a->has_rows && a->items.rank == 0)
        return FG_FAIL(FG_ERR_SHAPE, "a row operation such as fg_row_sum() needs an axis to run "
                                     "along, but every input is a scalar");
    a->n_rows = 1;
    for (int axis = 0; a->has_rows && axis < a->items.rank - 1; axis++)
        a->n_rows *= a->items.extents[axis];
    return FG_OK;
}
