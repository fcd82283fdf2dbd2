/* Weights and checkpoints, as safetensors files. The functions need a build with Jansson.
 *
 * Saving is atomic. Loading checks the whole file first, and changes nothing if it refuses it. */
#ifndef FUSEGRAD_CHECKPOINT_H
#define FUSEGRAD_CHECKPOINT_H

#include <fusegrad/trainer.h>

/** The parameters under their names. */
FG_API fg_status fg_layer_save(const fg_layer *layer, const char *path);

/** The flags of fg_layer_load(), which otherwise wants the file to have the layer's names. */
enum {
    FG_LOAD_ALLOW_MISSING = 1, /**< a parameter that the file lacks stays as it is */
    FG_LOAD_ALLOW_EXTRA = 2,   /**< a tensor that the layer lacks is ignored */
};

/** Copy weights in, converting among the floating types. The file may also be a checkpoint. */
FG_API fg_status fg_layer_load(fg_layer *layer, const char *path, unsigned flags);

/** What a loop of your own keeps between its steps. Start from FG_CHECKPOINT_INIT. */
typedef struct fg_checkpoint {
    uint32_t size;
    fg_layer *model;

    /* Each of these may be NULL. */
    fg_optimizer *optimizer; /**< with its scaler; its parameters must be the model's */
    fg_loader *loader;       /**< its seed and position */
    fg_tape *tape;           /**< its random state */
} fg_checkpoint;

/* clang-format off */
#define FG_CHECKPOINT_INIT(model, optimizer, loader, tape) \
    {sizeof(fg_checkpoint), (model), (optimizer), (loader), (tape)}
/* clang-format on */

/**
 * A run that is resumed with the same settings, on the same device, gives the same bits as an
 * unbroken one. Save between steps: this refuses while a gradient is waiting for one.
 */
FG_API fg_status fg_checkpoint_save(const fg_checkpoint *parts, const char *path);
FG_API fg_status fg_checkpoint_load(const fg_checkpoint *parts, const char *path);

/* Likewise for all that a trainer has, with the losses so far. */
FG_API fg_status fg_trainer_save(const fg_trainer *trainer, const char *path);
FG_API fg_status fg_trainer_load(fg_trainer *trainer, const char *path);

#endif
