/* What a trainer exchanges with the other ranks of its loader's team. With no team, nothing. */
#ifndef FG_NN_PARALLEL_H
#define FG_NN_PARALLEL_H

#include "src/nn/trainer.h"
#include "src/team/team.h"

#include <fusegrad/parallel.h>

fg_team *fg_trainer_team(const fg_trainer *trainer);

/* Of a job that is to be aligned, saved or loaded. */
fg_status fg_check_parts(const fg_checkpoint *parts);

/* As fg_team_align(), for all that a trainer has. Its tapes get the same state. */
fg_status fg_trainer_align(fg_trainer *trainer, const char *call, fg_status status);

/* Gives every rank the mean over all. Rank 0 then holds all the samples, as a checkpoint does. */
fg_status fg_pool_mean(double *value, fg_running_mean *mean, fg_team *team, const char *call,
                       fg_status status);

#endif
