/* Seeded random graphs that mix components, tables, rows, branches, fg_grad() and custom rules.
 * `interp` is checked against finite differences and against itself, and other devices against it.
 *
 * FUSEGRAD_TEST_SEEDS=N runs N seeds in place of the usual few, from $FUSEGRAD_TEST_FIRST_SEED. */
#include "jit/front/function.h"
#include "tests/structure/rig.h"

#include <stdlib.h>
#include <string.h>

/* The inputs, with their shapes beside items of [B, T, C]. */
enum {
    ITEM,         /* [B, T, C] */
    STRUCTS,      /* [B, T, C, 3], or [1, 1, C, 3] */
    PER_COLUMN,   /* [C] */
    PER_ROW,      /* [B, T, 1] */
    BROADCAST,    /* [1, T, C], [B, 1, C] or [1, T, 1] */
    SHARED,       /* [] */
    SHARED_PAIR,  /* [2] */
    TABLE,        /* [ENTRIES] */
    STRUCT_TABLE, /* [ENTRIES, 3], of which two are read */
    ROW_TABLE,    /* [ENTRIES, C] */
    GRID,         /* [3, 4] */
    INDEX,        /* [B, T, C], into tables */
    GROUP,        /* [B, T, 1], likewise */
    TOKEN,        /* [B, T], into ROW_TABLE */
    LABEL,        /* [B, T] */
    N_INPUTS,
    ENTRIES = 5,
    MAX_STEPS = 9,
};

typedef struct recipe {
    uint64_t seed;
    int64_t batches, lines, columns;
    int n_steps;
    bool has_rows, loss_per_row, is_weighted, has_bad_index;
    bool gives_slope; /* the derivative in ITEM, in place of the loss */
} recipe;

static recipe recipe_for(uint64_t seed)
{
    static const int64_t lines[] = {1, 2, 5, 19}, columns[] = {1, 2, 3, 5, 17, 35};
    recipe r = {.batches = 1 + random_below(&seed, 2)};
    r.lines = lines[random_below(&seed, COUNT(lines))];
    r.columns = columns[random_below(&seed, COUNT(columns))];
    r.n_steps = 3 + random_below(&seed, MAX_STEPS - 2);
    r.has_rows = random_below(&seed, 4) > 0;
    r.loss_per_row = r.has_rows && random_below(&seed, 2);
    r.is_weighted = random_below(&seed, 4) == 0;
    r.has_bad_index = random_below(&seed, 4) == 0;
    r.seed = seed;
    return r;
}

/* Building a graph. Each statement draws in a fixed order, whatever the compiler. */

typedef struct value {
    fg_expr e;
    bool has_columns, follows_reduction;
} value;

typedef struct kitchen {
    const fg_expr *in;
    const recipe *r;
    uint64_t seed;
    value steps[MAX_STEPS];
    int n_steps, n_derivatives;
} kitchen;

static int draw(kitchen *k, int n)
{
    return random_below(&k->seed, n);
}

static value joined(fg_expr e, value a, value b)
{
    return (value){e, a.has_columns || b.has_columns, a.follows_reduction || b.follows_reduction};
}

static value draw_key(kitchen *k)
{
    switch (draw(k, 4)) {
    case 0:
        return (value){k->in[INDEX], true};
    case 1:
        return (value){k->in[GROUP]};
    case 2:
        return (value){fg_const(draw(k, ENTRIES))};
    default:
        return (value){fg_int_mod(fg_add(fg_index(k->in[ITEM]), 2), ENTRIES), true};
    }
}

static value draw_variable(kitchen *k)
{
    const int input = draw(k, ROW_TABLE + k->r->has_rows), component = draw(k, 2);
    const value key = draw_key(k);
    const fg_expr x = k->in[input];
    switch (input) {
    case STRUCTS:
        return (value){fg_at(x, 2 * component), true};
    case SHARED_PAIR:
        return (value){fg_at(x, component)};
    case TABLE:
        return (value){fg_take(x, key.e), key.has_columns};
    case STRUCT_TABLE:
        return (value){fg_at(fg_take(x, key.e), component), key.has_columns};
    case ROW_TABLE:
        return (value){fg_take(x, component ? k->in[TOKEN] : fg_const(1)), true};
    default:
        return (value){x, input == ITEM || input == PER_COLUMN};
    }
}

static value draw_operand(kitchen *k)
{
    return k->n_steps > 0 && draw(k, 2) ? k->steps[draw(k, k->n_steps)] : draw_variable(k);
}

