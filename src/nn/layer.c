/* The tree of layers, and the names of its parameters. */
#include "src/nn/layer.h"

#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/base/text.h"

#include <string.h>

fg_status fg_layer_create(fg_layer **out, fg_forward *forward, void *user,
                          void (*free_user)(void *user))
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(forward);
    *out = fg_allocate(1, sizeof **out);
    if (!*out)
        return FG_ERR_NOMEM;
    **out = (fg_layer){forward, user, free_user};
    return FG_OK;
}

fg_status fg_layer_with(fg_layer **out, fg_forward *forward, const void *settings, size_t bytes)
{
    FG_TRY(fg_layer_create(out, forward, NULL, fg_free));
    void *copy = fg_allocate(1, bytes);
    if (!copy)
        return fg_layer_finish(out, FG_ERR_NOMEM);
    (*out)->user = memcpy(copy, settings, bytes);
    return FG_OK;
}

fg_status fg_layer_finish(fg_layer **out, fg_status status)
{
    if (status != FG_OK) {
        fg_layer_free(*out);
        *out = NULL;
    }
    return status;
}

static void drop_names(fg_layer *layer, int kept)
{
    while (layer->names.count > kept) {
        const fg_named_parameter *last = &layer->names.at[--layer->names.count];
        fg_free(last->name);
        fg_tensor_free(last->tensor);
    }
}

void fg_layer_free(fg_layer *layer)
{
    if (!layer || layer->is_child)
        return;
    if (layer->free_user)
        layer->free_user(layer->user);
    for (int i = 0; i < layer->children.count; i++) {
        layer->children.at[i].layer->is_child = false;
        fg_layer_free(layer->children.at[i].layer);
        fg_free(layer->children.at[i].name);
    }
    drop_names(layer, 0);
    fg_free(layer->children.at);
    fg_free(layer->names.at);
    fg_free(layer->parameters.at);
    fg_lookup_free(&layer->child_named);
    fg_lookup_free(&layer->by_name);
    fg_lookup_free(&layer->by_parameter);
    fg_free(layer);
}

/* Looking up */

static int place_of(const fg_layer *layer, const char *name)
{
    return layer && name ? fg_lookup_find(&layer->by_name, fg_key_of_name(name)) : -1;
}

const char *fg_layer_name_of(const fg_layer *layer, const fg_tensor *tensor)
{
    const int place = fg_lookup_find(&layer->by_parameter, fg_key_of_address(tensor));
    return place < 0 ? NULL : layer->names.at[place].name;
}

int fg_layer_parameter_count(const fg_layer *layer)
{
    return layer ? layer->parameters.count : 0;
}

fg_tensor *const *fg_layer_parameters(const fg_layer *layer)
{
    return layer ? layer->parameters.at : NULL;
}

const char *fg_layer_parameter_name(const fg_layer *layer, int index)
{
    if (index < 0 || index >= fg_layer_parameter_count(layer))
        return NULL;
    return fg_layer_name_of(layer, layer->parameters.at[index]);
}

fg_tensor *fg_layer_parameter(const fg_layer *layer, const char *name)
{
    const int place = place_of(layer, name);
    return place < 0 ? NULL : layer->names.at[place].tensor;
}

fg_layer *fg_layer_child(const fg_layer *layer, const char *name)
{
    if (!layer || !name)
        return NULL;
    const size_t length = strcspn(name, ".");
    const int place = fg_lookup_find(&layer->child_named, fg_key_of(name, length));
    fg_layer *child = place < 0 ? NULL : layer->children.at[place].layer;
    return name[length] ? fg_layer_child(child, name + length + 1) : child;
}

/* Adding */

static fg_status check_new_part(const fg_layer *layer, const char *name)
{
    FG_REQUIRE(layer);
    FG_REQUIRE(name);
    if (layer->is_child)
        return FG_FAIL(FG_ERR_ARGUMENT, "'%s' comes too late: the layer is already a child", name);
    if (!*name || strchr(name, '.'))
        return FG_FAIL(FG_ERR_ARGUMENT, "the name '%s' is empty or has a dot", name);
    if (fg_layer_parameter(layer, name) || fg_layer_child(layer, name))
        return FG_FAIL(FG_ERR_ARGUMENT, "the layer already has a part named '%s'", name);
    return FG_OK;
}

static fg_status add_name(fg_layer *layer, const char *prefix, fg_named_parameter p)
{
    fg_text name = {0};
    fg_text_printf(&name, "%s%s%s", prefix, *prefix ? "." : "", p.name);
    FG_TRY(fg_text_release(&p.name, &name, FG_OK));
    fg_tensor_retain(p.tensor);
    layer->names.at[layer->names.count++] = p;
    return FG_OK;
}

