/* The algorithms in jit/lower/functions, and the pass that makes helpers of them. Their accuracy is
 * tested in tests/numerics. */
#include "jit/emit/emit.h"
#include "tests/jit/plans.h"

#include <string.h>

enum { ALL_OF_AVX512 = FG_FEATURE_FMA | FG_FEATURE_LOOKUP | FG_FEATURE_SCALING };

static fg_program *expanded(const char *formula, fg_dtype dtype, fg_target target,
                            unsigned features)
{
    target.features = features;
    fg_program *program = plan((loss){formula, "ii", dtype}, target, PRUNED);
    ASSERT_OK(fg_run_pass(program, fg_expand_to_helpers, "expand"));
    return program;
}

static fg_program *on_cpu(const char *formula, unsigned features)
{
    return expanded(formula, FG_F32, TARGET_AVX512, features);
}

/* This is 0 if there is none, and fails if there are two. */
static fg_ref helper_for(const fg_program *program, fg_op op)
{
    fg_ref found = 0;
    FG_EACH_INSTRUCTION (it, program) {
        if (it->op != FG_IR_FUNCTION || it->role != FG_HELPER || it->computes != op)
            continue;
        ck_assert_uint_eq(found, 0);
        found = (fg_ref)(it - program->code);
    }
    return found;
}

START_TEST(each_function_that_is_used_becomes_one_helper)
{
    fg_program *program = on_cpu("exp(x) + exp(y) + log(x) + log1p(y)", ALL_OF_AVX512);
    ck_assert(helper_for(program, FG_OP_EXP) && helper_for(program, FG_OP_LOG));
    ck_assert(!helper_for(program, FG_OP_SIN));
    ck_assert_int_eq(count_ops(program, 0, FG_OP_EXP), 0);
    ck_assert_int_ge(count_ops(program, find_function(program, FG_ITEM_LOOP, 0), FG_IR_APPLY), 4);
    /* The two logarithms share their two tables. */
    ck_assert_int_eq(count_ops(program, 0, FG_IR_ENTRIES), 3);
    fg_program_free(program);
}
END_TEST

/* The verifier refuses any primitive that the target lacks. */
START_TEST(every_algorithm_keeps_to_the_features_of_its_target)
{
    fg_template source = {0};
    for (fg_op op = 0; op < FG_OP_COUNT; op++) {
        if (!fg_ops[op].algorithm || fg_ops[op].typing != FG_ALL_REAL)
            continue;
        fg_program *program =
            plan((loss){"x", "i", _i & 8 ? FG_F32 : FG_F64}, TARGET_AVX512, PRUNED);
        program->target.features = (unsigned)_i & ALL_OF_AVX512;
        source.n_helpers = 0;
        fg_use_helper(&source, op);
        program->spliced_into = &source;
        ASSERT_OK(fg_run_pass(program, fg_expand_to_helpers, "expand"));
        ck_assert_msg(helper_for(program, op), "%s has no helper", fg_ops[op].name);
        fg_program_free(program);
    }
}
END_TEST

START_TEST(a_product_is_fused_only_where_that_is_fast)
{
    fg_program *program = on_cpu("exp(x) + y", _i ? FG_FEATURE_FMA : 0);
    ck_assert_int_eq(count_ops(program, helper_for(program, FG_OP_EXP), FG_OP_FMA) > 0, _i);
    fg_program_free(program);
}
END_TEST

START_TEST(a_slow_path_is_one_unlikely_branch)
{
    fg_program *program = on_cpu("sin(x) + y", ALL_OF_AVX512);
    const fg_ref branch = find_op(program, FG_IR_IF, 0);
    ck_assert_int_eq(count_ops(program, helper_for(program, FG_OP_SIN), FG_IR_IF), 1);
    ck_assert(program->code[branch].flags & FG_UNLIKELY);
    ck_assert_int_eq(count_ops(program, branch, FG_IR_APPLY), 2);
    ck_assert(program->code[helper_for(program, FG_OP_EXACT_REST)].flags & FG_UNLIKELY);
    ck_assert_int_eq(count_ops(program, branch, FG_IR_SET), 2);
    ck_assert_int_eq(count_ops(program, branch, FG_OP_FMA), 0);
    fg_program_free(program);
}
END_TEST

