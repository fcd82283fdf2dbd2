/* The CUDA back end against a driver that is missing, odd or failing. Needs the stand-in. */
#include "src/backends/cuda/nvrtc.h"
#include "tests/cli/run.h"
#include "tests/gpusim/control.h"
#include "tests/harness.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNKNOWN_ERROR = 999 };

static const gpusim_control *sim;

static void find_stand_in(void)
{
    sim = gpusim_find();
    ck_assert_ptr_nonnull(sim);
}

static void assert_nothing_is_left(void)
{
    const gpusim_counts left = sim->counts();
    ck_assert_msg(!left.live_allocations && !left.live_modules && !left.live_streams &&
                      !left.live_events && !left.live_pools && !left.context_references &&
                      !left.context_depth,
                  "something leaked after a failure of %s", sim->failed_call());
}

/* A folder whose only entry is a link of this name. */
static const char *folder_with(const char *name, const char *target)
{
    const char *folder = scratch_folder();
    const int fd = open(folder, O_DIRECTORY);
    ck_assert_int_eq(symlinkat(target, fd, name), 0);
    close(fd);
    return folder;
}

static const struct {
    const char *variable, *value, *message;
} absences[] = {
    {"LD_LIBRARY_PATH", NULL, "no NVIDIA driver"},
    {"GPUSIM_INIT_ERROR", "34", "link stub"},
    {"GPUSIM_INIT_ERROR", "803", "reboot"},
    {"GPUSIM_DEVICES", "", "finds no GPU"},
    {"FUSEGRAD_NVRTC_DIR", "/nowhere", "was not found"},
    {"GPUSIM_DRIVER", "11.8", "update it"},
    {"GPUSIM_DRIVER", "12.4", "NVRTC 13 is newer than the NVIDIA driver"},
};

START_TEST(without_a_usable_gpu_the_default_is_the_cpu_and_info_says_why)
{
    setenv(absences[_i].variable,
           absences[_i].value ? absences[_i].value : folder_with("libcuda.so.1", "/dev/null"), 1);
    if (_i ==
        COUNT(absences) - 1) { /* the host may have NVRTC 12 too, so any library poses as 13 */
        Dl_info library;
        ck_assert(dladdr(sim, &library));
        setenv("FUSEGRAD_NVRTC_DIR", folder_with("libnvrtc.so.13", library.dli_fname), 1);
    }
    assert_refused(RUN("eval", "--device", "cuda", "x", "x=1"), 1, absences[_i].message);
    ck_assert_ptr_nonnull(strstr(output_of(RUN("info")), absences[_i].message));
    json_t *result = json_of(RUN("eval", "--json", "x^2", "x=3"));
    ck_assert_str_eq(json_string_value(json_object_get(result, "device")), "cpu");
    ck_assert_double_eq(json_number_value(json_object_get(result, "value")), 9);
}
END_TEST

static const struct {
    int driver, capability;
    int major, architecture; /* that should be chosen */
    bool makes_ptx;
} targets[] = {
    {13, 90, 13, 90},         {13, 87, 13, 87},         {13, 110, 13, 110},
    {13, 70, 12, 70},         {13, 61, 12, 61},         {12, 103, 12, 100},
    {12, 110, 12, 100, true}, {13, 112, 13, 103, true}, {13, 101, 13, 100, true},
};

START_TEST(tegras_code_is_for_tegra_alone_and_an_old_card_gets_an_old_nvrtc)
{
    char path[PATH_MAX];
    fg_nvrtc nvrtc;
    const char *folder = folder_with("libnvrtc.so.12", POSING_NVRTC_12);
    snprintf(path, sizeof path, "%s/libnvrtc.so.13", folder);
    ck_assert_int_eq(symlink(POSING_NVRTC_13, path), 0);
    setenv("FUSEGRAD_NVRTC_DIR", folder, 1);
    ASSERT_OK(fg_nvrtc_open(&nvrtc, targets[_i].driver, targets[_i].capability));
    ck_assert_int_eq(nvrtc.major, targets[_i].major);
    ck_assert_int_eq(nvrtc.architecture, targets[_i].architecture);
    ck_assert_int_eq(nvrtc.makes_ptx, targets[_i].makes_ptx);
    ASSERT_FAILS(fg_nvrtc_open(&nvrtc, 13, 37), FG_ERR_DEVICE, "3.7 is too old for NVRTC 12.8");
}
END_TEST

