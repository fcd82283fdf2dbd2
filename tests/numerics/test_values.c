/* The value of every op, against MPFR. */
#include "tests/numerics/survey.h"

#include <stdlib.h>
#include <string.h>

enum { RANDOM_POINTS = 1500 };

static survey surveys[2];

static void plan_surveys(void)
{
    surveys[FG_F32] = plan_survey(VALUES, FG_F32, RANDOM_POINTS);
    surveys[FG_F64] = plan_survey(VALUES, FG_F64, RANDOM_POINTS);
}

static void free_surveys(void)
{
    free_survey(&surveys[FG_F32]);
    free_survey(&surveys[FG_F64]);
}

START_TEST(every_op_has_a_reference)
{
    for (int op = 0; op < FG_PUBLIC_OP_COUNT; op++) {
        const reference *r = find_reference(fg_ops[op].name);

        ck_assert_msg(r, "%s needs a row in reference.c", fg_ops[op].name);
        if (reference_arity(r) > 0)
            ck_assert_int_eq(reference_arity(r), fg_ops[op].arity);
    }
}
END_TEST

START_TEST(values_on_plain_numbers)
{
    ck_assert_int_eq(run_survey(&surveys[FG_F64], NULL, NULL), 0);
}
END_TEST

START_TEST(values_on_device)
{
    check_and_close(surveys, open_device(_i));
}
END_TEST

START_TEST(values_on_cuda_with_other_errors)
{
    check_and_close(surveys, open_cuda_with_seed(_i));
}
END_TEST

/* The widest that the host has was compiled for values_on_device, and comes from the disk cache. */
START_TEST(values_with_instruction_set)
{
    if (choose_instruction_set(_i))
        check_and_close(surveys, open_device(ON_CPU));
}
END_TEST

START_TEST(values_with_clang)
{
    if (choose_compiler("clang"))
        check_and_close(surveys, open_device(ON_CPU));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_unchecked_fixture(tests, plan_surveys, free_surveys);
    tcase_add_test(tests, every_op_has_a_reference);
    tcase_add_test(tests, values_on_plain_numbers);
    add_device_test(tests, values_on_device);
    if (is_tested(ON_CUDA))
        tcase_add_loop_test(tests, values_on_cuda_with_other_errors, 1, N_SEEDS);
    tcase_add_loop_test(tests, values_with_instruction_set, 0, N_INSTRUCTION_SETS);
    tcase_add_test(tests, values_with_clang);
}
