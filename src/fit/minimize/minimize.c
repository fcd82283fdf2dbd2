/* fg_minimize(): a loss's parameters as one vector on the host. */
#include "src/fit/minimize/minimize.h"
#include "src/base/base.h"
#include "src/fit/minimize/curvature.h"
#include "src/runtime/call/call.h"
#include "src/team/team.h"

#include <float.h>
#include <string.h>

static const char CALL[] = "fg_minimize()";

typedef struct minimizer {
    const fg_objective *objective;
    const fg_options *options;
    int64_t n;
    fg_dtype dtype;
    double *x, *hessian;
    fg_tensor *inputs[FG_MAX_INPUTS]; /* the objective's, with a wider copy of any f32 parameter */
    fg_tensor *loss, *grads[FG_MAX_INPUTS], *tangents[FG_MAX_INPUTS];
} minimizer;

static fg_status scatter(const minimizer *m, fg_tensor *const *tensors, const double *vector)
{
    for (int i = 0; i < m->objective->n_parameters; vector += tensors[i++]->size)
        FG_TRY(fg_tensor_write_doubles(tensors[i], tensors[i]->size, vector));
    return FG_OK;
}

static fg_status gather(const minimizer *m, double *vector, fg_tensor *const *tensors)
{
    for (int i = 0; i < m->objective->n_parameters; vector += tensors[i++]->size)
        FG_TRY(fg_tensor_read_doubles(tensors[i], tensors[i]->size, vector));
    return FG_OK;
}

static fg_status evaluate(void *context, fg_point *p)
{
    const minimizer *m = context;
    const fg_objective *o = m->objective;
    for (int64_t k = 0; m->dtype == FG_F32 && k < m->n; k++)
        p->x[k] = (float)p->x[k];
    FG_TRY(scatter(m, m->inputs, p->x));
    if (o->progress) /* It may look at the parameters. */
        FG_TRY(scatter(m, o->inputs, p->x));
    FG_TRY(fg_team_value_and_grad(o->team, o->loss, o->reduction, o->n_parameters, o->n_inputs,
                                  m->inputs, m->loss, m->grads, m->options));
    FG_TRY(fg_tensor_item(m->loss, &p->cost));
    return gather(m, p->gradient, m->grads);
}

static fg_status multiply(void *context, const double *x, double *vector)
{
    const minimizer *m = context;
    const fg_objective *o = m->objective;
    FG_TRY(scatter(m, m->inputs, x));
    FG_TRY(scatter(m, m->tangents, vector));
    FG_TRY(fg_team_hvp(o->team, o->loss, o->reduction, o->n_parameters, o->n_inputs, m->inputs,
                       m->tangents, m->grads, m->options));
    return gather(m, vector, m->grads);
}

static fg_status make_like_parameters(const minimizer *m, fg_tensor **tensors)
{
    for (int i = 0; i < m->objective->n_parameters; i++) {
        const fg_tensor *t = m->objective->inputs[i];
        if (!tensors[i])
            FG_TRY(fg_tensor_create(&tensors[i], t->device, m->dtype, t->shape.rank,
                                    t->shape.extents, NULL));
    }
    return FG_OK;
}

/* By a product for each row, which any kind of input allows. */
static fg_status find_errors(minimizer *m, fg_search *search, double epsilon, double level)
{
    if (search->stop <= FG_STOP_INDETERMINATE) {
        m->hessian = fg_allocate((size_t)(m->n * m->n), sizeof *m->hessian);
        if (!m->hessian)
            return FG_ERR_NOMEM;
    }
    for (int64_t k = 0; m->hessian && k < m->n; k++) {
        m->hessian[k * m->n + k] = 1;
        FG_TRY(multiply(m, m->x, m->hessian + k * m->n));
    }
    const bool is_all_tested = search->stop == FG_STOP_CONVERGED && m->n <= FG_MAX_DENSE;
    fg_invert_information(search, (int)m->n, m->x, m->hessian,
                          is_all_tested ? epsilon : fmax(64 * level, fg_weak_curvature(epsilon)));
    return FG_OK;
}

static fg_status check_parameters(minimizer *m)
{
    const fg_objective *o = m->objective;
    FG_REQUIRE(o->inputs);
    for (int i = 0; i < o->n_parameters; i++) {
        const fg_tensor *t = o->inputs[i];
        if (!t || !t->device || (t->dtype != FG_F32 && t->dtype != FG_F64))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "inputs[%d] is a parameter, so it must be a tensor of f32 or f64", i);
        if (!o->loss->usage.inputs[i].is_used)
            return FG_FAIL(FG_ERR_GRADIENT, "the loss does not use parameter '%s'",
                           o->loss->input_names[i]);
        m->n += t->size;
    }
    m->dtype = o->allow_f32 ? FG_F32 : FG_F64;
    for (int i = 0; i < o->n_inputs; i++) {
        if (fg_tensor_device(o->inputs[i]) && o->inputs[i]->dtype == FG_F64)
            m->dtype = FG_F64;
    }
    return FG_OK;
}

