#include "header.h"

#include "../cli.h"
#include "../text.h"
#include "decimal.h"

#include <stdlib.h>
#include <string.h>

/* A line split at one separator, and what speaks for it. */
typedef struct candidate {
    header header;
    row_shape shape;
    int n_matches;   /* cells that are wanted names */
    int test_column; /* one of those cells */
    bool has_numbers;
    bool above_cells;   /* the next row has several cells, and lines up */
    bool above_phrases; /* the next row has several cells, one of several words */
    bool above_numbers; /* the next row has a number */
    int n_short_rows;   /* narrower rows below it that have a number in the test column */
    bool confirmed;     /* it has all names, and a row lines up with a number in the test column */
} candidate;

typedef struct name_set {
    char **sorted;
    size_t count;
} name_set;

static int compare_names(const void *a, const void *b)
{
    return compare_ignoring_case(*(const char *const *)a, *(const char *const *)b);
}

static candidate describe(const row *r, cursor start, name_set names)
{
    candidate c = {.header = {.start = start, .separator = r->separator}, .shape = r->shape};
    for (int i = 0; i < r->shape.n_filled; i++) {
        char *cell = normalized(row_cell(r, i));
        if (bsearch(&cell, names.sorted, names.count, sizeof cell, compare_names)) {
            c.n_matches++;
            c.test_column = i;
        }
        free(cell);
    }
    c.header.has_all_names = (size_t)c.n_matches >= names.count;
    return c;
}

static bool has_phrase(const row *r)
{
    for (int i = 0; i < r->shape.n_filled; i++)
        if (strchr(row_cell(r, i), ' '))
            return true;
    return false;
}

/* Look for the header of `r` among the candidates, from the nearest upward. */
static bool confirm(candidate *first, candidate *end, const row *r)
{
    candidate *found = NULL;
    while (end > first) {
        candidate *c = --end;
        if (!c->header.has_all_names || !is_decimal(row_cell(r, c->test_column)))
            continue;
        bool is_short =
            r->separator != ' ' && r->shape.n_cells > 1 && r->shape.n_cells < c->shape.n_filled;
        c->n_short_rows += is_short;
        if (!lines_up(r->shape, c->shape) && !(is_short && c->n_short_rows > 1))
            continue;
        if (found)
            found->header.rival_line = c->header.start.line;
        else
            found = c;
    }
    if (found)
        found->confirmed = true;
    return found;
}

/* Whether `a` is the likelier header. Among unconfirmed lines, this only picks the message. */
static bool beats(const candidate *a, const candidate *b)
{
    /* Tabs that separate cells keep their line. Split at spaces, a row with an empty cell could
     * line up again, with a word of another cell in its place. */
    if (a->header.start.line == b->header.start.line && b->header.has_all_names &&
        (b->above_cells || b->above_phrases || b->n_short_rows))
        return false;
    if (a->confirmed != b->confirmed)
        return a->confirmed;
    if (a->confirmed) {
        /* A separator that splits nothing has not shown itself to be the right one. */
        if ((a->shape.n_cells > 1) != (b->shape.n_cells > 1))
            return a->shape.n_cells > 1;
        return a->header.start.line < b->header.start.line;
    }
    if (a->n_short_rows != b->n_short_rows)
        return a->n_short_rows > b->n_short_rows;
    if (a->above_cells != b->above_cells)
        return a->above_cells;
    if (a->n_matches != b->n_matches)
        return a->n_matches > b->n_matches;
    if (a->above_numbers != b->above_numbers)
        return a->above_numbers;
    return a->shape.n_cells > b->shape.n_cells;
}

/* Whether `c` could be the units of `above`, in which a used name heads another column. */
static bool could_be_units(const candidate *c, const candidate *above)
{
    return c->header.separator != ' ' && above->header.has_all_names &&
           above->test_column != c->test_column &&
           above->header.start.line + 1 == c->header.start.line &&
           above->shape.n_filled == c->shape.n_filled && !above->has_numbers;
}

/* Improve on `best` with the lines as they split at one separator. */
static void search(candidate *best, cursor text, char separator, name_set names)
{
    candidate *seen = allocate(MAX_HEADER_LINE, sizeof *seen), *end = seen;
    candidate *waiting = seen;  /* from here on, no row has followed yet */
    candidate *standing = seen; /* earlier ones were titles: a header without a # followed */
    row r = {.separator = separator};

    for (const long limit = text.line + MAX_HEADER_LINE; text.at < text.end && text.line < limit;) {
        bool comment = at_comment(text);
        bool hashed = skip_hashes(&text);
        cursor start = text;
        if (row_read(&r, &text) != ROW_OK || r.shape.n_filled == 0)
            continue;

        bool numbers = row_has_number(&r), phrases = has_phrase(&r);
        if (!comment) {
            for (; waiting < end; waiting++) {
                waiting->above_cells = r.shape.n_cells > 1 && lines_up(r.shape, waiting->shape);
                waiting->above_phrases = r.shape.n_cells > 1 && phrases;
                waiting->above_numbers = numbers;
            }
            if (confirm(standing, end, &r))
                break;
        }

        candidate c = describe(&r, start, names);
        c.has_numbers = numbers;
        if (c.header.has_all_names && !hashed && !(end > seen && could_be_units(&c, end - 1)))
            standing = end;
        if (c.n_matches > 0 || !numbers)
            *end++ = c;
    }

    for (const candidate *c = seen; c < end; c++)
        if ((c->n_matches > 0 || c->above_numbers) && beats(c, best))
            *best = *c;
    row_free(&r);
    free(seen);
}

bool find_header(header *out, cursor text, int n_names, const char *const *names)
{
    name_set set = {allocate((size_t)n_names, sizeof *names), (size_t)n_names};
    for (size_t i = 0; i < set.count; i++)
        set.sorted[i] = normalized(names[i]);
    qsort(set.sorted, set.count, sizeof *names, compare_names);

    /* A tie goes to the earlier separator, as the later ones also occur inside cells. */
    candidate best = {0};
    for (const char *separator = "\t;, "; *separator; separator++)
        search(&best, text, *separator, set);

    for (size_t i = 0; i < set.count; i++)
        free(set.sorted[i]);
    free(set.sorted);
    *out = best.header;
    return best.shape.n_cells > 0;
}
