/* Seeded random graphs. A recipe run on plain numbers builds no graph and meets no rewrite, so it
 * is the reference for the simplified graph; that in turn is the reference for each device. */
#include "jit/ir/ops.h"
#include "tests/harness.h"

#include <math.h>
#include <string.h>

enum { INPUTS = 3, MAX_STEPS = 24, ITEMS = 37 };

typedef struct recipe {
    int n_steps;
    double nudge; /* added to the last step's operands */
    struct step {
        fg_op op;
        int operands[FG_MAX_ARITY]; /* an input or an earlier step, or else -1 for the constant */
        double constant;
    } steps[MAX_STEPS];
} recipe;

static const double awkward[] = {0,   -0.0, 1,      -1,      2,        0.5,       -4, 3,
                                 0.1, 1e30, 5e-324, 1.7e308, INFINITY, -INFINITY, NAN};

static fg_expr cook(const fg_expr *in, void *user)
{
    const recipe *r = user;
    fg_expr values[INPUTS + MAX_STEPS];
    memcpy(values, in, INPUTS * sizeof *in);
    for (int i = 0; i < r->n_steps; i++) {
        const struct step *step = &r->steps[i];
        fg_expr x[FG_MAX_ARITY];
        for (int k = 0; k < FG_MAX_ARITY; k++)
            x[k] = step->operands[k] < 0 ? fg_const(step->constant) : values[step->operands[k]];
        for (int k = 0; k < FG_MAX_ARITY && r->nudge != 0 && i == r->n_steps - 1; k++)
            x[k] = fg_add(x[k], r->nudge);
        values[INPUTS + i] = fg_apply(step->op, x);
    }
    return values[INPUTS + r->n_steps - 1];
}

static double cook_plainly(recipe *r, const double *x)
{
    return fg_value(cook((fg_expr[]){fg_const(x[0]), fg_const(x[1]), fg_const(x[2])}, r));
}

/* Mostly the ops that have rewrites, on recent values, so that the rules meet each other. A
 * power's exponent is a constant, since on plain numbers every exponent looks like one. */
static recipe awkward_recipe(uint64_t *seed)
{
    static const fg_op favoured[] = {FG_OP_ADD, FG_OP_SUB, FG_OP_MUL, FG_OP_DIV,  FG_OP_NEG,
                                     FG_OP_NEG, FG_OP_LT,  FG_OP_LE,  FG_OP_EQ,   FG_OP_AND,
                                     FG_OP_OR,  FG_OP_NOT, FG_OP_ABS, FG_OP_WHERE};
    recipe r = {.n_steps = 2 + random_below(seed, 8)};
    for (int i = 0; i < r.n_steps; i++) {
        struct step *step = &r.steps[i];
        step->op = random_below(seed, 4) ? favoured[random_below(seed, COUNT(favoured))]
                                         : (fg_op)random_below(seed, FG_OP_INDEX);
        if (step->op == FG_OP_LOGADDEXP) /* A trace regroups a difference with one, on purpose. */
            step->op = FG_OP_HYPOT;
        step->constant = awkward[random_below(seed, COUNT(awkward))];
        for (int k = 0; k < FG_MAX_ARITY; k++)
            step->operands[k] = random_below(seed, 5) ? INPUTS + i - 1 - random_below(seed, 3) : -1;
        if (step->op == FG_OP_POW)
            step->operands[1] = -1;
    }
    return r;
}

static bool is_identical(double a, double b)
{
    return (a == b && signbit(a) == signbit(b)) || (isnan(a) && isnan(b));
}

static void fail_on(const fg_function *f, const double *x, double got, double want)
{
    char *text;
    ASSERT_OK(fg_function_format(&text, f, FG_FORMAT_FORMULAS));
    ck_abort_msg("at (%a, %a, %a) got %.17g, not %.17g, from\n%.1500s", x[0], x[1], x[2], got, want,
                 text);
}

/* Also on `interp`, where shared inputs bring in the rules that depend on levels. */
START_TEST(simplification_keeps_every_bit)
{
    uint64_t seed = 1;
    fg_device *device = open_device(ON_INTERP);
    for (int trial = 0; trial < 20000; trial++) {
        recipe r = awkward_recipe(&seed);
        double x[INPUTS], got, on_device;
        fg_function *f;
        if (fg_trace(&f, cook, INPUTS, &r) != FG_OK)
            ck_abort_msg("%s", fg_last_error());
        for (int point = 0; point < 12; point++) {
            for (int i = 0; i < INPUTS; i++)
                x[i] = awkward[random_below(&seed, COUNT(awkward))];
            fg_function_eval(f, INPUTS, x, 1, &got);
            if (!is_identical(got, cook_plainly(&r, x)))
                fail_on(f, x, got, cook_plainly(&r, x));
        }
        fg_tensor *t[INPUTS + 1];
        for (int i = 0; i <= INPUTS; i++)
            fg_tensor_wrap(&t[i], device, FG_F64, i == INPUTS || trial >> i & 1, &(int64_t){1},
                           NULL, i < INPUTS ? &x[i] : &on_device);
        if (fg_map(f, INPUTS, t, 1, &t[INPUTS], NULL) != FG_OK || !is_identical(on_device, got))
            fail_on(f, x, on_device, got);
        free_tensors(INPUTS + 1, t);
        fg_function_free(f);
    }
    fg_device_close(device);
}
END_TEST

