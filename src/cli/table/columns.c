/* Matching the wanted names to the header's cells. */
#include "reader.h"

#include "../alloc.h"
#include "header.h"

#include <string.h>

enum { MAX_LISTED = 12 }; /* headings in a message */

static bool fail_missing(reader *r, const char *name)
{
    int n = r->header.shape.n_filled;
    const char **headings = allocate((size_t)n, sizeof *headings);
    for (int i = 0; i < n; i++)
        headings[i] = row_cell(&r->header, i);

    r->table->missing = name;
    record_failure("%s, line %ld: no column is named %s", r->file.name, r->header.line,
                   quote(name).text);
    const char *near = nearest(name, n, headings);
    if (near && compare_ignoring_case(near, name) != 0) /* which another name has taken */
        elaborate("; did you mean %s?", quote(near).text);
    elaborate("\nThe header has ");
    for (int i = 0; i < n && i < MAX_LISTED; i++)
        elaborate("%s%s", i ? ", " : "", quote(headings[i]).text);
    elaborate("%s.", n > MAX_LISTED ? " and more" : "");
    for (int i = 0; i < n; i++) {
        if (strncasecmp(headings[i], name, strlen(name)) == 0 && strpbrk(headings[i], " ([/")) {
            elaborate(" In a formula, a name such as %s goes in backticks.",
                      quote(headings[i]).text);
            break;
        }
    }
    free(headings);
    return false;
}

/* Give each name that has no column yet the unclaimed one whose heading equals it. */
static bool claim_columns(reader *r, int (*compare)(const char *, const char *))
{
    for (int i = 0; i < r->table->n_columns; i++) {
        table_column *column = &r->table->columns[i];
        if (column->heading)
            continue;
        table_column **wanted = column->is_text ? r->texts : r->wanted;
        int found = -1;
        for (int at = 0; at < r->header.shape.n_filled; at++) {
            if (wanted[at] || compare(row_cell(&r->header, at), column->name) != 0)
                continue;
            if (found >= 0)
                return fail("%s, line %ld: columns %d and %d are both named %s; rename one",
                            r->file.name, r->header.line, found + 1, at + 1,
                            quote(column->name).text);
            found = at;
        }
        if (found >= 0) {
            wanted[found] = column;
            column->heading = allocated(strdup(row_cell(&r->header, found)));
        }
    }
    return true;
}

static bool locate_header(const reader *r, header *out)
{
    const char **names = allocate((size_t)r->table->n_columns, sizeof *names);
    int n_names = 0;
    for (int i = 0; i < r->table->n_columns; i++)
        if (!r->table->columns[i].is_text && !r->table->columns[i].optional)
            names[n_names++] = r->table->columns[i].name;

    cursor text = r->file.text;
    bool ok = find_header(out, text, n_names, names);
    if (text.at == text.end)
        ok = fail("%s is empty", r->file.name);
    else if (!out->has_all_names && memchr(text.at, '\0', (size_t)(text.end - text.at)))
        ok = fail("%s is not UTF-8 text, but perhaps UTF-16 or a workbook; save it as CSV in UTF-8",
                  r->file.name);
    else if (!ok)
        ok = fail("%s has no header that names %s in its first %d lines", r->file.name,
                  quote(names[0]).text, MAX_HEADER_LINE);
    else if (out->rival_line)
        ok = fail("%s: line %ld and line %ld could each be the header; remove one", r->file.name,
                  out->rival_line, out->start.line);
    free(names);
    return ok;
}

bool read_header(reader *r)
{
    header found;
    if (!locate_header(r, &found))
        return false;
    r->file.text = found.start;
    r->header.separator = r->row.separator = found.separator;
    row_read(&r->header, &r->file.text); /* as it did when it was found */

    r->wanted = allocate((size_t)r->header.shape.n_cells, sizeof(table_column *));
    r->texts = allocate((size_t)r->header.shape.n_cells, sizeof(table_column *));
    if (!claim_columns(r, strcmp) || !claim_columns(r, compare_ignoring_case))
        return false;
    for (int i = 0; i < r->table->n_columns; i++)
        if (!r->table->columns[i].heading && !r->table->columns[i].optional)
            return fail_missing(r, r->table->columns[i].name);
    return true;
}
