/* The code goes through an anonymous file. So the bytes that run are those that were checked, and
 * a cache that is read-only or mounted noexec does no harm. */
#include "jit/lower/functions/functions.h"
#include "src/backends/cpu/compiler.h"
#include "src/base/base.h"
#include "src/base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_BYTES = 192 };

/* dlopen() knows a library by its path, and descriptors are reused. Spelling the file's inode into
 * the path, in steps that lead nowhere, makes it unique without holding a descriptor per kernel. */
static void spell_path(char *path, int fd, uint64_t inode)
{
    char *end = stpcpy(path, "/proc/self/fd/");
    for (; inode; inode >>= 1)
        end = stpcpy(end, inode & 1 ? "./" : "/");
    snprintf(end, PATH_BYTES - (size_t)(end - path), "%d", fd);
}

static fg_status open_library(void **library, const void *binary, size_t bytes)
{
    struct stat file;
    const int fd = memfd_create("fusegrad-kernel", MFD_CLOEXEC);
    if (fd < 0 || !fg_write_all(fd, binary, bytes) || fstat(fd, &file) != 0) {
        fg_set_error("cannot put a kernel into memory: %s", strerror(errno));
    } else {
        char path[PATH_BYTES];
        spell_path(path, fd, file.st_ino);
        *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!*library)
            fg_set_error("cannot load the compiled kernel: %s", dlerror());
    }
    if (fd >= 0)
        close(fd);
    return *library ? FG_OK : FG_ERR_COMPILE;
}

static fg_status load(fg_cpu_code *code, const void *binary, size_t bytes, bool is_prewritten)
{
    FG_TRY(open_library(&code->library, binary, bytes));
    const void *kernel = dlsym(code->library, is_prewritten ? "fg_tasks" : "fg_kernel");
    if (!kernel)
        return FG_FAIL(FG_ERR_COMPILE, "the compiler's output holds no kernel");
    fg_routine *const **routines = dlsym(code->library, "fg_kernel_routines");
    if (routines)
        *routines = fg_routines;
    if (is_prewritten)
        code->tasks = kernel;
    else
        code->kernel = *(const fg_cpu_kernel *)kernel;
    return FG_OK;
}

fg_status fg_cpu_code_load(fg_cpu_code **out, const void *binary, size_t bytes, bool is_prewritten)
{
    fg_cpu_code *code = fg_allocate(1, sizeof *code);
    const fg_status status = code ? load(code, binary, bytes, is_prewritten) : FG_ERR_NOMEM;
    if (status == FG_OK)
        *out = code;
    else
        fg_cpu_code_free(code);
    return status;
}

void fg_cpu_code_free(fg_cpu_code *code)
{
    if (code && code->library)
        dlclose(code->library);
    fg_free(code);
}
