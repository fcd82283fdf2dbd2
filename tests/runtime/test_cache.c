/* The kernel cache, in memory and on disk, sound and otherwise. */
#include "src/runtime/cache/cache.h"
#include "tests/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[PATH_MAX];

static void use_a_new_cache(void)
{
    snprintf(folder, sizeof folder, "%s/not yet/made; $(at all)", scratch_folder());
    setenv("FUSEGRAD_CACHE_DIR", folder, 1);
}

static void add_and_check(fg_device *device, int addend)
{
    char text[32];
    snprintf(text, sizeof text, "x + %d", addend);
    fg_function *f = parse(text);
    fg_tensor *x = make_scalar(device, FG_F64, 0.5);
    ASSERT_OK(fg_map(f, 1, &x, 1, &x, NULL));
    ck_assert_double_eq(read_scalar(x), addend + 0.5);
    fg_tensor_free(x);
    fg_function_free(f);
}

/* Where a new handle gets its kernel from. */
static fg_counter source_of_kernel(int which, int addend)
{
    fg_device *device = open_device(which);
    add_and_check(device, addend);
    add_and_check(device, addend);
    const uint64_t compiles = fg_device_counter(device, FG_COUNTER_COMPILES);
    ck_assert_uint_eq(compiles + fg_device_counter(device, FG_COUNTER_DISK_HITS), 1);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_MEMORY_HITS), 1);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 2);
    fg_device_close(device);
    return compiles ? FG_COUNTER_COMPILES : FG_COUNTER_DISK_HITS;
}

static void count_entry(const fg_cache_entry *entry, void *count)
{
    ck_assert_uint_eq(strlen(entry->key), 32);
    ++*(int *)count;
}

static int entries(void)
{
    int count = 0;
    ASSERT_OK(fg_cache_list(count_entry, &count));
    return count;
}

static const char *only_file(void)
{
    static char path[PATH_MAX + 64];
    glob_t found;
    snprintf(path, sizeof path, "%s/*", folder);
    ck_assert_int_eq(glob(path, 0, NULL, &found), 0);
    ck_assert_uint_eq(found.gl_pathc, 1);
    snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

START_TEST(a_kernel_is_compiled_once_and_kept_private)
{
    struct stat about;
    ck_assert_int_eq(entries(), 0);
    ck_assert_int_eq(source_of_kernel(_i, 1), FG_COUNTER_COMPILES);
    ck_assert_int_eq(source_of_kernel(_i, 1), FG_COUNTER_DISK_HITS);
    ck_assert(stat(folder, &about) == 0 && (about.st_mode & 0777) == 0700);
    ck_assert(stat(only_file(), &about) == 0 && (about.st_mode & 0777) == 0600);

    ck_assert_int_eq(chdir(folder), 0);
    close(creat("notes.txt", 0600));
    ck_assert_int_eq(entries(), 1);
    ASSERT_OK(fg_cache_clear());
    ck_assert_ptr_nonnull(strstr(only_file(), "notes.txt"));
}
END_TEST

enum { FLIPPED, TRUNCATED, EMPTY, OPEN_TO_OTHERS, ANOTHER_KERNEL, A_PIPE, KINDS_OF_DAMAGE };

START_TEST(a_damaged_entry_costs_a_recompile)
{
    char path[PATH_MAX + 64];
    source_of_kernel(ON_CPU, 1);
    snprintf(path, sizeof path, "%s", only_file());
    if (_i == FLIPPED) {
        const int fd = open(path, O_WRONLY);
        ck_assert_int_eq(pwrite(fd, "\xcc\xcc\xcc", 3, 1000), 3);
        close(fd);
    } else if (_i == TRUNCATED || _i == EMPTY) {
        ck_assert_int_eq(truncate(path, _i == EMPTY ? 0 : 1000), 0);
    } else if (_i == OPEN_TO_OTHERS) {
        ck_assert_int_eq(chmod(path, 0666), 0);
    } else if (_i == ANOTHER_KERNEL) {
        unlink(path);
        source_of_kernel(ON_CPU, 2);
        ck_assert_int_eq(rename(only_file(), path), 0);
    } else {
        ck_assert(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    }
    ck_assert_int_eq(source_of_kernel(ON_CPU, 1), FG_COUNTER_COMPILES);
    ck_assert_int_eq(source_of_kernel(ON_CPU, 1), FG_COUNTER_DISK_HITS);
}
END_TEST

/* Permissions do not stop root, but /proc and a path through a file stop everyone. */
START_TEST(a_cache_that_cannot_be_written_costs_a_recompile)
{
    const char *const places[] = {"/proc", "/dev/null/cache", ""};
    setenv("FUSEGRAD_CACHE_DIR", places[_i], 1);
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    ck_assert_int_eq(source_of_kernel(ON_CPU, 1), FG_COUNTER_COMPILES);
    ck_assert_int_eq(source_of_kernel(ON_CPU, 1), FG_COUNTER_COMPILES);
}
END_TEST

static fg_text image_of(size_t bytes)
{
    fg_text image = {0};
    memset(fg_text_extend(&image, bytes), 'x', bytes);
    return image;
}

static bool is_cached(uint64_t number)
{
    fg_text image = {0};
    const bool found = fg_disk_cache_read(&image, (fg_key){0, number}, "cpu");
    fg_text_free(&image);
    return found;
}

START_TEST(a_full_disk_leaves_the_cache_as_it_was)
{
    fg_text image = image_of(200000);
    fg_disk_cache_write(&image, (fg_key){0, 1}, "cpu");
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, RLIM_INFINITY}), 0);
    fg_disk_cache_write(&image, (fg_key){0, 1}, "cpu");
    fg_disk_cache_write(&image, (fg_key){0, 2}, "cpu");
    ck_assert(is_cached(1) && !is_cached(2));
    only_file();
    fg_text_free(&image);
}
END_TEST

