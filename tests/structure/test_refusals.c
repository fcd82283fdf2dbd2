/* Misuse of components, tables and rows is refused by name, and failed allocations leak nothing. */
#include "src/base/base.h"
#include "tests/structure/rig.h"

#include <string.h>

/* In a trace */

static fg_expr misuse(const fg_expr *in, void *user)
{
    const fg_expr x = in[0], i = in[1], sum = fg_add(x, i);
    switch (*(int *)user) {
    case 0:
        return fg_at(sum, 0);
    case 1:
        return fg_at(fg_at(x, 0), 0);
    case 2:
        return fg_at(x, -1);
    case 3:
        return fg_at(x, FG_MAX_COMPONENTS);
    case 4:
        return fg_at(fg_pack(2, in), 2);
    case 5:
        return fg_add(x, fg_at(x, 0));
    case 6:
        return fg_pack(0, in);
    case 7:
        return fg_exp(fg_pack(2, in));
    case 8:
        return fg_take(sum, i);
    case 9:
        return fg_take_bilinear(sum, i, i);
    case 10:
        return fg_add(x, fg_take(x, i));
    case 11:
        return fg_add(fg_take(x, i), fg_take(fg_take(x, i), i));
    case 12:
        return fg_add(x, fg_row_sum(fg_const(1)));
    case 13:
        return fg_row_pick(1, i);
    case 14:
        return fg_neg(fg_weighted(x, i));
    case 15:
        return fg_weighted(fg_pack(2, in), i);
    case 16:
        return fg_grad(fg_at(x, 0), x);
    case 17:
        return fg_grad(fg_weighted(x, i), x);
    case 18:
        return fg_value(x) > 0 ? x : fg_neg(x);
    case 19:
        fg_matvec(FG_MAX_COMPONENTS + 1, 0, in, in, (fg_expr[1]){0});
        return sum;
    default:
        return fg_dot(-1, in, in);
    }
}

START_TEST(a_trace_names_the_builder_that_was_misused)
{
    static const char *const complaints[] = {
        "take components first",
        "fg_at() works once",
        "fg_at() needs a component from 0",
        "fg_at() reads past the limit of 1024",
        "a component that fg_pack() did not give",
        "input 0 is used both whole and through fg_at()",
        "fg_pack() needs at least one",
        "what fg_pack() gives must be a result",
        "take first, then compute",
        "take first, then compute",
        "of its axes consumed by fg_take()",
        "of its axes consumed by fg_take()",
        "fg_row_sum() needs a traced row",
        "needs a traced row",
        "what fg_weighted() gives must be a result",
        "what fg_pack() gives must be a result",
        "fg_grad(y, x) needs an input as x",
        "from before fg_pack() or fg_weighted()",
        "choose with fg_where(), not `if`",
        "fg_matvec() has rows past the limit",
        "a vector needs a count",
    };
    for (int which = 0; which < COUNT(complaints); which++) {
        fg_function *f;
        const fg_status want = strstr(complaints[which], "limit") ? FG_ERR_LIMIT : FG_ERR_ARGUMENT;
        ASSERT_FAILS(fg_trace(&f, misuse, 2, &which), want, complaints[which]);
        ck_assert_ptr_null(f);
    }
}
END_TEST

static void assert_nan_with_error(fg_expr e, const char *text)
{
    ck_assert(isnan(fg_value(e)));
    ck_assert_msg(strstr(fg_last_error(), text), "%s", fg_last_error());
}

START_TEST(plain_numbers_give_nan_and_an_error)
{
    const fg_expr one = fg_const(1);
    assert_nan_with_error(fg_at(one, 0), "fg_at()");
    assert_nan_with_error(fg_take(one, 0), "fg_take()");
    assert_nan_with_error(fg_row_max(one), "row operation");
    assert_nan_with_error(fg_take_bilinear(one, 0, 0), "fg_take()");
    assert_nan_with_error(fg_row_logsumexp(one), "row operation");
    assert_nan_with_error(fg_pack(1, &one), "fg_pack()");
    assert_nan_with_error(fg_row_mean(one), "row operation");
    assert_nan_with_error(fg_take_linear(one, 0), "fg_take()");
    assert_nan_with_error(fg_row_pick(one, 0), "row operation");
}
END_TEST

