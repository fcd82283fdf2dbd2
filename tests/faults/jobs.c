#include "jobs.h"

#include "src/base/base.h"
#include "src/io/dlpack_abi.h"
#include "workspace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LIST(...) ((fg_tensor *[]){__VA_ARGS__})

/* Texts */

static fg_status texts(workspace *w)
{
    const unsigned flags[] = {FG_INPUT_SHARED | FG_INPUT_GRADIENT, 0};
    fg_export_settings settings = FG_EXPORT_INIT("loss");
    char **text = w->texts;
    FG_TRY(fg_function_differentiate(&w->g, w->f, 0, NULL));
    FG_TRY(fg_function_format(&text[0], w->g, FG_FORMAT_FORMULAS));
    FG_TRY(fg_function_format(&text[1], w->g, FG_FORMAT_GRAPHVIZ));
    FG_TRY(fg_kernel_source(&text[2], w->f, "cpu", FG_F64, FG_SUM, 2, flags, NULL));
    FG_TRY(fg_kernel_source(&text[3], w->f, "cuda", FG_F32, FG_SUM, 2, flags, NULL));
    FG_TRY(fg_export(&text[4], &text[5], w->f, 2, flags, &settings));
    settings.target = "cuda";
    settings.dtype = FG_F32;
    FG_TRY(fg_export(&text[6], &text[7], w->f, 2, flags, &settings));
    for (int i = 0; i < N_TEXTS; i++)
        FG_TRY(note_text(w, text[i]));
    return FG_OK;
}

static fg_status half_of(double *loss, void *scalar)
{
    FG_TRY(fg_tensor_read_doubles(scalar, 1, loss));
    *loss /= 2;
    return FG_OK;
}

/* Each message has a fraction in it. */
static fg_status refusals(workspace *w)
{
    const fg_optimizer_settings uphill = FG_OPTIMIZER_INIT(FG_SGD, -0.5);
    const fg_fit_problem problem = FG_FIT_PROBLEM_INIT(w->f, 1, 1, &w->x, w->y);
    fg_search search = FG_SEARCH_INIT(&(double){0.25});
    search.lower = &(double){0.5};
    FG_TRY(note_refusal(w, FG_ERR_PARSE, fg_parse(&w->g, "1.5 + 2,5", 0, NULL)));
    FG_TRY(note_refusal(w, FG_ERR_ARGUMENT, fg_optimizer_create(&w->optimizer, 1, &w->x, &uphill)));
    FG_TRY(note_refusal(w, FG_ERR_ARGUMENT, fg_fit(&problem, &search, NULL)));
    FG_TRY(make_reals(&w->more[0], w, 0, NULL));
    FG_TRY(note_refusal(w, FG_ERR_GRADIENT,
                        fg_check_gradients(half_of, w->scalar, 1, &w->scalar, w->more, 0.1, NULL)));
    FG_TRY(fg_tape_create(&w->tape, w->device, NULL));
    fg_var_dropout(fg_var_input(w->tape, w->x), 1.5);
    return note_refusal(w, FG_ERR_ARGUMENT, fg_tape_status(w->tape));
}

/* Calls */

static fg_status derivatives(workspace *w)
{
    fg_tensor **t = w->more;
    FG_TRY(make_reals(&t[0], w, 0, NULL));
    FG_TRY(make_reals(&t[1], w, 2, (int64_t[]){1, 1}));
    FG_TRY(fg_prepare_value_grad_hessian(&w->call, w->f, FG_MEAN, 2, LIST(w->scalar, w->x), NULL,
                                         LIST(t[0], NULL), t[1], NULL));
    FG_TRY(fg_call_run(w->call));
    FG_TRY(fg_jvp(w->f, 2, LIST(w->vector, w->x), LIST(w->vector, NULL), 1, NULL, &w->y, NULL));
    FG_TRY(fg_check_function(w->f, 2, LIST(w->scalar, w->vector), 1, &(int){0}, 1e-6, NULL));
    FG_TRY(note(w, t[1]));
    FG_TRY(fg_jacobian(w->f, 2, LIST(w->scalar, w->scalar), 1, &(int){0}, NULL, t[1], NULL));
    FG_TRY(note(w, t[1]));
    return note(w, w->y);
}

