#include "src/io/json.h"

#include "jit/support/status.h"
#include "src/io/replace.h"
#include "src/runtime/files.h"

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

static fg_status parse(json_t **out, const fg_text *text)
{
    static const char mark[] = "\xef\xbb\xbf"; /* which some editors put first */
    const char *data = text->data ? text->data : "";
    const size_t skipped = strncmp(data, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
    json_error_t error;
    *out = json_loadb(data + skipped, text->length - skipped, JSON_REJECT_DUPLICATES, &error);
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

static int write_piece(const char *piece, size_t length, void *fd)
{
    return fg_write_all(*(const int *)fd, piece, length) ? 0 : -1;
}

static fg_status write_object(int fd, const void *object)
{
    return json_dump_callback(object, write_piece, &fd, JSON_INDENT(2)) == 0 &&
                   fg_write_all(fd, "\n", 1)
               ? FG_OK
               : fg_system_error();
}

fg_status fg_json_save(const json_t *object, const char *path)
{
    const fg_status status = fg_replace_file(path, write_object, object);
    return status == FG_OK ? FG_OK : FG_FAIL(status, "cannot save %s: %s", path, fg_last_error());
}
