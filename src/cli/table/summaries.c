/* Rows that summarize others, such as totals and means.
 *
 * There are three kinds of evidence: a row's label, its place, and whether its numbers agree with
 * the label. A row is left out if all three speak for it. It is refused if they leave doubt. */
#include "reader.h"

#include "../cli.h"

#include <stdlib.h>

enum { MAX_LISTED = 10 }; /* A note lists this many lines. */

typedef enum verdict { DATA, DATA_WITH_NOTE, DOUBTFUL, SUMMARY } verdict;

/* The rows that have one kind of label. */
typedef struct tally {
    size_t n_rows, n_agreeing, n_agreeing_clearly;
    bool has_neighbours, is_first_or_last;
} tally;

typedef struct survey {
    reader *reader;
    tally tallies[N_STATISTICS][2][2], unlabelled;
    size_t first_data, data_end; /* Outside these, all rows have the label of a summary. */
} survey;

/* The position of the cell that is likeliest to label the current row as a summary, or -1. */
static int find_label(const reader *r, summary_label *out)
{
    int found = -1;
    bool is_first_text = true;
    *out = (summary_label){STATISTIC_NONE};
    for (int i = 0; i < r->row.shape.n_filled && (found < 0 || out->is_ambiguous); i++) {
        const char *cell = row_cell(&r->row, i);
        if (!*cell || is_decimal(row_cell(&r->row, i)))
            continue;
        /* After the first, a lone letter is a code such as a grade. */
        summary_label label = is_first_text || cell[1] ? label_of(cell) : (summary_label){0};
        label.is_whole &= is_first_text;
        is_first_text = false;
        if (label.statistic && (found < 0 || !label.is_ambiguous)) {
            *out = label;
            found = i;
        }
    }
    return found;
}

void note_label(const reader *r, row_traits *traits)
{
    const int position = find_label(r, &traits->label);
    traits->label_is_among_numbers =
        position >= 0 && position < r->header.shape.n_cells && r->wanted[position];
}

/* A row may be a total with no known label if it lacks a cell that most rows have, has text where
 * they have numbers, or stands alone at the end. Blank rows mean nothing in a table that has one
 * between most of its rows. */
static void find_unlabelled(reader *r)
{
    const size_t n = r->table->n_rows;
    uint32_t usually_filled = 0, usually_numeric = 0;
    for (int i = 0; i < r->header.shape.n_filled && i < MAX_LABEL_COLUMNS; i++) {
        usually_filled |= (uint32_t)(2 * r->profiles[i].n_filled > n) << i;
        usually_numeric |= (uint32_t)(2 * r->profiles[i].n_numeric > n) << i;
    }
    size_t n_blanks = 0;
    for (size_t at = 1; at < n; at++)
        n_blanks += r->traits[at].is_below_blank;

    for (size_t at = 0; at < n; at++) {
        row_traits *traits = &r->traits[at];
        traits->is_below_blank &= 2 * n_blanks <= n;
        const bool stands_alone = at == n - 1 && traits->is_below_blank && !traits->has_text;
        if (!traits->label.statistic && (traits->empty_cells & usually_filled ||
                                         traits->text_cells & usually_numeric || stands_alone)) {
            traits->label = (summary_label){STATISTIC_TOTAL, .is_ambiguous = true};
            traits->is_unlabelled = true;
        }
    }
}

static tally *tally_of(survey *s, size_t at)
{
    const row_traits *t = &s->reader->traits[at];
    return t->is_unlabelled
               ? &s->unlabelled
               : &s->tallies[t->label.statistic][t->label.is_ambiguous][t->label.is_whole];
}

static void count_labels(survey *s)
{
    const size_t n = s->reader->table->n_rows;
    s->first_data = n;
    for (size_t at = 0; at < n; at++) {
        const row_traits *traits = &s->reader->traits[at];
        tally *kind = tally_of(s, at);
        kind->n_rows++;
        kind->n_agreeing += traits->agreement != DISAGREES;
        kind->n_agreeing_clearly += traits->agreement == AGREES_CLEARLY;
        kind->has_neighbours |= at > 0 && tally_of(s, at - 1) == kind;
        kind->is_first_or_last |= at == 0 || at == n - 1;
        if (!traits->label.statistic) {
            s->first_data = s->first_data < at ? s->first_data : at;
            s->data_end = at + 1;
        }
    }
}

