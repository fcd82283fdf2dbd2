#include "src/backends/cuda/pool.h"

#include "src/backends/cuda/gpu.h"
#include "src/base/base.h"

/* Other processes cannot claim idle memory, so a wait leaves at most this part of the card idle. */
enum { IDLE_FRACTION = 4 };

/* Other libraries copy between GPUs by peer access, which does not cover pooled memory. So where
 * the process sees several, there is a pool only on request. */
fg_status fg_pool_open(fg_gpu *g)
{
    const CUmemPoolProps properties = {.allocType = FG_CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {FG_CU_MEM_LOCATION_TYPE_DEVICE, g->ordinal}};
    int n_gpus;
    CUmemoryPool handle;
    FG_TRY(FG_DRIVER(g, cuDeviceGetCount, &n_gpus));
    long is_wanted = n_gpus == 1;
    FG_TRY(fg_setting_number("FUSEGRAD_POOL", 0, 1, &is_wanted));
    if (!is_wanted)
        return FG_OK;
    const CUresult result = g->driver->cuMemPoolCreate(&handle, &properties);
    if (result == FG_CUDA_ERROR_NOT_SUPPORTED)
        return FG_OK;
    FG_TRY(fg_driver_check(result, "cuMemPoolCreate"));
    g->pool.handle = handle;
    g->pool.most_idle_bytes = g->memory_bytes / IDLE_FRACTION;

    /* The driver's own limit counts the memory in use too, so fg_pool_limit() takes its place. */
    return FG_DRIVER(g, cuMemPoolSetAttribute, handle, FG_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                     &(uint64_t){UINT64_MAX});
}

void fg_pool_limit(const fg_gpu *g)
{
    const fg_pool *p = &g->pool;
    uint64_t used;
    if (p->handle &&
        !g->driver->cuMemPoolGetAttribute(p->handle, FG_CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used))
        g->driver->cuMemPoolTrimTo(p->handle, used + p->most_idle_bytes);
}

void fg_pool_lock(fg_gpu *g)
{
    pthread_mutex_lock(&g->pool.lock);
    g->pool.holders_mode = FG_CU_STREAM_CAPTURE_MODE_RELAXED;
    g->driver->cuThreadExchangeStreamCaptureMode(&g->pool.holders_mode);
}

void fg_pool_unlock(fg_gpu *g)
{
    if (g->pool.holders_mode != FG_CU_STREAM_CAPTURE_MODE_RELAXED)
        g->driver->cuThreadExchangeStreamCaptureMode(&g->pool.holders_mode);
    pthread_mutex_unlock(&g->pool.lock);
}

/* Whether what is queued on the stream will run, and is not being captured into a graph. */
static bool is_running(const fg_gpu *g)
{
    CUstreamCaptureStatus status;
    return !g->driver->cuStreamIsCapturing(g->stream, &status) && !status;
}

static void give_back(const fg_gpu *g, CUdeviceptr address)
{
    if (g->pool.handle) {
        g->driver->cuMemFreeAsync(address, g->stream);
    } else {
        g->driver->cuStreamSynchronize(g->stream);
        g->driver->cuMemFree_v2(address);
    }
}

static void give_back_postponed(fg_gpu *g)
{
    while (g->pool.postponed.count > 0)
        give_back(g, g->pool.postponed.at[--g->pool.postponed.count]);
}

/* Does what had to be put off. Gives false if it is still too early to free anything. */
static bool catch_up(fg_gpu *g)
{
    if (!is_running(g) || (g->pool.must_drain && g->driver->cuCtxSynchronize()))
        return false;
    g->pool.must_drain = false;
    give_back_postponed(g);
    return true;
}

void fg_pool_close(fg_gpu *g)
{
    if (g->pool.postponed.count > 0) {
        g->driver->cuCtxSynchronize();
        give_back_postponed(g);
        g->driver->cuStreamSynchronize(g->stream);
    }
    if (g->pool.handle)
        g->driver->cuMemPoolDestroy(g->pool.handle);
}