static fg_expr looked_up(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_at(fg_take(in[0], in[1]), 1));
}

static fg_status gathers(workspace *w)
{
    fg_tensor **t = w->more;
    FG_TRY(make_indices(&t[0], w));
    FG_TRY(fg_index_plan(&t[1], t[0]));
    FG_TRY(fg_trace(&w->g, looked_up, 2, NULL));
    FG_TRY(fg_value_and_grad(w->g, FG_SUM, 2, LIST(w->x, t[1]), w->scalar, LIST(w->y, NULL), NULL));
    return note(w, w->y);
}

static fg_expr looped(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = fg_at(in[0], 0), least;
    fg_loop (t, fg_length(in[0], -1), 1, &x) {
        const fg_expr v = fg_variable(x);
        fg_min_over (j, 2, least)
            least = fg_sin(fg_mul(v, fg_take(in[1], j)));
        x = fg_add(fg_grad(least, v), fg_element(in[0], t));
    }
    return x;
}

static fg_status loops(workspace *w)
{
    FG_TRY(fg_trace(&w->g, looped, 2, NULL));
    FG_TRY(
        fg_hvp(w->g, FG_SUM, 2, LIST(w->x, w->vector), LIST(w->x, NULL), LIST(w->y, NULL), NULL));
    return note(w, w->y);
}

static fg_status epilogue(workspace *w)
{
    FG_TRY(fg_matmul(w->x, w->x, &(fg_epilogue)FG_EPILOGUE_INIT(w->f, 1, &w->vector), w->y, NULL));
    return note(w, w->y);
}

static fg_expr smoothed(const fg_expr *in, void *user)
{
    (void)user;
    return fg_weighted(fg_sub(fg_row_logsumexp(in[0]), fg_row_pick(in[0], in[1])), in[1]);
}

static fg_status kernels(workspace *w)
{
    const fg_epilogue scaled = FG_EPILOGUE_INIT(w->f, 1, &w->vector);
    FG_TRY(fg_matmul_vjp(w->x, w->x, &scaled, w->x, w->y, NULL, NULL, NULL));
    FG_TRY(fg_softmax(w->y, w->y, NULL));
    FG_TRY(fg_attention(w->x, w->y, w->x, NULL, w->z, NULL, NULL));
    FG_TRY(make_indices(w->more, w));
    FG_TRY(fg_trace(&w->g, smoothed, 2, NULL));
    FG_TRY(fg_linear_loss(w->z, w->x, &(fg_row_loss)FG_ROW_LOSS_INIT(w->g, 1, w->more), FG_MEAN,
                          w->scalar, w->y, NULL, NULL, NULL));
    return note(w, w->y);
}

static fg_status teams(workspace *w)
{
    bool flag = true;
    FG_TRY(make_team(w));
    FG_TRY(fg_team_open_device(&w->own_device, w->team, w->device_name));
    FG_TRY(fg_team_any(w->team, &flag));
    FG_TRY(fg_team_broadcast(w->team, 1, &w->vector));
    FG_TRY(make_reals(&w->more[0], w, 1, &(int64_t){SIDE}));
    FG_TRY(fg_team_value_and_grad(w->team, w->f, FG_MEAN, 1, 2, LIST(w->vector, w->x), w->scalar,
                                  LIST(w->more[0], NULL), NULL));
    w->result = flag;
    return note(w, w->more[0]);
}

/* Files */

