/* Recording, backward, and the tape's memory. */
#include "tests/autograd/rig.h"

static fg_var square_sum(fg_var x)
{
    return fg_var_sum(fg_var_mul(x, x));
}

START_TEST(gradients_add_up_until_they_are_cleared)
{
    use_tape(_i);
    fg_tensor *w = F32(SHAPE(2), 1, 2);
    ck_assert_ptr_null(fg_gradient(w));
    const fg_var loss = fg_var_add(square_sum(parameter(w)), fg_var_sum(parameter(w)));
    ASSERT_OK(fg_backward(loss));
    ASSERT_HOLDS(fg_gradient(w), 3, 5);
    ASSERT_OK(fg_backward(loss));
    fg_tape_reset(tape);
    ASSERT_HOLDS(fg_gradient(w), 6, 10);
    fg_gradient_clear(w);
    ck_assert_ptr_null(fg_gradient(w));
    ASSERT_OK(fg_backward_from(parameter(w), F32(SHAPE(2), 7, 8)));
    ASSERT_HOLDS(fg_gradient(w), 7, 8);
}
END_TEST

START_TEST(a_reduced_loss_finds_its_gradients_in_the_forward_launch)
{
    use_tape(_i);
    fg_tensor *w = F32(SHAPE(2), 1, 2);
    fg_function *cube = parse("x^3");
    const fg_var loss = fg_var_loss(cube, FG_SUM, 1, VARS(parameter(w)));
    fg_function_free(cube);
    ck_assert_int_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES), 1);

    /* A write that the tape cannot see shows that backward does not read the input again. */
    fg_tensor *hidden =
        keep(MAKE(fg_tensor, fg_tensor_wrap(&made, device, FG_F32, 1, (int64_t[]){2}, NULL,
                                            fg_tensor_data(w))));
    ASSERT_OK(fg_tensor_write(hidden, (float[]){0, 0}, 2 * sizeof(float)));
    ASSERT_OK(fg_backward(fg_var_scale(loss, 10)));
    ASSERT_OK(fg_backward(loss));
    ASSERT_HOLDS(fg_gradient(w), 33, 132);
}
END_TEST

START_TEST(detached_and_unrecorded_values_are_constants)
{
    use_tape(_i);
    fg_tensor *w = F32(SHAPE(2), 1, 2);
    const fg_var x = parameter(w);
    ck_assert(fg_tape_set_gradients(tape, false));
    const fg_var squared = fg_var_mul(x, x);
    const fg_var idle[] = {fg_var_cast(x, FG_F32), fg_var_dropout(x, 0)};
    ASSERT_FAILS(fg_backward(fg_var_sum(squared)), FG_ERR_GRADIENT, "without gradients");
    ck_assert(!fg_tape_set_gradients(tape, true));
    ASSERT_OK(fg_backward(fg_var_sum(fg_var_mul(x, fg_var_add(squared, fg_var_detach(x))))));
    ASSERT_HOLDS(fg_gradient(w), 2, 6);
    ASSERT_FAILS(fg_backward(fg_var_sum(fg_var_add(idle[0], idle[1]))), FG_ERR_GRADIENT,
                 "without gradients");
}
END_TEST

START_TEST(backward_after_an_overwrite_is_refused)
{
    enum { BY_COPY, BY_MAP, BY_PREPARED_CALL, BY_MATMUL, THE_RESULT, N_WAYS };
    use_tape(_i);
    fg_tensor *w = F32(SHAPE(2), 1, 2), *x = F32(SHAPE(2), 3, 4),
              *part = view_of(x, 1, SHAPE(1), NULL);
    fg_function *twice = parse("2*x");
    fg_call *call = MAKE(fg_call, fg_prepare_map(&made, twice, 1, &x, 1, &x, NULL));
    for (int way = 0; way < N_WAYS; way++) {
        fg_tape_reset(tape);
        const fg_var y = fg_var_softmax(fg_var_mul(parameter(w), input(x))), loss = square_sum(y);
        fg_tensor *result = value_of(y);
        ASSERT_OK(way == BY_COPY            ? fg_tensor_write(part, &(float){0}, sizeof(float))
                  : way == BY_MAP           ? fg_map(twice, 1, &part, 1, &part, NULL)
                  : way == BY_PREPARED_CALL ? fg_call_run(call)
                  : way == BY_MATMUL ? fg_matmul(w, F32(SHAPE(2, 2), 1, 2, 3, 4), NULL, x, NULL)
                                     : fg_softmax(w, result, NULL));
        ASSERT_FAILS(fg_backward(loss), FG_ERR_STALE,
                     way == THE_RESULT ? "was overwritten"
                                       : "input 1 of fg.mul, of shape [2], was overwritten");
        ck_assert_ptr_null(fg_gradient(w));
    }
    fg_call_free(call);
    fg_function_free(twice);
}
END_TEST

