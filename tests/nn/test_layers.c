#include "tests/autograd/rig.h"

static fg_initializer init;

static void use_layers(int which, fg_dtype dtype)
{
    use_tape(which);
    init = (fg_initializer){device, dtype, 5};
}

static fg_layer *linear(int64_t n_in, int64_t n_out)
{
    return MAKE(fg_layer, fg_layer_linear(&made, &init, n_in, n_out, true));
}

static fg_layer *sequence(int count, fg_layer *const *layers)
{
    return KEPT(fg_layer, fg_layer_sequential(&made, count, layers));
}

/* LAYERS() names its arguments twice, but runs them once. */
#define SEQUENCE(...) sequence(LAYERS(__VA_ARGS__))

START_TEST(a_linear_layer_takes_one_sample_or_a_batch)
{
    use_layers(_i, FG_F32);
    fg_tensor *weight = F32(SHAPE(3, 2), 1, 0, 0, 1, 1, 1);
    fg_layer *plain = KEPT(fg_layer, fg_layer_linear_from(&made, weight, NULL));
    fg_tensor *y = value_of(fg_layer_forward(plain, input(F32(SHAPE(2), 3, 4))));
    ASSERT_SHAPE(y, 3);
    ASSERT_HOLDS(y, 3, 4, 7);

    fg_layer *biased =
        KEPT(fg_layer, fg_layer_linear_from(&made, weight, F32(SHAPE(3), 10, 20, 30)));
    y = value_of(
        fg_layer_forward(biased, input(tensor_of(FG_BF16, SHAPE(2, 2), VALUES(3, 4, 1, 0)))));
    ck_assert_int_eq(fg_tensor_dtype(y), FG_BF16);
    ASSERT_HOLDS(y, 13, 24, 37, 11, 20, 31);
}
END_TEST

START_TEST(layer_norm_gives_mean_0_and_deviation_1)
{
    use_layers(_i, FG_F32);
    fg_layer *norm = KEPT(fg_layer, fg_layer_layer_norm(&made, &init, 4, 1e-5));
    const double unit = 1 / sqrt(1.25 + 1e-5);
    ASSERT_VALUES(value_of(fg_layer_forward(norm, input(F32(SHAPE(4), 1, 2, 3, 4)))),
                  VALUES(-1.5 * unit, -0.5 * unit, 0.5 * unit, 1.5 * unit), 1e-6);
}
END_TEST

static void assert_moments(const fg_tensor *t, double variance, double kurtosis)
{
    const double *values = values_of(t), n = (double)fg_tensor_size(t);
    double moments[5] = {0};
    for (int64_t i = 0; i < fg_tensor_size(t); i++) {
        for (int k = 1; k < COUNT(moments); k++)
            moments[k] += pow(values[i], k) / n;
    }
    ck_assert_double_lt(fabs(moments[1]), 4 * sqrt(variance / n));
    ASSERT_CLOSE(moments[2], variance, 0.07);
    ASSERT_CLOSE(moments[4] / (variance * variance), kurtosis, 0.15);
}

START_TEST(initial_weights_are_seeded_and_have_their_variance)
{
    use_layers(_i, FG_F32);
    fg_layer *two = SEQUENCE(linear(50, 100), linear(50, 100));
    fg_tensor *first = fg_layer_parameter(two, "0.weight");
    assert_moments(first, 2.0 / 50, 1.8);
    ck_assert(values_of(first)[0] != values_of(fg_layer_parameter(two, "1.weight"))[0]);
    assert_moments(
        keep(MAKE(fg_tensor, fg_initialize_normal(&made, &init, 1, (int64_t[]){5000}, 3))), 9, 3);

    init = (fg_initializer){open_device(ON_INTERP), FG_F32, 5};
    ASSERT_SAME(first, fg_layer_parameter(keep_fg_layer(linear(50, 100)), "weight"));
    fg_device_close(init.device);
}
END_TEST

static fg_expr snake(const fg_expr *in, void *user)
{
    (void)user;
    return fg_fma(in[1], fg_square(fg_sin(in[0])), in[0]);
}

static fg_expr centred(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(in[0], fg_row_mean(in[0]));
}

static fg_expr iterated(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (t, 3, 1, &x)
        x = fg_sin(x);
    return x;
}

static fg_layer *snake_layer(shape s)
{
    return MAKE(fg_layer, fg_layer_traced(&made, snake, NULL, 1, (const char *[]){"height"},
                                          LIST(random_tensor(FG_F64, s))));
}

