/* Arrays of structs: fg_at(), fg_pack() and the helpers for small vectors. */
#include "tests/structure/rig.h"

#include <string.h>

enum { ITEMS = 37 };

/* Component k is (k + 1) times the square of the input's component that is k from the last. */
static fg_expr reversed_squares(const fg_expr *in, void *user)
{
    const int width = *(int *)user;
    fg_expr x[FG_MAX_COMPONENTS], y[FG_MAX_COMPONENTS];
    fg_unpack(in[0], width, x);
    for (int k = 0; k < width; k++)
        y[k] = fg_mul(k + 1, fg_square(x[width - 1 - k]));
    return fg_pack(width, y);
}

static void check_reversed_squares(fg_tensor *x, fg_tensor *y)
{
    int width = (int)fg_tensor_shape(x)[fg_tensor_rank(x) - 1];
    const double *in = values_of(x);
    double *want = zeros(fg_tensor_size(x));
    for (int64_t i = 0; i < fg_tensor_size(x); i++) {
        const int64_t k = i % width;
        want[i] = (double)(k + 1) * pow(in[i - k + width - 1 - k], 2);
    }
    ASSERT_OK(fg_map(traced(reversed_squares, 1, &width), 1, &x, 1, &y, NULL));
    ASSERT_VALUES(y, want, rounding_of(fg_tensor_dtype(y)));
}

START_TEST(structs_of_each_width_are_read_and_written)
{
    use_device(_i, 1);
    for (int width = 1; width <= 9; width++) {
        const fg_dtype dtype = width % 2 == _i % 2 ? FG_F32 : FG_F64;
        for (int64_t n = 0; n < 200; n = 4 * n + 1) {
            describe_case("%d structs of %d", (int)n, width);
            check_reversed_squares(random_tensor(dtype, SHAPE(n, width)),
                                   blank(dtype, SHAPE(n, width)));
        }
    }
    const int widest = _i == ON_INTERP ? FG_MAX_COMPONENTS : 33;
    check_reversed_squares(random_tensor(FG_F32, SHAPE(19, widest)),
                           blank(FG_F32, SHAPE(19, widest)));
}
END_TEST

typedef struct ramp {
    int width, n_steps;
} ramp;

/* The steps cancel exactly, and only make the function long. */
static fg_expr multiples(const fg_expr *in, void *user)
{
    const ramp *r = user;
    fg_expr x = in[0], out[33];
    for (int step = 0; step < r->n_steps; step++)
        x = fg_sub(fg_add(x, in[0]), in[0]);
    for (int k = 0; k < r->width; k++)
        out[k] = fg_mul(x, k + 1);
    return fg_pack(r->width, out);
}

static void check_multiples(ramp r, fg_dtype dtype, int64_t n_items)
{
    describe_case("%d components after %d steps", r.width, r.n_steps);
    const double *xs = values_of(random_indices(FG_I32, SHAPE(n_items), 1000));
    fg_tensor *x = tensor_of(dtype, SHAPE(n_items), xs);
    fg_tensor *y = blank(dtype, SHAPE(n_items, r.width));
    ASSERT_OK(fg_map(traced(multiples, 1, &r), 1, &x, 1, &y, NULL));
    double *want = zeros(n_items * r.width);
    for (int64_t i = 0; i < n_items * r.width; i++)
        want[i] = xs[i / r.width] * (double)(i % r.width + 1);
    ASSERT_VALUES(y, want, 0);
}

START_TEST(each_instruction_set_writes_wide_structs)
{
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 1);
    check_multiples((ramp){9, 0}, FG_F64, ITEMS);
    check_multiples((ramp){32, 0}, FG_F32, ITEMS);
    check_multiples((ramp){33, 0}, FG_F32, ITEMS);
    check_multiples((ramp){15, 250}, FG_F32, ITEMS);
    check_multiples((ramp){30, 250}, FG_F64, ITEMS);
    check_multiples((ramp){30, 250}, FG_F64, (1 << 18) + 3); /* So many are streamed. */
}
END_TEST

