/* An optimizer's state, and the parts of its step. */
#ifndef FG_NN_OPTIMIZER_H
#define FG_NN_OPTIMIZER_H

#include "src/base/lookup.h"
#include "src/base/text.h"
#include "src/kernels/foreach/foreach.h"

#include <fusegrad/optimizer.h>

typedef struct fg_optimized {
    fg_tensor *weight;
    fg_tensor *moments[2]; /* as many as the rule has */
    fg_tensor *steps;      /* a view into the optimizer's `counts` */
    double rate_factor, decay_factor;
} fg_optimized;

/* The addresses from `low` up to `high`. */
typedef struct fg_address_range {
    uintptr_t low, high;
} fg_address_range;

struct fg_optimizer {
    fg_optimizer_settings settings;
    uint64_t steps;

    int count, n_moments;
    fg_optimized *parameters;
    fg_lookup by_weight;              /* places among those */
    FG_LIST(fg_address_range) ranges; /* that those lie within, apart and in order */
    fg_tensor **gradients;
    fg_foreach each;
    fg_tensor *counts;  /* of the steps that each parameter has taken */
    fg_tensor *squares; /* each gradient's sums of them: see clipping.c */
    fg_tensor *factors; /* Each gradient is multiplied by these two in turn. */
    fg_text shapes;     /* of the parameters, as a team's step claims them */

    /* Scalars on the device, which a step decides by without waiting for it. */
    fg_tensor *norm, *is_taken;
    fg_tensor *scale, *streak, *skipped;
    fg_tensor *is_sound, *faults_at_last_step;

    int64_t faults_at_creation;
    bool is_screening; /* Until a fault is possible, `is_sound` stays 1 at no cost. */
};

/* NULL if it is not one of its parameters. */
fg_optimized *fg_optimizer_find(const fg_optimizer *optimizer, const fg_tensor *parameter);

/* False only if it shares no memory with any parameter. */
bool fg_optimizer_may_write(const fg_optimizer *optimizer, const fg_tensor *tensor);

/* Fills in `gradients`. Refuses one that its own scaler has not scaled, or that another has. */
fg_status fg_optimizer_gather(fg_optimizer *optimizer);

/* Sets `is_sound` to whether the gradients are clear of bad indices, and counts a skipped step. */
fg_status fg_optimizer_screen(fg_optimizer *optimizer, fg_tensor *const *grads);

/* Whether a bad index has been reported since one of these gradients is known to have begun. */
bool fg_optimizer_knows_of_fault(const fg_optimizer *optimizer, fg_tensor *const *grads);

double fg_optimizer_next_rate(const fg_optimizer *optimizer);
void fg_optimizer_clear_gradients(fg_optimizer *optimizer);

/* The norm of a step's gradients, and the factor that clips them and undoes the loss scale. */

/* Creates `squares`, `norm` and `factors`. `real` is the parameters' widest type. */
fg_status fg_clipping_allocate(fg_optimizer *optimizer, fg_dtype real);

/* Sets `norm` and `factors`, without waiting for the device. */
fg_status fg_clipping_measure(fg_optimizer *optimizer, fg_tensor *const *grads);

#endif
