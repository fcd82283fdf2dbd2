/* The chunked loss, against the same loss on whole logits. */
#include "src/runtime/device/device.h"
#include "tests/autograd/rig.h"

enum { WIDTH = 5, CLASSES = 19 };

static fg_expr weighted_cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr logits = fg_add(in[0], in[2]), label = in[1], is_used = fg_ne(label, -100);
    return fg_weighted(fg_sub(fg_row_logsumexp(logits), fg_row_pick(logits, label)),
                       fg_where(is_used, fg_take(in[3], label), 0));
}

/* Its inputs are a teacher's logits, a temperature, and a weight for a row or for several. */
static fg_expr distillation(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr z = fg_mul(in[0], in[2]), p = fg_exp(fg_sub(in[1], fg_row_logsumexp(in[1])));
    return fg_mul(fg_row_sum(fg_mul(p, fg_sub(fg_row_logsumexp(z), z))), in[3]);
}

typedef struct trial {
    fg_function *f;
    fg_tensor *x, *weight, *inputs[3];
    bool is_differentiated[3];
    double tolerance;
} trial;

static shape rows_of(const trial *t)
{
    shape rows = shape_of(t->x);
    rows.rank--;
    return rows;
}

static fg_var leaf(fg_tensor *t, bool is_differentiated)
{
    fg_gradient_clear(t);
    return is_differentiated ? parameter(t) : input(t);
}

/* Leaves the gradients with the tensors. */
static fg_tensor *on_whole_logits(const trial *t, fg_reduction reduction, fg_tensor *cotangent)
{
    fg_tape_reset(tape);
    const fg_var x = fg_var_cast(leaf(t->x, true), FG_F64);
    fg_var all[4] = {fg_var_linear(x, leaf(t->weight, true), FG_NO_VAR)};
    for (int i = 0; i < 3; i++)
        all[1 + i] = leaf(t->inputs[i], t->is_differentiated[i]);
    const fg_var loss =
        reduction == FG_PER_ITEM ? fg_var_map(t->f, 4, all) : fg_var_loss(t->f, reduction, 4, all);
    ASSERT_OK(fg_backward_from(loss, cotangent ? cotangent : F64(SCALAR, 1)));
    return value_of(loss);
}

static void compare(const trial *t, fg_reduction reduction, fg_tensor *cotangent)
{
    static const int64_t chunks[] = {1, 2, 7, 0};
    const fg_tensor *want = on_whole_logits(t, reduction, cotangent);
    for (int c = 0; c < COUNT(chunks); c++) {
        describe_case("reduction %d, chunks of %d", (int)reduction, (int)chunks[c]);
        const fg_row_loss row_loss = {sizeof row_loss, t->f, 3, t->inputs, chunks[c]};
        fg_tensor *loss = blank(fg_tensor_dtype(t->inputs[1]), shape_of(want)), *grads[3];
        fg_tensor *grad_x = blank_like(t->x), *grad_weight = blank_like(t->weight);
        for (int i = 0; i < 3; i++)
            grads[i] = t->is_differentiated[i] ? blank_like(t->inputs[i]) : NULL;
        if (cotangent) {
            ASSERT_OK(fg_linear_loss_vjp(t->x, t->weight, &row_loss, cotangent, grad_x, grad_weight,
                                         grads, NULL));
        } else {
            ASSERT_OK(fg_linear_loss(t->x, t->weight, &row_loss, reduction, loss, grad_x,
                                     grad_weight, grads, NULL));
            ASSERT_VALUES(loss, values_of(want), t->tolerance);
        }
        ASSERT_VALUES(grad_x, values_of(fg_gradient(t->x)), t->tolerance);
        ASSERT_VALUES(grad_weight, values_of(fg_gradient(t->weight)), t->tolerance);
        for (int i = 0; i < 3; i++) {
            if (grads[i])
                ASSERT_VALUES(grads[i], values_of(fg_gradient(t->inputs[i])), t->tolerance);
        }
    }
}

static void compare_all(const trial *t)
{
    compare(t, FG_MEAN, NULL);
    compare(t, FG_SUM, NULL);
    compare(t, FG_PER_ITEM, NULL);
    compare(t, FG_PER_ITEM, random_tensor(fg_tensor_dtype(t->inputs[1]), rows_of(t)));
}

static trial classification(fg_dtype dtype, fg_tensor *x, fg_tensor *labels, double tolerance)
{
    const fg_dtype real = dtype == FG_F64 ? FG_F64 : FG_F32;
    return (trial){traced(weighted_cross_entropy, 4, NULL),
                   x,
                   random_tensor(dtype, SHAPE(CLASSES, WIDTH)),
                   {labels, random_tensor(real, SHAPE(CLASSES)),
                    tensor_of(real, SHAPE(CLASSES), random_values(CLASSES, 1, 2))},
                   {false, true, false},
                   tolerance};
}

