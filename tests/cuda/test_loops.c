/* What CUDA alone does for users' loops: warps in lockstep, their copies of dense gradients, and
 * stopping a launch. Results are compared with the interpreter's, and the stand-in finds races. */
#include "tests/gpusim/control.h"
#include "tests/structure/rig.h"

#include <stdlib.h>

/* Makes its tensors on the rig's device. */
typedef problem problem_maker(int variant);

static solution compare(problem_maker *make, int variant, double tolerance)
{
    use_device(ON_INTERP, 1);
    const problem plain = make(variant);
    const solution want = solve(&plain);
    use_device(ON_CUDA, 1);
    const problem p = make(variant);
    const solution got = solve(&p);
    ASSERT_VALUES(got.loss, values_of(want.loss), tolerance);
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (want.grads[i])
            ASSERT_VALUES(got.grads[i], values_of(want.grads[i]), tolerance);
    }
    return got;
}

/* Dense gradients */

/* Each step reads one entry that all items share, and one of the item's own choice. */
static fg_expr wander(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[1];
    fg_loop (t, in[2], 1, &x) {
        const fg_expr own = fg_int_mod(fg_mul(fg_add(t, 1), in[3]), fg_length(in[0], 0));
        x = fg_add(fg_mul(x, fg_take(in[0], t)), fg_take(in[0], own));
    }
    return x;
}

static problem wanderers(int64_t entries, int64_t items)
{
    return (problem){traced(wander, 4, NULL),
                     FG_MEAN,
                     {random_tensor(FG_F64, SHAPE(entries)), random_tensor(FG_F64, SHAPE(items)),
                      random_indices(FG_I32, SHAPE(items), 6),
                      random_indices(FG_I32, SHAPE(items), (int)entries)}};
}

enum { CROWDED, LONE, NO_ITEMS, FAST, N_CROWDS };

static problem crowd(int variant)
{
    problem p = wanderers(37, variant == LONE ? 1 : variant == NO_ITEMS ? 0 : 9013);
    p.reduction = FG_SUM;
    p.math = variant == FAST ? FG_MATH_FAST : p.math;
    return p;
}

START_TEST(lanes_may_add_at_any_offsets_and_stop_at_any_step)
{
    const solution got = compare(crowd, _i, 1e-13);
    ck_assert_uint_eq(got.launches, 2);
    if (_i == CROWDED) {
        use_device(ON_CUDA, 1);
        const problem again = crowd(_i);
        ASSERT_SAME(solve(&again).grads[0], got.grads[0]);
    }
}
END_TEST

static fg_expr dot_product(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, fg_length(in[0], -1), sum)
        sum = fg_mul(fg_element(in[0], k), fg_element(in[1], k));
    return sum;
}

/* Small whole numbers are summed exactly, and so are rounded only once. */
static problem narrow(int variant)
{
    static const fg_dtype dtypes[] = {FG_F16, FG_BF16, FG_F32};
    return (problem){traced(dot_product, 2, NULL),
                     FG_SUM,
                     {tensor_of(dtypes[variant], SHAPE(700, 3),
                                values_of(random_indices(FG_I32, SHAPE(700, 3), 9))),
                      tensor_of(dtypes[variant], SHAPE(3), VALUES(1, -2, 3))}};
}

START_TEST(a_gradient_is_rounded_once_to_its_own_type)
{
    compare(narrow, _i, 0);
}
END_TEST

static fg_expr window_sum(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum;
    fg_sum_over (k, 2, sum)
        sum = fg_square(fg_take(in[0], fg_add(in[1], k)));
    return sum;
}

enum { EXCLUSIVE, SHARED, SHARED_AND_FAST, N_LARGE_GRADIENTS };

