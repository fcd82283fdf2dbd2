/* In a trace, bool, u8, i16 and u16 are the same 64-bit integers that i32 and i64 are, although
 * compiled kernels compute with most of them as reals. */
#include "tests/storage/variants.h"

#include <string.h>

enum { N_INPUTS = 4, N_OUTPUTS = 40, ITEMS = 299 };

static const fg_dtype types[N_INPUTS] = {FG_BOOL, FG_U8, FG_I16, FG_U16};

static fg_expr random_op(uint64_t *state, const fg_expr *pool, int count)
{
    static const double constants[] = {0, -0.0, -1, 3, -255, 256, 257, 1 << 24};
    const fg_expr a = pool[random_below(state, count)], b = pool[random_below(state, count)];
    const fg_expr c = random_below(state, 3)
                          ? pool[random_below(state, count)]
                          : fg_const(constants[random_below(state, COUNT(constants))]);
    switch (random_below(state, 9)) {
    case 0:
        return fg_add(a, c);
    case 1:
        return fg_sub(c, a);
    case 2:
        return fg_neg(a);
    case 3:
        return fg_max(a, c);
    case 4:
        return fg_where(fg_eq(a, b), c, b);
    case 5:
        return fg_where(a, b, c);
    default:
        return fg_mul(a, c);
    }
}

static void random_integers(const fg_expr *in, fg_expr *out, void *state)
{
    fg_expr pool[N_INPUTS + N_OUTPUTS];
    for (int k = 0; k < COUNT(pool); k++)
        pool[k] = k < N_INPUTS ? fg_to_int(in[k]) : random_op(state, pool, k);
    memcpy(out, pool + N_INPUTS, N_OUTPUTS * sizeof *out);
}

/* Half of them are 0 or the type's extremes. */
static double *awkward_values(uint64_t *state, fg_dtype dtype)
{
    const double least = dtype == FG_I16 ? -32768 : 0;
    const double most = least + (dtype == FG_BOOL ? 1 : dtype == FG_U8 ? 255 : 65535);
    double *values = zeros(ITEMS);
    for (int i = 0; i < ITEMS; i++) {
        const double special[] = {0, least, most};
        const int k = random_below(state, 2 * COUNT(special));
        values[i] = k < COUNT(special) ? special[k] : floor(random_between(state, least, most + 1));
    }
    return values;
}

static void map_integers(const fg_function *f, double *const *values, const fg_dtype *input_types,
                         fg_dtype real, fg_tensor **out)
{
    fg_tensor *in[N_INPUTS];
    for (int i = 0; i < N_INPUTS; i++)
        in[i] = tensor_of(input_types ? input_types[i] : FG_I64, SHAPE(ITEMS), values[i]);
    for (int k = 0; k < N_OUTPUTS; k++)
        out[k] = blank(k % 8 == 7 ? FG_I64 : real, SHAPE(ITEMS));
    ASSERT_OK(fg_map(f, N_INPUTS, in, N_OUTPUTS, out, NULL));
}

START_TEST(arithmetic_gives_the_bits_that_it_gives_on_i64)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        uint64_t state = seed;
        const fg_dtype real = seed % 2 ? FG_F64 : FG_F32;
        const fg_function *f = traced_many(random_integers, N_INPUTS, N_OUTPUTS, &state);
        double *values[N_INPUTS];
        fg_tensor *want[N_OUTPUTS], *got[N_OUTPUTS];
        for (int i = 0; i < N_INPUTS; i++)
            values[i] = awkward_values(&state, types[i]);
        use_device(ON_INTERP, 1);
        map_integers(f, values, NULL, real, want);
        use_device(_i, 1);
        map_integers(f, values, types, real, got);
        for (int k = 0; k < N_OUTPUTS; k++) {
            ck_assert_msg(memcmp((char *)values_of(got[k]), (char *)values_of(want[k]),
                                 ITEMS * sizeof(double)) == 0,
                          "seed %d, output %d", (int)seed, k);
        }
    }
}
END_TEST

static void image_formulas(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr difference = fg_sub(in[0], in[1]);
    out[0] = fg_div(in[2], 4);
    out[1] = difference;
    out[2] = fg_mul(in[3], fg_square(difference));
    out[3] = fg_lt(in[0], in[1]);
    out[4] = fg_add(in[2], in[2]);
}

START_TEST(images_neither_wrap_around_nor_need_integer_instructions)
{
    use_device(_i, 1);
    const fg_function *f = traced_many(image_formulas, 4, 5, NULL);
    fg_tensor *in[] = {tensor_of(FG_U16, SHAPE(3), VALUES(0, 65535, 7)),
                       tensor_of(FG_U16, SHAPE(3), VALUES(65535, 65533, 9)),
                       tensor_of(FG_U8, SHAPE(3), VALUES(255, 1, 127)), blank(FG_BOOL, SHAPE(3))};
    fg_tensor *out[] = {blank(FG_F16, SHAPE(3)), blank(FG_F32, SHAPE(3)), blank(FG_F32, SHAPE(3)),
                        blank(FG_BOOL, SHAPE(3)), blank(FG_U8, SHAPE(3))};
    ASSERT_OK(fg_tensor_write(in[3], (uint8_t[]){0, 0x80, 2}, 3));
    ASSERT_OK(fg_map(f, 4, in, 5, out, NULL));
    ASSERT_HOLDS(out[0], 63.75, 0.25, 31.75);
    ASSERT_HOLDS(out[1], -65535, 2, -2);
    ASSERT_HOLDS(out[2], 0, 4, 4);
    ASSERT_HOLDS(out[3], 1, 0, 1);
    ASSERT_HOLDS(out[4], 255, 2, 254);
    if (_i == ON_INTERP)
        return;

    char *source;
    fg_call *call;
    ASSERT_OK(fg_prepare_map(&call, f, 4, in, 5, out, NULL));
    ASSERT_OK(fg_call_source(&source, call, f));
    ck_assert_ptr_null(strstr(source, "const integer v"));
    fg_string_free(source);
    fg_call_free(call);
}
END_TEST

static fg_expr lookup(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

START_TEST(misuse_is_reported_with_the_type_or_the_index)
{
    use_device(_i, 1);
    const fg_function *f = traced(lookup, 2, NULL);
    fg_tensor *in[] = {random_tensor(FG_F16, SHAPE(4)),
                       tensor_of(FG_I16, SHAPE(2), VALUES(3, -300))};
    fg_tensor *loss = blank(FG_F32, SCALAR);
    ASSERT_FAILS(settled(fg_value_and_grad(f, FG_SUM, 2, in, loss, NULL, NULL)), FG_ERR_INDEX,
                 "-300");
    ASSERT_FAILS(fg_value_and_grad(f, FG_SUM, 2, in, blank(FG_BOOL, SCALAR), NULL, NULL),
                 FG_ERR_ARGUMENT, "loss is bool");
    ASSERT_FAILS(
        fg_value_and_grad(f, FG_SUM, 2, in, loss, LIST(NULL, blank(FG_F16, SHAPE(2))), NULL),
        FG_ERR_ARGUMENT, "grads[1] must be NULL");
    fg_tensor *plan;
    ASSERT_FAILS(fg_index_plan(&plan, in[0]), FG_ERR_ARGUMENT, "indices is f16");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, arithmetic_gives_the_bits_that_it_gives_on_i64);
    add_device_test(tests, images_neither_wrap_around_nor_need_integer_instructions);
    add_device_test(tests, misuse_is_reported_with_the_type_or_the_index);
}
