/* Which call reports a bad index that a GPU has met. These run on a real driver too. */
#include "src/backends/cuda/driver.h"
#include "src/io/dlpack_abi.h"
#include "tests/autograd/rig.h"
#include "tests/gpusim/control.h"

#include <sys/wait.h>
#include <unistd.h>

#define REPORT(index)                                                                              \
    "item 1 is " #index                                                                            \
    ", but that axis of inputs[0] has 3 entries; it contributed zero (an earlier call's"

static const gpusim_control *sim;
static const fg_function *entry, *twice;
static fg_tensor *table, *taken, *x, *y;

static fg_expr take(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

static fg_expr doubled(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(2, in[0]);
}

static void start(void)
{
    use_tape(ON_CUDA);
    sim = gpusim_find();
    entry = traced(take, 2, NULL);
    twice = traced(doubled, 1, NULL);
    table = F32(SHAPE(3), 10, 20, 30);
    taken = blank(FG_F32, SHAPE(2));
    x = F32(SHAPE(2, 2), 1, 1, 3, 3);
    y = blank_like(x);
}

static fg_tensor *indices_with(double second)
{
    return tensor_of(FG_I32, SHAPE(2), VALUES(0, second));
}

static fg_status take_at(fg_tensor *indices)
{
    return fg_map(entry, 2, LIST(table, indices), 1, &taken, NULL);
}

/* The library is not told that its work has run. */
static void let_the_gpu_catch_up(void)
{
    const fg_driver *driver;
    CUcontext context;
    ASSERT_OK(fg_driver_get(&driver));
    ck_assert(!driver->cuDevicePrimaryCtxRetain(&context, 0));
    ck_assert(!driver->cuCtxPushCurrent_v2(context));
    ck_assert(!driver->cuStreamSynchronize(fg_device_stream(device)));
    ck_assert(!driver->cuCtxPopCurrent_v2(&context) && !driver->cuDevicePrimaryCtxRelease_v2(0));
}

static void leave_a_fault(void)
{
    ASSERT_OK(take_at(indices_with(7)));
    let_the_gpu_catch_up();
}

static int64_t waits(void)
{
    return sim ? sim->counts().synchronizations : 0;
}

enum { MAP, PREPARED, LOSS, COPY, MATMUL, SOFTMAX, N_QUEUED };

static fg_status queue(int kind, fg_call *prepared)
{
    switch (kind) {
    case MAP:
        return fg_map(twice, 1, &x, 1, &y, NULL);
    case PREPARED:
        return fg_call_run(prepared);
    case LOSS:
        return fg_value_and_grad(twice, FG_SUM, 1, &x, NULL, &y, NULL);
    case COPY:
        return fg_tensor_copy(y, x);
    case MATMUL:
        return fg_matmul(x, x, NULL, y, NULL);
    default:
        return fg_softmax(x, y, NULL);
    }
}

START_TEST(any_queued_call_does_its_work_and_reports_once_without_waiting)
{
    fg_call *prepared = MAKE(fg_call, fg_prepare_map(&made, twice, 1, &x, 1, &y, NULL));
    ASSERT_OK(queue(_i, prepared));
    const double *want = values_of(y);
    ASSERT_OK(fg_tensor_write_doubles(y, 4, zeros(4)));
    leave_a_fault();

    const int64_t before = waits();
    forbid_allocations(true);
    ASSERT_FAILS(queue(_i, prepared), FG_ERR_INDEX, REPORT(7));
    forbid_allocations(false);
    ck_assert_int_eq(waits(), before);
    ASSERT_VALUES(y, want, 0);
    ASSERT_OK(queue(_i, prepared));
    fg_call_free(prepared);
}
END_TEST

/* The view has gaps, so its transfers launch a kernel on the way. */
START_TEST(reads_and_writes_do_their_work_and_report)
{
    double got[2];
    fg_tensor *t = _i ? view_of(y, 0, SHAPE(2), (int64_t[]){2}) : blank(FG_F32, SHAPE(2));
    leave_a_fault();
    ASSERT_FAILS(fg_tensor_write_doubles(t, 2, VALUES(4, 5)), FG_ERR_INDEX, REPORT(7));
    leave_a_fault();
    ASSERT_FAILS(fg_tensor_read_doubles(t, 2, got), FG_ERR_INDEX, REPORT(7));
    ck_assert(got[0] == 4 && got[1] == 5);
    fg_tensor *six = F32(SCALAR, 6);
    leave_a_fault();
    ASSERT_FAILS(fg_tensor_item(six, got), FG_ERR_INDEX, REPORT(7));
    ck_assert_double_eq(got[0], 6);
}
END_TEST

START_TEST(a_tape_and_a_fit_stop_with_the_report)
{
    leave_a_fault();
    ASSERT_REFUSED(fg_var_scale(input(x), 2), FG_ERR_INDEX, REPORT(7));

    const fg_var loss = fg_var_loss(twice, FG_SUM, 1, VARS(parameter(x)));
    leave_a_fault();
    ASSERT_FAILS(fg_backward(loss), FG_ERR_INDEX, REPORT(7));
    ck_assert_ptr_null(fg_gradient(x));

    fg_fit_problem p = FG_FIT_PROBLEM_INIT(twice, 1, 0, NULL, F64(SHAPE(2), 1, 3));
    leave_a_fault();
    ASSERT_FAILS(fg_fit(&p, &(fg_search)FG_SEARCH_INIT(zeros(1)), NULL), FG_ERR_INDEX, REPORT(7));
    ASSERT_OK(fg_fit(&p, &(fg_search)FG_SEARCH_INIT(zeros(1)), NULL));
}
END_TEST

START_TEST(creating_preparing_and_being_refused_leave_the_report)
{
    leave_a_fault();
    keep(MAKE(fg_tensor, fg_tensor_create(&made, device, FG_F32, 0, NULL, &(float){1})));
    fg_call_free(MAKE(fg_call, fg_prepare_map(&made, twice, 1, &x, 1, &y, NULL)));
    ck_assert_int_eq(fg_tensor_copy(y, table), FG_ERR_SHAPE);
    ASSERT_FAILS(fg_device_synchronize(device), FG_ERR_INDEX, REPORT(7));
}
END_TEST

START_TEST(one_report_covers_the_faults_before_it)
{
    fg_tensor *bad = indices_with(7), *worse = indices_with(8);
    ASSERT_OK(take_at(bad));
    const fg_status status = take_at(worse);
    ASSERT_FAILS(settled(status), FG_ERR_INDEX, REPORT(7));
    if (status == FG_OK)
        ASSERT_OK(fg_device_synchronize(device));
}
END_TEST

START_TEST(a_fault_of_the_reporting_call_is_not_lost)
{
    fg_tensor *worse = indices_with(8);
    leave_a_fault();
    ASSERT_FAILS(take_at(worse), FG_ERR_INDEX, REPORT(7));
    if (sim) /* A real GPU may be so quick that the first report covers both. */
        ASSERT_FAILS(fg_device_synchronize(device), FG_ERR_INDEX, REPORT(8));
}
END_TEST

/* The kernel runs before the call has made its last driver call. */
START_TEST(a_call_never_reports_its_own_fault_as_an_earlier_one)
{
    fg_tensor *bad = indices_with(7);
    ASSERT_OK(take_at(indices_with(1)));
    if (sim)
        sim->catch_up(3);
    ASSERT_OK(take_at(bad));
    if (sim)
        ASSERT_FAILS(fg_tensor_copy(y, x), FG_ERR_INDEX, REPORT(7));
}
END_TEST

static fg_status export_and_drop(fg_tensor *t, bool is_versioned)
{
    DLManagedTensorVersioned *versioned = NULL;
    DLManagedTensor *unversioned = NULL;
    const fg_status status = is_versioned ? fg_tensor_to_dlpack(&versioned, t, NULL)
                                          : fg_tensor_to_dlpack_unversioned(&unversioned, t, NULL);
    ck_assert((status == FG_OK) == (versioned || unversioned));
    if (versioned)
        versioned->deleter(versioned);
    if (unversioned)
        unversioned->deleter(unversioned);
    return status;
}

START_TEST(an_export_waits_only_for_work_that_checks_indices)
{
    fg_tensor *gradient = blank_like(table), *inputs[] = {table, indices_with(7)};
    ASSERT_OK(fg_value_and_grad(entry, FG_SUM, 2, inputs, NULL, LIST(gradient, NULL), NULL));
    ASSERT_FAILS(export_and_drop(gradient, _i), FG_ERR_INDEX, REPORT(7));

    ASSERT_OK(fg_tensor_copy(y, x));
    int64_t before = waits();
    ASSERT_OK(export_and_drop(y, _i));
    ck_assert_int_eq(waits(), before);

    leave_a_fault();
    before = waits();
    ASSERT_FAILS(export_and_drop(taken, _i), FG_ERR_INDEX, REPORT(7));
    ck_assert_int_eq(waits(), before);
}
END_TEST

START_TEST(a_save_or_a_load_reports_before_it_changes_anything)
{
    fg_initializer init = {device, FG_F32, .seed = 1};
    fg_layer *saved = KEPT(fg_layer, fg_layer_linear(&made, &init, 2, 2, true));
    fg_layer *other = KEPT(fg_layer, fg_layer_linear(&made, &init, 2, 2, true));
    fg_tensor *bad = indices_with(7), *before = copy_of(fg_layer_parameters(other)[0]);
    const char *path = path_to("weights");

    ASSERT_OK(take_at(bad));
    ASSERT_FAILS(fg_layer_save(saved, path), FG_ERR_INDEX, REPORT(7));
    ck_assert_int_ne(access(path, F_OK), 0);
    ASSERT_OK(fg_layer_save(saved, path));

    ASSERT_OK(take_at(bad));
    ASSERT_FAILS(fg_layer_load(other, path, 0), FG_ERR_INDEX, REPORT(7));
    ASSERT_SAME(fg_layer_parameters(other)[0], before);
}
END_TEST

START_TEST(a_forked_child_leaves_the_mailbox_alone)
{
    int status;
    leave_a_fault();
    if (check_fork() == 0)
        _exit(fg_tensor_copy(y, x) != FG_ERR_DEVICE || export_and_drop(y, true) != FG_ERR_DEVICE);
    ck_assert(wait(&status) > 0 && status == 0);
    ASSERT_FAILS(fg_device_synchronize(device), FG_ERR_INDEX, REPORT(7));
}
END_TEST

START_TEST(the_mailbox_may_fail_to_come_and_is_freed)
{
    static const char *const calls[] = {"cuMemHostAlloc", "cuMemHostGetDevicePointer_v2",
                                        "cuMemcpyHtoDAsync_v2"};
    fg_tensor *good = indices_with(1);
    for (int i = 0; i < COUNT(calls); i++) {
        sim->fail_call(calls[i], 1, FG_CUDA_ERROR_OUT_OF_MEMORY);
        ASSERT_FAILS(take_at(good), FG_ERR_NOMEM, calls[i]);
    }
    leave_a_fault();
    ASSERT_FAILS(take_at(good), FG_ERR_INDEX, REPORT(7));
    clear_tape_rig();
    ck_assert_int_eq(sim->counts().live_allocations, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(device_count() > ON_CUDA, "the cuda device does not open");
    tcase_add_checked_fixture(tests, start, clear_tape_rig);
    tcase_add_loop_test(tests, any_queued_call_does_its_work_and_reports_once_without_waiting, 0,
                        N_QUEUED);
    tcase_add_loop_test(tests, reads_and_writes_do_their_work_and_report, 0, 2);
    tcase_add_test(tests, a_tape_and_a_fit_stop_with_the_report);
    tcase_add_test(tests, creating_preparing_and_being_refused_leave_the_report);
    tcase_add_test(tests, one_report_covers_the_faults_before_it);
    tcase_add_test(tests, a_fault_of_the_reporting_call_is_not_lost);
    tcase_add_test(tests, a_call_never_reports_its_own_fault_as_an_earlier_one);
    tcase_add_loop_test(tests, an_export_waits_only_for_work_that_checks_indices, 0, 2);
    tcase_add_test(tests, a_save_or_a_load_reports_before_it_changes_anything);
    tcase_add_test(tests, a_forked_child_leaves_the_mailbox_alone);
    if (gpusim_find())
        tcase_add_test(tests, the_mailbox_may_fail_to_come_and_is_freed);
}
