/* The decoder and its layers. */
#include "src/base/base.h"
#include "tests/autograd/rig.h"
#include "tests/lm/tiny.h"

static fg_layer *tiny(fg_dtype dtype, fg_decoder_settings s)
{
    return KEPT(fg_layer, make_tiny(&made, device, dtype, &s));
}

static double norm_of_gradient(const fg_layer *model, const char *name)
{
    const fg_tensor *gradient = fg_gradient(fg_layer_parameter(model, name));
    ck_assert_msg(gradient, "%s has no gradient", name);
    return sqrt(inner_product(gradient, gradient));
}

/* From ./dev crosscheck, which compares every element. */
static void assert_is_as_in_transformers(fg_layer *model, double tolerance)
{
    static const struct {
        const char *name;
        double norm;
    } gradients[] = {{"model.embed_tokens.weight", 2.10195},
                     {"model.layers.0.input_layernorm.weight", 0.4743372},
                     {"model.layers.0.mlp.down_proj.weight", 0.4886776},
                     {"model.layers.0.mlp.gate_proj.weight", 0.5446164},
                     {"model.layers.0.mlp.up_proj.weight", 0.5416261},
                     {"model.layers.0.self_attn.k_proj.weight", 0.8742428},
                     {"model.layers.0.self_attn.q_proj.weight", 0.7710843},
                     {"model.layers.1.self_attn.o_proj.weight", 0.6872768},
                     {"model.layers.1.self_attn.v_proj.weight", 0.4814775},
                     {"model.norm.weight", 0.3562319}};
    const fg_var loss = tiny_loss(tape, model);
    ASSERT_OK(fg_backward(loss));
    ASSERT_CLOSE(read_scalar(value_of(loss)), 3.47648095, tolerance);
    for (int i = 0; i < COUNT(gradients); i++)
        ASSERT_CLOSE(norm_of_gradient(model, gradients[i].name), gradients[i].norm, tolerance);
}

START_TEST(the_loss_and_gradients_are_those_of_transformers)
{
    use_tape(_i);
    assert_is_as_in_transformers(tiny(FG_F32, tiny_settings()), 1e-5);
}
END_TEST

START_TEST(bf16_activations_come_close)
{
    fg_decoder_settings s = tiny_settings();
    use_tape(_i);
    s.activations = FG_BF16;
    assert_is_as_in_transformers(tiny(FG_F32, s), 0.05);
}
END_TEST

typedef struct subject {
    fg_layer *layer;
    fg_tensor *tensors[16]; /* the input, then the parameters */
} subject;

static fg_var run_subject(fg_tape *own, void *user)
{
    const subject *s = user;
    const bool is_real = fg_tensor_dtype(s->tensors[0]) == FG_F64;
    return fg_layer_forward(s->layer,
                            (is_real ? fg_var_parameter : fg_var_input)(own, s->tensors[0]));
}

static void check_layer(fg_layer *layer, fg_tensor *x)
{
    subject s = {layer, {x}};
    const int count = fg_layer_parameter_count(layer), skipped = fg_tensor_dtype(x) != FG_F64;
    for (int i = 0; i < count; i++) {
        fg_tensor *t = s.tensors[1 + i] = fg_layer_parameters(layer)[i];
        ASSERT_OK(fg_tensor_write(t, random_values(fg_tensor_size(t), -1, 1), fg_tensor_bytes(t)));
    }
    ASSERT_OK(
        fg_check_backward(run_subject, &s, 1 + count - skipped, s.tensors + skipped, 1e-6, NULL));
}

START_TEST(every_layer_passes_the_checker)
{
    use_tape(_i);
    fg_initializer init = {device, FG_F64};
    fg_tensor *x = random_tensor(FG_F64, SHAPE(3, 2)),
              *ids = tensor_of(FG_U8, SHAPE(3), VALUES(2, 0, 2));
    fg_decoder_settings s = FG_DECODER_INIT(3, 2, 1, 2);
    s.kv_heads = 1;
    s.head_size = s.hidden = 2;
    s.activations = FG_F64;
    check_layer(KEPT(fg_layer, fg_layer_embedding(&made, &init, 3, 2)), ids);
    check_layer(KEPT(fg_layer, fg_layer_rms_norm(&made, &init, 2, 0.1)), x);
    check_layer(KEPT(fg_layer, fg_layer_swiglu(&made, &init, 2, 3)), x);
    check_layer(KEPT(fg_layer, fg_layer_rope(&made, FG_ROPE_INTERLEAVED, 10, NULL)), x);
    check_layer(KEPT(fg_layer, fg_layer_causal_attention(&made, &init, &s)), x);
    if (_i == ON_CUDA) /* too slow on the stand-in, and made of the above */
        return;
    check_layer(KEPT(fg_layer, fg_layer_decoder_block(&made, &init, &s)), x);
    for (int tied = 0; tied < 2; tied++) {
        s.tied = tied;
        s.head_size = 4;
        s.rope_layout = tied ? FG_ROPE_HALVES : FG_ROPE_INTERLEAVED;
        fg_layer *model = KEPT(fg_layer, fg_layer_decoder(&made, &init, &s));
        ck_assert_int_eq(fg_layer_parameter_count(model), 12 - tied);
        check_layer(model, ids);
    }
}
END_TEST