/* In a call. Each of these functions has two inputs. */

static fg_expr third_component(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_at(in[0], 2), in[1]);
}

static fg_expr pair(const fg_expr *in, void *user)
{
    (void)user;
    return fg_pack(2, in);
}

static fg_expr entry(const fg_expr *in, void *twice)
{
    const fg_expr taken = fg_take(in[0], in[1]);
    return twice ? fg_take(taken, in[1]) : taken;
}

static fg_expr entry_by_column(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], fg_column(in[1]));
}

static fg_expr scaled_sum(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_row_sum(in[0]), in[1]);
}

static fg_expr picked(const fg_expr *in, void *user)
{
    (void)user;
    return fg_row_pick(in[0], in[1]);
}

static fg_tensor *reals(shape s)
{
    return tensor_of(FG_F32, s, NULL);
}

static fg_tensor *integers(shape s)
{
    return tensor_of(FG_I32, s, NULL);
}

static fg_status sum_of(const fg_function *f, fg_tensor *a, fg_tensor *b, fg_tensor *const *grads)
{
    fg_tensor *loss = tensor_of(FG_F32, SCALAR, VALUES(9));
    const fg_status status = fg_value_and_grad(f, FG_SUM, 2, LIST(a, b), loss, grads, NULL);
    ASSERT_HOLDS(loss, 9);
    return status;
}

START_TEST(components_must_be_there)
{
    use_device(_i, 1);
    const fg_function *f = traced(third_component, 2, NULL), *packs = traced(pair, 2, NULL);
    fg_tensor *one = reals(SCALAR), *five = reals(SHAPE(5)), *boxes = reals(SHAPE(5, 4));
    ASSERT_FAILS(sum_of(f, reals(SHAPE(5, 2)), one, NULL), FG_ERR_SHAPE,
                 "component 2 of inputs[0], past the last axis of its shape [5, 2]");
    ASSERT_FAILS(sum_of(f, one, one, NULL), FG_ERR_SHAPE, "too few axes for fg_at()");
    ASSERT_FAILS(sum_of(f, boxes, reals(SHAPE(4)), NULL), FG_ERR_SHAPE, "does not broadcast");
    ASSERT_FAILS(sum_of(f, boxes, five, LIST(reals(SHAPE(5, 3)), NULL)), FG_ERR_SHAPE,
                 "its input's shape [5, 4]");
    ASSERT_FAILS(sum_of(f, reals(SHAPE(FG_MAX_COMPONENTS + 1)), one, NULL), FG_ERR_LIMIT,
                 "components");
    ASSERT_FAILS(sum_of(packs, five, five, NULL), FG_ERR_ARGUMENT, "a loss is one value");
    ASSERT_FAILS(fg_map(packs, 2, LIST(five, five), 1, &boxes, NULL), FG_ERR_SHAPE,
                 "must end in the 2 components");
    ASSERT_FAILS(fg_map(packs, 2, LIST(five, five), 1, LIST(reals(SHAPE(4, 2))), NULL),
                 FG_ERR_SHAPE, "the items' shape [5], and then its components");

    fg_tensor *square = reals(SHAPE(2, 2));
    ASSERT_FAILS(fg_map(packs, 2, LIST(view_of(square, 0, SHAPE(2), NULL), one), 1, &square, NULL),
                 FG_ERR_OVERLAP, "outputs[0] overlaps inputs[0]");
}
END_TEST