static void index_name(fg_layer *layer, int place)
{
    const fg_named_parameter *p = &layer->names.at[place];
    fg_lookup_add(&layer->by_name, fg_key_of_name(p->name), place);
    if (fg_layer_name_of(layer, p->tensor))
        return;
    fg_lookup_add(&layer->by_parameter, fg_key_of_address(p->tensor), place);
    layer->parameters.at[layer->parameters.count++] = p->tensor;
}

/* Adds all of them, or none. */
static fg_status add_names(fg_layer *layer, const char *prefix, int count,
                           const fg_named_parameter *names)
{
    const int first = layer->names.count;
    FG_TRY(FG_MAKE_ROOM(layer->names, count));
    FG_TRY(FG_MAKE_ROOM(layer->parameters, count));
    FG_TRY(fg_lookup_make_room(&layer->by_name, count));
    FG_TRY(fg_lookup_make_room(&layer->by_parameter, count));
    fg_status status = FG_OK;
    for (int i = 0; status == FG_OK && i < count; i++)
        status = add_name(layer, prefix, names[i]);
    if (status != FG_OK)
        drop_names(layer, first);
    for (int place = first; place < layer->names.count; place++)
        index_name(layer, place);
    return status;
}

fg_status fg_layer_add_parameter(fg_layer *layer, const char *name, fg_tensor *tensor)
{
    FG_TRY(check_new_part(layer, name));
    FG_REQUIRE(tensor);
    if (!tensor->device || !fg_is_floating(tensor->dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "the parameter '%s' must be a floating tensor, and not %s",
                       name, tensor->device ? fg_dtype_name(tensor->dtype) : "a number");
    return add_names(layer, "", 1, &(fg_named_parameter){(char *)name, tensor, layer});
}

fg_status fg_layer_add_child(fg_layer *layer, const char *name, fg_layer *child)
{
    FG_TRY(check_new_part(layer, name));
    FG_REQUIRE(child);
    if (child->is_child || child == layer)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the layer for '%s' has a place already: to tie two, share their tensors",
                       name);
    FG_TRY(FG_MAKE_ROOM(layer->children, 1));
    FG_TRY(fg_lookup_make_room(&layer->child_named, 1));

    char *own_name = fg_copy_string(name, strlen(name));
    const fg_status status =
        own_name ? add_names(layer, name, child->names.count, child->names.at) : FG_ERR_NOMEM;
    if (status != FG_OK) {
        fg_free(own_name);
        return status;
    }
    fg_lookup_add(&layer->child_named, fg_key_of_name(name), layer->children.count);
    layer->children.at[layer->children.count++] = (fg_child){own_name, child};
    child->is_child = true;
    return FG_OK;
}

fg_status fg_layer_adopt_parameter(fg_layer *layer, const char *name, fg_tensor *tensor)
{
    const fg_status status = fg_layer_add_parameter(layer, name, tensor);
    fg_tensor_free(tensor);
    return status;
}

fg_status fg_layer_adopt_child(fg_layer *layer, const char *name, fg_layer *child)
{
    return fg_layer_finish(&child, fg_layer_add_child(layer, name, child));
}

/* Running */

void fg_layer_freeze(fg_layer *layer, bool frozen)
{
    if (!layer)
        return;
    layer->is_frozen = frozen;
    for (int i = 0; i < layer->children.count; i++)
        fg_layer_freeze(layer->children.at[i].layer, frozen);
}

fg_var fg_layer_var_at(const fg_layer *layer, fg_tape *tape, int index)
{
    const fg_named_parameter *p = &layer->names.at[index];
    return (p->holder->is_frozen ? fg_var_input : fg_var_parameter)(tape, p->tensor);
}

fg_var fg_layer_var(const fg_layer *layer, fg_tape *tape, const char *name)
{
    const int place = place_of(layer, name);
    return place >= 0 ? fg_layer_var_at(layer, tape, place)
                      : fg_tape_fail(tape, FG_ERR_ARGUMENT, "the layer has no parameter '%s'",
                                     name ? name : "");
}

fg_var fg_layer_apply(fg_layer *layer, int n_inputs, const fg_var *inputs)
{
    fg_tape *tape = fg_tape_of(n_inputs, inputs);
    if (!layer || !tape)
        return fg_tape_fail(tape, FG_ERR_ARGUMENT, "the layer is NULL, or got no input");
    const fg_status status = fg_tape_check(tape, inputs[0]);
    return status == FG_OK ? layer->forward(layer, n_inputs, inputs, layer->user)
                           : fg_tape_refuse(tape, status);
}

fg_var fg_layer_forward(fg_layer *layer, fg_var x)
{
    return fg_layer_apply(layer, 1, &x);
}
