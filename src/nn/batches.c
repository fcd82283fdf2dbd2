#include "src/nn/trainer.h"

#include "src/base/integers.h"
#include "src/nn/loader.h"
#include "src/nn/running_loss.h"
#include "src/runtime/device/fault.h"

static const char STEP[] = "a step of fg_trainer_run()";
static const char FOR_LOSS[] = "set the trainer's loss_weight to what each batch's loss counts for";
static const char FOR_METRIC[] = "evaluate each of the metric's means by itself";

/* The batches of a step or an evaluation. See survey.h for why they may take two passes. */
typedef struct span {
    fg_loader *loader;
    fg_batch_loss *callback, *weigh;
    bool is_training;
    int64_t first, end;
    int64_t n_batches, samples, own_samples; /* without the batches that have failed */
    uint64_t random;                         /* Every pass draws the same dropout. */
} span;

typedef enum pass {
    ONLY_PASS,   /* It takes a single batch, which needs no weights. */
    FIRST_PASS,  /* It surveys the means, and weighs each batch by its first. */
    SURVEY_PASS, /* It only surveys them. */
    SECOND_PASS, /* Each mean is that over all batches, so the batches count by their samples. */
} pass;

/* This rank's part of a batch. One with no samples has no loss. */
typedef struct part {
    int64_t samples;
    fg_var loss, weight;
} part;

static bool is_left_out(const fg_trainer *t, const span *s, int64_t batch)
{
    return s->is_training && fg_batch_has_failed(t, batch);
}

static void count_samples(span *s, const fg_trainer *t)
{
    for (int64_t batch = s->first; batch < s->end; batch++) {
        if (is_left_out(t, s, batch))
            continue;
        s->loader->position.batch = (uint64_t)batch;
        s->n_batches++;
        s->samples += fg_loader_upcoming(s->loader, 1);
        s->own_samples += fg_loader_own_upcoming(s->loader, 1);
    }
}

static bool joins_batches(const span *s)
{
    return s->n_batches > 1 || fg_team_size(s->loader->team) > 1;
}

/* One batch */

static fg_status call_on_batch(fg_var *result, fg_trainer *t, fg_batch_loss *callback,
                               const fg_var *inputs)
{
    *result = callback(t->settings.model, inputs, t->settings.user);
    FG_TRY(fg_tape_check(t->tape, *result));
    return fg_check_scalar_loss(*result);
}

static fg_status find_terms(part *own, fg_trainer *t, const span *s, fg_tensor *const *batch)
{
    fg_var inputs[FG_MAX_INPUTS];
    for (int i = 0; i < s->loader->count; i++)
        inputs[i] = fg_var_input(t->tape, batch[i]);
    t->mean_log.share = (double)own->samples / (double)s->samples;
    FG_TRY(call_on_batch(&own->loss, t, s->callback, inputs));
    if (!s->weigh)
        return fg_terms_find(&t->terms, own->loss, s->loader->count);
    FG_TRY(call_on_batch(&own->weight, t, s->weigh, inputs));
    return fg_terms_of_weight(&t->terms, own->loss, own->weight);
}

static fg_status go_backward(fg_trainer *t, const span *s, const part *own, pass kind)
{
    fg_accumulation *a = &t->accumulation;
    if (t->tape->arena.device->faults_reported != t->recovery.faults)
        return FG_FAIL(FG_ERR_INDEX, "a call in the loss, or on another thread, was told of a bad "
                                     "index on this device handle, so the step cannot be taken");
    if (kind == SURVEY_PASS)
        return FG_OK;
    if (kind != FIRST_PASS || t->terms.means.count == 0)
        return fg_accumulate_by_samples(a, own->loss, own->samples);
    return s->weigh ? fg_accumulate_by_weight(a, own->loss, own->samples, own->weight)
                    : fg_accumulate_by_mean(a, own->loss, own->samples, t->terms.means.at->weights);
}

