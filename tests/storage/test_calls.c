/* Calls that mix types, against the interpreter on the same numbers in f64 and i64. */
#include "src/base/dtypes.h"
#include "tests/storage/variants.h"

#include <string.h>

enum { MOST = 8, MOST_RESULTS = MOST + 2 };

typedef struct operand {
    fg_dtype dtype;
    shape shape;
    int limit; /* of integers, which are never negative */
    enum { PACKED, STRIDED, SHIFTED, PLANNED } layout;
} operand;

typedef struct mixture {
    const char *name;
    fg_callback *callback;
    fg_dtype loss;
    fg_reduction reduction;
    operand inputs[MOST];
    int n_inputs, hessian_rows;
    fg_math math;
} mixture;

#define OPERANDS(...) .inputs = {__VA_ARGS__}, .n_inputs = COUNT(((operand[]){__VA_ARGS__}))

static fg_expr affine(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr error = fg_sub(fg_fma(in[0], in[1], in[2]), fg_div(in[3], 255));
    return fg_mul(in[4], fg_square(error));
}

static fg_expr cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr logits = fg_fma(in[0], in[1], in[2]);
    return fg_weighted(fg_sub(fg_row_logsumexp(logits), fg_row_pick(logits, in[3])), in[4]);
}

static fg_expr colours(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr a[3], b[3];
    fg_unpack(in[0], 3, a);
    fg_unpack(in[1], 3, b);
    return fg_mul(fg_div(fg_dot(3, a, b), 255), fg_sub(fg_at(in[2], 0), fg_at(in[2], 3)));
}

/* The first table has three scatters, and the second one. */
static fg_expr lookups(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr other = fg_take(in[0], fg_take(in[2], in[3]));
    return fg_fma(fg_take(in[0], in[3]), fg_take(in[1], in[4]),
                  fg_mul(other, fg_take(in[0], fg_sub(6, in[4]))));
}

static fg_expr embeddings(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_row_sum(fg_mul(fg_take(in[0], in[1]), fg_take(in[0], in[2]))));
}

static fg_expr curved(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(fg_sub(fg_mul(in[0], fg_sin(in[1])), fg_div(in[2], 64)));
}

/* Has so many operands that its kernel is cut into parts. */
static fg_expr polynomial(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr sum = fg_const(0);
    for (int k = 0; k < 48; k++)
        sum = fg_fma(sum, fg_div(in[1], 256), fg_at(in[0], k));
    return fg_mul(sum, in[2]);
}

/* clang-format off */
#define AFFINE(x, w, b, layout) affine, OPERANDS( \
    {x, {2, {301, 24}}, 0, layout}, {w, {1, {24}}}, {b, {2, {301, 1}}}, \
    {FG_U8, {2, {301, 24}}, 256, layout}, {FG_BOOL, {2, {301, 1}}, 2})
#define CROSS_ENTROPY(x, columns, label) cross_entropy, OPERANDS( \
    {x, {2, {43, columns}}}, {FG_F32}, {x, {1, {columns}}}, \
    {label, {1, {43}}, columns}, {FG_BOOL, {1, {43}}, 2})
#define COLOURS(x, y) colours, OPERANDS( \
    {x, {2, {77, 3}}}, {FG_U8, {2, {77, 3}}, 256}, {y, {2, {77, 4}}})
#define LOOKUPS(x, y, layout) lookups, OPERANDS( \
    {x, {1, {7}}}, {y, {1, {7}}}, {FG_I16, {1, {7}}, 7}, \
    {FG_U8, {1, {1001}}, 7, layout}, {FG_U16, {1, {1001}}, 7, layout})

