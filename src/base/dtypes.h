/* Element types: their families, and their values on the host. */
#ifndef FG_BASE_DTYPES_H
#define FG_BASE_DTYPES_H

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

/* Whether an element has one or two bytes. */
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

/* Reading and writing one element in host memory. */

/* These two serve the inline functions below. */
double fg_load_narrow(const void *data, fg_dtype dtype, int64_t offset) __attribute__((pure));
void fg_store_narrow(void *data, fg_dtype dtype, int64_t offset, double value);

/* These two are for the types that kernels move as reals: all but i32 and i64. */
static inline double fg_host_load(const void *data, fg_dtype dtype, int64_t offset)
{
    if (dtype == FG_F32)
        return ((const float *)data)[offset];
    return dtype == FG_F64 ? ((const double *)data)[offset] : fg_load_narrow(data, dtype, offset);
}

static inline void fg_host_store(void *data, fg_dtype dtype, int64_t offset, double value)
{
    if (dtype == FG_F32)
        ((float *)data)[offset] = (float)value;
    else if (dtype == FG_F64)
        ((double *)data)[offset] = value;
    else
        fg_store_narrow(data, dtype, offset, value);
}

/* These two are for the integer types and bool. */
static inline int64_t fg_host_load_integer(const void *data, fg_dtype dtype, int64_t offset)
{
    if (dtype == FG_I32)
        return ((const int32_t *)data)[offset];
    return dtype == FG_I64 ? ((const int64_t *)data)[offset]
                           : (int64_t)fg_load_narrow(data, dtype, offset);
}

static inline void fg_host_store_integer(void *data, fg_dtype dtype, int64_t offset, int64_t value)
{
    if (dtype == FG_I32)
        ((int32_t *)data)[offset] = (int32_t)value;
    else if (dtype == FG_I64)
        ((int64_t *)data)[offset] = value;
    else
        fg_store_narrow(data, dtype, offset, (double)value);
}

#endif