/* An f16 gradient cannot be direct, though each item has its own entries. */
static problem large_gradient(int variant)
{
    enum { ITEMS = 2000, ENTRIES = 32768 };
    if (variant == EXCLUSIVE)
        return (problem){traced(dot_product, 2, NULL),
                         FG_SUM,
                         {tensor_of(FG_F16, SHAPE(ITEMS, 40),
                                    values_of(random_indices(FG_I32, SHAPE(ITEMS, 40), 9))),
                          random_indices(FG_I32, SHAPE(40), 9)}};
    problem p = {
        traced(window_sum, 2, NULL),
        FG_SUM,
        {random_tensor(FG_F64, SHAPE(ENTRIES)), random_indices(FG_I32, SHAPE(ITEMS), ENTRIES - 1)}};
    p.math = variant == SHARED_AND_FAST ? FG_MATH_FAST : p.math;
    return p;
}

/* The items would fill eight blocks, but this card's share of 2 MiB has copies of the table for
 * only one. The tensors take less than 1 MiB. */
START_TEST(the_copies_stay_within_their_share_of_the_card)
{
    setenv("GPUSIM_MEMORY", "128M", 1);
    setenv("FUSEGRAD_POOL", "0", 1);
    compare(large_gradient, _i, 1e-13);
    if (gpusim_find())
        ck_assert_int_le(gpusim_find()->counts().device_bytes, 3 << 20);
}
END_TEST

/* On the stand-in's card a thread gets several items, and most threads' sums overflow. */
static problem overflowing(int variant)
{
    (void)variant;
    enum { N = 9000 };
    double *large = zeros(2L * N);
    for (int i = 0; i < 2 * N; i++)
        large[i] = i % 14 < 2 ? 0x1p100 : 0x1.8p126;
    return (problem){
        traced(dot_product, 2, NULL),
        FG_MEAN,
        {tensor_of(FG_F32, SHAPE(N, 2), large), tensor_of(FG_F32, SHAPE(2), VALUES(2, 0.5))}};
}

START_TEST(a_mean_that_overflows_adds_to_its_gradients_once)
{
    const solution got = compare(overflowing, 0, 1e-6);
    ck_assert(isfinite(values_of(got.loss)[0]));
}
END_TEST

/* Rows */

/* The table gets terms from row code before, between and after the sweeps, and from a sweep. */
static fg_expr along_rows(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr before, between, of_item, after;
    fg_sum_over (j, in[2], before)
        before = fg_square(fg_take(in[0], j));
    const fg_expr mean = fg_row_mean(in[1]);
    fg_sum_over (j, in[2], between)
        between = fg_mul(mean, fg_take(in[0], j));
    fg_sum_over (j, 2, of_item)
        of_item = fg_square(fg_sub(fg_mul(in[1], fg_take(in[0], j)), mean));
    const fg_expr spread = fg_row_mean(of_item);
    fg_sum_over (j, in[2], after)
        after = fg_square(fg_sub(spread, fg_take(in[0], j)));
    return fg_add(fg_add(before, between), after);
}

/* Teams are of one thread, part of a warp, several warps, and for the last several blocks. */
static const int64_t ROW_SHAPES[][2] = {{301, 2}, {45, 27}, {5, 333}, {2, 33000}};

static problem rows(int variant)
{
    const int64_t *extents = ROW_SHAPES[variant];
    double *counts = zeros(extents[0]);
    for (int64_t i = 0; i < extents[0]; i++)
        counts[i] = (double)((i + 3) % 5);
    return (problem){traced(along_rows, 3, NULL),
                     FG_SUM,
                     {random_tensor(FG_F64, SHAPE(4)),
                      random_tensor(FG_F64, SHAPE(extents[0], extents[1])),
                      tensor_of(FG_I32, SHAPE(extents[0], 1), counts)}};
}

START_TEST(row_code_adds_once_however_many_threads_run_it)
{
    const solution got = compare(rows, _i, 1e-12);
    ck_assert_int_eq(got.launches > 2, _i == COUNT(ROW_SHAPES) - 1);
}
END_TEST

/* Without loops */

static fg_expr chosen(const fg_expr *in, void *user)
{
    (void)user;
    return fg_element(in[0], in[1]);
}

