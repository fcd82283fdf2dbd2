/* Matching the wanted names to the header's cells. */
#include "reader.h"

#include "../cli.h"
#include "header.h"

#include <stdlib.h>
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
    if (r->table->format.lines)
        elaborate(" --lines must include the header.");
    free(headings);
    return false;
}

static bool are_equal(const char *a, const char *b, int (*compare)(const char *, const char *))
{
    char *first = normalized(a), *second = normalized(b);
    const bool equal = compare(first, second) == 0;
    free(first);
    free(second);
    return equal;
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
            if (wanted[at] || !are_equal(row_cell(&r->header, at), column->name, compare))
                continue;
            if (found >= 0)
                return fail("%s, line %ld: columns %d and %d are both named %s; rename one, or "
                            "name them by position with --columns",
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

static bool is_respelled(const table_column *c)
{
    return c->heading && !c->is_text && !are_equal(c->name, c->heading, strcmp);
}

/* Whether the header as a whole is in another case than the formula, as it is for `odd`. */
static bool all_are_respelled_like(const reader *r, const table_column *odd)
{
    const bool is_raised = count_letters(odd->heading).upper > count_letters(odd->name).upper;
    int n_others = 0;
    for (const table_column *c = r->table->columns; c < r->table->columns + r->table->n_columns;
         c++) {
        const letter_counts name = count_letters(c->name);
        if (c == odd || !c->heading || c->is_text || name.upper + name.lower == 0)
            continue;
        if (!is_respelled(c) || (count_letters(c->heading).upper > name.upper) != is_raised)
            return false;
        n_others++;
    }

    /* With no other name to go by, the other headings show whether the table tells cases apart. */
    for (int i = 0; n_others == 0 && i < r->header.shape.n_filled; i++) {
        const letter_counts heading = count_letters(row_cell(&r->header, i));
        if (heading.upper + heading.lower == 1 && (heading.upper == 1) != is_raised)
            return false;
    }
    return true;
}

/* Case is part of a symbol's meaning: k may be a rate whose start was forgotten, and K a
 * temperature. The same goes for an optional name, which has a meaning without its column. */
static bool check_cases(reader *r)
{
    for (const table_column *c = r->table->columns; c < r->table->columns + r->table->n_columns;
         c++) {
        if (!is_respelled(c) || all_are_respelled_like(r, c))
            continue;
        const letter_counts name = count_letters(c->name);
        if (c->must_be_column || (name.upper + name.lower > 1 && !c->optional)) {
            add_note(r, "%s: %s is read from column %s\n", r->file.name, quote(c->name).text,
                     quote(c->heading).text);
            continue;
        }
        r->table->missing = c->name;
        return fail("%s, line %ld: no column is named %s, and %s may be another quantity; if it is "
                    "the same, write %s in the formula",
                    r->file.name, r->header.line, quote(c->name).text, quote(c->heading).text,
                    quote(c->heading).text);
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
        ok = fail("%s has no header that can be read", r->file.name);
    else if (!ok)
        ok = fail("%s has no header that names %s in its first %d lines; if it has none, name "
                  "its columns with --columns",
                  r->file.name, quote(names[0]).text, MAX_HEADER_LINE);
    else if (out->rival_line)
        ok = fail("%s: line %ld and line %ld could each be the header; remove one, or leave it "
                  "out of --lines",
                  r->file.name, out->rival_line, out->start.line);
    free(names);
    return ok;
}

static bool read_headings(reader *r)
{
    header found;
    if (!locate_header(r, &found))
        return false;
    r->file.text = found.start;
    r->header.separator = r->row.separator = found.separator;
    row_read(&r->header, &r->file.text); /* as it did when it was found */
    return true;
}

bool read_header(reader *r)
{
    if (!(r->table->format.columns ? name_by_position(r) : read_headings(r)))
        return false;
    r->profiles = allocate((size_t)r->header.shape.n_cells, sizeof *r->profiles);
    r->wanted = allocate((size_t)r->header.shape.n_cells, sizeof(table_column *));
    r->texts = allocate((size_t)r->header.shape.n_cells, sizeof(table_column *));
    if (!claim_columns(r, strcmp) || !claim_columns(r, compare_ignoring_case))
        return false;
    for (int i = 0; i < r->table->n_columns; i++)
        if (!r->table->columns[i].heading && !r->table->columns[i].optional)
            return fail_missing(r, r->table->columns[i].name);
    return check_cases(r);
}
