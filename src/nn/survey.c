#include "src/nn/survey.h"

#include "src/base/base.h"
#include "src/base/integers.h"
#include "src/runtime/call/formula.h"
#include "src/team/team.h"

#include <fusegrad/structure.h>

#include <float.h>
#include <math.h>
#include <string.h>

static const char CALL[] = "a sum of the batches' weights";

/* A row's columns. The last four are two ranges over the batches: of this mean's weight, and of the
 * number of samples, each divided by the first mean's weight. */
enum {
    SUM,
    WEIGHT,
    WEIGHT_RATIOS,
    SAMPLE_RATIOS = WEIGHT_RATIOS + 2,
    N_COLUMNS = SAMPLE_RATIOS + 2
};

fg_status fg_survey_create(fg_survey *survey, fg_device *device)
{
    return fg_table_create(&survey->means, device, N_COLUMNS);
}

void fg_survey_free(fg_survey *survey)
{
    fg_table_free(&survey->means);
    fg_free(survey->wholes.at);
    fg_free(survey->sums.at);
}

void fg_survey_begin(fg_survey *survey)
{
    survey->means.n_rows = survey->wholes.count = 0;
    for (int i = 0; i < FG_SEEN_KINDS; i++)
        survey->seen[i] = i < FG_SEEN_COMPOUND ? INT32_MIN : 0;
}

/* Batches */

static void widen(fg_expr range[2], fg_expr keeps, fg_expr counts, fg_expr amount, fg_expr first)
{
    const fg_expr ratio = fg_where(fg_eq(first, 0), INFINITY, fg_div(amount, first));
    range[0] = fg_min(fg_where(keeps, range[0], INFINITY), fg_where(counts, ratio, INFINITY));
    range[1] = fg_max(fg_where(keeps, range[1], -INFINITY), fg_where(counts, ratio, -INFINITY));
}

/* Where both weights are 0, any ratio holds. But the rest of a loss counts even then. */
static fg_expr with_batch(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr keeps = in[1], value = in[2], has_rest = in[7], samples = in[8];
    const fg_expr weight = fg_div(in[3], in[4]), first = fg_div(in[5], in[6]);
    const fg_expr has_ratio = fg_or(has_rest, fg_or(fg_ne(weight, 0), fg_ne(first, 0)));
    fg_expr row[N_COLUMNS];
    fg_unpack(in[0], N_COLUMNS, row);
    row[SUM] = fg_fma(value, fg_where(fg_eq(weight, 0), 1, weight), fg_where(keeps, row[SUM], 0));
    row[WEIGHT] = fg_add(weight, fg_where(keeps, row[WEIGHT], 0));
    widen(row + WEIGHT_RATIOS, keeps, has_ratio, weight, first);
    widen(row + SAMPLE_RATIOS, keeps, fg_gt(samples, 0), samples, first);
    return fg_pack(N_COLUMNS, row);
}

static fg_status add_to_row(fg_table *table, int row, const fg_terms *terms, int64_t samples)
{
    static fg_formula formula = {9, 1, with_batch};
    fg_tensor sums, value, own[2], first[2];
    FG_TRY(fg_table_make_room(table, row + 1));
    FG_TRY(fg_table_row(&sums, table, row));
    FG_TRY(fg_as_scalar(&value, terms->means.at[row].value));
    FG_TRY(fg_as_sum_and_unit(own, terms->means.at[row].weights));
    FG_TRY(fg_as_sum_and_unit(first, terms->means.at[0].weights));
    fg_tensor *const inputs[] = {&sums,
                                 FG_NUMBER(table->n_rows > row),
                                 &value,
                                 &own[0],
                                 &own[1],
                                 &first[0],
                                 &first[1],
                                 FG_NUMBER(terms->rest != FG_NO_REST),
                                 FG_NUMBER((double)samples)};
    return fg_table_note_write(table, row, fg_formula_map(&formula, inputs, inputs, NULL));
}

static void see(fg_survey *survey, int kind, int64_t value)
{
    survey->seen[kind] = fg_greatest(survey->seen[kind], value);
}

/* Rounding to f32 lets coefficients agree that differ only in their last bits. One that overflows
 * spoils the result however the batches are joined, and is left to the loss scaler. */
static void see_coefficients(fg_survey *survey, const fg_terms *terms)
{
    uint64_t hash = 0;
    for (int i = 0; i < terms->terms.count; i++) {
        const float coefficient = (float)terms->terms.at[i].coefficient;
        uint32_t bits;
        if (!isfinite(coefficient))
            return;
        memcpy(&bits, &coefficient, sizeof bits);
        hash = fg_mix(hash + bits);
    }
    see(survey, FG_SEEN_COEFFICIENTS, (int64_t)(hash & INT32_MAX));
    see(survey, FG_SEEN_MINUS_COEFFICIENTS, -(int64_t)(hash & INT32_MAX));
}

fg_status fg_survey_add(fg_survey *survey, const fg_terms *terms, int64_t samples)
{
    const int count = terms->means.count;
    see(survey, FG_SEEN_MEANS, count);
    see(survey, FG_SEEN_MINUS_MEANS, -count);
    if (count == 0)
        return FG_OK;
    see_coefficients(survey, terms);
    see(survey, FG_SEEN_COMPOUND, count > 1 || terms->rest != FG_NO_REST);
    see(survey, FG_SEEN_REST_OF_DATA, terms->rest == FG_REST_OF_DATA);
    see(survey, FG_SEEN_NONLINEAR, terms->is_nonlinear);
    see(survey, FG_SEEN_ENTANGLED, terms->is_entangled);
    for (int i = 0; i < count; i++) {
        const fg_weighted_mean *mean = &terms->means.at[i];
        if (i == survey->wholes.count)
            FG_TRY(FG_APPEND(survey->wholes, (fg_whole_mean){mean->place}));
        see(survey, FG_SEEN_MISPLACED, mean->place != survey->wholes.at[i].place);
        see(survey, FG_SEEN_MOVING, mean->weights_move);
        FG_TRY(add_to_row(&survey->means, i, terms, samples));
    }
    return FG_OK;
}