START_TEST(the_first_error_stays_until_a_reset)
{
    use_tape(ON_INTERP);
    fg_tensor *w = F32(SHAPE(2), 1, 2);
    double value;
    const fg_var early = parameter(w);
    const fg_var loss = fg_var_sum(fg_var_relu(fg_var_add(early, input(F32(SHAPE(3), 1, 2, 3)))));
    fg_tape_fail(tape, FG_ERR_LIMIT, "a later error");
    ASSERT_FAILS(fg_backward(loss), FG_ERR_SHAPE, "fg.add");
    ASSERT_FAILS(fg_var_read(loss, &value), FG_ERR_SHAPE, "fg.add");
    fg_tape_reset(tape);
    ASSERT_OK(fg_var_read(fg_var_sum(parameter(w)), &value));
    ASSERT_CLOSE(value, 3, 0);

    ASSERT_FAILS(fg_backward(parameter(w)), FG_ERR_SHAPE, "not one element");
    ASSERT_FAILS(fg_backward_from(parameter(w), F32(SHAPE(1), 1)), FG_ERR_SHAPE, "cotangent");
    ASSERT_FAILS(fg_backward(FG_NO_VAR), FG_ERR_ARGUMENT, "FG_NO_VAR");
    ASSERT_REFUSED(fg_var_relu(early), FG_ERR_STALE, "was reset");
    ASSERT_REFUSED(parameter(tensor_of(FG_I32, SHAPE(2), NULL)), FG_ERR_ARGUMENT, "i32");
    fg_tape *other = KEPT(fg_tape, fg_tape_create(&made, device, NULL));
    ASSERT_REFUSED(fg_var_add(input(w), fg_var_input(other, w)), FG_ERR_ARGUMENT, "another tape");
}
END_TEST

START_TEST(a_view_of_a_result_outlives_resets_and_the_tape)
{
    use_tape(_i);
    fg_tape *own = MAKE(fg_tape, fg_tape_create(&made, device, NULL));
    fg_tensor *x = F32(SHAPE(2), 1, 2), *views[4];
    for (int i = 0; i < COUNT(views); i++) {
        views[i] = view_of(value_of(fg_var_scale(fg_var_input(own, x), i)), 0, SHAPE(2), NULL);
        fg_tape_reset(own);
    }
    fg_tape_free(own);
    for (int i = 0; i < COUNT(views); i++)
        ASSERT_HOLDS(views[i], i, 2 * i);
}
END_TEST

START_TEST(a_long_chain_reuses_its_gradients_memory)
{
    enum { LENGTH = 20000, BYTES = 256 };
    use_tape(ON_INTERP);
    fg_tensor *w = F64(SHAPE(1), 1);
    fg_var x = parameter(w);
    for (int i = 0; i < LENGTH; i++)
        x = fg_var_scale(x, -1);
    ASSERT_OK(fg_backward(x));
    ASSERT_HOLDS(fg_gradient(w), 1);
    ck_assert_uint_le(fg_tape_bytes(tape), (size_t)(LENGTH + 4) * BYTES);
}
END_TEST

START_TEST(a_value_is_copied_out_and_measured)
{
    use_tape(_i);
    fg_tensor *kept = blank(FG_F64, SHAPE(2, 2));
    const fg_var twice = fg_var_scale(input(F32(SHAPE(2), 1, 2)), 2);
    ASSERT_OK(fg_tensor_copy(kept, value_of(twice)));
    ck_assert_int_eq(fg_var_extent(twice, -1), 2);
    ck_assert_int_eq(fg_var_extent(twice, 1), 0);
    ck_assert_int_eq(fg_var_extent(twice, 0), 0);
    ck_assert_int_ne(fg_tape_status(tape), FG_OK);
    fg_tape_reset(tape);
    ASSERT_HOLDS(kept, 2, 4, 2, 4);

    int64_t large = INT64_MAX - 1;
    fg_tensor *from =
        keep(MAKE(fg_tensor, fg_tensor_create(&made, device, FG_I64, 0, NULL, &large)));
    fg_tensor *to = tensor_of(FG_I64, SCALAR, NULL);
    ASSERT_OK(fg_tensor_copy(to, from));
    ASSERT_OK(fg_tensor_read(to, &large, sizeof large));
    ck_assert_int_eq(large, INT64_MAX - 1);
}
END_TEST

START_TEST(an_empty_table_has_a_gradient)
{
    use_tape(_i);
    fg_tensor *table = tensor_of(FG_F32, SHAPE(3, 0), NULL);
    const fg_var rows =
        fg_var_embedding(parameter(table), input(random_indices(FG_I32, SHAPE(2), 3)));
    ASSERT_OK(fg_backward(fg_var_sum(rows)));
    ASSERT_SHAPE(fg_gradient(table), 3, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, gradients_add_up_until_they_are_cleared);
    add_device_test(tests, a_reduced_loss_finds_its_gradients_in_the_forward_launch);
    add_device_test(tests, detached_and_unrecorded_values_are_constants);
    add_device_test(tests, backward_after_an_overwrite_is_refused);
    tcase_add_test(tests, the_first_error_stays_until_a_reset);
    add_device_test(tests, a_view_of_a_result_outlives_resets_and_the_tape);
    tcase_add_test(tests, a_long_chain_reuses_its_gradients_memory);
    add_device_test(tests, a_value_is_copied_out_and_measured);
    add_device_test(tests, an_empty_table_has_a_gradient);
}
