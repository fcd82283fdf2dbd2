/* What CUDA does to rows alone: it holds them in shared memory, sweeps them in batches, and sums
 * exponentials before it knows their maximum. Each is compared with the interpreter. */
#include "tests/structure/rig.h"

#include <float.h>
#include <stdlib.h>

/* Exponentials */

enum {
    RISING,
    FALLING,
    CONFIDENT,
    HUGE_AND_EQUAL,
    LOWEST,
    MOSTLY_MASKED,
    MASKED,
    WITH_INFINITY,
    WITH_NAN,
    N_PATTERNS
};

static double logit(int pattern, int64_t column, int64_t columns)
{
    const double share = (double)column / (double)columns;
    const bool is_special = column == 2 * columns / 3;
    switch (pattern) {
    case RISING:
        return 300 * share;
    case FALLING:
        return -5 * share;
    case CONFIDENT:
        return is_special ? 60.3 : share;
    case HUGE_AND_EQUAL:
        return 1e30;
    case LOWEST:
        return -FLT_MAX;
    case MOSTLY_MASKED:
        return is_special ? -1000 : -INFINITY;
    case MASKED:
        return -INFINITY;
    case WITH_INFINITY:
        return is_special ? INFINITY : share;
    default:
        return is_special ? NAN : share;
    }
}

/* The built-in form and the two that people write differ where the maximum is not finite. */
static void exp_sums(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr x = in[0], top = fg_row_max(x), term = fg_exp(fg_sub(x, top));
    out[0] = fg_sub(fg_row_logsumexp(x), top);
    out[1] = fg_row_logsumexp(x);
    out[2] = fg_row_sum(term);
    out[3] = fg_row_sum(fg_where(fg_eq(x, -INFINITY), 0, term));
}

enum { N_FORMS = 4 };

/* Gives the launches. */
static uint64_t sum_exponentials(double *results[N_FORMS], int which, int64_t columns)
{
    fg_device *device = use_device(which, 1);
    double *values = zeros(N_PATTERNS * columns);
    for (int64_t i = 0; i < N_PATTERNS * columns; i++)
        values[i] = logit((int)(i / columns), i % columns, columns);
    fg_tensor *x = tensor_of(FG_F32, SHAPE(N_PATTERNS, columns), values), *out[N_FORMS];
    for (int i = 0; i < N_FORMS; i++)
        out[i] = blank(FG_F32, SHAPE(N_PATTERNS));
    const uint64_t before = fg_device_counter(device, FG_COUNTER_LAUNCHES);
    ASSERT_OK(fg_map(traced_many(exp_sums, 1, N_FORMS, NULL), 1, &x, N_FORMS, out, NULL));
    const uint64_t launches = fg_device_counter(device, FG_COUNTER_LAUNCHES) - before;
    for (int i = 0; i < N_FORMS; i++)
        results[i] = values_of(out[i]);
    return launches;
}

/* The longest rows are split, and so take a launch for each sweep. */
START_TEST(a_maximum_and_its_exponentials_take_one_sweep)
{
    static const int64_t lengths[] = {3, 250, 9001, 70000};
    double *want[N_FORMS], *got[N_FORMS];
    sum_exponentials(want, ON_INTERP, lengths[_i]);
    ck_assert_uint_eq(sum_exponentials(got, ON_CUDA, lengths[_i]), 1);
    for (int form = 0; form < N_FORMS; form++) {
        for (int pattern = 0; pattern < N_PATTERNS; pattern++) {
            /* A sum's relative error is the absolute error of its logarithm. */
            const double size = fabs(want[form][pattern]);
            ASSERT_CLOSE(got[form][pattern], want[form][pattern],
                         4 * FLT_EPSILON / (size > 0 && size < 1 ? size : 1));
        }
    }
    ck_assert(got[0][CONFIDENT] == 0 && got[2][CONFIDENT] == 1);
}
END_TEST

/* Held rows */

/* Both sweeps read logits, pairs and a per-column input. */
static fg_expr weighted_norms(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = fg_fma(fg_at(in[1], 0), fg_at(in[1], 1), fg_mul(in[0], in[2]));
    return fg_sqrt(fg_row_sum(fg_square(x)));
}

static void differentiate_norms(fg_tensor *results[3], int which, fg_dtype dtype, int64_t rows,
                                int64_t columns)
{
    use_device(which, 1);
    fg_tensor *in[] = {random_tensor(dtype, SHAPE(rows, columns)),
                       random_tensor(FG_F32, SHAPE(rows, columns, 2)),
                       random_tensor(FG_F32, SHAPE(columns))};
    results[0] = blank(FG_F32, SHAPE(rows));
    results[1] = blank(FG_F32, SHAPE(rows, columns));
    results[2] = in[1];
    ASSERT_OK(fg_value_and_grad(traced(weighted_norms, 3, NULL), FG_PER_ITEM, 3, in, results[0],
                                LIST(results[1], results[2], NULL), NULL));
}

/* These are short, held whole and held in part, each with aligned groups and without. */
static const int64_t held_shapes[][2] = {{700, 8},   {300, 21},  {40, 4096},
                                         {40, 4099}, {9, 21000}, {9, 21003}};

static void check_held_rows(fg_dtype dtype)
{
    for (int n = 0; n < COUNT(held_shapes); n++) {
        fg_tensor *want[3], *got[3];
        differentiate_norms(want, ON_INTERP, dtype, held_shapes[n][0], held_shapes[n][1]);
        differentiate_norms(got, ON_CUDA, dtype, held_shapes[n][0], held_shapes[n][1]);
        for (int i = 0; i < 3; i++)
            ASSERT_VALUES(got[i], values_of(want[i]), 4 * FLT_EPSILON);
    }
}

START_TEST(held_rows_give_what_the_reference_gives)
{
    check_held_rows(_i ? FG_BF16 : FG_F32);
}
END_TEST

/* A real driver ignores the variable. */
START_TEST(a_card_without_asynchronous_copies_holds_rows_too)
{
    setenv("GPUSIM_DEVICES", "7.5", 1);
    check_held_rows(FG_F32);
}
END_TEST

void add_tests(TCase *tests)
{
    optimize_cuda_kernels();
    skip_unless(device_count() > ON_CUDA, "the cuda device does not open");
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, a_maximum_and_its_exponentials_take_one_sweep, 0, 4);
    tcase_add_loop_test(tests, held_rows_give_what_the_reference_gives, 0, 2);
    tcase_add_test(tests, a_card_without_asynchronous_copies_holds_rows_too);
}
