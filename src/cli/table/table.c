/* The rows below the header. */
#include "table.h"

#include "../cli.h"
#include "reader.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

void add_note(reader *r, const char *format, ...)
{
    char *note;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&note, format, arguments) < 0)
        note = allocated(NULL);
    va_end(arguments);

    char **notes = &r->table->notes;
    const size_t length = *notes ? strlen(*notes) : 0, added = strlen(note) + 1;
    *notes = allocated(realloc(*notes, length + added));
    memcpy(*notes + length, note, added);
    free(note);
}

void reread_row(reader *r, size_t index)
{
    cursor text = r->whole_text;
    while (text.line < r->table->lines[index])
        skip_line(&text);
    row_read(&r->row, &text);
}

static void add_row(reader *r)
{
    table *t = r->table;
    size_t before = r->capacity;
    t->lines = reserve(t->lines, &r->capacity, t->n_rows + 1, sizeof *t->lines);
    r->traits = reserve(r->traits, &(size_t){before}, r->capacity, sizeof *r->traits);
    r->traits[t->n_rows] = (row_traits){.is_below_blank = r->is_below_blank};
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

/* Read the current row's cell as a number, if its column is wanted as one. */
static bool parse_cell(const reader *r, int position, double *value)
{
    char *cell = row_cell(&r->row, position);
    if (!*cell && (r->wanted[position] || r->texts[position]))
        return fail_at(r, (sighting){r->row.line, position, {"the cell"}},
                       "is empty; write nan for a missing value, or leave the row out of --lines");
    if (r->texts[position] && !is_utf8(cell, strlen(cell)))
        return fail_at(r, sight(r, position), "cannot be read");

    const char *problem = r->wanted[position] ? parse_decimal(cell, value) : NULL;
    if (!problem)
        return true;
    fail_at(r, sight(r, position), problem);
    if (has_digit_groups(cell))
        elaborate("; save numbers without thousands separators");
    else if (has_typographic_digits(cell))
        elaborate("; write digits and the minus sign in ASCII");
    else if (marks_missing_value(cell))
        elaborate("; write nan for a missing value");
    else if (looks_numeric(cell))
        elaborate("; write a plain number, with no unit and any minus sign first");
    else
        elaborate("; if the line is not data, begin it with '# ' or leave it out of --lines");
    return false;
}

bool fail_unreadable(reader *r, size_t index)
{
    double value;
    reread_row(r, index);
    for (int position = 0; position < r->header.shape.n_filled; position++)
        if (!parse_cell(r, position, &value))
            break;
    return false;
}

static bool store_cell(reader *r, int position)
{
    const size_t index = r->table->n_rows - 1;
    row_traits *traits = &r->traits[index];
    table_column *column = r->wanted[position];
    char *cell = row_cell(&r->row, position);
    double value = NAN;
    const bool is_read = parse_cell(r, position, &value);
    if (column)
        column->numbers[index] = is_read ? value : NAN;
    if (r->texts[position])
        r->texts[position]->texts[index] = allocated(strdup(cell));

    const bool is_numeric = column ? is_read : looks_numeric(cell);
    r->profiles[position].n_filled += *cell != '\0';
    r->profiles[position].n_numeric += is_numeric;
    traits->has_text |= *cell && (!is_numeric || strchr(cell, '%')); /* as in "95% CI" */
    traits->is_unreadable |= !is_read;
    if (index == 0)
        r->profiles[position].begins_with_number = is_decimal(cell);
    if (!is_numeric && position < MAX_LABEL_COLUMNS)
        *(cell[strspn(cell, "-–—")] ? &traits->text_cells : &traits->empty_cells) |= (uint32_t)1
                                                                                     << position;

    if (!column && !r->texts[position])
        note_mark_in_passing(r, cell);
    return !column || !is_read || note_mark(r, position);
}

static bool store_row(reader *r)
{
    if (!check_width(r))
        return false;
    add_row(r);
    r->is_below_blank = false;
    for (int position = 0; position < r->header.shape.n_filled; position++)
        if (!store_cell(r, position))
            return false;

    /* A summary may lack numbers, and only the whole table tells whether a row is one. */
    const size_t index = r->table->n_rows - 1;
    row_traits *traits = &r->traits[index];
    if (traits->has_text)
        note_label(r, traits);
    return !traits->is_unreadable || traits->label.statistic || fail_unreadable(r, index);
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
    if (r->row.shape.n_filled == 0) {
        r->is_below_blank = true;
        skip_footer(r);
        return true;
    }

    long *first = hashed ? &r->hashed_line : &r->plain_line;
    if (!*first)
        *first = r->row.line;
    return store_row(r);
}

static bool read_rows(reader *r)
{
    if (!r->table->format.columns)
        skip_units(r);
    while (r->file.text.at < r->file.text.end)
        if (!read_row(r))
            return false;
    if (r->table->n_rows == 0)
        return fail("%s has no rows below its header on line %ld", r->file.name, r->header.line);
    if (r->hashed_line && r->plain_line)
        return fail("%s, line %ld, column 1: # could begin a comment or a cell; put a space after "
                    "it for a comment, or the cell in quotes",
                    r->file.name, r->hashed_line);
    return check_short_rows(r) && check_marks(r) && leave_out_summaries(r);
}

static bool read_text(reader *r)
{
    r->whole_text = r->file.text;
    if (read_header(r) && read_rows(r))
        return true;

    /* Text in another encoding does no harm in unused cells, but explains many a failure. */
    const long line = first_line_not_utf8(r->whole_text);
    if (line)
        elaborate("\nLine %ld is not UTF-8 text. Name the file's encoding, as in --encoding latin1 "
                  "or --encoding utf-16. Save a workbook as CSV first.",
                  line);
    return false;
}

bool table_read(table *t)
{
    reader r = {.table = t};
    bool ok = file_load(&r.file, t->path, t->format.encoding) &&
              (!t->format.lines || file_choose_lines(&r.file, t->format.lines)) && read_text(&r);
    free(r.wanted);
    free(r.texts);
    free(r.profiles);
    free(r.traits);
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
    free(t->notes);
}
