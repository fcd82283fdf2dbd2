#include "src/autograd/means.h"

#include "src/autograd/tape.h"

static fg_tape *tape_of(fg_op_call *call)
{
    return ((fg_invocation *)call)->tape;
}

static const fg_whole_mean *whole_of_last(const fg_mean_log *log)
{
    for (int i = 0; i < log->n_wholes; i++) {
        if (log->wholes[i].place == log->means.count - 1)
            return &log->wholes[i];
    }
    return NULL;
}

/* Where the weights add up to 0, the divisor is 1 and has no slope. */
static fg_status join(fg_mean_part *part, fg_op_call *call, const fg_whole_mean *whole,
                      bool weights_move)
{
    part->divisor = (whole->weight != 0 ? whole->weight : 1) * tape_of(call)->mean_log->share;
    if (!weights_move)
        return FG_OK;
    FG_TRY(fg_op_scratch(&part->whole_mean, call, call->outputs[0]->dtype, 0, NULL));
    return fg_tensor_copy(part->whole_mean, FG_NUMBER(whole->weight != 0 ? whole->value : 0));
}

fg_status fg_begin_mean(fg_mean_part *part, fg_op_call *call, bool weights_move)
{
    fg_tape *tape = tape_of(call);
    fg_mean_log *log = tape->mean_log;
    if (!log)
        return FG_OK;
    FG_TRY(FG_MAKE_ROOM(log->means, 1));
    FG_TRY(fg_arena_lend(&part->sum_of_weights, &tape->arena, FG_F64, &(fg_shape){1, {2}}));
    const int place = log->means.count++;
    log->means.at[place] = (fg_weighted_mean){place, tape->records.count - 1, call->outputs[0],
                                              part->sum_of_weights, weights_move};
    const fg_whole_mean *whole = whole_of_last(log);
    return whole ? join(part, call, whole, weights_move) : FG_OK;
}

fg_status fg_end_mean(fg_op_call *call)
{
    const fg_mean_log *log = tape_of(call)->mean_log;
    const fg_whole_mean *whole = log ? whole_of_last(log) : NULL;
    return whole ? fg_tensor_copy(call->outputs[0], FG_NUMBER(whole->value)) : FG_OK;
}

void fg_mean_log_reset(fg_mean_log *log, fg_arena *arena)
{
    while (log && log->means.count > 0)
        fg_arena_release(arena, log->means.at[--log->means.count].weights);
}
