/* Walks the op table: one export has every public op, so that a new one is tested unasked. */
#include "jit/ir/ops.h"
#include "tests/interop/exported.h"

enum { SAMPLES = 64, OPS = FG_PUBLIC_OP_COUNT, OPERANDS = FG_MAX_ARITY * OPS };

/* Each op has its own operands and its own weight, in which the slope is the op's value. */
static fg_expr every_op(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr operands[OPERANDS], sum = fg_const(0);
    fg_unpack(in[0], OPERANDS, operands);
    for (size_t op = 0; op < OPS; op++)
        sum = fg_add(
            sum, fg_mul(fg_at(in[1], (int)op), fg_apply((fg_op)op, operands + FG_MAX_ARITY * op)));
    return fg_add(sum, operands[OPERANDS - 1]); /* The last that is read sets the layout. */
}

static exported export_every_op(const char *target, fg_dtype dtype)
{
    return export_as(target, traced(every_op, 2, NULL),
                     (const unsigned[]){FG_INPUT_GRADIENT, FG_INPUT_GRADIENT}, dtype, FG_SUM);
}

/* Most are small, where all functions are defined. Others are large, whole or special. */
static fg_tensor *draw_operands(fg_dtype dtype)
{
    static const double special[] = {0, -1, 1, 1e30, -1e30, INFINITY, -INFINITY, NAN};
    double *x = random_values((int64_t)SAMPLES * OPERANDS, -1, 1);
    for (int i = 0; i < SAMPLES * OPERANDS; i++) {
        const int sample = i / OPERANDS;
        x[i] = sample < 16   ? x[i]
               : sample < 28 ? 20 * x[i]
               : sample < 40 ? round(4 * x[i])
                             : special[(int)(fabs(x[i]) * COUNT(special))];
    }
    return tensor_of(dtype, SHAPE(SAMPLES, OPERANDS), x);
}

static void compare(const fg_tensor *got, const fg_tensor *want, int per_op, const char *what)
{
    const double *a = values_of(got), *b = values_of(want);
    const double tolerance = rounding_of(fg_tensor_dtype(got));
    for (int i = 0; i < SAMPLES * OPS * per_op; i++) {
        const bool is_same = a[i] == b[i] || (isnan(a[i]) && isnan(b[i]));
        if (!is_same && !(isfinite(b[i]) && fabs(a[i] - b[i]) <= tolerance * (1 + fabs(b[i]))))
            ck_abort_msg("%s of %s in sample %d is %.17g, not %.17g", what,
                         fg_ops[i / per_op % OPS].name, i / per_op / OPS, a[i], b[i]);
    }
}

START_TEST(exported_c_gives_each_ops_value_and_slopes)
{
    typedef float sum_of_f32(size_t, const float *, const float *, float *, float *);
    typedef double sum_of_f64(size_t, const double *, const double *, double *, double *);
    const fg_dtype dtype = (fg_dtype)_i;
    use_device(ON_INTERP, 1);
    fg_tensor *x = draw_operands(dtype), *weights = random_tensor(dtype, SHAPE(SAMPLES, OPS));
    fg_tensor *slopes = blank_like(x), *values = blank_like(weights);
    exported code = export_every_op("c", dtype);
    any_function *sum = load_c(&code, "", "loss_sum");
    void *a[] = {fg_tensor_data(x), fg_tensor_data(weights), fg_tensor_data(slopes),
                 fg_tensor_data(values)};
    if (dtype == FG_F32)
        ((sum_of_f32 *)sum)(SAMPLES, a[0], a[1], a[2], a[3]);
    else
        ((sum_of_f64 *)sum)(SAMPLES, a[0], a[1], a[2], a[3]);

    const solution want = solve(&(problem){traced(every_op, 2, NULL), FG_SUM, {x, weights}});
    compare(values, want.grads[1], 1, "the value");
    compare(slopes, want.grads[0], FG_MAX_ARITY, "a slope");
    free_exported(&code);
}
END_TEST

START_TEST(exported_cuda_has_each_op)
{
    exported code = export_every_op("cuda", FG_F32);
    compile_cuda(&code);
    free_exported(&code);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_loop_test(tests, exported_c_gives_each_ops_value_and_slopes, FG_F32, FG_F64 + 1);
    if (is_tested(ON_CUDA))
        tcase_add_test(tests, exported_cuda_has_each_op);
}
