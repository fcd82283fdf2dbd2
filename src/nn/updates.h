/* The traced functions behind an optimizer's step. */
#ifndef FG_NN_UPDATES_H
#define FG_NN_UPDATES_H

#include "src/runtime/call/formula.h"

/* A rule's inputs. It gives the weight and then the moments that it has, and ignores the others. */
enum {
    FG_UPDATE_WEIGHT,
    FG_UPDATE_MEAN,
    FG_UPDATE_SQUARE,
    FG_UPDATE_GRADIENT,
    FG_UPDATE_STEPS,   /* this one included */
    FG_UPDATE_TAKEN,   /* 0 for a step that is skipped */
    FG_UPDATE_FACTORS, /* two components, which undo the loss scale and clip */
    FG_UPDATE_RATE,
    FG_UPDATE_PENALTY,   /* times the weight is added to the gradient */
    FG_UPDATE_SHRINKAGE, /* is the share that a weight loses */
    FG_UPDATE_MEAN_RATE, /* 1 - beta1, since f32 could not take that from beta1 accurately */
    FG_UPDATE_SQUARE_RATE,
    FG_UPDATE_EPSILON,
    FG_UPDATE_NEGLIGIBLE, /* a moment below this becomes 0, before it is subnormal and slow */
    FG_UPDATE_INPUTS,
};

/* By the number of moments: plain SGD, SGD with momentum, and Adam. */
extern fg_formula fg_update_formulas[3];

/* From the scale, the streak of good steps, the skipped steps, the norm, the growth interval and
 * whether the step is clear of bad indices, to the first three anew and whether it is taken. */
extern fg_formula fg_scaler_formula;

/* From a count of steps and whether this one is taken, to the count anew. */
extern fg_formula fg_counting_formula;

#endif
