/* Devices: where tensors live and kernels run. */
#ifndef FUSEGRAD_DEVICE_H
#define FUSEGRAD_DEVICE_H

#include <fusegrad/base.h>

/**
 * One stream of work, with its scratch memory and loaded kernels.
 *
 * Threads may share a handle; their calls then run one after another. Open a device once per
 * thread for calls that run side by side. A forked child can go on using "cpu" and "interp"
 * handles that no other thread was using at the fork; "cuda" gives it FG_ERR_DEVICE.
 *
 * A "cuda" call returns before its kernels can meet a bad index. Once the GPU has recorded one, the
 * handle's next call that computes, copies, reads or writes returns FG_ERR_INDEX, without waiting,
 * and says that it is an earlier call's. That call acts as if the index were its own: it still
 * writes its outputs, but one made of many calls, such as a fit or a tape's operation, stops. One
 * report covers all the bad indices before it. Creating a tensor or preparing a call reports none.
 */
typedef struct fg_device fg_device;

/**
 * Open "cpu", "interp", "cuda" or "cuda:N".
 *
 * NULL means $FUSEGRAD_DEVICE, else CUDA if it works, else the CPU. A device that is asked for by
 * name and is missing gives FG_ERR_DEVICE, with what is missing.
 */
FG_API fg_status fg_device_open(fg_device **out, const char *name);

/**
 * Give up the handle. Its tensors and prepared calls stay usable until they are freed.
 * A bad index that no call has reported by then is lost, so call fg_device_synchronize() first.
 */
FG_API void fg_device_close(fg_device *device);

/** "cpu", "interp" or "cuda:N"; owned by the device. */
FG_API const char *fg_device_name(const fg_device *device);

/** One line for people about the hardware and the compiler; owned by the device. */
FG_API const char *fg_device_description(const fg_device *device);

/**
 * Why "cpu" has to interpret instead of running compiled code, or NULL while it has not had to.
 *
 * Results are right either way, but slow. With FUSEGRAD_STRICT=1 in the environment, such a call
 * fails with FG_ERR_COMPILE instead. The text is owned by the device and is the first such cause.
 */
FG_API const char *fg_device_fallback_reason(const fg_device *device);

/**
 * Wait for all work on the device, and report any bad index in it that no call has reported. Only
 * "cuda" returns from a call before its work is done.
 */
FG_API fg_status fg_device_synchronize(fg_device *device);

/**
 * End the running call on "cpu" or "interp" soon, if it has loops. It then gives
 * FG_ERR_INTERRUPTED, and its outputs mean nothing. So does each later one, until
 * fg_device_resume(): an interrupt that comes before a call has begun is not lost. Calls without
 * loops, and those on "cuda", go on.
 *
 * Any thread or signal handler may call this, and it never waits. NULL is ignored.
 */
FG_API void fg_device_interrupt(fg_device *device);

/** Let calls with loops run again. It waits for a running call, so it is not for signal handlers.
 */
FG_API void fg_device_resume(fg_device *device);

/**
 * Give back the memory that the handle keeps for later calls: their scratch, and on "cuda" what
 * freed tensors left in its pool. Tensors, prepared calls and tapes keep theirs. It waits for the
 * device's work, and leaves any bad index for a later call to report.
 */
FG_API fg_status fg_device_release_memory(fg_device *device);

/** The CUstream or cudaStream_t that a "cuda" handle queues its work on. NULL for other devices. */
FG_API void *fg_device_stream(fg_device *device);

/**
 * Queue later work, that of prepared calls included, on the caller's CUstream or cudaStream_t.
 *
 * It must belong to the GPU's primary context, as the CUDA runtime's streams do, and stay valid
 * until it is replaced or the handle and its tensors are gone. NULL is CUDA's default stream. The
 * new stream waits for the handle's earlier work, and the host does so only if the new stream is
 * being captured into a graph. If the old one is, the order is the caller's to ensure.
 */
FG_API fg_status fg_device_set_stream(fg_device *device, void *stream);

typedef enum fg_counter {
    FG_COUNTER_COMPILES,    /**< kernels built */
    FG_COUNTER_MEMORY_HITS, /**< kernels found already loaded */
    FG_COUNTER_DISK_HITS,   /**< kernels loaded from the disk cache */
    FG_COUNTER_LAUNCHES,    /**< kernels run */
    FG_COUNTER_FALLBACKS,   /**< kernels that "cpu" interprets because it could not compile them */
} fg_counter;

/** A count since this handle was opened. 0 for NULL or an unknown counter. */
FG_API uint64_t fg_device_counter(const fg_device *device, fg_counter counter);

#endif
