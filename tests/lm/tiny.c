#include "tests/lm/tiny.h"

const int32_t tiny_tokens[TINY_BATCH][TINY_TOKENS] = {{3, 1, 4, 1, 5, 9}, {18, 0, 7, 7, 2, 11}};
const int32_t tiny_labels[TINY_BATCH][TINY_TOKENS] = {{1, 4, 1, 5, 9, 2}, {0, 7, -100, 2, 11, 18}};

fg_decoder_settings tiny_settings(void)
{
    fg_decoder_settings s = FG_DECODER_INIT(TINY_VOCABULARY, 12, 2, 4);
    s.kv_heads = 2;
    s.head_size = 8;
    s.hidden = 20;
    s.tied = true;
    s.epsilon = 1e-3;
    s.rope_base = 100;
    s.rope_scaling = (fg_rope_scaling){8, 32, 1, 4};
    s.context = 64;
    return s;
}

fg_status make_tiny(fg_layer **out, fg_device *device, fg_dtype dtype,
                    const fg_decoder_settings *settings)
{
    fg_initializer init = {device, dtype, 7};
    fg_status status = fg_layer_decoder(out, &init, settings);
    for (int i = 0; status == FG_OK && i < fg_layer_parameter_count(*out); i++) {
        fg_tensor *t = fg_layer_parameters(*out)[i], *values;
        const double middle = fg_tensor_rank(t) == 1;
        status = fg_initialize_uniform(&values, &init, fg_tensor_rank(t), fg_tensor_shape(t),
                                       middle - 0.5, middle + 0.5);
        if (status == FG_OK)
            status = fg_tensor_copy(t, values);
        fg_tensor_free(values);
    }
    return status;
}

static fg_var batch_of(fg_tape *tape, const fg_layer *model, const void *ids)
{
    fg_tensor *t;
    fg_tensor_create(&t, fg_tensor_device(fg_layer_parameters(model)[0]), FG_I32, 2,
                     (int64_t[]){TINY_BATCH, TINY_TOKENS}, ids);
    const fg_var var = fg_var_input(tape, t);
    fg_tensor_free(t);
    return var;
}

fg_var tiny_loss(fg_tape *tape, void *model)
{
    return fg_decoder_loss(model, batch_of(tape, model, tiny_tokens),
                           batch_of(tape, model, tiny_labels));
}
