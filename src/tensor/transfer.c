/* Copying between a tensor and row-major host memory. */
#include "src/base/base.h"
#include "src/runtime/device/fault.h"
#include "src/runtime/device/host.h"
#include "src/tensor/tensor.h"

#include <inttypes.h>
#include <string.h>

bool fg_tensor_is_packed(const fg_tensor *t)
{
    int64_t packed = 1;
    for (int axis = t->shape.rank; axis-- > 0; packed *= t->shape.extents[axis]) {
        if (t->shape.extents[axis] != 1 && t->strides[axis] != packed)
            return t->size == 0;
    }
    return true;
}

/* Steps to the next element in row-major order. */
static char *advance(const fg_tensor *t, int64_t *index, char *element)
{
    const int64_t size = (int64_t)fg_dtype_bytes(t->dtype);
    for (int axis = t->shape.rank; axis-- > 0; index[axis] = 0) {
        if (++index[axis] < t->shape.extents[axis])
            return element + t->strides[axis] * size;
        element -= (index[axis] - 1) * t->strides[axis] * size;
    }
    return element;
}

/* Exactly one of `to` and `from` is host memory; the other is NULL and stands for the tensor. */
static void copy_elements(const fg_tensor *t, char *to, const char *from)
{
    const size_t size = fg_dtype_bytes(t->dtype);
    int64_t index[FG_MAX_RANK] = {0};
    char *element = t->data;

    for (size_t at = 0; at < fg_tensor_bytes(t); at += size, element = advance(t, index, element))
        memcpy(to ? to + at : element, from ? from + at : element, size);
}

fg_status fg_tensor_copy(fg_tensor *to, fg_tensor *from)
{
    FG_REQUIRE(to);
    FG_REQUIRE(from);
    if (!to->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "a number cannot be copied to: use fg_tensor_set_number()");
    return fg_map(to->device->identity, 1, &from, 1, &to, NULL);
}

/* A view in device memory goes through a packed copy, since its gaps must not be touched. */
static fg_status copy_through_packed(fg_tensor *t, void *to, const void *from)
{
    fg_tensor *packed;
    FG_TRY(
        from ? fg_tensor_create(&packed, t->device, t->dtype, t->shape.rank, t->shape.extents, from)
             : fg_tensor_empty(&packed, t->device, t->dtype, t->shape.rank, t->shape.extents));
    fg_fault_defer();
    fg_status status = to ? fg_tensor_copy(packed, t) : fg_tensor_copy(t, packed);
    fg_fault_resume();
    if (status == FG_OK)
        status = to ? t->device->backend->download(t->device, to, packed->data, fg_tensor_bytes(t))
                    : fg_device_wait(t->device);
    fg_tensor_free(packed);
    return status;
}

/* A copy as reals would change the bits of NaNs and bools. */
static fg_status copy_as_unsigned(fg_tensor *t, void *to, const void *from)
{
    fg_tensor *bits;
    FG_TRY(fg_tensor_view(&bits, t, 0, t->shape.rank, t->shape.extents, t->strides));
    bits->dtype = fg_dtype_bytes(t->dtype) == 1 ? FG_U8 : FG_U16;
    const fg_status status = copy_through_packed(bits, to, from);
    fg_tensor_free(bits);
    return status;
}