/* Whether a row is at the top or the bottom of the table, or of a block between blank rows. */
static bool is_at_edge(const survey *s, size_t at)
{
    const row_traits *traits = s->reader->traits;
    return at < s->first_data || at >= s->data_end || traits[at].is_below_blank ||
           traits[at + 1].is_below_blank;
}

static verdict judge_plain(survey *s, size_t at)
{
    const row_traits *traits = &s->reader->traits[at];
    const tally *kind = tally_of(s, at);
    if (traits->label_is_among_numbers)
        return SUMMARY;
    if ((kind->n_rows == 1 || traits->label.statistic == STATISTIC_OTHER) && is_at_edge(s, at))
        return traits->agreement == AGREES_CLEARLY ? SUMMARY : DOUBTFUL;
    if (kind->n_rows == 1)
        return traits->agreement == AGREES_CLEARLY ? DOUBTFUL : DATA_WITH_NOTE;
    const bool all_agree = kind->n_agreeing == kind->n_rows;
    if (all_agree && kind->n_agreeing_clearly > 1)
        return SUMMARY;
    if (2 * kind->n_agreeing_clearly >= kind->n_rows || (all_agree && kind->n_agreeing_clearly > 0))
        return DOUBTFUL;

    /* A label that recurs over other numbers is a category, unless it is spaced as subtotals are.
     */
    return (traits->label.statistic == STATISTIC_TOTAL || all_agree) && kind->is_first_or_last &&
                   !kind->has_neighbours && 3 * kind->n_rows <= s->reader->table->n_rows
               ? DOUBTFUL
               : DATA;
}

static verdict judge(survey *s, size_t at)
{
    const row_traits *traits = &s->reader->traits[at];
    if (!traits->label.statistic)
        return DATA;
    if (is_plain(traits->label))
        return judge_plain(s, at);

    const tally *kind = tally_of(s, at);
    const bool all_agree = kind->n_agreeing == kind->n_rows;
    if (all_agree && kind->n_agreeing_clearly > 1)
        return traits->label.is_ambiguous ? DOUBTFUL : SUMMARY;
    if (kind->n_agreeing_clearly > 1 && 2 * kind->n_agreeing_clearly > kind->n_rows &&
        (traits->is_unlabelled || !traits->label.is_ambiguous))
        return DOUBTFUL;
    if (traits->agreement != AGREES_CLEARLY || !is_at_edge(s, at)) {
        /* These could be the means of groups whose rows are mixed, such as "Mean A", "Mean B". */
        const bool is_one_of_several = kind->has_neighbours && at >= s->data_end &&
                                       kind->n_rows <= s->reader->table->n_rows - s->data_end;
        return is_one_of_several && !traits->label.is_ambiguous ? DOUBTFUL : DATA;
    }
    if (traits->label_is_among_numbers)
        return SUMMARY;
    return all_agree || traits->is_unlabelled || kind->n_rows == 2 ? DOUBTFUL : DATA;
}

/* "Max" beside "Mean" is no person, if its numbers agree. Below the last data it is doubtful even
 * if they do not. */
static void judge_by_neighbours(const survey *s, verdict *verdicts)
{
    const size_t n = s->reader->table->n_rows;
    const row_traits *traits = s->reader->traits;
    for (size_t at = 1; at < n; at++) {
        if (verdicts[at - 1] != SUMMARY || verdicts[at] == SUMMARY)
            continue;
        if (traits[at].agreement == AGREES_CLEARLY && is_at_edge(s, at))
            verdicts[at] = SUMMARY;
        else if (traits[at].agreement != DISAGREES && verdicts[at] == DOUBTFUL)
            verdicts[at] = SUMMARY;
        else if (at >= s->data_end)
            verdicts[at] = DOUBTFUL;
    }
    for (size_t at = n - 1; at-- > 0;)
        if (verdicts[at + 1] == SUMMARY && verdicts[at] == DOUBTFUL &&
            traits[at].agreement == AGREES_CLEARLY)
            verdicts[at] = SUMMARY;
}

