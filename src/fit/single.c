/* One fit: the solver runs on the host, and each evaluation is an ordinary fused call. */
#include "src/base/base.h"
#include "src/fit/problem.h"
#include "src/fit/search.h"
#include "src/kernels/fit/on_host.h"
#include "src/team/team.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SUMS = FG_N_SUMS(FG_MAX_FIT_PARAMETERS) };

static const char FIT[] = "fg_fit()", EVALUATION[] = "an evaluation of a fit";

/* The terms, and tensors for their arguments: numbers after the data, and then the sums. */
typedef struct evaluator {
    const fg_fit_data *data;
    const fg_options *options;
    fg_function *terms;
    unsigned long long may_lack_slope;
    fg_tensor *results, *transients, *arguments[FG_MAX_INPUTS + MAX_SUMS];
} evaluator;

typedef struct fitter {
    evaluator steps, hessian; /* The second has the model's second derivatives, and is slower. */
    fg_fit_rules rules;
    fg_status status;
    int evaluations;
    double n_points;
} fitter;

static fg_status open_evaluator(evaluator *e, fg_terms_kind kind)
{
    const fg_fit_data *data = e->data;
    FG_TRY(fg_fit_terms(&e->terms, &e->may_lack_slope, data->problem, kind));
    const int n_inputs = e->terms->n_inputs, count = n_inputs + e->terms->n_outputs;
    if (kind == FG_TERMS_FLAW)
        FG_TRY(fg_tensor_create(&e->results, data->device, FG_U8, data->points.rank,
                                data->points.extents, NULL));
    else
        FG_TRY(fg_tensor_create(&e->results, data->device, data->dtype, 1,
                                &(int64_t){e->terms->n_outputs}, NULL));
    e->transients = fg_allocate((size_t)count, sizeof *e->transients);
    if (!e->transients)
        return FG_ERR_NOMEM;
    for (int i = 0; i < count; i++) {
        e->arguments[i] = i < data->count ? data->tensors[i] : &e->transients[i];
        e->transients[i] = *FG_NUMBER(0);
        if (i >= n_inputs && kind != FG_TERMS_FLAW)
            FG_TRY(fg_tensor_transient_view(&e->transients[i], e->results, i - n_inputs, 0, NULL,
                                            NULL));
    }
    return FG_OK;
}

static void close_evaluator(evaluator *e)
{
    fg_function_free(e->terms);
    fg_tensor_free(e->results);
    fg_free(e->transients);
}

static void supply(evaluator *e, const double *supplied)
{
    for (int i = e->data->count; i < e->terms->n_inputs; i++)
        e->transients[i].number = *supplied++;
}

static fg_status evaluate_own(evaluator *e, const double *supplied, double *sums)
{
    supply(e, supplied);
    FG_TRY(fg_submit(
        NULL, &(fg_request){e->terms, FG_SUM, e->options, .kind = FG_CALL_LOSS,
                            .tensors = {[FG_ROLE_INPUT] = e->arguments,
                                        [FG_ROLE_VALUE] = e->arguments + e->terms->n_inputs}}));
    return fg_tensor_read_doubles(e->results, e->results->size, sums);
}

static fg_status evaluate(evaluator *e, const double *supplied, double *sums)
{
    fg_team *team = e->data->problem->team;
    FG_TRY(fg_team_vote(team, EVALUATION, evaluate_own(e, supplied, sums)));
    return fg_team_add_up(team, e->results->size, sums);
}

/* Refuses ranks that have not posed the same problem. */
static fg_status agree(const evaluator *e, const char *call, fg_status status)
{
    const fg_fit_problem *p = e->data->problem;
    if (status == FG_OK) {
        fg_team_claim(p->team, "%d parameters in %s", p->n_parameters,
                      fg_dtype_name(e->data->dtype));
        fg_team_claim(p->team, "loss %d of scale %g, with %s weights", (int)p->loss, p->scale,
                      p->weights_are_absolute ? "absolute" : "relative");
        fg_team_claim(p->team, "a tolerance of %g and %d evaluations", p->tolerance,
                      p->max_evaluations);
        fg_team_claim_bytes(p->team, "fixed parameters", p->fixed, (size_t)p->n_parameters);
    }
    FG_TRY(fg_team_vote(p->team, call, status));
    return status;
}

/* A start that is not finite */

