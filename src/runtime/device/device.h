#ifndef FG_RUNTIME_DEVICE_DEVICE_H
#define FG_RUNTIME_DEVICE_DEVICE_H

#include "src/runtime/device/backend.h"

#include <fusegrad/call.h>

#include <pthread.h>
#include <stdatomic.h>

enum { FG_COUNTER_COUNT = FG_COUNTER_FALLBACKS + 1 };

/* Device memory that only grows, until it is released. It is zero after each growth. */
typedef struct fg_block {
    void *memory;
    size_t bytes;
} fg_block;

fg_status fg_block_ensure(fg_block *block, fg_device *device, size_t bytes);
void fg_block_release(fg_block *block, fg_device *device);

/* This process's place among those that use the same hardware. Zeros for one that is alone. */
typedef struct fg_sharing {
    int others_on_cores, earlier_on_cores, earlier_on_gpus;
} fg_sharing;

fg_status fg_device_open_shared(fg_device **out, const char *name, fg_sharing sharing);

struct fg_device {
    const fg_backend *backend;
    void *state; /* the back end's */
    char name[24], description[512];
    fg_sharing sharing;
    fg_key target; /* of everything but the signature that a kernel's code depends on */
    bool strict;   /* fail instead of falling back to the interpreter */

    atomic_int references; /* the handle, tensors and prepared calls */
    atomic_bool is_shared; /* Other code has had the handle's stream, or memory that it works on. */
    _Atomic uint64_t counters[FG_COUNTER_COUNT];
    _Atomic(char *) fallback_reason;
    fg_function *identity; /* what reductions and copies run */
    fg_function *counting; /* fills a tensor with indices; traced under the lock when needed */

    /* Once a call has checked indices, the record is in the device's memory, and a GPU has a
     * mailbox in the host's. A fault is a call that met a bad index, or on a GPU such a launch. */
    _Atomic(fg_fault *) fault, mailbox;
    _Atomic int64_t faults_reported; /* One error covers all the faults that came before it. */

    pthread_mutex_t lock; /* guards what follows, and the back end's state */
    struct fg_cached_kernel *kernels;
    uint64_t clock;  /* ticks at each use of a kernel */
    fg_call *direct; /* rebound by each call that was not prepared, so that its memory is reused */
    bool has_queued_checks; /* Work that checks indices was queued after the last wait. */
    bool may_replay_checks; /* A graph may queue such work at any time. */

    /* For a call that is made of other calls. Its lock is taken first. */
    pthread_mutex_t compound_lock;
    fg_block compound_scratch;
};

fg_device *fg_device_retain(fg_device *device);

/* Waits for the device's work, and leaves any fault for later. */
fg_status fg_device_wait(fg_device *device);

/* As fg_backend has them, and nothing on a device that works in step with the host. */
void fg_device_wait_quietly(fg_device *device);
void fg_device_drain(fg_device *device);

/* Has another stream wait for the device's work so far. Does nothing on a device without streams.
 */
fg_status fg_device_precede(fg_device *device, void *stream);

/* For a back end's open(): sets the target from a text that names hardware, compiler and flags. */
void fg_device_set_target(fg_device *device, const char *identity);

/* The lock makes the holder the only writer, so this needs no atomic addition. */
static inline void fg_device_count(fg_device *device, fg_counter counter)
{
    _Atomic uint64_t *count = &device->counters[counter];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

#endif