START_TEST(tables_must_suit_the_planner)
{
    use_device(_i, 2);
    const fg_function *f = traced(entry, 2, NULL), *twice = traced(entry, 2, &f);
    fg_tensor *table = reals(SHAPE(3)), *index = integers(SHAPE(3)), *plan;
    ASSERT_FAILS(sum_of(f, reals(SCALAR), index, NULL), FG_ERR_SHAPE, "too few axes for fg_take()");
    ASSERT_FAILS(sum_of(f, reals(SHAPE(2, 2, 2)), index, NULL), FG_ERR_SHAPE, "leave 2 axes");
    ASSERT_FAILS(
        sum_of(twice, view_of(reals(SHAPE(6)), 0, SHAPE(2, 3), (int64_t[]){1, 2}), index, NULL),
        FG_ERR_SHAPE, "row-major order");
    ASSERT_FAILS(sum_of(traced(entry_by_column, 2, NULL), reals(SHAPE(3, 3)), table, NULL),
                 FG_ERR_SHAPE, "cannot change from column to column");
    ASSERT_FAILS(sum_of(f, table, index, LIST(table, NULL)), FG_ERR_OVERLAP,
                 "a table cannot be written");
    ASSERT_FAILS(
        sum_of(f, table, index, LIST(view_of(reals(SHAPE(6)), 0, SHAPE(3), (int64_t[]){2}), NULL)),
        FG_ERR_SHAPE, "grads[0] is a scattered sum");
    ASSERT_FAILS(sum_of(f, table, index, LIST(NULL, reals(SHAPE(3)))), FG_ERR_ARGUMENT,
                 "its input holds integers");
    ASSERT_FAILS(sum_of(f, table, index, LIST(integers(SHAPE(3)), NULL)), FG_ERR_ARGUMENT,
                 "grads[0] is i32");
    ASSERT_FAILS(sum_of(f, table, view_of(index, 0, SHAPE(1LL << 31), (int64_t[]){0}),
                        LIST(reals(SHAPE(3)), NULL)),
                 FG_ERR_LIMIT, "grads[0] is a scattered sum");
    ASSERT_FAILS(fg_value_grad_hessian(f, FG_SUM, 2, LIST(table, index), NULL,
                                       LIST(reals(SHAPE(3)), NULL), reals(SHAPE(3, 3)), NULL),
                 FG_ERR_SHAPE, "inputs[0] is a table");

    ASSERT_FAILS(fg_index_plan(&plan, table), FG_ERR_ARGUMENT, "indices is f32");
    ASSERT_FAILS(fg_index_plan(&plan, NULL), FG_ERR_ARGUMENT, "indices is NULL");
    ASSERT_FAILS(fg_index_plan(&plan, view_of(index, 0, SHAPE(1LL << 31), (int64_t[]){0})),
                 FG_ERR_LIMIT, "indices in a plan");
    ck_assert_ptr_null(plan);
}
END_TEST

START_TEST(rows_must_have_columns)
{
    use_device(_i, 3);
    const fg_function *f = traced(scaled_sum, 2, NULL), *pick = traced(picked, 2, NULL);
    fg_tensor *one = reals(SCALAR), *rows = reals(SHAPE(2, 3)), *each = reals(SHAPE(2, 1));
    ASSERT_FAILS(sum_of(f, one, one, NULL), FG_ERR_SHAPE, "every input is a scalar");
    ASSERT_FAILS(sum_of(f, one, rows, NULL), FG_ERR_ARGUMENT, "fg_row_sum() was given a scalar");
    ASSERT_FAILS(sum_of(f, each, rows, NULL), FG_ERR_ARGUMENT, "fg_row_sum() was given a scalar");
    ASSERT_FAILS(sum_of(pick, rows, integers(SHAPE(3)), NULL), FG_ERR_SHAPE,
                 "as a value for each row");
    ASSERT_FAILS(fg_map(f, 2, LIST(rows, one), 1, LIST(reals(SHAPE(3))), NULL), FG_ERR_SHAPE,
                 "must have the rows' shape [2]");
    ASSERT_FAILS(fg_vjp(f, 2, LIST(rows, one), 1, &rows, LIST(NULL, reals(SCALAR)), NULL),
                 FG_ERR_SHAPE, "must broadcast to the rows' shape [2]");
    ASSERT_FAILS(fg_value_grad_hessian(f, FG_SUM, 2, LIST(rows, each), NULL,
                                       LIST(NULL, reals(SHAPE(2, 1))), reals(SHAPE(1, 1)), NULL),
                 FG_ERR_SHAPE, "inputs[1] is not shared in a call with rows");
}
END_TEST

