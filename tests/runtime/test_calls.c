/* Each kind of call, on small cases worked by hand. */
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>

static fg_device *device;
static fg_tensor *made[64];
static fg_function *parsed[8];
static int n_made, n_parsed;

static fg_tensor *keep(fg_tensor *t)
{
    return made[n_made++] = t;
}

static fg_function *formula(const char *text)
{
    return parsed[n_parsed++] = parse(text);
}

static void clean_up(void)
{
    fg_device_close(device); /* first, since tensors must outlive the handle safely */
    free_tensors(n_made, made);
    while (n_parsed > 0)
        fg_function_free(parsed[--n_parsed]);
    n_made = 0;
}

#define NUMBERS(...)                                                                               \
    COUNT(((double[]){__VA_ARGS__})), (double[])                                                   \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define VECTOR(...) keep(make_vector(device, FG_F32, NUMBERS(__VA_ARGS__)))
#define SCALAR(value) keep(make_scalar(device, FG_F32, value))
#define ASSERT_HOLDS(tensor, ...) assert_holds(tensor, NUMBERS(__VA_ARGS__), __LINE__)

static void assert_holds(const fg_tensor *t, int count, const double *want, int line)
{
    double got[16];
    ck_assert_int_eq(fg_tensor_size(t), count);
    read_values(t, got);
    for (int i = 0; i < count; i++)
        assert_close(got[i], want[i], 0, "an element", line);
}

static fg_tensor *matrix(int64_t rows, int64_t columns, const double *values)
{
    return keep(make_tensor(device, FG_F32, 2, (int64_t[]){rows, columns}, values));
}

static void sum_and_its_square(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = fg_add(in[0], in[1]);
    out[1] = fg_square(out[0]);
}

static fg_function *two_outputs(void)
{
    ASSERT_OK(fg_trace_many(&parsed[n_parsed], sum_and_its_square, 2, 2, NULL));
    return parsed[n_parsed++];
}

START_TEST(maps_have_one_output_or_many_and_work_in_place)
{
    device = open_device(_i);
    fg_tensor *in[] = {VECTOR(1, 2, 3), VECTOR(4, 5, 6)},
              *out[] = {VECTOR(0, 0, 0), VECTOR(0, 0, 0)};
    ASSERT_OK(fg_map(two_outputs(), 2, in, 2, out, NULL));
    ASSERT_HOLDS(out[0], 5, 7, 9);
    ASSERT_HOLDS(out[1], 25, 49, 81);
    ASSERT_OK(fg_map(two_outputs(), 2, in, 2, in, NULL));
    ASSERT_HOLDS(in[0], 5, 7, 9);
    ASSERT_HOLDS(in[1], 25, 49, 81);
    ASSERT_OK(fg_map(two_outputs(), 2, in, 2, (fg_tensor *[]){NULL, out[0]}, NULL));
    ASSERT_HOLDS(out[0], 900, 3136, 8100);

    fg_tensor *x = VECTOR(-1, 0, 1, 2);
    ASSERT_OK(fg_map(formula("relu(x)"), 1, &x, 1, &x, NULL));
    ASSERT_HOLDS(x, 0, 0, 1, 2);
    ASSERT_OK(fg_map(formula("10 + index()"), 0, NULL, 1, &x, NULL));
    ASSERT_HOLDS(x, 10, 11, 12, 13);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 5);

    fg_tensor *lone = SCALAR(3);
    ASSERT_OK(fg_map(formula("x*x"), 1, &lone, 1, &lone, NULL));
    ASSERT_HOLDS(lone, 9);
}
END_TEST

