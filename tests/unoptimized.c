#include "tests/unoptimized.h"

#include "src/backends/cuda/gpu.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPTIONS = 32 };

static nvrtcResult (*real_compile)(nvrtcProgram, int, const char *const *);

/* The stand-in needs line information only to find the PTX within a CUBIN. */
static nvrtcResult compile_unoptimized(nvrtcProgram program, int n_options,
                                       const char *const *options)
{
    const char *chosen[MAX_OPTIONS] = {"--Ofast-compile=max", "--minimal"};
    int count = 2;
    for (int i = 0; i < n_options && count < MAX_OPTIONS; i++) {
        if (!strstr(options[i], "-lineinfo") && !strstr(options[i], "--Ofast-compile"))
            chosen[count++] = options[i];
    }

    /* Meson has malloc() fill its blocks, which costs NVRTC a quarter more time. */
    const char *filler = getenv("MALLOC_PERTURB_");
    mallopt(M_PERTURB, 0);
    const nvrtcResult result = real_compile(program, count, chosen);
    mallopt(M_PERTURB, filler ? (int)strtol(filler, NULL, 10) : 0);
    return result;
}

void skip_cuda_optimizer(fg_device *device)
{
    if (device->backend != &fg_cuda_backend || !strstr(device->description, "stand-in"))
        return;
    fg_nvrtc *nvrtc = &((fg_gpu *)device->state)->nvrtc;
    if (100 * nvrtc->major + nvrtc->minor < 1209)
        return;
    if (!real_compile)
        real_compile = nvrtc->nvrtcCompileProgram;
    nvrtc->nvrtcCompileProgram = compile_unoptimized;
    nvrtc->makes_ptx = true;

    /* The disk cache must keep these kernels apart from the optimized ones. */
    fg_device_set_target(device, device->description);
}
