#include "src/fit/terms.h"

#include "jit/autodiff/differentiate.h"
#include "src/base/base.h"
#include "src/kernels/fit/sums.h"

#include <fusegrad/structure.h>

#include <string.h>

enum { MAX_SUMS = FG_N_SUMS(FG_MAX_FIT_PARAMETERS) };

/* One of the model's values at a point, and the unweighted loss's derivatives in it. */
typedef struct part {
    fg_expr model, observed, slopes[FG_MAX_FIT_PARAMETERS];
    fg_expr second_slopes[FG_TRIANGLE(FG_MAX_FIT_PARAMETERS)]; /* only for FG_TERMS_HESSIAN */
    fg_expr pull, bend;
    fg_expr curvature; /* The positive weight that stands in for the bend. */
} part;

typedef struct builder {
    const fg_fit_problem *problem;
    fg_terms_kind kind;
    fg_graph graph;
    int n_parts;
    part *parts;
    fg_expr weight, sums[MAX_SUMS];
    unsigned long long may_lack_slope;
} builder;

static fg_expr input_after_data(builder *b, int position)
{
    return fg_trace_input(&b->graph, b->problem->n_inputs + position);
}

static bool is_fixed(const builder *b, int k)
{
    return b->problem->fixed && b->problem->fixed[k];
}

/* The model */

/* Tangents go round a loop beside its states, and so need no tape. */
static fg_status push_each_forward(builder *b, const fg_batch *batch, fg_expr value, int count,
                                   fg_derivative *parameters)
{
    for (fg_derivative *it = parameters; it < parameters + count; it++) {
        fg_derivative slope = {value, fg_const(0)};
        FG_TRY(
            fg_push_forward(&b->graph, batch, 1, &(fg_derivative){it->of, fg_const(1)}, 1, &slope));
        it->value = slope.value;
    }
    return FG_OK;
}

/* In the first `count` parameters. A fixed one has a slope of 0. */
static fg_status differentiate(builder *b, fg_expr *slopes, fg_expr value, int count,
                               fg_batch batch)
{
    fg_derivative free[FG_MAX_FIT_PARAMETERS];
    int n_free = 0;
    for (int k = 0; k < count; k++) {
        if (!is_fixed(b, k))
            free[n_free++] = (fg_derivative){input_after_data(b, FG_FIT_EXTRAS + k)};
    }
    if (b->problem->model->usage.has_loops)
        FG_TRY(push_each_forward(b, &batch, value, n_free, free));
    else
        FG_TRY(
            fg_pull_back(&b->graph, &batch, 1, &(fg_derivative){value, fg_const(1)}, n_free, free));
    for (int k = count; k-- > 0;)
        slopes[k] = is_fixed(b, k) ? fg_const(0) : free[--n_free].value;
    return FG_OK;
}

/* The first slopes may bring in ops that have no slope rule, as that of a power does. */
static fg_status add_second_slopes(builder *b, part *p)
{
    const int n = b->problem->n_parameters;
    fg_expr slopes[FG_MAX_FIT_PARAMETERS];
    b->graph.expands = FG_EXPAND_SLOPELESS;
    FG_TRY(differentiate(b, slopes, p->model, n, (fg_batch){.is_differentiated_again = true}));
    b->graph.expands = FG_EXPAND_NONE;
    for (int k = 0; k < n; k++)
        FG_TRY(
            differentiate(b, p->second_slopes + FG_TRIANGLE(k), slopes[k], k + 1, (fg_batch){0}));
    return FG_OK;
}

static fg_status add_part(builder *b, int number, fg_ref root)
{
    const int n = b->problem->n_parameters;
    const fg_expr observed = input_after_data(b, FG_FIT_OBSERVED);
    part *p = &b->parts[number];
    p->model = fg_graph_expr(&b->graph, root);
    p->observed = !b->problem->observed ? fg_const(0)
                  : b->n_parts > 1      ? fg_at(observed, number)
                                        : observed;
    FG_TRY(differentiate(b, p->slopes, p->model, n, (fg_batch){0}));
    fg_expr written[FG_MAX_FIT_PARAMETERS];
    unsigned long long may_lack_slope = 0;
    memcpy(written, p->slopes, sizeof written);
    FG_TRY(fg_find_data_factors(&may_lack_slope, &b->graph, b->problem->n_inputs + FG_FIT_EXTRAS, n,
                                written));
    FG_TRY(fg_zero_cancelled(&b->graph, n, p->slopes));
    for (int k = 0; k < n; k++)
        may_lack_slope |= (unsigned long long)!fg_is_same(written[k], p->slopes[k]) << k;
    b->may_lack_slope &= may_lack_slope;
    return b->kind == FG_TERMS_HESSIAN ? add_second_slopes(b, p) : FG_OK;
}

