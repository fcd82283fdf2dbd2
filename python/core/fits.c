/* One fit, and a batch. */
#include "core.h"

#include <string.h>

/* The first two follow the inputs among the data, and the others are the results of either call. */
enum { OBSERVED, WEIGHTS, N_EXTRAS };
enum { VALUES, LOWER, UPPER, ERRORS, COVARIANCE, N_SEARCH_ARRAYS };
enum { START = N_SEARCH_ARRAYS, MASK, LENGTHS, STOPS, ITERATIONS, COSTS, RSS, N_MAPS };

typedef struct fit {
    fg_device *device;
    fg_fit_problem problem;
    bool fixed[FG_MAX_FIT_PARAMETERS];
    bool has_loops;
    operands data, results;
    fg_fit_batch batch;
    fg_search search;
    double start[FG_MAX_FIT_PARAMETERS]; /* A search that was interrupted begins here again. */
} fit;

/* Also lets Ctrl-C in. An exception cancels the rest, and waits in the thread's state. */
static bool watch(int64_t done, int64_t total, void *progress)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred() && !PyErr_CheckSignals() && progress != Py_None)
        Py_XDECREF(PyObject_CallFunction(progress, "LL", (long long)done, (long long)total));
    const bool goes_on = !PyErr_Occurred();
    PyGILState_Release(state);
    return goes_on;
}

static int to_optional_function(PyObject *object, void *function)
{
    return object == Py_None || to_function(object, function);
}

static bool open_fit(fit *f, PyObject *description)
{
    enum { MODEL = 1, POINT_LOSS = 7 };
    PyObject *data;
    int is_absolute, loss, allow_f32;
    unsigned long long fixed;
    fg_fit_problem *p = &f->problem;
    *p = (fg_fit_problem)FG_FIT_PROBLEM_INIT(NULL, 0, 0, NULL, NULL);
    if (!PyArg_ParseTuple(description, "O&O&iOpidO&KdiOp", to_device, &f->device, to_function,
                          &p->model, &p->n_parameters, &data, &is_absolute, &loss, &p->scale,
                          to_optional_function, &p->point_loss, &fixed, &p->tolerance,
                          &p->max_evaluations, &p->user, &allow_f32))
        return false;
    f->has_loops = has_loops(PyTuple_GetItem(description, MODEL)) ||
                   has_loops(PyTuple_GetItem(description, POINT_LOSS));
    p->n_inputs = fg_function_input_count(p->model) - p->n_parameters;
    if (!open_operands(&f->data, f->device, data, p->n_inputs + N_EXTRAS))
        return false;
    for (int k = 0; k < FG_MAX_FIT_PARAMETERS; k++)
        f->fixed[k] = fixed >> k & 1;
    p->inputs = f->data.tensors;
    p->observed = p->inputs[p->n_inputs + OBSERVED];
    p->weights = p->inputs[p->n_inputs + WEIGHTS];
    p->weights_are_absolute = is_absolute;
    p->loss = (fg_fit_loss)loss;
    p->fixed = f->fixed;
    p->progress = watch;
    p->allow_f32 = allow_f32;
    return true;
}

static void close_fit(fit *f)
{
    close_operands(&f->data);
    close_operands(&f->results);
}

static size_t bytes_of_start(const fit *f)
{
    return Py_MIN(fg_tensor_bytes(f->results.tensors[VALUES]), sizeof f->start);
}

static fg_status search(void *context)
{
    fit *f = context;
    memcpy(f->search.values, f->start, bytes_of_start(f));
    return fg_fit(&f->problem, &f->search, NULL);
}

static fg_status search_batch(void *context)
{
    fit *f = context;
    return fg_fit_many(&f->problem, &f->batch, NULL);
}

static PyObject *fit_one(PyObject *Py_UNUSED(module), PyObject *args)
{
    fit f = {.search = FG_SEARCH_INIT(NULL)};
    PyObject *description, *list;
    fg_device *host;
    fg_search *s = &f.search;
    bool ok = PyArg_ParseTuple(args, "OO&O", &description, to_device, &host, &list) &&
              open_fit(&f, description) && open_operands(&f.results, host, list, N_SEARCH_ARRAYS);
    if (ok) {
        s->values = fg_tensor_data(f.results.tensors[VALUES]);
        s->lower = fg_tensor_data(f.results.tensors[LOWER]);
        s->upper = fg_tensor_data(f.results.tensors[UPPER]);
        s->errors = fg_tensor_data(f.results.tensors[ERRORS]);
        s->covariance = fg_tensor_data(f.results.tensors[COVARIANCE]);
        memcpy(f.start, s->values, bytes_of_start(&f));
        ok = run_interruptibly(f.device, f.has_loops, search, &f) && mention_fallback(f.device);
    }
    close_fit(&f);
    return ok ? Py_BuildValue("iidd", s->stop, s->iterations, s->cost, s->rss) : NULL;
}

static PyObject *fit_many(PyObject *Py_UNUSED(module), PyObject *args)
{
    fit f = {.batch = FG_FIT_BATCH_INIT(NULL, NULL)};
    PyObject *description, *list;
    fg_fit_batch *b = &f.batch;
    fg_tensor **const maps[N_MAPS] = {
        [VALUES] = &b->values, [LOWER] = &b->lower,           [UPPER] = &b->upper,
        [ERRORS] = &b->errors, [COVARIANCE] = &b->covariance, [START] = &b->start,
        [MASK] = &b->mask,     [LENGTHS] = &b->lengths,       [STOPS] = &b->stops,
        [COSTS] = &b->costs,   [ITERATIONS] = &b->iterations, [RSS] = &b->rss};
    bool ok = PyArg_ParseTuple(args, "OiO", &description, &b->axis, &list) &&
              open_fit(&f, description) && open_operands(&f.results, f.device, list, N_MAPS);
    for (int i = 0; ok && i < N_MAPS; i++)
        *maps[i] = f.results.tensors[i];
    ok = ok && run_interruptibly(f.device, f.has_loops, search_batch, &f) &&
         mention_fallback(f.device);
    close_fit(&f);
    return ok ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef fit_methods[] = {
    {"fit_one", fit_one, METH_VARARGS},
    {"fit_many", fit_many, METH_VARARGS},
    {0},
};
