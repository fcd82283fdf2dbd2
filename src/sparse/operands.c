/* Refusing tensors that do not suit a sparse matrix. */
#include "src/base/base.h"
#include "src/sparse/pattern.h"

#include <inttypes.h>

static fg_status check_tensor(const fg_pattern *pattern, const char *name, const fg_tensor *t)
{
    if (!t)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is NULL", name);
    if (t->device != pattern->device)
        return FG_FAIL(FG_ERR_DEVICE, "%s is %s, but must be on the pattern's device handle", name,
                       t->device ? "elsewhere" : "a number");
    if (t->dtype != FG_F32 && t->dtype != FG_F64)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is %s, but must be f32 or f64", name,
                       fg_dtype_name(t->dtype));
    return FG_OK;
}

fg_status fg_check_values(const fg_pattern *pattern, const char *name, const fg_tensor *values)
{
    FG_TRY(check_tensor(pattern, name, values));
    if (values->shape.rank != 1 || values->size != pattern->n_entries)
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s has shape %s, but must be [%" PRId64 "]: one for each of the pattern's "
                       "entries",
                       name, fg_describe(&values->shape).text, pattern->n_entries);
    return FG_OK;
}

fg_status fg_check_dense(const fg_pattern *pattern, const char *name, const fg_tensor *dense,
                         const fg_lines *lines)
{
    FG_TRY(check_tensor(pattern, name, dense));
    const fg_shape *shape = &dense->shape;
    if (shape->rank < 1 || shape->rank > 2 || shape->extents[0] != lines->count)
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s has shape %s, but must be [%d] or [%d, k] for a matrix of %d by %d",
                       name, fg_describe(shape).text, lines->count, lines->count,
                       pattern->by_row.count, pattern->by_column.count);
    return FG_OK;
}

fg_status fg_check_same_type(const char *name, const fg_tensor *t, const char *other_name,
                             const fg_tensor *other)
{
    if (t->dtype != other->dtype)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is %s, but %s is %s: they must have one type", name,
                       fg_dtype_name(t->dtype), other_name, fg_dtype_name(other->dtype));
    return FG_OK;
}
