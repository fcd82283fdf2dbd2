/* --columns: naming columns by position, in a table that has no header or one that is of no use.
 *
 * The rows begin at the first line that has numbers in the used positions. */
#include "reader.h"

#include "../cli.h"
#include "header.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_POSITION = 1 << 16 };

typedef struct naming {
    char **names; /* There is one for each position, or NULL. */
    bool *is_number;
    int count; /* This reaches to the last position that has a name. */
} naming;

/* The rows that one separator gives. */
typedef struct trial {
    char separator;
    cursor start;
    int n_rows;
    row_shape shape; /* This and the next are of the first row. */
    int n_texts;
} trial;

static bool parse_item(naming *n, int *position, char *item)
{
    char *equals = strrchr(item, '='), *end = NULL;
    const long given = equals ? strtol(equals + 1, &end, 10) : *position + 1;
    if (given < 1 || given > MAX_POSITION || (end && *end) || n->names[given - 1])
        return false;
    *position = (int)given;

    size_t length = equals ? (size_t)(equals - item) : strlen(item);
    while (length > 0 && strchr(" `", item[length - 1]))
        length--;
    item[length] = '\0';
    item += strspn(item, " `");
    if (*item) {
        n->names[given - 1] = allocated(strdup(item));
        n->count = *position > n->count ? *position : n->count;
    }
    return true;
}

static bool parse_naming(naming *n, const char *list)
{
    char *copy = allocated(strdup(list)), *rest = copy;
    bool ok = true;
    for (int position = 0; ok && rest;)
        ok = parse_item(n, &position, strsep(&rest, ","));
    free(copy);
    return ok || misuse("--columns takes a name for each position from 1, such as t,,y or "
                        "t=1,y=3, not %s",
                        quote(list).text);
}

static bool find_used(naming *n, table *t)
{
    for (const table_column *c = t->columns; c < t->columns + t->n_columns; c++) {
        int at = 0;
        while (at < n->count && !(n->names[at] && strcmp(n->names[at], c->name) == 0))
            at++;
        if (at < n->count) {
            n->is_number[at] |= !c->is_text;
        } else if (!c->optional) {
            t->missing = c->name;
            return fail("--columns gives no position for %s", quote(c->name).text);
        }
    }
    return true;
}

static int count_cells(const naming *n, const row *candidate, bool that_are_numbers)
{
    int count = 0;
    for (int i = 0; i < n->count; i++)
        count += n->is_number[i] && is_decimal(row_cell(candidate, i)) == that_are_numbers;
    return count;
}

static trial try_separator(const naming *n, cursor text, char separator)
{
    trial t = {.separator = separator};
    row r = {.separator = separator};
    cursor damaged = {0}; /* Rows that have only some of their numbers begin here. */
    for (const long end = text.line + MAX_HEADER_LINE; text.at < text.end && text.line < end;) {
        const cursor start = text;
        if (at_comment(text)) {
            skip_line(&text);
            continue;
        }
        if (row_read(&r, &text) != ROW_OK || r.shape.n_cells < n->count ||
            count_cells(n, &r, true) == 0) {
            damaged = (cursor){0};
        } else if (count_cells(n, &r, false) > 0) {
            damaged = damaged.at ? damaged : start;
        } else if (t.n_rows++ == 0) {
            t.start = damaged.at ? damaged : start;
            t.shape = r.shape;
            for (int i = 0; i < r.shape.n_filled; i++)
                t.n_texts += !is_decimal(row_cell(&r, i));
        }
    }
    row_free(&r);
    return t;
}

/* A later separator must do clearly better, as it also occurs inside cells. */
static bool beats(const trial *a, const trial *b, const table_format *format)
{
    if (a->n_rows > 2 * b->n_rows || a->n_rows < b->n_rows)
        return a->n_rows > b->n_rows;
    if (b->shape.n_cells == 1 && format->decimal != DECIMAL_COMMA)
        return a->shape.n_cells > 1;
    return b->separator == ',' && a->n_texts < b->n_texts;
}

static bool find_rows(reader *r, const naming *n)
{
    trial best = {0};
    for (const char *separator = "\t;, "; *separator; separator++) {
        const trial t = try_separator(n, r->file.text, *separator);
        if (t.n_rows > 0 && beats(&t, &best, &r->table->format))
            best = t;
    }
    if (best.n_rows == 0)
        return fail("%s has no row with numbers where --columns puts them, in its first %d lines",
                    r->file.name, MAX_HEADER_LINE);

    if (best.start.line > r->file.text.line)
        add_note(r, "%s: left out what is above line %ld, where the numbers begin\n", r->file.name,
                 best.start.line);
    r->file.text = best.start;
    r->header.separator = r->row.separator = best.separator;
    r->header.line = best.start.line;
    for (int i = 0; i < best.shape.n_cells; i++)
        row_append(&r->header, i < n->count && n->names[i] ? n->names[i] : "");
    r->header.shape.n_filled = best.shape.n_filled > n->count ? best.shape.n_filled : n->count;
    return true;
}

bool name_by_position(reader *r)
{
    naming n = {allocate(MAX_POSITION, sizeof(char *)), allocate(MAX_POSITION, sizeof(bool))};
    const bool ok =
        parse_naming(&n, r->table->format.columns) && find_used(&n, r->table) && find_rows(r, &n);
    for (int i = 0; i < n.count; i++)
        free(n.names[i]);
    free(n.names);
    free(n.is_number);
    return ok;
}
