/* The command as a whole, and explain, info and cache, end to end. */
#include "run.h"

#include <stdlib.h>

static const char *const commands[] = {"eval", "explain", "export", "fit", "info", "cache"};

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    ck_assert_msg(text, "\"%s\" is not a string", key);
    return text;
}

START_TEST(has_help_with_an_example)
{
    char usage[64];
    snprintf(usage, sizeof usage, "Usage: fusegrad %s", commands[_i]);
    ASSERT_CONTAINS(output_of(RUN("--help")), commands[_i]);
    ASSERT_CONTAINS(output_of(RUN("help", commands[_i])), usage);
    ASSERT_CONTAINS(output_of(RUN(commands[_i], "--help")), usage);
    ASSERT_CONTAINS(output_of(RUN(commands[_i], "-h")), "\nExample");
}
END_TEST

START_TEST(has_a_version)
{
    ASSERT_CONTAINS(output_of(RUN("--version")), fg_version());
    char of_headers[32];
    snprintf(of_headers, sizeof of_headers, "%d.%d.%d", FG_VERSION_MAJOR, FG_VERSION_MINOR,
             FG_VERSION_PATCH);
    ck_assert_str_eq(fg_version(), of_headers);
}
END_TEST

START_TEST(refuses_misuse)
{
    assert_refused(RUN(NULL), 2, "Usage: fusegrad COMMAND");
    assert_refused(RUN("evla"), 2, "unknown command 'evla'; did you mean 'eval'?");
    assert_refused(RUN("explain"), 2, "needs a formula");
    assert_refused(RUN("explain", "--format=pdf", "x"), 2,
                   "formulas, graphviz, cpu, cuda, cpu-ir or cuda-ir");
    assert_refused(RUN("explain", "x", "y"), 1, "does not use 'y'");
    assert_refused(RUN("info", "cpu"), 2, "unexpected argument 'cpu'");
    assert_refused(RUN("cache", "purge"), 2, "list or clear");
    assert_refused(RUN("cache", "clear", "all"), 2, "unexpected argument 'all'");
}
END_TEST

START_TEST(fails_when_output_is_lost)
{
    const char *const *calls[] = {WORDS("--help"), WORDS("eval", "--device=interp", "--json", "1"),
                                  WORDS("explain", "--format=cpu", "exp(x)")};
    for (int i = 0; i < COUNT(calls); i++)
        assert_refused(run((invocation){.words = calls[i], .output_path = "/dev/full"}), 1,
                       "cannot write to standard output: No space left");
}
END_TEST

START_TEST(explains_the_named_derivatives)
{
    ck_assert_str_eq(output_of(RUN("explain", "x*y")), "f = x*y\ndf/dx = y\ndf/dy = x\n");
    ASSERT_CONTAINS(output_of(RUN("explain", "sin(a) + x", "a=1")), "\ndf/da = cos(a)\n");
    ck_assert_ptr_null(strstr(output_of(RUN("explain", "sin(a) + x", "a")), "df/dx"));
    ASSERT_CONTAINS(output_of(RUN("explain", "--", "-h")), "df/dh = -1\n");
    ASSERT_CONTAINS(output_of(RUN("explain", "`a=b`^2", "`a=b`")), "df/d`a=b` = ");
    ASSERT_CONTAINS(output_of(RUN("explain", "`\x1b[2J`")), "f = `\\x1b[2J`\n");
    ASSERT_CONTAINS(output_of(RUN("explain", "--format=graphviz", "x*y")), "digraph");
}
END_TEST

START_TEST(exports_without_replacing_other_files)
{
    char folder[256];
    snprintf(folder, sizeof folder, "%s", write_file("mine.h", "int mine;\n"));
    *strrchr(folder, '/') = '\0';
    for (int again = 0; again < 2; again++)
        ASSERT_CONTAINS(output_of(RUN("export", "--output", folder, "--target=cuda", "a*x", "a")),
                        "/loss.cu\n");
    assert_refused(RUN("export", "--output", folder, "--name=mine", "x"), 1, "is not an export");
    assert_refused(RUN("export", "--name=../x", "x"), 1, "the name must be");
    assert_refused(RUN("export", "--output=/no/such", "x"), 1, "cannot write /no/such/loss.c");
}
END_TEST

