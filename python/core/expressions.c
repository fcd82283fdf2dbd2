/* Builders and tracing. An expression travels as its bytes, or as a float if it is plain. */
#include "core.h"

#include <string.h>

enum { MAX_OPERANDS = 2 * FG_MAX_COMPONENTS + 1 };

static fg_expr at(fg_expr e, fg_expr k)
{
    return fg_at(e, (int)fg_value(k));
}

static fg_expr length_along(fg_expr e, fg_expr axis)
{
    return fg_length(e, (int)fg_value(fg_clamp(axis, -FG_MAX_RANK, FG_MAX_RANK)));
}

/* clang-format off */
#define WITH_1(name) {#name, 1, .one = fg_##name},
#define WITH_2(name) {#name, 2, .two = fg_##name},
#define WITH_3(name) {#name, 3, .three = fg_##name},
#define X(name, arity) WITH_##arity(name)
static const struct builder {
    const char *name;
    int arity;
    fg_expr (*one)(fg_expr), (*two)(fg_expr, fg_expr), (*three)(fg_expr, fg_expr, fg_expr);
} BUILDERS[] = {
    X(add, 2) X(sub, 2) X(mul, 2) X(div, 2) X(neg, 1) X(and, 2) X(or, 2) X(not, 1)
    X(lt, 2) X(le, 2) X(gt, 2) X(ge, 2) X(eq, 2) X(ne, 2)
    FG_FUNCTIONS_(X)
    X(grad, 2) X(take, 2) X(take_linear, 2) X(take_bilinear, 3) X(weighted, 2)
    X(row_sum, 1) X(row_mean, 1) X(row_max, 1) X(row_min, 1) X(row_logsumexp, 1) X(row_pick, 2)
    X(row_argmin, 1) X(row_argmax, 1) X(column, 1) X(row_length, 1) X(element, 2) X(variable, 1)
    {"at", 2, .two = at}, {"length", 2, .two = length_along}, {0},
};
/* clang-format on */

int to_expr(PyObject *object, void *out)
{
    fg_expr *e = out;
    char *bytes;
    Py_ssize_t length;
    if (PyFloat_Check(object)) {
        *e = fg_const(PyFloat_AsDouble(object));
        return true;
    }
    if (PyBytes_AsStringAndSize(object, &bytes, &length) || length != sizeof *e) {
        PyErr_SetString(PyExc_TypeError, "not an expression");
        return false;
    }
    memcpy(e, bytes, sizeof *e);
    return true;
}

int to_exprs(PyObject *list, fg_expr *out, int most)
{
    const Py_ssize_t length = PyList_Size(list);
    if (length > most)
        PyErr_Format(PyExc_ValueError, "%zd values are past the limit of %d", length, most);
    if (PyErr_Occurred())
        return -1;
    int count = 0;
    for (; count < length; count++) {
        if (!to_expr(PyList_GetItem(list, count), &out[count]))
            return -1;
    }
    return count;
}

static PyObject *from_expr(fg_expr e)
{
    return PyBytes_FromStringAndSize((const char *)&e, sizeof e);
}

PyObject *from_exprs(int n, const fg_expr *expressions)
{
    PyObject *list = PyList_New(n);
    for (int i = 0; list && i < n; i++) {
        PyObject *raw = from_expr(expressions[i]);
        if (!raw || PyList_SetItem(list, i, raw))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *build(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    PyObject *list;
    fg_expr x[MAX_OPERANDS];
    const int n = PyArg_ParseTuple(args, "sO", &name, &list) ? to_exprs(list, x, MAX_OPERANDS) : -1;
    if (n < 0)
        return NULL;
    if (strcmp(name, "pack") == 0)
        return from_expr(fg_pack(n, x));
    if (strcmp(name, "custom") == 0 && n % 2 == 1)
        return from_expr(fg_custom(x[0], n / 2, x + 1, x + 1 + n / 2));
    for (const struct builder *b = BUILDERS; b->name; b++) {
        if (n > 0 && b->arity == n && strcmp(b->name, name) == 0)
            return from_expr(n == 1   ? b->one(x[0])
                             : n == 2 ? b->two(x[0], x[1])
                                      : b->three(x[0], x[1], x[2]));
    }
    return PyErr_Format(PyExc_TypeError, "fusegrad has no %s() of %d arguments", name, n);
}

static PyObject *plain_value(PyObject *Py_UNUSED(module), PyObject *raw)
{
    fg_expr e;
    return to_expr(raw, &e) ? PyFloat_FromDouble(fg_value(e)) : NULL;
}

typedef struct tracer {
    PyObject *callback;
    int n_inputs, n_outputs;
} tracer;

static void call_back(const fg_expr *inputs, fg_expr *outputs, void *user)
{
    const tracer *t = user;
    PyObject *list = from_exprs(t->n_inputs, inputs);
    for (int i = 0; i < t->n_outputs; i++)
        outputs[i] = fg_const(0);
    PyObject *results = list ? PyObject_CallFunctionObjArgs(t->callback, list, NULL) : NULL;
    if (results)
        to_exprs(results, outputs, t->n_outputs);
    Py_XDECREF(results);
    Py_XDECREF(list);
}

int to_function(PyObject *capsule, void *function)
{
    return (*(fg_function **)function = PyCapsule_GetPointer(capsule, FUNCTION_CAPSULE)) != NULL;
}

static void free_function(PyObject *capsule)
{
    fg_function_free(PyCapsule_GetPointer(capsule, FUNCTION_CAPSULE));
}

/* The capsule of a function with loops has a context. */
bool has_loops(PyObject *function_capsule)
{
    return function_capsule != Py_None && PyCapsule_GetContext(function_capsule);
}

static PyObject *trace(PyObject *Py_UNUSED(module), PyObject *args)
{
    tracer t;
    fg_function *f = NULL;
    uint64_t key[2];
    int64_t components[FG_MAX_INPUTS];
    const unsigned loops_before = loops_traced;
    if (!PyArg_ParseTuple(args, "Oii", &t.callback, &t.n_inputs, &t.n_outputs) ||
        !succeeded(fg_trace_many(&f, call_back, t.n_inputs, t.n_outputs, &t)) ||
        !succeeded(fg_function_key(f, key))) {
        fg_function_free(f);
        return NULL;
    }
    for (int i = 0; i < t.n_inputs; i++)
        components[i] = fg_function_input_components(f, i);
    PyObject *capsule = PyCapsule_New(f, FUNCTION_CAPSULE, free_function);
    if (capsule && loops_traced != loops_before)
        PyCapsule_SetContext(capsule, f);
    return Py_BuildValue("Ny#N", capsule, key, (Py_ssize_t)sizeof key,
                         from_shape(t.n_inputs, components));
}

PyMethodDef expression_methods[] = {
    {"build", build, METH_VARARGS},
    {"plain_value", plain_value, METH_O},
    {"trace", trace, METH_VARARGS},
    {0},
};