static value reduced(kitchen *k, value a)
{
    const fg_expr row = a.has_columns ? a.e : fg_mul(a.e, k->in[ITEM]);
    const fg_expr all[] = {fg_mul(0.3, fg_row_sum(row)),
                           fg_row_mean(row),
                           fg_row_max(row),
                           fg_row_min(row),
                           fg_row_logsumexp(row),
                           fg_row_pick(row, k->in[LABEL])};
    return (value){all[draw(k, COUNT(all))], false, true};
}

/* Of the two branches, each is NaN where it is not taken. */
static value branched(value a, value b)
{
    const fg_expr above = fg_sub(fg_sin(a.e), 0.3137), below = fg_neg(above);
    return joined(fg_where(fg_gt(above, 0), fg_mul(b.e, fg_pow(above, 3.5)),
                           fg_sin(fg_add(b.e, fg_pow(below, 3.5)))),
                  a, b);
}

static value looked_up(kitchen *k, value a, value b)
{
    const fg_expr x = fg_add(fg_mul(2.3, fg_sin(a.e)), 1.87), y = fg_add(fg_sin(b.e), 0.83);
    switch (draw(k, 3)) {
    case 0:
        return joined(fg_mul(fg_take_linear(k->in[TABLE], x), b.e), a, b);
    case 1:
        return joined(fg_take_bilinear(k->in[GRID], y, x), a, b);
    default:
        return joined(fg_add(fg_take(k->in[TABLE], fg_add(x, 0.5)), b.e), a, b);
    }
}

/* Without a reduction, a derivative may be anything down to a plain number. */
static value differentiated(kitchen *k, value a, value b)
{
    const value x = draw_variable(k), y = joined(fg_mul(a.e, fg_sin(fg_add(b.e, x.e))), a, b);
    if (k->n_derivatives++ >= 2)
        return y;
    const fg_expr slope = fg_grad(draw(k, 2) ? y.e : fg_mul(a.e, x.e), x.e);
    return (value){fg_add(fg_tanh(slope), x.e), x.has_columns, false};
}

static value draw_step(kitchen *k, value a, value b)
{
    switch (draw(k, k->r->has_rows ? 11 : 7)) {
    case 0:
        return joined(fg_mul(fg_sin(a.e), b.e), a, b);
    case 1:
        return joined(fg_div(a.e, fg_sqrt(fg_add(fg_square(b.e), 1))), a, b);
    case 2:
        return joined(fg_max(a.e, fg_cos(b.e)), a, b);
    case 3:
        return branched(a, b);
    case 4:
        return looked_up(k, a, b);
    case 5:
        return differentiated(k, a, b);
    case 6:
        return joined(fg_custom(fg_mul(fg_sin(a.e), b.e), 2, (fg_expr[]){a.e, b.e},
                                (fg_expr[]){fg_mul(fg_cos(a.e), b.e), fg_sin(a.e)}),
                      a, b);
    default:
        a = reduced(k, a);
        return joined(fg_sub(b.e, fg_tanh(a.e)), a, b);
    }
}

static fg_expr cook(const fg_expr *in, void *user)
{
    const recipe *r = user;
    kitchen k = {in, r, r->seed};
    value last = draw_variable(&k);
    while (k.n_steps < r->n_steps) {
        const value other = draw_operand(&k);
        last = draw(&k, 2) ? draw_step(&k, last, other) : draw_step(&k, other, last);
        k.steps[k.n_steps++] = last;
    }
    fg_expr loss = fg_sin(fg_add(last.e, in[ITEM]));
    if (r->loss_per_row)
        loss = fg_square(reduced(&k, (value){loss, true}).e);
    if (r->gives_slope)
        return fg_grad(loss, in[ITEM]);
    return r->is_weighted ? fg_weighted(loss, fg_int_mod(in[GROUP], 3)) : loss;
}

/* Inputs */

