#include "src/backends/cuda/nvrtc.h"

#include "src/backends/cuda/symbols.h"
#include "src/base/base.h"

#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13, MAX_ARCHITECTURES = 64 };

/* Why a library that is there would not load. Empty until one has been met. */
typedef struct refusal {
    char text[512];
} refusal;

/* NVRTC opens its builtins by bare name, which finds them in a wheel only once they are loaded. */
static void *open_in(const char *root, const char *below, int major, refusal *why)
{
    char path[PATH_MAX];
    if (!root)
        return NULL;
    snprintf(path, sizeof path, "%s%s/libnvrtc.so.%d", root, below, major);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library && !*why->text && access(path, F_OK) == 0)
        snprintf(why->text, sizeof why->text, "%s", dlerror());

    glob_t builtins;
    snprintf(path, sizeof path, "%s%s/libnvrtc-builtins.so.%d.*", root, below, major);
    if (library && glob(path, 0, NULL, &builtins) == 0) {
        dlopen(builtins.gl_pathv[0], RTLD_NOW | RTLD_LOCAL);
        globfree(&builtins);
    }
    return library;
}

/* It is never closed: it leaves handlers behind that run at exit. */
static void *open_major(int major, refusal *why)
{
    const char *only = fg_setting("FUSEGRAD_NVRTC_DIR");
    if (only)
        return open_in(only, "", major, why);

    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", major);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = open_in(fg_setting("CUDA_HOME"), "/lib64", major, why);
    if (!library)
        library = open_in(fg_setting("CONDA_PREFIX"), "/lib", major, why);
    return library ? library : open_in("/usr/local/cuda", "/lib64", major, why);
}

static fg_status explain_absence(const refusal *why)
{
    const char *only = fg_setting("FUSEGRAD_NVRTC_DIR");
    if (*why->text)
        return FG_FAIL(FG_ERR_DEVICE, "NVRTC does not load (%s): reinstall it", why->text);
    if (only)
        return FG_FAIL(FG_ERR_DEVICE,
                       "NVRTC (libnvrtc.so.12 or .13) was not found in %s: correct or unset "
                       "FUSEGRAD_NVRTC_DIR",
                       only);
    return FG_FAIL(FG_ERR_DEVICE, "NVRTC (libnvrtc.so.12 or .13) was not found: install the CUDA "
                                  "toolkit, or set FUSEGRAD_NVRTC_DIR to the folder that holds it");
}

static bool is_tegra(int architecture)
{
    return architecture == 53 || architecture == 62 || architecture == 72 || architecture == 87 ||
           architecture == 101 || architecture == 110;
}

/* A desktop card's CUBIN runs on later minor versions of its own major one, and a Tegra's only on
 * that very chip. Beyond those, only PTX does. */
static fg_status aim(fg_nvrtc *nvrtc, int capability)
{
    int count = 0, known[MAX_ARCHITECTURES];
    if (nvrtc->nvrtcVersion(&nvrtc->major, &nvrtc->minor) ||
        nvrtc->nvrtcGetNumSupportedArchs(&count) || count > MAX_ARCHITECTURES ||
        nvrtc->nvrtcGetSupportedArchs(known))
        return FG_FAIL(FG_ERR_DEVICE, "NVRTC does not say which GPUs it supports");

    int best = 0;
    for (int i = 0; i < count; i++) {
        if (known[i] > best &&
            (known[i] == capability || (known[i] < capability && !is_tegra(known[i]))))
            best = known[i];
    }
    if (!best)
        return FG_FAIL(FG_ERR_DEVICE,
                       "compute capability %d.%d is too old for NVRTC %d.%d: install an older one",
                       capability / 10, capability % 10, nvrtc->major, nvrtc->minor);
    nvrtc->architecture = best;
    nvrtc->makes_ptx = best != capability && (best / 10 != capability / 10 || is_tegra(capability));
    return FG_OK;
}

static fg_status adopt(fg_nvrtc *nvrtc, void *library, int capability)
{
    static const fg_symbol symbols[] = {
#define X(name, ...) {#name, offsetof(fg_nvrtc, name)},
        FG_NVRTC_CALLS(X)
#undef X
    };
    const char *missing =
        fg_bind_symbols(nvrtc, library, symbols, sizeof symbols / sizeof *symbols);
    if (missing)
        return FG_FAIL(FG_ERR_DEVICE, "NVRTC lacks %s: install a newer one", missing);
    return aim(nvrtc, capability);
}

