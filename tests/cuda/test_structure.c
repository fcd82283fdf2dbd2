/* The paths that CUDA picks by size: teams, split rows, the sort and the tree of runs. Each is
 * compared with the interpreter, and its launches are counted. These run on a real driver too. */
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 4 };

typedef struct input {
    int64_t shape[2]; /* a second extent of 0 makes it a vector */
    int limit;        /* if not 0, it holds indices below this */
} input;

typedef struct problem {
    fg_callback *callback;
    input inputs[MAX_INPUTS];
    fg_math math;
    bool has_plan, is_skewed, is_in_place;
    int64_t misalignment; /* of the reals, in elements */
} problem;

/* The gradients, and then the loss. */
typedef struct outcome {
    double *values[MAX_INPUTS + 1];
    int64_t sizes[MAX_INPUTS + 1];
    uint64_t launches;
} outcome;

static fg_device *gpu;

static void start(void)
{
    gpu = open_device(ON_CUDA);
}

static void end(void)
{
    fg_device_close(gpu);
}

/* Skew gives one index to three units in four. */
static fg_tensor *make_input(fg_device *device, const problem *p, input in, uint64_t *seed)
{
    const int rank = in.shape[1] ? 2 : 1;
    const int64_t offset = in.limit ? 0 : p->misalignment;
    const int64_t length = offset + in.shape[0] * (rank == 2 ? in.shape[1] : 1);
    double *values = malloc((size_t)length * sizeof *values);
    for (int64_t i = 0; i < length; i++)
        values[i] = !in.limit                               ? random_between(seed, -1, 1)
                    : p->is_skewed && random_below(seed, 4) ? (double)(in.limit >> 1)
                                                            : random_below(seed, in.limit);
    fg_tensor *flat = make_vector(device, in.limit ? FG_I32 : FG_F32, length, values), *t, *plan;
    ASSERT_OK(fg_tensor_view(&t, flat, offset, rank, in.shape, NULL));
    fg_tensor_free(flat);
    free(values);
    if (!in.limit || !p->has_plan)
        return t;
    ASSERT_OK(fg_index_plan(&plan, t));
    fg_tensor_free(t);
    return plan;
}

static outcome solve(fg_device *device, const problem *p)
{
    fg_tensor *in[MAX_INPUTS], *out[MAX_INPUTS + 1] = {0};
    uint64_t seed = 1;
    int n = 0;
    for (; n < MAX_INPUTS && p->inputs[n].shape[0]; n++) {
        in[n] = make_input(device, p, p->inputs[n], &seed);
        if (n == 0 && p->is_in_place)
            ASSERT_OK(fg_tensor_view(&out[0], in[0], 0, 2, p->inputs[0].shape, NULL));
        else if (!p->inputs[n].limit)
            out[n] = make_input(device, p, p->inputs[n], &seed);
    }
    out[MAX_INPUTS] = make_scalar(device, FG_F32, 0);

    fg_function *f;
    fg_options options = FG_OPTIONS_INIT;
    options.math = p->math;
    ASSERT_OK(fg_trace(&f, p->callback, n, NULL));
    const uint64_t before = fg_device_counter(device, FG_COUNTER_LAUNCHES);
    ASSERT_OK(fg_value_and_grad(f, FG_MEAN, n, in, out[MAX_INPUTS], out, &options));
    outcome o = {.launches = fg_device_counter(device, FG_COUNTER_LAUNCHES) - before};
    for (int i = 0; i < COUNT(out); i++) {
        o.sizes[i] = out[i] ? fg_tensor_size(out[i]) : 0;
        o.values[i] = calloc((size_t)o.sizes[i] + 1, sizeof(double));
        if (out[i])
            read_values(out[i], o.values[i]);
    }
    free_tensors(n, in);
    free_tensors(COUNT(out), out);
    fg_function_free(f);
    return o;
}