START_TEST(each_instruction_set_transposes_structs)
{
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 1);
    const fg_dtype types[][2] = {{FG_F32, FG_F32}, {FG_F64, FG_F64}, {FG_F32, FG_F64}};
    for (int width = 2; width <= 8; width++) {
        for (int t = 0; t < COUNT(types); t++) {
            if (!is_sampled(width + t, 2))
                continue;
            describe_case("structs of %d, types %d", width, t);
            check_reversed_squares(random_tensor(types[t][0], SHAPE(ITEMS, width)),
                                   blank(types[t][1], SHAPE(ITEMS, width)));
        }
    }
}
END_TEST

START_TEST(structs_may_lie_anywhere)
{
    use_device(_i, 2);
    const shape s = SHAPE(ITEMS, 4);
    const struct {
        const char *name;
        int64_t offset, strides[2];
    } layouts[] = {{"misaligned", 1, {4, 1}},
                   {"padded", 0, {7, 1}},
                   {"as four arrays", 2, {1, ITEMS + 1}},
                   {"backwards", 4 * ITEMS + 2, {-4, -1}}};
    for (int i = 0; i < COUNT(layouts); i++) {
        fg_tensor *memory = blank(FG_F32, SHAPE(300));
        const double untouched = values_of(memory)[0];
        describe_case("%s", layouts[i].name);
        check_reversed_squares(
            view_of(random_tensor(FG_F32, SHAPE(300)), layouts[i].offset, s, layouts[i].strides),
            view_of(memory, layouts[i].offset, s, layouts[i].strides));

        const double *after = values_of(memory);
        int written = 0;
        for (int k = 0; k < 300; k++)
            written += after[k] != untouched;
        ck_assert_int_eq(written, (intmax_t)4 * ITEMS);
    }
}
END_TEST

START_TEST(structs_may_be_overwritten_or_converted)
{
    use_device(_i, 3);
    for (int width = 3; width <= 9; width += 6) {
        fg_tensor *x = random_tensor(FG_F64, SHAPE(3, ITEMS, width));
        check_reversed_squares(x, x);
    }
    check_reversed_squares(random_tensor(FG_F32, SHAPE(ITEMS, 3)), blank(FG_F64, SHAPE(ITEMS, 3)));
    check_reversed_squares(random_tensor(FG_F64, SHAPE(ITEMS, 2)), blank(FG_F32, SHAPE(ITEMS, 2)));
    check_reversed_squares(random_indices(FG_I32, SHAPE(ITEMS, 4), 99),
                           blank(FG_F32, SHAPE(ITEMS, 4)));
}
END_TEST

/* Reads components 0 and 2 of a, and component 1 of b. */
static fg_expr sparse_product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(fg_add(fg_at(in[0], 0), fg_square(fg_at(in[0], 2))), fg_at(in[1], 1));
}

/* `a` is [2, ITEMS, 5]. Item (i, j) has struct i * steps[0] + j * steps[1] of `b`. */
static void check_sparse_product(shape b_shape, const int64_t *steps)
{
    const problem p = {traced(sparse_product, 2, NULL),
                       FG_MEAN,
                       {random_tensor(FG_F64, SHAPE(2, ITEMS, 5)), random_tensor(FG_F64, b_shape)}};
    const double *a = values_of(p.inputs[0]), *b = values_of(p.inputs[1]), share = 0.5 / ITEMS;
    double loss = 0, *da = zeros(fg_tensor_size(p.inputs[0]));
    double *db = zeros(fg_tensor_size(p.inputs[1]));
    for (int64_t i = 0; i < (int64_t)2 * ITEMS; i++) {
        const int64_t at = 3 * (i / ITEMS * steps[0] + i % ITEMS * steps[1]) + 1;
        const double factor = a[5 * i] + a[5 * i + 2] * a[5 * i + 2];
        loss += share * factor * b[at];
        da[5 * i] = share * b[at];
        da[5 * i + 2] = share * 2 * a[5 * i + 2] * b[at];
        db[at] += share * factor;
    }
    const solution s = solve(&p);
    ck_assert_uint_eq(s.launches, 1);
    ASSERT_VALUES(s.loss, &loss, 1e-13);
    ASSERT_VALUES(s.grads[0], da, 1e-14);
    ASSERT_VALUES(s.grads[1], db, 1e-14);
    ck_assert(values_of(s.grads[0])[1] == 0 && values_of(s.grads[0])[4] == 0);
}