/* The first pass has the right loss for a sum of means, but not for other functions of them. */
static bool finds_loss(const fg_trainer *t, pass kind)
{
    return kind != SECOND_PASS || t->survey.seen[FG_SEEN_NONLINEAR];
}

/* In a second pass, a mean's value is no longer the plain sum where the batch has no weight. A step
 * keeps its terms only to count among the epoch's others. */
static void allow_for_whole_means(fg_terms *terms, bool is_training)
{
    for (int i = 0; i < terms->terms.count; i++)
        terms->terms.at[i].is_mean = false;
    if (!is_training) {
        terms->terms.count = 0;
        terms->rest = FG_REST_OF_DATA;
    }
}

/* The loader's failure is no fault of the batch's. */
static fg_status run_batch(fg_trainer *t, const span *s, int64_t index, pass kind)
{
    fg_tensor *const *batch;
    fg_tape_reset(t->tape);
    s->loader->position.batch = (uint64_t)index;
    FG_TRY(fg_loader_next(s->loader, &batch));
    part own = {batch[0]->shape.extents[0]};
    if (own.samples == 0)
        return FG_OK;
    t->recovery.attempt.batch = index;
    FG_TRY(find_terms(&own, t, s, batch));
    FG_TRY(s->is_training ? go_backward(t, s, &own, kind) : FG_OK);
    if (kind == ONLY_PASS && s->is_training)
        return FG_OK; /* Its loss goes straight to the epoch's, once the step is taken. */

    if (kind == SECOND_PASS)
        allow_for_whole_means(&t->terms, s->is_training);
    else if (kind != ONLY_PASS)
        FG_TRY(fg_survey_add(&t->survey, &t->terms, own.samples));
    if (finds_loss(t, kind))
        FG_TRY(fg_running_loss_add(&t->part, &t->terms, own.samples, &t->recovery));
    t->recovery.attempt.batch = FG_NO_BATCH;
    return FG_OK;
}

/* Passes. A rank exchanges nothing during one, so it may stop at any batch. */

static fg_status run_pass(fg_trainer *t, const span *s, pass kind)
{
    fg_status status = FG_OK;
    t->tape->random = s->random;
    t->part.n_rows = finds_loss(t, kind) ? 0 : t->part.n_rows;
    t->recovery.is_training = s->is_training;
    t->mean_log.wholes = t->survey.wholes.at;
    t->mean_log.n_wholes = kind == SECOND_PASS ? t->survey.wholes.count : 0;
    if (kind != SECOND_PASS)
        fg_survey_begin(&t->survey);
    if (s->is_training)
        fg_accumulation_begin(&t->accumulation, s->own_samples);
    for (int64_t batch = s->first; status == FG_OK && batch < s->end; batch++)
        status = is_left_out(t, s, batch) ? FG_OK : run_batch(t, s, batch, kind);
    s->loader->position.batch = (uint64_t)s->end;
    if (status == FG_OK && (kind == FIRST_PASS || kind == SURVEY_PASS))
        status = fg_survey_read(&t->survey, s->loader->team, s->is_training);
    return status;
}

static fg_status survey_step(fg_findings *out, fg_trainer *t, const span *s, pass kind)
{
    FG_TRY(fg_vote_on_batches(t, STEP, run_pass(t, s, kind)));
    return fg_survey_conclude(out, &t->survey, s->loader->team, s->samples, true, FOR_LOSS);
}

/* What this rank's gradients count for among those of all. A mean's divisor of 0 stands for 1. */
static double share_of_rank(const span *s, const fg_findings *found)
{
    const bool is_by_samples = !found->is_weighted || found->needs_second_pass ||
                               (s->weigh && found->weight == 0) || s->own_samples == 0;
    if (is_by_samples)
        return (double)s->own_samples / (double)s->samples;
    return (found->own_weight != 0 || s->weigh ? found->own_weight : 1) /
           (found->weight != 0 ? found->weight : 1);
}

