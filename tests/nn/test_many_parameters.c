/* On CUDA, one launch serves dozens of parameters. That must change no result. */
#include "src/nn/accumulation.h"
#include "tests/autograd/rig.h"
#include "tests/gpusim/control.h"

enum { FEW = 12, MANY = 240 };

static fg_optimizer *optimizer_of(int count, fg_tensor *const *parameters, fg_optimizer_settings s)
{
    return KEPT(fg_optimizer, fg_optimizer_create(&made, count, parameters, &s));
}

static fg_optimizer_settings settings_of(fg_update_rule rule, double momentum)
{
    fg_optimizer_settings s = FG_OPTIMIZER_INIT(rule, 0.125);
    s.momentum = momentum;
    s.weight_decay = 0.25;
    s.decay_matrices_only = true;
    return s;
}

/* Results */

/* With one f64 parameter, all updates are computed in f64. */
static fg_dtype odd_one_out = FG_F16;

/* Each of these compiles kernels of its own, or is an edge of the others'. */
static fg_tensor *awkward_tensor(int i)
{
    switch (i) {
    case 1:
        return random_tensor(FG_F32, SCALAR);
    case 2:
        return random_tensor(FG_F32, SHAPE(0, 3));
    case 3:
    case 50:
        return random_tensor(FG_F32, SHAPE(3, 3001)); /* for several blocks */
    case 4:
        return view_of(random_tensor(FG_F32, SHAPE(40)), 1, SHAPE(37), NULL);
    case 5:
    case 51:
        return view_of(random_tensor(FG_F32, SHAPE(5000)), 0, SHAPE(3, 5, 301),
                       (int64_t[]){5, 1, 16});
    case 6:
        return random_tensor(odd_one_out, SHAPE(9));
    default:
        return random_tensor(i % 8 == 7 ? FG_BF16 : FG_F32, i % 2 ? SHAPE(i + 1) : SHAPE(2, i + 1));
    }
}

enum { AWKWARD = 100 };

static fg_tensor *gradient_for(const fg_tensor *weight, int i, int step)
{
    if (i > 8 && (i + step) % 3 == 0)
        return NULL;
    return i <= 6 ? awkward_tensor(i) : random_tensor(FG_F32, shape_of(weight));
}

START_TEST(a_parameter_moves_as_it_would_alone)
{
    use_tape(_i);
    const fg_optimizer_settings s = settings_of(FG_ADAMW, 0.9);
    fg_tensor *weights[AWKWARD], *copies[AWKWARD], *grads[AWKWARD];
    fg_optimizer *own[AWKWARD];
    for (int i = 0; i < AWKWARD; i++) {
        weights[i] = awkward_tensor(i);
        copies[i] = copy_of(weights[i]);
        own[i] = optimizer_of(1, &copies[i], s);
    }
    fg_optimizer *joint = optimizer_of(AWKWARD, weights, s);
    for (int i = 0; i < AWKWARD; i += 5) {
        ASSERT_OK(fg_optimizer_set_factors(joint, weights[i], 1 + i / 64.0, i));
        ASSERT_OK(fg_optimizer_set_factors(own[i], copies[i], 1 + i / 64.0, i));
    }
    for (int step = 0; step < 3; step++) {
        for (int i = 0; i < AWKWARD; i++) {
            grads[i] = gradient_for(weights[i], i, step);
            ASSERT_OK(grads[i] ? fg_optimizer_apply(own[i], 1, &grads[i]) : FG_OK);
        }
        ASSERT_OK(fg_optimizer_apply(joint, AWKWARD, grads));
    }
    for (int i = 0; i < AWKWARD; i++)
        ASSERT_SAME(weights[i], copies[i]);
}
END_TEST

static void check_clipping(fg_dtype computed_in)
{
    odd_one_out = computed_in;
    fg_optimizer_settings s = settings_of(FG_SGD, 0);
    s.weight_decay = 0;
    s.clip_norm = 100;
    fg_tensor *weights[AWKWARD], *grads[AWKWARD];
    double squares = 0, norm, *want[AWKWARD];
    for (int i = 0; i < AWKWARD; i++) {
        weights[i] = awkward_tensor(i);
        grads[i] = gradient_for(weights[i], i, 0);
        want[i] = values_of(weights[i]);
        squares += grads[i] ? inner_product(grads[i], grads[i]) : 0;
    }
    fg_optimizer *optimizer = optimizer_of(AWKWARD, weights, s);
    ASSERT_OK(fg_optimizer_apply(optimizer, AWKWARD, grads));
    ASSERT_OK(fg_optimizer_read(optimizer, FG_OPTIMIZER_GRADIENT_NORM, &norm));
    ASSERT_CLOSE(norm, sqrt(squares), rounding_of(computed_in));
    ck_assert_double_gt(norm, s.clip_norm);
    for (int i = 0; i < AWKWARD; i++) {
        const double *slopes = grads[i] ? values_of(grads[i]) : NULL;
        const fg_dtype dtype = fg_tensor_dtype(weights[i]);
        for (int64_t k = 0; slopes && k < fg_tensor_size(grads[i]); k++)
            want[i][k] -= s.rate * s.clip_norm / norm * slopes[k];
        ASSERT_VALUES(weights[i], want[i], dtype == FG_BF16 ? 0x1p-8 : rounding_of(dtype));
    }
}

START_TEST(clipping_sees_every_element_and_moves_it)
{
    use_tape(_i);
    check_clipping(FG_F32);
    check_clipping(FG_F64);
}
END_TEST