/* The tolerance is a fraction of each tensor's largest element. */
static void assert_alike(outcome got, outcome want, double tolerance)
{
    for (int i = 0; i < COUNT(got.values); i++) {
        double largest = 0;
        for (int64_t k = 0; k < want.sizes[i]; k++)
            largest = fmax(largest, fabs(want.values[i][k]));
        for (int64_t k = 0; k < want.sizes[i]; k++) {
            if (!(fabs(got.values[i][k] - want.values[i][k]) <= tolerance * largest))
                ck_abort_msg("element %d of result %d is %.9g, not %.9g", (int)k, i,
                             got.values[i][k], want.values[i][k]);
        }
        free(got.values[i]);
        free(want.values[i]);
    }
}

/* Blocks and warps come in another order in the second run. */
static void check(const problem *p, uint64_t launches)
{
    fg_device *reference = open_device(ON_INTERP);
    const outcome got = solve(gpu, p);
    ck_assert_uint_eq(got.launches, launches);
    assert_alike(got, solve(reference, p), p->math == FG_MATH_FAST ? 2e-5 : 2e-6);
    if (p->math == FG_MATH_EXACT)
        assert_alike(solve(gpu, p), solve(gpu, p), 0);
    fg_device_close(reference);
}

/* Components */

static fg_expr squared_distance(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr d[2];
    for (int k = 0; k < 2; k++)
        d[k] = fg_sub(fg_at(in[0], k), fg_at(in[1], k));
    return fg_dot(2, d, d);
}

START_TEST(structs_are_moved_at_any_alignment)
{
    static const int64_t widths[] = {2, 3, 4, 6};
    const input structs = {{1003, widths[_i]}};
    for (int offset = 0; offset < 3; offset++)
        check(&(problem){squared_distance, {structs, structs}, .misalignment = offset}, 1);
}
END_TEST

/* Rows */

static fg_expr cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(fg_row_logsumexp(in[0]), fg_row_pick(in[0], in[1]));
}

static fg_expr scaled_norm(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr scale = fg_rsqrt(fg_add(fg_row_mean(fg_square(in[0])), 0.1));
    return fg_row_mean(fg_square(fg_add(fg_mul(fg_mul(in[0], scale), in[1]), 1)));
}

/* Teams of 1, of part of a warp, of several warps and of a block, and then split rows. */
static const int64_t row_shapes[][2] = {{2100, 3}, {301, 21}, {35, 300}, {270, 1028}, {5, 33001}};

enum { SPLIT = COUNT(row_shapes) - 1 };

START_TEST(one_kernel_serves_rows_of_any_length)
{
    for (int i = 0; i < COUNT(row_shapes); i++) {
        const int64_t rows = row_shapes[i][0], columns = row_shapes[i][1];
        const problem p = {
            cross_entropy, {{{rows, columns}}, {{rows}, (int)columns}}, .is_in_place = _i};
        check(&p, i == SPLIT ? 2 : 1);
    }
    ck_assert_uint_eq(fg_device_counter(gpu, FG_COUNTER_COMPILES) +
                          fg_device_counter(gpu, FG_COUNTER_DISK_HITS),
                      1);
}
END_TEST

START_TEST(per_column_gradients_take_no_further_launch)
{
    const int64_t rows = row_shapes[_i][0], columns = row_shapes[_i][1];
    check(&(problem){scaled_norm, {{{rows, columns}}, {{columns}}}}, _i == SPLIT ? 3 : 1);
}
END_TEST

static fg_expr scaled_row_sum(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(fg_mul(in[0], in[1]));
}

/* The rows' values overwrite an input that every member of a team reads. */
START_TEST(a_sum_over_a_million_columns_stays_accurate)
{
    const int64_t columns = _i ? 1000003 : 100;
    fg_function *f;
    fg_tensor *tenth = make_scalar(gpu, FG_F32, 0.1), *in[2];
    ASSERT_OK(fg_tensor_view(&in[0], tenth, 0, 2, (int64_t[]){2, columns}, (int64_t[]){0, 0}));
    in[1] = make_tensor(gpu, FG_F32, 2, (int64_t[]){2, 1}, (double[]){1, 2});
    ASSERT_OK(fg_trace(&f, scaled_row_sum, 2, NULL));
    ASSERT_OK(fg_map(f, 2, in, 1, &in[1], NULL));
    double sums[2];
    read_values(in[1], sums);
    for (int row = 0; row < 2; row++)
        ASSERT_CLOSE(sums[row], (row + 1) * (double)0.1F * (double)columns, 2e-7);
    free_tensors(3, (fg_tensor *[]){tenth, in[0], in[1]});
    fg_function_free(f);
}
END_TEST

