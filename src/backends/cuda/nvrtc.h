/* NVRTC, opened at run time. It needs neither a driver nor a GPU. */
#ifndef FG_BACKENDS_CUDA_NVRTC_H
#define FG_BACKENDS_CUDA_NVRTC_H

#include "src/base/text.h"

/* A test defines this as it includes nvrtc.h, to check the calls below against that. */
#ifndef FG_HAVE_CUDA_H
typedef unsigned nvrtcResult;
typedef struct fg_nvrtc_program *nvrtcProgram;
#endif

/* clang-format off */
#define FG_NVRTC_CALLS(X) \
    X(nvrtcVersion, int *, int *) \
    X(nvrtcGetNumSupportedArchs, int *) \
    X(nvrtcGetSupportedArchs, int *) \
    X(nvrtcCreateProgram, nvrtcProgram *, const char *, const char *, int, const char *const *, \
      const char *const *) \
    X(nvrtcDestroyProgram, nvrtcProgram *) \
    X(nvrtcCompileProgram, nvrtcProgram, int, const char *const *) \
    X(nvrtcGetProgramLogSize, nvrtcProgram, size_t *) \
    X(nvrtcGetProgramLog, nvrtcProgram, char *) \
    X(nvrtcGetCUBINSize, nvrtcProgram, size_t *) \
    X(nvrtcGetCUBIN, nvrtcProgram, char *) \
    X(nvrtcGetPTXSize, nvrtcProgram, size_t *) \
    X(nvrtcGetPTX, nvrtcProgram, char *)

typedef struct fg_nvrtc {
#define X(name, ...) nvrtcResult (*name)(__VA_ARGS__);
    FG_NVRTC_CALLS(X)
#undef X
    int major, minor;
    int architecture; /* 10 * major + minor of a compute capability */
    bool makes_ptx;   /* for a GPU that is newer than this NVRTC, and has to finish the job */
} fg_nvrtc;
/* clang-format on */

/* Finds the newest NVRTC that a driver of this major version can take code from and that knows a
 * compute capability, and aims it at that. Fails with FG_ERR_DEVICE and what to install. */
fg_status fg_nvrtc_open(fg_nvrtc *nvrtc, int driver_major, int capability);

/* A huge source gives up some speed to compile in linear time. */
enum { FG_NVRTC_FAST_MATH = 1 << 0, FG_NVRTC_HUGE = 1 << 1 };

/* Appends a CUBIN or PTX to `binary`, and the log, which counts registers and spills, to `log`. */
fg_status fg_nvrtc_compile(const fg_nvrtc *nvrtc, const char *source, unsigned options,
                           fg_text *binary, fg_text *log);

#endif
