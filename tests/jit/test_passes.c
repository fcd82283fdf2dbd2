/* The passes after placing, each on a small program. */
#include "tests/jit/plans.h"

static const char DECAY[] = "(a*exp(-k*t) - y)^2";

static fg_expr logsumexp(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_logsumexp(in[0]);
}

static fg_expr chain_of(const fg_expr *in, int length)
{
    fg_expr x = in[1];
    for (int i = 0; i < length; i++)
        x = fg_fma(x, x, in[0]);
    return x;
}

static fg_expr long_chain(const fg_expr *in, void *user)
{
    (void)user;
    return chain_of(in, 2 * FG_PART_LENGTH + 1);
}

static fg_expr huge_chain(const fg_expr *in, void *user)
{
    (void)user;
    return chain_of(in, 5000);
}

static int count_fields(const fg_program *program, fg_frame frame)
{
    int count = 0;
    FG_EACH_INSTRUCTION (it, program)
        count += it->op == FG_IR_FIELD && it->frame == frame;
    return count;
}

static int count_flagged(const fg_program *program, unsigned op, unsigned flag)
{
    int count = 0;
    FG_EACH_INSTRUCTION (it, program)
        count += it->op == op && it->flags & flag;
    return count;
}

/* Outlining */

START_TEST(only_values_that_cross_functions_get_fields)
{
    fg_program *program = plan((loss){"exp(a + b)*x + y", "ssii"}, TARGET_CUDA, OUTLINED);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_FUNCTION), 3);
    ck_assert_int_eq(count_ops(program, find_function(program, FG_SETUP, 0), FG_OP_EXP), 1);
    ck_assert_int_eq(count_fields(program, FG_FRAME_SHARED),
                     2); /* The other says if there are items. */
    ck_assert_int_eq(count_fields(program, FG_FRAME_CARRIED), 0);
    fg_program_free(program);
}
END_TEST

START_TEST(row_code_and_sweeps_take_turns)
{
    fg_program *program =
        plan((loss){.inputs = "I", .callback = logsumexp}, TARGET_AVX512, OUTLINED);
    for (int n = 0; n < 3; n++) {
        const fg_ref sweep = find_function(program, FG_ITEM_LOOP, n);
        ck_assert_uint_eq(fg_next(program, find_function(program, FG_ROW_CODE, n)), sweep);
        ck_assert_uint_eq(fg_next(program, sweep), find_function(program, FG_ROW_CODE, n + 1));
        ck_assert_int_eq(count_ops(program, sweep, FG_IR_LOOP), 1);
    }
    ck_assert_int_gt(count_fields(program, FG_FRAME_ROW), 0);
    ck_assert_int_eq(count_fields(program, FG_FRAME_CARRIED), 0);
    fg_program_free(program);
}
END_TEST

static const struct {
    const char *formula, *inputs;
    int n_phases;
} phased[] = {
    {"x*y + x", "ii", 1},
    {"exp(x) + log(y)", "ii", 1},
    {"log(exp(x) + y)", "ii", 2},
    {"sin(log(exp(x) + y))", "ii", 3},
};

START_TEST(a_chain_of_functions_is_cut_into_phases_on_the_cpu_alone)
{
    const loss l = {phased[_i].formula, phased[_i].inputs};
    fg_program *program = plan(l, TARGET_AVX512, OUTLINED), *cuda = plan(l, TARGET_CUDA, OUTLINED);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_LOOP), phased[_i].n_phases);
    ck_assert_int_eq(count_fields(program, FG_FRAME_CARRIED), phased[_i].n_phases - 1);
    ck_assert_int_eq(
        count_ops(program, find_op(program, FG_IR_LOOP, phased[_i].n_phases - 1), FG_IR_ACCUMULATE),
        1);
    ck_assert_int_eq(count_ops(cuda, 0, FG_IR_LOOP), 1);
    fg_program_free(program);
    fg_program_free(cuda);
}
END_TEST

START_TEST(long_arithmetic_moves_into_parts)
{
    fg_program *program =
        plan((loss){.inputs = "si", .callback = long_chain}, TARGET_AVX512, OUTLINED);
    const fg_ref loop = find_function(program, FG_ITEM_LOOP, 0);
    ck_assert(program->traits.is_large);
    ck_assert_int_eq(count_ops(program, loop, FG_OP_FMA), 0);
    ck_assert_int_eq(count_ops(program, loop, FG_IR_CALL), 3);
    for (fg_ref call = loop, n = 0; n < 3; n++) {
        while (program->code[++call].op != FG_IR_CALL) {
        }
        ck_assert_int_eq(count_ops(program, program->code[call].operands[0], FG_OP_FMA),
                         n < 2 ? FG_PART_LENGTH : 1);
    }
    fg_program_free(program);
}
END_TEST