static fg_status check_slopes(const builder *b)
{
    const fg_function *model = b->problem->model;
    for (int k = 0; k < b->problem->n_parameters; k++) {
        bool has_slope = is_fixed(b, k);
        for (const part *p = b->parts; p < b->parts + b->n_parts; p++)
            has_slope |= !fg_is_number(p->slopes[k], 0);
        if (!has_slope)
            return FG_FAIL(FG_ERR_GRADIENT, "the model %s parameter '%s', so it cannot be fitted",
                           model->usage.inputs[k].is_used ? "has no slope in" : "does not use",
                           model->input_names[k]);
    }
    return FG_OK;
}

static fg_status add_model(builder *b)
{
    const int n = b->problem->n_parameters;
    fg_expr parameters[FG_MAX_FIT_PARAMETERS];
    fg_ref roots[FG_MAX_OUTPUTS];
    for (int k = 0; k < n; k++)
        parameters[k] = input_after_data(b, FG_FIT_EXTRAS + k);
    FG_TRY(fg_fit_inline(&b->graph, roots, b->problem->model, n, parameters, b->problem->inputs));
    for (int i = 0; i < b->n_parts; i++)
        FG_TRY(add_part(b, i, roots[i]));
    b->weight = b->problem->weights ? input_after_data(b, FG_FIT_WEIGHT) : fg_const(1);
    return check_slopes(b);
}

/* Losses */

static fg_expr times(fg_expr a, fg_expr b)
{
    return fg_is_number(a, 0) || fg_is_number(b, 0) ? fg_const(0) : fg_mul(a, b);
}

static void add_to(builder *b, int which, fg_expr term)
{
    b->sums[which] = fg_add_nonzero(b->sums[which], term);
}

static fg_expr residual_of(const part *p)
{
    return fg_sub(p->model, p->observed);
}

/* A robust loss is of the length of a point's residual, and turns into a lesser weight for it. */
static void add_squares(builder *b)
{
    const fg_expr squares = b->sums[FG_SUM_SQUARES], scale = input_after_data(b, FG_FIT_SCALE);
    const fg_expr knee = fg_square(scale), z = fg_mul(squares, fg_div(1, knee));
    fg_expr cost = squares, share = fg_const(1), fall = fg_const(0); /* of the share, with log √z */
    if (b->problem->loss == FG_FIT_HUBER) {
        const fg_expr is_far = fg_gt(z, 1), length = fg_sqrt(z);
        cost = fg_where(is_far, fg_mul(knee, fg_sub(fg_mul(2, length), 1)), squares);
        share = fg_where(is_far, fg_div(1, length), 1);
        fall = fg_where(is_far, share, 0);
    } else if (b->problem->loss == FG_FIT_CAUCHY) {
        cost = fg_mul(knee, fg_log1p(z));
        share = fg_div(1, fg_add(z, 1));
        fall = fg_mul(fg_mul(2, share), fg_sub(1, share));
    }
    b->sums[FG_SUM_COST] = fg_mul(0.5, cost);
    b->sums[FG_SUM_SPREAD] = fg_mul(fg_square(share), squares);
    b->sums[FG_SUM_SHARE] = fg_mul(share, b->n_parts);
    b->sums[FG_SUM_BEND] = fg_sub(b->sums[FG_SUM_SHARE], fall);
    for (part *p = b->parts; p < b->parts + b->n_parts; p++) {
        p->pull = fg_mul(share, residual_of(p));
        p->curvature = share;
    }
}

static void add_likelihood(builder *b, fg_expr cost, fg_expr spread)
{
    add_to(b, FG_SUM_COST, fg_mul(b->weight, cost));
    add_to(b, FG_SUM_SPREAD, fg_mul(b->weight, spread));
}

