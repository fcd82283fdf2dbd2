/* Operations that a user registers. */
#include "src/autograd/tape.h"
#include "tests/autograd/rig.h"

/* A decaying running sum along a vector, whose rule is the same sum run backward. */

static fg_status infer_scan(fg_op_call *call)
{
    const fg_tensor *x = call->inputs[0];
    if (fg_tensor_rank(x) != 1)
        return fg_fail(FG_ERR_SHAPE, "x has %d axes", fg_tensor_rank(x));
    return fg_op_add_output(call, FG_F64, 1, fg_tensor_shape(x));
}

static fg_status scan(fg_tensor *to, const fg_tensor *from, double decay, bool is_backward)
{
    double values[8], sum = 0;
    const int64_t count = fg_tensor_size(from);
    ck_assert_int_eq(fg_tensor_strides(from)[0], 1);
    ASSERT_OK(fg_tensor_read(from, values, fg_tensor_bytes(from)));
    for (int64_t i = 0; i < count; i++) {
        double *value = &values[is_backward ? count - 1 - i : i];
        *value = sum = decay * sum + *value;
    }
    return fg_tensor_write(to, values, fg_tensor_bytes(to));
}

static fg_status run_scan(fg_op_call *call)
{
    return scan(call->outputs[0], call->inputs[0], *(double *)call->attributes, false);
}

static fg_status pull_back_scan(fg_op_call *call)
{
    return scan(call->grads[0], call->cotangents[0], *(double *)call->attributes, !call->user);
}

static fg_operation scan_named(const char *name)
{
    fg_operation op = FG_OPERATION_INIT;
    op.name = name;
    op.n_inputs = 1;
    op.attribute_bytes = sizeof(double);
    op.infer = infer_scan;
    op.kernel = run_scan;
    op.vjp = pull_back_scan;
    return op;
}

/* A run under compute-sanitizer has all tests in one process. */
static void enlist(fg_operation op)
{
    if (!fg_operation_exists(op.name))
        ASSERT_OK(fg_operation_register(&op));
}

static fg_var apply(const char *name, fg_var x)
{
    return fg_var_apply(name, 1, &x, &(double){0.5}, sizeof(double));
}

static fg_tensor *weights;

/* Both the input and the cotangent come with strides. */
static fg_var scan_a_column(fg_tape *own, void *name)
{
    const fg_var column = fg_var_slice(fg_var_parameter(own, weights), 1, 1, 1);
    const fg_var sums = apply(name, fg_var_reshape(column, 1, (int64_t[]){3}));
    return fg_var_concatenate(2, VARS(fg_var_reshape(sums, 2, (int64_t[]){3, 1}), column), 1);
}

START_TEST(an_operation_runs_and_is_differentiated)
{
    use_tape(_i);
    enlist(scan_named("scan"));
    weights = F64(SHAPE(3, 2), 0, 4, 0, 2, 0, 1);
    ASSERT_HOLDS(value_of(scan_a_column(tape, "scan")), 4, 4, 4, 2, 3, 1);
    ASSERT_OK(fg_check_backward(scan_a_column, "scan", 1, &weights, 1e-7, NULL));
}
END_TEST

START_TEST(the_checker_catches_a_wrong_rule)
{
    use_tape(ON_INTERP);
    fg_operation op = scan_named("wrong scan");
    op.user = "runs forward again";
    enlist(op);
    weights = random_tensor(FG_F64, SHAPE(3, 2));
    fg_gradient_error worst;
    ck_assert_int_eq(fg_check_backward(scan_a_column, "wrong scan", 1, &weights, 1e-3, &worst),
                     FG_ERR_GRADIENT);
    ck_assert_int_eq(worst.element % 2, 1);
}
END_TEST

START_TEST(an_operation_without_a_rule_is_named)
{
    use_tape(_i);
    fg_operation op = scan_named("opaque");
    op.vjp = NULL;
    enlist(op);
    fg_tensor *w = F64(SHAPE(2), 2, 1);
    const fg_var x = parameter(w), y = apply("opaque", x);
    ASSERT_FAILS(fg_backward(fg_var_sum(fg_var_mul(y, x))), FG_ERR_GRADIENT,
                 "opaque has no derivative rule");
    ck_assert_ptr_null(fg_gradient(w));
    ASSERT_OK(fg_backward(fg_var_sum(fg_var_mul(fg_var_detach(y), x))));
    ASSERT_HOLDS(fg_gradient(w), 2, 2);
}
END_TEST

