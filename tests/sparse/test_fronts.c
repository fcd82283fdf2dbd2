/* The fronts alone, since in a whole solve refinement or KLU would hide their mistakes. */
#include "matrices.h"

#include "src/sparse/fronts.h"

enum { MOST_ROWS = 150 };

static const fg_pivot_limits LIMITS = {1e-6, 1e6, 0.01};

typedef struct system_by_rows {
    int32_t n, starts[MOST_ROWS + 1], columns[MOST_ROWS * MOST_ROWS];
    int32_t pivot_rows[MOST_ROWS], pivot_columns[MOST_ROWS];
    double values[MOST_ROWS * MOST_ROWS];
} system_by_rows;

static void shuffle(int32_t *order, int n, uint64_t *state)
{
    for (int i = 0; i < n; i++) {
        const int other = random_below(state, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

/* Its pivots lie anywhere, and outweigh the rest of their rows. */
static void make_system(system_by_rows *s, int n, double density, uint64_t *state)
{
    int32_t pivot_of_row[MOST_ROWS];
    s->n = n;
    shuffle(s->pivot_rows, n, state);
    shuffle(s->pivot_columns, n, state);
    for (int k = 0; k < n; k++)
        pivot_of_row[s->pivot_rows[k]] = s->pivot_columns[k];
    for (int row = 0, count = 0; row < n; s->starts[++row] = count) {
        for (int column = 0; column < n; column++) {
            if (column != pivot_of_row[row] && random_between(state, 0, 1) >= density)
                continue;
            s->columns[count] = column;
            s->values[count++] = random_between(state, -1, 1) + n * (column == pivot_of_row[row]);
        }
    }
}

static fg_fronts *plan_for(const system_by_rows *s, double most_entries)
{
    return MAKE(fg_fronts, fg_fronts_plan(&made, s->n, s->starts, s->columns, s->pivot_rows,
                                          s->pivot_columns, most_entries));
}

static void assert_inverts(fg_ldu *ldu, const system_by_rows *s, bool is_transposed)
{
    double x[MOST_ROWS] = {0};
    for (int row = 0; row < s->n; row++) {
        for (int k = s->starts[row]; k < s->starts[row + 1]; k++)
            x[is_transposed ? s->columns[k] : row] +=
                s->values[k] * (2 + sin(is_transposed ? row : s->columns[k]));
    }
    fg_ldu_solve(ldu, is_transposed, x);
    for (int i = 0; i < s->n; i++)
        ASSERT_CLOSE(x[i], 2 + sin(i), 1e-14);
}

static system_by_rows subject;

START_TEST(any_pattern_and_order_is_solved_without_refinement)
{
    static const double densities[] = {0, 0.005, 0.02, 0.1, 1};
    uint64_t state = 5;
    for (int n = 1; n <= MOST_ROWS; n += 1 + n / 8) {
        fg_ldu *ldu = NULL;
        make_system(&subject, n, densities[_i], &state);
        fg_fronts *plan = plan_for(&subject, INFINITY);
        for (int round = 0; round < 2; round++) {
            subject.values[0] *= 1.25;
            ASSERT_OK(fg_ldu_renew(&ldu, plan, subject.values, LIMITS));
            ck_assert_ptr_nonnull(ldu);
            assert_inverts(ldu, &subject, false);
            assert_inverts(ldu, &subject, true);
        }
        fg_ldu_free(ldu);
        fg_fronts_free(plan);
    }
}
END_TEST

START_TEST(too_much_fill_and_unfit_pivots_are_left_to_others)
{
    static const double values[][4] = {{0, 1, 1, 1},   {0.009, 1, 1, 1}, {1, 1, 1, 1},
                                       {1, 1, 1, 2e6}, {1, 1, 1, NAN},   {0.011, 1, 1, 1}};
    subject = (system_by_rows){2, {0, 2, 4}, {0, 1, 0, 1}, {0, 1}, {0, 1}};
    ck_assert_ptr_null(plan_for(&subject, 0));
    fg_fronts *plan = plan_for(&subject, 1);
    fg_ldu *ldu = NULL;
    for (int i = 0; i < COUNT(values); i++) {
        ASSERT_OK(fg_ldu_renew(&ldu, plan, values[i], LIMITS));
        ck_assert_int_eq(ldu != NULL, i == COUNT(values) - 1);
    }
    fg_ldu_free(ldu);
    fg_fronts_free(plan);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, any_pattern_and_order_is_solved_without_refinement, 0, 5);
    tcase_add_test(tests, too_much_fill_and_unfit_pivots_are_left_to_others);
}
