/* Whatever a callback can hold must compile beside each kernel's own names, and mean the same. */
#include "jit/ir/ops.h"
#include "tests/kernels/arrays.h"

#include <stdlib.h>

enum { ROWS = 29, COLUMNS = 37, DEPTH = 9, TABLE = 5 };
enum { BYTES, PAIRS, HALVES, ENTRIES, NUMBER, N_OWN };

/* With every op it is long enough to be cut into functions. */
static fg_expr everything(const fg_expr *in, void *n_supplied)
{
    const fg_expr *own = in + *(const int *)n_supplied;
    const fg_expr key = fg_int_mod(fg_add(fg_index(in[0]), own[BYTES]), TABLE);
    const fg_expr x = fg_mul(fg_sigmoid(in[0]), 0.5);
    const fg_expr operands[] = {fg_add(x, 0.25), fg_add(fg_abs(fg_at(own[PAIRS], 1)), 1),
                                own[NUMBER]};
    fg_expr sum = fg_mul(own[HALVES], fg_take(own[ENTRIES], key));
    for (fg_op op = 0; op < FG_PUBLIC_OP_COUNT; op++)
        sum = fg_add(sum, fg_apply(op, operands));
    return fg_add(in[0], fg_sin(fg_mul(sum, 0.01)));
}

static void make_own_inputs(fg_tensor **own, int64_t rows)
{
    own[BYTES] = random_indices(FG_U8, SHAPE(rows, 1), 200);
    own[PAIRS] = random_tensor(FG_F32, SHAPE(COLUMNS, 2));
    own[HALVES] = random_tensor(FG_BF16, SHAPE(rows, COLUMNS));
    own[ENTRIES] = random_tensor(FG_F32, SHAPE(TABLE));
    ASSERT_OK(fg_tensor_number(&own[NUMBER], 3));
    keep(own[NUMBER]);
}

static void check_epilogue(fg_dtype factors, int64_t rows)
{
    fg_tensor *a = random_tensor(factors, SHAPE(rows, DEPTH));
    fg_tensor *b = random_tensor(factors, SHAPE(DEPTH, COLUMNS));
    fg_tensor *inputs[1 + N_OWN] = {blank(FG_F32, SHAPE(rows, COLUMNS))};
    fg_tensor *fused = blank_like(inputs[0]), *apart = blank_like(inputs[0]);
    make_own_inputs(inputs + 1, rows);
    const fg_epilogue e = {sizeof e, traced(everything, 1 + N_OWN, &(int){1}), N_OWN, inputs + 1,
                           inputs[0]};
    ASSERT_OK(fg_matmul(a, b, &e, fused, NULL));
    ASSERT_OK(fg_map(e.f, 1 + N_OWN, inputs, 1, &apart, NULL));
    ASSERT_VALUES(fused, values_of(apart), rounding_of(FG_F32));
}

START_TEST(an_epilogue_gives_what_a_map_of_the_product_gives)
{
    use_device(_i, 1);
    check_epilogue(FG_F32, ROWS);
    check_epilogue(FG_F32, 2);
    check_epilogue(FG_BF16, ROWS);
}
END_TEST

enum { OUTPUT, GRAD_Q, GRAD_K, N_RESULTS };

static void attend(double **results, int device, int64_t queries)
{
    use_device(device, 2);
    fg_tensor *q = random_tensor(FG_F32, SHAPE(queries, DEPTH)), *own[N_OWN];
    fg_tensor *k = random_tensor(FG_F32, SHAPE(COLUMNS, DEPTH));
    fg_tensor *statistics = blank(FG_F32, SHAPE(queries, 2));
    fg_tensor *t[N_RESULTS] = {blank_like(q), blank_like(q), blank_like(k)};
    make_own_inputs(own, queries);
    const fg_scoring s = {sizeof s, .causal = true,
                          .f = traced(everything, FG_SCORE_INPUTS + N_OWN, &(int){FG_SCORE_INPUTS}),
                          N_OWN, own};
    ASSERT_OK(fg_attention(q, k, k, &s, t[OUTPUT], statistics, NULL));
    ASSERT_OK(fg_attention_vjp(q, k, k, &s, t[OUTPUT], statistics, q, t[GRAD_Q], t[GRAD_K], NULL,
                               NULL, NULL));
    for (int i = 0; i < N_RESULTS; i++)
        results[i] = values_of(t[i]);
}

static void check_score_callback(int device, int64_t queries)
{
    double *want[N_RESULTS], *got[N_RESULTS];
    attend(want, ON_INTERP, queries);
    attend(got, device, queries);
    for (int i = 0; i < N_RESULTS; i++)
        ASSERT_VALUES(tensor_of(FG_F64, SHAPE(i == GRAD_K ? COLUMNS : queries, DEPTH), got[i]),
                      want[i], rounding_of(FG_F32));
}

START_TEST(a_score_callback_gives_what_the_reference_gives)
{
    if (_i == ON_INTERP)
        return;
    check_score_callback(_i, ROWS);
    check_score_callback(_i, 2);
}
END_TEST

START_TEST(clang_compiles_them_too)
{
    if (!choose_compiler("clang"))
        return;
    check_score_callback(ON_CPU, ROWS);
    check_score_callback(ON_CPU, 2);
    check_epilogue(FG_F32, ROWS);
    check_epilogue(FG_F32, 2);

    fg_tensor *x = tensor_of(FG_F32, SHAPE(2), VALUES(7, 7));
    ASSERT_OK(fg_softmax(x, x, NULL));
    ASSERT_HOLDS(x, 0.5, 0.5);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_device_test(tests, an_epilogue_gives_what_a_map_of_the_product_gives);
    add_device_test(tests, a_score_callback_gives_what_the_reference_gives);
    tcase_add_test(tests, clang_compiles_them_too);
}
