#include "src/base/base.h"
#include "src/io/dlpack_abi.h"
#include "src/runtime/device/fault.h"
#include "src/tensor/tensor.h"

#include <fusegrad/dlpack.h>

#include <stdlib.h>
#include <string.h>

static const uint8_t CODES[] = {
    [FG_F32] = kDLFloat, [FG_F64] = kDLFloat,        [FG_F16] = kDLFloat, [FG_BF16] = kDLBfloat,
    [FG_I16] = kDLInt,   [FG_I32] = kDLInt,          [FG_I64] = kDLInt,   [FG_U8] = kDLUInt,
    [FG_U16] = kDLUInt,  [FG_BOOL] = FG_DLPACK_BOOL,
};

static DLDataType type_of(fg_dtype dtype)
{
    return (DLDataType){CODES[dtype], (uint8_t)(8 * fg_dtype_bytes(dtype)), 1};
}

static DLDevice place_of(const fg_device *device)
{
    if (device->backend->uses_host_memory)
        return (DLDevice){kDLCPU, 0};
    return (DLDevice){kDLCUDA, (int)strtol(strchr(device->name, ':') + 1, NULL, 10)};
}

/* Import */

static fg_status find_dtype(fg_dtype *out, DLDataType type)
{
    static const char *const kinds[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    for (*out = 0; *out < sizeof CODES; ++*out) {
        if (type.code == type_of(*out).code && type.bits == type_of(*out).bits && type.lanes == 1)
            return FG_OK;
    }
    return FG_FAIL(FG_ERR_ARGUMENT, "fusegrad has no type for %s%s%d",
                   type.lanes == 1 ? "" : "vectors of ",
                   type.code <= FG_DLPACK_BOOL ? kinds[type.code] : "another kind of ", type.bits);
}

static fg_status check_place(const fg_device *device, DLDevice given)
{
    const DLDevice own = place_of(device);
    const bool is_reachable =
        own.device_type == kDLCPU
            ? given.device_type == kDLCPU || given.device_type == kDLCUDAHost
            : given.device_type == kDLCUDAManaged ||
                  (given.device_type == kDLCUDA && given.device_id == own.device_id);
    return is_reachable
               ? FG_OK
               : FG_FAIL(FG_ERR_DEVICE, "the tensor is on DLPack's device %d:%d, and not on %s",
                         (int)given.device_type, given.device_id, device->name);
}

static fg_status borrow(fg_tensor **out, fg_device *device, const DLTensor *t, void *managed,
                        void release(const fg_tensor *))
{
    fg_dtype dtype;
    FG_REQUIRE(device);
    FG_TRY(check_place(device, t->device));
    FG_TRY(find_dtype(&dtype, t->dtype));
    FG_TRY(fg_tensor_wrap(out, device, dtype, t->ndim, t->shape, t->strides,
                          t->data ? (char *)t->data + t->byte_offset : NULL));
    (*out)->loan = managed;
    (*out)->release = release;
    return FG_OK;
}

/* The producer may reuse the memory at once, on a stream of its own. */
static void give_back(const fg_tensor *t)
{
    DLManagedTensorVersioned *managed = t->loan;
    fg_device_wait(t->device);
    if (managed->deleter)
        managed->deleter(managed);
}

static void give_back_unversioned(const fg_tensor *t)
{
    DLManagedTensor *managed = t->loan;
    fg_device_wait(t->device);
    if (managed->deleter)
        managed->deleter(managed);
}

fg_status fg_tensor_from_dlpack(fg_tensor **out, fg_device *device,
                                DLManagedTensorVersioned *managed)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(managed);
    if (managed->version.major != 1)
        return FG_FAIL(FG_ERR_FORMAT,
                       "the tensor is of DLPack %u, but this library reads version 1",
                       managed->version.major);
    FG_TRY(borrow(out, device, &managed->dl_tensor, managed, give_back));
    (*out)->is_read_only = managed->flags & FG_DLPACK_READ_ONLY;
    return FG_OK;
}

fg_status fg_tensor_from_dlpack_unversioned(fg_tensor **out, fg_device *device,
                                            DLManagedTensor *managed)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(managed);
    return borrow(out, device, &managed->dl_tensor, managed, give_back_unversioned);
}

/* Export */

/* The consumer may never call again, so this is the last chance. A capture allows no wait. */
static fg_status report_fault(fg_device *device, void *stream)
{
    bool is_capturing;
    if (!device->mailbox)
        return FG_OK;
    FG_TRY(device->backend->is_capturing(device, stream, &is_capturing));
    return is_capturing ? fg_fault_poll(device) : fg_fault_await(device);
}

static fg_status lend(DLTensor *out, fg_tensor *t, void *stream)
{
    if (!t->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "the tensor is a number, which has no memory to share");
    FG_TRY(report_fault(t->device, stream));
    FG_TRY(fg_device_precede(t->device, stream));
    fg_tensor_expose(t);
    fg_tensor_retain(t);
    *out = (DLTensor){t->size ? t->data : NULL, place_of(t->device), t->shape.rank,
                      type_of(t->dtype),        t->shape.extents,    t->strides};
    return FG_OK;
}

static void end_loan(DLManagedTensorVersioned *managed)
{
    fg_tensor_free(managed->manager_ctx);
    fg_free(managed);
}

static void end_unversioned_loan(DLManagedTensor *managed)
{
    fg_tensor_free(managed->manager_ctx);
    fg_free(managed);
}

fg_status fg_tensor_to_dlpack(DLManagedTensorVersioned **out, fg_tensor *tensor, void *stream)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(tensor);
    DLManagedTensorVersioned managed = {
        {1, 0}, tensor, end_loan, tensor->is_read_only ? FG_DLPACK_READ_ONLY : 0};
    FG_TRY(lend(&managed.dl_tensor, tensor, stream));
    *out = fg_allocate(1, sizeof managed);
    if (*out)
        **out = managed;
    else
        fg_tensor_free(tensor);
    return *out ? FG_OK : FG_ERR_NOMEM;
}

fg_status fg_tensor_to_dlpack_unversioned(DLManagedTensor **out, fg_tensor *tensor, void *stream)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(tensor);
    if (tensor->is_read_only)
        return FG_FAIL(FG_ERR_ARGUMENT, "the tensor is read-only, which needs versioned DLPack");
    DLManagedTensor managed = {.manager_ctx = tensor, end_unversioned_loan};
    FG_TRY(lend(&managed.dl_tensor, tensor, stream));
    *out = fg_allocate(1, sizeof managed);
    if (*out)
        **out = managed;
    else
        fg_tensor_free(tensor);
    return *out ? FG_OK : FG_ERR_NOMEM;
}
