/* What the reference implementations share. They compute in double, one element at a time, and
 * serve `interp` and a CPU that has no compiler. */
#ifndef FG_KERNELS_REFERENCE_H
#define FG_KERNELS_REFERENCE_H

#include "src/backends/interp/interp.h"
#include "src/base/base.h"
#include "src/runtime/device/device.h"
#include "src/runtime/device/host.h"
#include "src/runtime/device/prewritten.h"

/* Splits a number into an index for each axis from `first` on, innermost first. */
static inline void fg_unravel(int64_t *index, int64_t number, const long long *extents, int first,
                              int rank)
{
    for (int axis = first; axis < rank; number /= extents[axis++])
        index[axis] = number % extents[axis];
}

static inline int64_t fg_offset_at(const int64_t *index, const long long *strides, int rank)
{
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++)
        offset += index[axis] * strides[axis];
    return offset;
}

static inline fg_status fg_run_reference(fg_device *device, const fg_prewritten_step *step,
                                         void *scratch,
                                         void run(const fg_prewritten_step *, void *scratch))
{
    const uint64_t mode = fg_float_mode_enter(false);
    run(step, scratch);
    fg_float_mode_leave(mode);
    fg_device_count(device, FG_COUNTER_LAUNCHES);
    return FG_OK;
}

#endif