static const mixture mixtures[] = {
    {"sums over axes", AFFINE(FG_BF16, FG_F16, FG_BF16, PACKED), .reduction = FG_MEAN},
    {"strides", AFFINE(FG_F16, FG_BF16, FG_F64, STRIDED), .reduction = FG_SUM, .loss = FG_BF16},
    {"odd addresses", AFFINE(FG_BF16, FG_F16, FG_BF16, SHIFTED), .reduction = FG_MEAN},
    {"long rows", CROSS_ENTROPY(FG_BF16, 203, FG_U8), .reduction = FG_MEAN},
    {"short rows", CROSS_ENTROPY(FG_F16, 3, FG_I16), .reduction = FG_SUM, .loss = FG_F16},
    {"structs", COLOURS(FG_BF16, FG_F16), .reduction = FG_SUM},
    {"structs in f64", COLOURS(FG_F16, FG_BF16), .reduction = FG_SUM, .loss = FG_F64},
    {"tables", LOOKUPS(FG_BF16, FG_F16, PACKED), .reduction = FG_SUM},
    {"plans", LOOKUPS(FG_F16, FG_BF16, PLANNED), .reduction = FG_SUM, .loss = FG_F64},
    {"fast tables", LOOKUPS(FG_BF16, FG_F32, PACKED), .reduction = FG_SUM, .math = FG_MATH_FAST},
    {"rows of a table", embeddings, .reduction = FG_MEAN, OPERANDS(
        {FG_BF16, {2, {5, 40}}}, {FG_U16, {1, {99}}, 5}, {FG_BOOL, {1, {99}}, 2})},
    {"a shared Hessian", curved, .reduction = FG_MEAN, .hessian_rows = 2, OPERANDS(
        {FG_F16}, {FG_BF16}, {FG_I16, {1, {5000}}, 100})},
    {"a large kernel", polynomial, .reduction = FG_SUM, OPERANDS(
        {FG_BF16, {1, {48}}}, {FG_U8, {1, {37}}, 256}, {FG_F16, {1, {37}}})},
    {"Hessians", curved, .reduction = FG_SUM, .hessian_rows = 2, OPERANDS(
        {FG_F16, {1, {37}}}, {FG_BF16, {1, {37}}}, {FG_U16, {0}, 100})},
};
/* clang-format on */

static fg_tensor *laid_out(const operand *o, const double *values)
{
    fg_tensor *packed = tensor_of(o->dtype, o->shape, values);
    if (o->layout == PACKED || o->layout == PLANNED)
        return o->layout == PLANNED ? plan_of(packed) : packed;

    fg_tensor *base = blank(o->dtype, SHAPE(fg_tensor_size(packed) + 1));
    fg_tensor *view = view_of(base, 1, o->shape,
                              o->layout == STRIDED ? (int64_t[]){1, o->shape.extents[0]} : NULL);
    void *bytes = zeros(fg_tensor_size(packed));
    ASSERT_OK(fg_tensor_read(packed, bytes, fg_tensor_bytes(packed)));
    ASSERT_OK(fg_tensor_write(view, bytes, fg_tensor_bytes(packed)));
    return view;
}

static operand widened(operand o)
{
    return (operand){fg_is_integer(o.dtype) ? FG_I64 : FG_F64, o.shape};
}

/* The results are the gradients, the loss and the Hessian. */
static void run(const mixture *m, double *const *values, bool is_reference,
                fg_tensor *results[MOST_RESULTS])
{
    const fg_options options = {sizeof options, is_reference ? FG_MATH_EXACT : m->math};
    fg_tensor *inputs[MOST] = {0};
    for (int i = 0; i < m->n_inputs; i++) {
        const operand o = is_reference ? widened(m->inputs[i]) : m->inputs[i];
        inputs[i] = laid_out(&o, values[i]);
        results[i] = fg_is_integer(o.dtype) ? NULL : laid_out(&o, values[i]);
    }
    results[MOST] = blank(is_reference ? FG_F64 : m->loss, SCALAR);
    if (m->hessian_rows) {
        shape s = m->inputs[0].shape;
        s.extents[s.rank++] = m->hessian_rows;
        s.extents[s.rank++] = m->hessian_rows;
        results[MOST + 1] = blank(fg_tensor_dtype(inputs[0]), s);
    }
    ASSERT_OK(settled(fg_value_grad_hessian(traced(m->callback, m->n_inputs, NULL), m->reduction,
                                            m->n_inputs, inputs, results[MOST], results,
                                            results[MOST + 1], &options)));
}

