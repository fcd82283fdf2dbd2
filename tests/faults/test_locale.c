/* In a locale with a decimal comma, each job gives the same results, texts, files and kernels. */
#include "jobs.h"
#include "src/base/text.h"
#include "tests/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const DEVICES[] = {"interp", "cpu", "cuda"};

#ifdef __SANITIZE_ADDRESS__
/* gcc 12's leak checker guesses the bounds of a loaded library's thread-local block, and at some
 * addresses guesses wrong and crashes. It still looks for leaks without them. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif

typedef struct outcome {
    double result;
    glob_t files;
} outcome;

/* The source of each kernel is among the job's files. For one job, or all in a thorough run,
 * the folder is the cache too, so that the compilers also run in this locale. */
static outcome run_in(const char *locale, const char *decimal_mark, int job, const char *device)
{
    outcome o;
    char pattern[PATH_MAX];
    const char *folder = scratch_folder();
    setenv("FUSEGRAD_DUMP_DIR", folder, 1);
    if (is_thorough() || strcmp(job_name(job), "gathers") == 0)
        setenv("FUSEGRAD_CACHE_DIR", folder, 1);
    setenv("LC_ALL", locale, 1); /* for the compiler */
    ck_assert_msg(setlocale(LC_ALL, ""), "the build makes %s under $LOCPATH", locale);
    ck_assert_msg(run_job(job, device, folder, &o.result) == FG_OK, "%s on %s in %s: %s",
                  job_name(job), device, locale, fg_last_error());
    ck_assert_str_eq(localeconv()->decimal_point, decimal_mark);

    setlocale(LC_ALL, "C"); /* glob() sorts by it */
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &o.files);
    return o;
}

static fg_text contents_of(const char *path)
{
    fg_text text = {0};
    const int fd = open(path, O_RDONLY);
    ck_assert(fd >= 0 && fg_read_all(&text, fd) && close(fd) == 0 && text.length > 0);
    return text;
}

static void assert_same_file(int job, const char *got_path, const char *want_path)
{
    ck_assert_str_eq(basename(got_path), basename(want_path));
    fg_text got = contents_of(got_path), want = contents_of(want_path);
    size_t at = 0;
    while (at < got.length && at < want.length && got.data[at] == want.data[at])
        at++;
    ck_assert_msg(at == got.length && at == want.length,
                  "%s: at byte %zu, %s has \"%.40s\" for \"%.40s\"", job_name(job), at,
                  basename(got_path), got.data + at, want.data + at);
    fg_text_free(&got);
    fg_text_free(&want);
}

START_TEST(a_decimal_comma_changes_nothing)
{
    const int job = _i % job_count();
    const char *device = DEVICES[_i / job_count()];
    outcome got = run_in("de_DE.UTF-8", ",", job, device), want = run_in("C", ".", job, device);
    ck_assert_msg(got.result == want.result, "%s on %s gives %.17g for %.17g", job_name(job),
                  device, got.result, want.result);
    ck_assert_uint_eq(got.files.gl_pathc, want.files.gl_pathc);
    for (size_t i = 0; i < want.files.gl_pathc; i++)
        assert_same_file(job, got.files.gl_pathv[i], want.files.gl_pathv[i]);
    globfree(&got.files);
    globfree(&want.files);
}
END_TEST

void add_tests(TCase *tests)
{
    for (int device = 0; device < COUNT(DEVICES); device++) {
        if (is_tested(device))
            tcase_add_loop_test(tests, a_decimal_comma_changes_nothing, device * job_count(),
                                (device + 1) * job_count());
    }
}
