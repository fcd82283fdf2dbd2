#include "src/runtime/device/device.h"

#include "src/base/base.h"
#include "src/base/embedded.h"
#include "src/runtime/device/fault.h"

#include <string.h>

fg_device *fg_device_retain(fg_device *device)
{
    device->references++;
    return device;
}

fg_status fg_block_ensure(fg_block *block, fg_device *device, size_t bytes)
{
    void *larger;
    if (bytes <= block->bytes)
        return FG_OK;
    FG_TRY(device->backend->allocate(device, bytes, FG_ZEROS, &larger));
    fg_block_release(block, device);
    *block = (fg_block){larger, bytes};
    return FG_OK;
}

void fg_block_release(fg_block *block, fg_device *device)
{
    if (block->memory)
        device->backend->release(device, block->memory);
    *block = (fg_block){0};
}

void fg_device_set_target(fg_device *device, const char *identity_text)
{
    const fg_key parts[] = {fg_key_of(identity_text, strlen(identity_text)),
                            fg_key_of(fg_generator_digest, strlen(fg_generator_digest))};
    device->target = fg_key_of(parts, sizeof parts);
}

const char *fg_device_name(const fg_device *device)
{
    return device ? device->name : NULL;
}

const char *fg_device_description(const fg_device *device)
{
    return device ? device->description : NULL;
}

const char *fg_device_fallback_reason(const fg_device *device)
{
    return device ? device->fallback_reason : NULL;
}

uint64_t fg_device_counter(const fg_device *device, fg_counter counter)
{
    return device && (unsigned)counter < FG_COUNTER_COUNT ? device->counters[counter] : 0;
}

fg_status fg_device_wait(fg_device *device)
{
    pthread_mutex_lock(&device->lock);
    const fg_status status =
        device->backend->synchronize ? device->backend->synchronize(device) : FG_OK;
    device->has_queued_checks &= status != FG_OK;
    pthread_mutex_unlock(&device->lock);
    return status;
}

fg_status fg_device_synchronize(fg_device *device)
{
    FG_REQUIRE(device);
    FG_TRY(fg_device_wait(device));
    return fg_fault_poll(device);
}

void fg_device_wait_quietly(fg_device *device)
{
    if (device->backend->wait_quietly)
        device->backend->wait_quietly(device);
}

void fg_device_drain(fg_device *device)
{
    if (device->backend->drain)
        device->backend->drain(device);
}

void *fg_device_stream(fg_device *device)
{
    if (!device || !device->backend->stream)
        return NULL;
    device->is_shared = true;
    return device->backend->stream(device);
}

fg_status fg_device_precede(fg_device *device, void *stream)
{
    if (!device->backend->precede)
        return FG_OK;
    pthread_mutex_lock(&device->lock);
    const fg_status status = device->backend->precede(device, stream);
    pthread_mutex_unlock(&device->lock);
    return status;
}

fg_status fg_device_set_stream(fg_device *device, void *stream)
{
    FG_REQUIRE(device);
    if (!device->backend->set_stream)
        return FG_FAIL(FG_ERR_DEVICE, "only cuda has streams, and this is %s", device->name);
    device->is_shared = true;
    pthread_mutex_lock(&device->lock);
    const fg_status status = device->backend->set_stream(device, stream);
    pthread_mutex_unlock(&device->lock);
    return status;
}

fg_status fg_device_set_max_steps(fg_device *device, int64_t steps)
{
    FG_REQUIRE(device);
    if (steps < 0 || steps >= FG_MAX_LOOP_STEPS)
        return FG_FAIL(FG_ERR_ARGUMENT, "a limit on steps must be from 0 to 2^40 - 1");
    device->max_steps = steps;
    return FG_OK;
}