static fg_status files(workspace *w)
{
    DLManagedTensorVersioned *shared;
    FG_TRY(fg_tensor_transpose(&w->more[0], w->x, 0, 1));
    FG_TRY(fg_safetensors_save(w->path, 2, (const char *[]){"a", "b"}, LIST(w->more[0], w->vector),
                               1, (const char *[]){"key"}, (const char *[]){"value"}));
    FG_TRY(fg_safetensors_open(&w->file, w->path));
    FG_TRY(fg_safetensors_load(&w->more[1], w->file, "a", w->device));
    w->result += fg_safetensors_count(w->file) + !fg_safetensors_metadata(w->file, "key");
    FG_TRY(fg_tensor_to_dlpack(&shared, w->more[1], NULL));
    const fg_status status = fg_tensor_from_dlpack(&w->more[2], w->device, shared);
    if (status != FG_OK)
        shared->deleter(shared);
    return status == FG_OK ? note(w, w->more[2]) : status;
}

static void count_empty(const fg_cache_entry *entry, void *count)
{
    *(double *)count += entry->bytes == 0;
}

/* Other tests may be filling the cache meanwhile, so the number of its entries is not noted. */
static fg_status disk_cache(workspace *w)
{
    FG_TRY(fg_tensor_copy(w->y, w->scalar));
    FG_TRY(fg_cache_directory(&w->texts[0]));
    w->result = (double)strlen(w->texts[0]);
    return fg_cache_list(count_empty, &w->result);
}

/* The tape and networks */

static fg_status add_like_input(fg_op_call *call)
{
    const fg_tensor *x = call->inputs[0];
    return fg_op_add_output(call, FG_F64, fg_tensor_rank(x), fg_tensor_shape(x));
}

static fg_status copy_input(fg_op_call *call)
{
    return fg_tensor_copy(call->outputs[0], call->inputs[0]);
}

static fg_status copy_cotangent(fg_op_call *call)
{
    return fg_tensor_copy(call->grads[0], call->cotangents[0]);
}

/* A name is taken for good, so each run has its own. */
static char copy_name[32];

static fg_var squared_copy(fg_tape *tape, void *parameter)
{
    const fg_var x = fg_var_parameter(tape, parameter);
    return fg_var_mul(x, fg_var_apply(copy_name, 1, &x, &(double){0}, sizeof(double)));
}

static fg_status operation(workspace *w)
{
    static int runs;
    fg_gradient_error worst;
    snprintf(copy_name, sizeof copy_name, "copy%d", runs++);
    FG_TRY(
        fg_operation_register(&(fg_operation){sizeof(fg_operation), copy_name, 1, sizeof(double),
                                              add_like_input, copy_input, .vjp = copy_cotangent}));
    FG_TRY(fg_check_backward(squared_copy, w->vector, 1, &w->vector, 1e-6, &worst));
    w->result = worst.gradient;
    return FG_OK;
}

static fg_var squared_error(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mse(fg_layer_forward(model, batch[0]), batch[0]);
}

static fg_status training(workspace *w)
{
    char ballots[24];
    fg_loader_settings batches = FG_LOADER_INIT(SIDE);
    FG_TRY(make_team(w));
    batches.team = w->team;
    FG_TRY(fg_layer_linear(&w->model, &(fg_initializer){w->device, FG_F64}, SIDE, SIDE, false));
    FG_TRY(fg_optimizer_create(&w->optimizer, 1, fg_layer_parameters(w->model),
                               &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_ADAM, 0.1)));
    FG_TRY(fg_loader_create(&w->loader, 1, &w->x, &batches));
    FG_TRY(fg_trainer_create(&w->trainer, &(fg_trainer_settings)FG_TRAINER_INIT(
                                              w->model, w->optimizer, w->loader, squared_error)));
    FG_TRY(fg_trainer_run(w->trainer, 1, NULL));
    FG_TRY(fg_trainer_save(w->trainer, w->path));
    FG_TRY(fg_trainer_load(w->trainer, w->path));
    snprintf(ballots, sizeof ballots, "%" PRIx64, w->ballots);
    FG_TRY(write_text(w, "ballots", "w", ballots));
    return fg_trainer_evaluate(w->trainer, w->loader, NULL, &w->result);
}

static fg_expr weighted_square(const fg_expr *in, void *user)
{
    (void)user;
    return fg_weighted(fg_square(in[0]), fg_square(in[1]));
}

