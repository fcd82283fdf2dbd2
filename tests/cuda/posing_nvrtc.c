/* Poses as NVRTC 12.8 or 13.0, by MAJOR, as far as saying which architectures it knows. */
#include "src/backends/cuda/nvrtc.h"

#include <string.h>

#define X(name, ...) __attribute__((visibility("default"))) nvrtcResult name(__VA_ARGS__);
FG_NVRTC_CALLS(X)
#undef X

#if MAJOR == 12
static const int KNOWN[] = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120};
#else
static const int KNOWN[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
#endif

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = MAJOR;
    *minor = MAJOR == 12 ? 8 : 0;
    return 0;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
    *count = sizeof KNOWN / sizeof *KNOWN;
    return 0;
}

nvrtcResult nvrtcGetSupportedArchs(int *known)
{
    memcpy(known, KNOWN, sizeof KNOWN);
    return 0;
}

/* The other calls need only exist. */
#define UNUSED(name) __asm__(".globl " #name "\n.set " #name ", nvrtcVersion");
UNUSED(nvrtcCreateProgram)
UNUSED(nvrtcDestroyProgram)
UNUSED(nvrtcCompileProgram)
UNUSED(nvrtcGetProgramLogSize)
UNUSED(nvrtcGetProgramLog)
UNUSED(nvrtcGetCUBINSize)
UNUSED(nvrtcGetCUBIN)
UNUSED(nvrtcGetPTXSize)
UNUSED(nvrtcGetPTX)
