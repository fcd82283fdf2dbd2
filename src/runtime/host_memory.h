/* The memory calls of the back ends that run on the host. */
#ifndef FG_RUNTIME_HOST_MEMORY_H
#define FG_RUNTIME_HOST_MEMORY_H

#include "src/runtime/backend.h"
#include "src/runtime/halves.h"

fg_status fg_host_allocate(fg_device *device, size_t bytes, void **out);
void fg_host_release(fg_device *device, void *memory);
fg_status fg_host_copy(fg_device *device, void *to, const void *from, size_t bytes);

static inline int64_t fg_host_load_integer(const void *data, fg_dtype dtype, int64_t offset)
{
    switch (dtype) {
    case FG_BOOL:
        return ((const uint8_t *)data)[offset] != 0;
    case FG_U8:
        return ((const uint8_t *)data)[offset];
    case FG_I16:
        return ((const int16_t *)data)[offset];
    case FG_U16:
        return ((const uint16_t *)data)[offset];
    case FG_I32:
        return ((const int32_t *)data)[offset];
    default:
        return ((const int64_t *)data)[offset];
    }
}

static inline int64_t fg_saturate(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

static inline void fg_host_store_integer(void *data, fg_dtype dtype, int64_t offset, int64_t value)
{
    if (dtype == FG_BOOL)
        ((uint8_t *)data)[offset] = value != 0;
    else if (dtype == FG_U8)
        ((uint8_t *)data)[offset] = (uint8_t)fg_saturate(value, 0, UINT8_MAX);
    else if (dtype == FG_I16)
        ((int16_t *)data)[offset] = (int16_t)fg_saturate(value, INT16_MIN, INT16_MAX);
    else if (dtype == FG_U16)
        ((uint16_t *)data)[offset] = (uint16_t)fg_saturate(value, 0, UINT16_MAX);
    else if (dtype == FG_I32)
        ((int32_t *)data)[offset] = (int32_t)value;
    else
        ((int64_t *)data)[offset] = value;
}

/* These two are for the floating types. */
static inline double fg_host_load(const void *data, fg_dtype dtype, int64_t offset)
{
    if (dtype == FG_F32)
        return ((const float *)data)[offset];
    if (dtype == FG_F64)
        return ((const double *)data)[offset];
    return fg_widen_half(((const uint16_t *)data)[offset], dtype);
}

static inline void fg_host_store(void *data, fg_dtype dtype, int64_t offset, double value)
{
    if (dtype == FG_F32)
        ((float *)data)[offset] = (float)value;
    else if (dtype == FG_F64)
        ((double *)data)[offset] = value;
    else
        ((uint16_t *)data)[offset] = fg_round_to_half(value, dtype);
}

#endif
