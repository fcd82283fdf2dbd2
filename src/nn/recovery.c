#include "src/nn/recovery.h"

#include "src/nn/loader.h"
#include "src/nn/optimizer.h"
#include "src/nn/trainer.h"
#include "src/runtime/device/fault.h"

#include <fusegrad/structure.h>

#include <stdio.h>

fg_expr fg_mark_attempt(fg_expr mark, fg_expr is_sound, const fg_expr *attempt)
{
    fg_expr parts[FG_MARK_LENGTH];
    fg_unpack(mark, FG_MARK_LENGTH, parts);
    const fg_expr stays = fg_or(is_sound, fg_ne(parts[FG_MARK_END], 0));
    for (int i = 0; i < FG_MARK_LENGTH; i++)
        parts[i] = fg_where(stays, parts[i], attempt[i]);
    return fg_pack(FG_MARK_LENGTH, parts);
}

/* A run adds at most one failure, and must not need memory for it by then. */
fg_status fg_recovery_prepare(fg_trainer *t)
{
    fg_recovery *r = &t->recovery;
    const fg_loader_position *position = &t->settings.loader->position;
    int kept = 0;
    for (int i = 0; r->epoch == position->epoch && i < r->failed.count; i++) {
        if (r->failed.at[i] >= (int64_t)position->batch)
            r->failed.at[kept++] = r->failed.at[i];
    }
    r->failed.count = kept;
    r->epoch = position->epoch;
    return FG_MAKE_ROOM(r->failed, 1);
}

bool fg_batch_has_failed(const fg_trainer *t, int64_t batch)
{
    const fg_recovery *r = &t->recovery;
    for (int i = 0; r->epoch == t->settings.loader->position.epoch && i < r->failed.count; i++) {
        if (r->failed.at[i] == batch)
            return true;
    }
    return false;
}

void fg_skip_failed_steps(fg_trainer *t)
{
    fg_loader *loader = t->settings.loader;
    for (int64_t batch = (int64_t)loader->position.batch; fg_batch_has_failed(t, batch);) {
        batch++;
        if (batch - (int64_t)loader->position.batch == t->settings.batches_per_step ||
            batch == loader->batches)
            loader->position.batch = (uint64_t)batch;
    }
}

/* The host may have gone on for many steps since a GPU met a bad index. That comes before any later
 * failure, and the attempt becomes the one that the GPU has marked. */
static fg_status find_first_failure(fg_recovery *r, fg_status status)
{
    double mark[FG_MARK_LENGTH];
    status = fg_fault_drain(r->mark->device, status);
    if (status == FG_OK || r->mark->device->faults_reported == r->faults)
        return status;
    FG_TRY(fg_tensor_read(r->mark, mark, sizeof mark));
    if (mark[FG_MARK_END] == 0)
        return status;
    r->attempt = (fg_attempt){(int64_t)mark[FG_MARK_FIRST], (int64_t)mark[FG_MARK_END] - 1,
                              (uint64_t)mark[FG_MARK_STEPS]};
    FG_TRY(fg_tensor_write(r->mark, (double[FG_MARK_LENGTH]){0}, sizeof mark));
    return status;
}

fg_status fg_vote_on_batches(fg_trainer *t, const char *call, fg_status status)
{
    fg_team *team = fg_trainer_team(t);
    fg_attempt *attempt = &t->recovery.attempt;
    char message[FG_MESSAGE_BYTES];
    if (!team)
        return status;
    const fg_status own = find_first_failure(&t->recovery, status);
    snprintf(message, sizeof message, "%s", fg_last_error());
    status = fg_team_vote(team, call, own);
    if (status == FG_OK || team->breakdown)
        return status;

    /* The earliest batch has the greatest word, and a rank with no failed batch has 0. */
    const int64_t own_word =
        own != FG_OK && attempt->batch != FG_NO_BATCH ? INT64_MAX - attempt->batch : 0;
    int64_t word = own_word;
    attempt->batch = FG_NO_BATCH;
    FG_TRY(fg_team_find_greatest(team, 1, &word));
    if (word == 0)
        return status;
    attempt->batch = INT64_MAX - word;
    return fg_team_vote(team, call, word == own_word ? FG_FAIL(own, "%s", message) : FG_OK);
}

/* A GPU has skipped every step from the bad one on, and has counted them as skipped. */
static fg_status take_back_steps(fg_optimizer *o, uint64_t steps)
{
    int64_t skipped;
    if (o->steps == steps)
        return FG_OK;
    FG_TRY(fg_tensor_read(o->skipped, &skipped, sizeof skipped));
    skipped -= (int64_t)(o->steps - steps);
    o->steps = steps;
    return fg_tensor_write(o->skipped, &skipped, sizeof skipped);
}

fg_status fg_recover(fg_trainer *t, fg_status status)
{
    fg_recovery *r = &t->recovery;
    fg_loader *loader = t->settings.loader;
    status = find_first_failure(r, status);
    const fg_attempt attempt = r->attempt;
    r->attempt.first = FG_NO_BATCH;
    if (attempt.first == FG_NO_BATCH)
        return status;

    r->failed.count = r->epoch == loader->position.epoch ? r->failed.count : 0;
    r->epoch = loader->position.epoch;
    if (attempt.batch != FG_NO_BATCH)
        r->failed.at[r->failed.count++] = attempt.batch;
    loader->position.batch = (uint64_t)attempt.first;
    fg_skip_failed_steps(t);
    FG_TRY(status == FG_ERR_INDEX ? take_back_steps(t->settings.optimizer, attempt.steps) : FG_OK);
    return status;
}