static fg_expr ruled_logsumexp(const fg_expr *in, void *by_item)
{
    const fg_expr x = fg_mul(in[0], in[1]), y = fg_row_logsumexp(x), slope = fg_exp(fg_sub(x, y));
    if (!by_item)
        return fg_custom(y, 1, &x, &slope);
    const fg_expr moves = fg_row_sum(fg_custom(fg_const(0), 1, &x, &slope)), one = fg_const(1);
    return fg_custom(y, 1, &moves, &one);
}

START_TEST(a_rule_for_a_rows_value_must_go_through_its_items)
{
    use_device(_i, 6);
    ASSERT_FAILS(sum_of(traced(ruled_logsumexp, 2, NULL), reals(SHAPE(2, 3)), reals(SCALAR), NULL),
                 FG_ERR_ARGUMENT, "fg_custom() has a row's value");
    assert_derivatives_agree(
        &(problem){traced(ruled_logsumexp, 2, &(bool){true}),
                   FG_SUM,
                   {random_tensor(FG_F64, SHAPE(2, 3)), random_tensor(FG_F64, SCALAR)}});
}
END_TEST

START_TEST(calls_without_tensors_refuse_structure)
{
    fg_callback *const callbacks[] = {third_component, entry, picked};
    for (int i = 0; i < COUNT(callbacks); i++) {
        const fg_function *f = traced(callbacks[i], 2, NULL);
        fg_function *jacobian;
        double y;
        char *text;
        ASSERT_FAILS(fg_function_eval(f, 2, VALUES(1, 2), 1, &y), FG_ERR_ARGUMENT, "needs tensors");
        ASSERT_FAILS(fg_kernel_source(&text, f, "cpu", FG_F32, FG_SUM, 2, (unsigned[2]){0}, NULL),
                     FG_ERR_ARGUMENT, "use fg_call_source()");
        if (i > 0)
            ASSERT_FAILS(fg_function_differentiate(&jacobian, f, 0, NULL), FG_ERR_ARGUMENT,
                         "no Jacobian for one item");
    }
}
END_TEST

/* Limits */

static fg_expr many_takes(const fg_expr *in, void *count)
{
    fg_expr sum = in[1];
    for (int k = 0; k < *(int *)count; k++)
        sum = fg_add(sum, fg_take(in[0], k));
    return sum;
}

static fg_expr many_sweeps(const fg_expr *in, void *count)
{
    fg_expr sum = in[1];
    for (int k = 0; k < *(int *)count; k++)
        sum = fg_row_sum(fg_add(sum, in[0]));
    return sum;
}

START_TEST(takes_and_sweeps_work_up_to_their_limits)
{
    use_device(ON_INTERP, 4);
    fg_function *f;
    const problem takes = {traced(many_takes, 2, &(int){FG_MAX_TAKES}),
                           FG_SUM,
                           {reals(SHAPE(FG_MAX_TAKES)), reals(SHAPE(3))}};
    const fg_tensor *slopes = solve(&takes).grads[0];
    ck_assert_double_eq(inner_product(slopes, slopes), 9 * FG_MAX_TAKES);
    ASSERT_FAILS(fg_trace(&f, many_takes, 2, &(int){FG_MAX_TAKES + 1}), FG_ERR_LIMIT, "fg_take()");

    fg_tensor *in[] = {tensor_of(FG_F32, SHAPE(1, 1), VALUES(1)), reals(SCALAR)};
    fg_tensor *y = reals(SHAPE(1));
    ASSERT_OK(fg_map(traced(many_sweeps, 2, &(int){FG_MAX_SWEEPS}), 2, in, 1, &y, NULL));
    ASSERT_HOLDS(y, FG_MAX_SWEEPS);
    ASSERT_FAILS(fg_map(traced(many_sweeps, 2, &(int){FG_MAX_SWEEPS + 1}), 2, in, 1, &y, NULL),
                 FG_ERR_LIMIT, "sweeps");
}
END_TEST

