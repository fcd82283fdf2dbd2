/* What the operations compute, and what they refuse. */
#include "tests/autograd/rig.h"

#include <string.h>

#define ASSERT_GIVES(var, ...) ASSERT_VALUES(value_of(var), VALUES(__VA_ARGS__), 1e-14)

START_TEST(elementwise_operations_match_their_formulas)
{
    use_tape(_i);
    const fg_var x = input(F64(SHAPE(2), -1, 2)), y = input(F64(SHAPE(2, 1), 4, 8));
    ASSERT_GIVES(fg_var_add(x, y), 3, 6, 7, 10);
    ASSERT_GIVES(fg_var_sub(x, y), -5, -2, -9, -6);
    ASSERT_GIVES(fg_var_mul(x, y), -4, 8, -8, 16);
    ASSERT_GIVES(fg_var_div(y, x), -4, 2, -8, 4);
    ASSERT_GIVES(fg_var_scale(x, 3), -3, 6);
    ASSERT_GIVES(fg_var_relu(x), 0, 2);
    ASSERT_GIVES(fg_var_tanh(x), tanh(-1), tanh(2));
    ASSERT_GIVES(fg_var_gelu(x), -erfc(M_SQRT1_2) / 2, erfc(-M_SQRT2));
    ASSERT_GIVES(fg_var_silu(x), -1 / (1 + M_E), 2 / (1 + exp(-2)));
    ASSERT_GIVES(fg_var_swiglu(x, fg_var_number(tape, 3)), -3 / (1 + M_E), 6 / (1 + exp(-2)));
}
END_TEST

START_TEST(row_operations_and_losses_match_their_formulas)
{
    use_tape(_i);
    const fg_var x = input(F64(SHAPE(2, 2), 3, 4, 0, 0)), gain = input(F64(SHAPE(2), 2, 3));
    ASSERT_GIVES(fg_var_add_bias(x, gain), 5, 7, 2, 3);
    ASSERT_GIVES(fg_var_rms_norm(x, gain, 3.5), 1.5, 3, 0, 0);
    ASSERT_GIVES(fg_var_layer_norm(x, gain, gain, 0.75), 1, 4.5, 2, 3);
    ASSERT_GIVES(fg_var_softmax(x), 1 / (1 + M_E), M_E / (1 + M_E), 0.5, 0.5);
    ASSERT_GIVES(fg_var_log_softmax(x), -log1p(M_E), 1 - log1p(M_E), -M_LN2, -M_LN2);
    ASSERT_GIVES(fg_var_mse(x, fg_var_transpose(x, 0, 1)), 8);

    const fg_var labels = input(tensor_of(FG_U8, SHAPE(2), VALUES(0, 1)));
    const fg_var one_ignored = input(tensor_of(FG_I32, SHAPE(2), VALUES(FG_IGNORED_LABEL, 1)));
    ASSERT_GIVES(fg_var_cross_entropy(x, labels), (log1p(M_E) + M_LN2) / 2);
    ASSERT_GIVES(fg_var_cross_entropy(x, one_ignored), M_LN2);
    ASSERT_GIVES(fg_var_embedding(x, input(tensor_of(FG_I64, SHAPE(3), VALUES(1, 0, 0)))), 0, 0, 3,
                 4, 3, 4);
}
END_TEST

START_TEST(rope_turns_its_pairs_accurately_far_into_a_sequence)
{
    use_tape(_i);
    const fg_var x = input(F32(SHAPE(1, 4), 1, 0, 0, 2));
    const double fast = 1000001, slow = fast / 100;
    ASSERT_VALUES(value_of(fg_var_rope(x, FG_ROPE_HALVES, 1e4, 1000001, NULL)),
                  VALUES(cos(fast), -2 * sin(slow), sin(fast), 2 * cos(slow)), 1e-6);
    ASSERT_VALUES(value_of(fg_var_rope(x, FG_ROPE_INTERLEAVED, 1e4, 1000001, NULL)),
                  VALUES(cos(fast), sin(fast), -2 * sin(slow), 2 * cos(slow)), 1e-6);
}
END_TEST