static double half_an_ulp(fg_dtype dtype, double x)
{
    if (!fg_is_half(dtype) || x == 0)
        return 0;
    return dtype == FG_F16 ? fmax(ldexp(1, ilogb(x) - 11), 0x1p-25) : ldexp(1, ilogb(x) - 8);
}

/* Leaves room for f32's errors and for one rounding to the result's type, but not for two. */
static void assert_rounded_once(const mixture *m, int k, const fg_tensor *result,
                                const fg_tensor *reference)
{
    const double *got = values_of(result), *want = values_of(reference);
    double largest = 0;
    for (int64_t i = 0; i < fg_tensor_size(result); i++)
        largest = fmax(largest, fabs(want[i]));
    ck_assert_double_gt(largest, 0);
    for (int64_t i = 0; i < fg_tensor_size(result); i++) {
        if (!(fabs(got[i] - want[i]) <=
              half_an_ulp(fg_tensor_dtype(result), want[i]) + rounding_of(FG_F32) * largest))
            ck_abort_msg("%s: element %lld of result %d is %.9g, not %.9g", m->name, (long long)i,
                         k, got[i], want[i]);
    }
}

static void check_mixture(const mixture *m, int device)
{
    double *values[MOST] = {0};
    fg_tensor *want[MOST_RESULTS] = {0}, *got[MOST_RESULTS] = {0};
    use_device(ON_INTERP, 7);
    for (int i = 0; i < m->n_inputs; i++) {
        const operand *o = &m->inputs[i];
        values[i] = values_of(o->limit ? random_indices(o->dtype, o->shape, o->limit)
                                       : random_tensor(o->dtype, o->shape));
    }
    run(m, values, true, want);
    use_device(device, 7);
    run(m, values, false, got);
    for (int k = 0; k < MOST_RESULTS; k++) {
        if (want[k])
            assert_rounded_once(m, k, got[k], want[k]);
    }
}

START_TEST(types_mix_and_results_are_rounded_once)
{
    for (int n = 0; n < COUNT(mixtures); n++)
        check_mixture(&mixtures[n], _i);
}
END_TEST

static void reversed(const fg_expr *in, fg_expr *out, void *width)
{
    fg_expr parts[8];
    const int n = *(const int *)width;
    for (int k = 0; k < n; k++)
        parts[k] = fg_at(in[0], n - 1 - k);
    out[0] = fg_pack(n, parts);
}

START_TEST(each_instruction_set_moves_structs)
{
    static const fg_dtype types[][2] = {{FG_U8, FG_F16}, {FG_BF16, FG_U8}, {FG_I16, FG_F64}};
    static const int widths[] = {2, 3, 4, 7, 8};
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 1);
    for (int n = 0; n < COUNT(widths); n++) {
        int width = widths[n];
        const fg_dtype *type = types[n % COUNT(types)];
        fg_tensor *in = tensor_of(type[0], SHAPE(37, width),
                                  values_of(random_indices(FG_U8, SHAPE(37, width), 256)));
        fg_tensor *out = blank(type[1], SHAPE(37, width));
        describe_case("structs of %d", width);
        ASSERT_OK(fg_map(traced_many(reversed, 1, 1, &width), 1, &in, 1, &out, NULL));
        ASSERT_SAME(out, view_of(in, width - 1, SHAPE(37, width), (int64_t[]){width, -1}));
    }
}
END_TEST

START_TEST(reductions_accumulate_in_f32)
{
    enum { ROWS = 3, COLUMNS = 4096 }; /* bf16 would stop counting at 256 */
    use_device(_i, 1);
    fg_tensor *ones = tensor_of(FG_BF16, SHAPE(ROWS, COLUMNS), NULL);
    fg_tensor *sums = blank(FG_BF16, SHAPE(ROWS)), *largest = blank(FG_F16, SCALAR);
    fg_function *increment = parse("x + 1");
    ASSERT_OK(fg_map(increment, 1, &ones, 1, &ones, NULL));
    ASSERT_OK(fg_reduce(FG_SUM, ones, 1, (int[]){1}, sums, NULL));
    ASSERT_HOLDS(sums, COLUMNS, COLUMNS, COLUMNS);
    ASSERT_OK(
        fg_reduce(FG_MAX, tensor_of(FG_I16, SHAPE(3), VALUES(-9, -2, -5)), 0, NULL, largest, NULL));
    ASSERT_HOLDS(largest, -2);
    fg_function_free(increment);
}
END_TEST

