#include "tests/harness.h"

#include "src/backends/cpu/compiler.h"
#include "src/base/base.h"
#include "src/runtime/device/host.h"
#include "tests/gpusim/control.h"
#include "tests/unoptimized.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const device_names[] = {"interp", "cpu", "cuda"};
static int n_devices;
static char root[PATH_MAX];
static bool takes_every_case, optimizes_cuda;
static int *n_not_run; /* The tests' processes share this count. */

void assert_failure(fg_status got, fg_status want, const char *text, int line)
{
    ck_assert_msg(got == want, "line %d: status %d, not %d (%s)", line, got, want, fg_last_error());
    ck_assert_msg(strstr(fg_last_error(), text), "line %d: \"%s\" lacks \"%s\"", line,
                  fg_last_error(), text);
}

void assert_close(double got, double want, double tolerance, const char *what, int line)
{
    const bool close = isfinite(want) ? fabs(got - want) <= tolerance * fabs(want)
                                      : got == want || (isnan(got) && isnan(want));
    /* Check records every assertion that it is given, which is slow over large arrays. */
    if (!close)
        ck_abort_msg("line %d: %s is %.17g, not %.17g within %g", line, what, got, want, tolerance);
}

bool is_listed(const TTest *test)
{
    const char *list = getenv("FUSEGRAD_TEST_ONLY");
    return !list || strstr(list, test->name);
}

bool is_thorough(void)
{
    return takes_every_case;
}

bool is_sampled(int64_t which_case, int period)
{
    return takes_every_case || which_case % period == 0;
}

bool is_sampled_on(int device, int64_t which_case, int period)
{
    return device == ON_INTERP || is_sampled(which_case + device - ON_CPU, period);
}

bool is_tested(int which)
{
    const char *chosen = getenv("FUSEGRAD_TEST_DEVICES");
    return which < n_devices && (!chosen || strstr(chosen, device_names[which]));
}

void add_device_test(TCase *tests, const TTest *test)
{
    for (int which = 0; which < COUNT(device_names); which++) {
        if (is_tested(which))
            tcase_add_loop_test(tests, test, which, which + 1);
    }
}

static bool refuse(size_t bytes)
{
    ck_abort_msg("allocated %zu bytes", bytes);
    return false;
}

void forbid_allocations(bool is_forbidden)
{
    fg_allocation_gate = is_forbidden ? refuse : NULL;
}

int device_count(void)
{
    return n_devices;
}

void optimize_cuda_kernels(void)
{
    optimizes_cuda = true;
}

void prepare_device(fg_device *device)
{
    if (!optimizes_cuda)
        skip_cuda_optimizer(device);
}

fg_device *open_device(int which)
{
    fg_device *device;
    ASSERT_OK(fg_device_open(&device, device_names[which]));
    prepare_device(device);
    return device;
}

/* ./dev counts these lines. */
static void report_not_run(const char *lacking)
{
    fprintf(stderr, "*** NOT RUN without %s: %s of %s\n", lacking, tcase_name(),
            program_invocation_short_name);
    ++*n_not_run;
}

bool choose_instruction_set(int which)
{
    static const char *const names[N_INSTRUCTION_SETS] = {"avx512", "avx2", "sse2", "neon"};
    fg_device *device;
    setenv("FUSEGRAD_ISA", names[which], 1);
    if (fg_device_open(&device, "cpu") != FG_OK) {
        ck_assert_ptr_nonnull(strstr(fg_last_error(), names[which]));
        report_not_run(names[which]);
        return false;
    }
    fg_device_close(device);
    return true;
}

bool choose_compiler(const char *name)
{
    fg_compiler compiler;
    setenv("FUSEGRAD_CC", name, 1);
    if (fg_compiler_find(&compiler) == FG_OK)
        return true;
    report_not_run(name);
    return false;
}

const char *scratch_folder(void)
{
    static char folders[64][PATH_MAX + 8];
    static int count;
    ck_assert_int_lt(count, COUNT(folders));
    snprintf(folders[count], sizeof *folders, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(folders[count]));
    return folders[count++];
}

fg_function *parse(const char *formula)
{
    fg_function *f;
    ASSERT_OK(fg_parse(&f, formula, 0, NULL));
    return f;
}