START_TEST(another_gpus_memory_cannot_be_wrapped)
{
    fg_device *first, *second;
    fg_tensor *wrapped;
    setenv("GPUSIM_DEVICES", "9.0,9.0", 1);
    ASSERT_OK(fg_device_open(&first, "cuda:0"));
    ASSERT_OK(fg_device_open(&second, "cuda:1"));
    fg_tensor *x = make_scalar(second, FG_F32, 7);
    ASSERT_FAILS(fg_tensor_wrap(&wrapped, first, FG_F32, 0, NULL, NULL, fg_tensor_data(x)),
                 FG_ERR_ARGUMENT, "data is on cuda:1, and not on cuda:0");
    ASSERT_OK(fg_tensor_wrap(&wrapped, second, FG_F32, 0, NULL, NULL, fg_tensor_data(x)));
    ck_assert_double_eq(read_scalar(wrapped), 7);
    free_tensors(2, (fg_tensor *[]){wrapped, x});
    fg_device_close(first);
    fg_device_close(second);
}
END_TEST

typedef struct job {
    fg_device *device;
    fg_function *f;
    fg_tensor *inputs[2], *grads[2], *column;
    double slopes[2];
} job;

static fg_status run_job(job *j, const char *name)
{
    const int64_t shape[] = {2, 2};
    const double x[] = {1, 2, 3, 4};
    fg_status status;
    j->f = parse("x*w^2");
    if ((status = fg_device_open(&j->device, name)) ||
        (status = fg_tensor_create(&j->inputs[0], j->device, FG_F64, 2, shape, x)) ||
        (status = fg_tensor_wrap(&j->inputs[1], j->device, FG_F64, 1, shape, NULL,
                                 fg_tensor_data(j->inputs[0]))) ||
        (status = fg_tensor_create(&j->grads[0], j->device, FG_F64, 2, shape, NULL)) ||
        (status = fg_tensor_create(&j->grads[1], j->device, FG_F64, 1, shape, NULL)) ||
        (status = fg_value_and_grad(j->f, FG_SUM, 2, j->inputs, NULL, j->grads, NULL)) ||
        (status = fg_device_set_stream(j->device, NULL)) ||
        (status = fg_tensor_select(&j->column, j->grads[0], 1, 1)) ||
        (status = fg_tensor_read(j->column, j->slopes, sizeof j->slopes)))
        return status;
    ck_assert(j->slopes[0] == 4 && j->slopes[1] == 4);
    if ((status = fg_tensor_read(j->grads[1], j->slopes, sizeof j->slopes)))
        return status;
    ck_assert(j->slopes[0] == 8 && j->slopes[1] == 24);
    return FG_OK;
}

static void end_job(job *j)
{
    free_tensors(2, j->inputs);
    free_tensors(2, j->grads);
    fg_tensor_free(j->column);
    fg_function_free(j->f);
    fg_device_close(j->device);
}

START_TEST(each_gpu_gets_code_for_its_own_architecture)
{
    const char *const names[] = {"cuda:0", "cuda:1", "cuda:2"}, *const capabilities[] = {
                                                                    "9.0", "8.0", "7.5"};
    job jobs[COUNT(names)] = {0};
    fg_device *missing;
    setenv("GPUSIM_DEVICES", "9.0,8.0,7.5", 1);
    for (int i = 0; i < COUNT(names); i++) {
        ASSERT_OK(run_job(&jobs[i], names[i]));
        ck_assert_str_eq(fg_device_name(jobs[i].device), names[i]);
        ck_assert_ptr_nonnull(strstr(fg_device_description(jobs[i].device), capabilities[i]));
    }
    ASSERT_FAILS(fg_device_open(&missing, "cuda:3"), FG_ERR_DEVICE, "finds 3 GPUs");
    ck_assert_ptr_nonnull(strstr(output_of(RUN("info")), "cuda:2"));
    fg_device *own = jobs[0].device;
    job other = {0};
    ASSERT_OK(fg_device_open(&other.device, "cuda:1"));
    ASSERT_FAILS(fg_device_set_stream(own, fg_device_stream(other.device)), FG_ERR_DEVICE,
                 "context");
    end_job(&other);
    for (int i = 0; i < COUNT(names); i++)
        end_job(&jobs[i]);
    assert_nothing_is_left();
}
END_TEST

/* What a failed call was itself to release stays, until the context goes; nothing else may. A push
 * that fails with no error returned was the first step of a release. */
static bool is_a_release(const char *call, fg_status status)
{
    return (strstr(call, "Push") && status == FG_OK) || strstr(call, "Free") ||
           strstr(call, "Unload") || strstr(call, "Destroy") || strstr(call, "Release") ||
           strstr(call, "Pop");
}

