#include "tests/cli/run.h"

#include <stdlib.h>

#define GENERAL "%%MatrixMarket matrix coordinate real general\n"
#define SYMMETRIC "%%MatrixMarket matrix coordinate real symmetric\n"

static outcome solve_file(const char *text)
{
    return run(
        (invocation){WORDS(write_file("a.mtx", text)), .program = "../../examples/sparse_solve"});
}

/* All are [[0, 2], [2, 4]]. */
static const char *const SPELLINGS[] = {
    GENERAL "2 2 3\n2 2 4\n1 2 2\n2 1 2\n",
    GENERAL "2 2 4\n2 2 1\n1 2 2\n2 1 2\n2 2 3",
    SYMMETRIC "% lower\n\n2 2 2\n2 1 2.0D+00\n2 2 4e0\n\n",
    ("\xEF\xBB\xBF%%MatrixMarket MATRIX Coordinate integer Symmetric\r\n"
     " 2\t2 2\r\n1 2 +2\r\n2 2 4 \r\n"),
};

START_TEST(files_as_people_save_them_give_one_result)
{
    ck_assert_str_eq(output_of(solve_file(SPELLINGS[_i])),
                     "{\"x\": [-0.5, 0.5], \"grad_b\": [0.75, -0.25], "
                     "\"grad_values\": [-0.375, -0.125, 0.125]}\n");
}
END_TEST

static const char *const BAD_FILES[][2] = {
    {"", "is empty"},
    {"2 2 1\n1 1 1\n", "line 1: the first word is '2'"},
    {"%%MatrixMarket matrix array real general\n", "the format is 'array'"},
    {"%%MatrixMarket matrix coordinate complex general\n", "the field is 'complex'"},
    {GENERAL "2 2 2\n1 1 1\n", "ends after 1 of its 2 entries"},
    {GENERAL "1 1 1\n1 1 1\n1 1 1\n", "line 4: there are more entries"},
    {GENERAL "2 2 1\n0 1 1\n", "line 3: the row is 0"},
    {GENERAL "1 1 1\n1 1 1,5\n", "the value is '1,5'"},
    {GENERAL "1 1 1\n1 1 nan\n", "line 3: the value is 'nan'"},
    {GENERAL "1 1 1\n1 1 1 2\n", "'2' is one word too many"},
    {GENERAL "1 2 1\n1 1 1\n", "must be square"},
    {GENERAL "2000000000 2000000000 1\n1 1 1\n", "row 2, counted from 1, has no entries"},
    {GENERAL "2 2 4\n1 1 1\n1 2 1\n2 1 1\n2 2 1\n", "singular"},
    {SYMMETRIC "2 2 2\n1 2 1\n2 1 1\n", "entries in both"},
};

START_TEST(bad_files_are_refused)
{
    setenv("FUSEGRAD_DEVICE", "interp", 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* the example exits as soon as it knows */
    assert_refused(solve_file(BAD_FILES[_i][0]), 1, BAD_FILES[_i][1]);
}
END_TEST

START_TEST(the_conductivity_is_recovered)
{
    setenv("FUSEGRAD_DEVICE", "cpu", 1);
    const invocation call = {WORDS(write_file("a.svg", "")),
                             .program = "../../examples/conductivity"};
    ASSERT_CONTAINS(output_of(run(call)), "is drawn in");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, files_as_people_save_them_give_one_result, 0, COUNT(SPELLINGS));
    tcase_add_loop_test(tests, bad_files_are_refused, 0, COUNT(BAD_FILES));
    tcase_add_test(tests, the_conductivity_is_recovered);
}
