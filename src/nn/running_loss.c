#include "src/nn/running_loss.h"

#include "src/base/integers.h"
#include "src/runtime/call/fault_stamp.h"
#include "src/runtime/call/formula.h"
#include "src/runtime/device/fault.h"
#include "src/team/team.h"

#include <fusegrad/structure.h>

#include <math.h>

/* One launch takes a term out of the rest and adds it to its own row. The first also adds the loss
 * to the rest, and so is the only one that most losses need. */
/* clang-format off */
enum {
    REST, ROW, MARK, N_OUTPUTS,
    KEEPS_REST = N_OUTPUTS, KEEPS_ROW, HAS_REST, SAMPLES, IS_FIRST, LOSS,
    HAS_TERM, VALUE, COEFFICIENT, IS_MEAN, WEIGHT_SUM, WEIGHT_UNIT,
    FAULTS, MOST_FAULTS, ATTEMPT, N_INPUTS = ATTEMPT + FG_MARK_LENGTH,
};
/* clang-format on */

static fg_expr added_to(fg_expr row, fg_expr keeps, fg_expr is_sound, const fg_expr *addends)
{
    fg_expr sums[FG_LOSS_COLUMNS];
    fg_unpack(row, FG_LOSS_COLUMNS, sums);
    for (int i = 0; i < FG_LOSS_COLUMNS; i++)
        sums[i] = fg_add(fg_where(keeps, sums[i], 0), fg_where(is_sound, addends[i], 0));
    return fg_pack(FG_LOSS_COLUMNS, sums);
}

static void add_term(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr is_sound = fg_le(in[FAULTS], in[MOST_FAULTS]);
    const fg_expr term = fg_mul(in[VALUE], in[COEFFICIENT]);
    const fg_expr is_finite = fg_lt(fg_abs(term), INFINITY);
    const fg_expr rest = fg_sub(fg_where(in[IS_FIRST], in[LOSS], 0), fg_where(is_finite, term, 0));
    const fg_expr samples = fg_where(in[IS_FIRST], in[SAMPLES], 0);
    out[REST] = added_to(
        in[REST], in[KEEPS_REST], is_sound,
        (fg_expr[]){fg_where(in[HAS_REST], fg_mul(rest, in[SAMPLES]), 0), samples, samples});

    /* A mean whose weights add up to 0 is its plain sum. Any other such term is left out if it is
     * not finite, and otherwise gets a weight so small that it counts only among others like it. */
    const fg_expr given = fg_div(in[WEIGHT_SUM], in[WEIGHT_UNIT]);
    const fg_expr token = fg_where(in[IS_MEAN], 0, fg_mul(in[SAMPLES], 0x1p-500));
    const fg_expr weight = fg_where(fg_eq(given, 0), fg_where(is_finite, token, 0), given);
    const fg_expr sum =
        fg_where(fg_eq(weight, 0), fg_where(in[IS_MEAN], term, 0), fg_mul(term, weight));
    out[ROW] = added_to(in[ROW], in[KEEPS_ROW], fg_and(is_sound, in[HAS_TERM]),
                        (fg_expr[]){sum, weight, in[SAMPLES]});
    out[MARK] = fg_mark_attempt(in[MARK], is_sound, in + ATTEMPT);
}

static double most_faults(const fg_recovery *recovery)
{
    return recovery->is_training ? (double)recovery->faults : INFINITY;
}