START_TEST(a_loss_is_per_item_summed_or_averaged)
{
    device = open_device(_i);
    fg_function *f = formula("w*x^2 + unused*0^1");
    fg_tensor *in[] = {SCALAR(3), VECTOR(1, 2, 3, 4), SCALAR(1)};
    fg_tensor *grads[] = {SCALAR(9), VECTOR(9, 9, 9, 9), SCALAR(9)};
    fg_tensor *total = SCALAR(9), *each = VECTOR(9, 9, 9, 9);

    ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, in, total, grads, NULL));
    ASSERT_HOLDS(total, 22.5);
    ASSERT_HOLDS(grads[0], 7.5);
    ASSERT_HOLDS(grads[1], 1.5, 3, 4.5, 6);
    ASSERT_HOLDS(grads[2], 0);
    ASSERT_OK(fg_value_and_grad(f, FG_PER_ITEM, 3, in, each, grads, NULL));
    ASSERT_HOLDS(each, 3, 12, 27, 48);
    ASSERT_HOLDS(grads[0], 30);
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, 3, in, total, NULL, NULL));
    ASSERT_HOLDS(total, 90);
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, 3, in, NULL, in, NULL));
    ASSERT_HOLDS(in[0], 30);
    ASSERT_HOLDS(in[1], 6, 12, 18, 24);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 4);
}
END_TEST

START_TEST(a_vjp_weighs_each_output)
{
    device = open_device(_i);
    fg_tensor *in[] = {VECTOR(1, 2, 3), SCALAR(1)}, *grads[] = {VECTOR(0, 0, 0), SCALAR(0)};
    ASSERT_OK(fg_vjp(two_outputs(), 2, in, 2, (fg_tensor *[]){SCALAR(100), VECTOR(1, 0, -1)}, grads,
                     NULL));
    ASSERT_HOLDS(grads[0], 104, 100, 92);
    ASSERT_HOLDS(grads[1], 296);
    ASSERT_OK(fg_vjp(two_outputs(), 2, in, 2, (fg_tensor *[]){NULL, VECTOR(1, 1, 2)}, grads, NULL));
    ASSERT_HOLDS(grads[0], 4, 6, 16);
}
END_TEST

START_TEST(reductions_take_chosen_axes_or_all)
{
    device = open_device(_i);
    fg_tensor *m = matrix(2, 3, (double[]){1, 2, 3, 4, 5, 6});
    fg_tensor *three = VECTOR(0, 0, 0), *two = VECTOR(0, 0), *column = matrix(2, 1, NULL),
              *one = SCALAR(0);
    ASSERT_OK(fg_reduce(FG_SUM, m, 1, (int[]){0}, three, NULL));
    ASSERT_HOLDS(three, 5, 7, 9);
    ASSERT_OK(fg_reduce(FG_SUM, m, 1, (int[]){1}, two, NULL));
    ASSERT_HOLDS(two, 6, 15);
    ASSERT_OK(fg_reduce(FG_MEAN, m, 1, (int[]){-1}, column, NULL));
    ASSERT_HOLDS(column, 2, 5);
    ASSERT_OK(fg_reduce(FG_MIN, m, 0, NULL, one, NULL));
    ASSERT_HOLDS(one, 1);
    ASSERT_OK(fg_reduce(FG_MAX, matrix(2, 3, (double[]){-1, NAN, -3, -4, -5, -6}), 1, (int[]){0},
                        three, NULL));
    ASSERT_HOLDS(three, -1, NAN, -3);
    ASSERT_OK(fg_reduce(FG_MIN, three, 0, NULL, one, NULL));
    ASSERT_HOLDS(one, NAN);
    ASSERT_OK(fg_reduce(FG_SUM, VECTOR(1, INFINITY, 2, 3, 4, 5), 0, NULL, one, NULL));
    ASSERT_HOLDS(one, INFINITY);
}
END_TEST

