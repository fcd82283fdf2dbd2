#include "src/fit/problem.h"

#include "src/base/base.h"
#include "src/fit/search.h"

#include <stdio.h>

_Static_assert((int)FG_FIT_CANCELLED == (int)FG_STOP_CANCELLED &&
                   (int)FG_FIT_OUT_OF_RANGE == (int)FG_STOP_OUT_OF_RANGE,
               "kernels give an fg_stop");
_Static_assert(FG_MAX_FIT_DATA + FG_TRIANGLE(FG_MAX_FIT_PARAMETERS) < FG_MAX_INPUTS,
               "the terms are a function");

static fg_status check_model(const fg_fit_problem *p)
{
    const fg_function *model = p->model;
    FG_REQUIRE(model);
    FG_TRY(fg_check_count("parameters of a fit", p->n_parameters, FG_MAX_FIT_PARAMETERS));
    FG_TRY(fg_check_count("inputs of a fit", p->n_inputs, FG_MAX_FIT_INPUTS));
    if (p->n_parameters == 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "a fit needs at least one parameter");
    if (model->n_inputs != p->n_parameters + p->n_inputs)
        return FG_FAIL(
            FG_ERR_ARGUMENT,
            "the model has %d inputs, but the problem gives it %d parameters and %d more",
            model->n_inputs, p->n_parameters, p->n_inputs);
    if (model->usage.has_row_ops || model->is_weighted)
        return FG_FAIL(FG_ERR_ARGUMENT, "a model is of one point, so it cannot have row operations "
                                        "or fg_weighted(): fg_minimize() takes those");
    for (int k = 0; k < p->n_parameters; k++) {
        if (!fg_is_one_number(&model->usage.inputs[k]))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "parameter %d is one number, and not for fg_at(), fg_take(), "
                           "fg_element() or fg_length() to look into: give each its own input",
                           k);
    }
    return FG_OK;
}

static fg_status check_settings(const fg_fit_problem *p)
{
    const fg_function *loss = p->point_loss;
    if ((unsigned)p->loss > FG_FIT_TRACED)
        return FG_FAIL(FG_ERR_ARGUMENT, "loss is %d, which is no fg_fit_loss", (int)p->loss);
    if ((p->loss == FG_FIT_TRACED) != (loss != NULL))
        return FG_FAIL(FG_ERR_ARGUMENT, "point_loss and a loss of FG_FIT_TRACED need each other");
    if (loss && (loss->n_inputs != 2 || loss->n_roots != 1 || loss->outputs[0].components ||
                 fg_needs_tensors(&loss->usage)))
        return FG_FAIL(FG_ERR_ARGUMENT, "point_loss must take two numbers, the model's value and "
                                        "the observed one, and give one");
    if (p->loss == FG_FIT_POISSON && !p->observed)
        return FG_FAIL(FG_ERR_ARGUMENT, "FG_FIT_POISSON needs the counts as observed");
    if (!(p->scale > 0 && p->scale < INFINITY))
        return FG_FAIL(FG_ERR_ARGUMENT, "scale is %g, but must be positive and finite", p->scale);
    if (!(p->tolerance >= 0 && p->tolerance <= 1e-4))
        return FG_FAIL(FG_ERR_ARGUMENT, "tolerance is %g, but must be from 0 to 1e-4",
                       p->tolerance);
    if (p->max_evaluations < 1 || p->max_evaluations > FG_MAX_FIT_EVALUATIONS)
        return FG_FAIL(p->max_evaluations < 1 ? FG_ERR_ARGUMENT : FG_ERR_LIMIT,
                       "max_evaluations is %d, but must be from 1 to %d", p->max_evaluations,
                       FG_MAX_FIT_EVALUATIONS);
    return FG_OK;
}