static bool fail_doubtful(reader *r, size_t at)
{
    summary_label label;
    reread_row(r, at);
    const int position = find_label(r, &label);
    if (position >= 0 && position < r->header.shape.n_cells)
        fail_at(r, sight(r, position), "seems to sum up other rows");
    else
        record_failure("%s, line %ld: the row seems to sum up other rows", r->file.name,
                       r->row.line);
    elaborate("\nIf it does, begin it with '# ' or leave it out of --lines. If it is data, %s.",
              position >= 0 ? "relabel it" : "move it up among the others");
    return false;
}

static void remove_summaries(reader *r, const verdict *verdicts)
{
    table *t = r->table;
    size_t n_kept = 0, n_removed = 0;
    for (size_t at = 0; at < t->n_rows; at++)
        n_removed += verdicts[at] == SUMMARY;
    if (n_removed == 0)
        return;

    add_note(r, "%s: left out line%s ", r->file.name, n_removed > 1 ? "s" : "");
    for (size_t at = 0; at < t->n_rows; at++) {
        const bool stays = verdicts[at] != SUMMARY;
        if (!stays && at - n_kept < MAX_LISTED)
            add_note(r, "%s%ld", at > n_kept ? ", " : "", t->lines[at]);
        for (table_column *c = t->columns; c < t->columns + t->n_columns; c++) {
            if (c->numbers)
                c->numbers[n_kept] = c->numbers[at];
            else if (c->texts && stays)
                c->texts[n_kept] = c->texts[at];
            else if (c->texts)
                free(c->texts[at]);
        }
        t->lines[n_kept] = t->lines[at];
        n_kept += stays;
    }
    if (n_removed > MAX_LISTED)
        add_note(r, " and %zu more", n_removed - MAX_LISTED);
    add_note(r, ", which sum%s up other rows\n", n_removed > 1 ? "" : "s");
    t->n_rows = n_kept;
}

static bool check_verdicts(reader *r, const verdict *verdicts)
{
    for (size_t at = 0; at < r->table->n_rows; at++) {
        if (verdicts[at] == DOUBTFUL)
            return fail_doubtful(r, at);
        if (verdicts[at] != SUMMARY && r->traits[at].is_unreadable)
            return fail_unreadable(r, at);
        if (verdicts[at] == DATA_WITH_NOTE)
            add_note(r,
                     "%s: line %ld has the label of a summary but not its numbers, so it is "
                     "read as data\n",
                     r->file.name, r->table->lines[at]);
    }
    return true;
}

static void judge_all(reader *r, verdict *verdicts)
{
    survey s = {.reader = r};
    find_agreements(r);
    count_labels(&s);
    for (size_t at = 0; at < r->table->n_rows; at++)
        verdicts[at] = judge(&s, at);
    judge_by_neighbours(&s, verdicts);
}

bool leave_out_summaries(reader *r)
{
    const size_t n = r->table->n_rows;
    verdict *verdicts = allocate(n, sizeof *verdicts);
    find_unlabelled(r);
    size_t n_labelled = 0;
    for (size_t at = 0; at < n; at++)
        n_labelled += r->traits[at].label.statistic != STATISTIC_NONE;

    /* If every row is a statistic, the statistics are the data. */
    if (n_labelled > 0 && n_labelled < n) {
        judge_all(r, verdicts);

        /* Data that agreed by chance was missing from the statistics, and split their groups. */
        for (size_t at = 1; at < n - 1; at++)
            r->traits[at].is_data = verdicts[at] == DATA && !is_plain(r->traits[at].label);
        judge_all(r, verdicts);
    }
    if (verdicts[n - 1] == DATA && ends_in_exact_sum(r->table))
        verdicts[n - 1] = DOUBTFUL;

    const bool ok = check_verdicts(r, verdicts);
    if (ok)
        remove_summaries(r, verdicts);
    free(verdicts);
    return ok;
}
