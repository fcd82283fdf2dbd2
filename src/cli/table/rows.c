#include "rows.h"

#include "../cli.h"
#include "decimal.h"

#include <string.h>

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static const char *line_end(cursor text)
{
    while (text.at < text.end && *text.at != '\n' && *text.at != '\r')
        text.at++;
    return text.at;
}

void skip_line(cursor *text)
{
    text->at = line_end(*text);
    text->at += text->at < text->end && *text->at == '\r';
    text->at += text->at < text->end && *text->at == '\n';
    text->line++;
}

bool skip_hashes(cursor *text)
{
    const char *at = text->at;
    while (at < text->end && *at == ' ')
        at++;
    if (at == text->end || *at != '#')
        return false;
    while (at < text->end && *at == '#')
        at++;
    text->at = at;
    return true;
}

bool at_comment(cursor text)
{
    return skip_hashes(&text) && (text.at == line_end(text) || is_blank(*text.at));
}

bool lines_up(row_shape r, row_shape header)
{
    return r.n_cells >= header.n_filled && r.n_filled <= header.n_cells;
}

/* The length of a space that begins or ends at `at`, or 0. Text that was pasted from a web page
 * has spaces that do not break, and ones with no width. */
static size_t space_length(const char *at, size_t room, bool ends_there)
{
    static const char *const wide[] = {"\u00a0", "\u202f", "\u3000", "\u200b", "\ufeff"};
    if (room == 0)
        return 0;
    const char nearest_byte = at[ends_there ? -1 : 0];
    if ((unsigned char)nearest_byte < 0x80)
        return is_blank(nearest_byte);
    for (size_t i = 0; i < sizeof wide / sizeof *wide; i++) {
        const size_t length = strlen(wide[i]);
        if (length <= room && memcmp(ends_there ? at - length : at, wide[i], length) == 0)
            return length;
    }
    return 0;
}

static void add_cell(void *data, size_t length, void *user)
{
    row *r = user;
    if (!data && r->separator == ' ')
        return; /* the nothing between two spaces */

    const char *cell = data ? data : "";
    for (size_t n; (n = space_length(cell + length, length, true));)
        length -= n;
    for (size_t n; (n = space_length(cell, length, false)); length -= n)
        cell += n;

    size_t index = (size_t)r->shape.n_cells++;
    if (length > 0)
        r->shape.n_filled = r->shape.n_cells;
    r->starts = reserve(r->starts, &r->starts_capacity, index + 1, sizeof *r->starts);
    r->starts[index] = r->n_chars;

    r->chars = reserve(r->chars, &r->chars_capacity, r->n_chars + length + 1, 1);
    for (size_t i = 0; i < length; i++)
        r->chars[r->n_chars++] = (char)(cell[i] ? cell[i] : '?'); /* a NUL would hide the rest */
    r->chars[r->n_chars++] = '\0';
}

static void end_row(int terminator, void *user)
{
    (void)terminator;
    ((row *)user)->ended = true;
}

static bool feed(row *r, const char *from, const char *to)
{
    size_t length = (size_t)(to - from);
    return csv_parse(&r->parser, from, length, add_cell, end_row, r) == length;
}

static bool feed_character(row *r, char c)
{
    return feed(r, &c, &c + 1);
}

static bool feed_line(row *r, const char *from, const char *to)
{
    /* libcsv takes one separator, so tabs reach it as spaces. */
    const char *tab;
    while (r->separator == ' ' && (tab = memchr(from, '\t', (size_t)(to - from)))) {
        if (!feed(r, from, tab) || !feed_character(r, ' '))
            return false;
        from = tab + 1;
    }
    return feed(r, from, to) && feed_character(r, '\n');
}

/* Only a strict reading may go on to further lines. */
static row_status split(row *r, cursor *text, bool strict)
{
    if (!r->ended) { /* new, or left inside a row */
        csv_free(&r->parser);
        csv_init(&r->parser, 0);
        csv_set_delim(&r->parser, (unsigned char)r->separator);
        csv_set_blk_size(&r->parser, 1 << 16);
    }
    csv_set_opts(&r->parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL | (strict ? CSV_STRICT : 0));
    r->ended = false;
    r->shape = (row_shape){0};
    r->n_chars = 0;

    const char *start = text->at;
    do {
        const char *from = text->at, *to = line_end(*text);
        text->at = to;
        skip_line(text);
        if (to - start > MAX_ROW_MIB << 20)
            return from == start ? ROW_TOO_LONG : ROW_BAD_QUOTE;
        if (!feed_line(r, from, to))
            return ROW_BAD_QUOTE;
    } while (strict && !r->ended && text->at < text->end);
    return r->ended ? ROW_OK : ROW_BAD_QUOTE;
}

row_status row_read(row *r, cursor *text)
{
    cursor start = *text;
    r->line = text->line;
    if (split(r, text, true) == ROW_OK)
        return ROW_OK;

    /* A stray quote, as in 5" pipe, is harmless as long as it cannot swallow the next rows. */
    *text = start;
    return split(r, text, false);
}

void row_append(row *r, const char *cell)
{
    add_cell((void *)cell, strlen(cell), r);
}

char *row_cell(const row *r, int index)
{
    static char empty[] = "";
    return index < r->shape.n_cells ? r->chars + r->starts[index] : empty;
}

bool row_has_number(const row *r)
{
    for (int i = 0; i < r->shape.n_filled; i++)
        if (is_decimal(row_cell(r, i)))
            return true;
    return false;
}

void row_free(row *r)
{
    csv_free(&r->parser);
    free(r->chars);
    free(r->starts);
}
