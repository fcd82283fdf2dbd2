#include "src/nn/trainer.h"

#include "jit/integers.h"
#include "jit/support/memory.h"
#include "src/autograd/tape.h"
#include "src/nn/loader.h"
#include "src/nn/optimizer.h"
#include "src/nn/parallel.h"
#include "src/runtime/formula.h"

#include <inttypes.h>
#include <math.h>

static const char RUN[] = "fg_trainer_run()", EVALUATE[] = "fg_trainer_evaluate()",
                  BATCH[] = "a batch";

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

static fg_status allocate_state(fg_trainer *t)
{
    fg_device *device = t->settings.loader->order->device;
    FG_TRY(fg_tape_create(&t->tape, device, t->settings.options));
    fg_tape_seed(t->tape, t->settings.seed);
    FG_TRY(fg_tensor_create(&t->loss.sum, device, FG_F64, 0, NULL, NULL));
    return fg_tensor_create(&t->metric.sum, device, FG_F64, 0, NULL, NULL);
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
    fg_tensor_free(trainer->loss.sum);
    fg_tensor_free(trainer->metric.sum);
    fg_free(trainer->losses.at);
    fg_free(trainer);
}

/* Batches */

FG_CALLBACK(accumulated, fg_fma(in[0], in[1], fg_where(in[3], in[2], 0)))

static fg_status add_to_mean(fg_running_mean *mean, fg_var value, int64_t samples)
{
    static fg_formula formula = {4, 1, accumulated};
    fg_tensor scalar;
    FG_TRY(fg_tensor_transient_view(&scalar, fg_var_tensor(value), 0, 0, NULL, NULL));
    FG_TRY(fg_formula_map(
        &formula,
        FG_TENSORS(&scalar, FG_NUMBER((double)samples), mean->sum, FG_NUMBER(mean->samples > 0)),
        &mean->sum, NULL));
    mean->samples += (uint64_t)samples;
    return FG_OK;
}

static fg_status call_on_batch(fg_var *result, fg_trainer *t, fg_batch_loss *callback,
                               const fg_var *inputs)
{
    *result = callback(t->settings.model, inputs, t->settings.user);
    FG_TRY(fg_tape_check(t->tape, *result));
    return fg_check_scalar_loss(*result);
}

/* This rank's part of a batch. One with no samples has no loss. */
typedef struct part {
    int64_t samples;
    fg_var loss;
    double weight; /* if it was asked for */
} part;

static fg_status run_part(part *own, fg_trainer *t, fg_loader *loader, fg_batch_loss *callback,
                          fg_batch_loss *weigh)
{
    fg_tensor *const *batch;
    fg_var inputs[FG_MAX_INPUTS], weight;
    fg_tape_reset(t->tape);
    FG_TRY(fg_loader_next(loader, &batch));
    own->samples = batch[0]->shape.extents[0];
    if (own->samples == 0)
        return FG_OK;
    for (int i = 0; i < loader->count; i++)
        inputs[i] = fg_var_input(t->tape, batch[i]);
    FG_TRY(call_on_batch(&own->loss, t, callback, inputs));
    if (!weigh)
        return FG_OK;
    FG_TRY(call_on_batch(&weight, t, weigh, inputs));
    return fg_var_read(weight, &own->weight);
}

/* The team that adds up each batch's `loss_weight`, or NULL if that has no part. */
static fg_team *weighers_of(const fg_trainer *t, const fg_loader *loader, fg_batch_loss *metric)
{
    return t->settings.loss_weight && !metric ? loader->team : NULL;
}

/* Scales a part's loss so that weighing it by its samples gives it its share of the weights. */
static fg_status reweigh(part *own, fg_team *team, fg_status status)
{
    double totals[] = {own->weight, (double)own->samples};
    FG_TRY(fg_team_vote(team, BATCH, status));
    FG_TRY(fg_team_add_up(team, 2, totals));
    if (own->samples > 0 && totals[0] != 0)
        own->loss =
            fg_var_scale(own->loss, own->weight / totals[0] * totals[1] / (double)own->samples);
    return FG_OK;
}

/* Of the loss, for a NULL `metric`. */
static fg_status run_batch(part *own, fg_trainer *t, fg_loader *loader, fg_batch_loss *metric,
                           fg_running_mean *mean)
{
    fg_team *weighers = weighers_of(t, loader, metric);
    *own = (part){0};
    const fg_status status = run_part(own, t, loader, metric ? metric : t->settings.loss,
                                      weighers ? t->settings.loss_weight : NULL);
    FG_TRY(weighers ? reweigh(own, weighers, status) : status);
    FG_TRY(fg_tape_status(t->tape));
    return own->samples > 0 ? add_to_mean(mean, own->loss, own->samples) : FG_OK;
}

/* Ranks that weigh their batches must all stop at the same one, or some would vote on the next. */
static fg_status end_batch(const fg_trainer *t, const fg_loader *loader, fg_batch_loss *metric,
                           fg_status status)
{
    return fg_team_vote(weighers_of(t, loader, metric), BATCH, status);
}

