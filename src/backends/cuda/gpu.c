#include "src/backends/cuda/gpu.h"

#include "jit/ir/geometry.h"
#include "src/base/base.h"

#include <stdio.h>
#include <string.h>

static CUdeviceptr address_of(const void *memory)
{
    return (CUdeviceptr)(uintptr_t)memory;
}

fg_status fg_gpu_enter(const fg_gpu *g)
{
    FG_TRY(fg_driver_refuse_fork());
    return FG_DRIVER(g, cuCtxPushCurrent_v2, g->context);
}

fg_status fg_gpu_leave(const fg_gpu *g, fg_status status)
{
    CUcontext popped;
    const CUresult result = g->driver->cuCtxPopCurrent_v2(&popped);
    return status == FG_OK ? fg_driver_check(result, "cuCtxPopCurrent_v2") : status;
}

bool fg_gpu_enter_quietly(const fg_gpu *g)
{
    return !fg_driver_is_forked() && g->driver->cuCtxPushCurrent_v2(g->context) == 0;
}

bool fg_gpu_enter_idle(const fg_gpu *g)
{
    if (!fg_gpu_enter_quietly(g))
        return false;
    g->driver->cuStreamSynchronize(g->stream);
    return true;
}

void fg_gpu_leave_quietly(const fg_gpu *g)
{
    CUcontext popped;
    g->driver->cuCtxPopCurrent_v2(&popped);
}

fg_status fg_gpu_launch(const fg_gpu *g, CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned shared_bytes, void **parameters)
{
    return FG_DRIVER(g, cuLaunchKernel, function, blocks_x, blocks_y, 1, FG_BLOCK_THREADS, 1, 1,
                     shared_bytes, g->stream, parameters, NULL);
}

static fg_status identify(fg_device *device, fg_gpu *g, int ordinal)
{
    int count, major, minor;
    char model[256], target[64];
    FG_TRY(FG_DRIVER(g, cuDeviceGetCount, &count));
    if (ordinal == FG_ANY_ORDINAL)
        ordinal = count > 0 ? device->sharing.earlier_on_gpus % count : 0;
    if (ordinal >= count)
        return FG_FAIL(FG_ERR_DEVICE, "there is no cuda:%d: the NVIDIA driver finds %d GPU%s",
                       ordinal, count, count == 1 ? "" : "s");
    g->ordinal = ordinal;
    FG_TRY(FG_DRIVER(g, cuDeviceGet, &g->device, ordinal));
    FG_TRY(FG_DRIVER(g, cuDeviceGetName, model, sizeof model, g->device));
    FG_TRY(FG_DRIVER(g, cuDeviceGetAttribute, &major,
                     FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, g->device));
    FG_TRY(FG_DRIVER(g, cuDeviceGetAttribute, &minor,
                     FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, g->device));
    FG_TRY(FG_DRIVER(g, cuDeviceGetAttribute, &g->processors,
                     FG_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, g->device));
    FG_TRY(FG_DRIVER(g, cuDeviceGetAttribute, &g->shared_bytes,
                     FG_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, g->device));
    FG_TRY(fg_nvrtc_open(&g->nvrtc, g->driver->version / 1000, 10 * major + minor));

    snprintf(device->name, sizeof device->name, "cuda:%d", ordinal);
    snprintf(device->description, sizeof device->description,
             "%s, compute capability %d.%d, driver for CUDA %d.%d, NVRTC %d.%d", model, major,
             minor, g->driver->version / 1000, g->driver->version % 1000 / 10, g->nvrtc.major,
             g->nvrtc.minor);
    snprintf(target, sizeof target, "%d %d %d.%d", g->nvrtc.architecture, g->nvrtc.makes_ptx,
             g->nvrtc.major, g->nvrtc.minor);
    fg_device_set_target(device, target);
    return FG_OK;
}