START_TEST(gradients_are_summed_over_broadcast_axes_and_zero_where_unread)
{
    use_device(_i, 4);
    check_sparse_product(SHAPE(2, ITEMS, 3), (int64_t[]){ITEMS, 1});
    check_sparse_product(SHAPE(3), (int64_t[]){0, 0});
    check_sparse_product(SHAPE(1, 1, 3), (int64_t[]){0, 0});
    check_sparse_product(SHAPE(ITEMS, 3), (int64_t[]){0, 1});
    check_sparse_product(SHAPE(2, 1, 3), (int64_t[]){1, 0});
}
END_TEST

START_TEST(a_gradient_may_overwrite_its_structs)
{
    use_device(_i, 5);
    const problem p = {
        traced(sparse_product, 2, NULL),
        FG_MEAN,
        {random_tensor(FG_F64, SHAPE(2, ITEMS, 5)), random_tensor(FG_F64, SHAPE(2, ITEMS, 3))}};
    const solution apart = solve(&p);
    fg_tensor *loss = blank(FG_F64, SCALAR);
    ASSERT_OK(fg_value_and_grad(p.f, FG_MEAN, 2, p.inputs, loss, p.inputs, NULL));
    ASSERT_SAME(loss, apart.loss);
    ASSERT_SAME(p.inputs[0], apart.grads[0]);
    ASSERT_SAME(p.inputs[1], apart.grads[1]);
}
END_TEST

static void vector_helpers(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    fg_expr a[3], b[3], matrix[6];
    fg_unpack(in[0], 3, a);
    fg_unpack(in[1], 3, b);
    fg_unpack(in[2], 6, matrix);
    out[0] = fg_dot(3, a, b);
    out[1] = fg_norm(3, a);
    fg_cross(a, b, a);
    out[2] = fg_pack(3, a);
    fg_matvec(2, 3, matrix, b, b);
    out[3] = fg_pack(2, b);
}

START_TEST(vector_helpers_give_their_values_and_slopes)
{
    use_device(_i, 6);
    const fg_function *f = traced_many(vector_helpers, 3, 4, NULL);
    fg_tensor *in[] = {tensor_of(FG_F64, SHAPE(2, 3), VALUES(0, 3, 4, 0, 0, 0)),
                       tensor_of(FG_F64, SHAPE(2, 3), VALUES(1, 2, 5, -1, 0, 2)),
                       tensor_of(FG_F64, SHAPE(6), VALUES(1, 2, 3, 4, 5, 6))};
    fg_tensor *out[] = {blank(FG_F64, SHAPE(2)), blank(FG_F64, SHAPE(2)),
                        blank(FG_F64, SHAPE(2, 3)), blank(FG_F64, SHAPE(2, 2))};
    ASSERT_OK(fg_map(f, 3, in, 4, out, NULL));
    ASSERT_HOLDS(out[0], 26, 0);
    ASSERT_HOLDS(out[1], 5, 0);
    ASSERT_HOLDS(out[2], 7, 4, -3, 0, 0, 0);
    ASSERT_HOLDS(out[3], 20, 44, 5, 8);

    /* The norm has slope 0 at the origin. */
    fg_tensor *cotangents[] = {NULL, tensor_of(FG_F64, SCALAR, VALUES(5)), NULL,
                               tensor_of(FG_F64, SHAPE(2), VALUES(1, 10))};
    fg_tensor *grads[] = {blank_like(in[0]), blank_like(in[1]), blank_like(in[2])};
    ASSERT_OK(fg_vjp(f, 3, in, 4, cotangents, grads, NULL));
    ASSERT_HOLDS(grads[0], 0, 3, 4, 0, 0, 0);
    ASSERT_HOLDS(grads[1], 41, 52, 63, 41, 52, 63);
    ASSERT_HOLDS(grads[2], 0, 2, 7, 0, 20, 70);
}
END_TEST