/* Training */

/* The model may have parameters that the optimizer lacks, and the other way round. */
static void clear_gradients(const fg_trainer_settings *s)
{
    fg_optimizer_clear_gradients(s->optimizer);
    for (int i = 0; i < fg_layer_parameter_count(s->model); i++)
        fg_gradient_clear(fg_layer_parameters(s->model)[i]);
}

static fg_status learn_from_batch(fg_trainer *t, int64_t total)
{
    part own;
    FG_TRY(run_batch(&own, t, t->settings.loader, NULL, &t->loss));
    if (own.samples == 0)
        return FG_OK;
    const double share = (double)own.samples / (double)total;
    return fg_optimizer_backward(t->settings.optimizer,
                                 share == 1 ? own.loss : fg_var_scale(own.loss, share));
}

/* Over this rank's `total` samples in the step's batches. */
static fg_status find_gradients(fg_trainer *t, int64_t total)
{
    const fg_trainer_settings *s = &t->settings;
    for (int i = 0; i < s->batches_per_step && fg_loader_upcoming(s->loader, 1) > 0; i++)
        FG_TRY(end_batch(t, s->loader, NULL, learn_from_batch(t, total)));
    return FG_OK;
}

/* Each rank draws its own dropout, but all end a step in one state, however theirs went. */
static fg_status find_own_gradients(fg_trainer *t, int64_t total)
{
    fg_loader *loader = t->settings.loader;
    const uint64_t seed = fg_next_random(&t->tape->random), random = t->tape->random;
    const int64_t end = (int64_t)loader->position.batch + t->settings.batches_per_step;
    t->tape->random = fg_mix(seed + (uint64_t)fg_team_rank(loader->team));
    const fg_status status = find_gradients(t, total);
    t->tape->random = random;
    loader->position.batch = (uint64_t)fg_least(end, loader->batches);
    return status;
}

static fg_status take_step(fg_trainer *t)
{
    const fg_trainer_settings *s = &t->settings;
    fg_team *team = fg_trainer_team(t);
    const int64_t total = fg_loader_own_upcoming(s->loader, s->batches_per_step);
    const fg_status status =
        fg_team_size(team) > 1 ? find_own_gradients(t, total) : find_gradients(t, total);
    return fg_team_step(team, s->optimizer, status, total);
}

/* The state is that of the next epoch's start before the callback can save it. */
static fg_status end_epoch(fg_trainer *t, double loss)
{
    fg_tensor *const *none;
    FG_TRY(FG_APPEND(t->losses, loss));
    t->loss.samples = 0;
    return fg_loader_next(t->settings.loader, &none);
}

static fg_status advance(fg_trainer *t, bool *stops)
{
    const fg_trainer_settings *s = &t->settings;
    const fg_loader *loader = s->loader;
    const fg_status status = fg_loader_upcoming(loader, 1) > 0 ? take_step(t) : FG_OK;
    clear_gradients(s);
    FG_TRY(status);

    const bool has_ended = fg_loader_upcoming(loader, 1) == 0;
    const bool is_due = s->progress_steps && s->optimizer->steps % (uint64_t)s->progress_steps == 0;
    fg_progress progress = {t->losses.count, (int64_t)loader->position.batch, loader->batches};
    if (!has_ended && !(is_due && (s->progress || loader->team)))
        return FG_OK;
    FG_TRY(fg_pool_mean(&progress.loss, &t->loss, loader->team, RUN, FG_OK));
    FG_TRY(fg_team_vote(loader->team, RUN, has_ended ? end_epoch(t, progress.loss) : FG_OK));
    *stops = s->progress && !s->progress(t, &progress, s->user);
    return fg_team_any(loader->team, stops);
}

fg_status fg_trainer_run(fg_trainer *trainer, int epochs, double *losses)
{
    FG_REQUIRE(trainer);
    fg_team_claim(fg_trainer_team(trainer), "%d epochs", epochs);
    FG_TRY(fg_trainer_align(trainer, RUN, fg_check_count("epochs", epochs, INT32_MAX)));
    fg_status status = FG_OK;
    clear_gradients(&trainer->settings);
    trainer->is_running = true;
    for (bool stops = false; status == FG_OK && !stops && trainer->losses.count < epochs;)
        status = advance(trainer, &stops);
    trainer->is_running = false;
    for (int i = 0; losses && i < epochs; i++)
        losses[i] = i < trainer->losses.count ? trainer->losses.at[i] : NAN;
    return status;
}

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
    fg_status status = FG_OK;

    loader->position.batch = trainer->metric.samples = 0;
    tape->has_gradients = tape->is_training = false;
    for (part own; status == FG_OK && fg_loader_upcoming(loader, 1) > 0;)
        status = end_batch(trainer, loader, metric,
                           run_batch(&own, trainer, loader, metric, &trainer->metric));
    tape->has_gradients = tape->is_training = true;
    tape->random = random;
    loader->position = position;
    return fg_pool_mean(mean, &trainer->metric, loader->team, EVALUATE, status);
}
