/* The files of a model's folder: its settings and its tensors. */
#ifndef FG_LM_FOLDER_H
#define FG_LM_FOLDER_H

#include "src/base/base.h"
#include "src/base/lookup.h"

#include <fusegrad/decoder.h>
#include <fusegrad/safetensors.h>

#include <jansson.h>

#include <limits.h>

/* A decoder's settings, to and from the config.json of transformers 4.x and 5.x. */

#define FG_END_TOKENS_KEY "eos_token_id"

/* Leaves the activations as they are, and the rest to be checked. */
fg_status fg_config_read(fg_decoder_settings *settings, const json_t *config);

/* These may be in generation_config.json too. If it names none, the earlier ones stay. */
fg_status fg_config_read_end_tokens(fg_decoder_settings *settings, const json_t *config);

fg_status fg_config_write(json_t **out, const fg_decoder_settings *settings, fg_dtype weights);

/* A folder's tensors, from model.safetensors or from the files that its index lists. */

#define FG_WEIGHTS_FILE "model.safetensors"

typedef struct fg_shards {
    FG_LIST(fg_safetensors *) files;
    fg_lookup by_path, by_tensor; /* places among those */
} fg_shards;

/* `shards` starts as {0}, and is to be closed whatever this gives. */
fg_status fg_shards_open(fg_shards *shards, const char *folder);
void fg_shards_close(fg_shards *shards);

/* The file that has this tensor, or NULL. */
const fg_safetensors *fg_shards_find(const fg_shards *shards, const char *name);

fg_status fg_path_in(char path[PATH_MAX], const char *folder, const char *name);

/* True also for a link to nothing, which is then an error to open. */
bool fg_path_exists(const char *path);

#endif