/* A loss with no terms has a NULL `term`. */
static fg_status launch(fg_table *loss, const fg_terms *terms, const fg_term *term, int64_t samples,
                        const fg_recovery *recovery)
{
    static fg_formula formula = {N_INPUTS, N_OUTPUTS, .many = add_term};
    const int row = term ? 1 + (int)(term - terms->terms.at) : 1;
    const fg_attempt *now = &recovery->attempt;
    fg_tensor rest, own, whole, value, weights[2], faults;
    FG_TRY(fg_table_row(&rest, loss, 0));
    FG_TRY(fg_table_row(&own, loss, row));
    FG_TRY(fg_as_scalar(&whole, terms->loss));
    FG_TRY(fg_as_scalar(&value, term ? term->value : FG_NUMBER(0)));
    FG_TRY(fg_as_sum_and_unit(weights, term ? term->weights : FG_NUMBER(0)));
    FG_TRY(fg_fault_counter(&faults, rest.device));
    fg_tensor *const inputs[N_INPUTS] = {
        [REST] = &rest,
        [ROW] = &own,
        [MARK] = recovery->mark,
        [KEEPS_REST] = FG_NUMBER(loss->n_rows > 0),
        [KEEPS_ROW] = FG_NUMBER(loss->n_rows > row),
        [HAS_REST] = FG_NUMBER(terms->rest != FG_NO_REST),
        [SAMPLES] = FG_NUMBER((double)samples),
        [IS_FIRST] = FG_NUMBER(row == 1),
        [LOSS] = &whole,
        [HAS_TERM] = FG_NUMBER(term != NULL),
        [VALUE] = &value,
        [COEFFICIENT] = FG_NUMBER(term ? term->coefficient : 0),
        [IS_MEAN] = FG_NUMBER(term && term->is_mean),
        [WEIGHT_SUM] = &weights[0],
        [WEIGHT_UNIT] = &weights[1],
        [FAULTS] = &faults,
        [MOST_FAULTS] = FG_NUMBER(most_faults(recovery)),
        [ATTEMPT + FG_MARK_END] = FG_NUMBER((double)now->batch + 1),
        [ATTEMPT + FG_MARK_FIRST] = FG_NUMBER((double)now->first),
        [ATTEMPT + FG_MARK_STEPS] = FG_NUMBER((double)now->steps),
    };
    return fg_table_note_write(loss, term ? row : 0,
                               fg_formula_map(&formula, inputs, inputs, NULL));
}

fg_status fg_running_loss_add(fg_table *loss, const fg_terms *terms, int64_t samples,
                              const fg_recovery *recovery)
{
    FG_TRY(fg_table_make_room(loss, 1 + terms->terms.count));
    for (int i = 0; i < terms->terms.count; i++)
        FG_TRY(launch(loss, terms, &terms->terms.at[i], samples, recovery));
    return terms->terms.count ? FG_OK : launch(loss, terms, NULL, samples, recovery);
}

FG_CALLBACK(merged, fg_add(fg_where(in[1], in[0], 0), fg_where(fg_le(in[3], in[4]), in[2], 0)))

fg_status fg_running_loss_merge(fg_table *loss, const fg_table *part, const fg_recovery *recovery)
{
    static fg_formula formula = {5, 1, merged};
    FG_TRY(fg_table_make_room(loss, part->n_rows));
    for (int row = 0; row < part->n_rows; row++) {
        fg_tensor sums, addends, faults;
        FG_TRY(fg_table_row(&sums, loss, row));
        FG_TRY(fg_table_row(&addends, part, row));
        FG_TRY(fg_fault_counter(&faults, sums.device));
        fg_tensor *const inputs[] = {&sums, FG_NUMBER(loss->n_rows > row), &addends, &faults,
                                     FG_NUMBER(most_faults(recovery))};
        FG_TRY(fg_table_note_write(loss, row, fg_formula_map(&formula, inputs, inputs, NULL)));
    }
    return FG_OK;
}

/* A term that only some batches had, as after a warm-up, counts for their samples alone. */
double fg_running_loss_sum(const fg_table *loss, int n_rows)
{
    const double *row = loss->copy.at;
    double sum = n_rows ? row[FG_LOSS_SUM] : 0;
    for (int i = 1; i < n_rows; i++) {
        row += FG_LOSS_COLUMNS;
        const double divisor = row[FG_LOSS_WEIGHT] != 0 ? row[FG_LOSS_WEIGHT] : 1;
        sum += row[FG_LOSS_SUM] / divisor * row[FG_LOSS_SAMPLES];
    }
    return sum;
}

fg_status fg_running_loss_pool(double *value, fg_table *loss, fg_team *team, const char *call,
                               fg_status status)
{
    int64_t most_rows = loss->n_rows;
    FG_TRY(fg_team_vote(team, call, status));
    FG_TRY(fg_team_find_greatest(team, 1, &most_rows));
    const int n_rows = (int)fg_greatest(most_rows, 1);
    FG_TRY(fg_team_vote(team, call, fg_table_read(loss, n_rows)));
    FG_TRY(fg_team_add_up(team, (int64_t)n_rows * FG_LOSS_COLUMNS, loss->copy.at));
    const double samples = loss->copy.at[FG_LOSS_SAMPLES];
    *value = samples > 0 ? fg_running_loss_sum(loss, n_rows) / samples : NAN;
    if (!team)
        return FG_OK;
    return fg_team_vote(team, call, fg_table_write(loss, fg_team_rank(team) == 0 ? n_rows : 0));
}
