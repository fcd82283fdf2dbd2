#include "src/runtime/device/fault.h"

#include "src/base/base.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* The bits of `stops` in a record on the host. */
enum { BY_LIMIT = 1, BY_INTERRUPT = 2 };

static _Thread_local int deferrals;

static void keep_if_first(fg_fault *record, long long source, long long position, long long value,
                          long long limit)
{
    while (__atomic_exchange_n(&record->lock, 1, __ATOMIC_ACQUIRE))
        sched_yield();
    /* Loops that are stopped leave wrong values, whose faults mean nothing. */
    const bool stops = llabs(source) == FG_FAULT_OF_STEPS;
    const bool was_stopped = __atomic_load_n(&record->stops, __ATOMIC_RELAXED) & BY_LIMIT;
    if (stops != was_stopped ? stops : !record->source || position < record->position) {
        __atomic_fetch_or(&record->stops, stops ? BY_LIMIT : 0, __ATOMIC_RELAXED);
        record->source = source;
        record->position = position;
        record->value = value;
        record->limit = limit;
    }
    __atomic_store_n(&record->lock, 0, __ATOMIC_RELEASE);
}

static fg_status attach_mailbox(fg_device *device, void *record)
{
    void *on_host, *on_device;
    FG_TRY(device->backend->allocate_mapped(device, 2 * sizeof(fg_fault), &on_host, &on_device));
    const fg_status status = device->backend->upload(
        device, record, &(fg_fault){.mailbox = on_device}, sizeof(fg_fault));
    if (status == FG_OK)
        device->mailbox = on_host;
    else
        device->backend->release_mapped(device, on_host);
    return status;
}

fg_status fg_fault_prepare(fg_device *device)
{
    void *record;
    fg_status status = FG_OK;
    if (device->fault)
        return FG_OK;
    FG_TRY(device->backend->allocate(device, sizeof(fg_fault), FG_ZEROS, &record));
    if (device->backend->uses_host_memory)
        ((fg_fault *)record)->report = keep_if_first;
    else
        status = attach_mailbox(device, record);
    if (status == FG_OK)
        device->fault = record;
    else
        device->backend->release(device, record);
    if (device->is_interrupted)
        fg_device_interrupt(device);
    return status;
}

void fg_fault_release(fg_device *device)
{
    if (device->fault)
        device->backend->release(device, device->fault);
    if (device->mailbox)
        device->backend->release_mapped(device, device->mailbox);
}

static fg_status describe(fg_fault first)
{
    const char *unit = first.source < 0 ? "row" : "item";
    if (llabs(first.source) == FG_FAULT_OF_STEPS)
        return FG_FAIL(FG_ERR_LIMIT,
                       "a while loop of %s %lld did not end within %lld steps, so the outputs mean "
                       "nothing; FUSEGRAD_MAX_STEPS or fg_device_set_max_steps() allows more",
                       unit, first.position, first.limit);
    if (llabs(first.source) == FG_FAULT_OF_COUNT && first.value > 0)
        return FG_FAIL(FG_ERR_INDEX,
                       "a loop's count for %s %lld is %lld, past the limit of 2^40 steps; it "
                       "contributed zero",
                       unit, first.position, first.value);
    if (first.value == FG_NAN_INDEX || first.value == FG_FRACTIONAL_INDEX)
        return FG_FAIL(
            FG_ERR_INDEX, "the %s of %s %lld is %s; it contributed zero",
            llabs(first.source) == 1                   ? "label"
            : llabs(first.source) == FG_FAULT_OF_COUNT ? "count of steps"
                                                       : "index",
            unit, first.position,
            first.value == FG_NAN_INDEX ? "NaN" : "not a whole number (to round it, use to_int)");
    if (llabs(first.source) == 1)
        return FG_FAIL(
            FG_ERR_INDEX,
            "the label of %s %lld is %lld, but there are %lld columns; it contributed zero", unit,
            first.position, first.value, first.limit);
    return FG_FAIL(FG_ERR_INDEX,
                   "the index of %s %lld is %lld, but that axis of inputs[%lld] has %lld entries; "
                   "it contributed zero",
                   unit, first.position, first.value, llabs(first.source) - 2, first.limit);
}

