#ifndef FG_NN_OPTIMIZER_H
#define FG_NN_OPTIMIZER_H

#include "jit/support/lookup.h"
#include "jit/support/text.h"
#include "src/runtime/tensor.h"

#include <fusegrad/optimizer.h>

typedef struct fg_optimized {
    fg_tensor *weight;
    fg_tensor *moments[2]; /* as many as the rule has */
    fg_tensor *steps;      /* a view into the optimizer's `counts` */
    double rate_factor, decay_factor;
} fg_optimized;

struct fg_optimizer {
    fg_optimizer_settings settings;
    uint64_t steps;

    int count, n_moments;
    fg_optimized *parameters;
    fg_lookup by_weight; /* places among those */
    fg_tensor **gradients;
    fg_tensor *counts;  /* of the steps that each parameter has taken */
    fg_tensor *squares; /* each gradient's sum of them */
    fg_text shapes;     /* of the parameters, as a team's step claims them */

    /* Scalars on the device, which a step decides by without waiting for it. */
    fg_tensor *norm, *factor, *is_taken;
    fg_tensor *scale, *streak, *skipped;
};

/* NULL if it is not one of its parameters. */
fg_optimized *fg_optimizer_find(const fg_optimizer *optimizer, const fg_tensor *parameter);

/* Fills in `gradients`. Refuses one that its own scaler has not scaled, or that another has. */
fg_status fg_optimizer_gather(fg_optimizer *optimizer);

double fg_optimizer_next_rate(const fg_optimizer *optimizer);
void fg_optimizer_clear_gradients(fg_optimizer *optimizer);

#endif