/* It has more terms than a trainer starts with room for, and their divisors differ. */
static fg_var mixed_loss(fg_layer *model, const fg_var *batch, void *user)
{
    const workspace *w = user;
    const fg_var inputs[] = {fg_layer_forward(model, batch[0]), batch[0]};
    fg_var loss = fg_var_mse(inputs[0], inputs[1]);
    for (int i = 0; i < 5; i++)
        loss = fg_var_add(loss, fg_var_loss(w->g, FG_MEAN, 2, inputs));
    return loss;
}

static fg_status joined_training(workspace *w)
{
    FG_TRY(fg_trace(&w->g, weighted_square, 2, NULL));
    FG_TRY(fg_layer_linear(&w->model, &(fg_initializer){w->device, FG_F64}, SIDE, SIDE, false));
    FG_TRY(fg_optimizer_for_layer(&w->optimizer, w->model,
                                  &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_SGD, 0.1)));
    FG_TRY(fg_loader_create(&w->loader, 1, &w->x, &(fg_loader_settings)FG_LOADER_INIT(SIDE - 1)));
    fg_trainer_settings settings = FG_TRAINER_INIT(w->model, w->optimizer, w->loader, mixed_loss);
    settings.batches_per_step = 2;
    settings.user = w;
    FG_TRY(fg_trainer_create(&w->trainer, &settings));
    return fg_trainer_run(w->trainer, 1, &w->result);
}

static fg_expr shifted(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[0], in[1]);
}

/* Its first layer and its last are tied. */
static fg_status build_network(workspace *w)
{
    FG_TRY(fg_layer_embedding_from(&w->parts[0], w->x));
    FG_TRY(fg_layer_dropout(&w->parts[1], 0.25));
    FG_TRY(fg_layer_traced(&w->parts[2], shifted, NULL, 1, (const char *[]){"shift"}, &w->vector));
    FG_TRY(fg_layer_linear_from(&w->parts[3], w->x, NULL));
    return fg_layer_sequential(&w->model, N_PARTS, w->parts);
}

static fg_status layers(workspace *w)
{
    fg_optimizer_settings settings = FG_OPTIMIZER_INIT(FG_SGD, 0.1);
    settings.clip_norm = 0.5;
    settings.loss_scale = 4;
    FG_TRY(build_network(w));
    FG_TRY(fg_optimizer_for_layer(&w->optimizer, w->model, &settings));
    FG_TRY(make_indices(w->more, w));
    FG_TRY(fg_tape_create(&w->tape, w->device, NULL));
    const fg_var tokens = fg_var_input(w->tape, w->more[0]);
    FG_TRY(fg_optimizer_backward(w->optimizer,
                                 fg_var_cross_entropy(fg_layer_forward(w->model, tokens), tokens)));
    FG_TRY(fg_optimizer_step(w->optimizer));
    const fg_checkpoint parts = FG_CHECKPOINT_INIT(w->model, w->optimizer, NULL, w->tape);
    FG_TRY(fg_checkpoint_save(&parts, w->path));
    FG_TRY(fg_layer_load(w->model, w->path, 0));
    return note(w, w->x);
}

static fg_status decoder_files(workspace *w)
{
    fg_decoder_settings settings = FG_DECODER_INIT(SIDE, SIDE, 1, 2);
    settings.epsilon = 0.125;
    settings.rope_scaling = (fg_rope_scaling){2.5, 16, 0.5, 1.5};
    FG_TRY(fg_layer_decoder(&w->model, &(fg_initializer){w->device}, &settings));
    FG_TRY(fg_decoder_save(w->model, w->folder));
    FG_TRY(fg_decoder_load(&w->copy, w->folder, w->device, FG_F32, 0));
    FG_TRY(fg_decoder_cache(&w->cache, w->copy, 1, SIDE));
    fg_decoder_settings s = FG_DECODER_INIT(0, 0, 0, 0);
    FG_TRY(fg_decoder_describe(w->copy, &s));
    FG_TRY(note(w, fg_layer_parameter(w->copy, "lm_head.weight")));
    w->result += s.epsilon + s.rope_base + s.rope_scaling.factor + s.rope_scaling.low_turns +
                 (double)(s.context + s.hidden + s.kv_heads + s.tied);
    return FG_OK;
}