/* Allocation */

static long allocations, doomed;

static bool fail_one(size_t bytes)
{
    (void)bytes;
    return allocations++ != doomed;
}

static fg_expr everything(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = fg_at(fg_take(in[0], in[1]), 1);
    const fg_expr y = fg_mul(fg_row_pick(fg_grad(fg_square(x), x), in[1]), fg_row_max(x));
    return fg_weighted(fg_row_sum(fg_grad(y, x)), fg_ne(in[1], 7));
}

/* A new handle has no kernels and no scratch memory, so each round gets as far as the last. */
static fg_status use_everything(fg_tensor *table, fg_tensor *indices, fg_tensor *slopes)
{
    fg_function *f = NULL, *packs = NULL, *jacobian = NULL;
    fg_tensor *plan = NULL;
    fg_call *call = NULL;
    fg_status status;
    if (!(status = fg_trace(&packs, pair, 2, NULL)) &&
        !(status = fg_function_differentiate(&jacobian, packs, 0, NULL)) &&
        !(status = fg_trace(&f, everything, 2, NULL)) &&
        !(status = fg_index_plan(&plan, indices)) &&
        !(status = fg_prepare_value_and_grad(&call, f, FG_MEAN, 2, LIST(table, plan), NULL,
                                             LIST(slopes, NULL), NULL)))
        status = fg_call_run(call);
    fg_call_free(call);
    fg_tensor_free(plan);
    fg_function_free(f);
    fg_function_free(jacobian);
    fg_function_free(packs);
    return status;
}

/* LeakSanitizer does the other half of this test. */
START_TEST(each_allocation_may_fail)
{
    for (doomed = 0, allocations = 1; allocations > doomed - 1; doomed++) {
        use_device(_i, 5);
        fg_tensor *table = random_tensor(FG_F32, SHAPE(1, 3, 2)), *slopes = blank_like(table);
        fg_tensor *indices = tensor_of(FG_I32, SHAPE(2), VALUES(7, 0));
        double *want = zeros(6);
        const double *x = values_of(table);
        want[1] += 2;
        want[x[1] > fmax(x[3], x[5]) ? 1 : x[3] > x[5] ? 3 : 5] += 2;

        allocations = 0;
        fg_allocation_gate = fail_one;
        const fg_status status = use_everything(table, indices, slopes);
        fg_allocation_gate = NULL;
        if (status == FG_OK)
            ASSERT_VALUES(slopes, want, 0);
        else
            ASSERT_FAILS(status, FG_ERR_NOMEM, "out of memory");
        clear_rig();
    }
    ck_assert_int_gt(doomed, 50);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_test(tests, a_trace_names_the_builder_that_was_misused);
    tcase_add_test(tests, plain_numbers_give_nan_and_an_error);
    add_device_test(tests, components_must_be_there);
    add_device_test(tests, tables_must_suit_the_planner);
    add_device_test(tests, rows_must_have_columns);
    add_device_test(tests, a_rule_for_a_rows_value_must_go_through_its_items);
    tcase_add_test(tests, calls_without_tensors_refuse_structure);
    tcase_add_test(tests, takes_and_sweeps_work_up_to_their_limits);
    add_device_test(tests, each_allocation_may_fail);
}
