/* Deciding whether a call has rows, and which of its values are per row. The rest of the runtime
 * only reads the answers, from fg_arguments. */
#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

bool fg_needs_rows(const fg_function *f, const fg_arguments *a)
{
    bool takes_whole_rows = false;
    for (int i = 0; f->usage.n_sites && i < f->n_inputs; i++)
        takes_whole_rows |= a->list[i].taken && a->list[i].rank;
    return f->usage.has_row_ops || takes_whole_rows;
}

/* Inputs that have no axis for the columns */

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
fg_status fg_find_inputs_without_columns(const fg_request *request, fg_arguments *a)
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

/* Counts */

fg_status fg_count_rows(fg_arguments *a)
{
    a->n_rows = 1;
    a->n_columns = 0;
    a->n_outer = a->n_items;
    if (!a->has_rows)
        return FG_OK;
    if (a->items.rank == 0)
        return FG_FAIL(FG_ERR_SHAPE, "a row operation such as fg_row_sum() needs an axis to run "
                                     "along, but every input is a scalar");
    for (int axis = 0; axis < a->items.rank - 1; axis++)
        a->n_rows *= a->items.extents[axis];
    a->n_columns = a->items.extents[a->items.rank - 1];
    a->n_outer = a->n_rows;
    return FG_OK;
}

/* Values that are the same all along each row */

static void set_bit(uint64_t *bits, int i, bool value)
{
    bits[i / 64] = (bits[i / 64] & ~(UINT64_C(1) << i % 64)) | (uint64_t)value << i % 64;
}

void fg_find_per_row_values(const fg_request *request, fg_arguments *a)
{
    const fg_function *f = request->f;
    fg_sources by_column = {0};
    for (int i = 0; a->has_rows && i < f->n_inputs; i++) {
        if (a->list[i].parameter.scope == FG_SCOPE_ITEM)
            fg_add_source(&by_column, i);
    }
    for (int i = 0; a->has_rows && i < f->usage.n_sites; i++)
        set_bit(a->per_row_sites, i, fg_is_per_row(&f->usage.sites[i].sources, &by_column));
    for (int i = 0; a->has_rows && i < f->n_outputs; i++) {
        bool per_row = true;
        for (int k = 0; per_row && k < fg_width(f->outputs[i].components); k++)
            per_row = fg_is_per_row(&f->usage.outputs[f->outputs[i].root + k], &by_column);
        set_bit(a->per_row_outputs, i, per_row);
    }
    a->loss_is_per_row = request->kind == FG_CALL_LOSS && fg_output_is_per_row(a, 0);
    a->n_terms = a->loss_is_per_row ? a->n_rows : a->n_items;
}
