#include "src/nn/trainer.h"

#include "src/base/base.h"
#include "src/nn/loader.h"
#include "src/nn/running_loss.h"
#include "src/runtime/device/fault.h"

#include <inttypes.h>
#include <math.h>

static const char RUN[] = "fg_trainer_run()", EVALUATE[] = "fg_trainer_evaluate()";

static fg_status check_settings(const fg_trainer_settings *settings)
{
    FG_REQUIRE(settings);
    FG_TRY(fg_check_struct_size("settings", settings->size, sizeof *settings, "FG_TRAINER_INIT"));
    FG_REQUIRE(settings->model);
    FG_REQUIRE(settings->optimizer);
    FG_REQUIRE(settings->loader);
    FG_REQUIRE(settings->loss);
    if (settings->batches_per_step < 1 || settings->progress_steps < 0)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "batches_per_step must be positive, and progress_steps at least 0");
    if (settings->loader->order->device != settings->optimizer->counts->device)
        return FG_FAIL(FG_ERR_DEVICE, "the loader and the optimizer need one device handle");
    for (int i = 0; i < fg_layer_parameter_count(settings->model); i++) {
        if (fg_optimizer_find(settings->optimizer, fg_layer_parameters(settings->model)[i]))
            return FG_OK;
    }
    return FG_FAIL(FG_ERR_ARGUMENT, "the optimizer has none of the model's parameters");
}

static fg_device *device_of(const fg_trainer *t)
{
    return t->settings.loader->order->device;
}

static fg_status allocate_state(fg_trainer *t)
{
    fg_device *device = device_of(t);
    FG_TRY(fg_tape_create(&t->tape, device, t->settings.options));
    fg_tape_seed(t->tape, t->settings.seed);
    t->tape->mean_log = &t->mean_log;
    t->recovery.attempt.first = FG_NO_BATCH;
    FG_TRY(
        fg_tensor_create(&t->recovery.mark, device, FG_F64, 1, &(int64_t){FG_MARK_LENGTH}, NULL));
    FG_TRY(fg_table_create(&t->loss, device, FG_LOSS_COLUMNS));
    FG_TRY(fg_table_create(&t->part, device, FG_LOSS_COLUMNS));
    FG_TRY(fg_survey_create(&t->survey, device));
    return fg_accumulation_create(&t->accumulation, t->settings.optimizer);
}

fg_status fg_trainer_create(fg_trainer **out, const fg_trainer_settings *settings)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(check_settings(settings));
    fg_trainer *t = fg_allocate(1, sizeof *t);
    if (!t)
        return FG_ERR_NOMEM;
    t->settings = *settings;
    const fg_status status = allocate_state(t);
    if (status == FG_OK)
        *out = t;
    else
        fg_trainer_free(t);
    return status;
}

void fg_trainer_free(fg_trainer *trainer)
{
    if (!trainer)
        return;
    fg_tape_free(trainer->tape);
    fg_free(trainer->mean_log.means.at);
    fg_terms_free(&trainer->terms);
    fg_table_free(&trainer->loss);
    fg_table_free(&trainer->part);
    fg_survey_free(&trainer->survey);
    fg_accumulation_free(&trainer->accumulation);
    fg_tensor_free(trainer->recovery.mark);
    fg_free(trainer->recovery.failed.at);
    fg_free(trainer->losses.at);
    fg_free(trainer);
}

/* Runs */

/* The model may have parameters that the optimizer lacks, and the other way round. */
static void clear_gradients(const fg_trainer_settings *s)
{
    fg_optimizer_clear_gradients(s->optimizer);
    for (int i = 0; i < fg_layer_parameter_count(s->model); i++)
        fg_gradient_clear(fg_layer_parameters(s->model)[i]);
}

/* The state is that of the next epoch's start before the callback can save it. */
static fg_status end_epoch(fg_trainer *t, double loss)
{
    fg_tensor *const *none;
    FG_TRY(FG_APPEND(t->losses, loss));
    t->loss.n_rows = 0;
    return fg_loader_next(t->settings.loader, &none);
}