START_TEST(an_activation_runs_in_the_epilogue_where_it_can)
{
    use_layers(_i, FG_F64);
    const struct {
        fg_layer *layer;
        int launches;
    } cases[] = {{MAKE(fg_layer, fg_layer_relu(&made)), 1},
                 {snake_layer(SHAPE(3)), 1},
                 {snake_layer(SHAPE(2, 1, 3)), 2},
                 {MAKE(fg_layer, fg_layer_traced(&made, iterated, NULL, 0, NULL, NULL)), 2},
                 {MAKE(fg_layer, fg_layer_traced(&made, centred, NULL, 0, NULL, NULL)), 2}};
    const fg_var x = input(random_tensor(FG_F64, SHAPE(2, 4)));
    for (int i = 0; i < COUNT(cases); i++) {
        fg_layer *first =
            MAKE(fg_layer, fg_layer_linear_from(&made, random_tensor(FG_F64, SHAPE(3, 4)),
                                                random_tensor(FG_F64, SHAPE(3))));
        const fg_var apart = fg_layer_forward(cases[i].layer, fg_layer_forward(first, x));
        fg_layer *both = SEQUENCE(first, cases[i].layer);
        const uint64_t before = fg_device_counter(device, FG_COUNTER_LAUNCHES);
        const fg_var together = fg_layer_forward(both, x);
        ck_assert_int_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES) - before,
                         cases[i].launches);
        ASSERT_VALUES(value_of(together), values_of(value_of(apart)), 1e-14);
    }
}
END_TEST

typedef struct subject {
    fg_layer *layer;
    fg_tensor *tensors[24], *mask; /* the input, then the parameters */
} subject;

static fg_var run_subject(fg_tape *own, void *user)
{
    const subject *s = user;
    return fg_layer_apply(s->layer, 2,
                          VARS(fg_var_parameter(own, s->tensors[0]), fg_var_input(own, s->mask)));
}

static void check_layer(fg_layer *layer, shape x)
{
    subject s = {layer, {random_tensor(FG_F64, x)}, tensor_of(FG_BOOL, SHAPE(3), VALUES(1, 1, 0))};
    for (int i = 0; i < fg_layer_parameter_count(layer); i++) {
        fg_tensor *t = s.tensors[1 + i] = fg_layer_parameters(layer)[i];
        ASSERT_OK(fg_tensor_write(t, random_values(fg_tensor_size(t), -1, 1), fg_tensor_bytes(t)));
    }
    ASSERT_OK(fg_check_backward(run_subject, &s, 1 + fg_layer_parameter_count(layer), s.tensors,
                                1e-6, NULL));
}

START_TEST(every_layer_passes_the_checker)
{
    use_layers(_i, FG_F64);
    check_layer(SEQUENCE(linear(2, 3), MAKE(fg_layer, fg_layer_relu(&made)), linear(3, 2),
                         MAKE(fg_layer, fg_layer_tanh(&made)), MAKE(fg_layer, fg_layer_gelu(&made)),
                         MAKE(fg_layer, fg_layer_linear(&made, &init, 2, 3, false)),
                         snake_layer(SHAPE(3)),
                         MAKE(fg_layer, fg_layer_layer_norm(&made, &init, 3, 0.1)),
                         MAKE(fg_layer, fg_layer_dropout(&made, 0.3))),
                SHAPE(2, 2));

    /* Each element takes four runs, which are slow on the stand-in. */
    fg_transformer_settings settings = FG_TRANSFORMER_INIT(_i == ON_CUDA ? 2 : 4, 2);
    check_layer(KEPT(fg_layer, fg_layer_attention(&made, &init, &settings)),
                SHAPE(3, settings.width));
    settings.causal = true;
    settings.hidden = 2;
    settings.dropout = 0.2;
    settings.epsilon = 0.1;
    check_layer(KEPT(fg_layer, fg_layer_transformer_block(&made, &init, &settings)),
                SHAPE(1, 3, settings.width));
}
END_TEST

START_TEST(attention_ignores_padding_and_the_future)
{
    use_layers(_i, FG_F64);
    fg_transformer_settings settings = FG_TRANSFORMER_INIT(4, 2);
    for (int i = 0; i < 2; i++, settings.causal = true) {
        fg_layer *block =
            SEQUENCE(MAKE(fg_layer, fg_layer_transformer_block(&made, &init, &settings)));
        const fg_var x = input(random_tensor(FG_F64, SHAPE(3, 4)));
        const fg_var mask = input(tensor_of(FG_BOOL, SHAPE(3), VALUES(1, 1, 0)));
        const fg_var whole = fg_layer_apply(block, settings.causal ? 1 : 2, VARS(x, mask));
        const fg_var start = fg_layer_forward(block, fg_var_slice(x, 0, 0, 2));
        ASSERT_VALUES(value_of(start), values_of(value_of(whole)), 1e-13);
    }
}
END_TEST