/* A new NVRTC drops the oldest cards, so an older one is tried after it. */
fg_status fg_nvrtc_open(fg_nvrtc *nvrtc, int driver_major, int capability)
{
    if (driver_major < OLDEST_MAJOR)
        return FG_FAIL(FG_ERR_DEVICE,
                       "the NVIDIA driver is for CUDA %d, and %d is needed: update it",
                       driver_major, OLDEST_MAJOR);
    refusal why = {""};
    bool is_installed = false;
    for (int major = driver_major < NEWEST_MAJOR ? driver_major : NEWEST_MAJOR;
         major >= OLDEST_MAJOR; major--) {
        void *library = open_major(major, &why);
        if (library && adopt(nvrtc, library, capability) == FG_OK)
            return FG_OK;
        is_installed |= library != NULL;
    }
    if (is_installed)
        return FG_ERR_DEVICE; /* The last error says why the oldest would not do. */
    if (driver_major < NEWEST_MAJOR && open_major(NEWEST_MAJOR, &why))
        return FG_FAIL(FG_ERR_DEVICE,
                       "NVRTC %d is newer than the NVIDIA driver, which is for CUDA %d: update the "
                       "driver, or install NVRTC %d",
                       NEWEST_MAJOR, driver_major, driver_major);
    return explain_absence(&why);
}

/* NVRTC swaps these handlers while it runs, and puts them back with other flags. */
static nvrtcResult compile_keeping_handlers(const fg_nvrtc *nvrtc, nvrtcProgram program,
                                            int n_options, const char *const *options)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGXFSZ};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct sigaction saved[sizeof signals / sizeof *signals];

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], NULL, &saved[i]);
    const nvrtcResult result = nvrtc->nvrtcCompileProgram(program, n_options, options);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &saved[i], NULL);
    pthread_mutex_unlock(&lock);
    return result;
}

static nvrtcResult compile(const fg_nvrtc *nvrtc, nvrtcProgram program, bool fast, bool is_huge)
{
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", nvrtc->makes_ptx ? "compute" : "sm",
             nvrtc->architecture);
    /* Line information costs no speed, and lets profilers and sanitizers name the source line.
     * Without a default of __device__, NVRTC refuses the lambdas of OWN_PRIMITIVES. */
    const char *options[10] = {target, "--std=c++17",        "-lineinfo",
                               "-w",   "--ptxas-options=-v", "-default-device"};
    int count = 6;
    options[count++] = fast ? "--use_fast_math" : "--fmad=false";
    /* Its own cache would hide the log and initialize the driver, which spoils a later fork. */
    if (100 * nvrtc->major + nvrtc->minor >= 1209)
        options[count++] = "--no-cache";
    /* Makes ptxas take one function at a time, instead of a kernel and its callees as one unit. */
    if (is_huge && 100 * nvrtc->major + nvrtc->minor >= 1209)
        options[count++] = "--Ofast-compile=min";
    return compile_keeping_handlers(nvrtc, program, count, options);
}

static fg_status fetch(fg_text *out, nvrtcProgram program,
                       nvrtcResult (*measure)(nvrtcProgram, size_t *),
                       nvrtcResult (*copy)(nvrtcProgram, char *))
{
    size_t bytes = 0;
    nvrtcResult result = measure(program, &bytes);
    char *room = fg_text_extend(out, bytes);
    FG_TRY(fg_text_status(out));
    if (!result)
        result = copy(program, room);
    return result ? FG_FAIL(FG_ERR_COMPILE, "NVRTC withheld its output (error %u)", result) : FG_OK;
}

fg_status fg_nvrtc_compile(const fg_nvrtc *nvrtc, const char *source, unsigned options,
                           fg_text *binary, fg_text *log)
{
    nvrtcProgram program;
    nvrtcResult result = nvrtc->nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL);
    if (result)
        return FG_FAIL(FG_ERR_COMPILE, "NVRTC could not create a program (error %u)", result);

    result = compile(nvrtc, program, options & FG_NVRTC_FAST_MATH, options & FG_NVRTC_HUGE);
    fg_status status =
        fetch(log, program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog);
    if (status == FG_OK && result)
        status = FG_FAIL(FG_ERR_COMPILE, "NVRTC failed with error %u:\n%.1500s", result, log->data);
    if (status == FG_OK && nvrtc->makes_ptx)
        status = fetch(binary, program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX);
    else if (status == FG_OK)
        status = fetch(binary, program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}
