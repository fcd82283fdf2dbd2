#include "tests/nn/lesson.h"

fg_var lesson_loss(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mse(fg_layer_forward(model, batch[0]), batch[1]);
}

static bool report(fg_trainer *trainer, const fg_progress *progress, void *user)
{
    (void)trainer;
    lesson *l = user;
    l->progress = *progress;
    return ++l->reports != l->last_report;
}

static fg_loader *loader_of(lesson_plan plan)
{
    double x[SAMPLES][2], y[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        x[i][0] = sin(i);
        x[i][1] = cos(3 * i);
        y[i] = x[i][0] - 2 * x[i][1];
    }
    fg_tensor *data[] = {tensor_of(FG_F32, SHAPE(SAMPLES, 2), (double *)x),
                         tensor_of(FG_F32, SHAPE(SAMPLES, 1), y)};
    fg_loader_settings settings = FG_LOADER_INIT(plan.batch_size);
    settings.seed = plan.seed;
    return KEPT(fg_loader, fg_loader_create(&made, 2, data, &settings));
}

void set_up(lesson *l, lesson_plan plan)
{
    fg_initializer init = {device, FG_F32, plan.seed};
    fg_layer *layers[4];
    ASSERT_OK(fg_layer_linear(&layers[0], &init, 2, 4, true));
    ASSERT_OK(fg_layer_tanh(&layers[1]));
    ASSERT_OK(fg_layer_dropout(&layers[2], plan.dropout));
    ASSERT_OK(fg_layer_linear(&layers[3], &init, 4, 1, true));
    *l = (lesson){KEPT(fg_layer, fg_layer_sequential(&made, 4, layers)), .loader = loader_of(plan)};

    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAMW, 0.1);
    rule.weight_decay = 0.01;
    rule.clip_norm = 2;
    rule.warmup_steps = 2;
    rule.total_steps = 100;
    rule.loss_scale = 4;
    rule.growth_interval = 3;
    l->optimizer =
        KEPT(fg_optimizer, fg_optimizer_create(&made, 4, fg_layer_parameters(l->model), &rule));

    fg_trainer_settings settings = FG_TRAINER_INIT(l->model, l->optimizer, l->loader, lesson_loss);
    settings.batches_per_step = plan.batches_per_step;
    settings.seed = plan.seed;
    settings.progress = report;
    settings.progress_steps = 1;
    settings.user = l;
    l->trainer = KEPT(fg_trainer, fg_trainer_create(&made, &settings));
}

void assert_weights_agree(const fg_layer *a, const fg_layer *b, double tolerance)
{
    for (int i = 0; i < fg_layer_parameter_count(a); i++)
        ASSERT_VALUES(fg_layer_parameters(a)[i], values_of(fg_layer_parameters(b)[i]), tolerance);
}
