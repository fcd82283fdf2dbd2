/* A small regression with every kind of state: dropout, shuffling, a schedule and a scaler. */
#ifndef FG_TESTS_NN_LESSON_H
#define FG_TESTS_NN_LESSON_H

#include "tests/autograd/rig.h"

enum { SAMPLES = 11 };

typedef struct lesson {
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_trainer *trainer;
    int reports, last_report; /* the run stops at that one, unless it is 0 */
    fg_progress progress;
} lesson;

typedef struct lesson_plan {
    uint64_t seed; /* of the weights, the order and dropout */
    int64_t batch_size;
    int batches_per_step;
    double dropout;
} lesson_plan;

void set_up(lesson *l, lesson_plan plan);
fg_var lesson_loss(fg_layer *model, const fg_var *batch, void *user);
void assert_weights_agree(const fg_layer *a, const fg_layer *b, double tolerance);

#endif
