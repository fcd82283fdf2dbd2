#include "src/nn/table.h"

#include "src/base/base.h"
#include "src/base/integers.h"

#include <string.h>

enum { FIRST_ROWS = 4 };

static int64_t width_of(const fg_table *table)
{
    return table->tensor->shape.extents[1];
}

fg_status fg_table_create(fg_table *table, fg_device *device, int width)
{
    FG_TRY(
        fg_tensor_create(&table->tensor, device, FG_F64, 2, (int64_t[]){FIRST_ROWS, width}, NULL));
    return fg_table_make_room(table, FIRST_ROWS);
}

void fg_table_free(fg_table *table)
{
    fg_tensor_free(table->tensor);
    fg_free(table->copy.at);
}

static fg_status copy_into_top(fg_tensor *longer, fg_tensor *shorter)
{
    fg_tensor top;
    FG_TRY(fg_tensor_transient_slice(&top, longer, 0, 0, shorter->shape.extents[0]));
    return fg_tensor_copy(&top, shorter);
}

fg_status fg_table_make_room(fg_table *table, int n_rows)
{
    fg_tensor *old = table->tensor, *longer;
    FG_TRY(FG_MAKE_ROOM(table->copy, n_rows * width_of(table)));
    if (n_rows <= old->shape.extents[0])
        return FG_OK;
    FG_TRY(fg_tensor_create(&longer, old->device, FG_F64, 2,
                            (int64_t[]){2 * (int64_t)n_rows, width_of(table)}, NULL));
    const fg_status status = copy_into_top(longer, old);
    table->tensor = status == FG_OK ? longer : old;
    fg_tensor_free(status == FG_OK ? old : longer);
    return status;
}

fg_status fg_table_row(fg_tensor *out, const fg_table *table, int row)
{
    const int64_t width = width_of(table);
    return fg_tensor_transient_view(out, table->tensor, row * width, 1, &width, NULL);
}

/* A call that reports an earlier one's bad index has done its own work. */
fg_status fg_table_note_write(fg_table *table, int row, fg_status status)
{
    if (status == FG_OK || status == FG_ERR_INDEX)
        table->n_rows = (int)fg_greatest(table->n_rows, row + 1);
    return status;
}

fg_status fg_table_read(fg_table *table, int n_rows)
{
    fg_tensor rows;
    n_rows = (int)fg_greatest(n_rows, table->n_rows);
    FG_TRY(fg_table_make_room(table, n_rows));
    memset(table->copy.at, 0, (size_t)(n_rows * width_of(table)) * sizeof *table->copy.at);
    FG_TRY(fg_tensor_transient_slice(&rows, table->tensor, 0, 0, table->n_rows));
    return rows.size ? fg_tensor_read(&rows, table->copy.at, fg_tensor_bytes(&rows)) : FG_OK;
}

fg_status fg_table_write(fg_table *table, int n_rows)
{
    fg_tensor rows;
    FG_TRY(fg_tensor_transient_slice(&rows, table->tensor, 0, 0, n_rows));
    FG_TRY(rows.size ? fg_tensor_upload(&rows, table->copy.at, fg_tensor_bytes(&rows)) : FG_OK);
    table->n_rows = n_rows;
    return FG_OK;
}

static fg_status element_of(fg_tensor *out, fg_tensor *t, int64_t offset)
{
    if (t->device)
        return fg_tensor_transient_view(out, t, offset, 0, NULL, NULL);
    *out = fg_tensor_alias(t);
    return FG_OK;
}

fg_status fg_as_scalar(fg_tensor *out, fg_tensor *t)
{
    return element_of(out, t, 0);
}

fg_status fg_as_sum_and_unit(fg_tensor out[2], fg_tensor *weights)
{
    FG_TRY(element_of(&out[0], weights, 0));
    return element_of(&out[1], weights->size == 2 ? weights : FG_NUMBER(1), 1);
}
