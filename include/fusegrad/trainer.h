/* The usual training loop, over a model, an optimizer and a loader. */
#ifndef FUSEGRAD_TRAINER_H
#define FUSEGRAD_TRAINER_H

#include <fusegrad/layer.h>
#include <fusegrad/loader.h>
#include <fusegrad/optimizer.h>

typedef struct fg_trainer fg_trainer;

/** The mean loss over one batch, which has a variable for each of the loader's tensors. */
typedef fg_var fg_batch_loss(fg_layer *model, const fg_var *batch, void *user);

typedef struct fg_progress {
    int64_t epoch;          /**< counted from 0 */
    int64_t batch, batches; /**< how many of this epoch's are done, and of how many */
    double loss;            /**< the mean over those */
} fg_progress;

/** It may evaluate the model or save a checkpoint. False stops the run, which can be taken up. */
typedef bool fg_progress_callback(fg_trainer *trainer, const fg_progress *progress, void *user);

/** Start from FG_TRAINER_INIT. The model, the optimizer and the loader must outlive the trainer. */
typedef struct fg_trainer_settings {
    uint32_t size;
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_batch_loss *loss;

    int batches_per_step; /**< whose gradients are averaged by their sizes; 1 by default */
    uint64_t seed;        /**< for dropout */
    const fg_options *options;

    /** Optional: called at each epoch's end, and unless that is 0 every `progress_steps` steps. */
    fg_progress_callback *progress;
    int64_t progress_steps;

    /**
     * With a team, for a loss that is no plain mean over the samples: what its mean divides by,
     * such as the number of labels that are not ignored. Without it, ranks count by their samples.
     */
    fg_batch_loss *loss_weight;

    void *user; /**< for the callbacks */
} fg_trainer_settings;

/* clang-format off */
#define FG_TRAINER_INIT(model, optimizer, loader, loss) \
    {sizeof(fg_trainer_settings), (model), (optimizer), (loader), (loss), 1, 0, NULL, NULL, 0, \
     NULL, NULL}
/* clang-format on */

FG_API fg_status fg_trainer_create(fg_trainer **out, const fg_trainer_settings *settings);
FG_API void fg_trainer_free(fg_trainer *trainer);

/**
 * Train until `epochs` have ended in all, those before a checkpoint included, or until the callback
 * says stop. `losses` may be NULL. It gets each epoch's mean, or NaN for one that has not ended.
 * After an error, another run goes on past the batch that failed.
 */
FG_API fg_status fg_trainer_run(fg_trainer *trainer, int epochs, double *losses);

/**
 * The mean of `metric`, or if that is NULL of the loss, over a whole epoch of any loader, without
 * gradients or dropout. It has no effect on training, or on the loader's position.
 */
FG_API fg_status fg_trainer_evaluate(fg_trainer *trainer, fg_loader *loader, fg_batch_loss *metric,
                                     double *mean);

#endif
