/* Seeded random nests of loops agree with their own unrolled forms, in both modes and to second
 * order. The unrolled form reads components and sites, and so shares no code for arrays either. */
#include "tests/structure/rig.h"

enum { ITEMS = 21, LENGTH = 3, MAX_VALUES = 32, MAX_DEPTH = 3, N_STATES = 2, N_NESTS = 60 };
enum { RATE, START, SERIES, TABLE, COUNTS, WEIGHTS, N_INPUTS };

/* What an expression may use. It is passed by value, so each step of a body draws the same. */
typedef struct scope {
    const fg_expr *in;
    bool is_unrolled;
    uint64_t seed;
    int n_values, n_indices;
    fg_expr values[MAX_VALUES], indices[MAX_DEPTH];
} scope;

/* NOLINTBEGIN(misc-no-recursion): `size` bounds the depth */

static fg_expr expression(scope s, int size);

static scope fork_scope(scope *s)
{
    scope own = *s;
    own.seed = random_bits(&s->seed);
    return own;
}

static fg_expr read_array(scope *s)
{
    const int which = random_below(&s->seed, 4), constant = random_below(&s->seed, LENGTH);
    const int chosen = random_below(&s->seed, s->n_indices + 1);
    fg_expr k = chosen < s->n_indices ? s->indices[chosen] : fg_const(constant);
    if (random_below(&s->seed, 3) == 0)
        k = fg_sub(LENGTH - 1, k);
    if (which < 2)
        return fg_at(fg_take(s->in[TABLE], k), which);
    const fg_expr array = s->in[which == 2 ? SERIES : WEIGHTS];
    return s->is_unrolled ? fg_at(array, (int)fg_value(k)) : fg_element(array, k);
}

/* No count is above LENGTH. */
static fg_expr draw_count(scope *s)
{
    const int kind = random_below(&s->seed, 4);
    if (kind == 0)
        return s->is_unrolled ? fg_const(LENGTH) : fg_length(s->in[SERIES], -1);
    if (kind == 1 && s->n_indices)
        return fg_add(s->indices[s->n_indices - 1], 1);
    return kind == 2 ? s->in[COUNTS] : fg_const(2);
}

static scope with_index(scope s, fg_expr index)
{
    s.indices[s.n_indices++] = index;
    return s;
}

static void step(scope s, int size, fg_expr *state)
{
    for (int k = 0; k < N_STATES; k++)
        s.values[s.n_values++] = state[k];
    for (int k = 0; k < N_STATES; k++)
        state[k] = fg_add(fg_mul(0.5, state[(k + s.seed % 2) % N_STATES]),
                          fg_tanh(expression(fork_scope(&s), size)));
}

static void step_where(fg_expr condition, scope s, int size, fg_expr *state)
{
    fg_expr next[] = {state[0], state[1]};
    step(s, size, next);
    for (int k = 0; k < N_STATES; k++)
        state[k] = fg_where(condition, next[k], state[k]);
}

static fg_expr counted_loop(scope s, int size)
{
    const fg_expr count = draw_count(&s);
    fg_expr state[] = {expression(fork_scope(&s), 0), fg_const(0.25)};
    for (int i = 0; s.is_unrolled && i < LENGTH; i++)
        step_where(fg_lt(i, count), with_index(s, fg_const(i)), size, state);
    if (!s.is_unrolled) {
        fg_loop (i, count, N_STATES, state)
            step(with_index(s, i), size, state);
    }
    return s.seed % 3 ? fg_mul(state[0], state[1]) : state[1];
}

static fg_expr goes_on(const fg_expr *state)
{
    return fg_and(fg_lt(state[N_STATES], LENGTH), fg_lt(state[0], 0.7));
}

static fg_expr while_loop(scope s, int size)
{
    fg_expr state[] = {expression(fork_scope(&s), 0), fg_const(0.25), fg_const(0)};
    for (int i = 0; s.is_unrolled && i < LENGTH; i++)
        step_where(goes_on(state), s, size, state);
    if (!s.is_unrolled) {
        fg_while_loop (goes_on(state), N_STATES + 1, state) {
            step(s, size, state);
            state[N_STATES] = fg_add(state[N_STATES], 1);
        }
    }
    return fg_add(state[0], fg_square(state[1]));
}

/* The index sets the terms apart, so that rounding decides no maximum. */
static fg_expr term_at(scope s, fg_expr j, int size)
{
    return fg_add(expression(with_index(s, j), size), fg_mul(0.0137, j));
}