START_TEST(explains_the_kernel_that_eval_runs)
{
    const char *target = _i ? "cuda" : "cpu";
    const unsigned flags[] = {FG_INPUT_SHARED | FG_INPUT_GRADIENT, 0};
    fg_function *f;
    char *want;
    ASSERT_OK(fg_parse(&f, "x*exp(k*x)", 2, (const char *[]){"k", "x"}));
    ASSERT_OK(fg_kernel_source(&want, f, target, FG_F32, FG_MEAN, 2, flags, NULL));
    outcome o =
        RUN("explain", "--format", target, "--dtype=f32", "--reduce=mean", "x*exp(k*x)", "k");
    ck_assert(strcmp(output_of(o), want) == 0);
    fg_string_free(want);
    fg_function_free(f);
}
END_TEST

static const json_t *device_named(const json_t *info, const char *name)
{
    const json_t *devices = json_object_get(info, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (strcmp(text_at(json_array_get(devices, i), "name"), name) == 0)
            return json_array_get(devices, i);
    ck_abort_msg("no device %s", name);
    return NULL;
}

START_TEST(info_lists_devices_and_the_cache)
{
    setenv("FUSEGRAD_DEVICE", "interp", true);
    json_t *info = json_of(RUN("info", "--json"));
    ck_assert_str_eq(text_at(json_object_get(info, "default"), "name"), "interp");
    ck_assert_str_eq(text_at(device_named(info, "cpu"), "mode"), "compiled");
    ck_assert_pstr_eq(text_at(json_object_get(info, "cache"), "directory"),
                      getenv("FUSEGRAD_CACHE_DIR"));

    fg_device *gpu;
    if (fg_device_open(&gpu, "cuda") == FG_OK)
        device_named(info, "cuda:0");
    else
        ck_assert_str_eq(text_at(device_named(info, "cuda"), "reason"), fg_last_error());
    fg_device_close(gpu);

    const char *plain = output_of(RUN("info"));
    ASSERT_CONTAINS(plain, "\ndefault  interp\n");
    ASSERT_CONTAINS(plain, "kernels are compiled\n");
}
END_TEST

START_TEST(info_says_what_is_amiss)
{
    setenv("FUSEGRAD_DEVICE", "tpu", true);
    setenv("FUSEGRAD_CC", "/no/such/compiler", true);
    ASSERT_CONTAINS(output_of(RUN("info")), "kernels are failing: ");

    unsetenv("FUSEGRAD_STRICT");
    const char *plain = output_of(RUN("info"));
    ASSERT_CONTAINS(plain, "\ndefault  none: ");
    ASSERT_CONTAINS(plain, "kernels are interpreted: ");
    ASSERT_CONTAINS(plain, "/no/such/compiler");
    ASSERT_CONTAINS(text_at(json_object_get(json_of(RUN("info", "--json")), "default"), "reason"),
                    "tpu");
}
END_TEST

START_TEST(cache_lists_and_clears)
{
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), true);
    unsetenv("FUSEGRAD_CACHE_MB");
    ASSERT_CONTAINS(output_of(RUN("cache")), "0 kernels, 0 B of 256 MiB, in /");
    output_of(RUN("eval", "--device=cpu", "x^2", "x=1"));

    json_t *listing = json_of(RUN("cache", "list", "--json"));
    json_t *entries = json_object_get(listing, "entries"), *entry = json_array_get(entries, 0);
    ck_assert_uint_eq(json_array_size(entries), 1);
    ck_assert_str_eq(text_at(entry, "kind"), "cpu");
    ck_assert(json_equal(json_object_get(entry, "bytes"), json_object_get(listing, "bytes")));
    ASSERT_CONTAINS(output_of(RUN("cache", "list")), text_at(entry, "key"));

    ASSERT_CONTAINS(output_of(RUN("cache", "clear")), "removed 1 kernel, ");
    ASSERT_CONTAINS(output_of(RUN("cache")), "0 kernels");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, has_help_with_an_example, 0, COUNT(commands));
    tcase_add_test(tests, has_a_version);
    tcase_add_test(tests, refuses_misuse);
    tcase_add_test(tests, fails_when_output_is_lost);
    tcase_add_test(tests, explains_the_named_derivatives);
    tcase_add_test(tests, exports_without_replacing_other_files);
    tcase_add_loop_test(tests, explains_the_kernel_that_eval_runs, 0, 2);
    tcase_add_test(tests, info_lists_devices_and_the_cache);
    tcase_add_test(tests, info_says_what_is_amiss);
    tcase_add_test(tests, cache_lists_and_clears);
}