/* Vectorizing */

START_TEST(a_partial_vector_has_its_own_loads_and_stores_but_shares_the_arithmetic)
{
    fg_program *program = plan((loss){"exp(x)", "I"}, TARGET_AVX512, CONCRETE);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_LOOP) + count_ops(program, 0, FG_IR_LOAD), 0);
    ck_assert_int_eq(count_ops(program, 0, FG_OP_EXP), 1);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_READ), 2);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_WRITE), 3);
    ck_assert_int_eq(count_flagged(program, FG_IR_WRITE, FG_STREAMING), 1);
    ck_assert_int_eq(count_ops(program, 0, FG_IR_PREFETCH), 1);
    ck_assert_int_eq(program->code[find_op(program, FG_IR_FOR, 1)].stride, 16);
    fg_program_free(program);
}
END_TEST

START_TEST(three_outputs_are_buffered_and_streamed_in_turn)
{
    fg_program *two = plan((loss){"x*y*z", "IIi"}, TARGET_AVX512, CONCRETE);
    fg_program *three = plan((loss){"x*y*z", "III"}, TARGET_AVX512, CONCRETE);
    ck_assert_int_eq(count_ops(two, 0, FG_IR_ARRAY), 0);
    ck_assert_int_eq(count_ops(three, 0, FG_IR_ARRAY), 3);
    fg_program_free(two);
    fg_program_free(three);
}
END_TEST

START_TEST(a_light_tail_has_a_copy_without_its_guards)
{
    const loss l = {"(a + b*exp(-c*x) + c*exp(-a*x) - 3)^2", "SSSi", FG_F64};
    fg_program *outlined = plan(l, TARGET_AVX512, OUTLINED),
               *program = plan(l, TARGET_AVX512, PRUNED);
    const int guards = count_ops(outlined, find_function(outlined, FG_ITEM_LOOP, 0), FG_OP_WHERE);
    int loops = 0;
    while (find_op(program, FG_IR_FOR, loops))
        loops++;
    const fg_ref unguarded = find_op(program, FG_IR_FOR, loops - 2);
    ck_assert_int_gt(guards, 0);
    ck_assert_int_gt(count_ops(program, unguarded, FG_OP_FMA), 0);
    ck_assert_int_eq(count_ops(program, unguarded, FG_OP_WHERE), 0);
    ck_assert_int_eq(count_ops(program, unguarded, FG_IR_IF), 0);
    ck_assert_int_gt(count_ops(program, find_op(program, FG_IR_FOR, loops - 1), FG_OP_WHERE),
                     guards);
    fg_program_free(outlined);
    fg_program_free(program);
}
END_TEST

START_TEST(only_sweeps_along_the_columns_fold_lanes_and_save_repeats)
{
    const bool are_short = _i;
    fg_program *program =
        plan((loss){.inputs = "I", .rows_are_short = are_short, .callback = logsumexp},
             TARGET_AVX512, PRUNED);
    const fg_ref last = find_function(program, FG_ITEM_LOOP, 2);
    int kept = 0;
    FG_EACH_INSIDE (ref, program, last)
        kept += program->code[ref].op == FG_IR_ELSE && count_ops(program, ref, FG_OP_EXP) == 1;
    ck_assert_int_eq(kept, !are_short);
    ck_assert_int_eq(count_ops(program, find_function(program, FG_ITEM_LOOP, 0), FG_IR_FOLD),
                     !are_short);
    fg_program_free(program);
}
END_TEST

/* Grouping */

START_TEST(a_group_is_loaded_before_its_loop_and_stored_after_it)
{
    fg_program *program = plan((loss){DECAY, "ssIi"}, TARGET_CUDA, PRUNED);
    const fg_ref loop = find_op(program, FG_IR_LOOP, 0),
                 function = find_function(program, FG_ITEM_LOOP, 0);
    ck_assert_uint_eq(program->footprint.group, 4);
    ck_assert_int_eq(
        count_ops(program, function, FG_IR_LOAD) + count_ops(program, function, FG_IR_STORE), 0);
    ck_assert_int_eq(count_ops(program, function, FG_IR_LOAD_GROUP), 2);
    ck_assert_uint_lt(find_op(program, FG_IR_LOAD_GROUP, 1), loop);
    ck_assert_uint_eq(find_op(program, FG_IR_STORE_GROUP, 0), fg_next(program, loop));
    ck_assert_int_eq(count_ops(program, find_op(program, FG_IR_IF, 0), FG_IR_ACCUMULATE), 1);
    fg_program_free(program);
}
END_TEST

