/* The passes over a call's graph, each on a small loss with and without its cause. */
#include "tests/jit/plans.h"

static fg_expr row_mean(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_mean(in[0]);
}

static fg_expr row_sum(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(in[0]);
}

static fg_expr logsumexp(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_logsumexp(in[0]);
}

START_TEST(no_composite_is_left)
{
    const census counts = lowered((loss){"softplus(x) + gelu(x)*max(x, y)", "Ii"}, 0);
    ck_assert_int_gt(counts.ops[FG_OP_WHERE], 0);
    for (int op = 0; op < FG_OP_COUNT; op++)
        ck_assert_msg(!fg_ops[op].expand || !counts.ops[op], "%s is left", fg_ops[op].name);
}
END_TEST

START_TEST(wide_integers_keep_their_digits_until_they_meet_a_real)
{
    ck_assert_int_gt(lowered((loss){"(t/1000 - 5)*x", "wi", FG_F32}, 0).kinds[FG_DOUBLE], 0);
    ck_assert_int_eq(lowered((loss){"(t/1000 - 5)*x", "ii", FG_F32}, 0).kinds[FG_DOUBLE], 0);
    ck_assert_int_eq(lowered((loss){"(t/1000 - 5)*x", "bi", FG_F32}, 0).kinds[FG_DOUBLE], 0);
}
END_TEST

START_TEST(a_difference_of_integers_is_exact)
{
    const census counts = lowered((loss){"(t - u)*x", "wwi", FG_F64}, 0);
    ck_assert_int_gt(counts.kinds[FG_INT], 2);
    ck_assert_int_eq(lowered((loss){"(t - u)*x", "iii", FG_F64}, 0).kinds[FG_INT], 0);
}
END_TEST

START_TEST(small_integers_stay_real_while_that_is_exact)
{
    const loss small = {"(a*b - 7)*x", "bbi", FG_F32}, large = {"(a*a*b*b - 7)*x", "bbi", FG_F32};
    ck_assert_int_gt(lowered(small, 0).kinds[FG_INT], 0);
    ck_assert_int_eq(lowered(small, FG_KEEP_REAL).kinds[FG_INT], 0);
    ck_assert_int_gt(lowered(large, FG_KEEP_REAL).kinds[FG_INT], 0);
}
END_TEST

START_TEST(only_a_mean_has_a_scaled_total)
{
    ck_assert_int_eq(lowered((loss){"x*y", "ii"}, 0).ops[FG_OP_SCALED_TOTAL], 0);
    ck_assert_int_eq(lowered((loss){"x*y", "ii", .is_mean = true}, 0).ops[FG_OP_SCALED_TOTAL], 1);
}
END_TEST

START_TEST(a_rows_mean_has_a_second_sum)
{
    ck_assert_int_eq(lowered((loss){.inputs = "i", .callback = row_sum}, 0).ops[FG_OP_ROW_SUM], 1);
    ck_assert_int_eq(lowered((loss){.inputs = "i", .callback = row_mean}, 0).ops[FG_OP_ROW_SUM], 2);
}
END_TEST

START_TEST(an_exponential_is_lifted_only_on_its_way_into_an_f32_total)
{
    static const struct {
        loss l;
        int lifts;
    } cases[] = {
        {{"a*exp(x)", "ii", FG_F32}, 1},
        {{"a*exp(x)", "ii", FG_F64}, 0},
        {{"a*exp(x)", "ii", FG_F32, .fast = true}, 0},
        {{"sin(exp(x))", "i", FG_F32}, 0},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        const int lifts = lowered(cases[i].l, FG_LIFT_TAILS).ops[FG_OP_SCALED_EXP];
        ck_assert_msg(lifts == cases[i].lifts, "case %d has %d lifts", i, lifts);
    }
}
END_TEST

START_TEST(a_sum_of_exponentials_need_not_wait_for_the_maximum)
{
    const loss l = {.inputs = "i", .callback = logsumexp};
    ck_assert_int_eq(lowered(l, 0).ops[FG_OP_ROW_EXP_SUM], 0);
    const census fused = lowered(l, FG_FUSE_EXP_SUMS);
    ck_assert(fused.ops[FG_OP_ROW_EXP_SUM] == 1 && fused.ops[FG_OP_ROW_MAX] == 1);
}
END_TEST

START_TEST(a_product_is_fused_if_one_sum_of_its_level_uses_it)
{
    ck_assert_int_eq(lowered((loss){"x*y + z", "iii"}, 0).ops[FG_OP_FMA], 0);
    ck_assert_int_eq(lowered((loss){"x*y + z", "iii"}, FG_FUSE_PRODUCTS).ops[FG_OP_FMA], 1);
    ck_assert_int_eq(lowered((loss){"x*y + z", "ssi"}, FG_FUSE_PRODUCTS).ops[FG_OP_FMA], 0);
    ck_assert_int_eq(lowered((loss){"x*y + sin(x*y)", "ii"}, FG_FUSE_PRODUCTS).ops[FG_OP_FMA], 0);
    ck_assert_int_eq(lowered((loss){"x*y", "ii"}, FG_FUSE_PRODUCTS).ops[FG_OP_DOT], 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, no_composite_is_left);
    tcase_add_test(tests, wide_integers_keep_their_digits_until_they_meet_a_real);
    tcase_add_test(tests, a_difference_of_integers_is_exact);
    tcase_add_test(tests, small_integers_stay_real_while_that_is_exact);
    tcase_add_test(tests, only_a_mean_has_a_scaled_total);
    tcase_add_test(tests, a_rows_mean_has_a_second_sum);
    tcase_add_test(tests, an_exponential_is_lifted_only_on_its_way_into_an_f32_total);
    tcase_add_test(tests, a_sum_of_exponentials_need_not_wait_for_the_maximum);
    tcase_add_test(tests, a_product_is_fused_if_one_sum_of_its_level_uses_it);
}
