/* Long runs, huge inputs and stated limits, each in a process with caps on its memory and time. */
#include "tests/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static const double MIB = 1 << 20;

static double resident_mib(void)
{
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    strtol(line, &rest, 10);
    return strtod(rest, NULL) * 4096 / MIB;
}

static void cap(int mib, int cpu_seconds)
{
    const rlim_t bytes = (rlim_t)mib << 20, seconds = (rlim_t)cpu_seconds;
    ck_assert(!setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) &&
              !setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds}));
}

static fg_expr scaled(const fg_expr *in, void *factor)
{
    return fg_square(fg_mul(in[0], *(const double *)factor));
}

static void add_bytes(const fg_cache_entry *entry, void *total)
{
    *(double *)total += (double)entry->bytes;
}

static const struct {
    const char *device;
    int calls, graphs;
} RUNS[] = {{"cpu", 1000000, 1}, {"interp", 100000, 100000}, {"cpu", 2000, 2000}};

START_TEST(memory_and_the_cache_stay_bounded)
{
    fg_device *device;
    double halfway = 0, cached = 0;
    cap(256, 100);
    setenv("FUSEGRAD_CACHE_MB", "1", 1);
    ASSERT_OK(fg_device_open(&device, RUNS[_i].device));
    for (int call = 0; call < RUNS[_i].calls; call++) {
        double factor = 2 + call % RUNS[_i].graphs, value, slope;
        if (fg_value_and_grad_at(device, scaled, &factor, 1, &(double){3}, &value, &slope) !=
                FG_OK ||
            slope != 6 * factor * factor)
            ck_abort_msg("call %d: %s", call, fg_last_error());
        halfway = call == RUNS[_i].calls / 2 ? resident_mib() : halfway;
    }
    ASSERT_OK(fg_cache_list(add_bytes, &cached));
    printf("%d calls of %d graphs on %s: %.1f MiB halfway, %.1f at the end, and %.2f cached\n",
           RUNS[_i].calls, RUNS[_i].graphs, RUNS[_i].device, halfway, resident_mib(), cached / MIB);
    ck_assert(resident_mib() < halfway + 1 && cached <= MIB);
    fg_device_close(device);
}
END_TEST

static fg_expr past_two_billion(const fg_expr *in, void *user)
{
    (void)user;
    return fg_gt(fg_index(in[0]), INT32_MAX);
}