START_TEST(only_a_kernel_that_calls_sleef_is_linked_with_it)
{
    static const char *const formulas[] = {"exp(x) + sin(y)", "asin(x) + y", "lgamma(x) + y"};
    fg_program *program = on_cpu(formulas[_i], ALL_OF_AVX512);
    fg_source source = {0};
    ASSERT_OK(fg_emit(&source, program));
    ck_assert_int_eq(source.calls_sleef, _i > 0);
    fg_text_free(&source.text);
    fg_program_free(program);
}
END_TEST

START_TEST(cuda_keeps_its_own_functions_but_for_erfc_in_f32)
{
    fg_program *program =
        expanded("exp(x) + erfc(y) + uniform(x, y)", _i ? FG_F32 : FG_F64, TARGET_CUDA,
                 FG_FEATURE_FMA | FG_FEATURE_LIBM | FG_FEATURE_ROUGH_INVERSE);
    ck_assert(!helper_for(program, FG_OP_EXP) && helper_for(program, FG_OP_UNIFORM));
    ck_assert_int_eq(helper_for(program, FG_OP_ERFC) != 0, _i);
    fg_program_free(program);
}
END_TEST

static int allowance;

static bool allow(size_t bytes)
{
    (void)bytes;
    return allowance-- > 0;
}

START_TEST(running_out_of_memory_anywhere_is_reported)
{
    fg_status status = FG_ERR_NOMEM;
    int allowed = 0;
    for (; status == FG_ERR_NOMEM; allowed++) {
        fg_program *program = plan((loss){"lgamma(x) + tan(x)^y + int_mod(x, y)", "ii", FG_F32},
                                   TARGET_AVX512, PRUNED);
        program->target.features = _i ? ALL_OF_AVX512 : 0;
        allowance = allowed;
        fg_allocation_gate = allow;
        status = fg_run_pass(program, fg_expand_to_helpers, "expand");
        fg_allocation_gate = NULL;
        ck_assert_int_eq(status, allowance < 0 ? FG_ERR_NOMEM : FG_OK);
        fg_program_free(program);
    }
    ck_assert_int_gt(allowed, 20);
}
END_TEST

/* Gives the rule that is then broken. */
static const char *damage(fg_program *p, int kind)
{
    fg_instruction *apply = &p->code[find_op(p, FG_IR_APPLY, 0)];
    const fg_ref result = find_op(p, FG_IR_RETURN, 0);
    switch (kind) {
    case 0:
        apply->operands[2] = apply->operands[1];
        return "does not match its helper's arguments";
    case 1:
        apply->type = FG_INT;
        return "does not match its helper's result";
    case 2:
        apply->operands[0] = find_function(p, FG_SETUP, 0);
        return "not an earlier helper";
    case 3:
        p->code[result] = p->code[result - 1];
        return "returns nothing";
    case 4:
        p->code[result - 1] = p->code[result];
        p->code[result - 1].operands[0] = result - 2;
        return "does not end a helper";
    case 5:
        p->target.features &= ~FG_FEATURE_LOOKUP;
        return "(lookup) needs a feature";
    default:
        p->target.features &= ~FG_FEATURE_SCALING;
        return "(confine) needs a feature";
    }
}

enum { KINDS_OF_DAMAGE = 7 };

START_TEST(a_damaged_helper_is_refused)
{
    fg_program *program = on_cpu("exp(x) + y", ALL_OF_AVX512);
    const char *rule = damage(program, _i);
    ASSERT_FAILS(fg_verify_program(program, "damage"), FG_ERR_COMPILE, rule);
    fg_program_free(program);
}
END_TEST

/* The integer ops, against the host's forms of them */

static void integer_ops(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = fg_int_div(in[0], in[1]);
    out[1] = fg_int_mod(in[0], in[1]);
    out[2] = fg_to_int(fg_mul(fg_uniform(in[0], in[1]), 0x1p24));
    out[3] = fg_to_int(in[2]);
}