static shape shape_for(const recipe *r, const fg_function *f, int input)
{
    const int64_t b = r->batches, t = r->lines, c = r->columns;
    const shape partial[] = {SHAPE(1, t, c), SHAPE(b, 1, c), SHAPE(1, t, 1)};
    /* Beside a row's value alone, a vector would be read as one entry for each row. */
    const bool may_be_vector = f->usage.inputs[input].is_reduced || !f->usage.has_row_ops;
    const shape shapes[N_INPUTS] = {
        [ITEM] = SHAPE(b, t, c),
        [STRUCTS] = r->seed % 2 ? SHAPE(b, t, c, 3) : SHAPE(1, 1, c, 3),
        [PER_COLUMN] = may_be_vector ? SHAPE(c) : SHAPE(1, 1, c),
        [PER_ROW] = SHAPE(b, t, 1),
        [BROADCAST] = partial[r->seed % 3],
        [SHARED_PAIR] = SHAPE(2),
        [TABLE] = SHAPE(ENTRIES),
        [STRUCT_TABLE] = SHAPE(ENTRIES, 3),
        [ROW_TABLE] = SHAPE(ENTRIES, c),
        [GRID] = SHAPE(3, 4),
        [INDEX] = SHAPE(b, t, c),
        [GROUP] = SHAPE(b, t, 1),
        [TOKEN] = SHAPE(b, t),
        [LABEL] = SHAPE(b, t),
    };
    return f->usage.inputs[input].is_used || input == ITEM ? shapes[input] : SCALAR;
}

static fg_tensor *indices_for(const recipe *r, int input, shape s)
{
    fg_tensor *good = random_indices(FG_I64, s, input == LABEL ? (int)r->columns : ENTRIES);
    double *values = values_of(good);
    if (r->has_bad_index)
        values[(r->seed >> input) % (uint64_t)fg_tensor_size(good)] = input % 2 ? -1 : 99;
    fg_tensor *indices = tensor_of(input % 2 ? FG_I32 : FG_I64, s, values);
    return r->seed % 5 < 2 ? plan_of(indices) : indices;
}

static fg_tensor *reals_for(const recipe *r, int input, shape s, fg_dtype dtype)
{
    fg_tensor *values = random_tensor(dtype, s);
    const int64_t column_major[] = {1, s.extents[0], s.extents[0] * s.extents[1],
                                    s.extents[0] * s.extents[1] * s.extents[2]};
    const bool is_transposed = input != GRID && (r->seed >> (20 + 2 * input)) % 4 == 0;
    return is_transposed ? view_of(values, 0, s, column_major) : values;
}

static problem set_up(int device, recipe *r, fg_dtype dtype)
{
    use_device(device, r->seed);
    problem p = {traced(cook, N_INPUTS, r), r->seed % 7 < 3 ? FG_SUM : FG_MEAN,
                 .may_have_bad_index = r->has_bad_index};
    for (int i = 0; i < N_INPUTS; i++) {
        const shape s = shape_for(r, p.f, i);
        p.inputs[i] = i < INDEX ? reals_for(r, i, s, dtype) : indices_for(r, i, s);
    }
    return p;
}

/* Calls */

static shape losses_of(const recipe *r)
{
    return SHAPE(r->batches, r->lines, r->loss_per_row ? 1 : r->columns);
}

static fg_tensor *rates_along(const problem *p, const recipe *r, const direction *v)
{
    fg_tensor *rates = blank(fg_tensor_dtype(p->inputs[ITEM]), losses_of(r));
    assert_ran(p, fg_jvp(p->f, N_INPUTS, p->inputs, v->parts, 1, NULL, &rates, NULL));
    return rates;
}

/* In SHARED, and in SHARED_PAIR if that is used. */
static fg_tensor *shared_hessian(const problem *p)
{
    const int size = 1 + 2 * fg_tensor_rank(p->inputs[SHARED_PAIR]);
    fg_tensor *hessian = blank(fg_tensor_dtype(p->inputs[ITEM]), SHAPE(size, size));
    fg_tensor *grads[N_INPUTS] = {[SHARED] = blank_like(p->inputs[SHARED])};
    grads[SHARED_PAIR] = size > 1 ? blank_like(p->inputs[SHARED_PAIR]) : NULL;
    assert_ran(p, fg_value_grad_hessian(p->f, p->reduction, N_INPUTS, p->inputs, NULL, grads,
                                        hessian, NULL));
    return hessian;
}

/* Checks on interp */

static void check_forward_mode(const problem *p, const recipe *r)
{
    const direction v = random_direction(p), pulled = random_direction(p);
    fg_tensor *cotangent = random_tensor(FG_F64, losses_of(r));
    assert_ran(p, fg_vjp(p->f, N_INPUTS, p->inputs, 1, &cotangent, pulled.parts, NULL));
    assert_near(inner_product(rates_along(p, r, &v), cotangent),
                sum_of_products(pulled.parts, v.parts), 1e-10, "forward mode");
}