/* A curvature with no bound would pin the model wherever it met the point, and so feign a minimum.
 * This is the least rate that an empty bin is weighed by, and the least relative residual. */
static const double LEAST_DIVISOR = 0x1p-20;

/* Its curvature is Fisher's information. A rate of 0 is possible only for a count of 0. */
static void add_poisson(builder *b, part *p)
{
    const fg_expr rate = p->model, count = p->observed, excess = residual_of(p);
    const fg_expr has_none = fg_eq(count, 0), is_over = fg_gt(excess, 0);
    const fg_expr is_possible = fg_and(fg_ge(rate, 0), fg_ge(count, 0));
    const fg_expr log_ratio = fg_log1p(fg_div(fg_abs(excess), fg_where(is_over, count, rate)));
    const fg_expr gain =
        fg_where(has_none, 0, fg_mul(fg_where(is_over, count, fg_neg(count)), log_ratio));
    p->curvature = fg_div(1, fg_where(has_none, fg_max(rate, LEAST_DIVISOR), rate));
    p->pull = fg_where(has_none, 1, fg_mul(excess, p->curvature));
    add_likelihood(b, fg_where(is_possible, fg_sub(excess, gain), NAN), fg_mul(excess, p->pull));
}

/* Where the loss is not convex, its curvature is that of a parabola about the observed value. */
static fg_status add_traced(builder *b, part *p, const fg_function *derivatives)
{
    enum { VALUE, SLOPE, SECOND_SLOPE = 3, N_ROOTS };
    fg_ref roots[N_ROOTS];
    FG_TRY(
        fg_fit_inline(&b->graph, roots, derivatives, 2, (fg_expr[]){p->model, p->observed}, NULL));
    const fg_expr second = fg_graph_expr(&b->graph, roots[SECOND_SLOPE]), residual = residual_of(p);
    const fg_expr reach = fg_max(fg_abs(residual), fg_mul(LEAST_DIVISOR, fg_abs(p->observed)));
    p->pull = fg_graph_expr(&b->graph, roots[SLOPE]);
    p->bend = fg_where(fg_finite(second), second, 0);
    p->curvature = fg_where(fg_gt(p->bend, 0), p->bend,
                            fg_where(fg_eq(reach, 0), 0, fg_div(fg_abs(p->pull), reach)));
    /* Not the pull squared over the curvature, which has no bound where the loss is nearly flat. */
    add_likelihood(
        b, fg_graph_expr(&b->graph, roots[VALUE]),
        fg_min(fg_abs(fg_mul(p->pull, residual)),
               fg_where(fg_gt(p->curvature, 0), fg_div(fg_square(p->pull), p->curvature), 0)));
    return FG_OK;
}

static fg_status add_traced_loss(builder *b)
{
    fg_function *first, *second = NULL;
    fg_status status = fg_function_differentiate(&first, b->problem->point_loss, 1, &(int){0});
    if (status == FG_OK)
        status = fg_function_differentiate(&second, first, 1, &(int){0});
    for (int i = 0; status == FG_OK && i < b->n_parts; i++)
        status = add_traced(b, &b->parts[i], second);
    fg_function_free(first);
    fg_function_free(second);
    return status;
}

static fg_status add_loss(builder *b)
{
    b->sums[FG_SUM_COUNT] = fg_const(b->n_parts);
    for (const part *p = b->parts; p < b->parts + b->n_parts; p++)
        add_to(b, FG_SUM_SQUARES, fg_mul(b->weight, fg_square(residual_of(p))));
    if (b->problem->loss == FG_FIT_TRACED)
        FG_TRY(add_traced_loss(b));
    else if (b->problem->loss != FG_FIT_POISSON)
        add_squares(b);
    for (int i = 0; b->problem->loss == FG_FIT_POISSON && i < b->n_parts; i++)
        add_poisson(b, &b->parts[i]);
    b->sums[FG_SUM_COST] = fg_where(fg_lt(b->weight, 0), NAN, b->sums[FG_SUM_COST]);
    return FG_OK;
}

/* Results */

static fg_expr is_summing(builder *b, int matrix)
{
    return fg_eq(input_after_data(b, FG_FIT_EXTRAS + FG_TRIANGLE(b->problem->n_parameters)),
                 matrix);
}