START_TEST(a_mean_has_a_second_loop_that_only_scales_its_totals)
{
    fg_program *program = plan((loss){DECAY, "ssIi", .is_mean = true}, TARGET_CUDA, PRUNED);
    const fg_ref second = find_function(program, FG_ITEM_LOOP, 1);
    ck_assert_uint_ne(second, 0);
    ck_assert_int_eq(count_ops(program, second, FG_IR_STORE_GROUP), 0);
    ck_assert_int_eq(count_ops(program, second, FG_IR_ACCUMULATE), 1);
    ck_assert_int_eq(count_flagged(program, FG_IR_ACCUMULATE, FG_SCALED), 1);
    fg_program_free(program);
}
END_TEST

START_TEST(an_input_that_two_sweeps_read_can_be_held)
{
    fg_program *once = plan((loss){.inputs = "i", .callback = logsumexp}, TARGET_CUDA, CONCRETE);
    fg_program *twice = plan((loss){.inputs = "I", .callback = logsumexp}, TARGET_CUDA, CONCRETE);
    ck_assert_uint_eq(once->footprint.holdable_inputs, 0);
    ck_assert_uint_eq(twice->footprint.holdable_inputs, 1);
    fg_program_free(once);
    fg_program_free(twice);
}
END_TEST

START_TEST(only_a_huge_program_has_inline_assembly)
{
    fg_program *large = plan((loss){.inputs = "si", .callback = long_chain}, TARGET_CUDA, CONCRETE);
    fg_program *huge = plan((loss){.inputs = "si", .callback = huge_chain}, TARGET_CUDA, CONCRETE);
    ck_assert_int_eq(count_flagged(large, FG_OP_FMA, FG_IN_ASSEMBLY), 0);
    ck_assert_int_eq(count_flagged(huge, FG_OP_FMA, FG_IN_ASSEMBLY), 5000);
    ck_assert_uint_eq(huge->footprint.group, 1);
    ck_assert_int_eq(count_ops(huge, 0, FG_IR_LOAD_GROUP), 0);
    fg_program_free(large);
    fg_program_free(huge);
}
END_TEST

/* Pruning */

START_TEST(pruning_drops_what_nothing_uses_and_keeps_every_effect)
{
    fg_program *before = plan((loss){"x*y", "Ii"}, TARGET_AVX512, CONCRETE);
    fg_program *after = plan((loss){"x*y", "Ii"}, TARGET_AVX512, PRUNED);
    /* The selection gives a limit for lifts, of which there are none. */
    ck_assert_int_gt(count_ops(before, 0, FG_IR_SELECT), 0);
    ck_assert_int_eq(count_ops(after, 0, FG_IR_SELECT), 0);
    ck_assert_int_eq(count_ops(after, 0, FG_IR_WRITE), count_ops(before, 0, FG_IR_WRITE));
    /* The vectors are counted, but only the count itself reads that. */
    ck_assert_int_eq(count_ops(after, 0, FG_IR_SET), count_ops(before, 0, FG_IR_SET) - 1);
    fg_program_free(before);
    fg_program_free(after);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_values_that_cross_functions_get_fields);
    tcase_add_test(tests, row_code_and_sweeps_take_turns);
    tcase_add_loop_test(tests, a_chain_of_functions_is_cut_into_phases_on_the_cpu_alone, 0,
                        COUNT(phased));
    tcase_add_test(tests, long_arithmetic_moves_into_parts);
    tcase_add_test(tests, a_partial_vector_has_its_own_loads_and_stores_but_shares_the_arithmetic);
    tcase_add_test(tests, three_outputs_are_buffered_and_streamed_in_turn);
    tcase_add_test(tests, a_light_tail_has_a_copy_without_its_guards);
    tcase_add_loop_test(tests, only_sweeps_along_the_columns_fold_lanes_and_save_repeats, 0, 2);
    tcase_add_test(tests, a_group_is_loaded_before_its_loop_and_stored_after_it);
    tcase_add_test(tests, a_mean_has_a_second_loop_that_only_scales_its_totals);
    tcase_add_test(tests, an_input_that_two_sweeps_read_can_be_held);
    tcase_add_test(tests, only_a_huge_program_has_inline_assembly);
    tcase_add_test(tests, pruning_drops_what_nothing_uses_and_keeps_every_effect);
}
