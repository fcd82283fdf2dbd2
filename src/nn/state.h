/* A list of what a file holds, which serves both to save it and to load it. */
#ifndef FG_NN_STATE_H
#define FG_NN_STATE_H

#include "src/base/base.h"
#include "src/tensor/tensor.h"

#include <fusegrad/checkpoint.h>
#include <fusegrad/safetensors.h>

/* A whole number in the metadata. */
typedef struct fg_stored_count {
    const char *name;
    uint64_t *value; /* NULL for a setting, which a file must agree with */
    uint64_t limit;  /* the greatest value, or the setting's */
} fg_stored_count;

enum { FG_MAX_COUNTS = 16 };

/* Starts as {0}. Adding never fails visibly: saving or loading gives the first error. */
typedef struct fg_state {
    FG_LIST(char *) names;
    FG_LIST(fg_tensor *) tensors;
    fg_stored_count counts[FG_MAX_COUNTS];
    int n_counts;
    fg_status status;
} fg_state;

void fg_state_add_tensor(fg_state *state, fg_tensor *tensor, const char *prefix, const char *name);
void fg_state_add_count(fg_state *state, const char *name, uint64_t *value, uint64_t limit);
void fg_state_add_setting(fg_state *state, const char *name, uint64_t value);
void fg_state_free(fg_state *state);

fg_status fg_state_save(const fg_state *state, const char *path);

/* Checks everything before it changes anything. `path` is for messages. */
fg_status fg_state_load(const fg_state *state, const fg_safetensors *file, const char *path);

/* Checkpoints, which are files of such lists. */

/* The name of every entry that is no weight starts with this. */
#define FG_CHECKPOINT_PREFIX "fusegrad."

fg_status fg_checkpoint_check_version(const fg_safetensors *file, const char *path);

/* Loads the parts if there is a file, and else saves them. `state` may have further entries
 * already, and is freed. */
fg_status fg_checkpoint_transfer(fg_state *state, const fg_checkpoint *parts,
                                 const fg_safetensors *file, const char *path);

#endif
