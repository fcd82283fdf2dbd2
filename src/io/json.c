#include "src/io/json.h"

#include "jit/support/status.h"
#include "src/io/replace.h"
#include "src/runtime/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static fg_status read_text(fg_text *text, int fd)
{
    struct stat about;
    if (fd < 0 || fstat(fd, &about) != 0)
        return fg_system_error();
    if (!S_ISREG(about.st_mode))
        return FG_FAIL(FG_ERR_IO, "it is not a regular file");
    FG_TRY(fg_check_count("bytes", about.st_size, FG_MAX_HEADER_BYTES));
    return fg_read_all(text, fd) ? fg_text_status(text) : fg_system_error();
}

typedef struct feed {
    const char *next, *end;
    bool lacks_memory;
} feed;

/* Jansson takes a failed allocation for bad syntax, or even drops a character and goes on. Only
 * errno tells, until the next number clears it, so this looks after each byte. */
static size_t feed_byte(void *buffer, size_t room, void *context)
{
    feed *f = context;
    f->lacks_memory |= errno == ENOMEM;
    if (f->lacks_memory || f->next == f->end || room == 0)
        return 0;
    *(char *)buffer = *f->next++;
    return 1;
}

fg_status fg_json_parse(json_t **out, json_error_t *error, const char *text, size_t length)
{
    feed f = {text, text + length};
    errno = 0;
    *out = json_load_callback(feed_byte, &f, JSON_REJECT_DUPLICATES, error);
    if (!f.lacks_memory && errno != ENOMEM)
        return FG_OK;
    json_decref(*out);
    *out = NULL;
    return FG_FAIL(FG_ERR_NOMEM, "out of memory for its JSON");
}

static fg_status parse(json_t **out, const fg_text *text)
{
    static const char mark[] = "\xef\xbb\xbf"; /* which some editors put first */
    const char *data = text->data ? text->data : "";
    const size_t skipped = strncmp(data, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
    json_error_t error;
    FG_TRY(fg_json_parse(out, &error, data + skipped, text->length - skipped));
    if (!*out)
        return FG_FAIL(FG_ERR_FORMAT, "line %d is not JSON in UTF-8: %s", error.line, error.text);
    if (json_is_object(*out))
        return FG_OK;
    json_decref(*out);
    *out = NULL;
    return FG_FAIL(FG_ERR_FORMAT, "it is not a JSON object");
}

fg_status fg_json_load(json_t **out, const char *path)
{
    fg_text text = {0};
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *out = NULL;
    fg_status status = read_text(&text, fd);
    if (status == FG_OK)
        status = parse(out, &text);
    if (fd >= 0)
        close(fd);
    fg_text_free(&text);
    return status == FG_OK ? FG_OK : FG_FAIL(status, "%s: %s", path, fg_last_error());
}

static int add_piece(const char *piece, size_t length, void *text)
{
    fg_text_append(text, piece, length);
    return 0;
}

/* Not piece by piece into the file: Jansson would ignore a failure to write a key. */
static fg_status write_object(int fd, const void *object)
{
    fg_text text = {0};
    const bool is_whole = json_dump_callback(object, add_piece, &text, JSON_INDENT(2)) == 0;
    fg_text_put(&text, "\n");
    const fg_status status = !is_whole || text.failed ? FG_FAIL(FG_ERR_NOMEM, "out of memory")
                             : fg_write_all(fd, text.data, text.length) ? FG_OK
                                                                        : fg_system_error();
    fg_text_free(&text);
    return status;
}

fg_status fg_json_save(const json_t *object, const char *path)
{
    const fg_status status = fg_replace_file(path, write_object, object);
    return status == FG_OK ? FG_OK : FG_FAIL(status, "cannot save %s: %s", path, fg_last_error());
}