static fg_status advance(fg_trainer *t, bool *stops)
{
    const fg_trainer_settings *s = &t->settings;
    const fg_loader *loader = s->loader;
    fg_skip_failed_steps(t);
    const fg_status status = fg_loader_upcoming(loader, 1) > 0 ? fg_take_step(t) : FG_OK;
    clear_gradients(s);
    FG_TRY(status);

    const bool has_ended = fg_loader_upcoming(loader, 1) == 0;
    const bool is_due = s->progress_steps && s->optimizer->steps % (uint64_t)s->progress_steps == 0;
    fg_progress progress = {t->losses.count, (int64_t)loader->position.batch, loader->batches};
    if (!has_ended && !(is_due && (s->progress || loader->team)))
        return FG_OK;
    FG_TRY(fg_running_loss_pool(&progress.loss, &t->loss, loader->team, RUN, FG_OK));
    FG_TRY(fg_team_vote(loader->team, RUN, has_ended ? end_epoch(t, progress.loss) : FG_OK));
    *stops = s->progress && !s->progress(t, &progress, s->user);
    FG_TRY(
        fg_team_vote(loader->team, RUN, s->progress ? fg_fault_drain(device_of(t), FG_OK) : FG_OK));
    t->recovery.faults = device_of(t)->faults_reported;
    return fg_team_any(loader->team, stops);
}

fg_status fg_trainer_run(fg_trainer *trainer, int epochs, double *losses)
{
    FG_REQUIRE(trainer);
    fg_team_claim(fg_trainer_team(trainer), "%d epochs", epochs);
    fg_status status = fg_check_count("epochs", epochs, INT32_MAX);
    if (status == FG_OK)
        status = fg_fault_drain(device_of(trainer), FG_OK);
    FG_TRY(fg_trainer_align(trainer, RUN, status));
    FG_TRY(fg_team_vote(fg_trainer_team(trainer), RUN, fg_recovery_prepare(trainer)));
    clear_gradients(&trainer->settings);
    trainer->recovery.faults = device_of(trainer)->faults_reported;
    trainer->is_running = true;
    for (bool stops = false; status == FG_OK && !stops && trainer->losses.count < epochs;)
        status = advance(trainer, &stops);
    trainer->is_running = false;
    if (status != FG_OK)
        status = fg_recover(trainer, status);
    for (int i = 0; losses && i < epochs; i++)
        losses[i] = i < trainer->losses.count ? trainer->losses.at[i] : NAN;
    return status;
}

/* Evaluations */

fg_status fg_trainer_evaluate(fg_trainer *trainer, fg_loader *loader, fg_batch_loss *metric,
                              double *mean)
{
    FG_REQUIRE(trainer);
    FG_REQUIRE(loader);
    FG_REQUIRE(mean);
    fg_loader_claim(loader, loader->team);
    fg_team_claim(loader->team, "the loader's seed %" PRIu64 " and epoch %" PRIu64,
                  loader->position.seed, loader->position.epoch);
    FG_TRY(fg_team_vote(loader->team, EVALUATE, FG_OK));
    if (!trainer->is_running)
        FG_TRY(fg_team_align(loader->team, &(fg_checkpoint)FG_CHECKPOINT_INIT(
                                               trainer->settings.model, NULL, NULL, NULL)));

    fg_tape *tape = trainer->tape;
    const fg_loader_position position = loader->position;
    const uint64_t random = tape->random;
    tape->has_gradients = tape->is_training = false;
    fg_status status = fg_measure_batches(trainer, loader, metric, EVALUATE);
    if (status != FG_OK)
        status = fg_fault_drain(device_of(trainer), status);
    tape->has_gradients = tape->is_training = true;
    tape->random = random;
    loader->position = position;
    return fg_running_loss_pool(mean, &trainer->part, loader->team, EVALUATE, status);
}
