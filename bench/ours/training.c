/* Each step and constant has its twin in ../training.py. */
#include "training.h"

enum { BATCH, LABELS, WEIGHTS };

static void load_batch(job *j)
{
    append(&j->inputs, job_load(j, BATCH));
    append(&j->inputs, job_load(j, LABELS));
}

/* The loss leads the results, and has the weights' type. */
static void start_training(job *j, double decay)
{
    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAMW, 1e-3);
    fg_tensor *const *weights = fg_layer_parameters(j->model);
    rule.epsilon = 1e-6;
    rule.weight_decay = decay;
    require(fg_optimizer_create(&j->optimizer, fg_layer_parameter_count(j->model), weights, &rule));
    require(fg_tape_create(&j->tape, j->device, NULL));
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(weights[0])));
    for (int i = 0; i < fg_layer_parameter_count(j->model); i++)
        append(&j->results, weights[i]);
}

static fg_var batch(const job *j, int part)
{
    return fg_var_input(j->tape, j->inputs.at[part]);
}

static fg_status finish_step(const job *j, fg_var loss)
{
    require(fg_backward(loss));
    require(fg_tensor_copy(j->loss, fg_var_tensor(loss)));
    fg_tape_reset(j->tape);
    return fg_optimizer_step(j->optimizer);
}

/* mlp-train */

static fg_layer *load_linear(job *j, int first)
{
    fg_layer *layer;
    require(fg_layer_linear_from(&layer, job_load(j, first), job_load(j, first + 1)));
    return layer;
}

static void bind_mlp(job *j)
{
    fg_layer *layers[3] = {load_linear(j, WEIGHTS), NULL, load_linear(j, WEIGHTS + 2)};
    require(fg_layer_relu(&layers[1]));
    require(fg_layer_sequential(&j->model, 3, layers));
    load_batch(j);
    start_training(j, 0);
}

static fg_status step_mlp(const job *j)
{
    const fg_var logits = fg_layer_forward(j->model, batch(j, BATCH));
    return finish_step(j, fg_var_cross_entropy(logits, batch(j, LABELS)));
}

/* llm-train */

enum { HEADS = 4, OUTER_WEIGHTS = 3, BLOCK_WEIGHTS = 9, FIRST_GATE = 7 };

static void bind_decoder(job *j)
{
    tensor_list given = {0};
    while (job_has_input(j, WEIGHTS + given.count))
        append(&given, job_load(j, WEIGHTS + given.count));
    const int64_t *table = fg_tensor_shape(given.at[0]);
    fg_decoder_settings s =
        FG_DECODER_INIT(table[0], table[1], (given.count - OUTER_WEIGHTS) / BLOCK_WEIGHTS, HEADS);
    s.hidden = fg_tensor_shape(given.at[FIRST_GATE])[0];
    s.activations = fg_tensor_dtype(given.at[0]);
    require(fg_layer_decoder(&j->model, &(fg_initializer){j->device, s.activations}, &s));
    for (int i = 0; i < given.count; i++)
        require(fg_tensor_copy(fg_layer_parameters(j->model)[i], given.at[i]));
    load_batch(j);
    start_training(j, 0.1);
}

static fg_status step_decoder(const job *j)
{
    return finish_step(j, fg_decoder_loss(j->model, batch(j, BATCH), batch(j, LABELS)));
}

/* linear-xent */

static fg_expr cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(fg_row_logsumexp(in[0]), fg_row_pick(in[0], in[1]));
}

static fg_status trace_cross_entropy(fg_function **out)
{
    return fg_trace(out, cross_entropy, 2, NULL);
}

static void bind_linear(job *j)
{
    load_batch(j);
    const fg_tensor *weight = append(&j->inputs, job_load(j, WEIGHTS));
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(weight)));
    j->grads[BATCH] = append(&j->results, job_like(j, j->inputs.at[BATCH]));
    j->grads[WEIGHTS] = append(&j->results, job_like(j, weight));
}

static fg_status call_linear(const job *j)
{
    const fg_row_loss row_loss = FG_ROW_LOSS_INIT(j->function, 1, &j->inputs.at[LABELS]);
    return fg_linear_loss(j->inputs.at[BATCH], j->inputs.at[WEIGHTS], &row_loss, FG_MEAN, j->loss,
                          j->grads[BATCH], j->grads[WEIGHTS], NULL, NULL);
}

static const workload WORKLOADS[] = {
    {"mlp-train", bind_mlp, NULL, step_mlp},
    {"llm-train", bind_decoder, NULL, step_decoder},
    {"linear-xent", bind_linear, trace_cross_entropy, call_linear},
};

const workload *find_training(const char *kind)
{
    return find_among(sizeof WORKLOADS / sizeof *WORKLOADS, WORKLOADS, kind);
}
