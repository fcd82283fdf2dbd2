/* What a trainer exchanges with the other ranks of its loader's team. With no team, nothing. */
#ifndef FG_NN_PARALLEL_H
#define FG_NN_PARALLEL_H

#include "src/nn/trainer.h"
#include "src/team/team.h"

fg_team *fg_trainer_team(const fg_trainer *trainer);

/* A vote that refuses ranks whose models or settings differ. */
fg_status fg_trainer_compare(const fg_trainer *trainer, const char *call, fg_status status);

/* After that: gives every rank the state of rank 0. */
fg_status fg_trainer_align(fg_trainer *trainer, const char *call);

/* Gives every rank the mean over all. Rank 0 then holds all the samples, as a checkpoint does. */
fg_status fg_pool_mean(double *value, fg_running_mean *mean, fg_team *team, const char *call,
                       fg_status status);

/* As fg_team_mean_gradients(), for the optimizer's parameters. */
fg_status fg_pool_gradients(fg_trainer *trainer, fg_status status, int64_t samples);

#endif