static fg_expr picked(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

static fg_expr row_total(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(in[0]);
}

START_TEST(a_tensor_may_have_over_two_billion_elements)
{
    enum { ROWS = 1 << 16, COLUMNS = (1 << 15) + 1 };
    const int64_t size = (int64_t)ROWS * COLUMNS;
    fg_device *device = open_device(ON_CPU);
    fg_tensor *bytes, *rows, *columns, *total = make_scalar(device, FG_F64, 0);
    fg_function *f[3];
    cap(4500, 200);
    ASSERT_OK(fg_trace(&f[0], past_two_billion, 1, NULL) | fg_trace(&f[1], picked, 2, NULL) |
              fg_trace(&f[2], row_total, 1, NULL));
    ASSERT_OK(fg_tensor_create(&bytes, device, FG_U8, 1, &size, NULL));
    ASSERT_OK(fg_map(f[0], 1, &bytes, 1, &bytes, NULL));
    ASSERT_OK(fg_tensor_view(&rows, bytes, 0, 2, (int64_t[]){ROWS, COLUMNS}, NULL));
    ASSERT_OK(fg_tensor_transpose(&columns, rows, 0, 1));
    fg_tensor *const layouts[] = {bytes, rows, columns};
    for (int i = 0; i < COUNT(layouts); i++) {
        ASSERT_OK(fg_reduce(FG_SUM, layouts[i], 0, NULL, total, NULL));
        ck_assert_double_eq(read_scalar(total), ROWS);
        ASSERT_OK(fg_value_and_grad(f[2], FG_SUM, 1, &layouts[i], total, NULL, NULL));
        ck_assert_double_eq(read_scalar(total), ROWS);
    }
    fg_tensor *inputs[] = {bytes, make_scalar(device, FG_I64, (double)size - 1)};
    ASSERT_OK(fg_map(f[1], 2, inputs, 1, &total, NULL));
    ck_assert_double_eq(read_scalar(total), 1);
}
END_TEST

/* Each of these does a job of the given size on `interp`, which has a stated limit. */

static fg_device *device;

static fg_status parse_repeats(int count, const char *before, const char *middle, const char *after)
{
    fg_function *f;
    char *text = malloc((size_t)count * (strlen(before) + strlen(after)) + strlen(middle) + 1),
         *end = text;
    for (int i = 0; i <= 2 * count; i++)
        end = stpcpy(end, i < count ? before : i == count ? middle : after);
    const fg_status status = fg_parse(&f, text, 0, NULL);
    fg_function_free(f);
    free(text);
    return status;
}

static fg_status long_formula(int bytes)
{
    return parse_repeats(bytes / 2 - 1, "x+", bytes % 2 ? "xyz" : "xy", "");
}

static fg_status deep_formula(int depth)
{
    return parse_repeats(depth, "(", "x", ")");
}

/* With a gradient in each input. */
static fg_status run_loss(fg_callback *callback, int size, int n_inputs, int64_t length,
                          bool has_hessian)
{
    fg_function *f;
    fg_tensor *inputs[FG_MAX_INPUTS], *grads[FG_MAX_INPUTS];
    const fg_status traced = fg_trace(&f, callback, n_inputs, &size);
    if (traced != FG_OK)
        return traced;
    for (int i = 0; i < n_inputs; i++) {
        inputs[i] = make_vector(device, FG_F64, length, NULL);
        grads[i] = make_vector(device, FG_F64, length, NULL);
    }
    fg_tensor *hessian =
        has_hessian ? make_tensor(device, FG_F64, 2, (int64_t[]){size, size}, NULL) : NULL;
    const fg_status status =
        fg_value_grad_hessian(f, FG_SUM, n_inputs, inputs, NULL, grads, hessian, NULL);
    free_tensors(n_inputs, inputs);
    free_tensors(n_inputs, grads);
    fg_tensor_free(hessian);
    fg_function_free(f);
    return status;
}

/* A callback that takes `size` steps from `e`. */
#define CHAIN(name, start, step)                                                                   \
    static fg_expr name(const fg_expr *in, void *size)                                             \
    {                                                                                              \
        fg_expr e = start;                                                                         \
        for (int i = 0; i < *(const int *)size; i++)                                               \
            e = step;                                                                              \
        return e;                                                                                  \
    }
CHAIN(of_nodes, in[0], i ? fg_sin(e) : e)
CHAIN(of_inputs, fg_const(1), fg_sin(fg_add(e, in[i])))
CHAIN(of_components, fg_const(1), fg_sin(fg_add(e, fg_at(in[0], i))))
CHAIN(of_takes, fg_const(0), fg_add(e, fg_take(in[0], fg_add(fg_to_int(fg_at(in[1], 0)), i))))
CHAIN(of_sweeps, in[0], fg_sub(e, fg_row_mean(fg_sin(e))))

static fg_status nodes(int count)
{
    return run_loss(of_nodes, count, 1, 1, false);
}

static fg_status inputs(int count)
{
    return run_loss(of_inputs, count, count, 3, false);
}

static fg_status components(int count)
{
    return run_loss(of_components, count < FG_MAX_COMPONENTS ? count : FG_MAX_COMPONENTS, 1, count,
                    false);
}

static fg_status hessian(int rows)
{
    return run_loss(of_components, rows, 1, rows, true);
}

static fg_status takes(int count)
{
    return run_loss(of_takes, count, 2, FG_MAX_TAKES, false);
}

static fg_status sweeps(int count)
{
    return run_loss(of_sweeps, (count + 1) / 2, 1, 3, false);
}

static fg_status rank(int axes)
{
    int64_t shape[FG_MAX_RANK + 1];
    fg_tensor *t;
    for (int i = 0; i < axes; i++)
        shape[i] = 2;
    fg_status status = fg_tensor_create(&t, device, FG_F32, axes, shape, NULL);
    if (status == FG_OK)
        status = fg_softmax(t, t, NULL);
    fg_tensor_free(t);
    return status;
}

static fg_status head_size(int size)
{
    fg_tensor *t[2];
    for (int i = 0; i < 2; i++)
        t[i] = make_tensor(device, FG_F32, 2, (int64_t[]){64, size}, NULL);
    const fg_status status = fg_attention(t[0], t[0], t[0], NULL, t[1], NULL, NULL);
    free_tensors(2, t);
    return status;
}

static fg_status keys(int count)
{
    fg_tensor *t[3];
    for (int i = 0; i < 3; i++)
        t[i] = make_tensor(device, FG_F32, 2, (int64_t[]){i ? 1 : count, 1}, NULL);
    const fg_status status = fg_attention(t[1], t[0], t[0], NULL, t[2], NULL, NULL);
    free_tensors(3, t);
    return status;
}

static fg_status blocks(int count)
{
    fg_layer *model;
    const fg_status status = fg_layer_decoder(
        &model, &(fg_initializer){device}, &(fg_decoder_settings)FG_DECODER_INIT(2, 2, count, 1));
    fg_layer_free(model);
    return status;
}

static fg_status fit_parameters(int count)
{
    fg_function *f;
    double values[FG_MAX_FIT_PARAMETERS + 1] = {0};
    fg_tensor *y = make_vector(device, FG_F64, 100, NULL);
    ASSERT_OK(fg_trace(&f, of_inputs, count, &count));
    const fg_status status = fg_fit(&(fg_fit_problem)FG_FIT_PROBLEM_INIT(f, count, 0, NULL, y),
                                    &(fg_search)FG_SEARCH_INIT(values), NULL);
    fg_tensor_free(y);
    fg_function_free(f);
    return status;
}

static fg_status covariance(int rows)
{
    fg_function *f = parse("(x - 1)^2");
    fg_tensor *x = make_vector(device, FG_F64, rows, NULL);
    fg_search search = FG_SEARCH_INIT(NULL);
    search.errors = (double[FG_MAX_COVARIANCE + 1]){0};
    const fg_status status =
        fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(f, FG_SUM, 1, 1, &x), &search, NULL);
    fg_tensor_free(x);
    fg_function_free(f);
    return status;
}

