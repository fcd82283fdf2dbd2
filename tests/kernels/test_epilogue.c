/* Traced functions that are spliced into a product, and their gradients. */
#include "tests/kernels/products.h"

#include <stdlib.h>

/* A layer */

enum { BIAS, SCALE, RESIDUAL, N_INPUTS };

static fg_expr activation(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr *own = in + 1;
    return fg_add(fg_mul(fg_gelu(fg_add(in[0], own[BIAS])), own[SCALE]), own[RESIDUAL]);
}

static double gelu(double x)
{
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_slope(double x)
{
    return erfc(-x * M_SQRT1_2) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

/* Bounds on the size of GELU's first two derivatives, and on the roundings in one element. */
static const double steepest = 1.13, most_curved = 0.8, roundings = 8, scale = 0.75;

typedef struct layer {
    const storage *storage;
    shape a, b, out;
    array x, weights, bias, residual, saved;
    fg_tensor *inputs[N_INPUTS];
    fg_epilogue epilogue;
    sums product;
    int64_t size, columns;
    double unit; /* the roundoff of what it computes in */
} layer;

/* The weights are small, so that most sums fall where GELU bends. */
static void set_up(layer *l, const storage *s, shape a, shape b)
{
    *l = (layer){s, a, b, product_shape(a, b), .unit = unit_roundoff(widest_of(s))};
    l->size = size_of(l->out);
    l->columns = b.extents[b.rank - 1];
    const double reach = 2 / sqrt((double)a.extents[a.rank - 1] + 1);
    l->x = random_array(s->dtypes[A], a, s->layouts[A]);
    l->weights = array_of(s->dtypes[B], b, s->layouts[B], random_values(size_of(b), -reach, reach));
    l->bias = random_array(FG_F32, SHAPE(l->columns), PACKED);
    l->residual = random_array(s->dtypes[PRODUCT], l->out, s->layouts[PRODUCT]);
    l->product = contract(PRODUCT, a, b, (const double *[]){l->x.values, l->weights.values, NULL},
                          widest_of(s), false);

    l->inputs[BIAS] = l->bias.tensor;
    l->inputs[RESIDUAL] = l->residual.tensor;
    ASSERT_OK(fg_tensor_number(&l->inputs[SCALE], scale));
    keep(l->inputs[SCALE]);
    l->epilogue =
        (fg_epilogue)FG_EPILOGUE_INIT(traced(activation, 1 + N_INPUTS, NULL), N_INPUTS, l->inputs);
    describe_product(s, a, b);
}

static void save_product(layer *l)
{
    l->saved = blank_array(widest_of(l->storage), l->out, l->storage->layouts[PRODUCT]);
    l->epilogue.product = l->saved.tensor;
}

static double before_gelu(const layer *l, int64_t i)
{
    return l->product.values[i] + l->bias.values[i % l->columns];
}

static double error_before_gelu(const layer *l, int64_t i)
{
    return l->product.errors[i] + l->unit * fabs(before_gelu(l, i));
}

static void assert_output(const layer *l, array output)
{
    const sums want = {zeros(l->size), zeros(l->size)};
    for (int64_t i = 0; i < l->size; i++) {
        const double z = before_gelu(l, i), residual = l->residual.values[i];
        want.values[i] = gelu(z) * scale + residual;
        want.errors[i] =
            steepest * error_before_gelu(l, i) + roundings * l->unit * (fabs(z) + fabs(residual));
    }
    assert_within(output, want.values, want.errors, "the output");
}

static void check_forward(layer *l, bool is_in_place)
{
    const storage *s = l->storage;
    const array output =
        is_in_place ? l->residual : blank_array(s->dtypes[PRODUCT], l->out, s->layouts[PRODUCT]);
    ASSERT_OK(fg_matmul(l->x.tensor, l->weights.tensor, &l->epilogue, output.tensor, NULL));
    assert_output(l, output);
    if (l->saved.tensor)
        assert_within(l->saved, l->product.values, l->product.errors, "the saved product");
}

static const struct {
    storage storage;
    sizes sizes[2];
} layers[] = {
    {{ALL(FG_F32)}, {{37, 67, 29}, {11, 9, 3001}}},
    {{ALL(FG_BF16), {PADDED, FLIPPED, PADDED}}, {{37, 67, 29}, {11, 9, 3001}}},
    {{ALL(FG_BF16), {PACKED, TRANSPOSED}}, {{37, 67, 29}, {11, 9, 3001}}},
    {{{FG_F32, FG_BF16, FG_F32}, {PADDED, FLIPPED}}, {{1, 67, 301}, {1, 5, 8209}}},
    {{ALL(FG_F64), {PACKED, PACKED, TRANSPOSED}}, {{131, 263, 401}, {131, 263, 0}}},
};

START_TEST(bias_gelu_and_a_residual_in_place_match)
{
    optimize_cuda_kernels();
    use_device(_i, 1);
    for (int i = 0; i < 2 * COUNT(layers); i++) {
        const sizes s = layers[i / 2].sizes[i % 2];
        for (int is_in_place = 0; is_in_place < 2; is_in_place++) {
            layer l;
            set_up(&l, &layers[i / 2].storage, SHAPE(s.m, s.k), SHAPE(s.k, s.n));
            check_forward(&l, is_in_place);
        }
    }
}
END_TEST

/* What reaches the product. On its way to the factors it may be rounded to their type. */
static sums adjoint_of(const layer *l, const double *cotangent)
{
    const sums adjoint = {zeros(l->size), zeros(l->size)};
    for (int64_t i = 0; i < l->size; i++) {
        adjoint.values[i] = cotangent[i] * scale * gelu_slope(before_gelu(l, i));
        adjoint.errors[i] =
            fabs(cotangent[i]) * (most_curved * error_before_gelu(l, i) + roundings * l->unit);
    }
    return adjoint;
}

static double *magnitudes_of(const double *values, int64_t count)
{
    double *magnitudes = zeros(count);
    for (int64_t i = 0; i < count; i++)
        magnitudes[i] = fabs(values[i]);
    return magnitudes;
}

static void assert_factor_gradient(const layer *l, int side, sums adjoint, array got)
{
    const fg_dtype *types = l->storage->dtypes, widest = widest_of(l->storage);
    const bool is_common = types[A] == types[B] && types[A] == types[PRODUCT];
    const double rounding = unit_roundoff(is_common ? types[A] : widest);
    double *errors = zeros(l->size);
    for (int64_t i = 0; i < l->size; i++)
        errors[i] = adjoint.errors[i] + rounding * fabs(adjoint.values[i]);

    const double *values[] = {l->x.values, l->weights.values, adjoint.values};
    const double *bounds[] = {magnitudes_of(values[A], size_of(l->a)),
                              magnitudes_of(values[B], size_of(l->b)), errors};
    const sums want = contract(side, l->a, l->b, values, widest, false);
    const sums inherited = contract(side, l->a, l->b, bounds, widest, false);
    for (int64_t i = 0; i < fg_tensor_size(got.tensor); i++)
        want.errors[i] += inherited.values[i];
    assert_within(got, want.values, want.errors, side == A ? "grad_a" : "grad_b");
}

static void assert_input_gradients(const layer *l, const double *cotangent, sums adjoint,
                                   const array got[N_INPUTS])
{
    const sums bias = {zeros(l->columns), zeros(l->columns)}, of_scale = {zeros(1), zeros(1)};
    for (int64_t i = 0; i < l->size; i++) {
        const double z = before_gelu(l, i);
        bias.values[i % l->columns] += adjoint.values[i];
        bias.errors[i % l->columns] += adjoint.errors[i];
        *of_scale.values += cotangent[i] * gelu(z);
        *of_scale.errors += fabs(cotangent[i]) *
                            (steepest * error_before_gelu(l, i) + roundings * l->unit * fabs(z));
    }
    assert_within(got[BIAS], bias.values, bias.errors, "the bias's gradient");
    assert_within(got[SCALE], of_scale.values, of_scale.errors, "the scale's gradient");
    assert_within(got[RESIDUAL], cotangent, zeros(l->size), "the residual's gradient");
}

static void check_backward(const layer *l)
{
    const storage *s = l->storage;
    const array cotangent = random_array(s->dtypes[PRODUCT], l->out, s->layouts[PRODUCT]);
    const array grad_a = blank_array(s->dtypes[A], l->a, s->layouts[A]);
    const array grad_b = blank_array(s->dtypes[B], l->b, s->layouts[B]);
    const array grads[N_INPUTS] = {blank_array(FG_F32, SHAPE(l->columns), PACKED),
                                   blank_array(FG_F32, SCALAR, PACKED),
                                   blank_array(s->dtypes[PRODUCT], l->out, s->layouts[PRODUCT])};
    ASSERT_OK(fg_matmul_vjp(l->x.tensor, l->weights.tensor, &l->epilogue, cotangent.tensor,
                            grad_a.tensor, grad_b.tensor,
                            LIST(grads[0].tensor, grads[1].tensor, grads[2].tensor), NULL));
    const sums adjoint = adjoint_of(l, cotangent.values);
    assert_factor_gradient(l, A, adjoint, grad_a);
    assert_factor_gradient(l, B, adjoint, grad_b);
    assert_input_gradients(l, cotangent.values, adjoint, grads);
}

START_TEST(gradients_match_with_the_product_repeated_or_saved)
{
    use_device(_i, 2);
    layer l;
    set_up(&l, &layers[0].storage, SHAPE(2, 19, 29), SHAPE(29, 67));
    check_backward(&l);
    save_product(&l);
    check_forward(&l, false);
    check_backward(&l);

    set_up(&l, &layers[1].storage, SHAPE(40, 24), SHAPE(24, 56));
    check_backward(&l);
}
END_TEST

START_TEST(a_wide_cotangent_keeps_its_range_between_narrow_factors)
{
    use_device(_i, 3);
    fg_tensor *one = tensor_of(FG_F16, SHAPE(1, 1), VALUES(1)), *grad = blank(FG_F32, SHAPE(1, 2));
    fg_tensor *ones = tensor_of(FG_F16, SHAPE(1, 2), VALUES(1, 1));
    fg_tensor *cotangent = tensor_of(FG_F32, SHAPE(1, 2), VALUES(0x1p-30, 0x1p30));
    fg_function *f = parse("2*z");
    fg_epilogue e = FG_EPILOGUE_INIT(f, 0, NULL);
    ASSERT_OK(fg_matmul_vjp(one, ones, &e, cotangent, NULL, grad, NULL, NULL));
    ASSERT_HOLDS(grad, 0x1p-29, 0x1p31);
    fg_function_free(f);
}
END_TEST

/* The factors are zero, so only the saved product can give this slope. */
START_TEST(a_saved_product_is_trusted)
{
    use_device(_i, 3);
    fg_tensor *zero = tensor_of(FG_F32, SHAPE(2, 2), NULL), *grad = blank(FG_F32, SHAPE(2));
    fg_function *f = parse("z*gain");
    fg_epilogue e = FG_EPILOGUE_INIT(f, 1, LIST(tensor_of(FG_F32, SHAPE(2), VALUES(5, 7))));
    e.product = tensor_of(FG_F32, SHAPE(2, 2), VALUES(1, 2, 3, 4));
    ASSERT_OK(fg_matmul_vjp(zero, zero, &e, e.product, NULL, NULL, &grad, NULL));
    ASSERT_HOLDS(grad, 10, 20);
    fg_function_free(f);
}
END_TEST

START_TEST(a_prepared_layer_reads_its_number_at_each_run)
{
    fg_device *device = use_device(_i, 4);
    layer l;
    set_up(&l, &layers[0].storage, SHAPE(37, 29), SHAPE(29, 67));
    const array output = blank_array(FG_F32, l.out, PACKED);
    const array grad_b = blank_array(FG_F32, l.b, PACKED);
    fg_call *calls[2];
    ASSERT_OK(fg_tensor_set_number(l.inputs[SCALE], 100));
    ASSERT_OK(fg_prepare_matmul(&calls[0], l.x.tensor, l.weights.tensor, &l.epilogue, output.tensor,
                                NULL));
    ASSERT_OK(fg_prepare_matmul_vjp(&calls[1], l.x.tensor, l.weights.tensor, &l.epilogue,
                                    l.residual.tensor, NULL, grad_b.tensor, NULL, NULL));
    const uint64_t compiles = fg_device_counter(device, FG_COUNTER_COMPILES);
    ASSERT_OK(fg_tensor_set_number(l.inputs[SCALE], scale));
    forbid_allocations(true);
    for (int i = 0; i < COUNT(calls); i++)
        ASSERT_OK(fg_call_run(calls[i]));
    forbid_allocations(false);
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_COMPILES), compiles);
    assert_output(&l, output);
    assert_factor_gradient(&l, B, adjoint_of(&l, l.residual.values), grad_b);
    for (int i = 0; i < COUNT(calls); i++)
        fg_call_free(calls[i]);
}
END_TEST

