#include "src/backends/cuda/driver.h"

#include "src/backends/cuda/symbols.h"
#include "src/base/base.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Written once. The library is never closed, since the driver does not survive that. */
static struct {
    fg_driver calls;
    fg_status status;
    char failure[FG_MESSAGE_BYTES];
    bool is_forked;
} driver;

/* Illegal addresses and instructions, timeouts, assertions and the like: the errors after which
 * cuda.h says that the process must be restarted. */
static bool is_sticky(CUresult result)
{
    return result == 226 || result == 700 || result == 702 || result == 710 ||
           (result >= 714 && result <= 719) || result == 721 || result == 810 || result == 911;
}

fg_status fg_driver_check(CUresult result, const char *call)
{
    if (result == 0)
        return FG_OK;
    const char *name = NULL, *meaning = NULL, *advice = "";
    driver.calls.cuGetErrorName(result, &name);
    driver.calls.cuGetErrorString(result, &meaning);
    if (result == FG_CUDA_ERROR_OUT_OF_MEMORY)
        advice = "; the GPU is out of memory: free some tensors or use smaller batches";
    else if (result == 803 || result == 804)
        advice = "; the driver's library and kernel module do not match: reboot, or reinstall it";
    else if (strcmp(call, "cuInit") == 0)
        advice = "; the NVIDIA driver does not start: check nvidia-smi and dmesg";
    else if (is_sticky(result))
        advice = "; a kernel has faulted, and the GPU is lost to this process until it restarts: "
                 "check the shapes and lifetimes of wrapped memory";
    return FG_FAIL(result == FG_CUDA_ERROR_OUT_OF_MEMORY ? FG_ERR_NOMEM : FG_ERR_DEVICE,
                   "%s failed with %s (%u: %s)%s", call, name ? name : "an unknown error", result,
                   meaning ? meaning : "no description", advice);
}

static void note_fork(void)
{
    driver.is_forked = true;
}

static fg_status open_driver(void)
{
    static const fg_symbol symbols[] = {
#define X(name, ...) {#name, offsetof(fg_driver, name)},
        FG_CUDA_CALLS(X)
#undef X
    };
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FG_FAIL(
            FG_ERR_DEVICE,
            "no NVIDIA driver is installed (%s): install one, or in a container pass the GPU in",
            dlerror());
    const char *missing =
        fg_bind_symbols(&driver.calls, library, symbols, sizeof symbols / sizeof *symbols);
    if (missing)
        return FG_FAIL(FG_ERR_DEVICE, "the NVIDIA driver lacks %s: update it", missing);

    const CUresult result = driver.calls.cuInit(0);
    if (result == FG_CUDA_ERROR_STUB_LIBRARY)
        return FG_FAIL(FG_ERR_DEVICE, "libcuda.so.1 is the CUDA toolkit's link stub, not a driver: "
                                      "take the stubs folder off the library path");
    if (result == FG_CUDA_ERROR_NO_DEVICE)
        return FG_FAIL(FG_ERR_DEVICE, "the NVIDIA driver finds no GPU: check nvidia-smi and "
                                      "CUDA_VISIBLE_DEVICES");
    FG_TRY(fg_driver_check(result, "cuInit"));
    pthread_atfork(NULL, NULL, note_fork);
    return fg_driver_check(driver.calls.cuDriverGetVersion(&driver.calls.version),
                           "cuDriverGetVersion");
}

static void open_once(void)
{
    driver.status = open_driver() == FG_OK ? FG_OK : FG_ERR_DEVICE;
    if (driver.status != FG_OK)
        snprintf(driver.failure, sizeof driver.failure, "%s", fg_last_error());
}

fg_status fg_driver_get(const fg_driver **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    *out = &driver.calls;
    if (driver.status != FG_OK)
        return FG_FAIL(driver.status, "%s", driver.failure);
    return fg_driver_refuse_fork();
}

bool fg_driver_is_forked(void)
{
    return driver.is_forked;
}

fg_status fg_driver_refuse_fork(void)
{
    if (driver.is_forked)
        return FG_FAIL(FG_ERR_DEVICE, "CUDA cannot be used in a child forked after its parent used "
                                      "it: fork first, exec after the fork, or use the cpu device");
    return FG_OK;
}
