#include "src/nn/parallel.h"

#include "jit/dtypes.h"
#include "jit/support/memory.h"
#include "src/autograd/tape.h"
#include "src/nn/loader.h"
#include "src/nn/optimizer.h"

#include <inttypes.h>
#include <math.h>

fg_team *fg_trainer_team(const fg_trainer *trainer)
{
    return trainer->settings.loader->team;
}

/* State */

static void claim_settings(fg_team *team, const fg_trainer_settings *s)
{
    const fg_optimizer_settings *o = &s->optimizer->settings;
    for (int i = 0; i < fg_layer_count(s->model); i++) {
        const fg_tensor *p = fg_layer_parameters(s->model)[i];
        fg_team_claim(team, "the parameter '%s' of %s %s", fg_layer_parameter_name(s->model, i),
                      fg_dtype_name(p->dtype), fg_describe(&p->shape).text);
    }
    fg_loader_claim(s->loader);
    fg_team_claim(team, "%d batches to a step, and progress every %" PRId64, s->batches_per_step,
                  s->progress_steps);
    fg_team_claim(team, "rule %d on %d parameters, at rate %.17g with momenta %g and %g",
                  (int)o->rule, s->optimizer->count, o->rate, o->momentum, o->beta2);
    fg_team_claim(team,
                  "epsilon %g, decay %g (%d), clipping at %g and a loss scale of %g (%" PRId64 ")",
                  o->epsilon, o->weight_decay, o->decay_matrices_only, o->clip_norm, o->loss_scale,
                  o->growth_interval);
    fg_team_claim(team, "a schedule of %" PRId64 " and %" PRId64 " steps to %g", o->warmup_steps,
                  o->total_steps, o->final_rate);
}

static fg_status copy_tensors(fg_team *team, const fg_trainer_settings *s)
{
    const fg_optimizer *o = s->optimizer;
    FG_TRY(fg_team_broadcast(team, fg_layer_count(s->model), fg_layer_parameters(s->model)));
    for (const fg_optimized *p = o->parameters; p < o->parameters + o->count; p++) {
        bool is_models = false;
        for (int i = 0; i < fg_layer_count(s->model); i++)
            is_models |= fg_layer_parameters(s->model)[i] == p->weight;
        FG_TRY(fg_team_broadcast(team, !is_models, &p->weight));
        FG_TRY(fg_team_broadcast(team, o->n_moments, p->moments));
    }
    return fg_team_broadcast(team, 4, (fg_tensor *[]){o->counts, o->scale, o->streak, o->skipped});
}

fg_status fg_trainer_compare(const fg_trainer *t, const char *call, fg_status status)
{
    if (fg_trainer_team(t))
        claim_settings(fg_trainer_team(t), &t->settings);
    return fg_team_vote(fg_trainer_team(t), call, status);
}

fg_status fg_trainer_align(fg_trainer *t, const char *call)
{
    const fg_trainer_settings *s = &t->settings;
    fg_team *team = fg_trainer_team(t);
    if (!team)
        return FG_OK;
    struct {
        fg_loader_position position;
        uint64_t steps, random, epochs;
    } first = {s->loader->position, s->optimizer->steps, t->tape->random,
               (uint64_t)t->losses.count};
    FG_TRY(fg_team_copy_first(team, sizeof first, &first));
    FG_TRY(fg_team_vote(team, call, FG_MAKE_ROOM(t->losses, (int64_t)first.epochs)));
    FG_TRY(fg_team_copy_first(team, first.epochs * sizeof *t->losses.at, t->losses.at));
    s->loader->position = first.position;
    s->optimizer->steps = first.steps;
    t->tape->random = first.random;
    t->losses.count = (int)first.epochs;
    return copy_tensors(team, s);
}

fg_status fg_pool_mean(double *value, fg_running_mean *mean, fg_team *team, const char *call,
                       fg_status status)
{
    double totals[] = {0, (double)mean->samples};
    if (status == FG_OK && mean->samples > 0)
        status = fg_tensor_read_scalar(mean->sum, totals);
    FG_TRY(fg_team_vote(team, call, status));
    FG_TRY(fg_team_add_up(team, 2, totals));
    *value = totals[1] > 0 ? totals[0] / totals[1] : NAN;
    if (!team)
        return FG_OK;
    mean->samples = fg_team_rank(team) == 0 ? (uint64_t)totals[1] : 0;
    return fg_team_vote(team, call, fg_tensor_write_doubles(mean->sum, 1, totals));
}

