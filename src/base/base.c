#include <fusegrad/base.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [FG_F32] = {"f32", sizeof(float)},     [FG_F64] = {"f64", sizeof(double)},
    [FG_I32] = {"i32", sizeof(int32_t)},   [FG_I64] = {"i64", sizeof(int64_t)},
    [FG_F16] = {"f16", sizeof(uint16_t)},  [FG_BF16] = {"bf16", sizeof(uint16_t)},
    [FG_BOOL] = {"bool", sizeof(uint8_t)}, [FG_U8] = {"u8", sizeof(uint8_t)},
    [FG_I16] = {"i16", sizeof(int16_t)},   [FG_U16] = {"u16", sizeof(uint16_t)},
};

static bool is_dtype(fg_dtype dtype)
{
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes;
}

size_t fg_dtype_bytes(fg_dtype dtype)
{
    return is_dtype(dtype) ? dtypes[dtype].size : 0;
}

const char *fg_dtype_name(fg_dtype dtype)
{
    return is_dtype(dtype) ? dtypes[dtype].name : NULL;
}

const char *fg_version(void)
{
    return FG_VERSION;
}