/* Conclusions */

static bool coefficients_differ(const int64_t *seen)
{
    return seen[FG_SEEN_COEFFICIENTS] > -seen[FG_SEEN_MINUS_COEFFICIENTS];
}

/* Values need no second pass for a sum of means, since each term has a running loss of its own. */
static bool is_in_doubt(const int64_t *seen, bool is_for_gradients)
{
    return seen[FG_SEEN_NONLINEAR] || coefficients_differ(seen) ||
           (is_for_gradients && (seen[FG_SEEN_COMPOUND] || seen[FG_SEEN_MOVING]));
}

fg_status fg_survey_read(fg_survey *survey, const fg_team *team, bool is_for_gradients)
{
    return team || is_in_doubt(survey->seen, is_for_gradients) ? fg_table_read(&survey->means, 1)
                                                               : FG_OK;
}

static fg_status refuse(const char *cause, const char *remedy)
{
    return FG_FAIL(FG_ERR_ARGUMENT, "%s, so the batches cannot be joined into one: %s", cause,
                   remedy);
}

/* An empty range has its ends crossed. */
static bool is_all(const double range[2], double ratio)
{
    const double slack = 16 * DBL_EPSILON * fabs(ratio);
    return range[0] > range[1] || (range[0] >= ratio - slack && range[1] <= ratio + slack);
}

/* Fills in the wholes, and counts the rows of all ranks that are out of proportion. The samples
 * must be in proportion too, unless `samples` is 0. */
static fg_status find_wholes(double *n_uneven, fg_survey *survey, fg_team *team, int count,
                             int64_t samples)
{
    FG_TRY(fg_team_vote(team, CALL, FG_MAKE_ROOM(survey->sums, (int64_t)count * N_COLUMNS)));
    double *sums = survey->sums.at;
    const size_t row_bytes = N_COLUMNS * sizeof *sums;
    memset(sums, 0, (size_t)count * row_bytes);
    memcpy(sums, survey->means.copy.at, (size_t)survey->means.n_rows * row_bytes);
    FG_TRY(fg_team_add_up(team, (int64_t)count * N_COLUMNS, sums));

    *n_uneven = 0;
    for (int i = 0; i < survey->wholes.count; i++) {
        const double *row = sums + (ptrdiff_t)i * N_COLUMNS;
        const double *own = survey->means.copy.at + (ptrdiff_t)i * N_COLUMNS;
        survey->wholes.at[i].weight = row[WEIGHT];
        survey->wholes.at[i].value = row[SUM] / (row[WEIGHT] != 0 ? row[WEIGHT] : 1);
        *n_uneven += !is_all(own + WEIGHT_RATIOS, row[WEIGHT] / sums[WEIGHT]) ||
                     (samples && !is_all(own + SAMPLE_RATIOS, (double)samples / sums[WEIGHT]));
    }
    return fg_team_add_up(team, 1, n_uneven);
}

fg_status fg_survey_conclude(fg_findings *out, fg_survey *survey, fg_team *team, int64_t samples,
                             bool is_for_gradients, const char *remedy)
{
    int64_t *seen = survey->seen;
    FG_TRY(fg_team_find_greatest(team, FG_SEEN_KINDS, seen));
    *out = (fg_findings){.is_weighted = seen[FG_SEEN_MEANS] > 0};
    if (!out->is_weighted)
        return FG_OK;
    if (seen[FG_SEEN_MEANS] != -seen[FG_SEEN_MINUS_MEANS])
        return refuse("the loss has more weighted means in some batches than in others", remedy);

    /* A process on its own has the whole weight, and may not have read how much that is. */
    out->weight = out->own_weight = team ? survey->means.copy.at[WEIGHT] : 1;
    FG_TRY(fg_team_add_up(team, 1, &out->weight));
    if (!is_in_doubt(seen, is_for_gradients))
        return FG_OK;

    /* A second pass cannot mend these two, so they need weights in proportion to the samples. */
    const char *obstacle =
        seen[FG_SEEN_ENTANGLED]
            ? "the loss joins a weighted mean to other values of the batch, and not as a sum with "
              "constant factors"
        : coefficients_differ(seen)
            ? "the loss scales a weighted mean by a number that differs between batches"
            : NULL;
    double n_uneven;
    FG_TRY(find_wholes(&n_uneven, survey, team, (int)seen[FG_SEEN_MEANS],
                       obstacle || seen[FG_SEEN_REST_OF_DATA] ? samples : 0));
    const bool is_uneven = n_uneven > 0 || seen[FG_SEEN_MOVING];
    if (obstacle && is_uneven)
        return refuse(obstacle, remedy);
    out->needs_second_pass = is_uneven || (seen[FG_SEEN_NONLINEAR] && !seen[FG_SEEN_ENTANGLED]);
    return out->needs_second_pass && seen[FG_SEEN_MISPLACED]
               ? refuse("the loss's weighted means have different divisors, and it computes others "
                        "before them in only some batches",
                        remedy)
               : FG_OK;
}
