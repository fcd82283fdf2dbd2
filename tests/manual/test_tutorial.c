/* The tutorial, whose pieces make one program. */
#include "context.h"

#include "tutorial-1-top.h"

START_TEST(the_tutorial_prints_what_it_says)
{
    setenv("FUSEGRAD_DEVICE", "cpu", 1);
#include "tutorial-1.h"
#include "tutorial-2.h"
#include "tutorial-3.h"
    ASSERT_CLOSE(value, 4.344, 1e-12);
#include "tutorial-4.h"
    ck_assert(read_scalar(loss) < 1);
#include "tutorial-5.h"
    ck_assert_double_eq_tol(value, 0.505, 5e-4);
#include "tutorial-6.h"
    ck_assert_double_eq_tol(values[1], 0.505, 5e-4);
    ck_assert_double_eq_tol(errors[1], 0.010, 5e-4);
#include "tutorial-7.h"
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_sample, end_sample);
    tcase_add_test(tests, the_tutorial_prints_what_it_says);
}
