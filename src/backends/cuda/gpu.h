/* One handle on a GPU: its context, its stream and its memory.
 *
 * The context is the GPU's primary one, shared with whatever else the program runs. It is made
 * current only for the length of each call, since any thread may be the caller. */
#ifndef FG_BACKENDS_CUDA_GPU_H
#define FG_BACKENDS_CUDA_GPU_H

#include "jit/ir/geometry.h"
#include "src/backends/cuda/driver.h"
#include "src/backends/cuda/nvrtc.h"
#include "src/backends/cuda/pool.h"
#include "src/runtime/device/device.h"

typedef struct fg_gpu {
    const fg_driver *driver;
    fg_nvrtc nvrtc;
    CUdevice device;
    int ordinal, processors, shared_bytes;
    size_t memory_bytes;
    CUcontext context;
    CUstream own_stream;
    _Atomic(CUstream) stream; /* that one, or the caller's */
    CUevent handover;         /* orders one stream's work before the next one's */
    fg_pool pool;

    /* These are packed for the launch at hand. */
    char arguments[FG_MAX_PARAMETERS * sizeof(fg_binding) + sizeof(fg_launch)];
} fg_gpu;

#define FG_DRIVER(g, name, ...) fg_driver_check((g)->driver->name(__VA_ARGS__), #name)

/* These two go around driver calls. The second passes `status` on. */
fg_status fg_gpu_enter(const fg_gpu *g);
fg_status fg_gpu_leave(const fg_gpu *g, fg_status status);

/* Likewise for freeing, which cannot fail and keeps the last error. The second of these also waits
 * for the stream. */
bool fg_gpu_enter_quietly(const fg_gpu *g);
bool fg_gpu_enter_idle(const fg_gpu *g);
void fg_gpu_leave_quietly(const fg_gpu *g);

/* Queues blocks of FG_BLOCK_THREADS on the stream, between fg_gpu_enter() and fg_gpu_leave(). */
fg_status fg_gpu_launch(const fg_gpu *g, CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned shared_bytes, void **parameters);

/* Whether a stream is being captured, or is unusable since another is. It needs the context too. */
fg_status fg_gpu_is_in_capture(const fg_gpu *g, CUstream stream, bool *out);

/* As fg_backend has them. */
fg_status fg_gpu_open(fg_device *device, int ordinal);
void fg_gpu_close(fg_device *device);
fg_status fg_gpu_allocate_mapped(fg_device *device, size_t bytes, void **on_host, void **on_device);
void fg_gpu_release_mapped(fg_device *device, void *on_host);
fg_status fg_gpu_upload(fg_device *device, void *to, const void *from, size_t bytes);
fg_status fg_gpu_download(fg_device *device, void *to, const void *from, size_t bytes);
fg_status fg_gpu_check_address(fg_device *device, const void *memory);
fg_status fg_gpu_synchronize(fg_device *device);
void *fg_gpu_stream(const fg_device *device);
fg_status fg_gpu_set_stream(fg_device *device, void *stream);
fg_status fg_gpu_is_capturing(fg_device *device, void *stream, bool *out);
fg_status fg_gpu_precede(fg_device *device, void *stream);

#endif
