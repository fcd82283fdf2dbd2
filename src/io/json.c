#include "src/io/io.h"

#include "src/base/base.h"
#include "src/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A number that Jansson cannot hold passes through it as a string that begins with this. */
#define WIDE_TAG "fusegrad.number:"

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

static fg_status parse_with(json_t **out, json_error_t *error, const char *text, size_t length,
                            size_t flags)
{
    feed f = {text, text + length};
    errno = 0;
    *out = json_load_callback(feed_byte, &f, flags, error);
    if (!f.lacks_memory && errno != ENOMEM)
        return FG_OK;
    json_decref(*out);
    *out = NULL;
    return FG_FAIL(FG_ERR_NOMEM, "out of memory for its JSON");
}

fg_status fg_json_parse(json_t **out, json_error_t *error, const char *text, size_t length)
{
    return parse_with(out, error, text, length, JSON_REJECT_DUPLICATES);
}

/* The length of the string, word or number at `at`, or else 1. The text ends in a NUL. */
static size_t token_length(const char *at)
{
    size_t length = strspn(at, "+-.0123456789EINaefinty");
    if (*at != '"')
        return length ? length : 1;
    for (length = 1; at[length] && at[length] != '"'; length++)
        length += at[length] == '\\' && at[length + 1];
    return length + (at[length] == '"');
}

static bool is_wide_number(const char *at, size_t length)
{
    static const char *const words[] = {"Infinity", "-Infinity", "NaN"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (length == strlen(words[i]) && memcmp(at, words[i], length) == 0)
            return true;

    const size_t n_whole = (*at == '-') + strspn(at + (*at == '-'), "0123456789");
    if (n_whole == 0)
        return false;
    if (n_whole == length) {
        errno = 0;
        return strtoll(at, NULL, 10) && errno == ERANGE;
    }
    const size_t exponent = n_whole + strspn(at + n_whole, ".0123456789") + 1;
    return exponent < length && strtol(at + exponent, NULL, 10) >= DBL_MAX_10_EXP;
}

static void tag_wide_numbers(fg_text *out, const char *at, const char *end)
{
    for (size_t length; at < end; at += length) {
        length = token_length(at);
        const bool is_wide = is_wide_number(at, length);
        fg_text_put(out, is_wide ? "\"" WIDE_TAG : "");
        fg_text_append(out, at, length);
        fg_text_put(out, is_wide ? "\"" : "");
    }
}

static void untag_wide_numbers(fg_text *out, const char *at, const char *end)
{
    const size_t tag = strlen("\"" WIDE_TAG);
    for (size_t length; at < end; at += length) {
        length = token_length(at);
        if (strncmp(at, "\"" WIDE_TAG, tag) == 0 && is_wide_number(at + tag, length - tag - 1))
            fg_text_append(out, at + tag, length - tag - 1);
        else
            fg_text_append(out, at, length);
    }
}

const char *fg_json_wide_number(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strncmp(text, WIDE_TAG, strlen(WIDE_TAG)) == 0 ? text + strlen(WIDE_TAG) : NULL;
}

static fg_status parse(json_t **out, const fg_text *text)
{
    static const char mark[] = "\xef\xbb\xbf"; /* which some editors put first */
    const char *data = text->data ? text->data : "";
    const size_t skipped = strncmp(data, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
    json_error_t error;
    fg_text tagged = {0};
    tag_wide_numbers(&tagged, data + skipped, data + text->length);
    fg_status status = fg_text_status(&tagged);
    if (status == FG_OK)
        status =
            parse_with(out, &error, tagged.data ? tagged.data : "", tagged.length, JSON_ALLOW_NUL);
    fg_text_free(&tagged);
    FG_TRY(status);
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
    fg_text tagged = {0}, text = {0};
    const bool is_whole =
        json_dump_callback(object, add_piece, &tagged, JSON_INDENT(2)) == 0 && !tagged.failed;
    if (is_whole)
        untag_wide_numbers(&text, tagged.data, tagged.data + tagged.length);
    fg_text_free(&tagged);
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
