/* What makes the interpreter a reference: it computes just what the same C would. */
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>

START_TEST(it_rounds_after_each_op_and_needs_no_compiler)
{
    setenv("PATH", "/nowhere", 1);
    fg_device *device = open_device(ON_INTERP);
    fg_function *f = parse("sqrt(x*x + 0.1)/y - x*y");
    uint64_t seed = 2;
    for (int trial = 0; trial < 200; trial++) {
        const float x = (float)random_between(&seed, -9, 9),
                    y = (float)random_between(&seed, -9, 9);
        const fg_dtype dtype = trial % 2 ? FG_F32 : FG_F64;
        fg_tensor *t[] = {make_scalar(device, dtype, x), make_scalar(device, dtype, y)};
        ASSERT_OK(fg_map(f, 2, t, 1, t, NULL));
        ck_assert_double_eq(read_scalar(t[0]), dtype == FG_F32
                                                   ? sqrtf(x * x + 0.1F) / y - x * y
                                                   : sqrt((double)x * x + 0.1) / y - (double)x * y);
        free_tensors(2, t);
    }
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_FALLBACKS), 0);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_rounds_after_each_op_and_needs_no_compiler);
}
