/* The limits of pre-written kernels, networks, fits and files.
 *
 * A job may leave small things unfreed, since its process ends with the test. */
#include "limit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static fg_tensor *make_matrix(fg_device *device, int64_t rows, int64_t columns)
{
    return make_tensor(device, FG_F32, 2, (int64_t[]){rows, columns}, NULL);
}

/* A list with this tensor in every place. It lasts until the next call. */
static fg_tensor **over_and_over(fg_tensor *t)
{
    static fg_tensor *list[FG_MAX_FIT_INPUTS + 1];
    for (int i = 0; i < COUNT(list); i++)
        list[i] = t;
    return list;
}

/* Pre-written kernels */

static fg_status attend(fg_device *device, int64_t queries, int64_t keys, int64_t size,
                        int64_t value_size, const fg_scoring *scoring)
{
    fg_tensor *t[] = {make_matrix(device, queries, size), make_matrix(device, keys, size),
                      make_matrix(device, keys, value_size),
                      make_matrix(device, queries, value_size)};
    const fg_status status = fg_attention(t[0], t[1], t[2], scoring, t[3], NULL, NULL);
    free_tensors(COUNT(t), t);
    return status;
}

static fg_status queries(fg_device *device, int64_t count)
{
    return attend(device, count, 1, 1, 1, NULL);
}

static fg_status keys(fg_device *device, int64_t count)
{
    return attend(device, 1, count, 1, 1, NULL);
}

static fg_status head_size(fg_device *device, int64_t size)
{
    return attend(device, 64, 64, size, 1, NULL);
}

static fg_status value_size(fg_device *device, int64_t size)
{
    return attend(device, 64, 64, 1, size, NULL);
}

static fg_status score_inputs(fg_device *device, int64_t count)
{
    fg_scoring scoring = FG_SCORING_INIT;
    scoring.f = function_of(FG_SCORE_INPUTS + count);
    scoring.n_inputs = (int)count;
    scoring.inputs = over_and_over(make_matrix(device, 8, 8));
    return attend(device, 8, 8, 8, 8, &scoring);
}

static fg_status epilogue_inputs(fg_device *device, int64_t count)
{
    fg_tensor *x = make_matrix(device, 8, 8);
    const fg_epilogue epilogue =
        FG_EPILOGUE_INIT(function_of(1 + count), (int)count, over_and_over(x));
    return fg_matmul(x, x, &epilogue, make_matrix(device, 8, 8), NULL);
}

static fg_expr total_of_products(const fg_expr *in, void *count)
{
    fg_expr product = in[0];
    for (int i = 1; i <= *(const int64_t *)count; i++)
        product = fg_mul(product, in[i]);
    return fg_row_sum(product);
}

static fg_status row_loss_inputs(fg_device *device, int64_t count)
{
    fg_function *f;
    fg_tensor *x = make_matrix(device, 8, 8);
    ASSERT_OK(fg_trace(&f, total_of_products, 1 + (int)count, &count));
    return fg_linear_loss(x, x, &(fg_row_loss)FG_ROW_LOSS_INIT(f, (int)count, over_and_over(x)),
                          FG_SUM, NULL, make_matrix(device, 8, 8), NULL, NULL, NULL);
}

static fg_status fill_cache(fg_device *device, int64_t blocks, int64_t tokens, int64_t size)
{
    const int64_t shape[] = {1, 1, tokens, size};
    fg_kv_cache *cache;
    fg_status status = fg_kv_cache_create(&cache, device, FG_F32, (int)blocks, shape);
    fg_tensor *all = status == FG_OK ? make_tensor(device, FG_F32, 4, shape, NULL) : NULL;
    for (int block = 0; status == FG_OK && block < blocks; block++)
        status = fg_kv_cache_append(cache, block, all, all);
    fg_tensor_free(all);
    fg_kv_cache_free(cache);
    return status;
}

static fg_status cached_blocks(fg_device *device, int64_t count)
{
    return fill_cache(device, count, 8, 8);
}

static fg_status cached_tokens(fg_device *device, int64_t count)
{
    return fill_cache(device, 1, count, 1);
}

static fg_status cached_head_size(fg_device *device, int64_t size)
{
    return fill_cache(device, 1, 8, size);
}

/* The tape and networks */

/* A list with one variable in every place. It lasts until the next call. */
static const fg_var *variables_on(fg_device *device)
{
    static fg_var list[FG_MAX_INPUTS + 1];
    fg_tape *tape;
    ASSERT_OK(fg_tape_create(&tape, device, NULL));
    list[0] = fg_var_parameter(tape, make_matrix(device, 1, 1));
    for (int i = 1; i < COUNT(list); i++)
        list[i] = list[0];
    return list;
}

static fg_status operation_inputs(fg_device *device, int64_t count)
{
    return fg_backward(fg_var_sum(fg_var_concatenate((int)count, variables_on(device), 0)));
}

