/* A decoder from a folder, and to one. */
#include "src/lm/folder.h"
#include "src/base/dtypes.h"
#include "src/io/io.h"
#include "src/lm/decoder.h"

#include <fusegrad/checkpoint.h>

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define CONFIG_FILE "config.json"
#define GENERATION_FILE "generation_config.json"

typedef struct loading {
    const char *folder;
    fg_device *device;
    unsigned flags;
    fg_decoder_settings settings;
    fg_shards shards;
} loading;

static fg_status read_file(fg_decoder_settings *s, const char *path,
                           fg_status (*read)(fg_decoder_settings *, const json_t *))
{
    json_t *config;
    FG_TRY(fg_json_load(&config, path));
    fg_status status = read(s, config);
    json_decref(config);
    if (status == FG_OK)
        status = fg_complete_settings(s);
    return status == FG_OK
               ? FG_OK
               : FG_FAIL(status == FG_ERR_LIMIT || status == FG_ERR_NOMEM ? status : FG_ERR_FORMAT,
                         "%s: %s", path, fg_last_error());
}

static fg_status read_settings(loading *l)
{
    char path[PATH_MAX];
    FG_TRY(fg_path_in(path, l->folder, CONFIG_FILE));
    FG_TRY(read_file(&l->settings, path, fg_config_read));
    FG_TRY(fg_path_in(path, l->folder, GENERATION_FILE));
    return fg_path_exists(path) ? read_file(&l->settings, path, fg_config_read_end_tokens) : FG_OK;
}

static fg_status widen(fg_tensor **t)
{
    fg_tensor *stored = *t;
    fg_status status = fg_tensor_create(t, stored->device, FG_F32, stored->shape.rank,
                                        stored->shape.extents, NULL);
    if (status == FG_OK)
        status = fg_tensor_copy(*t, stored);
    if (status != FG_OK)
        fg_tensor_free(*t);
    fg_tensor_free(stored);
    return status;
}

static fg_status load_weight(fg_tensor **out, void *context, const char *name,
                             const fg_shape *shape)
{
    const loading *l = context;
    if (l->settings.tied && !fg_shards_find(&l->shards, name) &&
        strcmp(name, FG_EMBEDDING_NAME) == 0 && fg_shards_find(&l->shards, FG_HEAD_NAME))
        name = FG_HEAD_NAME;
    const fg_safetensors *file = fg_shards_find(&l->shards, name);
    if (!file)
        return FG_FAIL(FG_ERR_FORMAT, "%s: there is no tensor '%s'", l->folder, name);

    fg_dtype dtype;
    fg_shape stored;
    FG_TRY(fg_safetensors_describe(file, name, &dtype, &stored.rank, stored.extents));
    if (!fg_shapes_equal(&stored, shape) || !fg_is_floating(dtype))
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s: '%s' is %s %s, but " CONFIG_FILE " makes it a floating %s",
                       fg_safetensors_path(file), name, fg_dtype_name(dtype),
                       fg_describe(&stored).text, fg_describe(shape).text);
    FG_TRY(l->flags & FG_LOAD_MAPPED ? fg_safetensors_map(out, file, name, l->device)
                                     : fg_safetensors_load(out, file, name, l->device));
    return l->flags & FG_LOAD_AS_F32 && dtype != FG_F32 ? widen(out) : FG_OK;
}

static fg_status check_tie(const loading *l)
{
    const fg_safetensors *table = fg_shards_find(&l->shards, FG_EMBEDDING_NAME);
    const fg_safetensors *head = fg_shards_find(&l->shards, FG_HEAD_NAME);
    bool is_same = true;
    if (l->settings.tied && table && head)
        FG_TRY(fg_safetensors_compare(&is_same, table, FG_EMBEDDING_NAME, head, FG_HEAD_NAME));
    return is_same ? FG_OK
                   : FG_FAIL(FG_ERR_FORMAT,
                             "%s: 'tie_word_embeddings' is true, but '" FG_HEAD_NAME
                             "' differs from '" FG_EMBEDDING_NAME "'",
                             l->folder);
}