static fg_status describe_flaw(const fg_fit_problem *p, int64_t point, int flaw)
{
    static const char *const texts[] = {
        [FG_FLAW_WEIGHT] = "the weight is negative or not finite",
        [FG_FLAW_OBSERVED] = "the observed value is not finite",
        [FG_FLAW_MODEL] = "the model is not finite at the start",
        [FG_FLAW_LOSS] = "the loss is not finite at the start",
    };
    if (flaw >= FG_FLAW_SLOPE)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "point %" PRId64
                       ": the model's slope in %s is too large or not finite at the start",
                       point, p->model->input_names[flaw - FG_FLAW_SLOPE]);
    const bool is_poisson = flaw == FG_FLAW_LOSS && p->loss == FG_FIT_POISSON;
    return FG_FAIL(FG_ERR_ARGUMENT, "point %" PRId64 ": %s%s", point, texts[flaw],
                   is_poisson ? ": a count cannot be negative, and its model must be positive"
                              : "");
}

static fg_status find_flaw(evaluator *e, fg_search *search, const double *start, uint8_t **flaws)
{
    FG_TRY(open_evaluator(e, FG_TERMS_FLAW));
    supply(e, start);
    FG_TRY(fg_map(e->terms, e->terms->n_inputs, e->arguments, 1, &e->results, e->options));
    *flaws = fg_allocate((size_t)e->results->size, 1);
    if (!*flaws)
        return FG_ERR_NOMEM;
    FG_TRY(fg_tensor_read(e->results, *flaws, fg_tensor_bytes(e->results)));
    for (int64_t point = 0; point < e->results->size; point++) {
        if ((*flaws)[point])
            return describe_flaw(e->data->problem, search->bad_point = point, (*flaws)[point]);
    }
    return FG_OK;
}

static fg_status refuse_start(const fitter *whole, fg_search *search, const double *start)
{
    if (search->stop == FG_STOP_TOO_FEW_POINTS)
        return FG_FAIL(FG_ERR_SHAPE, "there are fewer points (%.0f) than free parameters",
                       whole->n_points);
    evaluator e = {whole->steps.data, whole->steps.options};
    uint8_t *flaws = NULL;
    const fg_status status = find_flaw(&e, search, start, &flaws);
    fg_free(flaws);
    close_evaluator(&e);
    FG_TRY(fg_team_vote(e.data->problem->team, FIT, status));
    return FG_FAIL(FG_ERR_ARGUMENT, "the sums over the points overflow %s at the start",
                   fg_dtype_name(e.data->dtype));
}

/* The calls */

static bool sum_points(void *context, const long long *index, long long length,
                       const double *supplied, double *sums)
{
    (void)index;
    (void)length;
    fitter *f = context;
    const fg_fit_problem *p = f->steps.data->problem;
    if (supplied[FG_TRIANGLE(p->n_parameters)] != FG_GAUSS_NEWTON) {
        f->status = evaluate(&f->hessian, supplied, sums);
        return f->status == FG_OK;
    }
    if (f->evaluations > 0 &&
        !fg_team_goes_on(p->team, p->progress, f->evaluations, p->max_evaluations, p->user))
        return false;
    f->evaluations++;
    f->status = evaluate(&f->steps, supplied, sums);
    f->n_points = f->status == FG_OK ? sums[FG_SUM_COUNT] : 0;
    return f->status == FG_OK;
}

static fg_fit_map map_of(const double *array, int count)
{
    return (fg_fit_map){(void *)array, .parameter_strides = {1, count}, .type = FG_MAP_F64};
}

static fg_status run(fitter *f, fg_search *search)
{
    fg_team *team = f->steps.data->problem->team;
    const int n = f->rules.n_parameters;
    double start[FG_MAX_FIT_PARAMETERS] = {0}, values[FG_MAX_FIT_PARAMETERS] = {0}, stop = 0,
           iterations = 0;
    const fg_fit_job job = {f->rules,
                            {[FG_MAP_START] = map_of(start, n),
                             [FG_MAP_LOWER] = map_of(search->lower, n),
                             [FG_MAP_UPPER] = map_of(search->upper, n),
                             [FG_MAP_VALUES] = map_of(values, n),
                             [FG_MAP_ERRORS] = map_of(search->errors, n),
                             [FG_MAP_COVARIANCE] = map_of(search->covariance, n),
                             [FG_MAP_STOPS] = map_of(&stop, 1),
                             [FG_MAP_ITERATIONS] = map_of(&iterations, 1),
                             [FG_MAP_COSTS] = map_of(&search->cost, 1),
                             [FG_MAP_RSS] = map_of(&search->rss, 1)},
                            .rank = 1};
    memcpy(start, search->values, (size_t)n * sizeof *start);
    FG_TRY(fg_team_copy_first(team, (size_t)n * sizeof *start, start));
    fg_fit_on_host(&job, 0, sum_points, f);
    FG_TRY(fg_team_vote(team, FIT, f->status));
    search->stop = (fg_stop)stop;
    search->iterations = (int)iterations;
    search->evaluations = f->evaluations;
    search->n_points = (int64_t)f->n_points;
    if (search->stop > FG_STOP_CANCELLED)
        return refuse_start(f, search, start);
    memcpy(search->values, isnan(search->cost) ? start : values, (size_t)n * sizeof *values);
    return FG_OK;
}