START_TEST(each_device_takes_its_own_kernel)
{
    use_tape(_i);
    fg_operation host = scan_named("host"), cuda = scan_named("cuda");
    host.kernel = cuda.kernel = NULL;
    host.host_kernel = cuda.cuda_kernel = run_scan;
    enlist(host);
    enlist(cuda);
    fg_tensor *x = F64(SHAPE(2), 2, 1);
    ASSERT_HOLDS(value_of(apply(_i == ON_CUDA ? "cuda" : "host", input(x))), 2, 2);
    ASSERT_REFUSED(apply(_i == ON_CUDA ? "host" : "cuda", input(x)), FG_ERR_DEVICE,
                   "has no kernel for");
}
END_TEST

static fg_status give_up(fg_op_call *call)
{
    (void)call;
    return fg_fail(FG_ERR_LIMIT, "too hard");
}

START_TEST(a_rule_that_fails_leaves_no_partial_gradient)
{
    use_tape(ON_INTERP);
    fg_operation op = scan_named("quitter");
    op.vjp = give_up;
    enlist(op);
    fg_tensor *w = F64(SHAPE(2), 2, 1);
    const fg_var loss = fg_var_sum(fg_var_mul(apply("quitter", parameter(w)), parameter(w)));
    ASSERT_FAILS(fg_backward(loss), FG_ERR_LIMIT, "quitter, backward: too hard");
    ck_assert_ptr_null(fg_gradient(w));
}
END_TEST

START_TEST(built_in_operations_are_in_the_registry)
{
    use_tape(ON_INTERP);
    const fg_var x = input(F64(SHAPE(2), -1, 2));
    ck_assert_int_eq(fg_operation_find("fg.matmul")->n_inputs, 2);
    ASSERT_HOLDS(value_of(fg_var_apply("fg.relu", 1, &x, NULL, 0)), 0, 2);

    static const char *const variadic[] = {"fg.linear", "fg.attention"};
    static const max_align_t zeros[8];
    for (int i = 0; i < COUNT(variadic); i++) {
        const size_t bytes = fg_operation_find(variadic[i])->attribute_bytes;
        ASSERT_REFUSED(fg_var_apply(variadic[i], 1, VARS(input(F64(SHAPE(1), 1))), zeros, bytes),
                       FG_ERR_ARGUMENT, "at least");
    }
}
END_TEST

START_TEST(bad_registrations_and_uses_are_refused)
{
    use_tape(ON_INTERP);
    enlist(scan_named("scan"));
    fg_operation op = scan_named("scan");
    ASSERT_FAILS(fg_operation_register(&op), FG_ERR_ARGUMENT, "already registered as 'scan'");
    op.name = "fg.scan";
    ASSERT_FAILS(fg_operation_register(&op), FG_ERR_ARGUMENT, "the library's");
    op.infer = NULL;
    ASSERT_FAILS(fg_operation_register(&op), FG_ERR_ARGUMENT, "infer is NULL");

    fg_tensor *x = F64(SHAPE(1, 1), 1);
    ASSERT_REFUSED(apply("scam", input(x)), FG_ERR_ARGUMENT,
                   "no operation is registered as 'scam'");
    ASSERT_REFUSED(apply("scan", input(x)), FG_ERR_SHAPE, "scan: x has 2 axes");
    ASSERT_REFUSED(fg_var_apply("scan", 1, VARS(input(x)), NULL, 0), FG_ERR_ARGUMENT, "8 bytes");
    ASSERT_REFUSED(fg_var_apply("scan", 2, VARS(input(x), input(x)), &(double){1}, 8),
                   FG_ERR_ARGUMENT, "takes 1 inputs");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, an_operation_runs_and_is_differentiated);
    tcase_add_test(tests, the_checker_catches_a_wrong_rule);
    add_device_test(tests, an_operation_without_a_rule_is_named);
    add_device_test(tests, each_device_takes_its_own_kernel);
    tcase_add_test(tests, a_rule_that_fails_leaves_no_partial_gradient);
    tcase_add_test(tests, built_in_operations_are_in_the_registry);
    tcase_add_test(tests, bad_registrations_and_uses_are_refused);
}