START_TEST(each_instruction_set_matches)
{
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 5);
    layer l;
    set_up(&l, &layers[0].storage, SHAPE(37, 29), SHAPE(29, 67));
    check_forward(&l, true);
}
END_TEST

START_TEST(it_works_without_a_host_compiler)
{
    setenv("FUSEGRAD_CC", "/bin/false", 1);
    setenv("FUSEGRAD_STRICT", "0", 1);
    setenv("FUSEGRAD_CACHE_DIR", scratch_folder(), 1);
    fg_device *device = use_device(ON_CPU, 6);
    layer l;
    set_up(&l, &layers[0].storage, SHAPE(19, 29), SHAPE(29, 23));
    check_backward(&l);
    check_forward(&l, true);
    ck_assert_ptr_nonnull(fg_device_fallback_reason(device));
}
END_TEST

/* Indices */

static fg_epilogue epilogue_of(fg_callback *callback, int n_inputs, fg_tensor *const *inputs)
{
    return (fg_epilogue){sizeof(fg_epilogue), traced(callback, 1 + n_inputs, NULL), n_inputs,
                         inputs};
}

static fg_expr dropout(const fg_expr *in, void *user)
{
    (void)user;
    return fg_where(fg_lt(fg_uniform(in[1], fg_index(in[0])), 0.5), fg_mul(in[0], 2), 0);
}