/* In a child, since the driver is started once for a process. Gives whether a call failed. */
static bool survives_failing(int64_t nth)
{
    enum { NOTHING_FAILED = 3 };
    if (check_fork() == 0) {
        job j = {0};
        sim->fail_call(NULL, nth, UNKNOWN_ERROR);
        const fg_status status = run_job(&j, "cuda");
        if (status != FG_OK)
            ASSERT_FAILS(status, FG_ERR_DEVICE, sim->failed_call());
        end_job(&j);
        if (!sim->failed_call() || !is_a_release(sim->failed_call(), status))
            assert_nothing_is_left();
        exit(sim->failed_call() ? EXIT_SUCCESS : NOTHING_FAILED);
    }
    int ending;
    ck_assert(wait(&ending) > 0 && WIFEXITED(ending));
    ck_assert_msg(WEXITSTATUS(ending) == 0 || WEXITSTATUS(ending) == NOTHING_FAILED, "call %d",
                  (int)nth);
    return WEXITSTATUS(ending) == 0;
}

START_TEST(each_driver_call_may_fail)
{
    int64_t nth = 1;
    while (survives_failing(nth))
        nth++;
    ck_assert_int_gt(nth, 80);
}
END_TEST

START_TEST(running_out_of_device_memory_is_survivable)
{
    setenv("GPUSIM_MEMORY", "1000000", 1);
    job j = {0};
    fg_tensor *huge;
    ASSERT_OK(run_job(&j, "cuda"));
    ASSERT_FAILS(fg_tensor_create(&huge, j.device, FG_F32, 1, &(int64_t){300000}, NULL),
                 FG_ERR_NOMEM, "the GPU is out of memory");
    ASSERT_OK(fg_value_and_grad(j.f, FG_SUM, 2, j.inputs, NULL, j.grads, NULL));
    ASSERT_OK(fg_device_synchronize(j.device));
    end_job(&j);
    assert_nothing_is_left();
}
END_TEST

START_TEST(a_kernel_that_faults_is_reported_with_what_to_do)
{
    fg_device *device = open_device(ON_CUDA);
    fg_tensor *small = make_vector(device, FG_F32, 4, NULL), *sum = make_scalar(device, FG_F32, 0),
              *lie;
    float host[4];
    ASSERT_FAILS(fg_tensor_wrap(&lie, device, FG_F32, 1, &(int64_t){4}, NULL, host),
                 FG_ERR_ARGUMENT, "not memory that cuda:0 can reach");
    ASSERT_OK(
        fg_tensor_wrap(&lie, device, FG_F32, 1, &(int64_t){400}, NULL, fg_tensor_data(small)));
    ASSERT_OK(fg_reduce(FG_SUM, lie, 0, NULL, sum, NULL));
    ASSERT_FAILS(fg_tensor_read(sum, host, sizeof *host), FG_ERR_DEVICE, "until it restarts");
    ASSERT_FAILS(fg_reduce(FG_SUM, small, 0, NULL, sum, NULL), FG_ERR_DEVICE, "until it restarts");
    free_tensors(3, (fg_tensor *[]){small, sum, lie});
    fg_device_close(device);
    ck_assert_ptr_nonnull(sim->collect_finding());
}
END_TEST

START_TEST(a_call_is_one_launch_and_neither_waits_nor_allocates)
{
    job j = {0};
    fg_call *call;
    ASSERT_OK(run_job(&j, "cuda"));
    ASSERT_OK(fg_prepare_value_and_grad(&call, j.f, FG_MEAN, 2, j.inputs, NULL, j.grads, NULL));
    const gpusim_counts before = sim->counts();
    ASSERT_OK(fg_call_run(call));
    ASSERT_OK(fg_value_and_grad(j.f, FG_SUM, 2, j.inputs, NULL, j.grads, NULL));
    const gpusim_counts after = sim->counts();
    ck_assert_int_eq(after.launches - before.launches, 2);
    ck_assert(after.synchronizations == before.synchronizations &&
              after.allocations == before.allocations);
    fg_call_free(call);
    end_job(&j);
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(device_count() > ON_CUDA,
                "the cuda device does not open, so NO TEST HAS RUN ON IT");
    tcase_add_checked_fixture(tests, find_stand_in, NULL);
    tcase_add_loop_test(tests, without_a_usable_gpu_the_default_is_the_cpu_and_info_says_why, 0,
                        COUNT(absences));
    tcase_add_loop_test(tests, tegras_code_is_for_tegra_alone_and_an_old_card_gets_an_old_nvrtc, 0,
                        COUNT(targets));
    tcase_add_test(tests, another_gpus_memory_cannot_be_wrapped);
    tcase_add_test(tests, each_gpu_gets_code_for_its_own_architecture);
    tcase_add_test(tests, each_driver_call_may_fail);
    tcase_add_test(tests, running_out_of_device_memory_is_survivable);
    tcase_add_test(tests, a_kernel_that_faults_is_reported_with_what_to_do);
    tcase_add_test(tests, a_call_is_one_launch_and_neither_waits_nor_allocates);
}
