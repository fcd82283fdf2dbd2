/* What files of weights and checkpoints hold. docs/files.md describes the format. */
#include "src/nn/state.h"

#include "src/io/io.h"
#include "src/nn/layer.h"
#include "src/nn/loader.h"
#include "src/nn/optimizer.h"
#include "src/nn/trainer.h"

#include <string.h>

#define OURS FG_CHECKPOINT_PREFIX
#define VERSION_KEY OURS "checkpoint"

enum { FORMAT_VERSION = 1 };

/* Weights */

/* For each parameter, the first of its names that the file has, or without a file the first. */
static fg_status choose_names(fg_lookup *chosen, const fg_layer *layer, const fg_safetensors *file)
{
    FG_TRY(fg_lookup_make_room(chosen, layer->parameters.count));
    for (int i = 0; i < layer->names.count; i++) {
        const fg_named_parameter *p = &layer->names.at[i];
        const fg_key key = fg_key_of_address(p->tensor);
        if (fg_lookup_find(chosen, key) < 0 && (!file || fg_safetensors_has(file, p->name)))
            fg_lookup_add(chosen, key, i);
    }
    return FG_OK;
}

static const char *name_in(const fg_lookup *chosen, const fg_layer *layer, const fg_tensor *t)
{
    const int place = fg_lookup_find(chosen, fg_key_of_address(t));
    return place < 0 ? NULL : layer->names.at[place].name;
}

static fg_status check_ties(const fg_layer *layer, const fg_lookup *chosen,
                            const fg_safetensors *file, const char *path)
{
    for (int i = 0; file && i < layer->names.count; i++) {
        const fg_named_parameter *p = &layer->names.at[i];
        const char *first = name_in(chosen, layer, p->tensor);
        bool is_same = true;
        if (first != p->name && fg_safetensors_has(file, p->name))
            FG_TRY(fg_safetensors_compare(&is_same, file, first, file, p->name));
        if (!is_same)
            return FG_FAIL(FG_ERR_FORMAT, "%s: '%s' and '%s' differ, but the model ties them", path,
                           first, p->name);
    }
    return FG_OK;
}

static fg_status list_chosen(fg_state *state, const fg_layer *layer, const fg_lookup *chosen,
                             const fg_safetensors *file, const char *path, unsigned flags)
{
    for (int i = 0; i < layer->parameters.count; i++) {
        const char *name = name_in(chosen, layer, layer->parameters.at[i]);
        if (name)
            fg_state_add_tensor(state, layer->parameters.at[i], "", name);
        else if (!(flags & FG_LOAD_ALLOW_MISSING))
            return FG_FAIL(FG_ERR_FORMAT, "%s: there is no tensor for the parameter '%s'", path,
                           fg_layer_parameter_name(layer, i));
    }
    for (int i = 0; !(flags & FG_LOAD_ALLOW_EXTRA) && i < fg_safetensors_count(file); i++) {
        const char *name = fg_safetensors_name(file, i);
        if (strncmp(name, OURS, strlen(OURS)) != 0 && !fg_layer_parameter(layer, name))
            return FG_FAIL(FG_ERR_FORMAT, "%s: the model has no parameter '%.200s'", path, name);
    }
    if (flags && state->names.count == 0 && state->status == FG_OK && layer->parameters.count > 0)
        return FG_FAIL(FG_ERR_FORMAT, "%s: there is none of the model's parameters, such as '%s'",
                       path, fg_layer_parameter_name(layer, 0));
    return check_ties(layer, chosen, file, path);
}

static fg_status list_weights(fg_state *state, const fg_layer *layer, const fg_safetensors *file,
                              const char *path, unsigned flags)
{
    fg_lookup chosen = {0};
    fg_status status = choose_names(&chosen, layer, file);
    if (status == FG_OK)
        status = list_chosen(state, layer, &chosen, file, path, flags);
    fg_lookup_free(&chosen);
    return status;
}

/* Loads from a file if there is one, and else saves. Either way it frees the state. */
static fg_status transfer(fg_state *state, fg_status listed, const fg_safetensors *file,
                          const char *path)
{
    fg_status status = listed;
    if (status == FG_OK)
        status = file ? fg_state_load(state, file, path) : fg_state_save(state, path);
    fg_state_free(state);
    return status;
}

fg_status fg_layer_save(const fg_layer *layer, const char *path)
{
    fg_state state = {0};
    FG_REQUIRE(layer);
    return transfer(&state, list_weights(&state, layer, NULL, path, 0), NULL, path);
}