static fg_expr second_minus_third(const fg_expr *in, void *user)
{
    (void)user;
    return fg_sub(fg_mul(fg_take(in[0], in[1]), 257), fg_mul(fg_take(in[0], in[2]), 256));
}

/* Nothing but the gradient says that this kernel needs bf16, which has no 257. */
START_TEST(scatters_to_one_table_are_rounded_together)
{
    use_device(_i, 1);
    fg_tensor *in[] = {random_tensor(FG_F32, SHAPE(3)), tensor_of(FG_I32, SHAPE(2), VALUES(0, 1)),
                       tensor_of(FG_I32, SHAPE(2), VALUES(1, 0))};
    fg_tensor *grads[3] = {blank(FG_BF16, SHAPE(3))};
    ASSERT_OK(
        fg_value_and_grad(traced(second_minus_third, 3, NULL), FG_SUM, 3, in, NULL, grads, NULL));
    ASSERT_HOLDS(grads[0], 1, 1, 0);
}
END_TEST

static fg_expr square_with_slope(const fg_expr *in, void *factor)
{
    return fg_custom(fg_square(in[0]), 1, in, (fg_expr[]){fg_mul(in[0], *(double *)factor)});
}

static fg_status no_loss(double *loss, void *user)
{
    (void)user;
    *loss = 0;
    return FG_OK;
}

START_TEST(gradients_in_halves_are_checked_on_a_copy)
{
    use_device(ON_CPU, 1);
    fg_tensor *x = tensor_of(FG_BF16, SHAPE(2), VALUES(1.5, -0.75)),
              *slopes = blank(FG_F32, SHAPE(2));
    ASSERT_OK(
        fg_check_function(traced(square_with_slope, 1, &(double){2}), 1, &x, 0, NULL, 1e-3, NULL));
    ASSERT_FAILS(fg_check_function(traced(square_with_slope, 1, &(double){2.02}), 1, &x, 0, NULL,
                                   1e-3, NULL),
                 FG_ERR_GRADIENT, "finite differences give");
    ASSERT_HOLDS(x, 1.5, -0.75);
    ASSERT_FAILS(fg_check_gradients(no_loss, NULL, 1, &x, &slopes, 1e-3, NULL), FG_ERR_ARGUMENT,
                 "inputs[0] is bf16 and its gradient f32");
}
END_TEST

static fg_expr product(const fg_expr *in, void *user)
{
    (void)user;
    return fg_mul(in[0], in[1]);
}

static char *source_of_product(fg_dtype dtype)
{
    char *source;
    fg_call *call;
    const fg_function *f = traced(product, 2, NULL);
    fg_tensor *x = blank(dtype, SHAPE(64));
    ASSERT_OK(fg_prepare_map(&call, f, 2, LIST(x, x), 1, &x, NULL));
    ASSERT_OK(fg_call_source(&source, call, f));
    fg_call_free(call);
    return source;
}

START_TEST(only_kernels_with_narrow_types_pay_for_them)
{
    if (_i == ON_INTERP)
        return;
    use_device(_i, 1);
    char *wide = source_of_product(FG_F32), *narrow = source_of_product(FG_BF16);
    ck_assert(!strstr(wide, "f16") && strstr(narrow, "f16"));
    ck_assert(_i != ON_CUDA || strstr(narrow, "#define FG_GROUP 8\n"));
    fg_string_free(wide);
    fg_string_free(narrow);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, types_mix_and_results_are_rounded_once);
    tcase_add_loop_test(tests, each_instruction_set_moves_structs, 0, N_INSTRUCTION_SETS);
    add_device_test(tests, reductions_accumulate_in_f32);
    add_device_test(tests, scatters_to_one_table_are_rounded_together);
    tcase_add_test(tests, gradients_in_halves_are_checked_on_a_copy);
    add_device_test(tests, only_kernels_with_narrow_types_pay_for_them);
}