static bool enter_quietly(fg_gpu *g)
{
    if (!fg_gpu_enter_quietly(g))
        return false;
    fg_pool_lock(g);
    return true;
}

static void leave_quietly(fg_gpu *g)
{
    fg_pool_unlock(g);
    fg_gpu_leave_quietly(g);
}

void fg_pool_release(fg_device *device, void *memory)
{
    fg_gpu *g = device->state;
    if (!enter_quietly(g))
        return;
    if (catch_up(g))
        give_back(g, (uintptr_t)memory);
    else
        (void)FG_APPEND(g->pool.postponed, (uintptr_t)memory);
    leave_quietly(g);
}

void fg_pool_wait_quietly(fg_device *device)
{
    fg_gpu *g = device->state;
    if (!enter_quietly(g))
        return;
    if (is_running(g))
        g->driver->cuStreamSynchronize(g->stream);
    leave_quietly(g);
}

void fg_pool_drain(fg_device *device)
{
    fg_gpu *g = device->state;
    if (!enter_quietly(g))
        return;
    g->pool.must_drain = true;
    catch_up(g);
    leave_quietly(g);
}

/* The driver would not refuse an allocation there, but make it the graph's own. */
static fg_status refuse_capture(const fg_gpu *g, const char *what)
{
    bool is_captured;
    FG_TRY(fg_gpu_is_in_capture(g, g->stream, &is_captured));
    return is_captured ? FG_FAIL(FG_ERR_DEVICE,
                                 "memory cannot be %s while the stream is captured into a graph: "
                                 "do that before the capture, and capture only prepared calls",
                                 what)
                       : FG_OK;
}

static fg_status trim(fg_gpu *g)
{
    catch_up(g);
    FG_TRY(FG_DRIVER(g, cuStreamSynchronize, g->stream));
    return g->pool.handle ? FG_DRIVER(g, cuMemPoolTrimTo, g->pool.handle, 0) : FG_OK;
}

fg_status fg_pool_trim(fg_device *device)
{
    fg_gpu *g = device->state;
    FG_TRY(fg_gpu_enter(g));
    fg_pool_lock(g);
    fg_status status = refuse_capture(g, "released");
    if (status == FG_OK)
        status = trim(g);
    fg_pool_unlock(g);
    return fg_gpu_leave(g, status);
}

static fg_status take(const fg_gpu *g, size_t bytes, CUdeviceptr *out)
{
    return g->pool.handle
               ? FG_DRIVER(g, cuMemAllocFromPoolAsync, out, bytes, g->pool.handle, g->stream)
               : FG_DRIVER(g, cuMemAlloc_v2, out, bytes);
}

static fg_status allocate(fg_gpu *g, size_t bytes, fg_contents contents, CUdeviceptr *out)
{
    FG_TRY(refuse_capture(g, "allocated"));
    fg_status status = take(g, bytes, out);
    if (status == FG_ERR_NOMEM) {
        /* What any handle has freed is out of reach until its stream has got that far. */
        g->pool.must_drain = true;
        FG_TRY(trim(g));
        status = take(g, bytes, out);
    }
    if (status != FG_OK || contents != FG_ZEROS)
        return status;
    status = FG_DRIVER(g, cuMemsetD8Async, *out, 0, bytes, g->stream);
    if (status != FG_OK)
        give_back(g, *out);
    return status;
}

fg_status fg_pool_allocate(fg_device *device, size_t bytes, fg_contents contents, void **out)
{
    fg_gpu *g = device->state;
    CUdeviceptr address = 0;
    FG_TRY(fg_gpu_enter(g));
    fg_pool_lock(g);
    const fg_status status = allocate(g, bytes ? bytes : 1, contents, &address); /* 0 is refused */
    fg_pool_unlock(g);
    *out = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */

    const fg_status ending = fg_gpu_leave(g, status);
    if (status == FG_OK && ending != FG_OK)
        fg_pool_release(device, *out);
    return ending;
}
