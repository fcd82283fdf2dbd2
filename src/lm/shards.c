#include "src/lm/folder.h"

#include "src/base/base.h"
#include "src/io/io.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define INDEX_FILE FG_WEIGHTS_FILE ".index.json"

fg_status fg_path_in(char path[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX
               ? FG_OK
               : FG_FAIL(FG_ERR_IO, "the path of %.200s in %.200s is too long", name, folder);
}

bool fg_path_exists(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0;
}

const fg_safetensors *fg_shards_find(const fg_shards *shards, const char *name)
{
    const int place = fg_lookup_find(&shards->by_tensor, fg_key_of_name(name));
    return place < 0 ? NULL : shards->files.at[place];
}

static fg_status add_file(fg_shards *shards, const char *path)
{
    fg_safetensors *file;
    const int place = shards->files.count;
    FG_TRY(FG_MAKE_ROOM(shards->files, 1));
    FG_TRY(fg_lookup_make_room(&shards->by_path, 1));
    FG_TRY(fg_safetensors_open(&file, path));
    shards->files.at[shards->files.count++] = file;
    fg_lookup_add(&shards->by_path, fg_key_of_name(path), place);

    FG_TRY(fg_lookup_make_room(&shards->by_tensor, fg_safetensors_count(file)));
    for (int i = 0; i < fg_safetensors_count(file); i++) {
        const char *name = fg_safetensors_name(file, i);
        if (fg_shards_find(shards, name))
            return FG_FAIL(FG_ERR_FORMAT, "%s: the tensor '%.200s' is in another shard too", path,
                           name);
        fg_lookup_add(&shards->by_tensor, fg_key_of_name(name), place);
    }
    return FG_OK;
}

static fg_status add_entry(fg_shards *shards, const char *folder, const char *tensor,
                           const char *name)
{
    char path[PATH_MAX];
    if (!name || strchr(name, '/'))
        return FG_FAIL(FG_ERR_FORMAT, "%s/" INDEX_FILE ": '%.200s' is not in a file of this folder",
                       folder, tensor);
    FG_TRY(fg_path_in(path, folder, name));
    const fg_key key = fg_key_of_name(path);
    if (fg_lookup_find(&shards->by_path, key) < 0)
        FG_TRY(add_file(shards, path));
    return fg_safetensors_has(shards->files.at[fg_lookup_find(&shards->by_path, key)], tensor)
               ? FG_OK
               : FG_FAIL(FG_ERR_FORMAT, "%s: there is no tensor '%.200s', though the index says so",
                         path, tensor);
}

static fg_status follow_index(fg_shards *shards, const char *folder, const json_t *index)
{
    json_t *map = json_object_get(index, "weight_map"), *name;
    const char *tensor;
    if (!json_is_object(map))
        return FG_FAIL(FG_ERR_FORMAT, "%s/" INDEX_FILE ": there is no 'weight_map'", folder);
    json_object_foreach (map, tensor, name)
        FG_TRY(add_entry(shards, folder, tensor, json_string_value(name)));
    return FG_OK;
}

fg_status fg_shards_open(fg_shards *shards, const char *folder)
{
    char path[PATH_MAX];
    FG_TRY(fg_path_in(path, folder, FG_WEIGHTS_FILE));
    if (fg_path_exists(path))
        return add_file(shards, path);
    FG_TRY(fg_path_in(path, folder, INDEX_FILE));
    if (!fg_path_exists(path))
        return FG_FAIL(FG_ERR_IO, "%s has neither " FG_WEIGHTS_FILE " nor " INDEX_FILE, folder);

    json_t *index;
    FG_TRY(fg_json_load(&index, path));
    const fg_status status = follow_index(shards, folder, index);
    json_decref(index);
    return status;
}

void fg_shards_close(fg_shards *shards)
{
    for (int i = 0; i < shards->files.count; i++)
        fg_safetensors_close(shards->files.at[i]);
    fg_free(shards->files.at);
    fg_lookup_free(&shards->by_path);
    fg_lookup_free(&shards->by_tensor);
}