fg_status fg_layer_load(fg_layer *layer, const char *path, unsigned flags)
{
    fg_state state = {0};
    fg_safetensors *file;
    FG_REQUIRE(layer);
    if (flags & ~(unsigned)(FG_LOAD_ALLOW_MISSING | FG_LOAD_ALLOW_EXTRA))
        return FG_FAIL(FG_ERR_ARGUMENT, "the flags (%u) are unknown", flags);
    FG_TRY(fg_safetensors_open(&file, path));
    const fg_status status =
        transfer(&state, list_weights(&state, layer, file, path, flags), file, path);
    fg_safetensors_close(file);
    return status;
}

/* Checkpoints */

static fg_status list_optimizer(fg_state *state, fg_optimizer *o, const fg_layer *model)
{
    fg_state_add_setting(state, OURS "optimizer.moments", (uint64_t)o->n_moments);
    fg_state_add_count(state, OURS "optimizer.steps", &o->steps, INT64_MAX);
    for (int i = 0; i < o->count; i++) {
        const fg_optimized *p = &o->parameters[i];
        const char *name = fg_layer_name_of(model, p->weight);
        if (!name)
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "the optimizer's parameter %d is not one of the model's", i);
        fg_state_add_tensor(state, p->steps, OURS "steps.", name);
        for (int k = 0; k < o->n_moments; k++)
            fg_state_add_tensor(state, p->moments[k], k ? OURS "moment2." : OURS "moment1.", name);
    }
    if (o->settings.loss_scale != 0) {
        fg_state_add_tensor(state, o->scale, OURS, "scaler.scale");
        fg_state_add_tensor(state, o->streak, OURS, "scaler.streak");
        fg_state_add_tensor(state, o->skipped, OURS, "scaler.skipped");
    }
    return FG_OK;
}

static void list_loader(fg_state *state, fg_loader *loader)
{
    fg_loader_position *position = &loader->position;
    fg_state_add_setting(state, OURS "loader.samples", (uint64_t)loader->samples);
    fg_state_add_setting(state, OURS "loader.batch_size", (uint64_t)loader->batch_size);
    fg_state_add_count(state, OURS "loader.seed", &position->seed, UINT64_MAX);
    fg_state_add_count(state, OURS "loader.epoch", &position->epoch, INT64_MAX);
    fg_state_add_count(state, OURS "loader.batch", &position->batch, (uint64_t)loader->batches);
}

static fg_status check_between_steps(const fg_optimizer *o)
{
    for (int i = 0; o && i < o->count; i++) {
        if (fg_gradient(o->parameters[i].weight))
            return FG_FAIL(FG_ERR_ARGUMENT, "a gradient is waiting for a step, and would be lost");
    }
    return FG_OK;
}

fg_status fg_checkpoint_check_version(const fg_safetensors *file, const char *path)
{
    const char *version = fg_safetensors_metadata(file, VERSION_KEY);
    _Static_assert(FORMAT_VERSION == 1, "as the comparison has it");
    if (!version)
        return FG_FAIL(FG_ERR_FORMAT,
                       "%s is not a checkpoint: load its weights with fg_layer_load()", path);
    if (strcmp(version, "1") != 0)
        return FG_FAIL(FG_ERR_FORMAT,
                       "%s is a checkpoint of version %.40s, but this library reads version %d",
                       path, version, FORMAT_VERSION);
    return FG_OK;
}

static fg_status list_parts(fg_state *state, const fg_checkpoint *parts, const fg_safetensors *file,
                            const char *path)
{
    FG_TRY(fg_check_parts(parts));
    FG_TRY(file ? fg_checkpoint_check_version(file, path) : check_between_steps(parts->optimizer));
    fg_state_add_setting(state, VERSION_KEY, FORMAT_VERSION);
    FG_TRY(list_weights(state, parts->model, file, path, 0));
    if (parts->loader)
        list_loader(state, parts->loader);
    if (parts->tape)
        fg_state_add_count(state, OURS "tape.random", &parts->tape->random, UINT64_MAX);
    return parts->optimizer ? list_optimizer(state, parts->optimizer, parts->model) : FG_OK;
}

fg_status fg_checkpoint_transfer(fg_state *state, const fg_checkpoint *parts,
                                 const fg_safetensors *file, const char *path)
{
    FG_TRY(transfer(state, list_parts(state, parts, file, path), file, path));
    if (file && parts->optimizer)
        fg_optimizer_clear_gradients(parts->optimizer);
    return FG_OK;
}

fg_status fg_checkpoint_save(const fg_checkpoint *parts, const char *path)
{
    return fg_checkpoint_transfer(&(fg_state){0}, parts, NULL, path);
}

fg_status fg_checkpoint_load(const fg_checkpoint *parts, const char *path)
{
    fg_safetensors *file;
    FG_TRY(fg_safetensors_open(&file, path));
    const fg_status status = fg_checkpoint_transfer(&(fg_state){0}, parts, file, path);
    fg_safetensors_close(file);
    return status;
}
