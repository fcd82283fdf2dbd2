/* The weighted means on a tape, for a trainer that joins batches.
 *
 * A tape that has a log notes what each weighted mean divided by. The log can also make each one a
 * part of the same mean over several batches. */
#ifndef FG_AUTOGRAD_MEANS_H
#define FG_AUTOGRAD_MEANS_H

#include "src/autograd/arena.h"
#include "src/base/base.h"

#include <fusegrad/operation.h>

typedef struct fg_weighted_mean {
    int place;  /* This counts the weighted means before it on the tape. */
    int record; /* This record of the tape computed it. */
    fg_tensor *value;
    fg_tensor *weights; /* This is an fg_weight_sum in f64. */
    bool weights_move;  /* They depend on an input that is differentiated. */
} fg_weighted_mean;

/* The mean in one place of the tape, over all the batches. */
typedef struct fg_whole_mean {
    int place;
    double value, weight;
} fg_whole_mean;

typedef struct fg_mean_log {
    FG_LIST(fg_weighted_mean) means; /* since the last reset */

    /* A mean that has one of these takes its value. Its gradient, times `share`, is then this
     * batch's term of the whole mean's gradient. */
    const fg_whole_mean *wholes;
    int n_wholes;
    double share;
} fg_mean_log;

/* What an operation adds to the request for its mean. The fields are those of fg_request. */
typedef struct fg_mean_part {
    double divisor;
    fg_tensor *sum_of_weights, *whole_mean;
} fg_mean_part;

/* A kernel makes these two calls around a weighted mean. Without a log they do nothing. */
fg_status fg_begin_mean(fg_mean_part *part, fg_op_call *call, bool weights_move);
fg_status fg_end_mean(fg_op_call *call);

/* Forgets the means, and gives their memory back. Takes NULL. */
void fg_mean_log_reset(fg_mean_log *log, fg_arena *arena);

#endif