/* Gradients */

static const char MEAN_GRADIENTS[] = "fg_team_mean_gradients()";

static fg_status check_parameters(fg_team *team, int64_t samples, int count,
                                  fg_tensor *const *parameters)
{
    if (samples < 0 || count < 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "the number of samples or of parameters is negative");
    for (int i = 0; i < count; i++) {
        if (!parameters || !parameters[i] || !parameters[i]->device ||
            !fg_is_floating(parameters[i]->dtype))
            return FG_FAIL(FG_ERR_ARGUMENT, "parameters[%d] is not a floating tensor", i);
        fg_team_claim_tensor(team, "parameters", i, parameters[i]);
    }
    return FG_OK;
}

/* Where only other ranks have reached a parameter, this one adds zeros. */
static fg_status supply_gradient(fg_tensor *p, const void *scaler)
{
    if (p->has_gradient)
        return FG_OK;
    if (!p->gradient)
        FG_TRY(fg_tensor_create(&p->gradient, p->device, p->dtype, p->shape.rank, p->shape.extents,
                                NULL));
    p->has_gradient = true;
    p->scaler = scaler;
    return fg_tensor_copy(p->gradient, FG_NUMBER(0));
}

/* `tally` counts the ranks that have each gradient, and then the samples. */
static fg_status add_gradients(fg_team *team, int64_t samples, int count,
                               fg_tensor *const *parameters, const void *scaler, double *tally,
                               fg_tensor **grads)
{
    fg_status status = FG_OK;
    for (int i = 0; i < count; i++) {
        tally[i] = parameters[i]->has_gradient;
        scaler = parameters[i]->has_gradient ? parameters[i]->scaler : scaler;
    }
    tally[count] = (double)samples;
    FG_TRY(fg_team_add_up(team, count + 1, tally));
    for (int i = 0; status == FG_OK && i < count; i++) {
        status = tally[i] > 0 ? supply_gradient(parameters[i], scaler) : FG_OK;
        grads[i] = fg_gradient(parameters[i]);
    }
    return fg_team_add_tensors(team, MEAN_GRADIENTS, status,
                               samples ? (double)samples / tally[count] : 0, count, grads);
}

static fg_status mean_gradients(fg_team *team, fg_status status, int64_t samples, int count,
                                fg_tensor *const *parameters, const void *scaler)
{
    const fg_status checked = check_parameters(team, samples, count, parameters);
    if (!team || checked != FG_OK)
        return fg_team_vote(team, MEAN_GRADIENTS, checked != FG_OK ? checked : status);
    double *tally = fg_allocate((size_t)count + 1, sizeof *tally);
    fg_tensor **grads = fg_allocate((size_t)count + 1, sizeof *grads);
    status = fg_team_vote(team, MEAN_GRADIENTS, tally && grads ? status : FG_ERR_NOMEM);
    if (status == FG_OK && tally && grads)
        status = add_gradients(team, samples, count, parameters, scaler, tally, grads);
    for (int i = 0; status != FG_OK && i < count; i++)
        fg_gradient_clear(parameters[i]);
    fg_free(tally);
    fg_free(grads);
    return status;
}

fg_status fg_team_mean_gradients(fg_team *team, fg_status status, int64_t samples, int n_parameters,
                                 fg_tensor *const *parameters)
{
    return mean_gradients(team, status, samples, n_parameters, parameters, NULL);
}

fg_status fg_pool_gradients(fg_trainer *trainer, fg_status status, int64_t samples)
{
    fg_optimizer *o = trainer->settings.optimizer;
    fg_team *team = fg_trainer_team(trainer);
    if (!team)
        return status;
    for (int i = 0; i < o->count; i++)
        o->gradients[i] = o->parameters[i].weight; /* a list that each step fills anew */
    return mean_gradients(team, status, samples, o->count, o->gradients,
                          o->settings.loss_scale != 0 ? o : NULL);
}
