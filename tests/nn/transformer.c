#include "tests/nn/transformer.h"

#include "src/base/base.h"

enum { SYMBOLS = 11, WIDTH = 16, HEADS = 2, HIDDEN = 24, BATCH = 2, TOKENS = 7 };

static fg_var forward(fg_layer *model, int n_inputs, const fg_var *inputs, void *user)
{
    (void)n_inputs, (void)user;
    fg_tape *tape = inputs[0].tape;
    const fg_var table = fg_layer_var(model, tape, "embedding");
    fg_var x =
        fg_var_add(fg_var_embedding(table, inputs[0]), fg_layer_var(model, tape, "positions"));
    x = fg_layer_forward(fg_layer_child(model, "blocks"), x);
    return fg_var_linear(fg_layer_forward(fg_layer_child(model, "norm"), x), table, FG_NO_VAR);
}

static fg_status add_table(fg_layer *model, const char *name, fg_initializer *init, int64_t rows)
{
    fg_tensor *table;
    FG_TRY(fg_initialize_uniform(&table, init, 2, (int64_t[]){rows, WIDTH}, -0.5, 0.5));
    const fg_status status = fg_layer_add_parameter(model, name, table);
    fg_tensor_free(table);
    return status;
}

static fg_status build_model(fg_layer **model, fg_device *device)
{
    fg_initializer init = {device, FG_F32, 1};
    fg_transformer_settings settings = FG_TRANSFORMER_INIT(WIDTH, HEADS);
    settings.causal = true;
    settings.hidden = HIDDEN;
    fg_layer *blocks[2], *part;
    FG_TRY(fg_layer_create(model, forward, NULL, NULL));
    FG_TRY(add_table(*model, "embedding", &init, SYMBOLS));
    FG_TRY(add_table(*model, "positions", &init, TOKENS));
    for (int i = 0; i < 2; i++)
        FG_TRY(fg_layer_transformer_block(&blocks[i], &init, &settings));
    FG_TRY(fg_layer_sequential(&part, 2, blocks));
    FG_TRY(fg_layer_add_child(*model, "blocks", part));
    FG_TRY(fg_layer_layer_norm(&part, &init, WIDTH, 1e-5));
    return fg_layer_add_child(*model, "norm", part);
}

fg_status begin_training(training *t, fg_device *device)
{
    int32_t text[BATCH * TOKENS + 1];
    for (int i = 0; i <= BATCH * TOKENS; i++)
        text[i] = (i * i + 3 * i) / 2 % SYMBOLS;
    FG_TRY(fg_tensor_create(&t->tokens, device, FG_I32, 2, (int64_t[]){BATCH, TOKENS}, text));
    FG_TRY(fg_tensor_create(&t->labels, device, FG_I32, 2, (int64_t[]){BATCH, TOKENS}, text + 1));
    FG_TRY(fg_tape_create(&t->tape, device, NULL));
    FG_TRY(build_model(&t->model, device));

    /* A key's bias shifts all of a query's scores alike, so its gradient is rounding error alone.
     * With the usual epsilon, Adam would blow that up to whole steps, in any library. */
    fg_optimizer_settings settings = FG_OPTIMIZER_INIT(FG_ADAMW, 0.01);
    settings.epsilon = 1e-4;
    settings.weight_decay = 0.1;
    settings.clip_norm = 1;
    return fg_optimizer_for_layer(&t->optimizer, t->model, &settings);
}

void end_training(training *t)
{
    fg_optimizer_free(t->optimizer);
    fg_layer_free(t->model);
    fg_tape_free(t->tape);
    fg_tensor_free(t->tokens);
    fg_tensor_free(t->labels);
}

fg_status find_gradients(fg_var *loss, const training *t)
{
    fg_tape_reset(t->tape);
    const fg_var logits = fg_layer_forward(t->model, fg_var_input(t->tape, t->tokens));
    *loss = fg_var_cross_entropy(logits, fg_var_input(t->tape, t->labels));
    return fg_backward(*loss);
}