START_TEST(a_gradient_may_be_another_parameter)
{
    use_tape(_i);
    fg_tensor *both = F32(SHAPE(4), 8, 16, 24, 32);
    fg_tensor *a = view_of(both, 0, SHAPE(2), NULL), *b = view_of(both, 2, SHAPE(2), NULL);
    ASSERT_OK(fg_optimizer_apply(optimizer_of(2, LIST(b, a), settings_of(FG_SGD, 0)), 2,
                                 LIST(a, view_of(both, 2, SHAPE(2), NULL))));
    ASSERT_HOLDS(both, 8 - 23 / 8.0, 16 - 30 / 8.0, 23, 30);
}
END_TEST

START_TEST(a_tape_sees_that_a_step_has_written_its_parameter)
{
    use_tape(_i);
    fg_tensor *weight = F32(SHAPE(2), 1, 2), *slope = F32(SHAPE(2), 1, 1);
    const fg_var x = parameter(weight), loss = fg_var_sum(fg_var_mul(x, x));
    ASSERT_OK(fg_optimizer_apply(optimizer_of(1, &weight, settings_of(FG_SGD, 0)), 1, &slope));
    ASSERT_FAILS(fg_backward(loss), FG_ERR_STALE, "would be wrong");
}
END_TEST

/* Launches */

static gpusim_counts counts(void)
{
    return gpusim_find()->counts();
}

/* Matrices and vectors of two types, of which every fourth is frozen. */
static int64_t launches_of_step(int count, fg_optimizer_settings s)
{
    fg_tensor *weights[MANY];
    for (int i = 0; i < count; i++)
        weights[i] = random_tensor(i % 3 ? FG_F32 : FG_BF16, i % 2 ? SHAPE(i) : SHAPE(3, i + 1));
    fg_optimizer *optimizer = optimizer_of(count, weights, s);
    gpusim_counts before, after;
    for (int step = 0; step < 2; step++) {
        fg_tape_reset(tape);
        fg_var loss = fg_var_cross_entropy(input(F32(SHAPE(1, 2), 0, 1)), /* It checks a label. */
                                           input(tensor_of(FG_I32, SHAPE(1), VALUES(1))));
        for (int i = 0; i < count; i++) {
            if (i % 4 != 3)
                loss = fg_var_add(loss, fg_var_sum(fg_var_cast(parameter(weights[i]), FG_F32)));
        }
        ASSERT_OK(fg_optimizer_backward(optimizer, loss));
        before = counts();
        ASSERT_OK(fg_optimizer_step(optimizer));
        after = counts();
    }
    ck_assert_int_eq(after.synchronizations, before.synchronizations);
    ck_assert_int_eq(after.allocations, before.allocations);
    return after.launches - before.launches;
}

START_TEST(a_step_takes_a_launch_for_dozens_of_parameters)
{
    optimize_cuda_kernels();
    use_tape(ON_CUDA);
    fg_optimizer_settings s = settings_of(_i == 2 ? FG_ADAMW : FG_SGD, _i ? 0.9 : 0);
    s.clip_norm = 1;
    s.loss_scale = 4;
    const int64_t few = launches_of_step(FEW, s), many = launches_of_step(MANY, s);
    ck_assert_int_le(few, 9);
    ck_assert_int_le(many, few + MANY / 36);
}
END_TEST

/* Each batch of a weighted mean scales the gradients so far. The loss here adds to none of them. */
START_TEST(accumulation_takes_a_launch_for_dozens_of_gradients)
{
    optimize_cuda_kernels();
    use_tape(ON_CUDA);
    fg_tensor *weights[MANY], *other = F32(SCALAR, 1);
    for (int i = 0; i < MANY; i++)
        weights[i] = random_tensor(FG_F32, SHAPE(i + 1));
    fg_accumulation a = {0};
    ASSERT_OK(fg_accumulation_create(&a, optimizer_of(MANY, weights, settings_of(FG_SGD, 0))));
    fg_accumulation_begin(&a, 2);
    fg_var loss = fg_var_sum(parameter(weights[0]));
    for (int i = 1; i < MANY; i++)
        loss = fg_var_add(loss, fg_var_sum(parameter(weights[i])));
    ASSERT_OK(fg_accumulate_by_mean(&a, loss, 1, F32(SHAPE(2), 1, 1)));

    fg_tape_reset(tape);
    loss = fg_var_sum(parameter(other));
    const int64_t before = counts().launches;
    ASSERT_OK(fg_accumulate_by_mean(&a, loss, 1, F32(SHAPE(2), 3, 1)));
    ck_assert_int_le(counts().launches - before, 6 + MANY / 36);
    for (int i = 0; i < MANY; i++)
        ASSERT_CLOSE(values_of(fg_gradient(weights[i]))[i], 0.25, 0);
    fg_accumulation_free(&a);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, a_parameter_moves_as_it_would_alone);
    add_device_test(tests, clipping_sees_every_element_and_moves_it);
    add_device_test(tests, a_gradient_may_be_another_parameter);
    add_device_test(tests, a_tape_sees_that_a_step_has_written_its_parameter);
    if (!is_tested(ON_CUDA) || !gpusim_find())
        return;
    tcase_add_loop_test(tests, a_step_takes_a_launch_for_dozens_of_parameters, 0, 3);
    tcase_add_test(tests, accumulation_takes_a_launch_for_dozens_of_gradients);
}
