#include "tests/interop/exported.h"

#include "src/backends/cuda/driver.h"
#include "src/backends/cuda/nvrtc.h"
#include "tests/cli/files.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

exported export_as(const char *target, const fg_function *f, const unsigned *flags, fg_dtype dtype,
                   fg_reduction reduction)
{
    exported e;
    fg_export_settings settings = FG_EXPORT_INIT("loss");
    settings.target = target;
    settings.dtype = dtype;
    settings.reduction = reduction;
    ASSERT_OK(fg_export(&e.source, &e.header, f, fg_function_input_count(f), flags, &settings));
    return e;
}

void free_exported(exported *e)
{
    fg_string_free(e->source);
    fg_string_free(e->header);
}

any_function *load_c(const exported *e, const char *appendix, const char *symbol)
{
    static int serial;
    char library[512];
    fg_text source = {0};
    pid_t child;
    int status;
    snprintf(library, sizeof library, "%s.%d.so", write_file("loss.h", e->header), serial++);
    fg_text_printf(&source, "%s%s", e->source, appendix);
    const char *words[] = {
        "cc",      "-std=c99", "-pedantic",          "-Wall",
        "-Wextra", "-Wshadow", "-Wconversion",       "-Werror",
        "-O1",     "-fPIC",    "-ffp-contract=off",  "-shared",
        "-o",      library,    "-Wl,--no-undefined", write_file("loss.c", source.data),
        "-lm",     NULL};
    fg_text_free(&source);
    ck_assert(!posix_spawnp(&child, "cc", NULL, NULL, (char **)words, environ));
    ck_assert_msg(waitpid(child, &status, 0) == child && status == 0, "%s", case_at_hand());
    void *address = dlsym(dlopen(library, RTLD_NOW), symbol);
    any_function *function;
    ck_assert_ptr_nonnull(address);
    memcpy(&function, &address, sizeof function);
    return function;
}

static fg_text binary_of(const fg_driver *driver, const exported *e)
{
    fg_nvrtc nvrtc;
    fg_text whole = {0}, binary = {0}, log = {0};
    int major, minor, version;
    ck_assert(
        !driver->cuDeviceGetAttribute(&major, FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) &&
        !driver->cuDeviceGetAttribute(&minor, FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    ck_assert(!driver->cuDriverGetVersion(&version));
    ASSERT_OK(fg_nvrtc_open(&nvrtc, version / 1000, 10 * major + minor));
    fg_text_printf(&whole, "%s%s", e->header, strstr(e->source, "#ifdef __CUDACC_RTC__"));
    ASSERT_OK(fg_nvrtc_compile(&nvrtc, whole.data, false, &binary, &log));
    fg_text_free(&whole);
    fg_text_free(&log);
    return binary;
}

void compile_cuda(const exported *e)
{
    const fg_driver *driver;
    ASSERT_OK(fg_driver_get(&driver));
    fg_text binary = binary_of(driver, e);
    fg_text_free(&binary);
}

void run_cuda(fg_device *device, const exported *e, fg_tensor *value, int n_arguments,
              void *const *arguments)
{
    enum { BLOCKS = 2, THREADS = 256, MAX_SUMS = 8, MAX_ARGUMENTS = 64 };
    const fg_driver *driver;
    CUcontext context;
    CUmodule module;
    CUfunction parts, finish;
    ASSERT_OK(fg_driver_get(&driver));
    ck_assert(!driver->cuDevicePrimaryCtxRetain(&context, 0) &&
              !driver->cuCtxPushCurrent_v2(context));
    fg_text binary = binary_of(driver, e);
    ck_assert(!driver->cuModuleLoadData(&module, binary.data));
    fg_text_free(&binary);
    ck_assert(!driver->cuModuleGetFunction(&parts, module, "loss_parts") &&
              !driver->cuModuleGetFunction(&finish, module, "loss_finish"));

    void *scratch = fg_tensor_data(blank(FG_F64, SHAPE(MAX_SUMS * INT64_C(1024))));
    void *result = fg_tensor_data(value);
    void *of_parts[1 + MAX_ARGUMENTS] = {&scratch};
    void *of_finish[3 + MAX_ARGUMENTS] = {&(unsigned){BLOCKS}, &scratch, &result};
    for (int i = 0; i < n_arguments; i++)
        of_parts[1 + i] = of_finish[3 + i] = arguments[i];
    CUstream stream = fg_device_stream(device);
    ck_assert(
        !driver->cuLaunchKernel(parts, BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, of_parts, NULL) &&
        !driver->cuLaunchKernel(finish, 1, 1, 1, THREADS, 1, 1, 0, stream, of_finish, NULL));
    ck_assert(!driver->cuStreamSynchronize(stream) && !driver->cuModuleUnload(module) &&
              !driver->cuCtxPopCurrent_v2(&context) && !driver->cuDevicePrimaryCtxRelease_v2(0));
}
