#include "src/nn/trainer.h"

#include "src/autograd/tape.h"
#include "src/base/base.h"
#include "src/base/integers.h"
#include "src/nn/layer.h"
#include "src/nn/loader.h"
#include "src/nn/optimizer.h"
#include "src/runtime/call/fault_stamp.h"

#include <inttypes.h>
#include <math.h>

fg_team *fg_trainer_team(const fg_trainer *trainer)
{
    return trainer->settings.loader->team;
}

/* State */

static const char ALIGN[] = "fg_team_align()", STEP[] = "fg_team_step()";

static void claim_model(fg_team *team, const fg_layer *model)
{
    for (int i = 0; i < fg_layer_parameter_count(model); i++) {
        const fg_tensor *p = fg_layer_parameters(model)[i];
        fg_team_claim(team, "the parameter '%s' of %s %s", fg_layer_parameter_name(model, i),
                      fg_dtype_name(p->dtype), fg_describe(&p->shape).text);
    }
}

static void claim_optimizer(fg_team *team, const fg_optimizer *optimizer)
{
    const fg_optimizer_settings *s = &optimizer->settings;
    fg_team_claim(team, "rule %d on %d parameters, with momenta %.15g and %.15g", (int)s->rule,
                  optimizer->count, s->momentum, s->beta2);
    fg_team_claim(team, "epsilon %.15g, decay %.15g (%d) and clipping at %.15g", s->epsilon,
                  s->weight_decay, s->decay_matrices_only, s->clip_norm);
    fg_team_claim(team, "a loss scale of %.15g, which grows every %" PRId64 " steps", s->loss_scale,
                  s->growth_interval);
}

static fg_status copy_optimizer(fg_team *team, fg_optimizer *o, const fg_layer *model)
{
    FG_TRY(fg_team_copy_first(team, sizeof o->steps, &o->steps));
    fg_optimizer_clear_gradients(o);
    for (const fg_optimized *p = o->parameters; p < o->parameters + o->count; p++) {
        /* An empty broadcast still votes, and so finds a rank that thinks otherwise. */
        FG_TRY(fg_team_broadcast(team, !fg_layer_name_of(model, p->weight), &p->weight));
        FG_TRY(fg_team_broadcast(team, o->n_moments, p->moments));
    }
    return fg_team_broadcast(team, 4, (fg_tensor *[]){o->counts, o->scale, o->streak, o->skipped});
}

fg_status fg_check_parts(const fg_checkpoint *parts)
{
    FG_REQUIRE(parts);
    FG_TRY(fg_check_struct_size("parts", parts->size, sizeof *parts, "FG_CHECKPOINT_INIT"));
    FG_REQUIRE(parts->model);
    return FG_OK;
}

fg_status fg_team_align(fg_team *team, const fg_checkpoint *parts)
{
    const fg_status status = fg_check_parts(parts);
    if (!team || status != FG_OK)
        return fg_team_vote(team, ALIGN, status);
    fg_layer *model = parts->model;
    fg_optimizer *optimizer = parts->optimizer;
    fg_loader *loader = parts->loader;
    fg_tape *tape = parts->tape;
    fg_team_claim(team, "%s optimizer, %s loader and %s tape", optimizer ? "an" : "no",
                  loader ? "a" : "no", tape ? "a" : "no");
    claim_model(team, model);
    if (optimizer)
        claim_optimizer(team, optimizer);
    if (loader)
        fg_loader_claim(loader, team);
    FG_TRY(fg_team_vote(team, ALIGN, FG_OK));

    if (loader)
        FG_TRY(fg_team_copy_first(team, sizeof loader->position, &loader->position));
    if (tape)
        FG_TRY(fg_team_copy_first(team, sizeof tape->random, &tape->random));
    if (tape && fg_team_rank(team) > 0)
        tape->random = fg_mix(tape->random + (uint64_t)fg_team_rank(team));
    FG_TRY(fg_team_broadcast(team, fg_layer_parameter_count(model), fg_layer_parameters(model)));
    return optimizer ? copy_optimizer(team, optimizer, model) : FG_OK;
}

static fg_status copy_failures(fg_team *team, const char *call, fg_recovery *r)
{
    int count = r->failed.count;
    FG_TRY(fg_team_copy_first(team, sizeof count, &count));
    FG_TRY(fg_team_vote(team, call, FG_MAKE_ROOM(r->failed, count)));
    r->failed.count = count;
    if (count == 0)
        return FG_OK;
    FG_TRY(fg_team_copy_first(team, sizeof r->epoch, &r->epoch));
    return fg_team_copy_first(team, (size_t)count * sizeof *r->failed.at, r->failed.at);
}