/* Older files keep the rotary frequencies, which follow from the config. */
static fg_status check_all_used(const fg_safetensors *file, const fg_layer *model)
{
    for (int i = 0; i < fg_safetensors_count(file); i++) {
        const char *name = fg_safetensors_name(file, i);
        if (!fg_layer_parameter(model, name) && !strstr(name, ".rotary_emb.inv_freq"))
            return FG_FAIL(FG_ERR_FORMAT,
                           "%s: the model in " CONFIG_FILE " has no use for '%.200s'",
                           fg_safetensors_path(file), name);
    }
    return FG_OK;
}

static fg_status load(fg_layer **out, loading *l)
{
    FG_TRY(read_settings(l));
    FG_TRY(fg_shards_open(&l->shards, l->folder));
    FG_TRY(check_tie(l));
    FG_TRY(fg_build_decoder(out, &l->settings, load_weight, l));
    for (int i = 0; i < l->shards.files.count; i++)
        FG_TRY(fg_layer_finish(out, check_all_used(l->shards.files.at[i], *out)));
    return FG_OK;
}

fg_status fg_decoder_load(fg_layer **out, const char *folder, fg_device *device,
                          fg_dtype activations, unsigned flags)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(folder);
    FG_REQUIRE(device);
    if (!*folder || flags & ~(unsigned)(FG_LOAD_AS_F32 | FG_LOAD_MAPPED) ||
        !fg_is_floating(activations))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the folder must have a name, the activations a floating "
                       "type, and the flags (%u) be known",
                       flags);
    loading l = {folder, device, flags, FG_DECODER_INIT(0, 0, 0, 0)};
    l.settings.activations = activations;
    const fg_status status = load(out, &l);
    fg_shards_close(&l.shards);
    return status;
}

/* In the hub's cache, the files are links to what other programs take for the published model. */
static fg_status find_place(char path[PATH_MAX], const char *folder, const char *name)
{
    struct stat about;
    FG_TRY(fg_path_in(path, folder, name));
    return lstat(path, &about) == 0 && S_ISLNK(about.st_mode)
               ? FG_FAIL(FG_ERR_IO, "%s is a link, as in a download cache: save to another folder",
                         path)
               : FG_OK;
}

/* Its end tokens would override those that were just saved. */
static fg_status update_generation(const char *path, const json_t *config)
{
    json_t *generation;
    FG_TRY(fg_json_load(&generation, path));
    const fg_status status = json_object_set(generation, FG_END_TOKENS_KEY,
                                             json_object_get(config, FG_END_TOKENS_KEY)) == 0
                                 ? fg_json_save(generation, path)
                                 : FG_FAIL(FG_ERR_NOMEM, "out of memory for %s", path);
    json_decref(generation);
    return status;
}

/* The weights go first, as they are the likeliest to fail. */
static fg_status save(const fg_layer *model, const json_t *config, const char *folder)
{
    char weights[PATH_MAX], settings[PATH_MAX], generation[PATH_MAX];
    if (mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
        return FG_FAIL(FG_ERR_IO, "cannot make the folder '%s': %s", folder, strerror(errno));
    FG_TRY(find_place(weights, folder, FG_WEIGHTS_FILE));
    FG_TRY(find_place(settings, folder, CONFIG_FILE));
    FG_TRY(find_place(generation, folder, GENERATION_FILE));
    FG_TRY(fg_layer_save(model, weights));
    FG_TRY(fg_json_save(config, settings));
    return fg_path_exists(generation) ? update_generation(generation, config) : FG_OK;
}

fg_status fg_decoder_save(const fg_layer *model, const char *folder)
{
    json_t *config;
    FG_TRY(fg_check_decoder(model));
    FG_REQUIRE(folder);
    if (model->names.count != model->children.at[FG_TRUNK].layer->names.count + 1)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the model has been given parts that a Llama lacks: save it "
                       "with fg_layer_save()");
    FG_TRY(fg_config_write(&config, model->user, model->parameters.at[0]->dtype));
    const fg_status status = save(model, config, folder);
    json_decref(config);
    return status;
}
