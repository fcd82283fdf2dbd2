#include "file.h"

#include "../alloc.h"
#include "../report.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static const size_t max_bytes = (size_t)MAX_FILE_GIB << 30;

static bool read_all(file *f, FILE *stream)
{
    enum { CHUNK = 1 << 16 };
    struct stat status;
    bool too_large = fstat(fileno(stream), &status) == 0 && (uint64_t)status.st_size > max_bytes;

    size_t size = 0, capacity = 0, got = CHUNK;
    while (!too_large && got == CHUNK) {
        f->bytes = reserve(f->bytes, &capacity, size + CHUNK, 1);
        got = fread(f->bytes + size, 1, CHUNK, stream);
        size += got;
        too_large = size > max_bytes;
    }
    if (too_large)
        return fail("%s is larger than the limit of %d GiB", f->name, MAX_FILE_GIB);
    if (ferror(stream))
        return fail("cannot read %s: %s", f->name, strerror(errno));

    bool marked = size >= 3 && memcmp(f->bytes, "\xef\xbb\xbf", 3) == 0;
    f->text = (cursor){.at = f->bytes + (marked ? 3 : 0), .end = f->bytes + size, .line = 1};
    return true;
}

const char *file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool file_load(file *out, const char *path)
{
    *out = (file){.name = file_name(path)};
    if (strcmp(path, "-") == 0)
        return read_all(out, stdin);

    FILE *stream = fopen(path, "rb");
    if (!stream)
        return fail("cannot open %s: %s", path, strerror(errno));
    bool ok = read_all(out, stream);
    fclose(stream);
    return ok;
}
