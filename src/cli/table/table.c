/* The rows below the header. */
#include "table.h"

#include "../alloc.h"
#include "reader.h"

#include <string.h>

enum { MAX_FOOTER_ROWS = 3 }; /* beside those that a statistic labels */

static const char *const TOTALS[] = {"total", "totals", "grand total", "all",
                                     "sum",   "mean",   "average",     NULL};
static const char *const STATISTICS[] = {"sd",  "std", "stdev",  "se", "sem",   "variance",
                                         "min", "max", "median", "n",  "count", NULL};

static bool is_labelled(const char *cell, const char *const *labels)
{
    const size_t length = strcspn(cell, ":");
    while (*labels && (strlen(*labels) != length || strncasecmp(cell, *labels, length) != 0))
        labels++;
    return *labels;
}

static void note_summary(reader *r)
{
    int position = 0;
    while (!*row_cell(&r->row, position))
        position++;

    const char *cell = row_cell(&r->row, position);
    if (r->summary.line) {
        r->n_statistics += is_labelled(cell, STATISTICS);
    } else if (is_labelled(cell, TOTALS)) {
        r->summary = sight(r, position);
        r->summary_row = r->table->n_rows;
    }
}

static bool check_all_rows_are_data(const reader *r)
{
    if (r->hashed_line && r->plain_line)
        return fail("%s, line %ld, column 1: # could begin a comment or a cell; put a space after "
                    "it for a comment, or the cell in quotes",
                    r->file.name, r->hashed_line);

    /* A label that also occurs further up is a category. */
    if (r->summary_row > 0 &&
        r->table->n_rows - r->summary_row - r->n_statistics <= MAX_FOOTER_ROWS)
        return fail_at(
            r, r->summary,
            "seems to sum up the rows above; remove its row, or relabel it if it is data");
    return true;
}

static const char *separator_name(char separator)
{
    return separator == ','    ? "commas"
           : separator == ';'  ? "semicolons"
           : separator == '\t' ? "tabs"
                               : "spaces";
}

static bool check_width(reader *r)
{
    row_shape got = r->row.shape, want = r->header.shape;
    if (r->table->n_rows == 0)
        r->first_row_cells = got.n_cells;

    /* A separator too many inside a row pushes an empty last cell out, and then looks just like a
     * separator at the end. That cannot be if all rows agree, or the last cell is never empty. */
    bool unshifted = got.n_cells == r->first_row_cells || r->wanted[want.n_filled - 1] ||
                     r->texts[want.n_filled - 1];
    if (lines_up(got, want) && unshifted)
        return true;

    long line = r->row.line;
    if (got.n_cells == want.n_cells) { /* so the first row was the odd one */
        line = r->table->lines[0];
        got.n_cells = r->first_row_cells;
    }
    record_failure(
        "%s, line %ld, column %d: the row has %d cell%s, but the header on line %ld has %d",
        r->file.name, line, (got.n_cells < want.n_cells ? got : want).n_cells + 1, got.n_cells,
        got.n_cells == 1 ? "" : "s", r->header.line, want.n_cells);
    if (want.n_cells > 1)
        elaborate(", separated by %s", separator_name(r->header.separator));
    if (got.n_cells == 1)
        elaborate("\nIf the line is a note, begin it with '# '.");
    if (r->table->n_rows == 0 && got.n_cells == want.n_cells + 1)
        elaborate(
            "\nIf rows begin with their names, as R writes them, give that column a heading.");
    return false;
}

static void add_row(reader *r)
{
    table *t = r->table;
    size_t before = r->capacity;
    t->lines = reserve(t->lines, &r->capacity, t->n_rows + 1, sizeof *t->lines);
    for (int i = 0; i < t->n_columns; i++) {
        table_column *column = &t->columns[i];
        size_t capacity = before;
        if (column->heading && column->is_text) {
            column->texts = reserve(column->texts, &capacity, r->capacity, sizeof(char *));
            column->texts[t->n_rows] = NULL;
        } else if (column->heading) {
            column->numbers = reserve(column->numbers, &capacity, r->capacity, sizeof(double));
        }
    }
    t->lines[t->n_rows++] = r->row.line;
}

static bool store_cell(reader *r, int position)
{
    table_column *column = r->wanted[position];
    size_t index = r->table->n_rows - 1;
    char *cell = row_cell(&r->row, position);
    if (!*cell && (column || r->texts[position]))
        return fail_at(r, (sighting){r->row.line, position, {"the cell"}},
                       "is empty; write nan for a missing value");
    if (r->texts[position])
        r->texts[position]->texts[index] = allocated(strdup(cell));
    if (!column) {
        if (!r->texts[position])
            note_mark_in_passing(r, cell);
        return true;
    }

    const char *problem = parse_decimal(cell, &column->numbers[index]);
    if (!problem)
        return note_mark(r, position);
    fail_at(r, sight(r, position), problem);
    if (has_digit_groups(cell))
        elaborate("; save numbers without thousands separators");
    else if (has_typographic_digits(cell))
        elaborate("; write digits and the minus sign in ASCII");
    else if (index == 0 && !row_has_number(&r->row))
        elaborate("; if the line holds units or more headings, begin it with '# '");
    return false;
}

static bool store_row(reader *r)
{
    if (!check_width(r))
        return false;
    note_summary(r);
    add_row(r);
    for (int position = 0; position < r->header.shape.n_filled; position++)
        if (!store_cell(r, position))
            return false;
    return true;
}

static bool read_row(reader *r)
{
    cursor *text = &r->file.text, start = *text;
    if (at_comment(start)) {
        skip_line(text);
        return true;
    }

    row_status status = row_read(&r->row, text);
    bool hashed = skip_hashes(&start);
    if (hashed && !lines_up(r->row.shape, r->header.shape) && !row_has_number(&r->row)) {
        *text = start; /* a comment after all, whose quotes mean nothing */
        skip_line(text);
        return true;
    }
    if (status == ROW_BAD_QUOTE)
        return fail("%s, line %ld, column %d: the opening quote is not closed at the end of a cell",
                    r->file.name, r->row.line, r->row.shape.n_cells + 1);
    if (status == ROW_TOO_LONG)
        return fail("%s, line %ld is longer than the limit of %d MiB", r->file.name, r->row.line,
                    MAX_ROW_MIB);
    if (r->row.shape.n_filled == 0)
        return true;

    long *first = hashed ? &r->hashed_line : &r->plain_line;
    if (!*first)
        *first = r->row.line;
    return store_row(r);
}

static bool read_rows(reader *r)
{
    while (r->file.text.at < r->file.text.end)
        if (!read_row(r))
            return false;
    if (r->table->n_rows == 0)
        return fail("%s has no rows below its header on line %ld", r->file.name, r->header.line);
    return check_marks(r) && check_all_rows_are_data(r);
}

bool table_read(table *t)
{
    reader r = {.table = t};
    bool ok = file_load(&r.file, t->path) && read_header(&r) && read_rows(&r);
    free(r.wanted);
    free(r.texts);
    row_free(&r.row);
    row_free(&r.header);
    free(r.file.bytes);
    return ok;
}

const char *table_name(const table *t)
{
    return file_name(t->path);
}

void table_free(table *t)
{
    for (int i = 0; i < t->n_columns; i++) {
        table_column *column = &t->columns[i];
        for (size_t index = 0; column->texts && index < t->n_rows; index++)
            free(column->texts[index]);
        free(column->texts);
        free(column->numbers);
        free(column->heading);
    }
    free(t->lines);
}
