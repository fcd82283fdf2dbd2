/* Every operation against finite differences. */
#include "tests/autograd/rig.h"

typedef struct example {
    const char *name;
    fg_var (*compute)(const fg_var *x);
    shape shapes[4]; /* of the parameters */
    int count;
} example;

static fg_function *wave, *cosine_loss, *polar, *gated, *biased_score;
static fg_tensor *labels, *tokens, *key_mask;

static fg_expr wave_of(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_sin(in[0]), fg_exp(in[1]));
}

static fg_expr cosine_of(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_row_sum(fg_mul(in[0], in[1])), fg_rsqrt(fg_row_sum(fg_square(in[0]))));
}

static void polar_of(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr x = fg_at(in[0], 0), y = fg_at(in[0], 1);
    out[0] = fg_hypot(x, y);
    out[1] = fg_pack(2, (fg_expr[]){fg_mul(x, y), fg_atan2(y, x)});
}

static fg_expr gate_of(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_gelu(fg_add(in[0], in[1])), in[2]);
}

static fg_expr score_of(const fg_expr *in, void *user)
{
    (void)user;
    return fg_tanh(fg_add(in[FG_SCORE], in[FG_SCORE_INPUTS]));
}

static fg_var both_outputs(const fg_var *x)
{
    fg_var out[2];
    fg_var_map_many(polar, 1, x, 2, out);
    return fg_var_mul(fg_var_transpose(out[1], 0, 1), out[0]);
}

static fg_var masked_attention(const fg_var *x)
{
    fg_scoring scoring = FG_SCORING_INIT;
    scoring.causal = true;
    scoring.key_mask = key_mask;
    return fg_var_attention(fg_var_transpose(x[0], 0, 1), fg_var_transpose(x[1], 0, 1),
                            fg_var_transpose(x[2], 0, 1), &scoring, NULL);
}

static fg_var attention_with_bias(const fg_var *x)
{
    fg_scoring scoring = FG_SCORING_INIT;
    scoring.f = biased_score;
    scoring.n_inputs = 1;
    return fg_var_attention(x[0], x[0], x[1], &scoring, &x[2]);
}

static fg_var diamond(const fg_var *x)
{
    const fg_var h = fg_var_tanh(x[0]), sum = fg_var_add(h, h);
    return fg_var_add(fg_var_mul(fg_var_add(sum, x[0]), h), fg_var_add(x[0], x[0]));
}