static void check_hessian(const problem *p)
{
    const fg_tensor *hessian = shared_hessian(p);
    const double *h = values_of(hessian), along[] = {0.5, -2, 3};
    const int size = fg_tensor_size(hessian) > 1 ? COUNT(along) : 1;
    direction v = {{[SHARED] = tensor_of(FG_F64, SCALAR, along)}};
    v.parts[SHARED_PAIR] = size > 1 ? tensor_of(FG_F64, SHAPE(2), along + 1) : NULL;
    const direction product = hessian_times(p, &v);

    for (int i = 0; i < size; i++) {
        double sum = 0;
        for (int j = 0; j < size; j++) {
            assert_near(h[i * size + j], h[j * size + i], 0, "the Hessian's mirror image");
            sum += h[i * size + j] * along[j];
        }
        assert_near(sum, values_of(product.parts[i ? SHARED_PAIR : SHARED])[i ? i - 1 : 0], 1e-10,
                    "the Hessian times a vector");
    }
}

static void check_slope_in_callback(problem p, recipe r)
{
    r.is_weighted = false;
    p.f = traced(cook, N_INPUTS, &r);
    p.reduction = FG_SUM;
    const double *want = values_of(solve(&p).grads[ITEM]);

    r.gives_slope = true;
    fg_tensor *slopes = blank_like(p.inputs[ITEM]);
    assert_ran(&p, fg_map(traced(cook, N_INPUTS, &r), N_INPUTS, p.inputs, 1, &slopes, NULL));
    const double *got = values_of(slopes);
    for (int64_t i = 0; i < fg_tensor_size(slopes); i++)
        assert_near(got[i], want[i], 1e-11, "fg_grad()");
}

static uint64_t setting(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

static void for_each_seed(uint64_t usual_count, void check(uint64_t seed, int device), int device)
{
    const uint64_t first = setting("FUSEGRAD_TEST_FIRST_SEED", 0);
    for (uint64_t seed = first; seed < first + setting("FUSEGRAD_TEST_SEEDS", usual_count);
         seed++) {
        describe_case("seed %llu", (unsigned long long)seed);
        check(seed, device);
        clear_rig();
    }
}

static void check_derivatives(uint64_t seed, int device)
{
    recipe r = recipe_for(seed);
    const problem p = set_up(device, &r, FG_F64);
    assert_derivatives_agree(&p);
    check_forward_mode(&p, &r);
    check_hessian(&p);
    check_slope_in_callback(p, r);
}

START_TEST(derivatives_agree_with_differences_and_with_each_other)
{
    for_each_seed(100, check_derivatives, ON_INTERP);
}
END_TEST

/* Other devices */

typedef struct results {
    fg_tensor *tensors[MAX_INPUTS];
    char report[256];
} results;

/* One kind of call for each seed, since a new graph finds more than a second kernel would. */
static results results_on(int device, uint64_t seed, fg_dtype dtype)
{
    recipe r = recipe_for(seed);
    if (seed % 17 > 14) { /* enough for several tasks, by rows and by columns */
        r.lines = seed % 17 == 15 ? 3000 / r.columns : 1;
        r.columns = seed % 17 == 15 ? r.columns : 8200;
    }
    const problem p = set_up(device, &r, dtype);
    const direction v = random_direction(&p);
    results out = {0};
    if (seed % 6 < 3) {
        const solution s = solve(&p);
        strncpy(out.report, s.status == FG_OK ? "" : fg_last_error(), sizeof out.report - 1);
        memcpy(out.tensors, s.grads, sizeof out.tensors);
        out.tensors[N_INPUTS] = s.loss;
    } else if (seed % 6 == 3) {
        const direction product = hessian_times(&p, &v);
        memcpy(out.tensors, product.parts, sizeof out.tensors);
    } else {
        out.tensors[0] = seed % 6 == 4 ? rates_along(&p, &r, &v) : shared_hessian(&p);
    }
    return out;
}

static void compare_with_interp(uint64_t seed, int device)
{
    const fg_dtype dtype = seed % 6 == 0 ? FG_F32 : FG_F64;
    const results want = results_on(ON_INTERP, seed, dtype), got = results_on(device, seed, dtype);
    ck_assert_str_eq(got.report, want.report);
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (!want.tensors[i])
            continue;
        const double *a = values_of(got.tensors[i]), *b = values_of(want.tensors[i]);
        for (int64_t k = 0; k < fg_tensor_size(want.tensors[i]); k++)
            assert_near(a[k], b[k], dtype == FG_F32 ? 1e-3 : 1e-10, "a result");
    }
}

START_TEST(devices_agree)
{
    for_each_seed(6, compare_with_interp, _i);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_test(tests, derivatives_agree_with_differences_and_with_each_other);
    add_device_test(tests, devices_agree);
}