fg_status fg_gpu_open(fg_device *device, int ordinal)
{
    fg_gpu *g = device->state = fg_allocate(1, sizeof *g);
    if (!g)
        return FG_ERR_NOMEM;
    pthread_mutex_init(&g->pool.lock, NULL);
    FG_TRY(fg_driver_get(&g->driver));
    FG_TRY(identify(device, g, ordinal));
    FG_TRY(FG_DRIVER(g, cuDevicePrimaryCtxRetain, &g->context, g->device));
    FG_TRY(fg_gpu_enter(g));
    fg_status status = FG_DRIVER(g, cuStreamCreate, &g->own_stream, FG_CU_STREAM_NON_BLOCKING);
    g->stream = g->own_stream;
    if (status == FG_OK)
        status = FG_DRIVER(g, cuMemGetInfo_v2, &(size_t){0}, &g->memory_bytes);
    if (status == FG_OK)
        status = FG_DRIVER(g, cuEventCreate, &g->handover, FG_CU_EVENT_DISABLE_TIMING);
    if (status == FG_OK)
        status = fg_pool_open(g);
    return fg_gpu_leave(g, status);
}

void fg_gpu_close(fg_device *device)
{
    fg_gpu *g = device->state;
    if (!g)
        return;
    if (g->own_stream && fg_gpu_enter_idle(g)) {
        fg_pool_close(g);
        if (g->handover)
            g->driver->cuEventDestroy_v2(g->handover);
        g->driver->cuStreamDestroy_v2(g->own_stream);
        fg_gpu_leave_quietly(g);
    }
    if (g->context && !fg_driver_is_forked())
        g->driver->cuDevicePrimaryCtxRelease_v2(g->device);
    pthread_mutex_destroy(&g->pool.lock);
    fg_free(g->pool.postponed.at);
    fg_free(g);
}

static fg_status wait_after(const fg_gpu *g, fg_status status)
{
    FG_TRY(status);
    FG_TRY(FG_DRIVER(g, cuStreamSynchronize, g->stream));
    fg_pool_limit(g);
    return FG_OK;
}

void fg_gpu_release_mapped(fg_device *device, void *on_host)
{
    const fg_gpu *g = device->state;
    if (fg_gpu_enter_idle(g)) {
        g->driver->cuMemFreeHost(on_host);
        fg_gpu_leave_quietly(g);
    }
}

fg_status fg_gpu_allocate_mapped(fg_device *device, size_t bytes, void **on_host, void **on_device)
{
    const fg_gpu *g = device->state;
    CUdeviceptr address = 0;
    void *memory = NULL;
    FG_TRY(fg_gpu_enter(g));
    fg_status status = FG_DRIVER(g, cuMemHostAlloc, &memory, bytes, FG_CU_MEMHOSTALLOC_DEVICEMAP);
    if (status == FG_OK) {
        memset(memory, 0, bytes);
        status = FG_DRIVER(g, cuMemHostGetDevicePointer_v2, &address, memory, 0);
    }
    status = fg_gpu_leave(g, status);

    *on_host = memory;
    *on_device = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    if (status != FG_OK && memory)
        fg_gpu_release_mapped(device, memory);
    return status;
}

fg_status fg_gpu_upload(fg_device *device, void *to, const void *from, size_t bytes)
{
    const fg_gpu *g = device->state;
    FG_TRY(fg_gpu_enter(g));
    return fg_gpu_leave(g, wait_after(g, FG_DRIVER(g, cuMemcpyHtoDAsync_v2, address_of(to), from,
                                                   bytes, g->stream)));
}

fg_status fg_gpu_download(fg_device *device, void *to, const void *from, size_t bytes)
{
    const fg_gpu *g = device->state;
    FG_TRY(fg_gpu_enter(g));
    return fg_gpu_leave(g, wait_after(g, FG_DRIVER(g, cuMemcpyDtoHAsync_v2, to, address_of(from),
                                                   bytes, g->stream)));
}

fg_status fg_gpu_synchronize(fg_device *device)
{
    const fg_gpu *g = device->state;
    FG_TRY(fg_gpu_enter(g));
    return fg_gpu_leave(g, wait_after(g, FG_OK));
}

