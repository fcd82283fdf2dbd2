/* What the fuzzer's targets share. A target aborts if a promise is broken. */
#ifndef FG_TESTS_FUZZ_TARGET_H
#define FG_TESTS_FUZZ_TARGET_H

#include <fusegrad/fusegrad.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define PROMISE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "broken: %s (%s)\n", #condition, fg_last_error());                     \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* The path of a file in memory that holds both parts, until the next call. */
static inline const char *file_of(const void *head, size_t head_size, const void *rest, size_t size)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0)
        fd = memfd_create("fuzz", MFD_CLOEXEC);
    PROMISE(ftruncate(fd, 0) == 0 && pwrite(fd, head, head_size, 0) == (ssize_t)head_size &&
            pwrite(fd, rest, size, (off_t)head_size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

#endif
