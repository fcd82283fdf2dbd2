/* Creating tensors and views. */
#include "src/tensor/tensor.h"

#include "src/base/base.h"

#include <inttypes.h>
#include <string.h>

static fg_status set_layout(fg_tensor *t, fg_dtype dtype, int rank, const int64_t *shape,
                            const int64_t *strides)
{
    if (!fg_dtype_bytes(dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "%d is not an element type", (int)dtype);
    FG_TRY(fg_shape_of(&t->shape, rank, shape));
    t->dtype = dtype;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return FG_FAIL(FG_ERR_SHAPE, "shape[%d] is negative (%" PRId64 ")", axis, shape[axis]);
    }
    FG_TRY(fg_shape_size(&t->shape, fg_dtype_bytes(dtype), &t->size));

    int64_t packed = 1;
    for (int axis = rank; axis-- > 0; packed *= fg_greatest(shape[axis], 1))
        t->strides[axis] = strides ? strides[axis] : packed;
    return FG_OK;
}

/* Places the first element `offset` elements after `origin`. */
static fg_status set_address(fg_tensor *t, char *origin, int64_t offset)
{
    const int64_t element = (int64_t)fg_dtype_bytes(t->dtype);
    int64_t first = offset, last = offset, span;
    bool overflows = false;
    for (int axis = 0; axis < t->shape.rank; axis++) {
        int64_t reach;
        overflows |= __builtin_mul_overflow(fg_greatest(t->shape.extents[axis] - 1, 0),
                                            t->strides[axis], &reach);
        int64_t *end = reach < 0 ? &first : &last;
        overflows |= __builtin_add_overflow(*end, reach, end);
    }
    overflows |= __builtin_mul_overflow(first, element, &first);
    overflows |= __builtin_mul_overflow(last, element, &last);
    overflows |= __builtin_add_overflow(last, element, &last);
    overflows |= __builtin_sub_overflow(last, first, &span) || (t->size && span > INT64_MAX / 4);
    overflows |= __builtin_add_overflow((uintptr_t)origin, first, &t->low);
    overflows |= __builtin_add_overflow((uintptr_t)origin, last, &t->high);
    if (overflows)
        return FG_FAIL(FG_ERR_LIMIT, "the offset or strides of shape %s overflow the address space",
                       fg_describe(&t->shape).text);
    if (t->size == 0) {
        t->data = origin;
        t->low = t->high = (uintptr_t)origin;
    } else {
        t->data = origin + offset * element;
        t->may_overlap_itself = fg_tensor_may_overlap_itself(t);
    }
    return FG_OK;
}

void fg_tensor_settle(fg_tensor *handle, const fg_tensor *description)
{
    memcpy(handle, description, sizeof *handle);
    handle->references = 1;
    if (!handle->version)
        handle->version = &handle->writes;
    if (handle->device)
        fg_device_retain(handle->device);
    if (handle->owner)
        fg_tensor_retain(handle->owner);
}

static fg_status publish(fg_tensor **out, const fg_tensor *description)
{
    *out = fg_allocate(1, sizeof **out);
    if (!*out)
        return FG_ERR_NOMEM;
    fg_tensor_settle(*out, description);
    return FG_OK;
}

static void release_in_order(const fg_tensor *t)
{
    if (t->is_exposed)
        fg_device_drain(t->device);
    t->device->backend->release(t->device, t->data);
}

/* Only code that shares the handle's stream or memory can rely on this wait, so only it pays. */
static void release_after_wait(const fg_tensor *t)
{
    if (t->device->is_shared && !t->is_exposed)
        fg_device_wait_quietly(t->device);
    release_in_order(t);
}

static fg_status allocate(fg_tensor **out, fg_tensor *t, fg_contents contents, const void *data)
{
    const size_t bytes = fg_tensor_bytes(t);
    void *memory;
    FG_TRY(t->device->backend->allocate(t->device, bytes, contents, &memory));

    fg_status status = set_address(t, memory, 0);
    if (status == FG_OK && data)
        status = fg_tensor_upload(t, data, bytes);
    if (status == FG_OK)
        status = publish(out, t);
    if (status != FG_OK)
        t->device->backend->release(t->device, memory);
    return status;
}

fg_status fg_tensor_create(fg_tensor **out, fg_device *device, fg_dtype dtype, int rank,
                           const int64_t *shape, const void *data)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(device);
    fg_tensor t = {.device = device, .release = release_after_wait};
    FG_TRY(set_layout(&t, dtype, rank, shape, NULL));
    return allocate(out, &t, data ? FG_ANYTHING : FG_ZEROS, data);
}