/* Any GPU can reach managed memory and pinned host memory, whichever it was allocated for. */
static fg_status check_address(const fg_device *device, CUdeviceptr address)
{
    const fg_gpu *g = device->state;
    unsigned type, is_managed = 0;
    int owner;
    const CUresult result =
        g->driver->cuPointerGetAttribute(&type, FG_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    if (result == FG_CUDA_ERROR_INVALID_VALUE)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "data is not memory that %s can reach: copy it with fg_tensor_create(), or "
                       "wrap it on the cpu device",
                       device->name);
    FG_TRY(fg_driver_check(result, "cuPointerGetAttribute"));
    if (type != FG_CU_MEMORYTYPE_DEVICE)
        return FG_OK;
    FG_TRY(FG_DRIVER(g, cuPointerGetAttribute, &owner, FG_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                     address));
    if (owner == g->ordinal)
        return FG_OK;
    FG_TRY(FG_DRIVER(g, cuPointerGetAttribute, &is_managed, FG_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                     address));
    return is_managed
               ? FG_OK
               : FG_FAIL(FG_ERR_ARGUMENT,
                         "data is on cuda:%d, and not on %s: wrap it on a handle of its own GPU",
                         owner, device->name);
}

fg_status fg_gpu_check_address(fg_device *device, const void *memory)
{
    FG_TRY(fg_gpu_enter(device->state));
    return fg_gpu_leave(device->state, check_address(device, address_of(memory)));
}

void *fg_gpu_stream(const fg_device *device)
{
    return ((const fg_gpu *)device->state)->stream;
}

/* While a stream that blocks the default one is being captured, the default one gives an error in
 * place of its status. It is then as unusable as if it were captured itself. */
fg_status fg_gpu_is_in_capture(const fg_gpu *g, CUstream stream, bool *out)
{
    CUstreamCaptureStatus status = 0;
    const CUresult result = g->driver->cuStreamIsCapturing(stream, &status);
    const bool is_blocked = result == FG_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *out = is_blocked || status;
    return is_blocked ? FG_OK : fg_driver_check(result, "cuStreamIsCapturing");
}

static fg_status is_either_capturing(const fg_gpu *g, CUstream other, bool *out)
{
    FG_TRY(fg_gpu_is_in_capture(g, g->stream, out));
    return *out ? FG_OK : fg_gpu_is_in_capture(g, other, out);
}

fg_status fg_gpu_is_capturing(fg_device *device, void *stream, bool *out)
{
    const fg_gpu *g = device->state;
    FG_TRY(fg_gpu_enter(g));
    return fg_gpu_leave(g, is_either_capturing(g, stream, out));
}

/* A stream that is being captured cannot wait for work outside its graph, so the host does. */
static fg_status precede(fg_gpu *g, CUstream next)
{
    bool is_captured;
    CUcontext context;
    FG_TRY(fg_gpu_is_in_capture(g, g->stream, &is_captured));
    if (is_captured)
        return FG_OK;
    FG_TRY(fg_gpu_is_in_capture(g, next, &is_captured));
    if (is_captured)
        return FG_DRIVER(g, cuStreamSynchronize, g->stream);
    FG_TRY(FG_DRIVER(g, cuStreamGetCtx, next, &context));
    if (context != g->context)
        return FG_FAIL(FG_ERR_DEVICE, "the stream is not in this GPU's primary context");
    FG_TRY(FG_DRIVER(g, cuEventRecord, g->handover, g->stream));
    return FG_DRIVER(g, cuStreamWaitEvent, next, g->handover, 0);
}

static fg_status hand_over(fg_gpu *g, CUstream next, bool moves_there)
{
    if (next == g->stream)
        return FG_OK;
    FG_TRY(fg_gpu_enter(g));
    fg_pool_lock(g);
    const fg_status status = precede(g, next);
    if (status == FG_OK && moves_there)
        g->stream = next;
    fg_pool_unlock(g);
    return fg_gpu_leave(g, status);
}

fg_status fg_gpu_precede(fg_device *device, void *stream)
{
    return hand_over(device->state, stream, false);
}

/* Launches share scratch and pooled memory, so the next stream must not start before this one is
 * done. */
fg_status fg_gpu_set_stream(fg_device *device, void *stream)
{
    return hand_over(device->state, stream, true);
}
