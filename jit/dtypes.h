/* The families of element types. */
#ifndef FG_JIT_DTYPES_H
#define FG_JIT_DTYPES_H

#include <fusegrad/base.h>

static inline bool fg_is_half(fg_dtype dtype)
{
    return dtype == FG_F16 || dtype == FG_BF16;
}

static inline bool fg_is_floating(fg_dtype dtype)
{
    return dtype == FG_F32 || dtype == FG_F64 || fg_is_half(dtype);
}

/* Kernels load and store these as integers, and all others as reals. */
static inline bool fg_is_wide_integer(fg_dtype dtype)
{
    return dtype == FG_I32 || dtype == FG_I64;
}

static inline bool fg_is_small_integer(fg_dtype dtype)
{
    return dtype == FG_BOOL || dtype == FG_U8 || dtype == FG_I16 || dtype == FG_U16;
}

static inline bool fg_is_integer(fg_dtype dtype)
{
    return fg_is_wide_integer(dtype) || fg_is_small_integer(dtype);
}

/* Of one or two bytes. */
static inline bool fg_is_narrow(fg_dtype dtype)
{
    return fg_is_half(dtype) || fg_is_small_integer(dtype);
}

typedef struct fg_range {
    double least, most;
} fg_range;

static inline fg_range fg_range_of(fg_dtype small_integer)
{
    if (small_integer == FG_I16)
        return (fg_range){INT16_MIN, INT16_MAX};
    return (fg_range){0, small_integer == FG_U16  ? UINT16_MAX
                         : small_integer == FG_U8 ? UINT8_MAX
                                                  : 1};
}

#endif
