/* What matmul and softmax refuse, and what they say. */
#include "tests/kernels/arrays.h"

#define F32(...) tensor_of(FG_F32, SHAPE(__VA_ARGS__), NULL)

START_TEST(shapes_that_do_not_fit_are_named)
{
    use_device(_i, 1);
    fg_tensor *a = F32(2, 3), *b = F32(3, 4), *c = F32(2, 4), *scalar = blank(FG_F32, SCALAR);
    ASSERT_FAILS(fg_matmul(a, F32(5, 4), NULL, c, NULL), FG_ERR_SHAPE,
                 "a has shape [2, 3] and b has shape [5, 4], but the inner sizes");
    ASSERT_FAILS(fg_matmul(F32(2, 1), b, NULL, c, NULL), FG_ERR_SHAPE, "inner sizes");
    ASSERT_FAILS(fg_matmul(a, F32(2), NULL, F32(2), NULL), FG_ERR_SHAPE, "b has shape [2]");
    ASSERT_FAILS(fg_matmul(F32(5, 2, 3), F32(6, 3, 4), NULL, F32(5, 2, 4), NULL), FG_ERR_SHAPE,
                 "[5, 2, 3] and b has shape [6, 3, 4]");
    ASSERT_FAILS(fg_matmul(scalar, b, NULL, c, NULL), FG_ERR_SHAPE, "at least one axis");
    ASSERT_FAILS(fg_matmul(a, b, NULL, F32(4, 2), NULL), FG_ERR_SHAPE,
                 "output has shape [4, 2], but must have the shape [2, 4]");
    ASSERT_FAILS(fg_matmul(a, b, NULL, F32(7, 2, 4), NULL), FG_ERR_SHAPE, "[7, 2, 4]");
    ASSERT_FAILS(fg_matmul_vjp(a, b, NULL, F32(4), F32(2, 3), NULL, NULL, NULL), FG_ERR_SHAPE,
                 "cotangent has shape [4]");
    ASSERT_FAILS(fg_matmul_vjp(a, b, NULL, c, F32(3, 2), NULL, NULL, NULL), FG_ERR_SHAPE,
                 "grad_a has shape [3, 2]");
    ASSERT_FAILS(fg_matmul_vjp(a, b, NULL, c, NULL, F32(4), NULL, NULL), FG_ERR_SHAPE,
                 "grad_b has shape [4]");

    ASSERT_FAILS(fg_softmax(a, c, NULL), FG_ERR_SHAPE,
                 "output has shape [2, 4], but must have the shape [2, 3]");
    ASSERT_FAILS(fg_log_softmax(scalar, scalar, NULL), FG_ERR_SHAPE, "needs an axis");
    ASSERT_FAILS(fg_softmax_vjp(a, F32(3), a, NULL), FG_ERR_SHAPE, "cotangent has shape [3]");
    ASSERT_FAILS(fg_log_softmax_vjp(a, a, c, NULL), FG_ERR_SHAPE, "grad has shape [2, 4]");
}
END_TEST

START_TEST(only_floating_tensors_of_one_device_are_taken)
{
    use_device(_i, 2);
    fg_tensor *foreign = F32(2, 2), *number;
    use_device(_i, 2);
    fg_tensor *x = F32(2, 2), *y = F32(2, 2), *whole = tensor_of(FG_I32, SHAPE(2, 2), NULL);
    ASSERT_OK(fg_tensor_number(&number, 1));
    keep(number);
    ASSERT_FAILS(fg_matmul(x, whole, NULL, y, NULL), FG_ERR_ARGUMENT, "b of shape [2, 2] is i32");
    ASSERT_FAILS(fg_matmul(x, x, NULL, whole, NULL), FG_ERR_ARGUMENT, "output of shape [2, 2]");
    ASSERT_FAILS(fg_softmax(tensor_of(FG_U8, SHAPE(2, 2), NULL), y, NULL), FG_ERR_ARGUMENT,
                 "input of shape [2, 2] is u8");
    ASSERT_FAILS(fg_matmul(number, x, NULL, y, NULL), FG_ERR_ARGUMENT, "a is a number");
    ASSERT_FAILS(fg_matmul(x, foreign, NULL, y, NULL), FG_ERR_DEVICE, "one device");
    ASSERT_FAILS(fg_softmax(x, foreign, NULL), FG_ERR_DEVICE, "one device");
}
END_TEST