fg_tensor *make_tensor(fg_device *device, fg_dtype dtype, int rank, const int64_t *shape,
                       const double *values)
{
    fg_tensor *t;
    ASSERT_OK(fg_tensor_create(&t, device, dtype, rank, shape, NULL));
    if (!values)
        return t;
    void *elements = malloc(fg_tensor_bytes(t) + 1);
    for (int64_t i = 0; i < fg_tensor_size(t); i++) {
        if (fg_is_integer(dtype))
            fg_host_store_integer(elements, dtype, i, (int64_t)values[i]);
        else
            fg_host_store(elements, dtype, i, values[i]);
    }
    ASSERT_OK(fg_tensor_write(t, elements, fg_tensor_bytes(t)));
    free(elements);
    return t;
}

fg_tensor *make_vector(fg_device *device, fg_dtype dtype, int64_t length, const double *values)
{
    return make_tensor(device, dtype, 1, &length, values);
}

fg_tensor *make_scalar(fg_device *device, fg_dtype dtype, double value)
{
    return make_tensor(device, dtype, 0, NULL, &value);
}

void free_tensors(int count, fg_tensor *const *tensors)
{
    for (int i = 0; i < count; i++)
        fg_tensor_free(tensors[i]);
}

void read_values(const fg_tensor *tensor, double *values)
{
    const fg_dtype dtype = fg_tensor_dtype(tensor);
    void *elements = malloc(fg_tensor_bytes(tensor) + 1);
    ASSERT_OK(fg_tensor_read(tensor, elements, fg_tensor_bytes(tensor)));
    for (int64_t i = 0; i < fg_tensor_size(tensor); i++)
        values[i] = fg_is_integer(dtype) ? (double)fg_host_load_integer(elements, dtype, i)
                                         : fg_host_load(elements, dtype, i);
    free(elements);
}

double read_scalar(const fg_tensor *tensor)
{
    double value = NAN;
    ck_assert_int_eq(fg_tensor_size(tensor), 1);
    read_values(tensor, &value);
    return value;
}

uint64_t random_bits(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    const uint64_t bits = (*state ^ *state >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

int random_below(uint64_t *state, int n)
{
    return (int)(random_bits(state) % (uint64_t)n);
}

double random_between(uint64_t *state, double low, double high)
{
    return low + (high - low) * (double)(random_bits(state) >> 11) * 0x1p-53;
}

/* Asks in a child, since CUDA would not work in the tests that this process forks afterwards. */
static bool has_gpu(void)
{
    const pid_t child = fork();
    if (child == 0) {
        fg_device *device;
        _exit(fg_device_open(&device, "cuda") != FG_OK);
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *walk)
{
    (void)about, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void skip_unless(bool available, const char *what_is_missing)
{
    enum { SKIPPED = 77 };
    if (available)
        return;
    fprintf(stderr, "*** SKIPPED %s: %s\n", program_invocation_short_name, what_is_missing);
    remove_scratch();
    exit(getenv("CI") ? EXIT_FAILURE : SKIPPED);
}

int main(void)
{
    n_not_run =
        mmap(NULL, sizeof *n_not_run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    snprintf(root, sizeof root, "%s/fusegrad-test-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (n_not_run == MAP_FAILED || !mkdtemp(root)) {
        perror(root);
        return EXIT_FAILURE;
    }
    char cache[PATH_MAX + 8];
    snprintf(cache, sizeof cache, "%s/cache", root);
    setenv("FUSEGRAD_CACHE_DIR", cache, 0);
    setenv("FUSEGRAD_STRICT", "1", 1);
    const char *chosen = getenv("FUSEGRAD_TEST_DEVICES");
    n_devices = (chosen ? strstr(chosen, "cuda") != NULL : has_gpu()) ? ON_CUDA + 1 : ON_CUDA;
    takes_every_case = getenv("FUSEGRAD_TEST_THOROUGH") || (n_devices > ON_CUDA && !gpusim_find());
    optimizes_cuda = takes_every_case || getenv("FUSEGRAD_DUMP_DIR");

    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 240);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    if (*n_not_run)
        printf("Not run: %d of those checks\n", *n_not_run);
    const bool passed = srunner_ntests_failed(runner) == 0 && srunner_ntests_run(runner) > 0;
    srunner_free(runner);
    remove_scratch();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
