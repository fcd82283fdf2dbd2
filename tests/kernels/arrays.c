#include "tests/kernels/arrays.h"

#include "src/runtime/device/host.h"

#include <float.h>
#include <string.h>

enum { MARGIN = 8 };

/* Gives the elements that the view spans, with its gaps. */
static int64_t choose_strides(int64_t *strides, shape s, unsigned layout)
{
    int64_t span = layout & SPACED ? 2 : 1;
    for (int n = 0; n < s.rank; n++) {
        const bool is_swapped = (layout & TRANSPOSED) && n < 2 && s.rank >= 2;
        const int axis = s.rank - 1 - (is_swapped ? 1 - n : n);
        strides[axis] = span;
        span *= s.extents[axis] ? s.extents[axis] : 1;
        if (n == 0 && (layout & PADDED))
            span += MARGIN - span % MARGIN;
    }
    return span;
}

static int64_t position_of(int64_t element, shape s, const int64_t *strides)
{
    int64_t position = 0;
    for (int axis = s.rank; axis-- > 0; element /= s.extents[axis])
        position += element % s.extents[axis] * strides[axis];
    return position;
}

static double rounded(double value, fg_dtype dtype)
{
    double stored;
    fg_host_store(&stored, dtype, 0, value);
    return fg_host_load(&stored, dtype, 0);
}

array array_of(fg_dtype dtype, shape s, unsigned layout, const double *values)
{
    int64_t strides[COUNT(s.extents)] = {0};
    const int64_t size = size_of(s), room = MARGIN + choose_strides(strides, s, layout) + MARGIN;
    double *kept = zeros(size), *stored = zeros(room);
    array a = {.offset = MARGIN + !!(layout & SHIFTED), .values = kept};
    for (int axis = 0; axis < s.rank && (layout & REVERSED) && size; axis++) {
        a.offset += (s.extents[axis] - 1) * strides[axis];
        strides[axis] = -strides[axis];
    }

    for (int64_t i = 0; i < room; i++)
        stored[i] = NAN;
    for (int64_t i = 0; i < size; i++) {
        kept[i] = values ? rounded(values[i], dtype) : NAN;
        stored[a.offset + position_of(i, s, strides)] = kept[i];
    }
    a.base = tensor_of(dtype, SHAPE(room), stored);
    a.tensor = view_of(a.base, a.offset, s, strides);
    return a;
}

array random_array(fg_dtype dtype, shape s, unsigned layout)
{
    return array_of(dtype, s, layout, random_values(size_of(s), -2, 2));
}

array blank_array(fg_dtype dtype, shape s, unsigned layout)
{
    return array_of(dtype, s, layout, NULL);
}

double *read_array(array a)
{
    const shape s = shape_of(a.tensor);
    const int64_t size = size_of(s), room = fg_tensor_size(a.base);
    double *stored = values_of(a.base), *values = zeros(size);
    for (int64_t i = 0; i < size; i++) {
        double *element = &stored[a.offset + position_of(i, s, fg_tensor_strides(a.tensor))];
        values[i] = *element;
        *element = NAN;
    }
    for (int64_t i = 0; i < room; i++) {
        if (!isnan(stored[i]))
            ck_abort_msg("%s%g was stored outside a view, %lld elements from its first",
                         case_at_hand(), stored[i], (long long)(i - a.offset));
    }
    return values;
}

double unit_roundoff(fg_dtype dtype)
{
    return dtype == FG_F64   ? 0x1p-53
           : dtype == FG_F32 ? 0x1p-24
           : dtype == FG_F16 ? 0x1p-11
                             : 0x1p-8;
}

bool suits_tensor_cores(const fg_tensor *a, const fg_tensor *b)
{
    const fg_dtype dtype = fg_tensor_dtype(a);
    return (dtype == FG_F16 || dtype == FG_BF16) && fg_tensor_dtype(b) == dtype &&
           strstr(fg_device_name(fg_tensor_device(a)), "cuda");
}

/* Below this, a type's spacing no longer shrinks. */
static double least_normal(fg_dtype dtype)
{
    return dtype == FG_F64 ? DBL_MIN : dtype == FG_F16 ? 0x1p-14 : FLT_MIN;
}

void assert_within(array got, const double *want, const double *errors, const char *what)
{
    const fg_dtype dtype = fg_tensor_dtype(got.tensor);
    const double *values = read_array(got);
    for (int64_t i = 0, size = fg_tensor_size(got.tensor); i < size; i++) {
        const double reach = fmax(fabs(want[i]) + errors[i], least_normal(dtype));
        const double bound = errors[i] + unit_roundoff(dtype) * reach;
        const bool is_close = isfinite(want[i])
                                  ? fabs(values[i] - want[i]) <= bound
                                  : values[i] == want[i] || (isnan(values[i]) && isnan(want[i]));
        if (!is_close)
            ck_abort_msg("%selement %lld of %s is %.17g, not %.17g within %.3g", case_at_hand(),
                         (long long)i, what, values[i], want[i], bound);
    }
}