START_TEST(shapes_change_by_views_where_they_can)
{
    use_tape(_i);
    fg_tensor *m = F64(SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
    const fg_var x = input(m), flipped = fg_var_transpose(x, 0, -1);
    const fg_var tall = fg_var_reshape(x, 3, (int64_t[]){-1, 1, 2});
    ASSERT_SHAPE(value_of(tall), 3, 1, 2);
    ck_assert_ptr_eq(fg_tensor_data(value_of(tall)), fg_tensor_data(m));
    ck_assert_int_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 0);

    ASSERT_GIVES(fg_var_reshape(flipped, 1, (int64_t[]){6}), 1, 4, 2, 5, 3, 6);
    ASSERT_GIVES(fg_var_concatenate(2, VARS(fg_var_slice(x, 1, 2, 1), x), -1), 3, 1, 2, 3, 6, 4, 5,
                 6);
    ASSERT_GIVES(fg_var_reduce(FG_MAX, flipped, 1, (int[]){0}, false), 3, 6);
    ASSERT_SHAPE(value_of(fg_var_reduce(FG_SUM, x, 1, (int[]){1}, true)), 2, 1);
    ASSERT_GIVES(fg_var_mean(x), 3.5);
    ASSERT_GIVES(fg_var_matmul(x, flipped), 14, 32, 32, 77);
}
END_TEST

START_TEST(ties_share_the_slope_of_a_maximum)
{
    use_tape(_i);
    fg_tensor *x = F64(SHAPE(2, 3), 1, 7, 7, -INFINITY, -INFINITY, -INFINITY);
    const fg_var top = fg_var_reduce(FG_MAX, parameter(x), 1, (int[]){1}, false);
    ASSERT_OK(fg_backward_from(top, F64(SHAPE(2), 3, 5)));
    ASSERT_HOLDS(fg_gradient(x), 0, 1.5, 1.5, 0, 0, 0);
}
END_TEST

START_TEST(types_widen_and_gradients_keep_their_parameters)
{
    use_tape(_i);
    fg_tensor *half = tensor_of(FG_F16, SHAPE(2), VALUES(1, 2)), *wide = F32(SHAPE(2), 3, 4);
    const fg_var h = parameter(half), w = parameter(wide),
                 product = fg_var_mul(h, fg_var_cast(w, FG_BF16));
    ck_assert_int_eq(fg_tensor_dtype(value_of(product)), FG_F32);
    ck_assert_int_eq(fg_tensor_dtype(value_of(fg_var_scale(h, 2))), FG_F16);
    ck_assert_int_eq(fg_tensor_dtype(value_of(fg_var_add_bias(h, w))), FG_F16);
    ASSERT_OK(fg_backward(fg_var_sum(product)));
    ck_assert_int_eq(fg_tensor_dtype(fg_gradient(half)), FG_F16);
    ASSERT_HOLDS(fg_gradient(half), 3, 4);
    ASSERT_HOLDS(fg_gradient(wide), 1, 2);
}
END_TEST

START_TEST(an_empty_batch_gives_zero_gradients)
{
    use_tape(_i);
    fg_tensor *weight = random_tensor(FG_F64, SHAPE(2, 3)), *bias = random_tensor(FG_F64, SHAPE(2));
    const fg_var x = input(tensor_of(FG_F64, SHAPE(0, 3), NULL));
    const fg_var y = fg_var_linear(x, parameter(weight), parameter(bias));
    ASSERT_OK(fg_backward(fg_var_mean(fg_var_reshape(fg_var_relu(y), 1, (int64_t[]){0}))));
    ASSERT_HOLDS(fg_gradient(weight), 0, 0, 0, 0, 0, 0);
    ASSERT_HOLDS(fg_gradient(bias), 0, 0);
}
END_TEST

static double *dropped_on(int which, int64_t count)
{
    use_tape(which);
    fg_tape_seed(tape, 7);
    const fg_var x = input(view_of(F32(SHAPE(1), 3), 0, SHAPE(count), (int64_t[]){0}));
    return values_of(
        value_of(fg_var_concatenate(2, VARS(fg_var_dropout(x, 0.25), fg_var_dropout(x, 0.25)), 0)));
}