static void compare_with_host(fg_device *device, fg_dtype dtype)
{
    static const int64_t integers[] = {0,
                                       1,
                                       -1,
                                       2,
                                       -2,
                                       7,
                                       -7,
                                       1LL << 31,
                                       1LL << 52,
                                       (1LL << 53) + 1,
                                       -(1LL << 53) - 1,
                                       INT64_MAX,
                                       INT64_MIN,
                                       INT64_MIN + 1};
    static const double reals[] = {-0.0,           2.75,      -2.75,   0x1p31, 0x1.fffffep62,
                                   -0x1.fffffep62, 0x1p63,    -0x1p63, 0x1p70, -0x1p70,
                                   INFINITY,       -INFINITY, NAN};
    enum { EDGES = COUNT(integers) * COUNT(integers), ITEMS = 1024, OUTPUTS = 4 };
    int64_t a[ITEMS], b[ITEMS], got[OUTPUTS][ITEMS];
    double x[ITEMS];
    uint64_t state = 1;
    /* The dividends grow, so that whole vectors take the path for small ones. */
    for (int i = 0; i < ITEMS; i++) {
        const int64_t dividend = (int64_t)random_bits(&state) >> (63 - i / 16);
        const int64_t divisor = (int64_t)random_bits(&state) >> (32 + random_below(&state, 32));
        a[i] = i < EDGES ? integers[i / COUNT(integers)] : dividend;
        b[i] = i < EDGES ? integers[i % COUNT(integers)] : divisor;
        x[i] = reals[i % COUNT(reals)];
    }

    const int64_t shape[] = {ITEMS};
    fg_tensor *in[3] = {[2] = make_vector(device, dtype, ITEMS, x)}, *out[OUTPUTS];
    fg_function *f;
    ASSERT_OK(fg_tensor_create(&in[0], device, FG_I64, 1, shape, a));
    ASSERT_OK(fg_tensor_create(&in[1], device, FG_I64, 1, shape, b));
    for (int k = 0; k < OUTPUTS; k++)
        out[k] = make_vector(device, FG_I64, ITEMS, NULL);
    ASSERT_OK(fg_trace_many(&f, integer_ops, COUNT(in), OUTPUTS, NULL));
    ASSERT_OK(fg_map(f, COUNT(in), in, OUTPUTS, out, NULL));
    for (int k = 0; k < OUTPUTS; k++)
        ASSERT_OK(fg_tensor_read(out[k], got[k], sizeof got[k]));

    for (int i = 0; i < ITEMS; i++) {
        ck_assert_int_eq(got[0][i], fg_floor_divide(a[i], b[i]));
        ck_assert_int_eq(got[1][i], fg_floor_remainder(a[i], b[i]));
        ck_assert_int_eq(got[2][i], (int64_t)(fg_random(a[i], b[i]) * 0x1p24));
        ck_assert_int_eq(got[3][i], fg_saturate(x[i]));
    }
    fg_function_free(f);
    free_tensors(COUNT(in), in);
    free_tensors(OUTPUTS, out);
}

START_TEST(the_integer_ops_are_those_of_the_host)
{
    fg_device *device = open_device(_i);
    compare_with_host(device, FG_F32);
    compare_with_host(device, FG_F64);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_function_that_is_used_becomes_one_helper);
    tcase_add_loop_test(tests, every_algorithm_keeps_to_the_features_of_its_target, 0, 16);
    tcase_add_loop_test(tests, a_product_is_fused_only_where_that_is_fast, 0, 2);
    tcase_add_test(tests, a_slow_path_is_one_unlikely_branch);
    tcase_add_loop_test(tests, only_a_kernel_that_calls_sleef_is_linked_with_it, 0, 3);
    tcase_add_loop_test(tests, cuda_keeps_its_own_functions_but_for_erfc_in_f32, 0, 2);
    tcase_add_loop_test(tests, running_out_of_memory_anywhere_is_reported, 0, 2);
    tcase_add_loop_test(tests, a_damaged_helper_is_refused, 0, KINDS_OF_DAMAGE);
    add_device_test(tests, the_integer_ops_are_those_of_the_host);
}
