/* A two-block language model and its training, which ../crosscheck/check.py repeats in PyTorch. */
#ifndef FG_TESTS_NN_TRANSFORMER_H
#define FG_TESTS_NN_TRANSFORMER_H

#include <fusegrad/fusegrad.h>

enum { TRAINING_STEPS = 10 };

typedef struct training {
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_tape *tape;
    fg_tensor *tokens, *labels;
} training;

/* `t` starts as {0}, and is to be freed whatever this gives. */
fg_status begin_training(training *t, fg_device *device);
void end_training(training *t);

/* The forward and backward passes. */
fg_status find_gradients(fg_var *loss, const training *t);

#endif