/* Any op may be drawn, but a step is kept only if it leaves the result finite, moderate and well
 * conditioned at every item, so that rounding cannot tell the devices apart. */
static bool is_tame(recipe *r, double x[ITEMS][INPUTS])
{
    for (int item = 0; item < ITEMS; item++) {
        const double y = cook_plainly(r, x[item]);
        for (int side = -1; side <= 1; side += 2) { /* an operand may be stuck on a singularity */
            recipe nudged = *r;
            nudged.nudge = side * 1e-9;
            if (!isfinite(cook_plainly(&nudged, x[item])))
                return false;
        }
        for (int i = 0; i < INPUTS; i++) {
            double moved[2][INPUTS];
            for (int side = 0; side < 2; side++) {
                memcpy(moved[side], x[item], sizeof *moved);
                moved[side][i] += side ? 1e-4 : -1e-4;
            }
            const double below = cook_plainly(r, moved[0]), above = cook_plainly(r, moved[1]);
            if (!(fabs(y) < 20 && fabs(above - below) < 1e-2 && fabs(above + below - 2 * y) < 1e-6))
                return false;
        }
    }
    return true;
}

static recipe tame_recipe(uint64_t *seed, double x[ITEMS][INPUTS])
{
    recipe r = {0};
    while (r.n_steps < MAX_STEPS) {
        const int i = r.n_steps++;
        struct step *step = &r.steps[i];
        step->op = (fg_op)random_below(seed, FG_OP_INDEX);
        step->constant = random_between(seed, 0.2, 2);
        for (int k = 0; k < FG_MAX_ARITY; k++)
            step->operands[k] = random_below(seed, INPUTS + i + 1) - 1;
        if (i % 3 == 2) /* keeps earlier steps alive */
            *step = (struct step){FG_OP_FMA, {INPUTS + i - 1, INPUTS + i - 2, INPUTS + i - 3}, 0};
        if (step->op == FG_OP_STOP_GRADIENT || !is_tame(&r, x))
            r.n_steps = i % 3 == 2 ? i - 2 : i;
    }
    return r;
}

static void assert_near(const fg_function *f, const double *x, double got, double want,
                        double error)
{
    if (!(fabs(got - want) <= error * (1 + fabs(want))))
        fail_on(f, x, got, want);
}

static void check_against_differences(const fg_function *f, recipe *r, const double *x,
                                      const double *y)
{
    for (int i = 0; i < INPUTS; i++) {
        double below[INPUTS], above[INPUTS];
        for (int k = 0; k < INPUTS; k++) {
            below[k] = x[k] - (k == i) * 1e-6;
            above[k] = x[k] + (k == i) * 1e-6;
        }
        assert_near(f, x, y[1 + i], (cook_plainly(r, above) - cook_plainly(r, below)) / 2e-6, 1e-6);
    }
}

/* Input `shared` is one scalar, or none is if that is INPUTS. */
static void check_on_device(fg_device *device, uint64_t seed, int shared, fg_dtype dtype)
{
    double x[ITEMS][INPUTS], columns[INPUTS][ITEMS], got[INPUTS][ITEMS], sums[1 + INPUTS] = {0};
    for (int item = 0; item < ITEMS; item++) {
        for (int i = 0; i < INPUTS; i++)
            columns[i][item] = x[item][i] =
                i == shared && item > 0 ? x[0][i] : (float)random_between(&seed, -1.5, 1.5);
    }
    recipe r = tame_recipe(&seed, x);
    fg_function *f, *derivative;
    ASSERT_OK(fg_trace(&f, cook, INPUTS, &r));
    ASSERT_OK(fg_function_differentiate(&derivative, f, 0, NULL));

    fg_tensor *inputs[INPUTS], *grads[INPUTS], *loss = make_scalar(device, dtype, NAN);
    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = make_tensor(device, dtype, i != shared, &(int64_t){ITEMS}, columns[i]);
        grads[i] = make_tensor(device, dtype, i != shared, &(int64_t){ITEMS}, NULL);
    }
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, INPUTS, inputs, loss, grads, NULL));
    for (int i = 0; i < INPUTS; i++)
        read_values(grads[i], got[i]);

    const double error = dtype == FG_F32 ? 1e-4 : 1e-12;
    for (int item = 0; item < ITEMS; item++) {
        double y[1 + INPUTS];
        ASSERT_OK(fg_function_eval(derivative, INPUTS, x[item], 1 + INPUTS, y));
        check_against_differences(f, &r, x[item], y);
        for (int k = 0; k <= INPUTS; k++) {
            sums[k] += y[k];
            if (k > 0 && k - 1 != shared)
                assert_near(f, x[item], got[k - 1][item], y[k], error);
        }
    }
    assert_near(f, x[0], read_scalar(loss), sums[0], error);
    if (shared < INPUTS)
        assert_near(f, x[0], got[shared][0], sums[1 + shared], error);
    free_tensors(INPUTS, inputs);
    free_tensors(INPUTS, grads);
    fg_tensor_free(loss);
    fg_function_free(derivative);
    fg_function_free(f);
}

