/* A handle on a device, and the state that its calls share. */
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

/* This process's place among those that use the same hardware. All is 0 for one that is alone. */
typedef struct fg_sharing {
    int others_on_cores, earlier_on_cores, earlier_on_gpus;
} fg_sharing;

fg_status fg_device_open_shared(fg_device **out, const char *name, fg_sharing sharing);

struct fg_device {
    const fg_backend *backend;
    void *state; /* This is the back end's own. */
    char name[24], description[512];
    fg_sharing sharing;
    fg_key target; /* This covers all but the signature that a kernel's code depends on. */
    bool strict;   /* A call fails where it would fall back to the interpreter. */

    _Atomic int64_t max_steps;
    atomic_bool is_interrupted; /* A fault record that is made later starts from this. */
    atomic_int references;      /* The handle, its tensors and its prepared calls hold these. */
    atomic_bool is_shared; /* Other code has had the handle's stream, or memory that it works on. */
    _Atomic uint64_t counters[FG_COUNTER_COUNT];
    _Atomic(char *) fallback_reason;
    fg_function *identity; /* Reductions and copies run this. */
    fg_function *counting; /* This fills a tensor with indices. It is traced on first use. */

    /* Once a call has checked indices, the record is in the device's memory, and a GPU has a
     * mailbox in the host's. A fault is a call that met a bad index, or on a GPU such a launch. */
    _Atomic(fg_fault *) fault, mailbox;
    _Atomic int64_t faults_reported; /* One error covers all the faults that came before it. */

    pthread_mutex_t lock; /* This guards the fields below and the back end's state. */
    struct fg_cached_kernel *kernels;
    uint64_t clock;  /* This advances at each use of a kernel. */
    fg_call *direct; /* Every call that was not prepared binds into this, to reuse its memory. */
    bool has_queued_checks; /* Work that checks indices was queued after the last wait. */
    bool may_replay_checks; /* A graph may queue such work at any time. */

    /* These serve a call that is made of other calls. This lock is taken before the other. */
    pthread_mutex_t compound_lock;
    fg_block compound_scratch;
};

fg_device *fg_device_retain(fg_device *device);

/* Waits for the device's work, and leaves any fault for later. */
fg_status fg_device_wait(fg_device *device);

/* These call the back end's functions of the same names, if it has them. */
void fg_device_wait_quietly(fg_device *device);
void fg_device_drain(fg_device *device);

/* Makes another stream wait for the device's work so far, if the device has streams. */
fg_status fg_device_precede(fg_device *device, void *stream);

/* A back end's open() calls this, with a text that names the hardware, compiler and flags. */
void fg_device_set_target(fg_device *device, const char *identity);

/* The lock makes the holder the only writer, so this needs no atomic addition. */
static inline void fg_device_count(fg_device *device, fg_counter counter)
{
    _Atomic uint64_t *count = &device->counters[counter];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

#endif
