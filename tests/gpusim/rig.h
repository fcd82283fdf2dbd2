/* What the stand-in's own tests share. Unlike other tests, they link against it. */
#ifndef GPUSIM_RIG_H
#define GPUSIM_RIG_H

#include "control.h"
#include "driver/api.h"
#include "tests/harness.h"

#define SUCCEEDS(call) ck_assert_int_eq(call, CUDA_SUCCESS)

/* There is a finding, and it contains this text. Collects it. */
#define ASSERT_FOUND(text) assert_found((text), __LINE__)
const char *assert_found(const char *text, int line);

/* Initializes the driver and makes the first device's context current. */
CUcontext start_driver(void);

CUfunction load_kernel(const void *image, const char *name);
CUdeviceptr upload(const void *bytes, size_t size);
void download(void *bytes, CUdeviceptr from, size_t size);

/* Launches on the legacy stream, and waits. */
CUresult run(CUfunction kernel, unsigned blocks, unsigned threads, void **parameters);

/* Runs a kernel that takes one pointer on a copy of `data`, and brings that back. */
void run_on(CUfunction kernel, unsigned blocks, unsigned threads, void *data, size_t size);

/* The CUBIN of a file in kernels/, which lasts until the process ends. `option` may be NULL.
 * A program that links this in is skipped where NVRTC is missing. */
const char *compile(const char *file, int architecture, const char *option);

/* Likewise through the disk cache, for a file that is slow to compile. `version_file` stands for
 * the headers that it includes, and `options` ends with NULL. */
const char *compile_once(const char *file, int architecture, const char *version_file,
                         const char *const *options);

/* Ends the program as skipped, or in CI as failed. For use before main(). */
_Noreturn void skip_program(const char *reason);

#endif