START_TEST(empty_tensors_work)
{
    device = open_device(_i);
    fg_tensor *in[] = {SCALAR(0), matrix(0, 3, NULL), VECTOR(1, 2, 3)};
    fg_tensor *grads[] = {SCALAR(9), matrix(0, 3, NULL), VECTOR(9, 9, 9)}, *loss = SCALAR(9);
    ASSERT_OK(fg_value_and_grad(formula("log(s)*x*b + 1/s"), FG_MEAN, 3, in, loss, grads, NULL));
    ASSERT_HOLDS(loss, 0);
    ASSERT_HOLDS(grads[0], 0);
    ASSERT_HOLDS(grads[2], 0, 0, 0);
    ASSERT_OK(fg_reduce(FG_MAX, in[1], 1, (int[]){0}, grads[2], NULL));
    ASSERT_HOLDS(grads[2], -INFINITY, -INFINITY, -INFINITY);
    ASSERT_OK(fg_reduce(FG_MIN, in[1], 0, NULL, loss, NULL));
    ASSERT_HOLDS(loss, INFINITY);
    ASSERT_OK(fg_reduce(FG_MEAN, in[1], 1, (int[]){1}, matrix(0, 1, NULL), NULL));

    fg_tensor *no_columns = matrix(3, 0, NULL), *column = matrix(3, 1, (double[]){9, 9, 9});
    ASSERT_OK(fg_reduce(FG_SUM, no_columns, 1, (int[]){1}, grads[2], NULL));
    ASSERT_HOLDS(grads[2], 0, 0, 0);
    ASSERT_OK(fg_vjp(formula("a*b"), 2, (fg_tensor *[]){no_columns, matrix(3, 1, NULL)}, 1,
                     &no_columns, (fg_tensor *[]){NULL, column}, NULL));
    ASSERT_HOLDS(column, 0, 0, 0);
}
END_TEST

START_TEST(a_call_computes_in_its_widest_tensor_type)
{
    device = open_device(_i);
    fg_function *f = formula("(x + tiny) - x");
    fg_tensor *tiny, *narrow = VECTOR(9), *wide = keep(make_vector(device, FG_F64, 1, NULL));
    ASSERT_OK(fg_tensor_number(&tiny, 0x1p-40));
    fg_tensor *in[] = {VECTOR(1), keep(tiny)};
    ASSERT_OK(fg_map(f, 2, in, 1, &narrow, NULL));
    ASSERT_HOLDS(narrow, 0);
    ASSERT_OK(fg_map(f, 2, in, 1, &wide, NULL));
    ASSERT_HOLDS(wide, 0x1p-40);
    in[0] = wide;
    ASSERT_OK(fg_map(f, 2, in, 1, &narrow, NULL));
    ASSERT_HOLDS(narrow, 0x1p-40);
}
END_TEST

START_TEST(fast_mode_is_a_kernel_of_its_own)
{
    device = open_device(_i);
    fg_options fast = FG_OPTIONS_INIT;
    fast.math = FG_MATH_FAST;
    fg_function *f = formula("x/k + 0");
    fg_tensor *in[] = {VECTOR(3, 6), SCALAR(3)}, *out = VECTOR(0, 0);
    double got[2];
    ASSERT_OK(fg_map(f, 2, in, 1, &out, NULL));
    ASSERT_OK(fg_map(f, 2, in, 1, &out, &fast));
    read_values(out, got);
    ASSERT_CLOSE(got[1], 2, 1e-6);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_MEMORY_HITS), 0);
}
END_TEST

START_TEST(new_sizes_and_numbers_need_no_new_kernel)
{
    device = open_device(_i);
    fg_function *f = formula("rate*(x + 1)");
    fg_tensor *rate, *loss = SCALAR(0);
    const int64_t sizes[] = {100, 1, 0, 70001};
    ASSERT_OK(fg_tensor_number(&rate, 0));
    keep(rate);
    for (int i = 0; i < COUNT(sizes); i++) {
        ASSERT_OK(fg_tensor_set_number(rate, i + 1));
        fg_tensor *in[] = {rate, keep(make_vector(device, FG_F32, sizes[i], NULL))};
        ASSERT_OK(fg_value_and_grad(f, FG_SUM, 2, in, loss, NULL, NULL));
        ASSERT_HOLDS(loss, (double)((i + 1) * sizes[i]));
        ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 2, in, loss, NULL, NULL));
        ASSERT_HOLDS(loss, sizes[i] ? i + 1 : 0);
    }
    const int hits_of_each = COUNT(sizes) - 1;
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_MEMORY_HITS),
                      hits_of_each + hits_of_each);
}
END_TEST