fg_status fg_tensor_empty(fg_tensor **out, fg_device *device, fg_dtype dtype, int rank,
                          const int64_t *shape)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(device);
    fg_tensor t = {.device = device, .release = release_in_order};
    FG_TRY(set_layout(&t, dtype, rank, shape, NULL));
    return allocate(out, &t, FG_ANYTHING, NULL);
}

fg_status fg_tensor_create_like(fg_tensor **out, const fg_tensor *like)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(like);
    if (!like->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "`like` is a number, which has no device");
    return fg_tensor_create(out, like->device, like->dtype, like->shape.rank, like->shape.extents,
                            NULL);
}

fg_status fg_tensor_wrap(fg_tensor **out, fg_device *device, fg_dtype dtype, int rank,
                         const int64_t *shape, const int64_t *strides, void *data)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(device);
    fg_tensor t = {.device = device};
    FG_TRY(set_layout(&t, dtype, rank, shape, strides));
    if (t.size > 0)
        FG_REQUIRE(data);
    if ((uintptr_t)data % fg_dtype_bytes(dtype) != 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "data is not aligned for %s", fg_dtype_name(dtype));
    FG_TRY(set_address(&t, data, 0));
    if (t.size > 0 && device->backend->check_address)
        FG_TRY(device->backend->check_address(device, data));
    device->is_shared = true;
    return publish(out, &t);
}

fg_status fg_tensor_transient(fg_tensor *out, fg_device *device, fg_dtype dtype,
                              const fg_shape *shape, void *data)
{
    *out = (fg_tensor){.device = device};
    FG_TRY(set_layout(out, dtype, shape->rank, shape->extents, NULL));
    return set_address(out, data, 0);
}

fg_tensor fg_tensor_alias(const fg_tensor *tensor)
{
    fg_tensor alias = {0};
    memcpy(&alias, tensor, offsetof(fg_tensor, references));
    return alias;
}

fg_status fg_tensor_number(fg_tensor **out, double value)
{
    FG_REQUIRE_OUT(out);
    return publish(out, FG_NUMBER(value));
}

fg_status fg_tensor_integer(fg_tensor **out, int64_t value)
{
    FG_REQUIRE_OUT(out);
    return publish(out, &(fg_tensor){.integer = value, .size = 1, .dtype = FG_I64});
}

/* A prepared call has a kernel for the number's type, so that type cannot change. */
static fg_status check_number(const fg_tensor *number, fg_dtype dtype)
{
    FG_REQUIRE(number);
    if (number->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "the tensor is not a number: use fg_tensor_write()");
    if (number->dtype != dtype)
        return FG_FAIL(FG_ERR_ARGUMENT, "the number is %s: use fg_tensor_set_%s()",
                       fg_dtype_name(number->dtype), dtype == FG_I64 ? "number" : "integer");
    return FG_OK;
}

fg_status fg_tensor_set_number(fg_tensor *number, double value)
{
    FG_TRY(check_number(number, FG_F64));
    number->number = value;
    return FG_OK;
}

fg_status fg_tensor_set_integer(fg_tensor *integer, int64_t value)
{
    FG_TRY(check_number(integer, FG_I64));
    integer->integer = value;
    return FG_OK;
}

fg_status fg_tensor_transient_view(fg_tensor *out, fg_tensor *base, int64_t offset, int rank,
                                   const int64_t *shape, const int64_t *strides)
{
    FG_REQUIRE(base);
    if (!base->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "base is a number, which has no memory to view");
    *out = (fg_tensor){.device = base->device,
                       .is_read_only = base->is_read_only,
                       .version = base->version,
                       .owner = fg_is_view(base) ? base->owner : base};
    FG_TRY(set_layout(out, base->dtype, rank, shape, strides));
    FG_TRY(set_address(out, base->data, offset));
    if (out->size > 0 && (out->low < base->low || out->high > base->high))
        return FG_FAIL(FG_ERR_SHAPE,
                       "a view of shape %s at offset %" PRId64
                       " reaches outside its base of shape %s",
                       fg_describe(&out->shape).text, offset, fg_describe(&base->shape).text);
    return FG_OK;
}

fg_status fg_tensor_view(fg_tensor **out, fg_tensor *base, int64_t offset, int rank,
                         const int64_t *shape, const int64_t *strides)
{
    fg_tensor t;
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_tensor_transient_view(&t, base, offset, rank, shape, strides));
    return publish(out, &t);
}

