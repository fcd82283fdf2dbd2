/* Each allocation, file operation and compiler run of each job fails in turn. The job then gives
 * its usual result or an error that says why, and leaves no damage. */
#include "jobs.h"
#include "src/base/base.h"
#include "tests/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum fault { NONE, ALLOCATION, JSON_ALLOCATION, FILE_OPERATION } fault;

static fault armed;
static int chances_left;

static bool strikes(fault kind)
{
    return armed == kind && chances_left-- == 0;
}

static bool allow(size_t bytes)
{
    (void)bytes;
    return !strikes(ALLOCATION);
}

static void *allocate_json(size_t bytes)
{
    return strikes(JSON_ALLOCATION) ? (errno = ENOMEM, NULL) : malloc(bytes);
}

/* These take the place of the C library's. */
#define FILE_CALL(...) (strikes(FILE_OPERATION) ? (errno = ENOSPC, -1) : syscall(__VA_ARGS__))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int fd, const void *bytes, size_t count)
{
    return FILE_CALL(SYS_write, fd, bytes, count);
}

int fsync(int fd)
{
    return (int)FILE_CALL(SYS_fsync, fd);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return (int)FILE_CALL(SYS_renameat2, from_folder, from, to_folder, to, 0);
}

int rename(const char *from, const char *to)
{
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static size_t count_files(const char *folder, const char *pattern)
{
    char whole[PATH_MAX];
    glob_t found;
    snprintf(whole, sizeof whole, "%s/%s", folder, pattern);
    const size_t count = glob(whole, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void assert_files_open(const char *folder)
{
    static const char *const names[] = {"file", "model.safetensors"};
    for (int i = 0; i < COUNT(names); i++) {
        char path[PATH_MAX];
        fg_safetensors *file = NULL;
        snprintf(path, sizeof path, "%s/%s", folder, names[i]);
        if (access(path, F_OK) == 0)
            ASSERT_OK(fg_safetensors_open(&file, path));
        fg_safetensors_close(file);
    }
}

/* A kernel that cannot be read from the disk cache is compiled again. That is alike in every job,
 * and slow, so for all but one the compiler gets no folder and the run ends there. */
static bool withholds_compiler(int job, bool is_cold)
{
    const bool has_it = is_cold || is_thorough() || strcmp(job_name(job), "gathers") == 0;
    return !has_it && setenv("TMPDIR", "/dev/null", 1) == 0;
}

/* Gives how many faults there were to try. With a cold cache, each run also writes its kernels. */
static int sweep(int job, const char *device, fault kind, bool is_cold)
{
    const char *folder = scratch_folder();
    double want, got;
    setenv("TMPDIR", folder, 1);
    ASSERT_OK(run_job(job, device, folder, &want));
    const size_t descriptors = count_files("/proc/self/fd", "*"), files = count_files(folder, "*");
    const bool lacks_compiler = withholds_compiler(job, is_cold);
    for (int chances = 0;; chances++) {
        if (is_cold)
            ASSERT_OK(fg_cache_clear());
        fg_fail(FG_OK, "%s", "");
        chances_left = chances;
        armed = kind;
        const fg_status status = run_job(job, device, folder, &got);
        armed = NONE;
        const char *cause = kind == FILE_OPERATION ? strerror(ENOSPC) : "memory";
        if (lacks_compiler && status == FG_ERR_COMPILE && chances_left < 0)
            cause = "cannot make a folder for the compiler";
        if (status == FG_OK ? got != want : !strstr(fg_last_error(), cause))
            ck_abort_msg("%s on %s, fault %d: status %d, result %g for %g: %s", job_name(job),
                         device, chances, status, got, want, fg_last_error());
        assert_files_open(folder);
        if (chances_left >= 0) {
            ck_assert_uint_eq(count_files("/proc/self/fd", "*"), descriptors);
            ck_assert_uint_eq(count_files(folder, "*"), files);
            return chances;
        }
    }
}

START_TEST(each_allocation_may_fail)
{
    fg_allocation_gate = allow;
    json_set_alloc_funcs(allocate_json, free);
    ck_assert_int_gt(sweep(_i, "interp", ALLOCATION, false), 0);
    ck_assert_int_gt(sweep(_i, "cpu", ALLOCATION, false), 0);
    sweep(_i, "interp", JSON_ALLOCATION, false);
}
END_TEST

START_TEST(each_write_of_a_users_file_may_fail)
{
    int count = 0;
    for (int job = 0; job < job_count(); job++)
        count += sweep(job, "interp", FILE_OPERATION, false);
    ck_assert_int_gt(count, 10);
}
END_TEST

static int job_named(const char *name)
{
    int job = job_count() - 1;
    while (job > 0 && strcmp(job_name(job), name) != 0)
        job--;
    ck_assert_str_eq(job_name(job), name);
    return job;
}

/* Each fault costs a compiler run, so these are jobs of one kernel: traced, and pre-written. */
static const char *const COLD_JOBS[] = {"gathers", "epilogue"};

START_TEST(each_write_and_allocation_of_a_new_kernel_may_fail)
{
    const int job = job_named(COLD_JOBS[_i / 2]);
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    fg_allocation_gate = allow;
    ck_assert_int_gt(sweep(job, "cpu", _i % 2 ? FILE_OPERATION : ALLOCATION, true), 3);
    ck_assert_uint_eq(count_files(getenv("FUSEGRAD_CACHE_DIR"), "*~*"), 0);
}
END_TEST

/* With a compiler that fails for one kernel, and leaves half an object. Those before it are cached
 * by then, so each kernel in turn is the one. Without FUSEGRAD_STRICT, it is interpreted. */
START_TEST(each_compiler_run_may_fail)
{
    char compiler[PATH_MAX], marker[PATH_MAX];
    double want, got;
    const char *folder = scratch_folder();
    snprintf(compiler, sizeof compiler, "%s/cc", folder);
    snprintf(marker, sizeof marker, "%s/cc.spares", folder);
    FILE *script = fopen(compiler, "w");
    ck_assert(script &&
              fputs("#!/bin/sh\nrmdir \"$0.spares\" && exec cc \"$@\"\necho half >\"$2\"\nexit 1\n",
                    script) >= 0 &&
              fclose(script) == 0 && chmod(compiler, 0700) == 0);
    setenv("FUSEGRAD_CC", compiler, 1);
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    ASSERT_OK(run_job(_i, "interp", folder, &want));
    for (fg_status status = FG_ERR_COMPILE; status != FG_OK; mkdir(marker, 0700)) {
        setenv("FUSEGRAD_STRICT", "1", 1);
        status = run_job(_i, "cpu", folder, &got);
        if (status != FG_OK)
            ASSERT_FAILS(status, FG_ERR_COMPILE, "failed with status 1");
        setenv("FUSEGRAD_STRICT", "0", 1);
        ASSERT_OK(run_job(_i, "cpu", folder, &got));
        ASSERT_CLOSE(got, want, 1e-6);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_allocation_may_fail, 0, job_count());
    tcase_add_test(tests, each_write_of_a_users_file_may_fail);
    tcase_add_loop_test(tests, each_write_and_allocation_of_a_new_kernel_may_fail, 0,
                        2 * COUNT(COLD_JOBS));
    for (int job = 0; job < job_count(); job++)
        tcase_add_loop_test(tests, each_compiler_run_may_fail, job, job + is_sampled(job, 4));
}