/* A column beside a row would fit every input to every observed value, and converge. */
static fg_status gather_points(fg_fit_data *data, const fg_fit_problem *problem)
{
    FG_TRY(fg_fit_data_of(data, problem));
    if (!problem->observed || problem->observed->shape.rank == 0)
        return FG_OK;
    int64_t n_points;
    FG_TRY(fg_shape_size(&data->points, 1, &n_points));
    if (n_points <= problem->observed->size / problem->model->n_roots)
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE,
                   "observed has shape %s, but the other tensors broadcast it to points of shape "
                   "%s, which repeats its values",
                   fg_describe(&problem->observed->shape).text, fg_describe(&data->points).text);
}

static fg_status prepare_fit(fitter *f, fg_fit_data *data, fg_search *search)
{
    const fg_fit_problem *problem = data->problem;
    FG_TRY(fg_reset_search(search));
    FG_REQUIRE(search->values);
    FG_TRY(gather_points(data, problem));
    for (int k = 0; fg_team_rank(problem->team) == 0 && k < problem->n_parameters; k++)
        FG_TRY(fg_check_start(search, k, search->values[k], problem->model->input_names[k]));
    fg_claim_bounds(problem->team, search, problem->n_parameters);
    f->rules = fg_fit_rules_of(data, search->errors || search->covariance);
    fg_team_claim(problem->team, "%s Hessian to measure", f->rules.measures_hessian ? "a" : "no");
    FG_TRY(open_evaluator(&f->steps, FG_TERMS_WHITENED));
    f->rules.may_lack_slope = f->steps.may_lack_slope;
    return f->rules.measures_hessian ? open_evaluator(&f->hessian, FG_TERMS_HESSIAN) : FG_OK;
}

fg_status fg_fit(const fg_fit_problem *problem, fg_search *search, const fg_options *options)
{
    fg_fit_problem own;
    FG_TRY(fg_read_problem(&own, problem));
    fg_fit_data data = {&own};
    fitter f = {{&data, options}, {&data, options}};
    fg_status status = agree(&f.steps, FIT, prepare_fit(&f, &data, search));
    if (status == FG_OK)
        status = run(&f, search);
    close_evaluator(&f.steps);
    close_evaluator(&f.hessian);
    return status;
}

static fg_status evaluate_at_first(evaluator *e, const double *values, double *sums)
{
    double first[FG_MAX_FIT_PARAMETERS];
    const size_t bytes = (size_t)e->data->problem->n_parameters * sizeof *first;
    memcpy(first, values, bytes);
    FG_TRY(fg_team_copy_first(e->data->problem->team, bytes, first));
    return evaluate(e, first, sums);
}

fg_status fg_normal_equations(const fg_fit_problem *problem, const double *values, double *cost,
                              double *gradient, double *matrix, const fg_options *options)
{
    fg_fit_problem own;
    FG_TRY(fg_read_problem(&own, problem));
    fg_fit_data data = {&own};
    evaluator e = {&data, options};
    double sums[MAX_SUMS];
    fg_status status =
        values ? gather_points(&data, &own) : FG_FAIL(FG_ERR_ARGUMENT, "values is NULL");
    status = agree(&e, "fg_normal_equations()",
                   status == FG_OK ? open_evaluator(&e, FG_TERMS_PLAIN) : status);
    if (status == FG_OK)
        status = evaluate_at_first(&e, values, sums);
    close_evaluator(&e);
    FG_TRY(status);

    const int n = problem->n_parameters;
    if (cost)
        *cost = sums[FG_SUM_COST];
    if (gradient)
        memcpy(gradient, sums + FG_N_TOTALS, (size_t)n * sizeof *gradient);
    for (int row = 0; matrix && row < n; row++) {
        for (int column = 0; column <= row; column++)
            matrix[row * n + column] = matrix[column * n + row] =
                sums[FG_SUM_PRODUCT(n, row, column)];
    }
    return FG_OK;
}
