/* A handle's device memory, which comes from one of the driver's stream-ordered pools.
 *
 * Allocations and frees are queued on the handle's stream like any other work, so the host waits
 * for neither. The pool is the driver's since that one can split and join its blocks, and gives up
 * idle memory when any other allocation in the process would otherwise fail. */
#ifndef FG_BACKENDS_CUDA_POOL_H
#define FG_BACKENDS_CUDA_POOL_H

#include "src/backends/cuda/driver.h"
#include "src/base/base.h"
#include "src/runtime/device/backend.h"

#include <pthread.h>

typedef struct fg_pool {
    CUmemoryPool handle; /* Without one, each allocation goes to the system, and frees wait. */
    size_t most_idle_bytes;

    pthread_mutex_t lock; /* guards what follows, and keeps the handle's stream from changing */
    CUstreamCaptureMode holders_mode; /* what the thread that holds the lock had before */
    bool must_drain; /* Other streams may still be using memory that is to be freed. */
    FG_LIST(CUdeviceptr) postponed; /* frees that came during a capture, or after a failed drain */
} fg_pool;

struct fg_gpu;

/* These five need the GPU's context to be current. */
fg_status fg_pool_open(struct fg_gpu *g);
void fg_pool_close(struct fg_gpu *g);

/* The holder may also make the calls that the driver bars while some other stream is captured,
 * since such a capture cannot depend on them. A wait for the whole context still spoils that
 * capture. */
void fg_pool_lock(struct fg_gpu *g);
void fg_pool_unlock(struct fg_gpu *g);

/* Follows a wait for the stream, since only then can memory leave the pool. */
void fg_pool_limit(const struct fg_gpu *g);

/* As fg_backend has them. */
fg_status fg_pool_allocate(fg_device *device, size_t bytes, fg_contents contents, void **out);
void fg_pool_release(fg_device *device, void *memory);
void fg_pool_wait_quietly(fg_device *device);
void fg_pool_drain(fg_device *device);
fg_status fg_pool_trim(fg_device *device);

#endif