static fg_status decoding(workspace *w)
{
    const int64_t heads[] = {1, 1, SIDE, SIDE};
    FG_TRY(fg_kv_cache_create(&w->cache, w->device, FG_F64, 1, heads));
    FG_TRY(fg_tape_create(&w->tape, w->device, NULL));
    const fg_var x = fg_var_reshape(fg_var_input(w->tape, w->x), 4, heads);
    const fg_var turned = fg_var_rope(x, FG_ROPE_HALVES, 10.5, 0, NULL);
    const fg_var seen = fg_var_cached_attention(turned, turned, x, w->cache, 0, NULL);
    FG_TRY(fg_tape_status(w->tape));
    return note(w, fg_var_tensor(seen));
}

/* Solvers */

static fg_status sparse(workspace *w)
{
    FG_TRY(fg_pattern_from_triplets(&w->pattern, w->device, SIDE, SIDE, SIDE,
                                    (int32_t[]){3, 0, 1, 2}, (int32_t[]){0, 1, 2, 3}));
    FG_TRY(fg_tape_create(&w->tape, w->device, NULL));
    const fg_var values = fg_var_parameter(w->tape, w->vector), b = fg_var_input(w->tape, w->x);
    const fg_var solution = fg_var_sparse_solve(w->pattern, values, b);
    FG_TRY(fg_backward(fg_var_sum(fg_var_sparse_matmul_transposed(w->pattern, values, solution))));
    FG_TRY(fg_lu_factor(&w->lu, w->pattern, w->vector));
    FG_TRY(fg_lu_rcond(w->lu, &w->result));
    return note(w, fg_gradient(w->vector));
}

static fg_status fits(workspace *w)
{
    fg_fit_problem problem = FG_FIT_PROBLEM_INIT(w->f, 1, 1, &w->x, w->y);
    FG_TRY(make_reals(&w->more[0], w, 1, &(int64_t){1}));
    FG_TRY(make_reals(&w->more[1], w, 2, (int64_t[]){SIDE, 1}));
    FG_TRY(fg_fit_many(&problem, &(fg_fit_batch)FG_FIT_BATCH_INIT(w->more[0], w->more[1]), NULL));
    FG_TRY(make_team(w));
    problem.team = w->team;
    FG_TRY(fg_fit(&problem, &(fg_search)FG_SEARCH_INIT(&w->result), NULL));
    return note(w, w->more[1]);
}

static fg_status minimum(workspace *w)
{
    fg_search search = FG_SEARCH_INIT(NULL);
    search.errors = &w->result;
    FG_TRY(fg_parse(&w->g, "(a - x)^2", 0, NULL));
    FG_TRY(fg_minimize(&(fg_objective)FG_OBJECTIVE_INIT(w->g, FG_SUM, 1, 2, LIST(w->scalar, w->x)),
                       &search, NULL));
    return note(w, w->scalar);
}

/* clang-format off */
#define JOB(name) {#name, name}
/* clang-format on */
static const struct {
    const char *name;
    fg_status (*run)(workspace *w);
} JOBS[] = {
    JOB(texts),    JOB(refusals), JOB(derivatives),     JOB(gathers),    JOB(epilogue),
    JOB(kernels),  JOB(teams),    JOB(files),           JOB(disk_cache), JOB(operation),
    JOB(training), JOB(layers),   JOB(decoder_files),   JOB(decoding),   JOB(sparse),
    JOB(fits),     JOB(minimum),  JOB(joined_training), JOB(loops),
};

int job_count(void)
{
    return sizeof JOBS / sizeof *JOBS;
}

const char *job_name(int which)
{
    return JOBS[which].name;
}

fg_status run_job(int which, const char *device_name, const char *folder, double *result)
{
    workspace w;
    fg_status status = workspace_open(&w, device_name, folder);
    if (status == FG_OK)
        status = JOBS[which].run(&w);
    *result = w.result;
    workspace_close(&w);
    return status;
}