static fg_expr reduction(scope s, int size)
{
    const int kind = random_below(&s.seed, 4);
    const fg_expr count = kind ? fg_max(draw_count(&s), 1) : draw_count(&s);
    fg_expr result = fg_const(0);
    for (int j = 0; s.is_unrolled && j < LENGTH; j++) {
        const fg_expr term = term_at(s, fg_const(j), size);
        const fg_expr both = kind == 0   ? fg_add(result, term)
                             : j == 0    ? term
                             : kind == 1 ? fg_min(result, term)
                             : kind == 2 ? fg_max(result, term)
                                         : fg_logaddexp(result, term);
        result = fg_where(fg_lt(j, count), both, result);
    }
    if (s.is_unrolled)
        return result;
    fg_expr j;
    for (fg_loop_run run = fg_reduction_begin((fg_loop_reduction)kind, count, &result);
         fg_loop_next(&run, &j);)
        result = term_at(s, j, size);
    return result;
}

static fg_expr expression(scope s, int size)
{
    const int kind = random_below(&s.seed, size > 0 ? 8 : 2);
    if (kind < 2 && size <= 0)
        return kind ? read_array(&s) : s.values[random_below(&s.seed, s.n_values)];
    if (kind < 4 && size > 1 && s.n_indices < MAX_DEPTH - 1)
        return kind == 0   ? counted_loop(s, size - 1)
               : kind == 1 ? while_loop(s, size - 1)
                           : reduction(s, size - 1);
    const fg_expr a = expression(fork_scope(&s), size - 1),
                  b = expression(fork_scope(&s), size - 2);
    if (kind == 7) /* The branch that is not taken holds NaN. */
        return fg_where(fg_gt(a, 0.1), fg_mul(fg_log(a), b), fg_sin(b));
    return kind % 2 ? fg_mul(fg_sin(a), b) : fg_sub(a, fg_mul(0.7, b));
}

/* NOLINTEND(misc-no-recursion) */

/* Every input is read once, so that both forms give them all the same axes. */
static fg_expr nest(const fg_expr *in, void *user)
{
    scope s = *(const scope *)user;
    s.in = in;
    s.values[s.n_values++] = in[RATE];
    s.values[s.n_values++] = in[START];
    const fg_expr last = fg_add(fg_at(in[SERIES], LENGTH - 1), fg_at(in[WEIGHTS], LENGTH - 1));
    const fg_expr rest = fg_mul(fg_at(fg_take(in[TABLE], 0), 1), fg_add(in[COUNTS], last));
    const int kind = random_below(&s.seed, 3);
    const fg_expr inner = (kind == 0 ? counted_loop : kind == 1 ? while_loop : reduction)(s, 3);
    return fg_add(fg_square(fg_add(inner, fg_mul(in[RATE], in[START]))), rest);
}

static problem problem_on(int device, int seed, bool is_unrolled)
{
    use_device(device, (uint64_t)seed + 1);
    scope s = {.is_unrolled = is_unrolled, .seed = (uint64_t)seed};
    return (problem){
        traced(nest, N_INPUTS, &s),
        seed % 2 ? FG_MEAN : FG_SUM,
        {random_tensor(FG_F64, SCALAR), random_tensor(FG_F64, SHAPE(ITEMS)),
         random_tensor(FG_F64, SHAPE(ITEMS, LENGTH)), random_tensor(FG_F64, SHAPE(LENGTH, 2)),
         random_indices(FG_I32, SHAPE(ITEMS), LENGTH + 1), random_tensor(FG_F64, SHAPE(LENGTH))}};
}

static double slope_along(const problem *p, const direction *v)
{
    fg_tensor *tangent = blank(FG_F64, SHAPE(ITEMS));
    ASSERT_OK(fg_jvp(p->f, N_INPUTS, p->inputs, v->parts, 1, NULL, &tangent, NULL));
    double sum = 0;
    for (int i = 0; i < ITEMS; i++)
        sum += values_of(tangent)[i];
    return p->reduction == FG_MEAN ? sum / ITEMS : sum;
}

static void compare(int device, int seed)
{
    const problem unrolled = problem_on(ON_INTERP, seed, true);
    const direction along = random_direction(&unrolled), curves = hessian_times(&unrolled, &along);
    const solution want = solve(&unrolled);

    describe_case("nest %d", seed);
    const problem p = problem_on(device, seed, false);
    const direction v = random_direction(&p), products = hessian_times(&p, &v);
    const solution got = solve(&p);
    ASSERT_VALUES(got.loss, values_of(want.loss), 1e-12);
    for (int i = 0; i < N_INPUTS; i++) {
        if (i != COUNTS) {
            ASSERT_VALUES(got.grads[i], values_of(want.grads[i]), 1e-10);
            ASSERT_VALUES(products.parts[i], values_of(curves.parts[i]), 1e-9);
        }
    }
    assert_near(slope_along(&p, &v), sum_of_products(want.grads, along.parts), 1e-9, "the tangent");
}

START_TEST(nests_agree_with_their_unrolled_forms)
{
    for (int seed = 0; seed < (_i == ON_INTERP ? 5 * N_NESTS : N_NESTS); seed++) {
        if (is_sampled_on(_i, seed, 10))
            compare(_i, seed);
        clear_rig();
    }
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, nests_agree_with_their_unrolled_forms);
}