/* Tables */

static fg_expr gathered_structs(const fg_expr *in, void *user)
{
    (void)user;
    return fg_exp(squared_distance((fg_expr[]){fg_take(in[0], in[1]), in[2]}, NULL));
}

START_TEST(the_sort_takes_a_launch_for_each_byte_of_the_keys)
{
    static const struct {
        int keys, units, launches;
    } sizes[] = {{1, 15, 3}, {300, 4096, 3}, {256, 13000, 5}, {257, 9001, 6}, {65537, 4097, 7}};
    const int keys = sizes[_i].keys, units = sizes[_i].units;
    problem p = {gathered_structs, {{{keys, 2}}, {{units}, keys}, {{units, 2}}}};
    check(&p, (uint64_t)sizes[_i].launches);
    p.is_skewed = true;
    check(&p, (uint64_t)sizes[_i].launches);
    p.math = FG_MATH_FAST;
    check(&p, 3);
    p.math = FG_MATH_EXACT;
    p.has_plan = true;
    check(&p, 3);
}
END_TEST

static fg_expr gathered_rows(const fg_expr *in, void *user)
{
    (void)user;
    return fg_exp(fg_row_mean(fg_mul(fg_take(in[0], in[1]), fg_take(in[0], in[2]))));
}

START_TEST(gathers_of_wide_rows_share_their_launches)
{
    const input table = {{5, _i ? 301 : 40}}, indices = {{400}, 5};
    check(&(problem){gathered_rows, {table, indices, indices}, .has_plan = _i, .is_skewed = true},
          _i ? 3 : 5);
}
END_TEST

static fg_expr window_of_twenty(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum = fg_const(0);
    for (int k = 0; k < 20; k++)
        sum = fg_add(sum, fg_square(fg_take(in[0], fg_add(in[1], k))));
    return sum;
}

START_TEST(many_gathers_are_summed_in_batches)
{
    check(&(problem){window_of_twenty, {{{60}}, {{500}, 40}}}, 5);
}
END_TEST

/* Huge kernels */

/* Runs of arithmetic, cut by a branch and a sine, with values that outlive them. */
static fg_expr relax(fg_expr x, fg_expr rate, int steps)
{
    fg_expr y = fg_abs(x);
    for (int i = 0; i < steps; i++) {
        const fg_expr pull = fg_sub(fg_sqrt(fg_add(fg_square(y), 1)), fg_mul(rate, x));
        y = fg_add(y, fg_div(fg_neg(pull), fg_add(fg_square(y), 300)));
        if (i % 9 == 0)
            y = fg_where(fg_gt(x, 0), fg_add(y, fg_mul(fg_sin(y), 0.01)), y);
    }
    return y;
}

static fg_expr relaxed_items_and_rows(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr mean = fg_row_mean(relax(in[0], in[1], 100));
    return fg_square(relax(fg_add(mean, 1), relax(in[1], fg_const(0.5), 40), 60));
}

START_TEST(a_huge_kernel_has_its_arithmetic_in_ptx)
{
    fg_function *f;
    fg_call *call;
    char *source;
    fg_tensor *in[] = {make_tensor(gpu, FG_F32, 2, (int64_t[]){9, 7}, NULL),
                       make_vector(gpu, FG_F32, 1, NULL)};
    fg_tensor *loss = make_scalar(gpu, FG_F32, 0);
    ASSERT_OK(fg_trace(&f, relaxed_items_and_rows, 2, NULL));
    ASSERT_OK(fg_prepare_value_and_grad(&call, f, FG_MEAN, 2, in, loss, in, NULL));
    ASSERT_OK(fg_call_source(&source, call, f));
    ck_assert(strstr(source, "asm volatile"));
    check(&(problem){relaxed_items_and_rows, {{{9, 7}}, {{1}}}}, 1);
    fg_string_free(source);
    fg_call_free(call);
    free_tensors(3, (fg_tensor *[]){in[0], in[1], loss});
    fg_function_free(f);
}
END_TEST

