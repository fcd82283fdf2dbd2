/* The CPU device in an unhelpful process: no compiler, a fork, other floating-point modes. */
#include "src/base/base.h"
#include "tests/harness.h"

#include <fenv.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ITEMS = 400000 };

/* The mean of `formula` over enough items, all equal to `x`, to need the pool. */
static fg_status mean_of(fg_device *device, const char *formula, double x, double *mean)
{
    fg_function *f = parse(formula);
    fg_tensor *one = make_scalar(device, FG_F64, x), *loss = make_scalar(device, FG_F64, NAN),
              *many;
    ASSERT_OK(fg_tensor_view(&many, one, 0, 1, &(int64_t){ITEMS}, &(int64_t){0}));
    const fg_status status = fg_value_and_grad(f, FG_MEAN, 1, &many, loss, NULL, NULL);
    *mean = read_scalar(loss);
    free_tensors(3, (fg_tensor *[]){one, many, loss});
    fg_function_free(f);
    return status;
}

static void assert_mean(fg_device *device, const char *formula, double x, double want)
{
    double mean;
    ASSERT_OK(mean_of(device, formula, x, &mean));
    ck_assert_double_eq(mean, want);
}

static void start_cold(void)
{
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    setenv("FUSEGRAD_THREADS", "3", 1);
}

static const struct {
    const char *variable, *value, *script, *reason;
} troubles[] = {
    {"PATH", "/nowhere", NULL, "no C compiler found"},
    {"FUSEGRAD_CC", "cc; true", NULL, "'cc; true', but there is no such program"},
    {"TMPDIR", "/dev/null", NULL, "cannot make a folder"},
    {"FUSEGRAD_CC", NULL, "echo 'no space left' >&2; exit 3",
     "failed with status 3:\nno space left"},
    {"FUSEGRAD_CC", NULL, "kill -9 $$", "killed by signal 9"},
    {"FUSEGRAD_CC", NULL, "exit 0", "cannot open the compiler's output"},
    {"FUSEGRAD_CC", NULL, "echo junk > \"$2\"", "cannot load"},
};

static const char *write_script(const char *body)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/my cc", scratch_folder());
    FILE *file = fopen(path, "w");
    fprintf(file, "#!/bin/sh\n%s\n", body);
    ck_assert(fclose(file) == 0 && chmod(path, 0700) == 0);
    return path;
}

START_TEST(without_a_working_compiler_it_interprets_and_says_why)
{
    setenv(troubles[_i].variable,
           troubles[_i].value ? troubles[_i].value : write_script(troubles[_i].script), 1);
    fg_device *device = open_device(ON_CPU);
    double mean;
    ASSERT_FAILS(mean_of(device, "x^2", 3, &mean), FG_ERR_COMPILE, troubles[_i].reason);
    ck_assert(isnan(mean));
    fg_device_close(device);

    unsetenv("FUSEGRAD_STRICT");
    device = open_device(ON_CPU);
    assert_mean(device, "x^2", 3, 9);
    assert_mean(device, "x^2", 4, 16);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_FALLBACKS), 1);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_COMPILES), 0);
    ck_assert_ptr_nonnull(strstr(fg_device_fallback_reason(device), troubles[_i].reason));
    fg_device_close(device);
}
END_TEST

START_TEST(a_compiler_that_ctrl_c_has_ended_is_run_again)
{
    signal(SIGINT, SIG_DFL); /* A shell cannot undo an inherited SIG_IGN. */
    setenv("FUSEGRAD_CC", write_script("mkdir \"$0 ended\" && kill -INT $$\nexec cc \"$@\""), 1);
    unsetenv("FUSEGRAD_STRICT");
    fg_device *device = open_device(ON_CPU);
    double mean;
    ASSERT_FAILS(mean_of(device, "x^2", 3, &mean), FG_ERR_INTERRUPTED, "killed by signal");
    assert_mean(device, "x^2", 3, 9);
    ck_assert_ptr_null(fg_device_fallback_reason(device));
    fg_device_close(device);
}
END_TEST

/* This compiler refuses the flag as gold does, and fails for good if it is asked again. */
START_TEST(a_linker_that_cannot_pack_segments_is_asked_once)
{
    setenv("FUSEGRAD_CC",
           write_script("case \"$*\" in *noseparate-code*)\n"
                        "    mkdir \"$0 refused\" && echo 'noseparate-code: unknown -z option'\n"
                        "    exit 1\n"
                        "esac\n"
                        "exec cc \"$@\""),
           1);
    fg_device *device = open_device(ON_CPU);
    assert_mean(device, "x^2", 3, 9);
    assert_mean(device, "x^3", 2, 8);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_COMPILES), 2);
    fg_device_close(device);
}
END_TEST

START_TEST(compiling_leaves_no_files_even_with_sigchld_ignored)
{
    const char *temporary = scratch_folder();
    setenv("TMPDIR", temporary, 1);
    signal(SIGCHLD, SIG_IGN);
    fg_device *device = open_device(ON_CPU);
    assert_mean(device, "asin(x)", 0, 0);
    ck_assert_ptr_null(fg_device_fallback_reason(device));
    ck_assert_int_eq(rmdir(temporary), 0);
    fg_device_close(device);
}
END_TEST

START_TEST(a_forked_child_goes_on_with_the_same_handle)
{
    fg_device *device = open_device(ON_CPU);
    assert_mean(device, "x^2", 3, 9);
    for (int calls = 0; calls < 2; calls++) {
        if (check_fork() == 0) {
            if (calls) {
                assert_mean(device, "x^2", 4, 16);
                assert_mean(device, "x^3", 2, 8);
            }
            fg_device_close(device);
            _exit(0);
        }
        int status;
        ck_assert(wait(&status) > 0 && status == 0);
    }
    assert_mean(device, "x^2", 5, 25);
    fg_device_close(device);
}
END_TEST

START_TEST(the_callers_float_mode_is_neither_used_nor_lost)
{
    fg_device *device = open_device(_i);
    fg_function *constants = parse("x*0.7 + 1e-40*(x == 0)");
    fg_tensor *x = make_vector(device, FG_F32, 2, (double[]){0, 1});
    float got[2];
    assert_mean(device, "x*x", 0x1p-530, 0x1p-1060);
    const uint64_t before = fg_float_mode_enter(true);
    fesetround(FE_UPWARD);
    assert_mean(device, "(x + 1e-30) - x", 1, 0);
    assert_mean(device, "x*x > 0", 0x1p-530, 1);
    ASSERT_OK(fg_map(constants, 1, &x, 1, &x, NULL));
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    const volatile double tiny = 0x1p-530;
    ck_assert(tiny * tiny == 0);
    fg_float_mode_leave(before);
    ASSERT_OK(fg_tensor_read(x, got, sizeof got));
    ck_assert(got[0] == 1e-40F && got[1] == 0.7F);
    fg_tensor_free(x);
    fg_function_free(constants);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_cold, NULL);
    tcase_add_loop_test(tests, without_a_working_compiler_it_interprets_and_says_why, 0,
                        COUNT(troubles));
    tcase_add_test(tests, a_compiler_that_ctrl_c_has_ended_is_run_again);
    tcase_add_test(tests, a_linker_that_cannot_pack_segments_is_asked_once);
    tcase_add_test(tests, compiling_leaves_no_files_even_with_sigchld_ignored);
    tcase_add_test(tests, a_forked_child_goes_on_with_the_same_handle);
    tcase_add_loop_test(tests, the_callers_float_mode_is_neither_used_nor_lost, ON_INTERP,
                        ON_CPU + 1);
}
