/* Attention refuses bad arguments by name and with their shapes, and writes nothing. */
#include "tests/kernels/attention_rig.h"

static trial sound_trial(int device)
{
    use_device(device, 1);
    return set_up((flavour){FG_F32, FG_F32, FG_F32, 8, 3}, (scene){2, 6, 2, 5, 7});
}

static void assert_is_blank(const fg_tensor *tensor)
{
    const double *values = tensor ? values_of(tensor) : NULL;
    for (int64_t i = 0; values && i < fg_tensor_size(tensor); i++) {
        if (!isnan(values[i]))
            ck_abort_msg("a refused call wrote %g", values[i]);
    }
}

/* With one member of the sound trial `t` changed. */
#define ASSERT_REFUSED_BY(run, member, value, status, text)                                        \
    do {                                                                                           \
        trial changed = t;                                                                         \
        changed.member = value;                                                                    \
        ASSERT_FAILS(run(&changed), status, text);                                                 \
        assert_is_blank(t.output);                                                                 \
        assert_is_blank(t.grad_k);                                                                 \
    } while (0)

#define ASSERT_REFUSED(...)                                                                        \
    do {                                                                                           \
        ASSERT_REFUSED_BY(run_forward, __VA_ARGS__);                                               \
        ASSERT_REFUSED_BY(run_backward, __VA_ARGS__);                                              \
    } while (0)

#define FLOATS(...) blank(FG_F32, SHAPE(__VA_ARGS__))

START_TEST(operands_must_fit_each_other)
{
    const trial t = sound_trial(_i);
    ASSERT_REFUSED(k, FLOATS(2, 2, 7, 9), FG_ERR_SHAPE,
                   "[2, 6, 5, 8], [2, 2, 7, 9] and [2, 2, 7, 3], but the head sizes");
    ASSERT_REFUSED(q, FLOATS(2, 5, 5, 8), FG_ERR_SHAPE,
                   "[2, 5, 5, 8], [2, 2, 7, 8] and [2, 2, 7, 3], but the heads of k and v must");
    ASSERT_REFUSED(q, FLOATS(2, 1, 5, 8), FG_ERR_SHAPE, "must divide");
    ASSERT_REFUSED(v, FLOATS(2, 2, 6, 3), FG_ERR_SHAPE, "[2, 2, 6, 3], but k and v must");
    ASSERT_REFUSED(v, FLOATS(2, 3, 7, 3), FG_ERR_SHAPE, "[2, 3, 7, 3], but k and v must");
    ASSERT_REFUSED(k, FLOATS(1, 2, 7, 8), FG_ERR_SHAPE, "the batch sizes");
    ASSERT_REFUSED(q, FLOATS(6, 5, 8), FG_ERR_SHAPE, "[6, 5, 8]");
    ASSERT_REFUSED(q, FLOATS(8), FG_ERR_SHAPE, "[batch, heads, tokens, size]");
}
END_TEST

START_TEST(results_must_have_the_right_shapes)
{
    const trial t = sound_trial(_i);
    ASSERT_REFUSED(output, FLOATS(2, 6, 5, 8), FG_ERR_SHAPE,
                   "output has shape [2, 6, 5, 8], but must have the shape [2, 6, 5, 3]");
    ASSERT_REFUSED(statistics, FLOATS(2, 6, 5), FG_ERR_SHAPE, "the shape [2, 6, 5, 2]");
    ASSERT_REFUSED_BY(run_backward, cotangent, FLOATS(6, 5, 3), FG_ERR_SHAPE,
                      "cotangent has shape");
    ASSERT_REFUSED_BY(run_backward, grad_q, blank_like(t.k), FG_ERR_SHAPE, "grad_q has shape");
    ASSERT_REFUSED_BY(run_backward, grad_k, FLOATS(2, 6, 7, 8), FG_ERR_SHAPE, "grad_k has shape");
    ASSERT_REFUSED_BY(run_backward, grad_v, blank_like(t.k), FG_ERR_SHAPE, "grad_v has shape");
}
END_TEST

START_TEST(tensors_must_be_there_apart_and_of_floating_types)
{
    const trial t = sound_trial(_i);
    ASSERT_REFUSED(v, NULL, FG_ERR_ARGUMENT, "v is NULL");
    ASSERT_REFUSED(output, NULL, FG_ERR_ARGUMENT, "output is NULL");
    ASSERT_REFUSED_BY(run_backward, statistics, NULL, FG_ERR_ARGUMENT, "statistics is NULL");
    ASSERT_REFUSED_BY(run_backward, cotangent, NULL, FG_ERR_ARGUMENT, "cotangent is NULL");
    ASSERT_REFUSED(k, tensor_of(FG_I32, shape_of(t.k), NULL), FG_ERR_ARGUMENT,
                   "k of shape [2, 2, 7, 8] is i32");
    ASSERT_REFUSED(statistics, tensor_of(FG_F16, shape_of(t.statistics), NULL), FG_ERR_ARGUMENT,
                   "statistics is f16");
    ASSERT_REFUSED_BY(run_forward, output, view_of(t.q, 0, shape_of(t.output), NULL),
                      FG_ERR_OVERLAP, "output overlaps q");
    ASSERT_REFUSED_BY(run_backward, grad_v, t.v, FG_ERR_OVERLAP, "grad_v overlaps v");
    ASSERT_FAILS(fg_attention_vjp(t.q, t.k, t.v, NULL, t.output, t.statistics, t.cotangent, NULL,
                                  NULL, NULL, NULL, NULL),
                 FG_ERR_ARGUMENT, "nothing to compute");

    use_device(_i, 2);
    ASSERT_REFUSED(k, blank_like(t.k), FG_ERR_DEVICE, "one device handle");
}
END_TEST