START_TEST(what_is_missing_is_named)
{
    use_device(_i, 3);
    fg_tensor *x = F32(2, 2), *y = F32(2, 2);
    fg_call *call = (fg_call *)x;
    ASSERT_FAILS(fg_matmul(NULL, x, NULL, y, NULL), FG_ERR_ARGUMENT, "a is NULL");
    ASSERT_FAILS(fg_matmul(x, x, NULL, NULL, NULL), FG_ERR_ARGUMENT, "output is NULL");
    ASSERT_FAILS(fg_matmul_vjp(x, x, NULL, NULL, y, NULL, NULL, NULL), FG_ERR_ARGUMENT,
                 "cotangent is NULL");
    ASSERT_FAILS(fg_matmul_vjp(x, x, NULL, y, NULL, NULL, NULL, NULL), FG_ERR_ARGUMENT, "nothing");
    ASSERT_FAILS(fg_matmul(x, x, NULL, y, &(fg_options){0}), FG_ERR_ARGUMENT, "FG_OPTIONS_INIT");
    ASSERT_FAILS(fg_softmax(x, y, &(fg_options){0}), FG_ERR_ARGUMENT, "FG_OPTIONS_INIT");
    ASSERT_FAILS(fg_softmax_vjp(x, NULL, y, NULL), FG_ERR_ARGUMENT, "cotangent is NULL");
    ASSERT_FAILS(fg_prepare_softmax(NULL, x, y, NULL), FG_ERR_ARGUMENT, "NULL");
    ASSERT_FAILS(fg_prepare_matmul(&call, x, NULL, NULL, y, NULL), FG_ERR_ARGUMENT, "b is NULL");
    ck_assert_ptr_null(call);
}
END_TEST

static fg_expr plus_input(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[0], in[1]);
}

START_TEST(outputs_need_memory_of_their_own)
{
    use_device(_i, 4);
    fg_tensor *x = F32(2, 2), *y = F32(2, 2), *z = F32(2, 2), *room = F32(6);
    fg_tensor *early = view_of(room, 0, SHAPE(2, 2), NULL),
              *late = view_of(room, 2, SHAPE(2, 2), NULL);
    fg_tensor *folded = view_of(room, 0, SHAPE(2, 2), (int64_t[]){0, 1});
    ASSERT_FAILS(fg_matmul(x, y, NULL, x, NULL), FG_ERR_OVERLAP, "output overlaps a");
    ASSERT_FAILS(fg_matmul(x, early, NULL, late, NULL), FG_ERR_OVERLAP, "output overlaps b");
    ASSERT_FAILS(fg_matmul(x, y, NULL, folded, NULL), FG_ERR_OVERLAP, "each other");
    ASSERT_FAILS(fg_matmul_vjp(x, y, NULL, z, z, NULL, NULL, NULL), FG_ERR_OVERLAP, "cotangent");
    ASSERT_FAILS(fg_matmul_vjp(x, y, NULL, z, early, late, NULL, NULL), FG_ERR_OVERLAP, "grad_b");
    ASSERT_FAILS(fg_softmax(early, late, NULL), FG_ERR_OVERLAP, "output overlaps input");
    ASSERT_FAILS(fg_softmax(x, view_of(x, 0, SHAPE(2, 2), (int64_t[]){1, 2}), NULL), FG_ERR_OVERLAP,
                 "exactly");
    ASSERT_FAILS(fg_softmax_vjp(x, early, late, NULL), FG_ERR_OVERLAP, "grad overlaps cotangent");

    fg_epilogue e = {sizeof e, traced(plus_input, 2, NULL), 1, &early};
    ASSERT_FAILS(fg_matmul(x, y, &e, late, NULL), FG_ERR_OVERLAP, "output overlaps inputs[0]");
    ASSERT_FAILS(fg_matmul_vjp(x, y, &e, z, NULL, NULL, &x, NULL), FG_ERR_OVERLAP, "grads[0]");
    e.product = z;
    ASSERT_FAILS(fg_matmul(x, y, &e, z, NULL), FG_ERR_OVERLAP, "product");
}
END_TEST

