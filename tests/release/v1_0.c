/* A program as a user of release 1.0 wrote it, which every later release must run unchanged.
 *
 *   v1_0 save FOLDER   wrote the files of 1.0/, with what that release computed from them
 *   v1_0 open FOLDER   opens them, and must compute the same */
#include <fusegrad/fusegrad.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Programs have these compiled in, and the comparison of the ABI does not see them. */
_Static_assert(FG_MAX_RANK == 12 && FG_MAX_END_TOKENS == 16, "lengths of the caller's arrays");
_Static_assert(FG_SCORE == 0 && FG_SCORE_BATCH == 1 && FG_SCORE_HEAD == 2 && FG_SCORE_QUERY == 3 &&
                   FG_SCORE_KEY == 4 && FG_SCORE_INPUTS == 5,
               "inputs of a score callback");
_Static_assert(FG_INPUT_SHARED == 1 && FG_INPUT_GRADIENT == 2 && FG_LOAD_ALLOW_MISSING == 1 &&
                   FG_LOAD_ALLOW_EXTRA == 2 && FG_LOAD_AS_F32 == 4,
               "flags");
_Static_assert(FG_IGNORED_LABEL + 100 == 0 && FG_ANY_INPUTS + 1 == 0, "special values");

#define MUST(condition) must(condition, #condition)
#define TRY(call) must((call) == FG_OK, #call)

static void must(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s failed. The last error: %s\n", what, fg_last_error());
    exit(EXIT_FAILURE);
}

enum { SAMPLES = 11, EPOCHS = 4 };
enum { OF_WEIGHTS = EPOCHS, OF_OWN_LOOP, OF_DECODER, N_FIGURES }; /* after each epoch's loss */

static fg_device *device;
static bool is_saving;
static double figures[N_FIGURES];

/* A regression with every kind of state: dropout, shuffling, a schedule and a scaler. */
typedef struct run {
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_trainer *trainer;
} run;

static fg_var loss_of(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mse(fg_layer_forward(model, batch[0]), batch[1]);
}

static bool saves_in_second_epoch(fg_trainer *trainer, const fg_progress *progress, void *user)
{
    (void)user;
    if (is_saving && progress->epoch == 1 && progress->batch == 1)
        TRY(fg_trainer_save(trainer, "trainer.safetensors"));
    return true;
}

static fg_loader *make_loader(uint64_t seed)
{
    float x[SAMPLES][2], y[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        x[i][0] = (float)i / 8;
        x[i][1] = (float)(i % 3);
        y[i] = x[i][0] - x[i][1];
    }
    fg_tensor *data[2];
    fg_loader *loader;
    fg_loader_settings settings = FG_LOADER_INIT(4);
    settings.seed = seed;
    TRY(fg_tensor_create(&data[0], device, FG_F32, 2, (int64_t[]){SAMPLES, 2}, x));
    TRY(fg_tensor_create(&data[1], device, FG_F32, 2, (int64_t[]){SAMPLES, 1}, y));
    TRY(fg_loader_create(&loader, 2, data, &settings));
    fg_tensor_free(data[0]);
    fg_tensor_free(data[1]);
    return loader;
}

/* When opening, all seeds differ, so that whatever agrees has come from a file. */
static run begin_run(void)
{
    run r = {.loader = make_loader(is_saving)};
    fg_initializer init = {device, FG_F32, is_saving};
    fg_layer *layers[4];
    TRY(fg_layer_linear(&layers[0], &init, 2, 4, true));
    TRY(fg_layer_tanh(&layers[1]));
    TRY(fg_layer_dropout(&layers[2], 0.25));
    TRY(fg_layer_linear(&layers[3], &init, 4, 1, true));
    TRY(fg_layer_sequential(&r.model, 4, layers));

    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAMW, 0.1);
    rule.weight_decay = 0.01;
    rule.total_steps = 20;
    rule.loss_scale = 4;
    rule.growth_interval = 3;
    TRY(fg_optimizer_for_layer(&r.optimizer, r.model, &rule));

    fg_trainer_settings settings = FG_TRAINER_INIT(r.model, r.optimizer, r.loader, loss_of);
    settings.seed = is_saving;
    settings.progress = saves_in_second_epoch;
    settings.progress_steps = 1;
    TRY(fg_trainer_create(&r.trainer, &settings));
    return r;
}

static void end_run(run r)
{
    fg_trainer_free(r.trainer);
    fg_optimizer_free(r.optimizer);
    fg_loader_free(r.loader);
    fg_layer_free(r.model);
}

static void use_trainer(void)
{
    const run r = begin_run();
    if (!is_saving)
        TRY(fg_trainer_load(r.trainer, "trainer.safetensors"));
    TRY(fg_trainer_run(r.trainer, EPOCHS, figures));
    end_run(r);
}