START_TEST(the_rest_of_a_last_group_reads_nothing)
{
    use_device(ON_CUDA, 1);
    enum { WIDTH = 1000 };
    fg_tensor *x = random_tensor(FG_F32, SHAPE(5, WIDTH)), *out = blank(FG_F32, SHAPE(5));
    fg_tensor *at = tensor_of(FG_I32, SHAPE(5), VALUES(0, 1, 2, 3, 4));
    ASSERT_OK(settled(fg_map(traced(chosen, 2, NULL), 2, LIST(x, at), 1, &out, NULL)));
    const double *all = values_of(x), *got = values_of(out);
    for (int64_t i = 0; i < 5; i++)
        ck_assert_double_eq(got[i], all[i * WIDTH + i]);
}
END_TEST

/* Stopping */

static fg_expr count_down(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_while_loop (fg_gt(x, 0), 1, &x)
        x = fg_sub(x, fg_take(in[1], in[2]));
    return x;
}

enum { N_COUNTERS = 600 };

/* Any item may start at infinity, and any have a bad index. */
static fg_call *prepare_countdown(fg_tensor **slope, int endless, int bad)
{
    double *starts = zeros(N_COUNTERS), *indices = zeros(N_COUNTERS);
    for (int i = 0; i < N_COUNTERS; i++) {
        starts[i] = i == endless ? INFINITY : i % 100 == 3 ? 70 : 1;
        indices[i] = i == bad;
    }
    fg_call *call;
    *slope = blank(FG_F32, SHAPE(1));
    ASSERT_OK(fg_prepare_value_and_grad(&call, traced(count_down, 3, NULL), FG_SUM, 3,
                                        LIST(tensor_of(FG_F32, SHAPE(N_COUNTERS), starts),
                                             tensor_of(FG_F32, SHAPE(1), VALUES(1)),
                                             tensor_of(FG_I32, SHAPE(N_COUNTERS), indices)),
                                        NULL, LIST(NULL, *slope, NULL), NULL));
    return call;
}

START_TEST(an_endless_loop_outranks_bad_indices_and_spares_the_next_launch)
{
    fg_device *device = use_device(ON_CUDA, 1);
    ASSERT_OK(fg_device_set_max_steps(device, 100));
    fg_tensor *slope;
    fg_call *both = prepare_countdown(&slope, 517, 2), *bad = prepare_countdown(&slope, -1, 300);
    fg_call *good = prepare_countdown(&slope, -1, -1);

    ASSERT_FAILS(settled(fg_call_run(both)), FG_ERR_LIMIT, "of item 517 did not end within 100");
    ASSERT_OK(settled(fg_call_run(good)));
    ASSERT_HOLDS(slope, -(594 + 6 * 70));

    /* The stand-in runs nothing until it is waited for, so the first fault is still unreported. */
    ASSERT_OK(fg_call_run(bad));
    const fg_status early = fg_call_run(both);
    ck_assert(early == FG_OK || !gpusim_find());
    ASSERT_FAILS(fg_device_synchronize(device), FG_ERR_LIMIT, "of item 517");
    ASSERT_FAILS(settled(fg_call_run(bad)), FG_ERR_INDEX, "the index of item 300 is 1");
    fg_call_free(both);
    fg_call_free(bad);
    fg_call_free(good);
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(device_count() > ON_CUDA, "the cuda device does not open");
    optimize_cuda_kernels();
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, lanes_may_add_at_any_offsets_and_stop_at_any_step, 0, N_CROWDS);
    tcase_add_loop_test(tests, the_copies_stay_within_their_share_of_the_card, 0,
                        N_LARGE_GRADIENTS);
    tcase_add_loop_test(tests, a_gradient_is_rounded_once_to_its_own_type, 0, 3);
    tcase_add_test(tests, a_mean_that_overflows_adds_to_its_gradients_once);
    tcase_add_loop_test(tests, row_code_adds_once_however_many_threads_run_it, 0,
                        COUNT(ROW_SHAPES));
    tcase_add_test(tests, the_rest_of_a_last_group_reads_nothing);
    tcase_add_test(tests, an_endless_loop_outranks_bad_indices_and_spares_the_next_launch);
}
