/* Exports with tables and rows, called as docs/interop.md says and compared with `interp`. */
#include "tests/interop/examples.h"

enum { COLUMNS = 5, ENTRIES = 7 };

static fg_expr lookup(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr i = in[0], j = in[1], grid = in[2], curve = in[3], a = in[4], x = in[5];
    const fg_expr cell = fg_take(fg_take(grid, i), j), noise = fg_uniform(3, fg_index(x));
    const fg_expr along = fg_mul(fg_take_linear(curve, fg_add(x, 3)), fg_take(curve, i));
    return fg_square(
        fg_add(fg_mul(fg_at(cell, 0), fg_mul(a, noise)), fg_mul(fg_at(cell, 1), along)));
}

static fg_expr cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr label = in[0], logits = fg_add(fg_mul(in[1], in[2]), in[3]);
    return fg_weighted(fg_sub(fg_row_logsumexp(logits), fg_row_pick(logits, label)), in[4]);
}

/* Its loss has a term for each item, and so has its index. */
static fg_expr normalized(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = fg_at(in[1], 0), y = fg_at(in[1], 1), centred = fg_sub(x, fg_row_mean(x));
    const fg_expr unit = fg_mul(centred, fg_rsqrt(fg_add(fg_row_mean(fg_square(centred)), in[3])));
    const fg_expr place = fg_add(fg_int_mod(fg_index(x), 3), fg_column(x));
    return fg_square(fg_sub(fg_mul(unit, fg_take(in[2], in[0])), fg_add(fg_row_max(y), place)));
}

static fg_expr embedding(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr u = fg_take(in[2], in[0]), v = fg_take(in[2], in[1]);
    const fg_expr dot = fg_row_sum(fg_mul(fg_at(u, 0), fg_at(v, 1)));
    return fg_square(fg_sub(fg_add(dot, fg_take(in[3], in[0])), in[4]));
}

static fg_expr taken_if_positive(const fg_expr *in, void *user)
{
    (void)user;
    return fg_where(fg_gt(in[2], 0), fg_take(in[1], in[0]), in[2]);
}

static const example EXAMPLES[] = {
    {lookup,
     FG_MEAN,
     0,
     6,
     {{FG_INPUT_I32, {1, {N}}, ENTRIES},
      {0, {1, {N}}, 3},
      {GRAD, {3, {ENTRIES, 3, 2}}, .taken = 2},
      {GRAD, {1, {ENTRIES}}, .taken = 1},
      {SHARED},
      {GRAD, {1, {N}}}}},
    {cross_entropy,
     FG_SUM,
     COLUMNS,
     5,
     {{FG_INPUT_I64, {1, {N}}, COLUMNS},
      {GRAD, {2, {N, COLUMNS}}},
      {SHARED},
      {PER_COLUMN, {1, {COLUMNS}}},
      {PER_ROW, {1, {N}}}}},
    {normalized,
     FG_MEAN,
     COLUMNS,
     4,
     {{FG_INPUT_I32, {2, {N, COLUMNS}}, ENTRIES},
      {GRAD, {3, {N, COLUMNS, 2}}},
      {GRAD, {1, {ENTRIES}}, .taken = 1},
      {PER_ROW, {2, {N, 1}}, 3}}},
    {embedding,
     FG_MEAN,
     COLUMNS,
     5,
     {{0, {1, {N}}, ENTRIES},
      {FG_INPUT_I64, {1, {N}}, ENTRIES},
      {PER_COLUMN, {3, {ENTRIES, COLUMNS, 2}}, .taken = 1},
      {GRAD, {1, {ENTRIES}}, .taken = 1},
      {PER_ROW, {1, {N}}}}},
};

START_TEST(exported_c_gives_the_interpreters_results)
{
    check_in_c(&EXAMPLES[_i]);
}
END_TEST

/* Each run compiles, so the examples take turns at the types, and the last has bad indices. */
START_TEST(exported_cuda_gives_the_interpreters_results)
{
    const bool spoils = _i == COUNT(EXAMPLES);
    check_in_cuda(&EXAMPLES[_i % COUNT(EXAMPLES)], _i % 2 || spoils ? FG_F32 : FG_F64, spoils);
}
END_TEST

START_TEST(a_sample_adds_to_a_table_and_never_leaves_it)
{
    typedef double sample(double, const double *, size_t, double, double *, double, double *,
                          unsigned long long *);
    exported code = export_as("c", traced(taken_if_positive, 3, NULL),
                              (const unsigned[]){0, GRAD, GRAD}, FG_F64, FG_SUM);
    sample *f = (sample *)load_c(&code, "", "loss_sample");
    double slope, sums[] = {10, 20};
    unsigned long long bad = 0;
    ASSERT_CLOSE(f(1, VALUES(3, 4), 2, 1, &slope, 0.5, sums, &bad), 4, 0);
    ASSERT_CLOSE(f(1, VALUES(3, 4), 2, 1, NULL, 1, NULL, NULL), 4, 0);

    /* An index in a branch that is not taken is never bad, even if the table is empty. */
    ASSERT_CLOSE(f(9, NULL, 0, -2, &slope, 1, sums + 2, &bad), -2, 0);
    ck_assert(slope == 1 && bad == 0);

    ASSERT_CLOSE(f(0, NULL, 0, 1, &slope, 1, sums + 2, &bad), NAN, 0);
    ASSERT_CLOSE(f(0.5, VALUES(3, 4), 2, 1, &slope, 1, sums, &bad), NAN, 0);
    ASSERT_CLOSE(f(2, VALUES(3, 4), 2, 1, &slope, 1, sums, NULL), NAN, 0);
    ck_assert(slope == 0 && bad == 2 && sums[0] == 10 && sums[1] == 20.5);
    free_exported(&code);
}
END_TEST