START_TEST(cross_entropy_is_the_same_in_any_chunks)
{
    use_tape(_i);
    fg_tensor *labels =
        tensor_of(FG_I32, SHAPE(3, 3), VALUES(-100, -100, -100, 0, 18, 4, 4, -100, 7));
    fg_tensor *strided = view_of(random_tensor(FG_F64, SHAPE(WIDTH, 3, 3)), 0, SHAPE(3, 3, WIDTH),
                                 (int64_t[]){1, 3, 9});
    const trial t = classification(FG_F64, strided, labels, 1e-13);
    compare_all(&t);
}
END_TEST

START_TEST(class_weights_have_a_gradient_in_any_chunks)
{
    use_tape(_i);
    trial t = classification(FG_F64, random_tensor(FG_F64, SHAPE(5, WIDTH)),
                             tensor_of(FG_I32, SHAPE(5), VALUES(3, -100, 0, 18, 3)), 1e-13);
    t.is_differentiated[2] = true;
    compare(&t, FG_MEAN, NULL);
    ck_assert_double_ne(values_of(fg_gradient(t.inputs[2]))[3], 0);
}
END_TEST

START_TEST(narrow_factors_sum_their_gradients_in_f32)
{
    use_tape(_i);
    const trial t = classification(FG_BF16, random_tensor(FG_BF16, SHAPE(9, WIDTH)),
                                   random_indices(FG_I32, SHAPE(9), CLASSES), 0x1p-7);
    compare(&t, FG_MEAN, NULL);
}
END_TEST

START_TEST(inputs_of_every_shape_follow_their_rows)
{
    const shape weights[] = {SHAPE(2, 3), SHAPE(2, 1), SHAPE(1, 3), SHAPE(1, 3, 1)};
    const shape teachers[] = {SHAPE(2, 3, CLASSES), SHAPE(3, CLASSES), SHAPE(2, 1, CLASSES),
                              SHAPE(CLASSES)};
    use_tape(_i);
    for (int i = 0; i < (_i == ON_INTERP ? COUNT(weights) : 1); i++) {
        const trial t = {traced(distillation, 4, NULL),
                         random_tensor(FG_F64, SHAPE(2, 3, WIDTH)),
                         random_tensor(FG_F64, SHAPE(CLASSES, WIDTH)),
                         {random_tensor(FG_F64, teachers[i]), F64(SCALAR, 0.5),
                          random_tensor(FG_F64, weights[i])},
                         {true, true, true},
                         1e-13};
        compare(&t, FG_MEAN, NULL);
        compare(&t, FG_PER_ITEM, random_tensor(FG_F64, SHAPE(2, 3)));
    }
}
END_TEST

START_TEST(one_row_none_and_only_ignored_ones_work)
{
    use_tape(ON_INTERP);
    fg_tensor *labels[] = {tensor_of(FG_I64, SCALAR, VALUES(3)),
                           tensor_of(FG_I32, SHAPE(2, 0), NULL),
                           tensor_of(FG_I32, SHAPE(2), VALUES(-100, -100))};
    for (int i = 0; i < COUNT(labels); i++) {
        shape x = shape_of(labels[i]);
        x.extents[x.rank++] = WIDTH;
        const trial t = classification(FG_F64, random_tensor(FG_F64, x), labels[i], 1e-13);
        compare_all(&t);
    }
}
END_TEST

/* A preference loss: the first sequence's log-probability against the second's. */
static fg_var preference(fg_tape *own, void *user)
{
    fg_tensor *const *t = user;
    const fg_var x = fg_var_parameter(own, t[0]), weight = fg_var_parameter(own, t[1]);
    const fg_var labels = fg_var_input(own, t[2]);
    const fg_var rows = fg_var_linear_cross_entropy(x, weight, labels, FG_PER_ITEM);
    const fg_var sums = fg_var_reduce(FG_SUM, rows, 1, (int[]){1}, false);
    const fg_var margin = fg_var_sub(fg_var_slice(sums, 0, 0, 1), fg_var_slice(sums, 0, 1, 1));
    return fg_var_add(fg_var_tanh(fg_var_scale(margin, 0.1)),
                      fg_var_linear_cross_entropy(x, weight, labels, FG_MEAN));
}

START_TEST(both_forms_pass_the_checker_on_a_tape)
{
    use_tape(_i);
    fg_tensor *t[] = {random_tensor(FG_F64, SHAPE(2, 2, 2)), random_tensor(FG_F64, SHAPE(3, 2)),
                      tensor_of(FG_I32, SHAPE(2, 2), VALUES(0, 2, -100, 1))};
    ASSERT_OK(fg_check_backward(preference, t, 2, t, 1e-6, NULL));
}
END_TEST

