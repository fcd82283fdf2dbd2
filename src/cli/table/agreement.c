/* Whether the numbers of a row are the statistic that its label names, of the rows around it. */
#include "reader.h"

#include "../cli.h"
#include "sample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MEDIAN_PASSES = 16 }; /* This keeps the time linear if many rows are labelled so. */

/* A walk over the rows in one direction, which gathers those that are data. */
typedef struct scan {
    const table *table;
    sample *all, *group; /* One for each column. A group begins after a summary or a blank row. */
    size_t *members, n_members, group_start;
    size_t median_budget;
} scan;

static bool is_median(scan *s, const double *numbers, size_t first, double value, double tolerance)
{
    if (s->n_members - first > s->median_budget)
        return false;
    s->median_budget -= s->n_members - first;

    size_t n = 0, n_below = 0, n_above = 0;
    double below = -INFINITY, above = INFINITY;
    for (size_t i = first; i < s->n_members; i++) {
        const double x = numbers[s->members[i]];
        n += !isnan(x);
        n_below += x < value - tolerance;
        n_above += x > value + tolerance;
        below = x < value - tolerance ? fmax(below, x) : below;
        above = x > value + tolerance ? fmin(above, x) : above;
    }
    if (2 * n_below == n && 2 * n_above == n)
        return fabs(value - (below + above) / 2) <= tolerance + 1e-9 * fabs(value);
    return 2 * n_below <= n && 2 * n_above <= n;
}

/* One column bears out a plain label, since a spreadsheet often sums only some. Any other label
 * needs them all. Small whole numbers must be exact, or chance would often agree. */
static agreement compare(scan *s, const sample *samples, size_t first, size_t at,
                         summary_label label)
{
    const bool combines = label.statistic == STATISTIC_TOTAL || label.statistic == STATISTIC_MEAN;
    bool is_evidence = false;
    int n_tried = 0, n_agreeing = 0;
    for (int i = 0; i < s->table->n_columns; i++) {
        const double *numbers = s->table->columns[i].numbers;
        if (!numbers || !isfinite(numbers[at]))
            continue;
        const double value = numbers[at];
        const bool is_exact = value == floor(value) && fabs(value) < (label.is_whole ? 10 : 100);
        const double tolerance = is_exact ? 0 : rounding_error(value);
        n_tried++;
        const sample *rows = &samples[i];
        if (label.statistic == STATISTIC_MEDIAN
                ? is_median(s, numbers, first, value, tolerance)
                : sample_has(rows, label.statistic, value, tolerance)) {
            n_agreeing++;
            is_evidence |=
                rows->count > 1 && !(combines && (value == rows->least || value == rows->most));
        } else if (is_exact && is_plain(label)) {
            n_agreeing += sample_has(rows, label.statistic, value, rounding_error(value));
        }
    }
    if (n_agreeing == 0 || (!is_plain(label) && n_agreeing < n_tried))
        return DISAGREES;
    return is_evidence ? AGREES_CLEARLY : AGREES_TRIVIALLY;
}

static agreement agreement_of(scan *s, size_t at, summary_label label)
{
    if (s->n_members == 0)
        return DISAGREES;
    const agreement in_group = compare(s, s->group, s->group_start, at, label);
    if (in_group == AGREES_CLEARLY || s->group_start == 0)
        return in_group;
    return compare(s, s->all, 0, at, label) == AGREES_CLEARLY ? AGREES_CLEARLY : in_group;
}

static void add_member(scan *s, size_t at, bool begins_group)
{
    if (begins_group) {
        memset(s->group, 0, (size_t)s->table->n_columns * sizeof *s->group);
        s->group_start = s->n_members;
    }
    s->members[s->n_members++] = at;
    for (int i = 0; i < s->table->n_columns; i++) {
        if (s->table->columns[i].numbers) {
            sample_add(&s->all[i], s->table->columns[i].numbers[at]);
            sample_add(&s->group[i], s->table->columns[i].numbers[at]);
        }
    }
}

static void walk(reader *r, bool downward)
{
    const table *t = r->table;
    scan s = {.table = t,
              .all = allocate((size_t)t->n_columns, sizeof(sample)),
              .group = allocate((size_t)t->n_columns, sizeof(sample)),
              .members = allocate(t->n_rows, sizeof(size_t)),
              .median_budget = MAX_MEDIAN_PASSES * t->n_rows * (size_t)t->n_columns};
    bool group_has_ended = false;
    for (size_t i = 0; i < t->n_rows; i++) {
        const size_t at = downward ? i : t->n_rows - 1 - i;
        row_traits *traits = &r->traits[at];
        group_has_ended |= i > 0 && r->traits[downward ? at : at + 1].is_below_blank;
        if (traits->label.statistic && !traits->is_data && traits->agreement != AGREES_CLEARLY) {
            const agreement found = agreement_of(&s, at, traits->label);
            traits->agreement = found > traits->agreement ? found : traits->agreement;
        }
        const bool is_summary =
            !traits->is_data && (is_plain(traits->label) || traits->agreement != DISAGREES);
        if (!is_summary)
            add_member(&s, at, group_has_ended);
        group_has_ended = is_summary;
    }
    free(s.all);
    free(s.group);
    free(s.members);
}

void find_agreements(reader *r)
{
    for (size_t at = 0; at < r->table->n_rows; at++)
        if (!is_plain(r->traits[at].label))
            r->traits[at].agreement = DISAGREES;
    walk(r, true);
    walk(r, false);
}

bool ends_in_exact_sum(const table *t)
{
    enum { MIN_TERMS = 4, MIN_DIGITS = 4 };
    const size_t last = t->n_rows - 1;
    if (last < MIN_TERMS)
        return false;

    int n_digits = 0;
    double previous_ratio = NAN;
    for (int i = 0; i < t->n_columns; i++) {
        const double *numbers = t->columns[i].numbers;
        if (!numbers)
            continue;
        double sum = 0;
        int n_terms = 0;
        for (size_t at = 0; at < last; at++) {
            sum += numbers[at];
            n_terms += n_terms < MIN_TERMS && numbers[at] != 0;
        }

        /* Columns that are proportional add up together, so only one of them is evidence. */
        const double total = numbers[last], ratio = numbers[last - 1] / total;
        if (n_terms < MIN_TERMS || !isfinite(total) ||
            !(fabs(sum - total) <= 1e-12 * fabs(total)) ||
            fabs(ratio - previous_ratio) <= 1e-9 * fabs(ratio))
            return false;
        n_digits += significant_digits(total);
        previous_ratio = ratio;
    }
    return n_digits >= MIN_DIGITS;
}