/* After a step that took two passes, the next is likely to as well, and saves its first backward
 * pass. The result does not depend on that guess. */
static fg_status join_gradients(double *share, fg_trainer *t, const span *s)
{
    fg_findings found;
    FG_TRY(survey_step(&found, t, s, t->expects_second_pass ? SURVEY_PASS : FIRST_PASS));
    if (t->expects_second_pass && !found.needs_second_pass)
        FG_TRY(survey_step(&found, t, s, FIRST_PASS));
    t->expects_second_pass = found.needs_second_pass;
    *share = share_of_rank(s, &found);
    return found.needs_second_pass ? fg_vote_on_batches(t, STEP, run_pass(t, s, SECOND_PASS))
                                   : FG_OK;
}

/* Steps */

/* Each rank draws its own dropout, but all end a step in one state, however theirs went. */
static fg_status find_gradients(double *share, fg_trainer *t, span *s)
{
    const fg_team *team = s->loader->team;
    if (fg_team_size(team) == 1)
        return joins_batches(s) ? join_gradients(share, t, s) : run_pass(t, s, ONLY_PASS);
    const uint64_t seed = fg_next_random(&t->tape->random), random = t->tape->random;
    s->random = fg_mix(seed + (uint64_t)fg_team_rank(team));
    const fg_status status = join_gradients(share, t, s);
    t->tape->random = random;
    return status;
}

/* A GPU's bad index must not be reported before the launch that marks its attempt. */
static fg_status add_to_epoch(fg_trainer *t, const span *s)
{
    fg_fault_defer();
    const fg_status status =
        joins_batches(s) ? fg_running_loss_merge(&t->loss, &t->part, &t->recovery)
                         : fg_running_loss_add(&t->loss, &t->terms, s->samples, &t->recovery);
    fg_fault_resume();
    return status;
}

fg_status fg_take_step(fg_trainer *t)
{
    const fg_trainer_settings *settings = &t->settings;
    fg_loader *loader = settings->loader;
    fg_attempt *attempt = &t->recovery.attempt;
    const int64_t first = (int64_t)loader->position.batch;
    span s = {loader,
              settings->loss,
              settings->loss_weight,
              true,
              first,
              fg_least(first + settings->batches_per_step, loader->batches),
              .random = t->tape->random};
    double share = 1;
    count_samples(&s, t);
    *attempt = (fg_attempt){first, FG_NO_BATCH, settings->optimizer->steps};

    fg_status status = find_gradients(&share, t, &s);
    FG_TRY(joins_batches(&s) ? status : FG_OK); /* All ranks have heard of that. */
    const bool has_gradients = status == FG_OK;
    status = fg_team_step_by_share(loader->team, settings->optimizer, status, share);

    /* A step whose gradients are of no use to the optimizer would fail again. */
    if (has_gradients && status == FG_ERR_GRADIENT)
        attempt->first = FG_NO_BATCH;
    FG_TRY(status);
    status = add_to_epoch(t, &s);
    attempt->first = FG_NO_BATCH;
    return fg_team_vote(loader->team, STEP, status);
}

/* Evaluations */

fg_status fg_measure_batches(fg_trainer *t, fg_loader *loader, fg_batch_loss *metric,
                             const char *call)
{
    span s = {loader, metric ? metric : t->settings.loss, metric ? NULL : t->settings.loss_weight,
              .end = loader->batches, .random = t->tape->random};
    fg_findings found;
    count_samples(&s, t);
    if (!joins_batches(&s))
        return run_pass(t, &s, ONLY_PASS);
    FG_TRY(fg_team_vote(loader->team, call, run_pass(t, &s, SURVEY_PASS)));
    FG_TRY(fg_survey_conclude(&found, &t->survey, loader->team, s.samples, false,
                              metric ? FOR_METRIC : FOR_LOSS));
    return found.needs_second_pass ? run_pass(t, &s, SECOND_PASS) : FG_OK;
}