/* Faults */

static fg_expr entry(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

/* Every index from `first` on is bad, each in another way. */
static fg_status take_badly(int first)
{
    enum { UNITS = 5000 };
    static int64_t indices[UNITS];
    for (int i = 0; i < UNITS; i++)
        indices[i] = i < first ? i % 7 : INT64_C(-1234567890120000) - i;
    fg_function *f;
    fg_tensor *in[2] = {make_vector(gpu, FG_F32, 7, NULL)};
    fg_tensor *taken = make_vector(gpu, FG_F32, UNITS, NULL);
    ASSERT_OK(fg_tensor_create(&in[1], gpu, FG_I64, 1, &(int64_t){UNITS}, indices));
    ASSERT_OK(fg_trace(&f, entry, 2, NULL));
    const fg_status status = fg_map(f, 2, in, 1, &taken, NULL);
    free_tensors(3, (fg_tensor *[]){in[0], in[1], taken});
    fg_function_free(f);
    return status;
}

START_TEST(the_first_fault_waits_for_the_host_and_is_reported_once)
{
    ASSERT_OK(take_badly(1234));
    ASSERT_FAILS(take_badly(5000), FG_ERR_INDEX,
                 "item 1234 is -1234567890121234, but that axis of inputs[0] has 7 entries");
    ASSERT_OK(fg_device_synchronize(gpu));
    ASSERT_OK(take_badly(5000));
    ASSERT_OK(fg_device_synchronize(gpu));
    ASSERT_OK(take_badly(4999));
    ASSERT_FAILS(fg_device_synchronize(gpu), FG_ERR_INDEX, "item 4999 is");
}
END_TEST

START_TEST(a_split_row_reports_its_label)
{
    fg_function *f;
    fg_tensor *loss = make_scalar(gpu, FG_F32, 0);
    fg_tensor *in[] = {make_tensor(gpu, FG_F32, 2, (int64_t[]){3, 70000}, NULL),
                       make_vector(gpu, FG_I32, 3, (double[]){69999, 70000, -1})};
    ASSERT_OK(fg_trace(&f, cross_entropy, 2, NULL));
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, 2, in, loss, NULL, NULL));
    ASSERT_FAILS(fg_device_synchronize(gpu), FG_ERR_INDEX,
                 "label of row 1 is 70000, but there are 70000 columns");
    ASSERT_CLOSE(read_scalar(loss), log(70000), 2e-7);
    free_tensors(3, (fg_tensor *[]){in[0], in[1], loss});
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    optimize_cuda_kernels();
    skip_unless(device_count() > ON_CUDA, "the cuda device does not open");
    tcase_add_checked_fixture(tests, start, end);
    tcase_add_loop_test(tests, structs_are_moved_at_any_alignment, 0, 4);
    tcase_add_loop_test(tests, one_kernel_serves_rows_of_any_length, 0, 2);
    tcase_add_loop_test(tests, per_column_gradients_take_no_further_launch, 0, COUNT(row_shapes));
    tcase_add_loop_test(tests, a_sum_over_a_million_columns_stays_accurate, 0, 2);
    tcase_add_loop_test(tests, the_sort_takes_a_launch_for_each_byte_of_the_keys, 0, 5);
    tcase_add_loop_test(tests, gathers_of_wide_rows_share_their_launches, 0, 2);
    tcase_add_test(tests, many_gathers_are_summed_in_batches);
    tcase_add_test(tests, a_huge_kernel_has_its_arithmetic_in_ptx);
    tcase_add_test(tests, the_first_fault_waits_for_the_host_and_is_reported_once);
    tcase_add_test(tests, a_split_row_reports_its_label);
}
