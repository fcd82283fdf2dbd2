/* Taking a failed step back, so that the next run takes it again without the batch that failed. */
#ifndef FG_NN_RECOVERY_H
#define FG_NN_RECOVERY_H

#include "src/base/base.h"
#include "src/tensor/tensor.h"

#include <fusegrad/trainer.h>

enum { FG_NO_BATCH = -1 };

/* What a failure would take back. Batches are counted from the start of the epoch. */
typedef struct fg_attempt {
    int64_t first;  /* This is the step's first batch, or FG_NO_BATCH between steps. */
    int64_t batch;  /* A failure is this one's, unless it is FG_NO_BATCH. */
    uint64_t steps; /* The optimizer had taken so many before. */
} fg_attempt;

/* A GPU reports a bad index late, so it keeps the attempt that met it in a mark of these parts. The
 * first is one past the batch, and 0 until then. */
enum { FG_MARK_END, FG_MARK_FIRST, FG_MARK_STEPS, FG_MARK_LENGTH };

typedef struct fg_recovery {
    fg_attempt attempt;
    fg_tensor *mark;
    int64_t faults;   /* The device had reported so many when it was last known to be sound. */
    bool is_training; /* An evaluation marks nothing. */

    FG_LIST(int64_t) failed; /* These batches of `epoch` are left out. */
    uint64_t epoch;
} fg_recovery;

/* For a kernel: the mark anew, given the parts of the present attempt. */
fg_expr fg_mark_attempt(fg_expr mark, fg_expr is_sound, const fg_expr *attempt);

/* Comes before a run. It forgets the failures that the loader has left behind. */
fg_status fg_recovery_prepare(fg_trainer *trainer);

bool fg_batch_has_failed(const fg_trainer *trainer, int64_t batch);

/* Moves the loader past any steps that have no batch left. */
void fg_skip_failed_steps(fg_trainer *trainer);

/* A vote on a step's batches. If any have failed, all ranks get the error of the earliest, and take
 * that one for the attempt's. */
fg_status fg_vote_on_batches(fg_trainer *trainer, const char *call, fg_status status);

/* Takes back the step that ended a run with `status`, and gives the run's error. */
fg_status fg_recover(fg_trainer *trainer, fg_status status);

#endif