static double *dropped_out(const double *values, int64_t count, double seed)
{
    double *kept = zeros(count);
    for (int64_t i = 0; i < count; i++)
        kept[i] = fg_value(fg_uniform(seed, (double)i)) < 0.5 ? 2 * values[i] : 0;
    return kept;
}

/* The index is the output's row-major one, however the kernel turns the product round. */
START_TEST(dropout_has_one_mask_forward_and_backward)
{
    const shape a = SHAPE(2, 19, 13), b = SHAPE(13, 37), out = SHAPE(2, 19, 37);
    const int64_t size = size_of(out);
    use_device(_i, 7);
    fg_tensor *seed;
    ASSERT_OK(fg_tensor_number(&seed, 12345));
    keep(seed);
    const fg_epilogue e = epilogue_of(dropout, 1, &seed);
    const array x = random_array(FG_F32, a, PACKED), weights = random_array(FG_F32, b, PACKED);
    const array cotangent = random_array(FG_F32, out, PACKED);
    const double *values[] = {x.values, weights.values, dropped_out(cotangent.values, size, 12345)};

    const sums product = contract(PRODUCT, a, b, values, FG_F32, false);
    const array output = blank_array(FG_F32, out, TRANSPOSED);
    ASSERT_OK(fg_matmul(x.tensor, weights.tensor, &e, output.tensor, NULL));
    assert_within(output, dropped_out(product.values, size, 12345),
                  dropped_out(product.errors, size, 12345), "the output");

    const sums want = contract(B, a, b, values, FG_F32, false);
    const array grad_b = blank_array(FG_F32, b, PACKED);
    ASSERT_OK(fg_matmul_vjp(x.tensor, weights.tensor, &e, cotangent.tensor, NULL, grad_b.tensor,
                            NULL, NULL));
    assert_within(grad_b, want.values, want.errors, "grad_b");
}
END_TEST

