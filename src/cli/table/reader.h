/* The state of one table_read(), which all its parts share. */
#ifndef FG_CLI_TABLE_READER_H
#define FG_CLI_TABLE_READER_H

#include "../report.h"
#include "../text.h"
#include "file.h"
#include "labels.h"
#include "table.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_LABEL_COLUMNS = 32 }; /* A label that is absent is noticed among this many columns. */

/* A cell that a later message may have to point at. Line 0 means none. */
typedef struct sighting {
    long line;
    int position;
    quotation cell;
} sighting;

/* What the table has shown of one decimal mark. */
typedef struct mark_evidence {
    sighting first;  /* in a wanted column */
    bool certain;    /* a wanted column has it where no thousands separator could stand */
    bool in_passing; /* so has another column, which may hold anything and only raises doubt */
} mark_evidence;

/* What one column's cells have been like. */
typedef struct column_profile {
    size_t n_filled, n_numeric;
    bool begins_with_number; /* A column of dates looks numeric, but does not. */

    /* These are kept for a wanted column, and tell decimals from thousands. */
    bool has_hundreds;     /* A cell has three digits and no mark. */
    bool has_no_thousands; /* A cell shows that the column has no thousands separators. */
    sighting padded;       /* This is the first cell like 1.900, which ends in a zero. */
} column_profile;

/* Whether neighbouring rows have the statistic that a row's label names. They agree trivially if
 * there is only one, or if a total or a mean merely repeats one of their values, or if a small
 * whole number is theirs only when rounded. */
typedef enum agreement { DISAGREES, AGREES_TRIVIALLY, AGREES_CLEARLY } agreement;

/* What tells whether a row is data or a summary. */
typedef struct row_traits {
    summary_label label;
    uint32_t empty_cells, text_cells; /* Each has a bit for each position. */
    unsigned agreement : 2;
    bool is_below_blank : 1, has_text : 1, is_unlabelled : 1;
    bool is_data : 1;                /* Its label has been found to mean something else. */
    bool label_is_among_numbers : 1; /* It is in a wanted column. */
    bool is_unreadable : 1; /* A wanted cell is no number, so it had better be a summary. */
} row_traits;

typedef struct row_width {
    long line; /* 0 if there is no such row */
    int n_cells;
} row_width;

typedef struct reader {
    table *table;
    file file;
    cursor whole_text;
    row header, row;
    table_column **wanted;    /* for each of the header's cells, or NULL */
    table_column **texts;     /* likewise for the columns of text, which may be those cells too */
    column_profile *profiles; /* for each of the header's cells */
    row_traits *traits;       /* for each row */
    size_t capacity;          /* in rows */

    row_width first_full, shortest; /* among the rows that do and do not reach the last heading */
    int n_up_to_last_number;        /* the most cells that a row has up to its last number */
    mark_evidence marks[2];
    long hashed_line, plain_line; /* the first rows that do and do not begin with # */
    long last_known_row;          /* No footer begins up to this line. */
    bool is_below_blank;
} reader;

static inline sighting sight(const reader *r, int position)
{
    return (sighting){r->row.line, position, quote(row_cell(&r->row, position))};
}

static inline bool fail_at(const reader *r, sighting where, const char *problem)
{
    return fail("%s, line %ld, column %d (%s): %s %s", r->file.name, where.line, where.position + 1,
                quote(row_cell(&r->header, where.position)).text, where.cell.text, problem);
}

/* table.c */

/** Add to the table's notes, each of which ends its line. */
__attribute__((format(printf, 2, 3))) void add_note(reader *r, const char *format, ...);

/** Make a stored row the current one again, for a message. */
void reread_row(reader *r, size_t index);

/** Say which cell of a stored row is unreadable, and give false. */
bool fail_unreadable(reader *r, size_t index);

/* columns.c and positions.c */

/** Read the header, and match each wanted column to one of its cells. */
bool read_header(reader *r);

/** Make up the header from --columns, and move to the first row. */
bool name_by_position(reader *r);

/* margins.c */

/** Step over any rows of units, from just below the header. */
void skip_units(reader *r);

/** From just below a blank row, step over the rest of the text if it has no more rows. */
void skip_footer(reader *r);

/* widths.c */

bool check_width(reader *r);

/** At the end, tell whether the rows that are shorter than the header lack only its last cells. */
bool check_short_rows(reader *r);

/* summaries.c and agreement.c */

void note_label(const reader *r, row_traits *traits);
bool leave_out_summaries(reader *r);

/** Set the agreement of each row that has a label, from the rows above it or those below. */
void find_agreements(reader *r);

/** Whether the last row is the sum of the others, to more digits than chance would give. */
bool ends_in_exact_sum(const table *t);

/* marks.c */

/* "1,234" and "1.234" each mean a thousand times more in some countries than in others. Such a cell
 * is read as a decimal, and check_marks() tells at the end whether the table bore that out. */
bool note_mark(reader *r, int position);
void note_mark_in_passing(reader *r, char *cell);
bool check_marks(const reader *r);

/* What a cell looks like, whether or not it can be read as a number. */

/** True of numbers, and of dates and of values such as "<0.5" or "4 kg", but not of "1/s". */
bool looks_numeric(const char *cell);

/** Whether a cell that is not empty stands for a missing value, as "NA" and "#DIV/0!" do. */
bool marks_missing_value(const char *cell);

/** Whether `word` is in `list`, whose words each have a space on both sides. */
bool is_among(const char *word, const char *list);

#endif
