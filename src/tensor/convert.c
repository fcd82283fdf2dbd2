#include "src/base/base.h"
#include "src/runtime/device/host.h"

static fg_status check_array(const char *name, const void *data, fg_dtype dtype, size_t count)
{
    if (!fg_is_floating(dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "%s must be f16, bf16, f32 or f64", name);
    if (!data && count > 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is NULL", name);
    if ((uintptr_t)data % fg_dtype_bytes(dtype) != 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is not aligned for %s", name, fg_dtype_name(dtype));
    if (count > PTRDIFF_MAX / fg_dtype_bytes(dtype))
        return FG_FAIL(FG_ERR_LIMIT, "%zu elements of %s overflow a size", count,
                       fg_dtype_name(dtype));
    return FG_OK;
}

fg_status fg_convert(size_t count, void *to, fg_dtype to_dtype, const void *from,
                     fg_dtype from_dtype)
{
    FG_TRY(check_array("to", to, to_dtype, count));
    FG_TRY(check_array("from", from, from_dtype, count));
    if ((uintptr_t)to < (uintptr_t)from + count * fg_dtype_bytes(from_dtype) &&
        (uintptr_t)from < (uintptr_t)to + count * fg_dtype_bytes(to_dtype))
        return FG_FAIL(FG_ERR_OVERLAP, "to overlaps from");

    const uint64_t mode = fg_float_mode_enter(false);
    for (int64_t i = 0; i < (int64_t)count; i++)
        fg_host_store(to, to_dtype, i, fg_host_load(from, from_dtype, i));
    fg_float_mode_leave(mode);
    return FG_OK;
}