START_TEST(devices_agree_with_each_input_shared_in_turn)
{
    fg_device *device = open_device(_i);
    const int graphs = _i == ON_INTERP ? 160 : is_thorough() ? 16 : 8;
    for (int n = 0; n < graphs; n++)
        check_on_device(device, (uint64_t)n, n % (INPUTS + 1),
                        n / (INPUTS + 1) % 2 ? FG_F32 : FG_F64);
    fg_device_close(device);
}
END_TEST

/* The tangent of the summed gradient, by central differences of it on the host. */
static double difference_of_gradients(const fg_function *derivative, double x[ITEMS][INPUTS], int i,
                                      int along)
{
    double sum = 0;
    for (int step = 0; step < 2 * ITEMS; step++) {
        const double side = step % 2 ? 1 : -1;
        double moved[INPUTS], y[1 + INPUTS];
        memcpy(moved, x[step / 2], sizeof moved);
        moved[along] += side * 1e-6;
        ASSERT_OK(fg_function_eval(derivative, INPUTS, moved, 1 + INPUTS, y));
        sum += side * y[1 + i] / 2e-6;
    }
    return sum;
}

/* The first two inputs are shared. Forward mode, the Hessian and its product are each compared
 * with reverse mode on the host. */
static void check_higher_orders(fg_device *device, uint64_t seed)
{
    double x[ITEMS][INPUTS], data[ITEMS], got[ITEMS], hessian[2][2];
    const double direction[] = {0.5, -2};
    for (int item = 0; item < ITEMS; item++) {
        for (int i = 0; i < INPUTS; i++)
            data[item] = x[item][i] =
                i < 2 && item > 0 ? x[0][i] : random_between(&seed, -1.5, 1.5);
    }
    recipe r = tame_recipe(&seed, x);
    fg_function *f, *derivative;
    ASSERT_OK(fg_trace(&f, cook, INPUTS, &r));
    ASSERT_OK(fg_function_differentiate(&derivative, f, 0, NULL));

    fg_tensor *in[INPUTS], *tangents[INPUTS] = {0}, *out[INPUTS] = {0};
    fg_tensor *rates = make_vector(device, FG_F64, ITEMS, NULL);
    fg_tensor *matrix = make_tensor(device, FG_F64, 2, (int64_t[]){2, 2}, NULL);
    in[2] = make_vector(device, FG_F64, ITEMS, data);
    for (int i = 0; i < 2; i++) {
        in[i] = make_scalar(device, FG_F64, x[0][i]);
        tangents[i] = make_scalar(device, FG_F64, direction[i]);
        out[i] = make_scalar(device, FG_F64, 0);
    }
    ASSERT_OK(fg_jvp(f, INPUTS, in, tangents, 1, NULL, &rates, NULL));
    ASSERT_OK(fg_value_grad_hessian(f, FG_SUM, INPUTS, in, NULL, out, matrix, NULL));
    ASSERT_OK(fg_hvp(f, FG_SUM, INPUTS, in, tangents, out, NULL));
    ck_assert_uint_eq(fg_device_counter(device, FG_COUNTER_LAUNCHES) % 3, 0);
    read_values(rates, got);
    read_values(matrix, &hessian[0][0]);

    for (int item = 0; item < ITEMS; item++) {
        double y[1 + INPUTS];
        ASSERT_OK(fg_function_eval(derivative, INPUTS, x[item], 1 + INPUTS, y));
        assert_near(f, x[item], got[item], y[1] * direction[0] + y[2] * direction[1], 1e-11);
    }
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++)
            assert_near(f, x[0], hessian[i][j], difference_of_gradients(derivative, x, i, j), 1e-5);
        assert_near(f, x[0], read_scalar(out[i]),
                    hessian[i][0] * direction[0] + hessian[i][1] * direction[1], 1e-10);
    }
    free_tensors(INPUTS, in);
    free_tensors(INPUTS, tangents);
    free_tensors(INPUTS, out);
    free_tensors(2, (fg_tensor *[]){rates, matrix});
    fg_function_free(derivative);
    fg_function_free(f);
}

START_TEST(forward_mode_and_hessians_agree_with_reverse_mode)
{
    fg_device *device = open_device(_i);
    for (uint64_t seed = 1000; seed < (_i == ON_INTERP ? 1150 : 1002); seed++)
        check_higher_orders(device, seed);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, simplification_keeps_every_bit);
    add_device_test(tests, forward_mode_and_hessians_agree_with_reverse_mode);
    add_device_test(tests, devices_agree_with_each_input_shared_in_turn);
}