START_TEST(sizes_have_limits)
{
    const trial t = sound_trial(_i);
    ASSERT_REFUSED(v, FLOATS(2, 2, 7, FG_MAX_HEAD_SIZE + 1), FG_ERR_LIMIT, "[2, 2, 7, 257]");
    ASSERT_REFUSED(q, view_of(t.q, 0, SHAPE(2, 6, FG_MAX_TOKENS + 1, 8), (int64_t[]){0, 0, 0, 1}),
                   FG_ERR_LIMIT, "[2, 6, 16777217, 8]");
}
END_TEST

START_TEST(the_scoring_must_make_sense)
{
    const trial t = sound_trial(_i);
    ASSERT_REFUSED(scoring.size, 0, FG_ERR_ARGUMENT, "FG_SCORING_INIT");
    ASSERT_REFUSED(scoring.window, -1, FG_ERR_ARGUMENT, "window is negative");
    ASSERT_REFUSED(scoring.scale, NAN, FG_ERR_ARGUMENT, "scale is not finite");
    ASSERT_REFUSED(scoring.key_mask, FLOATS(2, 7), FG_ERR_ARGUMENT, "key_mask is f32");
    ASSERT_REFUSED(scoring.key_mask, tensor_of(FG_BOOL, SHAPE(2, 5), NULL), FG_ERR_SHAPE,
                   "key_mask has shape [2, 5]");
    ASSERT_REFUSED(scoring.key_mask, tensor_of(FG_BOOL, SHAPE(3, 7), NULL), FG_ERR_SHAPE,
                   "key_mask has shape [3, 7]");
    ASSERT_REFUSED(scoring.query_offsets, FLOATS(2), FG_ERR_ARGUMENT, "query_offsets is f32");
    ASSERT_REFUSED(scoring.query_offsets, tensor_of(FG_I32, SHAPE(3), NULL), FG_ERR_SHAPE,
                   "query_offsets has shape [3]");
    ASSERT_REFUSED(scoring.n_inputs, 1, FG_ERR_ARGUMENT, "no score callback");
}
END_TEST

static fg_expr biased(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[FG_SCORE], in[FG_SCORE_INPUTS]);
}

static fg_expr centred(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(in[FG_SCORE], fg_row_mean(in[FG_SCORE]));
}

START_TEST(a_callback_must_fit_its_inputs)
{
    trial t = sound_trial(_i);
    fg_tensor *const own[] = {FLOATS(5, 7), NULL};
    score_with(&t, biased, NULL, own);
    ASSERT_REFUSED(scoring.n_inputs, 0, FG_ERR_ARGUMENT, "has 6 inputs");
    ASSERT_REFUSED(scoring.inputs, NULL, FG_ERR_ARGUMENT, "inputs is NULL");
    ASSERT_REFUSED(scoring.inputs, LIST(NULL), FG_ERR_ARGUMENT, "inputs[0] is NULL");
    ASSERT_REFUSED(scoring.inputs, LIST(FLOATS(7, 5)), FG_ERR_SHAPE, "[7, 5]");
    ASSERT_REFUSED(scoring.f, traced(centred, 6, NULL), FG_ERR_ARGUMENT, "row operations");
    ASSERT_REFUSED_BY(run_backward, own_grads[0], FLOATS(7), FG_ERR_SHAPE, "grads[0]");
}
END_TEST

/* Only an axis of length 1 lets an input try to widen the scores. */
START_TEST(a_callbacks_input_cannot_widen_the_scores)
{
    use_device(_i, 3);
    trial t = set_up((flavour){FG_F32, FG_F32, FG_F32, 8, 3}, (scene){1, 6, 2, 5, 7});
    fg_tensor *const own[] = {FLOATS(5, 7), NULL};
    score_with(&t, biased, NULL, own);
    ASSERT_REFUSED(scoring.inputs, LIST(FLOATS(3, 1, 5, 7)), FG_ERR_SHAPE, "[3, 1, 5, 7]");
}
END_TEST

START_TEST(a_refused_preparation_gives_no_call)
{
    const trial t = sound_trial(_i);
    fg_call *call = (fg_call *)&call;
    ASSERT_FAILS(fg_prepare_attention(&call, t.q, t.v, t.v, NULL, t.output, NULL, NULL),
                 FG_ERR_SHAPE, "head sizes");
    ck_assert_ptr_null(call);
    ASSERT_FAILS(fg_prepare_attention(NULL, t.q, t.k, t.v, NULL, t.output, NULL, NULL),
                 FG_ERR_ARGUMENT, "NULL");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, operands_must_fit_each_other);
    add_device_test(tests, results_must_have_the_right_shapes);
    add_device_test(tests, tensors_must_be_there_apart_and_of_floating_types);
    add_device_test(tests, sizes_have_limits);
    add_device_test(tests, the_scoring_must_make_sense);
    add_device_test(tests, a_callback_must_fit_its_inputs);
    add_device_test(tests, a_callbacks_input_cannot_widen_the_scores);
    add_device_test(tests, a_refused_preparation_gives_no_call);
}