START_TEST(the_logits_are_never_whole_and_a_repeat_allocates_nothing)
{
    enum { ROWS = 1000, MANY = 30000 };
    use_tape(ON_CPU);
    fg_tensor *x = random_tensor(FG_F32, SHAPE(ROWS, 2)),
              *weight = tensor_of(FG_F32, SHAPE(MANY, 2), NULL);
    fg_tensor *labels = random_indices(FG_I32, SHAPE(ROWS), MANY);
    for (int step = 0; step < 3; step++) {
        double value;
        fg_tape_reset(tape);
        forbid_allocations(step == 2);
        const fg_var loss =
            fg_var_linear_cross_entropy(parameter(x), parameter(weight), input(labels), FG_MEAN);
        ASSERT_OK(fg_backward(loss));
        ASSERT_OK(fg_var_read(loss, &value));
        forbid_allocations(false);
        ASSERT_CLOSE(value, log(MANY), 1e-6);
    }
    ck_assert_uint_lt(fg_tape_bytes(tape) + device->compound_scratch.bytes,
                      sizeof(float) * ROWS * MANY * 2 / 5);
}
END_TEST

static fg_expr by_position(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_sum(fg_mul(in[0], fg_index(in[0])));
}

static fg_expr over_rows(const fg_expr *in, void *user)
{
    (void)user;
    return fg_div(fg_row_sum(in[0]), fg_length(in[1], 0));
}

START_TEST(bad_calls_are_refused)
{
    use_tape(ON_INTERP);
    trial t = classification(FG_F32, random_tensor(FG_F32, SHAPE(3, WIDTH)),
                             tensor_of(FG_I32, SHAPE(3), VALUES(0, 1, CLASSES)), 0);
    fg_row_loss r = {sizeof r, t.f, 3, t.inputs, 2};
    fg_tensor *loss = F32(SCALAR, 7);
#define CALL(x, grad_x) fg_linear_loss(x, t.weight, &r, FG_MEAN, loss, grad_x, NULL, NULL, NULL)
    ASSERT_FAILS(CALL(t.x, NULL), FG_ERR_INDEX, "from the row at [2]");
    ASSERT_FAILS(CALL(t.x, t.x), FG_ERR_OVERLAP, "grad_x overlaps x");
    ASSERT_FAILS(CALL(t.x, blank_like(t.weight)), FG_ERR_SHAPE, "grad_x has shape [19, 5]");
    ASSERT_FAILS(CALL(random_tensor(FG_F32, SHAPE(3, 4)), NULL), FG_ERR_SHAPE, "[..., in]");
    ASSERT_FAILS(CALL(random_tensor(FG_F32, SHAPE(2, WIDTH)), NULL), FG_ERR_SHAPE,
                 "does not broadcast");
    ASSERT_FAILS(CALL(random_tensor(FG_F32, SHAPE(1, WIDTH)), NULL), FG_ERR_SHAPE, "widen");
    r = (fg_row_loss)FG_ROW_LOSS_INIT(traced(by_position, 1, NULL), 0, NULL);
    ASSERT_FAILS(CALL(t.x, NULL), FG_ERR_ARGUMENT, "fg_index()");
    const fg_row_loss plain = r;
    r = (fg_row_loss)FG_ROW_LOSS_INIT(traced(over_rows, 2, NULL), 1, &t.x);
    ASSERT_FAILS(CALL(t.x, NULL), FG_ERR_ARGUMENT, "fg_length()");
    r = plain;
    r.f = parse("x^2");
    ASSERT_FAILS(CALL(t.x, NULL), FG_ERR_ARGUMENT, "fg_row_sum()");
    fg_function_free((fg_function *)r.f);
    ASSERT_HOLDS(loss, 7);
    ASSERT_REFUSED(fg_var_linear_cross_entropy(input(t.x), input(t.weight),
                                               input(tensor_of(FG_I32, SHAPE(1), NULL)), FG_MEAN),
                   FG_ERR_SHAPE, "one integer label");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, cross_entropy_is_the_same_in_any_chunks);
    add_device_test(tests, class_weights_have_a_gradient_in_any_chunks);
    add_device_test(tests, narrow_factors_sum_their_gradients_in_f32);
    add_device_test(tests, inputs_of_every_shape_follow_their_rows);
    add_device_test(tests, both_forms_pass_the_checker_on_a_tape);
    tcase_add_test(tests, one_row_none_and_only_ignored_ones_work);
    tcase_add_test(tests, the_logits_are_never_whole_and_a_repeat_allocates_nothing);
    tcase_add_test(tests, bad_calls_are_refused);
}