#define AXES(...) COUNT(((int[]){__VA_ARGS__})), ((int[]){__VA_ARGS__})
#define S(...)                                                                                     \
    {                                                                                              \
        COUNT(((int64_t[]){__VA_ARGS__})),                                                         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* clang-format off */
#define EXAMPLES(X) \
    X(add, 2, fg_var_add(x[0], x[1]), S(2, 3), S(2, 3)) \
    X(add_broadcast, 2, fg_var_add(x[0], x[1]), S(2, 1), S(3)) \
    X(add_bias, 2, fg_var_add_bias(x[0], x[1]), S(2, 3), S(3)) \
    X(sub, 2, fg_var_sub(x[0], x[1]), S(2, 3), {0}) \
    X(mul, 2, fg_var_mul(x[0], x[1]), S(2, 3), S(2, 3)) \
    X(divide, 2, fg_var_div(x[0], x[1]), S(3), S(3)) \
    X(scale, 1, fg_var_scale(x[0], -2.5), S(3)) \
    X(relu, 1, fg_var_relu(x[0]), S(5)) \
    X(hyperbolic_tangent, 1, fg_var_tanh(x[0]), S(3)) \
    X(gelu, 1, fg_var_gelu(x[0]), S(3)) \
    X(silu, 1, fg_var_silu(x[0]), S(3)) \
    X(swiglu, 2, fg_var_swiglu(x[0], x[1]), S(3), S(3)) \
    X(dropout, 1, fg_var_dropout(x[0], 0.4), S(2, 5)) \
    X(softmax, 1, fg_var_softmax(x[0]), S(2, 3)) \
    X(log_softmax, 1, fg_var_log_softmax(fg_var_transpose(x[0], 0, 1)), S(2, 3)) \
    X(layer_norm, 3, fg_var_layer_norm(x[0], x[1], x[2], 1e-3), S(2, 2, 3), S(3), S(3)) \
    X(bare_layer_norm, 1, fg_var_layer_norm(x[0], FG_NO_VAR, FG_NO_VAR, 1e-3), S(4)) \
    X(rms_norm, 2, fg_var_rms_norm(x[0], x[1], 1e-3), S(2, 3), S(3)) \
    X(narrow_rms_norm, 2, fg_var_rms_norm(x[0], x[1], 0.5), S(3, 1), S(1)) \
    X(embedding, 1, fg_var_embedding(x[0], input(tokens)), S(4, 3)) \
    X(narrow_embedding, 1, fg_var_embedding(x[0], input(tokens)), S(4, 1)) \
    X(transposed_embedding, 1, fg_var_embedding(fg_var_transpose(x[0], 0, 1), input(tokens)), S(2, 4)) \
    X(matmul, 2, fg_var_matmul(x[0], x[1]), S(2, 2, 3), S(3, 2)) \
    X(dot, 1, fg_var_matmul(x[0], x[0]), S(3)) \
    X(linear, 3, fg_var_linear(x[0], x[1], x[2]), S(2, 3), S(2, 3), S(2)) \
    X(epilogue, 4, fg_var_linear_then(x[0], x[1], gated, 2, &x[2]), S(2, 3), S(2, 3), S(2), S(2, 2)) \
    X(attention, 3, masked_attention(x), S(3, 2, 2), S(3, 1, 2), S(3, 1, 2)) \
    X(score_input, 3, attention_with_bias(x), S(2, 2), S(2, 1), S(2, 2)) \
    X(rope_halves, 1, fg_var_rope(x[0], FG_ROPE_HALVES, 100, 3, NULL), S(2, 4)) \
    X(rope_pairs, 1, fg_var_rope(fg_var_transpose(x[0], 0, 1), FG_ROPE_INTERLEAVED, 100, 1, NULL), S(2, 2, 4)) \
    X(sum, 1, fg_var_sum(x[0]), S(2, 3)) \
    X(mean, 1, fg_var_reduce(FG_MEAN, x[0], AXES(0, -1), true), S(2, 2, 3)) \
    X(maximum, 1, fg_var_reduce(FG_MAX, x[0], AXES(0), false), S(3, 2)) \
    X(minimum, 1, fg_var_reduce(FG_MIN, x[0], AXES(1), true), S(2, 3)) \
    X(reshape, 1, fg_var_reshape(x[0], 2, (int64_t[]){-1, 2}), S(2, 3)) \
    X(reshape_by_copy, 1, fg_var_reshape(fg_var_transpose(x[0], 0, 1), 1, (int64_t[]){6}), S(2, 3)) \
    X(slice, 1, fg_var_slice(x[0], -1, 1, 2), S(2, 4)) \
    X(concatenate, 2, fg_var_concatenate(3, VARS(x[0], x[1], x[0]), 1), S(2, 1), S(2, 2)) \
    X(mse, 2, fg_var_mse(x[0], x[1]), S(2, 3), S(2, 3)) \
    X(cross_entropy, 1, fg_var_cross_entropy(x[0], input(labels)), S(3, 3)) \
    X(map, 2, fg_var_map(wave, 2, x), S(2, 3), S(3)) \
    X(row_map, 2, fg_var_map(cosine_loss, 2, x), S(2, 3), S(3)) \
    X(map_many, 1, both_outputs(x), S(3, 2)) \
    X(loss, 2, fg_var_tanh(fg_var_loss(wave, FG_MEAN, 2, x)), S(2, 3), S(3)) \
    X(used_twice, 1, diamond(x), S(3))
/* clang-format on */

#define DEFINE(name, count, result, ...)                                                           \
    static fg_var compute_##name(const fg_var *x)                                                  \
    {                                                                                              \
        return result;                                                                             \
    }
#define ROW(name, count, result, ...) {#name, compute_##name, {__VA_ARGS__}, count},

EXAMPLES(DEFINE)
static const example examples[] = {EXAMPLES(ROW)};

typedef struct subject {
    const example *example;
    fg_tensor *parameters[4];
} subject;

static fg_var forward(fg_tape *own, void *user)
{
    const subject *s = user;
    fg_var x[4];
    tape = own;
    for (int i = 0; i < s->example->count; i++)
        x[i] = parameter(s->parameters[i]);
    return s->example->compute(x);
}

START_TEST(every_operation_passes_the_checker)
{
    use_tape(_i);
    wave = traced(wave_of, 2, NULL);
    cosine_loss = traced(cosine_of, 2, NULL);
    polar = traced_many(polar_of, 1, 2, NULL);
    gated = traced(gate_of, 3, NULL);
    biased_score = traced(score_of, FG_SCORE_INPUTS + 1, NULL);
    labels = tensor_of(FG_I64, SHAPE(3), VALUES(2, FG_IGNORED_LABEL, 0));
    tokens = tensor_of(FG_I32, SHAPE(2, 2), VALUES(3, 0, 3, 1));
    key_mask = tensor_of(FG_BOOL, SHAPE(3), VALUES(1, 0, 1));

    for (const example *e = examples; e < examples + COUNT(examples); e++) {
        if (!is_sampled_on(_i, e - examples, 3))
            continue;
        subject s = {e};
        for (int i = 0; i < e->count; i++)
            s.parameters[i] = random_tensor(FG_F64, e->shapes[i]);
        const fg_status status = fg_check_backward(forward, &s, e->count, s.parameters, 1e-6, NULL);
        ck_assert_msg(status == FG_OK, "%s: %s", e->name, fg_last_error());
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, every_operation_passes_the_checker);
}
