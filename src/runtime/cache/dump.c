/* Writing each kernel to $FUSEGRAD_DUMP_DIR, for people and for tools/compare_kernels.py. */
#include "src/base/base.h"
#include "src/base/text.h"
#include "src/runtime/cache/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static fg_status write_file(const char *folder, fg_key key, const char *suffix, const char *bytes,
                            size_t length)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016" PRIx64 "%016" PRIx64 ".%s", folder, key.high, key.low,
             suffix);
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST) /* The key settles the contents. */
        return FG_OK;
    const int error = fd >= 0 && fg_write_all(fd, bytes, length) ? 0 : errno;
    if (fd >= 0)
        close(fd);
    return error ? FG_FAIL(FG_ERR_IO, "cannot write %s, which FUSEGRAD_DUMP_DIR asks for: %s", path,
                           strerror(error))
                 : FG_OK;
}

/* The disk cache keeps only the binary, so this generates the rest again. */
fg_status fg_dump_kernel(const char *folder, fg_key key, const fg_kernel_spec *spec,
                         const char *binary, size_t bytes)
{
    const char *suffix = spec->target.processor == FG_ON_CUDA ? "cu" : "c";
    fg_text ir = {0};
    fg_source source = {0};
    fg_program *program;
    fg_status status = fg_schedule(&program, spec, &ir);
    if (status == FG_OK)
        status = fg_text_status(&ir);
    if (status == FG_OK)
        status = fg_emit(&source, program);
    if (status == FG_OK)
        status = write_file(folder, key, "ir", ir.data, ir.length);
    if (status == FG_OK)
        status = write_file(folder, key, suffix, source.text.data, source.text.length);
    fg_program_free(program);
    fg_text_free(&source.text);
    fg_text_free(&ir);
    return status == FG_OK ? write_file(folder, key, "bin", binary, bytes) : status;
}
