#include "workloads.h"

#include "meter.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As ASSERT_OK, for loops: Check writes down every assertion that passes. */
#define MUST(call) ((call) == FG_OK ? (void)0 : ck_abort_msg("%s: %s", #call, fg_last_error()))

#define SHAPE(...) COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

static fg_tensor *filled(fg_device *device, double value, int rank, const int64_t *shape)
{
    fg_tensor *t, *number;
    MUST(fg_tensor_create(&t, device, FG_F64, rank, shape, NULL));
    MUST(fg_tensor_number(&number, value));
    MUST(fg_tensor_copy(t, number));
    fg_tensor_free(number);
    return t;
}

static double total_of(fg_tensor *t)
{
    fg_tensor *total = make_scalar(fg_tensor_device(t), FG_F64, 0);
    MUST(fg_reduce(FG_SUM, t, 0, NULL, total, NULL));
    const double value = read_scalar(total);
    fg_tensor_free(total);
    return value;
}

/* Ends a workload whose last tensor is its result. */
static double finish(double start, double total, int count, fg_tensor **tensors)
{
    const double seconds = cpu_seconds() - start;
    ASSERT_CLOSE(total_of(tensors[count - 1]), total, 1e-6);
    free_tensors(count, tensors);
    return seconds;
}

/* Functions */

/* Each step uses one of long before, as the nodes of a large graph do. */
static fg_expr of_nodes(const fg_expr *in, void *count)
{
    const int n = *(const int *)count;
    fg_expr *steps = malloc((size_t)n * sizeof *steps), last = steps[0] = in[0];
    for (int i = 1; i < n; i++)
        last = steps[i] = fg_max(fg_abs(last), steps[i / 2]);
    free(steps);
    return last;
}

static double value_at_two(fg_function *f)
{
    double inputs[FG_MAX_INPUTS], value;
    for (int i = 0; i < FG_MAX_INPUTS; i++)
        inputs[i] = 2;
    MUST(fg_function_eval(f, fg_function_input_count(f), inputs, 1, &value));
    fg_function_free(f);
    return value;
}

static double tracing(fg_device *device, int nodes)
{
    (void)device;
    fg_function *f;
    const double start = cpu_seconds();
    MUST(fg_trace(&f, of_nodes, 1, &(int){nodes / 2}));
    const double seconds = cpu_seconds() - start;
    ck_assert_double_eq(value_at_two(f), 2);
    return seconds;
}

/* A new name comes with every hundred terms. */
static double parsing(fg_device *device, int terms)
{
    (void)device;
    char *text = calloc((size_t)terms + 1, sizeof "+x1234"), *end = text;
    for (int i = 0; i < terms; i++)
        end += sprintf(end, "+x%d", i / 100);
    const double start = cpu_seconds();
    fg_function *f = parse(text);
    const double seconds = cpu_seconds() - start;
    ck_assert_double_eq(value_at_two(f), 2 * terms);
    free(text);
    return seconds;
}

static double printing(fg_device *device, int nodes)
{
    (void)device;
    fg_function *f;
    char *text;
    MUST(fg_trace(&f, of_nodes, 1, &(int){nodes / 2}));
    const double start = cpu_seconds();
    MUST(fg_function_format(&text, f, FG_FORMAT_FORMULAS));
    const double seconds = cpu_seconds() - start;
    ck_assert_uint_gt(strlen(text), (size_t)nodes);
    fg_string_free(text);
    fg_function_free(f);
    return seconds;
}

/* Calls */

/* Of a parameter, a datum and the first's gradient, whose elements must add up to `total`. */
static double run_loss(fg_callback *callback, double total, fg_tensor *t[3])
{
    fg_function *f;
    MUST(fg_trace(&f, callback, 2, NULL));
    const double start = cpu_seconds();
    MUST(fg_value_and_grad(f, FG_SUM, 2, t, NULL, (fg_tensor *[]){t[2], NULL}, NULL));
    fg_function_free(f);
    return finish(start, total, 3, t);
}

