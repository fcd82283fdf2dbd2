/* A trainer's state, its passes over batches, and its exchanges with other ranks. */
#ifndef FG_NN_TRAINER_H
#define FG_NN_TRAINER_H

#include "src/nn/accumulation.h"
#include "src/nn/recovery.h"
#include "src/nn/survey.h"
#include "src/team/team.h"

#include <fusegrad/parallel.h>
#include <fusegrad/trainer.h>

struct fg_trainer {
    fg_trainer_settings settings;
    fg_tape *tape;
    bool is_running;        /* so that the ranks are known to have the same weights */
    fg_table loss, part;    /* The running losses of this epoch, and of a step or an evaluation. */
    FG_LIST(double) losses; /* of the epochs that have ended */
    fg_recovery recovery;

    /* For joining batches. */
    fg_mean_log mean_log;
    fg_terms terms; /* of the last batch */
    fg_survey survey;
    fg_accumulation accumulation;
    bool expects_second_pass;
};

/* A trainer's passes over batches, which give what the same samples would as one batch. */

/* Takes the loader's next step, and adds its loss to the epoch's. A failure leaves its attempt for
 * fg_recover(). */
fg_status fg_take_step(fg_trainer *trainer);

/* Fills `part` with the metric, or for NULL the loss, of all the loader's batches. It moves the
 * loader, and leaves the last vote to the caller. */
fg_status fg_measure_batches(fg_trainer *trainer, fg_loader *loader, fg_batch_loss *metric,
                             const char *call);

/* What a trainer exchanges with the other ranks of its loader's team. With no team, nothing. */

fg_team *fg_trainer_team(const fg_trainer *trainer);

/* Of a job that is to be aligned, saved or loaded. */
fg_status fg_check_parts(const fg_checkpoint *parts);

/* As fg_team_align(), for all that a trainer has. Its tapes get the same state. */
fg_status fg_trainer_align(fg_trainer *trainer, const char *call, fg_status status);

/* As fg_team_step(), with the factor for this rank's gradients in place of its samples. */
fg_status fg_team_step_by_share(fg_team *team, fg_optimizer *optimizer, fg_status status,
                                double share);

#endif
