/* Numbers that are passed by value, i32 and i64 keep their digits in an f32 call. */
#include "tests/structure/rig.h"

#include <string.h>

#define EPOCH INT64_C(1700000000)
#define NANOSECONDS (EPOCH * 1000000000)

enum { N = 37 }; /* Whole vectors and a tail. */

static fg_device *device;

static fg_tensor *number(double value)
{
    fg_tensor *t;
    ASSERT_OK(fg_tensor_number(&t, value));
    return keep(t);
}

static fg_tensor *integer(int64_t value)
{
    fg_tensor *t;
    ASSERT_OK(fg_tensor_integer(&t, value));
    return keep(t);
}

static fg_tensor *counting_from(int64_t first)
{
    int64_t values[N];
    fg_tensor *t;
    for (int i = 0; i < N; i++)
        values[i] = first + i;
    ASSERT_OK(fg_tensor_create(&t, device, FG_I64, 1, (int64_t[]){N}, values));
    return keep(t);
}

static double *line(double first, double step)
{
    double *values = zeros(N);
    for (int i = 0; i < N; i++)
        values[i] = first + step * i;
    return values;
}

static fg_tensor *ones(void)
{
    return tensor_of(FG_F32, SHAPE(N), line(1, 0));
}

/* A formula of a, b and y, where y is 1 in f32. */
static fg_tensor *map_to(fg_dtype dtype, const char *formula, fg_tensor *a, fg_tensor *b)
{
    fg_function *f;
    fg_tensor *out = tensor_of(dtype, SHAPE(N), NULL);
    describe_case("%s", formula);
    ASSERT_OK(fg_parse(&f, formula, 3, (const char *[]){"a", "b", "y"}));
    ASSERT_OK(fg_map(f, 3, LIST(a, b, ones()), 1, &out, NULL));
    fg_function_free(f);
    return out;
}

static fg_tensor *map(const char *formula, fg_tensor *a, fg_tensor *b)
{
    return map_to(FG_F32, formula, a, b);
}

START_TEST(times_keep_their_differences)
{
    device = use_device(_i, 1);
    fg_tensor *starts[] = {number(EPOCH), integer(EPOCH), tensor_of(FG_I32, SCALAR, VALUES(EPOCH))};
    for (int i = 0; i < COUNT(starts); i++)
        ASSERT_VALUES(map("(a - b)*y", counting_from(EPOCH), starts[i]), line(0, 1), 0);
    ASSERT_VALUES(map("(a - b)*y", number(EPOCH + 3.25), number(EPOCH)), line(3.25, 0), 0);
    ASSERT_VALUES(map("(a/64 - b/64)*y", counting_from(EPOCH), number(EPOCH)), line(0, 0x1p-6), 0);
    ASSERT_VALUES(map("(b + index()/4 - 1.7e9)*y", ones(), number(EPOCH)), line(0, 0.25), 0);
    ASSERT_VALUES(map("(where(y > 0, a, 0.5) - b)*y", counting_from(EPOCH), number(EPOCH)),
                  line(0, 1), 0);
    ASSERT_VALUES(map("(where(y > 0, 1700000001, 0.5) - b)*y", ones(), number(EPOCH)), line(1, 0),
                  0);
}
END_TEST

START_TEST(every_algebraic_op_is_in_f64)
{
    device = use_device(_i, 2);
    const char *formula = "(sqrt(a^2) + floor(b - 0.5) + abs(-b)*sign(b) + fma(a, 0.5, -a/2) +"
                          " max(b, 0.5) - 4*clamp(b, 0, 2e9) + (b < b + 0.25) + (b <= b - 0.25) +"
                          " floor(-b - 0.5) + 1 + b + (a + 0.5 == a))*y";
    ASSERT_VALUES(map(formula, counting_from(EPOCH), number(EPOCH)), line(0, 1), 0);
    ASSERT_VALUES(map("exp(a - b)*y", number(EPOCH + 1), number(EPOCH)), line(M_E, 0), 1e-6);
}
END_TEST

START_TEST(powers_are_in_f64)
{
    device = use_device(_i, 13);
    ASSERT_VALUES(map("y*((1 + a)^360 - 1)/a", number(1e-8), ones()), line(360.000646, 0), 1e-6);
    ASSERT_VALUES(map("y/(1 - a^b)", number(0.999999), integer(1)), line(1e6, 0), 1e-6);
    ASSERT_VALUES(map("(a - 2^b)*y", counting_from(1 << 30), integer(30)), line(0, 1), 0);
    ASSERT_VALUES(map("to_int(a - 10^b)*y", counting_from(1000000000), integer(9)), line(0, 1), 0);
    ASSERT_VALUES(map("4*a^b*y", integer(-2), integer(-1)), line(-2, 0), 0);
    ASSERT_VALUES(map("((1 + b)^a - 1)/b*y", counting_from(1), number(0x1p-30)), line(1, 1), 1e-6);
}
END_TEST