static void use_weights(void)
{
    const run r = begin_run();
    TRY(is_saving ? fg_layer_save(r.model, "weights.safetensors")
                  : fg_layer_load(r.model, "weights.safetensors", 0));
    TRY(fg_trainer_evaluate(r.trainer, r.loader, NULL, &figures[OF_WEIGHTS]));
    end_run(r);
}

static void take_step(const fg_checkpoint *parts)
{
    fg_tensor *const *batch = NULL;
    while (!batch)
        TRY(fg_loader_next(parts->loader, &batch));
    fg_tape_reset(parts->tape);
    const fg_var vars[] = {fg_var_input(parts->tape, batch[0]),
                           fg_var_input(parts->tape, batch[1])};
    const fg_var loss = loss_of(parts->model, vars, NULL);
    TRY(fg_var_read(loss, &figures[OF_OWN_LOOP]));
    TRY(fg_optimizer_backward(parts->optimizer, loss));
    TRY(fg_optimizer_step(parts->optimizer));
}

static void use_own_loop(void)
{
    const run r = begin_run();
    fg_checkpoint parts = FG_CHECKPOINT_INIT(r.model, r.optimizer, r.loader, NULL);
    TRY(fg_tape_create(&parts.tape, device, NULL));
    for (int step = 0; is_saving && step < 4; step++)
        take_step(&parts);
    TRY((is_saving ? fg_checkpoint_save : fg_checkpoint_load)(&parts, "loop.safetensors"));
    for (int step = 0; step < 4; step++)
        take_step(&parts);
    fg_tape_free(parts.tape);
    end_run(r);
}

static void use_decoder(void)
{
    fg_decoder_settings settings = FG_DECODER_INIT(7, 4, 1, 2), stored = settings;
    settings.kv_heads = 1;
    settings.hidden = 6;
    settings.tied = true;
    settings.rope_scaling = (fg_rope_scaling){8, 32, 1, 4};
    settings.end_tokens[settings.n_end_tokens++] = 5;
    fg_layer *model;
    if (is_saving) {
        TRY(fg_layer_decoder(&model, &(fg_initializer){device, FG_BF16, 1}, &settings));
        TRY(fg_decoder_save(model, "decoder"));
    } else {
        TRY(fg_decoder_load(&model, "decoder", device, FG_F32, 0));
    }
    TRY(fg_decoder_describe(model, &stored));
    MUST(stored.tied && stored.end_tokens[0] == 5 && stored.rope_scaling.context == 32);

    fg_tape *tape;
    fg_tensor *tokens;
    TRY(fg_tape_create(&tape, device, NULL));
    TRY(fg_tensor_create(&tokens, device, FG_I32, 1, (int64_t[]){4}, (int32_t[]){3, 1, 4, 6}));
    const fg_var logits = fg_layer_forward(model, fg_var_input(tape, tokens));
    TRY(fg_var_read(fg_var_sum(fg_var_mul(logits, logits)), &figures[OF_DECODER]));
    fg_tensor_free(tokens);
    fg_tape_free(tape);
    fg_layer_free(model);
}

static void record_figures(void)
{
    fg_tensor *t;
    TRY(fg_tensor_create(&t, device, FG_F64, 1, (int64_t[]){N_FIGURES}, figures));
    TRY(fg_safetensors_save("figures.safetensors", 1, (const char *[]){"figures"}, &t, 1,
                            (const char *[]){"release"}, (const char *[]){"1.0"}));
    fg_tensor_free(t);
}

static void compare_figures(void)
{
    double recorded[N_FIGURES];
    fg_safetensors *file;
    fg_tensor *t;
    TRY(fg_safetensors_open(&file, "figures.safetensors"));
    MUST(strcmp(fg_safetensors_metadata(file, "release"), "1.0") == 0);
    TRY(fg_safetensors_load(&t, file, "figures", device));
    TRY(fg_tensor_read(t, recorded, sizeof recorded));
    for (int i = 0; i < N_FIGURES; i++) {
        printf("%.9g, for %.9g\n", figures[i], recorded[i]);
        MUST(fabs(figures[i] - recorded[i]) < 1e-5 * recorded[i]);
    }
    fg_tensor_free(t);
    fg_safetensors_close(file);
}

int main(int argc, char **argv)
{
    MUST(argc == 3 && chdir(argv[2]) == 0);
    is_saving = strcmp(argv[1], "save") == 0;
    TRY(fg_device_open(&device, "cpu"));
    use_trainer();
    use_weights();
    use_own_loop();
    use_decoder();
    (is_saving ? record_figures : compare_figures)();
    fg_device_close(device);
    return EXIT_SUCCESS;
}
