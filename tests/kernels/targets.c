#include "tests/kernels/targets.h"

#include "src/backends/cuda/gpu.h"
#include "tests/structure/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static fg_nvrtc unwatched;
static fg_text logs, sources;
static size_t latest_source; /* where it begins among those */

fg_device *use_target(int target)
{
    static const char *const capabilities[N_TARGETS] = {"7.5", "8.0", "8.6", "9.0"};
    setenv("GPUSIM_DEVICES", capabilities[target], 1);
    fg_device *device = use_device(ON_CUDA, (uint64_t)target);
    ck_assert_ptr_nonnull(strstr(fg_device_description(device), "stand-in"));
    return device;
}

static nvrtcResult create_and_keep_source(nvrtcProgram *program, const char *source,
                                          const char *name, int n_headers,
                                          const char *const *headers, const char *const *names)
{
    latest_source = sources.length;
    fg_text_put(&sources, source);
    return unwatched.nvrtcCreateProgram(program, source, name, n_headers, headers, names);
}

static nvrtcResult get_and_keep_log(nvrtcProgram program, char *log)
{
    const nvrtcResult result = unwatched.nvrtcGetProgramLog(program, log);
    fg_text_put(&logs, log);
    return result;
}

fg_device *watch_target(int target)
{
    setenv("FUSEGRAD_CACHE_MB", "0", 1);
    optimize_cuda_kernels();
    fg_device *device = use_target(target);
    fg_gpu *g = device->state;
    unwatched = g->nvrtc;
    g->nvrtc.nvrtcCreateProgram = create_and_keep_source;
    g->nvrtc.nvrtcGetProgramLog = get_and_keep_log;
    return device;
}

void assume_few_processors(fg_device *device)
{
    if (device->backend == &fg_cuda_backend && !getenv("GPUSIM_PROCESSORS"))
        ((fg_gpu *)device->state)->processors = 4;
}

void assert_source_has(const char *text)
{
    ck_assert_msg(sources.data && strstr(sources.data + latest_source, text),
                  "%sthe kernel for sm_%d lacks \"%s\"", case_at_hand(), unwatched.architecture,
                  text);
}

bool has_compiled(const char *text)
{
    return sources.data && strstr(sources.data, text);
}

void assert_all_in_registers(const char *what)
{
    static const char heading[] = "Function properties for ";
    ck_assert_msg(logs.data && strstr(logs.data, heading), "%s: nothing was compiled", what);
    for (const char *name = logs.data; (name = strstr(name, heading));) {
        name += strlen(heading);
        const char *facts = strchr(name, '\n'), *used = strstr(facts, "Used ");
        ck_assert_msg(strstr(facts, " 0 bytes stack frame, 0 bytes spill stores") ==
                          strstr(facts, " bytes stack frame") - strlen(" 0"),
                      "%s for sm_%d: %.300s", what, unwatched.architecture, name);
        if (used && getenv("FUSEGRAD_TEST_VERBOSE"))
            printf("sm_%d, %s, %.*s: %ld registers\n", unwatched.architecture, what,
                   (int)(facts - name), name, strtol(used + strlen("Used "), NULL, 10));
    }
    fflush(stdout);
    fg_text_free(&logs);
}
