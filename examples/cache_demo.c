/* A kernel is compiled once. The next call finds it in memory, and the next process on disk.
 *
 * The demo has a cache folder of its own, so that its first call really is the first. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <inttypes.h>
#include <math.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { N_SAMPLES = 1000000 };
enum { W, B, X, Y, N_INPUTS };

static const char formula[] = "(tanh(w*x + b) - y)^2";
static const char *const names[N_INPUTS] = {[W] = "w", [B] = "b", [X] = "x", [Y] = "y"};

typedef struct problem {
    fg_device *device;
    fg_function *function;
    fg_tensor *inputs[N_INPUTS], *grads[N_INPUTS], *loss;
} problem;

static problem set_up(void)
{
    static float x[N_SAMPLES], y[N_SAMPLES];
    for (int i = 0; i < N_SAMPLES; i++) {
        x[i] = 4 * (float)i / N_SAMPLES - 2;
        y[i] = tanhf(1.5f * x[i] - 0.5f);
    }

    problem p = {0};
    const int64_t shape[] = {N_SAMPLES};
    TRY(fg_device_open(&p.device, NULL));
    TRY(fg_parse(&p.function, formula, N_INPUTS, names));
    TRY(fg_tensor_create(&p.inputs[W], p.device, FG_F32, 0, NULL, &(float){1}));
    TRY(fg_tensor_create(&p.inputs[B], p.device, FG_F32, 0, NULL, &(float){0}));
    TRY(fg_tensor_create(&p.inputs[X], p.device, FG_F32, 1, shape, x));
    TRY(fg_tensor_create(&p.inputs[Y], p.device, FG_F32, 1, shape, y));
    TRY(fg_tensor_create(&p.grads[W], p.device, FG_F32, 0, NULL, NULL));
    TRY(fg_tensor_create(&p.grads[B], p.device, FG_F32, 0, NULL, NULL));
    TRY(fg_tensor_create(&p.loss, p.device, FG_F32, 0, NULL, NULL));
    return p;
}

static void tear_down(problem *p)
{
    for (int i = 0; i < N_INPUTS; i++) {
        fg_tensor_free(p->inputs[i]);
        fg_tensor_free(p->grads[i]);
    }
    fg_tensor_free(p->loss);
    fg_function_free(p->function);
    fg_device_close(p->device);
}

static void introduce(const problem *p)
{
    fg_function *with_slopes;
    char *formulas;
    TRY(fg_function_differentiate(&with_slopes, p->function, 2, (const int[]){W, B}));
    TRY(fg_function_format(&formulas, with_slopes, FG_FORMAT_FORMULAS));
    printf("The loss is the mean of %s over %d samples. Its derivatives:\n\n%s\n", formula,
           N_SAMPLES, formulas);
    printf("One kernel computes all three on %s: %s\n\n", fg_device_name(p->device),
           fg_device_description(p->device));
    fg_string_free(formulas);
    fg_function_free(with_slopes);
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static double read_scalar(const fg_tensor *scalar)
{
    float value;
    TRY(fg_tensor_read(scalar, &value, sizeof value));
    return value;
}

/* The tests' stand-in for the CUDA driver runs kernels on the host, at nothing like a GPU's speed.
 */
static bool is_stand_in(const fg_device *device)
{
    static const char prefix[] = "fusegrad stand-in";
    return strncmp(fg_device_description(device), prefix, strlen(prefix)) == 0;
}

/* Time one call, and check by the counter `source` that its kernel came from where it should. */
static bool show_call(const problem *p, const char *label, fg_counter source)
{
    static const fg_counter columns[] = {FG_COUNTER_COMPILES, FG_COUNTER_MEMORY_HITS,
                                         FG_COUNTER_DISK_HITS, FG_COUNTER_LAUNCHES};
    enum { N_COLUMNS = sizeof columns / sizeof *columns };
    uint64_t before[N_COLUMNS];
    for (int i = 0; i < N_COLUMNS; i++)
        before[i] = fg_device_counter(p->device, columns[i]);

    double start = milliseconds();
    TRY(fg_value_and_grad(p->function, FG_MEAN, N_INPUTS, p->inputs, p->loss, p->grads, NULL));
    TRY(fg_device_synchronize(p->device));
    if (is_stand_in(p->device))
        printf("%-15s %11s", label, "untimed");
    else
        printf("%-15s %8.2f ms", label, milliseconds() - start);

    bool as_promised = false;
    for (int i = 0; i < N_COLUMNS; i++) {
        uint64_t count = fg_device_counter(p->device, columns[i]) - before[i];
        printf(" %12" PRIu64, count);
        as_promised |= columns[i] == source && count == 1;
    }
    putchar('\n');

    bool interpreted =
        fg_device_fallback_reason(p->device) || strcmp(fg_device_name(p->device), "interp") == 0;
    if (!as_promised && !interpreted)
        fprintf(stderr, "%s: the kernel did not come from where it should\n", label);
    return as_promised || interpreted;
}

static bool run_second_process(char *program)
{
    pid_t child;
    int status;
    fflush(stdout);
    int error =
        posix_spawnp(&child, program, NULL, NULL, (char *[]){program, "--second", NULL}, environ);
    if (error) {
        fprintf(stderr, "cannot run %s: %s\n", program, strerror(error));
        return false;
    }
    return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

static char cache_folder[4096];

static void remove_private_cache(void)
{
    if (fg_cache_clear() != FG_OK || rmdir(cache_folder) != 0)
        fprintf(stderr, "could not remove %s\n", cache_folder);
}

static void use_private_cache(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(cache_folder, sizeof cache_folder, "%s/fusegrad-demo-XXXXXX",
             temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(cache_folder) || setenv("FUSEGRAD_CACHE_DIR", cache_folder, true) != 0) {
        perror(cache_folder);
        exit(EXIT_FAILURE);
    }
    unsetenv("FUSEGRAD_CACHE_MB"); /* which could leave no room for the kernel */
    atexit(remove_private_cache);
}

static bool first_process(char *program)
{
    use_private_cache();
    problem p = set_up();
    introduce(&p);

    printf("%-15s %11s %12s %12s %12s %12s\n", "", "time", "compiles", "memory hits", "disk hits",
           "launches");
    bool ok = show_call(&p, "first call", FG_COUNTER_COMPILES) &&
              show_call(&p, "repeat", FG_COUNTER_MEMORY_HITS) && run_second_process(program);

    printf("\nAt w = 1 and b = 0 the loss is %.6g, d/dw %.6g and d/db %.6g.\n", read_scalar(p.loss),
           read_scalar(p.grads[W]), read_scalar(p.grads[B]));
    if (fg_device_fallback_reason(p.device))
        printf("The kernel was interpreted: %s\n", fg_device_fallback_reason(p.device));
    tear_down(&p);
    return ok;
}

static bool second_process(void)
{
    problem p = set_up();
    bool ok = show_call(&p, "second process", FG_COUNTER_DISK_HITS);
    tear_down(&p);
    return ok;
}

int main(int argc, char **argv)
{
    bool second = argc == 2 && strcmp(argv[1], "--second") == 0;
    bool ok = second ? second_process() : first_process(argv[0]);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