START_TEST(dropout_draws_new_masks_that_are_the_same_on_every_device)
{
    enum { N = 1000 };
    static double want[2 * N];
    memcpy(want, dropped_on(ON_INTERP, N), sizeof want);
    clear_tape_rig();
    ck_assert_mem_eq(dropped_on(_i, N), want, sizeof want);
    int zeros = 0, repeated = 0;
    for (int i = 0; i < N; i++) {
        ck_assert(want[i] == 0 || want[i] == 4);
        zeros += want[i] == 0;
        repeated += want[i] == 0 && want[N + i] == 0;
    }
    ck_assert(zeros > 200 && zeros < 300 && repeated > 35 && repeated < 90);

    ck_assert(fg_tape_set_training(tape, false));
    ASSERT_GIVES(fg_var_dropout(input(F64(SHAPE(2), 1, 2)), 0.99), 1, 2);
}
END_TEST

#define M(...) input(tensor_of(FG_F32, SHAPE(__VA_ARGS__), NULL))

START_TEST(bad_operands_are_refused_by_name)
{
    use_tape(ON_INTERP);
    ASSERT_REFUSED(fg_var_add(M(2), M(3)), FG_ERR_SHAPE, "fg.add: ");
    ASSERT_REFUSED(fg_var_matmul(M(2, 3), M(2, 3)), FG_ERR_SHAPE, "[2, 3]");
    ASSERT_REFUSED(fg_var_linear(M(2, 3), M(3, 2), FG_NO_VAR), FG_ERR_SHAPE, "[out, in]");
    ASSERT_REFUSED(fg_var_add_bias(M(2, 2), M(2, 1)), FG_ERR_SHAPE, "as long as the last axis");
    ASSERT_REFUSED(fg_var_mse(M(4, 1), M(4)), FG_ERR_SHAPE, "must have one shape");
    ASSERT_REFUSED(fg_var_cross_entropy(M(4, 3), M(4)), FG_ERR_SHAPE, "integer label");
    ASSERT_REFUSED(fg_var_embedding(M(4, 3), M(4)), FG_ERR_SHAPE, "a matrix and integers");
    ASSERT_REFUSED(fg_var_reshape(M(4, 3), 2, (int64_t[]){5, -1}), FG_ERR_SHAPE, "[5, -1]");
    ASSERT_REFUSED(fg_var_slice(M(4, 3), 1, 2, 2), FG_ERR_SHAPE, "outside axis 1");
    ASSERT_REFUSED(fg_var_concatenate(2, VARS(M(2, 3), M(3, 2)), 0), FG_ERR_SHAPE, "part 1");
    ASSERT_REFUSED(fg_var_rope(M(2, 3), FG_ROPE_HALVES, 10, 0, NULL), FG_ERR_SHAPE, "even size");
    ASSERT_REFUSED(fg_var_dropout(M(2), 1.5), FG_ERR_ARGUMENT, "1.5");
    ASSERT_REFUSED(fg_var_reduce(FG_SUM, M(2), 1, (int[]){3}, false), FG_ERR_ARGUMENT, "axis");
    ASSERT_REFUSED(fg_var_map(NULL, 1, VARS(M(2))), FG_ERR_ARGUMENT, "NULL");
    ASSERT_REFUSED(fg_var_mul(M(2), FG_NO_VAR), FG_ERR_ARGUMENT, "input 1");
    ASSERT_REFUSED(fg_var_cast(M(2), (fg_dtype)77), FG_ERR_ARGUMENT, "77");
    ASSERT_REFUSED(fg_var_cross_entropy(M(1, 3), input(tensor_of(FG_I32, SHAPE(1), VALUES(3)))),
                   FG_ERR_INDEX, "the label of row 0 is 3");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, elementwise_operations_match_their_formulas);
    add_device_test(tests, row_operations_and_losses_match_their_formulas);
    add_device_test(tests, rope_turns_its_pairs_accurately_far_into_a_sequence);
    add_device_test(tests, shapes_change_by_views_where_they_can);
    add_device_test(tests, ties_share_the_slope_of_a_maximum);
    add_device_test(tests, types_widen_and_gradients_keep_their_parameters);
    add_device_test(tests, an_empty_batch_gives_zero_gradients);
    add_device_test(tests, dropout_draws_new_masks_that_are_the_same_on_every_device);
    tcase_add_test(tests, bad_operands_are_refused_by_name);
}
