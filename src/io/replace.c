#include "src/io/io.h"

#include "src/base/base.h"
#include "src/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static fg_status fill(int fd, const struct stat *earlier, fg_file_writer *writer,
                      const void *context)
{
    if (earlier)
        fchmod(fd, earlier->st_mode & ACCESSPERMS); /* not every file system has permissions */
    FG_TRY(writer(fd, context));
    return fsync(fd) == 0 ? FG_OK : fg_system_error();
}

static fg_status replace_in(int folder, const char *name, fg_file_writer *writer,
                            const void *context)
{
    struct stat earlier;
    const bool exists = fstatat(folder, *name ? name : ".", &earlier, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && !S_ISREG(earlier.st_mode))
        return FG_FAIL(FG_ERR_IO, "it is %s",
                       S_ISLNK(earlier.st_mode) ? "a link to no file" : "not a regular file");

    uint64_t tag;
    char draft[48];
    if (getentropy(&tag, sizeof tag) != 0)
        return fg_system_error();
    snprintf(draft, sizeof draft, "fusegrad-%016" PRIx64 ".partial", tag);
    const int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        return fg_system_error();

    fg_status status = fill(fd, exists ? &earlier : NULL, writer, context);
    if (close(fd) != 0 && status == FG_OK)
        status = fg_system_error();
    if (status == FG_OK && renameat(folder, draft, folder, name) != 0)
        status = fg_system_error();
    if (status == FG_OK)
        fsync(folder); /* too late to fail: a crash now leaves one whole file or the other */
    else
        unlinkat(folder, draft, 0);
    return status;
}

fg_status fg_replace_file(const char *path, fg_file_writer *writer, const void *context)
{
    char resolved[PATH_MAX], parent[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path, *slash = strrchr(target, '/');
    const char *name = slash ? slash + 1 : target;
    if (snprintf(parent, sizeof parent, "%.*s.", (int)(name - target), target) >= PATH_MAX)
        return FG_FAIL(FG_ERR_IO, "%s", strerror(ENAMETOOLONG));
    const int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fg_system_error();
    const fg_status status = replace_in(folder, name, writer, context);
    close(folder);
    return status;
}