START_TEST(a_rope_layer_takes_its_offset)
{
    use_tape(ON_INTERP);
    fg_layer *rope = KEPT(fg_layer, fg_layer_rope(&made, FG_ROPE_HALVES, 100, NULL));
    const fg_var x = input(F64(SHAPE(1, 4), 1, 1, 0, 0));
    ASSERT_HOLDS(value_of(fg_layer_forward(rope, x)), 1, 1, 0, 0);
    ASSERT_VALUES(value_of(fg_layer_apply(rope, 2, VARS(x, fg_var_number(tape, 3)))),
                  VALUES(cos(3), cos(0.3), sin(3), sin(0.3)), 1e-15);

    rope = KEPT(fg_layer, fg_layer_rope(&made, FG_ROPE_HALVES, 100, &(fg_rope_scaling){2}));
    ASSERT_VALUES(value_of(fg_layer_apply(rope, 2, VARS(x, fg_var_number(tape, 6)))),
                  VALUES(cos(3), cos(0.3), sin(3), sin(0.3)), 1e-15);
    ASSERT_REFUSED(fg_layer_apply(rope, 2, VARS(x, fg_var_number(tape, 0.5))), FG_ERR_ARGUMENT,
                   "whole number");
}
END_TEST

START_TEST(padding_on_the_left_changes_nothing)
{
    use_tape(_i);
    fg_layer *model = tiny(FG_F32, tiny_settings());
    const fg_var plain =
        fg_layer_forward(model, input(tensor_of(FG_I32, SHAPE(3), VALUES(5, 6, 7))));
    const fg_var inputs[] = {input(tensor_of(FG_I32, SHAPE(5), VALUES(1, 2, 5, 6, 7))),
                             input(tensor_of(FG_BOOL, SHAPE(5), VALUES(0, 0, 1, 1, 1)))};
    ASSERT_VALUES(value_of(fg_var_slice(fg_layer_apply(model, 2, inputs), 0, 2, 3)),
                  values_of(value_of(plain)), 1e-5);
}
END_TEST

static int allocations_left;

static bool fail_one(size_t bytes)
{
    (void)bytes;
    return allocations_left-- != 0;
}

START_TEST(any_allocation_of_a_new_model_may_fail)
{
    const fg_decoder_settings s = FG_DECODER_INIT(3, 2, 1, 1);
    fg_layer *model = NULL;
    int failures = 0;
    use_tape(ON_INTERP);
    fg_initializer init = {device, FG_F32};
    KEPT(fg_layer, fg_layer_decoder(&made, &init, &s));
    for (; !model; failures++) {
        allocations_left = failures;
        fg_allocation_gate = fail_one;
        const fg_status status = fg_layer_decoder(&model, &init, &s);
        fg_allocation_gate = NULL;
        ck_assert_int_eq(status, model ? FG_OK : FG_ERR_NOMEM);
    }
    ck_assert_int_gt(failures, 50);
    fg_layer_free(model);
}
END_TEST

#define ASSERT_SETTING_REFUSED(member, value, status, text)                                        \
    do {                                                                                           \
        fg_decoder_settings changed = tiny_settings();                                             \
        fg_layer *none;                                                                            \
        changed.member = (value);                                                                  \
        ASSERT_FAILS(make_tiny(&none, device, FG_F32, &changed), status, text);                    \
    } while (0)

START_TEST(bad_settings_and_tokens_are_refused)
{
    use_tape(ON_INTERP);
    ASSERT_SETTING_REFUSED(kv_heads, 3, FG_ERR_SHAPE, "3 key heads do not divide 4");
    ASSERT_SETTING_REFUSED(head_size, 0, FG_ERR_SHAPE, "even head size");
    ASSERT_SETTING_REFUSED(vocabulary, 0, FG_ERR_ARGUMENT, "vocabulary is 0");
    ASSERT_SETTING_REFUSED(blocks, 1025, FG_ERR_LIMIT, "blocks is 1025");
    ASSERT_SETTING_REFUSED(rope_scaling.low_turns, 4, FG_ERR_ARGUMENT, "low turns");
    ASSERT_SETTING_REFUSED(activations, FG_I32, FG_ERR_ARGUMENT, "activations");

    fg_layer *model = tiny(FG_F32, tiny_settings());
    ASSERT_REFUSED(fg_layer_forward(model, input(tensor_of(FG_I32, SHAPE(2), VALUES(1, 19)))),
                   FG_ERR_INDEX, "vocabulary");
    ASSERT_REFUSED(fg_layer_forward(model, input(F32(SHAPE(1), 1))), FG_ERR_SHAPE, "integers");
    ASSERT_REFUSED(fg_layer_forward(model, input(tensor_of(FG_I32, SCALAR, NULL))), FG_ERR_SHAPE,
                   "[batch, tokens]");
    ASSERT_REFUSED(tiny_loss(tape, fg_layer_child(model, "model")), FG_ERR_ARGUMENT,
                   "fg_layer_decoder()");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, the_loss_and_gradients_are_those_of_transformers);
    add_device_test(tests, bf16_activations_come_close);
    add_device_test(tests, every_layer_passes_the_checker);
    add_device_test(tests, padding_on_the_left_changes_nothing);
    tcase_add_test(tests, a_rope_layer_takes_its_offset);
    tcase_add_test(tests, any_allocation_of_a_new_model_may_fail);
    tcase_add_test(tests, bad_settings_and_tokens_are_refused);
}
