/* A folder's tensors, from model.safetensors or from the files that its index lists. */
#ifndef FG_LM_SHARDS_H
#define FG_LM_SHARDS_H

#include "src/base/base.h"
#include "src/base/lookup.h"

#include <fusegrad/safetensors.h>

#include <limits.h>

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
