/* fg_minimize(): a loss's parameters as one vector on the host. */
#include "jit/support/memory.h"
#include "jit/support/status.h"
#include "src/fit/information.h"
#include "src/fit/lbfgs.h"
#include "src/fit/search.h"
#include "src/runtime/call.h"
#include "src/team/team.h"

#include <float.h>
#include <string.h>

static const char CALL[] = "fg_minimize()";

typedef struct minimizer {
    const fg_objective *objective;
    const fg_options *options;
    int64_t n;
    double epsilon;
    double *x, *hessian;
    fg_tensor *loss, *grads[FG_MAX_INPUTS], *tangents[FG_MAX_INPUTS];
} minimizer;

static fg_status scatter(const minimizer *m, fg_tensor *const *tensors, double *vector)
{
    for (int i = 0; i < m->objective->n_parameters; vector += tensors[i++]->size) {
        for (int64_t k = 0; tensors[i]->dtype == FG_F32 && k < tensors[i]->size; k++)
            vector[k] = (float)vector[k];
        FG_TRY(fg_tensor_write_doubles(tensors[i], tensors[i]->size, vector));
    }
    return FG_OK;
}

static fg_status gather(const minimizer *m, double *vector, fg_tensor *const *tensors)
{
    for (int i = 0; i < m->objective->n_parameters; vector += tensors[i++]->size)
        FG_TRY(fg_tensor_read_doubles(tensors[i], tensors[i]->size, vector));
    return FG_OK;
}

static fg_status evaluate(void *context, double *x, double *cost, double *gradient)
{
    const minimizer *m = context;
    const fg_objective *o = m->objective;
    FG_TRY(scatter(m, o->inputs, x));
    FG_TRY(fg_team_value_and_grad(o->team, o->loss, o->reduction, o->n_parameters, o->n_inputs,
                                  o->inputs, m->loss, m->grads, m->options));
    FG_TRY(fg_tensor_item(m->loss, cost));
    return gather(m, gradient, m->grads);
}

static fg_status make_like_parameters(const minimizer *m, fg_tensor **tensors)
{
    for (int i = 0; i < m->objective->n_parameters; i++)
        FG_TRY(fg_tensor_create_like(&tensors[i], m->objective->inputs[i]));
    return FG_OK;
}

/* By a product for each row, which any kind of input allows. */
static fg_status find_hessian(minimizer *m)
{
    const fg_objective *o = m->objective;
    m->hessian = fg_allocate((size_t)(m->n * m->n), sizeof *m->hessian);
    if (!m->hessian)
        return FG_ERR_NOMEM;
    FG_TRY(make_like_parameters(m, m->tangents));
    for (int64_t k = 0; k < m->n; k++) {
        double *row = m->hessian + k * m->n;
        row[k] = 1;
        FG_TRY(scatter(m, m->tangents, row));
        FG_TRY(fg_hvp(o->loss, FG_SUM, o->n_inputs, o->inputs, m->tangents, m->grads, m->options));
        FG_TRY(gather(m, row, m->grads));
    }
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
        m->epsilon = fmax(m->epsilon, t->dtype == FG_F32 ? FLT_EPSILON : DBL_EPSILON);
        m->n += t->size;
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
    FG_TRY(fg_tensor_create(&m->loss, o->inputs[0]->device, o->inputs[0]->dtype, 0, NULL, NULL));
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
    fg_team_claim(o->team, "%d evaluations, %s errors", o->max_evaluations,
                  search->errors || search->covariance ? "with" : "without");
    fg_claim_bounds(o->team, search, m->n);
    return FG_OK;
}

static fg_status run(minimizer *m, fg_search *search)
{
    fg_team *team = m->objective->team;
    FG_TRY(fg_team_vote(team, CALL, prepare(m, search)));
    FG_TRY(fg_team_copy_first(team, (size_t)m->n * sizeof *m->x, m->x));
    const fg_status status =
        fg_lbfgs(&(fg_landscape){m->objective, m->n, m->epsilon, evaluate, m}, m->x, search);
    FG_TRY(scatter(m, m->objective->inputs, m->x));
    FG_TRY(status);
    if (search->values)
        memcpy(search->values, m->x, (size_t)m->n * sizeof *m->x);
    if (!search->errors && !search->covariance)
        return FG_OK;
    if (search->stop == FG_STOP_CONVERGED) {
        FG_TRY(fg_team_vote(team, "a Hessian", find_hessian(m)));
        FG_TRY(fg_team_add_up(team, m->n * m->n, m->hessian));
    }
    fg_invert_information(search, (int)m->n, m->x, m->hessian, m->epsilon);
    return FG_OK;
}

fg_status fg_minimize(const fg_objective *objective, fg_search *search, const fg_options *options)
{
    FG_REQUIRE(objective);
    FG_TRY(
        fg_check_struct_size("objective", objective->size, sizeof *objective, "FG_OBJECTIVE_INIT"));
    minimizer m = {objective, options};
    const fg_status status =
        fg_team_vote(objective->team, "the end of fg_minimize()", run(&m, search));
    for (int i = 0; i < FG_MAX_INPUTS; i++) {
        fg_tensor_free(m.grads[i]);
        fg_tensor_free(m.tangents[i]);
    }
    fg_tensor_free(m.loss);
    fg_free(m.x);
    fg_free(m.hessian);
    return status;
}