static fg_status transfer(fg_tensor *t, void *to, const void *from, size_t bytes)
{
    if (bytes != fg_tensor_bytes(t))
        return FG_FAIL(FG_ERR_ARGUMENT, "a tensor of %s with shape %s has %zu bytes, not %zu",
                       fg_dtype_name(t->dtype), fg_describe(&t->shape).text, fg_tensor_bytes(t),
                       bytes);
    if (bytes == 0)
        return FG_OK;
    if (!to && !from)
        return FG_FAIL(FG_ERR_ARGUMENT, "data is NULL");
    if (from && t->is_read_only)
        return FG_FAIL(FG_ERR_ARGUMENT, "the tensor is read-only");
    if (from && t->may_overlap_itself)
        return FG_FAIL(FG_ERR_OVERLAP, "cannot write to a view whose elements overlap each other");
    if (from && t->version)
        fg_note_write(t->version);
    if (!t->device) {
        memcpy(to ? to : &t->number, from ? from : &t->number, bytes);
        return FG_OK;
    }

    const fg_backend *backend = t->device->backend;
    if (fg_tensor_is_packed(t))
        return to ? backend->download(t->device, to, t->data, bytes)
                  : backend->upload(t->device, t->data, from, bytes);
    if (!backend->uses_host_memory)
        return fg_is_narrow(t->dtype) ? copy_as_unsigned(t, to, from)
                                      : copy_through_packed(t, to, from);
    copy_elements(t, to, from);
    return FG_OK;
}

/* Ends each public call, so that one which reports a bad index has still done its work. */
static fg_status report_fault(const fg_tensor *t)
{
    return t->device ? fg_fault_poll(t->device) : FG_OK;
}

fg_status fg_tensor_upload(fg_tensor *tensor, const void *data, size_t bytes)
{
    return transfer(tensor, NULL, data, bytes);
}

fg_status fg_tensor_write(fg_tensor *tensor, const void *data, size_t bytes)
{
    FG_REQUIRE(tensor);
    FG_TRY(transfer(tensor, NULL, data, bytes));
    return report_fault(tensor);
}

fg_status fg_tensor_read(const fg_tensor *tensor, void *data, size_t bytes)
{
    FG_REQUIRE(tensor);
    FG_TRY(transfer((fg_tensor *)tensor, data, NULL, bytes));
    return report_fault(tensor);
}

/* Exactly one of `to` and `from` is given. */
static fg_status transfer_doubles(fg_tensor *t, int64_t count, double *to, const double *from)
{
    if (count != t->size)
        return FG_FAIL(FG_ERR_ARGUMENT, "a tensor of shape %s does not have %" PRId64 " elements",
                       fg_describe(&t->shape).text, count);
    const size_t bytes = fg_tensor_bytes(t);
    if (t->dtype == FG_F64 || (!to && !from))
        return to ? fg_tensor_read(t, to, bytes) : fg_tensor_write(t, from, bytes);
    void *own = fg_allocate(1, bytes);
    if (!own)
        return FG_ERR_NOMEM;
    fg_status status =
        to ? transfer(t, own, NULL, bytes) : fg_convert((size_t)count, own, t->dtype, from, FG_F64);
    if (status == FG_OK)
        status = to ? fg_convert((size_t)count, to, FG_F64, own, t->dtype)
                    : transfer(t, NULL, own, bytes);
    fg_free(own);
    return status == FG_OK ? report_fault(t) : status;
}

fg_status fg_tensor_write_doubles(fg_tensor *tensor, int64_t count, const double *values)
{
    FG_REQUIRE(tensor);
    return transfer_doubles(tensor, count, NULL, values);
}

fg_status fg_tensor_read_doubles(const fg_tensor *tensor, int64_t count, double *values)
{
    FG_REQUIRE(tensor);
    return transfer_doubles((fg_tensor *)tensor, count, values, NULL);
}

fg_status fg_tensor_item(const fg_tensor *tensor, double *value)
{
    FG_REQUIRE(tensor);
    FG_REQUIRE(value);
    if (tensor->size != 1)
        return FG_FAIL(FG_ERR_SHAPE, "the tensor has shape %s, and not one element",
                       fg_describe(&tensor->shape).text);
    max_align_t element = {0};
    FG_TRY(transfer((fg_tensor *)tensor, &element, NULL, fg_dtype_bytes(tensor->dtype)));
    *value = fg_is_integer(tensor->dtype) ? (double)fg_host_load_integer(&element, tensor->dtype, 0)
                                          : fg_host_load(&element, tensor->dtype, 0);
    return report_fault(tensor);
}