static fg_status pass_input_on(fg_op_call *call)
{
    return fg_op_add_tensor(call, call->inputs[0]);
}

static fg_status attribute_bytes(fg_device *device, int64_t bytes)
{
    static const char attributes[FG_MAX_ATTRIBUTE_BYTES];
    char name[32];
    snprintf(name, sizeof name, "with %d bytes", (int)bytes);
    const fg_operation operation = {sizeof operation, name, 1, (size_t)bytes, pass_input_on};
    const fg_status status = fg_operation_register(&operation);
    if (status != FG_OK)
        return status;
    return fg_var_read(fg_var_apply(name, 1, variables_on(device), attributes, (size_t)bytes),
                       &(double){0});
}

static fg_status sequence_inputs(fg_device *device, int64_t count)
{
    fg_layer *relu, *sequence;
    ASSERT_OK(fg_layer_relu(&relu));
    ASSERT_OK(fg_layer_sequential(&sequence, 1, &relu));
    return fg_backward(fg_layer_apply(sequence, (int)count, variables_on(device)));
}

static fg_status save_and_load(fg_device *device, const fg_decoder_settings *settings,
                               const char *folder)
{
    fg_layer *model, *copy = NULL;
    fg_status status = fg_layer_decoder(&model, &(fg_initializer){device}, settings);
    if (status == FG_OK)
        status = fg_decoder_save(model, folder);
    if (status == FG_OK)
        status = fg_decoder_load(&copy, folder, device, FG_F32, 0);
    fg_layer_free(model);
    fg_layer_free(copy);
    return status;
}

static fg_status blocks(fg_device *device, int64_t count)
{
    const fg_decoder_settings settings = FG_DECODER_INIT(2, 2, count, 1);
    return save_and_load(device, &settings, scratch_folder());
}

static fg_status end_tokens(fg_device *device, int64_t count)
{
    fg_decoder_settings settings = FG_DECODER_INIT(2, 2, 1, 1);
    settings.n_end_tokens = (int)count;
    return save_and_load(device, &settings, scratch_folder());
}

/* Fits */

static fg_fit_problem problem_of(fg_device *device, int64_t n_parameters, int64_t n_inputs)
{
    fg_tensor *y = make_vector(device, FG_F64, 100, NULL);
    return (fg_fit_problem)FG_FIT_PROBLEM_INIT(function_of(n_parameters + n_inputs),
                                               (int)n_parameters, (int)n_inputs, over_and_over(y),
                                               y);
}

static fg_status fit_one(fg_fit_problem problem)
{
    double values[FG_MAX_FIT_PARAMETERS + 1] = {0};
    return fg_fit(&problem, &(fg_search)FG_SEARCH_INIT(values), NULL);
}

/* Two fits along each of `axes`. */
static fg_status fit_many(fg_fit_problem problem, int axes)
{
    int64_t shape[] = {2, 2, 2, 2, 2, 2};
    shape[axes] = problem.n_parameters;
    fg_tensor *values =
        make_tensor(fg_tensor_device(problem.observed), FG_F64, axes + 1, shape, NULL);
    return fg_fit_many(&problem, &(fg_fit_batch)FG_FIT_BATCH_INIT(values, values), NULL);
}

static fg_status fit_parameters(fg_device *device, int64_t count)
{
    return fit_one(problem_of(device, count, 0));
}

static fg_status fit_inputs(fg_device *device, int64_t count)
{
    return fit_one(problem_of(device, 1, count));
}

static fg_status fit_evaluations(fg_device *device, int64_t most)
{
    fg_fit_problem problem = problem_of(device, 1, 1);
    problem.max_evaluations = (int)most;
    return fit_one(problem);
}

static fg_status batch_parameters(fg_device *device, int64_t count)
{
    return fit_many(problem_of(device, count, 0), 1);
}

static fg_status batch_inputs(fg_device *device, int64_t count)
{
    return fit_many(problem_of(device, 1, count), 1);
}

static fg_status batch_axes(fg_device *device, int64_t count)
{
    return fit_many(problem_of(device, 1, 1), (int)count);
}

static fg_status covariance(fg_device *device, int64_t rows)
{
    fg_tensor *x = make_vector(device, FG_F64, rows, NULL);
    fg_search search = FG_SEARCH_INIT(NULL);
    search.errors = (double[FG_MAX_COVARIANCE + 1]){0};
    return fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(parse("(x - 1)^2"), FG_SUM, 1, 1, &x),
                       &search, NULL);
}

/* Files */

static FILE *open_in(char path[PATH_MAX], const char *folder, const char *name, const char *mode)
{
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    ck_assert_ptr_nonnull(file);
    return file;
}

static void pad_and_close(FILE *file, int64_t bytes)
{
    ck_assert(fprintf(file, "%*s", (int)(bytes - ftell(file)), "") >= 0 && fclose(file) == 0);
}