static fg_expr less_row_mean(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(in[0], fg_row_mean(in[0]));
}

static fg_expr first_component(const fg_expr *in, void *user)
{
    (void)user;
    return fg_at(in[0], 0);
}

static fg_expr halved_in_a_loop(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    fg_loop (t, 3, 1, &x)
        x = fg_mul(x, 0.5);
    return x;
}

static fg_expr over_length(const fg_expr *in, void *user)
{
    (void)user;
    return fg_div(in[0], fg_length(in[1], -1));
}

static void two_values(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    out[0] = out[1] = in[0];
}

START_TEST(an_epilogue_must_fit_a_tile)
{
    use_device(_i, 5);
    fg_tensor *a = F32(2, 3), *b = F32(3, 4), *c = F32(2, 4);
    const fg_function *sum = traced(plus_input, 2, NULL);
    const uint32_t size = sizeof(fg_epilogue);
    const struct {
        fg_epilogue epilogue;
        fg_status status;
        const char *text;
    } cases[] = {
        {{0}, FG_ERR_ARGUMENT, "FG_EPILOGUE_INIT"},
        {{size, sum}, FG_ERR_ARGUMENT, "has 2 inputs"},
        {{size, sum, 1}, FG_ERR_ARGUMENT, "inputs is NULL"},
        {{size, sum, 1, LIST(NULL)}, FG_ERR_ARGUMENT, "inputs[0] is NULL"},
        {{size, NULL, 1, &a}, FG_ERR_ARGUMENT, "no epilogue"},
        {{size, sum, FG_MAX_SPLICED_INPUTS + 1, &a}, FG_ERR_LIMIT, "16"},
        {{size, sum, 1, LIST(F32(3))}, FG_ERR_SHAPE, "inputs[0] has shape [3]"},
        {{size, sum, 1, LIST(F32(5, 2, 4))}, FG_ERR_SHAPE, "[5, 2, 4]"},
        {{size, sum, 1, LIST(F32(4)), F32(4, 2)}, FG_ERR_SHAPE, "product has shape [4, 2]"},
        {{size, traced(less_row_mean, 1, NULL)}, FG_ERR_ARGUMENT, "row operations"},
        {{size, traced(first_component, 1, NULL)}, FG_ERR_ARGUMENT, "fg_at()"},
        {{size, traced(halved_in_a_loop, 1, NULL)}, FG_ERR_ARGUMENT, "cannot have loops"},
        {{size, traced(over_length, 2, NULL), 1, LIST(F32(4))}, FG_ERR_ARGUMENT, "fg_length()"},
        {{size, traced_many(two_values, 1, 2, NULL)}, FG_ERR_ARGUMENT, "one value"},
    };
    fg_tensor *output = random_tensor(FG_F32, SHAPE(2, 4)), *output_before = copy_of(output);
    fg_tensor *grad = random_tensor(FG_F32, SHAPE(2, 3)), *grad_before = copy_of(grad);
    for (int i = 0; i < COUNT(cases); i++) {
        const fg_epilogue *e = &cases[i].epilogue;
        ASSERT_FAILS(fg_matmul(a, b, e, output, NULL), cases[i].status, cases[i].text);
        ASSERT_FAILS(fg_matmul_vjp(a, b, e, c, grad, NULL, NULL, NULL), cases[i].status,
                     cases[i].text);
    }
    const fg_epilogue bias = {size, sum, 1, LIST(F32(4))};
    ASSERT_FAILS(fg_matmul_vjp(a, b, &bias, c, grad, NULL, LIST(F32(3)), NULL), FG_ERR_SHAPE,
                 "grads[0] has shape [3]");
    ASSERT_SAME(output, output_before);
    ASSERT_SAME(grad, grad_before);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, shapes_that_do_not_fit_are_named);
    add_device_test(tests, only_floating_tensors_of_one_device_are_taken);
    add_device_test(tests, what_is_missing_is_named);
    add_device_test(tests, outputs_need_memory_of_their_own);
    add_device_test(tests, an_epilogue_must_fit_a_tile);
}
