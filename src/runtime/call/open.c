/* Opening and closing a device, which owns a call and a kernel cache. */
#include "src/base/base.h"
#include "src/runtime/cache/cache.h"
#include "src/runtime/call/call.h"
#include "src/runtime/device/fault.h"

#include <fusegrad/cache.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static fg_expr identity(const fg_expr *inputs, void *user)
{
    (void)user;
    return inputs[0];
}

static fg_status start(fg_device *device, int ordinal)
{
    long strict = 0, max_steps = FG_DEFAULT_MAX_STEPS;
    uint64_t cache_limit;

    snprintf(device->name, sizeof device->name, "%s", device->backend->name);
    FG_TRY(fg_setting_number("FUSEGRAD_STRICT", 0, 1, &strict));
    FG_TRY(fg_cache_limit(&cache_limit)); /* Only here can a bad setting be reported. */
    FG_TRY(fg_setting_number("FUSEGRAD_MAX_STEPS", 0, FG_MAX_LOOP_STEPS - 1, &max_steps));
    device->strict = strict;
    device->max_steps = max_steps;
    FG_TRY(device->backend->open(device, ordinal));
    FG_TRY(fg_trace(&device->identity, identity, 1, NULL));
    return fg_call_create(&device->direct, device);
}

static fg_status open_backend(fg_device **out, const fg_backend *backend, int ordinal,
                              fg_sharing sharing)
{
    fg_device *device = fg_allocate(1, sizeof *device);
    if (!device)
        return FG_ERR_NOMEM;
    device->backend = backend;
    device->sharing = sharing;
    device->references = 1;
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->compound_lock, NULL);

    const fg_status status = start(device, ordinal);
    if (status == FG_OK)
        *out = device;
    else
        fg_device_close(device);
    return status;
}

const fg_backend *fg_backend_named(const char *name, size_t length)
{
    static const fg_backend *const backends[] = {&fg_cpu_backend, &fg_cuda_backend,
                                                 &fg_interp_backend, NULL};
    const fg_backend *const *backend = backends;
    while (*backend && (strncmp((*backend)->name, name, length) != 0 || (*backend)->name[length]))
        backend++;
    return *backend;
}

static fg_status open_named(fg_device **out, const char *name, const char *origin,
                            fg_sharing sharing)
{
    const char *rest = name + strcspn(name, ":");
    const fg_backend *backend = fg_backend_named(name, (size_t)(rest - name));
    if (backend && !*rest)
        return open_backend(out, backend, FG_ANY_ORDINAL, sharing);
    if (backend && !backend->uses_host_memory) {
        const size_t digits = strspn(rest + 1, "0123456789");
        if (digits >= 1 && digits <= 6 && !rest[1 + digits])
            return open_backend(out, backend, (int)strtol(rest + 1, NULL, 10), sharing);
    }
    return FG_FAIL(FG_ERR_DEVICE, "unknown device '%s'%s: use cpu, interp, cuda or cuda:N", name,
                   origin);
}

fg_status fg_device_open_shared(fg_device **out, const char *name, fg_sharing sharing)
{
    FG_REQUIRE_OUT(out);
    if (name)
        return open_named(out, name, "", sharing);
    name = fg_setting("FUSEGRAD_DEVICE");
    if (name)
        return open_named(out, name, " in FUSEGRAD_DEVICE", sharing);

    if (open_backend(out, &fg_cuda_backend, FG_ANY_ORDINAL, sharing) == FG_OK)
        return FG_OK;
    return open_backend(out, &fg_cpu_backend, FG_ANY_ORDINAL, sharing);
}

fg_status fg_device_open(fg_device **out, const char *name)
{
    return fg_device_open_shared(out, name, (fg_sharing){0});
}

void fg_device_close(fg_device *device)
{
    if (!device || --device->references > 0)
        return;
    fg_call_destroy(device->direct);
    fg_block_release(&device->compound_scratch, device);
    fg_kernels_free(device);
    fg_fault_release(device);
    if (device->backend->close)
        device->backend->close(device);
    fg_function_free(device->identity);
    fg_function_free(device->counting);
    fg_free(device->fallback_reason);
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->compound_lock);
    fg_free(device);
}

fg_status fg_device_release_memory(fg_device *device)
{
    FG_REQUIRE(device);
    pthread_mutex_lock(&device->compound_lock);
    pthread_mutex_lock(&device->lock);
    fg_block_release(&device->compound_scratch, device);
    fg_call_release_memory(device->direct);
    pthread_mutex_unlock(&device->lock);
    pthread_mutex_unlock(&device->compound_lock);
    return device->backend->trim ? device->backend->trim(device) : FG_OK;
}