START_TEST(vector_helpers_compute_on_plain_numbers)
{
    fg_expr a[] = {fg_const(0), fg_const(3), fg_const(4)};
    const fg_expr b[] = {fg_const(1), fg_const(2), fg_const(5)};
    ck_assert(fg_value(fg_dot(3, a, b)) == 26 && fg_value(fg_dot(0, NULL, NULL)) == 0);
    ck_assert(fg_value(fg_norm(3, a)) == 5 && fg_value(fg_norm(1, a)) == 0);
    fg_cross(a, b, a);
    ck_assert(fg_value(a[0]) == 7 && fg_value(a[1]) == 4 && fg_value(a[2]) == -3);
    fg_matvec(3, 1, b, a, a);
    ck_assert(fg_value(a[0]) == 7 && fg_value(a[1]) == 14 && fg_value(a[2]) == 35);
}
END_TEST

/* (x0 * x2 * s, 7, x0 + s), through a pack that is taken apart again. */
static fg_expr packed_twice(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr first = fg_at(in[0], 0);
    const fg_expr inner =
        fg_pack(2, (fg_expr[]){fg_add(first, in[1]), fg_mul(first, fg_at(in[0], 2))});
    return fg_pack(3, (fg_expr[]){fg_mul(fg_at(inner, 1), in[1]), fg_const(7), fg_at(inner, 0)});
}

START_TEST(a_jacobian_has_a_block_of_components_for_each_input)
{
    use_device(_i, 7);
    const fg_function *f = traced(packed_twice, 2, NULL);
    fg_function *jacobian;
    ASSERT_OK(fg_function_differentiate(&jacobian, f, 0, NULL));
    fg_tensor *in[] = {tensor_of(FG_F32, SHAPE(1, 4), VALUES(2, 9, 3, 9)),
                       tensor_of(FG_F32, SCALAR, VALUES(5))};
    fg_tensor *out[] = {blank(FG_F32, SHAPE(1, 3)), blank(FG_F32, SHAPE(1, 9)),
                        blank(FG_F32, SHAPE(1, 3))};
    ASSERT_OK(fg_map(jacobian, 2, in, 3, out, NULL));
    ASSERT_HOLDS(out[0], 30, 7, 7);
    ASSERT_HOLDS(out[1], 15, 0, 10, 0, 0, 0, 1, 0, 0);
    ASSERT_HOLDS(out[2], 6, 0, 1);

    char *text;
    ASSERT_OK(fg_function_format(&text, jacobian, FG_FORMAT_FORMULAS));
    ck_assert_msg(strstr(text, "x0[2]"), "%s", text);
    fg_string_free(text);
    fg_function_free(jacobian);

    fg_tensor *tangents[] = {tensor_of(FG_F32, SHAPE(1, 4), VALUES(1, NAN, 10, NAN)),
                             tensor_of(FG_F32, SCALAR, VALUES(100))};
    ASSERT_OK(fg_jvp(f, 2, in, tangents, 1, NULL, out, NULL));
    ASSERT_HOLDS(out[0], 715, 0, 101);
}
END_TEST

