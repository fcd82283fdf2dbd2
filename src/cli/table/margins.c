/* What instruments write around the rows: units above them, and settings below a blank line.
 *
 * A row with a missing or mistyped value must never pass for either. */
#include "reader.h"

#include <string.h>

enum { MAX_UNIT_ROWS = 8 };

/* Read the next row that is neither blank nor a comment. One that cannot be split has no cells. */
static bool next_row(row *out, cursor *text)
{
    while (text->at < text->end) {
        if (at_comment(*text)) {
            skip_line(text);
        } else if (row_read(out, text) != ROW_OK) {
            out->shape = (row_shape){0};
            return true;
        } else if (out->shape.n_filled > 0) {
            return true;
        }
    }
    return false;
}

static int count_used_cells(const reader *r, const row *candidate, bool (*test)(const char *))
{
    int count = 0;
    for (int i = 0; i < r->header.shape.n_filled; i++)
        count += r->wanted[i] && test(row_cell(candidate, i));
    return count;
}

static bool is_not_number(const char *cell)
{
    return !looks_numeric(cell);
}

static void note_lines(reader *r, long first, long last, const char *reason)
{
    if (first == last)
        add_note(r, "%s: left out line %ld, %s\n", r->file.name, first, reason);
    else
        add_note(r, "%s: left out lines %ld to %ld, %s\n", r->file.name, first, last, reason);
}

/* Units */

/* Dashes alone underline the headings, or say that the columns have no units. */
static bool is_rule(const row *candidate)
{
    for (int i = 0; i < candidate->shape.n_filled; i++) {
        const char *cell = row_cell(candidate, i);
        if (cell[strspn(cell, "-=_+ ")])
            return false;
    }
    return candidate->shape.n_filled > 1 || strlen(row_cell(candidate, 0)) > 1;
}

/* Whether a cell above a column of text could be the label of a row of data. */
static bool could_label_data(const char *cell)
{
    static const char words[] = " unit units Unit Units UNIT UNITS Einheit Unité text Text string "
                                "String name Name id ID Id label Label type Type ";
    return *cell && !strchr("([", *cell) && !marks_missing_value(cell) && !is_among(cell, words);
}

/* Units are words that stand above the numbers of the first row. */
static bool holds_units(const reader *r, const row *candidate, const row *first)
{
    int n_units = 0;
    bool is_labelled = false, is_bracketed = false;
    for (int i = 0; i < r->header.shape.n_filled; i++) {
        const char *cell = row_cell(candidate, i), *below = row_cell(first, i);
        if (!r->wanted[i] && !looks_numeric(below)) {
            is_labelled |= *below && could_label_data(cell);
            continue;
        }
        const bool is_missing = marks_missing_value(cell);
        if (looks_numeric(cell) || (r->wanted[i] && is_missing && strcmp(cell, "-") != 0))
            return false;
        n_units += *cell && !is_missing;
        is_bracketed |= *cell == '(' || *cell == '[';
    }
    return n_units > 0 && (!is_labelled || is_bracketed || n_units > 1);
}

void skip_units(reader *r)
{
    row first = {.separator = r->header.separator};
    cursor ahead = r->file.text;
    int n_above = 0;
    bool found = false;
    while (!found && n_above <= MAX_UNIT_ROWS && next_row(&first, &ahead)) {
        found = count_used_cells(r, &first, looks_numeric) > 0;
        n_above += !found;
    }

    long first_line = 0, last_line = 0;
    for (ahead = r->file.text; found && n_above > 0; n_above--) {
        next_row(&r->row, &ahead);
        if (!is_rule(&r->row) && !holds_units(r, &r->row, &first))
            break;
        r->file.text = ahead;
        first_line = first_line ? first_line : r->row.line;
        last_line = r->row.line;
    }
    if (first_line)
        note_lines(r, first_line, last_line, "as units or further headings");
    row_free(&first);
}

/* Footers */

typedef enum likeness { UNLIKE_ROWS, LIKE_A_SETTING, LIKE_ROWS } likeness;

static bool is_numeric_column(const reader *r, int position)
{
    return 2 * r->profiles[position].n_numeric > r->table->n_rows;
}

/* How much a line below a blank one resembles the rows so far. */
static likeness likeness_of(const reader *r, const row *candidate)
{
    int key = 0; /* This is the first column that is not empty. */
    while (key < r->header.shape.n_filled - 1 && r->profiles[key].n_filled == 0)
        key++;
    int n_columns = 0, n_numbers = 0;
    for (int i = key + 1; i < r->header.shape.n_filled; i++) {
        n_columns += is_numeric_column(r, i);
        n_numbers += is_numeric_column(r, i) && looks_numeric(row_cell(candidate, i));
    }

    char *first = row_cell(candidate, key);
    const bool is_alone = candidate->shape.n_filled <= key + 1;
    const bool is_readable = count_used_cells(r, candidate, is_not_number) == 0;
    const bool is_setting = *first && strchr(":=", first[strlen(first) - 1]);
    if (is_numeric_column(r, key)) {
        if (is_decimal(first))
            return is_alone && n_columns > 0 ? LIKE_A_SETTING : LIKE_ROWS;
        if (looks_numeric(first))
            return n_numbers > 0 || n_columns == 0 || !r->profiles[key].begins_with_number
                       ? LIKE_ROWS
                       : UNLIKE_ROWS;
        if (!*first || marks_missing_value(first))
            return n_numbers > 0 || n_columns == 0 ? LIKE_ROWS : UNLIKE_ROWS;
        return n_numbers > 1 && is_readable ? LIKE_ROWS : UNLIKE_ROWS;
    }
    if (is_setting)
        return UNLIKE_ROWS;
    if (is_readable)
        return n_numbers == n_columns ? LIKE_ROWS : LIKE_A_SETTING;
    if (is_alone) /* A lone word could be a label whose values are missing. */
        return candidate->shape.n_cells > key + 1 && !strpbrk(first, " :=") ? LIKE_A_SETTING
                                                                            : UNLIKE_ROWS;
    return count_used_cells(r, candidate, marks_missing_value) > 0 || n_numbers > 1
               ? LIKE_ROWS
               : (n_numbers > 0 ? LIKE_A_SETTING : UNLIKE_ROWS);
}

void skip_footer(reader *r)
{
    if (r->table->n_rows == 0 || r->file.text.line <= r->last_known_row)
        return;

    cursor ahead = r->file.text;
    long first_line = 0;
    bool has_other_text = false;
    while (next_row(&r->row, &ahead)) {
        const likeness found = likeness_of(r, &r->row);
        r->last_known_row = r->row.line;
        if (found == LIKE_ROWS)
            return;
        has_other_text |= found == UNLIKE_ROWS;
        first_line = first_line ? first_line : r->row.line;
    }
    if (!has_other_text)
        return;
    note_lines(r, first_line, r->last_known_row, "as notes or settings below the table");
    r->file.text = ahead;
}