START_TEST(warm_and_prepared_calls_allocate_nothing)
{
    device = open_device(_i);
    fg_function *f = parse("(a*x + b)^2");
    fg_tensor *a, *big = keep(make_tensor(device, FG_F32, 2, (int64_t[]){20000, 3}, NULL));
    ASSERT_OK(fg_tensor_number(&a, 2));
    fg_tensor *in[] = {a, VECTOR(1, 2, 3), make_scalar(device, FG_F32, 1)}, *loss = SCALAR(0);
    fg_tensor *big_in[] = {a, in[1], big}, *grads[] = {SCALAR(0), VECTOR(0, 0, 0), NULL};
    fg_call *call;
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_SUM, 3, in, loss, grads, NULL));
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 0);

    for (int round = 0; round < 2; round++, forbid_allocations(true)) {
        ASSERT_OK(fg_value_and_grad(f, FG_SUM, 3, in, loss, grads, NULL));
        ASSERT_OK(fg_value_and_grad(f, FG_MEAN, 3, big_in, loss, grads, NULL));
    }
    ASSERT_OK(fg_tensor_set_number(a, 1));
    fg_function_free(f);
    fg_tensor_free(a);
    fg_tensor_free(in[2]);
    ASSERT_OK(fg_call_run(call));
    forbid_allocations(false);
    ASSERT_HOLDS(loss, 29);
    ASSERT_HOLDS(grads[1], 4, 6, 8);
    fg_call_free(call);
}
END_TEST

START_TEST(every_kind_of_call_can_be_prepared)
{
    device = open_device(_i);
    fg_function *f = formula("x^2");
    fg_tensor *x = VECTOR(1, 2), *slope = VECTOR(0, 0), *sum = SCALAR(0);
    fg_call *calls[3];
    ASSERT_OK(fg_prepare_map(&calls[0], f, 1, &x, 1, &x, NULL));
    ASSERT_OK(fg_prepare_vjp(&calls[1], f, 1, &x, 1, &x, &slope, NULL));
    ASSERT_OK(fg_prepare_reduce(&calls[2], FG_SUM, slope, 0, NULL, sum, NULL));
    for (int i = 0; i < 2 * COUNT(calls); i++)
        ASSERT_OK(fg_call_run(calls[i % COUNT(calls)]));
    ASSERT_HOLDS(sum, 2 + 2 * 16 * 16);
    for (int i = 0; i < COUNT(calls); i++)
        fg_call_free(calls[i]);
}
END_TEST

/* Added one after another in f32, these would be out by a hundredth. */
START_TEST(long_sums_stay_accurate)
{
    optimize_cuda_kernels();
    device = open_device(_i);
    fg_tensor *tenth = SCALAR((float)0.1), *many, *sums = VECTOR(0, 0), *sum = SCALAR(0);
    const int64_t n = 700001;
    double got[2];
    ASSERT_OK(fg_tensor_view(&many, tenth, 0, 2, (int64_t[]){n, 2}, (int64_t[]){0, 0}));
    ASSERT_OK(fg_reduce(FG_SUM, keep(many), 0, NULL, sum, NULL));
    ASSERT_CLOSE(read_scalar(sum), 2 * (double)n * (float)0.1, 1e-6);
    ASSERT_OK(fg_reduce(FG_MEAN, many, 1, (int[]){0}, sums, NULL));
    read_values(sums, got);
    ASSERT_CLOSE(got[1], (float)0.1, 1e-6);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clean_up);
    add_device_test(tests, maps_have_one_output_or_many_and_work_in_place);
    add_device_test(tests, a_loss_is_per_item_summed_or_averaged);
    add_device_test(tests, a_vjp_weighs_each_output);
    add_device_test(tests, reductions_take_chosen_axes_or_all);
    add_device_test(tests, empty_tensors_work);
    add_device_test(tests, a_call_computes_in_its_widest_tensor_type);
    add_device_test(tests, fast_mode_is_a_kernel_of_its_own);
    add_device_test(tests, new_sizes_and_numbers_need_no_new_kernel);
    add_device_test(tests, warm_and_prepared_calls_allocate_nothing);
    add_device_test(tests, every_kind_of_call_can_be_prepared);
    add_device_test(tests, long_sums_stay_accurate);
}