static fg_expr decay(const fg_expr *in, void *user)
{
    (void)user;
    return fg_exp(fg_mul(in[0], in[1]));
}

static double shared_loss(fg_device *device, int items)
{
    return run_loss(decay, items,
                    (fg_tensor *[]){filled(device, 0, 0, NULL), filled(device, 1, SHAPE(items)),
                                    filled(device, 0, 0, NULL)});
}

static fg_expr looked_up(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

static double table_gradient(fg_device *device, int items)
{
    const int entries = items / 10;
    fg_tensor *indices = make_vector(device, FG_I32, items, NULL);
    uint64_t random = 1;
    for (int i = 0; i < items; i++)
        ((int32_t *)fg_tensor_data(indices))[i] = random_below(&random, entries);
    return run_loss(looked_up, items,
                    (fg_tensor *[]){filled(device, 1, SHAPE(entries)), indices,
                                    filled(device, 0, SHAPE(entries))});
}

static fg_expr log_partition(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_logsumexp(fg_add(in[0], in[1]));
}

static double run_rows(fg_device *device, int n_rows, int n_columns)
{
    return run_loss(log_partition, n_rows,
                    (fg_tensor *[]){filled(device, 1, SHAPE(n_columns)),
                                    filled(device, 1, SHAPE(n_rows, n_columns)),
                                    filled(device, 0, SHAPE(n_columns))});
}

static double many_rows(fg_device *device, int n_rows)
{
    return run_rows(device, n_rows, 1000);
}

static double long_rows(fg_device *device, int n_columns)
{
    return run_rows(device, 100, n_columns);
}

static double matmul(fg_device *device, int rows)
{
    enum { SIDE = 256 };
    fg_tensor *t[] = {filled(device, 1, SHAPE(rows, SIDE)), filled(device, 1, SHAPE(SIDE, SIDE)),
                      filled(device, 0, SHAPE(rows, SIDE))};
    const double start = cpu_seconds();
    MUST(fg_matmul(t[0], t[1], NULL, t[2], NULL));
    return finish(start, (double)rows * SIDE * SIDE, COUNT(t), t);
}

/* Ten times the tokens are a hundred times the scores, so only the memory is to be linear. With
 * fewer heads, backward would take up to 16 copies of their gradients as the tokens grow. */
static double attention(fg_device *device, int tokens)
{
    enum { HEADS = 16, SIZE = 32 };
    fg_tensor *x = filled(device, 1, SHAPE(HEADS, tokens, SIZE));
    fg_tensor *t[] = {x, filled(device, 0, SHAPE(HEADS, tokens, SIZE)),
                      filled(device, 0, SHAPE(HEADS, tokens, 2)),
                      filled(device, 0, SHAPE(HEADS, tokens, SIZE))};
    const double start = cpu_seconds();
    MUST(fg_attention(x, x, x, NULL, t[1], t[2], NULL));
    MUST(fg_attention_vjp(x, x, x, NULL, t[1], t[2], x, NULL, NULL, t[3], NULL, NULL));
    return finish(start, (double)HEADS * tokens * SIZE, COUNT(t), t);
}

/* The tape and networks */

static double tape(fg_device *device, int operations)
{
    fg_tape *t;
    fg_tensor *parameter = filled(device, 1, SHAPE(1));
    const double start = cpu_seconds();
    MUST(fg_tape_create(&t, device, NULL));
    const fg_var x = fg_var_parameter(t, parameter);
    fg_var sum = x;
    for (int i = 0; i < operations; i++)
        sum = fg_var_add(sum, x);
    MUST(fg_backward(sum));
    fg_tape_free(t);
    const double seconds = cpu_seconds() - start;
    ck_assert_double_eq(read_scalar(fg_gradient(parameter)), 1 + operations);
    fg_tensor_free(parameter);
    return seconds;
}

/* The identity, as a sequence of layers with one parameter each. */
static fg_layer *make_network(fg_device *device, int count)
{
    fg_layer *model, **layers = calloc((size_t)count, sizeof *layers);
    for (int i = 0; i < count; i++) {
        fg_tensor *weight = filled(device, 1, SHAPE(1, 1));
        MUST(fg_layer_linear_from(&layers[i], weight, NULL));
        fg_tensor_free(weight);
    }
    MUST(fg_layer_sequential(&model, count, layers));
    free(layers);
    return model;
}

static fg_optimizer *make_optimizer(const fg_layer *model)
{
    fg_optimizer *optimizer;
    MUST(fg_optimizer_for_layer(&optimizer, model,
                                &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_ADAM, 0.5)));
    return optimizer;
}

