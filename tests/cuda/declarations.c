/* Compiles only if our own declarations of the Driver API and NVRTC match the toolkit's. */
#include <cuda.h>
#include <nvrtc.h>

#define FG_HAVE_CUDA_H
#include "src/backends/cuda/driver.h"
#include "src/backends/cuda/nvrtc.h"

#define SAME_TYPE(name, type) _Static_assert(_Generic(&(name), type : 1, default : 0), #name);
#define DRIVER_CALL(name, ...) SAME_TYPE(name, CUresult (*)(__VA_ARGS__))
#define NVRTC_CALL(name, ...) SAME_TYPE(name, nvrtcResult (*)(__VA_ARGS__))
#define CONSTANT(name, value) _Static_assert((name) == (value), #name);

FG_CUDA_CALLS(DRIVER_CALL)
FG_NVRTC_CALLS(NVRTC_CALL)
FG_CUDA_CONSTANTS(CONSTANT)

/* cuda.h renames a call that has a newer version, and the bare name then finds the old one. */
#define SPELLED(name) #name
#define CURRENT(name, ...)                                                                         \
    _Static_assert(sizeof #name == sizeof SPELLED(name), #name " is outdated");
FG_CUDA_CALLS(CURRENT)