static fg_status add_tensor(fg_fit_data *data, const char *name, fg_tensor *t, fg_input_usage usage)
{
    if (!t)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is NULL", name);
    if (t->device && data->device && t->device != data->device)
        return FG_FAIL(FG_ERR_DEVICE, "%s is not on the device handle of the tensors before it",
                       name);
    fg_shape own = t->shape;
    own.rank -= usage.taken + (usage.components > 0) + (usage.has_elements && !usage.taken);
    if (usage.measured && !usage.is_used)
        own.rank = 0;
    if (own.rank < 0 || (usage.taken && own.rank > 0))
        return FG_FAIL(FG_ERR_SHAPE, "%s has shape %s, which does not suit how the model reads it",
                       name, fg_describe(&t->shape).text);
    if (!fg_shape_broadcast(&data->points, &own))
        return FG_FAIL(FG_ERR_SHAPE,
                       "%s has shape %s, which does not broadcast with the points' %s", name,
                       fg_describe(&t->shape).text, fg_describe(&data->points).text);
    data->device = t->device ? t->device : data->device;
    data->dtype = t->device && t->dtype == FG_F64 ? FG_F64 : data->dtype;
    data->ranks[data->count] = own.rank;
    data->tensors[data->count++] = t;
    return FG_OK;
}

static fg_status add_observed(fg_fit_data *data)
{
    fg_tensor *observed = data->problem->observed;
    const int n_parts = data->problem->model->n_roots;
    if (!observed || n_parts == 1)
        return add_tensor(data, "observed", observed ? observed : &data->scale,
                          (fg_input_usage){0});
    if (observed->shape.rank == 0 || observed->shape.extents[observed->shape.rank - 1] != n_parts)
        return FG_FAIL(FG_ERR_SHAPE, "observed has shape %s, but must end in the model's %d values",
                       fg_describe(&observed->shape).text, n_parts);
    return add_tensor(data, "observed", observed, (fg_input_usage){.components = n_parts});
}

fg_status fg_read_problem(fg_fit_problem *out, const fg_fit_problem *problem)
{
    FG_REQUIRE(problem);
    return fg_read_struct(out, "problem", problem, offsetof(fg_fit_problem, allow_f32), sizeof *out,
                          "FG_FIT_PROBLEM_INIT");
}

/* The scale also stands in for what is absent, and so is not read. */
fg_status fg_fit_data_of(fg_fit_data *data, const fg_fit_problem *problem)
{
    FG_TRY(check_model(problem));
    FG_TRY(check_settings(problem));
    *data = (fg_fit_data){problem, .dtype = problem->allow_f32 ? FG_F32 : FG_F64,
                          .scale = *FG_NUMBER(problem->scale)};
    for (int i = 0; i < problem->n_inputs; i++) {
        fg_argument_name name;
        FG_REQUIRE(problem->inputs);
        snprintf(name.text, sizeof name.text, "inputs[%d]", i);
        FG_TRY(add_tensor(data, name.text, problem->inputs[i],
                          problem->model->usage.inputs[problem->n_parameters + i]));
    }
    FG_TRY(add_observed(data));
    FG_TRY(add_tensor(data, "weights", problem->weights ? problem->weights : &data->scale,
                      (fg_input_usage){0}));
    FG_TRY(add_tensor(data, "scale", &data->scale, (fg_input_usage){0}));
    return data->device ? FG_OK : FG_FAIL(FG_ERR_ARGUMENT, "the problem has no tensor of data");
}

fg_fit_rules fg_fit_rules_of(const fg_fit_data *data, bool gives_errors)
{
    const fg_fit_problem *p = data->problem;
    fg_fit_rules rules = {p->n_parameters, p->max_evaluations, data->dtype == FG_F32,
                          p->weights_are_absolute || p->loss >= FG_FIT_POISSON, p->tolerance};
    rules.gives_errors = gives_errors;
    rules.has_traced_loss = p->loss == FG_FIT_TRACED;
    rules.measures_hessian = gives_errors && rules.has_traced_loss;
    for (int k = 0; p->fixed && k < p->n_parameters; k++)
        rules.fixed |= (unsigned long long)p->fixed[k] << k;
    return rules;
}