/* Ends a workload whose model's last parameter must have this value. */
static double finish_network(double start, double value, fg_layer *model)
{
    const double seconds = cpu_seconds() - start;
    ASSERT_CLOSE(read_scalar(fg_layer_parameters(model)[fg_layer_parameter_count(model) - 1]),
                 value, 1e-6);
    fg_layer_free(model);
    return seconds;
}

static double layers(fg_device *device, int count)
{
    const double start = cpu_seconds();
    fg_layer *model = make_network(device, count);
    for (int i = 0; i < count; i++) {
        const char *name = fg_layer_parameter_name(model, i);
        if (fg_layer_parameter(model, name) != fg_layer_parameters(model)[i])
            ck_abort_msg("%s is not parameter %d", name, i);
    }
    return finish_network(start, 1, model);
}

static double optimizer(fg_device *device, int count)
{
    fg_tape *t;
    fg_layer *model = make_network(device, count);
    const double start = cpu_seconds();
    fg_optimizer *o = make_optimizer(model);
    for (int i = 0; i < count; i++)
        MUST(fg_optimizer_set_factors(o, fg_layer_parameters(model)[i], 0.5, 1));
    MUST(fg_tape_create(&t, device, NULL));
    MUST(fg_backward(fg_layer_forward(model, fg_var_input(t, fg_layer_parameters(model)[0]))));
    MUST(fg_optimizer_step(o));
    fg_tape_free(t);
    fg_optimizer_free(o);
    return finish_network(start, 0.75, model);
}

static const char *scratch_file(void)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/file", scratch_folder());
    return path;
}

static double checkpoint(fg_device *device, int count)
{
    const char *path = scratch_file();
    fg_layer *model = make_network(device, count);
    const fg_checkpoint parts = FG_CHECKPOINT_INIT(model, make_optimizer(model), NULL, NULL);
    const double start = cpu_seconds();
    MUST(fg_checkpoint_save(&parts, path));
    MUST(fg_tensor_write_doubles(fg_layer_parameters(model)[count - 1], 1, &(double){0}));
    MUST(fg_checkpoint_load(&parts, path));
    fg_optimizer_free(parts.optimizer);
    return finish_network(start, 1, model);
}

static double loader(fg_device *device, int samples)
{
    fg_loader *l;
    fg_tensor *data = filled(device, 1, SHAPE(samples, 16)), *const * batch;
    int64_t dealt = 0;
    const double start = cpu_seconds();
    MUST(fg_loader_create(&l, 1, &data, &(fg_loader_settings)FG_LOADER_INIT(64)));
    while (fg_loader_next(l, &batch) == FG_OK && batch)
        dealt += fg_tensor_size(*batch);
    fg_loader_free(l);
    return finish(start, (double)dealt, 1, &data);
}

/* Files */

static double safetensors(fg_device *device, int count)
{
    const char *path = scratch_file();
    fg_safetensors *file;
    fg_tensor *one = filled(device, 1, SHAPE(1)), *loaded = NULL;
    fg_tensor **tensors = calloc((size_t)count, sizeof *tensors);
    char **names = calloc((size_t)count, sizeof *names);
    for (int i = 0; i < count; i++)
        tensors[i] = asprintf(&names[i], "layers.%d.weight", i) > 0 ? one : NULL;
    const double start = cpu_seconds();
    MUST(fg_safetensors_save(path, count, (const char *const *)names, tensors, 0, NULL, NULL));
    MUST(fg_safetensors_open(&file, path));
    for (int i = 0; i < count; i++) {
        fg_tensor_free(loaded);
        MUST(fg_safetensors_load(&loaded, file, names[i], device));
        free(names[i]);
    }
    fg_safetensors_close(file);
    free(names);
    free(tensors);
    return finish(start, 1, 2, (fg_tensor *[]){one, loaded});
}