static fg_status check(minimizer *m, const fg_search *search)
{
    const fg_objective *o = m->objective;
    FG_TRY(fg_check_reduced_loss(o->loss, o->reduction, o->n_inputs));
    if (o->n_parameters < 1 || o->n_parameters > o->n_inputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "n_parameters is %d, but must be from 1 to the %d inputs",
                       o->n_parameters, o->n_inputs);
    if (o->max_evaluations < 1)
        return FG_FAIL(FG_ERR_ARGUMENT, "max_evaluations is %d, but must be positive",
                       o->max_evaluations);
    FG_TRY(check_parameters(m));
    if (!search->errors && !search->covariance)
        return FG_OK;
    if (o->reduction != FG_SUM)
        return FG_FAIL(FG_ERR_ARGUMENT, "errors need a whole log-likelihood: use FG_SUM");
    return fg_check_count("rows of a covariance", m->n, FG_MAX_COVARIANCE);
}

static fg_status start(minimizer *m, const fg_search *search)
{
    const fg_objective *o = m->objective;
    m->x = fg_allocate((size_t)m->n, sizeof *m->x);
    if (!m->x)
        return FG_ERR_NOMEM;
    if (search->values)
        memcpy(m->x, search->values, (size_t)m->n * sizeof *m->x);
    else
        FG_TRY(gather(m, m->x, o->inputs));
    for (int64_t i = 0, k = 0; fg_team_rank(o->team) == 0 && i < o->n_parameters; i++) {
        for (const int64_t end = k + o->inputs[i]->size; k < end; k++)
            FG_TRY(fg_check_start(search, k, m->x[k], o->loss->input_names[i]));
    }
    for (int i = 0; i < o->n_inputs; i++)
        m->inputs[i] = i < o->n_parameters && o->inputs[i]->dtype != m->dtype ? NULL : o->inputs[i];
    FG_TRY(fg_tensor_create(&m->loss, o->inputs[0]->device, m->dtype, 0, NULL, NULL));
    FG_TRY(make_like_parameters(m, m->inputs));
    FG_TRY(make_like_parameters(m, m->tangents));
    return make_like_parameters(m, m->grads);
}

static fg_status prepare(minimizer *m, fg_search *search)
{
    const fg_objective *o = m->objective;
    FG_TRY(fg_reset_search(search));
    FG_TRY(check(m, search));
    FG_TRY(start(m, search));
    for (int i = 0; i < o->n_parameters; i++)
        fg_team_claim_tensor(o->team, "inputs", i, o->inputs[i]);
    fg_team_claim(o->team, "%d evaluations in %s, %s errors", o->max_evaluations,
                  fg_dtype_name(m->dtype),
                  search->errors || search->covariance ? "with" : "without");
    fg_claim_bounds(o->team, search, m->n);
    return FG_OK;
}

static fg_status run(minimizer *m, fg_search *search)
{
    fg_team *team = m->objective->team;
    FG_TRY(fg_team_vote(team, CALL, prepare(m, search)));
    FG_TRY(fg_team_copy_first(team, (size_t)m->n * sizeof *m->x, m->x));
    const double epsilon = m->dtype == FG_F32 ? FLT_EPSILON : DBL_EPSILON;
    double level = 0;
    const fg_status status = fg_find_minimum(
        &(fg_landscape){m->objective, search, m->n, epsilon, evaluate, multiply, m}, m->x, &level);
    FG_TRY(scatter(m, m->objective->inputs, m->x));
    FG_TRY(status);
    if (search->values)
        memcpy(search->values, m->x, (size_t)m->n * sizeof *m->x);
    return search->errors || search->covariance ? find_errors(m, search, epsilon, level) : FG_OK;
}

fg_status fg_minimize(const fg_objective *objective, fg_search *search, const fg_options *options)
{
    fg_objective own;
    FG_REQUIRE(objective);
    FG_TRY(fg_read_struct(&own, "objective", objective, offsetof(fg_objective, allow_f32),
                          sizeof own, "FG_OBJECTIVE_INIT"));
    minimizer m = {&own, options};
    const fg_status status = fg_team_vote(own.team, "the end of fg_minimize()", run(&m, search));
    for (int i = 0; i < FG_MAX_INPUTS; i++) {
        if (m.inputs[i] && m.inputs[i] != own.inputs[i])
            fg_tensor_free(m.inputs[i]);
        fg_tensor_free(m.grads[i]);
        fg_tensor_free(m.tangents[i]);
    }
    fg_tensor_free(m.loss);
    fg_free(m.x);
    fg_free(m.hessian);
    return status;
}