fg_status fg_trainer_align(fg_trainer *t, const char *call, fg_status status)
{
    const fg_trainer_settings *s = &t->settings;
    fg_team *team = fg_trainer_team(t);
    if (!team)
        return status;
    fg_team_claim(team, "%d batches to a step, progress every %" PRId64 " and %s loss_weight",
                  s->batches_per_step, s->progress_steps, s->loss_weight ? "a" : "no");
    FG_TRY(fg_team_vote(team, call, status));
    FG_TRY(fg_team_align(
        team, &(fg_checkpoint)FG_CHECKPOINT_INIT(s->model, s->optimizer, s->loader, NULL)));

    int epochs = t->losses.count;
    FG_TRY(copy_failures(team, call, &t->recovery));
    FG_TRY(fg_team_copy_first(team, sizeof t->expects_second_pass, &t->expects_second_pass));
    FG_TRY(fg_team_copy_first(team, sizeof t->tape->random, &t->tape->random));
    FG_TRY(fg_team_copy_first(team, sizeof epochs, &epochs));
    FG_TRY(fg_team_vote(team, call, FG_MAKE_ROOM(t->losses, epochs)));
    t->losses.count = epochs;
    return fg_team_copy_first(team, (size_t)epochs * sizeof *t->losses.at, t->losses.at);
}

/* Steps */

/* What would let the weights drift apart, in ranks that have changed it or never aligned. */
static void claim_step(fg_team *team, const fg_optimizer *o)
{
    fg_team_claim(team, "%d parameters, and a rate of %.15g", o->count, fg_optimizer_next_rate(o));
    fg_team_claim_written(team, &o->shapes);
    for (int i = 0; i < o->count; i++) {
        const fg_optimized *p = &o->parameters[i];
        if (p->rate_factor != 1 || p->decay_factor != 1)
            fg_team_claim(team, "the factors %.15g and %.15g for parameters[%d]", p->rate_factor,
                          p->decay_factor, i);
    }
}

/* Where only other ranks have reached a parameter, this one adds zeros. */
static fg_status supply_zeros(fg_tensor **gradient, fg_tensor *parameter)
{
    FG_TRY(fg_gradient_start(parameter, parameter->device->faults_reported));
    *gradient = fg_gradient(parameter);
    return fg_tensor_copy(*gradient, FG_NUMBER(0));
}

/* This rank's gradients count for `amount`, over the samples of all ranks if there are any. */
typedef struct portion {
    double amount;
    int64_t samples;
} portion;

/* `tally` counts the ranks that have each gradient, then the samples, and then the ranks that have
 * gone on after a bad index. One that is yet to be reported fails the sum on all ranks. */
static fg_status add_gradients(fg_team *team, fg_optimizer *o, portion own, double *tally)
{
    for (int i = 0; i < o->count; i++)
        tally[i] = o->gradients[i] != NULL;
    tally[o->count] = (double)own.samples;
    tally[o->count + 1] = fg_optimizer_knows_of_fault(o, o->gradients);
    FG_TRY(fg_team_add_up(team, o->count + 2, tally));
    const int64_t stamp =
        tally[o->count + 1] > 0 ? FG_FAULT_STAMP_SPOILED : o->counts->device->faults_reported;
    fg_status status = FG_OK;
    for (int i = 0; status == FG_OK && i < o->count; i++) {
        if (tally[i] > 0 && !o->gradients[i])
            status = supply_zeros(&o->gradients[i], o->parameters[i].weight);
        if (status == FG_OK && o->gradients[i])
            fg_fault_stamp_start_sum(o->gradients[i], stamp);
    }
    return fg_team_add_tensors(team, STEP, status, own.amount / fmax(tally[o->count], 1), o->count,
                               o->gradients);
}

static fg_status pool_gradients(fg_team *team, fg_optimizer *o, fg_status status, portion own)
{
    double *tally = fg_allocate((size_t)o->count + 2, sizeof *tally);
    claim_step(team, o);
    status = fg_team_vote(team, STEP, tally ? status : FG_ERR_NOMEM);
    if (status == FG_OK && tally)
        status = add_gradients(team, o, own, tally);
    fg_free(tally);
    return status;
}

static fg_status step(fg_team *team, fg_optimizer *optimizer, fg_status status, portion own)
{
    if (status == FG_OK)
        status = fg_optimizer_gather(optimizer);
    if (team)
        status = pool_gradients(team, optimizer, status, own);
    if (status == FG_OK)
        status = fg_team_vote(
            team, STEP, fg_optimizer_apply(optimizer, optimizer->count, optimizer->gradients));
    fg_optimizer_clear_gradients(optimizer);
    return status;
}

fg_status fg_team_step(fg_team *team, fg_optimizer *optimizer, fg_status status, int64_t samples)
{
    if (!optimizer)
        return fg_team_vote(team, STEP, FG_FAIL(FG_ERR_ARGUMENT, "optimizer is NULL"));
    if (samples < 0)
        status = FG_FAIL(FG_ERR_ARGUMENT, "the number of samples is negative");
    return step(team, optimizer, status, (portion){(double)samples, samples});
}

fg_status fg_team_step_by_share(fg_team *team, fg_optimizer *optimizer, fg_status status,
                                double share)
{
    return step(team, optimizer, status, (portion){share});
}