static fg_expr share_of_growth(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr growth = fg_mul(fg_sub(fg_pow(fg_add(in[1], 1), in[0]), 1), in[2]);
    return fg_div(growth, fg_row_sum(growth));
}

START_TEST(a_power_in_f64_serves_two_sweeps)
{
    device = use_device(_i, 14);
    fg_tensor *out = blank(FG_F32, SHAPE(N));
    ASSERT_OK(fg_map(traced(share_of_growth, 3, NULL), 3,
                     LIST(counting_from(0), number(0x1p-30), ones()), 1, &out, NULL));
    ASSERT_VALUES(out, line(0, 2.0 / (N * (N - 1))), 1e-6);
}
END_TEST

START_TEST(integers_are_exact_in_all_64_bits)
{
    device = use_device(_i, 3);
    fg_tensor *times = counting_from(NANOSECONDS + 1), *start = integer(NANOSECONDS + 1);
    ASSERT_VALUES(map("(a - b)*y", times, start), line(0, 1), 0);
    ASSERT_VALUES(map("(abs(-a) - max(b, 0))*y", times, start), line(0, 1), 0);
    ASSERT_VALUES(map("(a - 1.7e18)*y", times, start), line(1, 1), 0);
    double *second = zeros(N);
    second[2] = 1;
    ASSERT_VALUES(map("where(a == b + 2, y, 0)", times, start), second, 0);
}
END_TEST

START_TEST(inputs_do_not_wrap_unless_they_are_made_integers)
{
    device = use_device(_i, 4);
    fg_tensor *large = integer(10000000000);
    ASSERT_VALUES(map("a*b*y", large, large), line(1e20, 0), 1e-7);
    ASSERT_VALUES(map("a*b*y", counting_from(10000000000), large), line(1e20, 1e10), 1e-7);
    ASSERT_VALUES(map("(a + b > 0)*y", integer(INT64_MAX), counting_from(1)), line(1, 0), 0);
    ASSERT_VALUES(map("abs(a)*y", integer(INT64_MIN), large), line(0x1p63, 0), 0);
    ASSERT_VALUES(map("to_int(a)*to_int(b)*y", large, large), line(7766279631452241920.0, 0), 1e-7);
}
END_TEST

START_TEST(each_step_has_a_seed_of_its_own)
{
    device = use_device(_i, 5);
    for (int step = 0; step < 4; step++) {
        fg_tensor *seed = step % 2 ? number(EPOCH) : integer(EPOCH);
        const double *got = values_of(map("uniform(a + b, index())", seed, integer(step)));
        ck_assert_double_eq(got[5], fg_value(fg_uniform(EPOCH + step, 5)));
    }
}
END_TEST

static fg_expr flat_entry(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], fg_sub(fg_add(fg_mul(in[1], in[2]), in[3]), 50000000));
}

START_TEST(a_computed_index_is_exact)
{
    device = use_device(_i, 6);
    const fg_function *f = traced(flat_entry, 4, NULL);
    fg_tensor *table = tensor_of(FG_F32, SHAPE(N), line(0, 1)), *out = blank(FG_F32, SHAPE(N));
    fg_tensor *widths[] = {number(10000), integer(10000)};
    for (int i = 0; i < 4; i++) {
        const fg_dtype dtype = i / 2 ? FG_U16 : FG_I32;
        fg_tensor *row = tensor_of(dtype, SHAPE(N), line(5000, 0));
        ASSERT_OK(settled(
            fg_map(f, 4, LIST(table, row, widths[i % 2], tensor_of(dtype, SHAPE(N), line(0, 1))), 1,
                   &out, NULL)));
        ASSERT_SAME(out, table);
    }
}
END_TEST

static fg_expr since_the_first(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr first = fg_row_min(in[0]);
    return fg_mul(fg_add(fg_sub(in[0], first), fg_sub(fg_row_mean(in[0]), first)), in[1]);
}

START_TEST(row_reductions_of_integers_keep_their_digits)
{
    device = use_device(_i, 7);
    fg_tensor *out = blank(FG_F32, SHAPE(N));
    ASSERT_OK(fg_map(traced(since_the_first, 2, NULL), 2, LIST(counting_from(EPOCH), ones()), 1,
                     &out, NULL));
    ASSERT_VALUES(out, line((N - 1) / 2.0, 1), 0);
}
END_TEST

static fg_expr squared_delay(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_square(fg_sub(in[1], in[0])), in[2]);
}

static fg_expr slope_of_row(const fg_expr *in, void *user)
{
    return fg_grad(fg_row_sum(squared_delay(in, user)), in[0]);
}

