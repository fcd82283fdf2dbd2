/* What every test program shares. A program defines add_tests(); the harness has main().
 *
 * Programs run with FUSEGRAD_STRICT=1, so that a kernel which falls back to the interpreter fails
 * its test. They share a disk cache that is not the user's; a test that needs a cold one points
 * FUSEGRAD_CACHE_DIR at a scratch folder. Check forks for each test, so a test may change the
 * environment freely. */
#ifndef FG_TESTS_HARNESS_H
#define FG_TESTS_HARNESS_H

#include <fusegrad/fusegrad.h>

#include <check.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define ASSERT_OK(call) ck_assert_msg((call) == FG_OK, "%s: %s", #call, fg_last_error())

/* The call fails with this status, and the message contains this text. */
#define ASSERT_FAILS(call, status, text) assert_failure((call), (status), (text), __LINE__)
void assert_failure(fg_status got, fg_status want, const char *text, int line);

/* |got - want| <= tolerance * |want|; NaN and infinities must match exactly. */
#define ASSERT_CLOSE(got, want, tolerance) assert_close((got), (want), (tolerance), #got, __LINE__)
void assert_close(double got, double want, double tolerance, const char *what, int line);

void add_tests(TCase *tests);

/* $FUSEGRAD_TEST_ONLY may list the names of the tests to run, with spaces between them. Each of
 * Check's macros for adding a test comes down to this call. */
bool is_listed(const TTest *test);
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define _tcase_add_test(tests, test, ...)                                                          \
    (is_listed(test) ? _tcase_add_test(tests, test, __VA_ARGS__) : (void)0)

/* For add_tests(): ends the program as skipped, loudly, or as failed where $CI is set. */
void skip_unless(bool available, const char *what_is_missing);

/* A test that repeats one check over many cases may take a sample of them. A thorough run takes
 * them all: that is one with $FUSEGRAD_TEST_THOROUGH set, as in `./dev soak`, or with a real GPU.
 *
 * is_sampled() picks one case in every `period`. is_sampled_on() gives each device that compiles
 * a different share, and gives the interpreter every case. */
bool is_thorough(void);
bool is_sampled(int64_t which_case, int period);
bool is_sampled_on(int device, int64_t which_case, int period);

enum { ON_INTERP, ON_CPU, ON_CUDA };

/* Run a test once for each device that can run here, or else each that $FUSEGRAD_TEST_DEVICES
 * lists. It opens its own with open_device(_i). */
void add_device_test(TCase *tests, const TTest *test);
bool is_tested(int which);
int device_count(void);
fg_device *open_device(int which);

/* The stand-in runs unoptimized kernels (unoptimized.h), except in a thorough run or one
 * that started with $FUSEGRAD_DUMP_DIR. After the first call, open_device() gives the kernels that
 * users get. A test needs those to look at what ptxas made, or to run many instructions. The second
 * call is for a device that was opened in some other way. */
void optimize_cuda_kernels(void);
void prepare_device(fg_device *device);

/* These have `cpu` use an instruction set or a compiler from now on. If the host lacks it, they
 * report the test as not run and give false, and the test must return. */
enum { N_INSTRUCTION_SETS = 4 };
bool choose_instruction_set(int which);
bool choose_compiler(const char *name);

/* Meanwhile, any memory that the library allocates on the host fails the test. */
void forbid_allocations(bool is_forbidden);

/* A new empty folder, removed when the program ends. The path lasts as long. */
const char *scratch_folder(void);

fg_function *parse(const char *formula);

/* A tensor filled from doubles, or with zeros for NULL. */
fg_tensor *make_tensor(fg_device *device, fg_dtype dtype, int rank, const int64_t *shape,
                       const double *values);
fg_tensor *make_vector(fg_device *device, fg_dtype dtype, int64_t length, const double *values);
fg_tensor *make_scalar(fg_device *device, fg_dtype dtype, double value);
void free_tensors(int count, fg_tensor *const *tensors);

/* All elements, row-major, as doubles. */
void read_values(const fg_tensor *tensor, double *values);
double read_scalar(const fg_tensor *tensor);

/* Seeded random numbers: the next 64 bits, an integer in [0, n), a number in [low, high). */
uint64_t random_bits(uint64_t *state);
int random_below(uint64_t *state, int n);
double random_between(uint64_t *state, double low, double high);

#endif