#define LIMIT(job, most)                                                                           \
    {                                                                                              \
#job, job, most                                                                            \
    }
static const struct {
    const char *name;
    fg_status (*run)(int size);
    int most;
} LIMITS[] = {
    LIMIT(long_formula, FG_MAX_FORMULA_LENGTH),
    LIMIT(deep_formula, FG_MAX_FORMULA_NESTING),
    LIMIT(nodes, FG_MAX_NODES),
    LIMIT(inputs, FG_MAX_INPUTS),
    LIMIT(components, FG_MAX_COMPONENTS),
    LIMIT(hessian, FG_MAX_HESSIAN),
    LIMIT(takes, FG_MAX_TAKES),
    LIMIT(sweeps, FG_MAX_SWEEPS),
    LIMIT(rank, FG_MAX_RANK),
    LIMIT(head_size, FG_MAX_HEAD_SIZE),
    LIMIT(keys, FG_MAX_TOKENS),
    LIMIT(blocks, FG_MAX_DECODER_BLOCKS),
    LIMIT(fit_parameters, FG_MAX_FIT_PARAMETERS),
    LIMIT(covariance, FG_MAX_COVARIANCE),
};

static double seconds_for(int which, int size, fg_status want)
{
    const clock_t start = clock();
    const fg_status status = LIMITS[which].run(size);
    ck_assert_msg(status == want, "%s of %d: status %d, %s", LIMITS[which].name, size, status,
                  fg_last_error());
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

static double peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

/* The times and the memory are for reading: at a tenth of the limit, at the limit, and past it. */
START_TEST(each_limit_can_be_reached_and_not_passed)
{
    const int most = LIMITS[_i].most;
    cap(2048, 60);
    device = open_device(ON_INTERP);
    const double small = seconds_for(_i, (most + 9) / 10, FG_OK), small_mib = peak_mib();
    const double large = seconds_for(_i, most, FG_OK), large_mib = peak_mib();
    printf("%-14s %8d: %7.4f s and %4.0f MiB at a tenth, %7.4f s and %4.0f MiB in full, refused in "
           "%.4f s\n",
           LIMITS[_i].name, most, small, small_mib, large, large_mib,
           seconds_for(_i, most + 1, FG_ERR_LIMIT));
}
END_TEST

void add_tests(TCase *tests)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    tcase_set_timeout(tests, 1200);
    tcase_add_loop_test(tests, each_limit_can_be_reached_and_not_passed, 0, COUNT(LIMITS));
    tcase_add_test(tests, a_tensor_may_have_over_two_billion_elements);
    tcase_add_loop_test(tests, memory_and_the_cache_stay_bounded, 0, COUNT(RUNS));
}
