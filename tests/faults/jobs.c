#include "jobs.h"

#include "jit/support/status.h"
#include "src/io/dlpack_abi.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define LIST(...) ((fg_tensor *[]){__VA_ARGS__})

enum { MOST = 32, SIDE = 4 };

typedef struct job {
    const char *folder;
    char path[PATH_MAX];
    double result;
    fg_device *device;
    fg_tensor *x, *y, *z, *vector, *scalar; /* the first three are square */
    fg_function *f, *g;
    fg_call *call;
    fg_tape *tape;
    fg_layer *model, *copy;
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_trainer *trainer;
    fg_kv_cache *cache;
    fg_pattern *pattern;
    fg_safetensors *file;
    fg_team *team;
    char *texts[4];
    fg_tensor *more[MOST];
} job;

static fg_status note(job *j, const fg_tensor *t)
{
    double values[256];
    FG_TRY(fg_tensor_read_doubles(t, fg_tensor_size(t), values));
    for (int i = 0; i < fg_tensor_size(t); i++)
        j->result = j->result / 2 + values[i];
    return FG_OK;
}

static fg_status counted(fg_tensor **out, job *j, int rank, const int64_t *shape)
{
    double values[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = 1 + i * 7 % 5 / 8.0;
    return fg_tensor_create(out, j->device, FG_F64, rank, shape, values);
}

static fg_status integers(fg_tensor **out, job *j)
{
    return fg_tensor_create(out, j->device, FG_I32, 1, &(int64_t){SIDE}, (int32_t[]){2, 0, 3, 2});
}

static fg_expr smoothed(const fg_expr *in, void *user)
{
    (void)user;
    return fg_weighted(fg_sub(fg_row_logsumexp(in[0]), fg_row_pick(in[0], in[1])), in[1]);
}

static fg_expr looked_up(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_at(fg_take(in[0], in[1]), 1));
}

static fg_status texts(job *j)
{
    const unsigned flags[] = {FG_INPUT_SHARED | FG_INPUT_GRADIENT, 0};
    FG_TRY(fg_function_differentiate(&j->g, j->f, 0, NULL));
    FG_TRY(fg_function_format(&j->texts[0], j->g, FG_FORMAT_FORMULAS));
    FG_TRY(fg_kernel_source(&j->texts[1], j->f, "cuda", FG_F32, FG_SUM, 2, flags, NULL));
    FG_TRY(fg_export(&j->texts[2], &j->texts[3], j->f, 2, flags,
                     &(fg_export_settings)FG_EXPORT_INIT("loss")));
    for (int i = 0; i < 4; i++)
        j->result += (double)strlen(j->texts[i]);
    return FG_OK;
}

static fg_status derivatives(job *j)
{
    fg_tensor **t = j->more;
    FG_TRY(counted(&t[0], j, 0, NULL));
    FG_TRY(counted(&t[1], j, 2, (int64_t[]){1, 1}));
    FG_TRY(fg_prepare_value_grad_hessian(&j->call, j->f, FG_MEAN, 2, LIST(j->scalar, j->x), NULL,
                                         LIST(t[0], NULL), t[1], NULL));
    FG_TRY(fg_call_run(j->call));
    FG_TRY(fg_jvp(j->f, 2, LIST(j->vector, j->x), LIST(j->vector, NULL), 1, NULL, &j->y, NULL));
    FG_TRY(fg_check_function(j->f, 2, LIST(j->scalar, j->vector), 1, &(int){0}, 1e-6, NULL));
    FG_TRY(note(j, t[1]));
    return note(j, j->y);
}

static fg_status gathers(job *j)
{
    fg_tensor **t = j->more;
    FG_TRY(integers(&t[0], j));
    FG_TRY(fg_index_plan(&t[1], t[0]));
    FG_TRY(fg_trace(&j->g, looked_up, 2, NULL));
    FG_TRY(fg_value_and_grad(j->g, FG_SUM, 2, LIST(j->x, t[1]), j->scalar, LIST(j->y, NULL), NULL));
    return note(j, j->y);
}