/* It is full of empty tensors, which cost the most to parse. */
static fg_status header_bytes_read(fg_device *device, int64_t bytes)
{
    (void)device;
    enum { ENTRY_ROOM = 100 };
    char path[PATH_MAX];
    FILE *file = open_in(path, scratch_folder(), "file", "w");
    fwrite(&bytes, sizeof bytes, 1, file);
    for (int64_t at = 0; at + ENTRY_ROOM < bytes;)
        at += fprintf(file, "%c\"%d\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0]}",
                      at ? ',' : '{', (int)at);
    fputc('}', file);
    pad_and_close(file, (int64_t)sizeof bytes + bytes);

    fg_safetensors *opened;
    const fg_status status = fg_safetensors_open(&opened, path);
    fg_safetensors_close(opened);
    return status;
}

static fg_status header_bytes_saved(fg_device *device, int64_t bytes)
{
    (void)device;
    char path[PATH_MAX];
    const size_t length = (size_t)bytes - strlen("{\"__metadata__\":{\"key\":\"\"}}");
    char *value = memset(calloc(length + 1, 1), 'x', length);
    snprintf(path, sizeof path, "%s/file", scratch_folder());
    const fg_status status = fg_safetensors_save(path, 0, NULL, NULL, 1, (const char *[]){"key"},
                                                 (const char *[]){value});
    free(value);
    return status;
}

static fg_status config_bytes(fg_device *device, int64_t bytes)
{
    char path[PATH_MAX];
    const char *folder = scratch_folder();
    ASSERT_OK(save_and_load(device, &(fg_decoder_settings)FG_DECODER_INIT(2, 2, 1, 1), folder));
    pad_and_close(open_in(path, folder, "config.json", "a"), bytes);
    return fg_decoder_load(&(fg_layer *){NULL}, folder, device, FG_F32, 0);
}

const limit PART_LIMITS[] = {
    LIMIT(queries, FG_MAX_TOKENS, "limit of tokens is 2^24"),
    LIMIT(keys, FG_MAX_TOKENS, "limit of tokens is 2^24"),
    LIMIT(head_size, FG_MAX_HEAD_SIZE, "limit of a head's size is 256"),
    LIMIT(value_size, FG_MAX_HEAD_SIZE, "limit of a head's size is 256"),
    LIMIT(score_inputs, FG_MAX_SPLICED_INPUTS, "inputs of a callback are past the limit of 16"),
    LIMIT(epilogue_inputs, FG_MAX_SPLICED_INPUTS, "inputs of a callback are past the limit of 16"),
    LIMIT(row_loss_inputs, FG_MAX_SPLICED_INPUTS, "inputs of a row loss are past the limit of 16"),
    LIMIT(cached_blocks, FG_MAX_DECODER_BLOCKS, "blocks are past the limit of 1024"),
    LIMIT(cached_tokens, FG_MAX_TOKENS, "tokens are past the limit of 16777216"),
    LIMIT(cached_head_size, FG_MAX_HEAD_SIZE, "features of a head are past the limit of 256"),
    LIMIT(operation_inputs, FG_MAX_INPUTS, "inputs are past the limit of 1024"),
    LIMIT(attribute_bytes, FG_MAX_ATTRIBUTE_BYTES, "attributes are past the limit of 65536"),
    LIMIT(sequence_inputs, 16, "inputs of a sequence are past the limit of 16"),
    LIMIT(blocks, FG_MAX_DECODER_BLOCKS, "blocks is 1025, and not from 1 to 1024"),
    LIMIT(end_tokens, FG_MAX_END_TOKENS, "end tokens are past the limit of 16"),
    LIMIT(fit_parameters, FG_MAX_FIT_PARAMETERS, "parameters of a fit are past the limit of 40"),
    LIMIT(fit_inputs, FG_MAX_FIT_INPUTS, "inputs of a fit are past the limit of 128"),
    LIMIT(fit_evaluations, FG_MAX_FIT_EVALUATIONS, "but must be from 1 to 10000000"),
    LIMIT(batch_parameters, FG_MAX_BATCH_PARAMETERS, "of a batch are past the limit of 16"),
    LIMIT(batch_inputs, FG_MAX_SPLICED_INPUTS, "inputs of a batch are past the limit of 16"),
    LIMIT(batch_axes, 4, "axes of fits are past the limit of 4"),
    LIMIT(covariance, FG_MAX_COVARIANCE, "rows of a covariance are past the limit of 1024"),
    LIMIT(header_bytes_read, FG_MAX_HEADER_BYTES, "16777217 bytes is past the limit of 16777216"),
    /* A save pads the header, so that with its length it fills a multiple of 64 bytes. */
    LIMIT(header_bytes_saved, FG_MAX_HEADER_BYTES - 8, "16777272 bytes is past the limit"),
    LIMIT(config_bytes, FG_MAX_HEADER_BYTES, "16777217 bytes are past the limit of 16777216"),
    {0},
};