/* Spreads a model's weights over files of nine, which is as many as a block has. */
static void save_in_shards(const fg_layer *model, const char *folder)
{
    enum { PER_SHARD = 9 };
    char path[PATH_MAX];
    MUST(fg_decoder_save(model, folder));
    snprintf(path, sizeof path, "%s/model.safetensors", folder);
    unlink(path);
    snprintf(path, sizeof path, "%s/model.safetensors.index.json", folder);
    FILE *index = fopen(path, "w");
    ck_assert(index && fputs("{\"weight_map\":", index) >= 0);
    for (int first = 0, n; first < fg_layer_parameter_count(model); first += n) {
        const char *names[PER_SHARD];
        for (n = 0; n < PER_SHARD && (names[n] = fg_layer_parameter_name(model, first + n)); n++)
            fprintf(index, "%c\"%s\":\"%d\"", first + n ? ',' : '{', names[n], first);
        snprintf(path, sizeof path, "%s/%d", folder, first);
        MUST(
            fg_safetensors_save(path, n, names, fg_layer_parameters(model) + first, 0, NULL, NULL));
    }
    ck_assert(fputs("}}", index) >= 0 && fclose(index) == 0);
}

static double sharded_decoder(fg_device *device, int blocks)
{
    const char *folder = scratch_folder();
    fg_layer *model, *copy;
    MUST(fg_layer_decoder(&model, &(fg_initializer){device},
                          &(fg_decoder_settings)FG_DECODER_INIT(2, 2, blocks, 1)));
    save_in_shards(model, folder);
    const double start = cpu_seconds();
    MUST(fg_decoder_load(&copy, folder, device, FG_F32, 0));
    const double seconds = cpu_seconds() - start;
    ck_assert_double_eq(total_of(fg_layer_parameter(copy, "lm_head.weight")),
                        total_of(fg_layer_parameter(model, "lm_head.weight")));
    fg_layer_free(model);
    fg_layer_free(copy);
    return seconds;
}

static void count_entry(const fg_cache_entry *entry, void *count)
{
    *(int *)count += strcmp(entry->kind, "cpu") == 0;
}

static double cache_listing(fg_device *device, int entries)
{
    (void)device;
    const char *folder = scratch_folder();
    int listed = 0;
    setenv("FUSEGRAD_CACHE_DIR", folder, 1);
    for (int i = 0; i < entries; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%032x.cpu", folder, i);
        close(creat(path, 0600));
    }
    const double start = cpu_seconds();
    MUST(fg_cache_list(count_entry, &listed));
    const double seconds = cpu_seconds() - start;
    ck_assert_int_eq(listed, entries);
    return seconds;
}

/* Solvers */

enum { BAND = 3 };

/* Each row has the diagonal twice and the next column once, so with ones it adds up to BAND. */
static fg_pattern *make_ring(fg_device *device, int rows)
{
    fg_pattern *pattern;
    const int entries = BAND * rows;
    int32_t *row = calloc(2 * (size_t)entries, sizeof *row), *column = row + entries;
    for (int k = 0; k < entries; k++) {
        row[k] = k % rows;
        column[k] = (k + (k < rows)) % rows;
    }
    MUST(fg_pattern_from_triplets(&pattern, device, rows, rows, entries, row, column));
    free(row);
    return pattern;
}

static double sparse_pattern(fg_device *device, int rows)
{
    const double start = cpu_seconds();
    fg_pattern *pattern = make_ring(device, rows);
    const double seconds = cpu_seconds() - start;
    ck_assert_int_eq(fg_pattern_entries(pattern), (int64_t)BAND * rows);
    fg_pattern_free(pattern);
    return seconds;
}