static fg_expr times_entry(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(in[0], fg_take(in[1], in[2]));
}

START_TEST(a_table_is_read_and_a_bad_index_is_reported)
{
    use_device(_i, 8);
    fg_tensor *a = tensor_of(FG_F32, SHAPE(2, 2), VALUES(1, 2, 3, 4)), *grad_a = blank_like(a);
    fg_tensor *b = tensor_of(FG_F32, SHAPE(2, 3), VALUES(1, 0, 1, 0, 1, 1));
    fg_tensor *table = tensor_of(FG_F32, SHAPE(3), VALUES(10, 100, 1000));
    fg_tensor *indices = tensor_of(FG_I32, SHAPE(2, 3), VALUES(0, 1, 2, 2, 0, 0));
    fg_tensor *output = blank(FG_F32, SHAPE(2, 3)), *grad_table = blank_like(table);
    fg_tensor *ones = tensor_of(FG_F32, SHAPE(2, 3), VALUES(1, 1, 1, 1, 1, 1));
    const fg_epilogue e = epilogue_of(times_entry, 2, LIST(table, indices));
    ASSERT_OK(settled(fg_matmul(a, b, &e, output, NULL)));
    ASSERT_HOLDS(output, 10, 200, 3000, 3000, 40, 70);

    const int32_t bad[] = {0, 1, 2, 2, 3, -1};
    const char *report = "the index of item 4 is 3, but that axis of inputs[0] has 3 entries";
    ASSERT_OK(fg_tensor_write(indices, bad, sizeof bad));
    ASSERT_FAILS(settled(fg_matmul(a, b, &e, output, NULL)), FG_ERR_INDEX, report);
    ASSERT_HOLDS(output, 10, 200, 3000, 3000, 0, 0);
    ASSERT_FAILS(settled(fg_matmul_vjp(a, b, &e, ones, grad_a, NULL, LIST(grad_table, NULL), NULL)),
                 FG_ERR_INDEX, report);
    ASSERT_HOLDS(grad_a, 1010, 1100, 1000, 0);
    ASSERT_HOLDS(grad_table, 1, 2, 6);
}
END_TEST