static fg_expr sum_of_first(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(fg_where(fg_lt(fg_column(in[1]), in[0]), in[1], 0));
}

START_TEST(a_length_that_is_compared_with_the_column_is_per_row)
{
    typedef double sum(size_t, size_t, const int *, const double *);
    exported code = export_as("c", traced(sum_of_first, 2, NULL),
                              (const unsigned[]){FG_INPUT_I32, 0}, FG_F64, FG_SUM);
    sum *f = (sum *)load_c(&code, "", "loss_sum");
    ASSERT_CLOSE(f(2, 3, (const int[]){1, 2, 0, 0, 0, 0}, VALUES(1, 2, 4, 8, 16, 32)), 25, 0);
    free_exported(&code);
}
END_TEST

static fg_expr sum_beyond_column(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(fg_where(fg_lt(fg_column(in[0]), in[0]), in[0], 0));
}

START_TEST(a_flag_says_that_a_compared_input_is_per_item)
{
    typedef double sum(size_t, size_t, const double *);
    exported code = export_as("c", traced(sum_beyond_column, 1, NULL),
                              (const unsigned[]){FG_INPUT_PER_ITEM}, FG_F64, FG_SUM);
    sum *f = (sum *)load_c(&code, "", "loss_sum");
    ASSERT_CLOSE(f(1, 3, VALUES(0.5, 1, 4)), 4.5, 0);
    free_exported(&code);
}
END_TEST

static fg_expr beside_its_column(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[0], fg_column(in[0]));
}

START_TEST(a_mean_over_items_is_finite_where_a_rows_sum_is_not)
{
    typedef float mean(size_t, size_t, const float *);
    exported code =
        export_as("c", traced(beside_its_column, 1, NULL), (const unsigned[]){0}, FG_F32, FG_MEAN);
    mean *f = (mean *)load_c(&code, "", "loss_mean");
    ASSERT_CLOSE(f(1, 2, (const float[]){3e38f, 3e38f}), 3e38f, 0);
    free_exported(&code);
}
END_TEST

static fg_expr packed(const fg_expr *in, void *user)
{
    (void)user;
    return fg_pack(2, in);
}

static fg_expr row_at_each_column(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], fg_column(in[1]));
}

START_TEST(what_cannot_be_exported_is_refused)
{
    static const struct {
        fg_callback *callback;
        unsigned flags[5];
        const char *message;
    } cases[] = {
        {packed, {0}, "fg_pack()"},
        {cross_entropy, {0}, "divide by the sum of the weights"},
        {taken_if_positive, {128}, "unknown flag"},
        {taken_if_positive, {FG_INPUT_I32 | FG_INPUT_I64}, "exclude each other"},
        {normalized, {SHARED | PER_ROW}, "exclude each other"},
        {taken_if_positive, {FG_INPUT_I32 | GRAD}, "gradient of an integer"},
        {taken_if_positive, {PER_ROW}, "has no rows"},
        {normalized, {0, 0, PER_ROW}, "its own table"},
        {sum_beyond_column, {0}, "needs FG_INPUT_PER_ROW or FG_INPUT_PER_ITEM"},
        {row_at_each_column, {PER_COLUMN}, "cannot change from column to column"},
    };
    char *source, *header;
    fg_export_settings settings = FG_EXPORT_INIT("loss");
    settings.reduction = FG_MEAN;
    for (int i = 0; i < COUNT(cases); i++) {
        ASSERT_FAILS(fg_export(&source, &header, traced(cases[i].callback, 5, NULL), 5,
                               cases[i].flags, &settings),
                     FG_ERR_ARGUMENT, cases[i].message);
        ck_assert(!source && !header);
    }
    settings.reduction = FG_SUM;
    ASSERT_FAILS(fg_export(&source, &header, traced(cross_entropy, 5, NULL), 5,
                           (const unsigned[5]){FG_INPUT_PER_COLUMN}, &settings),
                 FG_ERR_ARGUMENT, "is a label");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, exported_c_gives_the_interpreters_results, 0, COUNT(EXAMPLES));
    tcase_add_test(tests, a_sample_adds_to_a_table_and_never_leaves_it);
    tcase_add_test(tests, a_length_that_is_compared_with_the_column_is_per_row);
    tcase_add_test(tests, a_flag_says_that_a_compared_input_is_per_item);
    tcase_add_test(tests, a_mean_over_items_is_finite_where_a_rows_sum_is_not);
    tcase_add_test(tests, what_cannot_be_exported_is_refused);
    if (is_tested(ON_CUDA))
        tcase_add_loop_test(tests, exported_cuda_gives_the_interpreters_results, 0,
                            COUNT(EXAMPLES) + 1);
}