START_TEST(a_hessian_has_a_row_for_each_component)
{
    use_device(_i, 8);
    const fg_function *f = traced(sparse_product, 2, NULL);
    fg_tensor *shared = tensor_of(FG_F64, SHAPE(4), VALUES(1, 9, 3, 9));
    fg_tensor *each = tensor_of(FG_F64, SHAPE(2, 2), VALUES(9, 5, 9, 6));
    fg_tensor *hessian = blank(FG_F64, SHAPE(4, 4)), *slope = blank_like(shared);
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, 2, LIST(shared, each), NULL, LIST(slope, NULL),
                                    hessian, NULL));
    ASSERT_HOLDS(slope, 11, 0, 66, 0);
    ASSERT_HOLDS(hessian, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 22, 0, 0, 0, 0, 0);

    fg_tensor *in[] = {tensor_of(FG_F64, SHAPE(2, 3), VALUES(1, 9, 3, 2, 9, 4)), each};
    hessian = blank(FG_F64, SHAPE(2, 5, 5));
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, 2, in, NULL,
                                    LIST(blank_like(in[0]), blank_like(each)), hessian, NULL));
    const double want[2][5][5] = {{{[4] = 1}, {0}, {[2] = 10, [4] = 6}, {0}, {1, 0, 6}},
                                  {{[4] = 1}, {0}, {[2] = 12, [4] = 8}, {0}, {1, 0, 8}}};
    ASSERT_VALUES(hessian, (const double *)want, 0);
}
END_TEST

/* The squared slope of a distance in one coordinate, as a gradient penalty has it. */
static fg_expr slope_penalty(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr point[3], axis[3];
    fg_unpack(in[0], 3, point);
    fg_unpack(in[1], 3, axis);
    fg_cross(point, axis, axis);
    return fg_square(fg_grad(fg_norm(3, axis), point[1]));
}

START_TEST(higher_derivatives_pass_through_components)
{
    use_device(_i, 9);
    assert_derivatives_agree(
        &(problem){traced(slope_penalty, 2, NULL),
                   FG_SUM,
                   {random_tensor(FG_F64, SHAPE(ITEMS, 4)), random_tensor(FG_F64, SHAPE(3))}});
}
END_TEST

/* The residual of the heat equation for u = a x + b t, in which no coordinate is left. */
static fg_expr linear_residual(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr point[2], weights[2];
    fg_unpack(in[0], 2, point);
    fg_unpack(in[1], 2, weights);
    const fg_expr never = fg_where(fg_gt(point[0], 9), fg_take(in[2], -1), 0);
    const fg_expr u = fg_add(fg_dot(2, point, weights), never);
    return fg_square(fg_sub(fg_grad(u, point[1]), fg_grad(fg_grad(u, point[0]), point[0])));
}

START_TEST(inputs_that_a_derivative_drops_keep_their_meaning)
{
    use_device(_i, 10);
    const solution s = solve(
        &(problem){traced(linear_residual, 3, NULL),
                   FG_SUM,
                   {random_tensor(FG_F32, SHAPE(5, 2)), tensor_of(FG_F32, SHAPE(2), VALUES(7, 3)),
                    random_tensor(FG_F32, SHAPE(2))}});
    ASSERT_HOLDS(s.loss, 5 * 9);
    ASSERT_HOLDS(s.grads[1], 0, 5 * 6);
    ASSERT_VALUES(s.grads[0], zeros(10), 0);
    ASSERT_HOLDS(s.grads[2], 0, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, structs_of_each_width_are_read_and_written);
    tcase_add_loop_test(tests, each_instruction_set_transposes_structs, 0, N_INSTRUCTION_SETS);
    tcase_add_loop_test(tests, each_instruction_set_writes_wide_structs, 0, N_INSTRUCTION_SETS);
    add_device_test(tests, structs_may_lie_anywhere);
    add_device_test(tests, structs_may_be_overwritten_or_converted);
    add_device_test(tests, gradients_are_summed_over_broadcast_axes_and_zero_where_unread);
    add_device_test(tests, a_gradient_may_overwrite_its_structs);
    add_device_test(tests, vector_helpers_give_their_values_and_slopes);
    tcase_add_test(tests, vector_helpers_compute_on_plain_numbers);
    add_device_test(tests, a_jacobian_has_a_block_of_components_for_each_input);
    add_device_test(tests, a_hessian_has_a_row_for_each_component);
    add_device_test(tests, higher_derivatives_pass_through_components);
    add_device_test(tests, inputs_that_a_derivative_drops_keep_their_meaning);
}
