/* Layers that run one after another. */
#include "src/base/base.h"
#include "src/nn/layer.h"

#include <stdio.h>
#include <string.h>

enum { MAX_INPUTS = 16 };

static fg_var forward(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    fg_var all[MAX_INPUTS];
    const fg_status status = fg_check_count("inputs of a sequence", n_inputs, MAX_INPUTS);
    if (status != FG_OK)
        return fg_tape_refuse(inputs[0].tape, status);
    memcpy(all, inputs, (size_t)n_inputs * sizeof *inputs);

    const fg_child *children = layer->children.at;
    for (int i = 0; i < layer->children.count; i++) {
        if (i + 1 < layer->children.count &&
            fg_run_fused(all, children[i].layer, children[i + 1].layer))
            i++;
        else
            all[0] = fg_layer_apply(children[i].layer, n_inputs, all);
    }
    return all[0];
}

static void give_back_children(fg_layer *layer)
{
    for (; layer->children.count > 0; layer->children.count--) {
        const fg_child *last = &layer->children.at[layer->children.count - 1];
        last->layer->is_child = false;
        fg_free(last->name);
    }
}

fg_status fg_layer_sequential(fg_layer **out, int n_layers, fg_layer *const *layers)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_check_count("layers", n_layers, INT32_MAX));
    if (n_layers > 0)
        FG_REQUIRE(layers);
    FG_TRY(fg_layer_create(out, forward, NULL, NULL));
    fg_status status = FG_OK;
    for (int i = 0; status == FG_OK && i < n_layers; i++) {
        char name[12];
        snprintf(name, sizeof name, "%d", i);
        status = layers[i] ? fg_layer_add_child(*out, name, layers[i])
                           : FG_FAIL(FG_ERR_ARGUMENT, "layers[%d] is NULL", i);
    }
    if (status != FG_OK)
        give_back_children(*out);
    return fg_layer_finish(out, status);
}