START_TEST(the_least_recently_used_entry_goes_first)
{
    const struct timespec long_ago[] = {{1000, 0}, {1000, 0}}, longer_ago[] = {{1, 0}, {1, 0}};
    fg_text image = image_of(400000);
    setenv("FUSEGRAD_CACHE_MB", "1", 1);
    fg_disk_cache_write(&image, (fg_key){0, 1}, "cpu");
    fg_disk_cache_write(&image, (fg_key){0, 2}, "cpu");
    ck_assert_int_eq(chdir(folder), 0);
    ck_assert_int_eq(utimensat(AT_FDCWD, "00000000000000000000000000000001.cpu", longer_ago, 0), 0);
    ck_assert_int_eq(utimensat(AT_FDCWD, "00000000000000000000000000000002.cpu", long_ago, 0), 0);
    ck_assert(is_cached(1));
    fg_disk_cache_write(&image, (fg_key){0, 3}, "cpu");
    ck_assert(is_cached(1) && !is_cached(2) && is_cached(3));
    fg_text_free(&image);
}
END_TEST

START_TEST(eight_processes_share_a_cold_cache)
{
    for (int i = 0; i < 8; i++) {
        if (check_fork() == 0) {
            source_of_kernel(_i, 1);
            _exit(0);
        }
    }
    for (int i = 0, status; i < 8; i++)
        ck_assert(wait(&status) > 0 && status == 0);
    only_file();
    ck_assert_int_eq(source_of_kernel(_i, 1), FG_COUNTER_DISK_HITS);
}
END_TEST

static size_t count_files(const char *in, const char *pattern)
{
    glob_t found;
    ck_assert_int_eq(chdir(in), 0);
    const size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

START_TEST(a_kernel_is_dumped_whether_it_is_compiled_or_stored)
{
    const fg_counter sources[] = {FG_COUNTER_COMPILES, FG_COUNTER_DISK_HITS};
    for (int run = 0; run < COUNT(sources); run++) {
        const char *dumps = scratch_folder();
        setenv("FUSEGRAD_DUMP_DIR", dumps, 1);
        ck_assert_int_eq(source_of_kernel(_i, 1), sources[run]);
        ck_assert_uint_eq(count_files(dumps, _i == ON_CPU ? "*.c" : "*.cu"), 1);
        ck_assert_uint_eq(count_files(dumps, "*.bin"), 1);
    }
}
END_TEST

START_TEST(a_dump_that_cannot_be_written_fails_the_call)
{
    fg_device *device = open_device(ON_CPU);
    fg_function *f = parse("3*x");
    fg_tensor *x = make_scalar(device, FG_F64, 1);
    ck_assert_int_eq(chdir(scratch_folder()), 0);
    setenv("FUSEGRAD_DUMP_DIR", "absent", 1);
    ASSERT_FAILS(fg_map(f, 1, &x, 1, &x, NULL), FG_ERR_IO, "FUSEGRAD_DUMP_DIR");
    ck_assert_double_eq(read_scalar(x), 1);
    fg_tensor_free(x);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

START_TEST(memory_is_bounded_but_a_prepared_call_keeps_its_kernel)
{
    fg_device *device = open_device(ON_INTERP);
    fg_function *f = parse("3*x");
    fg_tensor *x = make_scalar(device, FG_F64, 1);
    fg_call *call;
    ASSERT_OK(fg_prepare_map(&call, f, 1, &x, 1, &x, NULL));
    for (int i = 1; i <= FG_MAX_LOADED_KERNELS; i++)
        add_and_check(device, i);
    add_and_check(device, 2);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_MEMORY_HITS), 1);
    add_and_check(device, 1);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_MEMORY_HITS), 1);
    ASSERT_OK(fg_call_run(call));
    ck_assert_double_eq(read_scalar(x), 3);
    fg_call_free(call);
    fg_tensor_free(x);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_a_new_cache, NULL);
    tcase_add_loop_test(tests, a_kernel_is_compiled_once_and_kept_private, ON_CPU, device_count());
    tcase_add_loop_test(tests, a_damaged_entry_costs_a_recompile, 0, KINDS_OF_DAMAGE);
    tcase_add_loop_test(tests, a_cache_that_cannot_be_written_costs_a_recompile, 0, 3);
    tcase_add_test(tests, a_full_disk_leaves_the_cache_as_it_was);
    tcase_add_test(tests, the_least_recently_used_entry_goes_first);
    tcase_add_loop_test(tests, eight_processes_share_a_cold_cache, ON_CPU, device_count());
    tcase_add_loop_test(tests, a_kernel_is_dumped_whether_it_is_compiled_or_stored, ON_CPU,
                        device_count());
    tcase_add_test(tests, a_dump_that_cannot_be_written_fails_the_call);
    tcase_add_test(tests, memory_is_bounded_but_a_prepared_call_keeps_its_kernel);
}
