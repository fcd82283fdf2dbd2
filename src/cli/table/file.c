#include "file.h"

#include "../cli.h"
#include "../report.h"
#include "../text.h"

#include <errno.h>
#include <iconv.h>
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
    f->text = (cursor){.at = f->bytes, .end = f->bytes + size, .line = 1};
    return true;
}

static bool read_path(file *f, const char *path)
{
    if (strcmp(path, "-") == 0)
        return read_all(f, stdin);

    FILE *stream = fopen(path, "rb");
    if (!stream)
        return fail("cannot open %s: %s", path, strerror(errno));
    bool ok = read_all(f, stream);
    fclose(stream);
    return ok;
}

static bool convert(file *f, const char *encoding)
{
    enum { MAX_GROWTH = 4 }; /* A character has at most this many bytes in UTF-8. */
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return misuse("--encoding does not know %s; 'iconv --list' has the names",
                      quote(encoding).text);

    size_t n_left = (size_t)(f->text.end - f->text.at), room = MAX_GROWTH * n_left;
    char *from = f->bytes, *converted = allocate(room, 1), *to = converted;
    const bool ok = iconv(converter, &from, &n_left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    free(f->bytes);
    f->bytes = converted;
    f->text = (cursor){.at = converted, .end = to, .line = 1};
    if (ok)
        return true;

    while (f->text.at < f->text.end)
        skip_line(&f->text);
    const bool is_inside_line = to > converted && to[-1] != '\n' && to[-1] != '\r';
    return fail("%s, line %ld is not text in %s; name another --encoding", f->name,
                f->text.line - is_inside_line, quote(encoding).text);
}

const char *file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool file_load(file *out, const char *path, const char *encoding)
{
    *out = (file){.name = file_name(path)};
    if (!read_path(out, path) || (encoding && !convert(out, encoding)))
        return false;
    if (out->text.end - out->text.at >= 3 && memcmp(out->text.at, "\xef\xbb\xbf", 3) == 0)
        out->text.at += 3;
    return true;
}

long first_line_not_utf8(cursor text)
{
    while (text.at < text.end) {
        const cursor start = text;
        skip_line(&text);
        if (!is_utf8(start.at, (size_t)(text.at - start.at)))
            return start.line;
    }
    return 0;
}
