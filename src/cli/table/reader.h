/* The state of one table_read(), shared by its steps. */
#ifndef FG_CLI_TABLE_READER_H
#define FG_CLI_TABLE_READER_H

#include "../report.h"
#include "../text.h"
#include "file.h"
#include "table.h"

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
    bool in_passing; /* so has another column, which may hold anything */
} mark_evidence;

typedef struct reader {
    table *table;
    file file;
    row header, row;
    table_column **wanted; /* for each of the header's cells, or NULL */
    table_column **texts;  /* likewise for the columns of text, which may be those cells too */
    size_t capacity;       /* in rows */

    int first_row_cells;
    mark_evidence marks[2];
    long hashed_line, plain_line;     /* the first rows that do and do not begin with # */
    sighting summary;                 /* the first label such as "Total" */
    size_t summary_row, n_statistics; /* rows below it such as "SD" */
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

/** Read the header, and match each wanted column to one of its cells. */
bool read_header(reader *r);

/* "1,234" and "1.234" each mean a thousand times more in some countries than in others. Such a cell
 * is read as a decimal, and check_marks() tells at the end whether the table bore that out. */
bool note_mark(reader *r, int position);
void note_mark_in_passing(reader *r, char *cell);
bool check_marks(const reader *r);

#endif
