#ifndef FG_NN_TRAINER_H
#define FG_NN_TRAINER_H

#include "jit/support/list.h"

#include <fusegrad/trainer.h>

/* A weighted mean of scalars, summed on the device so that a step need not wait for it. */
typedef struct fg_running_mean {
    fg_tensor *sum;
    uint64_t samples;
} fg_running_mean;

struct fg_trainer {
    fg_trainer_settings settings;
    fg_tape *tape;
    bool is_running;              /* so that the ranks are known to have the same weights */
    fg_running_mean loss, metric; /* of this epoch, and of an evaluation */
    FG_LIST(double) losses;       /* of the epochs that have ended */
};

#endif