/* Empties the host's record or the mailbox, into `first`. Gives false if there was nothing. */
static bool take(fg_fault *first, fg_device *device)
{
    fg_fault *record = device->mailbox ? device->mailbox : device->fault;
    if (!__atomic_load_n(&record->source, __ATOMIC_ACQUIRE))
        return false;
    memcpy(first, record, offsetof(fg_fault, report));

    /* The count is read last, so it includes every fault that found the mailbox full. */
    __atomic_fetch_and(&record->stops, ~BY_LIMIT, __ATOMIC_RELAXED);
    __atomic_store_n(&record->source, 0, __ATOMIC_SEQ_CST);
    device->faults_reported = device->mailbox ? __atomic_load_n(&record->count, __ATOMIC_SEQ_CST)
                                              : device->faults_reported + 1;
    return true;
}

/* A GPU's second mailbox is for a loop that never ended, which outranks any bad index. */
static bool has_endless_loop(const fg_device *device)
{
    return device->mailbox && __atomic_load_n(&device->mailbox[1].source, __ATOMIC_SEQ_CST);
}

fg_status fg_fault_collect(fg_device *device)
{
    fg_fault first = {0};
    if (!take(&first, device))
        return FG_OK;
    if (has_endless_loop(device)) {
        memcpy(&first, &device->mailbox[1], offsetof(fg_fault, report));
        __atomic_store_n(&device->mailbox[1].source, 0, __ATOMIC_SEQ_CST);
    }
    const fg_status status = describe(first);
    if (!device->mailbox)
        return status;
    return FG_FAIL(status, "%s (an earlier call's error, which %s reports late)", fg_last_error(),
                   device->name);
}

fg_status fg_fault_note_checks(fg_device *device, bool is_prepared)
{
    if (!device->mailbox)
        return fg_fault_collect(device);
    device->has_queued_checks = true;
    device->may_replay_checks |= is_prepared;
    return FG_OK;
}

/* The record that the host's loops poll, or NULL. */
static fg_fault *host_record(const fg_device *device)
{
    return device->backend->uses_host_memory ? device->fault : NULL;
}

void fg_device_interrupt(fg_device *device)
{
    if (!device)
        return;
    device->is_interrupted = true;
    fg_fault *record = host_record(device);
    if (record)
        __atomic_fetch_or(&record->stops, BY_INTERRUPT, __ATOMIC_SEQ_CST);
}

/* The lock keeps the bit set until a call whose loops have seen it has seen it too. */
void fg_device_resume(fg_device *device)
{
    if (!device)
        return;
    pthread_mutex_lock(&device->lock);
    device->is_interrupted = false;
    fg_fault *record = host_record(device);
    if (record)
        __atomic_fetch_and(&record->stops, ~BY_INTERRUPT, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&device->lock);
}

fg_status fg_fault_check_interrupt(fg_device *device)
{
    const fg_fault *record = host_record(device);
    if (!record || !(__atomic_load_n(&record->stops, __ATOMIC_SEQ_CST) & BY_INTERRUPT))
        return FG_OK;
    take(&(fg_fault){0}, device); /* Loops that were cut short may have made bad indices. */
    return FG_FAIL(FG_ERR_INTERRUPTED, "the call was interrupted, so its outputs mean nothing; "
                                       "fg_device_resume() lets calls with loops run again");
}

void fg_fault_defer(void)
{
    deferrals++;
}

void fg_fault_resume(void)
{
    deferrals--;
}

bool fg_fault_is_posted(const fg_device *device)
{
    const fg_fault *mailbox = device->mailbox;
    return mailbox && !device->backend->is_forked() &&
           __atomic_load_n(&mailbox->source, __ATOMIC_RELAXED) && deferrals == 0;
}

fg_status fg_fault_poll(fg_device *device)
{
    if (!fg_fault_is_posted(device))
        return FG_OK;
    pthread_mutex_lock(&device->lock);
    const fg_status status = fg_fault_collect(device);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static fg_status wait_for_checks(fg_device *device)
{
    pthread_mutex_lock(&device->lock);
    const bool waits = device->has_queued_checks || device->may_replay_checks;
    pthread_mutex_unlock(&device->lock);
    return waits ? fg_device_wait(device) : FG_OK;
}

fg_status fg_fault_await(fg_device *device)
{
    FG_TRY(fg_fault_poll(device));
    FG_TRY(wait_for_checks(device));
    return fg_fault_poll(device);
}

fg_status fg_fault_drain(fg_device *device, fg_status status)
{
    FG_TRY(wait_for_checks(device));
    if (!fg_fault_is_posted(device))
        return status;
    if (status != FG_ERR_INDEX || has_endless_loop(device)) {
        FG_TRY(fg_fault_poll(device));
        return status;
    }
    pthread_mutex_lock(&device->lock);
    take(&(fg_fault){0}, device);
    pthread_mutex_unlock(&device->lock);
    return status;
}