static fg_status kernels(job *j)
{
    const fg_epilogue epilogue = FG_EPILOGUE_INIT(j->f, 1, &j->vector);
    FG_TRY(fg_matmul_vjp(j->x, j->x, &epilogue, j->x, j->y, NULL, NULL, NULL));
    FG_TRY(fg_softmax(j->y, j->y, NULL));
    FG_TRY(fg_attention(j->x, j->y, j->x, NULL, j->z, NULL, NULL));
    FG_TRY(integers(j->more, j));
    FG_TRY(fg_trace(&j->g, smoothed, 2, NULL));
    FG_TRY(fg_linear_loss(j->z, j->x, &(fg_row_loss)FG_ROW_LOSS_INIT(j->g, 1, j->more), FG_MEAN,
                          j->scalar, j->y, NULL, NULL, NULL));
    return note(j, j->y);
}

static fg_status files(job *j)
{
    DLManagedTensorVersioned *shared;
    FG_TRY(fg_tensor_transpose(&j->more[0], j->x, 0, 1));
    FG_TRY(fg_safetensors_save(j->path, 2, (const char *[]){"a", "b"}, LIST(j->more[0], j->vector),
                               1, (const char *[]){"key"}, (const char *[]){"value"}));
    FG_TRY(fg_safetensors_open(&j->file, j->path));
    FG_TRY(fg_safetensors_load(&j->more[1], j->file, "a", j->device));
    j->result += fg_safetensors_count(j->file) + !fg_safetensors_metadata(j->file, "key");
    FG_TRY(fg_tensor_to_dlpack(&shared, j->more[1], NULL));
    const fg_status status = fg_tensor_from_dlpack(&j->more[2], j->device, shared);
    if (status != FG_OK)
        shared->deleter(shared);
    return status == FG_OK ? note(j, j->more[2]) : status;
}

static fg_var squared_error(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mse(fg_layer_forward(model, batch[0]), batch[0]);
}

/* NOLINTBEGIN(readability-non-const-parameter): a team of one has nothing to change */
static fg_status sum_alone(void *user, int64_t count, void *values, fg_dtype dtype)
{
    (void)user, (void)count, (void)values, (void)dtype;
    return FG_OK;
}

static fg_status max_alone(void *user, int count, int64_t *values)
{
    return sum_alone(user, count, values, FG_I64);
}

static fg_status broadcast_alone(void *user, size_t bytes, void *data, int root)
{
    return sum_alone(user, (int64_t)bytes + root, data, FG_U8);
}
/* NOLINTEND(readability-non-const-parameter) */

static fg_status training(job *j)
{
    double loss;
    fg_loader_settings batches = FG_LOADER_INIT(SIDE);
    FG_TRY(fg_team_create(
        &j->team, &(fg_transport)FG_TRANSPORT_INIT(0, 1, sum_alone, max_alone, broadcast_alone)));
    batches.team = j->team;
    FG_TRY(fg_layer_linear(&j->model, &(fg_initializer){j->device, FG_F64}, SIDE, SIDE, false));
    FG_TRY(fg_optimizer_create(&j->optimizer, 1, fg_layer_parameters(j->model),
                               &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_ADAM, 0.1)));
    FG_TRY(fg_loader_create(&j->loader, 1, &j->x, &batches));
    FG_TRY(fg_trainer_create(&j->trainer, &(fg_trainer_settings)FG_TRAINER_INIT(
                                              j->model, j->optimizer, j->loader, squared_error)));
    FG_TRY(fg_trainer_run(j->trainer, 1, NULL));
    FG_TRY(fg_trainer_save(j->trainer, j->path));
    FG_TRY(fg_trainer_load(j->trainer, j->path));
    FG_TRY(fg_trainer_evaluate(j->trainer, j->loader, NULL, &loss));
    j->result = loss;
    return FG_OK;
}

static fg_status decoder_files(job *j)
{
    const fg_decoder_settings settings = FG_DECODER_INIT(SIDE, SIDE, 1, 2);
    FG_TRY(fg_layer_decoder(&j->model, &(fg_initializer){j->device}, &settings));
    FG_TRY(fg_decoder_save(j->model, j->folder));
    FG_TRY(fg_decoder_load(&j->copy, j->folder, j->device, FG_F32, 0));
    FG_TRY(fg_decoder_cache(&j->cache, j->copy, 1, SIDE));
    const fg_decoder_settings *s = fg_decoder_settings_of(j->copy);
    j->result =
        s->epsilon + s->rope_base + (double)(s->context + s->hidden + s->kv_heads + s->tied);
    return note(j, fg_layer_parameter(j->copy, "lm_head.weight"));
}