/* Long enough for the emitters to cut it into functions. */
static fg_expr long_chain(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0];
    for (int i = 0; i < 250; i++)
        x = fg_abs(fg_sub(x, 1));
    return x;
}

START_TEST(a_long_epilogue_is_applied_whole)
{
    use_device(_i, 10);
    fg_tensor *a = tensor_of(FG_F32, SHAPE(2), VALUES(100, 1)), *output = blank(FG_F32, SHAPE(2));
    fg_tensor *b = tensor_of(FG_F32, SHAPE(2, 2), VALUES(3, 4, 5, 6));
    const fg_epilogue e = epilogue_of(long_chain, 0, NULL);
    ASSERT_OK(fg_matmul(a, b, &e, output, NULL));
    ASSERT_HOLDS(output, 305 - 250, 406 - 250);
}
END_TEST

static fg_expr plus_input(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[0], in[1]);
}

START_TEST(the_product_of_two_vectors_takes_an_epilogue)
{
    use_device(_i, 9);
    fg_tensor *v = tensor_of(FG_F32, SHAPE(3), VALUES(1, 2, 3)), *grad_a = blank_like(v);
    fg_tensor *offset = tensor_of(FG_F32, SCALAR, VALUES(100)), *grad = blank_like(offset);
    const fg_epilogue e = epilogue_of(plus_input, 1, &offset);
    ASSERT_OK(fg_matmul(v, v, &e, offset, NULL));
    ASSERT_HOLDS(offset, 114);
    ASSERT_OK(fg_matmul_vjp(v, v, &e, offset, grad_a, NULL, &grad, NULL));
    ASSERT_HOLDS(grad_a, 114, 228, 342);
    ASSERT_HOLDS(grad, 114);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, bias_gelu_and_a_residual_in_place_match);
    add_device_test(tests, gradients_match_with_the_product_repeated_or_saved);
    add_device_test(tests, a_wide_cotangent_keeps_its_range_between_narrow_factors);
    add_device_test(tests, a_saved_product_is_trusted);
    add_device_test(tests, a_prepared_layer_reads_its_number_at_each_run);
    add_device_test(tests, dropout_has_one_mask_forward_and_backward);
    add_device_test(tests, a_table_is_read_and_a_bad_index_is_reported);
    add_device_test(tests, a_long_epilogue_is_applied_whole);
    add_device_test(tests, the_product_of_two_vectors_takes_an_epilogue);
    if (!is_tested(ON_CPU))
        return;
    tcase_add_loop_test(tests, each_instruction_set_matches, 0, N_INSTRUCTION_SETS);
    tcase_add_test(tests, it_works_without_a_host_compiler);
}