fg_status fg_tensor_transient_slice(fg_tensor *out, fg_tensor *base, int axis, int64_t start,
                                    int64_t length)
{
    FG_REQUIRE(base);
    FG_TRY(fg_shape_axis(&base->shape, &axis));
    if (start < 0 || length < 0 || length > base->shape.extents[axis] - start)
        return FG_FAIL(FG_ERR_SHAPE,
                       "index %" PRId64 " with length %" PRId64 " is outside axis %d of shape %s",
                       start, length, axis, fg_describe(&base->shape).text);
    const int64_t offset = base->size > 0 && length > 0 ? start * base->strides[axis] : 0;
    fg_shape shape = base->shape;
    shape.extents[axis] = length;
    return fg_tensor_transient_view(out, base, offset, shape.rank, shape.extents, base->strides);
}

fg_status fg_tensor_transient_transpose(fg_tensor *out, fg_tensor *base, int axis_a, int axis_b)
{
    int64_t shape[FG_MAX_RANK], strides[FG_MAX_RANK];
    FG_REQUIRE(base);
    FG_TRY(fg_shape_axis(&base->shape, &axis_a));
    FG_TRY(fg_shape_axis(&base->shape, &axis_b));
    for (int to = 0; to < base->shape.rank; to++) {
        const int from = to == axis_a ? axis_b : to == axis_b ? axis_a : to;
        shape[to] = base->shape.extents[from];
        strides[to] = base->strides[from];
    }
    return fg_tensor_transient_view(out, base, 0, base->shape.rank, shape, strides);
}

fg_status fg_tensor_select(fg_tensor **out, fg_tensor *base, int axis, int64_t index)
{
    fg_tensor t;
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_tensor_transient_slice(&t, base, axis, index, 1));
    FG_TRY(fg_shape_axis(&t.shape, &axis));
    for (t.shape.rank--; axis < t.shape.rank; axis++) {
        t.shape.extents[axis] = t.shape.extents[axis + 1];
        t.strides[axis] = t.strides[axis + 1];
    }
    return publish(out, &t);
}

fg_status fg_tensor_slice(fg_tensor **out, fg_tensor *base, int axis, int64_t start, int64_t length)
{
    fg_tensor t;
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_tensor_transient_slice(&t, base, axis, start, length));
    return publish(out, &t);
}

fg_status fg_tensor_transpose(fg_tensor **out, fg_tensor *base, int axis_a, int axis_b)
{
    fg_tensor t;
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_tensor_transient_transpose(&t, base, axis_a, axis_b));
    return publish(out, &t);
}

fg_tensor *fg_tensor_retain(fg_tensor *tensor)
{
    tensor->references++;
    return tensor;
}

void fg_tensor_vacate(fg_tensor *handle)
{
    if (handle->release)
        handle->release(handle);
    fg_tensor_free(handle->gradient);
    fg_device_close(handle->device);
}

void fg_tensor_free(fg_tensor *tensor)
{
    if (!tensor || --tensor->references > 0)
        return;
    fg_tensor_vacate(tensor);
    fg_tensor_free(tensor->owner);
    fg_free(tensor);
}

fg_dtype fg_tensor_dtype(const fg_tensor *tensor)
{
    return tensor ? tensor->dtype : 0;
}

int fg_tensor_rank(const fg_tensor *tensor)
{
    return tensor ? tensor->shape.rank : 0;
}

const int64_t *fg_tensor_shape(const fg_tensor *tensor)
{
    return tensor ? tensor->shape.extents : NULL;
}

const int64_t *fg_tensor_strides(const fg_tensor *tensor)
{
    return tensor ? tensor->strides : NULL;
}

int64_t fg_tensor_size(const fg_tensor *tensor)
{
    return tensor ? tensor->size : 0;
}

size_t fg_tensor_bytes(const fg_tensor *tensor)
{
    return tensor ? (size_t)tensor->size * fg_dtype_bytes(tensor->dtype) : 0;
}

fg_tensor *fg_tensor_expose(fg_tensor *tensor)
{
    while (tensor->owner)
        tensor = tensor->owner;
    tensor->is_exposed = tensor->device->is_shared = true;
    return tensor;
}

/* The caller may use the address on any stream, so the allocation must not still be queued. */
void *fg_tensor_data(const fg_tensor *tensor)
{
    if (!tensor)
        return NULL;
    if (tensor->device && tensor->device->backend->wait_quietly) {
        fg_tensor *owner = fg_tensor_expose((fg_tensor *)tensor);
        if (owner->release && !owner->loan && !owner->is_ready) {
            fg_device_wait_quietly(owner->device);
            owner->is_ready = true;
        }
    }
    return tensor->data;
}

fg_device *fg_tensor_device(const fg_tensor *tensor)
{
    return tensor ? tensor->device : NULL;
}
