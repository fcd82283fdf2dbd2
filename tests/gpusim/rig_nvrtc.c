/* Compiling the tests' kernels. The library's own way takes no include paths, which CUB needs. */
#include "rig.h"
#include "src/backends/cuda/nvrtc.h"
#include "src/base/text.h"
#include "src/runtime/cache/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NEWEST_DRIVER = 13, SKIPPED = 77 };

static fg_nvrtc nvrtc;

void skip_program(const char *reason)
{
    const bool is_required = getenv("CI") != NULL;
    fprintf(stderr, "*** %s all of %s: %s\n", is_required ? "CI MAY NOT SKIP" : "SKIPPED",
            program_invocation_short_name, reason);
    exit(is_required ? EXIT_FAILURE : SKIPPED);
}

__attribute__((constructor)) static void find_nvrtc(void)
{
    if (fg_nvrtc_open(&nvrtc, NEWEST_DRIVER, 90) != FG_OK)
        skip_program(fg_last_error());
}

static _Noreturn void give_up(nvrtcProgram program)
{
    size_t size = 0;
    nvrtc.nvrtcGetProgramLogSize(program, &size);
    char *log = calloc(size + 1, 1);
    nvrtc.nvrtcGetProgramLog(program, log);
    fprintf(stderr, "NVRTC failed:\n%s\n", log);
    free(log);
    exit(EXIT_FAILURE);
}

static fg_text compile_with(const char *file, int architecture, const char *const *extras)
{
    char source[128], target[32];
    snprintf(source, sizeof source, "#include <%s>\n", file);
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *options[12] = {target, "--std=c++17", "-lineinfo", ("-I" KERNEL_DIR)};
    int n_options = 4;
    if (*CUDA_INCLUDE_DIR) {
        options[n_options++] = "-I" CUDA_INCLUDE_DIR;
        options[n_options++] = "-I" CUDA_INCLUDE_DIR "/cccl";
    }
    while (*extras)
        options[n_options++] = *extras++;
    /* Its cache would initialize the driver, which the tests' forks could then not use. */
    if (100 * nvrtc.major + nvrtc.minor >= 1209)
        options[n_options++] = "--no-cache";

    nvrtcProgram program = NULL;
    size_t size = 0;
    if (nvrtc.nvrtcCreateProgram(&program, source, "test.cu", 0, NULL, NULL) ||
        nvrtc.nvrtcCompileProgram(program, n_options, options) ||
        nvrtc.nvrtcGetCUBINSize(program, &size))
        give_up(program);
    fg_text cubin = {0};
    nvrtc.nvrtcGetCUBIN(program, fg_text_extend(&cubin, size));
    nvrtc.nvrtcDestroyProgram(&program);
    return cubin;
}

const char *compile(const char *file, int architecture, const char *option)
{
    return compile_with(file, architecture, (const char *[]){option, NULL}).data;
}

static void append_file(fg_text *all, const char *path)
{
    const int fd = open(path, O_RDONLY);
    if (fd < 0 || !fg_read_all(all, fd)) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    close(fd);
}

static fg_key key_of(const char *file, int architecture, const char *version_file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, KERNEL_DIR "/%s", file);
    fg_text all = {0};
    fg_text_printf(&all, "%d %d %d\n", nvrtc.major, nvrtc.minor, architecture);
    append_file(&all, path);
    append_file(&all, version_file);
    const fg_key key = fg_key_of(all.data, all.length);
    fg_text_free(&all);
    return key;
}

const char *compile_once(const char *file, int architecture, const char *version_file,
                         const char *const *options)
{
    const fg_key key = key_of(file, architecture, version_file);
    fg_text cubin = {0};
    if (!fg_disk_cache_read(&cubin, key, "cuda")) {
        fg_text_free(&cubin);
        cubin = compile_with(file, architecture, options);
        fg_disk_cache_write(&cubin, key, "cuda");
    }
    return cubin.data;
}
