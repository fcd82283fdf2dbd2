/* Each step and constant has its twin in ../training.py. */
#include "training.h"

enum { BATCH, LABELS, WEIGHTS };

static fg_layer *load_linear(job *j, int first)
{
    fg_layer *layer;
    fg_tensor *weight = append(&j->results, job_load(j, first));
    require(fg_layer_linear_from(&layer, weight, append(&j->results, job_load(j, first + 1))));
    return layer;
}

static void bind_mlp(job *j)
{
    const fg_tensor *x = append(&j->inputs, job_load(j, BATCH));
    append(&j->inputs, job_load(j, LABELS));
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(x)));

    fg_layer *layers[3];
    layers[0] = load_linear(j, WEIGHTS);
    require(fg_layer_relu(&layers[1]));
    layers[2] = load_linear(j, WEIGHTS + 2);
    require(fg_layer_sequential(&j->model, 3, layers));
    require(fg_optimizer_create(&j->optimizer, fg_layer_count(j->model),
                                fg_layer_parameters(j->model),
                                &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_ADAM, 1e-3)));
    require(fg_tape_create(&j->tape, j->device, NULL));
}

static fg_status take_step(const job *j)
{
    fg_tape_reset(j->tape);
    const fg_var logits = fg_layer_forward(j->model, fg_var_input(j->tape, j->inputs.at[BATCH]));
    const fg_var loss = fg_var_cross_entropy(logits, fg_var_input(j->tape, j->inputs.at[LABELS]));
    require(fg_backward(loss));
    require(fg_reduce(FG_SUM, fg_var_tensor(loss), 0, NULL, j->loss, NULL));
    return fg_optimizer_step(j->optimizer);
}

static const workload WORKLOADS[] = {{"mlp-train", bind_mlp, NULL, take_step}};

const workload *find_training(const char *kind)
{
    return find_among(sizeof WORKLOADS / sizeof *WORKLOADS, WORKLOADS, kind);
}
