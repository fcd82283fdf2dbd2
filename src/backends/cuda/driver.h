/* The CUDA Driver API, declared here and opened at run time, so that building needs no toolkit. */
#ifndef FG_BACKENDS_CUDA_DRIVER_H
#define FG_BACKENDS_CUDA_DRIVER_H

#include <fusegrad/base.h>

/* A test defines this as it includes cuda.h, to check the calls below against that. */
#ifndef FG_HAVE_CUDA_H
typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUstreamCaptureStatus;
typedef unsigned CUfunction_attribute, CUstreamCaptureMode, CUmemPool_attribute;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmemPoolHandle_st *CUmemoryPool;

typedef struct CUmemPoolProps {
    unsigned allocType, handleTypes;
    struct {
        unsigned type;
        int id;
    } location;
    void *reserved[9];
} CUmemPoolProps;
#endif

_Static_assert(sizeof(CUmemPoolProps) == 88 && offsetof(CUmemPoolProps, location.id) == 12,
               "a pool's properties have the driver's layout");

/* clang-format off */
#define FG_CUDA_CONSTANTS(X) \
    X(CUDA_ERROR_INVALID_VALUE, 1) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_STUB_LIBRARY, 34) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CUDA_ERROR_NOT_SUPPORTED, 801) \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
    X(CU_EVENT_DISABLE_TIMING, 2) \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2) \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4) \
    X(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 7) \
    X(CU_MEMORYTYPE_DEVICE, 2) \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)

/* The exact symbols: without _v2, some are old calls that take 32-bit sizes. */
#define FG_CUDA_CALLS(X) \
    X(cuInit, unsigned) \
    X(cuDriverGetVersion, int *) \
    X(cuGetErrorName, CUresult, const char **) \
    X(cuGetErrorString, CUresult, const char **) \
    X(cuDeviceGetCount, int *) \
    X(cuDeviceGet, CUdevice *, int) \
    X(cuDeviceGetName, char *, int, CUdevice) \
    X(cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
    X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    X(cuDevicePrimaryCtxRelease_v2, CUdevice) \
    X(cuCtxPushCurrent_v2, CUcontext) \
    X(cuCtxPopCurrent_v2, CUcontext *) \
    X(cuCtxSynchronize, void) \
    X(cuStreamCreate, CUstream *, unsigned) \
    X(cuStreamDestroy_v2, CUstream) \
    X(cuStreamSynchronize, CUstream) \
    X(cuStreamGetCtx, CUstream, CUcontext *) \
    X(cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *) \
    X(cuStreamWaitEvent, CUstream, CUevent, unsigned) \
    X(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *) \
    X(cuEventCreate, CUevent *, unsigned) \
    X(cuEventDestroy_v2, CUevent) \
    X(cuEventRecord, CUevent, CUstream) \
    X(cuMemGetInfo_v2, size_t *, size_t *) \
    X(cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr) \
    X(cuMemAlloc_v2, CUdeviceptr *, size_t) \
    X(cuMemFree_v2, CUdeviceptr) \
    X(cuMemPoolCreate, CUmemoryPool *, const CUmemPoolProps *) \
    X(cuMemPoolDestroy, CUmemoryPool) \
    X(cuMemPoolSetAttribute, CUmemoryPool, CUmemPool_attribute, void *) \
    X(cuMemPoolGetAttribute, CUmemoryPool, CUmemPool_attribute, void *) \
    X(cuMemPoolTrimTo, CUmemoryPool, size_t) \
    X(cuMemAllocFromPoolAsync, CUdeviceptr *, size_t, CUmemoryPool, CUstream) \
    X(cuMemFreeAsync, CUdeviceptr, CUstream) \
    X(cuMemHostAlloc, void **, size_t, unsigned) \
    X(cuMemHostGetDevicePointer_v2, CUdeviceptr *, void *, unsigned) \
    X(cuMemFreeHost, void *) \
    X(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, CUstream) \
    X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream) \
    X(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream) \
    X(cuModuleLoadData, CUmodule *, const void *) \
    X(cuModuleUnload, CUmodule) \
    X(cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    X(cuFuncSetAttribute, CUfunction, CUfunction_attribute, int) \
    X(cuFuncGetAttribute, int *, CUfunction_attribute, CUfunction) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, CUfunction, int, size_t) \
    X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, CUstream, void **, void **)

enum {
#define X(name, value) FG_##name = (value),
    FG_CUDA_CONSTANTS(X)
#undef X
};

typedef struct fg_driver {
#define X(name, ...) CUresult (*name)(__VA_ARGS__);
    FG_CUDA_CALLS(X)
#undef X
    int version; /* 1000 * major + 10 * minor */
} fg_driver;
/* clang-format on */

/* Opens and initializes the driver, once for the process. Fails with why there is no GPU. */
fg_status fg_driver_get(const fg_driver **out);

/* The driver does not work in the forked child of a process that had initialized it. */
bool fg_driver_is_forked(void);
fg_status fg_driver_refuse_fork(void);

/* FG_OK, or a failure that names the call, the error and what to do. */
fg_status fg_driver_check(CUresult result, const char *call);

#endif