static fg_status sparse(job *j)
{
    FG_TRY(fg_pattern_from_triplets(&j->pattern, j->device, SIDE, SIDE, SIDE,
                                    (int32_t[]){3, 0, 1, 2}, (int32_t[]){0, 1, 2, 3}));
    FG_TRY(fg_tape_create(&j->tape, j->device, NULL));
    const fg_var values = fg_var_parameter(j->tape, j->vector), b = fg_var_input(j->tape, j->x);
    const fg_var solution = fg_var_sparse_solve(j->pattern, values, b);
    FG_TRY(fg_backward(fg_var_sum(fg_var_sparse_matmul_transposed(j->pattern, values, solution))));
    return note(j, fg_gradient(j->vector));
}

static fg_status fits(job *j)
{
    const fg_fit_problem problem = FG_FIT_PROBLEM_INIT(j->f, 1, 1, &j->x, j->y);
    FG_TRY(counted(&j->more[0], j, 1, &(int64_t){1}));
    FG_TRY(counted(&j->more[1], j, 2, (int64_t[]){SIDE, 1}));
    FG_TRY(fg_fit_many(&problem, &(fg_fit_batch)FG_FIT_BATCH_INIT(j->more[0], j->more[1]), NULL));
    FG_TRY(fg_fit(&problem, &(fg_search)FG_SEARCH_INIT(&j->result), NULL));
    return note(j, j->more[1]);
}

static fg_status minimum(job *j)
{
    fg_search search = FG_SEARCH_INIT(NULL);
    search.errors = &j->result;
    FG_TRY(fg_parse(&j->g, "(a - x)^2", 0, NULL));
    FG_TRY(fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(j->g, FG_SUM, 1, 2, LIST(j->scalar, j->x)),
                       &search, NULL));
    return note(j, j->scalar);
}

#define JOB(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }
static const struct {
    const char *name;
    fg_status (*run)(job *j);
} JOBS[N_JOBS] = {JOB(texts),    JOB(derivatives),   JOB(gathers), JOB(kernels), JOB(files),
                  JOB(training), JOB(decoder_files), JOB(sparse),  JOB(fits),    JOB(minimum)};

const char *job_name(int which)
{
    return JOBS[which].name;
}

static fg_status begin(job *j, const char *device_name)
{
    const int64_t shape[] = {SIDE, SIDE};
    snprintf(j->path, sizeof j->path, "%s/file", j->folder);
    FG_TRY(fg_device_open(&j->device, device_name));
    FG_TRY(counted(&j->x, j, 2, shape));
    FG_TRY(counted(&j->y, j, 2, shape));
    FG_TRY(counted(&j->z, j, 2, shape));
    FG_TRY(counted(&j->vector, j, 1, shape));
    FG_TRY(counted(&j->scalar, j, 0, NULL));
    return fg_parse(&j->f, "exp(a*x/4)", 0, NULL);
}

static void end(job *j)
{
    fg_trainer_free(j->trainer);
    fg_loader_free(j->loader);
    fg_optimizer_free(j->optimizer);
    fg_team_free(j->team);
    fg_kv_cache_free(j->cache);
    fg_tape_free(j->tape);
    fg_layer_free(j->model);
    fg_layer_free(j->copy);
    fg_pattern_free(j->pattern);
    fg_safetensors_close(j->file);
    fg_call_free(j->call);
    fg_function_free(j->f);
    fg_function_free(j->g);
    for (int i = 0; i < 4; i++)
        fg_string_free(j->texts[i]);
    for (int i = 0; i < MOST; i++)
        fg_tensor_free(j->more[i]);
    for (int i = 0; i < 5; i++)
        fg_tensor_free(LIST(j->x, j->y, j->z, j->vector, j->scalar)[i]);
    fg_device_close(j->device);
}

fg_status run_job(int which, const char *device_name, const char *folder, double *result)
{
    job j = {folder};
    fg_status status = begin(&j, device_name);
    if (status == FG_OK)
        status = JOBS[which].run(&j);
    *result = j.result;
    end(&j);
    return status;
}
