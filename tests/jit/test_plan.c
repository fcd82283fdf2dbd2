/* Lowering and placing: what is computed in which loop. */
#include "tests/jit/plans.h"

typedef enum region { BEFORE, INSIDE, AFTER } region;

static const struct {
    const char *why;
    loss loss;
    region where;
    unsigned op;
    int count;
} cases[] = {
    {"shared work is done before the items", {"lgamma(a)*x", "Si"}, INSIDE, FG_OP_LGAMMA, 0},
    {"and only once", {"exp(a)*x", "Si"}, BEFORE, FG_OP_EXP, 1},
    {"three gradients need one sum beside the loss",
     {"sin(a*b + c)*x", "SSSi"},
     AFTER,
     FG_IR_REDUCED,
     2},
    {"forward and backward share", {"exp(a*x)", "Si"}, INSIDE, FG_OP_EXP, 1},
    {"composites share their parts",
     {"sigmoid(a*x)*sigmoid(-(a*x)) + softplus(a*x)", "ii"},
     INSIDE,
     FG_OP_EXP,
     1},
    {"a shared divisor follows the sum", {"k^0*exp(x/k)", "Si"}, INSIDE, FG_OP_DIV, 1},
    {"fast mode takes its reciprocal", {"k^0*exp(x/k)", "Si", .fast = true}, INSIDE, FG_OP_DIV, 0},
    {"a power of two needs no division", {"exp(x/8)", "i"}, INSIDE, FG_OP_DIV, 0},
    {"a small power needs no pow", {"x^-7", "i"}, INSIDE, FG_OP_POW, 0},
    {"a product with one use is fused", {"exp(x*y - z)", "iii"}, INSIDE, FG_OP_FMA, 1},
    {"one with two is not", {"exp(x*y - z)/(x*y)", "iii"}, INSIDE, FG_OP_FMA, 0},
    {"a mask that cannot matter is not summed", {"relu(-a + x)*y", "Sii"}, AFTER, FG_IR_REDUCED, 2},
    {"one that can is", {"relu(log(a) + x)*y", "Sii"}, AFTER, FG_IR_REDUCED, 3},
    {"a root of what is positive needs no masks",
     {"y*sqrt((x*y)^2 + 1e-6) + i0e(x)", "ii"},
     INSIDE,
     FG_OP_EQ,
     0},
};

START_TEST(each_value_is_computed_in_the_outermost_region_that_can)
{
    fg_program *program = plan(cases[_i].loss, TARGET_AVX512, PLACED);
    const fg_ref loop = find_op(program, FG_IR_LOOP, 0);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_LOOP), 1);
    int count = 0;
    for (fg_ref ref = 1; ref < program->count; ref++) {
        const fg_instruction *it = &program->code[ref];
        const region where = ref <= loop ? BEFORE : ref < program->code[loop].end ? INSIDE : AFTER;
        if (where == INSIDE && it->type != FG_TYPE_NONE)
            ck_assert_int_eq(it->level, FG_LEVEL_ITEM);
        count += where == cases[_i].where && it->op == cases[_i].op;
    }
    ck_assert_msg(count == cases[_i].count, "%s: found %d", cases[_i].why, count);
    fg_program_free(program);
}
END_TEST

static fg_expr logsumexp(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_logsumexp(in[0]);
}

/* It needs the maximum, then the sum, and then both for the gradient. */
START_TEST(a_row_has_a_sweep_for_each_reduction_that_waits_for_another)
{
    fg_program *program = plan((loss){.inputs = "I", .callback = logsumexp}, TARGET_AVX512, PLACED);
    const fg_ref rows = find_op(program, FG_IR_LOOP, 0);
    ck_assert_int_eq(program->code[rows].binds, FG_BY_ROW);
    ck_assert_int_eq(count_ops(program, rows, FG_IR_LOOP), 3);
    ck_assert_uint_eq(program->footprint.n_sweeps, 3);
    for (int n = 0; n < 3; n++) {
        const fg_ref sweep = find_op(program, FG_IR_LOOP, 1 + n);
        ck_assert_int_eq(program->code[sweep].binds, FG_BY_ITEM);
        ck_assert_int_eq(count_ops(program, sweep, FG_IR_LOAD), 1);
        ck_assert_int_eq(count_ops(program, sweep, FG_OP_EXP), n > 0);
        ck_assert_int_eq(count_ops(program, sweep, FG_OP_LOG), 0);
        ck_assert_int_eq(count_ops(program, sweep, FG_IR_STORE), n == 2);
    }
    ck_assert_uint_eq(program->footprint.n_repeats, 1);
    ck_assert_int_eq(program->code[find_op(program, FG_OP_EXP, 0)].repeat, 1);
    ck_assert_int_eq(program->code[find_op(program, FG_OP_EXP, 1)].repeat, 1);
    fg_program_free(program);
}
END_TEST

START_TEST(on_cuda_a_maximum_and_its_exponentials_share_a_sweep)
{
    fg_program *program = plan((loss){.inputs = "i", .callback = logsumexp}, TARGET_CUDA, PLACED);
    ck_assert_uint_eq(program->footprint.n_sweeps, 1);
    const fg_ref maximum = find_op(program, FG_IR_ACCUMULATOR, 1);
    const fg_instruction *sum = &program->code[find_op(program, FG_IR_ACCUMULATOR, 2)];
    ck_assert_int_eq(program->code[maximum].combine, FG_COMBINE_MAX);
    ck_assert_uint_eq(sum->operands[0], maximum);
    ck_assert_uint_eq(sum->accumulator.position, 0);
    ck_assert_uint_eq(program->code[maximum].accumulator.position, 1);
    fg_program_free(program);
}
END_TEST

static fg_expr scaled_moments(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr scaled = fg_mul(fg_mul(in[0], fg_sin(in[1])), fg_cos(in[2]));
    return fg_div(fg_row_sum(fg_square(scaled)), fg_row_sum(fg_abs(scaled)));
}

START_TEST(independent_reductions_share_a_sweep_and_outer_work_stays_outside_it)
{
    fg_program *program =
        plan((loss){.inputs = "irs", .callback = scaled_moments}, TARGET_AVX512, PLACED);
    const fg_ref rows = find_op(program, FG_IR_LOOP, 0), sweep = find_op(program, FG_IR_LOOP, 1);
    ck_assert_uint_eq(program->footprint.n_sweeps, 1);
    ck_assert_int_eq(count_ops(program, sweep, FG_IR_ACCUMULATE), 2);
    ck_assert_int_eq(count_ops(program, sweep, FG_OP_BROADCAST), 1);
    const fg_ref of_call = find_op(program, FG_OP_COS, 0), of_row = find_op(program, FG_OP_SIN, 0);
    ck_assert(of_call && of_call < rows && rows < of_row && of_row < sweep);
    ck_assert_uint_gt(find_op(program, FG_OP_DIV, 0), program->code[sweep].end);
    fg_program_free(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_value_is_computed_in_the_outermost_region_that_can, 0,
                        COUNT(cases));
    tcase_add_test(tests, a_row_has_a_sweep_for_each_reduction_that_waits_for_another);
    tcase_add_test(tests, on_cuda_a_maximum_and_its_exponentials_share_a_sweep);
    tcase_add_test(tests, independent_reductions_share_a_sweep_and_outer_work_stays_outside_it);
}
