/* The sample in C++. */
#include <fusegrad/fusegrad.hpp>

#include <check.h>

#include <cmath>

extern "C" {
#include "tests/harness.h"
}

#include "interop-1-top.h"

START_TEST(a_template_is_traced)
{
    const std::vector<double> times = {2}, values = {1};
#include "interop-1.h"
    ASSERT_CLOSE(sum.item(), loss(0.5, 2.0, 1.0), 1e-15);
    ASSERT_CLOSE(dk.item(), 2 * std::exp(-1), 1e-15);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_template_is_traced);
}