START_TEST(an_integer_that_is_differentiated_is_a_real)
{
    device = use_device(_i, 8);
    fg_tensor *inputs[] = {integer(EPOCH), counting_from(EPOCH), ones()};
    fg_tensor *slope = blank(FG_F32, SCALAR), *of_row = blank(FG_F32, SCALAR);
    ASSERT_OK(fg_value_and_grad(traced(squared_delay, 3, NULL), FG_SUM, 3, inputs, NULL,
                                LIST(slope, NULL, NULL), NULL));
    ASSERT_HOLDS(slope, -N * (N - 1));
    ASSERT_OK(
        fg_value_and_grad(traced(slope_of_row, 3, NULL), FG_SUM, 3, inputs, of_row, NULL, NULL));
    ASSERT_SAME(of_row, slope);
}
END_TEST

START_TEST(a_prepared_call_reads_its_integer_anew)
{
    device = use_device(_i, 9);
    fg_function *f = parse("a - b");
    fg_tensor *start = integer(0), *out = blank(FG_F32, SHAPE(N));
    fg_call *call;
    ASSERT_OK(fg_prepare_map(&call, f, 2, LIST(counting_from(NANOSECONDS), start), 1, &out, NULL));
    ASSERT_OK(fg_tensor_set_integer(start, NANOSECONDS - 1));
    ASSERT_OK(fg_call_run(call));
    ASSERT_VALUES(out, line(1, 1), 0);
    ASSERT_FAILS(fg_tensor_set_number(start, 0.5), FG_ERR_ARGUMENT, "fg_tensor_set_integer");
    ASSERT_FAILS(fg_tensor_set_integer(number(1), 2), FG_ERR_ARGUMENT, "fg_tensor_set_number");
    fg_call_free(call);
    fg_function_free(f);
}
END_TEST

START_TEST(reals_saturate_in_an_i32_and_integers_keep_their_low_bits)
{
    device = use_device(_i, 10);
    ASSERT_VALUES(map_to(FG_I32, "a*y", number(3e9), ones()), line(INT32_MAX, 0), 0);
    ASSERT_VALUES(map_to(FG_I32, "a*y", number(-INFINITY), ones()), line(INT32_MIN, 0), 0);
    ASSERT_VALUES(map_to(FG_I32, "a*y", number(NAN), ones()), line(0, 0), 0);
    ASSERT_VALUES(map_to(FG_I32, "a + 0.5", counting_from(EPOCH), ones()), line(EPOCH, 1), 0);
    ASSERT_VALUES(map_to(FG_I32, "a", counting_from(INT64_C(1) << 40), ones()), line(0, 1), 0);
}
END_TEST

START_TEST(pixels_beside_numbers_stay_in_the_calls_type)
{
    device = use_device(ON_CPU, 11);
    fg_function *f = parse("(p - black)*gain + abs(p - q)^2");
    fg_tensor *p = tensor_of(FG_U16, SHAPE(N), line(0, 1)), *out = blank(FG_F32, SHAPE(N));
    fg_call *call;
    char *source;
    ASSERT_OK(fg_prepare_map(&call, f, 4, LIST(p, integer(3), number(0.5), p), 1, &out, NULL));
    ASSERT_OK(fg_call_run(call));
    ASSERT_VALUES(out, line(-1.5, 0.5), 0);
    ASSERT_OK(fg_call_source(&source, call, f));
    const char *body = strstr(source, "void item_loop0(");
    ck_assert(body && !strstr(body, "const integer") && !strstr(body, "double_real"));
    fg_string_free(source);
    fg_call_free(call);
    fg_function_free(f);
}
END_TEST

START_TEST(doubles_work_in_every_instruction_set)
{
    if (!choose_instruction_set(_i))
        return;
    device = use_device(ON_CPU, 12);
    const char *formula = "(floor(sqrt(a^2) + 0.5) - b + int_mod(a + 0.5, 1) + (a < b - 0.5))*y";
    ASSERT_VALUES(map(formula, counting_from(EPOCH), number(EPOCH)), line(0, 1), 0);
    ASSERT_VALUES(map("(a^b - 1.7e9)*y", counting_from(EPOCH), integer(1)), line(0, 1), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, times_keep_their_differences);
    add_device_test(tests, every_algebraic_op_is_in_f64);
    add_device_test(tests, powers_are_in_f64);
    add_device_test(tests, a_power_in_f64_serves_two_sweeps);
    add_device_test(tests, integers_are_exact_in_all_64_bits);
    add_device_test(tests, inputs_do_not_wrap_unless_they_are_made_integers);
    add_device_test(tests, each_step_has_a_seed_of_its_own);
    add_device_test(tests, a_computed_index_is_exact);
    add_device_test(tests, row_reductions_of_integers_keep_their_digits);
    add_device_test(tests, an_integer_that_is_differentiated_is_a_real);
    add_device_test(tests, a_prepared_call_reads_its_integer_anew);
    add_device_test(tests, reals_saturate_in_an_i32_and_integers_keep_their_low_bits);
    tcase_add_test(tests, pixels_beside_numbers_stay_in_the_calls_type);
    tcase_add_loop_test(tests, doubles_work_in_every_instruction_set, 0, N_INSTRUCTION_SETS);
}