static double sparse_product(fg_device *device, int rows)
{
    fg_pattern *pattern = make_ring(device, rows);
    fg_tensor *t[] = {filled(device, 1, SHAPE((int64_t)BAND * rows)),
                      filled(device, 1, SHAPE(rows)), filled(device, 0, SHAPE(rows))};
    const double start = cpu_seconds();
    MUST(fg_sparse_matmul(pattern, t[0], t[1], t[2], NULL));
    const double seconds = finish(start, BAND * rows, COUNT(t), t);
    fg_pattern_free(pattern);
    return seconds;
}

static double sparse_solve(fg_device *device, int rows)
{
    fg_lu *lu;
    fg_pattern *pattern = make_ring(device, rows);
    fg_tensor *t[] = {filled(device, 1, SHAPE((int64_t)BAND * rows)),
                      filled(device, BAND, SHAPE(rows))};
    const double start = cpu_seconds();
    MUST(fg_lu_factor(&lu, pattern, t[0]));
    MUST(fg_lu_solve(lu, t[1], t[1]));
    fg_lu_free(lu);
    fg_pattern_free(pattern);
    return finish(start, rows, COUNT(t), t);
}

static double single_fit(fg_device *device, int points)
{
    double rate = 0;
    fg_function *model = parse("exp(rate*x)");
    fg_tensor *t[] = {filled(device, 1, SHAPE(points)), filled(device, M_E, SHAPE(points))};
    const double start = cpu_seconds();
    MUST(fg_fit(&(fg_fit_problem)FG_FIT_PROBLEM_INIT(model, 1, 1, t, t[1]),
                &(fg_search)FG_SEARCH_INIT(&rate), NULL));
    fg_function_free(model);
    return finish(start, points * exp(rate), COUNT(t), t);
}

static double batched_fits(fg_device *device, int fits)
{
    enum { POINTS = 20 };
    fg_function *model = parse("exp(rate*x)");
    fg_tensor *t[] = {filled(device, 1, SHAPE(POINTS)), filled(device, M_E, SHAPE(fits, POINTS)),
                      filled(device, 0, SHAPE(fits, 1))};
    const double start = cpu_seconds();
    MUST(fg_fit_many(&(fg_fit_problem)FG_FIT_PROBLEM_INIT(model, 1, 1, t, t[1]),
                     &(fg_fit_batch)FG_FIT_BATCH_INIT(t[2], t[2]), NULL));
    fg_function_free(model);
    return finish(start, fits, COUNT(t), t);
}

/* clang-format off */
#define WORKLOAD(name, usual_size, unit) {#name, name, usual_size, unit}
/* clang-format on */
const workload WORKLOADS[] = {
    WORKLOAD(tracing, 100000, "nodes"),
    WORKLOAD(parsing, 10000, "terms"),
    WORKLOAD(printing, 100000, "nodes"),
    WORKLOAD(shared_loss, 4000000, "items"),
    WORKLOAD(table_gradient, 1000000, "items"),
    WORKLOAD(many_rows, 2000, "rows"),
    WORKLOAD(long_rows, 20000, "columns"),
    WORKLOAD(matmul, 4000, "rows"),
    WORKLOAD(attention, 200, "tokens"),
    WORKLOAD(tape, 10000, "operations"),
    WORKLOAD(layers, 2000, "parameters"),
    WORKLOAD(optimizer, 2000, "parameters"),
    WORKLOAD(checkpoint, 2000, "parameters"),
    WORKLOAD(loader, 100000, "samples"),
    WORKLOAD(safetensors, 5000, "tensors"),
    WORKLOAD(sharded_decoder, 50, "blocks"),
    WORKLOAD(cache_listing, 400, "entries"),
    WORKLOAD(sparse_pattern, 500000, "rows"),
    WORKLOAD(sparse_product, 500000, "rows"),
    WORKLOAD(sparse_solve, 50000, "rows"),
    WORKLOAD(single_fit, 1000000, "points"),
    WORKLOAD(batched_fits, 20000, "fits"),
    {0},
};