static fg_var gated_residual(fg_layer *layer, int n_inputs, const fg_var *inputs, void *user)
{
    (void)user;
    const fg_var inner = fg_layer_apply(fg_layer_child(layer, "body"), n_inputs, inputs);
    return fg_var_add(inputs[0], fg_var_mul(inner, fg_layer_var(layer, inputs[0].tape, "gate")));
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

START_TEST(a_users_layer_names_ties_and_freezes_its_parameters)
{
    use_layers(ON_INTERP, FG_F64);
    int ends = 0;
    fg_tensor *weight = F64(SHAPE(1, 1), 3), *gate = F64(SCALAR, 2);
    fg_layer *own = MAKE(fg_layer, fg_layer_create(&made, gated_residual, &ends, count_call));
    ASSERT_OK(fg_layer_add_parameter(own, "gate", gate));
    ASSERT_OK(
        fg_layer_add_child(own, "body", MAKE(fg_layer, fg_layer_linear_from(&made, weight, NULL))));
    fg_layer *twin = MAKE(fg_layer, fg_layer_linear_from(&made, weight, NULL));
    fg_layer *model = MAKE(fg_layer, fg_layer_sequential(&made, LAYERS(own, twin)));

    ck_assert_int_eq(fg_layer_parameter_count(model), 2);
    ck_assert_str_eq(fg_layer_parameter_name(model, 0), "0.gate");
    ck_assert_str_eq(fg_layer_parameter_name(model, 1), "0.body.weight");
    ck_assert_ptr_null(fg_layer_parameter_name(model, 2));
    ck_assert_ptr_eq(fg_layer_parameter(model, "1.weight"), weight);
    ck_assert_ptr_eq(fg_layer_child(model, "0.body"), fg_layer_child(own, "body"));
    ck_assert_ptr_null(fg_layer_child(model, "0.bod"));

    /* The result is w (1 + gate w). */
    ASSERT_OK(fg_backward(fg_layer_forward(model, input(F64(SHAPE(1), 1)))));
    ASSERT_HOLDS(fg_gradient(weight), 13);
    ASSERT_HOLDS(fg_gradient(gate), 9);
    fg_layer_freeze(own, true);
    ASSERT_OK(fg_backward(fg_layer_forward(model, input(F64(SHAPE(1), 1)))));
    ASSERT_HOLDS(fg_gradient(weight), 13 + 7);
    ASSERT_HOLDS(fg_gradient(gate), 9);

    ASSERT_FAILS(fg_layer_add_parameter(own, "late", gate), FG_ERR_ARGUMENT, "already a child");
    fg_layer_free(own);
    ck_assert_int_eq(ends, 0);
    fg_layer_free(model);
    ck_assert_int_eq(ends, 1);
}
END_TEST

START_TEST(bad_layers_and_inputs_are_refused)
{
    use_layers(ON_INTERP, FG_F32);
    fg_layer *none, *first = keep_fg_layer(linear(2, 3));
    fg_tensor *x = F32(SHAPE(3), 1, 2, 3);
    ASSERT_FAILS(fg_layer_linear(&none, &init, 0, 3, true), FG_ERR_SHAPE, "from 0 to 3");
    ASSERT_FAILS(fg_layer_linear_from(&none, x, NULL), FG_ERR_SHAPE, "[out, in]");
    ASSERT_FAILS(
        fg_layer_attention(&none, &init, &(fg_transformer_settings)FG_TRANSFORMER_INIT(10, 4)),
        FG_ERR_SHAPE, "4 heads do not divide");
    ASSERT_FAILS(fg_layer_add_parameter(first, "a.b", x), FG_ERR_ARGUMENT, "dot");
    ASSERT_FAILS(fg_layer_add_parameter(first, "bias", x), FG_ERR_ARGUMENT, "already has");
    ASSERT_FAILS(fg_layer_sequential(&none, LAYERS(first, first)), FG_ERR_ARGUMENT, "has a place");
    ck_assert_ptr_null(none);

    ASSERT_REFUSED(fg_layer_forward(first, input(x)), FG_ERR_SHAPE,
                   "x has shape [3] and the weight [3, 2]");
    ASSERT_REFUSED(fg_layer_var(first, tape, "gain"), FG_ERR_ARGUMENT, "no parameter 'gain'");
    ASSERT_REFUSED(fg_layer_forward(NULL, input(x)), FG_ERR_ARGUMENT, "NULL");
}
END_TEST

START_TEST(a_linear_layer_takes_integers_and_a_traced_one_keeps_its_type)
{
    use_layers(_i, FG_F64);
    fg_layer *layer = KEPT(fg_layer, fg_layer_linear_from(&made, F32(SHAPE(1, 2), 0.5, 2), NULL));
    const fg_var y = fg_layer_forward(layer, input(tensor_of(FG_U8, SHAPE(2), VALUES(255, 1))));
    ASSERT_HOLDS(value_of(y), 129.5);
    const fg_var z = fg_layer_forward(keep_fg_layer(snake_layer(SHAPE(1))), y);
    ck_assert_int_eq(fg_tensor_dtype(value_of(z)), FG_F32);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, a_linear_layer_takes_one_sample_or_a_batch);
    add_device_test(tests, layer_norm_gives_mean_0_and_deviation_1);
    add_device_test(tests, initial_weights_are_seeded_and_have_their_variance);
    add_device_test(tests, an_activation_runs_in_the_epilogue_where_it_can);
    add_device_test(tests, every_layer_passes_the_checker);
    add_device_test(tests, attention_ignores_padding_and_the_future);
    tcase_add_test(tests, a_users_layer_names_ties_and_freezes_its_parameters);
    tcase_add_test(tests, bad_layers_and_inputs_are_refused);
    add_device_test(tests, a_linear_layer_takes_integers_and_a_traced_one_keeps_its_type);
}