static void add_products(builder *b, const part *p)
{
    const int n = b->problem->n_parameters;
    const bool has_hessian = b->kind == FG_TERMS_HESSIAN;
    const bool is_whitened = has_hessian || b->kind == FG_TERMS_WHITENED;
    const fg_expr pull = fg_mul(b->weight, p->pull);
    const fg_expr curvature = fg_mul(
        b->weight, has_hessian ? fg_where(is_summing(b, FG_LOSS_CURVATURE), p->bend, p->curvature)
                               : p->curvature);
    fg_expr q[FG_MAX_FIT_PARAMETERS];
    add_to(b, FG_SUM_MAGNITUDE, fg_mul(curvature, fg_square(p->model)));
    for (int k = 0; k < n; k++) {
        q[k] = p->slopes[k];
        for (int i = 0; is_whitened && !is_fixed(b, k) && i < k; i++) {
            const fg_expr u = input_after_data(b, FG_FIT_EXTRAS + n + FG_TRIANGLE(k - 1) + i);
            q[k] = fg_add_nonzero(q[k], times(u, q[i]));
        }
        add_to(b, FG_N_TOTALS + k, times(pull, q[k]));
        for (int i = 0; i <= k; i++) {
            fg_expr product = times(times(curvature, q[k]), q[i]);
            if (has_hessian)
                product = fg_where(is_summing(b, FG_MODEL_CURVATURE),
                                   times(pull, p->second_slopes[FG_TRIANGLE(k) + i]), product);
            add_to(b, FG_SUM_PRODUCT(n, k, i), product);
        }
    }
}

static fg_expr unless_finite(fg_expr x, int flaw, fg_expr otherwise)
{
    return fg_where(fg_finite(x), otherwise, flaw);
}

static fg_expr first_flaw(const builder *b)
{
    const int n = b->problem->n_parameters;
    fg_expr flaw = fg_const(0);
    for (int k = n; k-- > 0;)
        flaw = unless_finite(b->sums[FG_SUM_PRODUCT(n, k, k)], FG_FLAW_SLOPE + k, flaw);
    flaw = unless_finite(b->sums[FG_SUM_COST], FG_FLAW_LOSS, flaw);
    for (const part *p = b->parts; p < b->parts + b->n_parts; p++)
        flaw = unless_finite(p->observed, FG_FLAW_OBSERVED,
                             unless_finite(p->model, FG_FLAW_MODEL, flaw));
    return unless_finite(fg_sqrt(b->weight), FG_FLAW_WEIGHT, flaw);
}

static fg_status build(fg_function **out, builder *b)
{
    const fg_terms_kind kind = b->kind;
    const int n = b->problem->n_parameters, n_results = kind == FG_TERMS_FLAW ? 1 : FG_N_SUMS(n);
    const int n_supplied = kind == FG_TERMS_HESSIAN    ? FG_TRIANGLE(n) + 1
                           : kind == FG_TERMS_WHITENED ? FG_TRIANGLE(n)
                                                       : n;
    const int n_inputs = b->problem->n_inputs + FG_FIT_EXTRAS + n_supplied;
    FG_TRY(add_model(b));
    FG_TRY(add_loss(b));
    for (const part *p = b->parts; p < b->parts + b->n_parts; p++)
        add_products(b, p);
    if (kind == FG_TERMS_FLAW)
        b->sums[0] = first_flaw(b);
    for (int i = 0; i < n_results; i++)
        b->sums[i] = fg_where(fg_eq(b->weight, 0), 0, b->sums[i]);
    return fg_function_create(out, &b->graph, n_inputs, NULL, n_results, b->sums);
}

fg_status fg_fit_terms(fg_function **out, unsigned long long *may_lack_slope,
                       const fg_fit_problem *problem, fg_terms_kind kind)
{
    builder b = {problem, kind, .n_parts = problem->model->n_roots, .may_lack_slope = ~0ULL};
    b.parts = fg_allocate((size_t)b.n_parts, sizeof *b.parts);
    if (!b.parts)
        return FG_ERR_NOMEM;
    fg_graph_open(&b.graph, FG_MAX_DERIVED_NODES);
    const fg_status status = build(out, &b);
    *may_lack_slope = b.may_lack_slope;
    fg_graph_free(&b.graph);
    fg_free(b.parts);
    return status;
}
